//! Elementwise arithmetic, and casts.

use latite_ir::{self as ir, Builder, DType, Op, Value};

use super::Import::{Binary, Map, One, Unary};
use super::{Node, Table};
use crate::compose::{activation, formula, math, widen};
use crate::onnx::element::Element;
use crate::{Error, Result};

pub const OPS: Table = &[
    ("Add", Binary(ir::Binary::Add)),
    ("Sub", Binary(ir::Binary::Sub)),
    ("Mul", Binary(ir::Binary::Mul)),
    ("Div", Binary(ir::Binary::Div)),
    ("Mod", One(modulo)),
    ("Pow", One(pow)),
    ("Min", One(|b, n| fold(b, n, ir::Binary::Min))),
    ("Max", One(|b, n| fold(b, n, ir::Binary::Max))),
    ("Sum", One(|b, n| fold(b, n, ir::Binary::Add))),
    ("Mean", One(mean)),
    ("Clip", One(clip)),
    ("Abs", Unary(ir::Unary::Abs)),
    ("Neg", Unary(ir::Unary::Neg)),
    ("Floor", Unary(ir::Unary::Floor)),
    ("Ceil", Unary(ir::Unary::Ceil)),
    ("Round", Unary(ir::Unary::Round)),
    ("Sqrt", Unary(ir::Unary::Sqrt)),
    ("Exp", Unary(ir::Unary::Exp)),
    ("Expm1", Unary(ir::Unary::Expm1)),
    ("Log", Unary(ir::Unary::Log)),
    ("Log1p", Unary(ir::Unary::Log1p)),
    ("Sin", Unary(ir::Unary::Sin)),
    ("Cos", Unary(ir::Unary::Cos)),
    ("Tanh", Unary(ir::Unary::Tanh)),
    ("Erf", Unary(ir::Unary::Erf)),
    ("Reciprocal", Map(math::reciprocal)),
    ("Sign", Map(|b, x| formula(b, [x], |[x]| x.then(math::sign).unless(x.is_nan(), x)))),
    ("Tan", Map(math::tan)),
    ("Asin", Map(math::asin)),
    ("Acos", Map(math::acos)),
    ("Atan", Map(math::atan)),
    ("Sinh", Map(math::sinh)),
    ("Cosh", Map(math::cosh)),
    ("Asinh", Map(math::asinh)),
    ("Acosh", Map(math::acosh)),
    ("Atanh", Map(math::atanh)),
    ("Cast", One(|b, n| Ok(b.cast(n.input(0)?, target(n)?)?))),
    ("CastLike", One(cast_like)),
    ("BitCast", One(bit_cast)),
];

fn modulo(b: &mut Builder, n: &Node) -> Result<Value> {
    Ok(b.binary(if n.flag("fmod") { ir::Binary::Rem } else { ir::Binary::Mod }, n.input(0)?, n.input(1)?)?)
}

/// The result has the base's type, whatever the exponent's is.
fn pow(b: &mut Builder, n: &Node) -> Result<Value> {
    let (base, exponent) = (n.input(0)?, n.input(1)?);
    let dtype = b.dtype(base);
    let literal = b.constant_of(exponent).and_then(|tensor| tensor.uniform_value()).map(|value| value.to_f64());
    let whole = literal.is_some_and(|value| value.fract() == 0.0 && (0.0..64.0).contains(&value));
    let common = match b.dtype(exponent) {
        other if other == dtype => dtype,
        _ if dtype.is_float() => crate::compose::compute_type(dtype),
        other if other.is_float() && !whole => DType::F64,
        _ => DType::I64,
    };
    let (base, exponent) = (b.cast(base, common)?, b.cast(exponent, common)?);
    let power = b.binary(ir::Binary::Pow, base, exponent)?;
    Ok(b.cast(power, dtype)?)
}

fn fold(b: &mut Builder, n: &Node, op: ir::Binary) -> Result<Value> {
    Ok(n.inputs()?[1..].iter().try_fold(n.input(0)?, |total, &x| b.binary(op, total, x))?)
}

fn mean(b: &mut Builder, n: &Node) -> Result<Value> {
    let parts = n.inputs()?.into_iter().map(|x| widen(b, x)).collect::<Result<Vec<_>, _>>()?;
    let total = parts[1..].iter().try_fold(parts[0], |total, &x| b.plus(total, x))?;
    let mean = b.binary_scalar(ir::Binary::Div, total, parts.len() as f64)?;
    Ok(b.cast(mean, b.dtype(n.input(0)?))?)
}

fn clip(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let mut bound = |name: &str, index: usize| match n.attribute(name) {
        Some(_) => Ok(Some(b.scalar(b.dtype(x), n.float(name, 0.0)))),
        None => n.optional(index)?.map(|bound| b.reshape(bound, &[]).map_err(Error::from)).transpose(),
    };
    let (least, most) = (bound("min", 1)?, bound("max", 2)?);
    Ok(activation::clamp(b, x, least, most)?)
}

fn target(n: &Node) -> Result<DType> {
    n.dtype("to")?.ok_or_else(|| Error::malformed("`to` must name a type"))
}

fn cast_like(b: &mut Builder, n: &Node) -> Result<Value> {
    match n.element(b, n.input(1)?) {
        Element::Plain(dtype) => Ok(b.cast(n.input(0)?, dtype)?),
        _ => Err(Error::unsupported("casts to float8 and sub-byte types are not supported")),
    }
}

fn bit_cast(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, to) = (n.input(0)?, target(n)?);
    let Element::Plain(from) = n.element(b, x) else {
        return Err(Error::unsupported("the bits of float8 and sub-byte types are not kept"));
    };
    // A bool is the byte 0 or 1.
    let by_value = from == to || from.size() == to.size() && [from, to].contains(&DType::Bool);
    Ok(if by_value { b.cast(x, to)? } else { b.add(Op::Bitcast(to), &[x])? })
}
