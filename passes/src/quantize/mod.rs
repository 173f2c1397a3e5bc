//! Quantizes the weights of a float model's linear layers and embeddings.

mod activations;
mod choice;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use latite_cpu::{Moments, Quantized};
use latite_ir::{DType, Graph, Op, Origin, Tensor, Value};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use crate::Error;
use crate::rewrite::{Rewriter, is_constant_given};
use choice::Use;

/// How a layer is quantized.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scheme {
    /// With 8, a row has one scale. With fewer, each group along it has one.
    pub bits: u32,
    /// A linear layer's input goes to eight bits, with a scale and a zero for each token.
    pub rounds_inputs: bool,
}

/// What quantizing one weight did.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct QuantizedLayer {
    /// The module of the first node that takes the weight, or else that node's name.
    pub name: String,
    /// Outputs or vocabulary, then inputs or width.
    pub shape: [usize; 2],
    /// For each weight, without its share of a scale.
    pub bits: u32,
    pub bytes_before: u64,
    /// The packed values and their scales.
    pub bytes_after: u64,
    /// The Euclidean norm of the weight's error, over that of the weight.
    pub relative_error: f64,
}

/// What the quantizer asks of its caller.
pub trait Guide {
    /// The scheme that the user gave this layer, which then gets no more bits than that.
    fn scheme_for(&self, _layer: &Origin) -> Option<Scheme> {
        None
    }

    /// Runs the graph on the sample inputs, if there are any, and shows `observer` each node's result.
    fn run_samples(&self, _graph: &Graph, _observer: &mut dyn FnMut(Value, &Tensor)) -> Result<(), String> {
        Ok(())
    }

    /// Both are counts of weights.
    fn progress(&self, _done: u64, _total: u64) {}
}

impl Guide for () {}

/// Quantizes the methods of one program. A weight that several have gets the same codes, and so is stored once.
pub struct Quantizer {
    scheme: Scheme,
    group_size: usize,
    /// By a weight's digest, dtype, shape and bits.
    known: HashMap<(u128, DType, [usize; 2], u32), Option<Quantized>>,
}

impl Quantizer {
    pub fn new(scheme: Scheme, group_size: usize) -> Self {
        Self { scheme, group_size, known: HashMap::new() }
    }

    /// Quantizes `old`, whose linear layers are in their canonical form, into `rw`.
    pub(crate) fn run(
        &mut self,
        rw: &mut Rewriter,
        old: &Graph,
        guide: &dyn Guide,
    ) -> Result<Vec<QuantizedLayer>, Error> {
        let mut constants: Vec<Option<Value>> = Vec::new();
        for (value, node) in old.values().zip(&old.nodes) {
            let is_constant = is_constant_given(node, |input| constants[input.index()].is_some());
            constants.push(is_constant.then(|| rw.copy(value)).transpose()?);
        }
        let uses = choice::uses(rw, old, &constants);
        let chosen = |it: &Use| guide.scheme_for(&old.node(it.node).origin);
        let mut by_weight: BTreeMap<Value, Vec<&Use>> = BTreeMap::new();
        uses.iter().for_each(|it| by_weight.entry(it.rows).or_default().push(it));
        let with_bits = |uses: Vec<_>| {
            let given = uses.iter().copied().filter_map(chosen).map(|scheme| scheme.bits).max();
            (given.or(uses.iter().map(|it| it.bits(self.scheme)).max()).unwrap_or(self.scheme.bits), uses)
        };
        let mut weights: Vec<(u32, Vec<&Use>)> = by_weight.into_values().map(with_bits).collect();
        weights.sort_by_key(|(_, uses)| uses[0].node);
        let moments = measure(old, &weights, guide)?;

        let size = |it: &Use| (it.shape[0] * it.shape[1]) as u64;
        let (mut done, total) = (0, weights.iter().map(|(_, uses)| size(uses[0])).sum());
        let (mut layers, mut replaced) = (Vec::new(), HashMap::new());
        for (bits, uses) in &weights {
            guide.progress(done, total);
            done += size(uses[0]);
            let (origin, moments) =
                (&old.node(uses[0].node).origin, sole_input(*bits, uses).and_then(|x| moments.get(&x)));
            let Some((weight, layer)) = rw.with_origin(origin, |rw| self.weight(rw, uses[0], origin, *bits, moments))
            else {
                continue;
            };
            replaced.extend(uses.iter().map(|&it| (it.node, (weight, chosen(it).unwrap_or(self.scheme)))));
            layers.push((weight, layer));
        }
        for (value, node) in old.values().zip(&old.nodes) {
            if let Some(&(weight, scheme)) = replaced.get(&value) {
                let other = rw.copy(node.inputs[usize::from(node.op != Op::MatMul)])?;
                if let Some(new) = rw.with_origin(&node.origin, |rw| apply(rw, &node.op, weight, other, scheme)) {
                    rw.replace(value, new);
                }
            }
            rw.copy(value)?;
        }
        // Equal weights have become one.
        let mut seen = std::collections::HashSet::new();
        Ok(layers.into_iter().filter(|(weight, _)| seen.insert(*weight)).map(|(_, layer)| layer).collect())
    }

