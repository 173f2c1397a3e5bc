//! Finds the models that deserve a specialization for one token at a time.

use std::collections::{BTreeMap, BTreeSet};

use latite_ir::{Dim, Graph, Node, Op, Symbol, Value};

/// Tokens or their embeddings have at most a batch, a length and a width. A picture has more axes.
const MAX_TOKEN_RANK: usize = 3;

/// The sizes that are 1 in a decoding step: the token axis, and the batch if it is dynamic. Empty if the model does not
/// decode.
///
/// They are the sizes that most of the work on each token has. A mask's length, a cache's and an encoder's are not.
pub(crate) fn step_sizes(graph: &Graph) -> Vec<Symbol> {
    let quantized = graph.nodes.iter().any(|node| matches!(node.op, Op::Dequantize { .. }));
    // A lone number, such as the counter of a random op, remembers no token.
    let remembers = graph.nodes.iter().any(|node| matches!(node.op, Op::State(_)) && node.ty.rank() > 0);
    if !remembers && !quantized && graph.nodes.iter().all(|node| cache_entry(graph, node).is_none()) {
        return Vec::new();
    }
    let inputs = graph.inputs.iter().filter(|input| input.ty.rank() <= MAX_TOKEN_RANK);
    let given: Vec<&Symbol> = inputs.flat_map(|input| &input.ty.shape).filter_map(Dim::as_symbol).collect();
    let mut work: Vec<Value> = graph.values().filter_map(|value| work_on_tokens(graph, value)).collect();
    if work.is_empty() {
        work.extend(graph.outputs.iter().map(|output| output.value));
    }
    // A size goes by its first place among the inputs, so that no name settles a tie.
    let place = |symbol: Symbol| given.iter().position(|other| **other == symbol);
    let mut votes = BTreeMap::<BTreeSet<usize>, usize>::new();
    for places in work.iter().filter_map(|&at| graph.shape(at).iter().flat_map(Dim::symbols).map(place).collect()) {
        *votes.entry(places).or_default() += 1;
    }
    let winner = votes.into_iter().max_by_key(|(places, count)| (*count, places.len())).unwrap_or_default().0;
    winner.into_iter().map(|place| given[place]).filter(|symbol| admits_one(symbol)).cloned().collect()
}

fn admits_one(symbol: &Symbol) -> bool {
    symbol.min_value() <= 1 && symbol.max_value().is_none_or(|max| max >= 1)
}

/// A tensor with a row for each token: the result of attention or of a layer with weights, or what a cache takes in.
fn work_on_tokens(graph: &Graph, value: Value) -> Option<Value> {
    let node = graph.node(value);
    let has_weights = || node.inputs.iter().any(|&operand| graph.ty(operand).fixed_shape().is_some());
    match node.op {
        _ if node.op.is_attention() => Some(value),
        Op::MatMul | Op::Conv { .. } => has_weights().then_some(value),
        _ => cache_entry(graph, node),
    }
}

/// What the node appends to, or writes into, an input or state that has the axes of a key or value cache.
fn cache_entry(graph: &Graph, node: &Node) -> Option<Value> {
    let (Op::Concat { .. } | Op::Scatter { .. }, &[cache, entry, ..]) = (&node.op, &node.inputs[..]) else {
        return None;
    };
    (matches!(graph.op(cache), Op::Input(_) | Op::State(_)) && graph.rank(cache) >= 3).then_some(entry)
}
