//! Reads PyTorch and ONNX models into latite graphs.
