//! `GroupQueryAttention`: a decoder's attention, with its positions and its cache.

use latite_ir::{Binary, Bounds, Builder, DType, Dim, NormKind, PadMode, Value};

use crate::compose::index::{gather, pick, positions, stack};
use crate::compose::norm::{Affine, normalize};
use crate::compose::{along, flatten, formula, pad, quant};
use crate::onnx::ops::Import::Many;
use crate::onnx::ops::attention::{Attend, merge_heads, rotate, split_heads};
use crate::onnx::ops::slice::cut;
use crate::onnx::ops::{Node, Table};
use crate::{Error, Result};

pub const OPS: Table = &[("GroupQueryAttention", Many(group_query))];

/// How a quantized cache holds keys or values: as i8, or two to a u8 with 8 added, the first in the low bits.
struct Coding {
    scale: Value,
    nibbles: bool,
}

impl Coding {
    /// That of the keys (0) or the values (1), which are like `x`.
    fn of(b: &mut Builder, n: &Node, which: usize, x: Value) -> Result<Option<Self>> {
        let bits = n.int("kv_cache_bit_width").unwrap_or(0);
        let kinds = [("NONE", false), ("PER_TENSOR", true), ("PER_CHANNEL", true)];
        if !n.choice(["k_quant_type", "v_quant_type"][which], &kinds)? {
            return Ok(None);
        }
        let nibbles = match (bits, n.optional(3 + which)?.map(|past| b.dtype(past))) {
            (0 | 8, None | Some(DType::I8)) => false,
            (4, None | Some(DType::U8)) => true,
            _ => return Err(Error::unsupported("a quantized cache must be int8, or uint8 that holds 4-bit values")),
        };
        let scale = b.cast(n.input(12 + which)?, DType::F32)?;
        let channels = [1.into(), b.extent(x, 1)?, 1.into(), b.extent(x, 3)?];
        let scale = b.reshape(scale, if b.ty(scale).elements().is(1) { &[] } else { &channels })?;
        Ok(Some(Self { scale, nibbles }))
    }

    fn encode(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let scaled = formula(b, [self.scale, x], |[scale, x]| x * (1.0 / scale))?;
        if !self.nibbles {
            return Ok(quant::round_to(b, scaled, None, DType::I8, (-128, 127))?);
        }
        let (zero, shape) = (b.scalar(DType::U8, 8), b.shape(x).to_vec());
        let codes = quant::round_to(b, scaled, Some(zero), DType::U8, (0, 15))?;
        let pairs = b.reshape(codes, &[&shape[..3], &[shape[3].floor_div(&2.into()), 2.into()]].concat())?;
        let halves = [pick(b, pairs, 4, 0)?, pick(b, pairs, 4, 1)?];
        Ok(formula(b, halves, |[low, high]| low | high.binary(Binary::ShiftLeft, 4.0))?)
    }

    fn decode(&self, b: &mut Builder, mut codes: Value, dtype: DType) -> Result<Value> {
        if self.nibbles {
            let halves = [b.binary_scalar(Binary::BitAnd, codes, 15)?, b.binary_scalar(Binary::ShiftRight, codes, 4)?];
            let shape = [&b.shape(codes)[..3], &[b.extent(codes, 3)? * 2]].concat();
            codes = stack(b, &halves, 4).and_then(|pairs| b.reshape(pairs, &shape))?;
        }
        let zero = self.nibbles.then(|| b.scalar(DType::U8, 8));
        Ok(quant::dequantize(b, codes, self.scale, zero, &[1; 4]).and_then(|x| b.cast(x, dtype))?)
    }
}

/// A cache of `len` rows: each sequence's first `starts` rows of `past`, then the new ones, then what `past` had.
fn appended(b: &mut Builder, past: Option<Value>, new: Value, starts: Value, len: &Dim) -> Result<Value> {
    let past = past.map_or_else(|| b.narrow(new, 2, 0, 0), Ok)?;
    let past = pad::pad(b, past, &[(2, 0.into(), len - b.extent(past, 2)?)], PadMode::Constant, None)?;
    let [member, head] = [0, 1].map(|axis| positions(b, &b.extent(new, axis)?, axis, 3));
    let (place, starts) = (positions(b, len, 2, 3)?, along(b, starts, 0, 3)?);
    let (row, count) = (b.minus(place, starts)?, b.size_scalar(DType::I64, &b.extent(new, 2)?)?);
    let is_new =
        formula(b, [row, count], |[row, count]| row.ge(0.0) & row.lt(count)).and_then(|x| b.unsqueeze(x, 3))?;
    let rows = gather(b, new, &[member?, head?, row], 0, Bounds::Ignore)?;
    let cache = b.select(is_new, rows, past)?;
    let shape = [b.extent(new, 0)?, b.extent(new, 1)?, len.clone(), b.extent(new, 3)?];
    Ok(b.expand(cache, &shape)?)
}

