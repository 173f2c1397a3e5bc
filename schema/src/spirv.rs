//! The outside of a SPIR-V module: its framing, its entry point and its descriptors. Its code is not checked.

use std::collections::{HashMap, HashSet};

use crate::error::{Result, require};
use crate::{Error, Feature, Shader};

const MAGIC: u32 = 0x0723_0203;
pub(crate) const HEADER_WORDS: usize = 5;

const OP_ENTRY_POINT: u32 = 15;
const OP_EXECUTION_MODE: u32 = 16;
const OP_CAPABILITY: u32 = 17;
pub(crate) const OP_TYPE_FLOAT: u32 = 22;
const OP_TYPE_IMAGE: u32 = 25;
const OP_TYPE_STRUCT: u32 = 30;
const OP_TYPE_POINTER: u32 = 32;
pub(crate) const OP_CONSTANT: u32 = 43;
pub(crate) const OP_FUNCTION: u32 = 54;
const OP_VARIABLE: u32 = 59;
pub(crate) const OP_DECORATE: u32 = 71;
const OP_EXECUTION_MODE_ID: u32 = 331;
const OP_TYPE_MATRIX: u32 = 4456;

const COMPUTE: u32 = 5;
const MAIN: u32 = u32::from_le_bytes(*b"main");
const LOCAL_SIZE: u32 = 17;
const LOCAL_SIZE_ID: u32 = 38;
const ROUND_TO_EVEN: u32 = 4462;
pub(crate) const BUILT_IN: u32 = 11;
const SUBGROUP_ID: u32 = 40;
const ACCUMULATOR: u32 = 2;
pub(crate) const BINDING: u32 = 33;
const DESCRIPTOR_SET: u32 = 34;
const UNIFORM_CONSTANT: u32 = 0;
const UNIFORM: u32 = 2;
const STORAGE_BUFFER: u32 = 12;