    fn weight(
        &mut self,
        rw: &mut Rewriter,
        &Use { node, rows, shape, .. }: &Use,
        origin: &Origin,
        bits: u32,
        moments: Option<&Moments>,
    ) -> Option<(Value, QuantizedLayer)> {
        let group = if bits < 8 { self.group_size.min(shape[1]) } else { shape[1] };
        let weight = latite_cpu::evaluate_value(rw, rows).ok()?;
        let packed = match self.known.entry((xxh3_128(weight.bytes()), weight.dtype(), shape, bits)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(latite_cpu::quantize(&weight, bits, group, moments).ok()?).clone(),
        }?;
        let name = [&origin.module, &origin.name].into_iter().find(|name| !name.is_empty());
        let layer = QuantizedLayer {
            name: name.map_or_else(|| format!("%{}", node.index()), String::clone),
            shape,
            bits,
            bytes_before: weight.bytes().len() as u64,
            bytes_after: packed.stored_bytes,
            relative_error: packed.relative_error,
        };
        let operands = [rw.constant(packed.values)?, rw.constant(packed.scales)?, rw.constant(packed.zeros)?];
        Some((rw.add(Op::Dequantize { block: vec![1, group] }, &operands)?, layer))
    }
}

/// The lookup or the linear layer again, on its quantized weight.
fn apply(rw: &mut Rewriter, op: &Op, weight: Value, other: Value, scheme: Scheme) -> Option<Value> {
    if *op != Op::MatMul {
        return rw.add(op.clone(), &[weight, other]);
    }
    let x = if scheme.rounds_inputs { activations::per_token(rw, other)? } else { other };
    let weight = rw.transpose(weight)?;
    rw.add(Op::MatMul, &[x, weight])
}

/// The input to fit a weight to. Codes that suit one use would be worse for another, and eight bits need no help.
fn sole_input(bits: u32, uses: &[&Use]) -> Option<Value> {
    uses[0].input.filter(|_| uses.len() == 1 && bits < 8)
}

/// The moments of the inputs to which weights are fitted. With no samples there are none.
fn measure(graph: &Graph, weights: &[(u32, Vec<&Use>)], guide: &dyn Guide) -> Result<HashMap<Value, Moments>, Error> {
    let widths: HashMap<Value, usize> =
        weights.iter().filter_map(|(bits, uses)| Some((sole_input(*bits, uses)?, uses[0].shape[1]))).collect();
    let (mut moments, mut outcome) = (HashMap::new(), Ok(()));
    let mut observer = |value: Value, rows: &Tensor| {
        if let (Some(&width), Ok(())) = (widths.get(&value), &outcome) {
            outcome = moments.entry(value).or_insert_with(|| Moments::new(width)).add(rows);
        }
    };
    if !widths.is_empty() {
        guide.run_samples(graph, &mut observer).map_err(Error::Samples)?;
    }
    outcome.map(|()| moments).map_err(|error| Error::Samples(error.to_string()))
}
