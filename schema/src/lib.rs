//! The file format of latite programs.

mod device;
mod program;

pub use device::*;
pub use program::*;
