//! Merges linear layers that read the same rows, such as the query, key and value projections, into one wider layer.

use std::collections::BTreeMap;

use latite_ir::{Binary, DType, Dim, Graph, Op, Value};

use crate::Error;
use crate::rewrite::{Rewriter, operands_of, with_extent};

/// How many nodes are searched from a layer for the place where it meets its sibling.
const MAX_REACH: usize = 24;

/// A linear layer in the old graph.
struct Layer {
    product: Value,
    weight: Value,
    /// The sum, and the bias in it.
    biased: Option<(Value, Value)>,
}

impl Layer {
    fn result(&self) -> Value {
        self.biased.map_or(self.product, |(sum, _)| sum)
    }
}

/// Quantized weights merge if they agree in this.
#[derive(PartialEq, Eq, PartialOrd, Ord, Clone)]
struct Packing {
    /// The axis of the packed values that holds the layer's outputs.
    axis: usize,
    block: usize,
    dtypes: [DType; 3],
}

/// How a weight is quantized, and its values, scales and zeros.
fn packing(graph: &Graph, weight: Value) -> Option<(Packing, [Value; 3])> {
    let is_transposed = matches!(graph.op(weight), Op::Permute(_));
    let node = graph.node(if is_transposed { graph.node(weight).inputs[0] } else { weight });
    let Op::Dequantize { block } = &node.op else { return None };
    let (parts, axis): ([Value; 3], _) = (operands_of(node, &node.op)?, usize::from(!is_transposed));
    let has_own_tables = block[axis] == 1 || parts[1..].iter().all(|&table| graph.shape(table)[axis].is(1));
    has_own_tables
        .then(|| (Packing { axis, block: block[1 - axis], dtypes: parts.map(|part| graph.dtype(part)) }, parts))
}

/// Merges the siblings of `old`, which `rw` is rewriting and has not begun to copy.
pub fn merge(rw: &mut Rewriter, old: &Graph) -> Result<(), Error> {
    let users = old.users();
    let mut groups: BTreeMap<Value, BTreeMap<Option<Packing>, Vec<Layer>>> = BTreeMap::new();
    for (left, packing, layer) in layers(old, &users) {
        groups.entry(left).or_default().entry(packing).or_default().push(layer);
    }
    let groups = groups.into_iter().flat_map(|(left, groups)| groups.into_values().map(move |layers| (left, layers)));
    let by_first: BTreeMap<Value, _> =
        groups.filter(|(_, layers)| layers.len() > 1).map(|group| (group.1[0].product, group)).collect();
    for value in old.values() {
        if let Some((left, layers)) = by_first.get(&value) {
            let gated =
                matches!(&layers[..], [a, b] if old.ty(a.product) == old.ty(b.product) && meet(old, &users, a, b));
            if merge_group(rw, old, *left, layers, gated)? {
                rw.record(if gated { "interleave-gated-linears" } else { "merge-sibling-linears" });
            }
        }
        rw.copy(value)?;
    }
    Ok(())
}

/// Each layer that may merge, in order, with its input.
fn layers(graph: &Graph, users: &[Vec<Value>]) -> Vec<(Value, Option<Packing>, Layer)> {
    let mut is_result = vec![false; graph.nodes.len()];
    graph.results().for_each(|result| is_result[result.index()] = true);
    // Whether each value is constant, and whether it is made from a table that must not be copied or unpacked.
    let (mut constant, mut pinned) = (Vec::new(), Vec::<[bool; 2]>::new());
    for (node, users) in graph.nodes.iter().zip(users) {
        let is_source = matches!(node.op, Op::Input(_) | Op::State(_) | Op::Foreign(_));
        let from_constants = node.inputs.iter().all(|input| constant[input.index()]);
        constant.push(!is_source && from_constants && node.op.defined_symbol().is_none() && node.symbols().is_empty());
        let is_embedding = node.ty.rank() == 2 && users.iter().any(|&user| matches!(graph.op(user), Op::Gather { .. }));
        let own = [is_embedding, matches!(node.op, Op::Dequantize { .. })];
        pinned.push([0, 1].map(|why| own[why] || node.inputs.iter().any(|input| pinned[input.index()][why])));
    }
    let layer = |product: Value| {
        let [left, weight] = operands_of(graph.node(product), &Op::MatMul)?;
        let (packing, [is_embedding, is_packed]) =
            (packing(graph, weight).map(|found| found.0), pinned[weight.index()]);
        let is_linear = graph.rank(product) == 2 && constant[weight.index()] && !constant[left.index()];
        let biased = match users[product.index()][..] {
            [sum] if !is_result[product.index()] => operands_of(graph.node(sum), &Op::Binary(Binary::Add))
                .filter(|&[_, bias]: &[Value; 2]| {
                    constant[bias.index()] && graph.rank(bias) <= 1 && graph.ty(sum) == graph.ty(product)
                })
                .map(|[_, bias]| (sum, bias)),
            _ => None,
        };
        (is_linear && !is_embedding && is_packed == packing.is_some()).then_some((
            left,
            packing,
            Layer { product, weight, biased },
        ))
    };
    graph.values().filter_map(layer).collect()
}

