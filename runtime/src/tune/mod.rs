//! Finding each kernel's fastest variant by timing all that agree.

mod agreement;

use std::collections::BTreeMap;
use std::collections::hash_map::{Entry, HashMap};
use std::time::{Duration, Instant};

use agreement::{Expected, Tolerance};
use latite_ir::Tensor;
use latite_schema::{Kernel, Segment};

use crate::partition::{Mode, Probe, Ruling, Timing, label};
use crate::program::Work;
use crate::{Argument, Error, Program, Result, Session};

/// The variants of one kernel that could run at the sizes given.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trial {
    pub kernel: String,
    pub nodes: Vec<String>,
    /// Names and median times, the first of which is the one that ran before.
    pub variants: Vec<(String, Duration)>,
    /// The fastest, as an index into `variants`.
    pub winner: usize,
}

/// A variant that gave other results than its kernel's plainest.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Discarded {
    /// The first of the kernels that have it, as its node and kind.
    pub kernel: String,
    pub variant: String,
    /// Such as `4 at element 0, not 2`.
    pub difference: String,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tuning {
    /// The program with each winner first, and without the variants that disagree. Its blobs are those of [`Program::file`].
    pub program: latite_schema::Program,
    /// The dispatches that had a choice.
    pub dispatches: Vec<Trial>,
    pub discarded: Vec<Discarded>,
}

/// A challenger must beat the first variant by this share of its time, so that noise changes nothing.
const MARGIN: f64 = 0.01;
const WARMING: Duration = Duration::from_millis(100);

/// The same for dispatches that do the same work on other tensors, such as in each layer. They pool their times.
fn likeness(kernel: &Kernel) -> impl Eq + std::hash::Hash + use<> {
    let variants = kernel.variants.iter().map(|variant| {
        let launches = variant.dispatches.iter().map(|run| (run.shader, run.groups.clone(), run.repeats.clone()));
        (launches.collect::<Vec<_>>(), variant.when.clone())
    });
    (variants.collect::<Vec<_>>(), kernel.flops.clone(), kernel.bytes_moved.clone())
}

impl Program {
    /// Times every variant that can run for these inputs, `rounds` times each, in a session of its own.
    ///
    /// Each is timed in its place in a whole run, so that it meets real data and the caches as they will be. One
    /// that disagrees with its kernel's plainest is discarded first, and this program's new sessions avoid it too.
    pub fn tune(&self, method: &str, inputs: &[Argument], rounds: usize) -> Result<Tuning> {
        let mut session = self.session()?;
        session.select(method)?;
        let mut program = self.file().program().clone();
        let (method, specialization, _) = session.measure(inputs, Mode::default())?;
        session.compile_usable()?;
        let discarded = self.rule_out_wrong_variants(&mut session, inputs, method, specialization)?;

        // A GPU slows its clock while the host compiles and compares, and takes a while to wake.
        let start = Instant::now();
        while start.elapsed() < WARMING {
            session.reset()?;
            session.measure(inputs, Mode::default())?;
        }
        let (mut samples, mut groups, mut timed) = (Vec::new(), HashMap::new(), BTreeMap::new());
        // Variants take turns, so that a change of clock falls on all alike.
        for _ in 0..rounds.max(1) {
            for rank in 0.. {
                // A model that counts its own position would otherwise run off the end of its cache.
                session.reset()?;
                let measured = session.measure(inputs, Mode { timing: Timing::Each, rank, probe: None })?.2;
                if measured.iter().all(|sample| sample.rank < rank) {
                    break;
                }
                for sample in measured {
                    let segment = &program.methods[method].plans[specialization].segments[sample.segment];
                    let (Segment::Vulkan(partition), Some((kernel, variant))) = (segment, sample.kernel) else {
                        continue;
                    };
                    let (kernel, number) = (&partition.kernels[kernel], kernel);
                    // Hashing a kernel's variants at every turn would leave the device idle.
                    let group = *timed.entry((sample.segment, number)).or_insert_with(|| {
                        *groups.entry(likeness(kernel)).or_insert_with(|| {
                            // Rank 0 comes first, and is what runs untuned.
                            samples.push((variant, vec![Vec::new(); kernel.variants.len()]));
                            samples.len() - 1
                        })
                    });
                    samples[group].1[variant].push(sample.time);
                }
            }
        }
        let mut dispatches = Vec::new();
        let segments = program.methods[method].plans[specialization].segments.iter_mut();
        for (segment, pair) in segments.zip(&self.0.work[method][specialization]).enumerate() {
            let (Segment::Vulkan(partition), Work::Vulkan(prepared)) = pair else { continue };
            // Other inputs may have shown a variant to be wrong, in a kernel that these do not reach.
            for (number, kernel) in partition.kernels.iter_mut().enumerate() {
                let mut trial = timed.get(&(segment, number)).map(|&group| samples[group].clone());
                let disagrees = |&variant: &usize| prepared.ruling(number, variant) == Some(Ruling::Disagrees);
                for variant in (0..kernel.variants.len()).rev().filter(disagrees) {
                    kernel.variants.remove(variant);
                    if let Some((incumbent, times)) = &mut trial {
                        times.remove(variant);
                        *incumbent -= usize::from(variant < *incumbent);
                    }
                }
                let class = self.device().info().class;
                dispatches
                    .extend(trial.and_then(|(incumbent, mut times)| promote(kernel, &mut times, incumbent, class)));
            }
        }
        Ok(Tuning { program, dispatches, discarded })
    }

