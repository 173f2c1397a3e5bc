//! A partition's dispatches as command buffers, for one placement and one choice of variants.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};

use latite_schema::{ALIGNMENT, Binding, Dispatch, Kernel, PAGE_BYTES};

use super::hazards::{Access, Hazards};
use super::placement::{INDIRECT_STRIDE, Placement, Spot, UNIFORM_BYTES};
use super::prepared::{Launch, Ruling, label};
use super::{Context, Leg, Timing, relay};
use crate::vulkan::{
    Barrier, Buffer, Commands, DescriptorPool, Descriptors, Fence, Gpu, Location, Pipeline, Range, Recorder, Texture,
    Timestamps,
};
use crate::{Error, Result, lock};

/// Workgroups are launched in rows of this many.
const ROW: u32 = 32768;

/// The three counts that launch `groups` workgroups, or `None` if they are too many.
pub(super) fn grid(groups: i64) -> Option<[u32; 3]> {
    let groups = u32::try_from(groups.max(0)).ok().filter(|&groups| groups <= ROW * 65535)?;
    Some([groups.min(ROW), groups.div_ceil(ROW), 1])
}

/// All that a recording depends on, besides the placement.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Key {
    pub leg: Leg,
    /// For each kernel of the leg, an index into its candidates, unless it is skipped.
    pub choices: Vec<Option<usize>>,
    /// For each tensor, whether a chosen variant binds it together with another.
    pub tied: Vec<bool>,
    /// How many times each dispatch that repeats does so.
    pub repeats: Vec<i64>,
    /// About how many submissions the work needs.
    pub submissions: u64,
    pub timing: Timing,
    /// The kernel to stop after, if not the last.
    pub stop: Option<usize>,
    /// The imported tensors that shaders should read in the caller's host buffers.
    pub lent: Vec<(usize, Range)>,
}

/// Where shaders find a tensor.
#[derive(Debug, Clone, Copy)]
pub(super) enum Home {
    Buffer(Range),
    Texture(Texture),
}

pub(super) struct Recording {
    pub key: Key,
    /// One for each submission.
    parts: Vec<Commands>,
    /// For each tensor. A port whose home is not its mailbox is copied.
    pub homes: Vec<Home>,
    pub timestamps: Option<Timestamps>,
    /// The pipelines that it dispatches, until they are known to have run.
    untried: Vec<Arc<Pipeline>>,
    _descriptors: Option<DescriptorPool>,
}

/// A dispatch of a variant that was chosen.
#[derive(Clone, Copy)]
struct Chosen<'a> {
    kernel: &'a Kernel,
    /// The kernel's place in its partition.
    number: usize,
    variant: usize,
    dispatch: &'a Dispatch,
    launch: &'a Launch,
}

/// What a dispatch binds and touches.
struct Bound {
    descriptors: Descriptors,
    slots: Vec<u64>,
    accesses: Vec<Access>,
}

