//! What must come before what. A *task* is a node, or one of the state updates, which are numbered after the nodes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use latite_ir::{Flow, Graph, Op, Value};

use super::cost;
use crate::registry::Reason;
use crate::rewrite::is_constant_given;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// On the host from the start.
    Input,
    /// Made again by each segment that uses it.
    Copied,
    Cpu,
    Vulkan,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    /// Whether `to` reads the tensor of `from`, rather than only having to follow it.
    pub carries_data: bool,
}

pub(super) struct Dependencies {
    pub roles: Vec<Role>,
    /// The size of each task's result.
    pub bytes: Vec<u64>,
    /// Sorted by `from`, which is less than `to`.
    pub edges: Vec<Edge>,
    /// For each task, the one whose stage it takes. Only those that lead themselves have edges.
    pub leaders: Vec<usize>,
}

/// The node that stands for `value` among the segments. No loop is split, so it is the outermost loop that it is part of.
pub(super) fn leader(graph: &Graph, flow: &Flow, value: Value) -> Value {
    // A loop's results may have extents that are read from others of them.
    let result = if let Op::Item(_) = graph.op(value) { graph.node(value).inputs[0] } else { value };
    let own = if graph.carry_of(result).is_some() { graph.node(result).inputs[0] } else { value };
    flow.loops_around(own).last().unwrap_or(own)
}

pub(super) fn is_leaf(op: &Op) -> bool {
    matches!(op, Op::Input(_) | Op::State(_) | Op::Const(_) | Op::Iota(_) | Op::Sizes(_))
}

/// For each node, whether it can be evaluated while lowering.
pub(super) fn constants(graph: &Graph) -> Vec<bool> {
    let mut constant: Vec<bool> = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        constant.push(is_constant_given(node, |input| constant[input.index()]));
    }
    constant
}

fn roles(graph: &Graph, on_cpu: &BTreeMap<Value, Reason>) -> Vec<Role> {
    let mut roles: Vec<Role> = Vec::with_capacity(graph.nodes.len() + graph.updates.len());
    for (value, constant) in graph.values().zip(constants(graph)) {
        let node = graph.node(value);
        let cheap = node.op.is_view() || node.op.is_elementwise() || matches!(node.op, Op::Concat { .. });
        let from_sizes =
            |input: &Value| roles[input.index()] == Role::Copied && !matches!(graph.op(*input), Op::State(_));
        roles.push(match node.op {
            Op::Input(_) => Role::Input,
            _ if on_cpu.contains_key(&value) => Role::Cpu,
            _ if constant || is_leaf(&node.op) || (cheap && node.inputs.iter().all(from_sizes)) => Role::Copied,
            _ => Role::Vulkan,
        });
    }
    // State lives on the device. Partitions read it in place, but one must hand it to any other reader.
    let read_by_cpu = on_cpu.keys().flat_map(|&value| graph.node(value).inputs.iter().copied());
    for value in read_by_cpu.chain(graph.results()).filter(|&value| matches!(graph.op(value), Op::State(_))) {
        roles[value.index()] = Role::Vulkan;
    }
    roles.extend(graph.updates.iter().map(|_| Role::Vulkan));
    roles
}

impl Dependencies {
    pub fn new(graph: &Graph, on_cpu: &BTreeMap<Value, Reason>) -> Self {
        let (roles, flow) = (roles(graph, on_cpu), Flow::of(graph));
        let updates = (graph.nodes.len()..).zip(&graph.updates);
        let update_of: HashMap<usize, usize> = updates.clone().map(|(task, update)| (update.state, task)).collect();
        let mut edges: Vec<Edge> =
            updates.map(|(to, update)| Edge { from: update.value.index(), to, carries_data: true }).collect();
        let order = |from: usize, to: usize| Edge { from, to, carries_data: false };
        // For each node that is copied, those that find the sizes which any copy needs.
        let (mut definitions, mut finders) = (HashMap::new(), HashMap::<usize, BTreeSet<usize>>::new());
        for (task, node) in graph.nodes.iter().enumerate() {
            // A state's update comes no earlier than any partition that reads it.
            let before_update = |state| update_of.get(state).map(|&update| order(task, update));
            for &input in &node.inputs {
                match graph.op(input) {
                    Op::State(state) if roles[task] == Role::Vulkan => edges.extend(before_update(state)),
                    _ => edges.push(Edge { from: input.index(), to: task, carries_data: true }),
                }
            }
            if let Op::State(state) = &node.op {
                edges.extend(before_update(state));
            }
            if !definitions.is_empty() {
                let mut symbols = node.symbols();
                flow.need(Value::new(task)).collect_symbols(&mut symbols);
                let own = symbols.iter().filter_map(|symbol| definitions.get(symbol));
                let inherited = node.inputs.iter().filter_map(|input| finders.get(&input.index())).flatten();
                let found_by: BTreeSet<usize> = own.chain(inherited).copied().collect();
                edges.extend(found_by.iter().map(|&finder| order(finder, task)));
                if roles[task] == Role::Copied {
                    finders.insert(task, found_by);
                }
            }
            definitions.extend(node.op.defined_symbol().map(|symbol| (symbol, task)));
        }
        let leaders = graph.values().map(|value| leader(graph, &flow, value).index());
        let leaders: Vec<usize> = leaders.chain(graph.nodes.len()..roles.len()).collect();
        edges.iter_mut().for_each(|edge| (edge.from, edge.to) = (leaders[edge.from], leaders[edge.to]));
        edges.retain(|edge| edge.from != edge.to);
        debug_assert!(edges.iter().all(|edge| edge.from < edge.to));
        edges.sort_unstable();
        edges.dedup();
        let bytes =
            graph.nodes.iter().map(|node| cost::bytes(&node.ty)).chain(graph.updates.iter().map(|_| 0)).collect();
        Self { roles, bytes, edges, leaders }
    }

    /// How many stages later than its source an edge's target must be. A stage is a CPU segment and then a partition.
    pub fn delay(&self, edge: &Edge) -> usize {
        usize::from(self.roles[edge.from] == Role::Vulkan && self.roles[edge.to] == Role::Cpu)
    }
}
