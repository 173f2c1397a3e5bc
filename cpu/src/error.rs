/// Why an op or a graph could not be evaluated.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operands break the op's type rule at these sizes.
    #[error(transparent)]
    Type(#[from] latite_ir::Error),
    #[error("index {index} is out of range for an axis of extent {extent}")]
    Index { index: i128, extent: usize },
    #[error("a tensor of shape {shape:?} does not fit in memory")]
    TooLarge { shape: Vec<usize> },
    #[error("the size `{0}` has no value, or overflows")]
    UnknownSize(String),
    #[error("size `{symbol}` is {value}, outside its bounds {min}..{max}")]
    SizeOutOfBounds { symbol: String, value: i128, min: i64, max: i64 },
    #[error("the graph takes {expected} inputs, and was given {given}")]
    InputCount { expected: usize, given: usize },
    #[error("input `{name}` must be {expected}, and is {given}")]
    Input { name: String, expected: String, given: String },
    /// A guard failed. This is its message.
    #[error("{0}")]
    Guard(String),
    #[error("`{0}` has no value outside a run")]
    NotConstant(&'static str),
    #[error("the loop did not end in time; give inputs on which it does")]
    Stopped,
    #[error("op `{name}`: {problem}")]
    Foreign { name: String, problem: String },
    #[error("node `{name}`: {cause}")]
    Node { name: String, cause: Box<Error> },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
