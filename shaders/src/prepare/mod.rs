//! Restates a partition in the terms that kernels use: convolutions become products over windows, and wherever a
//! tensor must lie in memory in one particular way, a *pinned* copy says so. Most such copies fuse away.

mod attention;
mod conv;
mod order;
mod split;

use std::collections::HashMap;

use latite_ir::{Builder, Combine, DType, Graph, Op, Value};

use crate::Result;
pub use split::{SortPass, identity};

/// The most operands of one concatenation, so that it stays within a kernel's slots.
const MOST_PARTS: usize = 6;

#[derive(Default)]
pub struct Notes {
    /// For each node, its axes from outermost to innermost in memory, should it be stored.
    pub orders: Vec<Vec<usize>>,
    /// Nodes that must be stored.
    pub pins: HashMap<Value, Pin>,
    pub sort_passes: HashMap<Value, SortPass>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pin {
    /// Only the order of axes matters.
    Layout,
    /// Dense, row-major and of its own dtype.
    Exact,
    /// Overwrites this `State` node once nothing needs the old value.
    Commit(Value),
}

struct Preparer {
    builder: Builder,
    notes: Notes,
    /// Operands beyond an op's own: an attention's key limit, and a sort's previous pass.
    extra_operands: Vec<(Value, Value)>,
}

pub fn prepare(source: &Graph) -> Result<(Graph, Notes)> {
    let builder = Builder::with_signature_of(source);
    let mut this = Preparer { builder, notes: Notes::default(), extra_operands: Vec::new() };
    let in_place = InPlace::find(source);
    let (mut renamed, mut given) = (Vec::<Value>::with_capacity(source.nodes.len()), HashMap::new());
    for (value, node) in source.values().zip(&source.nodes) {
        this.builder.set_origin(node.origin.clone());
        let mut inputs: Vec<Value> = node.inputs.iter().map(|input| renamed[input.index()]).collect();
        renamed.push(match node.op {
            Op::Input(_) | Op::State(_) => this.given(&node.op, &mut given)?,
            Op::Scatter { .. } => {
                if !in_place.reuses_data[value.index()] {
                    inputs[0] = this.dense_copy(inputs[0], Pin::Exact)?;
                }
                this.builder.add(node.op.clone(), &inputs)?
            }
            _ => this.restate(&node.op, &inputs)?,
        });
    }
    for output in &source.outputs {
        let copy = this.dense_copy(renamed[output.value.index()], Pin::Exact)?;
        this.builder.output(&output.name, copy);
    }
    for update in &source.updates {
        let mut value = renamed[update.value.index()];
        if !in_place.states[update.state] {
            let state = this.given(&Op::State(update.state), &mut given)?;
            // Stored apart if it reads a state that is being overwritten.
            let staged = this.builder.add(Op::Cast(this.builder.dtype(value)), &[value])?;
            value = this.dense_copy(staged, Pin::Commit(state))?;
        }
        this.builder.update(update.state, value)?;
    }
    this.settle_orders();
    let mut graph = this.builder.finish();
    for (value, operand) in this.extra_operands {
        graph.nodes[value.index()].inputs.push(operand);
    }
    Ok((graph, this.notes))
}

impl Preparer {
    /// The one node for an input or a state.
    fn given(&mut self, op: &Op, known: &mut HashMap<Op, Value>) -> Result<Value> {
        if !known.contains_key(op) {
            known.insert(op.clone(), self.builder.add(op.clone(), &[])?);
        }
        Ok(known[op])
    }

    fn restate(&mut self, op: &Op, inputs: &[Value]) -> Result<Value> {
        match op {
            Op::Conv { axes, groups } => self.conv(inputs[0], inputs[1], axes, *groups),
            Op::MatMul => self.matmul(inputs[0], inputs[1]),
            Op::Attention { scale, empty_is_nan } => self.attention(inputs, *scale, *empty_is_nan),
            Op::Reduce { combine, axes } => self.reduce(inputs[0], *combine, axes),
            Op::ArgSort { axis, .. } => self.sort(op, inputs[0], *axis),
            Op::Concat { .. } if inputs.len() > MOST_PARTS => {
                let parts = inputs.chunks(MOST_PARTS).map(|parts| self.builder.add(op.clone(), parts));
                let parts = parts.collect::<latite_ir::Result<Vec<_>>>()?;
                self.restate(op, &parts)
            }
            _ => Ok(self.builder.add(op.clone(), inputs)?),
        }
    }

