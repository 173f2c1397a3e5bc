//! Folds chains of views. `Expand` moves toward the results, so that work is done before it is repeated.

use std::ops::Range;

use latite_ir::{Dim, Node, Op, Value};

use crate::rewrite::{Rewriter, Rule, with_extent, with_rank};

pub const RULES: &[Rule] = &[
    Rule("identity-view", identity_view),
    Rule("join-views", join_views),
    Rule("view-to-reshape", view_to_reshape),
    Rule("reshape-across-permute", reshape_across_permute),
    Rule("expand-after-view", expand_after_view),
    Rule("expand-after-elementwise", expand_after_elementwise),
    Rule("slice-of-concat", slice_of_concat),
    Rule("concat-of-empty", concat_of_empty),
];

/// Axes of a reshape's operand and of its result that hold the same elements.
pub struct Group {
    pub from: Vec<usize>,
    pub to: Vec<usize>,
}

/// Splits a reshape into its smallest independent parts. Axes of extent 1 are in none.
pub fn reshape_groups(from: &[Dim], to: &[Dim]) -> Option<Vec<Group>> {
    let real_axes = |shape: &[Dim]| (0..shape.len()).filter(|&axis| !shape[axis].is(1)).collect::<Vec<_>>().into_iter();
    // This only picks the side to extend. A group ends where the two products are the same expression.
    let magnitude = |count: &Dim| count.eval(&|symbol| Some(symbol.hint().max(2)));
    let (mut from_axes, mut to_axes, mut groups) = (real_axes(from), real_axes(to), Vec::new());
    while let Some(first) = from_axes.next() {
        let mut group = Group { from: vec![first], to: vec![to_axes.next()?] };
        let (mut from_count, mut to_count) = (from[first].clone(), to[group.to[0]].clone());
        while from_count != to_count {
            if magnitude(&from_count) < magnitude(&to_count) {
                group.from.push(from_axes.next()?);
                from_count = &from_count * &from[*group.from.last()?];
            } else {
                group.to.push(to_axes.next()?);
                to_count = &to_count * &to[*group.to.last()?];
            }
        }
        groups.push(group);
    }
    to_axes.next().is_none().then_some(groups)
}

fn identity_view(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let moves_nothing = match &node.op {
        Op::Reshape(_) | Op::Expand(_) => true,
        Op::Permute(order) => order.is_sorted(),
        Op::Slice { start, step, len, .. } => len.is(1) || start.is(0) && step.is(1),
        Op::Pad { before, after, .. } => before.is(0) && after.is(0),
        Op::Concat { .. } => node.inputs.len() == 1,
        _ => false,
    };
    node.inputs.first().copied().filter(|&x| moves_nothing && *rw.ty(x) == node.ty)
}

fn join_views(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let inner = *node.inputs.first().filter(|_| node.op.is_view())?;
    let x = rw.under(inner, Op::is_view)?;
    match (&node.op, rw.op(inner).clone()) {
        (Op::Reshape(shape), Op::Reshape(_)) => rw.reshape(x, shape),
        (Op::Expand(shape), Op::Expand(_)) => rw.expand(x, shape),
        (Op::Expand(shape), Op::Reshape(raised)) if raised == with_rank(rw.shape(x), raised.len()) => {
            rw.expand(x, shape)
        }
        (Op::Permute(order), Op::Permute(first)) => {
            rw.permute(x, &order.iter().map(|&axis| first[axis]).collect::<Vec<_>>())
        }
        (Op::Slice { axis, start, step, len }, Op::Slice { axis: first_axis, start: offset, step: stride, .. })
            if *axis == first_axis =>
        {
            rw.slice(x, *axis, [offset + start * &stride, step * &stride, len.clone()])
        }
        _ => None,
    }
}

/// A view that only adds or moves axes of extent 1.
fn view_to_reshape(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let x = *node.inputs.first()?;
    let keeps_order = match &node.op {
        Op::Permute(order) => order.iter().filter(|&&axis| !rw.shape(x)[axis].is(1)).is_sorted(),
        Op::Expand(shape) => *shape == with_rank(rw.shape(x), shape.len()),
        _ => false,
    };
    keeps_order.then(|| rw.reshape(x, &node.ty.shape))?
}

