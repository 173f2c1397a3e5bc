//! Activation functions.

use latite_ir::{Builder, Result, Value};

use super::args::invalid;
use super::{Args, Row, many, one};
use crate::compose::activation::{self as compose, SELU_ALPHA, SELU_SCALE};
use crate::compose::{along, formula};

pub(super) const OPS: &[Row] = &[
    one("relu", |b, a| compose::relu(b, a.input()?)),
    one("relu6", |b, a| hard_tanh(b, a.input()?, 0.0, 6.0)),
    one("hardtanh", |b, a| hard_tanh(b, a.input()?, a.float_or("min_val", -1.0)?, a.float_or("max_val", 1.0)?)),
    one("leaky_relu", |b, a| compose::leaky_relu(b, a.input()?, a.float_or("negative_slope", 0.01)?)),
    one("prelu", prelu).autocasts(),
    one("_prelu_kernel", |b, a| compose::prelu(b, a.input()?, a.tensor("weight")?)),
    many("rrelu rrelu_with_noise rrelu_with_noise_functional", rrelu),
    one("elu", |b, a| {
        compose::elu(
            b,
            a.input()?,
            a.float_or("alpha", 1.0)?,
            a.float_or("scale", 1.0)?,
            a.float_or("input_scale", 1.0)?,
        )
    }),
    one("selu", |b, a| compose::elu(b, a.input()?, SELU_ALPHA, SELU_SCALE, 1.0)),
    one("celu", |b, a| a.float_or("alpha", 1.0).and_then(|alpha| compose::elu(b, a.input()?, alpha, 1.0, 1.0 / alpha))),
    one("gelu", |b, a| match a.choice("approximate", &[("none", false), ("tanh", true)])? {
        true => compose::gelu_tanh(b, a.input()?),
        false => compose::gelu(b, a.input()?),
    }),
    one("silu", |b, a| compose::silu(b, a.input()?)),
    one("mish", |b, a| compose::mish(b, a.input()?)),
    one("hardsigmoid", |b, a| compose::hard_sigmoid(b, a.input()?, 1.0 / 6.0, 0.5)),
    one("hardswish", |b, a| compose::hard_swish(b, a.input()?)),
    one("log_sigmoid log_sigmoid_forward", |b, a| compose::log_sigmoid(b, a.input()?)),
    one("softplus", softplus),
    one("hardshrink", |b, a| compose::shrink(b, a.input()?, a.float_or("lambd", 0.5)?, 0.0)),
    one("softshrink", |b, a| a.float_or("lambd", 0.5).and_then(|width| compose::shrink(b, a.input()?, width, width))),
    one("threshold", threshold),
    one("glu", glu),
];

fn hard_tanh(b: &mut Builder, x: Value, least: f64, most: f64) -> Result<Value> {
    let (least, most) = (b.scalar(b.dtype(x), least), b.scalar(b.dtype(x), most));
    compose::clamp(b, x, Some(least), Some(most))
}

fn prelu(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = a.input()?;
    along(b, a.tensor("weight")?, 1, b.rank(x)).and_then(|slope| compose::prelu(b, x, slope))
}

/// The functional form also gives its noise, which evaluation leaves as it was.
fn rrelu(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    require_evaluation(a, "training")?;
    let y = compose::leaky_relu(b, a.input()?, (a.float_or("lower", 0.125)? + a.float_or("upper", 1.0 / 3.0)?) / 2.0)?;
    Ok([y].into_iter().chain(a.optional_tensor("noise")?.filter(|_| a.op.ends_with("functional"))).collect())
}

pub fn require_evaluation(a: &Args, flag: &str) -> Result<()> {
    if a.flag(flag, false)? { Err(training_mode(flag)) } else { Ok(()) }
}

pub fn training_mode(argument: &str) -> latite_ir::Error {
    invalid(argument, "the model was exported in training mode; call `model.eval()` before export")
}

fn softplus(b: &mut Builder, a: &Args) -> Result<Value> {
    let (beta, threshold) = (a.float_or("beta", 1.0)?, a.float_or("threshold", 20.0)?);
    formula(b, [a.input()?], |[x]| ((x * beta).then(compose::softplus) / beta).unless((x * beta).gt(threshold), x))
}

fn threshold(b: &mut Builder, a: &Args) -> Result<Value> {
    let operands = super::promote::cast_all(b, [a.at(0), a.at(1), a.at(2)], b.dtype(a.input()?))?;
    formula(b, operands, |[x, threshold, value]| x.unless(x.le(threshold), value))
}

fn glu(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, axis) = a.input_axis(b, "dim", -1)?;
    let half = b.extent(x, axis)?.floor_div(&2.into());
    let halves = [b.narrow(x, axis, 0, &half)?, b.narrow(x, axis, &half, &half)?];
    formula(b, halves, |[x, gate]| x * gate.sigmoid())
}
