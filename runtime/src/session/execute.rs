//! One run, segment by segment.

use std::sync::Arc;
use std::time::{Duration, Instant};

use latite_ir::Tensor;
use latite_schema::{Segment, Specialization};

use super::stages::Run;
use super::values::{Data, Output, Places};
use super::{Session, Workspace};
use crate::partition::{Context, Mode, Source, Timing};
use crate::program::{Loaded, Work};
use crate::{Argument, DeviceTensor, Error, Result};

/// How long a segment, or one kernel of it, took.
#[derive(Default)]
pub(crate) struct Sample {
    pub segment: usize,
    /// A kernel and its variant; `None` for a whole segment.
    pub kernel: Option<(usize, usize)>,
    /// How many usable variants the kernel passed over.
    pub rank: usize,
    /// Of all its passes together.
    pub time: Duration,
    pub passes: u64,
}

impl Workspace {
    fn new(loaded: &Loaded, specialization: &Specialization, inputs: usize) -> Result<Self> {
        let mut values: Vec<_> = (0..inputs).map(Data::Argument).collect();
        for value in &specialization.values[inputs..] {
            let shape: Vec<_> = value.shape.iter().filter_map(|extent| extent.as_usize()).collect();
            // A program inside a larger file may start anywhere, and C callers read outputs through typed pointers.
            let aligned = |blob| Some(loaded.file.blob(blob)).filter(|bytes| bytes.as_ptr().cast::<u64>().is_aligned());
            let bytes = |blob| aligned(blob).unwrap_or_else(|| loaded.file.blob(blob).to_vec().into());
            let constant = value.blob.map(|blob| Tensor::new(value.dtype, shape, bytes(blob)));
            values.push(constant.transpose().map_err(Error::malformed)?.map_or(Data::Unset, Data::Host));
        }
        Ok(Self { values, runners: specialization.segments.iter().map(|_| None).collect() })
    }
}

impl Session {
    /// Runs the selected method, and leaves its outputs in `self.outputs`. Gives the times that `mode` asks for.
    pub(super) fn execute(&mut self, arguments: &[Argument], mode: Mode) -> Result<Vec<Sample>> {
        self.settle()?;
        let program = self.program.clone();
        let loaded = &*program.0;
        let method = &loaded.file.program().methods[self.method];
        let state = &mut self.methods[self.method];
        state.sizes.update(method, arguments)?;
        for (argument, input) in arguments.iter().zip(&method.inputs) {
            let Argument::Device(tensor) = argument else { continue };
            if !Arc::ptr_eq(tensor.buffer.gpu(), &loaded.gpu) {
                return Err(Error::Input(format!("input `{}` is on another device", input.name)));
            }
            self.borrowed.push(tensor.buffer.clone());
        }
        let number = state.sizes.specialization;
        let specialization = &method.plans[number];
        self.grow_for(specialization)?;
        let state = &mut self.methods[self.method];
        if state.workspaces[number].values.is_empty() && state.workspaces[number].runners.is_empty() {
            state.workspaces[number] = Workspace::new(loaded, specialization, arguments.len())?;
        }

        let mut samples = Vec::new();
        for (index, pair) in specialization.segments.iter().zip(&loaded.work[self.method][number]).enumerate() {
            match pair {
                (Segment::Vulkan(partition), Work::Vulkan(prepared)) => {
                    let pools = self.pools.clone();
                    let context = Context { loaded, partition, prepared, pools: &pools };
                    let mode = Mode { probe: mode.probe.filter(|probe| probe.segment == index), ..mode };
                    let (segment, start) = (index, Instant::now());
                    let run = Run {
                        session: self,
                        context,
                        specialization,
                        segment,
                        arguments,
                        mode,
                        start,
                        samples: Default::default(),
                    };
                    samples.extend(run.whole()?);
                    if mode.probe.is_some() {
                        return Ok(samples);
                    }
                }
                (Segment::Cpu(segment), Work::Cpu(work)) => {
                    let (start, state) = (Instant::now(), &mut self.methods[self.method]);
                    let Workspace { values, runners } = &mut state.workspaces[number];
                    let places = Places { arguments, runners };
                    let input = |&value: &u32| {
                        places.tensor(&values[value as usize], specialization.values[value as usize].dtype)
                    };
                    let inputs = segment.inputs.iter().map(input).collect::<Result<Vec<_>>>()?;
                    let outputs =
                        work.run(&inputs, &mut state.sizes.symbols, &self.kernels, loaded.gpu.policy.timeout)?;
                    segment
                        .outputs
                        .iter()
                        .zip(outputs)
                        .for_each(|(&value, tensor)| values[value as usize] = Data::Host(tensor));
                    state.sizes.symbols.check_guards(&method.guards)?;
                    let sample = Sample { segment: index, time: start.elapsed(), ..Sample::default() };
                    samples.extend((mode.timing == Timing::Each).then_some(sample));
                }
                _ => unreachable!("work is prepared segment by segment"),
            }
        }
        self.gather_outputs(specialization, arguments)?;
        self.borrowed.clear();
        Ok(samples)
    }

    fn gather_outputs(&mut self, specialization: &Specialization, arguments: &[Argument]) -> Result<()> {
        let state = &self.methods[self.method];
        let Workspace { values, runners } = &state.workspaces[state.sizes.specialization];
        let places = Places { arguments, runners };
        for (&value, &kept) in specialization.outputs.iter().zip(&state.kept) {
            let (data, dtype) = (&values[value as usize], specialization.values[value as usize].dtype);
            self.outputs.push(match (places.find(data), kept.is_some()) {
                ((Source::Device(buffer), shape), true) => Output::device_tensor(dtype, shape, buffer),
                (_, true) => Output::Device(DeviceTensor::new(&self.program.device(), &places.tensor(data, dtype)?)?),
                ((Source::Host(_), _), false) if !matches!(data, Data::Argument(_)) => {
                    Output::Host(dtype, data.clone())
                }
                (_, false) => Output::Host(dtype, Data::Host(places.tensor(data, dtype)?)),
            });
        }
        Ok(())
    }
}
