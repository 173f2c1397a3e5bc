//! Internal to latite: turns a partition into a kernel plan. It knows no GLSL.
//!
//! `legalize` restates the graph in the terms that kernels use, `fusion` decides what is stored and by which kernel,
//! `storage` gives each stored tensor a form, and `memory` gives it a place. The plan is verified after each step.

mod codes;
pub mod coords;
mod encoding;
mod error;
mod fusion;
mod kernel;
mod layout;
mod legalize;
mod memory;
mod plan;
mod relays;
mod routing;
mod stages;
mod storage;
mod text;
mod verify;
mod weights;

pub use codes::{CODE_BLOCK, coded_operands};
pub use encoding::{ENCODINGS, Encoding, Format, Packing, Plane};
pub use error::{Error, Result};
pub use fusion::is_anchor;
pub use kernel::{Kernel, MOST_UNTILED_ROWS};
pub use legalize::{finds_survivors, widened};
pub use memory::{Bindings, KEYS_PAST_LIMIT, Memory, Resource, Scratch};
pub use plan::{CopyKind, Newest, Plan, Role, Scoring, Settings};
pub use routing::Route;
pub use stages::{Readback, Stage};
pub use storage::Storage;
pub use verify::Step;
pub use weights::{Blob, Checkpoint, Weights};
