//! Logic and comparisons. A bool is always 0 or 1, so on bools the bitwise ops are the logical ones.

use latite_ir::{Binary, DType, Dim, Node, Op, Symbol, Unary, Value};

use crate::rewrite::{Rewriter, Rule, both_orders, operands_of};

/// No logical op survives these.
pub const REQUIRED: &[Rule] = &[Rule("logical-to-bitwise", logical_to_bitwise)];

pub const RULES: &[Rule] = &[
    Rule("bool-identity", bool_identity),
    Rule("negated-comparison", negated_comparison),
    Rule("compare-bool", compare_bool),
    Rule("compare-by-range", compare_by_range),
    Rule("select-identity", select_identity),
];

/// 2 | 1 is 3, which is no bool: other dtypes compare with zero first.
fn logical_to_bitwise(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let bitwise = match node.op {
        Op::Unary(Unary::LogicalNot) => Op::Unary(Unary::BitNot),
        Op::Binary(Binary::LogicalAnd) => Op::Binary(Binary::BitAnd),
        Op::Binary(Binary::LogicalOr) => Op::Binary(Binary::BitOr),
        Op::Binary(Binary::LogicalXor) => Op::Binary(Binary::BitXor),
        _ => return None,
    };
    let truth = |&x: &Value| if rw.dtype(x) == DType::Bool { Some(x) } else { rw.scalar_op(Binary::Ne, x, 0) };
    let truths = node.inputs.iter().map(truth).collect::<Option<Vec<_>>>()?;
    rw.add(bitwise, &truths)
}

fn bool_identity(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (&Op::Binary(op @ (Binary::BitAnd | Binary::BitOr)), DType::Bool) = (&node.op, node.ty.dtype) else {
        return None;
    };
    let kept = both_orders(operands_of(node, &node.op)?).into_iter().find_map(|[x, other]| match rw.number(other) {
        Some(truth) if (truth != 0.0) == (op == Binary::BitAnd) => Some(x),
        Some(_) => Some(other),
        None => (x == other).then_some(x),
    })?;
    rw.expand(kept, &node.ty.shape)
}

fn negated_comparison(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let [x] = operands_of(node, &Op::Unary(Unary::BitNot))?;
    let Op::Binary(op) = *rw.op(x) else { return None };
    let [a, b] = rw.as_binary(op, x)?;
    let opposite = match op {
        Binary::Eq => Binary::Ne,
        Binary::Ne => Binary::Eq,
        // NaN is neither less nor not less.
        _ if rw.dtype(a).is_float() => return None,
        Binary::Lt => Binary::Ge,
        Binary::Le => Binary::Gt,
        Binary::Gt => Binary::Le,
        Binary::Ge => Binary::Lt,
        _ => return None,
    };
    let comparison = rw.node(x).origin.clone();
    rw.with_origin(&comparison, |rw| rw.binary(opposite, a, b))
}

/// A bool, or a number made from one, compared with a scalar.
fn compare_bool(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (Op::Binary(op @ (Binary::Eq | Binary::Ne)), &[x, scalar]) = (&node.op, &node.inputs[..]) else { return None };
    let (truth, number) = (rw.as_widening(x).unwrap_or(x), rw.number(scalar)?);
    if rw.dtype(truth) != DType::Bool || number != 0.0 && number != 1.0 {
        return None;
    }
    if (*op == Binary::Eq) == (number == 1.0) { Some(truth) } else { rw.unary(Unary::BitNot, truth) }
}

/// A comparison of positions that always comes out one way, such as `arange(n) >= 0`.
fn compare_by_range(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (&Op::Binary(op), &[a, b]) = (&node.op, &node.inputs[..]) else { return None };
    if !op.is_comparison() || !rw.facts(a).from_indices || !rw.facts(b).from_indices {
        return None;
    }
    let any_element = |x: Value, name: &str| rw.element(x, &Symbol::index(name, &rw.ty(x).elements()).into());
    let gap: Dim = any_element(a, "#a")? - any_element(b, "#b")?;
    let (below, above) = (gap.is_at_most(&(-1).into()), (&gap - 1).is_non_negative());
    let (at_most, at_least) = (gap.is_at_most(&0.into()), gap.is_non_negative());
    let (always, never) = match op {
        Binary::Lt => (below, at_least),
        Binary::Le => (at_most, above),
        Binary::Gt => (above, at_most),
        Binary::Ge => (at_least, below),
        Binary::Eq => (gap.is(0), below || above),
        _ => (below || above, gap.is(0)),
    };
    (always || never).then(|| rw.full(DType::Bool, &node.ty.shape, always))?
}

fn select_identity(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let [condition, if_true, if_false] = operands_of(node, &Op::Select)?;
    if let Some(opposite) = rw.as_unary(Unary::BitNot, condition) {
        return rw.select(opposite, if_false, if_true);
    }
    let kept = match (rw.number(condition), rw.number(if_true), rw.number(if_false)) {
        (Some(truth), ..) => [if_false, if_true][usize::from(truth != 0.0)],
        _ if if_true == if_false => if_true,
        (_, Some(1.0), Some(0.0)) if node.ty.dtype == DType::Bool => condition,
        (_, Some(0.0), Some(1.0)) if node.ty.dtype == DType::Bool => rw.unary(Unary::BitNot, condition)?,
        _ => return None,
    };
    rw.expand(kept, &node.ty.shape)
}
