//! The standard ops on quantized tensors.

use latite_ir::{Builder, Combine, DType, Value};

use super::Import::{Many, One};
use super::conv::convolve;
use super::{Node, Table};
use crate::compose::einsum::matmul;
use crate::compose::{along, compute_type, formula, quant, reduce};
use crate::onnx::element::Element;
use crate::{Error, Result};

pub const OPS: Table = &[
    ("QuantizeLinear", One(quantize)),
    ("DequantizeLinear", One(dequantize)),
    ("DynamicQuantizeLinear", Many(|b, n| Ok(quantize_dynamically(b, n.input(0)?)?.to_vec()))),
    ("MatMulInteger", One(|b, n| integer_matmul(b, [n.input(0)?, n.input(1)?], [n.optional(2)?, n.optional(3)?]))),
    ("ConvInteger", One(|b, n| integer_conv(b, n, [n.input(0)?, n.input(1)?], [n.optional(2)?, n.optional(3)?], None))),
    ("QLinearMatMul", One(linear_matmul)),
    ("QLinearConv", One(linear_conv)),
];

/// A scale or zero point, shaped to broadcast: one number, or a vector that runs along `axis`.
pub fn laid(b: &mut Builder, table: Value, axis: usize, rank: usize) -> Result<Value> {
    Ok(match b.rank(table) {
        _ if b.ty(table).elements().is(1) => b.reshape(table, &[])?,
        1 => along(b, table, axis, rank)?,
        _ => table,
    })
}

/// The scale and zero point of inputs 1 and 2, laid out for input 0, and the size of a block along each axis.
fn tables(b: &mut Builder, n: &Node) -> Result<(Value, Option<Value>, Vec<usize>)> {
    let (rank, scale, size) = (b.rank(n.input(0)?), n.input(1)?, n.natural("block_size")?);
    n.ignore(&["axis"]);
    let mut block = vec![1; rank];
    let axis = if b.ty(scale).elements().is(1) { 0 } else { n.axis(1, rank)? };
    block.iter_mut().skip(axis).take(1).for_each(|block| *block = size.max(1));
    let zero = n.optional(2)?.map(|zero| laid(b, zero, axis, rank)).transpose()?;
    Ok((laid(b, scale, axis, rank)?, zero, block))
}

pub fn quantize(b: &mut Builder, n: &Node) -> Result<Value> {
    let element = match (n.optional(2)?, n.int("output_dtype").filter(|&code| code != 0)) {
        (Some(zero), _) => n.element(b, zero),
        (None, code) => code.map_or(Ok(Element::Plain(DType::U8)), Element::from_code)?,
    };
    let range =
        element.int_range().ok_or_else(|| Error::unsupported("quantizing to float8 or float4 is not supported"))?;
    let (x, (scale, zero, block)) = (n.input(0)?, tables(b, n)?);
    let precision = n.dtype("precision")?.unwrap_or(b.dtype(scale));
    let precision = if precision.is_float() { precision } else { DType::F32 };
    let scale = quant::spread_blocks(b, scale, x, &block).and_then(|scale| b.cast(scale, precision))?;
    let zero = zero.map(|zero| quant::spread_blocks(b, zero, x, &block)).transpose()?;
    let scaled = b.cast(x, precision).and_then(|x| b.divide(x, scale))?;
    let q = quant::round_to(b, scaled, zero, element.dtype(), range)?;
    n.scope.context.weights.mark(q, element);
    Ok(q)
}

pub fn dequantize(b: &mut Builder, n: &Node) -> Result<Value> {
    let (q, (scale, zero, block)) = (n.input(0)?, tables(b, n)?);
    let dtype = n.dtype("output_dtype")?.unwrap_or(b.dtype(scale));
    let y = if b.dtype(q).is_float() {
        // A float8 or float4 weight, whose zero point is always 0.
        let scale = quant::spread_blocks(b, scale, q, &block).and_then(|scale| b.cast(scale, compute_type(dtype)))?;
        b.cast(q, compute_type(dtype)).and_then(|q| b.times(q, scale))?
    } else {
        let scale = if b.dtype(scale).size() < dtype.size() { b.cast(scale, dtype)? } else { scale };
        quant::dequantize(b, q, scale, zero, &block)?
    };
    Ok(b.cast(y, dtype)?)
}

