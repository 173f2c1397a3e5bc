//! The order to import nodes in. Files are not always sorted, and nodes that no output needs may be anything.

use std::collections::{HashMap, HashSet};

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
    let sources = |names: &[&str]| names.iter().filter_map(|name| producers.get(name).copied()).collect::<Vec<_>>();
    let mut operands: Vec<Option<Vec<usize>>> = vec![None; nodes.len()];
    let mut pending = sources(outputs);
    while let Some(index) = pending.pop() {
        if operands[index].is_none() {
            pending.extend(&*operands[index].insert(sources(&reads(&nodes[index]))));
        }
    }

    let (mut entered, mut placed, mut order) = (vec![false; nodes.len()], vec![false; nodes.len()], Vec::new());
    for root in 0..nodes.len() {
        let mut path = if operands[root].is_some() && !placed[root] { vec![root] } else { continue };
        while let Some(&index) = path.last() {
            entered[index] = true;
            match operands[index].as_mut().and_then(Vec::pop) {
                Some(operand) if placed[operand] => {}
                Some(operand) if entered[operand] => {
                    let proto::Node { name, op, .. } = &nodes[operand];
                    return Err(Error::malformed(format!("node `{name}` ({op}) depends on its own output")));
                }
                Some(operand) => path.push(operand),
                None => {
                    placed[index] = true;
                    order.push(&nodes[index]);
                    path.pop();
                }
            }
        }
    }
    Ok(order)
}
