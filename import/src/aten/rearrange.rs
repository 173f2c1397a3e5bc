//! Ops that join tensors, or copy elements to new places.

use latite_ir::{Binary, Bounds, Builder, Combine, DType, Dim, Op, PadMode, Result, Value};

use super::args::invalid;
use super::write::inverse;
use super::{Args, Row, many, one, view};
use crate::compose::index::{self, positions};
use crate::compose::pad::pad;
use crate::compose::reduce::sum;
use crate::compose::{along, axis_of, broadcast, flatten, with_rank};

pub(super) const OPS: &[Row] = &[
    one("cat concat concatenate", |b, a| parts(b, a).and_then(|parts| concat(b, parts, a.int_or("dim", 0)?)))
        .by_parts(),
    one("stack", stack).by_parts(),
    one("hstack", |b, a| stack_as(b, a, 1, |b, parts| i64::from(parts.iter().any(|&part| b.rank(part) > 1))))
        .by_parts(),
    one("vstack row_stack", |b, a| stack_as(b, a, 2, |_, _| 0)).by_parts(),
    one("dstack", |b, a| stack_as(b, a, 3, |_, _| 2)).by_parts(),
    one("column_stack", column_stack).by_parts(),
    many("atleast_1d atleast_2d atleast_3d", |b, a| {
        a.tensors("self|tensors")?.into_iter().map(|x| at_least(b, x, a.spatial_rank())).collect()
    })
    .view(),
    many("broadcast_tensors", |b, a| broadcast(b, &a.tensors("tensors")?)),
    many("meshgrid", mesh_grid),
    one("cartesian_prod", cartesian_product),
    one("repeat tile", tile).by_parts(),
    one("repeat_interleave", repeat_interleave).by_parts(),
    one("flip", flip).by_parts().on_axis(),
    one("fliplr", |b, a| b.flip(a.input()?, 1)).by_parts(),
    one("flipud", |b, a| b.flip(a.input()?, 0)).by_parts(),
    one("roll", roll_axes).by_parts().on_axis(),
    one("rot90", rotate).by_parts(),
    one("tril triu", triangle).by_parts(),
    one("diag", |b, a| if b.rank(a.input()?) == 1 { embed_diagonal(b, a) } else { view::diagonal(b, a) }).by_parts(),
    one("diag_embed diagflat", embed_diagonal).by_parts(),
    one("block_diag", block_diagonal).by_parts(),
    one("pixel_shuffle", pixel_shuffle),
    one("pixel_unshuffle", pixel_unshuffle),
    one("channel_shuffle native_channel_shuffle", channel_shuffle),
    one("resize", resize).view(),
];

/// The tensors to join, in their common type.
fn parts(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let tensors = a.tensors("tensors")?;
    let dtype = tensors.iter().map(|&x| b.dtype(x)).reduce(super::promote::promote_types);
    let dtype = dtype.ok_or_else(|| invalid("tensors", "is empty"))?;
    tensors.into_iter().map(|x| b.cast(x, dtype)).collect()
}

/// An empty vector may stand beside tensors of any rank.
fn concat(b: &mut Builder, parts: Vec<Value>, axis: i64) -> Result<Value> {
    let kept: Vec<Value> = parts.iter().copied().filter(|&part| b.shape(part) != [Dim::from(0)]).collect();
    kept.first().map_or(Ok(parts[0]), |&first| b.concat(&kept, axis_of(axis, b.rank(first))?))
}

fn stack(b: &mut Builder, a: &Args) -> Result<Value> {
    let parts = parts(b, a)?;
    index::stack(b, &parts, a.axis("dim", 0, b.rank(parts[0]) + 1)?)
}

/// A third axis comes last, and the others first.
fn at_least(b: &mut Builder, x: Value, rank: usize) -> Result<Value> {
    let x = with_rank(b, x, rank.min(2))?;
    if b.rank(x) < rank { b.unsqueeze(x, 2) } else { Ok(x) }
}

fn stack_as(b: &mut Builder, a: &Args, rank: usize, axis: fn(&Builder, &[Value]) -> i64) -> Result<Value> {
    let parts = parts(b, a)?.into_iter().map(|part| at_least(b, part, rank)).collect::<Result<Vec<_>>>()?;
    let axis = axis(b, &parts);
    concat(b, parts, axis)
}

fn column_stack(b: &mut Builder, a: &Args) -> Result<Value> {
    let columns = parts(b, a)?.into_iter().map(|part| if b.rank(part) < 2 { along(b, part, 0, 2) } else { Ok(part) });
    columns.collect::<Result<Vec<_>>>().and_then(|columns| b.concat(&columns, 1))
}

