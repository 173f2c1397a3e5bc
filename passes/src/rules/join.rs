//! Joins and splits the weights of linear layers. They keep the layout in which they are stored, so that rows are
//! copied whole, and quantized ones stay packed.

use latite_ir::{Binary, DType, Dim, Graph, Op, Value};

use crate::rewrite::{Rewriter, operands_of, with_extent};

/// Quantized weights can be joined if they agree in this.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Packing {
    /// The axis of the packed values that holds the layer's outputs.
    axis: usize,
    block: usize,
    dtypes: [DType; 3],
}

impl Packing {
    /// The weight that these values, scales and zeros stand for.
    fn weight(self, rw: &mut Rewriter, [q, scale, zero]: [Option<Value>; 3]) -> Option<Value> {
        let block = if self.axis == 0 { vec![1, self.block] } else { vec![self.block, 1] };
        let stored = rw.add(Op::Dequantize { block }, &[q?, scale?, zero?])?;
        if self.axis == 0 { rw.transpose(stored) } else { Some(stored) }
    }
}

fn untransposed(graph: &Graph, weight: Value) -> Option<Value> {
    matches!(graph.op(weight), Op::Permute(_)).then(|| graph.node(weight).inputs[0])
}

/// How a weight is quantized, and its values, scales and zeros.
pub fn packing(graph: &Graph, weight: Value) -> Option<(Packing, [Value; 3])> {
    let (stored, axis) = untransposed(graph, weight).map_or((weight, 1), |stored| (stored, 0));
    let op @ Op::Dequantize { block } = graph.op(stored) else { return None };
    let parts: [Value; 3] = operands_of(graph.node(stored), op)?;
    let packing = Packing { axis, block: block[1 - axis], dtypes: parts.map(|part| graph.dtype(part)) };
    let has_own_tables = block[axis] == 1 || parts[1..].iter().all(|&table| graph.shape(table)[axis].is(1));
    has_own_tables.then_some((packing, parts))
}

/// A slice of a layer's outputs.
pub fn columns(rw: &mut Rewriter, weight: Value, run: &[Dim; 3]) -> Option<Value> {
    if let Some((packing @ Packing { axis, .. }, parts)) = packing(rw, weight) {
        let parts = parts.map(|x| if rw.shape(x)[axis].is(1) { Some(x) } else { rw.slice(x, axis, run.clone()) });
        return packing.weight(rw, parts);
    }
    match untransposed(rw, weight) {
        Some(stored) => rw.slice(stored, 0, run.clone()).and_then(|rows| rw.transpose(rows)),
        None => rw.slice(weight, 1, run.clone()),
    }
}

/// Joins layers side by side, or with their columns alternating if `gated`.
pub struct Joiner<'r, 'a> {
    pub rw: &'r mut Rewriter<'a>,
    pub gated: bool,
}

impl Joiner<'_, '_> {
    /// Takes each layer's weight and bias, and gives each one's result.
    pub fn layers(&mut self, left: Value, layers: &[(Value, Option<Value>)]) -> Option<Vec<Value>> {
        let (weights, biases): (Vec<_>, Vec<_>) = layers.iter().copied().unzip();
        let widths: Vec<Dim> = weights.iter().map(|&weight| self.rw.shape(weight)[1].clone()).collect();
        let weight = self.weights(&weights, &widths)?;
        let mut merged = self.rw.add(Op::MatMul, &[left, weight])?;
        if biases.iter().any(Option::is_some) {
            let none = self.rw.scalar(self.rw.dtype(left), -0.0)?;
            let row = |(bias, width): (&Option<Value>, _)| self.rw.expand(bias.unwrap_or(none), width);
            let rows = biases.iter().zip(widths.chunks(1)).map(row).collect::<Option<Vec<_>>>()?;
            let bias = self.join(&rows, 0)?;
            merged = self.rw.binary(Binary::Add, merged, bias)?;
        }
        let mut next = Dim::default();
        let own_columns = |width: Dim| {
            let (step, advance) = if self.gated { (2, 1.into()) } else { (1, width.clone()) };
            let following = &next + &advance;
            self.rw.slice(merged, 1, [std::mem::replace(&mut next, following), step.into(), width])
        };
        widths.into_iter().map(own_columns).collect()
    }

    fn join(&mut self, parts: &[Value], axis: usize) -> Option<Value> {
        if self.gated { self.rw.interleave(parts, axis) } else { self.rw.concat(parts, axis) }
    }

    fn weights(&mut self, weights: &[Value], widths: &[Dim]) -> Option<Value> {
        if let Some(packed) = weights.iter().map(|&weight| packing(self.rw, weight)).collect::<Option<Vec<_>>>() {
            let packing = packed[0].0;
            let parts = [0, 1, 2].map(|which| {
                let parts: Vec<Value> = packed.iter().map(|(_, parts)| parts[which]).collect();
                let is_shared = |&table: &Value| table == parts[0] && self.rw.shape(table)[packing.axis].is(1);
                if which > 0 && parts.iter().all(is_shared) {
                    Some(parts[0])
                } else {
                    self.tables(&parts, widths, packing.axis)
                }
            });
            return packing.weight(self.rw, parts);
        }
        match weights.iter().map(|&weight| untransposed(self.rw, weight)).collect::<Option<Vec<_>>>() {
            Some(stored) => self.join(&stored, 0).and_then(|joined| self.rw.transpose(joined)),
            None => self.join(weights, 1),
        }
    }

    /// Joins matrices of which some may be broadcast.
    fn tables(&mut self, parts: &[Value], widths: &[Dim], axis: usize) -> Option<Value> {
        let deepest = parts.iter().map(|&part| self.rw.dims(part)).max_by_key(|shape| shape[1 - axis].as_const())?;
        let whole = |(&part, width)| self.rw.expand(part, &with_extent(&deepest, axis, width));
        let parts = parts.iter().zip(widths).map(whole).collect::<Option<Vec<_>>>()?;
        self.join(&parts, axis)
    }
}
