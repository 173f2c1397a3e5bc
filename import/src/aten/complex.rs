//! Complex tensors, held as real ones with a last axis for the two parts.

use latite_ir::{Binary, Builder, DType, Dim, Op, Result, Unary, Value};

use super::args::invalid;
use super::complex_functions::{self, exponential, logarithm};
use super::{Arg, Args, OnComplex, Row, Sharing, Step, one, replay, trace};
use crate::compose::index::{pick, stack};
use crate::compose::signal::Complex;
use crate::compose::{along, axis_of, broadcast, formula, math};

pub(super) const OPS: &[Row] = &[
    one("view_as_real view_as_complex", |_, a| whole(a)).view().complex(),
    one("view_as_real_copy view_as_complex_copy", |_, a| whole(a)).complex(),
    one("real", |b, a| if let Arg::Complex(z) = a.first() { part(b, *z, 0) } else { a.input() }).view().complex(),
    one("imag", |b, a| part(b, whole(a)?, 1)).view().complex(),
    one("complex", |b, a| join(b, Complex { re: a.tensor("real")?, im: Some(a.tensor("imag")?) })).complex(),
    one("polar", |b, a| from_polar(b, a.tensor("abs")?, a.tensor("angle")?).and_then(|z| join(b, z))).complex(),
    one("conj _conj conj_physical _conj_physical", conjugate).complex(),
    one("isreal", is_real).complex(),
    one("angle", |b, a| parts(b, a.first(), a.result_dtype()?).and_then(|z| angle(b, z))).complex(),
];

fn whole(a: &Args) -> Result<Value> {
    a.first().value().ok_or_else(|| invalid("self", "must be a tensor"))
}

fn part(b: &mut Builder, z: Value, which: usize) -> Result<Value> {
    pick(b, z, axis_of(-1, b.rank(z))?, which)
}

/// A real or complex tensor or number, with parts of this type.
pub fn parts(b: &mut Builder, arg: &Arg, dtype: DType) -> Result<Complex> {
    let Arg::Complex(z) = arg else { return Ok(Complex { re: arg.cast(b, dtype)?, im: None }) };
    let z = b.cast(*z, dtype)?;
    Ok(Complex { re: part(b, z, 0)?, im: Some(part(b, z, 1)?) })
}

pub fn imaginary(b: &mut Builder, z: Complex) -> Value {
    z.im.unwrap_or_else(|| b.scalar(b.dtype(z.re), 0))
}

pub fn join(b: &mut Builder, z: Complex) -> Result<Value> {
    let im = imaginary(b, z);
    broadcast(b, &[z.re, im]).and_then(|both| stack(b, &both, b.rank(both[0])))
}

pub fn from_polar(b: &mut Builder, size: Value, angle: Value) -> Result<Complex> {
    let re = formula(b, [size, angle], |[size, angle]| size * angle.cos())?;
    Ok(Complex { re, im: Some(formula(b, [size, angle], |[size, angle]| size * angle.sin())?) })
}

pub fn angle(b: &mut Builder, z: Complex) -> Result<Value> {
    let im = imaginary(b, z);
    formula(b, [im, z.re], |[im, re]| im.atan2(re))
}

pub fn magnitude(b: &mut Builder, z: Complex) -> Result<Value> {
    let im = imaginary(b, z);
    math::hypot(b, z.re, im)
}

fn is_real(b: &mut Builder, a: &Args) -> Result<Value> {
    let Arg::Complex(z) = a.first() else {
        let shape = b.shape(a.input()?).to_vec();
        return b.full(DType::Bool, &shape, true);
    };
    part(b, *z, 1).and_then(|im| b.binary_scalar(Binary::Eq, im, 0))
}

pub fn conjugated(b: &mut Builder, z: Complex) -> Result<Complex> {
    Ok(Complex { im: z.im.map(|im| b.unary(Unary::Neg, im)).transpose()?, ..z })
}

fn conjugate(b: &mut Builder, a: &Args) -> Result<Value> {
    if !a.gives_complex() {
        return a.input();
    }
    parts(b, a.first(), a.result_dtype()?).and_then(|z| conjugated(b, z)).and_then(|z| join(b, z))
}

