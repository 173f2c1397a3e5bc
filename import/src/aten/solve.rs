//! Inverses, determinants and linear systems of small matrices.

use latite_ir::{Binary, Builder, DType, Dim, Result, Value};

use super::args::invalid;
use super::{Args, Row, many, one};
use crate::compose::index::{diagonal_mask, triangle};
use crate::compose::solve::{Solved, checked, cholesky, solve};
use crate::compose::{axis_of, formula, math};

pub(super) const OPS: &[Row] = &[
    many("linalg_inv linalg_inv_ex inverse", |b, a| {
        let Solved { solution, failure, .. } = invert(b, a.input()?)?;
        with_failure(b, a, solution, failure)
    }),
    many("linalg_solve linalg_solve_ex _linalg_solve_ex", general),
    one("linalg_solve_triangular", |b, a| {
        let how = [a.flag("upper", true)?, a.flag("unitriangular", false)?, a.flag("left", true)?];
        triangular(b, a.input()?, a.tensor("B")?, how)
    }),
    many("linalg_det det _linalg_det linalg_slogdet slogdet _linalg_slogdet logdet", determinant),
    many("linalg_cholesky linalg_cholesky_ex cholesky", |b, a| {
        let upper = a.flag("upper", false)?;
        let (factor, failure) = transposed_if(b, upper, a.input()?).and_then(|x| cholesky(b, x))?;
        transposed_if(b, upper, factor).and_then(|factor| with_failure(b, a, factor, failure))
    }),
    one("cholesky_solve", |b, a| from_factor(b, a, a.tensor("input2")?, a.input()?)),
    one("cholesky_inverse", |b, a| identity(b, a.input()?).and_then(|unit| from_factor(b, a, a.input()?, unit))),
    one("linalg_matrix_power matrix_power", power),
];

fn transposed_if(b: &mut Builder, condition: bool, x: Value) -> Result<Value> {
    if condition { b.transpose(x, axis_of(-2, b.rank(x))?, b.rank(x) - 1) } else { Ok(x) }
}

/// Of the shape and type of `like`.
fn identity(b: &mut Builder, like: Value) -> Result<Value> {
    let (ty, zero) = (b.ty(like).clone(), b.scalar(DType::I64, 0));
    let order = &ty.shape[axis_of(-1, ty.rank())?];
    let unit = diagonal_mask(b, order, order, Binary::Eq, zero).and_then(|unit| b.cast(unit, ty.dtype))?;
    b.expand(unit, &ty.shape)
}

fn invert(b: &mut Builder, x: Value) -> Result<Solved> {
    identity(b, x).and_then(|unit| solve(b, x, unit, true))
}

fn per_matrix(b: &mut Builder, fact: Value) -> Result<Value> {
    b.squeeze(fact, &[b.rank(fact) - 2, b.rank(fact) - 1])
}

/// The ops that end in `_ex` give the failure, and the others raise it.
fn with_failure(b: &mut Builder, a: &Args, x: Value, failure: Value) -> Result<Vec<Value>> {
    let x = if a.flag("check_errors", !a.op.ends_with("_ex"))? { checked(b, x, failure)? } else { x };
    Ok(if a.expected.len() == 2 { vec![x, per_matrix(b, failure)?] } else { vec![x] })
}

fn general(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (matrix, right, from_right) = (a.input()?, a.tensor("B")?, !a.flag("left", true)?);
    let (rank, last) = (b.rank(right), axis_of(-1, b.rank(matrix))?);
    let is_vector = rank == 1 || b.shape(right) == &b.shape(matrix)[..last];
    let right = if is_vector { b.unsqueeze(right, rank)? } else { transposed_if(b, from_right, right)? };
    let matrix = transposed_if(b, from_right, matrix)?;
    let Solved { solution, failure, .. } = solve(b, matrix, right, true)?;
    let mut results = with_failure(b, a, solution, failure)?;
    results[0] = match is_vector {
        true => b.squeeze(results[0], &[b.rank(solution) - 1])?,
        false => transposed_if(b, from_right, results[0])?,
    };
    if let [_, failure] = &mut results[..] {
        // The failure is the matrix's own, however many right sides share it.
        let own = b.shape(matrix)[..last - 1].to_vec();
        let extents = std::iter::repeat_n(Dim::from(1), b.rank(*failure) - own.len()).chain(own.clone());
        *failure = extents.enumerate().try_fold(*failure, |x, (axis, extent)| b.narrow(x, axis, 0, extent))?;
        *failure = b.reshape(*failure, &own)?;
    }
    Ok(results)
}

fn triangular(b: &mut Builder, matrix: Value, right: Value, [upper, unit, left]: [bool; 3]) -> Result<Value> {
    let offset = b.scalar(DType::I64, i64::from(unit) * if upper { 1 } else { -1 });
    let mut matrix = triangle(b, matrix, upper, offset)?;
    if unit {
        matrix = identity(b, matrix).and_then(|unit| b.plus(matrix, unit))?;
    }
    let (matrix, right) = (transposed_if(b, !left, matrix)?, transposed_if(b, !left, right)?);
    solve(b, matrix, right, false).and_then(|solved| transposed_if(b, !left, solved.solution))
}

fn from_factor(b: &mut Builder, a: &Args, factor: Value, right: Value) -> Result<Value> {
    let upper = a.flag("upper", false)?;
    let (lower, upper) = (transposed_if(b, upper, factor)?, transposed_if(b, !upper, factor)?);
    triangular(b, lower, right, [false, false, true]).and_then(|half| triangular(b, upper, half, [true, false, true]))
}

fn determinant(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let x = a.input()?;
    let nothing = b.narrow(x, axis_of(-1, b.rank(x))?, 0, 0)?;
    let factors = solve(b, x, nothing, true)?.factors;
    let mut combined = |op, part: fn(&mut Builder, Value) -> Result<Value>| {
        let first = part(b, factors[0])?;
        let all = factors[1..].iter().try_fold(first, |all, &x| part(b, x).and_then(|x| b.binary(op, all, x)))?;
        per_matrix(b, all)
    };
    if !a.op.ends_with("logdet") {
        return Ok(vec![combined(Binary::Mul, |_, x| Ok(x))?]);
    }
    let (sign, log) =
        (combined(Binary::Mul, math::sign)?, combined(Binary::Add, |b, x| formula(b, [x], |[x]| x.abs().log()))?);
    if a.op != "logdet" {
        return Ok(vec![sign, log]);
    }
    Ok(vec![formula(b, [log, sign], |[log, sign]| log.unless(sign.lt(0.0), f64::NAN))?])
}

/// By squaring.
fn power(b: &mut Builder, a: &Args) -> Result<Value> {
    let (mut square, exponent, mut product) = (a.input()?, a.int("n")?, None);
    if b.rank(square) < 2 {
        return Err(invalid("self", "must be a matrix"));
    }
    if exponent < 0 {
        square = invert(b, square).and_then(|inverse| checked(b, inverse.solution, inverse.failure))?;
    }
    let mut bits = exponent.unsigned_abs();
    while bits > 0 {
        if bits % 2 == 1 {
            product = Some(product.map_or(Ok(square), |product| b.matmul(product, square))?);
        }
        (square, bits) = (b.matmul(square, square)?, bits / 2);
    }
    product.map_or_else(|| identity(b, square), Ok)
}
