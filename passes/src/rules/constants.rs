//! Constant folding. Only small results are made here: an expression over a large weight stays in the graph, and the
//! backend evaluates it when it packs that weight.

use latite_cpu::Sizes;
use latite_ir::{Control, DType, Dim, Node, Op, Tensor, Value};

use crate::rewrite::{Facts, Rewriter, Rule};

/// These leave the outline of a quantized weight as it is.
pub const SCALAR_RULES: &[Rule] = &[
    Rule("empty-result", empty_result),
    Rule("uniform-constant", uniform_constant),
    Rule("fold-scalar", fold_scalar),
    Rule("known-branch", known_branch),
];

pub const RULES: &[Rule] = &[Rule("fold-constant", fold_constant)];

fn empty_result(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let computed = !node.inputs.is_empty() && node.op.custom().is_none() && node.op.defined_symbol().is_none();
    let computed = computed && node.op.control().is_none_or(|control| control == Control::Choose);
    let is_filled = matches!(node.op, Op::Expand(_)) && rw.scalar_of(node.inputs[0]).is_some();
    let is_empty = computed && !is_filled && node.ty.shape.iter().any(|extent| extent.is(0));
    is_empty.then(|| rw.full(node.ty.dtype, &node.ty.shape, 0))?
}

fn known_branch(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (Some(Control::Choose), &[condition, if_true, if_false]) = (node.op.control(), &node.inputs[..]) else {
        return None;
    };
    let taken = if if_true == if_false || rw.size_of(condition)?.as_const()? != 0 { if_true } else { if_false };
    rw.reshape(taken, &node.ty.shape)
}

fn uniform_constant(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Const(tensor) = &node.op else { return None };
    tensor.uniform_value().filter(|_| tensor.len() > 1)?;
    let first = rw.constant(Tensor::new(tensor.dtype(), [], tensor.bytes()[..tensor.dtype().size()].to_vec()).ok()?)?;
    rw.expand(first, &node.ty.shape)
}

fn evaluate(rw: &Rewriter, node: &Node) -> Option<Tensor> {
    let operands = node.inputs.iter().map(|&input| rw.small_constant(input)).collect::<Option<Vec<_>>>()?;
    // What fails here, as an index out of range does, is left to fail when it runs.
    latite_cpu::evaluate(&node.op, &operands.iter().collect::<Vec<_>>(), &mut Sizes::default()).ok()
}

fn may_fold(rw: &Rewriter, node: &Node) -> bool {
    !matches!(node.op, Op::Const(_)) && node.inputs.iter().all(|&input| rw.is_constant(input))
}

fn fold_scalar(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let is_scalar = may_fold(rw, node) && node.ty.shape.iter().all(|extent: &Dim| extent.is(1));
    let tensor = (is_scalar && rw.facts_of(node).is_cheap(Facts::SMALL)).then(|| evaluate(rw, node))??;
    rw.constant(tensor)
}

fn fold_constant(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    if !may_fold(rw, node) || matches!(node.op, Op::Expand(_) | Op::Windows { .. } | Op::Iota(_)) {
        return None;
    }
    let facts = rw.facts_of(node);
    let is_index = |&x: &Value| rw.facts(x).from_indices && rw.scalar_of(x).is_none();
    // A logarithm that is off by a bit moves a position to another bucket, and a GPU's sine is coarse.
    let is_table = !facts.from_indices && (matches!(node.op, Op::Unary(_)) || node.inputs.iter().any(is_index));
    let limit = if is_table && node.op.is_elementwise() { Facts::TABLE } else { Facts::SMALL };
    let is_mask = node.ty.dtype == DType::Bool && node.op.is_elementwise();
    let is_free = facts.from_indices && !matches!(node.op, Op::Sizes(_));
    if !facts.is_cheap(limit) || is_free && !is_mask {
        return None;
    }
    let tensor = evaluate(rw, node).filter(|tensor| !is_free || tensor.uniform_value().is_some())?;
    rw.constant(tensor)
}
