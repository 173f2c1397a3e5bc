//! The forms of attention in optimised encoders and decoders.

use latite_ir::{Binary, Builder, DType, Dim, Value};

use super::quantized::dequantized_product;
use crate::compose::along;
use crate::compose::index::{pick, positions, stack};
use crate::onnx::ops::Import::{Many, One};
use crate::onnx::ops::attention::{Attend, after_past, merge_heads, rotate, rotated_pairs, split_heads};
use crate::onnx::ops::slice::cut;
use crate::onnx::ops::{Node, Table, biased};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("Attention", Many(attention)),
    ("QAttention", Many(quantized_attention)),
    ("MultiHeadAttention", Many(multi_head)),
    ("RotaryEmbedding", One(rotary_embedding)),
];

/// Adds `mask_filter_value` to the scores of padding, which is given as lengths, as ends and starts, or by key.
fn hide_padding(b: &mut Builder, n: &Node, attend: &mut Attend, mask: Option<Value>, batch: &Dim) -> Result<()> {
    let filter = n.float("mask_filter_value", -10000.0);
    let Some(mask) = mask else { return Ok(()) };
    let (mask, key) = (b.cast(mask, DType::I64)?, attend.positions(b)?.1);
    let visible = match &b.shape(mask).to_vec()[..] {
        [len] => {
            let mut bound = |start: &Dim, op| {
                b.narrow(mask, 0, start, batch).and_then(|x| along(b, x, 0, 4)).and_then(|x| b.binary(op, key, x))
            };
            let before_end = bound(&0.into(), Binary::Lt)?;
            match *len == batch * 2 && !len.is(0) {
                true => bound(batch, Binary::Ge)
                    .and_then(|after_start| b.binary(Binary::BitAnd, before_end, after_start))?,
                false => {
                    b.guard((len - batch) * (len - batch * 3 - 2), "the mask must have a length for each sequence")?;
                    before_end
                }
            }
        }
        [rows, keys] => b
            .reshape(mask, &[rows.clone(), 1.into(), 1.into(), keys.clone()])
            .and_then(|x| b.binary_scalar(Binary::Gt, x, 0))?,
        [_, _, _] => b.unsqueeze(mask, 1).and_then(|x| b.binary_scalar(Binary::Gt, x, 0))?,
        _ => return Err(Error::unsupported(format!("a padding mask of type {} is not supported", b.ty(mask)))),
    };
    let (zero, filter) = (b.scalar(DType::F32, 0), b.scalar(DType::F32, filter));
    let bias = b.select(visible, zero, filter)?;
    attend.mask(b, bias)
}

/// Attention with a padding mask, a bias and `unidirectional`. `past` of the keys came from a cache.
fn masked(
    b: &mut Builder,
    n: &Node,
    qkv: [Value; 3],
    [padding, bias]: [Option<Value>; 2],
    past: &Dim,
) -> Result<Attend> {
    let (mut attend, batch) = (Attend::new(b, n, qkv)?, b.extent(qkv[0], 0)?);
    hide_padding(b, n, &mut attend, padding, &batch)?;
    bias.map_or(Ok(()), |bias| attend.mask(b, bias))?;
    if n.flag("unidirectional") {
        let offset = b.size_scalar(DType::I64, past)?;
        attend.window(b, offset, None, Some(0))?;
    }
    Ok(attend)
}

/// Self-attention on the projections `[B, S, q + k + v]`, with keys and values stacked in one cache.
fn projected(
    b: &mut Builder,
    n: &Node,
    all: Value,
    masks: [Option<Value>; 2],
    cache: Option<Value>,
) -> Result<Vec<Value>> {
    n.forbid(&["do_rotary", "past_present_share_buffer"])?;
    n.ignore(&["rotary_embedding_dim"]);
    let widths = match n.ints("qkv_hidden_sizes").unwrap_or_default() {
        &[q, k, v] => [q, k, v].map(Dim::from).to_vec(),
        _ => vec![b.extent(all, 2)?.floor_div(&3.into()); 3],
    };
    let mut qkv = [all; 3];
    for (at, part) in cut(b, all, 2, &widths)?.into_iter().enumerate() {
        let past = cache.filter(|_| at > 0).map(|cache| pick(b, cache, 0, at - 1)).transpose()?;
        qkv[at] = split_heads(b, part, n.count("num_heads", None)?).and_then(|x| after_past(b, past, x))?;
    }
    let past = cache.map_or(Ok(0.into()), |cache| b.extent(cache, 3))?;
    let y = masked(b, n, qkv, masks, &past)?.output(b)?;
    let present = n.wants(1).then(|| stack(b, &qkv[1..], 0)).transpose()?;
    Ok([merge_heads(b, y)?].into_iter().chain(present).collect())
}

