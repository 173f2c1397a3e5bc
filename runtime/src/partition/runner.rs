//! One session's working state for one partition.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use latite_ir::{DType, Dim, Tensor};
use latite_schema::{ALIGNMENT, MAX_REPEATS, MAX_TENSOR_BYTES, Partition, Place, Reach, Variant};

use super::placement::{self, INDIRECT_STRIDE, Placement, UNIFORM_BYTES};
use super::prepared::{Candidate, Expression, Port, Role, label};
use super::recording::{Home, Key, Recording, grid};
use super::relocation::Stash;
use super::{Context, Leg, Mode, Timing, probe, relay};
use crate::pipelines::PipelineKey;
use crate::session::Symbols;
use crate::tensor::dense_bytes;
use crate::vulkan::{Barrier, Buffer, Commands, Fence, Gpu, Held, Location, Purpose, Range, Transfer};
use crate::{Error, Result, copy};

/// Recordings beyond this many for each stage are dropped, the longest unused first.
const MAX_RECORDINGS: usize = 16;

/// Stands for a size that overflows.
const NO_VALUE: i64 = i64::MIN;

/// Where an import's bytes are.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Host(&'a [u8]),
    Device(&'a Arc<Buffer>),
}

/// The copies on one side of the dispatches. They have their own command buffer, since they change more often.
#[derive(Default)]
struct Copies {
    wanted: Vec<Transfer>,
    recorded: Vec<Transfer>,
    commands: Option<Commands>,
}

impl Copies {
    /// `None` if nothing is wanted.
    fn commands(&mut self, gpu: &Arc<Gpu>, then: Barrier) -> Result<Option<&Commands>> {
        if !self.wanted.is_empty() && self.wanted != self.recorded {
            self.recorded.clear();
            let commands = self.commands.take().map_or_else(|| Commands::new(gpu), Ok)?;
            self.commands.insert(commands).record(|commands| {
                self.wanted.iter().for_each(|&transfer| commands.transfer(transfer));
                commands.barrier(then);
            })?;
            self.recorded.clone_from(&self.wanted);
        }
        Ok(self.commands.as_ref().filter(|_| !self.wanted.is_empty()))
    }
}

/// A port at the present sizes.
#[derive(Clone, Default)]
struct Extent {
    shape: Vec<usize>,
    bytes: usize,
    /// How many bytes are copied, which is more if a relayed size may make them more.
    room: usize,
}

impl Extent {
    fn measure(&mut self, partition: &Partition, port: &Port, value: impl Fn(Expression) -> i64) -> Result<()> {
        let name = &partition.tensors[port.tensor].name;
        self.shape.clear();
        self.shape.extend(port.shape.iter().map(|&extent| usize::try_from(value(extent)).unwrap_or(usize::MAX)));
        let bytes = dense_bytes(port.dtype, &self.shape);
        self.bytes = bytes.ok_or_else(|| too_large(format!("`{name}` would have 2^31 elements or more")))?;
        match self.bytes > self.room {
            true => Err(Error::malformed(format!("tensor `{name}` is smaller than its value"))),
            false => Ok(()),
        }
    }
}

pub(crate) struct Runner {
    /// The symbols and mode that all below is ready for, if `ready`.
    symbols: Symbols,
    mode: Mode,
    ready: bool,
    /// For each expression. One that depends on a relayed size has its upper bound.
    values: Vec<i64>,
    /// The lower bounds of those.
    least: HashMap<Expression, i64>,
    /// For each tensor.
    needed: Vec<u64>,
    /// The same before the bounds of the present leg's relays raised it.
    needed_before: Vec<u64>,
    in_use: Vec<bool>,
    /// For each port.
    extents: Vec<Extent>,
    /// For each port, the kind of buffer that it is kept in, if it outlives the run.
    kept: Vec<Option<Purpose>>,
    /// For each port that is kept, the buffers that it has gone to, the latest first.
    keepers: Vec<Vec<Arc<Buffer>>>,
    /// For each import, the caller's host buffer that it lies in, for as long as the device may be reading it.
    held: Vec<Option<Held>>,
    key: Key,
    /// For each kernel that the run has reached: its candidate, and how many usable ones it passed over.
    taken: Vec<Option<(usize, usize)>>,
    /// The present one first.
    recordings: Vec<Recording>,
    before: Copies,
    after: Copies,
    placement: Option<Placement>,
    stash: Option<Stash>,
}

