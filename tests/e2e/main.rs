//! Tests that lower models and run them on Vulkan.

mod bad_input;
mod check;
mod cli;
mod custom_ops;
mod environment;
mod fit;
mod growth;
mod kernels;
mod lowering;
mod precision;
mod report;
mod support;
mod targets;