/// The position of each new token, `[B, S]`. A first prompt counts on from the very first one that is given.
fn token_positions(b: &mut Builder, n: &Node, starts: Value, len: &Dim, is_first: Value) -> Result<Value> {
    let step = positions(b, len, 1, 2)?;
    let Some(given) = n.optional(9)? else { return Ok(b.plus(starts, step)?) };
    let first = flatten(b, given).and_then(|all| pick(b, all, 0, 0))?;
    let given = b.narrow(given, 1, 0, len)?;
    Ok(b.plus(first, step).and_then(|counted| b.select(is_first, counted, given))?)
}

/// Applies the norm and the rotation to the queries (0) or the keys (1).
fn placed(b: &mut Builder, n: &Node, which: usize, mut x: Value, places: Value) -> Result<Value> {
    let epsilon = n.float(["q_norm_epsilon", "k_norm_epsilon"][which], n.float("qk_norm_epsilon", 1e-6));
    if let Some(scale) = n.optional(14 + which)? {
        x = normalize(b, x, NormKind::Rms, &[3], epsilon, Affine { scale: Some(scale), bias: None })?;
    }
    let (tables, interleaved) = (n.optional(7)?.zip(n.optional(8)?), n.flag("rotary_interleaved"));
    if !n.flag("do_rotary") {
        return Ok(x);
    }
    let (cos, sin) = tables.ok_or_else(|| Error::malformed("`do_rotary` needs the cosines and sines"))?;
    let places = b.narrow(places, 1, 0, b.extent(x, 2)?)?;
    rotate(b, x, [cos, sin], Some(places), &b.extent(cos, 1)?, interleaved)
}

fn group_query(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    n.forbid(&["sliding_window_cache"])?;
    let (heads, groups) = (n.count("num_heads", None)?, n.count("kv_num_heads", None)?);
    let (x, [batch, len, _]) = n.shaped(b, 0)?;
    let mut qkv = match n.optional(1)?.zip(n.optional(2)?) {
        Some((k, v)) => vec![split_heads(b, x, heads)?, split_heads(b, k, groups)?, split_heads(b, v, groups)?],
        None => {
            split_heads(b, x, heads + 2 * groups).and_then(|x| cut(b, x, 1, &[heads, groups, groups].map(Dim::from)))?
        }
    };
    // A layer that borrows another's cache brings no keys.
    let brought = b.extent(qkv[1], 2)?;
    b.guard((&brought - &len) * &brought, "there must be a key for each query, or none")?;
    let total = n.size(b, 6)?;
    let last = b.cast(n.input(5)?, DType::I64).and_then(|last| b.reshape(last, &[batch, 1.into()]))?;
    let (count, is_first) = (b.size_scalar(DType::I64, &len)?, b.size_scalar(DType::Bool, &(&len - &total).step())?);
    let starts = formula(b, [last, count, is_first], |[last, count, is_first]| {
        (last + 1.0 - count).max(0.0).unless(is_first, 0.0)
    })?;
    let places = token_positions(b, n, starts, &len, is_first)?;
    for which in [0, 1] {
        qkv[which] = placed(b, n, which, qkv[which], places)?;
    }
    let capacity = n.optional(3)?.map_or(Ok(0.into()), |past| b.extent(past, 2))?.maximum(&total);
    let mut results = vec![x];
    for (which, new) in qkv[1..].iter_mut().enumerate() {
        let coding = Coding::of(b, n, which, *new)?;
        let stored = coding.as_ref().map_or(Ok(*new), |coding| coding.encode(b, *new))?;
        let cache = appended(b, n.optional(3 + which)?, stored, starts, &capacity)?;
        let filled = b.narrow(cache, 2, 0, &total)?;
        *new = coding.map_or(Ok(filled), |coding| coding.decode(b, filled, b.dtype(x)))?;
        results.push(cache);
    }
    let mut attend = Attend::new(b, n, [qkv[0], qkv[1], qkv[2]])?;
    attend.softcap = n.float("softcap", 0.0);
    let smooth = n.int("smooth_softmax") == Some(1);
    attend.sink = n.optional(11)?.or_else(|| smooth.then(|| b.scalar(b.dtype(x), 0)));
    if let Some(bias) = n.optional(10)? {
        let bias = b.narrow(bias, 3, 0, &total)?;
        attend.mask(b, bias)?;
    }
    let (key, last, offset) = (attend.positions(b)?.1, along(b, last, 0, 4)?, along(b, starts, 0, 4)?);
    let real = b.binary(Binary::Le, key, last)?;
    attend.mask(b, real)?;
    let behind = n.int("local_window_size").filter(|&size| size > 0).map(|size| size - 1);
    attend.window(b, offset, behind, (n.int("causal") != Some(0)).then_some(0))?;
    results[0] = attend.output(b).and_then(|y| merge_heads(b, y))?;
    let scores = match n.natural("qk_output")? {
        0 => return Ok(results),
        1 => {
            attend.stages(b).and_then(|x| Ok(formula(b, [x.masked], |[x]| x.unless(x.eq(f64::NEG_INFINITY), 0.0))?))?
        }
        _ => attend.stages(b)?.probabilities,
    };
    results.push(b.cast(scores, b.dtype(x))?);
    Ok(results)
}
