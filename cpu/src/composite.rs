//! The composites' kernels.

use std::f64::consts::PI;

use latite_ir::{Composite, Tensor};
use num_complex::Complex64;

use crate::Result;
use crate::lane::{load_all, store_all, zeros};
use crate::layers::attention;

pub fn kernel(composite: Composite, operands: &[&Tensor], shape: &[usize]) -> Result<Tensor> {
    match composite {
        Composite::Fourier { inverse } => fourier(operands, inverse, shape),
        Composite::Attention { scale, slope, empty_is_nan } => {
            attention(operands, [scale.0, slope.0], empty_is_nan, shape)
        }
        _ => Err(crate::Error::NotConstant(composite.name())),
    }
}

/// Bluestein's algorithm in f64: a transform of any length is a convolution with a chirp.
fn fourier(operands: &[&Tensor], inverse: bool, shape: &[usize]) -> Result<Tensor> {
    let (re, im) = (load_all::<f64>(operands[0])?, operands.get(1).map(|im| load_all::<f64>(im)).transpose()?);
    let (len, bins) = (operands[0].shape()[shape.len() - 2], shape[shape.len() - 2]);
    let (padded, turn) = ((2 * len).next_power_of_two(), if inverse { PI } else { -PI });
    let chirp: Vec<_> = (0..len).map(|at| Complex64::cis(turn * (at * at % (2 * len)) as f64 / len as f64)).collect();
    let roots: Vec<_> = (0..padded / 2).map(|at| Complex64::cis(-2.0 * PI * at as f64 / padded as f64)).collect();
    let filter = (0..padded).map(|at| chirp.get(at.min(padded - at)).map_or(0.0.into(), Complex64::conj));
    let (filter, mut result) = (radix_two(filter, &roots), zeros::<f64>(shape)?);
    for (row, result) in result.chunks_mut(2 * bins).enumerate() {
        let sample = |at: usize| Complex64::new(re[row * len + at], im.as_ref().map_or(0.0, |im| im[row * len + at]));
        let signal = (0..padded).map(|at| chirp.get(at).map_or(0.0.into(), |chirp| sample(at) * chirp));
        let products = radix_two(signal, &roots).into_iter().zip(&filter).map(|(a, b)| (a * b).conj());
        for (bin, (parts, sum)) in result.chunks_mut(2).zip(radix_two(products, &roots)).enumerate() {
            let value = sum.conj() * chirp[bin] / padded as f64;
            parts.copy_from_slice(&[value.re, if im.is_none() && 2 * bin % len == 0 { 0.0 } else { value.im }]);
        }
    }
    store_all(operands[0].dtype(), shape, result)
}

/// The transform of twice as many points as there are `roots`, a power of two.
fn radix_two(signal: impl Iterator<Item = Complex64>, roots: &[Complex64]) -> Vec<Complex64> {
    let bits = roots.len().ilog2() + 1;
    let mut points = vec![Complex64::ZERO; 1 << bits];
    signal.enumerate().for_each(|(at, point)| points[at.reverse_bits() >> (usize::BITS - bits)] = point);
    for half in (0..bits).map(|stage| 1 << stage) {
        for (evens, odds) in points.chunks_mut(2 * half).map(|pair| pair.split_at_mut(half)) {
            for ((even, odd), root) in evens.iter_mut().zip(odds).zip(roots.iter().step_by(roots.len() / half)) {
                let turned = *odd * root;
                (*even, *odd) = (*even + turned, *even - turned);
            }
        }
    }
    points
}
