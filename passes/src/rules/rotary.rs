//! Finds rotary embeddings, with pairs that are neighbours or half an axis apart.

use latite_ir::{Binary, Dim, Node, Op, Unary, Value};

use crate::rewrite::{Rewriter, Rule, both_orders, operands_of, with_extent};

pub const RULES: &[Rule] = &[Rule("rotary", turned_and_added), Rule("rotary", computed_by_halves)];

/// If `first` and `second` are the two members of each pair of one tensor, gives it, with their shape but twice the
/// last extent, and whether the pairs are neighbours in it.
fn unsplit(rw: &mut Rewriter, first: Value, second: Value) -> Option<(Value, bool)> {
    let (a, b) = (rw.without_reshape(first), rw.without_reshape(second));
    let (Op::Slice { axis, start, step, len }, Op::Slice { start: next, .. }) = (rw.op(a).clone(), rw.op(b)) else {
        return None;
    };
    let (source, gap, shape) = (rw.operand(a), next - &start, rw.dims(first));
    let alike = *rw.op(b) == Op::Slice { axis, start: next.clone(), step: step.clone(), len: len.clone() };
    let interleaved = gap.is(1) && (step.is(2) || len.is(1));
    let halves = step.is(1) && gap == len && shape.last() == Some(&len);
    let is_last = rw.shape(source)[axis + 1..].iter().all(|extent| extent.is(1));
    if !(alike && is_last && (interleaved || halves)) || rw.operand(b) != source || rw.shape(second) != shape {
        return None;
    }
    let whole = rw.slice(source, axis, [start, 1.into(), len * 2])?;
    let doubled = with_extent(&shape, shape.len().checked_sub(1)?, shape.last()? * 2);
    Some((rw.reshape(whole, &doubled)?, interleaved))
}

/// The two parts of a concatenation along the last axis.
fn joined(node: &Node) -> Option<[Value; 2]> {
    operands_of(node, &Op::Concat { axis: node.ty.rank().checked_sub(1)? })
}

/// `x * cos + turned(x) * sin`.
fn turned_and_added(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let terms = both_orders(operands_of(node, &Op::Binary(Binary::Add))?);
    terms.into_iter().find_map(|[plain, rotated]| {
        let (plain, rotated) = (rw.as_binary(Binary::Mul, plain)?, rw.as_binary(Binary::Mul, rotated)?);
        both_orders(rotated).into_iter().find_map(|[turned, sin]| {
            let concat = rw.without_wrapping(turned);
            let [negated, first] = joined(rw.node(concat))?;
            let second = rw.as_unary(Unary::Neg, rw.without_reshape(negated))?;
            let second = rw.reshape(second, &rw.dims(first))?;
            let (source, interleaved) = unsplit(rw, first, second)?;
            // Neighbours must have been joined as neighbours, and halves along the axis that is still the last.
            let width = &rw.shape(concat)[rw.rank(concat) - 1];
            (if interleaved { width.is(2) } else { rw.shape(turned).last() == Some(width) }).then_some(())?;
            let source = rw.reshape(source, &rw.dims(turned))?;
            let is_source = |x: Value| x == source || rw.as_float_cast(x) == Some(source);
            let [x, cos] = both_orders(plain).into_iter().find(|&[x, _]| is_source(x))?;
            rw.add(Op::Rotary { interleaved }, &[x, cos, sin])
        })
    })
}

/// `a * cos - b * sin` joined with `b * cos + a * sin`.
fn computed_by_halves(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let [left, right] = joined(node)?.map(|part| rw.without_reshape(part));
    let [a_cos, b_sin] = rw.as_binary(Binary::Sub, left)?.map(|product| rw.as_binary(Binary::Mul, product));
    let terms = rw.as_binary(Binary::Add, right).filter(|_| rw.shape(left) == rw.shape(right))?;
    let has_product = |factors: [Value; 2]| {
        terms.iter().any(|&term| rw.as_binary(Binary::Mul, term).is_some_and(|x| both_orders(factors).contains(&x)))
    };
    let candidates = both_orders(a_cos?)
        .into_iter()
        .flat_map(|first| b_sin.into_iter().flat_map(both_orders).map(move |second| (first, second)));
    let candidates: Vec<_> =
        candidates.filter(|&([a, cos], [b, sin])| has_product([b, cos]) && has_product([a, sin])).collect();
    candidates.into_iter().find_map(|([a, cos], [b, sin])| {
        let (x, interleaved) = unsplit(rw, a, b).filter(|_| rw.shape(a) == rw.shape(left))?;
        let (half, part): (Dim, _) = (rw.shape(a).last()?.clone(), rw.shape(node.inputs[0]).last()?);
        (if interleaved { part.is(1) } else { *part == half }).then_some(())?;
        let [cos, sin] = [cos, sin].map(|table| {
            let last = rw.rank(table).checked_sub(1)?;
            let table = rw.expand(table, &with_extent(rw.shape(table), last, &half))?;
            if interleaved { rw.interleave(&[table, table], last) } else { rw.concat(&[table, table], last) }
        });
        let rotated = rw.add(Op::Rotary { interleaved }, &[x, cos?, sin?])?;
        rw.reshape(rotated, &node.ty.shape)
    })
}