/// The feature that a SPIR-V capability depends on.
fn feature_behind(capability: u32) -> Option<Feature> {
    Some(match capability {
        9 => Feature::Float16,
        10 => Feature::Float64,
        4433 => Feature::Storage16,
        4448 => Feature::Storage8,
        4466 => Feature::PreserveNan,
        5347 => Feature::BufferAddress,
        6019 => Feature::IntegerDot,
        6022 => Feature::CooperativeMatrix,
        _ => return None,
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Descriptor {
    Uniform,
    Buffer,
    Image,
    SampledImage,
}

/// Each instruction's opcode and operands, up to the first that is cut short.
pub(crate) fn instructions(spirv: &[u32]) -> impl Iterator<Item = (u32, &[u32])> {
    let mut rest = spirv.get(HEADER_WORDS..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (&head, operands) = rest.split_off(..(rest.first()? >> 16) as usize)?.split_first()?;
        Some((head & 0xffff, operands))
    })
}

/// What a shader's code asks of a device beyond its [`Requirements`](crate::Requirements).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Declarations {
    /// In a workgroup.
    pub threads: u32,
    /// It reads `gl_SubgroupID`, and so needs every subgroup to be full.
    pub numbers_by_lane: bool,
    /// Its SPIR-V is 1.6, for which a driver may take any subgroup size that the pipeline does not rule out.
    pub subgroups_vary: bool,
    /// It needs `shaderRoundingModeRTEFloat16`.
    pub rounds_halves: bool,
    /// It has a cooperative matrix of f16 sums.
    pub half_sums: bool,
}

/// Each descriptor that the shader declares, with its binding in set 0.
pub(crate) fn descriptors(shader: &Shader) -> Result<Vec<(u32, Descriptor)>> {
    let features = &shader.requires.features;
    require!(shader.spirv.len() > HEADER_WORDS && shader.spirv[0] == MAGIC, "it is not SPIR-V");
    let newest = if features.contains(&Feature::CooperativeMatrix) { 0x1_0600 } else { 0x1_0300 };
    require!(shader.spirv[1] <= newest, "its SPIR-V version, {:#x}, is too new for its features", shader.spirv[1]);

    let (mut bindings, mut pointees) = (HashMap::new(), HashMap::new());
    let (mut images, mut sampled, mut blocks) = (HashSet::new(), HashSet::new(), HashSet::new());
    let (mut found, mut has_main) = (Vec::new(), false);
    let mut words = HEADER_WORDS;
    for (op, operands) in instructions(&shader.spirv) {
        words += 1 + operands.len();
        match (op, operands) {
            (OP_ENTRY_POINT, &[COMPUTE, _, MAIN, 0, ..]) => has_main = true,
            (OP_CAPABILITY, &[capability]) => {
                if let Some(feature) = feature_behind(capability) {
                    require!(features.contains(&feature), "it uses {feature} without requiring it");
                }
            }
            (OP_DECORATE, &[target, BINDING, binding]) => drop(bindings.insert(target, binding)),
            (OP_DECORATE, &[_, DESCRIPTOR_SET, set]) => {
                require!(set == 0, "it uses descriptor set {set}");
            }
            (OP_TYPE_IMAGE, &[id, _, _, _, _, _, 1, ..]) => drop(sampled.insert(id)),
            (OP_TYPE_IMAGE, &[id, ..]) => drop(images.insert(id)),
            (OP_TYPE_STRUCT, &[id, ..]) => drop(blocks.insert(id)),
            (OP_TYPE_POINTER, &[id, _, pointee]) => drop(pointees.insert(id, pointee)),
            (OP_VARIABLE, &[pointer, id, class @ (UNIFORM_CONSTANT | UNIFORM | STORAGE_BUFFER), ..]) => {
                let (descriptor, types) = match class {
                    UNIFORM_CONSTANT if pointees.get(&pointer).is_some_and(|it| sampled.contains(it)) => {
                        (Descriptor::SampledImage, &sampled)
                    }
                    UNIFORM_CONSTANT => (Descriptor::Image, &images),
                    UNIFORM => (Descriptor::Uniform, &blocks),
                    _ => (Descriptor::Buffer, &blocks),
                };
                let single = pointees.get(&pointer).is_some_and(|pointee| types.contains(pointee));
                require!(single, "it has a descriptor that is not one buffer or one image");
                let binding =
                    bindings.get(&id).ok_or_else(|| Error::Malformed("a descriptor has no binding".into()))?;
                found.push((*binding, descriptor));
            }
            _ => {}
        }
    }
    require!(words == shader.spirv.len(), "an instruction has a wrong length");
    require!(has_main, "it has no compute entry point named `main`");
    found.sort_by_key(|&(binding, descriptor)| (binding, descriptor as u8));
    found.dedup();
    Ok(found)
}

impl Shader {
    /// Whether its code declares a capability that depends on `feature`.
    pub fn uses(&self, feature: Feature) -> bool {
        // Capabilities come first, and take two words each.
        let declared = self.spirv.get(HEADER_WORDS..).unwrap_or_default().chunks_exact(2);
        declared.take_while(|words| words[0] & 0xffff == OP_CAPABILITY).any(|it| feature_behind(it[1]) == Some(feature))
    }

    pub fn declarations(&self) -> Declarations {
        let mut found = Declarations { subgroups_vary: self.spirv.get(1) >= Some(&0x1_0600), ..Default::default() };
        let (mut half, mut accumulators, mut threads) = (None, HashSet::new(), None);
        for instruction in instructions(&self.spirv).take_while(|&(op, _)| op != OP_FUNCTION) {
            match instruction {
                (OP_EXECUTION_MODE, &[_, LOCAL_SIZE, x, ..]) => found.threads = x,
                (OP_EXECUTION_MODE_ID, &[_, LOCAL_SIZE_ID, x, ..]) => threads = Some(x),
                (OP_EXECUTION_MODE, &[_, ROUND_TO_EVEN, 16]) => found.rounds_halves = true,
                (OP_DECORATE, &[_, BUILT_IN, SUBGROUP_ID]) => found.numbers_by_lane = true,
                (OP_TYPE_FLOAT, &[id, 16]) => half = Some(id),
                (OP_CONSTANT, &[_, id, value]) => {
                    found.threads = if threads == Some(id) { value } else { found.threads };
                    accumulators.extend((value == ACCUMULATOR).then_some(id));
                }
                (OP_TYPE_MATRIX, &[_, element, .., role]) => {
                    found.half_sums |= half == Some(element) && accumulators.contains(&role);
                }
                _ => {}
            }
        }
        found
    }

    /// Whether it declares a buffer or an image, and so needs a descriptor set bound.
    pub fn has_descriptors(&self) -> bool {
        descriptors(self).is_ok_and(|descriptors| !descriptors.is_empty())
    }
}
