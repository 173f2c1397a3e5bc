//! Each kernel's variants: which template, with which tile, on which class of device.

mod attention;
mod elements;
mod matmul;
mod matvec;
mod rows;
mod tiles;

use latite_ir::{DType, Dim, Op, Value};

use crate::Settings;
use crate::coords::{Coords, permuted, unflatten};
use crate::emit::{Draft, Shader, Slots, Tables};
use crate::plan::{Kernel, Plan};
use crate::tier::Tier;

/// How many threads it takes to keep a large GPU busy. Vulkan does not tell, and a small GPU loses little by it.
const BUSY_THREADS: i64 = 1 << 17;

/// One kernel on one tier.
pub struct Context<'a> {
    plan: &'a Plan,
    kernel: &'a Kernel,
    settings: &'a Settings,
    tier: &'a Tier,
    slots: &'a mut Slots,
    tables: &'a mut Tables,
}

/// In order of preference.
pub fn variants(
    plan: &Plan,
    kernel: &Kernel,
    settings: &Settings,
    tiers: &[Tier],
    slots: &mut Slots,
    tables: &mut Tables,
) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for tier in tiers {
        let context = &mut Context { plan, kernel, settings, tier, slots, tables };
        match plan.graph.op(kernel.head) {
            Op::MatMul => drafts.extend(matmul::variants(context)),
            Op::Attention { .. } => drafts.extend(attention::variants(context)),
            _ if tier.matrix.is_some() => {}
            Op::Reduce { .. } | Op::ArgReduce { .. } => drafts.push(rows::reduce(context)),
            Op::Softmax { .. } | Op::Norm { .. } => drafts.push(rows::normalize(context)),
            Op::Scan { .. } => drafts.push(rows::scan(context)),
            Op::ArgSort { .. } => drafts.push(rows::sort(context)),
            Op::Recurrent(cell) => drafts.push(rows::recurrent(context, *cell)),
            Op::Scatter { .. } => drafts.push(elements::scatter(context)),
            Op::Foreign(foreign) => drafts.push(elements::custom(context, foreign)),
            _ => drafts.push(elements::map(context)),
        }
    }
    // A variant for some sizes only beats a general one of a higher tier.
    drafts.sort_by_key(|draft| draft.when.is_empty() || !draft.name.starts_with(matvec::NAME));
    drafts
}

pub fn label(plan: &Plan, kernel: &Kernel) -> &'static str {
    let op = plan.graph.op(kernel.head);

    match op {
        Op::MatMul if plan.behind(kernel.head).into_iter().any(|value| plan.is_inline_windows(value)) => "conv",
        _ if crate::plan::is_anchor(op) => op.name(),
        _ => "map",
    }
}

/// How many elements the kernel writes.
pub fn work_items(plan: &Plan, kernel: &Kernel) -> Dim {
    match plan.graph.op(kernel.head) {
        Op::Scatter { .. } => elements::scatter_shapes(plan, kernel.head).iter().flatten().product(),
        _ => plan.graph.ty(kernel.head).elements(),
    }
}

pub fn flops(plan: &Plan, kernel: &Kernel) -> Dim {
    let (graph, items) = (&plan.graph, work_items(plan, kernel));
    let node = graph.node(kernel.head);
    let shape = |operand: usize| graph.shape(node.inputs[operand]);
    match node.op {
        Op::MatMul => items * &shape(0)[shape(0).len() - 1] * 2,
        Op::Attention { .. } => {
            shape(0)[..3].iter().product::<Dim>() * &shape(1)[2] * (&shape(1)[3] + &shape(2)[3]) * 2
        }
        Op::Recurrent(_) => graph.ty(node.inputs[0]).elements() * &shape(1)[1] * 2,
        Op::Reduce { .. } | Op::ArgReduce { .. } => graph.ty(node.inputs[0]).elements(),
        _ => items,
    }
}

impl Context<'_> {
    fn shader(&mut self) -> Shader<'_> {
        Shader::new(self.plan, self.kernel, self.tier, self.slots, self.tables)
    }

    fn operand(&self, number: usize) -> Value {
        self.plan.node(self.kernel.head).inputs[number]
    }

    /// A workgroup size of at most `wanted`, which is a power of two.
    fn threads(&self, wanted: i64) -> i64 {
        wanted.min(floor_power(self.tier.limits.invocations.into()))
    }

    /// Whether the head's operands may be rounded to 16 bits.
    fn in_half(&self) -> bool {
        let dtype = self.plan.graph.dtype(self.kernel.head);
        dtype == DType::F16 || (dtype == DType::F32 && self.settings.half)
    }

    /// Whether every device of the target has matrix cores.
    fn has_matrices(&self) -> bool {
        crate::tier::matrix_unit(&self.settings.target).is_some()
    }

    fn shared_bytes(&self) -> i64 {
        self.tier.limits.shared_bytes.into()
    }

    /// The fewest bits an element takes among the largest tensors behind `value`.
    fn element_bits(&self, value: Value) -> i64 {
        let plan = self.plan;
        let stored = plan.sources(value).into_iter().filter(|&read| plan.in_memory(read));
        let largest = stored.max_by_key(|&read| plan.graph.ty(read).elements().hint());
        largest.map_or(32, |read| plan.storage(read).format.bits())
    }

    /// The axis of `value` along which neighbours lie next to each other in memory.
    fn contiguous_axis(&self, value: Value) -> Option<usize> {
        let shape = self.plan.graph.shape(value);
        self.plan.notes.orders[value.index()].iter().copied().rfind(|&axis| !shape[axis].is(1))
    }

    fn stores_texture(&self) -> bool {
        self.kernel.stores.iter().any(|&value| self.plan.storage(value).texture.is_some())
    }
}

fn ceil_div(a: i64, b: i64) -> i64 {
    a.saturating_add(b - 1) / b
}

fn floor_power(value: i64) -> i64 {
    1 << value.max(1).ilog2()
}

fn ceil_power(value: i64) -> i64 {
    (value.clamp(1, 1 << 40) as u64).next_power_of_two() as i64
}

/// Some of a tensor's axes, walked as one.
struct Joined {
    axes: Vec<usize>,
    shape: Vec<Dim>,
}

impl Joined {
    fn new(shape: &[Dim], axes: impl IntoIterator<Item = usize>) -> Self {
        let axes: Vec<usize> = axes.into_iter().collect();
        Self { shape: permuted(shape, &axes), axes }
    }

    fn len(&self) -> Dim {
        self.shape.iter().product()
    }
}

/// The coordinates for a position on each of `parts`. Other axes are at 0.
fn locate(rank: usize, parts: &[&Joined], positions: &[Dim]) -> Coords {
    let mut coords = vec![Dim::default(); rank];
    for (part, position) in parts.iter().zip(positions) {
        part.axes.iter().zip(unflatten(position, &part.shape)).for_each(|(&axis, at)| coords[axis] = at);
    }
    coords
}
