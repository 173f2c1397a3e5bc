//! Simplifies an attention's mask. A bool is smaller than a float, and lets a kernel skip what is hidden.

use latite_ir::{Binary, Bounds, Combine, DType, Node, Op, Symbol, Unary, Value};

use crate::rewrite::{Facts, Rewriter, Rule};

pub const RULES: &[Rule] = &[
    Rule("unexpand-mask", unexpand_mask),
    Rule("drop-open-mask", drop_open_mask),
    Rule("additive-mask-to-bool", additive_mask_to_bool),
];

/// A score this far below a row's greatest has a weight of exactly zero.
pub const NEGLIGIBLE: f64 = -1e4;
/// Adding a score to a float this large changes nothing.
pub const ABSORBING: f64 = -1e30;

fn mask_of(node: &Node) -> Option<Value> {
    node.inputs.get(3).copied().filter(|_| node.op.is_attention())
}

fn with_mask(rw: &mut Rewriter, node: &Node, mask: Option<Value>) -> Option<Value> {
    rw.add(node.op.clone(), &[&node.inputs[..3], mask.as_slice(), &node.inputs[4..]].concat())
}

fn unexpand_mask(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let small = rw.under(mask_of(node)?, |op| matches!(op, Op::Expand(_)))?;
    with_mask(rw, node, Some(small))
}

fn drop_open_mask(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let mask = mask_of(node).filter(|_| node.inputs.len() == 4)?;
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

/// Whether every row of a bool mask is known to be true somewhere.
fn no_row_is_empty(rw: &mut Rewriter, mask: Value) -> Option<bool> {
    let last = rw.rank(mask).checked_sub(1)?;
    if rw.facts(mask).is_cheap(Facts::TABLE) {
        let sees_any = rw.add(Op::Reduce { combine: Combine::Max, axes: vec![last] }, &[mask])?;
        return Some(rw.small_constant(sees_any)?.bytes().iter().all(|&seen| seen == 1));
    }
    // A causal mask lets every query see the first key.
    let [keys, last_seen] = rw.as_binary(Binary::Le, rw.without_expand(mask))?;
    let keeps_values =
        |op: &Op| op.is_view() || matches!(op, Op::Gather { bounds: Bounds::Strict | Bounds::Signed, .. });
    let (positions, _) = rw.follow(last_seen, |value| rw.under(value, keeps_values));
    let any_position = rw.element(positions, &Symbol::index("#row", &rw.ty(positions).elements()).into())?;
    let keys_vary_alone = rw.shape(keys).last() == Some(&rw.ty(keys).elements());
    Some(keys_vary_alone && rw.element(keys, &0.into())?.is_at_most(&any_position))
}

/// A finite constant means the same as -inf only in a row that sees something.
fn additive_mask_to_bool(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let mask = mask_of(node).filter(|&mask| rw.dtype(mask).is_float())?;
    let (visible, hidden) = visibility(rw, mask, 4)?;
    let is_same = hidden == f64::NEG_INFINITY || hidden <= NEGLIGIBLE && no_row_is_empty(rw, visible)?;
    is_same.then(|| with_mask(rw, node, Some(visible)))?
}
