//! Activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use latite_ir::{Binary, Builder, Result, Value};

use super::formula;

pub const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
pub const SELU_SCALE: f64 = 1.050_700_987_355_480_5;

pub fn relu(b: &mut Builder, x: Value) -> Result<Value> {
    b.binary_scalar(Binary::Max, x, 0)
}

/// The upper bound wins where the bounds cross.
pub fn clamp(b: &mut Builder, x: Value, least: Option<Value>, most: Option<Value>) -> Result<Value> {
    let x = least.map_or(Ok(x), |least| b.binary(Binary::Max, x, least))?;
    most.map_or(Ok(x), |most| b.binary(Binary::Min, x, most))
}

pub fn leaky_relu(b: &mut Builder, x: Value, slope: f64) -> Result<Value> {
    formula(b, [x], |[x]| x.when(x.gt(0.0), x * slope))
}

/// `slope` broadcasts to `x`.
pub fn prelu(b: &mut Builder, x: Value, slope: Value) -> Result<Value> {
    formula(b, [x, slope], |[x, slope]| x.when(x.gt(0.0), x * slope))
}

/// `scale * x` above zero, and `scale * alpha * expm1(input_scale * x)` below: ELU, SELU and CELU.
pub fn elu(b: &mut Builder, x: Value, alpha: f64, scale: f64, input_scale: f64) -> Result<Value> {
    formula(b, [x], |[x]| (x * scale).when(x.gt(0.0), (x * input_scale).expm1() * (alpha * scale)))
}

pub fn gelu(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| x * 0.5 * ((x * FRAC_1_SQRT_2).erf() + 1.0))
}

/// GELU's approximation by tanh.
pub fn gelu_tanh(b: &mut Builder, x: Value) -> Result<Value> {
    let root_2_over_pi = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    formula(b, [x], |[x]| x * 0.5 * (((x + x * x * x * 0.044715) * root_2_over_pi).tanh() + 1.0))
}

pub fn silu(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| x * x.sigmoid())
}

/// `slope * x + offset`, clamped to 0..1.
pub fn hard_sigmoid(b: &mut Builder, x: Value, slope: f64, offset: f64) -> Result<Value> {
    formula(b, [x], |[x]| (x * slope + offset).clamp(0.0, 1.0))
}

pub fn hard_swish(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| x * (x + 3.0).clamp(0.0, 6.0) * (1.0 / 6.0))
}

/// `log(1 + exp(x))`, without overflow.
pub fn softplus(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| x.max(0.0) + (-x.abs()).exp().log1p())
}

pub fn log_sigmoid(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| -(-x).then(softplus))
}

pub fn mish(b: &mut Builder, x: Value) -> Result<Value> {
    formula(b, [x], |[x]| x * x.then(softplus).tanh())
}

/// Zero within `threshold` of zero, and else `x` moved toward zero by `bias`. NaN stays.
pub fn shrink(b: &mut Builder, x: Value, threshold: f64, bias: f64) -> Result<Value> {
    formula(b, [x], |[x]| (x + bias).unless(x.gt(0.0), x - bias).unless(x.abs().le(threshold), 0.0))
}
