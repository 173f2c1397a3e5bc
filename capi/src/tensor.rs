use std::ffi::c_void;

use latite_runtime::{Argument, DType, DeviceTensor, HostBuffer, Tensor, TensorView};

use crate::device::LatiteDevice;
use crate::pointers::{create, free, present, slice};
use crate::status::{LatiteStatus, Result, guarded, usage};

/// The values of a `dtype` field. A bool takes one byte.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum LatiteDtype {
    Bool = 0,
    I8 = 1,
    U8 = 2,
    I16 = 3,
    U16 = 4,
    I32 = 5,
    U32 = 6,
    I64 = 7,
    U64 = 8,
    F16 = 9,
    Bf16 = 10,
    F32 = 11,
    F64 = 12,
}

pub(crate) fn dtype_number(dtype: DType) -> u32 {
    (match dtype {
        DType::Bool => LatiteDtype::Bool,
        DType::I8 => LatiteDtype::I8,
        DType::U8 => LatiteDtype::U8,
        DType::I16 => LatiteDtype::I16,
        DType::U16 => LatiteDtype::U16,
        DType::I32 => LatiteDtype::I32,
        DType::U32 => LatiteDtype::U32,
        DType::I64 => LatiteDtype::I64,
        DType::U64 => LatiteDtype::U64,
        DType::F16 => LatiteDtype::F16,
        DType::BF16 => LatiteDtype::Bf16,
        DType::F32 => LatiteDtype::F32,
        DType::F64 => LatiteDtype::F64,
    }) as u32
}

/// A tensor in a device's memory. It never changes.
pub struct LatiteDeviceTensor(pub(crate) DeviceTensor);

/// A dense, row-major tensor. It owns nothing but `on_device`.
#[repr(C)]
pub struct LatiteTensor {
    /// A LatiteDtype.
    dtype: u32,
    rank: usize,
    shape: *const usize,
    /// As an input, it needs no alignment.
    data: *const c_void,
    bytes: usize,
    /// If it is not null, the tensor is this one, and an input's other fields are ignored.
    on_device: *mut LatiteDeviceTensor,
}

impl From<TensorView<'_>> for LatiteTensor {
    fn from(TensorView { dtype, shape, bytes }: TensorView) -> Self {
        let (dtype, data, on_device) = (dtype_number(dtype), bytes.as_ptr().cast(), std::ptr::null_mut());
        Self { dtype, rank: shape.len(), shape: shape.as_ptr(), data, bytes: bytes.len(), on_device }
    }
}

impl From<DeviceTensor> for LatiteTensor {
    fn from(tensor: DeviceTensor) -> Self {
        let (dtype, rank, shape) = (dtype_number(tensor.dtype()), tensor.shape().len(), tensor.shape().as_ptr());
        let bytes = tensor.shape().iter().fold(tensor.dtype().size(), |bytes, &extent| bytes.saturating_mul(extent));
        let on_device = Box::into_raw(Box::new(LatiteDeviceTensor(tensor)));
        Self { dtype, rank, shape, data: std::ptr::null(), bytes, on_device }
    }
}

impl LatiteTensor {
    /// # Safety
    /// Its pointers are null or valid.
    pub(crate) unsafe fn to_tensor(&self) -> Result<Tensor> {
        // SAFETY: the caller's duty.
        Ok(match unsafe { self.argument() }? {
            Argument::Host(view) => view.to_tensor()?,
            Argument::Device(tensor) => tensor.to_tensor()?,
        })
    }

    /// # Safety
    /// Its pointers are null or valid, and outlive `'a`.
    pub(crate) unsafe fn argument<'a>(&self) -> Result<Argument<'a>> {
        // SAFETY: the caller's duty.
        unsafe {
            if let Some(LatiteDeviceTensor(tensor)) = self.on_device.as_ref() {
                return Ok(Argument::Device(tensor));
            }
            let dtype = DType::ALL.iter().find(|&&dtype| dtype_number(dtype) == self.dtype);
            Ok(Argument::Host(TensorView {
                dtype: *dtype.ok_or_else(|| usage(format!("{} is not a LatiteDtype", self.dtype)))?,
                shape: slice(self.shape, self.rank, "shape")?,
                bytes: slice(self.data.cast(), self.bytes, "data")?,
            }))
        }
    }
}

/// Copies a tensor to the device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_device_tensor_create(
    device: Option<&LatiteDevice>,
    tensor: Option<&LatiteTensor>,
    out: *mut *mut LatiteDeviceTensor,
) -> LatiteStatus {
    // SAFETY: the crate's contract.
    unsafe {
        create(out, || {
            let tensor = present(tensor, "tensor")?.to_tensor()?;
            Ok(LatiteDeviceTensor(DeviceTensor::new(&present(device, "device")?.device, &tensor)?))
        })
    }
}

/// Copies a device tensor to `data`. `bytes` must be its size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_device_tensor_read(
    tensor: Option<&LatiteDeviceTensor>,
    data: *mut c_void,
    bytes: usize,
) -> LatiteStatus {
    guarded(|| {
        let tensor = present(tensor, "tensor")?.0.to_tensor()?;
        if bytes != tensor.bytes().len() || data.is_null() && bytes > 0 {
            return Err(usage(format!("`data` must have {} bytes", tensor.bytes().len())));
        }
        // SAFETY: the crate's contract; and any pointer is valid for no bytes.
        unsafe { data.cast::<u8>().copy_from_nonoverlapping(tensor.bytes().as_ptr(), bytes) };
        Ok(())
    })
}

/// `tensor` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_device_tensor_free(tensor: *mut LatiteDeviceTensor) {
    // SAFETY: the crate's contract.
    unsafe { free(tensor) }
}

/// Host memory that a device fetches by itself.
pub struct LatiteHostBuffer(HostBuffer);

/// Allocates zeroed memory to fill with inputs. An input whose `data` lies in it, at a multiple of 256 bytes from its
/// start, reaches the device with no copy on the host.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_host_buffer_create(
    device: Option<&LatiteDevice>,
    bytes: usize,
    out: *mut *mut LatiteHostBuffer,
) -> LatiteStatus {
    // SAFETY: the crate's contract.
    unsafe { create(out, || Ok(LatiteHostBuffer(HostBuffer::new(&present(device, "device")?.device, bytes)?))) }
}

/// The buffer's first byte, or null if `buffer` is.
#[unsafe(no_mangle)]
pub extern "C" fn latite_host_buffer_data(buffer: Option<&mut LatiteHostBuffer>) -> *mut c_void {
    buffer.map_or(std::ptr::null_mut(), |buffer| buffer.0.as_mut_ptr().cast())
}

/// `buffer` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_host_buffer_free(buffer: *mut LatiteHostBuffer) {
    // SAFETY: the crate's contract.
    unsafe { free(buffer) }
}
