//! Lowers PyTorch and ONNX models to one Vulkan partition.
