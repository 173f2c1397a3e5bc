//! Fused attention.

mod cooperative;
mod plain;

use latite_ir::{DType, Dim, Op, Value};
use latite_plan::coords::broadcast;

use super::{Context, Variant};
use crate::emit::{Axis, Form, Reader, Shader};

const COMMON: &str = include_str!("common.glsl");
/// With at most this many queries, the time goes to reading the keys and matrix cores do not help.
const DECODING_QUERIES: i64 = 4;

struct Heads {
    /// Batch, heads and queries.
    lines: [Dim; 3],
    keys: Dim,
    key_width: i64,
    value_width: i64,
}

pub fn variants(context: &mut Context) -> Vec<Variant> {
    let graph = &context.plan.graph;
    let (q, v) = (graph.shape(context.operand(0)), graph.shape(context.operand(2)));
    let lines = [0, 1, 2].map(|axis| q[axis].clone());
    let heads = Heads { lines, keys: v[2].clone(), key_width: q[3].hint(), value_width: v[3].hint() };
    let suits_matrices = context.kernel.half && q[2].range().1 > DECODING_QUERIES;
    let kept = if context.settings.tunable { usize::MAX } else { 1 };
    match context.profile.matrix {
        Some(unit) if suits_matrices => cooperative::variants(context, &heads, unit, kept),
        Some(_) => Vec::new(),
        None => plain::variants(context, &heads, if suits_matrices && context.has_matrices() { 1 } else { kept }),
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
        let (mask, limit) = shader.plan.mask_and_limit(shader.kernel.head);
        let mask_kind = mask.map_or(0, |mask| if graph.dtype(mask) == DType::Bool { 1 } else { 2 });
        shader.define_ints(&[("KEY_WIDTH", self.key_width), ("VALUE_WIDTH", self.value_width)]);
        shader.define_ints(&[("MASK", mask_kind), ("LIMITED", limit.is_some().into())]);
        shader.define_scalar("SCALE", DType::F32, scale.0.into());
        shader.define_scalar("EMPTY", DType::F32, if empty_is_nan { f64::NAN } else { 0.0 }.into());
        let key_heads = &graph.shape(node.inputs[1])[1];
        shader.define_sizes(&[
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
