//! Lowers PyTorch (`.pt2`) and ONNX models, ahead of time, to one Vulkan partition, and says why when it cannot.
//!
//! ```
//! use latite::runtime::Device;
//! use latite::{Options, Precision};
//!
//! let mut options = Options::default();
//! options.precision = Precision::F16;
//! assert_eq!(latite::report("demo/model.pt2", &options)?.vulkan_partitions, 1);
//!
//! let lowered = latite::lower("demo/model.pt2", &options)?; // `lowered.save("model.ltp")` keeps it
//! let session = lowered.load(&Device::new()?)?.session()?;
//! assert_eq!(session.signature().inputs[0].name, "tokens");
//! # Ok::<(), latite::Error>(())
//! ```
//!
//! An app that only runs programs needs [`latite_runtime`] alone.

mod analysis;
mod assemble;
mod calibration;
mod check;
pub mod cli;
mod custom;
mod decoding;
mod error;
mod lowered;
mod model;
pub mod operators;
mod options;
mod patterns;
mod quantization;
pub mod report;
mod self_test;

pub use check::{Check, Comparison, Culprit, check};
pub use custom::{CustomOp, CustomOps};
pub use error::{Error, Result};
pub use latite_import::DimSetting;
pub use latite_passes::Target;
/// What [`Lowered::program`] and [`runtime::ProgramFile::program`] give. It grows with the file format.
pub use latite_schema as schema;
pub use lowered::{Lowered, save_program};
pub use model::Model;
pub use options::{
    Event, Observer, Options, Precision, Quantization, SelfTest, Storage, check_group_size, find_target,
};
pub use {latite_ir as ir, latite_runtime as runtime};

/// The name of the method that [`lower`] makes.
pub const DEFAULT_METHOD: &str = "forward";

/// Compiles a model to a program of one method. The same model and options give the same bytes.
pub fn lower(model: impl Into<Model>, options: &Options) -> Result<Lowered> {
    lower_methods([(DEFAULT_METHOD, model.into())], options)
}

/// Compiles named models to the methods of one program, which share equal weights and states of the same name.
pub fn lower_methods(
    methods: impl IntoIterator<Item = (impl Into<String>, Model)>,
    options: &Options,
) -> Result<Lowered> {
    assemble::program(methods.into_iter().map(|(name, model)| (name.into(), model)).collect(), options)
}

/// Says how a model partitions and what would change that. It needs no GPU, compiles no shader, and works on models
/// with unknown ops, so [`Options::strict`] and [`Options::max_partitions`] do not apply.
pub fn report(model: impl Into<Model>, options: &Options) -> Result<report::Report> {
    report::Report::of_model(model.into(), options)
}
