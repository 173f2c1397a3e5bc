//! `latite tune`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use latite_io::output::{check_destination, write_program};
use latite_io::text::{abridged, counted, milliseconds, table};
use latite_runtime::{Argument, Discarded, Program, Trial};

use super::arguments::{ProgramArguments, inputs_for, open_session};
use super::{Result, say};

#[derive(Args)]
pub struct Tune {
    #[command(flatten)]
    program: ProgramArguments,
    /// Inputs of the sizes that matter; give several to tune both prefill and decoding [default: generated]
    #[arg(long, value_name = "IN")]
    inputs: Vec<PathBuf>,
    /// The method to tune [default: the first with --inputs, and else all]
    #[arg(long, value_name = "NAME")]
    method: Option<String>,
    /// Where to write the tuned program [default: over the program]
    #[arg(short, long, value_name = "OUT.ltp")]
    output: Option<PathBuf>,
    /// How many times to time each variant
    #[arg(long, value_name = "N", default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Print each variant's time
    #[arg(short, long)]
    verbose: bool,
}

impl Tune {
    pub fn execute(self) -> Result<()> {
        let output = self.output.as_ref().unwrap_or(&self.program.program);
        check_destination(output)?;
        let (_, program) = self.program.load()?;
        let mut tuned = program.file().program().clone();
        for (method, path) in self.workloads(&program) {
            let session = open_session(&program, method)?;
            let (name, inputs) = (session.signature().name.clone(), inputs_for(&program, &session, path)?);
            drop(session);
            let arguments: Vec<_> = inputs.iter().map(Argument::from).collect();
            let tuning = program.tune(&name, &arguments, self.rounds.into())?;
            keep_changes(program.file().program(), tuning.program, &mut tuned);
            for Discarded { kernel, variant, difference, .. } in &tuning.discarded {
                say(format_args!("{name}: discarded variant `{variant}` of {kernel}, which gives {difference}"))?;
            }
            if self.verbose {
                say(details(&tuning.dispatches))?;
            }
            say(format_args!("{name}: {}", summary(&tuning.dispatches)))?;
        }
        let file = program.file().clone();
        drop(program);
        write_program(output, &tuned, file)?;
        Ok(())
    }

    fn workloads<'a>(&'a self, program: &'a Program) -> Vec<(Option<&'a str>, Option<&'a std::path::Path>)> {
        let method = self.method.as_deref();
        match (method, &self.inputs[..]) {
            (None, []) => program.signatures().iter().map(|signature| (Some(signature.name.as_str()), None)).collect(),
            (_, []) => vec![(method, None)],
            (_, paths) => paths.iter().map(|path| (method, Some(path.as_path()))).collect(),
        }
    }
}

/// Each workload tunes the one specialization that it runs.
fn keep_changes(original: &latite_schema::Program, changed: latite_schema::Program, kept: &mut latite_schema::Program) {
    let before = original.methods.iter().flat_map(|method| &method.plans);
    let after = changed.methods.into_iter().flat_map(|method| method.plans);
    for ((before, after), kept) in before.zip(after).zip(kept.methods.iter_mut().flat_map(|method| &mut method.plans)) {
        if *before != after {
            *kept = after;
        }
    }
}

fn summary(trials: &[Trial]) -> String {
    let contested: Vec<_> = trials.iter().filter(|trial| trial.variants.len() > 1).collect();
    if contested.is_empty() {
        return "no dispatch has a choice of variants on this device; `latite lower --tunable` adds some".into();
    }
    let before: Duration = contested.iter().map(|trial| trial.variants[0].1).sum();
    let after: Duration = contested.iter().map(|trial| trial.variants[trial.winner].1).sum();
    let changed = contested.iter().filter(|trial| trial.winner != 0).count();
    format!(
        "changed {changed} of {} with a choice, taking their time from {:.3} ms to {:.3} ms",
        counted(contested.len(), "dispatch", "dispatches"),
        milliseconds(before),
        milliseconds(after)
    )
}

fn details(trials: &[Trial]) -> String {
    let rows = trials.iter().flat_map(|trial| {
        trial.variants.iter().enumerate().map(|(index, (name, time))| {
            let heading = |text: String| if index == 0 { text } else { String::new() };
            let mark = if index == trial.winner { "*" } else { "" };
            let time = format!("{:.1}", milliseconds(*time) * 1e3);
            [heading(trial.kernel.clone()), name.clone(), time, mark.into(), heading(abridged(&trial.nodes))]
        })
    });
    table(["kernel", "variant", ">µs", "", "source nodes"], rows)
}
