//! Simplifies an attention's mask. A bool is smaller than a float, and lets a kernel skip what is hidden.

use latite_ir::{Binary, Combine, DType, Dim, Node, Op, Unary, Value};

use crate::rewrite::{Rewriter, Rule, with_rank};

pub const RULES: &[Rule] = &[
    Rule("unexpand-mask", unexpand_mask),
    Rule("drop-open-mask", drop_open_mask),
    Rule("additive-mask-to-bool", additive_mask_to_bool),
    Rule("causal-mask-from-indices", causal_mask_from_indices),
];

/// A score this far below a row's greatest has a weight of exactly zero.
pub const NEGLIGIBLE: f64 = -1e4;
/// Adding a score to a float this large changes nothing.
pub const ABSORBING: f64 = -1e30;

fn mask_of(node: &Node) -> Option<Value> {
    node.inputs.get(3).copied().filter(|_| matches!(node.op, Op::Attention { .. }))
}

fn with_mask(rw: &mut Rewriter, node: &Node, mask: Option<Value>) -> Option<Value> {
    rw.add(node.op.clone(), &node.inputs[..3].iter().copied().chain(mask).collect::<Vec<_>>())
}

fn unexpand_mask(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let small = rw.under(mask_of(node)?, |op| matches!(op, Op::Expand(_)))?;
    with_mask(rw, node, Some(small))
}

fn drop_open_mask(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let mask = mask_of(node)?;
    let open = if rw.dtype(mask) == DType::Bool { 1.0 } else { 0.0 };
    (rw.number(mask)? == open).then(|| with_mask(rw, node, None))?
}

/// For a float mask that is zero or else very negative: where it is zero, and the greatest other value.
fn visibility(rw: &mut Rewriter, mask: Value, depth: usize) -> Option<(Value, f64)> {
    let (source, views) = rw.through_views(mask);
    let (visible, hidden) = if let Some(x) = rw.as_float_cast(source) {
        visibility(rw, x, depth.checked_sub(1)?)?
    } else if let Some([condition, a, b]) = rw.as_select(source) {
        let (condition, kept, hidden) = match (rw.number(a), rw.number(b)) {
            (_, Some(hidden)) if hidden < 0.0 => (condition, a, hidden),
            (Some(hidden), _) if hidden < 0.0 => (rw.unary(Unary::BitNot, condition)?, b, hidden),
            _ => return None,
        };
        let (visible, other) = visibility(rw, kept, depth.checked_sub(1)?)?;
        (rw.binary(Binary::BitAnd, condition, visible)?, hidden.max(other))
    } else if let Some([a, b]) = rw.as_binary(Binary::Add, source) {
        let (a, b) = (visibility(rw, a, depth.checked_sub(1)?)?, visibility(rw, b, depth - 1)?);
        (rw.binary(Binary::BitAnd, a.0, b.0)?, a.1.max(b.1))
    } else {
        let is_zero = rw.is_constant(source).then(|| rw.scalar_op(Binary::Eq, source, 0))??;
        let mut others = rw.constant_of(source)?.values().map(|value| value.to_f64()).filter(|&value| value != 0.0);
        (is_zero, others.try_fold(f64::NEG_INFINITY, |most, value| (value < 0.0).then(|| most.max(value)))?)
    };
    let visible = rw.expand(visible, &rw.dims(source))?;
    Some((rw.replay(visible, &views)?, hidden))
}

/// A finite constant means the same as -inf only in a row that sees something.
fn additive_mask_to_bool(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let mask = mask_of(node).filter(|&mask| rw.dtype(mask).is_float())?;
    let (visible, hidden) = visibility(rw, mask, 4)?;
    if hidden != f64::NEG_INFINITY {
        let last = rw.rank(visible).checked_sub(1).filter(|_| hidden <= NEGLIGIBLE && rw.is_constant(visible))?;
        let sees_any = rw.add(Op::Reduce { combine: Combine::Max, axes: vec![last] }, &[visible])?;
        rw.small_constant(sees_any)?.bytes().iter().all(|&seen| seen == 1).then_some(())?;
    }
    with_mask(rw, node, Some(visible))
}

/// A stored triangle becomes `key <= query + offset`, which costs no memory.
fn causal_mask_from_indices(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let mask = mask_of(node).filter(|&mask| rw.dtype(mask) == DType::Bool && !rw.facts(mask).from_indices)?;
    let shape = with_rank(rw.shape(mask), 2);
    let (batch, [queries, keys]) = shape.split_last_chunk()?;
    let table = batch.iter().all(|extent| extent.is(1)).then(|| rw.small_constant(mask))??;
    let (truths, width) = (table.bytes(), keys.as_usize().filter(|&width| width > 1)?);
    let offset = truths.iter().take(width).filter(|&&seen| seen == 1).count() as i64 - 1;
    let is_causal = |(at, &seen): (usize, &u8)| (seen == 1) == ((at % width) as i64 <= (at / width) as i64 + offset);
    truths.iter().enumerate().all(is_causal).then_some(())?;
    let (key, query) = (rw.add(Op::Iota(keys.clone()), &[])?, rw.add(Op::Iota(queries.clone()), &[])?);
    let query = rw.reshape(query, &[queries.clone(), Dim::from(1)])?;
    let last_seen = rw.scalar_op(Binary::Add, query, offset)?;
    let causal = rw.binary(Binary::Le, key, last_seen)?;
    with_mask(rw, node, Some(causal))
}
