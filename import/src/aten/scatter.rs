//! Ops that write elements by index, by mask or through a view.

use latite_ir::{Binary, Bounds, Builder, Combine, DType, Dim, Result, Value};

use super::args::invalid;
use super::index::{Indexing, is_mask, rank_among_true};
use super::masked::{mask_behind, unpicked};
use super::promote::arithmetic_on;
use super::write::inverse;
use super::{Args, Row, one, trace, view, write_through};
use crate::compose::index::{self, put, put_along};
use crate::compose::reduce::reduce;
use crate::compose::{broadcast, flatten, with_rank};

pub(super) const OPS: &[Row] = &[
    one("index_put _unsafe_index_put _index_put_impl", index_put).by_parts(),
    one("index_copy index_fill index_add index_reduce", along_vector).on_axis(),
    one("scatter scatter_add scatter_reduce", scatter).on_axis(),
    one("put", put_flat),
    one("_unsafe_masked_index_put_accumulate", masked_accumulate),
    one("masked_scatter", masked_scatter),
    one("slice_scatter", slice_scatter).by_parts(),
    one("select_scatter", |b, a| view::select(b, a).and_then(|part| replace(b, a, part))).by_parts(),
    one("diagonal_scatter", |b, a| view::diagonal(b, a).and_then(|part| replace(b, a, part))).by_parts(),
    one("as_strided_scatter", |b, a| view::as_strided(b, a).and_then(|part| replace(b, a, part))),
    one("fill_diagonal", fill_diagonal),
    one("bincount", bin_count),
    one("histc", histogram),
];

fn index_put(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, accumulates) = (a.input()?, a.flag("accumulate", false)?);
    let values = a.get("values").cast(b, b.dtype(x))?;
    let leading_ones: Vec<usize> = (0..b.rank(values)).take_while(|&axis| b.shape(values)[axis].is(1)).collect();
    let values = b.squeeze(values, &leading_ones)?;
    if let Some(mask) = lone_mask(b, a, values)?.filter(|_| !accumulates) {
        return b.select(mask, values, x);
    }
    let Indexing { data, order, axis, indices } = Indexing::new(b, a)?;
    // A mask's coordinates may also index a larger tensor, to which the mask must not be broadcast.
    let behind = mask_behind(b, &indices).filter(|&(mask, _)| b.shape(x).starts_with(b.shape(mask)));
    let count = behind.map(|(_, count)| Dim::from(count));
    let is_picked = axis == 0 && order.is_sorted() && b.rank(values) + indices.len() == b.rank(x) + 1;
    if is_picked
        && count.as_ref() == b.shape(values).first()
        && let Some((mask, whole)) = unpicked(b, values)?
    {
        let whole = if accumulates { arithmetic_on(b, Binary::Add, x, whole)? } else { whole };
        return b.select(mask, whole, x);
    }
    let written = put(b, data, &indices, values, axis, Bounds::Signed, accumulates.then_some(Combine::Sum))?;
    b.permute(written, &inverse(&order))
}

/// The only index, shaped to broadcast, if it is a mask and each of its places takes the same values. Then the number
/// of places need not be known.
fn lone_mask(b: &mut Builder, a: &Args, values: Value) -> Result<Option<Value>> {
    let mut given = a.get("indices").items().iter().enumerate().filter_map(|(axis, item)| Some((axis, item.value()?)));
    let (Some((axis, mask)), None) = (given.next(), given.next()) else { return Ok(None) };
    let trailing = b.rank(a.input()?).checked_sub(axis + b.rank(mask));
    let Some(trailing) = trailing.filter(|&trailing| is_mask(b, mask) && b.rank(values) <= trailing) else {
        return Ok(None);
    };
    let shape = [b.shape(mask), &vec![Dim::from(1); trailing]].concat();
    b.reshape(mask, &shape).and_then(|mask| b.cast(mask, DType::Bool)).map(Some)
}

type Put<'a> = dyn Fn(&mut Builder, Value, Value, Option<Combine>) -> Result<Value> + 'a;

