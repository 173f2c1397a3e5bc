//! The form of each stored tensor: element format, order of axes, and buffer or texture.

mod half;
mod textures;

use latite_ir::{Op, Value};
use latite_schema::Slice;

use crate::weights::is_exactly_half;
use crate::{Format, Plan, Result, Role, Settings, Weights};

/// A block of 4-bit codes is one 16-byte word.
const CODES_PER_BLOCK: i64 = 32;

#[derive(Debug, Clone)]
pub struct Storage {
    pub format: Format,
    pub order: Vec<usize>,
    /// For a matrix: its rows are cut into blocks of this many elements, and all rows' first blocks come first. Threads
    /// that take neighbouring rows then read neighbouring words.
    pub block: Option<i64>,
    /// For a sort of which only the first positions are read, as by top-k: its axis, and how many are stored.
    pub prefix: Option<(usize, i64)>,
    pub texture: Option<Slice>,
}

pub fn run(plan: &mut Plan, settings: &Settings, weights: &mut Weights) -> Result<()> {
    plan.storage = pack_weights(plan, weights)?;
    shorten_sorts(plan);
    half::choose(plan, settings, weights)?;
    // An earlier method may have settled a state's format.
    for value in plan.graph.values() {
        if let Op::State(state) = plan.graph.op(value)
            && let Some(format) = weights.state_format(&plan.graph.states[*state].name)
        {
            plan.storage[value.index()].format = format;
        }
    }
    // Between stages, the runtime may have to move tensors, and it moves only those of the arena.
    if settings.textures && !plan.is_staged() {
        for (value, texture) in textures::choose(plan, &settings.limits) {
            plan.storage[value.index()].texture = Some(texture);
        }
    }
    Ok(())
}

fn shorten_sorts(plan: &mut Plan) {
    let graph = &plan.graph;
    let users = graph.users();
    for sort in graph.values() {
        let Op::ArgSort { axis: sorted, .. } = *graph.op(sort) else { continue };
        let mut readers = users[sort.index()].iter().filter(|&&user| plan.is_computed(user));
        let read = readers.try_fold(1, |most: i64, &reader| match graph.op(reader) {
            Op::Slice { axis, start, step, len } if *axis == sorted && step.is(1) => {
                Some(most.max((start + len).range().1))
            }
            _ => None,
        });
        let longest = graph.shape(sort)[sorted].range().1.min(i32::MAX.into());
        plan.storage[sort.index()].prefix = read.filter(|&len| len < longest).map(|len| (sorted, len));
    }
}

/// Activations keep their dtype and their natural order, and weights are laid out for the kernels that read them.
fn pack_weights(plan: &Plan, weights: &mut Weights) -> Result<Vec<Storage>> {
    let graph = &plan.graph;
    let plain = |value: Value| {
        let weight = plan.role(value) == Role::Weight;
        let order = if weight { (0..graph.rank(value)).collect() } else { plan.orders[value.index()].clone() };
        Storage { format: Format::Plain(graph.dtype(value)), order, block: None, prefix: None, texture: None }
    };
    let mut storage: Vec<Storage> = graph.values().map(plain).collect();
    for (value, node) in graph.values().zip(&graph.nodes) {
        match node.op {
            _ if !plan.is_computed(value) => {}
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
                let scale = node.inputs[1];
                if plan.role(scale) == Role::Weight && is_exactly_half(graph, scale)? {
                    storage[scale.index()].format = Format::HALF;
                }
            }
            _ => {}
        }
    }
    for (value, node) in graph.values().zip(&graph.nodes) {
        if matches!(node.op, Op::Dequantize { .. }) && plan.is_computed(value) {
            pack_in_blocks(plan, &mut storage, &node.inputs);
        }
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
        (Role::Inline, Op::Gather { axis: 0, .. })
            if from_end + node.inputs.len() <= plan.graph.rank(node.inputs[0]) + 1 =>
        {
            make_innermost(plan, storage, node.inputs[0], from_end);
        }
        (Role::Inline, op) if op.is_elementwise() || matches!(op, Op::Expand(_) | Op::Dequantize { .. }) => {
            node.inputs.iter().for_each(|&input| make_innermost(plan, storage, input, from_end));
        }
        _ => {}
    }
}

/// Lays a matrix of packed codes out in blocks, with its scales and zeros to match.
fn pack_in_blocks(plan: &Plan, storage: &mut [Storage], operands: &[Value]) {
    let codes = &mut storage[operands[0].index()];
    let (Format::Packed(_), &[rows, along]) = (codes.format, &codes.order[..]) else { return };
    if plan.graph.shape(operands[0])[along].common_factor() % CODES_PER_BLOCK == 0 {
        codes.block = Some(CODES_PER_BLOCK);
        for table in operands[1..].iter().filter(|&&table| plan.role(table) == Role::Weight) {
            storage[table.index()].order = vec![along, rows];
        }
    }
}
