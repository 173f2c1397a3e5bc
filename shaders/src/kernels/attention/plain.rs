//! Attention with no matrix cores, and for decoding.

use latite_ir::Dim;
use latite_schema::Feature;

use super::{COMMON, DECODING_QUERIES, Heads, Reading};
use crate::emit::{Form, Launch, Shader};
use crate::kernels::{Context, Variant, ceil_div, ceil_power, floor_power};

/// From this many keys, a decoding step gains by more threads than it loses in merging their sums.
const LONG_CONTEXT: i64 = 2048;

/// The best `kept` variants.
pub fn variants(context: &mut Context, heads: &Heads, kept: usize) -> Vec<Variant> {
    Plain::ranked(context, heads).into_iter().take(kept).map(|shape| variant(context.shader(), heads, shape)).collect()
}

#[derive(Clone, Copy, PartialEq)]
struct Plain {
    lanes: i64,
    cluster: i64,
    split: i64,
    rows: i64,
    depth: i64,
    threads: i64,
}

impl Plain {
    fn ranked(context: &Context, heads: &Heads) -> Vec<Self> {
        let width = heads.key_width.max(heads.value_width);
        let lanes = if context.element_bits(context.operand(1)) < 32 || width > 32 { 8 } else { 4 };
        let cluster =
            if context.profile.has(Feature::Subgroups) { ceil_power(ceil_div(width, lanes)).min(8) } else { 1 };
        let (held, queries) = (ceil_div(width, lanes * cluster) * lanes, heads.lines[2].hint());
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
            Self { lanes, cluster, split, rows, depth, threads }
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
        if self.split == 1 { 0 } else { 4 * self.threads / self.cluster * self.rows * line }
    }
}

fn variant(mut shader: Shader, heads: &Heads, shape: Plain) -> Variant {
    let Plain { lanes, cluster, split, rows, depth, threads } = shape;
    let queries_each = threads / (cluster * split) * rows;
    let reading = Reading { form: Form::Scalars, lanes, tiles: [1, 1, lanes * cluster], mask_lanes: 1 };
    heads.begin(&mut shader, reading, queries_each, if split == 1 { lanes } else { 1 });
    shader.define_ints(&[("LANES", lanes), ("CLUSTER", cluster), ("SPLIT", split), ("ROWS", rows), ("DEPTH", depth)]);
    let dispatch = shader.finish(Launch {
        templates: &[COMMON, include_str!("plain.glsl")],
        threads,
        groups: heads.groups(queries_each),
        shared_bytes: shape.shared_bytes(heads),
        features: if cluster > 1 { &[Feature::Subgroups] } else { &[] },
    });
    Variant::new(format!("plain {queries_each} queries in {rows}s, keys by {split}x{depth}"), [dispatch])
}
