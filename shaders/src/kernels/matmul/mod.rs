//! Matrix products, and convolutions in that form.

mod bytes;
mod cooperative;
mod estimate;
mod halves;
mod registers;
mod tiled;
mod vector;

use latite_ir::{DType, Dim, Op, Value};
use latite_plan::coords::{Coords, broadcast, unflatten};
use latite_plan::{Kernel, Plan, Role, Route, coded_operands};
use latite_schema::Feature;

pub use cooperative::{MATRICES, MATRIX_FEATURES, define_unit};

use super::{Context, Variant};
use crate::emit::{Axis, Shader, glsl_type};
use estimate::Problem;

/// How many kernels of a level are searched for products that share the device with one.
const MOST_PEERS: usize = 16;

pub struct Operand {
    pub value: Value,
    /// M or N.
    outer: Dim,
    is_left: bool,
    pub along_k: bool,
    /// Per element in memory.
    pub bits: i64,
    /// If both operands are 8-bit codes: the node that this one shows.
    coded: Option<Value>,
}

pub struct Product<'a> {
    plan: &'a Plan,
    pub dtype: DType,
    pub batch: Vec<Dim>,
    pub m: Dim,
    pub n: Dim,
    pub k: Dim,
    pub operands: [Operand; 2],
    route: Option<Route>,
}

impl<'a> Product<'a> {
    fn new(context: &Context<'a>) -> Self {
        let plan = context.plan;
        let ty = plan.graph.ty(context.kernel.head);
        let [batch @ .., m, n] = &ty.shape[..] else { unreachable!("a product has two axes or more") };
        let route = Route::of_product(&plan.graph, context.kernel.head);
        // Grouped tiles have no readers for scales.
        let coded = coded_operands(&plan.graph, context.kernel.head).filter(|_| route.is_none() || ty.dtype.is_int());
        let operand = |number: usize, outer: &Dim| {
            let value = context.operand(number);
            let behind = plan.sources(value);
            // Weights are packed along K, and a convolution's windows are arranged for it.
            let prepared = route.is_some()
                || behind.iter().any(|&node| plan.is_inline_windows(node))
                || !behind.iter().any(|&node| matches!(plan.role(node), Role::External | Role::Stored));
            let along_outer = context.contiguous_axis(value) == Some(plan.graph.rank(value) - 2 + number);
            Operand {
                value,
                outer: outer.clone(),
                is_left: number == 0,
                along_k: prepared || !along_outer,
                bits: context.element_bits(value),
                // Floats that have been stored no longer show their codes.
                coded: coded.map(|nodes| nodes[number]).filter(|node| {
                    !ty.dtype.is_float()
                        || plan.role(*node) == Role::Inline && (*node == value || behind.contains(node))
                }),
            }
        };
        let left = plan.graph.shape(context.operand(0));
        let (k, operands) = (left[left.len() - 1].clone(), [operand(0, m), operand(1, n)]);
        Self { plan, dtype: ty.dtype, batch: batch.to_vec(), m: m.clone(), n: n.clone(), k, operands, route }
    }

    /// Whether the left operand is made of windows of more than one element.
    fn is_windowed(&self) -> bool {
        let slides = |&node: &Value| matches!(self.plan.graph.op(node), Op::Windows { size, .. } if !size.is(1));
        self.plan.role(self.operands[0].value) == Role::Inline
            && self.plan.behind(self.operands[0].value).iter().any(slides)
    }

    pub fn batches(&self) -> Dim {
        self.batch.iter().product()
    }

    /// An operand's coordinates for a batch, a position along M or N, and one along K.
    pub fn locate(&self, operand: &Operand, batch: &Dim, outer: &Dim, k: &Dim) -> Coords {
        let shape = self.plan.graph.shape(operand.value);
        let mut coords = broadcast(&unflatten(batch, &self.batch), &shape[..shape.len() - 2]);
        coords.extend(if operand.is_left { [outer, k] } else { [k, outer] }.map(Dim::clone));
        coords
    }

    fn define_sizes(&self, shader: &mut Shader) {
        shader.define("T", glsl_type(self.dtype));
        shader.define_sizes(&[("M", &self.m), ("N", &self.n), ("K", &self.k)]);
    }

    /// Defines the sizes and writes the finisher.
    pub fn begin(&self, shader: &mut Shader, [rows, columns]: [i64; 2], lanes: i64) {
        self.define_sizes(shader);
        let axes = [Axis::exact(&self.batches()), Axis::tiled(&self.m, rows), Axis::tiled(&self.n, columns)];
        shader.finisher(&axes, lanes, &|at| [&unflatten(&at[0], &self.batch), &at[1..]].concat());
    }

    /// Whether another product of its size runs at the same time, and so fills the cores that it leaves idle.
    fn has_peer(&self, kernel: &Kernel) -> bool {
        let (graph, kernels) = (&self.plan.graph, &self.plan.kernels);
        let level = kernels[kernels.partition_point(|other| other.level < kernel.level)..].iter().take(MOST_PEERS);
        let is_peer = |head: Value| *graph.op(head) == Op::MatMul && graph.ty(head) == graph.ty(kernel.head);
        level
            .take_while(|other| other.level == kernel.level)
            .any(|other| other.head != kernel.head && is_peer(other.head))
    }

    /// At typical sizes, with `m` rows.
    fn problem(&self, context: &Context, m: i64) -> Problem {
        Problem {
            batches: self.batches().hint().max(1),
            m,
            n: self.n.hint().max(1),
            k: self.k.hint().max(1),
            along_k: self.operands.each_ref().map(|operand| operand.along_k),
            windowed: self.is_windowed(),
            character: context.character(),
            limits: context.limits(),
        }
    }
}

pub fn variants(context: &mut Context) -> Vec<Variant> {
    let (product, tunable) = (Product::new(context), context.is_tunable());
    match context.profile.matrix {
        Some(unit) if context.kernel.half => in_tiles(context, &product, tunable, |it| cooperative::ranked(it, unit)),
        Some(_) => Vec::new(),
        None => {
            let tunable = tunable && !(context.kernel.half && context.has_matrices());
            let half_sums = context.settings.half_arithmetic && context.profile.has(Feature::Float16);
            let along_k = product.operands.iter().all(|operand| operand.along_k);
            let dotted =
                context.profile.has(Feature::IntegerDot) && product.operands.iter().all(|it| it.coded.is_some());
            let mut variants = match (along_k, context.kernel.half, dotted) {
                (true, true, _) => in_tiles(context, &product, tunable, |it| halves::ranked(it, half_sums)),
                (true, false, true) => in_tiles(context, &product, tunable, bytes::ranked),
                _ => in_tiles(context, &product, tunable, registers::ranked),
            };
            let place = if product.route.is_some() { variants.len() } else { 0 };
            if variants[..place].iter().all(|variant| !variant.when.is_empty()) {
                variants.splice(place..place, vector::variants(context, &product));
            }
            variants
        }
    }
}

fn in_tiles<T: tiled::Tile>(
    context: &mut Context,
    product: &Product,
    all: bool,
    ranked: impl Fn(Problem) -> Vec<T>,
) -> Vec<Variant> {
    match vector::always_applies(context, product) {
        true => Vec::from_iter(tiled::grouped(context, product, ranked)),
        false => tiled::variants(context, product, all, ranked),
    }
}
