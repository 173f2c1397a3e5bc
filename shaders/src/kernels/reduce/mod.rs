//! Reductions, and the search for each row's best element.

mod sliding;

use latite_ir::{DType, Dim, Op};
use latite_plan::widened;

use super::rows::{Rows, Splitting, TEAM, in_teams};
use super::{Context, Variant, ceil_div, ceil_power, floor_power, locate};
use crate::emit::{Axis, Dispatch, Form, Reader, Shader, glsl_type, identity};

/// A fold this short is unrolled in one thread, as for pooling and depthwise convolution.
const SHORT_FOLD: i64 = 49;

/// How one dispatch folds.
#[derive(Clone, Copy)]
pub struct Fold {
    pub lanes: i64,
    pub team: i64,
    /// Whether the lanes lie across the results, and not along a row.
    pub across: bool,
}

pub fn variants(context: &mut Context) -> Vec<Variant> {
    let rows = Rows::new(context);
    let fold = Fold::of_whole_rows(context, &rows);
    let widest = if fold.across { lanes_across(context, &rows, 8) } else { fold.lanes };
    let shared =
        rows.splitting(context, widest).map(|sizes| split(context, &rows, Fold { lanes: widest, ..fold }, sizes));
    let mut variants = Vec::from_iter(shared);
    variants.extend(sliding::variants(context, &rows));
    if context.is_tunable() || variants.iter().all(|variant| !variant.when.is_empty()) {
        variants.push(whole(context, &rows, fold));
    }
    variants
}

fn lanes_across(context: &Context, rows: &Rows, wanted: i64) -> i64 {
    let widest = (128 / context.element_bits(rows.operand)).clamp(4, 8);
    let dividing = 1 << rows.kept.len().common_factor().trailing_zeros().min(3);
    if context.stores_texture() { widest } else { wanted.clamp(2, widest).min(dividing) }
}

impl Fold {
    fn of_whole_rows(context: &Context, rows: &Rows) -> Self {
        let (results, len, busy) = (rows.kept.len().hint(), rows.along.len(), context.busy_threads());
        if finds_position(context) || rows.contiguous && !context.stores_texture() {
            let (lanes, most) = (rows.lanes(context), if len.hint() > 1 << 14 { 1024 } else { 256 });
            return Self { lanes, team: rows.team(context, lanes, most), across: false };
        }
        let lanes = lanes_across(context, rows, floor_power(results / (busy / 8)));
        let to_fill = floor_power(busy * lanes / results.max(1));
        let team = if is_short(&len) { 1 } else { to_fill.min(ceil_power(len.hint() / 4)).min(context.threads(256)) };
        Self { lanes, team, across: true }
    }

    /// How many results one team gives.
    fn results_each(self) -> i64 {
        if self.across { self.lanes } else { 1 }
    }

    /// How many loads a row of `len` takes.
    pub fn steps(self, len: &Dim) -> Dim {
        len.floor_div(&(self.lanes / self.results_each()).into())
    }

    fn read_operand(self, shader: &mut Shader, rows: &Rows) {
        if !self.across {
            return rows.reader(shader, "load_x", rows.operand, self.lanes);
        }
        let axes = vec![Axis::exact(&rows.along.len()), Axis::exact(&rows.kept.len())];
        let locate = &|at: &[Dim]| locate(rows.rank, &[&rows.along, &rows.kept], at);
        shader.reader(Reader {
            name: "load_x",
            value: rows.operand,
            axes,
            lanes: self.lanes,
            form: Form::Scalars,
            locate,
        });
    }

