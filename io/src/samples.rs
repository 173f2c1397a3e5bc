//! Seeded inputs for a model whose real ones are not at hand.

use latite_ir::{DType, Input, InputValue, Scalar, Tensor};

const MAX_BYTES: i64 = 1 << 32;

#[derive(Debug, thiserror::Error)]
#[error("input `{0}` is too large to generate; pass real inputs")]
pub struct TooLarge(String);

/// A tensor for each input, at the sizes that the model was exported with.
///
/// Floats lie in -1..1. Integers are 0 or 1, which suits masks and is a valid index into almost anything; but those of
/// an input named for positions count up, since a cache must not be written twice in one place. An element that is a
/// size gets its typical value.
pub fn inputs(inputs: &[Input], values: &[InputValue]) -> Result<Vec<Tensor>, TooLarge> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut generate = |(index, Input { name, ty }): (usize, &Input)| {
        if ty.bytes().hint() > MAX_BYTES {
            return Err(TooLarge(name.clone()));
        }
        let shape: Vec<_> = ty.shape.iter().map(|extent| extent.hint().max(0) as usize).collect();
        let sizes: Vec<_> = values.iter().filter(|value| value.input == index).collect();
        let positions = name.contains("pos") && matches!(ty.dtype, DType::I32 | DType::I64);
        let row = shape.last().map_or(1, |&extent| extent.max(1));
        let elements = (0..shape.iter().product()).map(|element| match sizes.iter().find(|s| s.element == element) {
            Some(size) => size.symbol.hint().into(),
            None if ty.dtype.is_float() => Scalar::from(2.0 * random.f32() - 1.0),
            None if positions => ((element % row) as u64).into(),
            // A row starts with 1, so that no mask is empty.
            None => (element % row == 0 || random.bool()).into(),
        });
        Tensor::from_values(ty.dtype, shape.clone(), elements).map_err(|_| TooLarge(name.clone()))
    };
    inputs.iter().enumerate().map(&mut generate).collect()
}
