//! LSTM, GRU and plain recurrent layers, and their single cells.

use latite_ir::{Builder, Cell, Result, Value};

use super::activation::training_mode;
use super::args::invalid;
use super::{Args, Row, many};
use crate::compose::index::{pick, stack};
use crate::compose::recurrent::Layer;

pub(super) const OPS: &[Row] = &[
    many("lstm", |b, a| layers(b, a, Cell::Lstm)).autocasts(),
    many("gru", |b, a| layers(b, a, Cell::Gru)).autocasts(),
    many("rnn_tanh", |b, a| layers(b, a, Cell::Tanh)).autocasts(),
    many("rnn_relu", |b, a| layers(b, a, Cell::Relu)).autocasts(),
    many("lstm_cell", |b, a| step(b, a, Cell::Lstm)).autocasts(),
    many("gru_cell", |b, a| step(b, a, Cell::Gru)).autocasts(),
    many("rnn_tanh_cell", |b, a| step(b, a, Cell::Tanh)).autocasts(),
    many("rnn_relu_cell", |b, a| step(b, a, Cell::Relu)).autocasts(),
];

/// The last layer's sequence, then each carried tensor's final values for all layers and directions.
fn layers(b: &mut Builder, a: &Args, cell: Cell) -> Result<Vec<Value>> {
    if a.has("batch_sizes") {
        return Err(invalid("data", "packed sequences are not supported; pass the padded batch"));
    }
    if a.flag("train", false)? && a.float_or("dropout", 0.0)? > 0.0 {
        return Err(training_mode("train"));
    }
    let (initial, parameters) = (a.tensors("hx")?, a.tensors("params")?);
    let (directions, has_biases) = (1 + usize::from(a.flag("bidirectional", false)?), a.flag("has_biases", true)?);
    let (each, needed) = (parameters.len() / (a.count("num_layers")? * directions), if has_biases { 4 } else { 2 });
    if each < needed || initial.len() != cell.carried() {
        return Err(invalid("params", "do not make these layers"));
    }
    let steps_axis = usize::from(a.flag("batch_first", false)?);
    let mut x = b.transpose(a.input()?, 0, steps_axis)?;
    let mut finals = vec![Vec::new(); initial.len()];
    for (depth, parameters) in parameters.chunks_exact(each * directions).enumerate() {
        let mut sequences = Vec::new();
        for (direction, weights) in parameters.chunks_exact(each).enumerate() {
            let layer = Layer {
                input_bias: has_biases.then(|| weights[2]),
                hidden_bias: has_biases.then(|| weights[3]),
                projection: weights.get(needed).copied(),
                reverse: direction == 1,
                ..Layer::new(cell, weights[0], weights[1])
            };
            let start = initial
                .iter()
                .map(|&all| pick(b, all, 0, depth * directions + direction))
                .collect::<Result<Vec<_>>>()?;
            let (sequence, ends) = layer.run(b, x, &start)?;
            sequences.push(sequence);
            finals.iter_mut().zip(ends).for_each(|(finals, end)| finals.push(end));
        }
        x = b.concat(&sequences, 2)?;
    }
    [b.transpose(x, 0, steps_axis)].into_iter().chain(finals.iter().map(|finals| stack(b, finals, 0))).collect()
}

fn step(b: &mut Builder, a: &Args, cell: Cell) -> Result<Vec<Value>> {
    let (input_bias, hidden_bias) = (a.optional_tensor("b_ih")?, a.optional_tensor("b_hh")?);
    let layer = Layer { input_bias, hidden_bias, ..Layer::new(cell, a.tensor("w_ih")?, a.tensor("w_hh")?) };
    let x = b.unsqueeze(a.input()?, 0)?;
    Ok(layer.run(b, x, &a.tensors("hx")?)?.1)
}
