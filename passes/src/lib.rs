//! Rewrites and partitions latite graphs.

mod partition;
pub mod registry;
mod target;

pub use partition::{Backend, PartitionOptions, Partitioning, Piece, Plan, PlanValue, Segment, flops, partition};
pub use target::{DeviceDescription, Target, TargetError};
