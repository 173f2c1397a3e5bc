//! Activation functions, and softmax.

use latite_ir::{self as ir, Builder, Dim, Op, Value};

use super::Import::{Many, Map, One, Unary};
use super::{Node, Table};
use crate::compose::activation::{self, SELU_ALPHA, SELU_SCALE};
use crate::compose::{formula, index};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("Relu", Map(activation::relu)),
    ("Sigmoid", Unary(ir::Unary::Sigmoid)),
    ("HardSwish", Map(activation::hard_swish)),
    ("Mish", Map(activation::mish)),
    ("Softplus", Map(activation::softplus)),
    ("Softsign", One(own)),
    ("LeakyRelu", One(own)),
    ("ThresholdedRelu", One(own)),
    ("HardSigmoid", One(own)),
    ("Elu", One(own)),
    ("Celu", One(celu)),
    ("Selu", One(selu)),
    ("PRelu", One(|b, n| Ok(activation::prelu(b, n.input(0)?, n.input(1)?)?))),
    ("Shrink", One(|b, n| Ok(activation::shrink(b, n.input(0)?, n.float("lambd", 0.5), n.float("bias", 0.0))?))),
    ("Gelu", One(|b, n| Ok(gelu(n)?(b, n.input(0)?)?))),
    ("Swish", One(|b, n| Ok(swish(b, n.input(0)?, n.float("alpha", 1.0))?))),
    ("GeGLU", One(|b, n| gated(b, n, &gelu(n)?))),
    ("SwiGLU", One(|b, n| gated(b, n, &|b, x| swish(b, x, n.float("alpha", 1.0))))),
    ("Softmax", One(|b, n| over_rows(b, n, |b, x, axis| b.add(Op::Softmax { log: false, axis }, &[x])))),
    ("LogSoftmax", One(|b, n| over_rows(b, n, |b, x, axis| b.add(Op::Softmax { log: true, axis }, &[x])))),
    ("Hardmax", One(|b, n| over_rows(b, n, hardmax))),
    ("Dropout", Many(dropout)),
];

/// An activation as recurrent and fused ops name it, with the parameters that it takes from `next`.
#[derive(Debug, Clone, PartialEq)]
pub struct Named {
    name: String,
    alpha: f64,
    beta: f64,
}

