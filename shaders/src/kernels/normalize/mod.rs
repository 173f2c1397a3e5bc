//! Softmax and the norms.

use latite_ir::{DType, Dim, NormKind, Op};
use latite_plan::widened;

use super::rows::{Rows, Splitting, TEAM, in_teams};
use super::{Context, Variant, ceil_div, floor_power};
use crate::emit::{Dispatch, Shader, glsl_type};

/// The most elements of a row that one thread keeps in registers.
const MOST_KEPT: i64 = 32;
/// Each span merges the statistics of all, so there must not be many more than a team has members.
const MOST_SPANS: i64 = 256;

/// What a dispatch does. The names are the template's.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Whole,
    Measure,
    Rescale,
}

pub fn variants(context: &mut Context) -> Vec<Variant> {
    let rows = Rows::new(context);
    let lanes = rows.lanes(context);
    let sizes = rows.splitting(context, lanes / 2).filter(|_| rows.contiguous);
    let mut variants = Vec::from_iter(sizes.map(|sizes| split(context, &rows, lanes, sizes)));
    if variants.iter().all(|variant| !variant.when.is_empty()) {
        let team = rows.team(context, lanes, if rows.along.len().hint() > 1 << 13 { 1024 } else { 256 });
        let span = rows.along.len().floor_div(&lanes.into());
        let dispatch = normalize(context.shader(), &rows, [lanes, team], Pass::Whole, &span);
        variants.push(Variant::new(format!("team of {team}"), [dispatch]));
    }
    variants
}

/// Teams measure spans of a row, and in a second dispatch merge all the measures and rescale their own span.
fn split(context: &mut Context, rows: &Rows, lanes: i64, sizes: Splitting) -> Variant {
    let (team, steps) = (context.threads(256), rows.along.len().floor_div(&lanes.into()));
    let loads =
        floor_power(sizes.rows.saturating_mul(sizes.len / lanes) / context.busy_threads()).min(MOST_KEPT / lanes);
    let span = steps.ceil_div(&(team * loads * MOST_SPANS).into()).maximum(&1.into()) * (team * loads);
    let shape = [rows.kept.len() * steps.ceil_div(&span) * 4];
    let measures = context.scratch("measures", widened(context.plan.graph.dtype(rows.operand)), shape[0].clone());
    let dispatches = [Pass::Measure, Pass::Rescale].map(|pass| {
        let mut shader = context.shader();
        match pass {
            Pass::Measure => shader.scratch_writer("store_measures", measures, &shape, 4),
            _ => shader.scratch_reader("load_measures", measures, &shape, 4),
        }
        normalize(shader, rows, [lanes, team], pass, &span)
    });
    Variant::new("spans", dispatches).only(sizes.when)
}

fn normalize(mut shader: Shader, rows: &Rows, [lanes, team]: [i64; 2], pass: Pass, span: &Dim) -> Dispatch {
    let node = shader.plan.node(shader.kernel.head);
    let (dtype, len, kept) = (widened(node.ty.dtype), rows.along.len(), ceil_div(span.range().1, team));
    let spans = if pass == Pass::Whole { 1.into() } else { len.floor_div(&lanes.into()).ceil_div(span) };
    let (softmax, logarithm, centred, epsilon) = match node.op {
        Op::Norm { kind, epsilon, .. } => (false, false, kind == NormKind::Layer, epsilon.0),
        _ => (true, matches!(node.op, Op::Softmax { log: true, .. }), false, 0.0),
    };
    shader.define("T", glsl_type(dtype));
    shader.define("Partial", "T");
    shader.define_ints(&[("LANES", lanes), ("KEPT", if kept <= MOST_KEPT / lanes { kept } else { 0 })]);
    shader.define_ints(&[("SOFTMAX", softmax.into()), ("LOGARITHM", logarithm.into()), ("CENTRED", centred.into())]);
    shader.define_ints(&[("MEASURE", (pass == Pass::Measure).into()), ("RESCALE", (pass == Pass::Rescale).into())]);
    shader.define_sizes(&[("LEN", &len), ("SPAN", span), ("SPANS", &spans)]);
    let functions = [
        ("EXP", "exp", softmax),
        ("IS_HIDDEN", "is_lowest", softmax),
        ("LOG1P", "log1p", logarithm),
        ("DIVIDE", "div", centred),
        ("RSQRT", "rsqrt", !softmax),
    ];
    for (name, function, _) in functions.into_iter().filter(|(.., used)| *used) {
        shader.define(name, format!("{function}_{dtype}"));
    }
    shader.define_scalar("LEAST", dtype, if dtype == DType::F64 { f64::MIN } else { f32::MIN.into() }.into());
    shader.define_scalar("NOT_A_NUMBER", dtype, f64::NAN.into());
    shader.define_scalar("EPSILON", dtype, epsilon.into());
    rows.reader(&mut shader, "load_x", rows.operand, lanes);
    if pass != Pass::Measure {
        rows.row_finisher(&mut shader, lanes);
    }
    in_teams(shader, &[TEAM, include_str!("normalize.glsl")], &(rows.kept.len() * spans), team, team.max(128))
}
