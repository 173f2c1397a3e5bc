//! The outside of a SPIR-V module: its framing, its entry point and its descriptors. Its code is not checked.

use std::collections::{HashMap, HashSet};

use crate::error::{Result, require};
use crate::{Error, Feature, Shader};

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

const OP_ENTRY_POINT: u32 = 15;
const OP_CAPABILITY: u32 = 17;
const OP_TYPE_IMAGE: u32 = 25;
const OP_TYPE_STRUCT: u32 = 30;
const OP_TYPE_POINTER: u32 = 32;
const OP_VARIABLE: u32 = 59;
const OP_DECORATE: u32 = 71;

const COMPUTE: u32 = 5;
const MAIN: u32 = u32::from_le_bytes(*b"main");
const BINDING: u32 = 33;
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
}

/// Each descriptor that the shader declares, with its binding in set 0.
pub(crate) fn descriptors(shader: &Shader) -> Result<Vec<(u32, Descriptor)>> {
    let features = &shader.requires.features;
    require!(shader.spirv.len() > HEADER_WORDS && shader.spirv[0] == MAGIC, "it is not SPIR-V");
    let newest = if features.contains(&Feature::CooperativeMatrix) { 0x1_0600 } else { 0x1_0300 };
    require!(shader.spirv[1] <= newest, "its SPIR-V version, {:#x}, is too new for its features", shader.spirv[1]);

    let (mut bindings, mut pointees) = (HashMap::new(), HashMap::new());
    let (mut images, mut blocks) = (HashSet::new(), HashSet::new());
    let (mut found, mut has_main) = (Vec::new(), false);
    let mut rest = &shader.spirv[HEADER_WORDS..];
    while let Some(&head) = rest.first() {
        let words = (head >> 16) as usize;
        require!((1..=rest.len()).contains(&words), "an instruction has a wrong length");
        match (head & 0xffff, &rest[1..words]) {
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
            (OP_TYPE_IMAGE, &[id, ..]) => drop(images.insert(id)),
            (OP_TYPE_STRUCT, &[id, ..]) => drop(blocks.insert(id)),
            (OP_TYPE_POINTER, &[id, _, pointee]) => drop(pointees.insert(id, pointee)),
            (OP_VARIABLE, &[pointer, id, class @ (UNIFORM_CONSTANT | UNIFORM | STORAGE_BUFFER), ..]) => {
                let (descriptor, types) = match class {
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
        rest = &rest[words..];
    }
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

    /// Whether it declares a buffer or an image, and so needs a descriptor set bound.
    pub fn has_descriptors(&self) -> bool {
        descriptors(self).is_ok_and(|descriptors| !descriptors.is_empty())
    }
}
