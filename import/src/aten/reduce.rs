//! Reductions, running combinations and distances.

use latite_ir::{Binary, Bounds, Builder, Combine, DType, Dim, Op, Result, Value};

use super::args::invalid;
use super::rearrange::axis_or_flat;
use super::{Arg, Args, Row, arithmetic, many, one};
use crate::compose::index::{self, positions};
use crate::compose::reduce::{self as compose, reduce};
use crate::compose::{along, axis_of, compute_type, formula, with_rank};

pub(super) const OPS: &[Row] = &[
    one("sum prims.sum", |b, a| typed(b, a, sum)).on_axis().by_parts(),
    one("prod", |b, a| typed(b, a, |b, x, axes| total(b, x, Combine::Prod, axes))).on_axis(),
    one("mean", |b, a| typed(b, a, mean)).on_axis().by_parts(),
    one("nansum", |b, a| typed(b, a, sum_of_numbers)).on_axis(),
    one("nanmean", |b, a| typed(b, a, mean_of_numbers)).on_axis(),
    one("logsumexp special_logsumexp", |b, a| typed(b, a, compose::log_sum_exp)).on_axis(),
    one("amax", |b, a| over(b, a, a.input()?, |b, x, axes| reduce(b, x, Combine::Max, axes))).on_axis(),
    one("amin", |b, a| over(b, a, a.input()?, |b, x, axes| reduce(b, x, Combine::Min, axes))).on_axis(),
    many("aminmax", |b, a| {
        [Combine::Min, Combine::Max]
            .into_iter()
            .map(|how| over(b, a, a.input()?, |b, x, axes| reduce(b, x, how, axes)))
            .collect()
    })
    .on_axis(),
    many("max", |b, a| extreme(b, a, Combine::Max)).on_axis(),
    many("min", |b, a| extreme(b, a, Combine::Min)).on_axis(),
    one("argmax argmin", position_of_extreme).on_axis(),
    one("any _is_any_true", |b, a| truth(b, a, Combine::Max)).on_axis(),
    one("all _is_all_true", |b, a| truth(b, a, Combine::Min)).on_axis(),
    one("count_nonzero", count_nonzero).on_axis(),
    many("var std var_mean std_mean prims.var", spread).on_axis(),
    one("linalg_vector_norm norm frobenius_norm", |b, a| vector_norm(b, a, a.float_or("ord|p", 2.0)?)).on_axis(),
    one("linalg_norm linalg_matrix_norm", any_norm),
    one("trace", |b, a| {
        index::diagonal(b, a.input()?, 0, 1)
            .and_then(|x| b.cast(x, a.result_dtype()?))
            .and_then(|x| over(b, a, x, compose::sum))
    }),
    one("sum_to_size", sum_to_size),
    one("cumsum", |b, a| scan(b, a, Combine::Sum)).on_axis().by_parts(),
    one("cumprod", |b, a| scan(b, a, Combine::Prod)).on_axis(),
    many("cummax", |b, a| running_extreme(b, a, Combine::Max)).on_axis(),
    many("cummin", |b, a| running_extreme(b, a, Combine::Min)).on_axis(),
    one("logcumsumexp", log_cumulative_sum).on_axis(),
    one("diff", difference).by_parts(),
    one("cosine_similarity", cosine_similarity).on_axis(),
    one("pairwise_distance dist", pairwise_distance),
    one("cdist _cdist_forward", all_distances),
    one("pdist _pdist_forward", distances_within),
    one("trapezoid trapz cumulative_trapezoid", trapezoid),
];

/// Reduces over the axes `dim`, and keeps them only if `keepdim`.
fn over(
    b: &mut Builder,
    a: &Args,
    x: Value,
    how: impl FnOnce(&mut Builder, Value, &[usize]) -> Result<Value>,
) -> Result<Value> {
    let axes = a.axes("dim|dims", b.rank(x))?;
    how(b, x, &axes).and_then(|reduced| drop_axes(b, a, reduced, &axes))
}

pub fn drop_axes(b: &mut Builder, a: &Args, x: Value, axes: &[usize]) -> Result<Value> {
    if a.flag("keepdim", false)? { Ok(x) } else { b.squeeze(x, axes) }
}

/// As [`over`], on the first argument in the result's type: the one asked for, or i64 for a sum of integers.
fn typed(b: &mut Builder, a: &Args, how: impl FnOnce(&mut Builder, Value, &[usize]) -> Result<Value>) -> Result<Value> {
    b.cast(a.input()?, a.result_dtype()?).and_then(|x| over(b, a, x, how))
}

/// On bools, a sum is "any" and a product is "all".
pub fn total(b: &mut Builder, x: Value, combine: Combine, axes: &[usize]) -> Result<Value> {
    let combine = match (b.dtype(x), combine) {
        (DType::Bool, Combine::Sum) => Combine::Max,
        (DType::Bool, Combine::Prod) => Combine::Min,
        _ => combine,
    };
    reduce(b, x, combine, axes)
}