/// Applies an op of real tensors to complex ones. `None` if there is no rule for that.
pub(super) fn apply(b: &mut Builder, row: &Row, a: &Args) -> Result<Option<Vec<Value>>> {
    let conjugates = matches!(a.op, "mH" | "adjoint" | "matrix_H");
    if row.on_complex == OnComplex::ByParts && row.sharing != Sharing::Storage && !conjugates {
        return by_parts(b, row, a).map(Some);
    }
    Ok(arithmetic(b, row, a)?.map(|result| vec![result]))
}

/// The arguments with each complex tensor replaced by one of its parts. Real data has an imaginary part of zero.
fn part_of_each<'a>(b: &mut Builder, a: &Args<'a>, which: usize) -> Result<Args<'a>> {
    const DATA: [&str; 6] = ["self", "tensors", "src", "values", "value", "other"];
    a.map(&mut |name, arg| match arg {
        Arg::Complex(z) => part(b, *z, which).map(Arg::Tensor),
        Arg::Tensor(x) if which == 1 && DATA.contains(&name) => {
            let ty = b.ty(*x).clone();
            b.full(ty.dtype, &ty.shape, 0).map(Arg::Tensor)
        }
        Arg::Number(_) if which == 1 && DATA.contains(&name) => Ok(Arg::Number(0.into())),
        _ => Ok(arg.clone()),
    })
}

fn by_parts(b: &mut Builder, row: &Row, a: &Args) -> Result<Vec<Value>> {
    let real_args = part_of_each(b, a, 0)?;
    let real = row.run(b, &real_args)?;
    if !a.gives_complex() {
        return Ok(real);
    }
    // A view must stay one, so that it can be written through.
    if let (Arg::Complex(z), Some(base)) = (a.first(), real_args.first().value()) {
        let views: Option<Vec<Vec<Step>>> =
            real.iter().map(|&view| trace(b, base, view)?.into_iter().map(lifted).collect()).collect();
        if let Some(views) = views {
            return views.iter().map(|steps| replay(b, *z, steps)).collect();
        }
    }
    let imaginary = part_of_each(b, a, 1).and_then(|args| row.run(b, &args))?;
    real.into_iter().zip(imaginary).map(|(re, im)| join(b, Complex { re, im: Some(im) })).collect()
}

/// The step for a tensor with one more axis at the end.
fn lifted(mut step: Step) -> Option<Step> {
    match &mut step.op {
        Op::Reshape(shape) | Op::Expand(shape) => shape.push(Dim::from(2)),
        Op::Permute(order) => order.push(order.len()),
        Op::Slice { .. } | Op::Gather { .. } => {}
        _ => return None,
    }
    Some(step)
}

/// A product that is linear in each operand, such as `mul` or `matmul`, from the same product of real tensors.
fn bilinear(
    b: &mut Builder,
    x: Complex,
    y: Complex,
    times: &dyn Fn(&mut Builder, Value, Value) -> Result<Value>,
) -> Result<Complex> {
    let mut term = |x: Option<Value>, y: Option<Value>| x.zip(y).map(|(x, y)| times(b, x, y)).transpose();
    let (both_imaginary, first, second) = (term(x.im, y.im)?, term(x.im, Some(y.re))?, term(Some(x.re), y.im)?);
    let both_real = times(b, x.re, y.re)?;
    let re = both_imaginary.map_or(Ok(both_real), |product| b.minus(both_real, product))?;
    let im = first.zip(second).map(|(first, second)| b.plus(first, second)).transpose()?;
    Ok(Complex { re, im: im.or(first).or(second) })
}

pub fn product(b: &mut Builder, x: Complex, y: Complex) -> Result<Complex> {
    bilinear(b, x, y, &|b, x, y| b.times(x, y))
}

