//! ONNX Runtime's own ops, which its optimizer and quantizers write into models.

pub mod attention;
pub mod fused;
pub mod quantized;