/// Scatters as the op's name and its arguments `reduce` and `include_self` say.
fn combined(b: &mut Builder, a: &Args, updates: Value, put: &Put) -> Result<Value> {
    use Combine::{Max, Min, Prod, Sum};
    let default = a.op.ends_with("_add").then_some(Sum);
    let table = [
        ("", default),
        ("add", Some(Sum)),
        ("sum", Some(Sum)),
        ("mean", Some(Sum)),
        ("multiply", Some(Prod)),
        ("prod", Some(Prod)),
        ("amax", Some(Max)),
        ("amin", Some(Min)),
    ];
    let (mut x, combine, includes_self) = (a.input()?, a.choice("reduce", &table)?, a.flag("include_self", true)?);
    let (dtype, shape) = (b.dtype(x), b.shape(x).to_vec());
    if let Some(combine) = combine.filter(|_| !includes_self) {
        // What a reduction gives over no values.
        let nothing = b.full(dtype, &[0.into()], 0).and_then(|empty| super::reduce::total(b, empty, combine, &[0]))?;
        x = b.reshape(nothing, &[]).and_then(|identity| put(b, x, identity, None))?;
    }
    let result = put(b, x, updates, combine)?;
    if a.text_or("reduce", "")? != "mean" {
        return Ok(result);
    }
    let (counts, unit) = (b.full(dtype, &shape, includes_self)?, b.scalar(dtype, 1));
    let counts = put(b, counts, unit, Some(Sum)).and_then(|counts| b.binary(Binary::Max, counts, unit))?;
    b.binary(if dtype.is_float() { Binary::Div } else { Binary::FloorDiv }, result, counts)
}

/// The ops whose index is a vector of positions along one axis.
fn along_vector(b: &mut Builder, a: &Args) -> Result<Value> {
    let ((x, axis), index) = (a.input_axis(b, "dim", 0)?, flatten(b, a.tensor("index")?)?);
    let mut updates = a.get("source|value").cast(b, b.dtype(x))?;
    if a.has("alpha") {
        updates = a.get("alpha").cast(b, b.dtype(x)).and_then(|alpha| arithmetic_on(b, Binary::Mul, updates, alpha))?;
    }
    let bounds = if a.op == "index_fill" { Bounds::Signed } else { Bounds::Strict };
    combined(b, a, updates, &|b, x, updates, combine| put(b, x, &[index], updates, axis, bounds, combine))
}

fn scatter(b: &mut Builder, a: &Args) -> Result<Value> {
    let ((x, axis), index) = (a.input_axis(b, "dim", 0)?, with_rank(b, a.tensor("index")?, 1)?);
    let mut updates = a.get("src|value").cast(b, b.dtype(x))?;
    for at in 0..b.rank(updates) {
        updates = b.narrow(updates, at, 0, b.extent(index, at)?)?;
    }
    combined(b, a, updates, &|b, x, updates, combine| put_along(b, x, index, updates, axis, Bounds::Strict, combine))
}

fn put_flat(b: &mut Builder, a: &Args) -> Result<Value> {
    let (shape, combine) = (b.shape(a.input()?).to_vec(), a.flag("accumulate", false)?.then_some(Combine::Sum));
    let (x, index, source) =
        (flatten(b, a.input()?)?, flatten(b, a.tensor("index")?)?, flatten(b, a.tensor("source")?)?);
    put(b, x, &[index], source, 0, Bounds::Signed, combine).and_then(|written| b.reshape(written, &shape))
}

fn masked_accumulate(b: &mut Builder, a: &Args) -> Result<Value> {
    let (Indexing { data, order, axis, indices }, zero) = (Indexing::new(b, a)?, b.scalar(b.dtype(a.input()?), 0));
    let values = b.select(a.tensor("mask")?, a.tensor("values")?, zero)?;
    let written = put(b, data, &indices, values, axis, Bounds::Ignore, Some(Combine::Sum))?;
    b.permute(written, &inverse(&order))
}

