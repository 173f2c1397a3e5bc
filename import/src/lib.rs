//! Internal to latite: reads PyTorch (`.pt2`) and ONNX models into graphs, with no Python.
//!
//! Each source op becomes a few primitives. An op that no importer knows becomes [`latite_ir::Op::Foreign`] nodes, so
//! that a report can list them all at once. Weights stay in the mapped file.

mod aten;
mod compose;
mod dims;
mod error;
mod file;
pub mod onnx;
mod outline;
mod pt2;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use latite_ir::{Float, Graph, Type};

pub use dims::DimSetting;
pub use error::Error;
use error::Result;
use file::Format;
pub use onnx::ops::onnx_ops;
pub use outline::{Outline, Recorder, SourceNode};
pub use pt2::aten_ops;

/// The most nodes that an imported graph may have, counting the primitives that its ops become.
pub const MAX_NODES: usize = 4_000_000;
/// How deep graphs may nest, in branches, wrappers and functions.
pub const MAX_NESTING: usize = 32;

/// The result types of a custom op, from its operands' types and its numeric attributes.
pub type ShapeRule = Arc<dyn Fn(&[Type], &[(String, Vec<Float>)]) -> Result<Vec<Type>, String> + Send + Sync>;

/// Hears of what does not stop an import, but may make a result wrong.
pub type WarningSink = Arc<dyn Fn(&str) + Send + Sync>;

/// Hears the name of a state, and the names of all the tensors that lie in it.
pub type StateSink = Arc<dyn Fn(&str, &[&str]) + Send + Sync>;

#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    pub dims: Vec<DimSetting>,
    /// By the name of the op. Without a rule, an unknown op has the types that the model declares for it.
    pub shape_rules: BTreeMap<String, ShapeRule>,
    /// Is told of each file that the model is made of.
    pub on_source: Option<fn(&Path)>,
    pub recorder: Recorder,
    /// The tensors of a `.pt2` model that are states even if it never writes them, since another method does. Each
    /// has the name that its state takes.
    pub states: BTreeMap<String, String>,
    pub on_state: Option<StateSink>,
    pub on_warning: Option<WarningSink>,
}

impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Options").field("dims", &self.dims).field("shape_rules", &self.shape_rules.keys()).finish()
    }
}

impl Options {
    pub fn with_dims(dims: Vec<DimSetting>) -> Self {
        Self { dims, ..Self::default() }
    }

    fn warn(&self, warning: &str) {
        self.on_warning.iter().for_each(|hear| hear(warning));
    }
}

/// Imports a `.pt2` or ONNX file, which is told by its contents. The graph keeps the file mapped.
pub fn import(path: &Path, options: &Options) -> Result<Graph, Error> {
    let folder = path.parent().unwrap_or(Path::new(""));
    options.on_source.inspect(|tell| tell(path));
    file::map(path).and_then(|bytes| read(bytes, Some(folder), options)).map_err(|error| error.in_file(path))
}

/// Imports a `.pt2` or ONNX model that is in memory, and has no external data.
pub fn import_bytes(bytes: impl Into<Bytes>, options: &Options) -> Result<Graph, Error> {
    read(bytes.into(), None, options)
}

fn read(bytes: Bytes, folder: Option<&Path>, options: &Options) -> Result<Graph> {
    match file::recognise(&bytes)? {
        Format::Zip => pt2::import(bytes, options),
        Format::Onnx => onnx::import(bytes, folder, options),
    }
}
