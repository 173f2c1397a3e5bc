//! Functions of real numbers. Integers and bools become floats first.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_E, PI};

use latite_ir::{Binary, Builder, Result, Unary, Value};

use super::promote::floats;
use super::{Args, Row, one};
use crate::compose::{Term, formula, math};

pub(super) const OPS: &[Row] = &[
    one("sqrt rsqrt exp expm1 log log1p sin cos tanh sigmoid erf", |b, a| primitive(b, a, a.op)),
    one("special_expm1 special_log1p special_erf", |b, a| primitive(b, a, &a.op["special_".len()..])),
    one("special_expit", |b, a| primitive(b, a, "sigmoid")),
    one("reciprocal", |b, a| unary(b, a, math::reciprocal)),
    one("tan", |b, a| unary(b, a, math::tan)),
    one("asin arcsin", |b, a| unary(b, a, math::asin)),
    one("acos arccos", |b, a| unary(b, a, math::acos)),
    one("atan arctan", |b, a| unary(b, a, math::atan)),
    one("sinh", |b, a| unary(b, a, math::sinh)),
    one("cosh", |b, a| unary(b, a, math::cosh)),
    one("asinh arcsinh", |b, a| unary(b, a, math::asinh)),
    one("acosh arccosh", |b, a| unary(b, a, math::acosh)),
    one("atanh arctanh", |b, a| unary(b, a, math::atanh)),
    one("erfc special_erfc", |b, a| unary(b, a, math::erfc)),
    one("erfinv special_erfinv", |b, a| unary(b, a, math::erfinv)),
    one("lgamma special_gammaln", |b, a| unary(b, a, math::lgamma)),
    one("special_ndtr", |b, a| of(b, a, |[x]| (x * -FRAC_1_SQRT_2).then(math::erfc) * 0.5)),
    one("special_entr", |b, a| {
        of(b, a, |[x]| (-x * x.log()).unless(x.eq(0.0), 0.0).unless(x.lt(0.0), f64::NEG_INFINITY))
    }),
    one("exp2 special_exp2", |b, a| of(b, a, |[x]| x.power_of(2.0))),
    one("log2", |b, a| of(b, a, |[x]| exact_log(x, 2.0, LOG2_E))),
    one("log10", |b, a| of(b, a, |[x]| exact_log(x, 10.0, LOG10_E))),
    one("sinc special_sinc", |b, a| of(b, a, |[x]| ((x * PI).sin() / (x * PI)).unless(x.eq(0.0), 1.0))),
    one("deg2rad", |b, a| of(b, a, |[x]| x * (PI / 180.0))),
    one("rad2deg", |b, a| of(b, a, |[x]| x * (180.0 / PI))),
    one("logit special_logit", logit),
    one("atan2 arctan2", |b, a| floats(b, a).and_then(|[y, x]| b.binary(Binary::Atan2, y, x))),
    one("hypot", |b, a| floats(b, a).and_then(|[x, y]| math::hypot(b, x, y))),
    one("copysign", |b, a| floats(b, a).and_then(|[x, y]| math::copy_sign(b, x, y))),
    one("logaddexp", |b, a| floats(b, a).and_then(|[x, y]| math::log_add_exp(b, x, y))),
    one("logaddexp2", |b, a| {
        of(b, a, |[x, y]| x.max(y) + (-(x - y).abs() * LN_2).unless(x.eq(y), 0.0).exp().log1p() * LOG2_E)
    }),
    one("ldexp", |b, a| of(b, a, |[x, y]| x * y.power_of(2.0))),
    one("xlogy special_xlogy", |b, a| of(b, a, |[x, y]| (x * y.log()).unless(x.eq(0.0) & !y.is_nan(), 0.0))),
    one("special_xlog1py", |b, a| of(b, a, |[x, y]| (x * y.log1p()).unless(x.eq(0.0) & !y.is_nan(), 0.0))),
];

fn primitive(b: &mut Builder, a: &Args, name: &str) -> Result<Value> {
    let op = Unary::from_name(name).ok_or_else(|| super::args::invalid(name, "is not a primitive"))?;
    floats(b, a).and_then(|[x]| b.unary(op, x))
}

fn unary(b: &mut Builder, a: &Args, compose: fn(&mut Builder, Value) -> Result<Value>) -> Result<Value> {
    floats(b, a).and_then(|[x]| compose(b, x))
}

pub fn of<const N: usize>(
    b: &mut Builder,
    a: &Args,
    expression: impl for<'s> FnOnce([Term<'s>; N]) -> Term<'s>,
) -> Result<Value> {
    floats(b, a).and_then(|operands| formula(b, operands, expression))
}

/// Exact at the powers of the base, since models round such logarithms down to pick a bucket or a level.
fn exact_log(x: Term<'_>, base: f64, per_nat: f64) -> Term<'_> {
    const ROUNDING: f64 = 2e-7;
    let log = x.log() * per_nat;
    let tolerance = if x.dtype() == latite_ir::DType::F64 { f64::EPSILON } else { ROUNDING };
    let whole = log.round();
    log.unless(whole.ne(0.0) & (whole.power_of(base) / x - 1.0).abs().le(whole.abs() * tolerance), whole)
}

fn logit(b: &mut Builder, a: &Args) -> Result<Value> {
    let margin = a.optional_float("eps")?.filter(|&margin| margin >= 0.0);
    of(b, a, |[x]| {
        let x = margin.map_or(x, |margin| x.clamp(margin, 1.0 - margin));
        (x / (1.0 - x)).log()
    })
}
