//! ONNX Runtime's own ops, which its optimizer and quantizers write into models.

pub mod attention;
pub mod experts;
pub mod fused;
pub mod group_query;
pub mod packed;
pub mod quantized;
