/// Why a node, a tensor or a graph is not well formed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An op's operands or attributes break its type rule.
    #[error("{op}: {problem}")]
    Operands { op: String, problem: String },
    /// A tensor's bytes do not match its type.
    #[error("{0}")]
    Tensor(String),
    /// A text is not a graph in the text form.
    #[error("line {line}, column {column}: {problem}")]
    Parse { line: usize, column: usize, problem: String },
    /// A graph breaks one of the verifier's rules.
    #[error("{0}")]
    Invalid(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn operands(op: &str, problem: impl Into<String>) -> Self {
        Self::Operands { op: op.to_owned(), problem: problem.into() }
    }
}
