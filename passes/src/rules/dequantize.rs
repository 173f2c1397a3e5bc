//! Puts back together the dequantization that a decomposed export spells as views, casts and arithmetic. This must
//! happen before constants are folded, or the weights would become floats.

use latite_ir::{Binary, DType, Dim, Node, Op, Value};

use crate::rewrite::{Rewriter, Rule, both_orders, operands_of, with_rank};

pub const RULES: &[Rule] =
    &[Rule("dequantize", dequantize), Rule("join-blocks", join_blocks), Rule("unexpand-table", unexpand_table)];

/// Skips casts that keep every value.
fn narrowest(rw: &Rewriter, value: Value) -> Value {
    rw.follow(value, |value| rw.as_widening(value)).0
}

/// `(q - zero) * scale`, with the difference taken in floats or in a wide integer.
fn dequantize(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let factors = operands_of(node, &Op::Binary(Binary::Mul)).filter(|_| node.ty.dtype.is_float())?;
    both_orders(factors).into_iter().find_map(|[levels, scale]| {
        let is_wide = |x: &Value| rw.dtype(*x).is_signed_int() && rw.dtype(*x).bits() >= 32;
        let levels = rw.under(levels, |op| matches!(op, Op::Cast(_))).filter(is_wide).unwrap_or(levels);
        let (q, zero) = match rw.as_binary(Binary::Sub, levels) {
            Some([q, zero]) => (narrowest(rw, q), Some(narrowest(rw, zero))),
            None => (narrowest(rw, levels), None),
        };
        let is_weight = rw.is_constant(q) && rw.is_constant(scale) && node.ty.rank() >= 2;
        let is_activation = zero.is_some() && !rw.is_constant(scale);
        let is_narrow = matches!(rw.dtype(q), DType::I8 | DType::U8) && rw.shape(q) == node.ty.shape;
        if !is_narrow || !(is_weight || is_activation) {
            return None;
        }
        let zero = zero.or_else(|| rw.scalar(rw.dtype(q), 0)).filter(|&zero| rw.dtype(zero) != DType::Bool)?;
        let [scale, zero] = [scale, zero].map(|table| rw.raise(table, node.ty.rank()));
        let (scale, zero) = (scale?, zero?);
        let block = node.ty.shape.iter().enumerate().map(|(axis, extent)| {
            let is_shared = rw.shape(scale)[axis].is(1) && rw.shape(zero)[axis].is(1);
            extent.as_usize().filter(|_| is_shared).unwrap_or(1).max(1)
        });
        rw.add(Op::Dequantize { block: block.collect() }, &[q, scale, zero])
    })
}

/// A reshape that joins the axis of blocks with the axis within them.
fn join_blocks(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Reshape(shape) = &node.op else { return None };
    let split = node.inputs[0];
    let (Op::Dequantize { block }, &[q, scale, zero]) = (rw.op(split).clone(), &rw.node(split).inputs[..]) else {
        return None;
    };
    let from = rw.dims(split);
    let joined_at = |axis: usize| [&from[..axis], &[&from[axis] * &from[axis + 1]], &from[axis + 2..]].concat();
    let is_shared = |axis: usize| [scale, zero].iter().all(|&table| rw.shape(table)[axis].is(1));
    let axis = (0..from.len().checked_sub(1)?).rfind(|&axis| joined_at(axis) == *shape && is_shared(axis + 1))?;
    let size = block[axis].checked_mul(from[axis + 1].as_usize()?)?;
    let [scale, zero] = [scale, zero].map(|table| {
        let mut kept: Vec<Dim> = with_rank(rw.shape(table), from.len());
        kept.remove(axis + 1);
        rw.reshape(table, &kept)
    });
    let (q, block) = (rw.reshape(q, shape)?, [&block[..axis], &[size], &block[axis + 2..]].concat());
    rw.add(Op::Dequantize { block }, &[q, scale?, zero?])
}

/// Scales or zeros that are all alike need not be stored for each block.
fn unexpand_table(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (Op::Dequantize { .. }, &[q, scale, zero]) = (&node.op, &node.inputs[..]) else { return None };
    let small = Some([scale, zero].map(|table| rw.without_expand(table))).filter(|&small| small != [scale, zero])?;
    let [scale, zero] = small.map(|table| rw.raise(table, node.ty.rank()));
    rw.add(node.op.clone(), &[q, scale?, zero?])
}
