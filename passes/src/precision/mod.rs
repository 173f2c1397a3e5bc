//! Which nodes must read f32 when the rest of a model is stored in f16.

mod degree;
mod measured;

use std::collections::BTreeSet;

use latite_ir::{Graph, Node, Op, Origin, Value};

pub use measured::Ranges;

/// The operands that half precision would round.
fn rounded_operands(node: &Node) -> &[Value] {
    match node.op {
        Op::MatMul | Op::Conv { .. } | Op::Windows { .. } => &node.inputs,
        _ if node.op.is_attention() => &node.inputs[..3],
        _ => &[],
    }
}

/// The node that `value` is a view of.
fn viewed(graph: &Graph) -> Vec<Value> {
    let mut sources: Vec<Value> = Vec::with_capacity(graph.nodes.len());
    for (value, node) in graph.values().zip(&graph.nodes) {
        sources.push(if node.op.is_view() { sources[node.inputs[0].index()] } else { value });
    }
    sources
}

/// For each node, whether it depends on an input or a state.
fn varying(graph: &Graph) -> Vec<bool> {
    let mut varies: Vec<bool> = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        let is_source = matches!(node.op, Op::Input(_) | Op::State(_)) || node.op.control().is_some();
        varies.push(is_source || node.inputs.iter().any(|x| varies[x.index()]));
    }
    varies
}

/// The nodes whose operands are not to be rounded: those that the user has `named` and the readers of their results,
/// Fourier transforms, and the readers of values that f16 may not hold. Where `ranges` has measured a node, they decide.
pub fn kept_in_f32(graph: &Graph, named: &dyn Fn(&Origin) -> bool, ranges: &Ranges) -> BTreeSet<Value> {
    let estimate = degree::Estimate::of(graph);
    let (mut kept, mut pinned) = (BTreeSet::new(), Vec::<bool>::with_capacity(graph.nodes.len()));
    for (value, node) in graph.values().zip(&graph.nodes) {
        let (operands, is_named) = (rounded_operands(node), named(&node.origin));
        let suspect = operands.iter().any(|&operand| estimate.is_wide(operand));
        let is_unsafe = !operands.is_empty() && !ranges.fit(&node.origin, suspect).unwrap_or(!suspect);
        let is_transform =
            estimate.is_spectrum(value) || matches!(node.op, Op::Foreign(_)) && node.op.control().is_none();
        if is_named || is_unsafe || is_transform || operands.iter().any(|operand| pinned[operand.index()]) {
            kept.insert(value);
        }
        let moves = node.op.is_view()
            || matches!(node.op, Op::Pad { .. } | Op::Concat { .. } | Op::Scatter { .. } | Op::Rotary { .. });
        pinned.push(is_named || moves && node.inputs.iter().any(|input| pinned[input.index()]));
    }
    kept
}
