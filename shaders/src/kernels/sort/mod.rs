//! A stable merge sort of positions.

use latite_ir::{DType, Dim, Op};
use latite_plan::widened;

use super::rows::Rows;
use super::{Context, Variant, ceil_power, one_item_each};
use crate::emit::{Launch, Shader, glsl_type};

const PUT: &str = include_str!("put.glsl");
/// How many runs one pass merges. A thread searches them all at once, and so waits for memory no longer than for one.
const WAYS: i64 = 8;
/// Where the length is known only at run time, there is a variant with each of these numbers of merges.
const MERGE_CLASSES: [u32; 4] = [0, 1, 3, u32::MAX];

/// The scratch tensors that hold sorted runs.
#[derive(Clone, Copy)]
struct Runs {
    keys: usize,
    positions: usize,
}

pub fn variants(context: &mut Context) -> Vec<Variant> {
    let rows = Rows::new(context);
    let (len, (shortest, longest)) = (rows.along.len(), rows.along.len().range());
    let run = ceil_power(longest).min(context.threads(256));
    let merges_for = |len: i64| (0..).find(|&merges| run * WAYS.pow(merges) >= len.min(i32::MAX.into())).unwrap_or(0);
    let mut classes = MERGE_CLASSES.map(|merges| merges.clamp(merges_for(shortest), merges_for(longest))).to_vec();
    classes.dedup();
    let variant = |merges: u32| {
        let when = (merges < merges_for(longest)).then(|| Dim::from(run * WAYS.pow(merges)) - &len);
        sort(context, &rows, run, merges).only(Vec::from_iter(when))
    };
    classes.into_iter().map(variant).collect()
}

fn sort(context: &mut Context, rows: &Rows, run: i64, merges: u32) -> Variant {
    let (shape, dtype) = ([rows.kept.len(), rows.along.len()], widened(context.plan.graph.dtype(rows.operand)));
    let (elements, threads) = (&shape[0] * &shape[1], run.max(128));
    let mut runs = |pass: u32| {
        let [keys, positions] = [["keys", "positions"], ["merged keys", "merged positions"]][pass as usize % 2];
        let mut scratch = |name, dtype| context.scratch(name, dtype, elements.clone());
        (pass < merges).then(|| Runs { keys: scratch(keys, dtype), positions: scratch(positions, DType::I32) })
    };
    let written: Vec<Option<Runs>> = (0..=merges).map(&mut runs).collect();

    let mut shader = begin(context.shader(), rows, run, written[0]);
    rows.reader(&mut shader, "load_x", rows.operand, 1);
    let groups = (&shape[0] * shape[1].ceil_div(&run.into())).ceil_div(&(threads / run).into());
    let templates = &[PUT, include_str!("rank.glsl")];
    let mut dispatches =
        vec![shader.finish(Launch { templates, threads, groups, shared_bytes: 8 * threads, features: &[] })];
    for (pass, read) in (0..).zip(written.iter().flatten()) {
        let mut shader = begin(context.shader(), rows, run * WAYS.pow(pass), written[pass as usize + 1]);
        shader.scratch_reader("load_key", read.keys, &shape, 1);
        shader.scratch_reader("load_position", read.positions, &shape, 1);
        dispatches.push(one_item_each(shader, &[PUT, include_str!("merge.glsl")], 128, &elements));
    }
    Variant::new(format!("runs of {run}, merged {merges} times"), dispatches)
}

/// A pass writes `runs`, or if it is the last, the kernel's result.
fn begin<'a>(mut shader: Shader<'a>, rows: &Rows, run: i64, runs: Option<Runs>) -> Shader<'a> {
    let (graph, shape) = (&shader.plan.graph, [rows.kept.len(), rows.along.len()]);
    let dtype = graph.dtype(rows.operand);
    shader.define("T", glsl_type(dtype));
    shader.define_ints(&[("RUN", run), ("WAYS", WAYS), ("LAST", runs.is_none().into())]);
    shader.define_size("ROWS", &shape[0]);
    shader.define_size("LEN", &shape[1]);
    shader.comparer(dtype, matches!(graph.op(shader.kernel.head), Op::ArgSort { descending: true, .. }), false);
    match runs {
        Some(Runs { keys, positions }) => {
            shader.scratch_writer("store_key", keys, &shape, 1);
            shader.scratch_writer("store_position", positions, &shape, 1);
        }
        None => rows.row_finisher(&mut shader, 1),
    }
    shader
}
