//! What a run costs on the device.

use std::time::Duration;

use latite_ir::Tensor;
use latite_schema::Segment;

use super::execute::Sample;
use super::{Outputs, Session};
use crate::partition::{Context, Mode, Probe, Runner, Timing};
use crate::program::Work;
use crate::{Argument, Result, lock};

/// One kernel, or one CPU segment, of a profiled run.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Step {
    /// The kind of kernel, such as `matmul`; `cpu` for a CPU segment.
    pub kernel: String,
    pub variant: String,
    /// The source model's nodes.
    pub nodes: Vec<String>,
    pub on_cpu: bool,
    /// In a loop, this and the counts below are those of all passes together.
    pub time: Duration,
    pub flops: u64,
    /// Read and written.
    pub bytes: u64,
}

impl Session {
    /// Runs, and gives the time that the device spent on dispatches. Copies to and from the host do not count.
    pub fn gpu_time(&mut self, inputs: &[Argument]) -> Result<Duration> {
        let samples = self.execute(inputs, Mode { timing: Timing::Whole, ..Mode::default() })?;
        Ok(samples.iter().map(|sample| sample.time).sum())
    }

    /// Runs each kernel alone and times it. The times add up to more than an ordinary run, which overlaps them.
    pub fn profile(&mut self, inputs: &[Argument]) -> Result<(Vec<Step>, Outputs<'_>)> {
        let (method, specialization, samples) =
            self.measure(inputs, Mode { timing: Timing::Each, ..Mode::default() })?;
        let segments = &self.program.file().program().methods[method].plans[specialization].segments;
        let count = |dim| self.methods[method].sizes.symbols.require(dim).map_or(0, |count| count.max(0) as u64);
        let step = |&Sample { segment, kernel, time, passes, .. }: &Sample| match &segments[segment] {
            Segment::Cpu(segment) => {
                Step { kernel: "cpu".into(), nodes: segment.nodes.clone(), on_cpu: true, time, ..Step::default() }
            }
            Segment::Vulkan(partition) => {
                let (kernel, variant) = kernel.unwrap_or_default();
                let kernel = &partition.kernels[kernel];
                Step {
                    kernel: kernel.kind.clone(),
                    variant: kernel.variants[variant].name.clone(),
                    nodes: kernel.nodes.clone(),
                    on_cpu: false,
                    time,
                    flops: count(&kernel.flops).saturating_mul(passes),
                    bytes: count(&kernel.bytes_moved).saturating_mul(passes),
                }
            }
        };
        Ok((samples.iter().map(step).collect(), self.outputs()))
    }

    /// The arena and textures that the selected method's last run needed, without the room kept for growth.
    pub fn activation_bytes(&self) -> u64 {
        let state = &self.methods[self.method];
        let segments = &self.program.file().program().methods[self.method].plans[state.sizes.specialization].segments;
        let (mut arena, mut textures) = (0, 0);
        for pair in segments.iter().zip(&state.workspaces[state.sizes.specialization].runners) {
            if let (Segment::Vulkan(partition), Some(runner)) = pair {
                let needed = runner.activation_bytes(partition);
                (arena, textures) = (needed.0.max(arena), needed.1 + textures);
            }
        }
        arena + textures
    }

    /// A Vulkan segment of the last run.
    fn last_run(&self, segment: usize) -> (Context<'_>, &Runner) {
        let (loaded, state) = (&*self.program.0, &self.methods[self.method]);
        let number = state.sizes.specialization;
        let (Segment::Vulkan(partition), Work::Vulkan(prepared), Some(runner)) = (
            &loaded.file.program().methods[self.method].plans[number].segments[segment],
            &loaded.work[self.method][number][segment],
            &state.workspaces[number].runners[segment],
        ) else {
            unreachable!("the segment has run on Vulkan")
        };
        (Context { loaded, partition, prepared, pools: &self.pools }, runner)
    }

    /// The variants that a kernel could have taken in the last run.
    pub(crate) fn usable(&self, segment: usize, kernel: usize) -> Vec<usize> {
        let (context, runner) = self.last_run(segment);
        runner.usable(context, kernel)
    }

    /// Compiles every variant that the last run could have taken, together, and so on all cores.
    pub(crate) fn compile_usable(&self) -> Result<()> {
        let (loaded, state) = (&*self.program.0, &self.methods[self.method]);
        let runners = state.workspaces[state.sizes.specialization].runners.iter().enumerate();
        let ran = runners.filter(|(_, runner)| runner.is_some()).map(|(segment, _)| self.last_run(segment));
        let keys: Vec<_> = ran.flat_map(|(context, runner)| runner.usable_pipelines(context)).collect();
        lock(&loaded.pipelines).get(&loaded.gpu, &loaded.file.program().shaders, &keys).map(drop)
    }

    /// What a variant writes in a run from the initial state. `None` if the driver refuses it.
    pub(crate) fn probe(&mut self, inputs: &[Argument], probe: Probe) -> Result<Option<Vec<Tensor>>> {
        self.reset()?;
        self.execute(inputs, Mode { probe: Some(probe), ..Mode::default() })?;
        let (context, runner) = self.last_run(probe.segment);
        let Some((variant, _)) = runner.choice(context, probe.kernel) else { return Ok(None) };
        let written = runner.take_written(context, probe.kernel)?;
        Ok((variant == probe.variant).then_some(written))
    }

    /// Runs, and gives the method, the specialization and the times.
    pub(crate) fn measure(&mut self, inputs: &[Argument], mode: Mode) -> Result<(usize, usize, Vec<Sample>)> {
        let samples = self.execute(inputs, mode)?;
        Ok((self.method, self.methods[self.method].sizes.specialization, samples))
    }
}
