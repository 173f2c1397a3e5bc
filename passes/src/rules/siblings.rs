//! Merges linear layers that read the same rows, such as the query, key and value projections, into one wider layer.
//! A gate and its input get alternating columns, so that the backend can gate a pair while it is still in registers.

use std::collections::BTreeMap;

use latite_ir::{Binary, Dim, Flow, Graph, Op, Value};

use super::join::{Joiner, Packing, columns, packing};
use crate::Error;
use crate::rewrite::{Rewriter, is_constant_given, operands_of};

/// How many nodes are searched from a layer for the place where it meets its sibling.
const MAX_REACH: usize = 24;

/// A linear layer in the old graph.
struct Layer {
    product: Value,
    left: Value,
    weight: Value,
    packing: Option<Packing>,
    /// The sum, and the bias in it.
    biased: Option<(Value, Value)>,
}

impl Layer {
    fn result(&self) -> Value {
        self.biased.map_or(self.product, |(sum, _)| sum)
    }

    /// The input, the weight and the bias in the new graph.
    fn copy(&self, rw: &mut Rewriter) -> Result<(Value, Value, Option<Value>), Error> {
        Ok((rw.copy(self.left)?, rw.copy(self.weight)?, self.biased.map(|(_, bias)| rw.copy(bias)).transpose()?))
    }
}

/// The old graph, and who uses each of its values.
struct Uses<'g> {
    graph: &'g Graph,
    users: Vec<Vec<Value>>,
    is_result: Vec<bool>,
}

/// Merges the siblings of `old`, which `rw` is rewriting and has not begun to copy.
pub fn merge(rw: &mut Rewriter, old: &Graph) -> Result<(), Error> {
    let mut uses = Uses { graph: old, users: old.users(), is_result: vec![false; old.nodes.len()] };
    old.results().for_each(|result| uses.is_result[result.index()] = true);
    let mut groups: BTreeMap<_, Vec<Layer>> = BTreeMap::new();
    let flow = Flow::of(old);
    for layer in uses.layers() {
        let key = (layer.left, layer.packing, code_bits(old, layer.weight), flow.need(layer.product));
        groups.entry(key).or_default().push(layer);
    }
    let by_first: BTreeMap<Value, _> = groups.into_values().map(|layers| (layers[0].product, layers)).collect();
    for value in old.values() {
        match by_first.get(&value).map(Vec::as_slice) {
            Some([layer]) => interleave_halves(rw, &uses, layer)?,
            Some(layers) => merge_group(rw, &uses, layers)?,
            None => {}
        }
        rw.copy(value)?;
    }
    Ok(())
}

/// Joined codes are all stored as wide as the widest, so only those of one width are joined. None counts as under 4.
fn code_bits(graph: &Graph, weight: Value) -> Option<u32> {
    let codes = graph.constant_of(packing(graph, weight)?.1[0]).filter(|codes| codes.dtype().size() == 1)?;
    Some(latite_cpu::code_bits(codes).max(4))
}

fn merge_group(rw: &mut Rewriter, uses: &Uses, layers: &[Layer]) -> Result<(), Error> {
    let gated = matches!(layers, [a, b] if uses.meet(a.result(), b.result()));
    let copies = layers.iter().map(|layer| layer.copy(rw)).collect::<Result<Vec<_>, _>>()?;
    let parts: Vec<_> = copies.iter().map(|&(_, weight, bias)| (weight, bias)).collect();
    let origin = &uses.graph.node(layers[0].product).origin;
    if let Some(results) = rw.with_origin(origin, |rw| Joiner { rw, gated }.layers(copies[0].0, &parts)) {
        rw.record(if gated { "interleave-gated-linears" } else { "merge-sibling-linears" });
        for (layer, result) in layers.iter().zip(results) {
            // Only the sum took the product, so nothing sees that the two are now one.
            rw.replace(layer.product, result);
            rw.replace(layer.result(), result);
        }
    }
    Ok(())
}

