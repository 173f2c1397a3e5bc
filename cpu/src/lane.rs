//! Kernels compute in one of four types, the lanes, and convert on the way in and out. That keeps thirteen dtypes
//! from making thirteen copies of each kernel.

use std::borrow::Cow;

use bytemuck::Pod;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use latite_ir::{Combine, DType, Tensor};

use crate::{Error, Result};

/// The largest tensor that a kernel makes. An operating system may grant more than it can later supply.
const MAX_BYTES: u64 = 1 << 35;

/// How many elements a kernel converts at a time, so that they stay in the first cache.
pub const CHUNK: usize = 2048;

/// Runs `$body` with `$lane` naming the narrowest lane that holds every value of `$dtype`.
macro_rules! in_lane {
    ($dtype:expr, $lane:ident => $body:expr) => {
        match $dtype {
            DType::F16 | DType::BF16 | DType::F32 => {
                type $lane = f32;
                $body
            }
            DType::F64 => {
                type $lane = f64;
                $body
            }
            DType::U64 => {
                type $lane = u64;
                $body
            }
            _ => {
                type $lane = i64;
                $body
            }
        }
    };
}
pub(crate) use in_lane;

pub trait Lane: Pod + PartialOrd + Default {
    /// The dtype with the same bytes.
    const DTYPE: DType;

    fn from_f64(value: f64) -> Self;
    fn from_i128(value: i128) -> Self;
    fn to_f64(self) -> f64;
    /// Wraps on integers.
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// Converts the elements in `bytes`, of which there are as many as `out` holds.
    fn load(dtype: DType, bytes: &[u8], out: &mut [Self]);
    /// Converts as `Op::Cast` does.
    fn store(values: &[Self], dtype: DType, out: &mut [u8]);

    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    #[inline]
    fn combine(self, combine: Combine, other: Self) -> Self {
        match combine {
            Combine::Sum => self.plus(other),
            Combine::Prod => self.times(other),
            Combine::Min if other < self || other.is_nan() => other,
            Combine::Max if other > self || other.is_nan() => other,
            Combine::Min | Combine::Max => self,
        }
    }
}

#[inline]
fn read<L, const N: usize>(bytes: &[u8], out: &mut [L], convert: impl Fn([u8; N]) -> L) {
    out.iter_mut().zip(bytes.as_chunks().0).for_each(|(out, &element)| *out = convert(element));
}

#[inline]
fn write<L: Copy, const N: usize>(values: &[L], out: &mut [u8], convert: impl Fn(L) -> [u8; N]) {
    out.as_chunks_mut().0.iter_mut().zip(values).for_each(|(out, &value)| *out = convert(value));
}

/// The processor converts halves eight at a time, but only between aligned slices.
const HALF_BATCH: usize = 256;

fn load_halves<L: Lane>(bytes: &[u8], out: &mut [L]) {
    let (mut halves, mut singles) = ([f16::ZERO; HALF_BATCH], [0.0; HALF_BATCH]);
    for (bytes, out) in bytes.chunks(2 * HALF_BATCH).zip(out.chunks_mut(HALF_BATCH)) {
        let (halves, singles) = (&mut halves[..out.len()], &mut singles[..out.len()]);
        bytemuck::cast_slice_mut(halves).copy_from_slice(bytes);
        halves.convert_to_f32_slice(singles);
        L::load(DType::F32, bytemuck::cast_slice(singles), out);
    }
}

fn store_halves<L: Lane>(values: &[L], out: &mut [u8]) {
    let (mut halves, mut singles) = ([f16::ZERO; HALF_BATCH], [0.0f32; HALF_BATCH]);
    for (values, out) in values.chunks(HALF_BATCH).zip(out.chunks_mut(2 * HALF_BATCH)) {
        let (halves, singles) = (&mut halves[..values.len()], &mut singles[..values.len()]);
        L::store(values, DType::F32, bytemuck::cast_slice_mut(singles));
        halves.convert_from_f32_slice(singles);
        out.copy_from_slice(bytemuck::cast_slice(halves));
    }
}

