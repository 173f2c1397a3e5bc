//! Half precision, which is a matter of storage alone. Only what products read is kept in f16, so residual sums, masks
//! and statistics cannot overflow, and all sums stay in f32.

use latite_ir::{Binary, DType, Op, Value};

use crate::weights::fits_half;
use crate::{CopyKind, Format, Plan, Result, Role, Settings, Weights};

/// A lookup table with fewer elements than this gains nothing from half precision.
const LARGE_TABLE: i64 = 1 << 16;

/// The operands that a product multiplies.
fn factors(plan: &Plan, value: Value) -> &[Value] {
    let node = plan.node(value);
    match node.op {
        Op::MatMul => &node.inputs,
        Op::Attention { .. } => &node.inputs[..3],
        _ => &[],
    }
}

/// Marks the kernels that may round their operands. With [`Settings::half`], f32 products are among them, and what they
/// read is stored in f16.
pub fn choose(plan: &mut Plan, settings: &Settings, weights: &mut Weights) -> Result<()> {
    let kept = plan.origins.iter().map(|origin| settings.in_f32.contains(origin)).collect();
    let mut limits = Limits { kept, wide: vec![!settings.half; plan.graph.nodes.len()] };
    if settings.half {
        for value in wanted(plan, &limits) {
            limits.wide[value.index()] = !constant_fits(plan, value, weights)?;
        }
        for value in plan.graph.values() {
            let node = plan.node(value);
            if plan.role(value) == Role::Inline || matches!(node.op, Op::Scatter { .. }) {
                limits.wide[value.index()] = node.inputs.iter().any(|input| limits.wide[input.index()]);
            }
        }
        for value in wanted(plan, &limits) {
            if may_narrow(plan, value) {
                plan.storage[value.index()].format = Format::HALF;
            }
        }
    }
    for number in 0..plan.kernels.len() {
        plan.kernels[number].half = is_half_product(plan, plan.kernels[number].head, &limits);
    }
    Ok(())
}

/// What stands in the way of f16, for each node.
struct Limits {
    /// Its operands are not to be rounded.
    kept: Vec<bool>,
    /// Its own value is not to be.
    wide: Vec<bool>,
}

fn is_half_product(plan: &Plan, value: Value, limits: &Limits) -> bool {
    let fits = |factor: &Value| match plan.graph.dtype(*factor) {
        DType::F16 => true,
        dtype => dtype == DType::F32 && !limits.wide[factor.index()] && !limits.kept[value.index()],
    };
    let (factors, newest) = (factors(plan, value), plan.scorings.get(&value).and_then(|scoring| scoring.newest));
    !factors.is_empty() && factors.iter().all(fits) && newest.is_none_or(|it| fits(&it.key) && fits(&it.value))
}

/// False for a constant, or a state's initial value, outside the range of f16.
fn constant_fits(plan: &Plan, value: Value, weights: &mut Weights) -> Result<bool> {
    Ok(match (plan.role(value), plan.graph.op(value)) {
        (Role::Weight, _) => weights.fits_half(&plan.graph, value)?,
        (Role::Literal(scalar), _) => fits_half(&latite_ir::Tensor::scalar(DType::F32, scalar)),
        (_, Op::State(state)) => fits_half(&plan.graph.states[*state].initial),
        _ => true,
    })
}

fn may_narrow(plan: &Plan, value: Value) -> bool {
    match plan.role(value) {
        Role::External => matches!(plan.graph.op(value), Op::State(_)),
        _ => plan.copies.get(&value) != Some(&CopyKind::Dense),
    }
}

/// Whether a node gives its operands on as they are or scaled, or is computed by whoever reads it.
fn passes_on(plan: &Plan, value: Value) -> bool {
    let node = plan.node(value);
    match &node.op {
        _ if plan.role(value) == Role::Inline => true,
        Op::Binary(Binary::Mul) => node.inputs.iter().any(|&input| plan.role(input) == Role::Weight),
        op => op.is_view() || matches!(op, Op::Cast(_) | Op::Pad { .. } | Op::Concat { .. } | Op::Scatter { .. }),
    }
}

/// The f32 values that products, windows and lookups read, unless they are wide, are summed into, or reach a node that is
/// kept.
fn wanted(plan: &Plan, limits: &Limits) -> Vec<Value> {
    let graph = &plan.graph;
    let mut wanted = vec![false; graph.nodes.len()];
    let mut exact = limits.wide.clone();
    let mut reaches_kept = vec![false; graph.nodes.len()];
    for (value, node) in graph.values().zip(&graph.nodes).rev() {
        let is_kept = limits.kept[value.index()] || reaches_kept[value.index()] && passes_on(plan, value);
        if is_kept && plan.is_computed(value) {
            node.inputs.iter().for_each(|input| reaches_kept[input.index()] = true);
        }
        exact[value.index()] |= reaches_kept[value.index()];
        let operands = match &node.op {
            _ if !plan.is_computed(value) => 0,
            _ if is_half_product(plan, value, limits) => factors(plan, value).len(),
            Op::Windows { .. } => 1,
            Op::Gather { .. } if wanted[value.index()] && plan.role(value) == Role::Inline => 1,
            Op::Gather { .. } => {
                let is_large = |table: &latite_ir::Tensor| table.len() as i64 >= LARGE_TABLE;
                usize::from(graph.constant_of(node.inputs[0]).is_some_and(is_large))
            }
            Op::Scatter { combine: Some(_), .. } => {
                exact[plan.home(value).index()] = true;
                0
            }
            _ if !wanted[value.index()] => 0,
            Op::Scatter { .. } => 1,
            _ if plan.role(value) == Role::Stored => 0,
            Op::Concat { .. } => node.inputs.len(),
            op => usize::from(op.is_view() || matches!(op, Op::Pad { .. } | Op::Rotary { .. })),
        };
        node.inputs[..operands].iter().for_each(|input| wanted[input.index()] = true);
    }
    let chosen = |value: &Value| wanted[value.index()] && !exact[value.index()] && graph.dtype(*value) == DType::F32;
    graph.values().filter(chosen).collect()
}
