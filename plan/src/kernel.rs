//! A kernel: one *head*, which pulls its operands through any inline nodes, and an *epilogue* of elementwise ops and
//! views that its result passes through on the way to memory.

use std::collections::BTreeSet;

use latite_ir::{DType, Dim, Op, Value};

use crate::{Plan, Role, finds_survivors, is_anchor};

/// A product of no more rows than this reads its weights once, and needs no tiles.
pub const MOST_UNTILED_ROWS: i64 = 8;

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
    /// Whether the head is a product whose operands may be rounded to 16 bits.
    pub half: bool,
}

impl Plan {
    /// The kind of kernel, for people.
    pub fn label(&self, kernel: &Kernel) -> &'static str {
        match self.graph.op(kernel.head) {
            Op::MatMul if self.behind(kernel.head).into_iter().any(|value| self.is_inline_windows(value)) => "conv",
            op if finds_survivors(op) => "suppress",
            op if is_anchor(op) => op.name(),
            _ => "map",
        }
    }

    /// The kernel's head and epilogue, and all that they take as operands directly or through inline nodes.
    pub fn involved(&self, kernel: &Kernel) -> BTreeSet<Value> {
        let own = || std::iter::once(kernel.head).chain(kernel.epilogue.iter().copied());
        let roots = own().filter(|&value| self.role(value) == Role::Stored);
        own().chain(roots.flat_map(|root| self.behind(root))).collect()
    }

    /// Every node that the kernel computes, in dependency order.
    pub fn computed_by(&self, kernel: &Kernel) -> Vec<Value> {
        let is_own = |value: &Value| *value == kernel.head || kernel.epilogue.contains(value);
        self.involved(kernel).into_iter().filter(|value| is_own(value) || self.role(*value) == Role::Inline).collect()
    }

    /// The names of the source model's nodes that the kernel computes.
    pub fn source_names(&self, kernel: &Kernel) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let names = self.computed_by(kernel).into_iter().map(|value| &self.node(value).origin.name);
        names.filter(|name| !name.is_empty() && seen.insert(*name)).cloned().collect()
    }

    /// The data's axes before the indexed ones, the shape that the indices broadcast to, and the data's axes after.
    pub fn scatter_shapes(&self, scatter: Value) -> [Vec<Dim>; 3] {
        let node = self.node(scatter);
        let (Op::Scatter { axis, .. }, indices) = (&node.op, &node.inputs[2..]) else {
            unreachable!("the node is a scatter")
        };
        let mut updates = vec![Dim::from(1); indices.iter().map(|&index| self.graph.rank(index)).max().unwrap_or(0)];
        for &index in indices {
            let aligned = updates.iter_mut().rev().zip(self.graph.shape(index).iter().rev());
            aligned.filter(|(_, extent)| !extent.is(1)).for_each(|(joint, extent)| *joint = extent.clone());
        }
        [node.ty.shape[..*axis].to_vec(), updates, node.ty.shape[axis + indices.len()..].to_vec()]
    }

    /// How many elements the kernel's head writes.
    pub fn work_items(&self, kernel: &Kernel) -> Dim {
        match self.graph.op(kernel.head) {
            Op::Scatter { .. } => self.scatter_shapes(kernel.head).iter().flatten().product(),
            _ => self.graph.ty(kernel.head).elements(),
        }
    }

    pub fn flops(&self, kernel: &Kernel) -> Dim {
        let (graph, items) = (&self.graph, self.work_items(kernel));
        let node = graph.node(kernel.head);
        let shape = |operand: usize| graph.shape(node.inputs[operand]);
        match node.op {
            Op::MatMul => items * &shape(0)[shape(0).len() - 1] * 2,
            Op::Attention { .. } => {
                shape(0)[..3].iter().product::<Dim>() * &shape(1)[2] * (&shape(1)[3] + &shape(2)[3]) * 2
            }
            Op::Recurrent(_) => graph.ty(node.inputs[0]).elements() * &shape(1)[1] * 2,
            Op::Reduce { .. } | Op::ArgReduce { .. } => graph.ty(node.inputs[0]).elements(),
            _ => items,
        }
    }

    /// A gather or scatter touches only part of its table, so nothing counts for more than the kernel's own size.
    pub fn bytes_moved(&self, kernel: &Kernel) -> Dim {
        let (items, op) = (self.work_items(kernel), self.graph.op(kernel.head));
        let sparse = !is_anchor(op) || matches!(op, Op::Scatter { .. });
        let moved = |&value: &Value| {
            let whole = self.stored_bytes(value);
            if sparse { whole.minimum(&(&items * (self.storage(value).format.bits() / 8).max(1))) } else { whole }
        };
        kernel.reads.iter().chain(&kernel.stores).collect::<BTreeSet<_>>().into_iter().map(moved).sum()
    }

    pub fn stored_bytes(&self, value: Value) -> Dim {
        self.storage(value).format.bytes(&self.stored_shape(value).iter().product())
    }

    /// The part of a value's shape that lies in memory.
    pub fn stored_shape(&self, value: Value) -> Vec<Dim> {
        let mut shape = self.graph.shape(value).to_vec();
        if let Some((axis, len)) = self.storage(value).prefix {
            shape[axis] = shape[axis].minimum(&len.into());
        }
        shape
    }

    /// Whether any value in the kernel has a dtype for which `holds` is true.
    pub fn involves(&self, kernel: &Kernel, holds: impl Fn(DType) -> bool) -> bool {
        self.involved(kernel).into_iter().any(|value| holds(self.graph.dtype(value)))
    }
}
