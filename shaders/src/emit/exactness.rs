//! Finds the float ops of a kernel that must round just as the source framework's do, and so are `precise`.
//!
//! A driver may fuse and reorder the others. That matters most through MoltenVK, where each `precise` op is a call.

use std::collections::BTreeSet;

use latite_ir::{Binary, Combine, Node, Op, Unary, Value};
use latite_plan::{Format, Kernel, Plan};

/// Those that are stored with all their bits, or whose last bit a later op of the kernel could make large.
pub fn exact_nodes(plan: &Plan, kernel: &Kernel) -> BTreeSet<Value> {
    let head = plan.node(kernel.head);
    let is_rough = is_float_sum(head) || matches!(head.op, Op::Softmax { .. } | Op::Norm { .. });
    let keeps_its_bits = |value: &Value| plan.storage(*value).format == Format::Plain(plan.graph.dtype(*value));
    let mut exact: BTreeSet<Value> =
        kernel.stores.iter().copied().filter(|it| !is_rough && keeps_its_bits(it)).collect();
    for value in plan.computed_by(kernel).into_iter().rev() {
        let node = plan.node(value);
        if !is_float_sum(node) && (exact.contains(&value) || !is_smooth(plan, node)) {
            exact.insert(value);
            exact.extend(&node.inputs);
        }
    }
    exact
}

/// The order of its terms is the kernel's choice, so its last bits are never the framework's.
fn is_float_sum(node: &Node) -> bool {
    node.ty.dtype.is_float()
        && matches!(node.op, Op::MatMul | Op::Attention { .. } | Op::Reduce { combine: Combine::Sum, .. })
}

/// Whether a rounding of an operand makes no more than a rounding's difference. A subtraction or a second addition may
/// cancel all else, an angle may be huge, and softmax and the norms compute their operand twice and
/// need it to come out the same.
fn is_smooth(plan: &Plan, node: &Node) -> bool {
    use {Binary::*, Unary::*};
    let passes = match &node.op {
        Op::Unary(op) => matches!(op, Neg | Abs | Sqrt | Rsqrt | Exp | Expm1 | Tanh | Sigmoid | Erf),
        Op::Binary(Add) => !node.inputs.iter().any(|&term| matches!(plan.graph.op(term), Op::Binary(Add | Sub))),
        Op::Binary(op) => matches!(op, Mul | Div | Min | Max),
        Op::Select | Op::Cast(_) | Op::Rotary { .. } | Op::Dequantize { .. } => true,
        op => op.is_view() || matches!(op, Op::Pad { .. } | Op::Concat { .. } | Op::Gather { .. }),
    };
    passes && node.ty.dtype.is_float()
}
