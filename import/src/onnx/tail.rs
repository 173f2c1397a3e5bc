//! How much work follows each node.
//!
//! Some ops change a size in a way of their own when an axis is empty. Exact expressions for that would slow every
//! layer after them and grow with each, so they are kept to the last few light nodes. Earlier ones refuse such a run.

use std::collections::HashMap;

use super::order::reads;
use super::proto;
use super::scope::is_default_domain;

/// The most nodes on a path to an output that still count as few.
pub(super) const NEAR: usize = 16;

/// Words in the names of the ops whose kernels or sizes depend on simple extents.
const LAYERS: &[&str] = &[
    "MatMul",
    "Gemm",
    "Einsum",
    "Conv",
    "Attention",
    "Rotary",
    "Norm",
    "Resize",
    "LSTM",
    "GRU",
    "RNN",
    "Loop",
    "Scan",
];

/// For each of `nodes`, which are in order, the most nodes from it to an output, and `beyond` more. A layer is many.
pub(super) fn distances(nodes: &[&proto::Node], beyond: usize) -> Vec<usize> {
    let (mut after, mut distances) = (HashMap::new(), vec![beyond; nodes.len()]);
    for (node, distance) in nodes.iter().zip(&mut distances).rev() {
        *distance = node.outputs.iter().filter_map(|name| after.get(&**name)).fold(beyond, |most, &far| most.max(far));
        let is_layer = !is_default_domain(&node.domain) || LAYERS.iter().any(|word| node.op.contains(word));
        for name in reads(node).into_iter().filter(|name| !name.is_empty()) {
            let far = after.entry(name).or_insert(0);
            *far = (*distance + 1 + if is_layer { NEAR } else { 0 }).max(*far);
        }
    }
    distances
}
