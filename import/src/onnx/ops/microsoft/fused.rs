//! Fusions of a layer with its bias, residual or activation.

use latite_ir::{self as ir, Bounds, Builder, DType, NormKind, Value};

use crate::compose::activation::{gelu, gelu_tanh, silu};
use crate::compose::einsum::matmul;
use crate::compose::index::{positions, take};
use crate::compose::norm::{Affine, group_norm, normalize};
use crate::compose::reduce::{mean, sum, variance};
use crate::compose::{along, axis_of, formula, move_axis, widen};
use crate::onnx::ops::Import::{Many, Map, One};
use crate::onnx::ops::activation::{Named, swish};
use crate::onnx::ops::conv::convolve;
use crate::onnx::ops::norm::{affine, epsilon};
use crate::onnx::ops::{Node, Table, biased, image, linear, scaled};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("Gelu", Map(gelu)),
    ("BiasGelu", One(|b, n| after_bias(b, n.input(0)?, n.optional(1)?, gelu))),
    ("FastGelu", One(|b, n| after_bias(b, n.input(0)?, n.optional(1)?, gelu_tanh))),
    ("QuickGelu", One(|b, n| Ok(swish(b, n.input(0)?, n.float("alpha", 1.702))?))),
    ("BiasSplitGelu", One(|b, n| after_bias(b, n.input(0)?, n.optional(1)?, split_gelu))),
    ("GemmFastGelu", One(gemm_gelu)),
    ("BiasAdd", One(|b, n| biased(b, n.input(0)?, n.optional(1)?).and_then(|x| biased(b, x, n.optional(2)?)))),
    ("FusedMatMul", One(fused_matmul)),
    ("TransposeMatMul", One(fused_matmul)),
    ("FusedGemm", One(fused_gemm)),
    ("FusedConv", One(fused_conv)),
    ("NhwcConv", One(channels_last_conv)),
    ("SkipLayerNormalization", Many(|b, n| skip_norm(b, n, NormKind::Layer))),
    ("SkipSimplifiedLayerNormalization", Many(|b, n| skip_norm(b, n, NormKind::Rms))),
    ("EmbedLayerNormalization", Many(embed_norm)),
    ("GroupNorm", One(|b, n| activated_group_norm(b, n, n.input(0)?))),
    ("SkipGroupNorm", Many(skip_group_norm)),
    ("GridSample", One(image::grid_sample)),
];

fn after_bias(
    b: &mut Builder,
    x: Value,
    bias: Option<Value>,
    apply: fn(&mut Builder, Value) -> ir::Result<Value>,
) -> Result<Value> {
    let x = biased(b, x, bias)?;
    Ok(apply(b, x)?)
}

fn split_gelu(b: &mut Builder, x: Value) -> ir::Result<Value> {
    let last = axis_of(-1, b.rank(x))?;
    let half = b.extent(x, last)?.floor_div(&2.into());
    let (value, gate) = (b.narrow(x, last, 0, &half)?, b.narrow(x, last, &half, &half)?);
    formula(b, [value, gate], |[value, gate]| value * gate.then(gelu))
}

fn gemm_gelu(b: &mut Builder, n: &Node) -> Result<Value> {
    let product = matmul(b, n.input(0)?, n.input(1)?)?;
    after_bias(b, product, n.optional(2)?, gelu_tanh)
}

fn fused_matmul(b: &mut Builder, n: &Node) -> Result<Value> {
    let mut operand = |index: usize, rows_first: &str| match n.input(index)? {
        x if n.flag(rows_first) => Ok::<_, Error>(move_axis(b, x, 0, axis_of(-2, b.rank(x))?)?),
        x => Ok(x),
    };
    let (left, right) = (operand(0, "transBatchA")?, operand(1, "transBatchB")?);
    let product = linear::product(b, n, left, right)?;
    scaled(b, product, n.float("alpha", 1.0))
}

fn activated(b: &mut Builder, n: &Node, x: Value, parameter: impl FnMut(usize) -> Option<f64>) -> Result<Value> {
    match n.text("activation").unwrap_or_default() {
        "" => Ok(x),
        name => Ok(Named::new(name, parameter)?.apply(b, x)?),
    }
}

fn fused_gemm(b: &mut Builder, n: &Node) -> Result<Value> {
    let parameters = ["activation_alpha", "activation_beta"].map(|name| n.attribute(name).map(|_| n.float(name, 0.0)));
    let y = linear::gemm(b, n)?;
    activated(b, n, y, |which| parameters[which])
}

fn fused_conv(b: &mut Builder, n: &Node) -> Result<Value> {
    let y = convolve(b, n, n.input(0)?, n.input(1)?, n.optional(2)?)?;
    let (y, parameters) = (biased(b, y, n.optional(3)?)?, n.floats("activation_params"));
    activated(b, n, y, |which| parameters.get(which).copied())
}

