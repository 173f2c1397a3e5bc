//! Internal to latite, and released as `latite::ir`: the tensor graph, with element types, symbolic sizes, a few
//! primitive ops and their type rules.
//!
//! A graph is functional and in dependency order. Every node has one result, so a [`Value`] names both.

mod builder;
mod composite;
mod control;
mod dim;
mod dtype;
mod error;
mod flow;
mod graph;
mod infer;
mod op;
mod tensor;
mod text;
mod verify;

pub use builder::Builder;
pub use composite::Composite;
pub use control::{Control, MAX_LOOP_DEPTH};
pub use dim::{Atom, Dim, Symbol, Term};
pub use dtype::DType;
pub use error::{Error, Result};
#[doc(hidden)]
pub use flow::Flow;
pub use graph::{Graph, Guard, Input, InputValue, Node, Origin, Output, State, Type, Update, Value};
pub use op::*;
pub use tensor::{Scalar, Tensor};
pub use verify::check_shape;

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 32;
