//! Ops that read a shape or give a tensor another.

use latite_ir::{Builder, DType, Dim, MAX_RANK, Op, Tensor, Value};

use super::Import::{Items, One};
use super::{Item, Node, Table};
use crate::compose::{axis_of, index};
use crate::onnx::node::sizes_at_least;
use crate::onnx::squeezed;
use crate::{Error, Result};

pub const OPS: Table = &[
    ("Identity", Items(|_, n| Ok(vec![n.item(0).clone()]))),
    ("Shape", One(shape)),
    ("Size", One(|b, n| Ok(b.size_scalar(DType::I64, &b.ty(n.input(0)?).elements())?))),
    ("Flatten", One(flatten)),
    ("Squeeze", Items(squeeze)),
    ("Unsqueeze", One(unsqueeze)),
    ("Transpose", One(transpose)),
    ("Expand", One(expand)),
    ("Tile", One(|b, n| extents(b, n, 1).and_then(|repeats| Ok(index::tile(b, n.input(0)?, &repeats)?)))),
    ("DepthToSpace", One(depth_to_space)),
    ("SpaceToDepth", One(space_to_depth)),
];

/// An input that lists extents, none of them negative.
pub fn extents(b: &mut Builder, n: &Node, index: usize) -> Result<Vec<Dim>> {
    let sizes = shape_in(b, n.input(index)?, 0)?;
    sizes.into_iter().map(|size| extent(b, size)).collect()
}

/// A list with a size for each axis. A run fails if one that it reads is below `min`.
pub fn shape_in(b: &mut Builder, list: Value, min: i64) -> Result<Vec<Dim>> {
    if b.ty(list).elements().range().0 > MAX_RANK as i64 {
        return Err(Error::over_limit("a tensor's rank", MAX_RANK));
    }
    sizes_at_least(b, list, min)
}

/// Whether a size is read from data and may be negative, unlike an expression over other extents.
pub fn is_signed(size: &Dim) -> bool {
    size.range().0 < 0 && size.symbols().iter().any(|symbol| symbol.min_value() < 0)
}

pub fn extent(b: &mut Builder, size: Dim) -> Result<Dim> {
    b.guard(size.minimum(&0.into()), format!("the extent {size} must not be negative"))?;
    // An expression over other extents stays as it is, so that it is recognised again.
    Ok(if is_signed(&size) { size.maximum(&0.into()) } else { size })
}

fn shape(b: &mut Builder, n: &Node) -> Result<Value> {
    let shape = b.shape(n.input(0)?);
    let rank = shape.len() as i64;
    let place = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let sizes = shape.get(place(n.int("start").unwrap_or(0))..place(n.int("end").unwrap_or(rank))).unwrap_or_default();
    match sizes.iter().map(Dim::as_const).collect::<Option<Vec<_>>>() {
        Some(fixed) => Ok(b.constant(Tensor::from_values(DType::I64, [fixed.len()], fixed)?)),
        None => Ok(b.add(Op::Sizes(sizes.to_vec()), &[])?),
    }
}

/// A new symbol for an i64 that is not negative, even if it could be written as an expression.
pub fn opaque_size(b: &mut Builder, size: Value) -> latite_ir::Result<Dim> {
    let symbol = b.fresh_symbol(0, None, 16);
    b.add(Op::Item(symbol.clone()), &[size])?;
    Ok(symbol.into())
}

fn flatten(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, rank) = (n.input(0)?, b.rank(n.input(0)?));
    let axis = if n.int("axis").unwrap_or(1) == rank as i64 { rank } else { n.axis(1, rank)? };
    let (outer, inner) = b.shape(x).split_at(axis);
    Ok(b.reshape(x, &[outer.iter().product(), inner.iter().product()])?)
}

fn squeeze(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let x = n.input(0)?;
    Ok(vec![match n.axes(b, 1, b.rank(x))?.filter(|axes| !axes.is_empty()) {
        Some(axes) => squeezed::without_axes(b, x, &axes)?.into(),
        None => squeezed::without_ones(b, x)?,
    }])
}

fn unsqueeze(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let added = match n.optional(1)? {
        Some(axes) => b.ty(axes).elements().as_usize().unwrap_or(0).min(MAX_RANK),
        None => n.ints("axes").unwrap_or_default().len(),
    };
    let mut axes = n.axes(b, 1, b.rank(x) + added)?.ok_or_else(|| Error::malformed("the axes are missing"))?;
    axes.sort_unstable();
    if !axes.is_sorted_by(|a, b| a < b) || axes.len() != added {
        return Err(Error::malformed(format!("the axes {axes:?} repeat")));
    }
    let mut shape = b.shape(x).to_vec();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1.into()));
    Ok(b.reshape(x, &shape)?)
}

fn transpose(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, rank) = (n.input(0)?, b.rank(n.input(0)?));
    let order: Vec<usize> = match n.ints("perm") {
        Some(order) => order.iter().map(|&axis| axis_of(axis, rank)).collect::<Result<_, _>>()?,
        None => (0..rank).rev().collect(),
    };
    Ok(b.permute(x, &order)?)
}

/// The shape broadcasts too, so a 1 in it keeps the input's extent.
fn expand(b: &mut Builder, n: &Node) -> Result<Value> {
    let shape = extents(b, n, 1)?;
    let other = b.full(DType::Bool, &shape, false)?;
    Ok(crate::compose::broadcast(b, &[n.input(0)?, other])?[0])
}

/// The block size, and whether the channel is the outermost part of the depth.
fn blocks(n: &Node) -> Result<(Dim, bool)> {
    Ok((n.count("blocksize", None)?.into(), n.choice("mode", &[("DCR", false), ("CRD", true)])?))
}

fn rearranged(b: &mut Builder, x: Value, split: [&Dim; 6], order: [usize; 6], shape: [Dim; 4]) -> Result<Value> {
    let split = b.reshape(x, &split.map(Dim::clone))?;
    let moved = b.permute(split, &order)?;
    Ok(b.reshape(moved, &shape)?)
}

fn depth_to_space(b: &mut Builder, n: &Node) -> Result<Value> {
    let ((x, [batch, depth, height, width]), (size, channel_first)) = (n.shaped(b, 0)?, blocks(n)?);
    let channels = depth.floor_div(&(&size * &size));
    let shape = [batch.clone(), channels.clone(), &height * &size, &width * &size];
    match channel_first {
        true => rearranged(b, x, [&batch, &channels, &size, &size, &height, &width], [0, 1, 4, 2, 5, 3], shape),
        false => rearranged(b, x, [&batch, &size, &size, &channels, &height, &width], [0, 3, 4, 1, 5, 2], shape),
    }
}

fn space_to_depth(b: &mut Builder, n: &Node) -> Result<Value> {
    let ((x, [batch, channels, height, width]), (size, channel_first)) = (n.shaped(b, 0)?, blocks(n)?);
    let (rows, columns) = (height.floor_div(&size), width.floor_div(&size));
    let shape = [batch.clone(), &channels * &size * &size, rows.clone(), columns.clone()];
    let order = if channel_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    rearranged(b, x, [&batch, &channels, &rows, &size, &columns, &size], order, shape)
}
