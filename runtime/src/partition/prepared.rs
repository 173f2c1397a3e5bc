//! What can be settled about a partition once the device is known.

use std::collections::HashMap;

use latite_ir::{DType, Dim};
use latite_schema::{Dispatch, Kernel, Partition, Place, Program, Requirements, Specialization, Variant};

use crate::pipelines::PipelineKey;
use crate::{DeviceInfo, Error, Result};

/// An index into [`Prepared::expressions`].
pub(super) type Expression = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Import,
    Export,
    Status,
}

/// A tensor that the host writes or reads.
pub(super) struct Port {
    pub role: Role,
    pub tensor: usize,
    pub dtype: DType,
    pub shape: Vec<Expression>,
    /// Whether only one dispatch touches it. Such an export is written and never read.
    pub used_once: bool,
}

/// A variant that the device can run.
pub(super) struct Candidate {
    pub variant: usize,
    pub when: Vec<Expression>,
    /// For each dispatch.
    pub launches: Vec<Launch>,
    /// The [optional](Prepared::optional) tensors that it uses.
    pub optional: Vec<usize>,
}

pub(super) struct Launch {
    pub groups: Expression,
    pub pipeline: PipelineKey,
}

#[derive(Default)]
pub(crate) struct Prepared {
    /// Each distinct expression. Layers repeat, so these are few.
    pub(super) expressions: Vec<Dim>,
    /// Those that are not constant.
    pub(super) varying: Vec<Expression>,
    /// For each tensor.
    pub(super) bytes: Vec<Expression>,
    /// For each tensor, whether it needs room only when a variant that uses it is chosen.
    pub(super) optional: Vec<bool>,
    pub(super) sizes: Vec<Expression>,
    /// The group counts that are not constant, in ascending order, which is their order in the indirect buffer.
    pub(super) indirect: Vec<Expression>,
    /// For each kernel, in order of preference.
    pub(super) candidates: Vec<Vec<Candidate>>,
    pub(super) flops: Vec<Expression>,
    /// The imports, then the exports, then the status.
    pub(super) ports: Vec<Port>,
}

fn pipeline_key(partition: &Partition, dispatch: &Dispatch) -> PipelineKey {
    let places = dispatch.slots.iter().map(|slot| &partition.tensors[slot.tensor as usize].place);
    PipelineKey {
        shader: dispatch.shader,
        buffers: dispatch.bindings.iter().map(|binding| binding.pages as usize).sum(),
        images: places.filter(|place| matches!(place, Place::Texture { .. })).count(),
    }
}

/// What the device lacks to run a variant, counting what its dispatches bind.
fn missing(device: &DeviceInfo, program: &Program, partition: &Partition, variant: &Variant) -> Option<String> {
    variant.dispatches.iter().find_map(|dispatch| {
        let key = pipeline_key(partition, dispatch);
        let mut needs = program.shaders[key.shader as usize].requires.clone();
        needs.limits.storage_buffers = needs.limits.storage_buffers.max(key.buffers as u32);
        needs.limits.storage_images = needs.limits.storage_images.max(key.images as u32);
        device.capabilities.missing(&needs)
    })
}

/// Puts the variants that a device can run in the order in which it tries them. Those of other classes come last,
/// unless it cannot run its own: then they are still better than the plainest.
fn preferred(kernel: &Kernel, class: &str, usable: impl Iterator<Item = usize>) -> Vec<usize> {
    let is_own = |variant: &Variant| variant.classes.iter().any(|marked| marked == class);
    let (mut order, others): (Vec<_>, Vec<_>) =
        usable.partition(|&index| is_own(&kernel.variants[index]) || kernel.variants[index].classes.is_empty());
    let is_served = |wanted: &Variant| {
        let mut usable = order.iter().map(|&index| &kernel.variants[index]);
        usable.any(|variant| is_own(variant) && (variant.when.is_empty() || variant.when == wanted.when))
    };
    let served = kernel.variants.iter().filter(|variant| is_own(variant)).all(is_served);
    let at = order.len().saturating_sub(usize::from(!served));
    order.splice(at..at, others);
    order
}

/// Names a kernel in a message.
pub(super) fn label(kernel: &Kernel) -> String {
    format!("`{}` ({})", kernel.nodes.first().map_or("", String::as_str), kernel.kind)
}

fn refusal(device: &DeviceInfo, program: &Program, what: &str, lacking: &str) -> Error {
    Error::Unsupported(format!(
        "{} cannot run this program, which was lowered for `{}`: {what} needs {lacking}; lower it for this device",
        device.name, program.target
    ))
}

