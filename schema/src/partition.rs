//! The part of a program that runs on a device: tensors, and the kernels that compute them.

use std::ops::{Range, RangeInclusive};

use latite_ir::{DType, Dim, Guard, Symbol};

use crate::Relay;

/// Tensors start at multiples of this, and own the bytes up to the next one, so a shader may use whole 16-byte words.
pub const ALIGNMENT: u64 = 256;
/// The least `maxStorageBufferRange` that Vulkan allows.
pub const PAGE_BYTES: u64 = 1 << 27;
/// More than any variant needs, and few enough that walking them all is cheap.
pub const MAX_DISPATCHES: usize = 64;
/// Each slot takes 8 of the 128 bytes of push constants that Vulkan promises.
pub const MAX_SLOTS: usize = 16;
/// The most times that a dispatch [repeats](Dispatch::repeats).
pub const MAX_REPEATS: i64 = 1 << 14;
/// As many as fill the 16 KiB uniform buffer that Vulkan promises.
pub const MAX_SIZES: usize = 4096;
/// Offsets in a binding are 32-bit.
pub const MAX_PAGES: u32 = ((1 << 32) / PAGE_BYTES) as u32;
/// Shaders address a tensor that is in no pool with 32-bit offsets.
pub const MAX_TENSOR_BYTES: i64 = u32::MAX as i64;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Partition {
    pub tensors: Vec<DeviceTensor>,
    /// `(value, tensor)`: filled before the first dispatch, and never written by one. The tensor is not in a pool.
    pub imports: Vec<(u32, u32)>,
    /// `(value, tensor)`: read after the last dispatch. The tensor is not in a pool, not imported, and listed once.
    pub exports: Vec<(u32, u32)>,
    /// An arena tensor of one u32, zero before a run. A shader that meets a bad index stores `1 + i`, for `faults[i]`.
    pub status: Option<u32>,
    pub faults: Vec<String>,
    /// An arena tensor of one u32 for each kernel, zero before a run. A slot that names it points at its kernel's own
    /// word, so equal kernels can share a shader. See [`Kernel::overflows`].
    pub overflow: Option<u32>,
    /// What shaders read from the uniform buffer. Each must fit an i32.
    pub sizes: Vec<Dim>,
    pub kernels: Vec<Kernel>,
    /// Empty if the kernels run once, with no word to the host.
    pub stages: Vec<Stage>,
    /// With stages: for each tensor, the first and last in which it holds something. A tensor may move between two.
    pub lifetimes: Vec<RangeInclusive<u32>>,
    /// `(pool, rows)` for each pool that grows and has a tensor here: no dispatch touches more than the first `rows`.
    pub reaches: Vec<(u32, Dim)>,
}

/// Kernels that the host submits together, and then waits for unless there is a relay.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stage {
    /// It has the kernels before this one that no earlier stage has.
    pub end: u32,
    pub readbacks: Vec<Readback>,
    /// Checked after the readbacks.
    pub guards: Vec<Guard>,
    /// The loop whose body starts here.
    pub repeats: Option<Loop>,
    /// The next stage then belongs to the same body.
    pub relay: Option<Relay>,
}

/// The host reads one integer or bool of the arena, which a symbol then stands for.
#[derive(Debug, Clone, PartialEq)]
pub struct Readback {
    pub tensor: u32,
    pub symbol: Symbol,
}

/// A stage of the enclosing body comes before a loop, and one after it.
#[derive(Debug, Clone, PartialEq)]
pub struct Loop {
    /// How many make up its body.
    pub stages: u32,
    /// The most passes.
    pub count: Dim,
    /// It ends before a pass at which this is 0.
    pub goes_on: Dim,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DeviceTensor {
    pub name: String,
    /// For people, such as `f16[1, 64, 56, 56]`.
    pub description: String,
    /// As stored, unless several elements share a byte.
    pub dtype: Option<DType>,
    pub bytes: Dim,
    pub place: Place,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Place {
    Pool {
        pool: u32,
        offset: u64,
    },
    /// In the partition's arena, starting where the last of these tensors ends. They come earlier in the list, so one
    /// pass gives every offset, at any sizes. One that only dispatches which do not run would use, as is the scratch of
    /// a variant that was not chosen, takes no room.
    Arena {
        above: Vec<u32>,
    },
    /// A 3-D image. The tensor's bytes fill it in row-major order, and it is as deep as they need.
    Texture {
        slice: Slice,
        /// An earlier tensor whose image this one takes turns in. That one has the same slice, and shares no other's.
        shares: Option<u32>,
        /// The blob of a weight, which is never written.
        contents: Option<u32>,
    },
}

/// One layer of a 3-D image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slice {
    /// A texel has four channels, of 4, 8 or 16 bytes in all.
    pub texel_bytes: u32,
    /// Whether they are floats, or unsigned integers.
    pub floats: bool,
    pub width: u32,
    pub height: u32,
}

impl Slice {
    /// Whether a dispatch binds it as a sampled image, and not as a storage image.
    pub fn is_sampled(self, written: bool) -> bool {
        self.floats && !written
    }

