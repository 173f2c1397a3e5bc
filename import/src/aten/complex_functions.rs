//! Functions of one complex tensor, and its products and statistics.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

use latite_ir::{Binary, Builder, PadMode, Result, Unary, Value};

use super::complex::{angle, from_polar, imaginary, join, magnitude, parts, product, quotient};
use super::reduce::{doubling_reaches, drop_axes, shifted};
use super::{Arg, Args, Row};
use crate::compose::signal::Complex;
use crate::compose::{formula, math, pad};

/// `None` if there is no rule for the op.
pub(super) fn apply(b: &mut Builder, row: &Row, a: &Args) -> Result<Option<Value>> {
    let Arg::Complex(whole) = a.first() else { return Ok(None) };
    let z = parts(b, a.first(), if a.gives_complex() { a.result_dtype()? } else { b.dtype(*whole) })?;
    let im = imaginary(b, z);
    // The op itself, on a real tensor in place of the complex one.
    let on_real = |b: &mut Builder, x| {
        let first = a.all().next().map_or("", |(name, _)| name);
        let mut real = a.clone();
        real.set(first, Arg::Tensor(x));
        row.run(b, &real).map(|results| results[0])
    };
    let by_parts = |b: &mut Builder, op| {
        let both = (on_real(b, z.re)?, on_real(b, im)?);
        b.binary(op, both.0, both.1).map(Some)
    };
    let result = match a.op {
        "isnan" | "isinf" => return by_parts(b, Binary::BitOr),
        "isfinite" => return by_parts(b, Binary::BitAnd),
        "var" => return by_parts(b, Binary::Add),
        "std" => {
            let both = (on_real(b, z.re)?, on_real(b, im)?);
            return math::hypot(b, both.0, both.1).map(Some);
        }
        "linalg_vector_norm" | "norm" | "frobenius_norm" | "linalg_norm" | "linalg_matrix_norm" => {
            return magnitude(b, z).and_then(|size| on_real(b, size)).map(Some);
        }
        "eq" | "ne" => {
            let other = parts(b, a.at(1), b.dtype(z.re))?;
            let operands = [z.re, other.re, im, imaginary(b, other)];
            let differs = formula(b, operands, |[x, u, y, v]| x.ne(u) | y.ne(v))?;
            return if a.op == "eq" { b.unary(Unary::BitNot, differs) } else { Ok(differs) }.map(Some);
        }
        "cumprod" => running_product(b, z, a.axis("dim", 0, b.rank(z.re))?)?,
        "prod" => total_product(b, a, z)?,
        name => match elementwise(b, name, [z.re, im])? {
            Some(result) => result,
            None => return Ok(None),
        },
    };
    join(b, result).map(Some)
}

/// The two parts of a result, each a formula over the same operands.
macro_rules! pair {
    ($b:expr, $operands:expr, |$names:pat_param| $re:expr, $im:expr) => {
        Complex::from((formula($b, $operands, |$names| $re)?, formula($b, $operands, |$names| $im)?))
    };
}

