//! The importers, on small committed files and against the CPU kernels.

mod pt2;
