/// Why a partition could not be turned into shaders.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(
        "tensor `{name}` does not fit the target, and the CPU cannot take its place: {missing}; lower for a larger target"
    )]
    BeyondTarget { name: String, missing: String },
    #[error("the shader for node `{node}` does not compile: {log}")]
    Glsl { node: String, log: String },
    #[error(transparent)]
    Plan(#[from] latite_plan::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