fn arithmetic(b: &mut Builder, row: &Row, a: &Args) -> Result<Option<Value>> {
    let dtype = a.result_dtype()?;
    let operand = |b: &mut Builder, position| parts(b, a.at(position), dtype);
    let result = match a.op {
        "add" | "sub" | "rsub" | "where" | "masked_fill" if !matches!(a.get("alpha"), Arg::Complex(_)) => {
            return by_parts(b, row, a)?.first().map(|&result| b.cast(result, dtype)).transpose();
        }
        "abs" | "absolute" => return operand(b, 0).and_then(|z| magnitude(b, z)).map(Some),
        "mul" | "multiply" | "square" => {
            let (x, y) = (operand(b, 0)?, operand(b, usize::from(a.op != "square"))?);
            product(b, x, y)?
        }
        "matmul" | "linalg_matmul" | "mm" | "bmm" | "mv" | "dot" | "vdot" | "outer" | "inner" | "kron"
        | "tensordot" | "linear" | "conv1d" | "conv2d" | "conv3d" => layer(b, row, a)?,
        "mH" | "adjoint" | "matrix_H" => {
            let turned = Arg::Complex(by_parts(b, row, a)?[0]);
            parts(b, &turned, dtype).and_then(|z| conjugated(b, z))?
        }
        "einsum" => {
            let ([x, y], equation) = (a.get("tensors").items(), a.text_or("equation", "")?) else { return Ok(None) };
            let (x, y) = (parts(b, x, dtype)?, parts(b, y, dtype)?);
            bilinear(b, x, y, &|b, x, y| crate::compose::einsum::einsum(b, equation, &[x, y]))?
        }
        "div" | "divide" | "true_divide" => {
            let (x, y) = (operand(b, 0)?, operand(b, 1)?);
            quotient(b, x, y)?
        }
        "pow" | "sqrt" if !matches!(a.at(1), Arg::Complex(_)) => {
            let (z, exponent) = (operand(b, 0)?, if a.op == "pow" { operand(b, 1)?.re } else { b.scalar(dtype, 0.5) });
            let size = magnitude(b, z).and_then(|size| b.binary(Binary::Pow, size, exponent))?;
            angle(b, z).and_then(|angle| b.times(angle, exponent)).and_then(|angle| from_polar(b, size, angle))?
        }
        "pow" => {
            let (log, exponent) = (operand(b, 0).and_then(|z| logarithm(b, z))?, operand(b, 1)?);
            product(b, log, exponent).and_then(|log| exponential(b, log))?
        }
        _ => return complex_functions::apply(b, row, a),
    };
    join(b, result).map(Some)
}

/// An op that is linear in each of its first two arguments, and may then add a bias.
fn layer(b: &mut Builder, row: &Row, a: &Args) -> Result<Complex> {
    let (dtype, names) = (a.result_dtype()?, Vec::from_iter(a.all().map(|(name, _)| name)));
    let (x, y) = (parts(b, a.at(0), dtype)?, parts(b, a.at(1), dtype)?);
    let x = if a.op == "vdot" { conjugated(b, x)? } else { x };
    let z = bilinear(b, x, y, &|b, x, y| {
        let mut real = a.clone();
        names.iter().zip([x, y]).for_each(|(name, operand)| real.set(name, Arg::Tensor(operand)));
        real.set("bias", Arg::None);
        Ok(row.run(b, &real)?[0])
    })?;
    if !a.has("bias") {
        return Ok(z);
    }
    let (bias, rank) = (parts(b, a.get("bias"), dtype)?, b.rank(z.re));
    let channels = rank.saturating_sub(if a.op == "linear" { 1 } else { 1 + a.spatial_rank() });
    let pairs = [(z.re, bias.re), (imaginary(b, z), imaginary(b, bias))];
    let [re, im] = pairs.map(|(x, bias)| along(b, bias, channels, rank).and_then(|bias| b.plus(x, bias)));
    Ok((re?, im?).into())
}

/// Turns by the divisor's direction and then scales, so that its square is never formed.
pub fn quotient(b: &mut Builder, x: Complex, y: Complex) -> Result<Complex> {
    let scaled = |b: &mut Builder, z: Complex, by| {
        Ok(Complex { re: b.divide(z.re, by)?, im: z.im.map(|im| b.divide(im, by)).transpose()? })
    };
    if y.im.is_none() {
        return scaled(b, x, y.re);
    }
    let size = magnitude(b, y)?;
    let back = scaled(b, y, size).and_then(|direction| conjugated(b, direction))?;
    product(b, x, back).and_then(|turned| scaled(b, turned, size))
}
