//! Quantizes what a linear layer multiplies, as the model runs.

use latite_ir::{Binary, Combine, DType, Op, Unary, Value};

use crate::rewrite::Rewriter;

/// Rounds each row of `x` to eight bits over its own range, as torchao's dynamic quantization does.
pub fn per_token(rw: &mut Rewriter, x: Value) -> Option<Value> {
    let (dtype, width) = (rw.dtype(x), rw.shape(x)[1].as_usize()?);
    let x = rw.cast(x, DType::F32)?;
    let [low, high] = [(Combine::Min, Binary::Min), (Combine::Max, Binary::Max)].map(|(combine, op)| {
        let extreme = rw.add(Op::Reduce { combine, axes: vec![1] }, &[x])?;
        rw.scalar_op(op, extreme, 0)
    });
    let range = rw.binary(Binary::Sub, high?, low?)?;
    let scale = rw.scalar_op(Binary::Div, range, 255)?;
    let scale = rw.scalar_op(Binary::Max, scale, f32::EPSILON)?;
    let (one, least) = (rw.scalar(DType::F32, 1)?, rw.scalar(DType::F32, i8::MIN)?);

    let lowest = rw.binary(Binary::Div, low?, scale)?;
    let lowest = rw.unary(Unary::Round, lowest)?;
    let zero = rw.binary(Binary::Sub, least, lowest)?;
    let zero = clamp_to_byte(rw, zero)?;

    let inverse = rw.binary(Binary::Div, one, scale)?;
    let levels = rw.binary(Binary::Mul, x, inverse)?;
    let levels = rw.unary(Unary::Round, levels)?;
    let levels = rw.binary(Binary::Add, levels, zero)?;
    let levels = clamp_to_byte(rw, levels)?;
    let operands = [rw.cast(levels, DType::I8)?, scale, rw.cast(zero, DType::I8)?];
    let restored = rw.add(Op::Dequantize { block: vec![1, width] }, &operands)?;
    rw.cast(restored, dtype)
}

fn clamp_to_byte(rw: &mut Rewriter, x: Value) -> Option<Value> {
    let x = rw.scalar_op(Binary::Max, x, i8::MIN)?;
    rw.scalar_op(Binary::Min, x, i8::MAX)
}
