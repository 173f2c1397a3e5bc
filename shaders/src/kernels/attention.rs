//! Fused attention.

use latite_ir::{DType, Dim, Op, Value};

use super::matmul::{MATRICES, define_unit};
use super::{BUSY_THREADS, Context, ceil_div, ceil_power, floor_power};
use crate::coords::broadcast;
use crate::emit::{Axis, Draft, Form, Launch, Reader, Shader};
use crate::tier::MatrixUnit;

const COMMON: &str = include_str!("../../glsl/attention/common.glsl");
/// With at most this many queries, the time goes to reading the keys and matrix cores do not help.
const DECODING_QUERIES: i64 = 4;

/// From this many keys, a decoding step gains by more threads than it loses in merging their sums.
const LONG_CONTEXT: i64 = 2048;

/// With fewer queries than this in all heads, workgroups must be small and split their keys to fill a large GPU.
const FEW_QUERIES: i64 = 6000;

struct Heads {
    /// Batch, heads and queries.
    lines: [Dim; 3],
    keys: Dim,
    key_width: i64,
    value_width: i64,
}

pub fn variants(context: &mut Context) -> Vec<Draft> {
    let graph = &context.plan.graph;
    let (q, v) = (graph.shape(context.operand(0)), graph.shape(context.operand(2)));
    let lines = [0, 1, 2].map(|axis| q[axis].clone());
    let heads = Heads { lines, keys: v[2].clone(), key_width: q[3].hint(), value_width: v[3].hint() };
    let in_half = context.in_half();
    let kept = if context.settings.tunable { usize::MAX } else { 1 };
    match context.tier.matrix {
        Some(unit) if in_half && q[2].range().1 > DECODING_QUERIES => {
            let tiles = Flash::ranked(context, &heads, unit);
            tiles.into_iter().take(kept).map(|tile| cooperative(context.shader(), &heads, tile, unit)).collect()
        }
        Some(_) => Vec::new(),
        None => {
            let outdone = in_half && context.has_matrices() && q[2].range().1 > DECODING_QUERIES;
            let shapes = Plain::ranked(context, &heads).into_iter().take(if outdone { 1 } else { kept });
            shapes.map(|shape| plain(context.shader(), &heads, shape)).collect()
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
    fn groups(&self, queries_each: i64) -> Dim {
        &self.lines[0] * &self.lines[1] * self.lines[2].ceil_div(&queries_each.into())
    }

    fn begin(&self, shader: &mut Shader, reading: Reading, queries_each: i64, result_lanes: i64) {
        let Reading { form, lanes, tiles: [query_tile, key_tile, width_tile], mask_lanes } = reading;
        let graph = &shader.plan.graph;
        let node = graph.node(shader.kernel.head);
        let Op::Attention { scale, empty_is_nan } = node.op else { unreachable!("the head is an attention") };
        let (mask, limit) = (node.inputs.get(3).copied(), node.inputs.get(4).copied());
        let mask_kind = mask.map_or(0, |mask| if graph.dtype(mask) == DType::Bool { 1 } else { 2 });
        shader.define_ints(&[("KEY_WIDTH", self.key_width), ("VALUE_WIDTH", self.value_width)]);
        shader.define_ints(&[("MASK", mask_kind), ("LIMITED", limit.is_some().into())]);
        shader.define_scalar("SCALE", DType::F32, scale.0.into());
        shader.define_scalar("EMPTY", DType::F32, if empty_is_nan { f64::NAN } else { 0.0 }.into());
        let key_heads = &graph.shape(node.inputs[1])[1];
        for (name, size) in
            [("HEADS", &self.lines[1]), ("QUERIES", &self.lines[2]), ("KEY_HEADS", key_heads), ("KEYS", &self.keys)]
        {
            shader.define_size(name, size);
        }
        let axes = |shape: &[Dim], tile: i64| {
            shape
                .iter()
                .zip([1, 1, tile, width_tile])
                .map(|(extent, tile)| Axis::tiled(extent, tile))
                .collect::<Vec<_>>()
        };
        for ((name, tile), &value) in
            [("load_q", query_tile), ("load_k", key_tile), ("load_v", key_tile)].into_iter().zip(&node.inputs)
        {
            shader.reader(Reader {
                name,
                value,
                axes: axes(graph.shape(value), tile),
                lanes,
                form,
                locate: &<[Dim]>::to_vec,
            });
        }
        let mut per_score = |name: &str, value: Value, extents: &[Dim], lanes: i64| {
            let locate = |at: &[Dim]| broadcast(&[at, &[Dim::default()]].concat()[..4], graph.shape(value));
            let axes = extents.iter().map(Axis::exact).collect();
            shader.reader(Reader { name, value, axes, lanes, form: Form::Scalars, locate: &locate });
        };
        mask.inspect(|&mask| {
            per_score("load_mask", mask, &[&self.lines[..], std::slice::from_ref(&self.keys)].concat(), mask_lanes)
        });
        limit.inspect(|&limit| per_score("load_limit", limit, &self.lines, 1));
        shader.finisher(&axes(&node.ty.shape, queries_each), result_lanes, &<[Dim]>::to_vec);
    }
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
        let cluster = if context.tier.subgroups { ceil_power(ceil_div(width, lanes)).min(8) } else { 1 };
        let (held, queries) = (ceil_div(width, lanes * cluster) * lanes, heads.lines[2].hint());
        let lines = heads.lines.iter().product::<Dim>().hint().max(1);
        let shape = |rows: i64, wanted_split: i64, depth: i64| {
            let most_threads = context.threads(match (queries <= DECODING_QUERIES, heads.keys.hint() > LONG_CONTEXT) {
                (true, true) => 1024,
                (true, false) => 256,
                (false, _) => 128,
            });
            let split = wanted_split.min(ceil_power(heads.keys.hint() / depth)).min(most_threads / cluster);
            let threads = (cluster * split * ceil_power(ceil_div(queries, rows))).clamp(32, most_threads);
            Self { lanes, cluster, split, rows, depth, threads }
        };
        let rows = floor_power((32 / held).min(queries / 8).min(lines * cluster / (BUSY_THREADS / 8)));
        let (split, depth) = (floor_power(BUSY_THREADS * rows / (lines * cluster)), (32 / held).clamp(1, 4));
        let halvings = std::iter::successors(Some(split), |split| Some(split / 2).filter(|&split| split > 0));
        let others = [1, 2, 4].into_iter().flat_map(|rows| [1, 4, 16, 32, 64].map(|split| (rows, split)));
        let candidates =
            halvings.map(|split| (rows, split)).chain(others.filter(|&(rows, _)| rows <= queries && rows * held <= 64));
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

fn plain(mut shader: Shader, heads: &Heads, shape: Plain) -> Draft {
    let Plain { lanes, cluster, split, rows, depth, threads } = shape;
    let queries_each = threads / (cluster * split) * rows;
    let reading = Reading { form: Form::Scalars, lanes, tiles: [1, 1, lanes * cluster], mask_lanes: 1 };
    heads.begin(&mut shader, reading, queries_each, if split == 1 { lanes } else { 1 });
    shader.define_ints(&[("LANES", lanes), ("CLUSTER", cluster), ("SPLIT", split), ("ROWS", rows), ("DEPTH", depth)]);
    shader.finish(Launch {
        name: format!("plain {queries_each} queries in {rows}s, keys by {split}x{depth}"),
        templates: &[COMMON, include_str!("../../glsl/attention/plain.glsl")],
        threads,
        groups: heads.groups(queries_each),
        shared_bytes: shape.shared_bytes(heads),
        uses_subgroups: cluster > 1,
    })
}

#[derive(Clone, Copy)]
struct Flash {
    /// Subgroups along the queries and the keys.
    down: i64,
    split: i64,
    /// One subgroup's keys in a step.
    span: i64,
}

/// Whole matrices of any shape cover this many columns.
const WIDTH_TILE: i64 = 16;

fn padded(width: i64) -> i64 {
    ceil_div(width, WIDTH_TILE) * WIDTH_TILE
}

impl Flash {
    /// From the best for many queries to the best for few.
    const SHAPES: [[i64; 3]; 7] = [[4, 1, 64], [4, 1, 32], [2, 1, 32], [1, 1, 16], [2, 2, 32], [1, 4, 16], [1, 4, 32]];

    fn ranked(context: &Context, heads: &Heads, unit: MatrixUnit) -> Vec<Self> {
        let (rows, subgroup) = (i64::from(unit.shape.m), i64::from(unit.subgroup));
        if unit.is_emulated() {
            let split = if heads.lines[2].hint() <= 2 * rows { 2 } else { 1 };
            return [Self { down: 4 / split, split, span: 8 }]
                .into_iter()
                .filter(|tile| tile.shared_bytes(heads, unit) <= context.shared_bytes())
                .collect();
        }
        let fits = |tile: &Self| {
            tile.shared_bytes(heads, unit) <= context.shared_bytes()
                && tile.down * tile.split * subgroup <= context.threads(1024)
                && tile.span * rows % (8 * subgroup) == 0
        };
        let mut tiles: Vec<Self> =
            Self::SHAPES.into_iter().map(|[down, split, span]| Self { down, split, span }).filter(fits).collect();
        if heads.lines.iter().product::<Dim>().hint() < FEW_QUERIES {
            tiles.reverse();
        }
        tiles
    }

    /// Where the row numbers lie, after the queries, and how many words the kernel's three phases need at most.
    fn shared_words(&self, heads: &Heads, unit: MatrixUnit) -> (i64, i64) {
        let (key_line, value_line) = (padded(heads.key_width) / 8 + 1, padded(heads.value_width) / 8 + 1);
        let rows = self.down * self.split * i64::from(unit.shape.m);
        let queries = rows / self.split * key_line;
        let stepping = self.split * self.span * (key_line + value_line) + rows * (self.span / 4 + 1);
        (queries, (queries + rows * i64::from(unit.shape.n) / 4).max(stepping).max(rows * (2 * value_line - 1)))
    }

    fn shared_bytes(&self, heads: &Heads, unit: MatrixUnit) -> i64 {
        16 * self.shared_words(heads, unit).1 + 4 * self.down * i64::from(unit.shape.m) * (2 * self.split + 1)
    }
}

fn cooperative(mut shader: Shader, heads: &Heads, tile: Flash, unit: MatrixUnit) -> Draft {
    let Flash { down, split, span } = tile;
    let (queries_each, (numbers_start, words)) = (down * i64::from(unit.shape.m), tile.shared_words(heads, unit));
    let reading =
        Reading { form: Form::HalfWords, lanes: 8, tiles: [queries_each, split * span, WIDTH_TILE], mask_lanes: 8 };
    heads.begin(&mut shader, reading, queries_each, 8);
    define_unit(&mut shader, unit);
    shader.define_ints(&[
        ("DOWN", down),
        ("SPLIT", split),
        ("SPAN", span),
        ("NUMBERS_START", numbers_start),
        ("SHARED_WORDS", words),
    ]);
    shader.define_ints(&[("KEY_PADDED", padded(heads.key_width)), ("VALUE_PADDED", padded(heads.value_width))]);
    shader.finish(Launch {
        name: format!("coopmat {queries_each} queries, keys by {split}x{span}"),
        templates: &[COMMON, MATRICES, include_str!("../../glsl/attention/cooperative.glsl")],
        threads: down * split * i64::from(unit.subgroup),
        groups: heads.groups(queries_each),
        shared_bytes: tile.shared_bytes(heads, unit),
        uses_subgroups: true,
    })
}
