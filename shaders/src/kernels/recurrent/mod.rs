//! Recurrent cells.

use latite_ir::{Cell, DType, Dim};
use latite_schema::MAX_REPEATS;

use super::{Context, Variant, ceil_div, ceil_power, floor_power};
use crate::emit::{Axis, Form, Launch, Reader};

/// With fewer bytes of weights, one workgroup reads them all in less time than a dispatch takes.
const FEWEST_SHARED_BYTES: i64 = 768 << 10;

pub fn variants(context: &mut Context, cell: Cell) -> Vec<Variant> {
    let ty = context.plan.graph.ty(context.kernel.head);
    let (steps, sequences, hidden) = (&ty.shape[1], &ty.shape[2], ty.shape[3].hint());
    let bytes = cell.gates() as i64 * hidden * hidden * context.element_bits(context.operand(1)) / 8;
    let when = vec![Dim::from(MAX_REPEATS) - steps, Dim::from(i64::from(context.character().cores) / 2) - sequences];
    let shares = bytes >= FEWEST_SHARED_BYTES && when.iter().all(|condition| condition.range().1 >= 0);
    let shared = shares.then(|| variant(context, cell, true).only(when));
    shared.into_iter().chain([variant(context, cell, false)]).collect()
}

fn variant(context: &mut Context, cell: Cell, stepwise: bool) -> Variant {
    let graph = &context.plan.graph;
    let node = graph.node(context.kernel.head);
    let (shape, hidden, gates) = (&node.ty.shape, node.ty.shape[3].hint(), cell.gates() as i64);
    let lanes = (128 / context.element_bits(node.inputs[1])).min(8);
    // How many loads of weights a thread has in flight.
    let depth = if stepwise && context.character().registers_per_thread > 128 { 16 } else { 8 };
    // The floats of shared memory that the hidden state leaves for products.
    let (room, most) = (context.shared_bytes() / 4 - hidden, context.threads(if stepwise { 256 } else { 1024 }));
    let wanted = if stepwise { 2 * lanes } else { ceil_power(hidden) };
    let units = wanted.min(floor_power(room.min(most * lanes) / gates)).clamp(lanes, most);
    let slices = floor_power((room.min(most * lanes) / (gates * units)).min(ceil_div(hidden, depth)));
    let threads = ceil_power(slices * gates * units / lanes).max(units).max(32);
    // The hidden state of even steps, that of odd ones, and the cell's state.
    let carried = [3.into(), shape[2].clone(), hidden.into()];
    let scratch = stepwise.then(|| context.scratch("carried", DType::F32, carried.iter().product()));
    let mut shader = context.shader();
    if let Some(scratch) = scratch {
        shader.scratch_reader("load_carried", scratch, &carried, 1);
        shader.scratch_writer("store_carried", scratch, &carried, 1);
    }
    shader.define_ints(&[("HIDDEN", hidden), ("LANES", lanes), ("UNITS", units), ("SLICES", slices), ("DEPTH", depth)]);
    shader.define_ints(&[("GATES", gates), ("CARRIED", cell.carried() as i64), ("RELU", (cell == Cell::Relu).into())]);
    shader.define_size("STEPS", &shape[1]);
    let (axes, form) = (|shape: &[Dim]| shape.iter().map(Axis::exact).collect::<Vec<_>>(), Form::Scalars);
    for (name, value) in
        [("load_x", 0), ("load_bias", 2), ("load_initial", 3)].map(|(name, at)| (name, node.inputs[at]))
    {
        shader.reader(Reader { name, value, axes: axes(graph.shape(value)), lanes: 1, form, locate: &<[Dim]>::to_vec });
    }
    let (value, locate) = (node.inputs[1], &|at: &[Dim]| vec![&at[1] * hidden + &at[2], at[0].clone()]);
    shader.reader(Reader {
        name: "load_weight",
        value,
        axes: axes(&[hidden, gates, hidden].map(Dim::from)),
        lanes,
        form,
        locate,
    });
    shader.finisher(&axes(shape), 1, &<[Dim]>::to_vec);
    const CELL: &str = include_str!("cell.glsl");
    let mut dispatch = shader.finish(Launch {
        templates: if stepwise { &[CELL, include_str!("step.glsl")] } else { &[CELL, include_str!("sequence.glsl")] },
        threads,
        groups: &shape[2] * if stepwise { ceil_div(hidden, units) } else { 1 },
        shared_bytes: 4 * (hidden + slices * gates * units),
        features: &[],
    });
    dispatch.repeats = stepwise.then(|| shape[1].clone());
    Variant::new(
        format!("{} in {slices} slices{}", cell.name(), if stepwise { ", step by step" } else { "" }),
        [dispatch],
    )
}
