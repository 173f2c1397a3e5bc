//! Internal to latite: the files and text that its tools read and write.

pub mod output;
pub mod samples;
pub mod sources;
pub mod tensors;
pub mod text;
