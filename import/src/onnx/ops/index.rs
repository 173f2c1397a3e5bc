//! Gathers and scatters. A negative index counts from the end.

use latite_ir::{Binary, Bounds, Builder, Combine, DType, Value};

use super::Import::One;
use super::{Node, Table};
use crate::compose::index::{self, pick, positions};
use crate::compose::reduce::{halves, long_division};
use crate::compose::{along, flatten, formula, widen};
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

/// Input 0, and its indices from the tuples along the last axis of input 1. The first `batch_axes` index themselves, and
/// an empty tuple indexes an added axis.
fn coordinates(b: &mut Builder, n: &Node, batch_axes: usize) -> Result<(Value, Vec<Value>)> {
    let (x, tuples, shape) = (n.input(0)?, n.input(1)?, b.shape(n.input(1)?).to_vec());
    let fits = |width: &usize| batch_axes < shape.len() && batch_axes + width <= b.rank(x);
    let Some(width) = shape.last().and_then(|width| width.as_usize()).filter(fits) else {
        return Err(Error::malformed(format!("{} does not hold coordinates in {}", b.ty(tuples), b.ty(x))));
    };
    let last = shape.len() - 1;
    let mut indices =
        (0..batch_axes).map(|axis| positions(b, &shape[axis], axis, last)).collect::<Result<Vec<_>, _>>()?;
    if width == 0 {
        indices.push(b.full(DType::I64, &shape[..last], 0)?);
        return Ok((b.unsqueeze(x, batch_axes)?, indices));
    }
    for part in 0..width {
        indices.push(pick(b, tuples, last, part)?);
    }
    Ok((x, indices))
}

fn gather_nd(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, indices) = coordinates(b, n, n.natural("batch_dims")?)?;
    Ok(index::gather(b, x, &indices, 0, Bounds::Signed)?)
}

/// Applies the node's reduction through `put`, which takes the data, the updates and how they combine.
fn scatter(
    b: &mut Builder,
    n: &Node,
    x: Value,
    put: impl Fn(&mut Builder, Value, Value, Option<Combine>) -> latite_ir::Result<Value>,
) -> Result<Value> {
    let [add, mul, min, max] = [Combine::Sum, Combine::Prod, Combine::Min, Combine::Max].map(Some);
    if n.text("reduction") != Some("mean") {
        let combine =
            n.choice("reduction", &[("none", None), ("add", add), ("mul", mul), ("min", min), ("max", max)])?;
        return Ok(put(b, x, n.input(2)?, combine)?);
    }
    let (dtype, shape) = (b.dtype(x), b.shape(x).to_vec());
    let (ones, one) = (b.full(DType::I32, &shape, 1)?, b.scalar(DType::I32, 1));
    let count = put(b, ones, one, add)?;
    let mean = if dtype.is_float() {
        let (x, updates) = (widen(b, x)?, widen(b, n.input(2)?)?);
        let total = put(b, x, updates, add)?;
        formula(b, [total, count], |[total, count]| total / count.cast(total.dtype()))?
    } else {
        let (x, updates) = (halves(b, x)?, halves(b, n.input(2)?)?);
        let totals = [put(b, x[0], updates[0], add)?, put(b, x[1], updates[1], add)?];
        long_division(b, totals, count)?.0
    };
    Ok(b.cast(mean, dtype)?)
}

fn scatter_elements(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, indices) = (n.input(0)?, n.input(1)?);
    let axis = n.axis(0, b.rank(x))?;
    scatter(b, n, x, |b, x, updates, combine| index::put_along(b, x, indices, updates, axis, Bounds::Signed, combine))
}

fn scatter_nd(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, indices) = coordinates(b, n, 0)?;
    let y = scatter(b, n, x, |b, x, updates, combine| index::put(b, x, &indices, updates, 0, Bounds::Signed, combine))?;
    let shape = b.shape(n.input(0)?).to_vec();
    Ok(b.reshape(y, &shape)?)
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
