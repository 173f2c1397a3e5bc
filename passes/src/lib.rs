//! Rewrites and partitions latite graphs.

pub mod registry;
mod target;

pub use target::Target;
