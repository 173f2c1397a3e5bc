//! Groups the nodes that one change would move to Vulkan, and finds what each change gains by partitioning again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use latite_ir::{Graph, Value};
use latite_passes::Partitioning;
use latite_passes::registry::Reason;
use serde::Serialize;

use super::nodes::{names_of, op_of};

/// Each costs two more partitionings, so only this many of the largest groups are tried.
const MAX_TRIED: usize = 32;

/// Nodes that are off the GPU for one cause.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Blocker {
    pub ops: Vec<String>,
    pub code: &'static str,
    pub reason: String,
    pub remedy: String,
    pub nodes: Vec<String>,
    /// If Vulkan took just these nodes. `None` for a group that was not tried.
    pub alone: Option<Outcome>,
    /// If it took those of every earlier blocker too.
    pub with_earlier: Option<Outcome>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    pub vulkan_partitions: usize,
    pub transfer_bytes: u64,
}

/// What nodes must share for one change to move them all.
fn cause(reason: &Reason) -> (&'static str, String) {
    let detail = match reason {
        Reason::TooLarge { .. } | Reason::BeyondTarget { .. } | Reason::CostlyIsland { .. } => String::new(),
        _ => reason.to_string(),
    };
    (reason.code(), detail)
}

/// The blockers, and the primitives of each.
pub(super) fn ranked(graph: &Graph, partitioning: &Partitioning) -> (Vec<Blocker>, Vec<Vec<Value>>) {
    let mut groups: BTreeMap<_, Vec<Value>> = BTreeMap::new();
    for (&value, reason) in &partitioning.reasons {
        groups.entry(cause(reason)).or_default().push(value);
    }
    let mut groups: Vec<Vec<Value>> = groups.into_values().collect();
    groups.sort_by_key(|values| Reverse(values.len()));

    // Islands are on the CPU only because of the other nodes, so every supposition frees them.
    let is_island = |value: &Value| matches!(partitioning.reasons[value], Reason::CostlyIsland { .. });
    let outcome = |moved: &HashSet<Value>| {
        let supposed = partitioning.supposing(graph, |value| moved.contains(&value) || is_island(&value));
        Outcome { vulkan_partitions: supposed.vulkan_partitions(), transfer_bytes: supposed.transfer_bytes }
    };
    let try_alone = |(rank, values): (usize, Vec<Value>)| {
        let tried = rank < MAX_TRIED && !is_island(&values[0]);
        (tried.then(|| outcome(&values.iter().copied().collect())), values)
    };
    let mut groups: Vec<_> = groups.into_iter().enumerate().map(try_alone).collect();
    groups.sort_by_key(|&(alone, _)| (alone.is_none(), alone));

    let mut moved = HashSet::new();
    let describe = |(alone, values): (Option<Outcome>, Vec<Value>)| {
        let reason = &partitioning.reasons[&values[0]];
        let mut ops: Vec<String> = values.iter().map(|&value| op_of(graph, value).into()).collect();
        ops.sort();
        ops.dedup();
        moved.extend(&values);
        let blocker = Blocker {
            ops,
            code: reason.code(),
            reason: reason.to_string(),
            remedy: reason.remedy(),
            nodes: names_of(graph, &values),
            alone,
            with_earlier: alone.map(|_| outcome(&moved)),
        };
        (blocker, values)
    };
    groups.into_iter().map(describe).unzip()
}
