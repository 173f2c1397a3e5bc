//! Quantizes the weights of a float model's linear layers and embeddings.

use std::collections::HashMap;

use latite_ir::{Binary, Combine, DType, Graph, Op, Tensor, Unary, Value};
use serde::Serialize;

use crate::Error;
use crate::rewrite::Rewriter;

/// A weight with shorter rows would save little, and its scales would cost about as much.
const MIN_ROW: usize = 16;

/// How weights are quantized. All are symmetric.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantization {
    /// Four bits, with a scale for each group along a row.
    Q4 { group_size: usize },
    /// The same, and a linear layer's input goes to eight bits with a scale and a zero for each token.
    Dq8Q4 { group_size: usize },
    /// Eight bits, with a scale for each row.
    Q8,
}

/// What quantizing one weight did.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct QuantizedLayer {
    /// The module of the first node that takes the weight, or else that node's name.
    pub name: String,
    /// Outputs or vocabulary, then inputs or width.
    pub shape: [usize; 2],
    pub bytes_before: u64,
    /// The packed values and their scales.
    pub bytes_after: u64,
    /// The Euclidean norm of the weight's error, over that of the weight.
    pub relative_error: f64,
}

/// Quantizes `old`, whose linear layers are in their canonical form, into `rw`.
pub(crate) fn quantize(rw: &mut Rewriter, old: &Graph, scheme: Quantization) -> Result<Vec<QuantizedLayer>, Error> {
    let is_table = position_tables(old);
    let mut quantizer = Quantizer { scheme, done: HashMap::new(), layers: Vec::new() };
    for value in old.values() {
        let node = old.node(value);
        let name = [&node.origin.module, &node.origin.name].into_iter().find(|name| !name.is_empty());
        let name = name.map_or_else(|| format!("%{}", value.index()), String::clone);
        let inputs = node.inputs.iter().map(|&input| rw.copy(input)).collect::<Result<Vec<_>, _>>()?;
        let replacement = rw.with_origin(&node.origin, |rw| match (&node.op, &inputs[..]) {
            (Op::MatMul, &[x, weight]) if rw.rank(x) == 2 && !rw.is_constant(x) && is_weight(rw, weight) => {
                let rows = rw.transpose(weight)?;
                let rows = quantizer.weight(rw, rows, name)?;
                let x = if matches!(scheme, Quantization::Dq8Q4 { .. }) { per_token(rw, x)? } else { x };
                let weight = rw.transpose(rows)?;
                rw.add(Op::MatMul, &[x, weight])
            }
            (Op::Gather { axis: 0, .. }, &[table, ids]) if is_weight(rw, table) && !rw.is_constant(ids) => {
                let table = quantizer.weight(rw, Some(table).filter(|_| !is_table[value.index()])?, name)?;
                rw.add(node.op.clone(), &[table, ids])
            }
            _ => None,
        });
        match replacement {
            Some(replacement) => rw.replace(value, replacement),
            None => drop(rw.copy(value)?),
        }
    }
    Ok(quantizer.layers)
}

fn is_weight(rw: &Rewriter, value: Value) -> bool {
    let (facts, dtype) = (rw.facts(value), rw.dtype(value));
    facts.constant
        && !facts.packed
        && !facts.from_indices
        && rw.rank(value) == 2
        && dtype.is_float()
        && dtype.size() <= 4
}

/// Marks what ends as a rotary embedding's angles or an attention's mask. Those are looked up, but not learned.
fn position_tables(graph: &Graph) -> Vec<bool> {
    let mut marked = vec![false; graph.nodes.len()];
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        let passes_on = node.op.is_view() || node.op.is_elementwise() || matches!(node.op, Op::Concat { .. });
        let tables = match node.op {
            Op::Rotary { .. } => &node.inputs[1..],
            Op::Attention { .. } => &node.inputs[3..],
            _ if passes_on && marked[index] => &node.inputs[..],
            _ => &[],
        };
        tables.iter().for_each(|table| marked[table.index()] = true);
    }
    marked
}

