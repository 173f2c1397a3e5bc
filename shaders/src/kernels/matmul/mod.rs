//! Matrix products, and convolutions in that form.

mod cooperative;
mod estimate;
mod registers;
mod vector;

use latite_ir::{DType, Dim, Op, Value};
use latite_plan::coords::{Coords, broadcast, unflatten};
use latite_plan::{Plan, Role};

pub use cooperative::{MATRICES, MATRIX_FEATURES, define_unit};

use super::{Context, Variant};
use crate::emit::{Axis, Form, Reader, Shader, glsl_type};
use estimate::Problem;

const TILES: &str = include_str!("tiles.glsl");
/// Where the number of rows is known only at run time, a tile is chosen for each of these.
const ROW_CLASSES: [i64; 4] = [32, 128, 512, 4096];

pub struct Operand {
    pub value: Value,
    /// M or N.
    outer: Dim,
    is_left: bool,
    pub along_k: bool,
    /// Per element in memory.
    pub bits: i64,
}

pub struct Product<'a> {
    plan: &'a Plan,
    pub dtype: DType,
    pub batch: Vec<Dim>,
    pub m: Dim,
    pub n: Dim,
    pub k: Dim,
    pub operands: [Operand; 2],
}

impl<'a> Product<'a> {
    fn new(context: &Context<'a>) -> Self {
        let plan = context.plan;
        let ty = plan.graph.ty(context.kernel.head);
        let [batch @ .., m, n] = &ty.shape[..] else { unreachable!("a product has two axes or more") };
        let operand = |number: usize, outer: &Dim| {
            let value = context.operand(number);
            let behind = plan.sources(value);
            // Weights are packed along K, and a convolution's windows are arranged for it.
            let prepared = behind.iter().any(|&node| plan.is_inline_windows(node))
                || !behind.iter().any(|&node| matches!(plan.role(node), Role::External | Role::Stored));
            let along_outer = context.contiguous_axis(value) == Some(plan.graph.rank(value) - 2 + number);
            Operand {
                value,
                outer: outer.clone(),
                is_left: number == 0,
                along_k: prepared || !along_outer,
                bits: context.element_bits(value),
            }
        };
        let left = plan.graph.shape(context.operand(0));
        let (k, operands) = (left[left.len() - 1].clone(), [operand(0, m), operand(1, n)]);
        Self { plan, dtype: ty.dtype, batch: batch.to_vec(), m: m.clone(), n: n.clone(), k, operands }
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

    /// Defines the sizes and writes the finisher.
    pub fn begin(&self, shader: &mut Shader, [rows, columns]: [i64; 2], lanes: i64) {
        shader.define("T", glsl_type(self.dtype));
        shader.define_sizes(&[("M", &self.m), ("N", &self.n), ("K", &self.k)]);
        let axes = [Axis::exact(&self.batches()), Axis::tiled(&self.m, rows), Axis::tiled(&self.n, columns)];
        shader.finisher(&axes, lanes, &|at| [&unflatten(&at[0], &self.batch), &at[1..]].concat());
    }

    /// What the tiled templates share. Gives the number of workgroups.
    fn tiled(&self, shader: &mut Shader, [bm, bn, bk]: [i64; 3], form: Form) -> Dim {
        self.begin(shader, [bm, bn], if form == Form::HalfWords { 8 } else { 4 });
        shader.define_ints(&[("BM", bm), ("BN", bn), ("BK", bk)]);
        for (operand, (letter, name, side)) in self.operands.iter().zip([('A', "load_a", bm), ('B', "load_b", bn)]) {
            let lanes = if form == Form::HalfWords || operand.bits < 32 { 8 } else { 4 };
            shader.define_ints(&[
                (&format!("{letter}_ALONG_K"), operand.along_k.into()),
                (&format!("{letter}_LANES"), lanes),
            ]);
            let mut axes =
                vec![Axis::exact(&self.batches()), Axis::tiled(&operand.outer, side), Axis::tiled(&self.k, bk)];
            // Rows past the end give results that are dropped, so any row will do for them.
            axes[1].checked &= !operand.along_k;
            let (outer, k) = if operand.along_k { (1, 2) } else { (2, 1) };
            axes.swap(1, outer);
            let locate = |at: &[Dim]| self.locate(operand, &at[0], &at[outer], &at[k]);
            shader.reader(Reader { name, value: operand.value, axes, lanes, form, locate: &locate });
        }
        self.batches() * self.m.ceil_div(&bm.into()) * self.n.ceil_div(&bn.into())
    }

    /// The best of `ranked` for each class of sizes, with the condition for it. With `all`, the runners-up follow.
    fn by_size<T: PartialEq + Copy>(
        &self,
        context: &Context,
        all: bool,
        ranked: impl Fn(Problem) -> Vec<T>,
    ) -> Vec<(T, Vec<Dim>)> {
        const RUNNERS_UP: usize = 16;
        let (fewest, most) = self.m.range();
        let problem = |m: i64| Problem {
            batches: self.batches().hint().max(1),
            m,
            n: self.n.hint().max(1),
            k: self.k.hint().max(1),
            along_k: self.operands.each_ref().map(|operand| operand.along_k),
            windowed: self.is_windowed(),
            character: context.character(),
            limits: context.limits(),
        };
        let mut classes: Vec<i64> = ROW_CLASSES.iter().map(|&rows| rows.clamp(fewest.max(1), most.max(1))).collect();
        classes.dedup();
        let mut chosen: Vec<(T, Vec<Dim>)> = Vec::new();
        for (number, &rows) in classes.iter().enumerate() {
            let when = classes.get(number + 1).map(|&next| Dim::from((rows * next).isqrt()) - &self.m);
            for tile in ranked(problem(rows)).into_iter().take(if all { RUNNERS_UP } else { 1 }) {
                chosen.pop_if(|(last, _)| *last == tile);
                chosen.push((tile, when.iter().cloned().collect()));
            }
        }
        chosen
    }
}

pub fn variants(context: &mut Context) -> Vec<Variant> {
    let product = Product::new(context);
    let mut variants = if context.profile.matrix.is_none() { vector::variants(context, &product) } else { Vec::new() };
    variants.extend(match context.profile.matrix {
        _ if vector::always_applies(context, &product) => Vec::new(),
        Some(unit) if context.kernel.half => cooperative::variants(context, &product, unit),
        Some(_) => Vec::new(),
        None => registers::variants(context, &product),
    });
    variants
}
