//! Rewrites and partitions latite graphs.