const PLACED: &str = "a runner is placed before it runs";

impl Runner {
    /// `keeps` gives the kind of buffer that a value is kept in, if any.
    pub fn new(Context { prepared, partition, .. }: Context, keeps: impl Fn(u32) -> Option<Purpose>) -> Self {
        let mut kept = vec![None; partition.imports.len()];
        kept.extend(partition.exports.iter().map(|&(value, _)| keeps(value)));
        kept.resize(prepared.ports.len(), None);
        Self {
            symbols: Symbols::default(),
            mode: Mode::default(),
            ready: false,
            values: prepared.expressions.iter().map(Dim::offset).collect(),
            least: HashMap::new(),
            needed: vec![0; partition.tensors.len()],
            needed_before: vec![0; partition.tensors.len()],
            in_use: vec![false; partition.tensors.len()],
            extents: vec![Extent::default(); kept.len()],
            keepers: vec![Vec::new(); kept.len()],
            kept,
            held: Vec::new(),
            key: Key { tied: vec![false; partition.tensors.len()], ..Key::default() },
            taken: vec![None; partition.kernels.len()],
            recordings: Vec::new(),
            before: Copies::default(),
            after: Copies::default(),
            placement: None,
            stash: None,
        }
    }

    /// Starts a run, by finding which imports the device can fetch by itself.
    pub fn hold_imports<'a>(&mut self, context: Context, imports: impl Iterator<Item = Source<'a>>) {
        self.held.clear();
        self.held.extend(imports.zip(&context.prepared.ports).map(|(source, port)| match source {
            Source::Host(bytes) if port.dtype != DType::Bool => context.loaded.gpu.host_buffer_of(bytes),
            _ => None,
        }));
    }

    /// The imported tensors that the chosen variants can read where they lie.
    fn lendable<'a>(&'a self, context: Context<'a>) -> impl Iterator<Item = (usize, Range)> {
        let lend = move |(port, held): (usize, &Option<Held>)| {
            let range = self.placement.as_ref()?.lendable(context, port, held.as_ref()?)?;
            let tensor = context.prepared.ports[port].tensor;
            (!self.key.tied[tensor]).then_some((tensor, range))
        };
        self.held.iter().enumerate().filter_map(lend)
    }

    pub fn is_ready(&self, context: Context, symbols: &Symbols, mode: Mode, leg: Leg) -> bool {
        let is_alike = self.ready && self.mode == mode && self.key.leg == leg && self.symbols == *symbols;
        is_alike && self.lendable(context).eq(self.key.lent.iter().copied())
    }

    /// Drops what names the arena, which is about to be replaced.
    pub fn forget_arena(&mut self) {
        self.ready = false;
        self.recordings.clear();
    }

    /// The first step to being ready: evaluates the sizes, checks them, and chooses the variants.
    pub fn evaluate(&mut self, context: Context, symbols: &Symbols, mode: Mode, leg: Leg, reach: &Reach) -> Result<()> {
        let Context { prepared, partition, .. } = context;
        (self.ready, self.mode, self.key.leg, self.key.timing) = (false, mode, leg, mode.timing);
        let is_partial = !partition.stages.is_empty() || partition.kernels.iter().any(|it| !it.when.is_empty());
        let mut update = |&index: &usize| {
            let value = symbols.require(&prepared.expressions[index]);
            // What does not run may have sizes that make no sense.
            value.or_else(|error| if is_partial { Ok(NO_VALUE) } else { Err(error) }).map(|it| self.values[index] = it)
        };
        if leg.stage == 0 {
            prepared.varying.iter().try_for_each(update)?;
            self.needed.fill(0);
            self.taken.fill(None);
            self.stash = None;
        } else {
            let changed = symbols.changed_since(&self.symbols).filter_map(|symbol| prepared.dependents.get(symbol));
            changed.flatten().chain(self.least.keys()).try_for_each(&mut update)?;
        }
        if leg.last > leg.stage {
            self.needed_before.copy_from_slice(&self.needed);
        }
        self.least.clear();
        for &index in reach.relayed.iter().filter_map(|(symbol, _)| prepared.dependents.get(symbol)).flatten() {
            let (least, most) = reach.range(&prepared.expressions[index], &|symbol| symbols.get(symbol.name()));
            self.least.insert(index, least);
            self.values[index] = most;
        }
        self.symbols.copy_from(symbols);
        self.choose_variants(context)?;
        self.size_tensors(context)
    }

    /// Asks for no more room than before, after a leg of several stages could not be made ready.
    pub fn forget_bounds(&mut self) {
        self.needed.copy_from_slice(&self.needed_before);
    }

    fn choose_variants(&mut self, context: Context) -> Result<()> {
        let (Context { prepared, partition, .. }, values, mode) = (context, &self.values, self.mode);
        let mut flops = 0_u64;
        self.in_use.fill(false);
        self.key.tied.fill(false);
        self.key.choices.clear();
        self.key.repeats.clear();
        self.key.stop = None;
        for index in self.key.leg.kernels(partition) {
            let is_waited_for = prepared.relays.get(&index) == Some(&self.key.leg.last);
            if is_waited_for || prepared.when[index].iter().any(|&condition| values[condition] < 0) {
                self.key.choices.push(None);
                continue;
            }
            let (kernel, candidates) = (&partition.kernels[index], &prepared.candidates[index]);
            let mut usable = (0..candidates.len()).filter(|&choice| self.is_usable(&candidates[choice])).enumerate();
            let probe = mode.probe.filter(|probe| probe.kernel == index);
            let wanted = match probe {
                Some(probe) => usable.clone().find(|&(_, choice)| candidates[choice].variant == probe.variant),
                None => usable.clone().nth(mode.rank),
            };
            let Some((rank, choice)) = wanted.or_else(|| usable.next()) else {
                let suit = |variant: &Variant| self.symbols.satisfy(&variant.when).unwrap_or(false);
                let (device, program) = (&context.loaded.gpu.physical.info, context.loaded.file.program());
                return Err(prepared.no_variant(device, program, (index, kernel), suit));
            };
            let mut groups = candidates[choice].launches.iter().map(|launch| values[launch.groups]);
            if groups.any(|groups| groups == NO_VALUE || grid(groups).is_none()) {
                return Err(too_large(format!("a {} would need too many workgroups", kernel.kind)));
            }
            for repeats in candidates[choice].launches.iter().filter_map(|launch| Some(values[launch.repeats?])) {
                if !(0..=MAX_REPEATS).contains(&repeats) {
                    return Err(too_large(format!("a {} would be repeated {repeats} times", kernel.kind)));
                }
                self.key.repeats.push(repeats);
            }
            candidates[choice].tensors.iter().for_each(|&tensor| self.in_use[tensor] = true);
            candidates[choice].tied.iter().for_each(|&tensor| self.key.tied[tensor] = true);
            self.taken[index] = Some((choice, rank));
            self.key.choices.push(Some(choice));
            self.key.stop = self.key.stop.or(probe.map(|_| index));
            flops = flops.saturating_add(values[prepared.flops[index]].max(0) as u64);
        }
        // By powers of two: where submissions are short, each new size would otherwise have its own recording.
        let submissions = flops / context.loaded.gpu.policy.submission_flops;
        self.key.submissions = submissions.checked_ilog2().map_or(0, |power| 1 << power);
        Ok(())
    }

    fn size_tensors(&mut self, Context { prepared, partition, loaded, .. }: Context) -> Result<()> {
        let pools = &loaded.file.program().pools;
        let (values, leg) = (&self.values, self.key.leg);
        prepared.ports.iter().filter(|port| port.is_used_in(leg)).for_each(|port| self.in_use[port.tensor] = true);
        for (index, (tensor, &bytes)) in partition.tensors.iter().zip(&prepared.bytes).enumerate() {
            let is_sure = !prepared.optional[index] && !self.least.contains_key(&bytes);
            let (bytes, room) = match tensor.place {
                Place::Pool { pool, offset } => (values[bytes], (pools[pool as usize].bytes - offset) as i64),
                _ => (values[bytes], MAX_TENSOR_BYTES),
            };
            match (self.in_use[index], (0..=room).contains(&bytes)) {
                (true, false) if bytes < 0 => {
                    let fault = format!("`{}` ({}) would have a negative size", tensor.name, tensor.description);
                    return Err(Error::Input(format!("the inputs are too small for this model: {fault}")));
                }
                (true, false) => {
                    return Err(too_large(format!(
                        "`{}` would have {bytes} bytes, past the limit of {room}",
                        tensor.name
                    )));
                }
                // A later stage's tensors get their room now, so that few stages have to place all anew.
                (in_use, true) if in_use || is_sure => {
                    self.needed[index] = self.needed[index].max(bytes as u64);
                }
                _ => {}
            }
        }
        let is_wide = |&&size: &&usize| values[size] != NO_VALUE && i32::try_from(values[size]).is_err();
        if let Some(&size) = prepared.sizes.iter().find(is_wide) {
            return Err(too_large(format!("{} is {}, which passes 32 bits", prepared.expressions[size], values[size])));
        }
        for (port, extent) in prepared.ports.iter().zip(&mut self.extents).filter(|(port, _)| port.is_used_in(leg)) {
            extent.room = self.needed[port.tensor] as usize;
            if !port.shape.iter().any(|extent| self.least.contains_key(extent)) {
                extent.measure(partition, port, |extent| values[extent])?;
                extent.room = extent.bytes;
            }
        }
        Ok(())
    }

    /// Gives the exports their shapes, once the host has read the sizes that the last leg relayed.
    pub fn measure_exports(&mut self, Context { prepared, partition, .. }: Context, symbols: &Symbols) -> Result<()> {
        let value = |extent: Expression| symbols.require(&prepared.expressions[extent]).unwrap_or(NO_VALUE);
        let is_open =
            |port: &Port| port.is_used_in(self.key.leg) && port.shape.iter().any(|it| self.least.contains_key(it));
        let mut ports = prepared.ports.iter().zip(&mut self.extents).filter(|(port, _)| is_open(port));
        ports.try_for_each(|(port, extent)| extent.measure(partition, port, value))
    }

    fn is_usable(&self, candidate: &Candidate) -> bool {
        let holds = |condition: &Expression| *self.least.get(condition).unwrap_or(&self.values[*condition]) >= 0;
        candidate.ruled_out.get().is_none() && candidate.when.iter().all(holds)
    }

    /// The second step: makes room, with none to spare if `tight`. Gives the bytes that the arena must have.
    pub fn place(&mut self, context: Context, arena: Option<&Buffer>, tight: bool) -> Result<u64> {
        let fits =
            |placement: &&Placement| self.needed.iter().zip(&placement.capacities).all(|(needed, room)| needed <= room);
        if let Some(placement) = self.placement.as_ref().filter(fits).filter(|_| !tight) {
            return Ok(placement.arena_bytes);
        }
        if let (stage @ 1.., None, Some(placement), Some(arena)) =
            (self.key.leg.stage, &self.stash, &self.placement, arena)
        {
            self.stash = Some(Stash::take(context.partition, stage as u32, &self.needed, placement, arena)?);
        }
        self.recordings.clear();
        // The old memory goes before the new is asked for.
        let had = self.placement.take().map(|placement| placement.capacities).unwrap_or_default();
        let capacities =
            if tight { self.needed.clone() } else { placement::grown(context.prepared, &self.needed, &had) };
        Ok(self.placement.insert(Placement::new(context, capacities, &self.kept)?).arena_bytes)
    }

    /// Whether a tight placement might be smaller.
    pub fn may_have_slack(&self, context: Context) -> bool {
        !context.prepared.varying.is_empty()
    }

    /// The last step: finds or makes the recording, and gives the sizes to the device. If the driver refuses a
    /// variant, the runner is still not ready, and starts again from the first step.
    pub fn record(&mut self, context: Context, arena: &Buffer) -> Result<()> {
        self.key.lent = self.lendable(context).collect();
        let placement = self.placement.as_mut().expect(PLACED);
        if let Some(stash) = &self.stash {
            stash.put_back(placement, arena)?;
            self.stash = None;
        }
        match self.recordings.iter().position(|recording| recording.key == self.key) {
            Some(found) => self.recordings[..=found].rotate_right(1),
            None => {
                self.recordings.truncate(MAX_RECORDINGS * context.partition.stages.len().max(1) - 1);
                match Recording::new(context, placement, arena, self.key.clone(), &self.values)? {
                    Some(recording) => self.recordings.insert(0, recording),
                    None => return Ok(()),
                }
            }
        }
        let (sizes, indirect) = (&context.prepared.sizes, &context.prepared.indirect);
        for (word, &size) in placement.inbox.write(0, 4 * sizes.len()).chunks_exact_mut(4).zip(sizes) {
            word.copy_from_slice(&(self.values[size] as i32).to_le_bytes());
        }
        let commands = placement.inbox.write(UNIFORM_BYTES, indirect.len() * INDIRECT_STRIDE as usize);
        for (command, &groups) in commands.chunks_exact_mut(INDIRECT_STRIDE as usize).zip(indirect) {
            // Only a variant that was not chosen can have too many.
            let [x, y, z] = grid(self.values[groups]).unwrap_or_default();
            command.copy_from_slice(bytemuck::bytes_of(&[x, y, z, 0]));
        }
        self.ready = true;
        Ok(())
    }

    /// Runs a leg, once it is ready. `import` gives the bytes and shape of each import.
    pub fn run<'a>(
        &mut self,
        context: Context,
        fence: &mut Fence,
        import: impl Fn(usize) -> (Source<'a>, &'a [usize]),
    ) -> Result<()> {
        let gpu = &context.loaded.gpu;
        let (placement, recording) = (self.placement.as_mut().expect(PLACED), &mut self.recordings[0]);
        self.before.wanted.clear();
        self.after.wanted.clear();
        let ports = context.prepared.ports.iter().zip(&self.extents).enumerate();
        for (number, (port, extent)) in ports.filter(|(_, (port, _))| port.is_used_in(self.key.leg)) {
            let (home, mailbox) = (recording.homes[port.tensor], placement.mailbox(number));
            let is_at = |location: Location| matches!(home, Home::Buffer(range) if range.start == location);
            let copied = !is_at(mailbox);
            let (exact, rounded) = (extent.room as u64, rounded(extent.room as u64, placement.capacities[port.tensor]));
            if port.role == Role::Import {
                let (source, shape) = import(number);
                if shape != extent.shape {
                    return Err(Error::malformed(format!(
                        "a value of shape {shape:?} is imported as {:?}",
                        extent.shape
                    )));
                }
                match (source, &self.held[number]) {
                    (Source::Device(buffer), _) => self.before.wanted.push(to_home(buffer.at(0), home, exact)),
                    (Source::Host(_), Some(Held { buffer, offset, .. })) => {
                        buffer.flush()?;
                        let start = buffer.at(*offset);
                        self.before.wanted.extend((!is_at(start)).then(|| to_home(start, home, exact)));
                    }
                    (Source::Host(bytes), None) => {
                        copy::elements(placement.write(number, extent.bytes), bytes, port.dtype);
                        self.before.wanted.extend(copied.then(|| to_home(mailbox, home, rounded)));
                    }
                }
            } else if let Some(purpose) = self.kept[number] {
                let buffer = keeper(gpu, &mut self.keepers[number], exact, purpose)?;
                // Its last holder may have written to it, and those cache lines must not land on the new result.
                buffer.is_mapped().then(|| buffer.flush()).transpose()?;
                self.after.wanted.push(from_home(home, buffer.at(0), exact));
            } else {
                self.after.wanted.extend(copied.then(|| from_home(home, mailbox, rounded)));
            }
            if port.role == Role::Status {
                // Even if it is copied to, so that a driver that executes nothing reports no fault.
                placement.write(number, extent.bytes).fill(0);
                if let (Home::Buffer(range), true) = (home, copied) {
                    self.before.wanted.push(Transfer::Zero { to: range.start, bytes: exact });
                }
            }
        }
        let relayed = context.partition.stages.get(self.key.leg.stage..self.key.leg.last).unwrap_or_default();
        let first_relay = relayed.first().and_then(|stage| stage.relay.as_ref());
        self.before.wanted.extend(first_relay.map(|first| relay::reset(first, &recording.homes)));
        placement.inbox.flush()?;
        placement.staging.flush()?;
        let before = self.before.commands(gpu, Barrier::AfterUpload)?;
        recording.run(gpu, fence, [before, self.after.commands(gpu, Barrier::TransferToHost)?])?;
        self.held.clear();
        placement.staging.invalidate()?;
        let written = self.keepers.iter_mut().filter_map(|buffers| Arc::get_mut(buffers.first_mut()?));
        written.filter(|buffer| buffer.is_mapped()).try_for_each(Buffer::invalidate)?;
        gpu.instance.check()?;

        self.check_reports(context.partition)
    }

    /// An overflow comes first, as it can lead to a bad index.
    fn check_reports(&self, partition: &Partition) -> Result<()> {
        let words = |port: usize| self.bytes(port).chunks_exact(4).map(bytemuck::pod_read_unaligned::<u32>);
        let last = self.kept.len().saturating_sub(1);
        let overflows = partition.overflow.into_iter().flat_map(|_| words(last));
        if let Some((word, kernel)) = overflows.zip(&partition.kernels).find(|(word, _)| *word != 0) {
            let message = kernel.overflows.get(!word as usize).cloned();
            return Err(Error::Fault(message.unwrap_or_else(|| format!("{} overflowed", label(kernel)))));
        }
        let status = partition.status.and_then(|_| words(last - usize::from(partition.overflow.is_some())).next());
        let status = status.unwrap_or(0);
        match status.checked_sub(1).map(|fault| partition.faults.get(fault as usize)) {
            None => Ok(()),
            Some(fault) => Err(Error::Fault(fault.cloned().unwrap_or_else(|| format!("unknown fault {status}")))),
        }
    }

    pub fn shape(&self, port: usize) -> &[usize] {
        &self.extents[port].shape
    }

    /// What the last run left in an export that is not kept on the device.
    pub fn bytes(&self, port: usize) -> &[u8] {
        let placement = self.placement.as_ref().expect(PLACED);
        placement.staging.read(placement.mailboxes[port].offset, self.extents[port].bytes)
    }

    /// Where the last run left an export, if it is kept on the device.
    pub fn kept(&self, port: usize) -> Option<&Arc<Buffer>> {
        self.keepers[port].first()
    }

    /// The bytes of arena, and of textures, that the present sizes need.
    pub fn activation_bytes(&self, partition: &Partition) -> (u64, u64) {
        (placement::stack(partition, &self.needed).1, partition.image_bytes(&self.needed).iter().sum())
    }

    /// The last leg's times, as its mode said: none, one, or one for each kernel that ran, with its number.
    pub fn times(&self, partition: &Partition) -> Result<Vec<(Option<usize>, Duration)>> {
        let Some(timestamps) = &self.recordings[0].timestamps else { return Ok(Vec::new()) };
        let kernels = self.key.leg.kernels(partition).zip(&self.key.choices);
        let mut ran =
            kernels.filter_map(|(kernel, choice)| choice.and(Some(kernel)).filter(|_| self.key.timing == Timing::Each));
        Ok(timestamps.intervals()?.into_iter().map(|time| (ran.next(), time)).collect())
    }

    /// Whether the last leg stopped at the kernel that is being probed.
    pub fn has_stopped(&self) -> bool {
        self.key.stop.is_some()
    }

    /// The variant that a kernel took, and how many usable ones it passed over, if the run reached it.
    pub fn choice(&self, context: Context, kernel: usize) -> Option<(usize, usize)> {
        self.taken[kernel].map(|(choice, rank)| (context.prepared.candidates[kernel][choice].variant, rank))
    }

    /// The variants that a kernel could take at the present sizes, if the run reached it.
    pub fn usable(&self, context: Context, kernel: usize) -> Vec<usize> {
        let candidates = context.prepared.candidates[kernel].iter().filter(|_| self.taken[kernel].is_some());
        candidates.filter(|candidate| self.is_usable(candidate)).map(|candidate| candidate.variant).collect()
    }

    /// The pipelines of every variant that could be taken at the present sizes.
    pub fn usable_pipelines(&self, context: Context) -> Vec<PipelineKey> {
        let usable = context.prepared.candidates.iter().flatten().filter(|candidate| self.is_usable(candidate));
        usable.flat_map(|candidate| &candidate.launches).map(|launch| launch.pipeline).collect()
    }

    /// Takes what a kernel wrote for others to read, after a run that stopped there.
    pub fn take_written(&self, Context { loaded, partition, .. }: Context, kernel: usize) -> Result<Vec<Tensor>> {
        let written = partition.kernels[kernel].operands().into_iter().filter(|slot| slot.written);
        let reports = [partition.status, partition.overflow];
        // Variants may share a scratch tensor, and each leave something else in it.
        let others = partition.kernels[kernel + 1..].iter().flat_map(|it| &it.variants).flat_map(Variant::slots);
        let mut read = vec![false; partition.tensors.len()];
        for tensor in others.map(|slot| slot.tensor).chain(partition.exports.iter().map(|&(_, tensor)| tensor)) {
            read[tensor as usize] = true;
        }
        let lasts = |tensor: usize| read[tensor] || matches!(partition.tensors[tensor].place, Place::Pool { .. });
        let written = written.filter(|slot| lasts(slot.tensor as usize));
        // A tensor with no stated type may hold floats, which cannot be compared by their bytes.
        let take = |tensor: usize| {
            let dtype = partition.tensors[tensor].dtype?;
            let home = self.recordings[0].homes[tensor];
            // A state that grows with use may have less.
            let room = if let Home::Buffer(range) = home { range.bytes } else { u64::MAX };
            Some(probe::take(&loaded.gpu, home, dtype, self.needed[tensor].min(room)))
        };
        written
            .filter(|slot| !reports.contains(&Some(slot.tensor)))
            .filter_map(|slot| take(slot.tensor as usize))
            .collect()
    }
}

