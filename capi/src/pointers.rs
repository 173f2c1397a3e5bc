//! From C's pointers to Rust's references, and back. Each `name` is a parameter's, for the message.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;

use crate::status::{LatiteStatus, Result, guarded, usage};

pub(crate) fn present<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| usage(format!("`{name}` is null")))
}

/// # Safety
/// `text` is null, or a C string that outlives `'a`.
pub(crate) unsafe fn optional_text<'a>(text: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: the caller's duty.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_str());
    text.transpose().map_err(|_| usage(format!("`{name}` is not UTF-8")))
}

/// # Safety
/// As [`optional_text`].
pub(crate) unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's duty.
    present(unsafe { optional_text(text, name) }?, name)
}

/// With a length of 0, the pointer may be null.
///
/// # Safety
/// `start` is null, or points to `length` items that outlive `'a`.
pub(crate) unsafe fn slice<'a, T>(start: *const T, length: usize, name: &str) -> Result<&'a [T]> {
    if length == 0 {
        return Ok(&[]);
    }
    if start.is_null() || length > isize::MAX as usize / size_of::<T>() {
        return Err(usage(format!("`{name}` is null, or impossibly long")));
    }
    // SAFETY: the caller's duty.
    Ok(unsafe { std::slice::from_raw_parts(start, length) })
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// The body of a function that makes an object. `*out` is null unless it succeeds.
///
/// # Safety
/// `out` is null or writable.
pub(crate) unsafe fn create<T>(out: *mut *mut T, make: impl FnOnce() -> Result<T>) -> LatiteStatus {
    guarded(|| {
        // SAFETY: the caller's duty.
        let out = present(unsafe { out.cast::<MaybeUninit<*mut T>>().as_mut() }, "out")?.write(std::ptr::null_mut());
        *out = Box::into_raw(Box::new(make()?));
        Ok(())
    })
}

/// # Safety
/// `object` is null, or came from [`create`] and is never used again.
pub(crate) unsafe fn free<T>(object: *mut T) {
    guarded(|| {
        // SAFETY: the caller's duty.
        drop((!object.is_null()).then(|| unsafe { Box::from_raw(object) }));
        Ok(())
    });
}