/// Joins the reshapes on both sides of a permute, if the outer one joins only axes that were neighbours already.
fn reshape_across_permute(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Reshape(shape) = &node.op else { return None };
    let permuted = node.inputs[0];
    let Op::Permute(order) = rw.op(permuted).clone() else { return None };
    let inner = rw.operand(permuted);
    let x = rw.under(inner, |op| matches!(op, Op::Reshape(_)))?;
    let is_gap =
        |mut between: Range<usize>| between.start <= between.end && between.all(|at| rw.shape(inner)[at].is(1));
    // Each axis of the result, by the axis of `inner` that it comes from. Those of extent 1 stay behind their neighbour.
    let mut sources = vec![None; shape.len()];
    for group in reshape_groups(rw.shape(permuted), shape)? {
        group.from.windows(2).all(|pair| is_gap(order[pair[0]] + 1..order[pair[1]])).then_some(())?;
        group.to.iter().for_each(|&axis| sources[axis] = Some(order[group.from[0]]));
    }
    (1..shape.len()).for_each(|axis| sources[axis] = sources[axis].or(sources[axis - 1]));
    let mut by_source: Vec<usize> = (0..shape.len()).collect();
    by_source.sort_by_key(|&axis| sources[axis]);
    let reshaped = rw.reshape(x, &by_source.iter().map(|&axis| shape[axis].clone()).collect::<Vec<_>>())?;
    let mut back: Vec<usize> = (0..shape.len()).collect();
    back.sort_by_key(|&axis| by_source[axis]);
    rw.permute(reshaped, &back)
}

fn expand_after_view(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let expanded = *node.inputs.first().filter(|_| node.op.is_view())?;
    let x = rw.under(expanded, |op| matches!(op, Op::Expand(_)))?;
    let small = with_rank(rw.shape(x), rw.rank(expanded));
    let viewed = match &node.op {
        _ if small.iter().all(|extent| extent.is(1)) => rw.reshape(x, &[])?,
        Op::Slice { axis, .. } if small[*axis].is(1) => x,
        Op::Slice { .. } | Op::Permute(_) => {
            let raised = rw.reshape(x, &small)?;
            rw.add(node.op.clone(), &[raised])?
        }
        Op::Reshape(shape) => {
            let mut kept = shape.clone();
            for group in reshape_groups(rw.shape(expanded), shape)? {
                match group.from.iter().filter(|&&axis| small[axis].is(1)).count() {
                    0 => {}
                    all if all == group.from.len() => group.to.iter().for_each(|&axis| kept[axis] = 1.into()),
                    _ => return None,
                }
            }
            rw.reshape(x, &kept)?
        }
        _ => return None,
    };
    rw.expand(viewed, &node.ty.shape)
}

fn expand_after_elementwise(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    if !node.op.is_elementwise() || node.inputs.iter().all(|&input| rw.without_expand(input) == input) {
        return None;
    }
    let operands: Vec<Value> = node.inputs.iter().map(|&input| rw.without_expand(input)).collect();
    let small = rw.add(node.op.clone(), &operands)?;
    rw.expand(small, &node.ty.shape)
}

/// A slice that lies within one part.
fn slice_of_concat(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    /// Searching longer lists for each of their slices would take quadratic time.
    const MAX_PARTS: usize = 64;
    let Op::Slice { axis, start, step, len } = &node.op else { return None };
    let whole = rw.node(node.inputs[0]);
    if whole.op != (Op::Concat { axis: *axis }) || whole.inputs.len() > MAX_PARTS {
        return None;
    }
    let mut first = start.clone();
    for part in whole.inputs.clone() {
        let extent = &rw.shape(part)[*axis];
        if first.is_index_into(extent) && (&first + &(step * &(len - 1))).is_index_into(extent) {
            return rw.slice(part, *axis, [first, step.clone(), len.clone()]);
        }
        first = &first - extent;
    }
    None
}

fn concat_of_empty(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Concat { axis } = node.op else { return None };
    let empty = with_extent(&node.ty.shape, axis, 0);
    let parts: Vec<Value> = node.inputs.iter().copied().filter(|&part| rw.shape(part) != empty).collect();
    (parts.len() < node.inputs.len()).then(|| rw.concat(&parts, axis))?
}
