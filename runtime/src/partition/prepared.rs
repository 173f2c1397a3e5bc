//! What can be settled about a partition once the device is known.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use latite_ir::{DType, Dim, Symbol};
use latite_schema::{Dispatch, Kernel, Partition, Place, Program, Requirements, Specialization, Variant};

use super::Leg;
use crate::pipelines::PipelineKey;
use crate::vulkan::Counts;
use crate::{DeviceInfo, Error, Result};

/// An index into [`Prepared::expressions`].
pub(super) type Expression = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Import,
    Export,
    Readback,
    Status,
}

/// A tensor that the host writes or reads.
pub(super) struct Port {
    pub role: Role,
    /// The stage that it comes before or after; `None` for every one.
    pub stage: Option<usize>,
    pub tensor: usize,
    pub dtype: DType,
    pub shape: Vec<Expression>,
    /// Whether only one dispatch touches it. Such an export is written and never read.
    pub used_once: bool,
}

impl Port {
    pub fn is_used_in(&self, leg: Leg) -> bool {
        self.stage.is_none_or(|own| (leg.stage..=leg.last).contains(&own))
    }
}

/// A variant that the device can run.
pub(super) struct Candidate {
    pub variant: usize,
    pub when: Vec<Expression>,
    /// For each dispatch.
    pub launches: Vec<Launch>,
    pub tensors: Vec<usize>,
    /// Those that share a binding with another, and so must stay in their spots.
    pub tied: Vec<usize>,
    /// Once this is set, no session chooses it.
    pub ruled_out: OnceLock<Ruling>,
}

/// Why a variant that the device seemed able to run is not used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ruling {
    /// The driver would not compile it, and gave this code.
    Refused(i32),
    /// Tuning found that it gives other results than the plainest.
    Disagrees,
}

pub(super) struct Launch {
    pub groups: Expression,
    pub repeats: Option<Expression>,
    pub pipeline: PipelineKey,
}

#[derive(Default)]
pub(crate) struct Prepared {
    /// Each distinct expression. Layers repeat, so these are few.
    pub(super) expressions: Vec<Dim>,
    /// Those that are not constant.
    pub(super) varying: Vec<Expression>,
    /// The expressions that have each symbol.
    pub(super) dependents: HashMap<Symbol, Vec<Expression>>,
    /// For each tensor.
    pub(super) bytes: Vec<Expression>,
    /// For each tensor, whether it needs room only when a variant that uses it is chosen.
    pub(super) optional: Vec<bool>,
    pub(super) sizes: Vec<Expression>,
    /// The group counts that are not constant, in ascending order, which is their order in the indirect buffer.
    pub(super) indirect: Vec<Expression>,
    /// For each kernel, in order of preference.
    pub(super) candidates: Vec<Vec<Candidate>>,
    /// For each kernel and variant, what the device lacks to run it.
    lacks: Vec<Vec<Option<String>>>,
    pub(super) flops: Vec<Expression>,
    pub(super) when: Vec<Vec<Expression>>,
    /// For each kernel that is a relay's, its stage.
    pub(super) relays: HashMap<usize, usize>,
    /// The imports, the exports, the readbacks, and then the status and the overflow words.
    pub(super) ports: Vec<Port>,
    /// For each stage, the ports of its readbacks.
    pub readbacks: Vec<Range<usize>>,
}

fn pipeline_key(partition: &Partition, dispatch: &Dispatch) -> PipelineKey {
    let count = |sampled| dispatch.slots.iter().filter(|slot| partition.is_sampled(slot) == Some(sampled)).count();
    let buffers = dispatch.bindings.iter().map(|binding| binding.pages as usize).sum();
    PipelineKey { shader: dispatch.shader, counts: Counts { buffers, images: count(false), sampled: count(true) } }
}

