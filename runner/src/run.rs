//! `latite run`.

use std::path::{Path, PathBuf};

use clap::Args;
use latite_io::output::{check_destination, write_text};
use latite_io::tensors;
use latite_io::text::counted;
use latite_ir::{Input, Tensor};
use latite_runtime::{Argument, DeviceTensor, Session, Signature, Step};

use super::arguments::{ProgramArguments, about, keep_apart};
use super::{Failure, Result, profile, say};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    program: ProgramArguments,
    /// A .safetensors, .npz or .npy file; repeat it for several runs that share state
    #[arg(long, value_name = "IN", required_unless_present_any = ["self_test", "outputs"])]
    inputs: Vec<PathBuf>,
    /// Where each run's outputs go, in the format that the extension names
    #[arg(long, value_name = "OUT")]
    outputs: Vec<PathBuf>,
    /// The method for every run, or repeated, for each [default: the first]
    #[arg(long, value_name = "NAME")]
    method: Vec<String>,
    /// Keep an output on the device as an input of the next run; `present.*=past.*` matches many
    #[arg(long, value_name = "OUTPUT=INPUT", value_parser = Feed::parse)]
    feed: Vec<Feed>,
    /// Print each dispatch with its source nodes, time and rates
    #[arg(long)]
    profile: bool,
    /// Write the profile for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Check this device against the sample that `latite lower --self-test` stored
    #[arg(long)]
    self_test: bool,
}

#[derive(Clone)]
struct Feed {
    output: String,
    input: String,
}

impl Feed {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (output, input) = text.split_once('=').ok_or("write OUTPUT=INPUT")?;
        match (output.matches('*').count(), input.matches('*').count()) {
            (0, 0) | (1, 1) => Ok(Self { output: output.into(), input: input.into() }),
            _ => Err("put one * on each side, or none"),
        }
    }

    fn input_for(&self, output: &str) -> Option<String> {
        match self.output.split_once('*') {
            Some((before, after)) => Some(self.input.replace('*', output.strip_prefix(before)?.strip_suffix(after)?)),
            None => (self.output == output).then(|| self.input.clone()),
        }
    }
}

/// Outputs that stayed on the device, under the names of the inputs that they become.
type Fed = Vec<(String, DeviceTensor)>;

impl Run {
    pub fn execute(self) -> Result<()> {
        let count = self.check_usage()?;
        let (device, program) = self.program.load()?;
        self.check_feeds(program.signatures())?;
        if self.self_test {
            let methods = counted(program.self_test()?, "method", "methods");
            say(format_args!("{} passes the self-test of {methods}", device.info().name))?;
        }
        let (mut session, mut fed, mut steps) = (program.session()?, Fed::new(), Vec::new());
        for run in 0..count {
            if let Some(method) = self.method.get(run) {
                session.select(method)?;
            }
            let feeds = if run + 1 < count { &self.feed[..] } else { &[] };
            steps.extend(self.run(run, &mut session, feeds, &mut fed)?);
        }
        Ok(self.trace.iter().try_for_each(|path| write_text(path, &profile::to_trace(&steps)))?)
    }

    /// Gives the number of runs.
    fn check_usage(&self) -> Result<usize> {
        let count = self.inputs.len().max(self.outputs.len());
        let only_profiles = self.outputs.is_empty() && (self.profile || self.trace.is_some());
        // A model may have no inputs.
        if !self.inputs.is_empty() && self.inputs.len() != self.outputs.len() && !only_profiles {
            return Err(Failure::Usage("give one --outputs for each --inputs".into()));
        }
        if self.method.len() > 1 && self.method.len() != count {
            return Err(Failure::Usage("give one --method, or one for each --inputs".into()));
        }
        for path in self.outputs.iter().chain(&self.trace) {
            keep_apart(path, &self.program.program)?;
            check_destination(path)?;
        }
        Ok(count)
    }

    fn check_feeds(&self, signatures: &[Signature]) -> Result<()> {
        let is_input = |name: &String| signatures.iter().flat_map(|s| &s.inputs).any(|input| input.name == *name);
        for feed in &self.feed {
            let outputs = signatures.iter().flat_map(|signature| &signature.outputs);
            let inputs: Vec<_> = outputs.filter_map(|output| feed.input_for(&output.name)).collect();
            let problem = match inputs.iter().find(|name| !is_input(name)) {
                Some(name) => format!("no input `{name}`"),
                None if inputs.is_empty() => format!("no output `{}`", feed.output),
                None => continue,
            };
            return Err(Failure::Refused(format!("--feed: the program has {problem}; `latite inspect` lists them")));
        }
        Ok(())
    }

    fn run(&self, run: usize, session: &mut Session, feeds: &[Feed], fed: &mut Fed) -> Result<Vec<Step>> {
        let signature = session.signature().clone();
        let path = self.inputs.get(run);
        let given = path.map(|path| tensors::read_inputs(path, &signature.inputs)).transpose()?.unwrap_or_default();
        let source = path.map_or(Path::new("no --inputs were given"), PathBuf::as_path);
        let arguments = signature.arrange(arguments(&signature, &given, fed)).map_err(about(source))?;
        let fed_as = |output: &Input| feeds.iter().find_map(|feed| feed.input_for(&output.name));
        for (index, output) in signature.outputs.iter().enumerate() {
            session.keep_on_device(index, fed_as(output).is_some())?;
        }
        let (steps, outputs) = match self.profile || self.trace.is_some() {
            true => session.profile(&arguments),
            false => session.call(&arguments).map(|outputs| (Vec::new(), outputs)),
        }
        .map_err(about(source))?;

        let (mut written, mut kept) = (Vec::new(), Fed::new());
        for (index, output) in signature.outputs.iter().enumerate() {
            match fed_as(output) {
                Some(input) => kept.push((input, outputs.on_device(index)?)),
                None => written.push((output.name.clone(), outputs.view(index)?.to_tensor()?)),
            }
        }
        fed.retain(|(name, _)| kept.iter().all(|(newer, _)| newer != name));
        fed.extend(kept);
        if let Some(path) = self.outputs.get(run) {
            tensors::write(path, &written)?;
        }
        if self.profile {
            say(profile::to_table(&steps))?;
        }
        Ok(steps)
    }
}

/// The given tensors, and the fed ones for the inputs that they leave out.
fn arguments<'a>(signature: &Signature, given: &'a [(String, Tensor)], fed: &'a Fed) -> Vec<(&'a str, Argument<'a>)> {
    let is_wanted = |name: &str| {
        signature.inputs.iter().any(|input| input.name == name) && given.iter().all(|(other, _)| other != name)
    };
    let fed = fed.iter().filter(|(name, _)| is_wanted(name)).map(|(name, on)| (name.as_str(), Argument::Device(on)));
    given.iter().map(|(name, tensor)| (name.as_str(), Argument::from(tensor))).chain(fed).collect()
}
