//! The roles that follow from the graph alone: what is dead, a literal, a weight or an anchor.

use latite_ir::{Graph, Op, Value};

use super::is_anchor;
use crate::{Plan, Role};

/// A constant expression is stored evaluated unless that takes over this many bytes more than its operands do.
const FREE_GROWTH: i64 = 1 << 12;

pub fn assign(plan: &Plan) -> Vec<Role> {
    let (graph, needs_bits) = (&plan.graph, !plan.bitcast_dtypes.is_empty());
    let mut roles: Vec<Role> = Vec::with_capacity(graph.nodes.len());
    for (value, node) in graph.values().zip(&graph.nodes) {
        let role = match &node.op {
            Op::Input(_) | Op::State(_) => Role::External,
            op if op.control().is_some() => Role::External,
            _ if plan.copies.contains_key(&value) || is_anchor(&node.op) => Role::Stored,
            _ if node.ty.elements().is(0) => Role::Literal(0.into()),
            // A literal does not hold all the bits of a NaN.
            Op::Const(tensor) => match tensor.uniform_value() {
                Some(scalar) if !(needs_bits && scalar.to_f64().is_nan()) => Role::Literal(scalar),
                _ => Role::Weight,
            },
            op if op.is_view() && matches!(roles[node.inputs[0].index()], Role::Literal(_)) => {
                roles[node.inputs[0].index()]
            }
            _ if is_weight(graph, &roles, value) => Role::Weight,
            _ => Role::Inline,
        };
        roles.push(role);
    }
    let mut live = vec![false; graph.nodes.len()];
    plan.roots().for_each(|value| live[value.index()] = true);
    for value in graph.values().rev() {
        match roles[value.index()] {
            _ if !live[value.index()] => roles[value.index()] = Role::Dead,
            Role::Inline | Role::Stored | Role::External => {
                graph.node(value).inputs.iter().for_each(|input| live[input.index()] = true)
            }
            _ => {}
        }
    }
    roles
}

fn is_weight(graph: &Graph, roles: &[Role], value: Value) -> bool {
    let node = graph.node(value);
    let constant = |input: &Value| match roles[input.index()] {
        Role::Weight => true,
        Role::Literal(_) => is_evaluable(graph, *input),
        _ => false,
    };
    if node.inputs.is_empty() || !node.inputs.iter().all(constant) || !node.symbols().is_empty() {
        return false;
    }
    let operand_bytes: i64 = node.inputs.iter().map(|&input| graph.ty(input).bytes().hint()).sum();
    // Padding is there to align loads, which only works if it is stored.
    let allowed = if matches!(node.op, Op::Pad { .. }) { 2 * operand_bytes } else { operand_bytes };
    !matches!(node.op, Op::Dequantize { .. } | Op::Expand(_)) && node.ty.bytes().hint() <= allowed + FREE_GROWTH
}

/// Whether a literal is a constant seen through views of fixed size.
fn is_evaluable(graph: &Graph, mut value: Value) -> bool {
    while graph.op(value).is_view() && graph.node(value).symbols().is_empty() {
        value = graph.node(value).inputs[0];
    }
    graph.constant_of(value).is_some()
}