/// What the device lacks to run a variant, counting what its dispatches bind.
fn missing(device: &DeviceInfo, lacks: &[Option<String>], partition: &Partition, variant: &Variant) -> Option<String> {
    variant.dispatches.iter().find_map(|dispatch| {
        let key = pipeline_key(partition, dispatch);
        let mut needs = Requirements::default();
        // Every device has a sampled image for each slot.
        (needs.limits.storage_buffers, needs.limits.storage_images) =
            (key.counts.buffers as u32, key.counts.images as u32);
        lacks[key.shader as usize].clone().or_else(|| device.capabilities.missing(&needs))
    })
}

/// Puts the variants that a device can run in the order in which it tries them. Those of other classes come last,
/// unless it cannot run its own: then they are still better than the plainest.
fn preferred(partition: &Partition, kernel: &Kernel, class: &str, usable: impl Iterator<Item = usize>) -> Vec<usize> {
    let is_own = |variant: &Variant| variant.classes.iter().any(|marked| marked == class);
    let (mut order, others): (Vec<_>, Vec<_>) =
        usable.partition(|&index| is_own(&kernel.variants[index]) || kernel.variants[index].classes.is_empty());
    let is_served = |wanted: &Variant| {
        let mut usable = order.iter().map(|&index| &kernel.variants[index]);
        usable.any(|variant| is_own(variant) && (variant.when.is_empty() || variant.when == wanted.when))
    };
    let served = kernel.variants.iter().filter(|variant| is_own(variant)).all(is_served);
    let at = order.len().saturating_sub(usize::from(!served));
    order.splice(at..at, others.into_iter().filter(|&index| !keeps_counters(partition, kernel, index)));
    order
}

/// Whether a variant writes lasting memory that others of its kernel do not. Its workgroups then pass each other data,
/// which only the classes that it is for are trusted with.
fn keeps_counters(partition: &Partition, kernel: &Kernel, variant: usize) -> bool {
    let lasts = |tensor: u32| matches!(partition.tensors[tensor as usize].place, Place::Pool { .. });
    let all_use = |tensor: u32| kernel.variants.iter().all(|other| other.slots().any(|slot| slot.tensor == tensor));
    kernel.variants[variant].slots().any(|slot| slot.written && lasts(slot.tensor) && !all_use(slot.tensor))
}

/// Names a kernel in a message.
pub(crate) fn label(kernel: &Kernel) -> String {
    format!("`{}` ({})", kernel.nodes.first().map_or("", String::as_str), kernel.kind)
}

fn refusal(device: &DeviceInfo, program: &Program, what: &str, lacking: &str) -> Error {
    Error::Unsupported(format!(
        "{} cannot run this program, which was lowered for `{}`: {what} needs {lacking}; lower it for this device",
        device.name, program.target
    ))
}

/// For each tensor, whether a branch, or some choice of variants, may leave it unused.
fn optional(partition: &Partition) -> Vec<bool> {
    let mut optional = vec![false; partition.tensors.len()];
    for slot in partition.kernels.iter().flat_map(|kernel| &kernel.variants).flat_map(Variant::slots) {
        optional[slot.tensor as usize] = !matches!(partition.tensors[slot.tensor as usize].place, Place::Pool { .. });
    }
    let ports = partition.imports.iter().chain(&partition.exports).map(|&(_, tensor)| tensor);
    let operands = partition
        .kernels
        .iter()
        .filter(|kernel| kernel.when.is_empty())
        .flat_map(Kernel::operands)
        .map(|slot| slot.tensor);
    for tensor in ports.chain(partition.status).chain(partition.overflow).chain(operands) {
        optional[tensor as usize] = false;
    }
    optional
}