/// Whether the layers' results end in one tensor through elementwise ops alone, as in `silu(gate) * up`.
fn meet(graph: &Graph, users: &[Vec<Value>], a: &Layer, b: &Layer) -> bool {
    let reach = |layer: &Layer| {
        let (mut found, mut next) = (vec![layer.result()], 0);
        while let Some(&value) = found.get(next).filter(|_| found.len() < MAX_REACH) {
            let keeps_places = |user: &&Value| {
                let op = graph.op(**user);
                (op.is_elementwise() || matches!(op, Op::Reshape(_)))
                    && graph.ty(**user).elements() == graph.ty(value).elements()
            };
            found.extend(users[value.index()].iter().take(MAX_REACH).filter(keeps_places));
            next += 1;
        }
        found
    };
    let (from_a, from_b) = (reach(a), reach(b));
    from_a.iter().any(|value| from_b.contains(value))
}

fn merge_group(rw: &mut Rewriter, old: &Graph, left: Value, layers: &[Layer], gated: bool) -> Result<bool, Error> {
    let (left, mut weights, mut biases) = (rw.copy(left)?, Vec::new(), Vec::new());
    for layer in layers {
        weights.push(rw.copy(layer.weight)?);
        biases.push(layer.biased.map(|(_, bias)| rw.copy(bias)).transpose()?);
    }
    let origin = &old.node(layers[0].product).origin;
    let Some(results) = rw.with_origin(origin, |rw| Joiner { rw, gated }.layers(left, &weights, &biases)) else {
        return Ok(false);
    };
    for (layer, result) in layers.iter().zip(results) {
        // Only the sum took the product, so nothing sees that the two are now one.
        rw.replace(layer.product, result);
        rw.replace(layer.result(), result);
    }
    Ok(true)
}

/// Joins layers side by side, or with their columns alternating if `gated`: then the backend can apply the gate to a
/// pair while it is still in registers.
struct Joiner<'r, 'a> {
    rw: &'r mut Rewriter<'a>,
    gated: bool,
}

impl Joiner<'_, '_> {
    fn join(&mut self, parts: &[Value], axis: usize) -> Option<Value> {
        if self.gated { self.rw.interleave(parts, axis) } else { self.rw.concat(parts, axis) }
    }

    fn layers(&mut self, left: Value, weights: &[Value], biases: &[Option<Value>]) -> Option<Vec<Value>> {
        let widths: Vec<Dim> = weights.iter().map(|&weight| self.rw.shape(weight)[1].clone()).collect();
        let weight = self.weights(weights, &widths)?;
        let mut merged = self.rw.add(Op::MatMul, &[left, weight])?;
        if biases.iter().any(Option::is_some) {
            let none = self.rw.scalar(self.rw.dtype(left), -0.0)?;
            let row = |(bias, width): (&Option<Value>, &Dim)| {
                self.rw.expand(bias.unwrap_or(none), std::slice::from_ref(width))
            };
            let rows = biases.iter().zip(&widths).map(row).collect::<Option<Vec<_>>>()?;
            let bias = self.join(&rows, 0)?;
            merged = self.rw.binary(Binary::Add, merged, bias)?;
        }
        let mut next = Dim::default();
        let columns = |width: Dim| {
            let (start, (step, advance)) = (next.clone(), if self.gated { (2, 1.into()) } else { (1, width.clone()) });
            next = &next + &advance;
            self.rw.slice(merged, 1, [start, step.into(), width])
        };
        widths.into_iter().map(columns).collect()
    }

    /// Joins weights in the layout in which they are stored, so that rows are copied whole.
    fn weights(&mut self, weights: &[Value], widths: &[Dim]) -> Option<Value> {
        let Some(packed) = weights.iter().map(|&weight| packing(self.rw, weight)).collect::<Option<Vec<_>>>() else {
            let stored = weights.iter().map(|&weight| self.rw.under(weight, |op| matches!(op, Op::Permute(_))));
            return match stored.collect::<Option<Vec<_>>>() {
                Some(stored) => self.join(&stored, 0).and_then(|joined| self.rw.transpose(joined)),
                None => self.join(weights, 1),
            };
        };
        let Packing { axis, block, .. } = packed[0].0;
        let [q, scale, zero] = [0, 1, 2].map(|which| {
            let parts: Vec<Value> = packed.iter().map(|(_, parts)| parts[which]).collect();
            if which > 0 && parts.iter().all(|&part| part == parts[0] && self.rw.shape(part)[axis].is(1)) {
                return Some(parts[0]);
            }
            let depth = parts.iter().map(|&part| self.rw.shape(part)[1 - axis].clone()).max_by_key(Dim::as_const)?;
            let whole =
                |(&part, width)| self.rw.expand(part, &with_extent(&[depth.clone(), depth.clone()], axis, width));
            let parts = parts.iter().zip(widths).map(whole).collect::<Option<Vec<_>>>()?;
            self.join(&parts, axis)
        });
        let block = if axis == 0 { vec![1, block] } else { vec![block, 1] };
        let joined = self.rw.add(Op::Dequantize { block }, &[q?, scale?, zero?])?;
        if axis == 0 { self.rw.transpose(joined) } else { Some(joined) }
    }
}
