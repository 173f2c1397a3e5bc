//! Internal to latite: the plugin execution provider of ONNX Runtime 1.24 or newer.
//!
//! The provider claims the nodes that latite would run on Vulkan, and compiles each group of them to a program. Tensors
//! pass through host memory, so it needs no allocator or data transfer of its own. Give this library's path to
//! `RegisterExecutionProviderLibrary`.

mod claim;
mod ffi;
mod partition;
mod provider;
mod source;

pub use ffi::plugin::{CreateEpFactories, ReleaseEpFactory};

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("ONNX Runtime's {call} failed: {message}")]
    Host { call: &'static str, message: String },
    #[error(transparent)]
    Lower(#[from] latite::Error),
    #[error(transparent)]
    Import(#[from] latite_import::Error),
    #[error(transparent)]
    Run(#[from] latite::runtime::Error),
    #[error("provider option `{0}` is not known; the options are device, {known}", known = provider::OPTIONS.join(", "))]
    UnknownOption(String),
    #[error("the fused node does not have `{0}`; this is a bug in latite")]
    Missing(String),
}

type Result<T> = std::result::Result<T, Error>;
