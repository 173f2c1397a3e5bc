//! Elementwise arithmetic, with type promotion.

use latite_ir::{Binary, Builder, DType, Result, Unary, Value};

use super::promote::{arithmetic, common_float, common_type, promoted};
use super::{Arg, Args, Number, Row, one};
use crate::compose::{activation, formula, math};

pub(super) const OPS: &[Row] = &[
    one("add", |b, a| scaled_sum(b, a, Binary::Add, a.at(0), a.at(1))),
    one("sub subtract", |b, a| scaled_sum(b, a, Binary::Sub, a.at(0), a.at(1))),
    one("rsub", |b, a| scaled_sum(b, a, Binary::Sub, a.at(1), a.at(0))),
    one("mul multiply", |b, a| binary(b, a, Binary::Mul)),
    one("div divide true_divide", divide),
    one("floor_divide", |b, a| binary(b, a, Binary::FloorDiv)),
    one("remainder", |b, a| binary(b, a, Binary::Mod)),
    one("fmod", |b, a| binary(b, a, Binary::Rem)),
    one("pow", |b, a| common_type(b, a, &[a.at(0), a.at(1)]).and_then(|dtype| power(b, a, dtype))),
    one("float_power", |b, a| power(b, a, DType::F64)),
    one("square", |b, a| a.first().cast(b, a.result_dtype()?).and_then(|x| b.times(x, x))),
    one("neg negative", |b, a| b.unary(Unary::Neg, a.input()?)).by_parts(),
    one("abs absolute", |b, a| b.unary(Unary::Abs, a.input()?)),
    one("sign sgn", |b, a| if b.dtype(a.input()?) == DType::Bool { a.input() } else { math::sign(b, a.input()?) }),
    one("minimum", |b, a| extreme(b, a, Binary::Min)),
    one("maximum", |b, a| extreme(b, a, Binary::Max)),
    one("fmin", |b, a| extreme_number(b, a, Binary::Min)),
    one("fmax", |b, a| extreme_number(b, a, Binary::Max)),
    one("clamp clip clamp_min clamp_max", clamp),
    one("addcmul", |b, a| add_combined(b, a, Binary::Mul)),
    one("addcdiv", |b, a| add_combined(b, a, Binary::Div)),
    one("lerp", lerp),
    one("floor", |b, a| rounded(b, a, Unary::Floor)),
    one("ceil", |b, a| rounded(b, a, Unary::Ceil)),
    one("trunc fix", |b, a| rounded(b, a, Unary::Trunc)),
    one("round", round),
    one("frac", |b, a| formula(b, [a.input()?], |[x]| x - x.trunc())),
    one("nan_to_num", nan_to_num),
];

fn binary(b: &mut Builder, a: &Args, op: Binary) -> Result<Value> {
    let operands = [a.at(0), a.at(1)];
    let dtype = common_type(b, a, &operands)?;
    arithmetic(b, operands, dtype, |b, [x, y]| b.binary(op, x, y))
}

fn scaled_sum(b: &mut Builder, a: &Args, op: Binary, x: &Arg, y: &Arg) -> Result<Value> {
    let dtype = common_type(b, a, &[x, y])?;
    match a.get("alpha") {
        alpha @ Arg::Number(number) if number.literal() != Some(1.0) => {
            arithmetic(b, [x, y, alpha], dtype, |b, [x, y, alpha]| b.times(y, alpha).and_then(|y| b.binary(op, x, y)))
        }
        _ => arithmetic(b, [x, y], dtype, |b, [x, y]| b.binary(op, x, y)),
    }
}

fn divide(b: &mut Builder, a: &Args) -> Result<Value> {
    let operands = [a.at(0), a.at(1)];
    match a.choice("rounding_mode", &[("", None), ("trunc", Some(Binary::Div)), ("floor", Some(Binary::FloorDiv))])? {
        None => {
            common_float(b, a, &operands).and_then(|dtype| arithmetic(b, operands, dtype, |b, [x, y]| b.divide(x, y)))
        }
        Some(Binary::Div) => binary(b, a, Binary::Div).and_then(|quotient| round_floats(b, quotient, Unary::Trunc)),
        Some(op) => binary(b, a, op),
    }
}