/// The u8 values, the scale and the zero point that span the range of `x`, and zero.
pub fn quantize_dynamically(b: &mut Builder, x: Value) -> Result<[Value; 3]> {
    let axes: Vec<usize> = (0..b.rank(x)).collect();
    let [least, most] =
        [Combine::Min, Combine::Max].map(|end| reduce::reduce(b, x, end, &axes).and_then(|x| b.reshape(x, &[])));
    let least = formula(b, [least?], |[least]| least.min(0.0))?;
    let scale = formula(b, [least, most?], |[least, most]| {
        let span = most.max(0.0) - least;
        (span / 255.0).unless(span.eq(0.0), 1.0)
    })?;
    let zero = formula(b, [least, scale], |[least, scale]| -(least / scale))?;
    let (zero, scaled) = (quant::round_to(b, zero, None, DType::U8, (0, 255))?, b.divide(x, scale)?);
    Ok([quant::round_to(b, scaled, Some(zero), DType::U8, (0, 255))?, scale, zero])
}

/// `q - zero` as i32. A vector of zero points runs along `axis`.
pub fn centred(b: &mut Builder, q: Value, zero: Option<Value>, axis: usize) -> Result<Value> {
    let wide = b.cast(q, DType::I32)?;
    let is_zero = |zero: &Value| b.constant_of(*zero).is_some_and(|zero| zero.bytes().iter().all(|&byte| byte == 0));
    let Some(zero) = zero.filter(|zero| !is_zero(zero)) else { return Ok(wide) };
    let zero = laid(b, zero, axis, b.rank(q)).and_then(|zero| Ok(b.cast(zero, DType::I32)?))?;
    Ok(b.minus(wide, zero)?)
}

/// The left operand may have a zero point for each row, and the right one for each column.
pub fn integer_matmul(b: &mut Builder, [left, right]: [Value; 2], zeros: [Option<Value>; 2]) -> Result<Value> {
    let left = centred(b, left, zeros[0], b.rank(left).saturating_sub(2))?;
    let right = centred(b, right, zeros[1], b.rank(right).saturating_sub(1))?;
    Ok(matmul(b, left, right)?)
}

/// The floats that the result of [`integer_matmul`] stands for.
pub fn rescaled(b: &mut Builder, product: Value, [left, right]: [Value; 2]) -> Result<Value> {
    let (left, right) = (laid(b, left, 0, 2)?, laid(b, right, 0, 1)?);
    Ok(formula(b, [product, left, right], |[product, left, right]| product.cast(left.dtype()) * (left * right))?)
}

/// Quantizes a result with the scale at an input, and the zero point after it. Without one, it takes `dtype`.
pub fn requantized(b: &mut Builder, n: &Node, x: Value, index: usize, dtype: DType) -> Result<Value> {
    let (scale, zero) =
        (b.reshape(n.input(index)?, &[])?, n.optional(index + 1)?.map(|zero| b.reshape(zero, &[])).transpose()?);
    let scaled = formula(b, [x, scale], |[x, scale]| x / scale)?;
    let dtype = zero.map_or(dtype, |zero| b.dtype(zero));
    let range = dtype.int_range().ok_or_else(|| Error::unsupported("quantizing to float8 is not supported"))?;
    Ok(quant::round_to(b, scaled, zero, dtype, range)?)
}

fn linear_matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    let product = integer_matmul(b, integers(b, n)?, [n.optional(2)?, n.optional(5)?])?;
    let y = rescaled(b, product, [n.input(1)?, n.input(4)?])?;
    requantized(b, n, y, 6, DType::U8)
}

fn integers(b: &Builder, n: &Node) -> Result<[Value; 2]> {
    let operands = [n.input(0)?, n.input(3)?];
    match operands.iter().all(|&x| b.dtype(x).is_int()) {
        true => Ok(operands),
        false => Err(Error::unsupported("float8 operands are not supported")),
    }
}

fn integer_conv(
    b: &mut Builder,
    n: &Node,
    [x, weight]: [Value; 2],
    zeros: [Option<Value>; 2],
    bias: Option<Value>,
) -> Result<Value> {
    let (x, weight) = (centred(b, x, zeros[0], 1)?, centred(b, weight, zeros[1], 0)?);
    convolve(b, n, x, weight, bias)
}

fn linear_conv(b: &mut Builder, n: &Node) -> Result<Value> {
    let total = integer_conv(b, n, integers(b, n)?, [n.optional(2)?, n.optional(5)?], n.optional(8)?)?;
    let per_filter = laid(b, n.input(4)?, 1, b.rank(total))?;
    let y = rescaled(b, total, [n.input(1)?, per_filter])?;
    requantized(b, n, y, 6, DType::U8)
}