/// A model may hold its gate and its input as the two halves of one layer.
fn interleave_halves(rw: &mut Rewriter, uses: &Uses, layer: &Layer) -> Result<(), Error> {
    let Some(halves) = uses.halves(layer.result()).filter(|&[a, b]| uses.meet(a, b)) else { return Ok(()) };
    let ((left, weight, bias), old) = (layer.copy(rw)?, uses.graph);
    let width = old.shape(layer.product)[1].floor_div(&2.into());
    let results = rw.with_origin(&old.node(layer.product).origin, |rw| {
        let [first, second] = [0.into(), width.clone()].map(|start: Dim| {
            let run = [start, 1.into(), width.clone()];
            let bias = match bias {
                Some(bias) if !rw.ty(bias).elements().is(1) => Some(rw.slice(bias, 0, run.clone())?),
                shared => shared,
            };
            Some((columns(rw, weight, &run)?, bias))
        });
        let results = Joiner { rw, gated: true }.layers(left, &[first?, second?])?;
        results.into_iter().map(|result| rw.reshape(result, old.shape(halves[0]))).collect::<Option<Vec<_>>>()
    });
    if let Some(results) = results {
        rw.record("interleave-gated-linears");
        halves.into_iter().zip(results).for_each(|(half, result)| rw.replace(half, result));
    }
    Ok(())
}

impl Uses<'_> {
    /// The nodes that take a value that does not leave the graph.
    fn of(&self, value: Value) -> &[Value] {
        if self.is_result[value.index()] { &[] } else { &self.users[value.index()] }
    }

    /// The layers that may merge, in order. An embedding table must not be copied, nor a quantized weight unpacked.
    fn layers(&self) -> Vec<Layer> {
        let graph = self.graph;
        let (mut constant, mut embeds, mut packed) = (Vec::new(), Vec::new(), Vec::new());
        for (node, users) in graph.nodes.iter().zip(&self.users) {
            let inherits = |marks: &[bool]| node.inputs.iter().any(|input| marks[input.index()]);
            let is_gathered = users.iter().any(|&user| matches!(graph.op(user), Op::Gather { .. }));
            constant.push(is_constant_given(node, |input| constant[input.index()]));
            embeds.push(is_gathered && node.ty.rank() == 2 || inherits(&embeds));
            packed.push(matches!(node.op, Op::Dequantize { .. }) || inherits(&packed));
        }
        let bias_of = |product: Value| {
            let &[sum] = self.of(product) else { return None };
            let [_, bias] = operands_of(graph.node(sum), &Op::Binary(Binary::Add))?;
            let is_row = constant[bias.index()] && graph.rank(bias) <= 1 && graph.ty(sum) == graph.ty(product);
            is_row.then_some((sum, bias))
        };
        let layer = |product: Value| {
            let [left, weight] = operands_of(graph.node(product), &Op::MatMul).filter(|_| graph.rank(product) == 2)?;
            let packing = packing(graph, weight).map(|(packing, _)| packing);
            let is_free = !embeds[weight.index()] && packed[weight.index()] == packing.is_some();
            let is_linear = constant[weight.index()] && !constant[left.index()];
            (is_linear && is_free).then(|| Layer { product, left, weight, packing, biased: bias_of(product) })
        };
        graph.values().filter_map(layer).collect()
    }

    /// The two slices that are all that is used of a layer's result, if they are its halves.
    fn halves(&self, result: Value) -> Option<[Value; 2]> {
        let (graph, width) = (self.graph, &self.graph.shape(result)[1]);
        let whole = match *self.of(result) {
            [user] if matches!(graph.op(user), Op::Reshape(shape) if shape.last() == Some(width)) => user,
            _ => result,
        };
        let (len, users) = (width.floor_div(&2.into()), self.of(whole));
        let find = |start: Dim| {
            let half = Op::Slice { axis: graph.rank(whole) - 1, start, step: 1.into(), len: len.clone() };
            users.iter().copied().find(|&user| *graph.op(user) == half)
        };
        (users.len() == 2 && &len * 2 == *width).then_some([find(0.into())?, find(len.clone())?])
    }

    /// Whether two values of one type end in one tensor through elementwise ops alone, as in `silu(gate) * up`.
    fn meet(&self, a: Value, b: Value) -> bool {
        let (graph, elements) = (self.graph, self.graph.ty(a).elements());
        let keeps_places = |user: &&Value| {
            let node = graph.node(**user);
            (node.op.is_elementwise() || matches!(node.op, Op::Reshape(_))) && node.ty.elements() == elements
        };
        let [from_a, from_b] = [a, b].map(|start| {
            let (mut found, mut next) = (vec![start], 0);
            while let Some(&value) = found.get(next).filter(|_| found.len() < MAX_REACH) {
                found.extend(self.users[value.index()].iter().take(MAX_REACH).filter(keeps_places));
                next += 1;
            }
            found
        });
        graph.ty(a) == graph.ty(b) && from_a.iter().any(|value| from_b.contains(value))
    }
}
