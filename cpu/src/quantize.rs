//! Symmetric quantization of a weight, with torchao's choice of scales.

use latite_ir::{DType, Tensor};

use crate::Result;
use crate::lane::{load_at, store_all, zeros};

/// The operands of a `Dequantize` whose zero is 0.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Quantized {
    /// One i8 for each element.
    pub values: Tensor,
    /// One for each group, of the weight's dtype.
    pub scales: Tensor,
    /// The Euclidean norm of the error, over that of the weight. Not finite if a weight is not.
    pub relative_error: f64,
}

/// Adding and subtracting this rounds a small f32 to a whole number, ties to even, with no call.
const ROUNDER: f32 = 12_582_912.0;

/// Quantizes to `bits` (at most 8), in groups along the last axis. The last group of a row may be short.
pub fn quantize(weight: &Tensor, bits: u32, group: usize) -> Result<Quantized> {
    let (dtype, group, levels) = (weight.dtype(), group.max(1), (1 << (bits.clamp(2, 8) - 1)) as f32);
    let (&width, outer) = weight.shape().split_last().unwrap_or((&1, &[]));
    let scales_shape = [outer, &[width.div_ceil(group)]].concat();
    let (mut values, mut scales) = (zeros::<i8>(weight.shape())?, zeros::<f32>(&scales_shape)?);
    let (mut row, mut error, mut norm) = (zeros::<f32>(&[width])?, 0.0, 0.0);
    let rows = values.chunks_mut(width.max(1)).zip(scales.chunks_mut(width.div_ceil(group).max(1)));
    for (index, (values, scales)) in rows.enumerate() {
        load_at(weight, index * width, &mut row);
        for ((weights, values), scale) in row.chunks(group).zip(values.chunks_mut(group)).zip(scales) {
            // Magnitudes order as their bits do, and integers vectorise where a float maximum does not.
            let largest = f32::from_bits(weights.iter().fold(0, |most, weight| most.max(weight.abs().to_bits())));
            *scale = rounded_to(dtype, (largest / (levels - 0.5)).max(f32::MIN_POSITIVE));
            let inverse = if *scale > 0.0 { 1.0 / *scale } else { 0.0 };
            let (mut group_error, mut group_norm) = (0.0, 0.0);
            for (value, &weight) in values.iter_mut().zip(weights) {
                let level = (weight * inverse + ROUNDER - ROUNDER).clamp(-levels, levels - 1.0);
                *value = level as i8;
                group_error += (level * *scale - weight) * (level * *scale - weight);
                group_norm += weight * weight;
            }
            (error, norm) = (error + f64::from(group_error), norm + f64::from(group_norm));
        }
    }
    Ok(Quantized {
        values: Tensor::from_vec(DType::I8, weight.shape(), values)?,
        scales: store_all(dtype, &scales_shape, scales)?,
        relative_error: if norm == 0.0 { 0.0 } else { (error / norm).sqrt() },
    })
}

fn rounded_to(dtype: DType, value: f32) -> f32 {
    match dtype {
        DType::F16 => half::f16::from_f32(value).to_f32(),
        DType::BF16 => half::bf16::from_f32(value).to_f32(),
        _ => value,
    }
}
