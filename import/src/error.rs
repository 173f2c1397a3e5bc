//! Why a model could not be imported.

use std::path::PathBuf;

use latite_ir::Origin;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is complete, so there is no chain of sources to print. [`Error::cause`] gives the variant to match on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another error, and the file that it is about.
    #[error("{}: {cause}", path.display())]
    InFile { path: PathBuf, cause: Box<Error> },
    /// Another error, and the node that it is about.
    #[error("node `{}` ({}){}: {cause}", origin.name, origin.op, place(origin))]
    AtNode { origin: Box<Origin>, cause: Box<Error> },
    #[error("cannot be read: {0}")]
    Unreadable(std::io::Error),
    /// The file is something other than a `.pt2` or ONNX model.
    #[error("this is {found}; {advice}")]
    NotAModel { found: &'static str, advice: &'static str },
    /// The model breaks the rules of its own format.
    #[error("{0}")]
    Malformed(String),
    /// The model is valid, and uses something that latite does not have.
    #[error("{0}")]
    Unsupported(String),
    #[error("{what} is over the limit of {limit}")]
    OverLimit { what: String, limit: u64 },
    /// A `--dim` setting names no dimension of the model.
    #[error("--dim {name}: the model has no such dimension; {}", choices(known))]
    UnknownDim { name: String, known: Vec<String> },
    /// A `--dim` setting is ill formed, or contradicts the model.
    #[error("--dim {setting}: {problem}")]
    BadDim { setting: String, problem: String },
    /// A node's operands break a type rule.
    #[error(transparent)]
    Graph(#[from] latite_ir::Error),
}

impl Error {
    /// This error without the file and the node around it.
    pub fn cause(&self) -> &Self {
        match self {
            Self::InFile { cause, .. } | Self::AtNode { cause, .. } => cause.cause(),
            _ => self,
        }
    }

    pub(crate) fn malformed(problem: impl Into<String>) -> Self {
        Self::Malformed(problem.into())
    }

    pub(crate) fn unsupported(problem: impl Into<String>) -> Self {
        Self::Unsupported(problem.into())
    }

    pub(crate) fn over_limit(what: impl Into<String>, limit: usize) -> Self {
        Self::OverLimit { what: what.into(), limit: limit as u64 }
    }

    pub(crate) fn in_file(self, path: impl Into<PathBuf>) -> Self {
        Self::InFile { path: path.into(), cause: self.into() }
    }

    /// Keeps the innermost node, where graphs nest.
    pub(crate) fn at_node(self, origin: &Origin) -> Self {
        match self {
            Self::AtNode { .. } => self,
            _ => Self::AtNode { origin: origin.clone().into(), cause: self.into() },
        }
    }
}

fn place(origin: &Origin) -> String {
    let part = |word: &str, text: &str| if text.is_empty() { String::new() } else { format!(" {word} {text}") };
    part("in", &origin.module) + &part("at", &origin.line)
}

fn choices(known: &[String]) -> String {
    if known.is_empty() {
        "all its sizes are fixed".into()
    } else {
        format!("its dynamic ones are {}", known.join(", "))
    }
}
