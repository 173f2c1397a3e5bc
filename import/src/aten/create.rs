//! Ops that make a tensor from sizes and numbers.

use std::f64::consts::TAU;

use latite_ir::{Binary, Builder, DType, Dim, Result, Tensor, Value};

use super::args::invalid;
use super::promote::cast_all;
use super::write::affine;
use super::{Arg, Args, Number, Row, one};
use crate::compose::index::{diagonal_mask, positions};
use crate::compose::{compute_type, formula};

pub(super) const OPS: &[Row] = &[
    one("zeros zeros_like new_zeros zero", |b, a| filled(b, a, &Arg::Number(0.into()))).complex(),
    one("empty empty_like new_empty empty_strided new_empty_strided empty_permuted", |b, a| {
        filled(b, a, &Arg::Number(0.into()))
    })
    .complex(),
    one("ones ones_like new_ones", |b, a| filled(b, a, &Arg::Number(1.into()))).complex(),
    one("full full_like new_full fill scalar_tensor", |b, a| filled(b, a, a.get("fill_value|value|s"))).complex(),
    one("copy", |b, a| filled(b, a, a.get("src"))).complex(),
    one("arange", arange),
    one("linspace", |b, a| linear_space(b, a).and_then(|x| b.cast(x, a.result_dtype()?))),
    one("logspace", log_space),
    one("eye", eye),
    one("tril_indices triu_indices", triangle_indices),
    one("hann_window", |b, a| cosine_window(b, a, [0.5, 0.5, 0.0])),
    one("hamming_window", |b, a| cosine_window(b, a, [a.float_or("alpha", 0.54)?, a.float_or("beta", 0.46)?, 0.0])),
    one("blackman_window", |b, a| cosine_window(b, a, [0.42, 0.5, 0.08])),
    one("bartlett_window", |b, a| window(b, a, |phase| 1.0 - (2.0 * phase - 1.0).abs())),
];

/// The most elements of a table that the importer computes.
const MAX_TABLE: usize = 1 << 24;

/// The sizes given, or else the shape of the first argument.
pub fn new_shape(b: &Builder, a: &Args) -> Result<Vec<Dim>> {
    match a.first() {
        Arg::Tensor(like) if !a.has("size") => Ok(b.shape(*like).to_vec()),
        Arg::Complex(like) if !a.has("size") => Ok(b.shape(*like)[..b.rank(*like).saturating_sub(1)].to_vec()),
        _ => a.sizes("size"),
    }
}

fn filled(b: &mut Builder, a: &Args, value: &Arg) -> Result<Value> {
    let (mut shape, dtype) = (new_shape(b, a)?, a.result_dtype()?);
    let mut value = match a.gives_complex() {
        true => super::complex::parts(b, value, dtype).and_then(|parts| super::complex::join(b, parts))?,
        false => super::complex::parts(b, value, dtype)?.re,
    };
    shape.extend(a.gives_complex().then(|| 2.into()));
    // An assignment drops leading axes of extent 1 from its source.
    if let Some(extra) = b.rank(value).checked_sub(shape.len()) {
        value = b.squeeze(value, &(0..extra).collect::<Vec<_>>())?;
    }
    b.expand(value, &shape)
}

/// f64, as PyTorch computes, where the values are constants or are then truncated. Else what any device has.
fn working_float(dtype: DType, len: &Dim, operands: &[&Arg]) -> DType {
    let is_literal = |operand: &&Arg| operand.number().and_then(Number::literal).is_some();
    let is_constant = len.as_const().is_some() && operands.iter().all(is_literal);
    if is_constant || !dtype.is_float() { DType::F64 } else { compute_type(dtype) }
}

