//! The IR's nodes under the names that the source model has for them.

use std::collections::HashSet;
use std::fmt;

use latite_ir::{Graph, Op, Value};
use latite_passes::Partitioning;
use latite_passes::registry::Reason;
use serde::Serialize;

/// A node of the source model, some or all of which is not on Vulkan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OffGpuNode {
    pub name: String,
    pub op: String,
    pub reason: String,
    /// The kind of reason, for scripts.
    pub code: &'static str,
    pub remedy: String,
    /// Empty where the model does not say.
    pub module: String,
    pub line: String,
    /// The op of the IR that is off the GPU, with the types of its operands and result.
    pub primitive: &'static str,
    pub operands: Vec<String>,
    pub result: String,
    /// An index into the report's segments.
    pub segment: usize,
}

impl OffGpuNode {
    pub(super) fn is_unknown(&self) -> bool {
        self.code == Reason::UnknownOp { name: String::new() }.code()
    }

    /// Such as ` in layers.0 at model.py:41`.
    pub(super) fn place(&self) -> String {
        let parts = [(" in ", &self.module), (" at ", &self.line)].into_iter().filter(|(_, part)| !part.is_empty());
        parts.map(|(word, part)| format!("{word}{part}")).collect()
    }
}

impl fmt::Display for OffGpuNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, op, operands, result, reason, .. } = self;
        write!(f, "`{name}`: {op}({}) -> {result}{}: {reason}", operands.join(", "), self.place())
    }
}

pub(super) fn name_of(graph: &Graph, value: Value) -> String {
    let node = graph.node(value);
    match node.op {
        Op::Input(index) => graph.inputs[index].name.clone(),
        Op::State(index) => graph.states[index].name.clone(),
        _ if node.origin.name.is_empty() => format!("value.{}", value.index()),
        _ => node.origin.name.clone(),
    }
}

pub(super) fn op_of(graph: &Graph, value: Value) -> &str {
    let node = graph.node(value);
    match &node.op {
        Op::Input(_) | Op::State(_) => node.op.name(),
        _ if !node.origin.op.is_empty() => &node.origin.op,
        op => op.custom().map_or(op.name(), |custom| &custom.name),
    }
}

/// The distinct source nodes of these values, in order.
pub(super) fn names_of(graph: &Graph, values: &[Value]) -> Vec<String> {
    let mut seen = HashSet::new();
    values.iter().map(|&value| name_of(graph, value)).filter(|name| seen.insert(name.clone())).collect()
}

/// Each source node once, in running order. What a node cannot do is told rather than what followed from it.
pub(super) fn off_gpu(graph: &Graph, partitioning: &Partitioning) -> Vec<OffGpuNode> {
    let owners = partitioning.owners(graph);
    let mut reasons: Vec<(Value, &Reason)> = partitioning.reasons.iter().map(|(&value, why)| (value, why)).collect();
    reasons.sort_by_key(|(_, reason)| match reason {
        Reason::UnknownOp { .. } => 0,
        Reason::CostlyIsland { .. } => 2,
        _ => 1,
    });
    let mut seen = HashSet::new();
    reasons.retain(|&(value, _)| seen.insert(name_of(graph, value)));
    reasons.sort_by_key(|&(value, _)| (owners[value.index()], value));
    let describe = |(value, reason): (Value, &Reason)| {
        let node = graph.node(value);
        OffGpuNode {
            name: name_of(graph, value),
            op: op_of(graph, value).into(),
            reason: reason.to_string(),
            code: reason.code(),
            remedy: reason.remedy(),
            module: node.origin.module.clone(),
            line: node.origin.line.clone(),
            primitive: node.op.name(),
            operands: node.inputs.iter().map(|&input| graph.ty(input).to_string()).collect(),
            result: node.ty.to_string(),
            segment: owners[value.index()].unwrap_or_default(),
        }
    };
    reasons.into_iter().map(describe).collect()
}
