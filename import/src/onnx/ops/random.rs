//! Random numbers. No two runtimes agree on them, with or without a seed.

use latite_ir::{Binary, Builder, DType, Dim, Op, Type, Value};

use super::Import::One;
use super::{Node, Table};
use crate::Result;
use crate::compose::{formula, random, widen};

pub const OPS: Table = &[
    ("RandomNormal", One(normal)),
    ("RandomNormalLike", One(normal)),
    ("RandomUniform", One(uniform)),
    ("RandomUniformLike", One(uniform)),
    ("Bernoulli", One(bernoulli)),
    ("Multinomial", One(multinomial)),
];

fn seed(n: &Node) -> u32 {
    (n.float("seed", 0.0) as f32).to_bits()
}

/// The type that the attributes give, and else that of the input.
fn result_type(b: &Builder, n: &Node) -> Result<Type> {
    let listed = || Type::new(DType::F32, n.ints("shape").unwrap_or_default().iter().copied());
    let like = n.optional(0)?.map_or_else(listed, |x| b.ty(x).clone());
    Ok(Type { dtype: n.dtype("dtype")?.unwrap_or(like.dtype), ..like })
}

fn normal(b: &mut Builder, n: &Node) -> Result<Value> {
    let Type { dtype, shape } = result_type(b, n)?;
    let draw = random::normal(b, &shape, seed(n))?;
    let x = formula(b, [draw], |[x]| x * n.float("scale", 1.0) + n.float("mean", 0.0))?;
    Ok(b.cast(x, dtype)?)
}

fn uniform(b: &mut Builder, n: &Node) -> Result<Value> {
    let (Type { dtype, shape }, low) = (result_type(b, n)?, n.float("low", 0.0));
    let draw = random::uniform(b, &shape, dtype, seed(n))?;
    let x = formula(b, [draw], |[x]| x * (n.float("high", 1.0) - low) + low)?;
    Ok(b.cast(x, dtype)?)
}

fn bernoulli(b: &mut Builder, n: &Node) -> Result<Value> {
    let (Type { dtype, shape }, chance) = (result_type(b, n)?, b.cast(n.input(0)?, DType::F32)?);
    let draw = random::uniform(b, &shape, DType::F32, seed(n))?;
    Ok(b.binary(Binary::Lt, draw, chance).and_then(|x| b.cast(x, dtype))?)
}

/// A race: each class arrives after a waiting time at its own rate, whose logarithm is given, and the first one wins.
fn multinomial(b: &mut Builder, n: &Node) -> Result<Value> {
    let ((logits, [batch, classes]), samples) = (n.shaped(b, 0)?, Dim::from(n.count("sample_size", Some(1))?));
    let logits = widen(b, logits).and_then(|logits| b.unsqueeze(logits, 1))?;
    let time = random::waiting_time(b, &[batch, samples, classes], seed(n))?;
    let lead = formula(b, [logits, time], |[logits, time]| logits - time.log().cast(logits.dtype()))?;
    let winner = b.add(Op::ArgReduce { greatest: true, axis: 2 }, &[lead]).and_then(|x| b.squeeze(x, &[2]))?;
    Ok(b.cast(winner, n.dtype("dtype")?.unwrap_or(DType::I32))?)
}
