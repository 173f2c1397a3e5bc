//! Kernels in which threads do not cooperate: maps, scatters and custom ops.

use latite_ir::{DType, Dim, Foreign, Op, Value};

use super::{BUSY_THREADS, Context, Joined, floor_power, locate};
use crate::coords::unflatten;
use crate::emit::{Axis, Draft, Form, Launch, Reader, Shader, glsl_type};
use crate::plan::Plan;

/// Up to this many updates that combine are applied in order, which makes float sums repeatable.
const MOST_SERIAL_UPDATES: i64 = 256;

fn launch(mut shader: Shader, name: String, templates: &'static [&'static str], threads: i64, items: &Dim) -> Draft {
    shader.define_size("ITEMS", items);
    let groups = items.ceil_div(&threads.into());
    shader.finish(Launch { name, templates, threads, groups, shared_bytes: 0, uses_subgroups: false })
}

pub fn map(context: &mut Context) -> Draft {
    let (plan, head) = (context.plan, context.kernel.head);
    let (ty, storage) = (plan.graph.ty(head), plan.storage(head));
    let (all, bits) = (Joined::new(&ty.shape, storage.order.iter().copied()), storage.format.bits());
    // A small tensor is quickest with a thread for each word of it, and a large one with 16 bytes a thread.
    let widest = 128 / bits;
    let lanes = match context.stores_texture() {
        true => widest,
        false => floor_power(all.len().hint() / (BUSY_THREADS / 8)).clamp((32 / bits).max(1), widest),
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
    launch(shader, format!("map x{lanes}"), &[include_str!("../../glsl/map.glsl")], threads, &items)
}

/// The data's axes before the indexed ones, the shape that the indices broadcast to, and the data's axes after.
pub fn scatter_shapes(plan: &Plan, scatter: Value) -> [Vec<Dim>; 3] {
    let node = plan.node(scatter);
    let (Op::Scatter { axis, .. }, indices) = (&node.op, &node.inputs[2..]) else {
        unreachable!("the head is a scatter")
    };
    let mut updates = vec![Dim::from(1); indices.iter().map(|&index| plan.graph.rank(index)).max().unwrap_or(0)];
    for &index in indices {
        let aligned = updates.iter_mut().rev().zip(plan.graph.shape(index).iter().rev());
        aligned.filter(|(_, extent)| !extent.is(1)).for_each(|(joint, extent)| *joint = extent.clone());
    }
    [node.ty.shape[..*axis].to_vec(), updates, node.ty.shape[axis + indices.len()..].to_vec()]
}

pub fn scatter(context: &mut Context) -> Draft {
    let node = context.plan.node(context.kernel.head);
    let shapes = scatter_shapes(context.plan, context.kernel.head);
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
    launch(shader, name.into(), &[include_str!("../../glsl/scatter.glsl")], threads, &items)
}

pub fn custom(context: &mut Context, foreign: &Foreign) -> Draft {
    let (graph, threads) = (&context.plan.graph, context.threads(128));
    let (node, source) = (graph.node(context.kernel.head), context.settings.custom.get(&foreign.name));
    let mut shader = context.shader();
    let extents = |shader: &mut Shader, name: &str, shape: &[Dim]| {
        let names: Vec<String> = (0..shape.len()).map(|axis| format!("{name}_axis{axis}")).collect();
        names.iter().zip(shape).for_each(|(name, extent)| shader.define_size(name, extent));
        let list = names.iter().map(|name| format!("{name}, ")).collect::<String>();
        shader.append(format_args!("uint {name}(int axis) {{ return uint(int[]({list}1)[axis]); }}"));
    };
    for (number, &value) in node.inputs.iter().enumerate() {
        let (ty, name) = (graph.ty(value), format!("operand{number}"));
        let (axes, scalar) = (vec![Axis { extent: ty.elements(), checked: true }], glsl_type(ty.dtype));
        let locate = |at: &[Dim]| unflatten(&at[0], &ty.shape);
        shader.reader(Reader { name: &name, value, axes, lanes: 1, form: Form::Scalars, locate: &locate });
        let read = format!("{scalar} x[1]; {name}(index_from_u32(i), x); return x[0];");
        shader.append(format_args!("{scalar} load{number}(uint i) {{ {read} }}"));
        extents(&mut shader, &format!("extent{number}"), &ty.shape);
    }
    extents(&mut shader, "extent", &node.ty.shape);
    // An attribute whose name is no identifier could not be referred to, and must not become code.
    let is_identifier = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    for (name, values) in foreign.attributes.iter().filter(|(name, values)| is_identifier(name) && !values.is_empty()) {
        let items: Vec<String> = (0..values.len()).map(|number| format!("ITEM{number}_OF_{name}")).collect();
        items.iter().zip(values).for_each(|(item, value)| shader.define_scalar(item, DType::F32, value.0.into()));
        let list = if let [only] = &items[..] { only.clone() } else { format!("float[]({})", items.join(", ")) };
        shader.define(&format!("ATTR_{name}"), list);
    }
    shader.define("T", glsl_type(node.ty.dtype));
    shader.define("RESULT", foreign.result);
    shader.append(source.map_or("", String::as_str));
    shader.finisher(&[Axis::exact(&node.ty.elements())], 1, &|at| unflatten(&at[0], &node.ty.shape));
    launch(shader, "custom".into(), &[include_str!("../../glsl/custom.glsl")], threads, &node.ty.elements())
}
