use std::path::PathBuf;

use latite_io::output::WriteError;

/// Why a model was not lowered. Each message is complete, and says what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model's file cannot be read as a model.
    #[error(transparent)]
    Import(#[from] latite_import::Error),
    /// The model has unknown ops, or does not partition as the options demand.
    #[error(transparent)]
    Refused(#[from] crate::report::Refusal),
    /// An option does not suit the model, or is ill formed.
    #[error("{0}")]
    Option(String),
    #[error(transparent)]
    Target(#[from] latite_passes::TargetError),
    #[error(transparent)]
    Graph(#[from] latite_ir::Error),
    #[error(transparent)]
    Pass(#[from] latite_passes::Error),
    #[error(transparent)]
    Shader(#[from] latite_shaders::Error),
    #[error(transparent)]
    Cpu(#[from] latite_cpu::Error),
    #[error(transparent)]
    Program(#[from] latite_schema::Error),
    #[error(transparent)]
    Runtime(#[from] latite_runtime::Error),
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: std::io::Error },
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Program(error.into())
    }
}

impl Error {
    /// Undoes [`Self::into_io`], and names the file if the fault was the file's.
    pub(crate) fn from_write(WriteError { path, cause }: WriteError) -> Self {
        let cause = cause.downcast().or_else(|cause| cause.downcast().map(Self::Program));
        cause.unwrap_or_else(|cause| Self::Write { path, cause })
    }

    /// For passing through a writer.
    pub(crate) fn into_io(self) -> std::io::Error {
        match self {
            Self::Program(latite_schema::Error::Io(cause)) => cause,
            other => std::io::Error::other(other),
        }
    }

    pub(crate) fn option(problem: impl ToString) -> Self {
        Self::Option(problem.to_string())
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
