//! What can be settled about a partition once the device is known.

use std::collections::HashMap;

use latite_ir::{DType, Dim};
use latite_schema::{Dispatch, Partition, Place, Plan, Program, Requirements, Variant};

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
    pub(super) sizes: Vec<Expression>,
    /// The group counts that are not constant, in ascending order, which is their order in the indirect buffer.
    pub(super) indirect: Vec<Expression>,
    /// For each dispatch.
    pub(super) candidates: Vec<Vec<Candidate>>,
    pub(super) flops: Vec<Expression>,
    /// The imports, then the exports, then the status.
    pub(super) ports: Vec<Port>,
}

fn pipeline_key(partition: &Partition, dispatch: &Dispatch, variant: &Variant) -> PipelineKey {
    let places = dispatch.slots.iter().map(|slot| &partition.tensors[slot.tensor as usize].place);
    PipelineKey {
        shader: variant.shader,
        buffers: variant.windows.iter().map(|window| window.pages as usize).sum(),
        images: places.filter(|place| matches!(place, Place::Texture { .. })).count(),
    }
}

/// What the device lacks to run a variant, counting what its dispatch binds.
fn missing(device: &DeviceInfo, program: &Program, key: PipelineKey) -> Option<String> {
    let mut needs = program.shaders[key.shader as usize].requires.clone();
    needs.limits.storage_buffers = needs.limits.storage_buffers.max(key.buffers as u32);
    needs.limits.storage_images = needs.limits.storage_images.max(key.images as u32);
    device.capabilities.missing(&needs)
}

fn refusal(device: &DeviceInfo, program: &Program, what: &str, lacking: &str) -> Error {
    Error::Unsupported(format!(
        "{} cannot run this program, which was lowered for `{}`: {what} needs {lacking}; lower it for this device",
        device.name, program.target
    ))
}

/// Why none of `variants` of a dispatch can run. The last is the plainest, so it names the least that would do.
pub(super) fn no_variant<'a>(
    device: &DeviceInfo,
    program: &Program,
    partition: &Partition,
    dispatch: &Dispatch,
    mut variants: impl DoubleEndedIterator<Item = &'a Variant>,
) -> Error {
    let what = format!("`{}` ({})", dispatch.nodes.first().map_or("", String::as_str), dispatch.kernel);
    match variants.next_back().and_then(|variant| missing(device, program, pipeline_key(partition, dispatch, variant)))
    {
        Some(lacking) => refusal(device, program, &what, &lacking),
        None => Error::malformed(format!("{what} has no variant for these sizes")),
    }
}

impl Prepared {
    pub fn new(device: &DeviceInfo, program: &Program, plan: &Plan, partition: &Partition) -> Result<Self> {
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

        let mut uses = vec![0_usize; partition.tensors.len()];
        for dispatch in &partition.dispatches {
            dispatch.slots.iter().for_each(|slot| uses[slot.tensor as usize] += 1);
            let mut candidates = Vec::new();
            for (index, variant) in dispatch.variants.iter().enumerate() {
                let pipeline = pipeline_key(partition, dispatch, variant);
                if missing(device, program, pipeline).is_none() {
                    let (when, groups) = (variant.when.iter().map(&mut intern).collect(), intern(&variant.groups));
                    prepared.indirect.extend(variant.groups.as_const().is_none().then_some(groups));
                    candidates.push(Candidate { variant: index, when, groups, pipeline });
                }
            }
            if candidates.is_empty() {
                return Err(no_variant(device, program, partition, dispatch, dispatch.variants.iter()));
            }
            prepared.candidates.push(candidates);
            prepared.flops.push(intern(&dispatch.flops));
        }
        prepared.indirect.sort_unstable();
        prepared.indirect.dedup();

        for (role, pairs) in [(Role::Import, &partition.imports), (Role::Export, &partition.exports)] {
            for &(value, tensor) in pairs {
                let (value, tensor) = (&plan.values[value as usize], tensor as usize);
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