impl Prepared {
    /// Why no variant of a kernel can run, among those that `suit` the sizes. The last is the plainest, so it names
    /// the least that would do.
    pub(super) fn no_variant(
        &self,
        device: &DeviceInfo,
        program: &Program,
        (number, kernel): (usize, &Kernel),
        suit: impl FnMut(&Variant) -> bool,
    ) -> Error {
        let (what, last) = (label(kernel), kernel.variants.iter().rposition(suit));
        match last.map(|last| (&self.lacks[number][last], self.ruling(number, last))) {
            Some((Some(lacking), _)) => refusal(device, program, &what, lacking),
            Some((_, Some(Ruling::Refused(code)))) => Error::Unsupported(format!(
                "the driver of {} refuses to compile {what}, with Vulkan error {code}, and the program has no plainer \
                 variant of it; update the driver, or lower the model for the default target",
                device.name
            )),
            _ => Error::malformed(format!("{what} has no variant for these sizes")),
        }
    }

    /// For each kernel, the variant and pipeline of every dispatch that it takes at some size, if none is ruled out.
    pub fn first_choices(&self) -> impl Iterator<Item = Vec<(usize, PipelineKey)>> {
        self.candidates.iter().map(|candidates| {
            let (mut choices, mut earlier) = (Vec::new(), Vec::<&Candidate>::new());
            for candidate in candidates {
                if !earlier.iter().any(|first| first.when.iter().all(|condition| candidate.when.contains(condition))) {
                    choices.extend(candidate.launches.iter().map(|launch| (candidate.variant, launch.pipeline)));
                    earlier.push(candidate);
                }
            }
            choices
        })
    }

    fn candidate(&self, kernel: usize, variant: usize) -> Option<&Candidate> {
        self.candidates[kernel].iter().find(|candidate| candidate.variant == variant)
    }

    pub fn ruling(&self, kernel: usize, variant: usize) -> Option<Ruling> {
        self.candidate(kernel, variant)?.ruled_out.get().copied()
    }

    /// Whether this is news.
    pub fn rule_out(&self, kernel: usize, variant: usize, ruling: Ruling) -> bool {
        self.candidate(kernel, variant).is_some_and(|candidate| candidate.ruled_out.set(ruling).is_ok())
    }

