//! The ops that ExecuTorch adds: copies between dim orders, quantized tables, and its decoders' cache and attention.

use latite_ir::{Binary, Bounds, Builder, DType, Dim, Float, Op, Result, Value};

use super::activation::training_mode;
use super::args::invalid;
use super::{Args, Many, Row, one};
use crate::compose::index::{self, positions};
use crate::compose::quant::dequantize;
use crate::compose::with_rank;

pub(super) const OPS: &[Row] = &[
    // A value has no order in memory until kernels are planned.
    one("dim_order_ops._to_dim_order_copy dim_order_ops._clone_dim_order", convert).by_parts(),
    one("dim_order_ops._empty_dim_order", |b, a| b.full(a.result_dtype()?, &a.sizes("size")?, 0)),
    one("quantized_decomposed.convert_element_type", convert),
    one("quantized_decomposed.embedding_byte", |b, a| embedding(b, a, a.input()?)),
    one("quantized_decomposed.embedding_4bit", |b, a| unpack(b, a.input()?, &[4, 0]).and_then(|q| embedding(b, a, q))),
    one("quantized_decomposed.embedding_2bit", |b, a| {
        unpack(b, a.input()?, &[0, 2, 4, 6]).and_then(|q| embedding(b, a, q))
    }),
    one("llama.custom_sdpa", |b, a| attend(b, a, [a.tensor("query")?, a.tensor("key")?, a.tensor("value")?])),
    one("llama.custom_quantized_sdpa", quantized_attention),
];

/// The ops that write to operands, and which. A rule gives the op's result, and then the new value of each.
pub const MUTATING: &[(&str, &[&str], Many)] = &[
    ("llama.sdpa_with_kv_cache", &["key_cache", "value_cache"], attention_with_cache),
    ("llama.update_cache", &["cache"], update_cache),
    ("llama.update_cache_with_indices", &["cache"], update_cache),
];

fn convert(b: &mut Builder, a: &Args) -> Result<Value> {
    b.cast(a.input()?, a.result_dtype()?)
}

/// Spreads each byte of a matrix over a signed level for each of `shifts`.
fn unpack(b: &mut Builder, packed: Value, shifts: &[u8]) -> Result<Value> {
    let (rows, bytes, bits) = (b.extent(packed, 0)?, b.extent(packed, 1)?, 8 / shifts.len());
    let mut fields = Vec::new();
    for &shift in shifts {
        let shifted = b.binary_scalar(Binary::ShiftRight, packed, i64::from(shift))?;
        fields.push(b.binary_scalar(Binary::BitAnd, shifted, (1i64 << bits) - 1)?);
    }
    let fields = index::stack(b, &fields, 2)?;
    let levels = b.reshape(fields, &[rows, bytes * &Dim::from(shifts.len())])?;
    b.cast(levels, DType::I8).and_then(|levels| b.binary_scalar(Binary::Sub, levels, 1i64 << (bits - 1)))
}

fn embedding(b: &mut Builder, a: &Args, levels: Value) -> Result<Value> {
    let scales = a.tensor("weight_scales")?;
    let groups = if b.rank(scales) == 2 { b.extent(scales, 1)? } else { 1.into() };
    let group = b.extent(levels, 1)?.floor_div(&groups).as_usize();
    let group = group.ok_or_else(|| invalid("weight", "must have rows of a fixed length"))?;
    let shape = [b.extent(levels, 0)?, groups];
    let zeros = a.optional_tensor("weight_zero_points")?.map(|zeros| b.reshape(zeros, &shape)).transpose()?;
    let dtype = a.result_dtype()?;
    let scales = b.reshape(scales, &shape).and_then(|scales| b.cast(scales, dtype))?;
    let table = dequantize(b, levels, scales, zeros, &[1, group])?;
    index::take(b, table, a.tensor("indices")?, 0, Bounds::Strict)
}

/// `count` positions from `start_pos` on, along the first of `rank` axes.
fn from_start(b: &mut Builder, a: &Args, count: &Dim, rank: usize) -> Result<Value> {
    let (steps, start) = (positions(b, count, 0, rank)?, b.size_scalar(DType::I64, &a.size("start_pos")?)?);
    b.plus(steps, start)
}

/// A cache is `[batch, position, head, depth]`.
fn store(b: &mut Builder, a: &Args, cache: Value, rows: Value) -> Result<Value> {
    if let Some(places) = a.optional_tensor("indices")? {
        let batch = b.extent(rows, 0).and_then(|batch| positions(b, &batch, 0, 2))?;
        return index::put(b, cache, &[batch, places], rows, 0, Bounds::Strict, None);
    }
    let places = b.extent(rows, 1).and_then(|count| from_start(b, a, &count, 1))?;
    index::put(b, cache, &[places], rows, 1, Bounds::Strict, None)
}

/// The op's own result is a placeholder of one element.
fn update_cache(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let rows = a.tensor("value")?;
    Ok(vec![b.full(b.dtype(rows), &[1.into()], 0)?, store(b, a, a.tensor("cache")?, rows)?])
}

fn attention_with_cache(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let keys = store(b, a, a.tensor("key_cache")?, a.tensor("key")?)?;
    let values = store(b, a, a.tensor("value_cache")?, a.tensor("value")?)?;
    Ok(vec![attend(b, a, [a.tensor("query")?, keys, values])?, keys, values])
}

fn quantized_attention(b: &mut Builder, a: &Args) -> Result<Value> {
    let mut operand = |name: &str, letter: &str| {
        let (scales, zeros) = (a.tensor(&format!("{letter}_scales"))?, a.tensor(&format!("{letter}_zero_points"))?);
        let levels = a.tensor(name)?;
        let depth = b.extent(levels, 3)?.as_usize().ok_or_else(|| invalid(name, "must have a fixed depth"))?;
        dequantize(b, levels, scales, Some(zeros), &[1, 1, 1, depth])
    };
    let operands = [operand("query", "q")?, operand("key", "k")?, operand("value", "v")?];
    attend(b, a, operands)
}

/// Attention whose first query is at `start_pos`. With no mask, the keys end where the queries do.
fn attend(b: &mut Builder, a: &Args, operands: [Value; 3]) -> Result<Value> {
    if a.float_or("drpout_p", 0.0)? > 0.0 {
        return Err(training_mode("drpout_p"));
    }
    let order = if a.flag("is_seq_at_dim_2", false)? { [0, 1, 2, 3] } else { [0, 2, 1, 3] };
    let mut inputs = operands.iter().map(|&x| b.permute(x, &order)).collect::<Result<Vec<_>>>()?;
    let (queries, keys) = (b.extent(inputs[0], 2)?, b.extent(inputs[1], 2)?);
    let depth = b.extent(inputs[0], 3)?.as_const().ok_or_else(|| invalid("query", "must have a fixed depth"))?;
    let mask = match a.optional_tensor("attn_mask")? {
        Some(mask) => b.cast(mask, b.dtype(inputs[0]))?,
        None => {
            let last_seen = match a.flag("is_causal", false)? {
                true => from_start(b, a, &queries, 2)?,
                false => b.size_scalar(DType::I64, &(a.size("start_pos")? + &queries - 1))?,
            };
            positions(b, &keys, 1, 2).and_then(|key| b.binary(Binary::Le, key, last_seen))?
        }
    };
    inputs.push(with_rank(b, mask, 4)?);
    let scale = Float(a.float_or("scale", (depth as f64).sqrt().recip())?);
    b.add(Op::Attention { scale, empty_is_nan: false }, &inputs).and_then(|y| b.permute(y, &order))
}
