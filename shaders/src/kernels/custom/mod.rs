//! Ops whose GLSL the user wrote.

use latite_ir::{DType, Dim, Foreign};
use latite_plan::coords::unflatten;

use super::{Context, Variant, one_item_each};
use crate::emit::{Axis, Form, Reader, Shader, glsl_type};

pub fn variants(context: &mut Context, foreign: &Foreign) -> Vec<Variant> {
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
    vec![Variant::new("custom", [one_item_each(shader, &[include_str!("custom.glsl")], threads, &node.ty.elements())])]
}
