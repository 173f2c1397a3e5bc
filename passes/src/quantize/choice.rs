//! Finds the weights to quantize, and gives more bits to those whose errors cost the most.

use std::collections::HashSet;

use latite_ir::{Graph, Op, Value};

use super::Scheme;
use crate::rewrite::Rewriter;

/// A weight with shorter rows would save little, and its scales would cost about as much.
const MIN_ROW: usize = 16;

/// A node of the old graph that takes a weight.
pub struct Use {
    pub node: Value,
    /// The weight in the new graph: outputs or vocabulary, then inputs or width.
    pub rows: Value,
    pub shape: [usize; 2],
    /// What a linear layer multiplies, in the old graph. A lookup has none.
    pub input: Option<Value>,
    /// Whether it is a lookup, an output layer of a table's shape, or a projection that attention reads.
    pub is_sensitive: bool,
}

impl Use {
    /// The bits of its weight, where the whole model takes `scheme`.
    pub fn bits(&self, scheme: Scheme) -> u32 {
        match scheme.bits {
            ..6 if self.is_sensitive => 6,
            _ if self.is_sensitive => 8,
            bits => bits,
        }
    }
}

/// `copies` has the new value of each old one that is constant.
pub fn uses(rw: &mut Rewriter, old: &Graph, copies: &[Option<Value>]) -> Vec<Use> {
    let is_position_table = leading_to(old, is_arranging, |op| match op {
        Op::Rotary { .. } => 1..3,
        op if op.is_attention() => 3..usize::MAX,
        _ => 0..0,
    });
    let is_attended = leading_to(old, is_between_projection_and_attention, |op| match op {
        op if op.is_attention() => 0..3,
        _ => 0..0,
    });
    let mut uses = Vec::new();
    for (value, node) in old.values().zip(&old.nodes) {
        let weight = |rw: &Rewriter, old: Value| copies[old.index()].filter(|&weight| is_weight(rw, weight));
        let (rows, input) = match (&node.op, &node.inputs[..]) {
            _ if copies[value.index()].is_some() => continue,
            (Op::MatMul, &[x, matrix]) if old.rank(x) == 2 => {
                (weight(rw, matrix).and_then(|it| rw.with_origin(&node.origin, |rw| rw.transpose(it))), Some(x))
            }
            // Angles and masks are looked up, but not learned.
            (Op::Gather { axis: 0, .. }, &[table, _]) if !is_position_table[value.index()] => (weight(rw, table), None),
            _ => continue,
        };
        let shape = rows.and_then(|rows| <[usize; 2]>::try_from(rw.ty(rows).fixed_shape()?).ok());
        if let (Some(rows), Some(shape)) = (rows, shape.filter(|shape| shape[1] >= MIN_ROW)) {
            uses.push(Use { node: value, rows, shape, input, is_sensitive: is_attended[value.index()] });
        }
    }
    let tables: HashSet<_> = uses.iter().filter(|it| it.input.is_none()).map(|it| it.shape).collect();
    uses.iter_mut().for_each(|it| it.is_sensitive |= tables.contains(&it.shape));
    uses
}

fn is_weight(rw: &Rewriter, value: Value) -> bool {
    let (facts, dtype) = (rw.facts(value), rw.dtype(value));
    !facts.packed && !facts.from_indices && rw.rank(value) == 2 && dtype.is_float() && dtype.size() <= 4
}

fn is_arranging(op: &Op) -> bool {
    op.is_view() || op.is_elementwise() || matches!(op, Op::Concat { .. })
}

fn is_between_projection_and_attention(op: &Op) -> bool {
    is_arranging(op) || matches!(op, Op::Rotary { .. } | Op::Scatter { .. } | Op::Norm { .. } | Op::Dequantize { .. })
}

/// Marks the values that become one of the `operands` of some op, by way of ops that `pass_on` alone.
fn leading_to(graph: &Graph, pass_on: fn(&Op) -> bool, operands: fn(&Op) -> std::ops::Range<usize>) -> Vec<bool> {
    let mut marked = vec![false; graph.nodes.len()];
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        let (is_passing, wanted) = (marked[index] && pass_on(&node.op), operands(&node.op));
        for (at, input) in node.inputs.iter().enumerate() {
            marked[input.index()] |= is_passing || wanted.contains(&at);
        }
    }
    marked
}
