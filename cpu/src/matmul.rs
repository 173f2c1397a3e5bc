//! Matrix products, and convolution as a product with gathered patches.

use latite_ir::{ConvAxis, Tensor};

use crate::Result;
use crate::lane::{Lane, load_all, store_all, zeros};
use crate::walk::{split, walk_broadcast};

/// A matrix in a slice, with the strides of its rows and columns.
#[derive(Clone, Copy)]
pub struct Matrix<'a, L>(pub &'a [L], pub [usize; 2]);

pub trait Gemm: Lane + Send {
    /// Sets the dense `[m, n]` matrix `out` to `[m, k]` by `[k, n]`.
    fn gemm([m, k, n]: [usize; 3], a: Matrix<Self>, b: Matrix<Self>, out: &mut [Self]) {
        out[..m * n].fill(Self::default());
        for (row, inner) in (0..m).flat_map(|row| (0..k).map(move |inner| (row, inner))) {
            let factor = a.0[row * a.1[0] + inner * a.1[1]];
            for (out, &other) in out[row * n..][..n].iter_mut().zip(b.0[inner * b.1[0]..].iter().step_by(b.1[1])) {
                *out = out.plus(factor.times(other));
            }
        }
    }
}

impl Gemm for i64 {}
impl Gemm for u64 {}

macro_rules! float_gemm {
    ($lane:ty, $gemm:path) => {
        impl Gemm for $lane {
            #[allow(unsafe_code)]
            fn gemm([m, k, n]: [usize; 3], a: Matrix<Self>, b: Matrix<Self>, out: &mut [Self]) {
                let out = &mut out[..m * n];
                if out.is_empty() || k == 0 {
                    return out.fill(0.0);
                }
                let holds = |x: Matrix<Self>, rows, columns| (rows - 1) * x.1[0] + (columns - 1) * x.1[1] < x.0.len();
                assert!(holds(a, m, k) && holds(b, k, n));
                let ([a_row, a_column], [b_row, b_column]) = (a.1.map(|s| s as isize), b.1.map(|s| s as isize));
                let (a, b, out) = (a.0.as_ptr(), b.0.as_ptr(), out.as_mut_ptr());
                // SAFETY: the last element of each matrix was just checked to lie in its slice, no stride is negative,
                // and `out` is dense and borrowed exclusively.
                unsafe { $gemm(m, k, n, 1.0, a, a_row, a_column, b, b_row, b_column, 0.0, out, n as isize, 1) }
            }
        }
    };
}
float_gemm!(f32, matrixmultiply::sgemm);
float_gemm!(f64, matrixmultiply::dgemm);

pub fn matmul<L: Gemm>(a: &Tensor, b: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let ([a_batch @ .., m, k], [b_batch @ .., _, n]) = (a.shape(), b.shape()) else { unreachable!("rank under 2") };
    let (m, k, n) = (*m, *k, *n);
    let (a_values, b_values, mut out) = (load_all::<L>(a)?, load_all::<L>(b)?, zeros::<L>(shape)?);
    let batch = &shape[..shape.len() - 2];
    walk_broadcast(batch, [a_batch, b_batch, batch], &mut |[a_at, b_at, at]| {
        let (a, b) = (Matrix(&a_values[a_at * m * k..], [k, 1]), Matrix(&b_values[b_at * k * n..], [n, 1]));
        L::gemm([m, k, n], a, b, &mut out[at * m * n..]);
    });
    store_all(a.dtype(), shape, out)
}

/// About how many elements of patches are gathered at a time.
const PATCH_ELEMENTS: usize = 1 << 18;

/// The place of a tap that falls on padding, or between spread elements.
const ZERO_TAP: usize = usize::MAX;

pub fn conv<L: Gemm>(x: &Tensor, weight: &Tensor, axes: &[ConvAxis], groups: usize, shape: &[usize]) -> Result<Tensor> {
    let mut out = zeros::<L>(shape)?;
    if weight.is_empty() {
        return store_all(x.dtype(), shape, out);
    }
    let [channels, filters] = [weight.shape()[1], shape[1] / groups];
    let [plane, taps, positions] = [x.shape(), weight.shape(), shape].map(|shape| split(shape, 0..2)[2]);
    let (inputs, weights, depth) = (load_all::<L>(x)?, load_all::<L>(weight)?, channels * taps);
    let place = |mut tap: usize, mut position: usize| {
        let (mut place, mut stride) = (0, 1);
        for (index, axis) in axes.iter().enumerate().rev() {
            let [extent, size, count] = [x.shape(), weight.shape(), shape].map(|shape| shape[index + 2]);
            let at = (position % count * axis.stride + tap % size * axis.dilation) as i128;
            let at = usize::try_from(at - i128::from(axis.before.offset())).ok()?;
            if at % axis.spread != 0 || at / axis.spread >= extent {
                return None;
            }
            place += at / axis.spread * stride;
            (tap, position, stride) = (tap / size, position / count, stride * extent);
        }
        Some(place)
    };
    let batch = (PATCH_ELEMENTS / depth).max(64).min(positions);
    let (mut patches, mut products) = (zeros::<L>(&[depth, batch])?, zeros::<L>(&[filters, batch])?);
    for first in (0..positions).step_by(batch) {
        let width = batch.min(positions - first);
        let places: Vec<usize> =
            (0..taps * width).map(|at| place(at / width, first + at % width).unwrap_or(ZERO_TAP)).collect();
        for image_group in 0..shape[0] * groups {
            for (channel, patch) in patches.chunks_exact_mut(places.len()).take(channels).enumerate() {
                let input = &inputs[(image_group * channels + channel) * plane..][..plane];
                patch.iter_mut().zip(&places).for_each(|(tap, &at)| *tap = input.get(at).copied().unwrap_or_default());
            }
            let weights = Matrix(&weights[image_group % groups * filters * depth..], [depth, 1]);
            L::gemm([filters, depth, width], weights, Matrix(&patches, [width, 1]), &mut products);
            for (filter, products) in products.chunks_exact(width).take(filters).enumerate() {
                out[(image_group * filters + filter) * positions + first..][..width].copy_from_slice(products);
            }
        }
    }
    store_all(x.dtype(), shape, out)
}
