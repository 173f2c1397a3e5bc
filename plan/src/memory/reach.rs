//! Finds how many rows of each state a run can touch, so that the runtime need give memory only to those.
//!
//! Two accesses stay within a bound: a scatter along the first axis, by its indices, and attention over keys along that
//! axis, by its limit. Any other reaches every row.

use std::collections::{HashMap, HashSet};

use latite_ir::{Binary, Dim, Graph, Op, Value};

use crate::coords::operand_axis;
use crate::{Kernel, Plan, Role};

/// Attention may read whole tiles of keys, and so up to this many past its limit.
pub const KEYS_PAST_LIMIT: i64 = 256;
/// How many nodes behind an index or a limit are looked at.
const SEARCH_STEPS: u32 = 64;

/// For each state node that a kernel touches: a bound on its rows, which may exceed them.
pub fn of_states(plan: &Plan) -> HashMap<Value, Dim> {
    let mut reaches = HashMap::<Value, Dim>::new();
    let is_state = |value: &Value| matches!(plan.graph.op(plan.home(*value)), Op::State(_));
    for kernel in &plan.kernels {
        let touched = Vec::from_iter(kernel.reads.iter().chain(&kernel.stores).copied().filter(is_state));
        let bound = if touched.is_empty() { None } else { bounded(plan, kernel) };
        for state in touched.into_iter().map(|value| plan.home(value)) {
            let rows = match &bound {
                Some((rows, states)) if states.contains(&state) => rows.clone(),
                _ => plan.graph.shape(state).first().cloned().unwrap_or(1.into()),
            };
            reaches.entry(state).and_modify(|most| *most = most.maximum(&rows)).or_insert(rows);
        }
    }
    reaches
}

/// A number of rows, and the tensors of which the kernel touches no more than those.
fn bounded(plan: &Plan, kernel: &Kernel) -> Option<(Dim, HashSet<Value>)> {
    let head = plan.node(kernel.head);
    let (rows, operands, axis) = match head.op {
        Op::Scatter { axis: 0, .. } => {
            let (least, most) = bounds(&plan.graph, head.inputs[2], &mut { SEARCH_STEPS })?;
            // A negative index counts from the end.
            (least.is_non_negative().then(|| most + 1)?, 0..1, 0)
        }
        Op::Attention { .. } => {
            let limit = plan.scorings[&kernel.head].limit?;
            (bounds(&plan.graph, limit, &mut { SEARCH_STEPS })?.1 + KEYS_PAST_LIMIT, 1..3, 2)
        }
        _ => return None,
    };
    // Each value that is touched, with the axis along which that stays within the rows.
    let mut pending =
        Vec::from_iter((0..).zip(&head.inputs).map(|(at, &x)| (x, operands.contains(&at).then_some(axis))));
    let is_own = |value: &Value| *value == kernel.head || kernel.epilogue.contains(value);
    let beside = kernel.epilogue.iter().flat_map(|&value| &plan.node(value).inputs).filter(|value| !is_own(value));
    pending.extend(beside.map(|&value| (value, None)));
    let (mut within, mut beyond, mut seen) = (HashSet::new(), HashSet::new(), HashSet::new());
    beyond.extend(kernel.stores.iter().filter(|&&value| value != kernel.head).map(|&value| plan.home(value)));
    while let Some((value, axis)) = pending.pop() {
        if plan.role(value) != Role::Inline {
            if axis == Some(0) { &mut within } else { &mut beyond }.insert(plan.home(value));
        } else if seen.insert((value, axis)) {
            let inputs = plan.node(value).inputs.iter();
            pending.extend(inputs.map(|&x| (x, axis.and_then(|axis| operand_axis(&plan.graph, value, x, axis)))));
        }
    }
    Some((rows, &within - &beyond))
}

/// The least and the greatest that an element of an integer tensor can be.
fn bounds(graph: &Graph, value: Value, steps: &mut u32) -> Option<(Dim, Dim)> {
    *steps = steps.checked_sub(1)?;
    let node = graph.node(value);
    let (lowest, highest) = node.ty.dtype.int_range()?;
    // Within these, nothing wraps round: neither the elements, nor the sizes that bound them.
    let safe = lowest.max(-(1 << 40))..=highest.min(1 << 40);
    let (least, most) = match (&node.op, &node.inputs[..]) {
        (Op::Iota(len), []) => (0.into(), len - 1),
        (Op::Sizes(sizes), []) if sizes.len() == 1 => (sizes[0].clone(), sizes[0].clone()),
        (Op::Const(tensor), []) => {
            let all = || tensor.values().map(|element| element.to_i128());
            let size = |element: Option<i128>| element.filter(|it| safe.contains(it)).map(|it| Dim::from(it as i64));
            (size(all().min())?, size(all().max())?)
        }
        (Op::Reshape(_) | Op::Expand(_) | Op::Permute(_) | Op::Slice { .. } | Op::Cast(_), &[x]) => {
            bounds(graph, x, steps)?
        }
        (Op::Binary(op), &[a, b]) => {
            let (a, b) = (bounds(graph, a, steps)?, bounds(graph, b, steps)?);
            match op {
                Binary::Add => (a.0 + b.0, a.1 + b.1),
                Binary::Sub => (a.0 - b.1, a.1 - b.0),
                Binary::Min => (a.0.minimum(&b.0), a.1.minimum(&b.1)),
                Binary::Max => (a.0.maximum(&b.0), a.1.maximum(&b.1)),
                _ => return None,
            }
        }
        _ => return None,
    };
    [least.range().0, most.range().1].iter().all(|&end| safe.contains(&end.into())).then_some((least, most))
}
