//! Whether a kernel's variants compute the same.
//!
//! Each runs on the very inputs that the plainest had, and is compared where it writes. Comparing a model's outputs
//! would blame a variant for a rounding that later flips a choice.

use std::sync::Mutex;

use latite_ir::{DType, Scalar, Tensor};
use latite_schema::{Feature, Kernel, Partition, Program};

use crate::copy::in_parallel;
use crate::lock;

/// How far a float may be from the plainest variant's, as a share of its own size plus its tensor's typical size.
const SINGLE_TOLERANCE: f64 = 1e-3;
const HALF_TOLERANCE: f64 = 1e-2;
/// The share of integers that may differ if they come from floats, as where a comparison meets a rounding.
const FLIPPED_SHARE: f64 = 0.01;
/// The elements that one thread compares at a time.
const PIECE: usize = 1 << 15;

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
}

/// What the plainest variant wrote.
pub(super) struct Expected {
    tensor: Tensor,
    /// The mean size of its finite values.
    typical: f64,
}

impl Expected {
    pub fn new(tensor: Tensor) -> Self {
        let finite = tensor.values().map(Scalar::to_f64).filter(|value| value.is_finite());
        let (sum, count) = finite.fold((0.0, 0_usize), |(sum, count), value| (sum + value.abs(), count + 1));
        Self { tensor, typical: sum / count.max(1) as f64 }
    }

    /// The first difference, if `found` does not agree.
    pub fn difference(&self, found: &Tensor, tolerance: Tolerance) -> Option<String> {
        let agree = |pair| match pair {
            (Scalar::Float(a), Scalar::Float(b)) if b.is_finite() => {
                (a - b).abs() <= tolerance.floats * (b.abs() + self.typical)
            }
            (Scalar::Float(a), Scalar::Float(b)) if b.is_nan() => a.is_nan(),
            (a, b) => a == b,
        };
        let (dtype, length, wrong) = (found.dtype(), found.len(), Mutex::new(Vec::new()));
        in_parallel(length.div_ceil(PIECE), (0..length).step_by(PIECE), |start| {
            let end = length.min(start + PIECE);
            let [a, b] = [found, &self.tensor].map(|tensor| {
                let bytes = tensor.bytes().slice(start * dtype.size()..end * dtype.size());
                Tensor::new(dtype, [end - start], bytes).expect("a piece holds whole elements")
            });
            if a.bytes() != b.bytes() {
                let mut differing = (start..).zip(a.values().zip(b.values())).filter(|&(_, pair)| !agree(pair));
                let first = differing.next().map(|first| (first, 1 + differing.count()));
                lock(&wrong).extend(first);
            }
        });
        let wrong = lock(&wrong);
        let ((index, (a, b)), _) = wrong.iter().min_by_key(|((index, _), _)| index)?;
        let allowed = if dtype.is_float() { 0.0 } else { tolerance.flipped * length as f64 };
        let count: usize = wrong.iter().map(|(_, count)| count).sum();
        (count as f64 > allowed).then(|| format!("{} at element {index}, not {}", a.to_f64(), b.to_f64()))
    }
}
