//! Small linear systems, by elimination that is unrolled. Matrices are the last two axes.

use latite_ir::{Bounds, Builder, DType, Dim, Error, Op, Result, Value};

use super::index::{positions, take, take_along};
use super::{axis_of, formula};

/// Each row costs a few dispatches.
const MAX_ORDER: usize = 64;

/// The facts about each matrix are `[..., 1, 1]`.
pub struct Solved {
    /// NaN where the matrix is singular.
    pub solution: Value,
    /// The determinant is the product of these.
    pub factors: Vec<Value>,
    /// The i32 number of the first step that failed, from 1, or 0.
    pub failure: Value,
}

fn order(b: &Builder, matrix: Value) -> Result<usize> {
    let order = b.extent(matrix, axis_of(-2, b.rank(matrix))?)?;
    order.as_usize().filter(|&order| order <= MAX_ORDER).ok_or_else(|| {
        let advice = "fix the size with --dim, or compute this outside the model";
        Error::operands("matrix", format!("must have a fixed number of rows up to {MAX_ORDER}, not {order}; {advice}"))
    })
}

/// A tensor of the shape that the facts about `matrix` have.
fn for_each(b: &mut Builder, matrix: Value, dtype: DType, value: i32) -> Result<Value> {
    let shape = [&b.shape(matrix)[..b.rank(matrix) - 2], &[1.into(), 1.into()]].concat();
    b.full(dtype, &shape, value)
}

fn note_failure(b: &mut Builder, failure: Value, fails: Value, step: usize) -> Result<Value> {
    formula(b, [failure, fails], |[failure, fails]| failure.unless(failure.eq(0.0) & fails, step as f64 + 1.0))
}

/// Solves `matrix @ x = right` by Gauss and Jordan's method. A triangular matrix needs no `pivoting`.
pub fn solve(b: &mut Builder, matrix: Value, right: Value, pivoting: bool) -> Result<Solved> {
    let (order, rank) = (order(b, matrix)?, b.rank(matrix).max(b.rank(right)));
    let (rows, columns) = (rank - 2, rank - 1);
    let mut both = b.reconcile(&[matrix, right], 2)?;
    let mut batch = vec![Dim::from(1); rows];
    for &x in &both {
        let extents = batch.iter_mut().rev().zip(b.shape(x).iter().rev().skip(2));
        extents.filter(|(_, extent)| !extent.is(1)).for_each(|(common, extent)| *common = extent.clone());
    }
    for x in &mut both {
        let shape = [&batch[..], &b.shape(*x)[b.rank(*x).saturating_sub(2)..]].concat();
        *x = b.expand(*x, &shape)?;
    }
    // The columns that are yet to be cleared, and then the right side.
    let mut rest = b.concat(&both, columns)?;
    let row = positions(b, &order.into(), rows, rank)?;
    let (mut factors, mut failure) = (vec![for_each(b, rest, b.dtype(rest), 1)?], for_each(b, rest, DType::I32, 0)?);
    for step in 0..order {
        let (own, width) = (b.narrow(rest, rows, step, 1)?, b.extent(rest, columns)? - 1);
        let (mut leading, mut place) = (own, b.scalar(DType::I64, step as i64));
        if pivoting && step + 1 < order {
            let column = b.narrow(rest, columns, 0, 1)?;
            let merit = formula(b, [column, row], |[x, row]| x.abs().when(row.ge(step as f64), -1.0))?;
            place = b.add(Op::ArgReduce { greatest: true, axis: rows }, &[merit])?;
            let shape = b.shape(own).to_vec();
            leading = b.expand(place, &shape).and_then(|place| take_along(b, rest, place, rows, Bounds::Ignore))?;
            rest = formula(b, [rest, row, place, own], |[x, row, place, own]| x.unless(row.eq(place), own))?;
        }
        let pivot = b.narrow(leading, columns, 0, 1)?;
        factors.push(formula(b, [pivot, place], |[pivot, place]| pivot.when(place.eq(step as f64), -pivot))?);
        failure = formula(b, [pivot], |[pivot]| pivot.eq(0.0)).and_then(|zero| note_failure(b, failure, zero, step))?;
        let (later, column) = (b.narrow(rest, columns, 1, &width)?, b.narrow(rest, columns, 0, 1)?);
        let operands = [later, column, b.narrow(leading, columns, 1, &width)?, pivot, row];
        rest = formula(b, operands, |[x, column, leading, pivot, row]| {
            let unit = leading / pivot.unless(pivot.eq(0.0), 1.0);
            (x - column * unit).unless(row.eq(step as f64), unit)
        })?;
    }
    let solution = formula(b, [rest, failure], |[x, failure]| x.when(failure.eq(0.0), f64::NAN))?;
    Ok(Solved { solution, factors, failure })
}

/// The lower factor, from the lower triangle, and a failure as in [`Solved`].
pub fn cholesky(b: &mut Builder, matrix: Value) -> Result<(Value, Value)> {
    let (order, rank) = (order(b, matrix)?, b.rank(matrix));
    let (rows, columns) = (rank - 2, rank - 1);
    let (row, mut failure) = (positions(b, &order.into(), rows, rank)?, for_each(b, matrix, DType::I32, 0)?);
    let (mut rest, mut factor) = (matrix, Vec::new());
    for step in 0..order {
        let column = b.narrow(rest, columns, step, 1)?;
        let pivot = b.narrow(column, rows, step, 1)?;
        failure = formula(b, [pivot], |[pivot]| !pivot.gt(0.0)).and_then(|bad| note_failure(b, failure, bad, step))?;
        let column =
            formula(b, [column, pivot, row], |[x, pivot, row]| (x / pivot.sqrt()).when(row.ge(step as f64), 0.0))?;
        let across = b.transpose(column, rows, columns)?;
        rest = formula(b, [rest, column, across], |[x, column, across]| x - column * across)?;
        factor.push(column);
    }
    Ok((if order == 0 { matrix } else { b.concat(&factor, columns)? }, failure))
}

/// `x`, in a run that fails unless each `failure` is 0. It fails as an index out of range does.
pub fn checked(b: &mut Builder, x: Value, failure: Value) -> Result<Value> {
    let unit = b.full(b.dtype(x), &[1.into()], 1)?;
    take(b, unit, failure, 0, Bounds::Strict).and_then(|unit| b.times(x, unit))
}
