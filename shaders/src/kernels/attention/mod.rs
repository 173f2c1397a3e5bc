//! Fused attention.

mod cooperative;
mod plain;

use latite_ir::{DType, Dim, Op, Value};
use latite_plan::coords::{Coords, broadcast};
use latite_plan::{KEYS_PAST_LIMIT, Role, Scoring};

use super::{Context, Variant};
use crate::emit::{Axis, Form, Reader, Shader, literal};

const COMMON: &str = include_str!("common.glsl");
/// With at most this many queries, the time goes to reading the keys and matrix cores do not help.
const DECODING_QUERIES: i64 = 4;
/// With fewer keys than this, looking through a mask takes longer than what it hides would.
const FEWEST_SKIPPED_KEYS: i64 = 256;

#[derive(Clone)]
struct Heads {
    /// Batch, heads and queries.
    lines: [Dim; 3],
    /// If the heads that share their keys are taken as one, with all their queries: how many share.
    joined: Option<Dim>,
    keys: Dim,
    key_width: i64,
    value_width: i64,
    /// Whether a workgroup first looks through the mask, and then passes over the stretches of keys that it hides.
    skips: bool,
}

pub fn variants(context: &mut Context) -> Vec<Variant> {
    let graph = &context.plan.graph;
    let (q, v) = (graph.shape(context.operand(0)), graph.shape(context.operand(2)));
    let lines = [0, 1, 2].map(|axis| q[axis].clone());
    let (mask, many_queries) = (context.plan.scorings[&context.kernel.head].mask, q[2].range().1 > DECODING_QUERIES);
    let skips = mask.is_some() && many_queries && v[2].range().1 >= FEWEST_SKIPPED_KEYS;
    let (key_width, value_width) = (q[3].hint(), v[3].hint());
    let heads = Heads { lines, joined: None, keys: v[2].clone(), key_width, value_width, skips };
    let suits_matrices = context.kernel.half && many_queries;
    let kept = if context.is_tunable() { usize::MAX } else { 1 };
    match context.profile.matrix {
        Some(unit) if suits_matrices && unit.registers >= cooperative::LEAST_REGISTERS => {
            cooperative::variants(context, &heads, unit, kept)
        }
        Some(_) => Vec::new(),
        None => {
            let mut variants = plain::decoding(context, &heads, &v[1], kept);
            if kept > 1 || variants.iter().all(|variant| !variant.when.is_empty()) {
                let kept = if suits_matrices && context.has_matrices() { 1 } else { kept };
                variants.extend(plain::variants(context, &heads, kept));
            }
            variants
        }
    }
}

/// How the readers of one template are called.
struct Reading {
    form: Form,
    lanes: i64,
    /// The tiles that cover queries, keys and a head's width, where 1 means that the template stays in range.
    tiles: [i64; 3],
    mask_lanes: i64,
}

impl Heads {
    fn joined(&self, key_heads: &Dim) -> Self {
        let [batch, heads, queries] = self.lines.clone();
        let sharing = heads.floor_div(key_heads);
        let lines = [batch, key_heads.clone(), &sharing * &queries];
        Self { lines, joined: Some(sharing), skips: false, ..self.clone() }
    }

    /// What the common template takes.
    fn shared_bytes(&self) -> i64 {
        if self.skips { 32 } else { 0 }
    }

    /// The op's coordinates for positions that start with a batch, a head and a query.
    fn locate(&self, at: &[Dim]) -> Coords {
        let Some(sharing) = &self.joined else { return at.to_vec() };
        [&[at[0].clone(), &at[1] * sharing + at[2].modulo(sharing), at[2].floor_div(sharing)], &at[3..]].concat()
    }

    fn groups(&self, queries_each: i64) -> Dim {
        &self.lines[0] * &self.lines[1] * self.lines[2].ceil_div(&queries_each.into())
    }