fn attention(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let all = b.matmul(n.input(0)?, n.input(1)?)?;
    let all = biased(b, all, n.optional(2)?)?;
    projected(b, n, all, [n.optional(3)?, n.optional(5)?], n.optional(4)?)
}

fn quantized_attention(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (zeros, scales) = ([n.optional(6)?, n.optional(7)?], [n.input(3)?, n.input(4)?]);
    let all = dequantized_product(b, [n.input(0)?, n.input(1)?], zeros, scales, n.optional(2)?)?;
    projected(b, n, all, [n.optional(5)?, None], n.optional(8)?)
}

fn multi_head(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    // `[B, S, H, parts, D]` holds the last two or all three.
    let mut parts = Vec::new();
    for x in [n.optional(0)?, n.optional(1)?, n.optional(2)?].into_iter().flatten() {
        match &b.shape(x).to_vec()[..] {
            [batch, len, heads, count, size] => {
                for part in 0..count.as_usize().unwrap_or(0).min(4) {
                    parts.push(
                        pick(b, x, 3, part).and_then(|x| b.reshape(x, &[batch.clone(), len.clone(), heads * size]))?,
                    );
                }
            }
            _ => parts.push(x),
        }
    }
    let mut qkv: [Value; 3] =
        parts.try_into().map_err(|_| Error::malformed("a query, a key and a value must be given"))?;
    let mut start = Dim::default();
    for (at, x) in qkv.iter_mut().enumerate() {
        // Keys and values that are split into heads already have their bias.
        if let Some(bias) = n.optional(3)?.filter(|_| b.rank(*x) == 3) {
            let width = b.extent(*x, 2)?;
            *x = b.narrow(bias, 0, &start, &width).and_then(|bias| b.plus(*x, bias))?;
            start = start + width;
        }
        let past = if at > 0 { n.optional(5 + at)? } else { None };
        *x = split_heads(b, *x, n.count("num_heads", None)?).and_then(|x| after_past(b, past, x))?;
    }
    let past = n.optional(6)?.map_or(Ok(0.into()), |past| b.extent(past, 2))?;
    let attend = masked(b, n, qkv, [n.optional(4)?, n.optional(5)?], &past)?;
    let y = attend.output(b)?;
    let mut results = vec![merge_heads(b, y)?, qkv[1], qkv[2]];
    if n.wants(3) {
        // The scores before the softmax, where a later key has the least finite one.
        let least = if b.dtype(y) == DType::F16 { -65504.0 } else { f32::MIN };
        let scores = attend.stages(b)?.masked;
        results.push(b.binary_scalar(Binary::Max, scores, least).and_then(|scores| b.cast(scores, b.dtype(y)))?);
    }
    Ok(results)
}

fn rotary_embedding(b: &mut Builder, n: &Node) -> Result<Value> {
    n.forbid(&["is_packed_batching"])?;
    if n.float("scale", 1.0) != 1.0 {
        return Err(Error::unsupported("a `scale` other than 1 is not supported"));
    }
    let (x, tables) = (n.input(0)?, [n.input(2)?, n.input(3)?]);
    let heads = match (n.natural("num_heads")?, b.shape(x)) {
        (0, [_, _, width]) => width.floor_div(&(b.extent(tables[0], 1)? * 2)).as_usize().unwrap_or(0),
        (heads, _) => heads,
    };
    let split = split_heads(b, x, heads)?;
    let mut places = b.cast(n.input(1)?, DType::I64)?;
    if b.rank(places) < 2 {
        // One number is where the sequence starts.
        let (start, step) = (b.reshape(places, &[])?, positions(b, &b.extent(split, 2)?, 1, 2)?);
        places = b.plus(start, step)?;
    }
    let half = rotated_pairs(b, n, split)?;
    let y = rotate(b, split, tables, Some(places), &half, n.flag("interleaved"))?;
    if b.rank(x) == 3 { merge_heads(b, y) } else { Ok(y) }
}