/// Applies `layer`, which takes channels first, to `x`, which may have them last.
pub fn channels_first(
    b: &mut Builder,
    x: Value,
    are_last: bool,
    layer: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Value> {
    let channels = if are_last { axis_of(-1, b.rank(x))? } else { 1 };
    let moved = move_axis(b, x, channels, 1)?;
    let y = layer(b, moved)?;
    Ok(move_axis(b, y, 1, channels)?)
}

fn channels_last_conv(b: &mut Builder, n: &Node) -> Result<Value> {
    let weight = move_axis(b, n.input(1)?, axis_of(-1, b.rank(n.input(1)?))?, 1)?;
    channels_first(b, n.input(0)?, true, |b, x| convolve(b, n, x, weight, n.optional(2)?))
}

/// `x` and the terms that are given, added without rounding or overflowing in half precision.
fn wide_sum(b: &mut Builder, x: Value, terms: &[Option<Value>]) -> Result<Value> {
    let first = widen(b, x)?;
    Ok(terms.iter().flatten().try_fold(first, |total, &term| widen(b, term).and_then(|term| b.plus(total, term)))?)
}

/// The result, the mean, the inverse deviation, and the sum that was normalised.
fn skip_norm(b: &mut Builder, n: &Node, kind: NormKind) -> Result<Vec<Value>> {
    let (affine, bias) = match kind {
        NormKind::Layer => (affine(n, 2)?, n.optional(4)?),
        NormKind::Rms => (Affine { scale: n.optional(2)?, bias: None }, n.optional(3)?),
    };
    let (total, dtype) = (wide_sum(b, n.input(0)?, &[bias, n.optional(1)?])?, b.dtype(n.input(0)?));
    let (axes, epsilon) = ([axis_of(-1, b.rank(total))?], n.float("epsilon", 1e-12));
    let (y, wide) = (normalize(b, total, kind, &axes, epsilon, affine)?, b.cast(total, DType::F32)?);
    let (centre, spread) = match kind {
        NormKind::Layer => (mean(b, wide, &axes)?, variance(b, wide, &axes, 0.0)?),
        NormKind::Rms => {
            let squares = b.times(wide, wide).and_then(|squares| mean(b, squares, &axes))?;
            let shape = b.shape(squares).to_vec();
            (b.full(DType::F32, &shape, 0)?, squares)
        }
    };
    let inverse = formula(b, [spread], |[spread]| (spread + epsilon).rsqrt())?;
    Ok(vec![b.cast(y, dtype)?, centre, inverse, b.cast(total, dtype)?])
}

/// The result, how many tokens the mask keeps of each sequence, and the sum of the embeddings.
fn embed_norm(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    n.ignore(&["mask_index_type"]);
    let (tokens, [batch, len]) = n.shaped(b, 0)?;
    let places = n.optional(8)?.map_or_else(|| positions(b, &len, 1, 2), Ok)?;
    let mut total = take(b, n.input(2)?, tokens, 0, Bounds::Strict)?;
    for (ids, table) in [(Some(places), n.optional(3)?), (n.optional(1)?, n.optional(4)?)] {
        let rows = ids.zip(table).map(|(ids, table)| take(b, table, ids, 0, Bounds::Strict)).transpose()?;
        total = wide_sum(b, total, &[rows])?;
    }
    let kept = match n.optional(7)? {
        Some(mask) => {
            let kept = formula(b, [mask], |[mask]| mask.eq(1.0).cast(DType::I32).then(|b, x| sum(b, x, &[1])))?;
            b.squeeze(kept, &[1])?
        }
        None => b.full(DType::I32, &[batch], 0)?,
    };
    let y = normalize(b, total, NormKind::Layer, &[2], n.float("epsilon", 1e-12), affine(n, 5)?)?;
    let dtype = b.dtype(n.input(2)?);
    Ok(vec![b.cast(y, dtype)?, kept, b.cast(total, dtype)?])
}

fn activated_group_norm(b: &mut Builder, n: &Node, x: Value) -> Result<Value> {
    let wide = widen(b, x)?;
    let y = channels_first(b, wide, n.int("channels_last") != Some(0), |b, x| {
        Ok(group_norm(b, x, n.count("groups", None)?, epsilon(n), affine(n, 1)?)?)
    })?;
    let y = if n.flag("activation") { silu(b, y)? } else { y };
    Ok(b.cast(y, b.dtype(n.input(0)?))?)
}

fn skip_group_norm(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let ((x, [batch, ..]), mut skip) = (n.shaped::<4>(b, 0)?, n.input(3)?);
    let channels = if n.int("channels_last") == Some(0) { 1 } else { 3 };
    if b.rank(skip) == 2 {
        skip = b
            .reshape(skip, &[batch, b.extent(skip, 1)?, 1.into(), 1.into()])
            .and_then(|x| move_axis(b, x, 1, channels))?;
    }
    let bias = n.optional(4)?.map(|bias| along(b, bias, channels, 4)).transpose()?;
    let total = wide_sum(b, x, &[Some(skip), bias])?;
    Ok(vec![activated_group_norm(b, n, total)?, b.cast(total, b.dtype(x))?])
}
