//! Logical and bitwise ops, and comparisons.

use latite_ir::{self as ir, Builder, Op, Value};

use super::Import::{Binary, Map, One, Unary};
use super::{Node, Table};
use crate::compose::{formula, math};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("And", Binary(ir::Binary::LogicalAnd)),
    ("Or", Binary(ir::Binary::LogicalOr)),
    ("Xor", Binary(ir::Binary::LogicalXor)),
    ("Not", Unary(ir::Unary::LogicalNot)),
    ("BitwiseAnd", Binary(ir::Binary::BitAnd)),
    ("BitwiseOr", Binary(ir::Binary::BitOr)),
    ("BitwiseXor", Binary(ir::Binary::BitXor)),
    ("BitwiseNot", Unary(ir::Unary::BitNot)),
    ("BitShift", One(bit_shift)),
    ("Equal", Binary(ir::Binary::Eq)),
    ("Greater", Binary(ir::Binary::Gt)),
    ("GreaterOrEqual", Binary(ir::Binary::Ge)),
    ("Less", Binary(ir::Binary::Lt)),
    ("LessOrEqual", Binary(ir::Binary::Le)),
    ("Where", One(select)),
    ("IsNaN", Map(math::is_nan)),
    ("IsInf", One(is_inf)),
];

fn select(b: &mut Builder, n: &Node) -> Result<Value> {
    let (condition, mut otherwise) = (n.input(0)?, n.input(2)?);
    if let Some([y, x]) = spelled_atan2(b, condition, otherwise) {
        otherwise = formula(b, [y, x, otherwise], |[y, x, angle]| angle.unless(y.eq(0.0) & x.eq(0.0), 0.0))?;
    }
    Ok(b.select(condition, n.input(1)?, otherwise)?)
}

/// ONNX has no `atan2`, so exporters write `Where(x < 0, ..., Atan(y / x))`, which is NaN at the origin. An empty bin of a
/// spectrum lands there or not by its last rounding, and one NaN phase spoils a whole sound.
fn spelled_atan2(b: &Builder, condition: Value, angle: Value) -> Option<[Value; 2]> {
    let operands = |value: Value, op| match b.node(value).inputs[..] {
        [first, second] if *b.op(value) == Op::Binary(op) => Some([first, second]),
        _ => None,
    };
    let is =
        |value, number| b.constant_of(value).and_then(|it| it.uniform_value()).is_some_and(|it| it.to_f64() == number);
    let ([tested, zero], [slope, one]) = (operands(condition, ir::Binary::Lt)?, operands(angle, ir::Binary::Atan2)?);
    operands(slope, ir::Binary::Div).filter(|&[_, x]| x == tested && is(zero, 0.0) && is(one, 1.0))
}

fn bit_shift(b: &mut Builder, n: &Node) -> Result<Value> {
    n.text("direction").ok_or_else(|| Error::malformed("`direction` must be given"))?;
    let op = n.choice("direction", &[("LEFT", ir::Binary::ShiftLeft), ("RIGHT", ir::Binary::ShiftRight)])?;
    Ok(b.binary(op, n.input(0)?, n.input(1)?)?)
}

fn is_inf(b: &mut Builder, n: &Node) -> Result<Value> {
    let [negative, positive] = ["detect_negative", "detect_positive"].map(|name| n.int(name) != Some(0));
    Ok(math::is_inf(b, n.input(0)?, negative, positive)?)
}
