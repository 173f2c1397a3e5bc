//! Ops that share their operand's storage, and their copying twins.

use latite_ir::{Bounds, Builder, DType, Dim, Op, Result, Value};

use super::activation::training_mode;
use super::args::invalid;
use super::write::{affine, inverse};
use super::{Args, Row, Sharing, many, one};
use crate::compose::index::{self, positions};
use crate::compose::{axis_of, flatten, with_rank};

pub(super) const OPS: &[Row] = &[
    one("alias detach lift_fresh positive resolve_conj resolve_neg requires_grad", |_, a| a.input()).view(),
    one("clone alias_copy detach_copy lift_fresh_copy", |_, a| a.input()).by_parts(),
    one("contiguous", |_, a| a.input()).shares(Sharing::IfUnchanged),
    one("to type_as chalf", convert).shares(Sharing::IfUnchanged),
    one("_to_copy prims.convert_element_type", convert).by_parts(),
    one("dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout).view(),
    many("native_dropout", native_dropout),
    one("view _unsafe_view view_as", reshape).view(),
    one("reshape reshape_as _reshape_alias", reshape).shares(Sharing::IfViewable),
    one("view_copy _reshape_copy", reshape).by_parts(),
    one("flatten ravel", flatten_axes).shares(Sharing::IfViewable).on_axis(),
    one("unflatten", unflatten).view(),
    one("squeeze", squeeze).view().on_axis(),
    one("squeeze_copy", squeeze).by_parts().on_axis(),
    one("unsqueeze", unsqueeze).view(),
    one("unsqueeze_copy", unsqueeze).by_parts(),
    one("expand broadcast_to expand_as", expand).view(),
    one("expand_copy", expand).by_parts(),
    one("permute", permute).view(),
    one("permute_copy", permute).by_parts(),
    one("transpose swapaxes swapdims mT mH adjoint", transpose).view().on_axis(),
    one("transpose_copy", transpose).by_parts().on_axis(),
    one("t numpy_T matrix_H", reverse_axes).view(),
    one("t_copy", reverse_axes).by_parts(),
    one("movedim moveaxis", move_axes).view().on_axis(),
    one("slice", slice).view(),
    one("slice_copy", slice).by_parts(),
    one("narrow", narrow).view(),
    one("narrow_copy", narrow).by_parts(),
    one("select", select).view(),
    one("select_copy", select).by_parts(),
    one("diagonal linalg_diagonal", diagonal).view(),
    one("diagonal_copy", diagonal).by_parts(),
    one("unfold", unfold).view().on_axis(),
    one("unfold_copy", unfold).by_parts().on_axis(),
    one("as_strided as_strided_copy", as_strided).shares(Sharing::Storage),
    many("split split_with_sizes chunk tensor_split hsplit vsplit dsplit", split).view(),
    many("split_copy split_with_sizes_copy unsafe_split unsafe_split_with_sizes unsafe_chunk", split).by_parts(),
    many("unbind", unbind).view(),
    many("unbind_copy", unbind).by_parts(),
];

fn convert(b: &mut Builder, a: &Args) -> Result<Value> {
    b.cast(a.input()?, a.result_dtype()?)
}

fn dropout(_: &mut Builder, a: &Args) -> Result<Value> {
    if a.flag("train", true)? && a.float_or("p", 0.0)? > 0.0 { Err(training_mode("train")) } else { a.input() }
}

fn native_dropout(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let x = dropout(b, a)?;
    let shape = b.shape(x).to_vec();
    Ok(vec![x, b.full(DType::Bool, &shape, true)?])
}

/// The sizes given, or the shape of the tensor `other`.
fn wanted_shape(b: &Builder, a: &Args) -> Result<Vec<Dim>> {
    a.optional_tensor("other")?.map_or_else(|| a.sizes("size|shape"), |other| Ok(b.shape(other).to_vec()))
}

/// Replaces a -1 with what the other extents leave of `elements`. They start at axis `first` of the result.
fn complete(a: &Args, mut shape: Vec<Dim>, elements: &Dim, first: usize) -> Vec<Dim> {
    if let Some(axis) = shape.iter().position(|extent| extent.is(-1)) {
        shape[axis] = 1.into();
        let others: Dim = shape.iter().product();
        let quotient = elements.floor_div(&others);
        let exact = &quotient * &others == *elements && !others.is(0);
        shape[axis] = a.result_extent(0, first + axis).filter(|_| !exact).unwrap_or(quotient);
    }
    shape
}

fn reshape(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = a.input()?;
    match a.dtype("dtype")? {
        Some(dtype) => reinterpret(b, x, dtype),
        None => b.reshape(x, &complete(a, wanted_shape(b, a)?, &b.ty(x).elements(), 0)),
    }
}

/// The same bytes as another dtype. Where the widths differ, the last axis grows or shrinks.
fn reinterpret(b: &mut Builder, x: Value, dtype: DType) -> Result<Value> {
    let unsigned = |dtype: DType| [DType::U8, DType::U16, DType::U32, DType::U64][dtype.size().ilog2() as usize];
    let as_type = |b: &mut Builder, x, to| {
        if b.dtype(x) == to || [b.dtype(x), to].contains(&DType::Bool) {
            b.cast(x, to)
        } else {
            b.add(Op::Bitcast(to), &[x])
        }
    };
    let from = b.dtype(x);
    if from.size() == dtype.size() {
        let x = if from == DType::Bool { b.cast(x, DType::U8)? } else { x };
        return as_type(b, x, dtype);
    }
    let (narrow, wide) = if from.size() < dtype.size() { (from, dtype) } else { (dtype, from) };
    let (last, parts) = (axis_of(-1, b.rank(x))?, Dim::from(wide.size() / narrow.size()));
    let shifts = positions(b, &parts, 0, 1).and_then(|at| affine(b, at, &(narrow.size() * 8).into(), &0.into()))?;
    let (shifts, bits) = (b.cast(shifts, unsigned(wide))?, as_type(b, x, unsigned(from))?);
    let mut shape = b.shape(x).to_vec();
    let changed = if from == wide {
        shape[last] = &shape[last] * parts;
        b.unsqueeze(bits, last + 1).and_then(|bits| b.binary(latite_ir::Binary::ShiftRight, bits, shifts))?
    } else {
        shape[last] = shape[last].floor_div(&parts);
        let grouped =
            b.reshape(bits, &[&shape[..], &[parts]].concat()).and_then(|bits| b.cast(bits, unsigned(wide)))?;
        let placed = b.binary(latite_ir::Binary::ShiftLeft, grouped, shifts)?;
        crate::compose::reduce::sum(b, placed, &[last + 1])?
    };
    let changed = b.reshape(changed, &shape).and_then(|changed| b.cast(changed, unsigned(dtype)))?;
    as_type(b, changed, dtype)
}

fn flatten_axes(b: &mut Builder, a: &Args) -> Result<Value> {
    let ((x, first), (_, last)) = (a.input_axis(b, "start_dim", 0)?, a.input_axis(b, "end_dim", -1)?);
    let mut shape = b.shape(x).to_vec();
    let merged: Dim = shape.drain(first..=last.max(first)).product();
    shape.insert(first, merged);
    b.reshape(x, &shape)
}

fn unflatten(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, axis) = a.input_axis(b, "dim", 0)?;
    let mut shape = b.shape(x).to_vec();
    let parts = complete(a, a.sizes("sizes")?, &shape[axis], axis);
    shape.splice(axis..=axis, parts);
    b.reshape(x, &shape)
}

