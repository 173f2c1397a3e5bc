//! The form of each stored tensor: element format, order of axes, and buffer or texture.
//!
//! Half precision is a matter of storage alone. Only what products read is kept in f16, so residual sums, masks and
//! statistics cannot overflow, and all arithmetic stays in f32.

use std::collections::HashMap;

use latite_ir::{DType, Op, Value};
use latite_passes::registry::takes_texture;

use super::{Kernel, Plan, Role, is_anchor};
use crate::prepare::Pin;
use crate::weights::Weights;
use crate::{Result, Settings};

/// A lookup table with fewer elements than this gains nothing from half precision.
const LARGE_TABLE: i64 = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    Plain(DType),
    /// Integers in `-bias..16 - bias`, stored plus `bias`, two to a byte with the first in the low half.
    Nibble {
        bias: u8,
    },
}

impl Format {
    pub const HALF: Self = Self::Plain(DType::F16);

    pub fn bits(self) -> i64 {
        match self {
            Self::Plain(dtype) => dtype.bits().into(),
            Self::Nibble { .. } => 4,
        }
    }
}

/// The tensor's 16-byte words fill a 3-D image in row-major order, which folds long axes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Texture {
    pub width: u32,
    pub height: u32,
}

#[derive(Debug, Clone)]
pub struct Storage {
    pub format: Format,
    pub order: Vec<usize>,
    /// For a matrix: its rows are cut into blocks of this many elements, and all rows' first blocks come first. Threads
    /// that take neighbouring rows then read neighbouring words.
    pub block: Option<i64>,
    pub texture: Option<Texture>,
}

pub fn choose(plan: &Plan, settings: &Settings, weights: &mut Weights) -> Result<Vec<Storage>> {
    let graph = &plan.graph;
    let plain = |value: Value| {
        let weight = plan.role(value) == Role::Weight;
        let order = if weight { (0..graph.rank(value)).collect() } else { plan.notes.orders[value.index()].clone() };
        Storage { format: Format::Plain(graph.dtype(value)), order, block: None, texture: None }
    };
    let mut storage: Vec<Storage> = graph.values().map(plain).collect();
    for (value, node) in graph.values().zip(&graph.nodes) {
        match node.op {
            _ if !matches!(plan.role(value), Role::Inline | Role::Owned) => {}
            Op::MatMul => {
                make_innermost(plan, &mut storage, node.inputs[0], 1);
                make_innermost(plan, &mut storage, node.inputs[1], 2);
            }
            // Neighbouring threads take neighbouring gates.
            Op::Recurrent(_) => make_innermost(plan, &mut storage, node.inputs[1], 2),
            Op::Dequantize { .. } => {
                for packed in [node.inputs[0], node.inputs[2]] {
                    if plan.role(packed) == Role::Weight && graph.dtype(packed).size() == 1 {
                        storage[packed.index()].format = weights.narrowest_format(graph, packed)?;
                    }
                }
            }
            _ => {}
        }
    }
    for (value, node) in graph.values().zip(&graph.nodes) {
        if matches!(node.op, Op::Dequantize { .. }) && matches!(plan.role(value), Role::Inline | Role::Owned) {
            pack_in_blocks(plan, &mut storage, &node.inputs);
        }
    }
    if settings.half {
        for value in halves(plan) {
            storage[value.index()].format = Format::HALF;
        }
    }
    for (value, node) in graph.values().zip(&graph.nodes) {
        if let (Op::State(state), Role::Given) = (&node.op, plan.role(value)) {
            let format = &mut storage[value.index()].format;
            *format = weights.state_format(&graph.states[*state].name).unwrap_or(*format);
        }
    }
    if settings.textures {
        choose_textures(plan, settings, &mut storage);
    }
    Ok(storage)
}

/// Prepacks the weights behind `value` so that its axis `from_end` is contiguous.
fn make_innermost(plan: &Plan, storage: &mut [Storage], value: Value, from_end: usize) {
    let node = plan.node(value);
    let Some(axis) = node.ty.rank().checked_sub(from_end) else { return };
    match (plan.role(value), &node.op) {
        (Role::Weight, _) => {
            storage[value.index()].order = (0..node.ty.rank()).filter(|&other| other != axis).chain([axis]).collect();
        }
        (Role::Inline, Op::Permute(order)) => make_innermost(plan, storage, node.inputs[0], order.len() - order[axis]),
        (Role::Inline, op) if op.is_elementwise() || matches!(op, Op::Expand(_) | Op::Dequantize { .. }) => {
            node.inputs.iter().for_each(|&input| make_innermost(plan, storage, input, from_end));
        }
        _ => {}
    }
}

/// Lays a matrix of 4-bit codes out in words, with its scales and zeros to match.
fn pack_in_blocks(plan: &Plan, storage: &mut [Storage], operands: &[Value]) {
    const CODES_PER_WORD: i64 = 32;
    let codes = &mut storage[operands[0].index()];
    let (Format::Nibble { .. }, &[rows, along]) = (codes.format, &codes.order[..]) else { return };
    if plan.graph.shape(operands[0])[along].common_factor() % CODES_PER_WORD == 0 {
        codes.block = Some(CODES_PER_WORD);
        for table in operands[1..].iter().filter(|&&table| plan.role(table) == Role::Weight) {
            storage[table.index()].order = vec![along, rows];
        }
    }
}

