//! The graph: nodes in dependency order, and what enters and leaves.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use crate::{DType, Dim, Op, Symbol, Tensor};

/// A node, and its result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

impl Value {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Type {
    pub dtype: DType,
    pub shape: Vec<Dim>,
}

impl Type {
    pub fn new(dtype: DType, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Self {
        Self { dtype, shape: shape.into_iter().map(Into::into).collect() }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn elements(&self) -> Dim {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> Dim {
        self.elements() * Dim::from(self.dtype.size())
    }

    /// The shape, if it has no symbol.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.iter().map(Dim::as_usize).collect()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents: Vec<String> = self.shape.iter().map(Dim::to_string).collect();
        write!(f, "{}[{}]", self.dtype, extents.join(", "))
    }
}

/// The node of the source model that a node came from. What the source does not say is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub name: String,
    /// Such as `aten.logical_or.default` or `BitwiseAnd`.
    pub op: String,
    /// Such as `layers.0.attention`.
    pub module: String,
    /// Such as `model.py:41`.
    pub line: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<Value>,
    pub ty: Type,
    pub origin: Arc<Origin>,
}

impl Node {
    /// Every symbol in the node's attributes and result type.
    pub fn symbols(&self) -> BTreeSet<Symbol> {
        let mut symbols = self.op.symbols();
        self.ty.shape.iter().for_each(|extent| extent.collect_symbols(&mut symbols));
        symbols
    }
}

impl Op {
    /// Every symbol in the sizes among the op's attributes.
    pub fn symbols(&self) -> BTreeSet<Symbol> {
        let mut symbols = BTreeSet::new();
        self.map_dims(|dim| {
            dim.collect_symbols(&mut symbols);
            dim.clone()
        });
        symbols
    }
}

/// A tensor that the caller passes. Each symbol gets its value from an extent of the form `a * symbol + b`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Input {
    pub name: String,
    pub ty: Type,
}

/// A symbol that is an element of an integer or bool input, read on the host before a run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InputValue {
    pub symbol: Symbol,
    pub input: usize,
    pub element: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    pub name: String,
    pub value: Value,
}

/// A tensor that lasts from run to run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct State {
    pub name: String,
    pub initial: Tensor,
}

/// What a state holds after a run. A state has at most one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Update {
    pub state: usize,
    pub value: Value,
}

/// A condition on sizes that a run must meet, checked as soon as its symbols have values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Guard {
    pub must_be_zero: Dim,
    /// What is required, for the user who broke it.
    pub message: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Graph {
    /// A node comes after its operands, and after the nodes that define its symbols.
    pub nodes: Vec<Node>,
    pub inputs: Vec<Input>,
    pub input_values: Vec<InputValue>,
    pub states: Vec<State>,
    pub outputs: Vec<Output>,
    pub updates: Vec<Update>,
    pub guards: Vec<Guard>,
}

impl Graph {
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + use<> {
        (0..self.nodes.len()).map(Value::new)
    }

    pub fn node(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }

    pub fn op(&self, value: Value) -> &Op {
        &self.node(value).op
    }

    pub fn ty(&self, value: Value) -> &Type {
        &self.node(value).ty
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.ty(value).dtype
    }

    pub fn shape(&self, value: Value) -> &[Dim] {
        &self.ty(value).shape
    }

    pub fn rank(&self, value: Value) -> usize {
        self.shape(value).len()
    }

    /// The tensor of a `Const` node.
    pub fn constant_of(&self, value: Value) -> Option<&Tensor> {
        match self.op(value) {
            Op::Const(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The values that outlive a run: outputs, then state updates.
    pub fn results(&self) -> impl Iterator<Item = Value> + '_ {
        self.outputs.iter().map(|output| output.value).chain(self.updates.iter().map(|update| update.value))
    }

    /// For each node, the nodes that take it as an operand, in order and once each.
    pub fn users(&self) -> Vec<Vec<Value>> {
        let mut users = vec![Vec::new(); self.nodes.len()];
        for value in self.values() {
            for input in &self.node(value).inputs {
                if users[input.index()].last() != Some(&value) {
                    users[input.index()].push(value);
                }
            }
        }
        users
    }
}
