//! Repeated key and value heads become an attention's groups, so that a cache is read once and never copied.

use latite_ir::{Dim, Node, Op, Value};

use super::views::reshape_groups;
use crate::rewrite::{Rewriter, Rule, with_extent, with_rank};

pub const RULES: &[Rule] = &[Rule("group-heads", group_heads), Rule("narrow-attention", narrow_attention)];

/// The most views and casts between a repetition and the attention.
const MAX_DEPTH: usize = 6;

/// How the copies of the heads are laid out.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// 0 0 1 1
    Adjacent,
    /// 0 1 0 1
    Tiled,
}

/// `value` without the copies that it holds along `axis`.
fn distinct(rw: &mut Rewriter, value: Value, axis: usize, depth: usize) -> Option<(Value, Layout)> {
    let Node { op, inputs, ty, .. } = rw.node(value).clone();
    let (&x, depth) = (inputs.first()?, depth.checked_sub(1)?);
    let inner_axis = match op {
        Op::Permute(order) => order[axis],
        Op::Cast(_) => axis,
        Op::Slice { axis: sliced, .. } if sliced != axis => axis,
        Op::Expand(_) if !ty.shape[axis].is(1) && with_rank(rw.shape(x), ty.rank())[axis].is(1) => {
            return Some((rw.expand(x, &with_extent(&ty.shape, axis, 1))?, Layout::Adjacent));
        }
        Op::Concat { axis: joined } if joined == axis && inputs.iter().all(|&part| part == x) => {
            return Some((x, Layout::Tiled));
        }
        Op::Reshape(_) => {
            let groups = reshape_groups(rw.shape(x), &ty.shape)?;
            let (inner, layout) = match groups.iter().find(|group| group.to == [axis])?.from[..] {
                [only] => distinct(rw, x, only, depth)?,
                [first, .., last] => {
                    [(last, Layout::Adjacent), (first, Layout::Tiled)].into_iter().find_map(|(copies, layout)| {
                        distinct(rw, x, copies, depth)
                            .filter(|(inner, _)| rw.shape(*inner)[copies].is(1))
                            .map(|(inner, _)| (inner, layout))
                    })?
                }
                [] => return None,
            };
            let group = groups.iter().find(|group| group.to == [axis])?;
            let heads: Dim = group.from.iter().map(|&from| &rw.shape(inner)[from]).product();
            return Some((rw.reshape(inner, &with_extent(&ty.shape, axis, heads))?, layout));
        }
        _ => return None,
    };
    let (inner, layout) = distinct(rw, x, inner_axis, depth)?;
    Some((rw.add_like(value, &[inner])?, layout))
}

/// Reads the heads of `x` as a matrix with this many rows, and transposes it.
fn transpose_heads(rw: &mut Rewriter, x: Value, rows: &Dim) -> Option<Value> {
    let shape = with_rank(rw.shape(x), 4);
    if shape[1].is(1) {
        return Some(x);
    }
    let split = rw.reshape(x, &[&shape[..1], &[rows.clone(), shape[1].floor_div(rows)], &shape[2..]].concat())?;
    let swapped = rw.permute(split, &[0, 2, 1, 3, 4])?;
    rw.reshape(swapped, &shape)
}

fn group_heads(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (true, &[q, k, v, ref mask @ ..]) = (node.op.is_attention(), &node.inputs[..]) else { return None };
    let ((keys, layout), (values, v_layout)) = (distinct(rw, k, 1, MAX_DEPTH)?, distinct(rw, v, 1, MAX_DEPTH)?);
    let (groups, heads) = (rw.shape(keys)[1].clone(), &node.ty.shape[1]);
    let mut inputs = [&[q, keys, values], mask].concat();
    if groups.is(1) || [layout, v_layout] == [Layout::Adjacent; 2] {
        return rw.add(node.op.clone(), &inputs);
    }
    if layout != v_layout || rw.shape(k)[1] != *heads {
        return None;
    }
    for index in [0].into_iter().chain(3..inputs.len()) {
        inputs[index] = transpose_heads(rw, inputs[index], &heads.floor_div(&groups))?;
    }
    let attended = rw.add(node.op.clone(), &inputs)?;
    transpose_heads(rw, attended, &groups)
}

/// Attention on halves computes in f32 anyway, so casts around it only double what it reads.
fn narrow_attention(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Cast(narrow) = node.op else { return None };
    let (attention, views) = rw.through_views(node.inputs[0]);
    if !matches!(rw.op(attention), Op::Attention { .. }) || !rw.is_private(attention) {
        return None;
    }
    let operands = rw.node(attention).inputs.clone();
    let narrowed = |x: Value| {
        let (source, views) = rw.through_views(x);
        match rw.as_widening(source) {
            _ if !rw.dtype(x).is_float() => Some(x),
            Some(source) if rw.dtype(source) == narrow => rw.replay(source, &views),
            _ => None,
        }
    };
    let inputs = operands.into_iter().map(narrowed).collect::<Option<Vec<_>>>()?;
    let attended = rw.add_like(attention, &inputs)?;
    rw.replay(attended, &views)
}
