//! Tests of the passes, the targets and the partitioner.

mod rewrites;