/// An axis that is dynamic in the archive stays, also where `--dim` has made it 1.
fn squeeze(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = a.input()?;
    let named = if a.has("dim") && a.ints("dim")?.is_empty() { Vec::new() } else { a.axes("dim", b.rank(x))? };
    let mut axes: Vec<usize> = named.into_iter().filter(|&axis| b.shape(x)[axis].is(1)).collect();
    let result_rank = a.expected.first().and_then(Option::as_ref).map_or(0, |expected| expected.shape.len());
    axes.drain(..axes.len().saturating_sub(b.rank(x).saturating_sub(result_rank)));
    b.squeeze(x, &axes)
}

fn unsqueeze(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = a.input()?;
    b.unsqueeze(x, a.axis("dim", 0, b.rank(x) + 1)?)
}

fn expand(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, mut shape) = (a.input()?, wanted_shape(b, a)?);
    for (extent, held) in shape.iter_mut().rev().zip(b.shape(x).iter().rev()).filter(|(extent, _)| extent.is(-1)) {
        *extent = held.clone();
    }
    b.expand(x, &shape)
}

fn permute(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = a.input()?;
    b.permute(x, &a.axes("dims", b.rank(x))?)
}

fn transpose(b: &mut Builder, a: &Args) -> Result<Value> {
    let ((x, first), (_, second)) = (a.input_axis(b, "dim0|axis0", -2)?, a.input_axis(b, "dim1|axis1", -1)?);
    b.transpose(x, first, second)
}

