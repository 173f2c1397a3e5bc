//! Scaled dot-product attention.

use latite_ir::{Binary, Builder, DType, Dim, Float, Op, Result, Value};

use super::activation::training_mode;
use super::args::invalid;
use super::{Args, Number, Row, one};
use crate::compose::index::diagonal_mask;
use crate::compose::{formula, with_rank};

pub(super) const OPS: &[Row] = &[one(
    "scaled_dot_product_attention _scaled_dot_product_attention_math _scaled_dot_product_flash_attention \
     _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_efficient_attention \
     _scaled_dot_product_cudnn_attention _scaled_dot_product_fused_attention_overrideable \
     _scaled_dot_product_attention_math_for_mps",
    attention,
)
.autocasts()];

fn attention(b: &mut Builder, a: &Args) -> Result<Value> {
    if a.float_or("dropout_p", 0.0)? > 0.0 {
        return Err(training_mode("dropout_p"));
    }
    let operands = [a.tensor("query")?, a.tensor("key")?, a.tensor("value")?];
    let rank = operands.iter().map(|&x| b.rank(x)).max().unwrap_or(0);
    if operands.iter().any(|&x| b.rank(x) < 2) {
        return Err(invalid("query", "the query, key and value need two axes each"));
    }
    let heads_axis = rank.max(4) - 3;
    let operands = operands.into_iter().map(|x| with_rank(b, x, heads_axis + 3)).collect::<Result<Vec<_>>>()?;
    let [q, k, v] = b.reconcile(&operands, 3)?[..] else { return Err(invalid("query", "is missing")) };
    let widest = |b: &Builder, axis: usize, among: &[Value]| {
        among.iter().map(|&x| b.shape(x)[axis].clone()).find(|extent| !extent.is(1)).unwrap_or(1.into())
    };
    let batch: Vec<Dim> = (0..heads_axis).map(|axis| widest(b, axis, &[q, k, v])).collect();
    let (heads, groups) = (widest(b, heads_axis, &[q, k, v]), widest(b, heads_axis, &[k, v]));
    let [queries, depth] = [1, 2].map(|after| b.shape(q)[heads_axis + after].clone());
    let (keys, width) = (b.extent(k, heads_axis + 1)?, b.extent(v, heads_axis + 2)?);

    let (q, scale) = scale(b, a, q, &depth)?;
    let mut inputs = vec![
        merge_batch(b, q, &batch, [&heads, &queries, &depth])?,
        merge_batch(b, k, &batch, [&groups, &keys, &depth])?,
        merge_batch(b, v, &batch, [&groups, &keys, &width])?,
    ];
    if let Some(mask) = mask(b, a, b.dtype(q), &queries, &keys)? {
        let mask = with_rank(b, mask, heads_axis + 3)?;
        let full = batch.iter().chain([&heads, &queries, &keys]);
        let kept: Vec<Dim> =
            b.shape(mask).iter().zip(full).map(|(held, full)| if held.is(1) { held } else { full }.clone()).collect();
        let shared = kept[..heads_axis].iter().all(|extent| extent.is(1));
        let last = [0, 1, 2].map(|after| &kept[heads_axis + after]);
        inputs.push(merge_batch(b, mask, if shared { &kept[..heads_axis] } else { &batch }, last)?);
    }
    let y = b.add(Op::Attention { scale: Float(scale), empty_is_nan: false }, &inputs)?;
    let shape = [batch, vec![heads, queries, width]].concat();
    b.reshape(y, &shape[shape.len() - rank..])
}

/// Broadcasts to `batch ++ last`, and makes one axis of the batch.
fn merge_batch(b: &mut Builder, x: Value, batch: &[Dim], last: [&Dim; 3]) -> Result<Value> {
    let last = last.map(Dim::clone);
    let whole = b.expand(x, &[batch, &last].concat())?;
    b.reshape(whole, &[&[batch.iter().product()], &last[..]].concat())
}

/// The queries and the scale. A scale that only a run knows goes into the queries.
fn scale(b: &mut Builder, a: &Args, q: Value, depth: &Dim) -> Result<(Value, f64)> {
    let given = a.get("scale").number();
    if let Some(scale) = given.map_or(depth.as_const().map(|depth| (depth as f64).sqrt().recip()), Number::literal) {
        return Ok((q, scale));
    }
    let operand = given.unwrap_or(&Number::Int(depth.clone())).tensor(b, crate::compose::compute_type(b.dtype(q)))?;
    Ok((formula(b, [q, operand], |[q, operand]| q * if given.is_some() { operand } else { operand.rsqrt() })?, 1.0))
}

fn mask(b: &mut Builder, a: &Args, dtype: DType, queries: &Dim, keys: &Dim) -> Result<Option<Value>> {
    let given = a.optional_tensor("attn_mask|attn_bias")?;
    let given = given
        .map(|mask| if b.dtype(mask) == DType::Bool { Ok(mask) } else { additive_mask(b, mask, dtype) })
        .transpose()?;
    if !a.flag("is_causal", false)? {
        return Ok(given);
    }
    let zero = b.scalar(DType::I64, 0);
    let causal = diagonal_mask(b, queries, keys, Binary::Le, zero)?;
    let both = |b: &mut Builder, mask| {
        let hidden = if b.dtype(mask) == DType::Bool {
            b.scalar(DType::Bool, false)
        } else {
            b.scalar(dtype, f64::NEG_INFINITY)
        };
        b.select(causal, mask, hidden)
    };
    given.map_or(Ok(causal), |mask| both(b, mask)).map(Some)
}

/// An f32 mask beside f16 queries may hide keys with a finite number that f16 lacks, and must stay finite.
fn additive_mask(b: &mut Builder, mask: Value, dtype: DType) -> Result<Value> {
    let Some(greatest) = super::arithmetic::greatest_float(dtype).filter(|_| b.dtype(mask).size() > dtype.size())
    else {
        return b.cast(mask, dtype);
    };
    formula(b, [mask], |[x]| x.max(-greatest).unless(x.eq(f64::NEG_INFINITY), x).cast(dtype))
}
