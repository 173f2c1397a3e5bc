//! Ops that PyTorch and ONNX share, as compositions of primitives.
//!
//! Axes are counted from the front. A composition on f16 or bf16 computes in f32 and rounds once, as PyTorch does.

pub mod activation;
pub mod branch;
pub mod conv;
pub mod einsum;
mod formula;
mod ieee;
pub mod index;
pub mod math;
pub mod norm;
pub mod pad;
pub mod pool;
pub mod quant;
pub mod random;
pub mod recurrent;
pub mod reduce;
pub mod repeat;
pub mod resize;
pub mod sample;
pub mod signal;
pub mod solve;

pub use formula::{Term, formula};
use latite_ir::{Builder, DType, Dim, Error, Result, Value};

/// The type that arithmetic on `dtype` is done in.
pub fn compute_type(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

/// Casts f16 and bf16 to f32, and leaves the other types alone.
pub fn widen(b: &mut Builder, x: Value) -> Result<Value> {
    b.cast(x, compute_type(b.dtype(x)))
}

/// Counts an axis that may be negative from the front.
pub fn axis_of(axis: i64, rank: usize) -> Result<usize> {
    let counted = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis });
    let missing = || Error::operands("axis", format!("a tensor of rank {rank} has no axis {axis}"));
    counted.ok().filter(|&axis| axis < rank).ok_or_else(missing)
}

/// Adds axes of extent 1 at the front, up to `rank`.
pub fn with_rank(b: &mut Builder, x: Value, rank: usize) -> Result<Value> {
    let ones = std::iter::repeat_n(Dim::from(1), rank.saturating_sub(b.rank(x)));
    let shape: Vec<Dim> = ones.chain(b.shape(x).iter().cloned()).collect();
    b.reshape(x, &shape)
}

/// Lays the elements of `x` along `axis`, so that they broadcast against a tensor of this rank.
pub fn along(b: &mut Builder, x: Value, axis: usize, rank: usize) -> Result<Value> {
    let shape: Vec<Dim> = (0..rank).map(|at| if at == axis { b.ty(x).elements() } else { 1.into() }).collect();
    b.reshape(x, &shape)
}

pub fn flatten(b: &mut Builder, x: Value) -> Result<Value> {
    along(b, x, 0, 1)
}

/// Moves one axis, and keeps the order of the others.
pub fn move_axis(b: &mut Builder, x: Value, from: usize, to: usize) -> Result<Value> {
    b.extent(x, from.max(to))?;
    let mut order: Vec<usize> = (0..b.rank(x)).filter(|&axis| axis != from).collect();
    order.insert(to, from);
    b.permute(x, &order)
}

/// Expands the operands to their common shape.
pub fn broadcast(b: &mut Builder, operands: &[Value]) -> Result<Vec<Value>> {
    let operands = b.reconcile(operands, 0)?;
    let mut shape = vec![Dim::from(1); operands.iter().map(|&x| b.rank(x)).max().unwrap_or(0)];
    for &x in &operands {
        for (common, extent) in shape.iter_mut().rev().zip(b.shape(x).iter().rev()).filter(|(common, _)| common.is(1)) {
            *common = extent.clone();
        }
    }
    operands.into_iter().map(|x| b.expand(x, &shape)).collect()
}
