//! Decides which tensors exist in memory, in what form, and which kernel writes each.
//!
//! A kernel computes one *head*, pulling its operands through any inline nodes, and pushes the result through an
//! *epilogue* of elementwise ops and views, storing whichever of those other kernels need.

mod group;
mod roles;
mod storage;
mod stores;

use latite_ir::{Graph, Node, Op, Scalar, Value};

pub use storage::{Format, Storage, Texture};

use crate::prepare::{Notes, prepare};
use crate::weights::Weights;
use crate::{Result, Settings};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Dead,
    /// Every element is this value, which goes into the shader's text.
    Literal(Scalar),
    /// Evaluated when lowering, and stored in the program.
    Weight,
    /// An input or a state.
    Given,
    /// Computed again wherever it is read.
    Inline,
    /// Computed by one kernel, from which others get it through memory.
    Owned,
}

#[derive(Debug, Clone)]
pub struct Kernel {
    pub head: Value,
    /// In dependency order.
    pub epilogue: Vec<Value>,
    /// The head or epilogue nodes that reach memory.
    pub stores: Vec<Value>,
    /// What it reads from memory.
    pub reads: Vec<Value>,
    /// Kernels of one level do not depend on each other.
    pub level: usize,
    /// Whether the epilogue joins neighbouring pairs of the head's elements.
    pub paired: bool,
}

pub struct Plan {
    pub graph: Graph,
    pub notes: Notes,
    pub roles: Vec<Role>,
    /// In the order that they run.
    pub kernels: Vec<Kernel>,
    pub storage: Vec<Storage>,
}

impl Plan {
    pub fn new(source: &Graph, settings: &Settings, weights: &mut Weights) -> Result<Self> {
        let (graph, notes) = prepare(source)?;
        let roles = roles::assign(&graph, &notes);
        let mut plan = Self { graph, notes, roles, kernels: Vec::new(), storage: Vec::new() };
        stores::choose(&mut plan, settings.fuse);
        plan.kernels = group::kernels(&plan, settings.fuse);
        plan.storage = storage::choose(&plan, settings, weights)?;
        Ok(plan)
    }

    pub fn role(&self, value: Value) -> Role {
        self.roles[value.index()]
    }

    pub fn node(&self, value: Value) -> &Node {
        self.graph.node(value)
    }

    pub fn storage(&self, value: Value) -> &Storage {
        &self.storage[self.home(value).index()]
    }

    /// The value whose memory this one shares: a scatter writes into its data, and a commit into its state.
    pub fn home(&self, mut value: Value) -> Value {
        while let Op::Scatter { .. } = self.graph.op(value) {
            value = self.node(value).inputs[0];
        }
        match self.notes.pins.get(&value) {
            Some(crate::prepare::Pin::Commit(state)) => *state,
            _ => value,
        }
    }

    /// The operands of `value` and of the inline nodes behind them, in dependency order.
    pub fn behind(&self, value: Value) -> Vec<Value> {
        let (mut seen, mut pending) = (std::collections::BTreeSet::new(), self.node(value).inputs.clone());
        while let Some(next) = pending.pop() {
            if seen.insert(next) && self.role(next) == Role::Inline {
                pending.extend(&self.node(next).inputs);
            }
        }
        seen.into_iter().collect()
    }

    /// What reading `value` comes to: the nodes behind it if it is inline, and else itself.
    pub fn sources(&self, value: Value) -> Vec<Value> {
        if self.role(value) == Role::Inline { self.behind(value) } else { vec![value] }
    }

    pub fn in_memory(&self, value: Value) -> bool {
        matches!(self.role(value), Role::Weight | Role::Given | Role::Owned)
    }

    /// Whether `value` is a view of sliding windows that is never stored, as a convolution reads.
    pub fn is_inline_windows(&self, value: Value) -> bool {
        matches!(self.graph.op(value), Op::Windows { .. }) && self.role(value) == Role::Inline
    }

    /// The norm that a matrix-vector product applies to its own input, if any.
    pub fn inline_norm(&self, product: Value) -> Option<Value> {
        let is_norm =
            |&value: &Value| matches!(self.graph.op(value), Op::Norm { .. }) && self.role(value) == Role::Inline;
        self.behind(product).into_iter().find(is_norm)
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
    )
}

/// Whether each element of `operand` goes to at most one element of `user`, at a place that is easy to find.
fn passes_on(graph: &Graph, user: Value, operand: Value) -> bool {
    let (node, operand) = (graph.node(user), graph.ty(operand));
    match node.op {
        Op::Reshape(_) | Op::Permute(_) => true,
        Op::Slice { .. } => crate::coords::pair_half(node, operand).is_some(),
        _ => node.op.is_elementwise() && node.ty.elements() == operand.elements(),
    }
}