impl Recording {
    /// `values` are those of the expressions now. Beyond what the key holds, only where to split the work depends on them.
    ///
    /// `None` if the driver refused a variant. That one is ruled out, and the caller must choose again.
    pub fn new(
        context: Context,
        placement: &Placement,
        arena: &Buffer,
        key: Key,
        values: &[i64],
    ) -> Result<Option<Self>> {
        let Context { loaded, partition, prepared, .. } = context;
        let gpu = &loaded.gpu;
        let (mut chosen, kernels) = (Vec::new(), key.leg.kernels(partition));
        let choices =
            kernels.clone().zip(&key.choices).take_while(|&(number, _)| key.stop.is_none_or(|it| number <= it));
        for (number, choice) in choices.filter_map(|(number, &choice)| Some((number, choice?))) {
            let (kernel, candidate) = (&partition.kernels[number], &prepared.candidates[number][choice]);
            let variant = candidate.variant;
            let dispatches = kernel.variants[variant].dispatches.iter().zip(&candidate.launches);
            chosen.extend(dispatches.map(|(dispatch, launch)| Chosen { kernel, number, variant, dispatch, launch }));
        }
        let homes = homes(context, placement, arena, &key);
        let uniform = Range { start: placement.inbox.at(0), bytes: UNIFORM_BYTES };
        let bound = chosen.iter().map(|chosen| bind(context, &homes, uniform, chosen)).collect::<Result<Vec<_>>>()?;

        let Some(pipelines) = pipelines(context, &chosen)? else { return Ok(None) };
        let (mut wanted, mut numbers) = (Vec::new(), HashMap::new());
        for (pipeline, Bound { descriptors, .. }) in
            pipelines.iter().zip(&bound).filter(|(pipeline, _)| pipeline.has_descriptors)
        {
            numbers.entry(descriptors).or_insert_with(|| {
                wanted.push((&*pipeline.layout, descriptors));
                wanted.len() - 1
            });
        }
        let (pool, sets) = (!wanted.is_empty()).then(|| DescriptorPool::new(gpu, &wanted)).transpose()?.unzip();
        let timestamps = match key.timing {
            Timing::Off => None,
            Timing::Whole => Some(Timestamps::new(gpu, 2)?),
            Timing::Each => Some(Timestamps::new(gpu, key.choices.iter().flatten().count() as u32 + 1)?),
        };
        let stamp = |commands: &mut Recorder, timing, number: usize| {
            timestamps.iter().filter(|_| key.timing == timing).for_each(|pool| commands.timestamp(pool, number as u32));
        };

        let flops = prepared.flops[kernels.clone()].iter().zip(&key.choices);
        let flops = flops.map(|(&flops, choice)| choice.map_or(0, |_| values[flops].max(0) as u64));
        let (mut parts, mut hazards, mut start, mut timed) = (Vec::new(), Hazards::default(), 0, 0);
        let mut untried = Vec::new();
        // Several passes go together only if they fit one submission.
        let limit = if key.leg.passes == 1 { gpu.policy.submission_flops } else { u64::MAX };
        let first_relayed = partition.kernels_of(key.leg.stage).end;
        for end in split(flops, limit) {
            let mut part = Commands::new(gpu)?;
            part.record(|commands| {
                if start == 0 {
                    stamp(commands, key.timing, 0);
                }
                let first = |kernel| chosen.partition_point(|chosen| chosen.number < kernel);
                for index in (0..key.leg.passes).flat_map(|_| first(kernels.start + start)..first(kernels.start + end))
                {
                    let (pipeline, Bound { descriptors, slots, accesses }) = (&pipelines[index], &bound[index]);
                    let (Chosen { number, dispatch, .. }, groups) = (chosen[index], chosen[index].launch.groups);
                    let relays = prepared.relays.get(&number);
                    let indirect = match prepared.indirect.binary_search(&groups) {
                        _ if number >= first_relayed && relays.is_none() => {
                            Some(placement.relayed_command(dispatch.command))
                        }
                        Ok(at) => Some(placement.inbox.at(UNIFORM_BYTES + at as u64 * INDIRECT_STRIDE)),
                        Err(_) => None,
                    };
                    let repeats = chosen[index].launch.repeats;
                    let times = repeats.map_or(1, |repeats| values[repeats] as u64);
                    for repetition in (0..times).take_while(|_| indirect.is_some() || values[groups] > 0) {
                        if hazards.admit(accesses) {
                            commands.barrier(Barrier::ShaderToShader);
                        }
                        // An indirect dispatch counts even if it turns out to have no workgroup.
                        untried.extend((repetition == 0).then(|| pipeline.clone()));
                        let set =
                            sets.as_ref().filter(|_| pipeline.has_descriptors).map(|sets| sets[numbers[descriptors]]);
                        commands.bind(pipeline, set, &[slots, repeats.and(Some(repetition)).as_slice()].concat());
                        match indirect {
                            Some(counts) => commands.dispatch_indirect(counts),
                            None => commands.dispatch(grid(values[groups]).unwrap_or_default()),
                        }
                    }
                    if let Some(&stage) = relays {
                        relay::hand_on(commands, context, placement, &homes, stage);
                        hazards = Hazards::default();
                    }
                    if key.timing == Timing::Each && index + 1 == first(number + 1) {
                        commands.barrier(Barrier::ShaderToShader);
                        hazards = Hazards::default();
                        timed += 1;
                        stamp(commands, Timing::Each, timed);
                    }
                }
                if end == kernels.len() {
                    stamp(commands, Timing::Whole, 1);
                    commands.barrier(Barrier::AfterShaders);
                }
            })?;
            parts.push(part);
            start = end;
        }
        Ok(Some(Self { key, parts, homes, timestamps, untried, _descriptors: pool }))
    }

