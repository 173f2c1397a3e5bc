//! Matrix and tensor products.

use latite_ir::{Binary, Bounds, Builder, DType, Dim, Result, Value};

use super::args::invalid;
use super::promote::{arithmetic_on, promoted};
use super::rearrange::roll;
use super::{Args, Number, Row, one};
use crate::compose::einsum::{einsum, matmul};
use crate::compose::index::{positions, take};
use crate::compose::reduce::sum;
use crate::compose::{along, axis_of, formula, with_rank};

pub(super) const OPS: &[Row] = &[
    one("matmul linalg_matmul mm bmm mv dot vdot _int_mm", |b, a| product(b, a, 0)).autocasts(),
    one("linear", |b, a| linear(b, a.input()?, a.tensor("weight")?, a.optional_tensor("bias")?)).autocasts(),
    one("addmm addmv baddbmm", |b, a| product(b, a, 1).and_then(|product| add_scaled(b, a, product))).autocasts(),
    one("addbmm", |b, a| {
        einsum(b, "bij,bjk->ik", &[a.tensor_at(1)?, a.tensor_at(2)?]).and_then(|product| add_scaled(b, a, product))
    })
    .autocasts(),
    one("addr", |b, a| outer(b, a, 1).and_then(|product| add_scaled(b, a, product))).autocasts(),
    one("outer ger", |b, a| outer(b, a, 0)),
    one("inner", inner).autocasts(),
    one("linalg_vecdot", vector_dot).autocasts(),
    one("einsum", |b, a| einsum(b, a.text_or("equation", "")?, &a.tensors("tensors")?)).autocasts(),
    one("tensordot", |b, a| contract(b, a.input()?, a.tensor("other")?, &a.ints("dims_self")?, &a.ints("dims_other")?)),
    one("linalg_multi_dot chain_matmul", chain).autocasts(),
    one("_grouped_mm transformers.grouped_mm_fallback", grouped).autocasts(),
    one("bilinear", bilinear),
    one("_trilinear", trilinear),
    one("kron", kronecker),
    one("linalg_vander", powers),
    one("linalg_cross cross", cross),
];

/// Of the arguments at `first` and after it, in the result's type, which an overload may widen.
fn product(b: &mut Builder, a: &Args, first: usize) -> Result<Value> {
    super::promote::cast_all(b, [a.at(first), a.at(first + 1)], a.result_dtype()?).and_then(|[x, y]| matmul(b, x, y))
}

pub fn linear(b: &mut Builder, x: Value, weight: Value, bias: Option<Value>) -> Result<Value> {
    let columns = if b.rank(weight) == 2 { b.transpose(weight, 0, 1)? } else { weight };
    let product = matmul(b, x, columns)?;
    bias.map_or(Ok(product), |bias| b.plus(product, bias))
}

/// `beta * self + alpha * product`. With a beta of 0, a NaN in `self` does not count.
fn add_scaled(b: &mut Builder, a: &Args, product: Value) -> Result<Value> {
    let dtype = b.dtype(product);
    let factor = |name| a.get(name).number().map_or(Some(1.0), Number::literal);
    let scaled = |b: &mut Builder, x, name| match factor(name) {
        Some(1.0) => Ok(x),
        _ => a
            .get(name)
            .cast(b, crate::compose::compute_type(dtype))
            .and_then(|by| formula(b, [x, by], |[x, by]| if dtype == DType::Bool { x & by } else { x * by })),
    };
    let product = scaled(b, product, "alpha")?;
    if factor("beta") == Some(0.0) {
        return Ok(product);
    }
    let addend = a.first().cast(b, dtype).and_then(|x| scaled(b, x, "beta"))?;
    arithmetic_on(b, Binary::Add, product, addend)
}

fn outer(b: &mut Builder, a: &Args, first: usize) -> Result<Value> {
    let [x, y] = promoted(b, a, [a.at(first), a.at(first + 1)])?;
    along(b, x, 0, 2).and_then(|column| arithmetic_on(b, Binary::Mul, column, y))
}

fn inner(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, y) = (a.input()?, a.tensor("other")?);
    if b.rank(x).min(b.rank(y)) == 0 { b.times(x, y) } else { contract(b, x, y, &[-1], &[-1]) }
}

fn vector_dot(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, y) = (a.tensor("x")?, a.tensor("y")?);
    let axes = [a.axis("dim", -1, b.rank(x).max(b.rank(y)))?];
    formula(b, [x, y], |[x, y]| (x * y).then(|b, x| sum(b, x, &axes))).and_then(|dot| b.squeeze(dot, &axes))
}

fn contract(b: &mut Builder, x: Value, y: Value, x_axes: &[i64], y_axes: &[i64]) -> Result<Value> {
    let mut letters = ('a'..='z').chain('A'..='Z');
    let (left, mut right): (Vec<char>, Vec<char>) =
        (letters.by_ref().take(b.rank(x)).collect(), letters.take(b.rank(y)).collect());
    for (&x_axis, &y_axis) in x_axes.iter().zip(y_axes) {
        let (x_axis, y_axis) = (axis_of(x_axis, left.len())?, axis_of(y_axis, right.len())?);
        right[y_axis] = left[x_axis];
    }
    let result: String =
        left.iter().chain(&right).filter(|letter| !(left.contains(letter) && right.contains(letter))).collect();
    einsum(b, &format!("{},{}->{result}", String::from_iter(&left), String::from_iter(&right)), &[x, y])
}

