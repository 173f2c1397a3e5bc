//! Loads and runs latite programs on Vulkan.
