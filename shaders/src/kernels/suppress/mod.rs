//! The greedy step of non-maximum suppression.

use latite_ir::{DType, Dim};

use super::{Context, Variant};
use crate::emit::{Axis, Form, Launch, Reader};

/// A `uvec4` has a bit for each thread.
const THREADS: i64 = 128;

pub fn variants(context: &mut Context) -> Vec<Variant> {
    let graph = &context.plan.graph;
    let (node, axes) = (graph.node(context.kernel.head), |shape: &[Dim]| Vec::from_iter(shape.iter().map(Axis::exact)));
    let (shape, flags) = (&node.ty.shape, context.scratch("candidates", DType::I32, node.ty.elements()));
    let mut shader = context.shader();
    shader.define_size("BOXES", &shape[1]);
    for (name, &value) in ["load_box", "load_eligible", "load_most", "load_threshold"].into_iter().zip(&node.inputs) {
        let shape = graph.shape(value);
        let (lanes, locate) = (if shape.len() == 3 { 4 } else { 1 }, &|at: &[Dim]| at[..shape.len()].to_vec());
        let axes = if shape.is_empty() { axes(&[1.into()]) } else { axes(shape) };
        shader.reader(Reader { name, value, axes, lanes, form: Form::Scalars, locate });
    }
    shader.scratch_reader("load_flag", flags, shape, 1);
    shader.scratch_writer("store_flag", flags, shape, 1);
    shader.finisher(&axes(shape), 1, &<[Dim]>::to_vec);
    let dispatch = shader.finish(Launch {
        templates: &[include_str!("suppress.glsl")],
        threads: THREADS,
        groups: shape[0].clone(),
        shared_bytes: (3 * 16 + 4) * THREADS + 64,
        features: &[],
    });
    vec![Variant::new("greedy", [dispatch])]
}
