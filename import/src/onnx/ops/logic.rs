//! Logical and bitwise ops, and comparisons.

use latite_ir::{self as ir, Builder, Value};

use super::Import::{Binary, Map, One, Unary};
use super::{Node, Table};
use crate::compose::math;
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
    ("Where", One(|b, n| Ok(b.select(n.input(0)?, n.input(1)?, n.input(2)?)?))),
    ("IsNaN", Map(math::is_nan)),
    ("IsInf", One(is_inf)),
];

fn bit_shift(b: &mut Builder, n: &Node) -> Result<Value> {
    n.text("direction").ok_or_else(|| Error::malformed("`direction` must be given"))?;
    let op = n.choice("direction", &[("LEFT", ir::Binary::ShiftLeft), ("RIGHT", ir::Binary::ShiftRight)])?;
    Ok(b.binary(op, n.input(0)?, n.input(1)?)?)
}

fn is_inf(b: &mut Builder, n: &Node) -> Result<Value> {
    let [negative, positive] = ["detect_negative", "detect_positive"].map(|name| n.int(name) != Some(0));
    Ok(math::is_inf(b, n.input(0)?, negative, positive)?)
}
