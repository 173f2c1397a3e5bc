//! Splits a graph into segments that run in order, each wholly on Vulkan or wholly on the CPU.
//!
//! The number of Vulkan partitions is the least that the dependencies allow: the most times that any path enters
//! Vulkan. Nodes that could go in several partitions are placed by minimum cuts, so that few bytes cross.

mod cost;
mod dependencies;
mod flow;
mod kept;
mod pieces;
mod stages;

use std::collections::{BTreeMap, BTreeSet};

use latite_ir::{Flow, Graph, Op, Update, Value};

pub use cost::flops;
use dependencies::{Dependencies, Role};
pub use kept::Hidden;
use kept::Patterns;
pub use pieces::{PassedValue, Piece, Pieces};

use crate::Target;
use crate::registry::{self, Reason};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PartitionOptions {
    /// Ops of the IR or of the source model, in any spelling that [`registry::same_op`] accepts.
    pub keep_on_cpu: Vec<String>,
    /// Leaves a partition between CPU segments on the CPU if it costs more to reach than it saves.
    pub keep_islands_on_cpu: bool,
    /// The foreign ops that have a GLSL kernel.
    pub glsl_ops: BTreeSet<String>,
    /// The foreign ops that have a CPU kernel.
    pub cpu_ops: BTreeSet<String>,
    /// The nodes that the kernel cutter could not fit to the target.
    pub misfits: BTreeMap<Value, Reason>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Backend {
    Vulkan,
    Cpu,
}

/// Inputs, constants and arithmetic on sizes belong to no segment: each segment that uses one gets a copy.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    pub backend: Backend,
    /// In the graph's order.
    pub nodes: Vec<Value>,
    pub updates: Vec<Update>,
    /// What a Vulkan partition takes from and gives to other segments, at the sizes' hints. The first upload of a
    /// model's input is not counted, as any program must make it.
    pub bytes_in: u64,
    pub bytes_out: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partitioning {
    /// In running order. There is at least one.
    pub segments: Vec<Segment>,
    /// For each node on the CPU, why.
    pub reasons: BTreeMap<Value, Reason>,
    /// The bytes that a run copies between host and device because the graph is split.
    pub transfer_bytes: u64,
}

pub fn partition(graph: &Graph, target: &Target, options: &PartitionOptions) -> Partitioning {
    let constant = dependencies::constants(graph);
    let mut judge = Judge { graph, target, options, patterns: Patterns::new(&options.keep_on_cpu) };
    let computed = graph.values().filter(|&value| !constant[value.index()] && !dependencies::is_leaf(graph.op(value)));
    let reasons = computed.filter_map(|value| Some((value, judge.reason(value)?))).collect();
    let partitioning = Partitioning::with_reasons(graph, reasons);
    if options.keep_islands_on_cpu { cost::without_islands(graph, partitioning, options) } else { partitioning }
}

/// Adds to the nodes on the CPU those that must go with them: the rest of a loop, and the reading of a size.
fn add_followers(graph: &Graph, reasons: &mut BTreeMap<Value, Reason>) {
    if reasons.is_empty() {
        return;
    }
    let (flow, constant) = (Flow::of(graph), dependencies::constants(graph));
    let leader = |value| dependencies::leader(graph, &flow, value);
    let is_item = |&value: &Value| matches!(graph.op(value), Op::Item(_));
    let mut causes: BTreeMap<Value, Value> = reasons.keys().rev().map(|&value| (leader(value), value)).collect();
    for item in graph.values().filter(is_item).filter(|&item| leader(item) == item) {
        if let Some(&cause) = causes.get(&leader(graph.node(item).inputs[0])) {
            causes.entry(item).or_insert(cause);
        }
    }
    for value in graph.values().filter(|&value| !constant[value.index()] && !dependencies::is_leaf(graph.op(value))) {
        if let Some(&cause) = causes.get(&leader(value)) {
            reasons.entry(value).or_insert_with(|| Reason::Follows { node: graph.node(cause).origin.name.clone() });
        }
    }
}

struct Judge<'a> {
    graph: &'a Graph,
    target: &'a Target,
    options: &'a PartitionOptions,
    patterns: Patterns<'a>,
}

impl Judge<'_> {
    fn reason(&mut self, value: Value) -> Option<Reason> {
        let node = self.graph.node(value);
        if let Some(custom) = node.op.custom() {
            let name = custom.name.clone();
            match (self.options.glsl_ops.contains(&name), self.options.cpu_ops.contains(&name)) {
                (false, false) => return Some(Reason::UnknownOp { name }),
                (false, true) => return Some(Reason::CpuKernelOnly { name }),
                (true, _) => {}
            }
        }
        let refused = registry::check(self.graph, value, self.target).err();
        let refused = refused.or_else(|| self.options.misfits.get(&value).cloned());
        refused.or_else(|| self.patterns.find(node).map(|pattern| Reason::KeptOnCpu { pattern: pattern.clone() }))
    }
}

