//! Stored ranges and triangles become arithmetic on positions, and masks stay bools for as long as they can. That
//! costs no memory, and shows the backend how far into a cache each query can see.

use latite_ir::{Binary, Bounds, DType, Dim, Node, Op, Symbol, Tensor, Value};

use super::views::reshape_groups;
use crate::rewrite::{Rewriter, Rule, with_extent, with_rank};

pub const RULES: &[Rule] = &[
    Rule("range-from-indices", range_from_indices),
    Rule("triangle-from-indices", triangle_from_indices),
    Rule("slice-of-range", slice_of_range),
    Rule("view-into-comparison", view_into_comparison),
    Rule("select-scalars-last", select_scalars_last),
];

/// Shorter constants are simpler as they are.
const MIN_RANGE: usize = 8;

/// `start`, `start + 1` and so on, along the one axis of `shape` that is not 1.
fn range(rw: &mut Rewriter, dtype: DType, shape: &[Dim], start: &Dim) -> Option<Value> {
    let (positions, start) =
        (rw.add(Op::Iota(shape.iter().product()), &[])?, rw.add(Op::Sizes(vec![start.clone()]), &[])?);
    let start = rw.reshape(start, &[])?;
    let shifted = rw.binary(Binary::Add, positions, start)?;
    let typed = rw.cast(shifted, dtype)?;
    rw.reshape(typed, shape)
}

fn range_from_indices(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Const(tensor) = &node.op else { return None };
    if !matches!(tensor.dtype(), DType::I32 | DType::I64)
        || tensor.len() < MIN_RANGE
        || !tensor.shape().contains(&tensor.len())
    {
        return None;
    }
    let start = tensor.values().next()?.to_i128();
    tensor.values().zip(start..).all(|(value, expected)| value.to_i128() == expected).then_some(())?;
    range(rw, tensor.dtype(), &node.ty.shape, &(start as i64).into())
}

/// A matrix with one value up to a diagonal, and another beyond it.
fn triangle_from_indices(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Const(tensor) = &node.op else { return None };
    let (&[rows, columns], size) = (tensor.shape().last_chunk()?, tensor.dtype().size());
    if rows < 2 || columns < rows || tensor.len() != rows * columns {
        return None;
    }
    let (bytes, row_bytes) = (&tensor.bytes()[..], columns * size);
    let (near, far) = (&bytes[..size], &bytes[row_bytes - size..row_bytes]);
    let width = bytes[..row_bytes].chunks(size).position(|element| element != near)?;
    // Every row is a window on this.
    let pattern = [near.repeat(width + rows - 1), far.repeat(columns - width)].concat();
    let is_triangle =
        bytes.chunks(row_bytes).zip((0..rows).rev()).all(|(row, skip)| *row == pattern[skip * size..][..row_bytes]);
    is_triangle.then_some(())?;
    let [near, far] = [near, far].map(|value| rw.constant(Tensor::new(tensor.dtype(), [], value.to_vec()).ok()?));
    let column = range(rw, DType::I64, &[columns.into()], &0.into())?;
    let last_near = range(rw, DType::I64, &with_extent(&node.ty.shape, node.ty.rank() - 1, 1), &(width - 1).into())?;
    let is_near = rw.binary(Binary::Le, column, last_near)?;
    rw.select(is_near, near?, far?)
}

fn slice_of_range(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Slice { axis, start, step, .. } = &node.op else { return None };
    let whole =
        Some(node.inputs[0]).filter(|&x| step.is(1) && rw.facts(x).from_indices && !rw.shape(x)[*axis].is(1))?;
    let position = Dim::from(Symbol::index("#position", &rw.shape(whole)[*axis]));
    let first = rw.element(whole, &0.into()).filter(|first| rw.element(whole, &position) == Some(first + &position))?;
    range(rw, node.ty.dtype, &node.ty.shape, &(first + start))
}

/// Picks from the positions that a mask compares, and not from the mask.
fn view_into_comparison(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let mask = *node.inputs.first().filter(|_| node.ty.dtype == DType::Bool)?;
    let is_comparison = matches!(rw.op(mask), Op::Binary(op) if op.is_comparison());
    if !is_comparison || !rw.facts(mask).from_indices {
        return None;
    }
    let (shape, mut sides) = (rw.dims(mask), rw.node(mask).inputs.clone());
    for side in &mut sides {
        let mut own = with_rank(rw.shape(*side), shape.len());
        *side = match node.op {
            Op::Slice { axis, .. } if own[axis].is(1) && !shape[axis].is(1) => *side,
            Op::Gather { axis, bounds: Bounds::Strict | Bounds::Signed }
                if node.inputs.len() == 2 && own[axis] != shape[axis] =>
            {
                own.splice(axis..=axis, vec![1.into(); rw.rank(node.inputs[1])]);
                rw.reshape(*side, &own)?
            }
            Op::Slice { .. } | Op::Gather { bounds: Bounds::Strict | Bounds::Signed, .. } if node.inputs.len() <= 2 => {
                let raised = rw.reshape(*side, &own)?;
                rw.add(node.op.clone(), &[&[raised], &node.inputs[1..]].concat())?
            }
            Op::Reshape(ref new) => {
                let mut moved = vec![Dim::from(1); new.len()];
                for group in reshape_groups(&shape, new)? {
                    let (&[from], &[to]) = (&group.from[..], &group.to[..]) else { return None };
                    moved[to] = own[from].clone();
                }
                rw.reshape(*side, &moved)?
            }
            _ => return None,
        };
    }
    rw.add_like(mask, &sides)
}

/// A choice between two scalars that is then moved, or meets other scalars, can be made afterwards.
fn select_scalars_last(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let moves = node.op.is_view() || matches!(node.op, Op::Gather { bounds: Bounds::Strict | Bounds::Signed, .. });
    if matches!(node.op, Op::Expand(_) | Op::Select) || !moves && !node.op.is_elementwise() {
        return None;
    }
    let is_scalar = |x: Value| rw.rank(x) == 0 && rw.scalar_of(x).is_some();
    let varying = if moves { 0 } else { node.inputs.iter().position(|&x| !is_scalar(x))? };
    let chosen = node.inputs[varying];
    let [condition, if_true, if_false] = match rw.as_select(chosen) {
        _ if !moves && !node.inputs[varying + 1..].iter().all(|&x| is_scalar(x)) => return None,
        Some(operands) if is_scalar(operands[1]) && is_scalar(operands[2]) => operands,
        _ => {
            let truth =
                rw.as_widening(chosen).filter(|&x| rw.dtype(x) == DType::Bool && matches!(node.op, Op::Binary(_)))?;
            [truth, rw.scalar(rw.dtype(chosen), 1)?, rw.scalar(rw.dtype(chosen), 0)?]
        }
    };
    let mut applied = |x: Value| {
        let mut inputs = node.inputs.clone();
        inputs[varying] = x;
        rw.add(node.op.clone(), &inputs)
    };
    let operands = if moves {
        [applied(condition)?, if_true, if_false]
    } else {
        [condition, applied(if_true)?, applied(if_false)?]
    };
    rw.add(Op::Select, &operands)
}
