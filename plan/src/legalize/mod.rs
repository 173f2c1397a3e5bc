//! Restates a partition in the terms that kernels use: convolutions become products over windows, and wherever a
//! tensor must lie in memory in one particular way, a copy says so.

mod attention;
mod control;
mod conv;
mod found;
mod in_place;
mod newest;
mod winograd;

use std::collections::HashMap;

use latite_ir::{Builder, Combine, Composite, Control, DType, Dim, Float, Flow, Graph, Op, Value};

use crate::stages::Schedule;
use crate::{CopyKind, Plan, Result, Route, Scoring, layout};
pub use found::finds_survivors;
use in_place::InPlace;

/// The most operands of one concatenation, so that it stays within a kernel's slots.
const MOST_PARTS: usize = 6;

struct Legalizer<'a> {
    source: &'a Graph,
    /// Whether products may be in half precision.
    half: bool,
    flow: &'a Flow,
    schedule: Schedule<'a>,
    in_place: InPlace,
    builder: Builder,
    /// The stage and the need of the nodes that are being added, and of those before them.
    place: (usize, Dim),
    places: Vec<(usize, Dim)>,
    orders: Vec<Vec<usize>>,
    copies: HashMap<Value, CopyKind>,
    scorings: HashMap<Value, Scoring>,
}

pub fn run(source: &Graph, half: bool) -> Result<Plan> {
    let flow = &Flow::of(source);
    let mut this = Legalizer {
        source,
        half,
        flow,
        schedule: Schedule::of(source, flow),
        in_place: InPlace::find(source, flow),
        builder: Builder::with_signature_of(source),
        place: (0, 1.into()),
        places: Vec::new(),
        orders: Vec::new(),
        copies: HashMap::new(),
        scorings: HashMap::new(),
    };
    let mut origins = Vec::new();
    let (mut renamed, mut external) = (Vec::<Value>::with_capacity(source.nodes.len()), HashMap::new());
    for (value, node) in source.values().zip(&source.nodes) {
        this.builder.set_origin(node.origin.clone());
        this.move_to(this.schedule.stage(value), flow.need(value));
        let mut inputs: Vec<Value> = node.inputs.iter().map(|input| renamed[input.index()]).collect();
        renamed.push(match (&node.op, node.op.control()) {
            (_, Some(control)) => this.control(value, control, inputs)?,
            (Op::Input(_) | Op::State(_), _) => this.external(&node.op, &mut external)?,
            (Op::Item(symbol), _) => this.read_back(inputs[0], symbol, None).map(|()| inputs[0])?,
            (Op::NonZero(count), _) => this.nonzero(value, inputs[0], count)?,
            (Op::Suppress(count), _) => this.suppress(value, &inputs, count)?,
            (Op::Scatter { .. }, _) => {
                if !this.in_place.reuses_data[value.index()] {
                    inputs[0] = this.dense_copy(inputs[0], CopyKind::Dense)?;
                }
                this.builder.add(node.op.clone(), &inputs)?
            }
            _ => this.restate(&node.op, &inputs)?,
        });
        origins.resize(this.builder.nodes.len(), value);
    }
    for output in &source.outputs {
        let value = renamed[output.value.index()];
        this.move_to(this.schedule.ready(output.value), 1.into());
        let is_dense = this.scatters_into_copy(value) || this.builder.op(value).control() == Some(Control::Choose);
        let is_own = is_dense && this.builder.outputs.iter().all(|other| other.value != value);
        let copy = if is_own { value } else { this.dense_copy(value, CopyKind::Dense)? };
        this.builder.output(&output.name, copy);
        origins.resize(this.builder.nodes.len(), output.value);
    }
    this.move_to(*this.schedule.span(None).end(), 1.into());
    for update in &source.updates {
        let mut value = renamed[update.value.index()];
        if !this.in_place.states[update.state] {
            let state = this.external(&Op::State(update.state), &mut external)?;
            value = this.overwrite(state, value)?;
        }
        this.builder.update(update.state, value)?;
        origins.resize(this.builder.nodes.len(), update.value);
    }
    this.settle_orders();
    this.places.resize(origins.len(), this.place);
    let mut graph = this.builder.finish();
    let scorings = this.scorings;
    for (value, scoring) in &scorings {
        let inputs = &mut graph.nodes[value.index()].inputs;
        inputs.extend([scoring.limit, scoring.slope, scoring.sinks].into_iter().flatten());
        inputs.extend(scoring.newest.into_iter().flat_map(|newest| [newest.place, newest.key, newest.value]));
    }
    let (orders, copies, places, stages) = (this.orders, this.copies, this.places, this.schedule.stages);
    let bitcasts = graph.nodes.iter().filter(|node| matches!(node.op, Op::Bitcast(_)));
    let bitcast_dtypes = bitcasts.flat_map(|node| [graph.dtype(node.inputs[0]), node.ty.dtype]).collect();
    let mut plan = Plan { graph, origins, orders, copies, scorings, places, stages, bitcast_dtypes, ..Plan::default() };
    for value in plan.graph.values() {
        let home = match plan.graph.op(value) {
            Op::Scatter { .. } => plan.home(plan.node(value).inputs[0]),
            _ => plan.graph.carry_of(value).or(plan.updated_state(value)).unwrap_or(value),
        };
        plan.homes.push(home);
        plan.assignments(value).to_vec().into_iter().for_each(|copy| plan.homes[copy.index()] = value);
    }
    Ok(plan)
}

