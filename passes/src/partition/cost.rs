//! Estimates, at the sizes' hints: bytes, arithmetic, and whether a partition is worth reaching.

use latite_ir::{Dim, Graph, Op, Type, Value};

use super::{Backend, PartitionOptions, Partitioning, Segment};
use crate::registry::Reason;

/// Round figures for a submission and its fence, for copies, and for the plain CPU kernels.
const SUBMISSION_MICROS: u64 = 50;
const BYTES_PER_MICRO: u64 = 8000;
const CPU_FLOPS_PER_MICRO: u64 = 1000;

fn product<'a>(extents: impl IntoIterator<Item = &'a Dim>) -> u64 {
    extents.into_iter().map(|extent| u64::try_from(extent.hint()).unwrap_or(0)).fold(1, u64::saturating_mul)
}

pub(super) fn bytes(ty: &Type) -> u64 {
    product(&ty.shape).saturating_mul(ty.dtype.size() as u64)
}

/// A node's arithmetic. A multiply-add counts as two, and moving data as none.
pub fn flops(graph: &Graph, value: Value) -> u64 {
    let node = graph.node(value);
    let operand = |index: usize| graph.shape(node.inputs[index]);
    let results = product(&node.ty.shape);
    let multiply_adds = |count: u64, each: u64| count.saturating_mul(each).saturating_mul(2);
    match &node.op {
        Op::MatMul => multiply_adds(results, product(operand(0).last())),
        Op::Conv { .. } => multiply_adds(results, product(&operand(1)[1..])),
        op if op.is_attention() => {
            multiply_adds(results.saturating_add(product(operand(0))), product([&operand(1)[2]]))
        }
        Op::Recurrent(_) => multiply_adds(product(operand(0)), product(operand(1).last())),
        Op::Reduce { .. } | Op::ArgReduce { .. } | Op::NonZero(_) => product(operand(0)),
        Op::Softmax { .. } | Op::Norm { .. } | Op::Rotary { .. } => results.saturating_mul(4),
        Op::Scan { .. } | Op::ArgSort { .. } | Op::Dequantize { .. } | Op::Foreign(_) => results,
        op if op.is_elementwise() => results,
        _ => 0,
    }
}

/// Moves to the CPU each partition of a split graph that costs more to reach than its work would take there.
pub(super) fn without_islands(graph: &Graph, whole: Partitioning, options: &PartitionOptions) -> Partitioning {
    if whole.reasons.is_empty() {
        return whole;
    }
    let Partitioning { segments: before, mut reasons, .. } = whole;
    let mut segments: Vec<Segment> = Vec::new();
    for mut segment in before {
        if let Some(reason) = island(graph, &segment, options) {
            reasons.extend(segment.nodes.iter().map(|&value| (value, reason.clone())));
            segment.backend = Backend::Cpu;
        }
        match segments.last_mut() {
            Some(last) if last.backend == segment.backend => last.nodes.extend(segment.nodes),
            _ => segments.push(segment),
        }
    }
    segments.iter_mut().for_each(|segment| segment.nodes.sort_unstable());
    Partitioning::measured(graph, segments, reasons)
}

fn island(graph: &Graph, segment: &Segment, options: &PartitionOptions) -> Option<Reason> {
    let is_state = |value: Value| matches!(graph.op(value), Op::State(_));
    let needs_vulkan = |&value: &Value| match graph.op(value) {
        op if op.custom().is_some_and(|custom| !options.cpu_ops.contains(&custom.name)) => true,
        _ => is_state(value) || graph.node(value).inputs.iter().copied().any(is_state),
    };
    if segment.backend == Backend::Cpu || !segment.updates.is_empty() || segment.nodes.iter().any(needs_vulkan) {
        return None;
    }
    // The CPU kernels copy for every view, so each result costs at least its elements.
    let work = segment.nodes.iter().map(|&value| flops(graph, value).max(product(graph.shape(value))));
    let work_micros = work.fold(0, u64::saturating_add) / CPU_FLOPS_PER_MICRO;
    let reach_micros = SUBMISSION_MICROS + segment.bytes_in.saturating_add(segment.bytes_out) / BYTES_PER_MICRO;
    (reach_micros > work_micros).then_some(Reason::CostlyIsland { reach_micros, work_micros })
}
