//! Finding each kernel's fastest variant by timing them all.

use std::collections::HashMap;
use std::time::Duration;

use latite_schema::{Kernel, Segment};

use crate::partition::{Mode, Timing};
use crate::{Argument, Program, Result};

/// The variants of one kernel that could run at the sizes given.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trial {
    pub kernel: String,
    pub nodes: Vec<String>,
    /// Names and median times, in the program's old order: the first is the one that ran before.
    pub variants: Vec<(String, Duration)>,
    /// The fastest, as an index into `variants`.
    pub winner: usize,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tuning {
    /// The program with each winner first. Its blobs are those of [`Program::file`].
    pub program: latite_schema::Program,
    /// The dispatches that had a choice.
    pub dispatches: Vec<Trial>,
}

/// A challenger must beat the first variant by this share of its time, so that noise changes nothing.
const MARGIN: f64 = 0.01;

/// The same for dispatches that do the same work on other tensors, such as in each layer. They pool their times.
fn likeness(kernel: &Kernel) -> impl Eq + std::hash::Hash + use<> {
    let variants = kernel.variants.iter().map(|variant| {
        (
            variant.dispatches.iter().map(|run| (run.shader, run.groups.clone())).collect::<Vec<_>>(),
            variant.when.clone(),
        )
    });
    (variants.collect::<Vec<_>>(), kernel.flops.clone(), kernel.bytes_moved.clone())
}

impl Program {
    /// Times every variant that can run for these inputs, `rounds` times each, in a session of its own.
    ///
    /// Each is timed in its place in a whole run, so that it meets real data and the caches as they will be.
    pub fn tune(&self, method: &str, inputs: &[Argument], rounds: usize) -> Result<Tuning> {
        let mut session = self.session()?;
        session.select(method)?;
        let mut program = self.file().program().clone();
        let mut samples = HashMap::new();
        let mut timed = Vec::new();
        for rank in 0.. {
            let mode = Mode { timing: Timing::Each, rank };
            session.reset()?;
            // The first run builds pipelines and warms the device.
            let (method, specialization, first) = session.measure(inputs, mode)?;
            if first.iter().all(|sample| sample.rank < rank) {
                break;
            }
            for _ in 0..rounds.max(1) {
                // A model that counts its own position would otherwise run off the end of its cache.
                session.reset()?;
                for sample in session.measure(inputs, mode)?.2 {
                    let segment = &program.methods[method].plans[specialization].segments[sample.segment];
                    let (Segment::Vulkan(partition), Some((kernel, variant))) = (segment, sample.kernel) else {
                        continue;
                    };
                    let times: &mut Vec<Vec<Duration>> =
                        samples.entry(likeness(&partition.kernels[kernel])).or_default();
                    times.resize(partition.kernels[kernel].variants.len(), Vec::new());
                    times[variant].push(sample.time);
                    timed.push((method, specialization, sample.segment, kernel));
                }
            }
            timed.sort_unstable();
            timed.dedup();
        }
        let mut dispatches = Vec::new();
        for (method, specialization, segment, kernel) in timed {
            if let Segment::Vulkan(partition) = &mut program.methods[method].plans[specialization].segments[segment] {
                let kernel = &mut partition.kernels[kernel];
                dispatches.extend(samples.get_mut(&likeness(kernel)).and_then(|times| promote(kernel, times)));
            }
        }
        Ok(Tuning { program, dispatches })
    }
}

/// Moves the fastest variant first, given each variant's times. `None` if there was no choice.
fn promote(kernel: &mut Kernel, times: &mut [Vec<Duration>]) -> Option<Trial> {
    let median = |(variant, times): (usize, &mut Vec<Duration>)| {
        times.sort_unstable();
        Some((variant, *times.get(times.len() / 2)?))
    };
    let medians: Vec<_> = times.iter_mut().enumerate().filter_map(median).collect();
    let [(_, incumbent), _, ..] = medians[..] else { return None };
    let fastest = (0..medians.len()).min_by_key(|&index| medians[index].1)?;
    let winner = if medians[fastest].1 < incumbent.mul_f64(1.0 - MARGIN) { fastest } else { 0 };
    let variants = medians.iter().map(|&(variant, time)| (kernel.variants[variant].name.clone(), time)).collect();
    // Variants that could not run here, and came before all that could, stay in front for the devices that can.
    kernel.variants[medians[0].0..=medians[winner].0].rotate_right(1);
    Some(Trial { kernel: kernel.kind.clone(), nodes: kernel.nodes.clone(), variants, winner })
}
