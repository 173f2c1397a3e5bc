//! Finds how many keys each query can see at most, so that the cost of attention follows the filled part of a cache.

use latite_ir::{Binary, Builder, Combine, DType, Dim, Float, Op, Tensor, Unary, Value};

use super::{Legalizer, widened};
use crate::coords::with_axis;
use crate::{Result, Scoring};

/// The widest head that the fused kernels keep in registers.
const WIDEST_HEAD: usize = 256;
/// How many nodes of a mask are looked at.
const SEARCH_STEPS: u32 = 64;

impl Legalizer<'_> {
    pub(super) fn attention(
        &mut self,
        inputs: &[Value],
        scale: Float,
        slope: Float,
        empty_is_nan: bool,
    ) -> Result<Value> {
        let b = &mut self.builder;
        let is_all = |b: &Builder, x: Value, number: f64| {
            b.constant_of(x).and_then(Tensor::uniform_value).is_some_and(|value| value.to_f64() == number)
        };
        let mut scoring = Scoring {
            slope: (slope.0 != 0.0).then(|| b.scalar(DType::F32, slope.0)),
            mask: inputs.get(3).copied().filter(|&mask| b.dtype(mask) != DType::Bool || !is_all(b, mask, 1.0)),
            limit: None,
            sinks: inputs.get(4).copied().filter(|&sinks| !is_all(b, sinks, f64::NEG_INFINITY)),
            newest: None,
        };
        let narrow = |&x: &Value| b.shape(x)[3].as_usize().is_some_and(|d| (1..=WIDEST_HEAD).contains(&d));
        if !inputs[..3].iter().all(narrow) {
            return self.unfused_attention(inputs, scale, scoring, empty_is_nan);
        }
        let keys = b.shape(inputs[1])[2].clone();
        let searched = scoring.mask.filter(|&mask| b.dtype(mask) == DType::Bool && b.shape(mask).last() == Some(&keys));
        if let Some(limit) = searched.and_then(|mask| key_limit(b, mask, &mut { SEARCH_STEPS })) {
            (scoring.mask, scoring.limit) = (scoring.mask.filter(|_| !limit.exact), Some(clamped(b, limit, &keys)?));
        }
        let mut inputs = [&inputs[..3], scoring.mask.as_slice()].concat();
        scoring.newest = self.split_off_newest(&mut inputs)?;
        let result = self.builder.add(Op::Attention { scale, empty_is_nan }, &inputs)?;
        self.scorings.insert(result, scoring);
        Ok(result)
    }

    fn unfused_attention(
        &mut self,
        inputs: &[Value],
        scale: Float,
        scoring: Scoring,
        empty_is_nan: bool,
    ) -> Result<Value> {
        let b = &mut self.builder;
        let (dtype, heads) = (b.dtype(inputs[0]), b.shape(inputs[0])[1].clone());
        let q = b.cast(inputs[0], widened(dtype))?;
        let mut for_each_head = |x: Value| {
            let shape = b.shape(x).to_vec();
            let apart = b.unsqueeze(x, 2)?;
            let repeated = b.expand(apart, &with_axis(b.shape(apart), 2, heads.floor_div(&shape[1])))?;
            let joined = b.reshape(repeated, &with_axis(&shape, 1, heads.clone()))?;
            b.cast(joined, widened(dtype))
        };
        let (k, v) = (for_each_head(inputs[1])?, for_each_head(inputs[2])?);
        let k = b.transpose(k, 2, 3)?;
        let mut scores = b.matmul(q, k)?;
        if let Some(slope) = scoring.slope {
            scores = b.times(scores, slope).and_then(|scores| b.unary(Unary::Tanh, scores))?;
        }
        scores = b.binary_scalar(Binary::Mul, scores, scale.0)?;
        let hidden = b.scalar(widened(dtype), f64::NEG_INFINITY);
        if let Some(mask) = scoring.mask {
            scores = if b.dtype(mask) == DType::Bool {
                b.select(mask, scores, hidden)?
            } else {
                let mask = b.cast(mask, widened(dtype))?;
                b.plus(scores, mask)?
            };
        }
        let shape = b.shape(scores).to_vec();
        if let Some(sinks) = scoring.sinks {
            let sinks = b.cast(sinks, widened(dtype)).and_then(|it| b.expand(it, &with_axis(&shape, 3, 1.into())))?;
            scores = b.add(Op::Concat { axis: 3 }, &[scores, sinks])?;
        }
        let mut weights = b.add(Op::Softmax { log: false, axis: 3 }, &[scores])?;
        if !empty_is_nan {
            let best = b.add(Op::Reduce { combine: Combine::Max, axes: vec![3] }, &[scores])?;
            let (empty, zero) = (b.binary(Binary::Eq, best, hidden)?, b.scalar(widened(dtype), 0));
            weights = b.select(empty, zero, weights)?;
        }
        if scoring.sinks.is_some() {
            weights =
                b.add(Op::Slice { axis: 3, start: 0.into(), step: 1.into(), len: shape[3].clone() }, &[weights])?;
        }
        let result = b.matmul(weights, v)?;
        Ok(b.cast(result, dtype)?)
    }
}

/// A mask is false wherever a key's number is beyond `bound`.
#[derive(Clone, Copy)]
struct KeyLimit {
    /// An i64 tensor that broadcasts to the mask with a last extent of 1.
    bound: Value,
    /// Whether the key at `bound` may itself be seen.
    inclusive: bool,
    /// Whether the mask is true for every other key, and so need not be read.
    exact: bool,
}

