//! Matrix products, and determinants.

use latite_ir::{Binary, Bounds, Builder, Combine, Op, Value};

use super::Import::One;
use super::{Node, Table, biased, scaled};
use crate::compose::einsum::{einsum, matmul};
use crate::compose::index::{positions, take, take_along};
use crate::compose::{broadcast, formula, reduce, widen};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("MatMul", One(|b, n| Ok(matmul(b, n.input(0)?, n.input(1)?)?))),
    ("Gemm", One(gemm)),
    ("GroupedMatMul", One(grouped)),
    ("Einsum", One(|b, n| Ok(einsum(b, n.text("equation").unwrap_or_default(), &n.inputs()?)?))),
    ("Det", One(determinant)),
];

/// Swaps the last two axes if the attribute is set. A vector stays.
pub fn transposed_if(b: &mut Builder, n: &Node, attribute: &str, x: Value) -> Result<Value> {
    let rank = b.rank(x);
    Ok(if n.flag(attribute) && rank >= 2 { b.transpose(x, rank - 2, rank - 1)? } else { x })
}

/// The product of two operands under `transA` and `transB`.
pub fn product(b: &mut Builder, n: &Node, left: Value, right: Value) -> Result<Value> {
    let (left, right) = (transposed_if(b, n, "transA", left)?, transposed_if(b, n, "transB", right)?);
    Ok(matmul(b, left, right)?)
}

pub fn gemm(b: &mut Builder, n: &Node) -> Result<Value> {
    let y = product(b, n, n.input(0)?, n.input(1)?)?;
    let (y, beta) = (scaled(b, y, n.float("alpha", 1.0))?, n.float("beta", 1.0));
    let bias = n.optional(2)?.filter(|_| beta != 0.0).map(|bias| scaled(b, bias, beta)).transpose()?;
    biased(b, y, bias)
}

fn grouped(b: &mut Builder, n: &Node) -> Result<Value> {
    let ((x, [rows, width]), groups) = (n.shaped(b, 0)?, n.shaped::<2>(b, 2)?.0);
    let weights = transposed_if(b, n, "transB", n.shaped::<3>(b, 1)?.0)?;
    let (x, chosen) = (b.reshape(x, &[rows, 1.into(), 1.into(), width])?, take(b, weights, groups, 0, Bounds::Strict)?);
    let y = b.matmul(x, chosen).and_then(|y| b.squeeze(y, &[2]))?;
    let bias = n.optional(3)?.map(|bias| take(b, bias, groups, 0, Bounds::Strict)).transpose()?;
    biased(b, y, bias)
}

/// Gaussian elimination with partial pivoting, unrolled.
fn determinant(b: &mut Builder, n: &Node) -> Result<Value> {
    const MAX_ORDER: usize = 64;
    let x = n.input(0)?;
    let order = b.shape(x).last().and_then(|order| order.as_usize()).filter(|&order| order <= MAX_ORDER);
    let Some((order, row)) = order.zip(b.rank(x).checked_sub(2)) else {
        return Err(Error::unsupported(format!("{} must be matrices of a fixed order up to {MAX_ORDER}", b.ty(x))));
    };
    let mut rest = widen(b, x).and_then(|x| b.assume_extent(x, row, &order.into()))?;
    let none = b.narrow(rest, row, 0, 0)?;
    let mut product = reduce::reduce(b, none, Combine::Prod, &[row, row + 1])?;
    for size in (1..=order).rev() {
        let column = b.narrow(rest, row + 1, 0, 1).and_then(|column| b.unary(latite_ir::Unary::Abs, column))?;
        let best = b.add(Op::ArgReduce { greatest: true, axis: row }, &[column])?;
        let place = positions(b, &size.into(), row, row + 2)?;
        let source = formula(b, [place, best], |[at, best]| at.unless(at.eq(best), 0.0).unless(at.eq(0.0), best))?;
        let source = broadcast(b, &[source, rest])?[0];
        let swapped = take_along(b, rest, source, row, Bounds::Ignore)?;
        let (top, below) = (b.narrow(swapped, row, 0, 1)?, b.narrow(swapped, row, 1, size - 1)?);
        let (pivot, leading) = (b.narrow(top, row + 1, 0, 1)?, b.narrow(below, row + 1, 0, 1)?);
        let odd = b.binary_scalar(Binary::Ne, best, 0)?;
        product = formula(b, [product, pivot, odd], |[product, pivot, odd]| product * pivot.unless(odd, -pivot))?;
        let cleared = formula(b, [below, top, leading, pivot], |[below, top, leading, pivot]| {
            below - (leading / pivot).unless(pivot.eq(0.0), 0.0) * top
        })?;
        rest = b.narrow(cleared, row + 1, 1, size - 1)?;
    }
    let product = b.squeeze(product, &[row, row + 1])?;
    Ok(b.cast(product, b.dtype(x))?)
}
