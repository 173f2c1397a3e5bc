//! What Vulkan runs: one table, read by the partitioner, the report, `latite ops` and the test of every row.

mod names;
mod reason;

use std::collections::HashMap;
use std::sync::LazyLock;

use latite_ir::{DType, Graph, Op, Value};
use latite_schema::Feature;

pub use names::{bare, same_op};
pub use reason::Reason;

use crate::Target;

/// Shaders count elements in 32-bit signed integers.
pub const MAX_ELEMENTS: i64 = i32::MAX as i64;

/// The dtypes that Vulkan takes as an op's main operand: the first, or for `select` the second.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DTypes {
    All,
    /// All but bool.
    Numbers,
    Floats,
    Integers,
    IntegersAndBool,
    /// The op gives i64 and has no operand.
    I64,
}

impl DTypes {
    pub fn contains(self, dtype: DType) -> bool {
        match self {
            Self::All => true,
            Self::Numbers => dtype != DType::Bool,
            Self::Floats => dtype.is_float(),
            Self::Integers => dtype.is_int(),
            Self::IntegersAndBool => !dtype.is_float(),
            Self::I64 => dtype == DType::I64,
        }
    }
}

/// The features that some ops of the IR share.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    pub ops: &'static [&'static str],
    dtypes: DTypes,
    /// Whether there is a kernel for f64, which needs `shaderFloat64`.
    doubles: bool,
    /// Whether the kernels read and write `texture3d` storage as well as buffers.
    pub textures: bool,
}

impl Row {
    const fn new(dtypes: DTypes, ops: &'static [&'static str]) -> Self {
        Self { ops, dtypes, doubles: true, textures: false }
    }

    const fn textures(self) -> Self {
        Self { textures: true, ..self }
    }

    const fn without_f64(self) -> Self {
        Self { doubles: false, ..self }
    }

    /// The dtypes that Vulkan takes as the main operand.
    pub fn dtypes(&self) -> impl Iterator<Item = DType> {
        DType::ALL.iter().copied().filter(|&dtype| self.dtypes.contains(dtype) && (self.doubles || dtype != DType::F64))
    }
}

/// Every primitive that computes. Each takes any rank that its type rule allows.
pub const REGISTRY: &[Row] = &[
    Row::new(DTypes::Numbers, &["neg", "abs", "add", "sub", "mul", "div", "floor_div", "rem", "mod"]).textures(),
    Row::new(DTypes::Numbers, &["pow"]).textures().without_f64(),
    Row::new(DTypes::Floats, &["floor", "ceil", "trunc", "round", "sqrt", "rsqrt"]).textures(),
    Row::new(DTypes::Floats, &["exp", "expm1", "log", "log1p", "tanh", "sigmoid"]).textures(),
    Row::new(DTypes::Floats, &["sin", "cos", "erf", "atan2"]).textures().without_f64(),
    Row::new(DTypes::IntegersAndBool, &["bitwise_not", "bitwise_and", "bitwise_or", "bitwise_xor"]).textures(),
    Row::new(DTypes::Integers, &["shift_left", "shift_right"]).textures(),
    Row::new(DTypes::All, &["logical_not", "logical_and", "logical_or", "logical_xor"]).textures(),
    Row::new(DTypes::All, &["eq", "ne", "lt", "le", "gt", "ge", "min", "max", "select", "cast"]).textures(),
    Row::new(DTypes::Numbers, &["bitcast"]).textures(),
    Row::new(DTypes::All, &["reshape", "permute", "expand", "slice", "windows", "pad"]).textures(),
    Row::new(DTypes::All, &["concat", "gather", "scatter"]),
    Row::new(DTypes::I64, &["iota", "sizes"]),
    Row::new(DTypes::All, &["reduce"]).textures(),
    Row::new(DTypes::All, &["arg_reduce", "scan", "arg_sort"]),
    Row::new(DTypes::Floats, &["softmax", "norm", "rotary", "fourier"]),
    Row::new(DTypes::Numbers, &["matmul"]),
    Row::new(DTypes::Numbers, &["conv"]).textures(),
    Row::new(DTypes::Floats, &["attention", "capped_attention", "recurrent"]).without_f64(),
    Row::new(DTypes::Integers, &["dequantize"]),
    Row::new(DTypes::IntegersAndBool, &["item"]),
    Row::new(DTypes::All, &["nonzero"]),
    Row::new(DTypes::Floats, &["suppress"]),
    Row::new(DTypes::All, &["choose", "carry", "repeat", "last"]),
];

/// `None` for inputs, states, constants and custom ops.
pub fn row(op: &Op) -> Option<&'static Row> {
    static BY_NAME: LazyLock<HashMap<&str, &Row>> =
        LazyLock::new(|| REGISTRY.iter().flat_map(|row| row.ops.iter().map(move |&name| (name, row))).collect());
    BY_NAME.get(op.name()).copied()
}

/// Whether the op's kernels can read and write `texture3d` storage.
pub fn takes_texture(op: &Op) -> bool {
    row(op).is_some_and(|row| row.textures)
}

/// Why Vulkan cannot run this node on `target`, if it cannot. A custom op is taken to have a GLSL kernel.
pub fn check(graph: &Graph, value: Value, target: &Target) -> Result<(), Reason> {
    let node = graph.node(value);
    let row = row(&node.op);
    let types = || node.inputs.iter().map(|&input| graph.ty(input)).chain([&node.ty]);
    if types().any(|ty| ty.dtype == DType::F64) {
        if row.is_some_and(|row| !row.doubles) {
            return Err(Reason::NoKernel { op: node.op.name(), dtype: DType::F64 });
        }
        if !target.open && !target.has(Feature::Float64) {
            return Err(Reason::MissingFeature { feature: Feature::Float64, target: target.name.clone() });
        }
    }
    // A shape that may or may not be too large is left for each run to check.
    let fewest = types().map(|ty| ty.shape.iter().map(|extent| extent.range().0.max(0)).fold(1, i64::saturating_mul));
    match fewest.max() {
        Some(elements) if elements > MAX_ELEMENTS => Err(Reason::TooLarge { elements }),
        _ => Ok(()),
    }
}
