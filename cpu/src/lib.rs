//! Internal to latite: plain CPU kernels for every op and dtype. They run what Vulkan cannot, fold constants, and are
//! the oracle against which shaders are tested.
//!
//! ```
//! use latite_ir::{Binary, DType, Op, Tensor};
//!
//! let a = Tensor::from_values(DType::I8, [2], [127, -7])?;
//! let sum = latite_cpu::evaluate(&Op::Binary(Binary::Add), &[&a, &a], &mut Default::default())?;
//! assert_eq!(sum, Tensor::from_values(DType::I8, [2], [-2, -14])?);
//! # Ok::<(), latite_cpu::Error>(())
//! ```

mod composite;
mod elementwise;
mod error;
mod evaluate;
mod index;
mod interpreter;
mod lane;
mod layers;
mod matmul;
mod quantize;
mod rows;
mod sizes;
mod views;
mod walk;

pub use error::{Error, Result};
pub use evaluate::evaluate;
pub use interpreter::{Interpreter, evaluate_value};
pub use quantize::{Moments, Quantized, code_bits, quantize};
pub use sizes::Sizes;