/// PyTorch has these shortcuts too, and they differ from `pow` at -inf and -0.
fn power(b: &mut Builder, a: &Args, dtype: DType) -> Result<Value> {
    let exponent = a.at(1).number().and_then(Number::literal).filter(|_| dtype.is_float());
    let base = a.first().cast(b, dtype)?;
    match exponent {
        Some(1.0) => Ok(base),
        Some(2.0) => b.times(base, base),
        Some(3.0) => formula(b, [base], |[x]| x * x * x),
        Some(0.5) => b.unary(Unary::Sqrt, base),
        Some(-0.5) => b.unary(Unary::Rsqrt, base),
        Some(-1.0) => math::reciprocal(b, base),
        Some(-2.0) => formula(b, [base], |[x]| 1.0 / (x * x)),
        _ => arithmetic(b, [a.at(0), a.at(1)], dtype, |b, [x, y]| b.binary(Binary::Pow, x, y)),
    }
}

pub fn extreme(b: &mut Builder, a: &Args, op: Binary) -> Result<Value> {
    promoted(b, a, [a.at(0), a.at(1)]).and_then(|[x, y]| b.binary(op, x, y))
}

/// The minimum or maximum in which NaN loses.
fn extreme_number(b: &mut Builder, a: &Args, op: Binary) -> Result<Value> {
    let operands = promoted(b, a, [a.at(0), a.at(1)])?;
    formula(b, operands, |[x, y]| x.binary(op, y).unless(x.is_nan(), y).unless(y.is_nan(), x))
}

fn clamp(b: &mut Builder, a: &Args) -> Result<Value> {
    let dtype = common_type(b, a, &[a.first(), a.get("min"), a.get("max")])?;
    let x = a.first().cast(b, dtype)?;
    let mut bound = |name| a.has(name).then(|| a.get(name).cast(b, dtype)).transpose();
    let (least, most) = (bound("min")?, bound("max")?);
    activation::clamp(b, x, least, most)
}

/// `self + value * tensor1 op tensor2`.
fn add_combined(b: &mut Builder, a: &Args, op: Binary) -> Result<Value> {
    let unit = Arg::Number(1.into());
    let operands = [a.at(0), a.at(1), a.at(2), if a.has("value") { a.get("value") } else { &unit }];
    let dtype = common_type(b, a, &operands[..3])?;
    arithmetic(b, operands, dtype, |b, all| formula(b, all, |[x, y, z, value]| x + (value * y).binary(op, z)))
}

fn lerp(b: &mut Builder, a: &Args) -> Result<Value> {
    // Measured from the nearer end, so that weights of 0 and 1 give the ends exactly.
    arithmetic(b, [a.at(0), a.at(1), a.at(2)], b.dtype(a.input()?), |b, operands| {
        formula(b, operands, |[x, y, w]| (x + w * (y - x)).when(w.abs().lt(0.5), y - (y - x) * (1.0 - w)))
    })
}

fn rounded(b: &mut Builder, a: &Args, op: Unary) -> Result<Value> {
    round_floats(b, a.input()?, op)
}

fn round_floats(b: &mut Builder, x: Value, op: Unary) -> Result<Value> {
    if b.dtype(x).is_float() { b.unary(op, x) } else { Ok(x) }
}

fn round(b: &mut Builder, a: &Args) -> Result<Value> {
    let decimals = a.float_or("decimals", 0.0)?;
    let unit = 10f64.powf(decimals.abs());
    match decimals {
        0.0 => rounded(b, a, Unary::Round),
        ..0.0 => formula(b, [a.input()?], |[x]| (x / unit).round() * unit),
        _ => formula(b, [a.input()?], |[x]| (x * unit).round() / unit),
    }
}

pub fn greatest_float(dtype: DType) -> Option<f64> {
    match dtype {
        DType::F16 => Some(65504.0),
        DType::BF16 => Some(f32::from_bits(0x7f7f_0000).into()),
        DType::F32 => Some(f32::MAX.into()),
        DType::F64 => Some(f64::MAX),
        _ => None,
    }
}

fn nan_to_num(b: &mut Builder, a: &Args) -> Result<Value> {
    let Some(greatest) = greatest_float(b.dtype(a.input()?)) else { return a.input() };
    let (nan, above, below) =
        (a.float_or("nan", 0.0)?, a.float_or("posinf", greatest)?, a.float_or("neginf", -greatest)?);
    formula(b, [a.input()?], |[x]| {
        x.unless(x.is_nan(), nan).unless(x.eq(f64::INFINITY), above).unless(x.eq(f64::NEG_INFINITY), below)
    })
}
