//! Ops that read elements by index or by mask.

use latite_ir::{Binary, Bounds, Builder, Combine, DType, Dim, Op, Result, Value};

use super::args::invalid;
use super::rearrange::axis_or_flat;
use super::{Arg, Args, Row, many, one};
use crate::compose::index::{self, nonzero_indices, positions};
use crate::compose::reduce::reduce;
use crate::compose::{along, flatten, formula, widen};

pub(super) const OPS: &[Row] = &[
    one("embedding", |b, a| index::take(b, a.input()?, a.tensor("indices")?, 0, Bounds::Strict)),
    many("embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag),
    one("index _unsafe_index", |b, a| Indexing::new(b, a)?.read(b, Bounds::Signed)).by_parts(),
    one("_unsafe_masked_index", masked_index),
    one("index_select", index_select).by_parts().on_axis(),
    one("gather", gather).by_parts().on_axis(),
    one("take", |b, a| flatten(b, a.input()?).and_then(|x| index::take(b, x, a.tensor("index")?, 0, Bounds::Signed))),
    one("take_along_dim", take_along),
    one("one_hot", one_hot),
    one("nonzero argwhere", |b, a| index::nonzero(b, a.input()?)),
    many("nonzero_numpy", |b, a| nonzero_indices(b, a.input()?)).on_axis(),
    one("nonzero_static", nonzero_static),
    one("masked_select", |b, a| index::masked_select(b, a.input()?, a.tensor("mask")?)),
];

/// NumPy's advanced indexing, with the indexed axes side by side.
pub struct Indexing {
    /// The first argument, with its axes in `order`.
    pub data: Value,
    pub order: Vec<usize>,
    /// The first indexed axis of `data`.
    pub axis: usize,
    pub indices: Vec<Value>,
}

impl Indexing {
    pub fn new(b: &mut Builder, a: &Args) -> Result<Self> {
        let (x, mut by_axis) = (a.input()?, Vec::new());
        for item in a.get("indices").items() {
            match item.value() {
                Some(mask) if is_mask(b, mask) => by_axis.extend(nonzero_indices(b, mask)?.into_iter().map(Some)),
                index => by_axis.push(index),
            }
        }
        let (indexed, others): (Vec<usize>, Vec<usize>) =
            (0..b.rank(x)).partition(|&axis| matches!(by_axis.get(axis), Some(Some(_))));
        let (Some(&first), true) = (indexed.first(), by_axis.len() <= b.rank(x)) else {
            return Err(invalid("indices", format!("do not fit {}", b.ty(x))));
        };
        // Indexed axes that lie apart give their result at the front.
        let together = indexed.iter().copied().eq(first..first + indexed.len());
        let (order, axis) = if together { ((0..b.rank(x)).collect(), first) } else { ([indexed, others].concat(), 0) };
        Ok(Self { data: b.permute(x, &order)?, order, axis, indices: by_axis.into_iter().flatten().collect() })
    }

    fn read(&self, b: &mut Builder, bounds: Bounds) -> Result<Value> {
        index::gather(b, self.data, &self.indices, self.axis, bounds)
    }
}

pub fn is_mask(b: &Builder, index: Value) -> bool {
    matches!(b.dtype(index), DType::Bool | DType::U8)
}

fn masked_index(b: &mut Builder, a: &Args) -> Result<Value> {
    let read = Indexing::new(b, a)?.read(b, Bounds::Ignore)?;
    a.get("fill").cast(b, b.dtype(read)).and_then(|fill| b.select(a.tensor("mask")?, read, fill))
}

fn index_select(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, axis) = a.input_axis(b, "dim", 0)?;
    flatten(b, a.tensor("index")?).and_then(|index| index::take(b, x, index, axis, Bounds::Strict))
}

fn gather(b: &mut Builder, a: &Args) -> Result<Value> {
    let ((x, axis), given) = (a.input_axis(b, "dim", 0)?, a.tensor("index")?);
    let (shape, index) = (b.shape(given).to_vec(), crate::compose::with_rank(b, given, 1)?);
    // PyTorch takes an empty index of any rank and type.
    if b.ty(given).elements().is(0) {
        return b.full(b.dtype(x), &shape, 0);
    }
    index::take_along(b, x, index, axis, Bounds::Strict).and_then(|taken| b.reshape(taken, &shape))
}

/// Unlike `gather`, this broadcasts along the other axes.
fn take_along(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, axis) = axis_or_flat(b, a)?;
    let given = if a.has("dim") { a.tensor("indices")? } else { flatten(b, a.tensor("indices")?)? };
    let shape = b.shape(x).to_vec();
    let coordinate = |(at, extent)| if at == axis { Ok(given) } else { positions(b, extent, at, shape.len()) };
    let indices = shape.iter().enumerate().map(coordinate).collect::<Result<Vec<_>>>()?;
    index::gather(b, x, &indices, 0, Bounds::Signed)
}

