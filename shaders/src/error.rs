/// Why a partition could not be turned into shaders.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("node `{node}` does not fit the target: {missing}; lower for a larger target, or keep the op on the CPU")]
    BeyondTarget { node: String, missing: String },
    #[error("state `{name}` has another type or initial value in another method; give one of them another name")]
    StateMismatch { name: String },
    #[error("the weight of node `{node}` has values beyond the range of f16; use --precision f32")]
    HalfOverflow { node: String },
    #[error("the shader for node `{node}` does not compile: {log}")]
    Glsl { node: String, log: String },
    #[error("a constant could not be evaluated: {0}")]
    Constant(#[from] latite_cpu::Error),
    #[error("the shader compiler built a bad node; this is a bug in latite: {0}")]
    Graph(#[from] latite_ir::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
