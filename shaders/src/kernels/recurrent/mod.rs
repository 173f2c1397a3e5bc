//! Recurrent cells.

use latite_ir::{Cell, DType, Dim};

use super::{Context, Variant, ceil_power};
use crate::emit::{Axis, Form, Launch, Reader};

pub fn variants(context: &mut Context, cell: Cell) -> Vec<Variant> {
    const LANES: i64 = 16;
    let graph = &context.plan.graph;
    let node = graph.node(context.kernel.head);
    let (shape, hidden) = (&node.ty.shape, node.ty.shape[3].hint());
    let threads = context.threads(ceil_power(hidden).clamp(32, 512));
    let mut shader = context.shader();
    shader.define_ints(&[("HIDDEN", hidden), ("LANES", LANES), ("RELU", (cell == Cell::Relu).into())]);
    shader.define_ints(&[("GATES", cell.gates() as i64), ("CARRIED", cell.carried() as i64)]);
    shader.define_size("STEPS", &shape[1]);
    let axes = |shape: &[Dim]| shape.iter().map(Axis::exact).collect::<Vec<_>>();
    for (name, &value) in ["load_x", "load_weight", "load_bias", "load_initial"].iter().zip(&node.inputs) {
        let lanes = if *name == "load_weight" { LANES } else { 1 };
        shader.reader(Reader {
            name,
            value,
            axes: axes(graph.shape(value)),
            lanes,
            form: Form::Scalars,
            locate: &<[Dim]>::to_vec,
        });
    }
    shader.finisher(&axes(shape), 1, &<[Dim]>::to_vec);
    let dispatch = shader.finish(Launch {
        templates: &[include_str!("recurrent.glsl")],
        threads,
        groups: shape[2].clone(),
        shared_bytes: (hidden + LANES) * DType::F32.size() as i64,
        features: &[],
    });
    vec![Variant::new(cell.name(), [dispatch])]
}