/// The f32 tensors to store as f16.
fn halves(plan: &Plan) -> Vec<Value> {
    let graph = &plan.graph;
    let mut wanted = vec![false; graph.nodes.len()];
    let mut exact = vec![false; graph.nodes.len()];
    for (value, node) in graph.values().zip(&graph.nodes).rev() {
        let computed = matches!(plan.role(value), Role::Inline | Role::Owned);
        let operands = match &node.op {
            _ if !computed => 0,
            Op::MatMul => 2,
            Op::Attention { .. } => 3,
            Op::Windows { .. } => 1,
            Op::Gather { .. } => usize::from(is_modest_table(plan, node.inputs[0])),
            Op::Scatter { combine: Some(_), .. } => {
                exact[plan.home(value).index()] = true;
                0
            }
            _ if !wanted[value.index()] => 0,
            Op::Scatter { .. } => 1,
            _ if plan.role(value) == Role::Owned => 0,
            Op::Concat { .. } => node.inputs.len(),
            op => usize::from(op.is_view() || matches!(op, Op::Pad { .. } | Op::Rotary { .. })),
        };
        node.inputs[..operands].iter().for_each(|input| wanted[input.index()] = true);
    }
    let may_narrow = |&value: &Value| match plan.role(value) {
        Role::Given => matches!(graph.op(value), Op::State(_)),
        _ => plan.notes.pins.get(&value) != Some(&Pin::Exact),
    };
    let chosen = |value: &Value| wanted[value.index()] && !exact[value.index()] && graph.dtype(*value) == DType::F32;
    graph.values().filter(chosen).filter(may_narrow).collect()
}

/// A large embedding whose values fit f16, which a table of mask constants would not.
fn is_modest_table(plan: &Plan, table: Value) -> bool {
    let large = |tensor: &&latite_ir::Tensor| tensor.dtype() == DType::F32 && tensor.len() as i64 >= LARGE_TABLE;
    plan.graph.constant_of(table).filter(large).is_some_and(crate::weights::fits_half)
}

/// Kernels read either storage, so no conversion is ever needed: a tensor is a texture if it fits an image and every
/// kernel that touches it agrees.
fn choose_textures(plan: &Plan, settings: &Settings, storage: &mut [Storage]) {
    let (graph, limits) = (&plan.graph, settings.target.capabilities.limits);
    let mut touching: HashMap<Value, Vec<usize>> = HashMap::new();
    for (number, kernel) in plan.kernels.iter().enumerate() {
        kernel.reads.iter().chain(&kernel.stores).for_each(|&value| touching.entry(value).or_default().push(number));
    }
    let mut images = vec![0; plan.kernels.len()];
    for value in graph.values() {
        let activation = plan.role(value) == Role::Owned || matches!(graph.op(value), Op::Input(_));
        let Some(kernels) = touching.get(&value).filter(|_| activation && plan.home(value) == value) else { continue };
        let format = storage[value.index()].format;
        let (fewest, most) = graph.ty(value).elements().range();
        let texels = (most.saturating_mul(format.bits()) as u64).div_ceil(128);
        let side = u64::from(limits.image_extent);
        let agrees = |&number: &usize| {
            let kernel = &plan.kernels[number];
            let writes_whole = !kernel.stores.contains(&value) || writes_whole_texels(plan, kernel, value, storage);
            images[number] < limits.storage_images && accepts_textures(plan, kernel) && writes_whole
        };
        if fewest > 0 && texels <= side.saturating_pow(3) && kernels.iter().all(agrees) {
            // A square slice keeps neighbouring rows near each other in a texture cache.
            let width = texels.isqrt().next_power_of_two().min(side);
            let height = texels.div_ceil(width).min(side);
            storage[value.index()].texture = Some(Texture { width: width as u32, height: height as u32 });
            kernels.iter().for_each(|&number| images[number] += 1);
        }
    }
}

fn accepts_textures(plan: &Plan, kernel: &Kernel) -> bool {
    let op = plan.graph.op(kernel.head);
    let is_conv = || plan.behind(kernel.head).iter().any(|&value| matches!(plan.graph.op(value), Op::Windows { .. }));
    !is_anchor(op) || takes_texture(op) || (*op == Op::MatMul && is_conv())
}

/// Two invocations cannot share a texel. A map's lanes are neighbours in its head's memory; an anchor's lanes are
/// neighbours along the head's innermost axis, which must then be the stored tensor's too.
fn writes_whole_texels(plan: &Plan, kernel: &Kernel, value: Value, storage: &[Storage]) -> bool {
    let graph = &plan.graph;
    if !is_anchor(graph.op(kernel.head)) {
        return value == kernel.head;
    }
    let innermost = |value: Value| {
        let axis = *storage[value.index()].order.iter().rfind(|&&axis| !graph.shape(value)[axis].is(1))?;
        Some((axis, graph.shape(value)[axis].as_const()?))
    };
    let natural =
        storage[value.index()].order == plan.notes.orders[value.index()] && !plan.notes.pins.contains_key(&value);
    let per_texel = 128 / storage[value.index()].format.bits();
    let extents = innermost(kernel.head).zip(innermost(value));
    let last_axis = |axis: usize| *graph.op(kernel.head) != Op::MatMul || axis + 1 == graph.rank(kernel.head);
    natural
        && !kernel.paired
        && per_texel == 4
        && extents.is_some_and(|((axis, head), (_, stored))| last_axis(axis) && head == stored && head % 8 == 0)
}
