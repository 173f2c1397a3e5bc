//! Finds the models that deserve a plan of their own for one token at a time.

use latite_ir::{Graph, Input, Op, Symbol};

/// The sizes that are 1 in a decoding step: the token axis, and the batch if it is dynamic. Empty if the model does not
/// decode.
pub(crate) fn step_sizes(graph: &Graph) -> Vec<Symbol> {
    let quantized = graph.nodes.iter().any(|node| matches!(node.op, Op::Dequantize { .. }));
    if graph.states.is_empty() && !quantized && !extends_a_cache(graph) {
        return Vec::new();
    }
    // A mask's length counts the past tokens too, and a cache or a picture has more axes than tokens have.
    let may_be_tokens = |input: &&Input| input.ty.rank() <= 3 && !input.name.contains("mask");
    let candidates = graph.inputs.iter().filter(may_be_tokens).filter(|input| input.ty.fixed_shape().is_none());
    let Some(tokens) = candidates.min_by_key(|input| !input.ty.dtype.is_int()) else { return Vec::new() };
    let symbols = tokens.ty.shape.iter().filter_map(|extent| extent.as_symbol());
    let mut sizes: Vec<_> = symbols.filter(|symbol| admits_one(symbol)).cloned().collect();
    sizes.dedup();
    sizes
}

fn admits_one(symbol: &Symbol) -> bool {
    symbol.min_value() <= 1 && symbol.max_value().is_none_or(|max| max >= 1)
}

/// Whether the graph appends to, or writes into, an input that has the axes of a key or value cache.
fn extends_a_cache(graph: &Graph) -> bool {
    let extended = graph.nodes.iter().filter(|node| matches!(node.op, Op::Concat { .. } | Op::Scatter { .. }));
    extended.map(|node| graph.node(node.inputs[0])).any(|base| matches!(base.op, Op::Input(_)) && base.ty.rank() >= 3)
}
