//! Reductions of wide windows whose channels lie side by side.

use latite_ir::{Dim, Op};
use latite_plan::widened;

use crate::emit::{Axis, Form, Reader, glsl_type, identity};
use crate::kernels::rows::{Rows, TEAM, in_teams};
use crate::kernels::{Context, Joined, Variant, ceil_power, floor_power, locate};

/// Narrower windows share too little with their neighbours, and wider ones make too long a shader.
const TAPS: std::ops::RangeInclusive<i64> = 5..=64;

pub fn variants(context: &mut Context, rows: &Rows) -> Vec<Variant> {
    let (plan, shape) = (context.plan, context.plan.graph.shape(rows.operand));
    let proper = |joined: &Joined| Vec::from_iter(joined.axes.iter().copied().filter(|&axis| !shape[axis].is(1)));
    // The window that was made last is outermost, and slides along the axis next to the channels.
    let (kept, along) = (proper(&rows.kept), proper(&rows.along));
    let (&Op::Reduce { combine, .. }, [lines @ .., width, channels], [taps, others @ ..]) =
        (plan.graph.op(context.kernel.head), &kept[..], &along[..])
    else {
        return Vec::new();
    };
    let parts = [lines, &[*width], others, &[*channels], &[*taps]].map(|axes| Joined::new(shape, axes.iter().copied()));
    let [lines, width, others, channels, taps] = parts.each_ref().map(Joined::len);
    let (lanes, dtype) = (1 << channels.common_factor().trailing_zeros().min(2), plan.graph.dtype(rows.operand));
    let slides = plan.behind(context.kernel.head).iter().any(|&node| plan.is_inline_windows(node));
    let suits =
        slides && dtype.is_float() && !rows.contiguous && !context.stores_texture() && others.as_const().is_some();
    let Some(taps) = taps.as_const().filter(|taps| suits && TAPS.contains(taps)) else { return Vec::new() };

    let (plenty, registers) = (context.busy_threads() / 2, i64::from(context.character().registers_per_thread));
    let (results, most_members) = (rows.kept.len().hint() / lanes, ceil_power(others.hint()).min(8));
    // The longest run that the registers hold is the quickest, even where it leaves threads idle.
    let run = floor_power((3 * registers / (taps * lanes)).min((registers + 1) / 32).min(taps + 1).min(width.hint()));
    let best = [run, floor_power(plenty * run / results.max(1)).min(most_members)];
    let timed = [1, 2, 4, 8].into_iter().flat_map(|run| [1, 2, 4, 8].map(|team| [run, team]));
    let timed = timed.filter(|&[other, team]| {
        context.is_tunable() && other <= 2 * run.min(width.hint() / 2) && team <= most_members
    });
    let ways = Vec::from_iter([best].into_iter().chain(timed.filter(|way| *way != best)));
    let variant = |[run, team]: [i64; 2]| {
        let (mut shader, groups, block) = (context.shader(), channels.floor_div(&lanes.into()), taps * run * lanes);
        let place = |at: &[Dim]| {
            let [group, tap, step] = [block, run * lanes, lanes].map(|size| at[3].floor_div(&size.into()));
            let channel = group * lanes + at[3].modulo(&lanes.into());
            let at =
                [at[0].clone(), &at[1] + step.modulo(&run.into()), at[2].clone(), channel, tap.modulo(&taps.into())];
            locate(rows.rank, &parts.each_ref(), &at)
        };
        let axes = [&lines, &(&width - run + 1), &others, &(&groups * block)].map(Axis::exact).to_vec();
        shader.reader(Reader {
            name: "load_x",
            value: rows.operand,
            axes,
            lanes: block,
            form: Form::Scalars,
            locate: &place,
        });
        let result = |at: &[Dim]| locate(rows.rank, &[&parts[0], &parts[1], &parts[3]], at);
        shader.finisher(&[&lines, &width, &channels].map(Axis::exact), lanes, &result);
        shader.define_ints(&[("LANES", lanes), ("RUN", run), ("TAPS", taps)]);
        shader.define_sizes(&[("WIDTH", &width), ("ROWS", &others), ("CHANNEL_GROUPS", &groups)]);
        shader.define("Partial", glsl_type(widened(dtype)));
        shader.define_scalar("IDENTITY", widened(dtype), identity(combine, dtype));
        shader.combiner(combine, widened(dtype));
        let items = &lines * width.ceil_div(&run.into()) * groups;
        let dispatch = in_teams(shader, &[TEAM, include_str!("sliding.glsl")], &items, team, 128);
        Variant::new(format!("runs of {run}, team of {team}"), [dispatch]).only(vec![&width - run])
    };
    ways.into_iter().map(variant).collect()
}
