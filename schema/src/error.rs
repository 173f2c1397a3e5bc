use std::path::PathBuf;

/// Why a program could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Open { path: PathBuf, cause: std::io::Error },
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("this is not a latite program; `latite lower` makes one from a model")]
    NotAProgram,
    #[error("the program has format {0}, and this runtime reads formats 1 to {ours}; update latite", ours = crate::FORMAT_VERSION)]
    Version(u32),
    #[error("the program has {found} bytes and should have {expected}; copy or lower it again")]
    Length { expected: u64, found: u64 },
    #[error("the program is damaged, as its checksum does not match; copy or lower it again")]
    Checksum,
    #[error("the program is malformed: {0}")]
    Malformed(String),
    #[error("the model passes a limit of the program format: {0}; fix some of its sizes, or lower it in parts")]
    Limit(String),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Malformed`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Malformed(format!($($message)*)));
        }
    };
}
pub(crate) use require;

/// The item that an index in a program names.
pub(crate) fn item<'a, T>(items: &'a [T], index: u32, kind: &str) -> Result<&'a T> {
    items.get(index as usize).ok_or_else(|| Error::Malformed(format!("there is no {kind} {index}")))
}

/// Says where in a program a fault lies.
pub(crate) fn within<T>(result: Result<T>, place: impl FnOnce() -> String) -> Result<T> {
    result.map_err(|error| match error {
        Error::Malformed(fault) => Error::Malformed(format!("{}: {fault}", place())),
        other => other,
    })
}
