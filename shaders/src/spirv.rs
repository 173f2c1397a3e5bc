//! Compiles GLSL compute shaders to SPIR-V: with a ready shaderc if the `shaderc` feature is on, and else with glslang,
//! the compiler inside shaderc, built into the program.
//!
//! `compile(source, vulkan_1_3)` targets Vulkan 1.1 or 1.3, may be called from several threads, and fails with the
//! compiler's log. No optimiser runs: drivers have their own, and spirv-opt has miscompiled cooperative-matrix shaders.

#[cfg(not(any(feature = "shaderc", feature = "glslang")))]
compile_error!("latite needs a GLSL compiler: turn on the feature `glslang` or `shaderc`");

#[cfg_attr(feature = "shaderc", path = "spirv/shaderc.rs")]
#[cfg_attr(not(feature = "shaderc"), path = "spirv/glslang.rs")]
mod compiler;

pub use compiler::compile;
