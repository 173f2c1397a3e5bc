//! A program as plain data: what the compiler writes and the runtime reads. Every `u32` that names an item is an index.

use std::collections::HashSet;

use latite_ir::{DType, Dim, Guard, Input, InputValue};

use crate::{Partition, Place, Requirements, Slice};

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
    pub attachments: Vec<Attachment>,
}

/// A file that travels with the program, such as a tokenizer. The runtime only hands it out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attachment {
    pub name: String,
    pub blob: u32,
}

/// One device buffer that lasts from run to run.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pool {
    /// Each session has its own copy of a mutable pool, and can reset it. Sessions share the others.
    pub mutable: bool,
    pub bytes: u64,
    /// `(offset, blob)`. The rest of a mutable pool starts as zeros.
    pub contents: Vec<(u64, u32)>,
    /// If not 0, the pool grows with use. It is mutable, starts as zeros, and holds only states, each with room for
    /// this many rows of its first axis. Memory for fewer rows has every offset and length smaller in proportion.
    pub rows: u64,
}

impl Pool {
    /// What an offset or a length becomes where the pool has only `capacity` bytes of memory.
    pub fn scaled(&self, bytes: u64, capacity: u64) -> u64 {
        bytes.checked_div(self.rows).map_or(bytes, |row| row * self.rows_in(capacity))
    }

    /// How many rows of a pool that grows fit in `capacity` bytes.
    pub fn rows_in(&self, capacity: u64) -> u64 {
        capacity / (self.bytes / self.rows)
    }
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

impl State {
    /// The bytes of one step along the first axis.
    pub fn row_bytes(&self) -> u64 {
        self.shape.iter().skip(1).product::<u64>() * self.dtype.size() as u64
    }
}

/// A compute shader with the entry point `main`.
///
/// Push constants hold one `uvec2` for each slot of the dispatch: the tensor's device address if the dispatch has no
/// bindings, and else, in `x`, its byte offset from the start of its binding. All descriptors are in set 0. Binding 0 is a
/// uniform buffer of `ivec4` holding [`Partition::sizes`], four to a vector. From binding 1 come the storage buffers,
/// one for each page of each binding, then the storage images in slot order, and then the sampled images likewise.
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
    pub plans: Vec<Specialization>,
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

/// A method as compiled for some of its sizes. Segments pass each other dense, row-major *values*.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Specialization {
    /// Each must be at least 0.
    pub when: Vec<Dim>,
    /// The method's inputs come first.
    pub values: Vec<Value>,
    pub segments: Vec<Segment>,
    /// A value for each of the method's outputs. It may be an input, a constant or a repeat.
    pub outputs: Vec<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Value {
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

impl Program {
    /// Those of every method and specialization, in order.
    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        let segments = self.methods.iter().flat_map(|method| &method.plans).flat_map(|it| &it.segments);
        segments.filter_map(|segment| if let Segment::Vulkan(partition) = segment { Some(partition) } else { None })
    }

    /// Each weight that is a texture, once: its blob and its slice.
    pub fn texture_weights(&self) -> Vec<(u32, Slice)> {
        let tensors = self.partitions().flat_map(|partition| &partition.tensors);
        let weights = tensors.filter_map(|tensor| match tensor.place {
            Place::Texture { slice, contents, .. } => Some((contents?, slice)),
            _ => None,
        });
        let mut seen = HashSet::new();
        weights.filter(|&weight| seen.insert(weight)).collect()
    }
}
