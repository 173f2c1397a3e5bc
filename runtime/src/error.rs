use std::time::Duration;

use ash::vk;

/// Why a device could not be opened, or a program loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is unreadable, damaged or malformed.
    #[error(transparent)]
    Program(#[from] latite_schema::Error),
    /// An environment variable has a value that means nothing.
    #[error("{name}={value} is not valid; use {expected}")]
    Setting { name: &'static str, value: String, expected: String },
    /// There is no Vulkan loader, driver or matching device.
    #[error("{0}")]
    NoDevice(String),
    /// The program needs something that the device, or this build of the runtime, lacks.
    #[error("{0}")]
    Unsupported(String),
    #[error("there is no {kind} named `{name}`; the {kind}s are: {}", if known.is_empty() { "(none)".into() } else { known.join(", ") })]
    UnknownName { kind: &'static str, name: String, known: Vec<String> },
    /// An input is missing, has the wrong type or shape, or breaks a bound or a guard.
    #[error("{0}")]
    Input(String),
    /// At these sizes, a tensor is too large for a shader to index or for the device to bind.
    #[error("{0}")]
    TooLarge(String),
    /// A shader met an index outside its tensor, or a value too large for its f16 storage. It touched nothing outside
    /// its tensors, but the run has no outputs, and states may have been updated in part.
    #[error("the run failed: {0}")]
    Fault(String),
    /// A CPU segment failed.
    #[error("{0}")]
    Cpu(String),
    #[error("out of memory while {0}")]
    OutOfMemory(String),
    /// Nothing more runs on this [`Device`](crate::Device). Open another, and load the program again.
    #[error("the Vulkan device was lost; open it again")]
    DeviceLost,
    /// A loop takes no further pass. What was submitted goes on, as Vulkan cannot stop it, and the session's next use, or
    /// its drop, waits for that.
    #[error("the device did not finish within {0:?}")]
    Timeout(Duration),
    #[error("Vulkan failed with error {code} while {doing}")]
    Vulkan { doing: &'static str, code: i32 },
    /// What the validation layer reported.
    #[error("Vulkan validation: {0}")]
    Validation(String),
    /// The device does not reproduce the program's sample outputs.
    #[error("self-test failed: {0}")]
    SelfTest(String),
    #[error("the program has no self-test; lower it again with one")]
    NoSelfTest,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// For what only a malformed program can cause, but only a run can find.
    pub(crate) fn malformed(fault: impl ToString) -> Self {
        latite_schema::Error::Malformed(fault.to_string()).into()
    }

    pub(crate) fn unknown<'a>(kind: &'static str, name: &str, known: impl Iterator<Item = &'a String>) -> Self {
        Self::UnknownName { kind, name: name.into(), known: known.cloned().collect() }
    }
}

pub(crate) trait While<T> {
    /// Gives a Vulkan failure its type, and says what was being done.
    fn doing(self, doing: &'static str) -> Result<T>;
}

impl<T> While<T> for Result<T, vk::Result> {
    fn doing(self, doing: &'static str) -> Result<T> {
        self.map_err(|code| match code {
            vk::Result::ERROR_OUT_OF_HOST_MEMORY
            | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
            | vk::Result::ERROR_OUT_OF_POOL_MEMORY
            | vk::Result::ERROR_MEMORY_MAP_FAILED
            | vk::Result::ERROR_TOO_MANY_OBJECTS => Error::OutOfMemory(doing.into()),
            vk::Result::ERROR_DEVICE_LOST => Error::DeviceLost,
            _ => Error::Vulkan { doing, code: code.as_raw() },
        })
    }
}
