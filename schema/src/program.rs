//! A program as plain data: what the compiler writes and the runtime reads. Every `u32` that names an item is an index.

use latite_ir::{DType, Dim, Guard, Input, InputValue};

use crate::Requirements;

/// Tensors start at multiples of this, and own the bytes up to the next one, so a shader may use whole 16-byte words.
pub const ALIGNMENT: u64 = 256;
/// The least `maxStorageBufferRange` that Vulkan allows.
pub const PAGE_BYTES: u64 = 1 << 27;
/// Each slot takes 8 of the 128 bytes of push constants that Vulkan promises.
pub const MAX_SLOTS: usize = 16;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Program {
    /// The name of the target that it was lowered for.
    pub target: String,
    /// The length of each blob. Blobs follow the flatbuffer in order, aligned.
    pub blobs: Vec<u64>,
    pub pools: Vec<Pool>,
    pub states: Vec<State>,
    pub shaders: Vec<Shader>,
    pub methods: Vec<Method>,
}

/// One device buffer that lasts from run to run.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pool {
    /// Each session has its own copy of a mutable pool, and can reset it. Sessions share the others.
    pub mutable: bool,
    pub bytes: u64,
    /// `(offset, blob)`. The rest of a mutable pool starts as zeros.
    pub contents: Vec<(u64, u32)>,
}

/// A named, dense, row-major tensor in a mutable pool.
#[derive(Debug, Clone, PartialEq)]
pub struct State {
    pub name: String,
    /// As stored: f16 for an f32 cache under `--precision f16`.
    pub dtype: DType,
    pub shape: Vec<u64>,
    pub pool: u32,
    pub offset: u64,
}

/// A compute shader with the entry point `main`.
///
/// Push constants hold one `uvec2` for each slot of the dispatch: the tensor's device address if the variant has no
/// windows, and else, in `x`, its byte offset from the start of its window. All descriptors are in set 0. Binding 0 is a
/// uniform buffer of `ivec4` holding [`Partition::sizes`], four to a vector. From binding 1 come the storage buffers,
/// one for each page of each window, and then a storage image for each slot that is a texture, in slot order.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Shader {
    pub spirv: Vec<u32>,
    pub requires: Requirements,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Method {
    pub name: String,
    pub inputs: Vec<Input>,
    pub input_values: Vec<InputValue>,
    /// Names and types.
    pub outputs: Vec<Input>,
    pub guards: Vec<Guard>,
    /// A run takes the first whose conditions hold. The last has none.
    pub plans: Vec<Plan>,
    pub self_test: Option<SelfTest>,
}

/// Sample inputs, and the outputs that the CPU kernels gave for them from the initial state.
#[derive(Debug, Clone, PartialEq)]
pub struct SelfTest {
    pub inputs: Vec<Stored>,
    pub outputs: Vec<Stored>,
    pub relative_tolerance: f64,
    pub absolute_tolerance: f64,
}

/// A dense, row-major tensor in a blob.
#[derive(Debug, Clone, PartialEq)]
pub struct Stored {
    pub dtype: DType,
    pub shape: Vec<u64>,
    pub blob: u32,
}

/// One way to run a method. Segments pass each other dense, row-major *values*.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// Each must be at least 0.
    pub when: Vec<Dim>,
    /// The method's inputs come first.
    pub values: Vec<PlanValue>,
    pub segments: Vec<Segment>,
    /// A value for each of the method's outputs. It may be an input, a constant or a repeat.
    pub outputs: Vec<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PlanValue {
    pub dtype: DType,
    pub shape: Vec<Dim>,
    /// The blob that holds a constant.
    pub blob: Option<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Segment {
    Vulkan(Partition),
    Cpu(CpuSegment),
}

/// May give values to symbols that later segments use.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CpuSegment {
    /// The IR's text form, with no state. Large constants are inputs.
    pub graph: String,
    /// A value for each of the graph's inputs and outputs.
    pub inputs: Vec<u32>,
    pub outputs: Vec<u32>,
    /// The source model's nodes.
    pub nodes: Vec<String>,
}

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
    /// What shaders read from the uniform buffer. Each must fit an i32.
    pub sizes: Vec<Dim>,
    pub dispatches: Vec<Dispatch>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DeviceTensor {
    pub name: String,
    /// For people, such as `f16[1, 64, 56, 56]`.
    pub description: String,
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
    /// pass gives every offset, at any sizes.
    Arena {
        above: Vec<u32>,
    },
    /// A 3-D storage image of its own: `rgba8ui`, `rgba16ui` or `rgba32ui` for texels of 4, 8 or 16 bytes. The tensor's
    /// bytes fill it in row-major order, and it is as deep as they need.
    Texture {
        texel_bytes: u32,
        width: u32,
        height: u32,
    },
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Dispatch {
    /// The kind of kernel, such as `matmul`.
    pub kernel: String,
    /// The source model's nodes.
    pub nodes: Vec<String>,
    pub slots: Vec<Slot>,
    /// Ways to do the same work. A run takes the first that the device can run and whose conditions hold.
    pub variants: Vec<Variant>,
    pub flops: Dim,
    pub bytes_moved: Dim,
}

/// A tensor that a dispatch uses. Writes to the status tensor need no barrier between them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slot {
    pub tensor: u32,
    pub written: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Variant {
    /// Such as `coopmat 64x64x32`.
    pub name: String,
    pub shader: u32,
    /// Each must be at least 0.
    pub when: Vec<Dim>,
    /// How many workgroups; 0 skips the dispatch. They are launched as `x = min(n, 32768)` by `y = ceil(n / 32768)`,
    /// and the shader ignores the excess.
    pub groups: Dim,
    /// How buffer slots are bound. Empty for a shader that uses device addresses.
    pub windows: Vec<Window>,
}

/// The stretch of one pool, or of the arena, from the first byte of these slots to their last.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Window {
    pub slots: Vec<u32>,
    /// One page is bound whole, and must fit the device's range. Several are [`PAGE_BYTES`] each and must cover the
    /// stretch; those past its end are bound to anything.
    pub pages: u32,
}
