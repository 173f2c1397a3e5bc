//! PyTorch's type promotion.

use latite_ir::{Binary, Builder, DType, Result, Value};

use super::args::invalid;
use super::{Arg, Args};
use crate::compose::compute_type;

/// Bools, then integers, then floats.
fn category(dtype: DType) -> u8 {
    u8::from(dtype != DType::Bool) + u8::from(dtype.is_float())
}

/// `torch.promote_types`.
pub fn promote_types(a: DType, b: DType) -> DType {
    let (narrow, wide) = if (category(a), a.size(), a.is_signed_int()) <= (category(b), b.size(), b.is_signed_int()) {
        (a, b)
    } else {
        (b, a)
    };
    match (narrow, wide) {
        (DType::F16, DType::BF16) | (DType::BF16, DType::F16) => DType::F32,
        (DType::U8, DType::I8) => DType::I16,
        _ => wide,
    }
}

/// `torch.result_type`: tensors with axes decide, then those of rank 0, then numbers. A later kind only has a say if
/// it is of a higher category.
pub fn common_type(b: &Builder, a: &Args, operands: &[&Arg]) -> Result<DType> {
    let mut kinds: [Option<DType>; 3] = [None; 3];
    for operand in operands {
        let (kind, dtype) = match operand {
            Arg::Tensor(x) => (usize::from(b.rank(*x) == 0), b.dtype(*x)),
            Arg::Number(number) if number.dtype().is_float() => (2, default_float(a)),
            Arg::Number(number) => (2, number.dtype()),
            _ => continue,
        };
        kinds[kind] = Some(kinds[kind].map_or(dtype, |held| promote_types(held, dtype)));
    }
    let decided =
        kinds.into_iter().flatten().reduce(|held, later| if category(later) > category(held) { later } else { held });
    decided.ok_or_else(|| invalid("operands", "are missing"))
}

/// The default dtype during export, which the archive shows only in results.
fn default_float(a: &Args) -> DType {
    a.result_dtype().ok().filter(|dtype| dtype.is_float()).unwrap_or(DType::F32)
}

/// The common type, for an op that makes floats of integers.
pub fn common_float(b: &Builder, a: &Args, operands: &[&Arg]) -> Result<DType> {
    common_type(b, a, operands).map(|dtype| if dtype.is_float() { dtype } else { default_float(a) })
}

pub fn cast_all<const N: usize>(b: &mut Builder, operands: [&Arg; N], dtype: DType) -> Result<[Value; N]> {
    let mut values = [Value::new(0); N];
    for (value, operand) in values.iter_mut().zip(operands) {
        *value = operand.cast(b, dtype)?;
    }
    Ok(values)
}

pub fn promoted<const N: usize>(b: &mut Builder, a: &Args, operands: [&Arg; N]) -> Result<[Value; N]> {
    common_type(b, a, &operands).and_then(|dtype| cast_all(b, operands, dtype))
}

/// The first `N` arguments, as floats of one type.
pub fn floats<const N: usize>(b: &mut Builder, a: &Args) -> Result<[Value; N]> {
    let operands = std::array::from_fn(|position| a.at(position));
    common_float(b, a, &operands).and_then(|dtype| cast_all(b, operands, dtype))
}

/// Computes on operands of the common type `dtype`, and gives that type. Bools count as bytes. A number beside f16 or
/// bf16 is not rounded to that type first.
pub fn arithmetic<const N: usize>(
    b: &mut Builder,
    operands: [&Arg; N],
    dtype: DType,
    compute: impl FnOnce(&mut Builder, [Value; N]) -> Result<Value>,
) -> Result<Value> {
    let would_round = |operand: &&Arg| match operand {
        Arg::Tensor(x) => b.dtype(*x) != dtype && b.rank(*x) == 0,
        _ => operand.number().and_then(|number| number.literal()).is_none_or(|value| {
            latite_ir::Tensor::scalar(dtype, value).values().any(|rounded| rounded.to_f64() != value)
        }),
    };
    let working = match dtype {
        DType::Bool => DType::U8,
        _ if N > 2 || operands.iter().any(would_round) => compute_type(dtype),
        _ => dtype,
    };
    let operands = cast_all(b, operands, working)?;
    compute(b, operands).and_then(|result| b.cast(result, dtype))
}

/// `x op y` for tensors of one type, which may be bool.
pub fn arithmetic_on(b: &mut Builder, op: Binary, x: Value, y: Value) -> Result<Value> {
    arithmetic(b, [&Arg::Tensor(x), &Arg::Tensor(y)], b.dtype(x), |b, [x, y]| b.binary(op, x, y))
}

/// The casts that `torch.autocast` makes before an op, which a raw export does not record: to the lower precision if
/// the op is listed for it, and else to f32 if it gives that from halves alone.
pub fn autocast<'a>(b: &mut Builder, a: &Args<'a>, lowers: bool) -> Result<Args<'a>> {
    let result = a.result_dtype().ok().filter(|&dtype| if lowers { dtype.is_float() } else { dtype == DType::F32 });
    a.map_tensors(&mut |x| match result {
        Some(dtype) if compute_type(b.dtype(x)) == DType::F32 => b.cast(x, dtype),
        _ => Ok(x),
    })
}