fn too_large(what: String) -> Error {
    Error::TooLarge(format!("at these sizes, {what}; use smaller inputs"))
}

/// How much to copy for `bytes`: up to an eighth more, so that a size that creeps up seldom changes the copies.
fn rounded(bytes: u64, capacity: u64) -> u64 {
    let step = (bytes.next_power_of_two() / 16).max(4096);
    bytes.next_multiple_of(step).min(capacity.next_multiple_of(ALIGNMENT))
}

fn to_home(from: Location, home: Home, bytes: u64) -> Transfer {
    match home {
        Home::Buffer(range) => Transfer::Copy { from, to: range.start, bytes },
        Home::Texture(to) => Transfer::ToTexture { from, to, bytes },
    }
}

pub(super) fn from_home(home: Home, to: Location, bytes: u64) -> Transfer {
    match home {
        Home::Buffer(range) => Transfer::Copy { from: range.start, to, bytes },
        Home::Texture(from) => Transfer::FromTexture { from, to, bytes },
    }
}

/// Puts first a buffer of at least `bytes` that no caller holds. A tensor that is fed back alternates between two.
fn keeper<'a>(gpu: &Arc<Gpu>, buffers: &'a mut Vec<Arc<Buffer>>, bytes: u64, purpose: Purpose) -> Result<&'a Buffer> {
    let free = |buffer: &Arc<Buffer>| Arc::strong_count(buffer) == 1;
    let outgrown = buffers.iter().any(|buffer| buffer.capacity() < bytes);
    buffers.retain(|buffer| buffer.capacity() >= bytes || !free(buffer));
    match buffers.iter().position(|buffer| free(buffer) && buffer.capacity() >= bytes) {
        Some(found) => buffers[..=found].rotate_right(1),
        None => {
            buffers.truncate(2);
            let room = if outgrown { placement::roomy(bytes) } else { bytes };
            buffers.insert(0, Buffer::new(gpu, room, purpose)?.into());
        }
    }
    Ok(&buffers[0])
}
