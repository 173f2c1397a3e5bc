//! Decides which nodes are stored, and groups them into kernels.

mod group;
mod roles;
mod stores;

use latite_ir::{Graph, Op, Value};

use crate::Plan;
use crate::coords::pair_half;

/// Whether a node may share a kernel with another that computes.
type MayFuse<'a> = &'a dyn Fn(Value) -> bool;

pub fn run(plan: &mut Plan, may_fuse: MayFuse) {
    plan.roles = roles::assign(plan);
    stores::choose(plan, may_fuse);
    plan.kernels = group::kernels(plan, may_fuse);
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
    )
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