fn masked_scatter(b: &mut Builder, a: &Args) -> Result<Value> {
    let both = broadcast(b, &[a.input()?, a.tensor("mask")?])?;
    let (shape, mask, source) = (b.shape(both[0]).to_vec(), flatten(b, both[1])?, flatten(b, a.tensor("source")?)?);
    // One more element in front, which the other places read, so that only a source that is too short fails the run.
    let source = crate::compose::pad::pad(b, source, &[(0, 1.into(), 0.into())], latite_ir::PadMode::Constant, None)?;
    let rank = rank_among_true(b, mask)?;
    let place = crate::compose::formula(b, [rank, mask], |[rank, mask]| (rank + 1.0).when(mask, 0.0))?;
    let taken = index::take(b, source, place, 0, Bounds::Strict).and_then(|taken| b.reshape(taken, &shape))?;
    b.select(both[1], taken, both[0])
}

fn slice_scatter(b: &mut Builder, a: &Args) -> Result<Value> {
    let source = a.tensor("src")?;
    view::named_slice(b, a, |b, axis| b.shape(source).get(axis).cloned()).and_then(|part| replace(b, a, part))
}

/// The first argument, with the second in place of its view `part`.
fn replace(b: &mut Builder, a: &Args, part: Value) -> Result<Value> {
    let (x, shape) = (a.input()?, b.shape(part).to_vec());
    let steps = trace(b, x, part).ok_or_else(|| invalid("self", "cannot be written through this view"))?;
    let source = a.at(1).cast(b, b.dtype(x)).and_then(|source| b.expand(source, &shape))?;
    write_through(b, x, &steps, source)
}

fn fill_diagonal(b: &mut Builder, a: &Args) -> Result<Value> {
    if b.rank(a.input()?) != 2 || a.flag("wrap", false)? {
        return Err(invalid("self", "must be a matrix, filled without wrapping"));
    }
    view::diagonal(b, a).and_then(|part| replace(b, a, part))
}

fn bin_count(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = a.input()?;
    let dtype = match a.optional_tensor("weights")?.map(|weights| b.dtype(weights)) {
        None => DType::I64,
        Some(DType::F32) => DType::F32,
        Some(_) => DType::F64,
    };
    let greatest = b.cast(x, DType::I64).and_then(|x| reduce(b, x, Combine::Max, &[0]))?;
    let greatest =
        b.binary_scalar(Binary::Max, greatest, -1).and_then(|greatest| b.item_within(greatest, -1, None, 1))?;
    let bins = b.full(dtype, &[(greatest + 1).maximum(&a.size_or("minlength", 0)?)], 0)?;
    let weights = if a.has("weights") { a.get("weights").cast(b, dtype)? } else { b.scalar(dtype, 1) };
    put(b, bins, &[x], weights, 0, Bounds::Strict, Some(Combine::Sum))
}

fn histogram(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, bins) = (flatten(b, a.input()?).and_then(|x| b.cast(x, DType::F32))?, a.size_or("bins", 100)?);
    let (least, most) = (a.float_or("min", 0.0)?, a.float_or("max", 0.0)?);
    let ends = match least == most {
        true => [reduce(b, x, Combine::Min, &[0])?, reduce(b, x, Combine::Max, &[0])?],
        false => [least, most].map(|end| b.scalar(DType::F32, end)),
    };
    let count = b.size_scalar(DType::F32, &bins)?;
    let bin = crate::compose::formula(b, [x, ends[0], ends[1], count], |[x, least, most, count]| {
        let margin = least.eq(most).cast(DType::F32);
        let bin = ((x - least + margin) * count / (most - least + margin * 2.0)).min(count - 1.0);
        bin.when(x.ge(least) & x.le(most), count).cast(DType::I64)
    })?;
    let (blank, unit) = (b.full(DType::I32, &[bins], 0)?, b.scalar(DType::I32, 1));
    put(b, blank, &[bin], unit, 0, Bounds::Ignore, Some(Combine::Sum))
        .and_then(|counts| b.cast(counts, a.result_dtype()?))
}
