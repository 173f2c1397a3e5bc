//! Layers whose inputs and outputs are quantized.

use latite_ir::{Binary, Builder, Cell, DType, Op, Value};

use super::fused::channels_first;
use crate::compose::{quant, reduce};
use crate::onnx::ops::Import::{Many, One};
use crate::onnx::ops::activation::{Named, along_rows};
use crate::onnx::ops::quantize::{self, centred, integer_matmul, quantize_dynamically, requantized, rescaled};
use crate::onnx::ops::{Node, Table, biased, conv, linear, recurrent, scaled};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("QuantizeLinear", One(quantize::quantize)),
    ("DequantizeLinear", One(quantize::dequantize)),
    ("MatMulIntegerToFloat", One(matmul_to_float)),
    ("DynamicQuantizeMatMul", One(dynamic_matmul)),
    ("DynamicQuantizeLSTM", Many(quantized_lstm)),
    ("QGemm", One(gemm)),
    ("QLinearAdd", One(|b, n| arithmetic(b, n, Binary::Add))),
    ("QLinearMul", One(|b, n| arithmetic(b, n, Binary::Mul))),
    ("QLinearSigmoid", One(|b, n| layer(b, n, |b, x| Ok(b.unary(latite_ir::Unary::Sigmoid, x)?)))),
    ("QLinearLeakyRelu", One(leaky_relu)),
    ("QLinearSoftmax", One(softmax)),
    ("QLinearAveragePool", One(|b, n| pooled(b, n, |b, x| conv::average_pool(b, n, x)))),
    (
        "QLinearGlobalAveragePool",
        One(|b, n| pooled(b, n, |b, x| Ok(reduce::mean(b, x, &Vec::from_iter(2..b.rank(x)))?))),
    ),
    ("QLinearConcat", One(concat)),
    ("QLinearWhere", One(choose)),
];

/// The product of two quantized matrices, in the type of their scales.
pub fn dequantized_product(
    b: &mut Builder,
    operands: [Value; 2],
    zeros: [Option<Value>; 2],
    scales: [Value; 2],
    bias: Option<Value>,
) -> Result<Value> {
    let y = integer_matmul(b, operands, zeros).and_then(|product| rescaled(b, product, scales))?;
    let y = b.cast(y, b.dtype(scales[1]))?;
    biased(b, y, bias)
}

fn matmul_to_float(b: &mut Builder, n: &Node) -> Result<Value> {
    let (zeros, scales) = ([n.optional(4)?, n.optional(5)?], [n.input(2)?, n.input(3)?]);
    dequantized_product(b, [n.input(0)?, n.input(1)?], zeros, scales, n.optional(6)?)
}

fn dynamic_matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, scale, zero] = quantize_dynamically(b, n.input(0)?)?;
    dequantized_product(b, [x, n.input(1)?], [Some(zero), n.optional(3)?], [scale, n.input(2)?], n.optional(4)?)
}

/// Only the weights are quantized here, which is nearer the float model than rounding each step's activations.
fn quantized_lstm(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let mut weight = |index: usize, tables: usize| {
        let (q, [directions, ..]) = n.shaped::<3>(b, index)?;
        let [scale, zero] = [n.input(tables)?, n.input(tables + 1)?].map(|table| {
            b.reshape(table, &[directions.clone(), 1.into(), b.ty(table).elements().floor_div(&directions)])
        });
        let weight = quant::dequantize(b, q, scale?, Some(zero?), &[1; 3])?;
        Ok::<_, Error>(b.transpose(weight, 1, 2)?)
    };
    let weights = [weight(1, 8)?, weight(2, 10)?];
    recurrent::recurrent(b, n, Cell::Lstm, weights)
}

fn gemm(b: &mut Builder, n: &Node) -> Result<Value> {
    let left = centred(b, n.input(0)?, n.optional(2)?, 0)?;
    let right = centred(b, n.input(3)?, n.optional(5)?, usize::from(!n.flag("transB")))?;
    let total = linear::product(b, n, left, right).and_then(|product| biased(b, product, n.optional(6)?))?;
    let y = rescaled(b, total, [n.input(1)?, n.input(4)?]).and_then(|y| scaled(b, y, n.float("alpha", 1.0)))?;
    if n.optional(7)?.is_some() { requantized(b, n, y, 7, b.dtype(n.input(0)?)) } else { Ok(y) }
}

/// The floats that an input stands for, by the scale and zero point after it.
fn real(b: &mut Builder, n: &Node, index: usize) -> Result<Value> {
    let (q, scale) = (n.input(index)?, b.reshape(n.input(index + 1)?, &[])?);
    let zero = n.optional(index + 2)?.map(|zero| b.reshape(zero, &[])).transpose()?;
    Ok(quant::dequantize(b, q, scale, zero, &vec![1; b.rank(q)])?)
}

fn layer(b: &mut Builder, n: &Node, apply: impl FnOnce(&mut Builder, Value) -> Result<Value>) -> Result<Value> {
    let y = real(b, n, 0).and_then(|x| apply(b, x))?;
    requantized(b, n, y, 3, b.dtype(n.input(0)?))
}

fn pooled(b: &mut Builder, n: &Node, pool: impl FnOnce(&mut Builder, Value) -> Result<Value>) -> Result<Value> {
    layer(b, n, |b, x| channels_first(b, x, n.flag("channels_last"), pool))
}

fn leaky_relu(b: &mut Builder, n: &Node) -> Result<Value> {
    layer(b, n, |b, x| Ok(Named::new("LeakyRelu", |_| Some(n.float("alpha", 0.01)))?.apply(b, x)?))
}

fn softmax(b: &mut Builder, n: &Node) -> Result<Value> {
    let opset = n.int("opset").unwrap_or(n.opset);
    layer(b, n, |b, x| along_rows(b, x, n, opset, |b, x, axis| b.add(Op::Softmax { log: false, axis }, &[x])))
}

fn arithmetic(b: &mut Builder, n: &Node, op: Binary) -> Result<Value> {
    let (left, right) = (real(b, n, 0)?, real(b, n, 3)?);
    let y = b.binary(op, left, right)?;
    requantized(b, n, y, 6, b.dtype(n.input(0)?))
}

fn concat(b: &mut Builder, n: &Node) -> Result<Value> {
    let parts = (2..n.items().len().max(3)).step_by(3).map(|index| real(b, n, index)).collect::<Result<Vec<_>>>()?;
    let y = b.concat(&parts, n.axis(0, b.rank(parts[0]))?)?;
    requantized(b, n, y, 0, DType::U8)
}

fn choose(b: &mut Builder, n: &Node) -> Result<Value> {
    let (if_true, if_false) = (real(b, n, 1)?, real(b, n, 4)?);
    let y = b.select(n.input(0)?, if_true, if_false)?;
    requantized(b, n, y, 7, DType::U8)
}
