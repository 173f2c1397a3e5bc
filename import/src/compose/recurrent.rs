//! One direction of one recurrent layer: the primitive for a standard cell, and else a loop.

use latite_ir::{Binary, Bounds, Builder, Cell, DType, Dim, Error, Op, Result, Unary, Value};

use super::activation::relu;
use super::index::{gather, pick, positions, stack, take};
use super::repeat::{Pass, scan};
use super::{along, formula};

/// Applies the cell's activation of this number: the gates', the candidate's, then an LSTM's output's.
pub type Activations<'a> = &'a dyn Fn(&mut Builder, usize, Value) -> Result<Value>;

/// Weights are `[gates * H, inputs]`, in PyTorch's gate order.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub cell: Cell,
    pub input_weight: Value,
    pub hidden_weight: Value,
    pub input_bias: Option<Value>,
    pub hidden_bias: Option<Value>,
    pub reverse: bool,
    /// Each sequence's length. Beyond it the output is zero.
    pub lengths: Option<Value>,
    /// `[P, H]`: an LSTM's projection of its output.
    pub projection: Option<Value>,
    /// An LSTM's weights from its memory to its input, forget and output gates.
    pub peepholes: Option<[Value; 3]>,
    /// An LSTM forgets as much as it takes in.
    pub coupled: bool,
    /// A GRU resets its state before the product with the hidden weight, rather than after.
    pub reset_first: bool,
    pub activations: Option<Activations<'a>>,
}

fn linear(b: &mut Builder, x: Value, weight: Value, bias: Option<Value>) -> Result<Value> {
    let weight = b.transpose(weight, 0, 1)?;
    let y = b.matmul(x, weight)?;
    bias.map_or(Ok(y), |bias| b.plus(y, bias))
}

