//! The ONNX importer: opsets 7 to [`NEWEST_OPSET`], and the `com.microsoft` ops of optimised and quantized models.

mod decode;
mod element;
mod namesakes;
mod node;
pub(crate) mod ops;
mod order;
mod outline;
pub mod proto;
mod scope;
mod signature;
mod squeezed;
mod tail;
mod unknown;
mod weights;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::Path;

use bytes::Bytes;
use latite_ir::{Builder, Dim, Graph};

pub use self::decode::{MAX_SOURCE_NODES, MAX_STRUCTURE_BYTES};
pub use self::element::dtype;
use self::namesakes::Namesakes;
use self::node::Item;
use self::scope::Scope;
use self::weights::Weights;
use crate::{Error, Options, Result};

pub const OLDEST_OPSET: i64 = 7;
pub const NEWEST_OPSET: i64 = 29;
/// How often a model is imported to find which axes of one name are equal, before all are taken to be.
const MAX_ATTEMPTS: usize = 4;

/// What all of a model's scopes share.
struct Context<'m> {
    weights: Weights<'m>,
    functions: HashMap<(&'m str, &'m str, &'m str), &'m proto::Function>,
    sizes: HashMap<String, Dim>,
    namesakes: &'m RefCell<Namesakes>,
    /// What this and earlier attempts have warned of.
    warned: &'m RefCell<HashSet<String>>,
    options: &'m Options,
    /// How many nodes have been visited, with each call of a function and each step of a loop.
    visited: Cell<usize>,
    /// The unknown ops whose results' types had to be assumed.
    assumed: RefCell<Vec<String>>,
}

pub(crate) fn import(bytes: Bytes, folder: Option<&Path>, options: &Options) -> Result<Graph> {
    let model = decode::decode(bytes)?;
    if let Some((tell, folder)) = options.on_source.zip(folder) {
        weights::external_files(&model).into_iter().for_each(|location| tell(&folder.join(location)));
    }
    import_model(&model, folder, options)
}

/// Imports a model that is already decoded, or was built in memory. External data must lie within `folder`.
pub fn import_model(model: &proto::Model, folder: Option<&Path>, options: &Options) -> Result<Graph, Error> {
    let graph = model.graph.as_ref().filter(|graph| !graph.outputs.is_empty());
    let graph = graph.ok_or_else(|| Error::malformed("the model has no outputs"))?;
    let mut namesakes = RefCell::new(signature::namesakes(graph, &options.dims));
    let warned = RefCell::default();
    for _ in 0..MAX_ATTEMPTS {
        let apart = namesakes.get_mut().any_apart();
        let imported = attempt(model, graph, folder, options, &namesakes, &warned);
        match imported {
            _ if namesakes.get_mut().join() => {}
            Err(_) if apart => break,
            _ => return imported,
        }
    }
    attempt(model, graph, folder, options, &RefCell::default(), &warned)
}

fn attempt(
    model: &proto::Model,
    graph: &proto::Graph,
    folder: Option<&Path>,
    options: &Options,
    namesakes: &RefCell<Namesakes>,
    warned: &RefCell<HashSet<String>>,
) -> Result<Graph> {
    options.recorder.restart();
    let mut b = Builder::new();
    let signature = signature::declare(&mut b, graph, &options.dims, &namesakes.borrow())?;
    let context = Context {
        weights: Weights::new(folder),
        functions: model.functions.iter().map(|f| ((&*f.domain, &*f.name, &*f.overload), f)).collect(),
        sizes: signature.sizes,
        namesakes,
        warned,
        options,
        visited: Cell::default(),
        assumed: RefCell::default(),
    };
    let mut scope = Scope::outermost(&context, &model.opsets)?;
    signature.inputs.into_iter().for_each(|(name, value)| scope.bind(name, value.into()));
    let results = scope.run_graph(&mut b, graph).map_err(|error| unknown::blame(&context, error))?;
    let mut names = HashSet::new();
    for (output, result) in graph.outputs.iter().zip(results) {
        let refuse = |error| signature::about("output", &output.name, error);
        let Item::Tensor(value) = result else { return Err(refuse(signature::not_a_tensor())) };
        let declared = output.tensor_type().map(|ty| ty.element.into()).filter(|&code| code != 0);
        declared.map(dtype).transpose().map_err(refuse)?;
        if names.insert(&output.name) {
            b.output(&output.name, value);
        }
    }
    signature.from_data.guard(b.finish())
}
