//! Whether a kernel's variants compute the same.
//!
//! Each runs on the very inputs that the plainest had, and is compared where it writes. Comparing a model's outputs
//! would blame a variant for a rounding that later flips a choice.

use latite_ir::{DType, Scalar, Tensor};
use latite_schema::{Feature, Kernel, Partition, Program};

/// How far a float may be from the plainest variant's, as a share of its own size plus its tensor's typical size.
const SINGLE_TOLERANCE: f64 = 1e-3;
const HALF_TOLERANCE: f64 = 1e-2;
/// The share of integers that may differ if they come from floats, as where a comparison meets a rounding.
const FLIPPED_SHARE: f64 = 0.01;

#[derive(Clone, Copy)]
pub(super) struct Tolerance {
    floats: f64,
    flipped: f64,
}

impl Tolerance {
    pub fn of(program: &Program, partition: &Partition, kernel: &Kernel) -> Self {
        let operands = kernel.operands();
        let mut dtypes = operands.iter().filter_map(|slot| partition.tensors[slot.tensor as usize].dtype);
        let dispatches = kernel.variants.iter().flat_map(|variant| &variant.dispatches);
        let mut features = dispatches.flat_map(|it| &program.shaders[it.shader as usize].requires.features);
        let rounds = dtypes.clone().any(|dtype| dtype.is_float() && dtype.bits() < 32)
            || features.any(|feature| [Feature::Float16, Feature::IntegerDot].contains(feature));
        Self {
            floats: if rounds { HALF_TOLERANCE } else { SINGLE_TOLERANCE },
            flipped: if dtypes.any(DType::is_float) { FLIPPED_SHARE } else { 0.0 },
        }
    }

    /// The first difference, if they do not agree.
    pub fn difference(self, found: &Tensor, expected: &Tensor) -> Option<String> {
        if found.bytes() == expected.bytes() {
            return None;
        }
        let finite = || expected.values().map(Scalar::to_f64).filter(|value| value.is_finite());
        let typical = finite().map(f64::abs).sum::<f64>() / finite().count().max(1) as f64;
        let agree = |pair| match pair {
            (Scalar::Float(a), Scalar::Float(b)) if b.is_finite() => (a - b).abs() <= self.floats * (b.abs() + typical),
            (Scalar::Float(a), Scalar::Float(b)) if b.is_nan() => a.is_nan(),
            (a, b) => a == b,
        };
        let mut wrong = found.values().zip(expected.values()).enumerate().filter(|&(_, pair)| !agree(pair));
        let (index, (a, b)) = wrong.next()?;
        let allowed = if expected.dtype().is_float() { 0.0 } else { self.flipped * expected.len() as f64 };
        ((1 + wrong.count()) as f64 > allowed).then(|| format!("{} at element {index}, not {}", a.to_f64(), b.to_f64()))
    }
}
