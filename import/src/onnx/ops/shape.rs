//! Ops that read a shape or give a tensor another.

use latite_ir::{Builder, Combine, DType, Dim, MAX_RANK, Op, Tensor, Value};

use super::Import::{Items, One};
use super::{Node, Table};
use crate::compose::reduce::reduce;
use crate::compose::{axis_of, formula, index};
use crate::onnx::node::sizes_at_least;
use crate::{Error, Result};

pub const OPS: Table = &[
    ("Identity", Items(|_, n| Ok(vec![n.item(0).clone()]))),
    ("Shape", One(shape)),
    ("Size", One(|b, n| Ok(b.size_scalar(DType::I64, &b.ty(n.input(0)?).elements())?))),
    ("Reshape", One(reshape)),
    ("Flatten", One(flatten)),
    ("Squeeze", One(squeeze)),
    ("Unsqueeze", One(unsqueeze)),
    ("Transpose", One(transpose)),
    ("Expand", One(expand)),
    ("Tile", One(|b, n| extents(b, n, 1).and_then(|repeats| Ok(index::tile(b, n.input(0)?, &repeats)?)))),
    ("DepthToSpace", One(depth_to_space)),
    ("SpaceToDepth", One(space_to_depth)),
];

/// An input that lists extents, none of them negative.
pub fn extents(b: &mut Builder, n: &Node, index: usize) -> Result<Vec<Dim>> {
    let sizes = shape_in(b, n.input(index)?)?;
    sizes.into_iter().map(|size| extent(b, size)).collect()
}

fn shape_in(b: &mut Builder, list: Value) -> Result<Vec<Dim>> {
    if b.ty(list).elements().range().0 > MAX_RANK as i64 {
        return Err(Error::over_limit("a tensor's rank", MAX_RANK));
    }
    sizes_at_least(b, list, 0)
}

fn extent(b: &mut Builder, size: Dim) -> Result<Dim> {
    b.guard(size.minimum(&0.into()), format!("the extent {size} must not be negative"))?;
    // An expression over other extents stays as it is, so that it is recognised again.
    let is_data = size.symbols().iter().any(|symbol| symbol.min_value() < 0);
    Ok(if is_data { size.maximum(&0.into()) } else { size })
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

fn reshape(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, mut list) = (n.input(0)?, n.input(1)?);
    if matches!(b.op(list), Op::Input(_)) {
        list = resolved_by_a_run(b, n, x, list)?;
    }
    let (mut shape, mut inferred) = (shape_in(b, list)?, None);
    for (axis, size) in shape.iter_mut().enumerate() {
        *size = match size.as_const() {
            Some(0) if !n.flag("allowzero") => b.extent(x, axis)?,
            Some(-1) if inferred.replace(axis).is_none() => 1.into(),
            _ => extent(b, size.clone())?,
        };
    }
    if let Some(axis) = inferred {
        shape[axis] = quotient(b.shape(x), &shape);
    }
    Ok(b.reshape(x, &shape)?)
}

/// The caller's own shape may have 0 or -1 anywhere. As size expressions those cases would swamp every index that
/// follows, so they are settled as data, and each extent is a plain symbol.
fn resolved_by_a_run(b: &mut Builder, n: &Node, x: Value, list: Value) -> Result<Value> {
    let rank = b.ty(list).elements().as_usize().filter(|&rank| rank <= MAX_RANK).ok_or_else(|| n.not_known(1))?;
    let copied = |axis| b.shape(x).get(axis).filter(|_| !n.flag("allowzero")).cloned().unwrap_or_default();
    let copies = (0..rank).map(copied).collect();
    let (copies, total) = (b.add(Op::Sizes(copies), &[])?, b.size_scalar(DType::I64, &b.ty(x).elements())?);
    let sizes = formula(b, [list, copies, total], |[list, copies, total]| {
        let (given, inferred) = (list.unless(list.eq(0.0), copies), list.eq(-1.0));
        given.unless(inferred, total / given.unless(inferred, 1.0).then(|b, x| reduce(b, x, Combine::Prod, &[0])))
    })?;
    let sizes = (0..rank).map(|axis| index::pick(b, sizes, 0, axis).and_then(|size| opaque_size(b, size)));
    let sizes = sizes.collect::<Result<_, _>>()?;
    Ok(b.add(Op::Sizes(sizes), &[])?)
}

/// A new symbol for an i64 that is not negative, even if it could be written as an expression.
pub fn opaque_size(b: &mut Builder, size: Value) -> latite_ir::Result<Dim> {
    let symbol = b.fresh_symbol(0, None, 16);
    b.add(Op::Item(symbol.clone()), &[size])?;
    Ok(symbol.into())
}

/// One product over another, with equal factors cancelled first.
fn quotient(factors: &[Dim], divisors: &[Dim]) -> Dim {
    let (mut factors, mut divisor) = (factors.to_vec(), Dim::from(1));
    for size in divisors {
        match factors.iter().position(|factor| factor == size) {
            Some(at) => drop(factors.swap_remove(at)),
            None => divisor = divisor * size,
        }
    }
    factors.iter().product::<Dim>().floor_div(&divisor)
}

fn flatten(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, rank) = (n.input(0)?, b.rank(n.input(0)?));
    let axis = if n.int("axis").unwrap_or(1) == rank as i64 { rank } else { n.axis(1, rank)? };
    let (outer, inner) = b.shape(x).split_at(axis);
    Ok(b.reshape(x, &[outer.iter().product(), inner.iter().product()])?)
}

fn squeeze(b: &mut Builder, n: &Node) -> Result<Value> {
    let (mut x, shape) = (n.input(0)?, b.shape(n.input(0)?).to_vec());
    let axes = match n.axes(b, 1, shape.len())?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes,
        None => {
            // The rank cannot wait for a run, so each dynamic axis goes or stays as it would at its typical size.
            for (axis, extent) in shape.iter().enumerate().filter(|(_, extent)| extent.hint() != 1) {
                let advice = format!("axis {axis} must not be 1, as that changes the rank; fix it with --dim");
                b.guard((-(extent - 1).abs()).step(), advice)?;
            }
            (0..shape.len()).filter(|&axis| shape[axis].hint() == 1).collect()
        }
    };
    for &axis in &axes {
        x = b.assume_extent(x, axis, &1.into())?;
    }
    Ok(b.squeeze(x, &axes)?)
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
