//! Work and memory, at the sizes' hints.

use std::collections::{HashMap, HashSet};

use latite_ir::{Dim, Graph};
use latite_passes::{Backend, Segment};
use latite_schema::{ALIGNMENT, Kernel, Partition, Place};
use serde::Serialize;

use super::nodes::{name_of, names_of, op_of};
use super::{Facts, backend_name, total};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SegmentFigures {
    /// `vulkan` or `cpu`.
    pub backend: &'static str,
    /// How many source nodes.
    pub nodes: usize,
    pub dispatches: usize,
    pub flops: u64,
    /// A Vulkan partition's share of the report's `transfer_bytes`.
    pub bytes_in: u64,
    pub bytes_out: u64,
}

fn typical(size: &Dim) -> u64 {
    size.hint().try_into().unwrap_or(0)
}

pub(super) fn segments(facts: Facts<'_>) -> Vec<SegmentFigures> {
    let mut partitions = facts.partitions.iter();
    let figures = |segment: &Segment| {
        let partition = if segment.backend == Backend::Vulkan { partitions.next() } else { None };
        SegmentFigures {
            backend: backend_name(segment.backend),
            nodes: names_of(facts.graph, &segment.nodes).len(),
            dispatches: partition.map_or(0, |partition| partition.kernels.len()),
            flops: total(segment.nodes.iter().map(|&value| latite_passes::flops(facts.graph, value))),
            bytes_in: segment.bytes_in,
            bytes_out: segment.bytes_out,
        }
    };
    facts.partitioning.segments.iter().map(figures).collect()
}

/// The bytes of weights and of state, as they are stored. What partitions share is counted once.
pub(super) fn lasting_bytes(facts: Facts<'_>) -> (u64, u64) {
    let states: HashSet<&str> = facts.graph.states.iter().map(|state| state.name.as_str()).collect();
    let tensors = facts.partitions.iter().flat_map(|partition| &partition.tensors);
    let pooled = tensors.filter_map(|tensor| match tensor.place {
        Place::Pool { pool, offset } => Some(((Some(pool), offset), tensor)),
        Place::Texture { contents, .. } => Some(((None, contents?.into()), tensor)),
        _ => None,
    });
    let pooled: HashMap<_, _> = pooled.collect();
    let bytes = |of_state: bool| {
        let chosen = pooled.values().filter(|tensor| states.contains(tensor.name.as_str()) == of_state);
        total(chosen.map(|tensor| typical(&tensor.bytes)))
    };
    let on_host = facts.pieces.values.iter().filter(|value| value.constant.is_some());
    (total(on_host.map(|value| typical(&value.ty.bytes())).chain([bytes(false)])), bytes(true))
}

/// The arena, which partitions use in turn, and the textures.
pub(super) fn activation_bytes(partitions: &[Partition]) -> u64 {
    let (mut arena, mut textures) = (0, 0u64);
    for partition in partitions {
        let mut ends: Vec<u64> = vec![0; partition.tensors.len()];
        let sizes: Vec<_> = partition.tensors.iter().map(|it| typical(&it.bytes).next_multiple_of(ALIGNMENT)).collect();
        for (index, tensor) in partition.tensors.iter().enumerate() {
            if let Place::Arena { above } = &tensor.place {
                let start = above.iter().map(|&below| ends[below as usize]).max().unwrap_or(0);
                ends[index] = start.saturating_add(sizes[index]);
            }
        }
        textures = partition.image_bytes(&sizes).into_iter().fold(textures, u64::saturating_add);
        arena = ends.into_iter().fold(arena, u64::max);
    }
    arena.saturating_add(textures)
}

/// A name for each dispatch that serves several source nodes, such as `matmul(linear, silu)`.
pub(super) fn fusions<'a>(graph: &Graph, dispatches: impl Iterator<Item = &'a Kernel>) -> Vec<String> {
    let ops: HashMap<String, &str> = graph.values().map(|value| (name_of(graph, value), op_of(graph, value))).collect();
    let name = |dispatch: &Kernel| {
        let mut seen = HashSet::new();
        let fused = dispatch.nodes.iter().filter_map(|node| ops.get(node)).map(|op| latite_passes::registry::bare(op));
        format!("{}({})", dispatch.kind, fused.filter(|&op| seen.insert(op)).collect::<Vec<_>>().join(", "))
    };
    dispatches.filter(|dispatch| dispatch.nodes.len() > 1).map(name).collect()
}