    fn begin(&self, shader: &mut Shader, reading: Reading, queries_each: i64, result_lanes: i64) {
        let Reading { form, lanes, tiles: [query_tile, key_tile, width_tile], mask_lanes } = reading;
        let graph = &shader.plan.graph;
        let node = graph.node(shader.kernel.head);
        let Op::Attention { scale, empty_is_nan } = node.op else { unreachable!("the head is an attention") };
        let Scoring { slope, mask, limit, sinks, newest } = shader.plan.scorings[&shader.kernel.head];
        assert!(key_tile <= KEYS_PAST_LIMIT, "a cache that grows has memory for only so many keys past the limit");
        let mask_kind = mask.map_or(0, |mask| if graph.dtype(mask) == DType::Bool { 1 } else { 2 });
        shader.define_ints(&[("KEY_WIDTH", self.key_width), ("VALUE_WIDTH", self.value_width)]);
        shader.define_ints(&[
            ("MASK", mask_kind),
            ("LIMITED", limit.is_some().into()),
            ("SINKS", sinks.is_some().into()),
            ("NEWEST", newest.is_some().into()),
        ]);
        if let Some(Role::Literal(slope)) = slope.map(|slope| shader.plan.role(slope)) {
            shader.define("capped(product)", format!("tanh_f32((product) * {})", literal(DType::F32, slope)));
        }
        shader.define("SKIPPED", if self.skips { key_tile.max(8) } else { 0 });
        shader.define_scalar("SCALE", DType::F32, scale.0.into());
        shader.define_scalar("EMPTY", DType::F32, if empty_is_nan { f64::NAN } else { 0.0 }.into());
        let key_heads = &graph.shape(node.inputs[1])[1];
        shader.define_sizes(&[
            ("BATCHES", &self.lines[0]),
            ("HEADS", &self.lines[1]),
            ("QUERIES", &self.lines[2]),
            ("KEY_HEADS", key_heads),
            ("KEYS", &self.keys),
        ]);
        let axes = |shape: &[Dim], tile: i64| {
            shape
                .iter()
                .zip([1, 1, tile, width_tile])
                .map(|(extent, tile)| Axis::tiled(extent, tile))
                .collect::<Vec<_>>()
        };
        let (per_query, locate) =
            (|width: i64| [&self.lines[..], &[width.into()]].concat(), &|at: &[Dim]| self.locate(at));
        let value = node.inputs[0];
        shader.reader(Reader {
            name: "load_q",
            value,
            axes: axes(&per_query(self.key_width), query_tile),
            lanes,
            form,
            locate,
        });
        let apart = newest.into_iter().flat_map(|it| [("load_newest_k", it.key), ("load_newest_v", it.value)]);
        for (name, value) in [("load_k", node.inputs[1]), ("load_v", node.inputs[2])].into_iter().chain(apart) {
            let (axes, locate) = (axes(graph.shape(value), key_tile), &<[Dim]>::to_vec);
            shader.reader(Reader { name, value, axes, lanes, form, locate });
        }
        let mut per_score = |name: &str, value: Value, extents: &[Dim], lanes: i64| {
            let locate =
                |at: &[Dim]| broadcast(&[self.locate(at), vec![Dim::default()]].concat()[..4], graph.shape(value));
            let axes = extents.iter().map(Axis::exact).collect();
            shader.reader(Reader { name, value, axes, lanes, form: Form::Scalars, locate: &locate });
        };
        let scores = [&self.lines[..], std::slice::from_ref(&self.keys)].concat();
        mask.inspect(|&mask| per_score("load_mask", mask, &scores, mask_lanes));
        mask.filter(|_| self.skips).inspect(|&mask| per_score("load_mask_run", mask, &scores, 8));
        limit.inspect(|&limit| per_score("load_limit", limit, &self.lines, 1));
        sinks.inspect(|&sinks| per_score("load_sink", sinks, &self.lines, 1));
        newest.inspect(|newest| per_score("load_newest_place", newest.place, &self.lines, 1));
        shader.finisher(&axes(&per_query(self.value_width), queries_each), result_lanes, locate);
    }
}
