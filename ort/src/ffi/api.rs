//! Statuses, logging, options and tensors.

use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

use latite::runtime::TensorView;
use ort_sys::{
    OrtApi, OrtErrorCode, OrtKernelContext, OrtKeyValuePairs, OrtLogger, OrtLoggingLevel, OrtSessionOptions,
    OrtStatusPtr, OrtValue,
};

use super::abi;
use crate::{Error, Result};

/// The first that tells a scalar from a tensor of unknown rank.
pub const API_VERSION: u32 = 24;
pub const SUCCESS: OrtStatusPtr = OrtStatusPtr(null_mut());

#[derive(Clone, Copy)]
pub struct Api(pub &'static OrtApi);

/// A tensor that ONNX Runtime owns.
pub struct Borrowed<'a> {
    /// ONNX's number for the type.
    pub element: i32,
    pub dims: &'a [i64],
    pub bytes: &'a [u8],
}

/// # Safety
/// `text` is null or ends in a zero.
pub unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into() }
}

/// # Safety
/// `start` points to `len` elements that outlive `'a`, or `len` is 0.
pub unsafe fn slice<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}

/// ONNX Runtime numbers the newest types in another order than ONNX does.
pub fn onnx_element(own: i32) -> i32 {
    match own {
        24 | 25 => own + 1,
        26 => 24,
        _ => own,
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

impl Api {
    pub fn host(self) -> &'static abi::Host {
        // SAFETY: the table is static, and starts with the fields of `Host` in every version since 23.
        unsafe { &*(self.0.GetEpApi)().cast() }
    }

    /// # Safety
    /// `status` was just returned by the API, which gave it away.
    pub unsafe fn checked(self, call: &'static str, status: OrtStatusPtr) -> Result<()> {
        if status.0.is_null() {
            return Ok(());
        }
        // SAFETY: the status is ours, and its message is copied before it is released.
        unsafe {
            let message = string((self.0.GetErrorMessage)(status.0));
            (self.0.ReleaseStatus)(status.0);
            Err(Error::Host { call, message })
        }
    }

    pub fn failure(self, message: &str) -> OrtStatusPtr {
        // SAFETY: the message is a C string, which is copied.
        unsafe { (self.0.CreateStatus)(OrtErrorCode::ORT_EP_FAIL, c_string(&format!("latite: {message}")).as_ptr()) }
    }

    /// Runs the body of a callback, which must not unwind into ONNX Runtime.
    pub fn status(self, body: impl FnOnce() -> Result<()>) -> OrtStatusPtr {
        match catch_unwind(AssertUnwindSafe(body)) {
            Ok(Ok(())) => SUCCESS,
            Ok(Err(error)) => self.failure(&error.to_string()),
            Err(_) => self.failure("it panicked; this is a bug in latite"),
        }
    }

    pub fn inform(self, logger: &OrtLogger, message: &str) -> Result<()> {
        let (level, no_file) = (OrtLoggingLevel::ORT_LOGGING_LEVEL_INFO, [0]);
        // SAFETY: each string ends in a zero, and outlives the call.
        unsafe {
            call!(
                self,
                Logger_LogMessage(logger, level, c_string(message).as_ptr(), no_file.as_ptr(), 0, c"latite".as_ptr())
            )
        }
    }

    /// The session's settings whose keys start with `prefix`, without it.
    pub fn settings(self, options: &OrtSessionOptions, prefix: &str) -> Result<Vec<(String, String)>> {
        let (mut keys, mut values, mut count) = (null(), null(), 0);
        // SAFETY: the pairs are ours, and hold `count` keys and values until they are released.
        let all: Vec<_> = unsafe {
            let pairs = get!(self, GetSessionOptionsConfigEntries(options), null_mut::<OrtKeyValuePairs>())?;
            (self.0.GetKeyValuePairs)(pairs, &mut keys, &mut values, &mut count);
            let all =
                slice(keys, count).iter().zip(slice(values, count)).map(|(&key, &value)| (string(key), string(value)));
            let all = all.collect();
            (self.0.ReleaseKeyValuePairs)(pairs);
            all
        };
        Ok(all
            .into_iter()
            .filter_map(|(key, value): (String, _)| Some((key.strip_prefix(prefix)?.into(), value)))
            .collect())
    }

    /// A tensor in host memory. One of strings has no bytes.
    pub fn tensor(self, value: &OrtValue) -> Result<Borrowed<'_>> {
        const STRING: i32 = 8;
        let (mut element, mut dims, mut rank) = (0i32, null(), 0);
        // SAFETY: the value owns the shape and the data, whose lengths it tells. The type is read as an integer, since a
        // newer host has numbers that ort-sys's enum lacks.
        unsafe {
            call!(
                self,
                GetTensorElementTypeAndShapeDataReference(value, (&raw mut element).cast(), &mut dims, &mut rank)
            )?;
            let len = if element == STRING { 0 } else { get!(self, GetTensorSizeInBytes(value), 0usize)? };
            let data = get!(self, GetTensorData(value), null::<u8>())?;
            Ok(Borrowed { element: onnx_element(element), dims: slice(dims, rank), bytes: slice(data, len) })
        }
    }

    /// # Safety
    /// `context` is that of the running kernel, and the result is dropped before the kernel returns.
    pub unsafe fn input<'a>(self, context: *mut OrtKernelContext, place: usize) -> Result<Borrowed<'a>> {
        // SAFETY: the caller's promise.
        let value = unsafe { get!(self, KernelContext_GetInput(context, place), null::<OrtValue>())?.as_ref() };
        self.tensor(value.ok_or_else(|| Error::Missing(format!("input {place}")))?)
    }

    /// # Safety
    /// `context` is that of the running kernel.
    pub unsafe fn deliver(self, context: *mut OrtKernelContext, place: usize, output: TensorView) -> Result<()> {
        let dims: Vec<i64> = output.shape.iter().map(|&extent| extent as i64).collect();
        // SAFETY: the host allocates the output in its own memory, and the copy is of the length that it reports.
        unsafe {
            let value =
                get!(self, KernelContext_GetOutput(context, place, dims.as_ptr(), dims.len()), null_mut::<OrtValue>())?;
            if value.is_null() || get!(self, GetTensorSizeInBytes(value), 0usize)? != output.bytes.len() {
                return Err(Error::Missing(format!("an output {place} of type {}", output.dtype)));
            }
            if !output.bytes.is_empty() {
                let data = get!(self, GetTensorMutableData(value), null_mut::<c_void>())?;
                data.cast::<u8>().copy_from_nonoverlapping(output.bytes.as_ptr(), output.bytes.len());
            }
        }
        Ok(())
    }
}
