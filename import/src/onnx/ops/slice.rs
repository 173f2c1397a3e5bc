//! Ops that cut, join or pad along axes.

use latite_ir::{Builder, DType, Dim, MAX_RANK, Op, PadMode, Symbol, Value};

use super::Import::{Many, One};
use super::shape::extents;
use super::{Node, Table};
use crate::compose::{flatten, index, pad, recurrent};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("Slice", One(slice)),
    ("Concat", One(concat)),
    ("Split", Many(split)),
    ("Pad", One(padded)),
    ("CenterCropPad", One(center_crop_pad)),
    ("Trilu", One(triangle)),
    ("ReverseSequence", One(reverse_sequence)),
];

/// A position that may count from the end, clamped to `least..=most`.
fn position(at: &Dim, extent: &Dim, least: i64, most: &Dim) -> Dim {
    // Exporters spell "to the end" with the greatest i32 or i64, or one less.
    let far = Symbol::UNBOUNDED - 1;
    let counted = match at.as_const() {
        Some(at) if at >= far && extent.as_const().is_none() => return most.clone(),
        Some(at) if at <= -far && extent.as_const().is_none() => return most.minimum(&least.into()),
        _ => at + (-at - 1).step() * extent,
    };
    counted.maximum(&least.into()).minimum(most)
}

fn slice_axis(b: &mut Builder, n: &Node, x: Value, axis: usize, [start, end, step]: [&Dim; 3]) -> Result<Value> {
    let extent = b.extent(x, axis)?;
    b.guard((-step.abs()).step(), "a slice's step must not be zero")?;
    // A longer step takes the same elements, and its sums could pass the 32 bits of a shader's sizes.
    let reach = match step.as_const() {
        Some(_) => extent.range().1.clamp(1, Symbol::UNBOUNDED).into(),
        None => extent.maximum(&1.into()),
    };
    let step = step.minimum(&reach).maximum(&-&reach);
    let forward = || {
        let (start, end) = (position(start, &extent, 0, &extent), position(end, &extent, 0, &extent));
        ((end - &start).ceil_div(&step.maximum(&1.into())), start)
    };
    let backward = || {
        let (start, end) = (position(start, &extent, 0, &(&extent - 1)), position(end, &extent, -1, &(&extent - 1)));
        ((&start - end).ceil_div(&(-&step).maximum(&1.into())), start)
    };
    // Taking the first or last element of a dynamic axis to be there keeps the result's extent a literal.
    let is_last = start.is(-1) && position(end, &extent, 0, &extent) == extent;
    let is_one = step.is(1) && extent.as_const().is_none() && (is_last || start.is(0) && end.is(1));
    if is_one && !(extent.may_be_zero() && n.scope.is_near_the_end()) {
        let advice = format!("axis {axis} of {} must not be empty; fix its size with --dim", b.ty(x));
        b.guard((-&extent).step(), advice)?;
        let start = if is_last { &extent - 1 } else { 0.into() };
        return Ok(b.add(Op::Slice { axis, start, step, len: 1.into() }, &[x])?);
    }
    let (len, first) = match step.step() {
        ahead if ahead.is(1) => forward(),
        ahead if ahead.is(0) => backward(),
        ahead => {
            let (up, down) = (forward(), backward());
            (&down.0 + &ahead * (up.0 - &down.0), &down.1 + &ahead * (up.1 - &down.1))
        }
    };
    let (len, first) = (b.simplify(&len.maximum(&0.into()))?, b.simplify(&first)?);
    if step.is(1) && first.is(0) && len == extent {
        return Ok(x);
    }
    Ok(b.add(Op::Slice { axis, start: first, step, len }, &[x])?)
}

/// Starts, ends or steps. One that is read when the model runs may be any integer.
fn bounds(b: &mut Builder, n: &Node, attribute: &str, index: usize) -> Result<Option<Vec<Dim>>> {
    let unknown = n.optional(index)?.filter(|&list| !b.is_constant(list) && b.known_sizes(list).is_none());
    let count = |list| b.ty(list).elements().as_usize().filter(|&count| count <= MAX_RANK);
    let Some((list, count)) = unknown.and_then(|list| Some((list, count(list)?))) else {
        return n.sizes_from(b, attribute, index);
    };
    let list = flatten(b, list)?;
    (0..count).map(|at| Ok(Some(index::pick(b, list, 0, at).and_then(|bound| b.item_saturating(bound))?))).collect()
}

fn slice(b: &mut Builder, n: &Node) -> Result<Value> {
    let mut x = n.input(0)?;
    let (Some(starts), Some(ends)) = (bounds(b, n, "starts", 1)?, bounds(b, n, "ends", 2)?) else {
        return Err(Error::malformed("the starts or the ends are missing"));
    };
    let axes = n.axes(b, 3, b.rank(x))?.unwrap_or_else(|| (0..starts.len()).collect());
    let steps = bounds(b, n, "steps", 4)?.unwrap_or_else(|| vec![1.into(); starts.len()]);
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] {
        return Err(Error::malformed("the starts, ends, axes and steps differ in length"));
    }
    for (at, &axis) in axes.iter().enumerate() {
        x = slice_axis(b, n, x, axis, [&starts[at], &ends[at], &steps[at]])?;
    }
    Ok(x)
}