fn mesh_grid(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let vectors = a.tensors("tensors")?;
    let swapped = a.choice("indexing", &[("ij", false), ("xy", true)])? && vectors.len() > 1;
    let lay =
        |(axis, &x): (usize, &Value)| along(b, x, if swapped && axis < 2 { 1 - axis } else { axis }, vectors.len());
    vectors.iter().enumerate().map(lay).collect::<Result<Vec<_>>>().and_then(|laid| broadcast(b, &laid))
}

fn cartesian_product(b: &mut Builder, a: &Args) -> Result<Value> {
    let columns = mesh_grid(b, a)?.into_iter().map(|grid| flatten(b, grid)).collect::<Result<Vec<_>>>()?;
    if let [only] = columns[..] { Ok(only) } else { index::stack(b, &columns, 1) }
}

fn tile(b: &mut Builder, a: &Args) -> Result<Value> {
    let repeats = a.sizes("repeats|dims")?;
    let x = with_rank(b, a.input()?, repeats.len())?;
    index::tile(b, x, &[vec![1.into(); b.rank(x) - repeats.len()], repeats].concat())
}

/// The first argument and the axis `dim`, or if there is none, the argument flattened.
pub fn axis_or_flat(b: &mut Builder, a: &Args) -> Result<(Value, usize)> {
    if a.has("dim") { a.input_axis(b, "dim", 0) } else { Ok((flatten(b, a.input()?)?, 0)) }
}

fn repeat_interleave(b: &mut Builder, a: &Args) -> Result<Value> {
    let Some(repeats) = a.get("repeats").value() else {
        return axis_or_flat(b, a).and_then(|(x, axis)| index::repeat_each(b, x, axis, &a.size("repeats")?));
    };
    if !a.has("self") {
        return repeated_positions(b, a, repeats).and_then(|index| b.cast(index, b.dtype(repeats)));
    }
    let (x, axis) = axis_or_flat(b, a)?;
    let repeats = b.extent(x, axis).and_then(|extent| b.expand(repeats, &[extent]))?;
    repeated_positions(b, a, repeats).and_then(|index| index::take(b, x, index, axis, Bounds::Strict))
}

/// Each position of `repeats`, as many times as it says.
fn repeated_positions(b: &mut Builder, a: &Args, repeats: Value) -> Result<Value> {
    let repeats = b.cast(repeats, DType::I64)?;
    let total = match a.optional_size("output_size")? {
        Some(total) => total,
        None => sum(b, repeats, &[0]).and_then(|total| b.item_within(total, 0, None, 1))?,
    };
    // A position starts where the running total of the ones before it ends.
    let ends = b.add(Op::Scan { combine: Combine::Sum, axis: 0 }, &[repeats])?;
    let (zeros, unit) = (b.full(DType::I64, &[total], 0)?, b.scalar(DType::I64, 1));
    let starts = index::put(b, zeros, &[ends], unit, 0, Bounds::Ignore, Some(Combine::Sum))?;
    b.add(Op::Scan { combine: Combine::Sum, axis: 0 }, &[starts])
}

fn flip(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = a.input()?;
    a.ints("dims")?.into_iter().try_fold(x, |x, axis| b.flip(x, axis_of(axis, b.rank(x))?))
}

pub fn roll(b: &mut Builder, x: Value, axis: usize, shift: &Dim) -> Result<Value> {
    let extent = b.extent(x, axis)?;
    let moved = shift.modulo(&extent);
    let parts = [b.narrow(x, axis, &extent - &moved, &moved)?, b.narrow(x, axis, 0, &extent - &moved)?];
    b.concat(&parts, axis).and_then(|rolled| b.assume_extent(rolled, axis, &extent))
}

fn roll_axes(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, shifts, axes) = (a.input()?, a.sizes("shifts")?, a.ints("dims")?);
    let shape = b.shape(x).to_vec();
    let (start, axes) = if axes.is_empty() { (flatten(b, x)?, vec![0]) } else { (x, axes) };
    let rolled = axes
        .into_iter()
        .zip(&shifts)
        .try_fold(start, |x, (axis, shift)| roll(b, x, axis_of(axis, b.rank(x))?, shift))?;
    b.reshape(rolled, &shape)
}

fn rotate(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = a.input()?;
    let [first, second, ..] = a.axes("dims", b.rank(x))?[..] else { return Err(invalid("dims", "must be two axes")) };
    (0..a.int_or("k", 1)?.rem_euclid(4))
        .try_fold(x, |x, _| b.flip(x, second).and_then(|x| b.transpose(x, first, second)))
}