fn reverse_axes(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = a.input()?;
    b.permute(x, &(0..b.rank(x)).rev().collect::<Vec<_>>())
}

fn move_axes(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, rank) = a.input().map(|x| (x, b.rank(x)))?;
    let (sources, destinations) = (a.axes("source", rank)?, a.axes("destination", rank)?);
    if sources.len() != destinations.len() {
        return Err(invalid("destination", "must have as many axes as the source"));
    }
    let mut others = (0..rank).filter(|axis| !sources.contains(axis));
    let source_of = |to| destinations.iter().position(|&destination| destination == to).map(|which| sources[which]);
    b.permute(x, &(0..rank).filter_map(|to| source_of(to).or_else(|| others.next())).collect::<Vec<_>>())
}

/// Counts a negative position from the end.
fn from_front(position: &Dim, extent: &Dim) -> Dim {
    position + (-position - 1).step() * extent
}

/// Python's `x[start:end:step]` on one axis. `declared` is PyTorch's own expression for the length.
fn python_slice(
    b: &mut Builder,
    x: Value,
    axis: usize,
    ends: [Option<Dim>; 2],
    step: Dim,
    declared: Option<Dim>,
) -> Result<Value> {
    let extent = b.extent(x, axis)?;
    if step.range().1 < 1 {
        return Err(invalid("step", "must be positive"));
    }
    let reach = Dim::from(latite_ir::Symbol::UNBOUNDED);
    let place = |position: Option<Dim>, default: &Dim| match position {
        Some(position) if position.as_const().is_some() && reach.is_at_most(&position) => extent.clone(),
        Some(position) => from_front(&position, &extent).maximum(&0.into()).minimum(&extent),
        None => default.clone(),
    };
    let [start, end] = ends;
    let (start, end) = (place(start, &0.into()), place(end, &extent));
    let own = (&end - &start).maximum(&0.into()).ceil_div(&step);
    // PyTorch's expression leaves out the clamps that its guards make idle, and so matches those of later nodes.
    let own = b.simplify(&own)?;
    let len = declared.filter(|declared| (declared - &own).may_be_zero()).unwrap_or(own.clone());
    b.guard(&len - own, format!("the slice of {} must have {len} elements, as when it was exported", b.ty(x)))?;
    if len == extent && step.is(1) { Ok(x) } else { b.add(Op::Slice { axis, start, step, len }, &[x]) }
}

/// The slice of the first argument that `slice` and `slice_scatter` name.
pub fn named_slice(b: &mut Builder, a: &Args, declared: impl FnOnce(&Builder, usize) -> Option<Dim>) -> Result<Value> {
    let (x, axis) = a.input_axis(b, "dim", 0)?;
    python_slice(
        b,
        x,
        axis,
        [a.optional_size("start")?, a.optional_size("end")?],
        a.size_or("step", 1)?,
        declared(b, axis),
    )
}

fn slice(b: &mut Builder, a: &Args) -> Result<Value> {
    named_slice(b, a, |_, axis| a.result_extent(0, axis))
}

fn narrow(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, axis) = a.input_axis(b, "dim", 0)?;
    let start = a.get("start").value().map_or_else(|| a.size("start"), |start| b.item(start))?;
    b.narrow(x, axis, from_front(&start, &b.extent(x, axis)?), a.size("length")?)
}

pub fn select(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, axis) = a.input_axis(b, "dim", 0)?;
    index::pick(b, x, axis, from_front(&a.size("index")?, &b.extent(x, axis)?))
}

