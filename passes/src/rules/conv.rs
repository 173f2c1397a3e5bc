//! Folds a convolution's neighbours into it: batch norm and other scales into the weight, and zero padding into its own.

use latite_ir::{Binary, Dim, Node, Op, PadMode, Unary, Value};

use crate::rewrite::{Rewriter, Rule, operands_of, with_extent, with_rank};

pub const RULES: &[Rule] = &[Rule("scale-into-conv", scale_into_conv), Rule("pad-into-conv", pad_into_conv)];

/// Whether `value` is a finite constant with at most one element for each of the channels of a tensor of this rank.
fn is_per_channel(rw: &Rewriter, value: Value, rank: usize) -> bool {
    let shape = with_rank(rw.shape(value), rank);
    let fits = shape.len() == rank && shape.iter().enumerate().all(|(axis, extent)| axis == 1 || extent.is(1));
    fits && rw.small_constant(value).is_some_and(|tensor| tensor.values().all(|value| value.to_f64().is_finite()))
}

/// `(conv + bias) op constant` as `conv + bias`, with another weight or bias.
fn scale_into_conv(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul | Binary::Div)) = node.op else { return None };
    let ([biased, constant], rank) = (operands_of(node, &node.op)?, node.ty.rank());
    let (conv, bias) = rw.as_binary(Binary::Add, biased).map_or((biased, None), |[conv, bias]| (conv, Some(bias)));
    let (Op::Conv { .. }, &[x, weight]) = (rw.op(conv), &rw.node(conv).inputs[..]) else { return None };
    // Halves would round the scaled weight, or overflow it.
    let is_precise = node.ty.dtype.is_float() && node.ty.dtype.size() >= 4;
    let is_foldable = is_precise && rw.is_private(conv) && rw.is_private(biased);
    if !is_foldable || !bias.into_iter().chain([constant]).all(|value| is_per_channel(rw, value, rank)) {
        return None;
    }
    let (conv, bias) = match (op, bias) {
        (Binary::Add, None) => return None,
        (Binary::Sub, None) => (conv, Some(rw.unary(Unary::Neg, constant)?)),
        (Binary::Add | Binary::Sub, Some(bias)) => (conv, Some(rw.binary(op, bias, constant)?)),
        _ if !rw.is_constant(weight) || rw.facts(weight).packed => return None,
        _ => {
            if op == Binary::Div && rw.small_constant(constant)?.values().any(|value| value.to_f64() == 0.0) {
                return None;
            }
            let by_filter = with_extent(&vec![Dim::from(1); rank], 0, rw.ty(constant).elements());
            let factors = rw.reshape(constant, &by_filter)?;
            let weight = rw.binary(op, weight, factors)?;
            let bias = bias.map(|bias| rw.binary(op, bias, constant));
            (rw.add_like(conv, &[x, weight])?, bias.map_or(Some(None), |bias| bias.map(Some))?)
        }
    };
    bias.map_or(Some(conv), |bias| rw.binary(Binary::Add, conv, bias))
}

fn pad_into_conv(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (Op::Conv { axes, groups }, &[padded, weight]) = (&node.op, &node.inputs[..]) else { return None };
    let Op::Pad { axis, before, after, mode: PadMode::Constant } = rw.op(padded) else { return None };
    let &[x, fill] = &rw.node(padded).inputs[..] else { return None };
    let mut axes = axes.clone();
    let own = axes.get_mut(axis.checked_sub(2)?).filter(|own| own.spread == 1 && rw.number(fill) == Some(0.0))?;
    (own.before, own.after) = (&own.before + before, &own.after + after);
    rw.add(Op::Conv { axes, groups: *groups }, &[x, weight])
}
