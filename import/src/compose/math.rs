//! Functions of real numbers that are not primitives, in forms that neither cancel nor overflow early.

use std::f64::consts::{LN_2, PI};

use latite_ir::{Builder, DType, Result, Value};

use super::formula;

/// From here on, `x * x + 1` is `x * x` in every float type.
const SQUARE_HIDES_ONE: f64 = 1e9;

pub fn reciprocal(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| 1.0 / x)
}

/// -1, 0 or 1, for any number. NaN gives 0.
pub fn sign(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| x.gt(0.0).cast(x.dtype()) - x.lt(0.0).cast(x.dtype()))
}

/// True for negative numbers and -0.
pub fn sign_bit(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| match x.dtype() {
        DType::F32 => x.then(|b, x| b.add(latite_ir::Op::Bitcast(DType::I32), &[x])).lt(0.0),
        DType::F64 => x.then(|b, x| b.add(latite_ir::Op::Bitcast(DType::I64), &[x])).lt(0.0),
        _ => x.lt(0.0),
    })
}

pub fn copy_sign(b: &mut Builder, magnitude: Value, sign: Value) -> Result<Value> {
    formula(b, [magnitude, sign], |[x, sign]| x.abs().unless(sign.then(sign_bit), -x.abs()))
}

pub fn is_nan(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| x.is_nan())
}

/// Whether `x` is an infinity of one of the chosen signs. Takes any type.
pub fn is_inf(b: &mut Builder, x: Value, negative: bool, positive: bool) -> Result<Value> {
    match (b.dtype(x).is_float(), negative, positive) {
        (true, true, true) => formula(b, [x], |[x]| x.abs().eq(f64::INFINITY)),
        (true, true, false) => formula(b, [x], |[x]| x.eq(f64::NEG_INFINITY)),
        (true, false, true) => formula(b, [x], |[x]| x.eq(f64::INFINITY)),
        _ => {
            let shape = b.shape(x).to_vec();
            b.full(DType::Bool, &shape, false)
        }
    }
}

pub fn tan(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| x.sin() / x.cos())
}

pub fn asin(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| x.atan2(((1.0 - x) * (1.0 + x)).sqrt()))
}

pub fn acos(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| ((1.0 - x) * (1.0 + x)).sqrt().atan2(x))
}

pub fn atan(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| x.atan2(1.0))
}

pub fn sinh(b: &mut Builder, x: Value) -> Result<Value> {
    // 2 sinh(x/2) cosh(x/2), which is finite for as long as the result is.
    formula(b, [x], |[x]| {
        let grown = (x.abs() * 0.5).expm1();
        let size = (grown + grown / (grown + 1.0)) * 0.5 * (grown + 1.0 + 1.0 / (grown + 1.0));
        let size = size.unless(grown.eq(f64::INFINITY), grown);
        size.unless(x.lt(0.0), -size)
    })
}

pub fn cosh(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| {
        let root = (x.abs() * 0.5).exp();
        root * (root * 0.5) + (-x.abs()).exp() * 0.5
    })
}

pub fn asinh(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| {
        let a = x.abs();
        let size = (a + a * a / ((a * a + 1.0).sqrt() + 1.0)).log1p().unless(a.gt(SQUARE_HIDES_ONE), a.log() + LN_2);
        size.unless(x.lt(0.0), -size)
    })
}

pub fn acosh(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| {
        let above = x - 1.0;
        let near = (above + (above * (x + 1.0)).sqrt()).log1p();
        near.unless(x.gt(SQUARE_HIDES_ONE), x.log() + LN_2).unless(x.lt(1.0), f64::NAN)
    })
}

pub fn atanh(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| (x.log1p() - (-x).log1p()) * 0.5)
}

/// `1 - erf(x)`, which stays accurate where it is tiny.
pub fn erfc(b: &mut Builder, x: Value) -> Result<Value> {
    const TERMS: u32 = 24;
    formula(b, [x], |[x]| {
        // Laplace's continued fraction, which from 1.5 on has converged to f32 precision.
        let fraction = (1..=TERMS).rev().fold(x, |tail, k| x + f64::from(k) * 0.5 / tail);
        ((-x.square()).exp() / (fraction * PI.sqrt())).when(x.gt(1.5), 1.0 - x.erf())
    })
}

/// The inverse of `erf`, by Newton's method from Winitzki's estimate.
pub fn erfinv(b: &mut Builder, x: Value) -> Result<Value> {
    const FIT: f64 = 0.147;
    formula(b, [x], |[x]| {
        let a = x.abs();
        let log = (-a).log1p() + a.log1p();
        let middle = log * 0.5 + 2.0 / (PI * FIT);
        let mut y = (-log / FIT / ((middle.square() - log / FIT).sqrt() + middle)).max(0.0).sqrt();
        for _ in 0..3 {
            let excess = (y.erf() - a).unless(a.gt(0.5), (1.0 - a) - y.then(erfc));
            y = y - excess * y.square().exp() * (PI.sqrt() / 2.0);
        }
        let y = y.unless(a.eq(1.0), f64::INFINITY);
        y.unless(x.lt(0.0), -y)
    })
}

/// The logarithm of the gamma function's magnitude, by Stirling's series.
pub fn lgamma(b: &mut Builder, x: Value) -> Result<Value> {
    const SHIFT: u32 = 6;
    formula(b, [x], |[x]| {
        let reflected = x.lt(0.0);
        let z = x.unless(reflected, 1.0 - x);
        let small = z.lt(f64::from(SHIFT));
        let skipped = (1..SHIFT).fold(z, |product, k| product * (z + f64::from(k))).when(small, 1.0);
        let w = z.unless(small, z + f64::from(SHIFT));
        let series = (1.0 / w.square()).polynomial(&[-1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0]) / w;
        let direct = (w - 0.5) * w.log() - w + (2.0 * PI).ln() / 2.0 + series - skipped.log();
        let direct = direct.unless(z.eq(1.0) | z.eq(2.0), 0.0);
        let mirrored = (PI / ((x - x.round()) * PI).sin().abs()).log() - direct;
        direct.unless(reflected, mirrored).unless(x.abs().eq(f64::INFINITY), f64::INFINITY)
    })
}

pub fn hypot(b: &mut Builder, x: Value, y: Value) -> Result<Value> {
    formula(b, [x, y], |[x, y]| {
        let (less, more) = (x.abs().min(y.abs()), x.abs().max(y.abs()));
        let infinite = x.abs().eq(f64::INFINITY) | y.abs().eq(f64::INFINITY);
        (more * ((less / more).square() + 1.0).sqrt()).unless(more.eq(0.0), 0.0).unless(infinite, f64::INFINITY)
    })
}

/// `log(exp(x) + exp(y))`.
pub fn log_add_exp(b: &mut Builder, x: Value, y: Value) -> Result<Value> {
    // Equal infinities have no difference.
    formula(b, [x, y], |[x, y]| x.max(y) + (-(x - y).abs()).unless(x.eq(y), 0.0).exp().log1p())
}
