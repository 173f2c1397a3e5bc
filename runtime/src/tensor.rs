//! Tensors as a run takes and gives them: borrowed from the host, or resident on the device.

use std::fmt;
use std::sync::Arc;

use latite_ir::{DType, Tensor};

use crate::vulkan::{Buffer, Purpose};
use crate::{Device, Error, Result, copy};

/// A dense, row-major, little-endian tensor in someone else's memory. As an input, it needs no alignment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TensorView<'a> {
    pub dtype: DType,
    pub shape: &'a [usize],
    pub bytes: &'a [u8],
}

impl TensorView<'_> {
    pub fn to_tensor(self) -> Result<Tensor> {
        Tensor::new(self.dtype, self.shape, self.bytes.to_vec()).map_err(|error| Error::Input(error.to_string()))
    }
}

impl<'a> From<&'a Tensor> for TensorView<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self { dtype: tensor.dtype(), shape: tensor.shape(), bytes: tensor.bytes() }
    }
}

/// A tensor in a device's memory. It never changes, and clones share it. Any session on that device can take it.
#[derive(Clone)]
pub struct DeviceTensor {
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) buffer: Arc<Buffer>,
}

impl DeviceTensor {
    pub fn new(device: &Device, tensor: &Tensor) -> Result<Self> {
        let buffer = Buffer::new(&device.gpu, tensor.bytes().len() as u64, Purpose::Device)?;
        copy::upload(&buffer, &[(0, tensor.bytes())], copy::Rest::Kept)?;
        Ok(Self { dtype: tensor.dtype(), shape: tensor.shape().into(), buffer: buffer.into() })
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its bytes where they lie, if a partition gave it for [`Session::keep_mapped`](crate::Session::keep_mapped).
    pub fn view(&self) -> Option<TensorView<'_>> {
        let length = dense_bytes(self.dtype, &self.shape).filter(|_| self.buffer.is_mapped())?;
        Some(TensorView { dtype: self.dtype, shape: &self.shape, bytes: self.buffer.read(0, length) })
    }

    /// Copies it to the host.
    pub fn to_tensor(&self) -> Result<Tensor> {
        copy::download(&self.buffer, 0, self.dtype, &self.shape)
    }
}

impl fmt::Debug for DeviceTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceTensor({}{:?})", self.dtype, self.shape)
    }
}

/// One input of a run.
#[derive(Debug, Clone, Copy)]
pub enum Argument<'a> {
    Host(TensorView<'a>),
    Device(&'a DeviceTensor),
}

impl<'a> Argument<'a> {
    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::Host(view) => view.dtype,
            Self::Device(tensor) => tensor.dtype,
        }
    }

    pub(crate) fn shape(self) -> &'a [usize] {
        match self {
            Self::Host(view) => view.shape,
            Self::Device(tensor) => &tensor.shape,
        }
    }
}

impl<'a> From<&'a Tensor> for Argument<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Host(tensor.into())
    }
}

impl<'a> From<TensorView<'a>> for Argument<'a> {
    fn from(view: TensorView<'a>) -> Self {
        Self::Host(view)
    }
}

impl<'a> From<&'a DeviceTensor> for Argument<'a> {
    fn from(tensor: &'a DeviceTensor) -> Self {
        Self::Device(tensor)
    }
}

/// The bytes of a dense tensor, or `None` if it has more elements than a shader can count.
pub(crate) fn dense_bytes(dtype: DType, shape: &[usize]) -> Option<usize> {
    let fits = |count: &usize| i32::try_from(*count).is_ok();
    let elements = shape.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent));
    Some(elements).filter(|count| fits(count) && shape.iter().all(fits))?.checked_mul(dtype.size())
}