fn elementwise(b: &mut Builder, name: &str, z: [Value; 2]) -> Result<Option<Complex>> {
    let (whole, unit) = (Complex::from((z[0], z[1])), Complex { re: b.scalar(b.dtype(z[0]), 1), im: None });
    Ok(Some(match name {
        "reciprocal" => quotient(b, unit, whole)?,
        "sgn" => {
            let size = magnitude(b, whole).and_then(|size| formula(b, [size], |[x]| x.unless(x.eq(0.0), 1.0)))?;
            quotient(b, whole, Complex { re: size, im: None })?
        }
        "exp" => exponential(b, whole)?,
        "exp2" => {
            let exponent = (b.binary_scalar(Binary::Mul, z[0], LN_2)?, b.binary_scalar(Binary::Mul, z[1], LN_2)?);
            exponential(b, exponent.into())?
        }
        "expm1" => pair!(b, z, |[x, y]| x.expm1() * y.cos() - (y * 0.5).sin().square() * 2.0, x.exp() * y.sin()),
        "log" => logarithm(b, whole)?,
        "log2" | "log10" => {
            let scale = b.scalar(b.dtype(z[0]), if name == "log2" { LOG2_E } else { LOG10_E });
            logarithm(b, whole).and_then(|log| product(b, log, Complex { re: scale, im: None }))?
        }
        "log1p" => pair!(b, z, |[x, y]| (x * (x + 2.0) + y * y).log1p() * 0.5, y.atan2(x + 1.0)),
        "rsqrt" => {
            let polar = [magnitude(b, whole)?, angle(b, whole)?];
            pair!(b, polar, |[size, angle]| size.rsqrt() * (angle * 0.5).cos(), -size.rsqrt() * (angle * 0.5).sin())
        }
        "sin" => pair!(b, z, |[x, y]| x.sin() * y.then(math::cosh), x.cos() * y.then(math::sinh)),
        "cos" => pair!(b, z, |[x, y]| x.cos() * y.then(math::cosh), -x.sin() * y.then(math::sinh)),
        "sinh" => pair!(b, z, |[x, y]| x.then(math::sinh) * y.cos(), x.then(math::cosh) * y.sin()),
        "cosh" => pair!(b, z, |[x, y]| x.then(math::cosh) * y.cos(), x.then(math::sinh) * y.sin()),
        "tanh" => hyperbolic_tangent(b, z)?.into(),
        "tan" => hyperbolic_tangent(b, [z[1], z[0]]).map(|(im, re)| (re, im).into())?,
        "sigmoid" => {
            let half = [b.binary_scalar(Binary::Mul, z[0], 0.5)?, b.binary_scalar(Binary::Mul, z[1], 0.5)?];
            let (re, im) = hyperbolic_tangent(b, half)?;
            (formula(b, [re], |[x]| x * 0.5 + 0.5)?, b.binary_scalar(Binary::Mul, im, 0.5)?).into()
        }
        _ => return Ok(None),
    }))
}

pub fn exponential(b: &mut Builder, z: Complex) -> Result<Complex> {
    let (size, angle) = (b.unary(Unary::Exp, z.re)?, imaginary(b, z));
    from_polar(b, size, angle)
}

pub fn logarithm(b: &mut Builder, z: Complex) -> Result<Complex> {
    Ok((magnitude(b, z).and_then(|size| b.unary(Unary::Log, size))?, angle(b, z)?).into())
}

/// In a form that does not overflow for a large real part.
fn hyperbolic_tangent(b: &mut Builder, [x, y]: [Value; 2]) -> Result<(Value, Value)> {
    let below = formula(b, [x, y], |[x, y]| y.cos().square() + (x.tanh() * y.sin()).square())?;
    let re = formula(b, [x, below], |[x, below]| x.tanh() / below)?;
    Ok((re, formula(b, [x, y, below], |[x, y, below]| y.sin() * y.cos() / (x.then(math::cosh).square() * below))?))
}

fn running_product(b: &mut Builder, z: Complex, axis: usize) -> Result<Complex> {
    doubling_reaches(&b.extent(z.re, axis)?).try_fold(z, |z, reach| {
        let im = imaginary(b, z);
        let earlier = (shifted(b, z.re, axis, reach, 1.0)?, shifted(b, im, axis, reach, 0.0)?);
        product(b, z, earlier.into())
    })
}

fn total_product(b: &mut Builder, a: &Args, mut z: Complex) -> Result<Complex> {
    let axes = a.axes("dim", b.rank(z.re))?;
    for &axis in &axes {
        // A first factor of 1 gives an empty axis its product.
        let (last, im) = (b.extent(z.re, axis)?, imaginary(b, z));
        let mut begun = |x, first| {
            let first = b.scalar(b.dtype(x), first);
            pad::pad(b, x, &[(axis, 1.into(), 0.into())], PadMode::Constant, Some(first))
        };
        let padded = (begun(z.re, 1)?, begun(im, 0)?);
        let running = running_product(b, padded.into(), axis)?;
        let im = imaginary(b, running);
        z = (b.narrow(running.re, axis, &last, 1)?, b.narrow(im, axis, &last, 1)?).into();
    }
    let im = imaginary(b, z);
    Ok((drop_axes(b, a, z.re, &axes)?, drop_axes(b, a, im, &axes)?).into())
}
