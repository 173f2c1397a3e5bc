//! Affine quantization. A table of scales or zero points has the data's rank, and an element for each block.

use latite_ir::{Binary, Builder, DType, Error, Op, Result, Unary, Value};

use super::activation::clamp;
use super::index::repeat_each;
use super::with_rank;

/// `(q - zero) * scale`, of the scale's type. A table may also be a scalar, and no zero means 0.
pub fn dequantize(b: &mut Builder, q: Value, scale: Value, zero: Option<Value>, block: &[usize]) -> Result<Value> {
    let zero = zero.unwrap_or_else(|| b.scalar(b.dtype(q), 0));
    let (scale, zero) = (with_rank(b, scale, b.rank(q))?, with_rank(b, zero, b.rank(q))?);
    b.add(Op::Dequantize { block: block.to_vec() }, &[q, scale, zero])
}

/// Repeats each element of a table over its block, so that it broadcasts to `x`. The last block may be short.
pub fn spread_blocks(b: &mut Builder, table: Value, x: Value, block: &[usize]) -> Result<Value> {
    if block.len() != b.rank(x) {
        return Err(Error::operands("quantize", format!("blocks of {block:?} do not fit {}", b.ty(x))));
    }
    let mut table = with_rank(b, table, b.rank(x))?;
    for (axis, &size) in block.iter().enumerate() {
        if size > 1 && !b.extent(table, axis)?.is(1) {
            let repeated = repeat_each(b, table, axis, &size.into())?;
            table = b.narrow(repeated, axis, 0, b.extent(x, axis)?)?;
        }
    }
    Ok(table)
}

/// `clamp(round(scaled) + zero)` as `dtype`, with ties to even. `scaled` is the data over its scale, which frameworks
/// compute differently; `zero` broadcasts to it, and `range` is inclusive.
pub fn round_to(
    b: &mut Builder,
    scaled: Value,
    zero: Option<Value>,
    dtype: DType,
    range: (i128, i128),
) -> Result<Value> {
    let scaled = super::widen(b, scaled)?;
    let float = b.dtype(scaled);
    let mut level = b.unary(Unary::Round, scaled)?;
    if let Some(zero) = zero {
        let zero = b.cast(zero, float)?;
        level = b.binary(Binary::Add, level, zero)?;
    }
    // f32 cannot hold the ends of a 32-bit range.
    let exact = if dtype.bits() > 16 { b.cast(level, DType::I64)? } else { level };
    let (least, most) = (b.scalar(b.dtype(exact), range.0), b.scalar(b.dtype(exact), range.1));
    let clamped = clamp(b, exact, Some(least), Some(most))?;
    b.cast(clamped, dtype)
}
