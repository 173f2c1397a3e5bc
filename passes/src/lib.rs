//! Rewrites and partitions latite graphs.

mod optimize;
mod quantize;
mod rewrite;
mod rules;
mod partition;
pub mod registry;
mod target;

pub use partition::{Backend, Hidden, PartitionOptions, Partitioning, Piece, Plan, PlanValue, Segment, flops, partition};
pub use target::{DeviceDescription, Target, TargetError};
pub use optimize::{Error, Options, Statistics, optimize, specialize};
pub use quantize::{Quantization, QuantizedLayer};