fn one_hot(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, mut classes) = (a.input()?, a.size_or("num_classes", -1)?);
    if classes.is(-1) {
        let greatest = flatten(b, x).and_then(|x| reduce(b, x, Combine::Max, &[0]))?;
        classes = b.item_within(greatest, 0, None, 1)? + 1;
    }
    // Looked up, so that a class out of range fails the run as it does in PyTorch.
    let all = positions(b, &classes, 0, 1)?;
    let checked = index::take(b, all, x, 0, Bounds::Strict).and_then(|checked| b.unsqueeze(checked, b.rank(x)))?;
    b.binary(Binary::Eq, checked, all).and_then(|hot| b.cast(hot, DType::I64))
}

/// For each element of a vector, how many before it are true.
pub fn rank_among_true(b: &mut Builder, mask: Value) -> Result<Value> {
    let ones = b.cast(mask, DType::I64)?;
    b.add(Op::Scan { combine: Combine::Sum, axis: 0 }, &[ones]).and_then(|through| b.minus(through, ones))
}

fn nonzero_static(b: &mut Builder, a: &Args) -> Result<Value> {
    let (shape, size) = (b.shape(a.input()?).to_vec(), a.size("size")?);
    let mask = b.cast(a.input()?, DType::Bool).and_then(|mask| flatten(b, mask))?;
    let (rank, dropped) = (rank_among_true(b, mask)?, b.size_scalar(DType::I64, &size)?);
    let place = b.select(mask, rank, dropped)?;
    let mut columns = Vec::new();
    for (axis, extent) in shape.iter().enumerate() {
        let coordinate = positions(b, extent, axis, shape.len()).and_then(|at| b.expand(at, &shape))?;
        let (coordinate, blank) =
            (flatten(b, coordinate)?, b.full(DType::I64, std::slice::from_ref(&size), a.int_or("fill_value", -1)?)?);
        columns.push(index::put(b, blank, &[place], coordinate, 0, Bounds::Ignore, None)?);
    }
    if columns.is_empty() { b.full(DType::I64, &[size, 0.into()], 0) } else { index::stack(b, &columns, 1) }
}

fn embedding_bag(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (table, ids, offsets) = (a.input()?, a.tensor("indices")?, a.tensor("offsets")?);
    let (combine, averages) =
        a.numbered("mode", &[(Combine::Sum, false), (Combine::Sum, true), (Combine::Max, false)])?;
    let (count, bags) = (b.extent(ids, 0)?, b.extent(offsets, 0)? - i64::from(a.flag("include_last_offset", false)?));
    let (zeros, unit) = (b.full(DType::I64, &[count], 0)?, b.scalar(DType::I64, 1));
    let starts = index::put(b, zeros, &[offsets], unit, 0, Bounds::Ignore, Some(Combine::Sum))?;
    let mut stated =
        b.add(Op::Scan { combine: Combine::Sum, axis: 0 }, &[starts]).and_then(|begun| b.minus(begun, unit))?;
    // A last offset that is short of the end breaks PyTorch's rule. Its last bag then runs to the end all the same, but
    // for the sums of its fast path, which takes no padding and no f64. Strided operands are taken as contiguous.
    let last = b.size_scalar(DType::I64, &(&bags - 1))?;
    let mut bag = b.binary(Binary::Min, stated, last)?;
    if combine == Combine::Max || b.dtype(table) == DType::F64 {
        stated = bag;
    }
    // The public op counts a negative padding index from the end, and the private ones take -1 for none.
    if let Some(padding) = a.optional_size("padding_idx")?.filter(|padding| a.op == "embedding_bag" || !padding.is(-1))
    {
        let padding = b.size_scalar(b.dtype(ids), &padding.modulo(&b.extent(table, 0)?))?;
        let (skipped, nowhere) = (b.binary(Binary::Eq, ids, padding)?, b.size_scalar(DType::I64, &bags)?);
        bag = b.select(skipped, nowhere, bag)?;
        stated = bag;
    }
    let mut rows = index::take(b, table, ids, 0, Bounds::Strict).and_then(|rows| widen(b, rows))?;
    if let Arg::Tensor(weights) = a.get("per_sample_weights") {
        rows = along(b, *weights, 0, 2)
            .and_then(|weights| formula(b, [rows, weights], |[rows, weights]| rows * weights))?;
    }
    let (dtype, identity) = (b.dtype(rows), if combine == Combine::Max { f64::NEG_INFINITY } else { 0.0 });
    let blank = b.full(dtype, &[bags.clone(), b.extent(table, 1)?], identity)?;
    let combined = index::put(b, blank, &[stated], rows, 0, Bounds::Ignore, Some(combine))?;
    let (blank, unit) = (b.full(dtype, &[bags, Dim::from(1)], 0)?, b.scalar(dtype, 1));
    let sizes = index::put(b, blank, &[bag], unit, 0, Bounds::Ignore, Some(Combine::Sum))?;
    let result =
        formula(b, [combined, sizes], |[x, size]| if averages { x / size } else { x }.unless(size.eq(0.0), 0.0))?;
    Ok(vec![b.cast(result, b.dtype(table))?])
}