    /// `lacks` says what the device lacks for each of the program's shaders.
    pub fn new(
        device: &DeviceInfo,
        program: &Program,
        lacks: &[Option<String>],
        specialization: &Specialization,
        partition: &Partition,
    ) -> Result<Self> {
        let mut prepared = Self::default();
        let mut numbers = HashMap::new();
        let mut intern = |dim: &Dim| {
            *numbers.entry(dim.clone()).or_insert_with(|| {
                prepared.expressions.push(dim.clone());
                prepared.expressions.len() - 1
            })
        };
        for tensor in &partition.tensors {
            prepared.bytes.push(intern(&tensor.bytes));
            if let Place::Texture { slice, contents, .. } = tensor.place {
                let mut needs = Requirements::default();
                let depth = contents.map_or(0, |blob| program.blobs[blob as usize].div_ceil(slice.bytes()));
                needs.limits.image_extent = slice.width.max(slice.height).max(depth.try_into().unwrap_or(u32::MAX));
                if let Some(lacking) = device.capabilities.missing(&needs) {
                    return Err(refusal(device, program, &format!("`{}`", tensor.name), &lacking));
                }
            }
        }
        prepared.sizes = partition.sizes.iter().map(&mut intern).collect();
        prepared.optional = optional(partition);

        let mut uses = vec![0_usize; partition.tensors.len()];
        for (number, kernel) in partition.kernels.iter().enumerate() {
            prepared
                .lacks
                .push(kernel.variants.iter().map(|variant| missing(device, lacks, partition, variant)).collect());
            let usable = |&index: &usize| prepared.lacks[number][index].is_none();
            let (mut candidates, mut most_uses) = (Vec::new(), HashMap::new());
            for index in preferred(partition, kernel, device.class, (0..kernel.variants.len()).filter(usable)) {
                let variant = &kernel.variants[index];
                let mut launches = Vec::new();
                for dispatch in &variant.dispatches {
                    let groups = intern(&dispatch.groups);
                    prepared.indirect.extend(dispatch.groups.as_const().is_none().then_some(groups));
                    let repeats = dispatch.repeats.as_ref().map(&mut intern);
                    launches.push(Launch { groups, repeats, pipeline: pipeline_key(partition, dispatch) });
                }
                let mut tensors: Vec<_> = variant.slots().map(|slot| slot.tensor as usize).collect();
                tensors.sort_unstable();
                for same in tensors.chunk_by(PartialEq::eq) {
                    let most = most_uses.entry(same[0]).or_insert(0);
                    *most = same.len().max(*most);
                }
                tensors.dedup();
                let when = variant.when.iter().map(&mut intern).collect();
                let (tied, ruled_out) = (tied(variant), OnceLock::new());
                candidates.push(Candidate { variant: index, when, launches, tensors, tied, ruled_out });
            }
            if let (true, Some(Some(lacking))) = (candidates.is_empty(), prepared.lacks[number].last()) {
                return Err(refusal(device, program, &label(kernel), lacking));
            }
            most_uses.into_iter().for_each(|(tensor, count)| uses[tensor] += count);
            prepared.candidates.push(candidates);
            prepared.flops.push(intern(&kernel.flops));
            prepared.when.push(kernel.when.iter().map(&mut intern).collect());
        }
        prepared.indirect.sort_unstable();
        prepared.indirect.dedup();

        let last = partition.stages.len().saturating_sub(1);
        for (role, pairs, stage) in
            [(Role::Import, &partition.imports, Some(0)), (Role::Export, &partition.exports, Some(last))]
        {
            for &(value, tensor) in pairs {
                let (value, tensor) = (&specialization.values[value as usize], tensor as usize);
                let shape = value.shape.iter().map(&mut intern).collect();
                prepared.ports.push(Port {
                    role,
                    stage,
                    tensor,
                    dtype: value.dtype,
                    shape,
                    used_once: uses[tensor] == 1,
                });
            }
        }
        for (number, stage) in partition.stages.iter().enumerate() {
            let first = prepared.ports.len();
            for tensor in stage.readbacks.iter().map(|readback| readback.tensor as usize) {
                let (role, stage, dtype) =
                    (Role::Readback, Some(number), partition.tensors[tensor].dtype.unwrap_or(DType::U8));
                let shape = Vec::new();
                prepared.ports.push(Port { role, stage, tensor, dtype, shape, used_once: false });
            }
            prepared.readbacks.push(first..prepared.ports.len());
            prepared.relays.extend(stage.relay.as_ref().map(|_| (stage.end as usize - 1, number)));
        }
        // However many dispatches hold the status, none reads it, and a good run never writes it.
        for (tensor, words) in [(partition.status, 1), (partition.overflow, partition.kernels.len())] {
            let (Some(tensor), role) = (tensor.map(|tensor| tensor as usize), Role::Status) else { continue };
            let shape = vec![intern(&words.into())];
            let dtype = DType::U32;
            prepared.ports.push(Port { role, stage: None, tensor, dtype, shape, used_once: true });
        }
        let varies = |&index: &usize| prepared.expressions[index].as_const().is_none();
        prepared.varying = (0..prepared.expressions.len()).filter(varies).collect();
        for &index in prepared.varying.iter().filter(|_| !partition.stages.is_empty()) {
            let symbols = prepared.expressions[index].symbols().into_iter();
            symbols.for_each(|symbol| prepared.dependents.entry(symbol).or_default().push(index));
        }
        Ok(prepared)
    }
}

fn tied(variant: &Variant) -> Vec<usize> {
    let mut tied = Vec::new();
    for dispatch in &variant.dispatches {
        for binding in &dispatch.bindings {
            let tensors = || binding.slots.iter().map(|&slot| dispatch.slots[slot as usize].tensor as usize);
            if tensors().min() != tensors().max() {
                tied.extend(tensors());
            }
        }
    }
    tied
}
