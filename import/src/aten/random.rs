//! Random numbers, as a hash of the op, the run's number and the element's position.
//!
//! They have PyTorch's distributions, not its sequences. Each op counts the runs in a state, so resetting the state
//! repeats the numbers.

use std::f64::consts::TAU;

use latite_ir::{Binary, Builder, DType, Dim, Op, Result, Tensor, Value};

use super::args::invalid;
use super::create::new_shape;
use super::{Arg, Args, Row, one};
use crate::compose::index::positions;
use crate::compose::reduce::top_k;
use crate::compose::{Term, axis_of, broadcast, formula};

pub(super) const OPS: &[Row] = &[
    one("rand rand_like uniform", uniform_between),
    one("randn randn_like normal normal_functional", normal),
    one("randint randint_like", integers),
    one("randperm", permutation),
    one("bernoulli", bernoulli),
    one("exponential", exponential),
    one("multinomial", multinomial),
];

/// Chris Wellons's `lowbias32`, a bijection of u32 in which each input bit flips half of the output bits.
fn mix(x: Term<'_>) -> Term<'_> {
    fn fold(x: Term<'_>, shift: f64) -> Term<'_> {
        x.binary(Binary::BitXor, x.binary(Binary::ShiftRight, shift))
    }
    fold(fold(fold(x, 16.0) * f64::from(0x7feb_352d_u32), 15.0) * f64::from(0x846c_a68b_u32), 16.0)
}

fn bits(b: &mut Builder, shape: &[Dim]) -> Result<Value> {
    let stream = b.states.len();
    let (state, run) = b.state(format!("random.{stream}"), Tensor::scalar(DType::U32, 0));
    let next_run = b.binary_scalar(Binary::Add, run, 1)?;
    b.update(state, next_run)?;
    let at = positions(b, &shape.iter().product(), 0, 1).and_then(|at| b.cast(at, DType::U32))?;
    let bits = formula(b, [at, run], |[at, run]| {
        let key = mix(mix(run + 1.0) + stream as f64);
        mix(mix(at + key).binary(Binary::BitXor, key))
    })?;
    b.reshape(bits, shape)
}

/// f32 from 0 up to 1, in as many steps as `dtype` can tell apart below 1.
fn uniform(b: &mut Builder, shape: &[Dim], dtype: DType) -> Result<Value> {
    let precision = match dtype {
        DType::BF16 => 8,
        DType::F16 => 11,
        _ => 24,
    };
    let bits = bits(b, shape)?;
    formula(b, [bits], |[x]| {
        x.binary(Binary::ShiftRight, f64::from(32 - precision)).cast(DType::F32) * 0.5f64.powi(precision)
    })
}

/// Of rate 1, and never 0.
fn waiting_time(b: &mut Builder, shape: &[Dim]) -> Result<Value> {
    uniform(b, shape, DType::F32).and_then(|u| formula(b, [u], |[u]| (-(-u).log1p()).max(1e-8)))
}

fn float_or(b: &mut Builder, a: &Args, name: &str, default: f64) -> Result<Value> {
    if a.has(name) { a.get(name).cast(b, DType::F32) } else { Ok(b.scalar(DType::F32, default)) }
}

fn uniform_between(b: &mut Builder, a: &Args) -> Result<Value> {
    let operands =
        [uniform(b, &new_shape(b, a)?, a.result_dtype()?)?, float_or(b, a, "from", 0.0)?, float_or(b, a, "to", 1.0)?];
    formula(b, operands, |[u, from, to]| from + u * (to - from)).and_then(|x| b.cast(x, a.result_dtype()?))
}

/// By the transform of Box and Muller.
fn normal(b: &mut Builder, a: &Args) -> Result<Value> {
    let (mean, deviation) = (float_or(b, a, "mean", 0.0)?, float_or(b, a, "std", 1.0)?);
    let shape = if a.has("size|self") {
        new_shape(b, a)?
    } else {
        broadcast(b, &[mean, deviation]).map(|both| b.shape(both[0]).to_vec())?
    };
    let operands = [waiting_time(b, &shape)?, uniform(b, &shape, DType::F32)?, mean, deviation];
    let x = formula(b, operands, |[time, turn, mean, deviation]| {
        mean + deviation * (time * 2.0).sqrt() * ((turn - 0.5) * TAU).cos()
    })?;
    b.cast(x, a.result_dtype()?)
}

fn integers(b: &mut Builder, a: &Args) -> Result<Value> {
    let (shape, least) = (new_shape(b, a)?, a.size_or("low", 0)?);
    let operands =
        [bits(b, &shape)?, bits(b, &shape)?, b.size_scalar(DType::I64, &least)?, a.get("high").cast(b, DType::I64)?];
    let x = formula(b, operands, |[high, low, least, end]| {
        let wide = high.cast(DType::I64).binary(Binary::ShiftLeft, 31.0).binary(Binary::BitXor, low.cast(DType::I64));
        least + wide.binary(Binary::Mod, end - least)
    })?;
    b.cast(x, a.result_dtype()?)
}

fn permutation(b: &mut Builder, a: &Args) -> Result<Value> {
    let keys = bits(b, &[a.size("n")?])?;
    b.add(Op::ArgSort { descending: false, axis: 0 }, &[keys]).and_then(|order| b.cast(order, a.result_dtype()?))
}

fn bernoulli(b: &mut Builder, a: &Args) -> Result<Value> {
    // The in-place form has a default, which the archive leaves out.
    let half = Arg::Number(super::Number::Float(0.5));
    let chance = if a.has("p") {
        a.get("p")
    } else if a.in_place {
        &half
    } else {
        a.first()
    };
    let (draw, chance) = (uniform(b, &new_shape(b, a)?, DType::F32)?, chance.cast(b, DType::F32)?);
    b.binary(Binary::Lt, draw, chance).and_then(|x| b.cast(x, a.result_dtype()?))
}

fn exponential(b: &mut Builder, a: &Args) -> Result<Value> {
    let (time, rate) = (waiting_time(b, &new_shape(b, a)?)?, float_or(b, a, "lambd", 1.0)?);
    b.divide(time, rate).and_then(|x| b.cast(x, a.result_dtype()?))
}

/// A race: each choice arrives after a waiting time at the rate of its weight, and the first ones win.
fn multinomial(b: &mut Builder, a: &Args) -> Result<Value> {
    let (mut weights, samples) = (b.cast(a.input()?, DType::F32)?, a.size("num_samples")?);
    let (mut shape, last) = (b.shape(weights).to_vec(), axis_of(-1, b.rank(weights))?);
    if last > 1 {
        return Err(invalid("self", "must be a vector or a matrix"));
    }
    let replaces = a.flag("replacement", false)?;
    if replaces {
        shape.insert(last, samples.clone());
        weights = b.unsqueeze(weights, last)?;
    }
    let speed = waiting_time(b, &shape).and_then(|time| b.divide(weights, time))?;
    match replaces {
        true => top_k(b, speed, last + 1, &1.into(), true).and_then(|(_, winner)| b.squeeze(winner, &[last + 1])),
        false => Ok(top_k(b, speed, last, &samples, true)?.1),
    }
}