fn triangle(b: &mut Builder, a: &Args) -> Result<Value> {
    let offset = b.size_scalar(DType::I64, &a.size_or("diagonal", 0)?)?;
    index::triangle(b, a.input()?, a.op == "triu", offset)
}

fn embed_diagonal(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = if a.op == "diagflat" { flatten(b, a.input()?)? } else { a.input()? };
    let offset = a.size_or("offset|diagonal", 0)?;
    let (last, rank) = (axis_of(-1, b.rank(x))?, b.rank(x) + 1);
    let side = b.extent(x, last)? + offset.abs();
    let (row, column) = (positions(b, &side, 0, 2)?, positions(b, &side, 1, 2)?);
    let nearer = b.binary(Binary::Min, row, column)?;
    let (spread, offset) = (index::take(b, x, nearer, last, Bounds::Ignore)?, b.size_scalar(DType::I64, &offset)?);
    let (on_diagonal, zero) = (index::diagonal_mask(b, &side, &side, Binary::Eq, offset)?, b.scalar(b.dtype(x), 0));
    let matrices = b.select(on_diagonal, spread, zero)?;
    let places = [a.axis("dim1", -2, rank)?, a.axis("dim2", -1, rank)?];
    let destinations: Vec<usize> = (0..rank).filter(|axis| !places.contains(axis)).chain(places).collect();
    b.permute(matrices, &inverse(&destinations))
}

fn block_diagonal(b: &mut Builder, a: &Args) -> Result<Value> {
    let mut blocks = parts(b, a)?.into_iter().map(|x| with_rank(b, x, 2)).collect::<Result<Vec<_>>>()?;
    let (mut before, mut after) = (Dim::from(0), blocks.iter().map(|&x| &b.shape(x)[1]).sum::<Dim>());
    for block in &mut blocks {
        let width = b.extent(*block, 1)?;
        after = after - &width;
        *block = pad(b, *block, &[(1, before.clone(), after.clone())], PadMode::Constant, None)?;
        before = before + width;
    }
    b.concat(&blocks, 0)
}

/// Splits the last three axes as `split`, puts those parts in `order`, and merges them as `merged`.
fn shuffle(b: &mut Builder, x: Value, split: [Dim; 5], order: [usize; 5], merged: [Dim; 3]) -> Result<Value> {
    let batch = b.shape(x)[..b.rank(x) - 3].to_vec();
    let order: Vec<usize> = (0..batch.len()).chain(order.map(|axis| batch.len() + axis)).collect();
    let parts = b.reshape(x, &[&batch[..], &split].concat()).and_then(|parts| b.permute(parts, &order))?;
    b.reshape(parts, &[&batch[..], &merged].concat())
}

fn image_shape(b: &Builder, x: Value) -> Result<[Dim; 3]> {
    b.shape(x).last_chunk().cloned().ok_or_else(|| invalid("self", "must have channels, height and width"))
}

fn pixel_shuffle(b: &mut Builder, a: &Args) -> Result<Value> {
    let ([channels, height, width], by) = (image_shape(b, a.input()?)?, a.size("upscale_factor")?);
    let channels = channels.floor_div(&(&by * &by));
    let merged = [channels.clone(), &height * &by, &width * &by];
    shuffle(b, a.input()?, [channels, by.clone(), by, height, width], [0, 3, 1, 4, 2], merged)
}

fn pixel_unshuffle(b: &mut Builder, a: &Args) -> Result<Value> {
    let ([channels, height, width], by) = (image_shape(b, a.input()?)?, a.size("downscale_factor")?);
    let (height, width) = (height.floor_div(&by), width.floor_div(&by));
    let merged = [&channels * &by * &by, height.clone(), width.clone()];
    shuffle(b, a.input()?, [channels, height, by.clone(), width, by], [0, 2, 4, 1, 3], merged)
}

fn channel_shuffle(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, groups) = (a.input()?, a.size("groups")?);
    let (shape, per_group) = (b.shape(x).to_vec(), b.extent(x, 1)?.floor_div(&groups));
    let grouped = b.reshape(x, &[&shape[..1], &[groups, per_group], &shape[2..]].concat())?;
    b.transpose(grouped, 1, 2).and_then(|shuffled| b.reshape(shuffled, &shape))
}

/// Keeps the first elements. PyTorch leaves any new ones undefined, and here they are zeros.
fn resize(b: &mut Builder, a: &Args) -> Result<Value> {
    let (flat, shape) = (flatten(b, a.input()?)?, a.sizes("size")?);
    let added = shape.iter().product::<Dim>() - b.extent(flat, 0)?;
    let resized = pad(b, flat, &[(0, 0.into(), added)], PadMode::Constant, None)?;
    b.reshape(resized, &shape)
}
