//! Attention with no matrix cores, and for decoding.

use latite_devices::Fault;
use latite_ir::{DType, Dim};
use latite_schema::Feature;

use super::{COMMON, DECODING_QUERIES, Heads, Reading};
use crate::emit::{Form, Launch};
use crate::kernels::{Context, Variant, ceil_div, ceil_power, floor_power};

/// From this many keys, a decoding step gains by more threads than it loses in merging their sums.
const LONG_CONTEXT: i64 = 2048;
/// One workgroup takes so many keys in less time than merging spans does.
const MOST_ALONE: i64 = 256;
/// Up to this many queries for each head, workgroups can share the keys of a cache that holds at least so many.
const SPANNED: (i64, i64) = (8, 1024);

/// How many elements of a query, a key or a value one thread of a cluster holds.
fn held(heads: &Heads, lanes: i64, cluster: i64) -> i64 {
    ceil_div(heads.key_width.max(heads.value_width), lanes * cluster) * lanes
}

/// The best `kept` variants.
pub fn variants(context: &mut Context, heads: &Heads, kept: usize) -> Vec<Variant> {
    Plain::ranked(context, heads).into_iter().take(kept).map(|shape| variant(context, heads, shape)).collect()
}

/// For few queries on many keys. Heads that share keys read them once, and workgroups take spans of them.
pub fn decoding(context: &mut Context, heads: &Heads, key_heads: &Dim, kept: usize) -> Vec<Variant> {
    let (joined, cores, queries) = (heads.joined(key_heads), i64::from(context.character().cores), &heads.lines[2]);
    let Some(&Plain { lanes, cluster, shuffles, .. }) = Plain::ranked(context, heads).first() else {
        return Vec::new();
    };
    let held = held(heads, lanes, cluster);
    let room = ceil_div(context.character().registers_per_thread.into(), 8) / held;
    let sharing = joined.lines[2].range().0.max(heads.lines[1].hint() / key_heads.hint().max(1));
    // Queries that a workgroup takes and that a thread takes, threads, and workgroups for each core.
    let rows = ceil_power(sharing).min(floor_power(room)).min(2);
    let ways = [[ceil_power(sharing).min(4), rows, 256, 2], [rows, rows, 128, 4], [1, 1, 128, 4], [rows, rows, 256, 4]];
    let mut variants = Vec::new();
    for [together, rows, threads, per_core] in ways {
        let (teams, threads) = (joined.groups(together), context.threads(threads));
        let spans =
            floor_power(per_core * cores / ceil_div(heads.lines[1].hint(), together).max(teams.range().0).max(1))
                .min(128);
        let split = threads * rows / (cluster * together);
        let shape = Plain { lanes, cluster, shuffles, split, rows, depth: room.clamp(1, 4), threads, spans };
        let when = vec![Dim::from(SPANNED.0) - queries, &heads.keys - SPANNED.1, Dim::from(cores) - teams];
        let serves = when.iter().all(|condition| condition.range().1 >= 0) && spans > 1 && variants.len() < kept;
        if serves
            && shape.shared_bytes(heads) <= context.shared_bytes()
            && !context.character().has(Fault::WeakCoherence)
        {
            variants.push(
                Variant {
                    beats_matrices: true,
                    avoids: Some(Fault::WeakCoherence),
                    ..variant(context, &joined, shape)
                }
                .only(when),
            );
        }
    }
    variants
}

#[derive(Clone, Copy, PartialEq)]
struct Plain {
    lanes: i64,
    cluster: i64,
    /// Whether a cluster adds its scores by subgroup shuffles, and not in shared memory.
    shuffles: bool,
    split: i64,
    rows: i64,
    depth: i64,
    threads: i64,
    spans: i64,
}

