//! Reductions, running sums, and ops that sort.

use latite_ir::{self as ir, Binary, Bounds, Builder, Combine, DType, Dim, Op, PadMode, Value};

use super::Import::{Many, One};
use super::{Node, Table};
use crate::compose::reduce::{self, log_sum_exp, mean, sum, vector_norm};
use crate::compose::{axis_of, flatten, formula, index, math, move_axis, pad, widen};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("ReduceSum", One(|b, n| over_axes(b, n, sum))),
    ("ReduceProd", One(|b, n| over_axes(b, n, |b, x, axes| reduce::reduce(b, x, Combine::Prod, axes)))),
    ("ReduceMin", One(|b, n| over_axes(b, n, |b, x, axes| reduce::reduce(b, x, Combine::Min, axes)))),
    ("ReduceMax", One(|b, n| over_axes(b, n, |b, x, axes| reduce::reduce(b, x, Combine::Max, axes)))),
    ("ReduceMean", One(|b, n| over_axes(b, n, mean))),
    ("ReduceL1", One(|b, n| over_axes(b, n, |b, x, axes| vector_norm(b, x, axes, 1.0)))),
    ("ReduceL2", One(|b, n| over_axes(b, n, |b, x, axes| in_floats(b, x, |b, x| vector_norm(b, x, axes, 2.0))))),
    ("ReduceSumSquare", One(|b, n| over_axes(b, n, sum_square))),
    ("ReduceLogSum", One(|b, n| over_axes(b, n, log_sum))),
    ("ReduceLogSumExp", One(|b, n| over_axes(b, n, |b, x, axes| in_floats(b, x, |b, x| log_sum_exp(b, x, axes))))),
    ("ArgMax", One(|b, n| position(b, n, true))),
    ("ArgMin", One(|b, n| position(b, n, false))),
    ("CumSum", One(|b, n| running(b, n, Combine::Sum))),
    ("CumProd", One(|b, n| running(b, n, Combine::Prod))),
    ("LogCumSumExp", One(log_cum_sum_exp)),
    ("TopK", Many(top_k)),
    ("Unique", Many(unique)),
];

fn over_axes(
    b: &mut Builder,
    n: &Node,
    apply: fn(&mut Builder, Value, &[usize]) -> ir::Result<Value>,
) -> Result<Value> {
    let x = n.input(0)?;
    let mut axes = n.axes(b, 1, b.rank(x))?.unwrap_or_default();
    if axes.is_empty() && !n.flag("noop_with_empty_axes") {
        axes = (0..b.rank(x)).collect();
    }
    let reduced = apply(b, x, &axes)?;
    kept(b, n, reduced, &axes)
}

fn kept(b: &mut Builder, n: &Node, reduced: Value, axes: &[usize]) -> Result<Value> {
    Ok(if n.int("keepdims") == Some(0) { b.squeeze(reduced, axes)? } else { reduced })
}

/// Integers go through f64, and are truncated.
fn in_floats(
    b: &mut Builder,
    x: Value,
    apply: impl FnOnce(&mut Builder, Value) -> ir::Result<Value>,
) -> ir::Result<Value> {
    let floats = if b.dtype(x).is_float() { x } else { b.cast(x, DType::F64)? };
    let result = apply(b, floats)?;
    b.cast(result, b.dtype(x))
}

fn sum_square(b: &mut Builder, x: Value, axes: &[usize]) -> ir::Result<Value> {
    formula(b, [x], |[x]| x.square().then(|b, x| sum(b, x, axes)))
}

fn log_sum(b: &mut Builder, x: Value, axes: &[usize]) -> ir::Result<Value> {
    in_floats(b, x, |b, x| formula(b, [x], |[x]| x.then(|b, x| sum(b, x, axes)).log()))
}

fn position(b: &mut Builder, n: &Node, greatest: bool) -> Result<Value> {
    let x = n.input(0)?;
    let axis = n.axis(0, b.rank(x))?;
    let found = if n.flag("select_last_index") {
        let (flipped, last) = (b.flip(x, axis)?, b.size_scalar(DType::I64, &(b.extent(x, axis)? - 1))?);
        b.add(Op::ArgReduce { greatest, axis }, &[flipped]).and_then(|from_end| b.minus(last, from_end))?
    } else {
        b.add(Op::ArgReduce { greatest, axis }, &[x])?
    };
    kept(b, n, found, &[axis])
}

/// Moves each element `by` places along the axis, and fills the start.
fn delayed(b: &mut Builder, x: Value, axis: usize, by: i64, fill: f64) -> ir::Result<Value> {
    let fill = b.scalar(b.dtype(x), fill);
    pad::pad(b, x, &[(axis, by.into(), (-by).into())], PadMode::Constant, Some(fill))
}