fn sum(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    match sum_of_picked(b, x, axes)? {
        Some((sum, _)) => Ok(sum),
        None => total(b, x, Combine::Sum, axes),
    }
}

fn mean(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let wide = crate::compose::widen(b, x)?;
    match sum_of_picked(b, wide, axes)? {
        Some((sum, count)) => b.divide(sum, count).and_then(|mean| b.cast(mean, b.dtype(x))),
        None => compose::mean(b, x, axes),
    }
}

/// The sum and the count, if the sum is over the rows that a mask picked.
fn sum_of_picked(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Option<(Value, Value)>> {
    let picked = if axes.contains(&0) { super::masked::unpicked(b, x)? } else { None };
    let Some((mask, whole)) = picked else { return Ok(None) };
    let (dtype, places) = (b.dtype(x), b.rank(whole) + 1 - b.rank(x));
    let kept = |(axis, extent): (usize, &Dim)| if axes.contains(&axis) { 1.into() } else { extent.clone() };
    let (shape, all): (Vec<Dim>, _) = (b.shape(x).iter().enumerate().map(kept).collect(), b.shape(whole).to_vec());
    let axes: Vec<usize> = (0..places).chain(axes.iter().map(|axis| axis + places - 1)).collect();
    let zero = b.scalar(dtype, 0);
    let terms = (b.select(mask, whole, zero)?, b.expand(mask, &all).and_then(|mask| b.cast(mask, dtype))?);
    let mut sum = |terms| total(b, terms, Combine::Sum, &axes).and_then(|sum| b.reshape(sum, &shape));
    Ok(Some((sum(terms.0)?, sum(terms.1)?)))
}

fn sum_of_numbers(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    formula(b, [x], |[x]| x.unless(x.is_nan(), 0.0).then(|b, x| compose::sum(b, x, axes)))
}

fn mean_of_numbers(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    formula(b, [x], |[x]| {
        x.then(|b, x| sum_of_numbers(b, x, axes)) / x.eq(x).cast(x.dtype()).then(|b, x| compose::sum(b, x, axes))
    })
}

fn extreme(b: &mut Builder, a: &Args, combine: Combine) -> Result<Vec<Value>> {
    if a.has("other") {
        return Ok(vec![arithmetic::extreme(b, a, if combine == Combine::Max { Binary::Max } else { Binary::Min })?]);
    }
    let values = over(b, a, a.input()?, |b, x, axes| reduce(b, x, combine, axes))?;
    Ok(if a.has("dim") { vec![values, position_of_extreme(b, a)?] } else { vec![values] })
}

fn position_of_extreme(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, axis) = axis_or_flat(b, a)?;
    let found = b.add(Op::ArgReduce { greatest: a.op.ends_with("max"), axis }, &[x])?;
    let found = if a.has("dim") { found } else { with_rank(b, found, b.rank(a.input()?))? };
    drop_axes(b, a, found, &a.axes("dim", b.rank(found))?)
}

/// Unlike the other reductions, these take an empty list of axes at its word. They keep u8.
fn truth(b: &mut Builder, a: &Args, combine: Combine) -> Result<Value> {
    let truth = match a.has("dim") && a.ints("dim")?.is_empty() {
        true => b.cast(a.input()?, DType::Bool)?,
        false => over(b, a, a.input()?, |b, x, axes| compose::truth(b, x, combine, axes))?,
    };
    b.cast(truth, a.result_dtype()?)
}

fn count_nonzero(b: &mut Builder, a: &Args) -> Result<Value> {
    let ones = b.cast(a.input()?, DType::Bool).and_then(|truth| b.cast(truth, DType::I64))?;
    over(b, a, ones, compose::sum)
}

fn spread(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let correction = a.float_or("correction|unbiased", 1.0)?;
    let spread = over(b, a, a.input()?, |b, x, axes| {
        formula(b, [x], |[x]| {
            let variance = x.then(|b, x| compose::variance(b, x, axes, correction));
            if a.op.starts_with("std") { variance.sqrt() } else { variance }
        })
    })?;
    Ok(if a.op.ends_with("mean") { vec![spread, over(b, a, a.input()?, compose::mean)?] } else { vec![spread] })
}

fn vector_norm(b: &mut Builder, a: &Args, p: f64) -> Result<Value> {
    typed(b, a, |b, x, axes| compose::vector_norm(b, x, axes, p))
}

