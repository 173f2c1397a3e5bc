//! The product and quotient of two f32, rounded to nearest as a CPU rounds them, which Vulkan does not promise.
//!
//! The operands are normal and positive, but the first may be 0. The result must be normal too.

use latite_ir::{Binary, DType, Op};

use super::Term;

/// The leading bit of a mantissa, and one step of an exponent.
const UNIT: f64 = (1 << 23) as f64;
const BIAS: f64 = 127.0;

fn reinterpreted(x: Term<'_>, dtype: DType) -> Term<'_> {
    x.then(|b, x| b.add(Op::Bitcast(dtype), &[x]))
}

/// The biased exponent and the whole mantissa, as i32.
fn parts(x: Term<'_>) -> (Term<'_>, Term<'_>) {
    let bits = reinterpreted(x, DType::I32);
    (bits.binary(Binary::ShiftRight, 23.0), bits & (UNIT - 1.0) | UNIT)
}

/// A mantissa that was rounded up to the next power of two carries into the exponent.
fn joined<'s>(exponent: Term<'s>, mantissa: Term<'s>) -> Term<'s> {
    reinterpreted((exponent - 1.0) * UNIT + mantissa, DType::F32)
}

pub fn product<'s>(a: Term<'s>, b: Term<'s>) -> Term<'s> {
    let ((a_exponent, a_mantissa), (b_exponent, b_mantissa)) = (parts(a), parts(b));
    let whole = a_mantissa.cast(DType::I64) * b_mantissa.cast(DType::I64);
    let long = whole.ge(2.0 * UNIT * UNIT);
    let whole = whole.when(long, whole * 2.0);
    let odd = whole.binary(Binary::ShiftRight, 24.0) & 1.0;
    let mantissa = (whole + odd + (UNIT - 1.0)).binary(Binary::ShiftRight, 24.0).cast(DType::I32);
    joined(a_exponent + b_exponent + long.cast(DType::I32) - BIAS, mantissa).unless(a.eq(0.0), 0.0)
}

/// Corrects the device's own quotient by its remainder, which is small, and so survives wrapping.
pub fn quotient<'s>(a: Term<'s>, b: Term<'s>) -> Term<'s> {
    let ((a_exponent, above), (b_exponent, below)) = (parts(a), parts(b));
    let short = above.lt(below);
    let above = above.unless(short, above * 2.0);
    let guess = (above.cast(DType::F32) / below.cast(DType::F32) * UNIT).cast(DType::I32);
    let remainder = above * UNIT - guess * below;
    let mantissa = guess + (remainder * 2.0 + below).binary(Binary::FloorDiv, below * 2.0);
    joined(a_exponent - b_exponent - short.cast(DType::I32) + BIAS, mantissa).unless(a.eq(0.0), 0.0)
}
