//! Gathers and scatters. A negative index counts from the end.

use latite_ir::{Binary, Bounds, Builder, Combine, DType, Value};

use super::Import::One;
use super::{Node, Table};
use crate::compose::index::{self, pick, positions};
use crate::compose::{along, flatten, formula};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("Gather", One(gather)),
    ("GatherElements", One(gather_elements)),
    ("GatherND", One(gather_nd)),
    ("Scatter", One(scatter_elements)),
    ("ScatterElements", One(scatter_elements)),
    ("ScatterND", One(scatter_nd)),
    ("TensorScatter", One(tensor_scatter)),
    ("OneHot", One(one_hot)),
    ("NonZero", One(nonzero)),
    ("Compress", One(compress)),
];

fn gather(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, indices) = (n.input(0)?, n.input(1)?);
    let axis = n.axis(0, b.rank(x))?;
    let extent = b.extent(x, axis)?;
    let literal = b.constant_of(indices).filter(|indices| indices.len() == 1 && indices.dtype().is_int());
    // One literal index is a view.
    let position = literal.and_then(|index| index.element(0)).map(|index| match index.to_i128() as i64 {
        index if index < 0 => &extent + index,
        index => index.into(),
    });
    match position.filter(|position| position.range().1 >= 0 && !extent.is_at_most(position)) {
        Some(position) => {
            let (slice, shape) = (b.narrow(x, axis, position, 1)?, b.shape(x));
            Ok(b.reshape(slice, &[&shape[..axis], b.shape(indices), &shape[axis + 1..]].concat())?)
        }
        None => Ok(index::take(b, x, indices, axis, Bounds::Signed)?),
    }
}

fn gather_elements(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    Ok(index::take_along(b, x, n.input(1)?, n.axis(0, b.rank(x))?, Bounds::Signed)?)
}

/// The indices for each axis, from tuples along the last axis of `tuples`. The first `batch_axes` index themselves.
fn coordinates(b: &mut Builder, x: Value, tuples: Value, batch_axes: usize) -> Result<Vec<Value>> {
    let shape = b.shape(tuples).to_vec();
    let fits = |width: &usize| batch_axes < shape.len() && batch_axes + width <= b.rank(x);
    let Some(width) = shape.last().and_then(|width| width.as_usize()).filter(fits) else {
        return Err(Error::malformed(format!("{} does not hold coordinates in {}", b.ty(tuples), b.ty(x))));
    };
    let last = shape.len() - 1;
    let mut indices =
        (0..batch_axes).map(|axis| positions(b, &shape[axis], axis, last)).collect::<Result<Vec<_>, _>>()?;
    for part in 0..width {
        indices.push(pick(b, tuples, last, part)?);
    }
    Ok(indices)
}

fn gather_nd(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, batch_axes) = (n.input(0)?, n.natural("batch_dims")?);
    let indices = coordinates(b, x, n.input(1)?, batch_axes)?;
    Ok(index::gather(b, x, &indices, 0, Bounds::Signed)?)
}

fn reduction(n: &Node) -> Result<Option<Combine>> {
    let [add, mul, min, max] = [Combine::Sum, Combine::Prod, Combine::Min, Combine::Max].map(Some);
    n.choice("reduction", &[("none", None), ("add", add), ("mul", mul), ("min", min), ("max", max)])
}

fn scatter_elements(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    Ok(index::put_along(b, x, n.input(1)?, n.input(2)?, n.axis(0, b.rank(x))?, Bounds::Signed, reduction(n)?)?)
}

fn scatter_nd(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let indices = coordinates(b, x, n.input(1)?, 0)?;
    Ok(index::put(b, x, &indices, n.input(2)?, 0, Bounds::Signed, reduction(n)?)?)
}

fn tensor_scatter(b: &mut Builder, n: &Node) -> Result<Value> {
    let (cache, update) = (n.input(0)?, n.input(1)?);
    let axis = n.axis(-2, b.rank(cache))?;
    let mut indices =
        (0..=axis).map(|at| positions(b, &b.extent(update, at)?, at, axis + 1)).collect::<Result<Vec<_>, _>>()?;
    if let Some(starts) = n.optional(2)? {
        indices[axis] = along(b, starts, 0, axis + 1).and_then(|starts| b.plus(starts, indices[axis]))?;
    }
    if n.choice("mode", &[("linear", false), ("circular", true)])? {
        let capacity = b.size_scalar(DType::I64, &b.extent(cache, axis)?)?;
        indices[axis] = b.binary(Binary::Mod, indices[axis], capacity)?;
    }
    Ok(index::put(b, cache, &indices, update, 0, Bounds::Strict, None)?)
}

fn one_hot(b: &mut Builder, n: &Node) -> Result<Value> {
    let (indices, depth, values) = (b.cast(n.input(0)?, DType::I64)?, n.size(b, 1)?, flatten(b, n.input(2)?)?);
    let axis = n.axis(-1, b.rank(indices) + 1)?;
    let (indices, count) = (b.unsqueeze(indices, axis)?, b.size_scalar(DType::I64, &depth)?);
    let class = positions(b, &depth, axis, b.rank(indices))?;
    let hot = formula(b, [indices, count, class], |[at, count, class]| at.unless(at.lt(0.0), at + count).eq(class))?;
    let (off, on) = (pick(b, values, 0, 0)?, pick(b, values, 0, 1)?);
    Ok(b.select(hot, on, off)?)
}

fn nonzero(b: &mut Builder, n: &Node) -> Result<Value> {
    let found = index::nonzero(b, n.input(0)?)?;
    Ok(b.transpose(found, 0, 1)?)
}

fn compress(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, (condition, [_])) = (n.input(0)?, n.shaped(b, 1)?);
    let (x, axis) = if n.int("axis").is_some() { (x, n.axis(0, b.rank(x))?) } else { (flatten(b, x)?, 0) };
    let kept = index::nonzero_indices(b, condition)?;
    Ok(index::take(b, x, kept[0], axis, Bounds::Strict)?)
}
