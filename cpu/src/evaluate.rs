//! Checks one op's operands at their real sizes, and picks its kernel.

use latite_ir::{DType, Dim, Op, Tensor, Type};

use crate::lane::{build, in_lane, store_all, zeros};
use crate::{Error, Result, Sizes, composite, elementwise, index, layers, matmul, rows, views};

/// The result of `op`. It reads its symbols from `sizes`, and writes there the one that it defines.
///
/// Inputs, states, control flow and custom ops have a value only in an [`Interpreter`](crate::Interpreter).
pub fn evaluate(op: &Op, operands: &[&Tensor], sizes: &mut Sizes) -> Result<Tensor> {
    if matches!(op, Op::Input(_) | Op::State(_)) || op.custom().is_some() || op.control().is_some() {
        return Err(Error::NotConstant(op.name()));
    }
    let mut unknown = None;
    let op = op.map_dims(|dim| sizes.eval(dim).map_err(|error| unknown = Some(error)).unwrap_or(0).into());
    unknown.map_or(Ok(()), Err)?;
    let ty = infer(&op, operands)?;
    if let Some(symbol) = op.defined_symbol() {
        let result = match op {
            Op::NonZero(_) => index::nonzero(operands[0])?,
            Op::Suppress(_) => index::suppress(operands[0], operands[1], &operands[2..])?,
            _ => operands[0].clone(),
        };
        let item = result.values().next().filter(|_| matches!(op, Op::Item(_)));
        sizes.bind(symbol, item.map_or_else(|| result.shape()[0] as i128, |item| item.to_i128()))?;
        return Ok(result);
    }
    let shape = fixed_shape(&ty)?;
    if shape.contains(&0) {
        return build(ty.dtype, &shape, |_| Ok(()));
    }
    match op.composite() {
        Some(which) => composite::kernel(which, operands, &shape),
        None => kernel(&op, operands, ty.dtype, &shape),
    }
}

fn infer(op: &Op, operands: &[&Tensor]) -> Result<Type> {
    let types: Vec<Type> = operands.iter().map(|operand| operand.ty()).collect();
    Ok(op.infer(&types.iter().collect::<Vec<_>>())?)
}

fn fixed_shape(ty: &Type) -> Result<Vec<usize>> {
    ty.fixed_shape().ok_or_else(|| Error::UnknownSize(ty.to_string()))
}

/// The op has passed its type rule, its sizes are literals, and its result is not empty.
fn kernel(op: &Op, operands: &[&Tensor], dtype: DType, shape: &[usize]) -> Result<Tensor> {
    match (op, operands) {
        (Op::Const(tensor), _) => Ok(tensor.clone()),
        (Op::Iota(_), _) => {
            let mut values = zeros::<i64>(shape)?;
            values.iter_mut().zip(0..).for_each(|(value, at)| *value = at);
            store_all(dtype, shape, values)
        }
        (Op::Sizes(dims), _) => store_all(dtype, shape, dims.iter().map(Dim::offset).collect()),
        (Op::Unary(op), [x]) => elementwise::unary(*op, x),
        (Op::Binary(op), [a, b]) => elementwise::binary(*op, a, b, shape),
        (Op::Select, [condition, a, b]) => elementwise::select(condition, a, b, shape),
        (Op::Cast(_), [x]) => elementwise::cast(x, dtype),
        (Op::Bitcast(_), [x]) => elementwise::bitcast(x, dtype),
        (Op::Reshape(_), [x]) => Ok(x.reshaped(shape)?),
        (Op::Permute(order), [x]) => views::permute(x, order),
        (Op::Expand(_), [x]) => views::expand(x, shape),
        (Op::Slice { axis, start, step, .. }, [x]) => {
            views::slice(x, *axis, start.offset() as usize, step.offset() as isize, shape)
        }
        (Op::Windows { axis, step, dilation, .. }, [x]) => views::windows(x, *axis, *step, *dilation, shape),
        (Op::Concat { axis }, parts) => views::concat(parts, *axis, shape),
        (Op::Pad { axis, before, mode, .. }, _) => views::pad(operands, *axis, before.offset() as usize, *mode, shape),
        (Op::Gather { axis, bounds }, [data, indices @ ..]) => index::gather(data, indices, *axis, *bounds, shape),
        (&Op::Scatter { axis, bounds, combine }, [data, updates, indices @ ..]) => {
            let gathered = infer(&Op::Gather { axis, bounds }, &[&[*data], indices].concat())?;
            index::scatter([data, updates], indices, axis, bounds, combine, &fixed_shape(&gathered)?)
        }
        (Op::MatMul, [a, b]) => in_lane!(dtype, L => matmul::matmul::<L>(a, b, shape)),
        (Op::Conv { axes, groups }, [x, weight]) => {
            in_lane!(dtype, L => matmul::conv::<L>(x, weight, axes, *groups, shape))
        }
        (Op::Attention { scale, empty_is_nan }, _) => layers::attention(operands, [scale.0, 0.0], *empty_is_nan, shape),
        (Op::Rotary { interleaved }, [x, cos, sin]) => layers::rotary(x, cos, sin, *interleaved),
        (Op::Dequantize { block }, [q, scale, zero]) => layers::dequantize(q, scale, zero, block),
        (Op::Recurrent(cell), _) => layers::recurrent(*cell, operands, shape),
        _ => rows::along_axes(op, operands[0], dtype, shape),
    }
}
