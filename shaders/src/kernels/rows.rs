//! Kernels in which a team of threads works along a row: reductions, norms, scans, sorts and recurrent cells.

use latite_ir::{Cell, DType, Dim, NormKind, Op, Value};

use super::{BUSY_THREADS, Context, Joined, ceil_div, ceil_power, floor_power, locate};
use crate::emit::{Axis, Draft, Form, Launch, Reader, Shader, glsl_type};
use crate::prepare::{identity, widened};

const TEAM: &str = include_str!("../../glsl/team.glsl");
/// The most elements of a row that one thread keeps in registers.
const MOST_KEPT: i64 = 32;
/// A fold this short is unrolled in one thread, as for pooling and depthwise convolution.
const SHORT_FOLD: i64 = 49;

/// The operand, as rows along the axes that the head works on.
struct Rows {
    operand: Value,
    rank: usize,
    kept: Joined,
    along: Joined,
    /// Whether neighbours in a row are neighbours in memory.
    contiguous: bool,
}

impl Rows {
    fn new(context: &Context) -> Self {
        let axes = match context.plan.graph.op(context.kernel.head) {
            Op::Reduce { axes, .. } | Op::Norm { axes, .. } => axes.clone(),
            Op::ArgReduce { axis, .. }
            | Op::Softmax { axis, .. }
            | Op::Scan { axis, .. }
            | Op::ArgSort { axis, .. } => vec![*axis],
            op => unreachable!("{} has no rows", op.name()),
        };
        let operand = context.operand(0);
        let (shape, order) = (context.plan.graph.shape(operand), &context.plan.notes.orders[operand.index()]);
        let joined =
            |inside: bool| Joined::new(shape, order.iter().copied().filter(|axis| axes.contains(axis) == inside));
        let contiguous = context.contiguous_axis(operand).is_none_or(|axis| axes.contains(&axis));
        Self { operand, rank: shape.len(), kept: joined(false), along: joined(true), contiguous }
    }

    /// As many lanes along a row as one load holds and the row divides into.
    fn lanes(&self, context: &Context) -> i64 {
        let widest = if self.contiguous { (128 / context.element_bits(self.operand)).clamp(2, 8) } else { 1 };
        1 << self.along.len().common_factor().trailing_zeros().min(widest.ilog2())
    }

    /// A team that is large enough to fill the device, and to leave each member a short loop.
    fn team(&self, context: &Context, lanes: i64, most: i64) -> i64 {
        let groups = ceil_div(self.along.len().hint(), lanes);
        let to_fill = ceil_power(BUSY_THREADS / self.kept.len().hint().max(1));
        let to_coalesce = if self.contiguous { ceil_power(groups / 4).min(32) } else { 1 };
        to_fill.max(to_coalesce).max(ceil_power(groups / 64)).min(ceil_power(groups)).min(context.threads(most))
    }

    fn axes(&self) -> Vec<Axis> {
        vec![Axis::exact(&self.kept.len()), Axis::exact(&self.along.len())]
    }

    fn reader(&self, shader: &mut Shader, name: &str, value: Value, lanes: i64) {
        let place = |at: &[Dim]| locate(self.rank, &[&self.kept, &self.along], at);
        shader.reader(Reader { name, value, axes: self.axes(), lanes, form: Form::Scalars, locate: &place });
    }

    fn row_finisher(&self, shader: &mut Shader, lanes: i64) {
        shader.finisher(&self.axes(), lanes, &|at| locate(self.rank, &[&self.kept, &self.along], at));
    }

    fn result_finisher(&self, shader: &mut Shader, lanes: i64) {
        shader.finisher(&[Axis::exact(&self.kept.len())], lanes, &|at| locate(self.rank, &[&self.kept], at));
    }

    fn launch(
        &self,
        mut shader: Shader,
        templates: &'static [&'static str],
        items: &Dim,
        team: i64,
        threads: i64,
    ) -> Draft {
        shader.define("TEAM", team);
        shader.define_size("ITEMS", items);
        shader.define_size("LEN", &self.along.len());
        let groups = items.ceil_div(&(threads / team).into());
        let shared_bytes = 16 * threads;
        shader.finish(Launch {
            name: format!("team of {team}"),
            templates,
            threads,
            groups,
            shared_bytes,
            uses_subgroups: team > 1,
        })
    }
}

