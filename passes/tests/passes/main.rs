//! Tests of the passes, the targets and the partitioner.

mod optimize;
mod partition;
mod random_graph;
mod rewrites;
