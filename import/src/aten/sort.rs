//! Sorting, selection by rank, and searching.

use latite_ir::{Binary, Bounds, Builder, Combine, DType, Dim, Op, Result, Value};

use super::args::invalid;
use super::rearrange::axis_or_flat;
use super::reduce::drop_axes;
use super::{Args, Row, many, one};
use crate::compose::index::{self, positions, take_along};
use crate::compose::reduce::{self as compose, reduce};
use crate::compose::{axis_of, flatten, formula, with_rank};

pub(super) const OPS: &[Row] = &[
    many("sort", sort).on_axis(),
    one("argsort", |b, a| Ok(sort(b, a)?[1])).on_axis(),
    one("msort", |b, a| Ok(compose::sort(b, a.input()?, 0, false)?.0)).on_axis(),
    many("topk", top_k).on_axis(),
    many("kthvalue", kth_value).on_axis(),
    many("median", median).on_axis(),
    many("nanmedian", median_of_numbers).on_axis(),
    one("searchsorted bucketize", search),
    many("_unique _unique2 unique_consecutive", unique),
    one("torchvision.nms", suppress),
];

fn sort(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (x, axis) = a.input_axis(b, "dim", -1)?;
    compose::sort(b, x, axis, a.flag("descending", false)?).map(|(values, order)| vec![values, order])
}

fn top_k(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (x, axis) = a.input_axis(b, "dim", -1)?;
    compose::top_k(b, x, axis, &a.size("k")?, a.flag("largest", true)?).map(|(values, order)| vec![values, order])
}

/// The value at a place in the ascending order, and its position.
fn ranked(
    b: &mut Builder,
    a: &Args,
    x: Value,
    axis: usize,
    place: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Vec<Value>> {
    let position = b.add(Op::ArgSort { descending: false, axis }, &[x]).and_then(|order| place(b, order))?;
    [take_along(b, x, position, axis, Bounds::Ignore)?, position]
        .into_iter()
        .map(|kept| drop_axes(b, a, kept, &[axis]))
        .collect()
}

fn kth_value(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (x, axis) = a.input_axis(b, "dim", -1)?;
    ranked(b, a, x, axis, |b, order| b.narrow(order, axis, a.size("k")? - 1, 1))
}

/// The lower of two middle values, or the first NaN.
fn median(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (x, axis) = axis_or_flat(b, a)?;
    ranked(b, a, x, axis, |b, order| {
        let middle = b.narrow(order, axis, (b.extent(x, axis)? - 1).floor_div(&2.into()), 1)?;
        let nan = b.binary(Binary::Ne, x, x)?;
        let (any_nan, first_nan) =
            (reduce(b, nan, Combine::Max, &[axis])?, b.add(Op::ArgReduce { greatest: true, axis }, &[nan])?);
        b.select(any_nan, first_nan, middle)
    })
}

fn median_of_numbers(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (x, axis) = axis_or_flat(b, a)?;
    let len = b.size_scalar(DType::I64, &b.extent(x, axis)?)?;
    let middle = formula(b, [len, x], |[len, x]| {
        let numbers = x.eq(x).cast(DType::I64).then(|b, ones| compose::sum(b, ones, &[axis]));
        (numbers.unless(numbers.eq(0.0), len) - 1.0) / 2.0
    })?;
    ranked(b, a, x, axis, |b, order| take_along(b, order, middle, axis, Bounds::Ignore))
}

/// A binary search, with a step for each bit of the longest sequence.
fn search(b: &mut Builder, a: &Args) -> Result<Value> {
    let [mut sorted, x] = super::promote::promoted(b, a, [a.get("sorted_sequence|boundaries"), a.get("self")])?;
    let axis = axis_of(-1, b.rank(sorted))?;
    if let Some(order) = a.optional_tensor("sorter")? {
        sorted = take_along(b, sorted, order, axis, Bounds::Strict)?;
    }
    let after_equals = a.flag("right", false)? || a.text_or("side", "left")? == "right";
    let (len, shape) = (b.extent(sorted, axis)?, b.shape(x).to_vec());
    let (end, mut passed) = (b.size_scalar(DType::I64, &len)?, b.full(DType::I64, &shape, 0)?);
    for step in (0..i32::BITS - 1).rev().map(|bit| 1i64 << bit).filter(|&step| step <= len.range().1) {
        let probe = b.binary_scalar(Binary::Add, passed, step - 1)?;
        let found = if axis == 0 {
            index::take(b, sorted, probe, 0, Bounds::Ignore)?
        } else {
            take_along(b, sorted, probe, axis, Bounds::Ignore)?
        };
        passed = formula(b, [passed, probe, end, found, x], |[passed, probe, end, found, x]| {
            let stops = if after_equals { found.gt(x) } else { found.ge(x) };
            (probe + 1.0).unless(stops | probe.ge(end), passed)
        })?;
    }
    b.cast(passed, a.result_dtype()?)
}

/// The distinct values, where each element is among them, and their counts. What was not asked for is empty.
fn unique(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (shape, flat) = (b.shape(a.input()?).to_vec(), flatten(b, a.input()?)?);
    if a.has("dim") && shape.len() > 1 {
        return Err(invalid("dim", "latite finds distinct elements, but not distinct rows; leave out `dim`"));
    }
    let len = b.extent(flat, 0)?;
    let at = positions(b, &len, 0, 1)?;
    let (sorted, order) = if a.op == "unique_consecutive" { (flat, at) } else { compose::sort(b, flat, 0, false)? };
    let previous =
        b.binary_scalar(Binary::Sub, at, 1).and_then(|before| index::take(b, sorted, before, 0, Bounds::Ignore))?;
    let is_first = formula(b, [at, sorted, previous], |[at, x, previous]| at.eq(0.0) | x.ne(previous))?;
    let values = index::masked_select(b, sorted, is_first)?;
    let begun =
        b.cast(is_first, DType::I64).and_then(|ones| b.add(Op::Scan { combine: Combine::Sum, axis: 0 }, &[ones]))?;
    let (group, unit, empty) =
        (b.binary_scalar(Binary::Sub, begun, 1)?, b.scalar(DType::I64, 1), b.full(DType::I64, &[0.into()], 0)?);
    let inverse =
        index::put(b, at, &[order], group, 0, Bounds::Ignore, None).and_then(|inverse| b.reshape(inverse, &shape))?;
    let blank = b.full(DType::I64, &[b.extent(values, 0)?], 0)?;
    let counts = index::put(b, blank, &[group], unit, 0, Bounds::Ignore, Some(Combine::Sum))?;
    let wanted = |result: usize, value| {
        if a.result_extent(result, 0).is_some_and(|extent| extent.is(0)) && !len.is(0) { empty } else { value }
    };
    Ok(vec![values, wanted(1, inverse), wanted(2, counts)])
}

fn suppress(b: &mut Builder, a: &Args) -> Result<Value> {
    let (boxes, scores) = (with_rank(b, a.tensor("dets")?, 3)?, with_rank(b, a.tensor("scores")?, 3)?);
    let count: Dim = b.extent(boxes, 1)?;
    let limits = [
        b.size_scalar(DType::I64, &count)?,
        a.get("iou_threshold").cast(b, DType::F32)?,
        b.scalar(DType::F32, f64::NEG_INFINITY),
    ];
    let kept = b.fresh_symbol(0, Some(count.range().1.min(latite_ir::Symbol::UNBOUNDED)), count.hint() / 2);
    let chosen = b.add(Op::Suppress(kept), &[&[boxes, scores], &limits[..]].concat())?;
    index::pick(b, chosen, 1, 2)
}
