//! The order of axes in memory. Each tensor keeps its producer's, so a permute moves no data, and channels stay last
//! from one convolution to the next.

use latite_ir::{Dim, Graph, Op, Value};

use crate::coords::permuted;

/// The order in which `value` is cheapest to write, given those of the earlier nodes.
pub fn natural(graph: &Graph, orders: &[Vec<usize>], value: Value) -> Vec<usize> {
    let node = graph.node(value);
    let rank = node.ty.rank();
    let row_major = || (0..rank).collect::<Vec<_>>();
    let of = |input: Value| &orders[input.index()];
    match &node.op {
        // Heads side by side, as the output projection reads them.
        Op::Attention { .. } => vec![0, 2, 1, 3],
        Op::MatMul | Op::Recurrent(_) | Op::Foreign(_) => row_major(),
        Op::Permute(order) => {
            of(node.inputs[0]).iter().filter_map(|axis| order.iter().position(|moved| moved == axis)).collect()
        }
        Op::Reshape(shape) if !of(node.inputs[0]).is_sorted() => {
            reshaped(graph.shape(node.inputs[0]), of(node.inputs[0]), shape)
        }
        Op::Windows { .. } => std::iter::once(rank - 1).chain(of(node.inputs[0]).iter().copied()).collect(),
        op if op.is_elementwise() => {
            let alike = node.inputs.iter().filter(|&&input| graph.rank(input) == rank);
            let largest = alike.max_by_key(|&&input| (graph.ty(input).elements().hint(), !of(input).is_sorted()));
            largest.map_or_else(row_major, |&input| of(input).clone())
        }
        Op::Reshape(_) => row_major(),
        _ => node.inputs.first().filter(|&&input| graph.rank(input) == rank).map_or_else(row_major, |&x| of(x).clone()),
    }
}

/// Sorts the new axes by how far one step along each moves in the operand's memory, at typical sizes.
fn reshaped(from: &[Dim], order: &[usize], to: &[Dim]) -> Vec<usize> {
    let typical = |shape: &[Dim]| shape.iter().map(|extent| extent.hint().max(2 - i64::from(extent.is(1)))).collect();
    let (from, to): (Vec<i64>, Vec<i64>) = (typical(from), typical(to));
    let stride = |shape: &[i64], axis: usize| shape[axis + 1..].iter().fold(1_i64, |all, &n| all.saturating_mul(n));
    let stored = permuted(&from, order);
    let distance = |axis: usize| {
        let step = stride(&to, axis);
        let parts = order
            .iter()
            .enumerate()
            .map(|(place, &old)| (step / stride(&from, old) % from[old]).saturating_mul(stride(&stored, place)));
        if to[axis] == 1 { i64::MAX } else { parts.fold(0, i64::saturating_add) }
    };
    let mut axes: Vec<usize> = (0..to.len()).collect();
    axes.sort_by_key(|&axis| std::cmp::Reverse(distance(axis)));
    axes
}