impl Partitioning {
    pub fn vulkan_partitions(&self) -> usize {
        self.segments.iter().filter(|segment| segment.backend == Backend::Vulkan).count()
    }

    /// The partitioning that there would be if Vulkan took the CPU nodes for which `supported` holds. For reports: it
    /// cannot be run.
    pub fn supposing(&self, graph: &Graph, supported: impl Fn(Value) -> bool) -> Self {
        let left = self.reasons.iter().filter(|&(&value, reason)| !supported(value) && !reason.is_inherited());
        Self::with_reasons(graph, left.map(|(&value, reason)| (value, reason.clone())).collect())
    }

    fn with_reasons(graph: &Graph, mut reasons: BTreeMap<Value, Reason>) -> Self {
        add_followers(graph, &mut reasons);
        let dependencies = Dependencies::new(graph, &reasons);
        let stages = stages::assign(&dependencies);
        let empty = |backend| Segment { backend, nodes: Vec::new(), updates: Vec::new(), bytes_in: 0, bytes_out: 0 };
        let last = stages.iter().copied().max().unwrap_or(0);
        let mut segments: Vec<Segment> = (0..=last).flat_map(|_| [Backend::Cpu, Backend::Vulkan].map(empty)).collect();
        for (task, role) in dependencies.roles.iter().enumerate() {
            let stage = stages[dependencies.leaders[task]];
            let segment = match role {
                Role::Cpu => &mut segments[2 * stage],
                Role::Vulkan => &mut segments[2 * stage + 1],
                Role::Input | Role::Copied => continue,
            };
            match task.checked_sub(graph.nodes.len()) {
                Some(update) => segment.updates.push(graph.updates[update]),
                None => segment.nodes.push(Value::new(task)),
            }
        }
        segments.retain(|segment| !segment.nodes.is_empty() || !segment.updates.is_empty());
        if segments.is_empty() {
            segments.push(empty(Backend::Vulkan));
        }
        Self::measured(graph, segments, reasons)
    }

    /// For each node, the index of the segment that it belongs to.
    pub fn owners(&self, graph: &Graph) -> Vec<Option<usize>> {
        let mut owners = vec![None; graph.nodes.len()];
        for (index, segment) in self.segments.iter().enumerate() {
            segment.nodes.iter().for_each(|value| owners[value.index()] = Some(index));
        }
        owners
    }

    /// Counts the bytes that cross.
    fn measured(graph: &Graph, segments: Vec<Segment>, reasons: BTreeMap<Value, Reason>) -> Self {
        let mut whole = Self { segments, reasons, transfer_bytes: 0 };
        let owners = whole.owners(graph);
        let (mut uploaded, mut downloaded) = (vec![None; owners.len()], vec![false; owners.len()]);
        whole.segments.iter_mut().for_each(|segment| (segment.bytes_in, segment.bytes_out) = (0, 0));
        for index in 0..whole.segments.len() {
            let (earlier, later) = whole.segments.split_at_mut(index);
            let Segment { backend, nodes, updates, bytes_in, .. } = &mut later[0];
            let on_vulkan = *backend == Backend::Vulkan;
            let operands = nodes.iter().flat_map(|&value| &graph.node(value).inputs);
            let operands = operands.filter(|&&operand| !(on_vulkan && matches!(graph.op(operand), Op::State(_))));
            for &used in operands.chain(updates.iter().map(|update| &update.value)) {
                let (at, is_input) = (used.index(), matches!(graph.op(used), Op::Input(_)));
                let maker = owners[at].and_then(|owner| earlier.get_mut(owner));
                if on_vulkan && (is_input || maker.is_some()) {
                    let last = uploaded[at].replace(index);
                    if last != Some(index) && !(is_input && last.is_none()) {
                        *bytes_in = bytes_in.saturating_add(cost::bytes(graph.ty(used)));
                    }
                }
                if let Some(maker) = maker.filter(|maker| maker.backend == Backend::Vulkan && !downloaded[at]) {
                    downloaded[at] = true;
                    maker.bytes_out = maker.bytes_out.saturating_add(cost::bytes(graph.ty(used)));
                }
            }
        }
        let crossings = whole.segments.iter().flat_map(|segment| [segment.bytes_in, segment.bytes_out]);
        whole.transfer_bytes = crossings.fold(0, u64::saturating_add);
        whole
    }
}