    pub fn bytes(self) -> u64 {
        u64::from(self.texel_bytes) * u64::from(self.width) * u64::from(self.height)
    }
}

impl Partition {
    /// The bytes of the image of each activation, given every tensor's. It is 0 for one that shares.
    pub fn image_bytes(&self, sizes: &[u64]) -> Vec<u64> {
        let mut images = vec![0; self.tensors.len()];
        for (index, (tensor, &bytes)) in self.tensors.iter().zip(sizes).enumerate() {
            if let Place::Texture { slice, shares, contents: None } = tensor.place {
                let image = &mut images[shares.map_or(index, |owner| owner as usize)];
                *image = bytes.div_ceil(slice.bytes()).saturating_mul(slice.bytes()).max(*image);
            }
        }
        images
    }

    /// Whether a slot is bound as a sampled image; `None` if it is no texture.
    pub fn is_sampled(&self, slot: &Slot) -> Option<bool> {
        let Place::Texture { slice, .. } = self.tensors[slot.tensor as usize].place else { return None };
        Some(slice.is_sampled(slot.written))
    }
}

/// One piece of work, and the ways to do it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Kernel {
    /// Such as `matmul`.
    pub kind: String,
    /// The source model's nodes.
    pub nodes: Vec<String>,
    /// A run takes the first that is for the device's class, that the device can run, and whose conditions hold. The
    /// last is the plainest.
    pub variants: Vec<Variant>,
    pub flops: Dim,
    pub bytes_moved: Dim,
    /// What to tell the caller of each value that may pass the range of its storage, the earliest first. A shader
    /// reports `overflows[i]` by `atomicMax` of `~i` on its word of [`Partition::overflow`].
    pub overflows: Vec<String>,
    /// It is skipped unless each is at least 0, as on the side of a branch that is not taken.
    pub when: Vec<Dim>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Variant {
    /// Such as `coopmat 64x64x32`.
    pub name: String,
    /// Each must be at least 0.
    pub when: Vec<Dim>,
    /// The classes of device that it suits. Empty if it is for all.
    pub classes: Vec<String>,
    /// In order. The runtime derives the barriers from their slots.
    pub dispatches: Vec<Dispatch>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Dispatch {
    pub shader: u32,
    /// How many workgroups; 0 skips the dispatch. They are launched as `x = min(n, 32768)` by `y = ceil(n / 32768)`,
    /// and the shader ignores the excess.
    pub groups: Dim,
    /// How many times it runs, one after another, if not once. Each run finds its number after the slots.
    pub repeats: Option<Dim>,
    pub slots: Vec<Slot>,
    /// How buffer slots are bound. Empty for a shader that uses device addresses.
    pub bindings: Vec<Binding>,
    /// After a [`Relay`], which of its commands has the count of `groups`.
    pub command: u32,
}

/// A tensor that a dispatch uses. Writes to the status and overflow tensors need no barrier between them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slot {
    pub tensor: u32,
    pub written: bool,
}

/// The stretch of one pool, or of the arena, from the first byte of these slots to their last.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Binding {
    pub slots: Vec<u32>,
    /// One page is bound whole, and must fit the device's range. Several are [`PAGE_BYTES`] each and must cover the
    /// stretch; those past its end are bound to anything.
    pub pages: u32,
}

impl Partition {
    /// The kernels of a stage. A partition without stages has them all in stage 0.
    pub fn kernels_of(&self, stage: usize) -> Range<usize> {
        let start = stage.checked_sub(1).map_or(0, |before| self.stages[before].end as usize);
        start..self.stages.get(stage).map_or(self.kernels.len(), |stage| stage.end as usize)
    }
}

impl Kernel {
    /// The tensors that all its variants use, which leaves out scratch, in the plainest variant's order.
    pub fn operands(&self) -> Vec<Slot> {
        let mut operands: Vec<Slot> = Vec::new();
        for &slot in self.variants.last().into_iter().flat_map(Variant::slots) {
            match operands.iter_mut().find(|known| known.tensor == slot.tensor) {
                Some(known) => known.written |= slot.written,
                None => operands.push(slot),
            }
        }
        let uses = |variant: &Variant, tensor| variant.slots().any(|slot| slot.tensor == tensor);
        operands.retain(|slot| self.variants.iter().all(|variant| uses(variant, slot.tensor)));
        operands
    }
}

impl Variant {
    /// Those of all its dispatches.
    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.dispatches.iter().flat_map(|dispatch| &dispatch.slots)
    }
}
