//! The kernel plan: which tensors exist in memory, in what form, and which kernel writes each.

use std::collections::{BTreeSet, HashMap, HashSet};

use latite_ir::{Control, DType, Dim, Graph, Node, Op, Scalar, Value};
use latite_schema::Limits;

use crate::{
    Kernel, Memory, Resource, Result, Scratch, Stage, Step, Storage, Weights, fusion, legalize, memory, relays, storage,
};

#[derive(Debug, Clone)]
pub struct Settings {
    /// What every device of the target has.
    pub limits: Limits,
    /// Store the operands of products in f16.
    pub half: bool,
    /// The partition's nodes whose operands stay f32 all the same.
    pub in_f32: BTreeSet<Value>,
    /// Store tensors in 3-D textures where kernels take them.
    pub textures: bool,
    pub fuse: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Dead,
    /// Every element is this value, which goes into the shader's text.
    Literal(Scalar),
    /// Evaluated when lowering, and stored in the program.
    Weight,
    /// An input, a state, or a variable of a branch or a loop.
    External,
    /// Computed again wherever it is read.
    Inline,
    /// Computed by one kernel, from which others get it through memory.
    Stored,
}

/// Why a copy must reach memory. Most copies become the end of another kernel's epilogue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CopyKind {
    /// Only the order of axes matters.
    Layout,
    /// Row-major and of its own dtype.
    Dense,
    /// Overwrites this state or carried value once nothing needs the old value.
    Update(Value),
}

/// What an attention does to its scores, besides scaling them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scoring {
    /// An f32 literal. Products are multiplied by it, and pass through a tanh, before they are scaled.
    pub slope: Option<Value>,
    pub mask: Option<Value>,
    /// An i32 for each query. No key at or past it is seen, whatever the mask says.
    pub limit: Option<Value>,
    /// One more score for each query, which has no value.
    pub sinks: Option<Value>,
    pub newest: Option<Newest>,
}

/// A key and its value that stand in for those at one place. The attention never uses what the cache holds there, so
/// they may be stored before it, beside it or after it.
#[derive(Debug, Clone, Copy)]
pub struct Newest {
    /// One i32.
    pub place: Value,
    /// These have the shapes of all the keys and values, and are the same at every place.
    pub key: Value,
    pub value: Value,
}

/// Each step fills in the next fields.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// Has no convolution. An attention's operands after the third are those of its entry in `scorings`.
    pub graph: Graph,
    /// For each node, the partition's node that it comes from.
    pub origins: Vec<Value>,
    /// For each node, its axes from outermost to innermost in memory, should it be stored.
    pub orders: Vec<Vec<usize>>,
    pub copies: HashMap<Value, CopyKind>,
    pub scorings: HashMap<Value, Scoring>,
    pub(crate) homes: Vec<Value>,
    /// For each node, its stage, and a size that is 1 when it is needed and else 0.
    pub(crate) places: Vec<(usize, Dim)>,
    /// There is at least one.
    pub stages: Vec<Stage>,
    /// The types that a `bitcast` reads or gives, whose loads and stores must keep the bits of a NaN.
    pub bitcast_dtypes: HashSet<DType>,

    pub roles: Vec<Role>,
    /// In the order that they run.
    pub kernels: Vec<Kernel>,

    pub storage: Vec<Storage>,

    pub memory: Memory,
}

impl Plan {
    /// Runs every step but [`Plan::allocate`]. The nodes in `apart`, which come from an earlier plan of the same
    /// partition, are fused with nothing.
    pub fn new(partition: &Graph, settings: &Settings, apart: &BTreeSet<Value>, weights: &mut Weights) -> Result<Self> {
        let mut plan = legalize::run(partition, settings.half)?;
        plan.verify(Step::Legalization)?;
        fusion::run(&mut plan, settings.half, &|value| settings.fuse && !apart.contains(&value));
        relays::run(&mut plan);
        plan.verify(Step::Fusion)?;
        storage::run(&mut plan, settings, weights)?;
        plan.verify(Step::Storage)?;
        Ok(plan)
    }

    /// Places the tensors, together with what the kernels' variants turned out to need: scratch tensors, and the
    /// resources through which they make `reports`.
    pub fn allocate(&mut self, scratch: Vec<Scratch>, reports: &[Resource], weights: &mut Weights) -> Result<()> {
        self.memory = memory::run(self, scratch, reports, weights)?;
        self.verify(Step::Allocation)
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

    /// The value whose memory this one shares: a scatter writes into its data, and a copy into its state or variable.
    pub fn home(&self, value: Value) -> Value {
        self.homes[value.index()]
    }

    /// Whether the host has more to do than to submit the kernels once.
    pub fn is_staged(&self) -> bool {
        self.stages.len() > 1 || !self.stages[0].readbacks.is_empty()
    }

    pub fn stage(&self, value: Value) -> usize {
        self.places[value.index()].0
    }

    /// A size that is 1 when a node is needed, and else 0.
    pub fn need(&self, value: Value) -> &Dim {
        &self.places[value.index()].1
    }

    /// The copies that give a variable its value: one for each side of a choice, or a carried value's first.
    pub fn assignments(&self, value: Value) -> &[Value] {
        match self.graph.op(value).control() {
            Some(Control::Choose) => &self.node(value).inputs[1..],
            Some(Control::Carry { .. }) => &self.node(value).inputs,
            _ => &[],
        }
    }

    /// What is wanted although no kernel may read it.
    pub(crate) fn roots(&self) -> impl Iterator<Item = Value> + '_ {
        let read_back = self.stages.iter().flat_map(|stage| &stage.readbacks).map(|readback| readback.value);
        self.graph.results().chain(read_back).chain(self.graph.loops())
    }

    /// The state or carried value that this copy overwrites.
    pub fn updated_state(&self, value: Value) -> Option<Value> {
        if let Some(&CopyKind::Update(state)) = self.copies.get(&value) { Some(state) } else { None }
    }

    /// The operands of `value` and of the inline nodes behind them, in dependency order.
    pub fn behind(&self, value: Value) -> Vec<Value> {
        let (mut seen, mut pending) = (BTreeSet::new(), self.node(value).inputs.clone());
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
        matches!(self.role(value), Role::Weight | Role::External | Role::Stored)
    }

    pub fn is_computed(&self, value: Value) -> bool {
        matches!(self.role(value), Role::Inline | Role::Stored)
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