/// Why none of `variants` of a kernel can run. The last is the plainest, so it names the least that would do.
pub(super) fn no_variant<'a>(
    device: &DeviceInfo,
    program: &Program,
    partition: &Partition,
    kernel: &Kernel,
    mut variants: impl DoubleEndedIterator<Item = &'a Variant>,
) -> Error {
    let what = label(kernel);
    match variants.next_back().and_then(|variant| missing(device, program, partition, variant)) {
        Some(lacking) => refusal(device, program, &what, &lacking),
        None => Error::malformed(format!("{what} has no variant for these sizes")),
    }
}

/// For each tensor, whether some choice of variants may leave it unused.
fn optional(partition: &Partition) -> Vec<bool> {
    let mut optional = vec![false; partition.tensors.len()];
    for slot in partition.kernels.iter().flat_map(|kernel| &kernel.variants).flat_map(Variant::slots) {
        optional[slot.tensor as usize] = !matches!(partition.tensors[slot.tensor as usize].place, Place::Pool { .. });
    }
    let ports = partition.imports.iter().chain(&partition.exports).map(|&(_, tensor)| tensor);
    let operands = partition.kernels.iter().flat_map(Kernel::operands).map(|slot| slot.tensor);
    for tensor in ports.chain(partition.status).chain(partition.overflow).chain(operands) {
        optional[tensor as usize] = false;
    }
    optional
}

impl Prepared {
    pub fn new(
        device: &DeviceInfo,
        program: &Program,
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
            if let Place::Texture { width, height, .. } = tensor.place {
                let mut needs = Requirements::default();
                needs.limits.image_extent = width.max(height);
                if let Some(lacking) = device.capabilities.missing(&needs) {
                    return Err(refusal(device, program, &format!("`{}`", tensor.name), &lacking));
                }
            }
        }
        prepared.sizes = partition.sizes.iter().map(&mut intern).collect();
        prepared.optional = optional(partition);

        let mut uses = vec![0_usize; partition.tensors.len()];
        for kernel in &partition.kernels {
            let usable = |&index: &usize| missing(device, program, partition, &kernel.variants[index]).is_none();
            let (mut candidates, mut most_uses) = (Vec::new(), HashMap::new());
            for index in preferred(kernel, device.class, (0..kernel.variants.len()).filter(usable)) {
                let variant = &kernel.variants[index];
                let mut launches = Vec::new();
                for dispatch in &variant.dispatches {
                    let groups = intern(&dispatch.groups);
                    prepared.indirect.extend(dispatch.groups.as_const().is_none().then_some(groups));
                    launches.push(Launch { groups, pipeline: pipeline_key(partition, dispatch) });
                }
                let mut tensors: Vec<_> = variant.slots().map(|slot| slot.tensor as usize).collect();
                tensors.sort_unstable();
                for same in tensors.chunk_by(PartialEq::eq) {
                    let most = most_uses.entry(same[0]).or_insert(0);
                    *most = same.len().max(*most);
                }
                tensors.retain(|&tensor| prepared.optional[tensor]);
                let when = variant.when.iter().map(&mut intern).collect();
                candidates.push(Candidate { variant: index, when, launches, optional: tensors });
            }
            if candidates.is_empty() {
                return Err(no_variant(device, program, partition, kernel, kernel.variants.iter()));
            }
            most_uses.into_iter().for_each(|(tensor, count)| uses[tensor] += count);
            prepared.candidates.push(candidates);
            prepared.flops.push(intern(&kernel.flops));
        }
        prepared.indirect.sort_unstable();
        prepared.indirect.dedup();

        for (role, pairs) in [(Role::Import, &partition.imports), (Role::Export, &partition.exports)] {
            for &(value, tensor) in pairs {
                let (value, tensor) = (&specialization.values[value as usize], tensor as usize);
                let shape = value.shape.iter().map(&mut intern).collect();
                prepared.ports.push(Port { role, tensor, dtype: value.dtype, shape, used_once: uses[tensor] == 1 });
            }
        }
        // However many dispatches hold the status, none reads it, and a good run never writes it.
        let status =
            |tensor| Port { role: Role::Status, tensor, dtype: DType::U32, shape: Vec::new(), used_once: true };
        prepared.ports.extend(partition.status.map(|tensor| status(tensor as usize)));
        let varies = |&index: &usize| prepared.expressions[index].as_const().is_none();
        prepared.varying = (0..prepared.expressions.len()).filter(varies).collect();
        Ok(prepared)
    }
}