struct Quantizer {
    scheme: Quantization,
    /// Each weight's replacement, and each replacement's own, so that a tied table is quantized and counted once.
    done: HashMap<Value, Value>,
    layers: Vec<QuantizedLayer>,
}

impl Quantizer {
    fn weight(&mut self, rw: &mut Rewriter, rows: Value, name: String) -> Option<Value> {
        if let Some(&done) = self.done.get(&rows) {
            return Some(done);
        }
        let shape = <[usize; 2]>::try_from(rw.ty(rows).fixed_shape()?).ok().filter(|&[_, width]| width >= MIN_ROW)?;
        let (bits, group) = match self.scheme {
            Quantization::Q4 { group_size } | Quantization::Dq8Q4 { group_size } => (4, group_size.clamp(1, shape[1])),
            Quantization::Q8 => (8, shape[1]),
        };
        let weight = latite_cpu::evaluate_value(rw, rows).ok()?;
        let packed =
            latite_cpu::quantize(&weight, bits, group).ok().filter(|packed| packed.relative_error.is_finite())?;
        let layer = QuantizedLayer {
            name,
            shape,
            bytes_before: weight.bytes().len() as u64,
            bytes_after: (weight.len() as u64 * u64::from(bits)).div_ceil(8) + packed.scales.bytes().len() as u64,
            relative_error: packed.relative_error,
        };
        let zero = Tensor::new(DType::I8, [1, 1], vec![0]).ok()?;
        let operands = [rw.constant(packed.values)?, rw.constant(packed.scales)?, rw.constant(zero)?];
        let replacement = rw.add(Op::Dequantize { block: vec![1, group] }, &operands)?;
        if self.done.insert(replacement, replacement).is_none() {
            self.layers.push(layer);
        }
        self.done.insert(rows, replacement);
        Some(replacement)
    }
}

/// Rounds each row of `x` to eight bits over its own range, as torchao's dynamic quantization does.
fn per_token(rw: &mut Rewriter, x: Value) -> Option<Value> {
    let (dtype, width) = (rw.dtype(x), rw.shape(x)[1].as_usize()?);
    let x = rw.cast(x, DType::F32)?;
    let [low, high] = [(Combine::Min, Binary::Min), (Combine::Max, Binary::Max)].map(|(combine, op)| {
        let extreme = rw.add(Op::Reduce { combine, axes: vec![1] }, &[x])?;
        rw.scalar_op(op, extreme, 0)
    });
    let range = rw.binary(Binary::Sub, high?, low?)?;
    let scale = rw.scalar_op(Binary::Div, range, 255)?;
    let scale = rw.scalar_op(Binary::Max, scale, f32::EPSILON)?;
    let (one, least) = (rw.scalar(DType::F32, 1)?, rw.scalar(DType::F32, i8::MIN)?);

    let lowest = rw.binary(Binary::Div, low?, scale)?;
    let lowest = rw.unary(Unary::Round, lowest)?;
    let zero = rw.binary(Binary::Sub, least, lowest)?;
    let zero = clamp_to_byte(rw, zero)?;

    let inverse = rw.binary(Binary::Div, one, scale)?;
    let levels = rw.binary(Binary::Mul, x, inverse)?;
    let levels = rw.unary(Unary::Round, levels)?;
    let levels = rw.binary(Binary::Add, levels, zero)?;
    let levels = clamp_to_byte(rw, levels)?;
    let operands = [rw.cast(levels, DType::I8)?, scale, rw.cast(zero, DType::I8)?];
    let restored = rw.add(Op::Dequantize { block: vec![1, width] }, &operands)?;
    rw.cast(restored, dtype)
}

fn clamp_to_byte(rw: &mut Rewriter, x: Value) -> Option<Value> {
    let x = rw.scalar_op(Binary::Max, x, i8::MIN)?;
    rw.scalar_op(Binary::Min, x, i8::MAX)
}
