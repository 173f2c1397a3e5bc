//! `latite demo`: a speech-token Llama that ORs bool tensors into its attention mask. `demo/export.py` makes its files.

use std::time::Duration;

use bytes::Bytes;
use clap::Args;
use latite_io::tensors;
use latite_io::text::{counted, milliseconds};
use latite_runner::{DeviceArguments, Failure, Result, say, time_runs};

use crate::runtime::{Device, Tensor};
use crate::schema::Segment;
use crate::{Model, Options};

const MODEL: &[u8] = include_bytes!("../../demo/model.pt2");
const INPUTS: &[u8] = include_bytes!("../../demo/inputs.safetensors");
const OUTPUTS: &[u8] = include_bytes!("../../demo/outputs.safetensors");
/// The logits have a deviation of 1, and a wrong mask moves them by about as much.
const TOLERANCE: f64 = 1e-4;

#[derive(Args)]
pub struct Demo {
    #[command(flatten)]
    device: DeviceArguments,
}

impl Demo {
    pub fn execute(self) -> Result<()> {
        let device = self.device.open()?;
        say(format_args!("A small Llama that ORs bool tensors into its attention mask, on {}.", device.info().name))?;
        let mut without_or = Options::default();
        without_or.keep_on_cpu.extend(["logical_or".into(), "bitwise_or".into()]);
        show("As a delegate with no OR would lower it", &without_or, &device)?;
        show("With OR on Vulkan", &Options::default(), &device)
    }
}

fn show(title: &str, options: &Options, device: &Device) -> Result<()> {
    say(format_args!("\n{title}:"))?;
    let lowered = crate::lower(Model::Bytes(Bytes::from_static(MODEL)), options)?;
    let mut partitions = 0;
    for segment in lowered.program().methods.iter().flat_map(|method| &method.plans).flat_map(|it| &it.segments) {
        say(match segment {
            Segment::Cpu(segment) => format!("  CPU segment         {}", segment.nodes.join(", ")),
            Segment::Vulkan(partition) => {
                partitions += 1;
                let dispatches = counted(partition.kernels.len(), "dispatch", "dispatches");
                format!("  Vulkan partition {partitions}  {dispatches}")
            }
        })?;
    }
    let mut session = lowered.load(device)?.session()?;
    let embedded = |contents| tensors::parse("demo".as_ref(), Bytes::from_static(contents));
    let inputs = session.signature().arrange(embedded(INPUTS)?)?;
    let error = largest_error(&session.run(&inputs)?[0], &embedded(OUTPUTS)?[0].1);
    let arguments: Vec<_> = inputs.iter().map(Into::into).collect();
    let times = time_runs(&mut session, &arguments, Duration::from_millis(300))?.sorted;
    let time = milliseconds(times[times.len() / 2]);
    say(format_args!("  {time:.2} ms a run; the largest error against PyTorch is {error:.1e}"))?;
    if error <= TOLERANCE { Ok(()) } else { Err(Failure::Refused("this device gave a wrong answer".into())) }
}

/// NaN if any element is.
fn largest_error(got: &Tensor, want: &Tensor) -> f64 {
    let errors = got.values().zip(want.values()).map(|(got, want)| (got.to_f64() - want.to_f64()).abs());
    errors.max_by(f64::total_cmp).filter(|_| got.shape() == want.shape()).unwrap_or(f64::NAN)
}