fn any_norm(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = b.cast(a.input()?, a.result_dtype()?)?;
    let rank = b.rank(x);
    let axes = if a.op == "linalg_matrix_norm" && !a.has("dim") {
        vec![axis_of(-2, rank)?, rank - 1]
    } else {
        a.axes("dim", rank)?
    };
    let order = match a.get("ord") {
        Arg::Text("fro") => None,
        Arg::Text(_) => Some(2.0),
        _ => a.optional_float("ord")?,
    };
    let norm = match (order, &axes[..]) {
        (Some(order), &[rows, columns]) if order.abs() == 1.0 || order.is_infinite() => {
            let (summed, compared) = if order.is_infinite() { (columns, rows) } else { (rows, columns) };
            let sums = compose::vector_norm(b, x, &[summed], 1.0)?;
            // The bound gives an empty matrix the norm 0.
            let extreme = reduce(b, sums, if order > 0.0 { Combine::Max } else { Combine::Min }, &[compared])?;
            b.binary_scalar(Binary::Max, extreme, 0)?
        }
        (Some(_), [_, _]) => {
            return Err(invalid("ord", "the spectral and nuclear norms need singular values, which latite lacks"));
        }
        _ => compose::vector_norm(b, x, &axes, order.unwrap_or(2.0))?,
    };
    drop_axes(b, a, norm, &axes)
}

fn sum_to_size(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, shape) = (b.cast(a.input()?, a.result_dtype()?)?, a.sizes("size")?);
    let wanted = |axis: usize| (axis + shape.len()).checked_sub(b.rank(x)).map(|axis| &shape[axis]);
    let axes: Vec<usize> = (0..b.rank(x)).filter(|&axis| wanted(axis).is_none_or(|extent| extent.is(1))).collect();
    compose::sum(b, x, &axes).and_then(|sum| b.reshape(sum, &shape))
}

fn scan(b: &mut Builder, a: &Args, combine: Combine) -> Result<Value> {
    let (x, axis) = a.input_axis(b, "dim", 0)?;
    b.cast(x, a.result_dtype()?).and_then(|x| b.add(Op::Scan { combine, axis }, &[x]))
}

/// Of equal values, the position is the last one's.
fn running_extreme(b: &mut Builder, a: &Args, combine: Combine) -> Result<Vec<Value>> {
    let (x, axis) = a.input_axis(b, "dim", 0)?;
    let (values, at) = (b.add(Op::Scan { combine, axis }, &[x])?, positions(b, &b.extent(x, axis)?, axis, b.rank(x))?);
    let records = formula(b, [at, x, values], |[at, x, values]| at.when(x.eq(values) | x.is_nan(), 0.0))?;
    Ok(vec![values, b.add(Op::Scan { combine: Combine::Max, axis }, &[records])?])
}

/// The distances over which a scan by doubling combines elements, a step for each.
pub fn doubling_reaches(extent: &Dim) -> impl Iterator<Item = i64> + use<> {
    let longest = extent.range().1;
    (0..i32::BITS - 1).map(|step| 1i64 << step).take_while(move |&reach| reach < longest)
}

/// Each element's predecessor at this distance, or `fill` if it has none.
pub fn shifted(b: &mut Builder, x: Value, axis: usize, reach: i64, fill: f64) -> Result<Value> {
    let (at, fill) = (positions(b, &b.extent(x, axis)?, axis, b.rank(x))?, b.scalar(b.dtype(x), fill));
    let earlier = b.binary_scalar(Binary::Sub, at, reach)?;
    let (exists, index) = (b.binary_scalar(Binary::Ge, earlier, 0)?, crate::compose::flatten(b, earlier)?);
    index::take(b, x, index, axis, Bounds::Ignore).and_then(|earlier| b.select(exists, earlier, fill))
}

/// By doubling: a running sum of exponentials has no one shift that keeps all of it in range.
fn log_cumulative_sum(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, axis) = a.input_axis(b, "dim", 0)?;
    let mut sums = crate::compose::widen(b, x)?;
    for reach in doubling_reaches(&b.extent(x, axis)?) {
        let earlier = shifted(b, sums, axis, reach, f64::NEG_INFINITY)?;
        sums = crate::compose::math::log_add_exp(b, sums, earlier)?;
    }
    b.cast(sums, b.dtype(x))
}

/// All elements but the first, and all but the last.
fn neighbours(b: &mut Builder, x: Value, axis: usize) -> Result<[Value; 2]> {
    let extent = b.extent(x, axis)?;
    let len = b.simplify(&(&extent - 1).maximum(&0.into()))?;
    Ok([b.narrow(x, axis, extent - &len, &len)?, b.narrow(x, axis, 0, &len)?])
}

