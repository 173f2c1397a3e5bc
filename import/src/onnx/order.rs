//! The order to import nodes in. Files are not always sorted, and nodes that no output needs may be anything.

use std::collections::{HashMap, HashSet};

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, DfsPostOrder, VisitMap};

use super::proto;
use crate::{Error, Result};

/// The names that a node reads, with those that its subgraphs take from outside.
pub(super) fn reads(node: &proto::Node) -> Vec<&str> {
    let mut names: Vec<&str> = node.inputs.iter().map(String::as_str).collect();
    for graph in node.attributes.iter().filter_map(|attribute| attribute.graph.as_ref()) {
        let own = graph.nodes.iter().flat_map(|node| &node.outputs).chain(graph.inputs.iter().map(|input| &input.name));
        let own: HashSet<&str> =
            own.chain(graph.initializers.iter().map(|tensor| &tensor.name)).map(|n| &**n).collect();
        let used = graph.nodes.iter().flat_map(reads).chain(graph.outputs.iter().map(|output| &*output.name));
        names.extend(used.filter(|name| !own.contains(name)));
    }
    names
}

/// The nodes that `outputs` need, each after its operands and otherwise in the file's order.
pub(super) fn needed<'m>(nodes: &'m [proto::Node], outputs: &[&str]) -> Result<Vec<&'m proto::Node>> {
    let mut producers = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            if producers.insert(name.as_str(), index).is_some() {
                return Err(Error::malformed(format!("`{name}` is the output of two nodes")));
            }
        }
    }
    // Edges lead to operands, and from one more vertex to the outputs.
    let mut graph = DiGraph::<(), ()>::new();
    for _ in 0..=nodes.len() {
        graph.add_node(());
    }
    for (reader, names) in nodes.iter().map(reads).chain([outputs.to_vec()]).enumerate() {
        let operands = names.into_iter().filter_map(|name| producers.get(name));
        graph.extend_with_edges(operands.map(|&operand| (reader as u32, operand as u32)));
    }
    let mut needed = Dfs::new(&graph, NodeIndex::new(nodes.len()));
    while needed.next(&graph).is_some() {}

    let (mut walk, mut order) = (DfsPostOrder::empty(&graph), Vec::new());
    for root in graph.node_indices().take(nodes.len()).filter(|root| needed.discovered.is_visited(root)) {
        walk.move_to(root);
        while let Some(next) = walk.next(&graph) {
            let node = &nodes[next.index()];
            if graph.neighbors(next).any(|operand| operand == next || !walk.finished.is_visited(&operand)) {
                return Err(Error::malformed(format!("node `{}` ({}) depends on its own output", node.name, node.op)));
            }
            order.push(node);
        }
    }
    Ok(order)
}
