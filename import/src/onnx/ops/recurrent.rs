//! Recurrent layers, and the stateful convolution and linear attention of newer sequence models.

use latite_ir::{Bounds, Builder, Cell, Dim, Value};

use super::Import::Many;
use super::activation::Named;
use super::attention::split_heads;
use super::{Node, Table, scaled};
use crate::compose::conv::{self, Sliding};
use crate::compose::index::{pick, repeat_each, stack, take};
use crate::compose::recurrent::{Activations, Layer};
use crate::compose::reduce::sum;
use crate::compose::repeat::{Pass, scan};
use crate::compose::{activation, formula, move_axis, widen};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("RNN", Many(|b, n| recurrent(b, n, Cell::Tanh, [n.input(1)?, n.input(2)?]))),
    ("GRU", Many(|b, n| recurrent(b, n, Cell::Gru, [n.input(1)?, n.input(2)?]))),
    ("LSTM", Many(|b, n| recurrent(b, n, Cell::Lstm, [n.input(1)?, n.input(2)?]))),
    ("CausalConvWithState", Many(causal_conv)),
    ("LinearAttention", Many(linear_attention)),
];

/// Puts the blocks of axis 0 into PyTorch's order of gates.
fn reordered(b: &mut Builder, x: Value, cell: Cell) -> latite_ir::Result<Value> {
    let order: &[i64] = match cell {
        Cell::Lstm => &[0, 2, 3, 1],
        Cell::Gru => &[1, 0, 2],
        Cell::Tanh | Cell::Relu => return Ok(x),
    };
    let size = b.extent(x, 0)?.floor_div(&order.len().into());
    let gates = order.iter().map(|&gate| b.narrow(x, 0, &size * gate, &size)).collect::<Result<Vec<_>, _>>()?;
    b.concat(&gates, 0)
}

fn usual_activations(cell: Cell) -> &'static [&'static str] {
    match cell {
        Cell::Lstm => &["sigmoid", "tanh", "tanh"],
        Cell::Gru => &["sigmoid", "tanh"],
        Cell::Tanh => &["tanh"],
        Cell::Relu => &["relu"],
    }
}

/// Each direction's activations in turn.
fn activations(n: &Node, cell: Cell, directions: usize) -> Result<Vec<Named>> {
    let usual = usual_activations(cell).repeat(directions);
    let given = n.attribute("activations").map_or(&[][..], |names| &names.texts);
    if !given.is_empty() && given.len() < usual.len() {
        return Err(Error::malformed(format!("`activations` must have {} names", usual.len())));
    }
    let mut parameters = [n.floats("activation_alpha").into_iter(), n.floats("activation_beta").into_iter()];
    let named = |(at, usual): (usize, &str)| {
        let name = given.get(at).map_or(usual.into(), |name| String::from_utf8_lossy(name));
        Named::new(&name, |which| parameters[which].next())
    };
    usual.into_iter().enumerate().map(named).collect()
}