fn concat(b: &mut Builder, n: &Node) -> Result<Value> {
    let mut parts = n.inputs()?;
    // PyTorch lets an empty vector join tensors of any rank.
    let rank = parts.iter().map(|&part| b.rank(part)).max().unwrap_or(0);
    parts.retain(|&part| b.rank(part) == rank || !b.ty(part).elements().is(0));
    let axis = n.axis(0, rank)?;
    let whole = b.concat(&parts, axis)?;
    let extent = b.extent(whole, axis)?;
    // A detector joins the boxes of all its classes, each with a count of its own.
    let len = b.abridge(&extent)?;
    if len == extent {
        return Ok(whole);
    }
    Ok(b.add(Op::Slice { axis, start: 0.into(), step: 1.into(), len }, &[whole])?)
}

/// Cuts an axis into neighbouring parts that fill it.
pub fn cut(b: &mut Builder, x: Value, axis: usize, lens: &[Dim]) -> Result<Vec<Value>> {
    let extent = b.extent(x, axis)?;
    b.guard(lens.iter().sum::<Dim>() - &extent, format!("the parts {lens:?} must add up to {extent}"))?;
    let mut start = Dim::default();
    let mut part = |len: &Dim| {
        let next = &start + len;
        Ok(b.narrow(x, axis, std::mem::replace(&mut start, next), len)?)
    };
    lens.iter().map(&mut part).collect()
}

fn split(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (x, count) = (n.input(0)?, n.proto.outputs.len().max(1));
    let axis = n.axis(0, b.rank(x))?;
    let lens = match n.sizes_from(b, "split", 1)?.filter(|lens| !lens.is_empty()) {
        Some(lens) => lens,
        None => {
            let extent = b.extent(x, axis)?;
            let len = extent.ceil_div(&count.into());
            let last = if n.opset < 18 { len.clone() } else { extent - &len * Dim::from(count - 1) };
            std::iter::repeat_n(len, count - 1).chain([last]).collect()
        }
    };
    cut(b, x, axis, &lens)
}

fn padded(b: &mut Builder, n: &Node) -> Result<Value> {
    use PadMode::{Constant, Edge, Reflect, Wrap};
    let x = n.input(0)?;
    let mode = n.choice("mode", &[("constant", Constant), ("reflect", Reflect), ("edge", Edge), ("wrap", Wrap)])?;
    let axes = n.axes(b, 3, b.rank(x))?.unwrap_or_else(|| (0..b.rank(x)).collect());
    let pads = n.sizes_from(b, "pads", 1)?.filter(|pads| pads.len() == 2 * axes.len());
    let pads = pads.ok_or_else(|| Error::malformed(format!("`pads` must have {} values", 2 * axes.len())))?;
    let fill = n.filled(b, 2)?.unwrap_or_else(|| b.scalar(b.dtype(x), n.float("value", 0.0)));
    let count = |(at, &axis): (usize, &usize)| (axis, pads[at].clone(), pads[at + axes.len()].clone());
    Ok(pad::pad(b, x, &axes.iter().enumerate().map(count).collect::<Vec<_>>(), mode, Some(fill))?)
}

fn center_crop_pad(b: &mut Builder, n: &Node) -> Result<Value> {
    let (mut x, lens) = (n.input(0)?, extents(b, n, 1)?);
    let axes = n.axes(b, 2, b.rank(x))?.unwrap_or_else(|| (0..b.rank(x)).collect());
    if axes.len() != lens.len() {
        return Err(Error::malformed(format!("the shape must have {} values", axes.len())));
    }
    for (axis, len) in axes.into_iter().zip(lens) {
        let added = len - b.extent(x, axis)?;
        let half = |count: Dim| count.maximum(&0.into()).floor_div(&2.into());
        let before = half(added.clone()) - half(-&added);
        x = pad::pad(b, x, &[(axis, before.clone(), added - before)], PadMode::Constant, None)?;
    }
    Ok(x)
}

fn triangle(b: &mut Builder, n: &Node) -> Result<Value> {
    let offset = n.optional(1)?.unwrap_or_else(|| b.scalar(DType::I64, 0));
    let offset = b.reshape(offset, &[])?;
    Ok(index::triangle(b, n.input(0)?, n.int("upper") != Some(0), offset)?)
}

fn reverse_sequence(b: &mut Builder, n: &Node) -> Result<Value> {
    let time = match (n.int("time_axis").unwrap_or(0), n.int("batch_axis").unwrap_or(1)) {
        (0, 1) => 0,
        (1, 0) => 1,
        _ => return Err(Error::malformed("the time and batch axes must be 0 and 1")),
    };
    let x = b.transpose(n.input(0)?, 0, time)?;
    let reversed = recurrent::reverse_sequences(b, x, n.input(1)?)?;
    Ok(b.transpose(reversed, 0, time)?)
}
