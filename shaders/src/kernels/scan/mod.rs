//! Running combinations.

use latite_ir::{Dim, Op};
use latite_plan::widened;

use super::reduce::Fold;
use super::rows::{Rows, Splitting, TEAM, in_teams};
use super::{Context, Variant};
use crate::emit::{Dispatch, Shader, glsl_type, identity};

/// Each span adds up the totals of all before it, so there must not be many more than a team has members.
const MOST_SPANS: i64 = 1024;

pub fn variants(context: &mut Context) -> Vec<Variant> {
    let rows = Rows::new(context);
    let lanes = rows.lanes(context);
    let mut variants = Vec::from_iter(rows.splitting(context, 1).map(|sizes| split(context, &rows, lanes, sizes)));
    if variants.iter().all(|variant| !variant.when.is_empty()) {
        let team = if rows.along.len().hint() <= 32 { 1 } else { rows.team(context, lanes, 1024) };
        let dispatch = scan(context.shader(), &rows, Fold { lanes, team, across: false }, None);
        variants.push(Variant::new(format!("team of {team}"), [dispatch]));
    }
    variants
}

/// Teams total spans of a row, and in a second dispatch scan them, each from the totals before it.
fn split(context: &mut Context, rows: &Rows, lanes: i64, sizes: Splitting) -> Variant {
    let fold = Fold { lanes, team: context.threads(256), across: false };
    let (steps, least) = (fold.steps(&rows.along.len()), 4 * fold.team);
    let span = steps.ceil_div(&(least * MOST_SPANS).into()).maximum(&1.into()) * least;
    let (first, totals, shape) = fold.spans(context, rows, &span);
    let mut shader = context.shader();
    shader.scratch_reader("load_total", totals, &shape, 1);
    Variant::new("spans", [first, scan(shader, rows, fold, Some(&span))]).only(sizes.when)
}

fn scan(mut shader: Shader, rows: &Rows, fold: Fold, span: Option<&Dim>) -> Dispatch {
    let node = shader.plan.node(shader.kernel.head);
    let Op::Scan { combine, .. } = node.op else { unreachable!("the head is a scan") };
    let (dtype, steps, count) = (widened(node.ty.dtype), fold.steps(&rows.along.len()), rows.kept.len());
    shader.define("T", glsl_type(dtype));
    shader.define("Partial", "T");
    shader.define_ints(&[("LANES", fold.lanes), ("SPLIT", span.is_some().into())]);
    shader.define_sizes(&[("STEPS", &steps), ("SPAN", span.unwrap_or(&steps)), ("ROWS", &count)]);
    shader.define_scalar("IDENTITY", dtype, identity(combine, node.ty.dtype));
    shader.combiner(combine, dtype);
    rows.reader(&mut shader, "load_x", rows.operand, fold.lanes);
    rows.row_finisher(&mut shader, fold.lanes);
    let items = count * span.map_or(1.into(), |span| steps.ceil_div(span));
    in_teams(shader, &[TEAM, include_str!("scan.glsl")], &items, fold.team, fold.team.max(128))
}
