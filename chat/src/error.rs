/// Why a chat could not begin or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program lacks a tokenizer, or something else that `latite export` gives it.
    #[error("the program cannot chat: {0}; make one with `latite export`")]
    Program(String),
    /// A setting is out of range, or the model's template or tokenizer refuses the messages.
    #[error("{0}")]
    Input(String),
    /// The conversation is kept, with as much of the reply as fitted. A message that leaves no room is not added.
    #[error(
        "the context is full: the conversation needs {needed} tokens, and the program holds {capacity}; \
         shorten it, or export with a larger --capacity"
    )]
    ContextFull { needed: usize, capacity: usize },
    #[error("the model's logits are not finite; if it was exported with --precision f16, use f32")]
    NotFinite,
    #[error(transparent)]
    Runtime(#[from] latite_runtime::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
