//! Internal to latite: rewrites and partitions graphs.

mod optimize;
mod partition;
mod precision;
mod quantize;
pub mod registry;
mod rewrite;
mod rules;

pub use latite_devices::{DeviceDescription, Target, TargetError};
pub use optimize::{Error, Options, Statistics, optimize, optimize_quantized, specialize};
pub use partition::{
    Backend, Hidden, PartitionOptions, Partitioning, PassedValue, Piece, Pieces, Segment, flops, partition,
};
pub use precision::{Ranges, kept_in_f32};
pub use quantize::{Guide, QuantizedLayer, Quantizer, Scheme};
pub use rewrite::Merge;
