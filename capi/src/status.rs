//! Errors and panics, turned into codes at the boundary.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use latite_runtime::Error;

use crate::pointers::c_string;

/// Later versions may add codes.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LatiteStatus {
    Ok = 0,
    /// A null pointer, a wrong count or an invalid setting.
    Usage = 1,
    /// The file is unreadable, damaged or malformed.
    Program = 2,
    /// There is no Vulkan loader, driver or matching device.
    NoDevice = 3,
    /// The program needs something that the device, or this build, lacks.
    Unsupported = 4,
    /// A wrong name, type or shape, or a broken bound.
    Input = 5,
    /// At these sizes, a tensor is too large for the device.
    TooLarge = 6,
    /// An index was out of range. States may have been updated in part.
    Fault = 7,
    OutOfMemory = 8,
    /// Free everything, and open the device again.
    DeviceLost = 9,
    /// The session's next use, or freeing it, waits for the work.
    Timeout = 10,
    /// The device does not reproduce the program's sample outputs.
    SelfTest = 11,
    NoSelfTest = 12,
    /// A CPU segment failed.
    Cpu = 13,
    /// Any other failure of the driver, or a message from the validation layer.
    Vulkan = 14,
    /// A bug in latite. Free the session.
    Internal = 15,
    /// A chat has no room for more tokens. Its conversation is kept.
    #[cfg(feature = "chat")]
    ContextFull = 16,
}

pub(crate) struct Failure(pub LatiteStatus, pub String);

pub(crate) type Result<T> = std::result::Result<T, Failure>;

pub(crate) fn usage(message: impl Into<String>) -> Failure {
    Failure(LatiteStatus::Usage, message.into())
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Setting { .. } => LatiteStatus::Usage,
            Error::Program(_) => LatiteStatus::Program,
            Error::NoDevice(_) => LatiteStatus::NoDevice,
            Error::Unsupported(_) => LatiteStatus::Unsupported,
            Error::Input(_) | Error::UnknownName { .. } => LatiteStatus::Input,
            Error::TooLarge(_) => LatiteStatus::TooLarge,
            Error::Fault(_) => LatiteStatus::Fault,
            Error::OutOfMemory(_) => LatiteStatus::OutOfMemory,
            Error::DeviceLost => LatiteStatus::DeviceLost,
            Error::Timeout(_) => LatiteStatus::Timeout,
            Error::SelfTest(_) => LatiteStatus::SelfTest,
            Error::NoSelfTest => LatiteStatus::NoSelfTest,
            Error::Cpu(_) => LatiteStatus::Cpu,
            Error::Vulkan { .. } | Error::Validation(_) => LatiteStatus::Vulkan,
            _ => LatiteStatus::Internal,
        };
        Self(status, error.to_string())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of an exported function. No panic gets past it.
pub(crate) fn guarded(body: impl FnOnce() -> Result<()>) -> LatiteStatus {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Failure(LatiteStatus::Internal, format!("a bug in latite: {}", text.unwrap_or("unknown panic"))))
    });
    let Err(Failure(status, message)) = outcome else { return LatiteStatus::Ok };
    // This fails only on a thread that is ending.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(&message)));
    status
}

/// The message of this thread's last failure, or "". It lasts until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn latite_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_code_and_a_message() {
        assert_eq!(guarded(|| panic!("index {}\0", 1 + 1)), LatiteStatus::Internal);
        assert_eq!(LAST_ERROR.take().to_str(), Ok("a bug in latite: index 2\u{fffd}"));
    }
}