fn chain(b: &mut Builder, a: &Args) -> Result<Value> {
    let matrices = a.tensors("tensors|matrices")?;
    let (&first, rest) = matrices.split_first().ok_or_else(|| invalid("tensors", "is empty"))?;
    rest.iter().try_fold(first, |product, &next| matmul(b, product, next))
}

/// The experts of a mixture: each run of rows, which ends at its offset, is multiplied by a matrix of its own.
fn grouped(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, matrices) = (a.input()?, a.tensor_at(1)?);
    let Some(ends) = a.optional_tensor("offs")? else { return product(b, a, 0) };
    if (b.rank(x), b.rank(matrices)) != (2, 3) || a.has("bias") {
        return Err(invalid("offs", "only groups of rows are supported, with no bias"));
    }
    let (row, ends) = (positions(b, &b.extent(x, 0)?, 0, 2)?, b.cast(ends, DType::I64)?);
    let group = formula(b, [row, ends], |[row, end]| row.ge(end).cast(DType::I64).then(|b, x| sum(b, x, &[1])))?;
    let own = b.squeeze(group, &[1]).and_then(|group| take(b, matrices, group, 0, Bounds::Ignore))?;
    let products = b.unsqueeze(x, 1).and_then(|rows| b.matmul(rows, own))?;
    b.squeeze(products, &[1]).and_then(|products| b.cast(products, a.result_dtype()?))
}

fn bilinear(b: &mut Builder, a: &Args) -> Result<Value> {
    let product = einsum(b, "...i,oij,...j->...o", &[a.tensor("input1")?, a.tensor("weight")?, a.tensor("input2")?])?;
    a.optional_tensor("bias")?.map_or(Ok(product), |bias| b.plus(product, bias))
}

/// Three tensors, each of which lacks the axes that its list names, multiplied and summed over `sumdim`.
fn trilinear(b: &mut Builder, a: &Args) -> Result<Value> {
    let rank = b.rank(a.input()?) + a.ints("expand1")?.len();
    let term = |name| {
        let lacking = a.ints(name)?.into_iter().map(|axis| axis_of(axis, rank)).collect::<Result<Vec<_>>>()?;
        Ok(('a'..='z')
            .take(rank)
            .enumerate()
            .filter(|(axis, _)| !lacking.contains(axis))
            .map(|(_, letter)| letter)
            .collect::<String>())
    };
    let terms = ["expand1", "expand2", "expand3", "sumdim"].into_iter().map(term).collect::<Result<Vec<_>>>()?;
    einsum(b, &format!("{}->{}", terms[..3].join(","), terms[3]), &[a.tensor_at(0)?, a.tensor_at(1)?, a.tensor_at(2)?])
}

fn kronecker(b: &mut Builder, a: &Args) -> Result<Value> {
    let [x, y] = promoted(b, a, [a.at(0), a.at(1)])?;
    let rank = b.rank(x).max(b.rank(y));
    let (x, y) = (with_rank(b, x, rank)?, with_rank(b, y, rank)?);
    let (outer, inner) = (b.shape(x).to_vec(), b.shape(y).to_vec());
    let x = b.reshape(x, &outer.iter().flat_map(|extent| [extent.clone(), 1.into()]).collect::<Vec<_>>())?;
    let y = b.reshape(y, &inner.iter().flat_map(|extent| [1.into(), extent.clone()]).collect::<Vec<_>>())?;
    let shape: Vec<Dim> = outer.iter().zip(&inner).map(|(outer, inner)| outer * inner).collect();
    arithmetic_on(b, Binary::Mul, x, y).and_then(|product| b.reshape(product, &shape))
}

fn powers(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = b.cast(a.input()?, a.result_dtype()?).and_then(|x| with_rank(b, x, 1))?;
    let axis = b.rank(x);
    let count = a.size_or("N", b.extent(x, axis - 1)?)?;
    let operands = [b.unsqueeze(x, axis)?, positions(b, &count, 0, 1)?];
    let factors = formula(b, operands, |[x, power]| x.when(power.gt(0.0), 1.0))?;
    b.add(latite_ir::Op::Scan { combine: latite_ir::Combine::Prod, axis }, &[factors])
}

fn cross(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, y) = (a.input()?, a.tensor("other")?);
    let first_of_three = b.shape(x).iter().position(|extent| extent.is(3)).filter(|_| a.op == "cross");
    let axis = a.axis("dim", first_of_three.map_or(-1, |axis| axis as i64), b.rank(x))?;
    let mut turned = |x, shift: i32| roll(b, x, axis, &shift.into());
    let operands = [turned(x, -1)?, turned(y, 1)?, turned(x, 1)?, turned(y, -1)?];
    formula(b, operands, |[p, q, r, s]| p * q - r * s)
}
