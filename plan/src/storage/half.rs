//! Half precision, which is a matter of storage alone. Only what products read is kept in f16, so residual sums, masks
//! and statistics cannot overflow, and all sums stay in f32.

use latite_ir::{DType, Op, Value};

use crate::weights::fits_half;
use crate::{CopyKind, Format, Plan, Result, Role, Weights};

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

/// Marks the kernels that may round their operands. With `narrowing`, f32 products are among them, and what they read
/// is stored in f16.
pub fn choose(plan: &mut Plan, narrowing: bool, weights: &mut Weights) -> Result<()> {
    let mut wide = vec![!narrowing; plan.graph.nodes.len()];
    if narrowing {
        for value in wanted(plan, &wide) {
            wide[value.index()] = !constant_fits(plan, value, weights)?;
        }
        for value in plan.graph.values().filter(|&value| plan.role(value) == Role::Inline) {
            wide[value.index()] = plan.node(value).inputs.iter().any(|input| wide[input.index()]);
        }
        for value in wanted(plan, &wide) {
            if may_narrow(plan, value) {
                plan.storage[value.index()].format = Format::HALF;
            }
        }
    }
    for number in 0..plan.kernels.len() {
        plan.kernels[number].half = is_half_product(plan, plan.kernels[number].head, &wide);
    }
    Ok(())
}

fn is_half_product(plan: &Plan, value: Value, wide: &[bool]) -> bool {
    let fits = |factor: &Value| match plan.graph.dtype(*factor) {
        DType::F16 => true,
        dtype => dtype == DType::F32 && !wide[factor.index()],
    };
    let factors = factors(plan, value);
    !factors.is_empty() && factors.iter().all(fits)
}

/// False for a constant, or a state's initial value, beyond the range of f16.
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

/// The f32 values that products, windows and lookups read, unless they are `wide` or are summed into.
fn wanted(plan: &Plan, wide: &[bool]) -> Vec<Value> {
    let graph = &plan.graph;
    let mut wanted = vec![false; graph.nodes.len()];
    let mut exact = wide.to_vec();
    for (value, node) in graph.values().zip(&graph.nodes).rev() {
        let operands = match &node.op {
            _ if !plan.is_computed(value) => 0,
            _ if is_half_product(plan, value, wide) => factors(plan, value).len(),
            Op::Windows { .. } => 1,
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
