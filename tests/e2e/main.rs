//! Tests that lower models and run them on Vulkan.

mod bad_input;
mod cli;
mod lowering;
mod support;
