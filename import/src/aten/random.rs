//! Random numbers. They have PyTorch's distributions, not its sequences.

use latite_ir::{Binary, Builder, DType, Op, Result, Value};

use super::args::invalid;
use super::create::new_shape;
use super::{Arg, Args, Row, one};
use crate::compose::random::{self, bits, uniform, waiting_time};
use crate::compose::reduce::top_k;
use crate::compose::{axis_of, broadcast, formula};

/// An archive holds no seed.
const SEED: u32 = 0;

pub(super) const OPS: &[Row] = &[
    one("rand rand_like uniform", uniform_between),
    one("randn randn_like normal normal_functional", normal),
    one("randint randint_like", integers),
    one("randperm", permutation),
    one("bernoulli", bernoulli),
    one("exponential", exponential),
    one("multinomial", multinomial),
];

fn float_or(b: &mut Builder, a: &Args, name: &str, default: f64) -> Result<Value> {
    if a.has(name) { a.get(name).cast(b, DType::F32) } else { Ok(b.scalar(DType::F32, default)) }
}

fn uniform_between(b: &mut Builder, a: &Args) -> Result<Value> {
    let operands = [
        uniform(b, &new_shape(b, a)?, a.result_dtype()?, SEED)?,
        float_or(b, a, "from", 0.0)?,
        float_or(b, a, "to", 1.0)?,
    ];
    formula(b, operands, |[u, from, to]| from + u * (to - from)).and_then(|x| b.cast(x, a.result_dtype()?))
}

fn normal(b: &mut Builder, a: &Args) -> Result<Value> {
    let (mean, deviation) = (float_or(b, a, "mean", 0.0)?, float_or(b, a, "std", 1.0)?);
    let shape = if a.has("size|self") {
        new_shape(b, a)?
    } else {
        broadcast(b, &[mean, deviation]).map(|both| b.shape(both[0]).to_vec())?
    };
    let operands = [random::normal(b, &shape, SEED)?, mean, deviation];
    let x = formula(b, operands, |[x, mean, deviation]| mean + deviation * x)?;
    b.cast(x, a.result_dtype()?)
}

fn integers(b: &mut Builder, a: &Args) -> Result<Value> {
    let (shape, least) = (new_shape(b, a)?, a.size_or("low", 0)?);
    let operands = [
        bits(b, &shape, SEED)?,
        bits(b, &shape, SEED)?,
        b.size_scalar(DType::I64, &least)?,
        a.get("high").cast(b, DType::I64)?,
    ];
    let x = formula(b, operands, |[high, low, least, end]| {
        let wide = high.cast(DType::I64).binary(Binary::ShiftLeft, 31.0).binary(Binary::BitXor, low.cast(DType::I64));
        least + wide.binary(Binary::Mod, end - least)
    })?;
    b.cast(x, a.result_dtype()?)
}

fn permutation(b: &mut Builder, a: &Args) -> Result<Value> {
    let keys = bits(b, &[a.size("n")?], SEED)?;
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
    let (draw, chance) = (uniform(b, &new_shape(b, a)?, DType::F32, SEED)?, chance.cast(b, DType::F32)?);
    b.binary(Binary::Lt, draw, chance).and_then(|x| b.cast(x, a.result_dtype()?))
}

fn exponential(b: &mut Builder, a: &Args) -> Result<Value> {
    let (time, rate) = (waiting_time(b, &new_shape(b, a)?, SEED)?, float_or(b, a, "lambd", 1.0)?);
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
    let speed = waiting_time(b, &shape, SEED).and_then(|time| b.divide(weights, time))?;
    match replaces {
        true => top_k(b, speed, last + 1, &1.into(), true).and_then(|(_, winner)| b.squeeze(winner, &[last + 1])),
        false => Ok(top_k(b, speed, last, &samples, true)?.1),
    }
}
