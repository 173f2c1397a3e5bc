//! Decides which nodes are stored, and groups them into kernels.

mod group;
mod roles;
mod stores;

use latite_ir::{Graph, Op, Value};

use crate::Plan;
use crate::coords::pair_half;

/// Whether a node may share a kernel with another that computes.
type MayFuse<'a> = &'a dyn Fn(Value) -> bool;

pub fn run(plan: &mut Plan, half: bool, may_fuse: MayFuse) {
    plan.roles = roles::assign(plan);
    stores::choose(plan, half, may_fuse);
    plan.kernels = group::kernels(plan, may_fuse);
    number_levels(plan);
}

/// Takes the levels to count from each stage's start, and makes them count from the plan's.
fn number_levels(plan: &mut Plan) {
    let (mut kernels, mut start) = (plan.kernels.iter_mut().peekable(), 0);
    for (number, stage) in plan.stages.iter_mut().enumerate() {
        stage.levels = start..start + 1;
        while let Some(kernel) = kernels.next_if(|kernel| plan.places[kernel.head.index()].0 == number) {
            kernel.level += start;
            stage.levels.end = kernel.level + 1;
        }
        start = stage.levels.end;
    }
}

/// Ops that need a kernel of their own.
pub fn is_anchor(op: &Op) -> bool {
    takes_epilogue(op) || matches!(op, Op::Scatter { .. } | Op::ArgSort { .. } | Op::Recurrent(_))
}

fn takes_epilogue(op: &Op) -> bool {
    matches!(
        op,
        Op::MatMul
            | Op::Attention { .. }
            | Op::Reduce { .. }
            | Op::ArgReduce { .. }
            | Op::Scan { .. }
            | Op::Softmax { .. }
            | Op::Norm { .. }
            | Op::Foreign(_)
    ) && op.control().is_none()
}

/// The state that `value` writes straight into, if it is such a scatter.
fn scattered_state(plan: &Plan, value: Value) -> Option<Value> {
    let data = *plan.node(value).inputs.first()?;
    matches!((plan.graph.op(value), plan.graph.op(data)), (Op::Scatter { .. }, Op::State(_))).then_some(data)
}

/// Whether each element of `operand` goes to at most one element of `user`, at a place that is easy to find.
fn passes_on(graph: &Graph, user: Value, operand: Value) -> bool {
    let (node, operand) = (graph.node(user), graph.ty(operand));
    match node.op {
        Op::Reshape(_) | Op::Permute(_) => true,
        Op::Slice { .. } => pair_half(node, operand).is_some(),
        _ => node.op.is_elementwise() && node.ty.elements() == operand.elements(),
    }
}
