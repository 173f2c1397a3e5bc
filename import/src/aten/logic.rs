//! Comparisons, logical and bitwise ops, selection, and assertions.

use latite_ir::{Binary, Builder, Combine, DType, Dim, Result, Unary, Value};

use super::args::invalid;
use super::promote::promoted;
use super::{Args, Row, many, one};
use crate::compose::index::nonzero_indices;
use crate::compose::reduce::reduce;
use crate::compose::{flatten, formula, math};

pub(super) const OPS: &[Row] = &[
    one("eq", |b, a| binary(b, a, Binary::Eq)),
    one("ne not_equal", |b, a| binary(b, a, Binary::Ne)),
    one("lt less", |b, a| binary(b, a, Binary::Lt)),
    one("le less_equal", |b, a| binary(b, a, Binary::Le)),
    one("gt greater", |b, a| binary(b, a, Binary::Gt)),
    one("ge greater_equal", |b, a| binary(b, a, Binary::Ge)),
    one("logical_and", |b, a| b.binary(Binary::LogicalAnd, a.input()?, a.tensor("other")?)),
    one("logical_or", |b, a| b.binary(Binary::LogicalOr, a.input()?, a.tensor("other")?)),
    one("logical_xor", |b, a| b.binary(Binary::LogicalXor, a.input()?, a.tensor("other")?)),
    one("logical_not", |b, a| b.unary(Unary::LogicalNot, a.input()?)),
    one("bitwise_and __and__", |b, a| binary(b, a, Binary::BitAnd)),
    one("bitwise_or __or__", |b, a| binary(b, a, Binary::BitOr)),
    one("bitwise_xor __xor__", |b, a| binary(b, a, Binary::BitXor)),
    one("bitwise_not", |b, a| b.unary(Unary::BitNot, a.input()?)),
    one("bitwise_left_shift __lshift__", |b, a| binary(b, a, Binary::ShiftLeft)),
    one("bitwise_right_shift __rshift__", |b, a| binary(b, a, Binary::ShiftRight)),
    many("where", select),
    one("masked_fill", masked_fill),
    one("isnan", |b, a| math::is_nan(b, a.input()?)),
    one("isinf", |b, a| math::is_inf(b, a.input()?, true, true)),
    one("isposinf", |b, a| math::is_inf(b, a.input()?, false, true)),
    one("isneginf", |b, a| math::is_inf(b, a.input()?, true, false)),
    one("isfinite", |b, a| is_finite(b, a.input()?)),
    one("signbit", |b, a| math::sign_bit(b, a.input()?)),
    one("isclose", is_close),
    one("isin", is_in),
    one("heaviside", |b, a| {
        formula(b, [a.input()?, a.tensor("values")?], |[x, at_zero]| {
            x.gt(0.0).cast(x.dtype()).unless(x.eq(0.0), at_zero)
        })
    }),
    many("_assert_scalar", assert),
    many("sym_constrain_range sym_constrain_range_for_size", constrain),
];

fn binary(b: &mut Builder, a: &Args, op: Binary) -> Result<Value> {
    promoted(b, a, [a.at(0), a.at(1)]).and_then(|[x, y]| b.binary(op, x, y))
}

fn select(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let condition = b.cast(a.input()?, DType::Bool)?;
    if !a.has("other") {
        return nonzero_indices(b, condition);
    }
    let [if_true, if_false] = promoted(b, a, [a.at(1), a.at(2)])?;
    Ok(vec![b.select(condition, if_true, if_false)?])
}

fn masked_fill(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, mask) = (a.input()?, b.cast(a.tensor("mask")?, DType::Bool)?);
    a.get("value").cast(b, b.dtype(x)).and_then(|value| b.select(mask, value, x))
}

fn is_finite(b: &mut Builder, x: Value) -> Result<Value> {
    if b.dtype(x).is_float() { formula(b, [x], |[x]| x.abs().lt(f64::INFINITY)) } else { b.binary(Binary::Eq, x, x) }
}

fn is_close(b: &mut Builder, a: &Args) -> Result<Value> {
    let (relative, absolute, nan_is_equal) =
        (a.float_or("rtol", 1e-5)?, a.float_or("atol", 1e-8)?, a.flag("equal_nan", false)?);
    let operands = super::promote::floats(b, a)?;
    formula(b, operands, |[x, y]| {
        let gap = (x - y).abs();
        let close = x.eq(y) | (gap.then(is_finite) & gap.le(y.abs() * relative + absolute));
        if nan_is_equal { close | (x.is_nan() & y.is_nan()) } else { close }
    })
}

fn is_in(b: &mut Builder, a: &Args) -> Result<Value> {
    let [x, set] = promoted(b, a, [a.at(0), a.at(1)])?;
    let axis = b.rank(x);
    let (x, set) = (b.unsqueeze(x, axis)?, flatten(b, set)?);
    let found = b.binary(Binary::Eq, x, set).and_then(|same| reduce(b, same, Combine::Max, &[axis]))?;
    let found = b.squeeze(found, &[axis])?;
    if a.flag("invert", false)? { b.unary(Unary::BitNot, found) } else { Ok(found) }
}

fn assert(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let holds = a.first().number().and_then(|holds| holds.size()).ok_or_else(|| invalid("self", "must be a bool"))?;
    b.guard(holds.abs().minimum(&1.into()) - 1, a.text_or("assert_msg", "an assertion of the model must hold")?)?;
    Ok(Vec::new())
}

fn constrain(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let size = a.size("size")?;
    let least = a.optional_size("min")?.or(a.op.ends_with("size").then(Dim::default));
    let room = [least.map(|least| &size - least), a.optional_size("max")?.map(|most| most - &size)];
    for room in room.into_iter().flatten() {
        b.guard(room.minimum(&0.into()), format!("{room} must not be negative"))?;
    }
    Ok(Vec::new())
}
