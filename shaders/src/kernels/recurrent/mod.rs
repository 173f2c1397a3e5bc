//! Recurrent cells.

use latite_ir::{Cell, Dim};

use super::{Context, Variant, ceil_div, ceil_power, floor_power};
use crate::emit::{Axis, Form, Launch, Reader};

/// How many loads of weights a thread has in flight.
const DEPTH: i64 = 8;

pub fn variants(context: &mut Context, cell: Cell) -> Vec<Variant> {
    let graph = &context.plan.graph;
    let node = graph.node(context.kernel.head);
    let (shape, hidden, gates) = (&node.ty.shape, node.ty.shape[3].hint(), cell.gates() as i64);
    let lanes = (128 / context.element_bits(node.inputs[1])).min(8);
    // The floats of shared memory that the hidden state leaves for products.
    let (room, most) = (context.shared_bytes() / 4 - hidden, context.threads(1024));
    let units = ceil_power(hidden).min(floor_power(room.min(most * lanes) / gates)).clamp(lanes, most);
    let slices = floor_power((room.min(most * lanes) / (gates * units)).min(ceil_div(hidden, DEPTH)));
    let threads = ceil_power(slices * gates * units / lanes).max(units).max(32);
    let mut shader = context.shader();
    shader.define_ints(&[("HIDDEN", hidden), ("LANES", lanes), ("UNITS", units), ("SLICES", slices), ("DEPTH", DEPTH)]);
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
    let dispatch = shader.finish(Launch {
        templates: &[include_str!("recurrent.glsl")],
        threads,
        groups: shape[2].clone(),
        shared_bytes: 4 * (hidden + slices * gates * units),
        features: &[],
    });
    vec![Variant::new(format!("{} in {slices} slices", cell.name()), [dispatch])]
}