pub fn diagonal(b: &mut Builder, a: &Args) -> Result<Value> {
    let defaults = if a.op.starts_with("linalg") { (-2, -1) } else { (0, 1) };
    let ((x, rows), (_, columns)) = (a.input_axis(b, "dim1", defaults.0)?, a.input_axis(b, "dim2", defaults.1)?);
    let offset = a.int_or("offset|diagonal", 0)?;
    let skipped = [Some(offset.saturating_abs().into()), None];
    let shifted = python_slice(b, x, if offset < 0 { rows } else { columns }, skipped, 1.into(), None)?;
    index::diagonal(b, shifted, rows, columns)
}

fn unfold(b: &mut Builder, a: &Args) -> Result<Value> {
    let ((x, axis), size) = (a.input_axis(b, "dimension", 0)?, a.size("size")?);
    b.guard((b.extent(x, axis)? - &size).minimum(&0.into()), format!("{} must hold a window of {size}", b.ty(x)))?;
    b.add(Op::Windows { axis, size, step: a.count("step")?, dilation: 1 }, &[x])
}

pub fn as_strided(b: &mut Builder, a: &Args) -> Result<Value> {
    let storage = flatten(b, a.input()?)?;
    strided_view(b, storage, &a.sizes("size")?, &a.sizes("stride")?, &a.size_or("storage_offset", 0)?)
}

/// The elements of a vector at `offset + coordinates . strides`.
pub fn strided_view(b: &mut Builder, storage: Value, sizes: &[Dim], strides: &[Dim], offset: &Dim) -> Result<Value> {
    if sizes.len() != strides.len() || sizes.len() > latite_ir::MAX_RANK {
        return Err(invalid("stride", "must have an entry for each size"));
    }
    let stored: Vec<Dim> =
        sizes.iter().zip(strides).map(|(size, stride)| if stride.is(0) { 1.into() } else { size.clone() }).collect();
    let mut order: Vec<usize> = (0..sizes.len()).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(strides[axis].hint()));
    let mut inner_first = order.iter().rev().filter(|&&axis| !stored[axis].is(1));
    let view = match inner_first
        .try_fold(Dim::from(1), |inner, &axis| (strides[axis] == inner).then(|| inner * &stored[axis]))
    {
        Some(dense_len) => {
            let span = b.narrow(storage, 0, offset, dense_len)?;
            let ordered = b.reshape(span, &order.iter().map(|&axis| stored[axis].clone()).collect::<Vec<_>>())?;
            b.permute(ordered, &inverse(&order))?
        }
        None => {
            let mut index = b.size_scalar(DType::I64, offset).and_then(|start| with_rank(b, start, sizes.len()))?;
            for (axis, stride) in strides.iter().enumerate() {
                let steps =
                    positions(b, &stored[axis], axis, sizes.len()).and_then(|at| affine(b, at, stride, &0.into()))?;
                index = b.plus(index, steps)?;
            }
            index::take(b, storage, index, 0, Bounds::Strict)?
        }
    };
    b.expand(view, sizes)
}

/// The parts lie side by side, so the lengths that the archive gives them say where each starts.
fn split(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let default_axis = match a.op {
        "hsplit" => i64::from(b.rank(a.input()?) > 1),
        "dsplit" => 2,
        _ => 0,
    };
    let (x, axis) = a.input_axis(b, "dim", default_axis)?;
    if a.has("indices") {
        let cuts: Vec<Option<Dim>> =
            [None].into_iter().chain(a.sizes("indices")?.into_iter().map(Some)).chain([None]).collect();
        let part = |(part, ends): (usize, &[Option<Dim>])| {
            python_slice(b, x, axis, [ends[0].clone(), ends[1].clone()], 1.into(), a.result_extent(part, axis))
        };
        return cuts.windows(2).enumerate().map(part).collect();
    }
    let (mut start, mut parts) = (Dim::from(0), Vec::new());
    for part in 0..a.expected.len() {
        let len = a.result_extent(part, axis).ok_or_else(|| invalid("split", "a part's length depends on data"))?;
        parts.push(b.narrow(x, axis, &start, &len)?);
        start = start + len;
    }
    b.guard(
        b.extent(x, axis)? - start,
        format!("{} must split into {} parts, as when it was exported", b.ty(x), parts.len()),
    )?;
    Ok(parts)
}

fn unbind(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (x, axis) = a.input_axis(b, "dim", 0)?;
    (0..a.expected.len()).map(|position| index::pick(b, x, axis, position)).collect()
}