    /// Submits it between two sets of copies, and waits.
    pub fn run(&mut self, gpu: &Gpu, fence: &mut Fence, [before, after]: [Option<&Commands>; 2]) -> Result<()> {
        self.untried.retain(|pipeline| !pipeline.has_run.load(Ordering::Relaxed));
        let _alone = (!self.untried.is_empty()).then(|| gpu.compiler.write().unwrap_or_else(PoisonError::into_inner));
        fence.submit(before, &self.parts, after)?;
        fence.wait(gpu.policy.timeout)?;
        self.untried.drain(..).for_each(|pipeline| pipeline.has_run.store(true, Ordering::Relaxed));
        Ok(())
    }
}

/// The pipeline of each dispatch, which the program keeps for longer than any recording lasts. If the driver refuses
/// some, this rules out their variants, says so, and gives `None`.
fn pipelines(Context { loaded, prepared, .. }: Context, chosen: &[Chosen]) -> Result<Option<Vec<Arc<Pipeline>>>> {
    let keys: Vec<_> = chosen.iter().map(|chosen| chosen.launch.pipeline).collect();
    let built = lock(&loaded.pipelines).get(&loaded.gpu, &loaded.file.program().shaders, &keys)?;
    let mut told = HashSet::new();
    for (&Chosen { kernel, number, variant, launch, .. }, built) in chosen.iter().zip(&built) {
        if let &Err(code) = built
            && prepared.rule_out(number, variant, Ruling::Refused(code))
            && told.insert(launch.pipeline)
        {
            loaded.warn(&format!(
                "the driver refused variant `{}` of {}, with Vulkan error {code}; falling back to the next",
                kernel.variants[variant].name,
                label(kernel)
            ));
        }
    }
    Ok(built.into_iter().map(Result::ok).collect())
}

/// Where each submission ends. There is always one, and only a single kernel passes `limit`.
fn split(flops: impl ExactSizeIterator<Item = u64>, limit: u64) -> Vec<usize> {
    let (count, mut ends, mut held) = (flops.len(), Vec::new(), 0_u64);
    for (index, flops) in flops.enumerate() {
        if held > 0 && held.saturating_add(flops) > limit {
            ends.push(index);
            held = 0;
        }
        held = held.saturating_add(flops);
    }
    ends.push(count);
    ends
}

/// Each tensor's home: what is lent for it, its mailbox if that is direct, or its spot. It is always the spot if a
/// binding ties it to another tensor.
fn homes(context: Context, placement: &Placement, arena: &Buffer, key: &Key) -> Vec<Home> {
    let home = |(&spot, &capacity): (&Spot, &u64)| {
        let (buffer, offset, capacity) = match spot {
            Spot::Texture(texture) => return Home::Texture(texture),
            Spot::Arena(offset) => (arena, offset, capacity),
            Spot::Pool { pool, offset } => {
                let (buffer, pool) = (&*context.pools[pool], &context.loaded.file.program().pools[pool]);
                (buffer, pool.scaled(offset, buffer.capacity()), pool.scaled(capacity, buffer.capacity()))
            }
        };
        let bytes = capacity.min(buffer.capacity() - offset).next_multiple_of(ALIGNMENT);
        Home::Buffer(Range { start: buffer.at(offset), bytes })
    };
    let mut homes: Vec<_> = placement.spots.iter().zip(&placement.capacities).map(home).collect();
    for (number, port) in context.prepared.ports.iter().enumerate() {
        if let Home::Buffer(range) = &mut homes[port.tensor]
            && placement.mailboxes[number].direct
            && !key.tied[port.tensor]
        {
            range.start = placement.mailbox(number);
        }
    }
    for &(tensor, range) in &key.lent {
        homes[tensor] = Home::Buffer(range);
    }
    homes
}