impl Plain {
    fn ranked(context: &Context, heads: &Heads) -> Vec<Self> {
        let width = heads.key_width.max(heads.value_width);
        let lanes = if context.element_bits(context.operand(1)) < 32 || width > 32 { 8 } else { 4 };
        let shuffles = context.profile.has(Feature::Subgroups);
        let cluster = ceil_power(ceil_div(width, if shuffles || width > 32 { lanes } else { 16 })).min(8);
        let (held, queries) = (held(heads, lanes, cluster), heads.lines[2].hint());
        let lines = heads.lines.iter().product::<Dim>().hint().max(1);
        let shape = |rows: i64, wanted_split: i64, depth: i64| {
            let most_threads = context.threads(match (queries <= DECODING_QUERIES, heads.keys.hint() > LONG_CONTEXT) {
                (true, true) => 1024,
                (true, false) => 256,
                (false, _) => 128,
            });
            let split = wanted_split.min(ceil_power(heads.keys.hint() / depth)).min(most_threads / cluster);
            let threads =
                (cluster * split * ceil_power(ceil_div(queries, rows))).clamp(context.granule().max(32), most_threads);
            Self { lanes, cluster, shuffles, split, rows, depth, threads, spans: 1 }
        };
        // Queries, sums, keys and values each get an eighth of the registers.
        let room = ceil_div(context.character().registers_per_thread.into(), 8);
        let rows = floor_power((room / held).min(queries / 8).min(lines * cluster / (context.busy_threads() / 8)));
        let (split, depth) =
            (floor_power(context.busy_threads() * rows / (lines * cluster)), (room / held).clamp(1, 4));
        let halvings = std::iter::successors(Some(split), |split| Some(split / 2).filter(|&split| split > 0));
        let others = [1, 2, 4].into_iter().flat_map(|rows| [1, 4, 16, 32, 64].map(|split| (rows, split)));
        let candidates = halvings
            .map(|split| (rows, split))
            .chain(others.filter(|&(rows, _)| rows <= queries && rows * held <= 2 * room));
        let mut shapes: Vec<Self> = Vec::new();
        for shape in
            candidates.flat_map(|(rows, split)| [depth, (depth / 2).max(1)].map(|depth| shape(rows, split, depth)))
        {
            if shape.shared_bytes(heads) <= context.shared_bytes() && !shapes.contains(&shape) {
                shapes.push(shape);
            }
        }
        shapes
    }

    fn shared_bytes(&self, heads: &Heads) -> i64 {
        let line = ceil_div(heads.value_width, self.lanes * self.cluster) * self.lanes * self.cluster + 2;
        let shares = if self.shuffles || self.cluster == 1 { 0 } else { 4 * self.rows * self.depth * self.threads };
        let merging = if self.split == 1 { 0 } else { 4 * self.threads / self.cluster * self.rows * line + 4 };
        shares + merging + heads.shared_bytes()
    }
}

fn variant(context: &mut Context, heads: &Heads, shape: Plain) -> Variant {
    let Plain { lanes, cluster, split, rows, depth, threads, spans, .. } = shape;
    let queries_each = threads / (cluster * split) * rows;
    // Each span's weighted values, maximum and sum of weights.
    let sums = [
        heads.groups(queries_each),
        spans.into(),
        queries_each.into(),
        ((ceil_div(heads.value_width, lanes * cluster) * cluster + 1) * lanes).into(),
    ];
    let counted = i64::from(context.character().cores);
    let scratch =
        (spans > 1).then(|| (context.counters(counted), context.scratch("spans", DType::F32, sums.iter().product())));
    // Values are loaded with the keys, unless a query, its sums, a key and a value would fill the registers.
    let held = held(heads, lanes, cluster);
    let is_tight = 4 * held >= context.character().registers_per_thread.into();
    let mut shader = context.shader();
    shader.define_ints(&[("LATE_VALUES", is_tight.into())]);
    if let Some((counters, messages)) = scratch {
        shader.scratch_writer("store_span", messages, &sums, 1);
        shader.scratch_reader("load_span", messages, &sums, lanes);
        shader.counter(counters, messages);
    }
    shader.define_ints(&[("SPANS", spans), ("MOST_ALONE", MOST_ALONE)]);
    let reading = Reading { form: Form::Scalars, lanes, tiles: [1, 1, lanes * cluster], mask_lanes: 1 };
    heads.begin(&mut shader, reading, queries_each, if split == 1 { lanes } else { 1 });
    shader.define_ints(&[("LANES", lanes), ("CLUSTER", cluster), ("SPLIT", split), ("ROWS", rows), ("DEPTH", depth)]);
    let dispatch = shader.finish(Launch {
        templates: &[COMMON, include_str!("plain.glsl")],
        threads,
        groups: heads.groups(queries_each) * spans,
        shared_bytes: shape.shared_bytes(heads),
        features: if cluster > 1 { &[Feature::Subgroups] } else { &[] },
    });
    let spanned = if spans > 1 { format!(" in {spans} spans") } else { String::new() };
    Variant::new(format!("plain {queries_each} queries in {rows}s, keys by {split}x{depth}{spanned}"), [dispatch])
}
