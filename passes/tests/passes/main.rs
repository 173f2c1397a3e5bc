//! Tests of the passes, the targets and the partitioner.

mod partition;
mod optimize;
mod random_graph;
mod rewrites;
mod targets;