/// Takes the input and hidden weights as `[directions, gates * H, inputs]`.
pub fn recurrent(b: &mut Builder, n: &Node, cell: Cell, weights: [Value; 2]) -> Result<Vec<Value>> {
    n.ignore(&["hidden_size"]);
    let directions: [(_, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let (directions, batch_axis) = (n.choice("direction", &directions)?, usize::from(!n.flag("layout")));
    let (x, size) = (b.transpose(n.shaped::<3>(b, 0)?.0, batch_axis, 1)?, b.extent(weights[1], 2)?);
    let (functions, clip) = (activations(n, cell, directions.len())?, n.float("clip", f64::INFINITY));
    let (mut sequences, mut finals) = (Vec::new(), vec![Vec::new(); cell.carried()]);
    for (at, (&reverse, functions)) in
        directions.iter().zip(functions.chunks(usual_activations(cell).len())).enumerate()
    {
        let is = |cell| functions.iter().map(Named::name).eq(usual_activations(cell).iter().copied());
        let cell = if cell == Cell::Tanh && is(Cell::Relu) { Cell::Relu } else { cell };
        let custom = |b: &mut Builder, which: usize, x: Value| {
            let x = if clip.is_finite() && which < 2 { formula(b, [x], |[x]| x.clamp(-clip, clip))? } else { x };
            functions[which].apply(b, x)
        };
        let [input, hidden] = weights.map(|all| pick(b, all, 0, at).and_then(|weight| reordered(b, weight, cell)));
        let mut layer = Layer {
            reverse,
            lengths: n.optional(4)?,
            coupled: n.flag("input_forget"),
            reset_first: cell == Cell::Gru && !n.flag("linear_before_reset"),
            activations: (clip.is_finite() || !is(cell)).then_some(&custom as Activations),
            ..Layer::new(cell, input?, hidden?)
        };
        let part = |b: &mut Builder, all: Value, len: &Dim, number: i64| {
            pick(b, all, 0, at).and_then(|own| b.narrow(own, 0, len * number, len))
        };
        if let Some(biases) = n.optional(3)? {
            let width = &size * Dim::from(cell.gates());
            let [input, hidden] = [0, 1].map(|half| part(b, biases, &width, half).and_then(|x| reordered(b, x, cell)));
            (layer.input_bias, layer.hidden_bias) = (Some(input?), Some(hidden?));
        }
        if let Some(peepholes) = n.optional(7)? {
            layer.peepholes =
                Some([part(b, peepholes, &size, 0)?, part(b, peepholes, &size, 2)?, part(b, peepholes, &size, 1)?]);
        }
        let mut initial = Vec::new();
        for index in 5..5 + cell.carried() {
            initial.push(match n.optional(index)? {
                Some(states) => pick(b, states, 1 - batch_axis, at)?,
                None => b.full(b.dtype(x), &[b.extent(x, 1)?, size.clone()], 0)?,
            });
        }
        let (sequence, last) = layer.run(b, x, &initial)?;
        sequences.push(sequence);
        finals.iter_mut().zip(last).for_each(|(all, last)| all.push(last));
    }
    let sequence = stack(b, &sequences, 1)?;
    let mut results = vec![if batch_axis == 0 { move_axis(b, sequence, 2, 0)? } else { sequence }];
    for states in finals {
        results.push(stack(b, &states, 1 - batch_axis)?);
    }
    Ok(results)
}

fn causal_conv(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let ((x, [batch, channels, len]), (weight, [groups, _, size])) = (n.shaped(b, 0)?, n.shaped(b, 1)?);
    let axis = Sliding::symmetric(1, n.count("dilation", Some(1))?, 0);
    let kept = axis.span(&size) - 1;
    let past = n.optional(3)?.map_or_else(|| b.full(b.dtype(x), &[batch, channels, kept.clone()], 0), Ok)?;
    let whole = b.assume_extent(past, 2, &kept).and_then(|past| b.concat(&[past, x], 2))?;
    let (wide, weight, bias) =
        (widen(b, whole)?, widen(b, weight)?, n.optional(2)?.map(|bias| widen(b, bias)).transpose()?);
    let mut y = conv::conv(b, wide, weight, bias, &[axis], groups.as_usize().unwrap_or(0))?;
    if n.choice("activation", &[("none", false), ("silu", true), ("swish", true)])? {
        y = activation::silu(b, y)?;
    }
    Ok(vec![b.cast(y, b.dtype(x))?, b.narrow(whole, 2, len, kept)?])
}

/// A matrix of state for each head, which every token decays, corrects, adds to and reads.
fn linear_attention(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (dtype, (_, [batch, steps, _])) = (b.dtype(n.input(0)?), n.shaped(b, 0)?);
    let (query_heads, key_heads) = (n.count("q_num_heads", None)?, n.count("kv_num_heads", None)?);
    let heads = Some(n.natural("v_num_heads")?).filter(|&heads| heads > 0).unwrap_or(key_heads);
    let read_heads = query_heads.max(heads);
    let mut split = |x: Value, own: usize, wanted: usize| {
        let split = widen(b, x).map_err(Error::from).and_then(|x| split_heads(b, x, own))?;
        Ok::<_, Error>(repeat_each(b, split, 1, &(wanted / own).into())?)
    };
    let (q, k) = (split(n.input(0)?, query_heads, read_heads)?, split(n.input(1)?, key_heads, heads)?);
    let (v, decay) = (split(n.input(2)?, heads, heads)?, n.optional(4)?.map(|x| split(x, heads, heads)).transpose()?);
    let rate = n.optional(5)?.map(|rate| widen(b, rate).and_then(|rate| b.transpose(rate, 1, 2))).transpose()?;
    let shape = [batch, heads.into(), b.extent(k, 3)?, b.extent(v, 3)?];
    let state_type = n.optional(3)?.map_or(dtype, |past| b.dtype(past));
    let state = match n.optional(3)? {
        Some(past) => b.cast(past, b.dtype(q))?,
        None => b.full(b.dtype(q), &shape, 0)?,
    };
    let read = |b: &mut Builder, state: Value, by: Value| b.times(state, by).and_then(|terms| sum(b, terms, &[2]));
    let mut step = |b: &mut Builder, time: Value, carried: &[Value]| {
        let now =
            |b: &mut Builder, x: Value, axis| take(b, x, time, 2, Bounds::Ignore).and_then(|x| b.unsqueeze(x, axis));
        let (query, key, mut value, mut state) = (now(b, q, 3)?, now(b, k, 3)?, now(b, v, 2)?, carried[0]);
        if let Some(decay) = decay {
            state =
                now(b, decay, 3).and_then(|decay| formula(b, [state, decay], |[state, decay]| state * decay.exp()))?;
        }
        if let Some(rate) = rate {
            let (rate, held) = (now(b, rate, 2).and_then(|rate| b.unsqueeze(rate, 3))?, read(b, state, key)?);
            value = formula(b, [value, held, rate], |[value, held, rate]| (value - held) * rate)?;
        }
        state = formula(b, [state, key, value], |[state, key, value]| state + key * value)?;
        let output = repeat_each(b, state, 1, &(read_heads / heads).into()).and_then(|state| read(b, state, query))?;
        let rows = [b.squeeze(output, &[2])?].into_iter().chain(n.wants(2).then_some(state)).collect();
        Ok::<_, Error>(Pass { goes_on: None, carried: vec![state], rows })
    };
    let Pass { carried, rows, .. } = scan(b, &steps, &[state], &mut step)?;
    let (scale, output) = (super::attention::scale(b, n, k)?, move_axis(b, rows[0], 0, 2)?);
    let output = scaled(b, output, scale).and_then(|output| super::attention::merge_heads(b, output))?;
    let states = rows.get(1).map(|&states| move_axis(b, states, 0, 1)).transpose()?;
    let states = carried.into_iter().chain(states).map(|state| b.cast(state, state_type)).collect::<Result<_, _>>()?;
    Ok([vec![b.cast(output, dtype)?], states].concat())
}