macro_rules! lane {
    ($lane:ty, $dtype:ident, $plus:path, $times:path) => {
        impl Lane for $lane {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            fn from_i128(value: i128) -> Self {
                value as Self
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }

            fn load(dtype: DType, bytes: &[u8], out: &mut [Self]) {
                match dtype {
                    DType::Bool | DType::U8 => read(bytes, out, |b| u8::from_le_bytes(b) as Self),
                    DType::I8 => read(bytes, out, |b| i8::from_le_bytes(b) as Self),
                    DType::I16 => read(bytes, out, |b| i16::from_le_bytes(b) as Self),
                    DType::U16 => read(bytes, out, |b| u16::from_le_bytes(b) as Self),
                    DType::I32 => read(bytes, out, |b| i32::from_le_bytes(b) as Self),
                    DType::U32 => read(bytes, out, |b| u32::from_le_bytes(b) as Self),
                    DType::I64 => read(bytes, out, |b| i64::from_le_bytes(b) as Self),
                    DType::U64 => read(bytes, out, |b| u64::from_le_bytes(b) as Self),
                    DType::F16 => load_halves(bytes, out),
                    DType::BF16 => read(bytes, out, |b| f32::from_bits(u32::from(u16::from_le_bytes(b)) << 16) as Self),
                    DType::F32 => read(bytes, out, |b| f32::from_le_bytes(b) as Self),
                    DType::F64 => read(bytes, out, |b| f64::from_le_bytes(b) as Self),
                }
            }

            fn store(values: &[Self], dtype: DType, out: &mut [u8]) {
                match dtype {
                    DType::Bool => write(values, out, |x| [u8::from(x != Self::default())]),
                    DType::I8 | DType::U8 => write(values, out, |x| [x as i64 as u8]),
                    DType::I16 | DType::U16 => write(values, out, |x| (x as i64 as u16).to_le_bytes()),
                    DType::I32 | DType::U32 => write(values, out, |x| (x as i64 as u32).to_le_bytes()),
                    DType::I64 => write(values, out, |x| (x as i64).to_le_bytes()),
                    DType::U64 => write(values, out, |x| (x as u64).to_le_bytes()),
                    DType::F16 => store_halves(values, out),
                    DType::BF16 => write(values, out, |x| bf16::from_f32(x as f32).to_le_bytes()),
                    DType::F32 => write(values, out, |x| (x as f32).to_le_bytes()),
                    DType::F64 => write(values, out, |x| (x as f64).to_le_bytes()),
                }
            }
        }
    };
}

lane!(f32, F32, std::ops::Add::add, std::ops::Mul::mul);
lane!(f64, F64, std::ops::Add::add, std::ops::Mul::mul);
lane!(i64, I64, i64::wrapping_add, i64::wrapping_mul);
lane!(u64, U64, u64::wrapping_add, u64::wrapping_mul);

/// Zeros for every element of `shape`, or an error where `vec!` would abort.
pub fn zeros<T: Pod>(shape: &[usize]) -> Result<Vec<T>> {
    let count = if shape.contains(&0) { Some(0) } else { shape.iter().try_fold(1usize, |n, &e| n.checked_mul(e)) };
    count
        .filter(|&count| count as u64 <= MAX_BYTES / size_of::<T>() as u64)
        .and_then(|count| bytemuck::allocation::try_zeroed_vec(count).ok())
        .ok_or_else(|| Error::TooLarge { shape: shape.to_vec() })
}

/// Makes a tensor by letting `fill` write over zeroed bytes. An empty tensor needs no filling.
pub fn build(dtype: DType, shape: &[usize], fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Tensor> {
    let mut bytes = zeros(&[shape, &[dtype.size()]].concat()).map_err(|_| Error::TooLarge { shape: shape.to_vec() })?;
    if !bytes.is_empty() {
        fill(&mut bytes)?;
    }
    Ok(Tensor::new(dtype, shape, bytes)?)
}

/// Converts the elements from `start` on, until `out` is full.
pub fn load_at<L: Lane>(x: &Tensor, start: usize, out: &mut [L]) {
    let size = x.dtype().size();
    L::load(x.dtype(), &x.bytes()[start * size..][..out.len() * size], out);
}

/// Every element, with no copy if the tensor already has the lane's type.
pub fn load_all<L: Lane>(x: &Tensor) -> Result<Cow<'_, [L]>> {
    if let (true, Ok(values)) = (x.dtype() == L::DTYPE, bytemuck::try_cast_slice(x.bytes())) {
        return Ok(Cow::Borrowed(values));
    }
    let mut values = zeros(x.shape())?;
    load_at(x, 0, &mut values);
    Ok(values.into())
}

pub fn store_all<L: Lane + Send>(dtype: DType, shape: &[usize], values: Vec<L>) -> Result<Tensor> {
    if dtype == L::DTYPE {
        return Ok(Tensor::from_vec(dtype, shape, values)?);
    }
    build(dtype, shape, |out| {
        L::store(&values, dtype, out);
        Ok(())
    })
}
