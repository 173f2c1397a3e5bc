//! Internal to latite: the file format of programs. [`Program`] is the data, [`write()`] stores it, and
//! [`ProgramFile`] reads and verifies it.

mod decode;
mod device;
mod encode;
mod error;
mod file;
mod format1;
mod mapping;
mod partition;
mod program;
mod relay;
mod spirv;
mod verify;
#[allow(unsafe_code, warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
#[rustfmt::skip]
#[path = "generated/program_generated.rs"]
mod wire;

pub use decode::{MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_SIZE, MAX_TERMS};
pub use device::*;
pub use error::Error;
pub use file::{FORMAT_VERSION, MAX_BODY_BYTES, ProgramFile, write};
pub use partition::*;
pub use program::*;
pub use relay::{Reach, Relay};
pub use spirv::Declarations;

/// The element types, in the order of their numbers in a file.
const DTYPES: [latite_ir::DType; 13] = {
    use latite_ir::DType::*;
    [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64]
};
