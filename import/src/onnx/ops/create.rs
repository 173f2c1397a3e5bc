//! Ops that make a tensor from attributes and sizes.

use latite_ir::{Binary, Builder, DType, Op, Tensor, Value};

use super::Import::One;
use super::shape::{extents, opaque_size};
use super::{Node, Table};
use crate::compose::{compute_type, formula, index};
use crate::onnx::node::{constant as constant_value, sizes};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("Constant", One(constant)),
    ("ConstantOfShape", One(constant_of_shape)),
    ("Range", One(range)),
    ("EyeLike", One(eye_like)),
];

fn constant(b: &mut Builder, n: &Node) -> Result<Value> {
    let &[(name, value)] = n.attributes() else { return Err(Error::malformed("exactly one value must be given")) };
    let tensor = match (name, &value.tensor, &value.sparse_tensor) {
        ("value", Some(tensor), _) => return n.scope.context.weights.constant(b, tensor),
        ("sparse_value", _, Some(sparse)) => return n.scope.context.weights.sparse(b, sparse),
        ("value_float", ..) => Tensor::scalar(DType::F32, value.float.unwrap_or(0.0)),
        ("value_int", ..) => Tensor::scalar(DType::I64, value.int.unwrap_or(0)),
        ("value_floats", ..) => Tensor::from_values(DType::F32, [value.floats.len()], value.floats.iter().copied())?,
        ("value_ints", ..) => Tensor::from_values(DType::I64, [value.ints.len()], value.ints.iter().copied())?,
        _ => return Err(Error::unsupported(format!("a constant given as `{name}` is not supported"))),
    };
    Ok(b.constant(tensor))
}

fn constant_of_shape(b: &mut Builder, n: &Node) -> Result<Value> {
    let value = match n.attribute("value").and_then(|value| value.tensor.as_ref()) {
        Some(tensor) => n.scope.context.weights.constant(b, tensor)?,
        None => b.scalar(DType::F32, 0),
    };
    let (value, shape) = (b.reshape(value, &[])?, extents(b, n, 0)?);
    Ok(b.expand(value, &shape)?)
}

fn range(b: &mut Builder, n: &Node) -> Result<Value> {
    let dtype = b.dtype(n.input(0)?);
    let [start, limit, delta] = [0, 1, 2].map(|index| Ok::<_, Error>(b.reshape(n.input(index)?, &[])?));
    let (start, limit, delta) = (start?, limit?, delta?);
    let literal = |b: &Builder, x| b.constant_of(x).and_then(|x| x.element(0)).map(|x| x.to_f64());
    let len = match (literal(b, start), literal(b, limit), literal(b, delta)) {
        (.., Some(0.0)) => return Err(Error::malformed("the step is zero")),
        (Some(start), Some(limit), Some(delta)) if dtype.is_float() => (((limit - start) / delta).ceil() as i64).into(),
        _ if dtype.is_float() => {
            let count = formula(b, [start, limit, delta], |[start, limit, delta]| {
                (limit - start)
                    .binary(Binary::Div, delta)
                    .then(|b, x| b.unary(latite_ir::Unary::Ceil, x))
                    .cast(DType::I64)
            })?;
            let count = b.binary_scalar(Binary::Max, count, 0)?;
            // A step that comes from sizes is rounded, so only a run can say how many fit.
            let is_exact = constant_value(b, delta).is_some();
            if is_exact { sizes(b, count)?.remove(0) } else { opaque_size(b, count)? }
        }
        _ => {
            let [start, limit, delta] = [start, limit, delta].map(|x| sizes(b, x).map(|mut sizes| sizes.remove(0)));
            (limit? - start?).ceil_div(&delta?)
        }
    };
    let steps = b.add(Op::Iota(len.maximum(&0.into())), &[])?;
    let mut values = b.cast(steps, compute_type(dtype))?;
    for (operand, op, identity) in [(delta, Binary::Mul, 1.0), (start, Binary::Add, 0.0)] {
        if literal(b, operand) != Some(identity) {
            values = b.cast(operand, compute_type(dtype)).and_then(|operand| b.binary(op, values, operand))?;
        }
    }
    Ok(b.cast(values, dtype)?)
}

fn eye_like(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, [rows, columns]) = n.shaped(b, 0)?;
    let offset = b.scalar(DType::I64, n.int("k").unwrap_or(0));
    let diagonal = index::diagonal_mask(b, &rows, &columns, Binary::Eq, offset)?;
    Ok(b.cast(diagonal, n.dtype("dtype")?.unwrap_or(b.dtype(x)))?)
}