fn arange(b: &mut Builder, a: &Args) -> Result<Value> {
    let given = |name, default: i64| a.get(name).number().cloned().unwrap_or(default.into());
    let (start, end, step, dtype) = (given("start", 0), given("end", 0), given("step", 1), a.result_dtype()?);
    let len = match a.result_extent(0, 0) {
        Some(len) => len,
        None => {
            let span = Number::apply(b, "sub", &[end, start.clone()])?
                .map(|span| Number::apply(b, "truediv", &[span, step.clone()]));
            let steps =
                span.transpose()?.flatten().map(|steps| Number::apply(b, "ceil", &[steps])).transpose()?.flatten();
            steps.and_then(|steps| steps.size()).ok_or_else(|| invalid("end", "gives no length"))?.maximum(&0.into())
        }
    };
    let at = positions(b, &len, 0, 1)?;
    if let (Some(start), Some(step)) = (start.size(), step.size()) {
        return affine(b, at, &step, &start).and_then(|x| b.cast(x, dtype));
    }
    let operands = [&Arg::Tensor(at), &Arg::Number(start), &Arg::Number(step)];
    // For an integer result, PyTorch truncates the start and the step.
    let working = if dtype.is_float() { working_float(dtype, &len, &operands[1..]) } else { DType::I64 };
    let operands = cast_all(b, operands, working)?;
    formula(b, operands, |[at, start, step]| start + at * step).and_then(|x| b.cast(x, dtype))
}

/// Each half is counted from its own end, which is then exact.
fn linear_space(b: &mut Builder, a: &Args) -> Result<Value> {
    let steps = a.size("steps")?;
    let (at, last) =
        (Arg::Tensor(positions(b, &steps, 0, 1)?), Arg::Number(Number::Int((&steps - 1).maximum(&1.into()))));
    let truncates = !a.result_dtype()?.is_float();
    let working = working_float(a.result_dtype()?, &steps, &[a.get("start"), a.get("end")]);
    let operands = cast_all(b, [&at, &last, a.get("start"), a.get("end")], working)?;
    formula(b, operands, |[at, last, start, end]| {
        let (start, end) = if truncates { (start.trunc(), end.trunc()) } else { (start, end) };
        let step = (end - start) / last;
        (start + step * at).when((at * 2.0).lt(last), end - step * (last - at))
    })
}

fn log_space(b: &mut Builder, a: &Args) -> Result<Value> {
    let (exponents, base) = (linear_space(b, a)?, a.float_or("base", 10.0)?);
    formula(b, [exponents], |[x]| x.power_of(base)).and_then(|x| b.cast(x, a.result_dtype()?))
}

fn eye(b: &mut Builder, a: &Args) -> Result<Value> {
    let (rows, zero) = (a.size("n")?, b.scalar(DType::I64, 0));
    diagonal_mask(b, &rows, &a.size_or("m", &rows)?, Binary::Eq, zero).and_then(|x| b.cast(x, a.result_dtype()?))
}

fn table_len(name: &str, len: usize) -> Result<usize> {
    if len <= MAX_TABLE {
        Ok(len)
    } else {
        Err(invalid(name, format!("{len} elements are over the limit of {MAX_TABLE}")))
    }
}

fn triangle_indices(b: &mut Builder, a: &Args) -> Result<Value> {
    let (rows, columns, offset) = (a.counts("row", 1, 0)?[0], a.counts("col", 1, 0)?[0], a.int_or("offset", 0)?);
    let places =
        (0..table_len("row", rows.saturating_mul(columns))?).map(|at| ((at / columns) as i64, (at % columns) as i64));
    let inside = |(row, column): &(i64, i64)| {
        if a.op == "triu_indices" { column - row >= offset } else { column - row <= offset }
    };
    let (rows, columns): (Vec<i64>, Vec<i64>) = places.filter(inside).unzip();
    Ok(b.constant(Tensor::from_values(a.result_dtype()?, [2, rows.len()], [rows, columns].concat())?))
}

/// `height` takes the position as a share of the period.
fn window(b: &mut Builder, a: &Args, height: impl Fn(f64) -> f64) -> Result<Value> {
    let len = table_len("window_length", a.counts("window_length", 1, 0)?[0])?;
    let period = len as f64 - f64::from(u8::from(!a.flag("periodic", true)?));
    let heights = (0..len).map(|at| if len == 1 { 1.0 } else { height(at as f64 / period) });
    Ok(b.constant(Tensor::from_values(a.result_dtype()?, [len], heights)?))
}

fn cosine_window(b: &mut Builder, a: &Args, [mean, first, second]: [f64; 3]) -> Result<Value> {
    window(b, a, |phase| mean - first * (TAU * phase).cos() + second * (2.0 * TAU * phase).cos())
}
