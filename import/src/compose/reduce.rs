//! Reductions and sorting. Reduced axes stay with extent 1, and may be given in any order.

use latite_ir::{Binary, Builder, Combine, DType, Dim, Op, Result, Value};

use super::index::take_along;
use super::{formula, widen};

/// Over no axes, this is `x`.
pub fn reduce(b: &mut Builder, x: Value, combine: Combine, axes: &[usize]) -> Result<Value> {
    if axes.is_empty() { Ok(x) } else { b.add(Op::Reduce { combine, axes: ascending(axes) }, &[x]) }
}

pub fn ascending(axes: &[usize]) -> Vec<usize> {
    let mut axes = axes.to_vec();
    axes.sort_unstable();
    axes.dedup();
    axes
}

pub fn sum(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    reduce(b, x, Combine::Sum, axes)
}

/// How many elements each result combines.
pub fn count(b: &Builder, x: Value, axes: &[usize]) -> Result<Dim> {
    ascending(axes).into_iter().map(|axis| b.extent(x, axis)).product()
}

/// Truncates on integers, whose sum may be beyond their type.
pub fn mean(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let (dtype, count) = (b.dtype(x), count(b, x, axes)?);
    let wide = if dtype.is_float() { widen(b, x)? } else { b.cast(x, widest_integer(dtype))? };
    let count = b.size_scalar(b.dtype(wide), &count)?;
    let mean = if dtype.is_int() && dtype.bits() == 64 && b.known_sizes(x).is_none() {
        let [high, low] = halves(b, x)?.map(|half| sum(b, half, axes));
        let (floor, rest) = long_division(b, [high?, low?], count)?;
        formula(b, [floor, rest], |[floor, rest]| floor.unless(floor.lt(0.0) & rest.ne(0.0), floor + 1.0))?
    } else {
        sum(b, wide, axes).and_then(|total| b.divide(total, count))?
    };
    b.cast(mean, dtype)
}

fn widest_integer(dtype: DType) -> DType {
    if dtype == DType::U64 { dtype } else { DType::I64 }
}

/// The upper and lower 32 bits of integers, in 64 bits each, so that their sums do not overflow.
pub fn halves(b: &mut Builder, x: Value) -> Result<[Value; 2]> {
    let wide = b.cast(x, widest_integer(b.dtype(x)))?;
    Ok([b.binary_scalar(Binary::ShiftRight, wide, 32)?, b.binary_scalar(Binary::BitAnd, wide, i64::from(u32::MAX))?])
}

/// The floor and the remainder of a sum over its count, from the sums of its terms' [`halves`].
pub fn long_division(b: &mut Builder, [high, low]: [Value; 2], count: Value) -> Result<(Value, Value)> {
    let count = b.cast(count, b.dtype(high))?;
    let rest = formula(b, [high, low, count], |[high, low, count]| {
        (high.binary(Binary::Mod, count).binary(Binary::ShiftLeft, 32.0) + low).cast(DType::U64)
    })?;
    let floor = formula(b, [high, rest, count], |[high, rest, count]| {
        let lower = (rest / count.cast(DType::U64)).cast(high.dtype());
        high.binary(Binary::FloorDiv, count).binary(Binary::ShiftLeft, 32.0) + lower
    })?;
    Ok((floor, formula(b, [rest, count], |[rest, count]| rest.binary(Binary::Mod, count.cast(DType::U64)))?))
}

/// The sum of squared deviations, over the count less `correction`.
pub fn variance(b: &mut Builder, x: Value, axes: &[usize], correction: f64) -> Result<Value> {
    let count = count(b, x, axes)?;
    let count = b.size_scalar(super::compute_type(b.dtype(x)), &count)?;
    formula(b, [x, count], |[x, count]| {
        let deviation = x - x.then(|b, x| mean(b, x, axes));
        deviation.square().then(|b, x| sum(b, x, axes)) / (count - correction).max(0.0)
    })
}

pub fn log_sum_exp(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    formula(b, [x], |[x]| {
        let most = x.then(|b, x| reduce(b, x, Combine::Max, axes));
        let shift = most.unless(most.abs().eq(f64::INFINITY), 0.0);
        (x - shift).exp().then(|b, x| sum(b, x, axes)).log() + shift
    })
}

/// The p-norm of floats. `p` may be infinite, and 0 counts what is not zero.
pub fn vector_norm(b: &mut Builder, x: Value, axes: &[usize], p: f64) -> Result<Value> {
    let over = |combine| move |b: &mut Builder, x| reduce(b, x, combine, axes);
    formula(b, [x], |[x]| match p {
        f64::INFINITY => x.abs().then(over(Combine::Max)),
        f64::NEG_INFINITY => x.abs().then(over(Combine::Min)),
        0.0 => x.ne(0.0).cast(x.dtype()).then(over(Combine::Sum)),
        1.0 => x.abs().then(over(Combine::Sum)),
        2.0 => x.square().then(over(Combine::Sum)).sqrt(),
        _ => x.abs().pow(p).then(over(Combine::Sum)).pow(1.0 / p),
    })
}

/// The sorted values and their i64 positions. Equal values keep their order.
pub fn sort(b: &mut Builder, x: Value, axis: usize, descending: bool) -> Result<(Value, Value)> {
    let extent = b.extent(x, axis)?;
    top_k(b, x, axis, &extent, descending)
}

/// The `k` greatest or least values in order, and their i64 positions. Of equal values the first comes first.
pub fn top_k(b: &mut Builder, x: Value, axis: usize, k: &Dim, greatest: bool) -> Result<(Value, Value)> {
    // `ArgReduce` lets NaN win both ways, while sorting makes it the greatest.
    let positions = if k.is(1) && (greatest || !b.dtype(x).is_float()) {
        b.add(Op::ArgReduce { greatest, axis }, &[x])?
    } else {
        let order = b.add(Op::ArgSort { descending: greatest, axis }, &[x])?;
        b.narrow(order, axis, 0, k)?
    };
    Ok((take_along(b, x, positions, axis, latite_ir::Bounds::Ignore)?, positions))
}

/// Whether any (`Max`) or all (`Min`) elements are not zero.
pub fn truth(b: &mut Builder, x: Value, combine: Combine, axes: &[usize]) -> Result<Value> {
    let truth = b.cast(x, DType::Bool)?;
    reduce(b, truth, combine, axes)
}
