//! Scatters, which write into their data.

use latite_ir::{Dim, Op};

use super::{Context, Variant, one_item_each};

/// Up to this many updates that combine are applied in order, which makes float sums repeatable.
const MOST_SERIAL_UPDATES: i64 = 256;

pub fn variants(context: &mut Context) -> Vec<Variant> {
    let node = context.plan.node(context.kernel.head);
    let shapes = context.plan.scatter_shapes(context.kernel.head);
    let [outer, updates, inner] = shapes.each_ref().map(|shape| shape.iter().product::<Dim>());
    let combines = matches!(node.op, Op::Scatter { combine: Some(_), .. });
    // There is no 64-bit compare-and-swap without a device feature.
    let serial = combines && (node.ty.dtype.size() == 8 || updates.range().1 <= MOST_SERIAL_UPDATES);
    let threads = context.threads(128);
    let mut shader = context.shader();
    shader.define("SERIAL", u8::from(serial));
    shader.define_size("INNER", &inner);
    shader.define_size("UPDATES", &updates);
    shader.scatterer(&shapes, !serial);
    let (name, items) = if serial { ("serial", outer * inner) } else { ("parallel", outer * updates * inner) };
    vec![Variant::new(name, [one_item_each(shader, &[include_str!("scatter.glsl")], threads, &items)])]
}