    /// Tries each variant of the first of each set of like kernels.
    fn rule_out_wrong_variants(
        &self,
        session: &mut Session,
        inputs: &[Argument],
        method: usize,
        specialization: usize,
    ) -> Result<Vec<Discarded>> {
        let program = self.file().program();
        let (segments, work) =
            (&program.methods[method].plans[specialization].segments, &self.0.work[method][specialization]);
        let (mut wrong, mut discarded) = (HashMap::new(), Vec::new());
        for (segment, pair) in segments.iter().zip(work).enumerate() {
            let (Segment::Vulkan(partition), Work::Vulkan(prepared)) = pair else { continue };
            // A probe cuts its run short, so what a whole run reaches is noted first. That run is timed by kernel, so
            // that it waits as the trials do: a relay chooses for a size's bounds, and reaches both sides of a branch.
            session.reset()?;
            session.measure(inputs, Mode { timing: Timing::Each, ..Mode::default() })?;
            let usable = Vec::from_iter((0..partition.kernels.len()).map(|number| session.usable(segment, number)));
            for (number, (kernel, usable)) in
                partition.kernels.iter().zip(usable).enumerate().filter(|(_, (_, it))| !it.is_empty())
            {
                let wrong = match wrong.entry(likeness(kernel)) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(entry) => {
                        let tolerance = Tolerance::of(program, partition, kernel);
                        // An earlier tuning may have moved the plainest forward, so it is known by needing the least.
                        let needs = |variant: usize| {
                            let shaders = kernel.variants[variant].dispatches.iter().map(|it| it.shader as usize);
                            shaders.map(|shader| program.shaders[shader].requires.features.len()).max()
                        };
                        let mut usable = usable;
                        usable.sort_by_key(|&variant| (std::cmp::Reverse(needs(variant)), variant));
                        let found = disagreements(session, inputs, (segment, number), usable, tolerance)?;
                        discarded.extend(found.iter().map(|(variant, difference)| Discarded {
                            kernel: label(kernel),
                            variant: kernel.variants[*variant].name.clone(),
                            difference: difference.clone(),
                        }));
                        entry.insert(found)
                    }
                };
                for &(variant, _) in wrong.iter() {
                    prepared.rule_out(number, variant, Ruling::Disagrees);
                }
            }
        }
        Ok(discarded)
    }
}

/// The variants of a kernel that disagree with the plainest that the driver takes, and how. The plainest come last.
fn disagreements(
    session: &mut Session,
    inputs: &[Argument],
    (segment, kernel): (usize, usize),
    variants: Vec<usize>,
    tolerance: Tolerance,
) -> Result<Vec<(usize, String)>> {
    if variants.len() < 2 {
        return Ok(Vec::new());
    }
    let (mut plainest, mut found) = (None, Vec::new());
    for variant in variants.into_iter().rev() {
        let written = match session.probe(inputs, Probe { segment, kernel, variant }) {
            Err(Error::Fault(fault)) if plainest.is_some() => {
                found.push((variant, format!("a fault: {fault}")));
                continue;
            }
            other => other?,
        };
        let Some(written) = written else { continue };
        let expect = |written: &[Tensor]| Vec::from_iter(written.iter().cloned().map(Expected::new));
        let compare = |written: &[Tensor], expected: &[Expected]| {
            written.iter().zip(expected).find_map(|(a, b)| b.difference(a, tolerance))
        };
        let (reference, expected) = plainest.get_or_insert_with(|| (variant, expect(&written)));
        let mut difference = compare(&written, expected.as_slice());
        // A kernel need not fill its tensor, as when a loop's carried value grows. The rest held what an earlier run
        // left there, and only now have the probes cleared it.
        if difference.is_some() {
            let mut again = |variant: usize| session.probe(inputs, Probe { segment, kernel, variant });
            if let (Some(first), Some(second)) = (again(*reference)?, again(variant)?) {
                *expected = expect(&first);
                difference = compare(&second, expected.as_slice());
            }
        }
        found.extend(difference.map(|difference| (variant, difference)));
    }
    Ok(found)
}

/// Makes the fastest variant the first for `class`, given each variant's times. `None` if there was no choice.
fn promote(kernel: &mut Kernel, times: &mut [Vec<Duration>], incumbent: usize, class: &str) -> Option<Trial> {
    let median = |(variant, times): (usize, &mut Vec<Duration>)| {
        times.sort_unstable();
        Some((variant, *times.get(times.len() / 2)?))
    };
    let mut medians: Vec<_> = times.iter_mut().enumerate().filter_map(median).collect();
    let first = medians.first()?.0;
    medians.sort_by_key(|&(variant, _)| variant != incumbent);
    let [(_, incumbent), _, ..] = medians[..] else { return None };
    let fastest = (0..medians.len()).min_by_key(|&index| medians[index].1)?;
    let winner = if medians[fastest].1 < incumbent.mul_f64(1.0 - MARGIN) { fastest } else { 0 };
    let variants = medians.iter().map(|&(variant, time)| (kernel.variants[variant].name.clone(), time)).collect();
    // Variants that could not run here, and came before all that could, stay in front for the devices that can.
    if winner != 0 {
        let classes = &mut kernel.variants[medians[winner].0].classes;
        if !classes.is_empty() && !classes.iter().any(|marked| marked == class) {
            classes.push(class.into());
        }
        kernel.variants[first..=medians[winner].0].rotate_right(1);
    }
    Some(Trial { kernel: kernel.kind.clone(), nodes: kernel.nodes.clone(), variants, winner })
}