    /// Finishes a shader that has its reader and its finisher. With a `span`, a team takes that many loads of a row.
    fn finish(self, mut shader: Shader, rows: &Rows, len: &Dim, span: Option<&Dim>) -> Dispatch {
        let (graph, Self { lanes, team, across }) = (&shader.plan.graph, self);
        let (dtype, teams) = (graph.dtype(rows.operand), rows.kept.len().ceil_div(&self.results_each().into()));
        let (steps, threads) = (self.steps(len), team.max(128));
        shader.define("T", glsl_type(widened(dtype)));
        shader.define_ints(&[("LANES", lanes), ("ACROSS", across.into()), ("SPLIT", span.is_some().into())]);
        shader.define_sizes(&[("STEPS", &steps), ("SPAN", span.unwrap_or(&steps)), ("TEAMS", &teams)]);
        let templates: &[&str] = match *graph.op(shader.kernel.head) {
            Op::Reduce { combine, .. } | Op::Scan { combine, .. } => {
                shader.define("Partial", "T");
                shader.define("LOOP", if is_short(len) && team == 1 { "[[unroll]]" } else { "" });
                shader.define_scalar("IDENTITY", widened(dtype), identity(combine, dtype));
                shader.combiner(combine, widened(dtype));
                &[TEAM, include_str!("reduce.glsl")]
            }
            ref op => {
                shader.append("struct Partial { T value; int at; };");
                shader.comparer(widened(dtype), matches!(op, Op::ArgReduce { greatest: true, .. }));
                &[TEAM, include_str!("arg_reduce.glsl")]
            }
        };
        in_teams(shader, templates, &(teams * span.map_or(1.into(), |span| steps.ceil_div(span))), team, threads)
    }

    /// Folds each span of each row into a scratch tensor, whose shape is given too: spans, and then rows.
    pub fn spans(self, context: &mut Context, rows: &Rows, span: &Dim) -> (Dispatch, usize, [Dim; 2]) {
        let (len, each) = (rows.along.len(), self.results_each());
        let shape = [self.steps(&len).ceil_div(span), rows.kept.len().ceil_div(&each.into()) * each];
        let (dtype, elements) = (widened(context.plan.graph.dtype(rows.operand)), &shape[0] * &shape[1]);
        let totals = context.scratch("totals", dtype, elements.clone());
        let positions = finds_position(context).then(|| positions(context, &shape));
        let mut shader = context.shader();
        self.read_operand(&mut shader, rows);
        shader.scratch_writer("finish", totals, std::slice::from_ref(&elements), each);
        positions.inspect(|&positions| shader.scratch_writer("store_position", positions, &[elements], 1));
        (self.finish(shader, rows, &len, Some(span)), totals, shape)
    }
}

fn is_short(len: &Dim) -> bool {
    len.as_const().is_some_and(|len| len <= SHORT_FOLD)
}

fn finds_position(context: &Context) -> bool {
    matches!(context.plan.graph.op(context.kernel.head), Op::ArgReduce { .. })
}

fn positions(context: &mut Context, [spans, rows]: &[Dim; 2]) -> usize {
    context.scratch("positions", DType::I32, spans * rows)
}

fn whole(context: &mut Context, rows: &Rows, fold: Fold) -> Variant {
    let mut shader = context.shader();
    fold.read_operand(&mut shader, rows);
    rows.result_finisher(&mut shader, fold.results_each());
    Variant::new(format!("team of {}", fold.team), [fold.finish(shader, rows, &rows.along.len(), None)])
}

/// Teams fold spans of a row, and a second dispatch folds their totals.
fn split(context: &mut Context, rows: &Rows, fold: Fold, sizes: Splitting) -> Variant {
    let (teams, steps) = (ceil_div(sizes.rows, fold.results_each()), fold.steps(&sizes.len.into()).hint());
    // Where rows lie side by side, so do the threads that read them.
    let team = if rows.contiguous || teams < 32 { context.threads(256) } else { 1 };
    let span = team * floor_power(steps.saturating_mul(teams) / context.busy_threads()).clamp(4, 64);
    let (first, totals, shape) = Fold { team, ..fold }.spans(context, rows, &span.into());

    let team = ceil_power(ceil_div(steps, span) / 4).min(context.threads(256));
    let second = Fold { lanes: fold.results_each(), team, across: true };
    let positions = finds_position(context).then(|| positions(context, &shape));
    let mut shader = context.shader();
    shader.scratch_reader("load_x", totals, &shape, second.lanes);
    positions.inspect(|&positions| shader.scratch_reader("load_position", positions, &shape, 1));
    rows.result_finisher(&mut shader, second.lanes);
    Variant::new(format!("spans of {span} loads"), [first, second.finish(shader, rows, &shape[0], None)])
        .only(sizes.when)
}