impl Layer<'_> {
    pub fn new(cell: Cell, input_weight: Value, hidden_weight: Value) -> Self {
        Self {
            cell,
            input_weight,
            hidden_weight,
            input_bias: None,
            hidden_bias: None,
            reverse: false,
            lengths: None,
            projection: None,
            peepholes: None,
            coupled: false,
            reset_first: false,
            activations: None,
        }
    }

    /// Takes `x[T, B, I]`, and the state as `[B, H]` each: h, then an LSTM's c. Gives every step's h, and the last state.
    pub fn run(&self, b: &mut Builder, x: Value, initial: &[Value]) -> Result<(Value, Vec<Value>)> {
        if b.rank(x) != 3 || initial.len() != self.cell.carried() {
            return Err(Error::operands("recurrent", format!("{} and its state do not fit a {}", b.ty(x), self.cell)));
        }
        let (steps, batch) = (b.extent(x, 0)?, b.extent(x, 1)?);
        let initial = initial.iter().map(|&state| b.assume_extent(state, 0, &batch)).collect::<Result<Vec<_>>>()?;
        let lengths = self.lengths.map(|lengths| b.cast(lengths, DType::I64)).transpose()?;
        let gated = linear(b, x, self.input_weight, self.input_bias)?;
        let gated = self.in_order(b, gated, lengths)?;
        let custom = self.coupled || self.reset_first || self.activations.is_some();
        let history = match custom || self.projection.is_some() || self.peepholes.is_some() {
            true => self.stepwise(b, gated, &initial)?,
            false => self.standard(b, gated, &initial)?,
        };
        let sequence = self.in_order(b, history[0], lengths)?;
        let Some(lengths) = lengths else {
            return Ok((sequence, history.iter().map(|&all| pick(b, all, 0, &steps - 1)).collect::<Result<_>>()?));
        };
        let (step, member) = (positions(b, &steps, 0, 3)?, positions(b, &batch, 0, 1)?);
        let (last, column) = (formula(b, [lengths], |[len]| (len - 1.0).max(0.0))?, along(b, lengths, 0, 2)?);
        let last_state = |&all: &Value| {
            let state = gather(b, all, &[last, member], 0, Bounds::Strict)?;
            formula(b, [state, column], |[state, len]| state.when(len.gt(0.0), 0.0))
        };
        let finals = history.iter().map(last_state).collect::<Result<_>>()?;
        Ok((formula(b, [sequence, step, column], |[h, step, len]| h.when(step.lt(len), 0.0))?, finals))
    }

    /// For a reverse layer, turns each sequence round within its length.
    fn in_order(&self, b: &mut Builder, x: Value, lengths: Option<Value>) -> Result<Value> {
        match lengths {
            _ if !self.reverse => Ok(x),
            None => b.flip(x, 0),
            Some(lengths) => reverse_sequences(b, x, lengths),
        }
    }

    fn standard(&self, b: &mut Builder, gated: Value, initial: &[Value]) -> Result<Vec<Value>> {
        let width = b.extent(gated, 2)?;
        let bias = self.hidden_bias.map_or_else(|| b.full(b.dtype(gated), &[width], 0), Ok)?;
        let stacked = stack(b, initial, 0)?;
        let history = b.add(Op::Recurrent(self.cell), &[gated, self.hidden_weight, bias, stacked])?;
        (0..initial.len()).map(|carried| pick(b, history, 0, carried)).collect()
    }

    fn stepwise(&self, b: &mut Builder, gated: Value, initial: &[Value]) -> Result<Vec<Value>> {
        let mut step = |b: &mut Builder, time: Value, state: &[Value]| {
            let state = take(b, gated, time, 0, Bounds::Ignore).and_then(|x| self.step(b, x, state))?;
            Ok::<_, Error>(Pass { goes_on: None, carried: state.clone(), rows: state })
        };
        Ok(scan(b, &b.extent(gated, 0)?, initial, &mut step)?.rows)
    }

    fn activate(&self, b: &mut Builder, which: usize, x: Value) -> Result<Value> {
        match (self.activations, self.cell, which) {
            (Some(activations), ..) => activations(b, which, x),
            (None, Cell::Relu, _) => relu(b, x),
            (None, Cell::Lstm | Cell::Gru, 0) => b.unary(Unary::Sigmoid, x),
            _ => b.unary(Unary::Tanh, x),
        }
    }

    fn step(&self, b: &mut Builder, x: Value, state: &[Value]) -> Result<Vec<Value>> {
        let size = b.extent(x, 1)?.floor_div(&self.cell.gates().into());
        let gate = |b: &mut Builder, all: Value, gate: i64| b.narrow(all, 1, &size * gate, Dim::clone(&size));
        let hidden = linear(b, state[0], self.hidden_weight, self.hidden_bias)?;
        let both = b.plus(x, hidden)?;
        let open = |b: &mut Builder, number: i64, peephole: Option<(usize, Value)>| {
            let mut sum = gate(b, both, number)?;
            if let Some((weights, (which, memory))) = self.peepholes.zip(peephole) {
                sum = formula(b, [sum, weights[which], memory], |[sum, weight, memory]| sum + weight * memory)?;
            }
            self.activate(b, 0, sum)
        };
        match self.cell {
            Cell::Tanh | Cell::Relu => Ok(vec![self.activate(b, 0, both)?]),
            Cell::Gru => {
                let (reset, keep) = (open(b, 0, None)?, open(b, 1, None)?);
                let recalled = if self.reset_first {
                    let kept = b.times(reset, state[0])?;
                    linear(b, kept, self.hidden_weight, self.hidden_bias).and_then(|all| gate(b, all, 2))?
                } else {
                    gate(b, hidden, 2).and_then(|recalled| b.times(reset, recalled))?
                };
                let candidate = gate(b, x, 2).and_then(|x| b.plus(x, recalled))?;
                let candidate = self.activate(b, 1, candidate)?;
                Ok(vec![formula(b, [candidate, keep, state[0]], |[new, keep, old]| (1.0 - keep) * new + keep * old)?])
            }
            Cell::Lstm => {
                let take = open(b, 0, Some((0, state[1])))?;
                let keep = match self.coupled {
                    true => formula(b, [take], |[take]| 1.0 - take)?,
                    false => open(b, 1, Some((1, state[1])))?,
                };
                let candidate = gate(b, both, 2).and_then(|sum| self.activate(b, 1, sum))?;
                let memory =
                    formula(b, [state[1], keep, take, candidate], |[old, keep, take, new]| keep * old + take * new)?;
                let (show, shown) = (open(b, 3, Some((2, memory)))?, self.activate(b, 2, memory)?);
                let h = b.binary(Binary::Mul, show, shown)?;
                Ok(vec![self.projection.map_or(Ok(h), |projection| linear(b, h, projection, None))?, memory])
            }
        }
    }
}

/// Reverses the first `lengths[b]` steps of each sequence in `x[T, B, ...]`.
pub fn reverse_sequences(b: &mut Builder, x: Value, lengths: Value) -> Result<Value> {
    let (step, member) = (positions(b, &b.extent(x, 0)?, 0, 2)?, positions(b, &b.extent(x, 1)?, 1, 2)?);
    let source = formula(b, [step, lengths], |[step, len]| step.unless(step.lt(len), len - 1.0 - step))?;
    gather(b, x, &[source, member], 0, Bounds::Strict)
}
