//! Turns latite partitions into Vulkan compute shaders.
