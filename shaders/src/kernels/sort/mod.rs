//! A stable merge sort of positions, which is a selection where only the first few are read.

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
    let wanted = context.plan.storage(context.kernel.head).prefix.map_or(i64::MAX, |(_, len)| len).min(i32::MAX.into());
    let variant = |merges: u32| {
        let when = (merges < merges_for(longest)).then(|| Dim::from(run * WAYS.pow(merges)) - &len);
        sort(context, &rows, [run, wanted], merges).only(Vec::from_iter(when))
    };
    classes.into_iter().map(variant).collect()
}

fn sort(context: &mut Context, rows: &Rows, [run, wanted]: [i64; 2], merges: u32) -> Variant {
    let (shape, dtype) = ([rows.kept.len(), rows.along.len()], key_type(context.plan.graph.dtype(rows.operand)));
    let (elements, threads) = (&shape[0] * &shape[1], run.max(128));
    let mut runs = |pass: u32| {
        let [keys, positions] = [["keys", "positions"], ["merged keys", "merged positions"]][pass as usize % 2];
        let mut scratch = |name, dtype| context.scratch(name, dtype, elements.clone());
        (pass < merges).then(|| Runs { keys: scratch(keys, dtype), positions: scratch(positions, DType::I32) })
    };
    let written: Vec<Option<Runs>> = (0..=merges).map(&mut runs).collect();

    let mut shader = begin(context.shader(), rows, [run, wanted], written[0]);
    rows.reader(&mut shader, "load_x", rows.operand, 1);
    let groups = (&shape[0] * shape[1].ceil_div(&run.into())).ceil_div(&(threads / run).into());
    let templates = &[PUT, include_str!("rank.glsl")];
    let mut dispatches =
        vec![shader.finish(Launch { templates, threads, groups, shared_bytes: 8 * threads, features: &[] })];
    for (pass, read) in (0..).zip(written.iter().flatten()) {
        let (run, len) = (run * WAYS.pow(pass), &shape[1]);
        let (kept, mut shader) =
            (run.min(wanted), begin(context.shader(), rows, [run, wanted], written[pass as usize + 1]));
        let whole_runs = len.floor_div(&run.into());
        let remaining = if kept == run {
            len.clone()
        } else {
            &whole_runs * kept + (len - &whole_runs * run).minimum(&kept.into())
        };
        shader.define("KEPT", kept);
        shader.define_size("REMAINING", &remaining);
        shader.scratch_reader("load_key", read.keys, &shape, 1);
        shader.scratch_reader("load_position", read.positions, &shape, 1);
        dispatches.push(one_item_each(shader, &[PUT, include_str!("merge.glsl")], 128, &(&shape[0] * remaining)));
    }
    Variant::new(format!("runs of {run}, merged {merges} times"), dispatches)
}

/// A pass writes `runs`, or if it is the last, the kernel's result.
fn begin<'a>(mut shader: Shader<'a>, rows: &Rows, [run, wanted]: [i64; 2], runs: Option<Runs>) -> Shader<'a> {
    let (graph, shape) = (&shader.plan.graph, [rows.kept.len(), rows.along.len()]);
    let dtype = graph.dtype(rows.operand);
    shader.define("T", glsl_type(dtype));
    shader.define_ints(&[("RUN", run), ("WANTED", wanted), ("WAYS", WAYS), ("LAST", runs.is_none().into())]);
    shader.define_size("ROWS", &shape[0]);
    shader.define_size("LEN", &shape[1]);
    let descending = matches!(graph.op(shader.kernel.head), Op::ArgSort { descending: true, .. });
    shader.define("DESCENDING", u8::from(descending));
    shader.define("Key", glsl_type(key_type(dtype)));
    shader.define("LESS(a, b)", if dtype.size() == 8 { "less_u64(a, b)" } else { "((a) < (b))" });
    let key = match widened(dtype) {
        DType::F32 => "key_of_f32(x)",
        DType::F64 => "key_of_f64(x)",
        DType::I32 => "(uint(x) ^ 0x80000000u)",
        DType::I64 => "(x ^ uvec2(0u, 0x80000000u))",
        _ => "Key(x)",
    };
    shader.define("KEY(x)", key);
    match runs {
        Some(Runs { keys, positions }) => {
            shader.scratch_writer("store_key", keys, &shape, 1);
            shader.scratch_writer("store_position", positions, &shape, 1);
        }
        None => rows.row_finisher(&mut shader, 1),
    }
    shader
}

fn key_type(dtype: DType) -> DType {
    if dtype.size() == 8 { DType::U64 } else { DType::U32 }
}