pub fn reduce(context: &mut Context) -> Draft {
    let (rows, op) = (Rows::new(context), context.plan.graph.op(context.kernel.head));
    let dtype = widened(context.plan.graph.dtype(rows.operand));
    let (results, len) = (rows.kept.len(), rows.along.len());
    let across = matches!(op, Op::Reduce { .. }) && (!rows.contiguous || context.stores_texture());
    let short = len.as_const().is_some_and(|len| len <= SHORT_FOLD);
    let (lanes, team) = if across {
        let widest = (128 / context.element_bits(rows.operand)).clamp(4, 8);
        let lanes = floor_power(results.hint() / (BUSY_THREADS / 8)).clamp(2, widest);
        let lanes = if context.stores_texture() {
            widest
        } else {
            lanes.min(1 << results.common_factor().trailing_zeros().min(3))
        };
        let to_fill = floor_power(BUSY_THREADS * lanes / results.hint().max(1));
        (lanes, if short { 1 } else { to_fill.min(ceil_power(len.hint() / 4)).min(context.threads(256)) })
    } else {
        let lanes = rows.lanes(context);
        (lanes, rows.team(context, lanes, if len.hint() > 1 << 14 { 1024 } else { 256 }))
    };
    let threads = context.threads(128).max(team);
    let mut shader = context.shader();
    shader.define_ints(&[("LANES", lanes), ("ACROSS", across.into())]);
    shader.define("T", glsl_type(dtype));
    if across {
        let (axes, place) = (vec![Axis::exact(&len), Axis::exact(&results)], |at: &[Dim]| {
            locate(rows.rank, &[&rows.along, &rows.kept], at)
        });
        shader.reader(Reader { name: "load_x", value: rows.operand, axes, lanes, form: Form::Scalars, locate: &place });
    } else {
        rows.reader(&mut shader, "load_x", rows.operand, lanes);
    }
    rows.result_finisher(&mut shader, if across { lanes } else { 1 });
    let templates: &[&str] = match *op {
        Op::Reduce { combine, .. } => {
            shader.define("Partial", "T");
            shader.define("LOOP", if short && team == 1 { "[[unroll]]" } else { "" });
            shader.define_scalar("IDENTITY", dtype, identity(combine, shader.plan.graph.dtype(rows.operand)));
            shader.combiner(combine, dtype);
            &[TEAM, include_str!("../../glsl/reduce.glsl")]
        }
        _ => {
            shader.append("struct Partial { T value; int at; };");
            shader.comparer(dtype, matches!(op, Op::ArgReduce { greatest: true, .. }), true);
            &[TEAM, include_str!("../../glsl/arg_reduce.glsl")]
        }
    };
    rows.launch(shader, templates, &if across { results.ceil_div(&lanes.into()) } else { results }, team, threads)
}

pub fn normalize(context: &mut Context) -> Draft {
    let (rows, node) = (Rows::new(context), context.plan.node(context.kernel.head));
    let (dtype, lanes) = (widened(node.ty.dtype), rows.lanes(context));
    let team = rows.team(context, lanes, if rows.along.len().hint() > 1 << 13 { 1024 } else { 256 });
    let steps = ceil_div(rows.along.len().range().1, lanes * team);
    let threads = context.threads(128).max(team);
    let (softmax, logarithm, centred, epsilon) = match node.op {
        Op::Norm { kind, epsilon, .. } => (false, false, kind == NormKind::Layer, epsilon.0),
        _ => (true, matches!(node.op, Op::Softmax { log: true, .. }), false, 0.0),
    };
    let mut shader = context.shader();
    shader.define("T", glsl_type(dtype));
    shader.define("Partial", "T");
    shader.define_ints(&[("LANES", lanes), ("STEPS", if steps * lanes <= MOST_KEPT { steps } else { 0 })]);
    shader.define_ints(&[("SOFTMAX", softmax.into()), ("LOGARITHM", logarithm.into()), ("CENTRED", centred.into())]);
    for (name, function, used) in [("EXP", "exp", softmax), ("LOG1P", "log1p", logarithm), ("DIVIDE", "div", centred)] {
        shader.define(name, if used { format!("{function}_{dtype}") } else { "T".into() });
    }
    shader.define_scalar("LOWEST", dtype, f64::NEG_INFINITY.into());
    shader.define_scalar("EPSILON", dtype, epsilon.into());
    rows.reader(&mut shader, "load_x", rows.operand, lanes);
    rows.row_finisher(&mut shader, lanes);
    rows.launch(shader, &[TEAM, include_str!("../../glsl/normalize.glsl")], &rows.kept.len(), team, threads)
}

