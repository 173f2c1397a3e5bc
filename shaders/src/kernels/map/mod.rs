//! Elementwise work and views.

use latite_ir::Dim;

use super::{Context, Joined, Variant, floor_power, locate, one_item_each};
use crate::emit::{Axis, Form, Reader, glsl_type};

pub fn variants(context: &mut Context) -> Vec<Variant> {
    let (plan, head) = (context.plan, context.kernel.head);
    let (ty, storage) = (plan.graph.ty(head), plan.storage(head));
    let (all, bits) = (Joined::new(&ty.shape, storage.order.iter().copied()), storage.format.bits());
    // A small tensor is quickest with a thread for each word of it, and a large one with 16 bytes a thread.
    let widest = 128 / bits;
    let lanes = match context.stores_texture() {
        true => widest,
        false => floor_power(all.len().hint() / (context.busy_threads() / 8)).clamp((32 / bits).max(1), widest),
    };
    let (threads, axes) = (context.threads(256), [Axis::exact(&all.len())]);
    let place = |at: &[Dim]| locate(ty.rank(), &[&all], at);
    let mut shader = context.shader();
    shader.define("T", glsl_type(ty.dtype));
    shader.define("LANES", lanes);
    shader.reader(Reader {
        name: "load_x",
        value: head,
        axes: axes.to_vec(),
        lanes,
        form: Form::Scalars,
        locate: &place,
    });
    shader.finisher(&axes, lanes, &place);
    let items = all.len().ceil_div(&lanes.into());
    vec![Variant::new(format!("map x{lanes}"), [one_item_each(shader, &[include_str!("map.glsl")], threads, &items)])]
}
