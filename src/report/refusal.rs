//! The errors for a partitioning that the user did not accept, or that cannot run.

use std::collections::{BTreeMap, BTreeSet};

use latite_io::text::counted;
use latite_ir::Graph;
use latite_passes::Partitioning;

use super::Report;
use super::nodes::{OffGpuNode, off_gpu};
use crate::Options;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    #[error("--strict needs the whole model in one Vulkan partition, and {}", every_reason(nodes))]
    Strict { nodes: Vec<OffGpuNode> },
    #[error("{}", every_unknown_op(nodes))]
    UnknownOps { nodes: Vec<OffGpuNode> },
    #[error("--max-partitions is {most}, and the model takes {found}; `latite report` says why")]
    TooManyPartitions { found: usize, most: usize },
}

fn every_reason(nodes: &[OffGpuNode]) -> String {
    let mut lines = vec![format!("{} off the GPU:", counted(nodes.len(), "node is", "nodes are"))];
    lines.extend(nodes.iter().map(|node| format!("  {node}")));
    let remedies: BTreeSet<&str> = nodes.iter().map(|node| node.remedy.as_str()).collect();
    lines.extend(remedies.into_iter().map(|remedy| format!("remedy: {remedy}")));
    lines.join("\n")
}

fn every_unknown_op(nodes: &[OffGpuNode]) -> String {
    let mut by_op: BTreeMap<&str, Vec<&OffGpuNode>> = BTreeMap::new();
    nodes.iter().for_each(|node| by_op.entry(&node.op).or_default().push(node));
    let mut lines = vec![format!("the model has {} that latite does not know:", counted(by_op.len(), "op", "ops"))];
    for (op, nodes) in by_op {
        lines.push(format!("  {op}"));
        lines.extend(nodes.iter().map(|node| format!("    node `{}`{}", node.name, node.place())));
    }
    lines.extend(nodes.first().map(|node| format!("remedy for each: {}", node.remedy)));
    lines.join("\n")
}

pub(crate) fn check_known(graph: &Graph, partitioning: &Partitioning) -> Result<(), Refusal> {
    let nodes: Vec<_> = off_gpu(graph, partitioning).into_iter().filter(OffGpuNode::is_unknown).collect();
    if nodes.is_empty() { Ok(()) } else { Err(Refusal::UnknownOps { nodes }) }
}

pub(crate) fn check_demands(graph: &Graph, partitioning: &Partitioning, options: &Options) -> Result<(), Refusal> {
    judge(off_gpu(graph, partitioning), partitioning.vulkan_partitions(), options)
}

impl Report {
    /// Refuses the model as lowering would, by [`Options::strict`] and [`Options::max_partitions`].
    pub fn check_demands(&self, options: &Options) -> Result<(), Refusal> {
        judge([&self.unsupported_nodes[..], &self.cpu_nodes].concat(), self.vulkan_partitions, options)
    }
}

fn judge(off_gpu: Vec<OffGpuNode>, partitions: usize, options: &Options) -> Result<(), Refusal> {
    match options.max_partitions {
        _ if options.strict && !off_gpu.is_empty() => Err(Refusal::Strict { nodes: off_gpu }),
        Some(most) if partitions > most => Err(Refusal::TooManyPartitions { found: partitions, most }),
        _ => Ok(()),
    }
}