pub fn scan(context: &mut Context) -> Draft {
    let (rows, node) = (Rows::new(context), context.plan.node(context.kernel.head));
    let Op::Scan { combine, .. } = node.op else { unreachable!("the head is a scan") };
    let (dtype, len) = (widened(node.ty.dtype), rows.along.len().hint());
    let team = if len <= 32 { 1 } else { rows.team(context, 1, 1024).min(floor_power(2 * len.isqrt())) };
    let threads = context.threads(128).max(team);
    let mut shader = context.shader();
    shader.define("T", glsl_type(dtype));
    shader.define_scalar("IDENTITY", dtype, identity(combine, node.ty.dtype));
    shader.combiner(combine, dtype);
    rows.reader(&mut shader, "load_x", rows.operand, 1);
    rows.row_finisher(&mut shader, 1);
    rows.launch(shader, &[include_str!("../../glsl/scan.glsl")], &rows.kept.len(), team, threads)
}

pub fn sort(context: &mut Context) -> Draft {
    let (rows, plan, head) = (Rows::new(context), context.plan, context.kernel.head);
    let (node, pass, dtype) = (plan.node(head), plan.notes.sort_passes[&head], plan.graph.dtype(rows.operand));
    let threads = context.threads(128);
    let mut shader = context.shader();
    shader.define("T", glsl_type(dtype));
    shader.define_ints(&[("RUN", pass.run), ("WAYS", pass.ways)]);
    shader.define_size("ITEMS", &rows.kept.len());
    shader.define_size("LEN", &rows.along.len());
    shader.comparer(dtype, matches!(node.op, Op::ArgSort { descending: true, .. }), false);
    ["load_x", "load_sorted"]
        .iter()
        .zip(&node.inputs)
        .for_each(|(name, &value)| rows.reader(&mut shader, name, value, 1));
    rows.row_finisher(&mut shader, 1);
    shader.finish(Launch {
        name: format!("merge {} runs of {}", pass.ways, pass.run),
        templates: &[include_str!("../../glsl/sort.glsl")],
        threads,
        groups: node.ty.elements().ceil_div(&threads.into()),
        shared_bytes: 0,
        uses_subgroups: false,
    })
}

pub fn recurrent(context: &mut Context, cell: Cell) -> Draft {
    const LANES: i64 = 16;
    let graph = &context.plan.graph;
    let node = graph.node(context.kernel.head);
    let (shape, hidden) = (&node.ty.shape, node.ty.shape[3].hint());
    let threads = context.threads(ceil_power(hidden).clamp(32, 512));
    let mut shader = context.shader();
    shader.define_ints(&[("HIDDEN", hidden), ("LANES", LANES), ("RELU", (cell == Cell::Relu).into())]);
    shader.define_ints(&[("GATES", cell.gates() as i64), ("CARRIED", cell.carried() as i64)]);
    shader.define_size("STEPS", &shape[1]);
    let axes = |shape: &[Dim]| shape.iter().map(Axis::exact).collect::<Vec<_>>();
    for (name, &value) in ["load_x", "load_weight", "load_bias", "load_initial"].iter().zip(&node.inputs) {
        let lanes = if *name == "load_weight" { LANES } else { 1 };
        shader.reader(Reader {
            name,
            value,
            axes: axes(graph.shape(value)),
            lanes,
            form: Form::Scalars,
            locate: &<[Dim]>::to_vec,
        });
    }
    shader.finisher(&axes(shape), 1, &<[Dim]>::to_vec);
    shader.finish(Launch {
        name: cell.to_string(),
        templates: &[include_str!("../../glsl/recurrent.glsl")],
        threads,
        groups: shape[2].clone(),
        shared_bytes: (hidden + LANES) * DType::F32.size() as i64,
        uses_subgroups: false,
    })
}
