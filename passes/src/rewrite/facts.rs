//! What is known of each value, worked out once from what is known of its operands.

use latite_ir::{Node, Op, Tensor, Value};

use super::Rewriter;

/// The most nodes in a constant expression that is evaluated while rewriting. It keeps the time linear.
const MAX_EVALUATED_NODES: u32 = 256;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Facts {
    /// How many nodes and results took the value in the graph before this round. It guides choices, and never decides
    /// whether a rewrite is right.
    pub uses: u32,
    /// It depends on no input, state or size.
    pub constant: bool,
    /// It comes from `Iota`s and scalars by views and exact ops, so a shader can compute it from its indices.
    pub from_indices: bool,
    /// It is made from a quantized weight, which must stay packed.
    pub packed: bool,
    /// It is a state, or a part of one, perhaps written to.
    pub stateful: bool,
    /// For a constant, the most elements of any tensor that evaluating it makes.
    pub peak: usize,
    /// How many nodes its expression has, as a tree.
    pub nodes: u32,
}

impl Facts {
    /// The most elements in the result of ordinary folding.
    pub const SMALL: usize = 1 << 16;
    /// The most elements in a table that is folded because a GPU would compute it less exactly.
    pub const TABLE: usize = 1 << 20;

    pub fn is_cheap(&self, limit: usize) -> bool {
        self.constant && !self.packed && self.peak <= limit && self.nodes <= MAX_EVALUATED_NODES
    }
}

/// Whether a node depends on no input, state or size, given which of its operands do not.
pub(crate) fn is_constant_given(node: &Node, is_constant: impl Fn(Value) -> bool) -> bool {
    let is_source = matches!(node.op, Op::Input(_) | Op::State(_))
        || node.op.custom().is_some()
        || node.op.control().is_some()
        || node.op.defined_symbol().is_some();
    !is_source && node.inputs.iter().all(|&input| is_constant(input)) && node.symbols().is_empty()
}

impl Rewriter<'_> {
    pub fn facts(&self, value: Value) -> Facts {
        self.facts[value.index()]
    }

    pub fn facts_of(&self, node: &Node) -> Facts {
        let operands = || node.inputs.iter().map(|&input| self.facts(input));
        let constant = is_constant_given(node, |input| self.is_constant(input));
        let elements = node.ty.shape.iter().fold(1usize, |n, extent| n.saturating_mul(extent.as_usize().unwrap_or(1)));
        let exact = match node.op {
            Op::Iota(_) | Op::Sizes(_) | Op::Select => true,
            Op::Const(_) => elements == 1,
            _ if node.op.is_elementwise() => !self.dtype(node.inputs[0]).is_float(),
            _ => node.op.is_view(),
        };
        let made = if matches!(node.op, Op::Const(_)) { 0 } else { elements };
        let keeps_first = node.op.is_view() || matches!(node.op, Op::Scatter { .. });
        Facts {
            uses: 0,
            constant,
            from_indices: exact && operands().all(|operand| operand.from_indices),
            packed: constant
                && (matches!(node.op, Op::Dequantize { .. }) && node.ty.rank() >= 2 || operands().any(|x| x.packed)),
            stateful: matches!(node.op, Op::State(_)) || keeps_first && self.facts(node.inputs[0]).stateful,
            peak: operands().fold(made, |peak, operand| peak.max(operand.peak)),
            nodes: operands().fold(1, |nodes, operand| nodes.saturating_add(operand.nodes)),
        }
    }

    pub fn is_constant(&self, value: Value) -> bool {
        self.facts(value).constant
    }

    /// Whether at most one node takes the value, so that rebuilding it repeats no work.
    pub fn is_private(&self, value: Value) -> bool {
        self.facts(value).uses <= 1
    }

    /// The contents of a constant expression that is quick to evaluate.
    pub fn small_constant(&self, value: Value) -> Option<Tensor> {
        self.facts(value).is_cheap(Facts::TABLE).then(|| latite_cpu::evaluate_value(self, value).ok())?
    }
}