fn running(b: &mut Builder, n: &Node, combine: Combine) -> Result<Value> {
    let mut x = n.input(0)?;
    let axis = n.number(b, 1)?.ok_or_else(|| Error::malformed("the axis is missing"))?;
    let axis = axis_of(axis.to_i128() as i64, b.rank(x))?;
    let turn = |b: &mut Builder, x| if n.flag("reverse") { b.flip(x, axis) } else { Ok(x) };
    x = turn(b, x)?;
    if n.flag("exclusive") {
        x = delayed(b, x, axis, 1, f64::from(combine == Combine::Prod))?;
    }
    let scanned = b.add(Op::Scan { combine, axis }, &[x])?;
    Ok(turn(b, scanned)?)
}

/// Doubles the reach of each element until it spans the longest axis. One shift for all would underflow.
fn log_cum_sum_exp(b: &mut Builder, n: &Node) -> Result<Value> {
    const LONGEST_UNBOUNDED: i64 = 1 << 16;
    let x = n.input(0)?;
    let axis = n.axis(0, b.rank(x))?;
    let extent = b.extent(x, axis)?;
    let longest = extent.as_const().unwrap_or(extent.range().1.min(LONGEST_UNBOUNDED));
    b.guard((extent - longest).maximum(&0.into()), format!("axis {axis} may have at most {longest} elements"))?;
    let mut total = widen(b, x)?;
    for reach in (0..i64::BITS - 1).map(|power| 1 << power).take_while(|&reach| reach < longest) {
        let earlier = delayed(b, total, axis, reach, f64::NEG_INFINITY)?;
        total = math::log_add_exp(b, total, earlier)?;
    }
    Ok(b.cast(total, b.dtype(x))?)
}

fn top_k(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let k = if n.opset < 10 { n.count("k", None)?.into() } else { n.size(b, 1)? };
    let (values, places) = reduce::top_k(b, x, n.axis(-1, b.rank(x))?, &k, n.int("largest") != Some(0))?;
    Ok(vec![values, places])
}

/// The order that sorts the rows of a matrix, stably: by the last column first.
fn row_order(b: &mut Builder, rows: Value) -> Result<Value> {
    const MAX_COLUMNS: usize = 256;
    let columns = b.extent(rows, 1)?.as_usize().filter(|&columns| columns <= MAX_COLUMNS);
    let columns =
        columns.ok_or_else(|| Error::unsupported(format!("a slice may have at most {MAX_COLUMNS} elements")))?;
    let mut order = index::positions(b, &b.extent(rows, 0)?, 0, 1)?;
    for column in (0..columns).rev() {
        let keys = index::pick(b, rows, 1, column).and_then(|keys| lookup(b, keys, order))?;
        order = ranking(b, keys).and_then(|by_key| lookup(b, order, by_key))?;
    }
    Ok(order)
}

fn ranking(b: &mut Builder, keys: Value) -> ir::Result<Value> {
    b.add(Op::ArgSort { descending: false, axis: 0 }, &[keys])
}

fn lookup(b: &mut Builder, table: Value, places: Value) -> ir::Result<Value> {
    index::take(b, table, places, 0, Bounds::Ignore)
}

fn unique(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (x, axis) = if n.int("axis").is_some() { (x, n.axis(0, b.rank(x))?) } else { (flatten(b, x)?, 0) };
    let (count, slices) = (b.extent(x, axis)?, move_axis(b, x, axis, 0)?);
    let rows = b.reshape(slices, &[count.clone(), b.shape(slices)[1..].iter().product::<Dim>()])?;
    let order = row_order(b, rows)?;
    let sorted = lookup(b, rows, order)?;
    let (previous, place) = (delayed(b, sorted, 0, 1, 0.0)?, index::positions(b, &count, 0, 2)?);
    let differs = formula(b, [place, sorted, previous], |[place, row, previous]| {
        let unequal = row.ne(previous) & !(row.is_nan() & previous.is_nan());
        unequal.then(|b, x| reduce::reduce(b, x, Combine::Max, &[1])) | place.eq(0.0)
    })?;
    let opens = flatten(b, differs)?;
    let starts = index::nonzero_indices(b, opens)?[0];
    let total = b.size_scalar(DType::I64, &count)?;
    let ends = pad::pad(b, starts, &[(0, (-1).into(), 1.into())], PadMode::Constant, Some(total))?;
    let (mut firsts, mut counts) = (lookup(b, order, starts)?, b.minus(ends, starts)?);
    let opened = b.cast(opens, DType::I64).and_then(|x| b.add(Op::Scan { combine: Combine::Sum, axis: 0 }, &[x]))?;
    let (group, rank) = (b.binary_scalar(Binary::Sub, opened, 1)?, ranking(b, order)?);
    let mut inverse = lookup(b, group, rank)?;
    if n.int("sorted") == Some(0) {
        let by_arrival = ranking(b, firsts)?;
        (firsts, counts) = (lookup(b, firsts, by_arrival)?, lookup(b, counts, by_arrival)?);
        inverse = ranking(b, by_arrival).and_then(|renumbered| lookup(b, renumbered, inverse))?;
    }
    Ok(vec![index::take(b, x, firsts, axis, Bounds::Ignore)?, firsts, inverse, counts])
}
