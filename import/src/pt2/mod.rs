//! The importer of what `torch.export.save` writes. The ops themselves are in [`crate::aten`].

mod archive;
mod curve;
mod effects;
mod expression;
mod functionalized;
mod guards;
mod higher_order;
mod memory;
mod nodes;
mod origin;
mod outline;
mod pickle;
mod schema;
mod signature;
mod sizes;
mod squeezed;
mod weights;
mod zip;

use bytes::Bytes;
use latite_ir::{Builder, Graph};

use self::nodes::{Importer, Scope};
use crate::{Options, Result};

pub(crate) fn import(bytes: Bytes, options: &Options) -> Result<Graph> {
    let (program, weights) = archive::read(bytes)?;
    let (sizes, from_data) = sizes::Sizes::new(&program, &signature::user_tensors(&program)?, &options.dims)?;
    let mut importer = Importer {
        b: Builder::new(),
        options,
        sizes,
        memory: Default::default(),
        misstated: Default::default(),
        autocast: false,
        depth: 0,
        nodes_read: 0,
    };
    from_data.announce(&mut importer.b);
    let mut scope = Scope { graph: &program.graph_module.graph, names: Default::default() };
    let lasting = importer.declare_inputs(&program, &weights, &mut scope)?;
    importer.nodes(&mut scope)?;
    importer.declare_outputs(&program, &scope, &lasting)?;
    from_data.guard(importer.b.finish())
}

/// The PyTorch ops that import, in order. A name such as `aten.add` stands for all its overloads, and for its in-place
/// form.
pub fn aten_ops() -> Vec<String> {
    let qualified = |name: &str| if name.contains('.') { name.to_owned() } else { format!("aten.{name}") };
    let graphs = higher_order::NAMES.map(|name| format!("higher_order.{name}"));
    let mut names: Vec<String> = crate::aten::names().chain(nodes::NUMBER_OPS).map(qualified).chain(graphs).collect();
    names.sort();
    names
}
