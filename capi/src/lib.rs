//! Internal to latite: the C interface of its runtime. `include/latite.h` is generated from this crate.
//!
//! Every function has the same safety contract, which the header states once: each pointer is null, or valid for what
//! its type and length say.
#![allow(unsafe_code, clippy::missing_safety_doc)]

#[cfg(feature = "chat")]
mod chat;
mod device;
mod pointers;
mod program;
mod session;
mod status;
mod tensor;

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn latite_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