fn difference(b: &mut Builder, a: &Args) -> Result<Value> {
    const MAX_ORDER: i64 = 1 << 10;
    let ((x, axis), dtype) = (a.input_axis(b, "dim", -1)?, a.result_dtype()?);
    let order = match a.int_or("n", 1)? {
        // PyTorch then leaves out the ends too.
        0 => return b.cast(x, dtype),
        order @ ..=MAX_ORDER => order,
        _ => return Err(invalid("n", format!("is over the limit of {MAX_ORDER}"))),
    };
    let parts = [a.optional_tensor("prepend")?, Some(x), a.optional_tensor("append")?];
    let parts = parts.into_iter().flatten().map(|part| b.cast(part, dtype)).collect::<Result<Vec<_>>>()?;
    (0..order).try_fold(b.concat(&parts, axis)?, |x, _| {
        let [later, earlier] = neighbours(b, x, axis)?;
        b.binary(if dtype == DType::Bool { Binary::BitXor } else { Binary::Sub }, later, earlier)
    })
}

fn cosine_similarity(b: &mut Builder, a: &Args) -> Result<Value> {
    let both = super::promote::floats::<2>(b, a).and_then(|both| crate::compose::broadcast(b, &both))?;
    let (axes, least) = ([a.axis("dim", 1, b.rank(both[0]))?], a.float_or("eps", 1e-8)?);
    let similarity = formula(b, [both[0], both[1]], |both| {
        let [x, y] = both.map(|x| x / x.then(|b, x| compose::vector_norm(b, x, &axes, 2.0)).max(least));
        (x * y).then(|b, x| compose::sum(b, x, &axes))
    })?;
    b.squeeze(similarity, &axes)
}

/// The p-norm of `x - y + offset` along the last axis, or all axes.
fn distance(b: &mut Builder, a: &Args, operands: [Value; 2], offset: f64, whole: bool) -> Result<Value> {
    let rank = b.rank(operands[0]).max(b.rank(operands[1]));
    let (axes, p) = (if whole { (0..rank).collect() } else { vec![axis_of(-1, rank)?] }, a.float_or("p", 2.0)?);
    let norm = formula(b, operands, |[x, y]| (x - y + offset).then(|b, gap| compose::vector_norm(b, gap, &axes, p)))?;
    drop_axes(b, a, norm, &axes)
}

fn pairwise_distance(b: &mut Builder, a: &Args) -> Result<Value> {
    let (operands, whole) = (super::promote::floats(b, a)?, a.op == "dist");
    distance(b, a, operands, if whole { 0.0 } else { a.float_or("eps", 1e-6)? }, whole)
}

fn all_distances(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, y) = (a.tensor("x1")?, a.tensor("x2")?);
    let operands = [b.unsqueeze(x, axis_of(-1, b.rank(x))?)?, b.unsqueeze(y, axis_of(-2, b.rank(y))?)?];
    distance(b, a, operands, 0.0, false)
}

/// Between each row and each later row.
fn distances_within(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, count) = a.input().and_then(|x| Ok((x, b.extent(x, 0)?)))?;
    let operands = [b.unsqueeze(x, 1)?, x];
    let (all, rows) = (distance(b, a, operands, 0.0, false)?, b.size_scalar(DType::I64, &count)?);
    let pairs = (&count * (&count - 1)).floor_div(&2.into());
    let (row, column, nowhere) =
        (positions(b, &count, 0, 2)?, positions(b, &count, 1, 2)?, b.size_scalar(DType::I64, &pairs)?);
    let place = formula(b, [row, column, rows, nowhere], |[i, j, n, nowhere]| {
        (i * n - i * (i + 1.0) / 2.0 + j - i - 1.0).when(j.gt(i), nowhere)
    })?;
    let blank = b.full(b.dtype(x), &[pairs], 0)?;
    index::put(b, blank, &[place], all, 0, Bounds::Ignore, None)
}

fn trapezoid(b: &mut Builder, a: &Args) -> Result<Value> {
    let dtype = compute_type(a.result_dtype()?);
    let (y, axis) = a.input_axis(b, "dim", -1)?;
    let (y, rank) = (b.cast(y, dtype)?, b.rank(y));
    let (width, axis) = match a.optional_tensor("x")? {
        Some(x) => {
            let x = if b.rank(x) == 1 { along(b, x, axis, rank)? } else { with_rank(b, x, rank)? };
            let axis = axis + b.rank(x) - rank;
            let [later, earlier] = b.cast(x, dtype).and_then(|x| neighbours(b, x, axis))?;
            (b.minus(later, earlier)?, axis)
        }
        None => (b.scalar(dtype, a.float_or("dx", 1.0)?), axis),
    };
    let [later, earlier] = with_rank(b, y, b.rank(width)).and_then(|y| neighbours(b, y, axis))?;
    let areas = formula(b, [later, earlier, width], |[later, earlier, width]| (later + earlier) * width * 0.5)?;
    let area = match a.op {
        "cumulative_trapezoid" => b.add(Op::Scan { combine: Combine::Sum, axis }, &[areas])?,
        _ => compose::sum(b, areas, &[axis]).and_then(|area| b.squeeze(area, &[axis]))?,
    };
    b.cast(area, a.result_dtype()?)
}