impl Named {
    /// `parameter(0)` is alpha and `parameter(1)` is beta. Each is asked for only if the function has it.
    pub fn new(name: &str, mut parameter: impl FnMut(usize) -> Option<f64>) -> Result<Self> {
        let lower = name.to_lowercase();
        let defaults: &[f64] = match &*lower {
            "relu" | "tanh" | "sigmoid" | "softsign" | "softplus" | "hardswish" => &[],
            "leakyrelu" => &[0.01],
            "thresholdedrelu" | "elu" => &[1.0],
            "hardsigmoid" => &[0.2, 0.5],
            "affine" => &[1.0, 0.0],
            "scaledtanh" => &[1.0, 1.0],
            "clip" => &[f64::NEG_INFINITY, f64::INFINITY],
            _ => return Err(Error::unsupported(format!("activation `{name}` is not supported"))),
        };
        let [alpha, beta] = [0, 1].map(|at| defaults.get(at).map_or(0.0, |&default| parameter(at).unwrap_or(default)));
        Ok(Self { name: lower, alpha, beta })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn apply(&self, b: &mut Builder, x: Value) -> ir::Result<Value> {
        let Self { alpha, beta, .. } = *self;
        match self.name() {
            "relu" => activation::relu(b, x),
            "tanh" => b.unary(ir::Unary::Tanh, x),
            "sigmoid" => b.unary(ir::Unary::Sigmoid, x),
            "softsign" => formula(b, [x], |[x]| x / (x.abs() + 1.0)),
            "softplus" => activation::softplus(b, x),
            "hardswish" => activation::hard_swish(b, x),
            "leakyrelu" => activation::leaky_relu(b, x, alpha),
            "thresholdedrelu" => formula(b, [x], |[x]| x.when(x.gt(alpha), 0.0)),
            "elu" => activation::elu(b, x, alpha, 1.0, 1.0),
            "hardsigmoid" => activation::hard_sigmoid(b, x, alpha, beta),
            "affine" => formula(b, [x], |[x]| x * alpha + beta),
            "scaledtanh" => formula(b, [x], |[x]| (x * beta).tanh() * alpha),
            _ => formula(b, [x], |[x]| x.clamp(alpha, beta)),
        }
    }
}

/// The activation that the node's op names.
fn own(b: &mut Builder, n: &Node) -> Result<Value> {
    let given = |name| n.attribute(name).map(|_| n.float(name, 0.0));
    Ok(Named::new(&n.proto.op, |at| given(["alpha", "beta"][at]))?.apply(b, n.input(0)?)?)
}

fn celu(b: &mut Builder, n: &Node) -> Result<Value> {
    let alpha = n.float("alpha", 1.0);
    Ok(activation::elu(b, n.input(0)?, alpha, 1.0, 1.0 / alpha)?)
}

fn selu(b: &mut Builder, n: &Node) -> Result<Value> {
    Ok(activation::elu(b, n.input(0)?, n.float("alpha", SELU_ALPHA), n.float("gamma", SELU_SCALE), 1.0)?)
}

type Function = fn(&mut Builder, Value) -> ir::Result<Value>;

fn gelu(n: &Node) -> Result<Function> {
    n.choice("approximate", &[("none", activation::gelu as Function), ("tanh", activation::gelu_tanh)])
}

pub fn swish(b: &mut Builder, x: Value, alpha: f64) -> ir::Result<Value> {
    if alpha == 1.0 { activation::silu(b, x) } else { formula(b, [x], |[x]| x * (x * alpha).sigmoid()) }
}

fn gated(b: &mut Builder, n: &Node, gate: &dyn Fn(&mut Builder, Value) -> ir::Result<Value>) -> Result<Value> {
    Ok(formula(b, [n.input(0)?, n.input(1)?], |[x, value]| x.then(gate) * value)?)
}

type AlongAxis = fn(&mut Builder, Value, usize) -> ir::Result<Value>;

fn over_rows(b: &mut Builder, n: &Node, apply: AlongAxis) -> Result<Value> {
    along_rows(b, n.input(0)?, n, n.opset, apply)
}

/// Before opset 13, a row is all the axes from `axis` on.
pub fn along_rows(b: &mut Builder, x: Value, n: &Node, opset: i64, apply: AlongAxis) -> Result<Value> {
    if opset >= 13 {
        return Ok(apply(b, x, n.axis(-1, b.rank(x))?)?);
    }
    let (shape, axis) = (b.shape(x).to_vec(), n.axis(1, b.rank(x))?);
    let rows = b.reshape(x, &[&shape[..axis], &[shape[axis..].iter().product::<Dim>()]].concat())?;
    let result = apply(b, rows, axis)?;
    Ok(b.reshape(result, &shape)?)
}

fn hardmax(b: &mut Builder, x: Value, axis: usize) -> ir::Result<Value> {
    let first = b.add(Op::ArgReduce { greatest: true, axis }, &[x])?;
    let place = index::positions(b, &b.extent(x, axis)?, axis, b.rank(x))?;
    let hot = b.binary(ir::Binary::Eq, place, first)?;
    b.cast(hot, b.dtype(x))
}

fn dropout(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let is_zero = |index| Ok::<_, Error>(n.number(b, index)?.map(|number| number.to_f64() == 0.0));
    if is_zero(2)? == Some(false) && is_zero(1)? != Some(true) {
        return Err(Error::unsupported("dropout in training mode is not supported; export the model for inference"));
    }
    let x = n.input(0)?;
    let (dtype, shape) = (if n.opset < 10 { b.dtype(x) } else { ir::DType::Bool }, b.shape(x).to_vec());
    Ok(vec![x, b.full(dtype, &shape, 1)?])
}