/// An i32 count in `0..=keys`.
fn clamped(b: &mut Builder, limit: KeyLimit, keys: &Dim) -> Result<Value> {
    let last = i64::from(limit.inclusive);
    let most = b.size_scalar(DType::I64, &(keys - last))?;
    let bound = b.binary(Binary::Min, limit.bound, most)?;
    let bound = b.binary_scalar(Binary::Max, bound, -last)?;
    let bound = b.cast(bound, DType::I32)?;
    Ok(b.binary_scalar(Binary::Add, bound, last)?)
}

fn key_limit(b: &mut Builder, mask: Value, steps: &mut u32) -> Option<KeyLimit> {
    *steps = steps.checked_sub(1)?;
    let node = b.node(mask).clone();
    let keys = node.ty.shape.last()?;
    let spans_keys = |b: &Builder, x: Value| b.shape(x).last() == Some(keys);
    let per_row = |shape: &[Dim]| with_axis(shape, shape.len() - 1, 1.into());
    match (&node.op, &node.inputs[..]) {
        (Op::Binary(Binary::BitAnd), parts) => {
            let limit = parts.iter().find_map(|&part| spans_keys(b, part).then(|| key_limit(b, part, steps))?)?;
            Some(KeyLimit { exact: false, ..limit })
        }
        (Op::Binary(Binary::Le | Binary::Lt), &[key, row]) | (Op::Binary(Binary::Ge | Binary::Gt), &[row, key]) => {
            let row = without_expand(b, row);
            let (key, row) = across_diagonal(b, key, row).unwrap_or((key, row));
            if !b.shape(row).last().is_none_or(|extent| extent.is(1)) || !spans_keys(b, key) {
                return None;
            }
            // Positions start at or above zero, so a key's number never exceeds its position.
            let first = counts_from(b, key, steps).filter(Dim::is_non_negative)?;
            let inclusive = matches!(node.op, Op::Binary(Binary::Le | Binary::Ge));
            Some(KeyLimit { bound: b.cast(row, DType::I64).ok()?, inclusive, exact: first.is(0) })
        }
        (Op::Expand(_), &[x]) if spans_keys(b, x) => key_limit(b, x, steps),
        (Op::Slice { axis, start, step, .. }, &[x]) if axis + 1 == node.ty.rank() => {
            (start.is(0) && step.is(1)).then(|| key_limit(b, x, steps))?
        }
        (op @ (Op::Reshape(_) | Op::Slice { .. }), &[x]) if spans_keys(b, x) => {
            let limit = key_limit(b, x, steps)?;
            let bound = b.expand(limit.bound, &per_row(b.shape(x))).ok()?;
            let op = if matches!(op, Op::Reshape(_)) { Op::Reshape(per_row(&node.ty.shape)) } else { op.clone() };
            Some(KeyLimit { bound: b.add(op, &[bound]).ok()?, ..limit })
        }
        _ => None,
    }
}

/// `key - query` beside a small `offset`, as `key` beside `query + offset`.
fn across_diagonal(b: &mut Builder, distance: Value, offset: Value) -> Option<(Value, Value)> {
    let distance = match (b.op(distance), &b.node(distance).inputs[..]) {
        (Op::Reshape(shape), &[matrix]) if shape.ends_with(b.shape(matrix)) => matrix,
        _ => distance,
    };
    let (Op::Binary(Binary::Sub), &[key, query]) = (b.op(distance), &b.node(distance).inputs[..]) else { return None };
    let numbers = if let Op::Reshape(_) = b.op(query) { b.node(query).inputs[0] } else { query };
    let is_small = |x: Value| {
        let fit = |tensor: &Tensor| tensor.values().all(|value| i32::try_from(value.to_i128()).is_ok());
        b.dtype(x) == DType::I64 && (matches!(b.op(x), Op::Iota(_)) || b.constant_of(x).is_some_and(fit))
    };
    (is_small(numbers) && is_small(offset)).then(|| Some((key, b.plus(query, offset).ok()?)))?
}

fn without_expand(b: &Builder, x: Value) -> Value {
    if matches!(b.op(x), Op::Expand(_)) { b.node(x).inputs[0] } else { x }
}

/// The first value of an i32 or i64 tensor that counts up by one along its last axis, and varies along no other.
fn counts_from(b: &Builder, x: Value, steps: &mut u32) -> Option<Dim> {
    *steps = steps.checked_sub(1)?;
    let node = b.node(x);
    if !matches!(node.ty.dtype, DType::I32 | DType::I64) {
        return None;
    }
    let same_keys = |x: Value| b.shape(x).last() == node.ty.shape.last();
    match (&node.op, &node.inputs[..]) {
        (Op::Iota(_), []) => Some(0.into()),
        (Op::Const(tensor), []) if Some(&tensor.len()) == tensor.shape().last() => {
            let first = tensor.values().next()?.to_i128();
            let counts = tensor.values().zip(first..).all(|(value, expected)| value.to_i128() == expected);
            counts.then_some(i64::try_from(first).ok()?.into())
        }
        (Op::Reshape(_) | Op::Expand(_) | Op::Cast(_), &[x]) if same_keys(x) => counts_from(b, x, steps),
        _ => None,
    }
}
