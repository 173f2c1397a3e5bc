use crate::Step;

/// Why a partition has no kernel plan.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("state `{name}` has another type or initial value in another method; give one of them another name")]
    StateMismatch { name: String },
    #[error("a constant could not be evaluated: {0}")]
    Constant(#[from] latite_cpu::Error),
    #[error("the planner built a bad node; this is a bug in latite: {0}")]
    Graph(#[from] latite_ir::Error),
    #[error("the kernel plan is broken after {step}; this is a bug in latite: {problem}")]
    Broken { step: Step, problem: String },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