impl Legalizer<'_> {
    /// Sets the stage and the need of the nodes that are added from now on.
    fn move_to(&mut self, stage: usize, need: Dim) {
        self.places.resize(self.builder.nodes.len(), std::mem::replace(&mut self.place, (stage, need)));
    }

    /// A copy of `value` over a state or a carried value.
    fn overwrite(&mut self, old: Value, value: Value) -> Result<Value> {
        // Stored apart if it reads something that is being overwritten.
        let apart = self.builder.add(Op::Cast(self.builder.dtype(value)), &[value])?;
        self.dense_copy(apart, CopyKind::Update(old))
    }

    /// The one node for an input or a state.
    fn external(&mut self, op: &Op, known: &mut HashMap<Op, Value>) -> Result<Value> {
        if !known.contains_key(op) {
            known.insert(op.clone(), self.builder.add(op.clone(), &[])?);
        }
        Ok(known[op])
    }

    fn restate(&mut self, op: &Op, inputs: &[Value]) -> Result<Value> {
        match op {
            Op::Conv { axes, groups } => self.conv(inputs[0], inputs[1], axes, *groups),
            Op::MatMul => self.matmul(inputs[0], inputs[1]),
            Op::Attention { scale, empty_is_nan } => self.attention(inputs, *scale, Float(0.0), *empty_is_nan),
            Op::Concat { .. } if inputs.len() > MOST_PARTS => {
                let parts = inputs.chunks(MOST_PARTS).map(|parts| self.builder.add(op.clone(), parts));
                let parts = parts.collect::<latite_ir::Result<Vec<_>>>()?;
                self.restate(op, &parts)
            }
            _ => match op.composite() {
                Some(Composite::Attention { scale, slope, empty_is_nan }) => {
                    self.attention(inputs, scale, slope, empty_is_nan)
                }
                _ => Ok(self.builder.add(op.clone(), inputs)?),
            },
        }
    }

    /// An outer product is elementwise, and tiles do not hold 64-bit elements.
    fn matmul(&mut self, a: Value, b: Value) -> Result<Value> {
        let builder = &mut self.builder;
        if builder.shape(a)[builder.rank(a) - 1].is(1) {
            return Ok(builder.times(a, b)?);
        }
        if builder.dtype(a).size() < 8 {
            // A picked matrix goes on the right.
            if builder.shape(b)[builder.rank(b) - 1].is(1) && Route::of_operand(builder, a).is_some() {
                let swapped = |builder: &mut Builder, x| builder.transpose(x, builder.rank(x) - 2, builder.rank(x) - 1);
                let operands = [swapped(builder, b)?, swapped(builder, a)?];
                return Ok(builder.add(Op::MatMul, &operands).and_then(|product| swapped(builder, product))?);
            }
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

    /// Whether `value` is the end of a chain of scatters into a dense copy, and not into a state.
    fn scatters_into_copy(&self, mut value: Value) -> bool {
        while let Op::Scatter { .. } = self.builder.op(value) {
            value = self.builder.node(value).inputs[0];
        }
        self.copies.get(&value) == Some(&CopyKind::Dense)
    }

    fn dense_copy(&mut self, x: Value, kind: CopyKind) -> Result<Value> {
        self.stored_copy(x, (0..self.builder.rank(x)).collect(), kind)
    }

    fn stored_copy(&mut self, x: Value, order: Vec<usize>, kind: CopyKind) -> Result<Value> {
        let origin = self.builder.origin().clone();
        self.builder.set_origin(self.builder.node(x).origin.clone());
        let copy = self.builder.add(Op::Cast(self.builder.dtype(x)), &[x])?;
        self.builder.set_origin(origin);
        self.settle_orders();
        self.orders[copy.index()] = order;
        self.copies.insert(copy, kind);
        Ok(copy)
    }

    fn settle_orders(&mut self) {
        for value in self.builder.values().skip(self.orders.len()) {
            let order = layout::natural(&self.builder, &self.orders, value);
            self.orders.push(order);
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
