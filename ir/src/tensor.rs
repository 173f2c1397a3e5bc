//! Tensors with known contents.

use bytes::Bytes;
use half::{bf16, f16};

use crate::{DType, Dim, Error, Result, Type};

/// One element of any type, held without loss. Bools are the integers 0 and 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scalar {
    Int(i128),
    Float(f64),
}

impl Scalar {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// Truncates a float toward zero; NaN gives 0.
    pub fn to_i128(self) -> i128 {
        match self {
            Self::Int(value) => value,
            Self::Float(value) => value as i128,
        }
    }

    /// Appends the little-endian bytes of this value as `dtype`. Integers wrap.
    fn write(self, dtype: DType, out: &mut Vec<u8>) {
        let single = match self {
            Self::Int(value) => value as f32,
            Self::Float(value) => value as f32,
        };
        match dtype {
            DType::Bool => out.push(u8::from(self.to_f64() != 0.0)),
            DType::F16 => out.extend(f16::from_f32(single).to_le_bytes()),
            DType::BF16 => out.extend(bf16::from_f32(single).to_le_bytes()),
            DType::F32 => out.extend(single.to_le_bytes()),
            DType::F64 => out.extend(self.to_f64().to_le_bytes()),
            _ => out.extend(&self.to_i128().to_le_bytes()[..dtype.size()]),
        }
    }

    fn read(dtype: DType, bytes: &[u8]) -> Self {
        let mut wide = [0; 8];
        wide[..bytes.len()].copy_from_slice(bytes);
        let bits = u64::from_le_bytes(wide);
        let unused = 64 - dtype.bits();
        match dtype {
            DType::F16 => Self::Float(f16::from_bits(bits as u16).to_f64()),
            DType::BF16 => Self::Float(bf16::from_bits(bits as u16).to_f64()),
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Self::Float(f64::from_bits(bits)),
            _ if dtype.is_signed_int() => Self::Int((((bits << unused) as i64) >> unused).into()),
            _ => Self::Int(bits.into()),
        }
    }
}

macro_rules! scalar_from {
    ($variant:ident: $($source:ty),*) => {$(
        impl From<$source> for Scalar {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
scalar_from!(Int: bool, i8, u8, i16, u16, i32, u32, i64, u64, i128);
scalar_from!(Float: f32, f64);

/// A dense, row-major, little-endian tensor. Clones share their bytes, which may be a mapped file and need not be
/// aligned.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    data: Bytes,
}

impl Tensor {
    /// Checks the length of `data`, and turns every nonzero bool into 1.
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>, data: impl Into<Bytes>) -> Result<Self> {
        let (shape, mut data): (Vec<usize>, Bytes) = (shape.into(), data.into());
        if shape.iter().try_fold(dtype.size(), |bytes, &extent| bytes.checked_mul(extent)) != Some(data.len()) {
            return Err(Error::Tensor(format!("{} bytes do not make a tensor of type {dtype}{shape:?}", data.len())));
        }
        if dtype == DType::Bool && data.iter().any(|&byte| byte > 1) {
            data = data.iter().map(|&byte| u8::from(byte != 0)).collect();
        }
        Ok(Self { dtype, shape, data })
    }

    /// Converts each value to `dtype`.
    pub fn from_values<S: Into<Scalar>>(
        dtype: DType,
        shape: impl Into<Vec<usize>>,
        values: impl IntoIterator<Item = S>,
    ) -> Result<Self> {
        let mut data = Vec::new();
        values.into_iter().for_each(|value| value.into().write(dtype, &mut data));
        Self::new(dtype, shape, data)
    }

    /// A tensor of rank 0.
    pub fn scalar(dtype: DType, value: impl Into<Scalar>) -> Self {
        let mut data = Vec::new();
        value.into().write(dtype, &mut data);
        Self { dtype, shape: Vec::new(), data: data.into() }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn bytes(&self) -> &Bytes {
        &self.data
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.data.len() / self.dtype.size()
    }

    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    pub fn ty(&self) -> Type {
        Type::new(self.dtype, self.shape.iter().map(|&extent| Dim::from(extent)))
    }

    /// The same bytes under another shape.
    pub fn reshaped(&self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        Self::new(self.dtype, shape, self.data.clone())
    }

    /// The elements in row-major order. Convenient rather than fast.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        self.data.chunks_exact(self.dtype.size()).map(|bytes| Scalar::read(self.dtype, bytes))
    }

    /// The element at a row-major position.
    pub fn element(&self, at: usize) -> Option<Scalar> {
        self.data.chunks_exact(self.dtype.size()).nth(at).map(|bytes| Scalar::read(self.dtype, bytes))
    }

    /// The value that every element has, bit for bit, if there is one.
    pub fn uniform_value(&self) -> Option<Scalar> {
        let size = self.dtype.size();
        let first = self.values().next()?;
        (self.data[size..] == self.data[..self.data.len() - size]).then_some(first)
    }

    /// The elements as `T`, which must have this tensor's element size. Copies only if the bytes are not aligned.
    pub fn as_slice<T: bytemuck::Pod>(&self) -> std::borrow::Cow<'_, [T]> {
        debug_assert_eq!(size_of::<T>(), self.dtype.size());
        match bytemuck::try_cast_slice(&self.data) {
            Ok(elements) => elements.into(),
            Err(_) => self.data.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect(),
        }
    }

    /// Takes `elements` as the bytes of a `dtype` tensor, without a copy.
    pub fn from_vec<T: bytemuck::Pod + Send>(
        dtype: DType,
        shape: impl Into<Vec<usize>>,
        elements: Vec<T>,
    ) -> Result<Self> {
        struct Owner<T>(Vec<T>);
        impl<T: bytemuck::Pod> AsRef<[u8]> for Owner<T> {
            fn as_ref(&self) -> &[u8] {
                bytemuck::cast_slice(&self.0)
            }
        }
        Self::new(dtype, shape, Bytes::from_owner(Owner(elements)))
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const SHOWN: usize = 16;
        write!(f, "{}{:?} {:?}", self.dtype, self.shape, self.values().take(SHOWN).collect::<Vec<_>>())?;
        if self.len() > SHOWN { f.write_str(" ...") } else { Ok(()) }
    }
}