fn bind(
    context: Context,
    homes: &[Home],
    uniform: Range,
    &Chosen { kernel, number, dispatch, .. }: &Chosen,
) -> Result<Bound> {
    let descriptors = Descriptors { uniform, buffers: Vec::new(), images: Vec::new(), sampled: Vec::new() };
    let mut bound = Bound { descriptors, slots: Vec::new(), accesses: Vec::new() };
    let mut ranges = Vec::new();
    for slot in &dispatch.slots {
        let (range, access) = match homes[slot.tensor as usize] {
            Home::Buffer(range @ Range { start, bytes }) => {
                (Some(range), (start.buffer, start.offset, start.offset + bytes))
            }
            Home::Texture(texture) => {
                let is_sampled = context.partition.is_sampled(slot) == Some(true);
                if is_sampled { &mut bound.descriptors.sampled } else { &mut bound.descriptors.images }.push(texture);
                (None, (texture.id, 0, 1))
            }
        };
        ranges.push(range);
        bound.slots.push(range.map_or(0, |range| range.start.address()));
        if ![context.partition.status, context.partition.overflow].contains(&Some(slot.tensor)) {
            let (memory, start, end) = access;
            bound.accesses.push(Access { memory, start, end, written: slot.written });
        }
    }
    let limit = context.loaded.gpu.capabilities().limits.storage_buffer_range;
    for binding in &dispatch.bindings {
        let members = || binding.slots.iter().filter_map(|&slot| Some((slot as usize, ranges[slot as usize]?)));
        let Some(start) = members().map(|(_, range)| range.start).min_by_key(|start| start.offset) else { continue };
        let end = members().map(|(_, range)| range.start.offset + range.bytes).max().unwrap_or(start.offset);
        members().for_each(|(slot, range)| bound.slots[slot] = range.start.offset - start.offset);
        let pages = pages(binding, start, end - start.offset, limit).ok_or_else(|| {
            Error::TooLarge(format!(
                "at these sizes, the tensors of {} span {} bytes, more than this device can bind to it; use \
                 smaller inputs, or lower the model with bounds on its sizes (--dim)",
                label(kernel),
                end - start.offset
            ))
        })?;
        bound.descriptors.buffers.extend(pages);
    }
    if let Some(slot) = dispatch.slots.iter().position(|slot| context.partition.overflow == Some(slot.tensor)) {
        bound.slots[slot] += (number * size_of::<u32>()) as u64;
    }
    Ok(bound)
}

/// The ranges that cover `bytes` from `start`, or `None` if the binding's pages cannot.
fn pages(binding: &Binding, start: Location, bytes: u64, limit: u64) -> Option<impl Iterator<Item = Range> + use<>> {
    let (count, size) = (u64::from(binding.pages), if binding.pages == 1 { limit } else { PAGE_BYTES });
    let page = move |page: u64| match bytes.saturating_sub(page * size) {
        // Vulkan binds no empty range. Every buffer has a spare block at its end for this.
        0 => Range { start, bytes: ALIGNMENT },
        rest => Range { start: start.plus(page * size), bytes: rest.min(size) },
    };
    (bytes <= count * size).then(|| (0..count).map(page))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_split_before_it_passes_the_limit() {
        assert_eq!(split([].into_iter(), 10), [0]);
        assert_eq!(split([4, 6, 0].into_iter(), 10), [3]);
        assert_eq!(split([0, 30, 4, 4, 4, u64::MAX, 1].into_iter(), 10), [2, 4, 5, 6, 7]);
    }

    #[test]
    fn a_grid_covers_its_groups_within_every_device_s_limits() {
        assert_eq!(grid(-1), Some([0, 0, 1]));
        assert_eq!(grid(32768), Some([32768, 1, 1]));
        assert_eq!(grid(32769), Some([32768, 2, 1]));
        assert_eq!(grid(32768 * 65535 + 1), None);
    }
}
