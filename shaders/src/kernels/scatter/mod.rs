//! Scatters, which write into their data.

use latite_ir::{Combine, Dim, Op};
use latite_plan::Format;

use super::{Context, Variant, one_item_each};

/// Up to this many updates that combine are applied in order, which makes float sums repeatable.
const MOST_SERIAL_UPDATES: i64 = 256;

pub fn variants(context: &mut Context) -> Vec<Variant> {
    let node = context.plan.node(context.kernel.head);
    let shapes = context.plan.scatter_shapes(context.kernel.head);
    let [outer, updates, inner] = shapes.each_ref().map(|shape| shape.iter().product::<Dim>());
    let (Op::Scatter { combine, .. }, dtype) = (&node.op, node.ty.dtype) else { unreachable!("the head is a scatter") };
    // There is no 64-bit compare-and-swap without a device feature, but a sum of integers needs none.
    let has_atomics = dtype.size() < 8 || dtype.is_int() && *combine == Some(Combine::Sum);
    // Another method may have had a state stored in f16, and atomics take elements as their type has them.
    let format = context.plan.storage(context.kernel.head).format;
    let has_atomics = has_atomics && format == Format::Plain(dtype);
    let serial = combine.is_some() && (!has_atomics || updates.range().1 <= MOST_SERIAL_UPDATES);
    // A thread takes a whole word where it can.
    let per_word = (32 / format.bits()).max(1);
    let lanes = if inner.common_factor() % per_word == 0 { per_word } else { 1 };
    let inner = inner.floor_div(&lanes.into());
    // Where threads are plenty, each has two atomics under way. More would collide more often than they overlap.
    let is_busy = combine.is_some() && !serial && (&outer * &updates * &inner).hint() > 4 * context.busy_threads();
    let parts = if is_busy && inner.common_factor() % 16 == 0 { 2 } else { 1 };
    let inner = inner.floor_div(&parts.into());
    let threads = context.threads(128);
    let mut shader = context.shader();
    shader.define("SERIAL", u8::from(serial));
    shader.define_size("INNER", &inner);
    shader.define_size("UPDATES", &updates);
    shader.scatterer(&shapes, [parts, lanes], !serial);
    let (name, items) = if serial { ("serial", outer * inner) } else { ("parallel", outer * updates * inner) };
    vec![Variant::new(name, [one_item_each(shader, &[include_str!("scatter.glsl")], threads, &items)])]
}
