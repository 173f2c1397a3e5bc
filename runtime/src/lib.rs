//! Loads and runs latite programs (`.ltp`) on Vulkan 1.1.
//!
//! ```no_run
//! use latite_runtime::{DType, Device, Program, Tensor};
//!
//! let program = Program::load(&Device::new()?, "model.ltp")?;
//! let mut session = program.session()?;
//! let outputs = session.run(&[Tensor::from_values(DType::F32, [1, 3], [0.5, 1.0, 2.0])?])?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Device`] holds any number of [`Program`]s. A program holds the weights, which its [`Session`]s share. A session
//! holds the state and working memory for one thread. [`Session::call`] is the fastest way to run one.
//!
//! Loading verifies a program's checksum, and every index, offset and binding in it. It cannot verify what the shaders'
//! code does, so a program is trusted as native code is: take programs only from where you would take a library.
//!
//! The `cpu` feature, on by default, runs the parts of a program that were left on the CPU.

mod cache;
mod copy;
mod device;
mod error;
mod options;
mod partition;
mod pipelines;
mod program;
mod self_test;
mod session;
mod statistics;
mod tensor;
mod textures;
mod tune;
mod vulkan;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The Vulkan bindings whose types [`ExternalDevice`] uses.
pub use ash;
pub use device::{Device, DeviceInfo, DeviceKind, devices};
pub use error::{Error, Result};
pub use latite_ir::{DType, Tensor};
pub use latite_schema::{Capabilities, Feature, ProgramFile};
pub use options::Options;
pub use program::{Program, Signature};
pub use session::{Outputs, Session, Step};
pub use statistics::Statistics;
pub use tensor::{Argument, DeviceTensor, TensorView};
pub use tune::{Discarded, Trial, Tuning};
pub use vulkan::{ExternalDevice, HostBuffer};

/// Nothing behind this crate's locks can be left half changed by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
