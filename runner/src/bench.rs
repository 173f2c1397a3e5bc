//! `latite bench`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use latite_io::text::{self, bytes, milliseconds};
use latite_runtime::{Argument, HostBuffer, Session, Step, TensorView};
use serde_json::json;

use super::arguments::{ProgramArguments, inputs_for, open_session, parse_seconds};
use super::{Result, note, profile, say};

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    program: ProgramArguments,
    /// A .safetensors, .npz or .npy file [default: generated]
    #[arg(long, value_name = "IN")]
    inputs: Option<PathBuf>,
    /// The method to time [default: the first]
    #[arg(long, value_name = "NAME")]
    method: Option<String>,
    /// How long to time, after a warm-up of a quarter of that
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    seconds: Duration,
    /// Keep the inputs in memory that the device fetches by itself, as an app can
    #[arg(long)]
    in_place: bool,
    /// Also give each dispatch's median time; with --json, the table goes to standard error
    #[arg(long)]
    profile: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Bench {
    pub fn execute(self) -> Result<()> {
        let started = Instant::now();
        let (device, program) = self.program.load()?;
        let mut session = open_session(&program, self.method.as_deref())?;
        let opening = started.elapsed();
        let inputs = inputs_for(&program, &session, self.inputs.as_deref())?;
        let (mut views, mut buffers): (Vec<_>, Vec<_>) = (inputs.iter().map(TensorView::from).collect(), Vec::new());
        for view in views.iter().filter(|_| self.in_place) {
            let mut buffer = HostBuffer::new(&device, view.bytes.len())?;
            buffer.copy_from_slice(view.bytes);
            buffers.push(buffer);
        }
        views.iter_mut().zip(&buffers).for_each(|(view, buffer)| view.bytes = buffer);
        let arguments: Vec<_> = views.into_iter().map(Argument::from).collect();

        let Timing { first, sorted } = time_runs(&mut session, &arguments, self.seconds)?;
        let median = sorted[sorted.len() / 2];
        // The first run builds the pipelines, which is part of loading.
        let load = opening + first.saturating_sub(median);
        let device_bytes = device.allocated_bytes();
        let gpu = median_of(repeat(self.seconds / 4, 3, || Ok(session.gpu_time(&arguments)?))?);
        let mut profiles = repeat(if self.profile { self.seconds / 4 } else { Duration::ZERO }, 1, || {
            Ok(session.profile(&arguments)?.0)
        })?;
        let steps = median_steps(&mut profiles);
        let dispatches = steps.iter().filter(|step| !step.on_cpu).count();
        let activation_bytes = session.activation_bytes();

        let (least, slow) = (milliseconds(sorted[0]), milliseconds(sorted[sorted.len() * 9 / 10]));
        let [median, gpu, load] = [median, gpu, load].map(milliseconds);
        let (name, runs) = (&device.info().name, sorted.len());
        if self.profile {
            let table = profile::to_table(&steps);
            if self.json { note(table) } else { say(table)? }
        }
        if !self.json {
            let (device_bytes, activations) = (bytes(device_bytes), bytes(activation_bytes));
            return say(format_args!(
                "device        {name}\n\
                 host to host  {median:.3} ms (median of {runs} runs; least {least:.3}, 90% under {slow:.3})\n\
                 GPU           {gpu:.3} ms in {}\n\
                 load          {load:.0} ms\n\
                 memory        {device_bytes} on the device, {activations} of it activations",
                text::counted(dispatches, "dispatch", "dispatches"),
            ));
        }
        let mut figures = json!({
            "device": name, "runs": runs, "median_ms": median, "min_ms": least, "p90_ms": slow, "gpu_ms": gpu,
            "load_ms": load, "dispatches": dispatches, "device_bytes": device_bytes,
            "activation_bytes": activation_bytes,
        });
        if self.profile {
            figures["profile"] = steps.iter().map(profile::to_json).collect();
        }
        say(text::json(&figures))
    }
}

pub struct Timing {
    pub first: Duration,
    pub sorted: Vec<Duration>,
}

/// Times runs from inputs in host memory to outputs that the host can read.
pub fn time_runs(session: &mut Session, arguments: &[Argument], duration: Duration) -> Result<Timing> {
    let mut run = || {
        let started = Instant::now();
        let outputs = session.call(arguments)?;
        for index in 0..outputs.len() {
            std::hint::black_box(outputs.view(index)?);
        }
        Ok(started.elapsed())
    };
    let first = run()?;
    // A GPU raises its clocks only under load.
    repeat(duration / 4, 0, &mut run)?;
    let mut sorted = repeat(duration, 3, &mut run)?;
    sorted.sort();
    Ok(Timing { first, sorted })
}

fn repeat<T>(duration: Duration, least: usize, mut sample: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    let (started, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < least || started.elapsed() < duration {
        samples.push(sample()?);
    }
    Ok(samples)
}

fn median_of(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// The last profile, with each step's median time over all the profiles of the same length.
fn median_steps(profiles: &mut Vec<Vec<Step>>) -> Vec<Step> {
    let mut steps = profiles.pop().unwrap_or_default();
    profiles.retain(|profile| profile.len() == steps.len());
    for (index, step) in steps.iter_mut().enumerate() {
        step.time = median_of(profiles.iter().map(|profile| profile[index].time).chain([step.time]).collect());
    }
    steps
}