    /// An outer product is elementwise, and tiles do not hold 64-bit elements.
    fn matmul(&mut self, a: Value, b: Value) -> Result<Value> {
        let builder = &mut self.builder;
        if builder.shape(a)[builder.rank(a) - 1].is(1) {
            return Ok(builder.times(a, b)?);
        }
        if builder.dtype(a).size() < 8 {
            return Ok(builder.add(Op::MatMul, &[a, b])?);
        }
        let rows = builder.unsqueeze(a, builder.rank(a))?;
        let columns = builder.unsqueeze(b, builder.rank(b) - 2)?;
        let inner = builder.rank(rows).max(builder.rank(columns)) - 2;
        self.sum_of_products(rows, columns, &[inner])
    }

    /// Sums `a * b` over `axes`, which the result lacks.
    fn sum_of_products(&mut self, a: Value, b: Value, axes: &[usize]) -> Result<Value> {
        let builder = &mut self.builder;
        let dtype = builder.dtype(a);
        let (a, b) = (builder.cast(a, widened(dtype))?, builder.cast(b, widened(dtype))?);
        let products = builder.times(a, b)?;
        let sums = builder.add(Op::Reduce { combine: Combine::Sum, axes: axes.to_vec() }, &[products])?;
        let sums = builder.squeeze(sums, axes)?;
        Ok(builder.cast(sums, dtype)?)
    }

    fn dense_copy(&mut self, x: Value, pin: Pin) -> Result<Value> {
        self.pinned_copy(x, (0..self.builder.rank(x)).collect(), pin)
    }

    fn pinned_copy(&mut self, x: Value, order: Vec<usize>, pin: Pin) -> Result<Value> {
        let origin = self.builder.origin().clone();
        self.builder.set_origin(self.builder.node(x).origin.clone());
        let copy = self.builder.add(Op::Cast(self.builder.dtype(x)), &[x])?;
        self.builder.set_origin(origin);
        self.settle_orders();
        self.notes.orders[copy.index()] = order;
        self.notes.pins.insert(copy, pin);
        Ok(copy)
    }

    fn settle_orders(&mut self) {
        for value in self.builder.values().skip(self.notes.orders.len()) {
            let order = order::natural(&self.builder, &self.notes.orders, value);
            self.notes.orders.push(order);
        }
    }
}

/// The type that sums of `dtype` are kept in.
pub fn widened(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        DType::I8 | DType::I16 => DType::I32,
        DType::U8 | DType::U16 => DType::U32,
        _ => dtype,
    }
}

/// Which scatters may write straight into their data, because nothing else reads it.
struct InPlace {
    reuses_data: Vec<bool>,
    /// States whose update needs no copy: it is the state itself, or a chain of scatters into it.
    states: Vec<bool>,
}

impl InPlace {
    fn find(graph: &Graph) -> Self {
        let mut uses = vec![0; graph.nodes.len()];
        for value in graph.nodes.iter().flat_map(|node| node.inputs.iter().copied()).chain(graph.results()) {
            uses[value.index()] += 1;
        }
        let is_scatter = |value: Value| matches!(graph.op(value), Op::Scatter { .. });
        let sole_data = |value: Value| {
            let data = *graph.node(value).inputs.first().filter(|_| is_scatter(value))?;
            (uses[data.index()] == 1).then_some(data)
        };
        let mut reuses_data: Vec<bool> = graph.values().map(|value| sole_data(value).is_some_and(is_scatter)).collect();
        let mut state_nodes = vec![0; graph.states.len()];
        for node in &graph.nodes {
            if let Op::State(state) = node.op {
                state_nodes[state] += 1;
            }
        }
        let mut states = vec![false; graph.states.len()];
        for update in &graph.updates {
            let chain: Vec<Value> = std::iter::successors(Some(update.value), |&value| sole_data(value)).collect();
            let own = chain.last().is_some_and(|&first| *graph.op(first) == Op::State(update.state));
            states[update.state] = own && state_nodes[update.state] == 1;
            if let (true, [.., scatter, _]) = (states[update.state], &chain[..]) {
                reuses_data[scatter.index()] = true;
            }
        }
        Self { reuses_data, states }
    }
}
