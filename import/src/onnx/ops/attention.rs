//! Attention and rotary embedding, and the parts that they share with ONNX Runtime's own forms.

use latite_ir::{self as ir, Binary, Bounds, Builder, Combine, DType, Dim, Float, Op, PadMode, Value};

use super::Import::{Many, One};
use super::{Node, Table, scaled};
use crate::compose::index::{positions, repeat_each, take, tile};
use crate::compose::reduce::{reduce, sum};
use crate::compose::{along, formula, pad, widen, with_rank};
use crate::{Error, Result};

pub const OPS: Table = &[("Attention", Many(attention)), ("RotaryEmbedding", One(rotary_embedding))];
pub const PREVIEW_OPS: Table = &[("FlexAttention", One(flex_attention))];

/// `[B, S, H * D]` to `[B, H, S, D]`. A tensor of rank 4 is split already.
pub fn split_heads(b: &mut Builder, x: Value, heads: usize) -> Result<Value> {
    match &b.shape(x).to_vec()[..] {
        [_, _, _, _] => Ok(x),
        [batch, len, width] if heads > 0 => {
            let split = b.reshape(x, &[batch.clone(), len.clone(), heads.into(), width.floor_div(&heads.into())])?;
            Ok(b.transpose(split, 1, 2)?)
        }
        _ => Err(Error::malformed(format!("{} cannot be split into {heads} heads", b.ty(x)))),
    }
}

pub fn merge_heads(b: &mut Builder, x: Value) -> Result<Value> {
    let shape = [b.extent(x, 0)?, b.extent(x, 2)?, b.extent(x, 1)? * b.extent(x, 3)?];
    let tokens_first = b.transpose(x, 1, 2)?;
    Ok(b.reshape(tokens_first, &shape)?)
}

/// The attribute `scale`, or else one over the root of the size of the heads of `k`.
pub fn scale(b: &Builder, n: &Node, k: Value) -> Result<f64> {
    match (n.float("scale", 0.0), b.extent(k, 3)?.as_const()) {
        (0.0, Some(size)) => Ok(1.0 / (size as f64).sqrt()),
        (0.0, None) => Err(Error::unsupported("the size of a head must be fixed; set it with --dim")),
        (scale, _) => Ok(scale),
    }
}

/// Appends to the cache in an optional input.
pub fn after_past(b: &mut Builder, past: Option<Value>, x: Value) -> Result<Value> {
    Ok(past.map_or(Ok(x), |past| b.concat(&[past, x], 2))?)
}

/// How queries `[B, H, L, D]` attend to keys and values `[B, G, S, _]`.
pub struct Attend {
    q: Value,
    k: Value,
    v: Value,
    scale: f64,
    /// Bounds the scores with a tanh, unless it is 0.
    pub softcap: f64,
    /// A score for each head that takes a share of the softmax, and has no value.
    pub sink: Option<Value>,
    bias: Option<Value>,
    visible: Option<Value>,
}

/// The steps from a product to probabilities.
pub struct Stages {
    pub scaled: Value,
    pub capped: Value,
    pub masked: Value,
    pub probabilities: Value,
}

impl Attend {
    pub fn new(b: &mut Builder, n: &Node, [q, mut k, mut v]: [Value; 3]) -> Result<Self> {
        if [q, k, v].map(|x| b.rank(x)) != [4; 3] {
            return Err(Error::malformed("the queries, keys and values must have rank 3 or 4"));
        }
        for axis in [0, 3] {
            k = b.assume_extent(k, axis, &b.extent(q, axis)?)?;
        }
        for axis in 0..3 {
            v = b.assume_extent(v, axis, &b.extent(k, axis)?)?;
        }
        Ok(Self { q, k, v, scale: scale(b, n, k)?, softcap: 0.0, sink: None, bias: None, visible: None })
    }

    pub fn keys(&self, b: &Builder) -> Dim {
        b.shape(self.k)[2].clone()
    }

    /// The positions of the queries and of the keys, to broadcast against the scores.
    pub fn positions(&self, b: &mut Builder) -> Result<(Value, Value)> {
        Ok((positions(b, &b.extent(self.q, 2)?, 2, 4)?, positions(b, &self.keys(b), 3, 4)?))
    }

    /// Adds a float to the scores, or hides those where a bool is false.
    pub fn mask(&mut self, b: &mut Builder, mask: Value) -> Result<()> {
        let mut mask = with_rank(b, mask, 4)?;
        let shape = [&b.shape(self.q)[..3], &[self.keys(b)]].concat();
        let fitted = shape.into_iter().zip(b.shape(mask)).map(|(full, own)| if own.is(1) { 1.into() } else { full });
        mask = b.expand(mask, &fitted.collect::<Vec<Dim>>())?;
        let (held, op, mask) = match b.dtype(mask) {
            DType::Bool => (&mut self.visible, Binary::BitAnd, mask),
            _ => (&mut self.bias, Binary::Add, b.cast(mask, b.dtype(self.q))?),
        };
        *held = Some(held.map_or(Ok(mask), |held| b.binary(op, held, mask))?);
        Ok(())
    }

    /// Hides the keys more than `behind` before a query or `ahead` after it. The first query lies at key `offset`.
    pub fn window(&mut self, b: &mut Builder, offset: Value, behind: Option<i64>, ahead: Option<i64>) -> Result<()> {
        let (query, key) = self.positions(b)?;
        let at = b.plus(query, offset)?;
        for (reach, moved, compared) in [(behind, Binary::Sub, Binary::Ge), (ahead, Binary::Add, Binary::Le)] {
            let Some(reach) = reach.map(|reach| reach.min(i32::MAX.into())) else { continue };
            let edge = if reach == 0 { at } else { b.binary_scalar(moved, at, reach)? };
            let within = b.binary(compared, key, edge)?;
            self.mask(b, within)?;
        }
        Ok(())
    }

    fn combined_mask(&self, b: &mut Builder) -> ir::Result<Option<Value>> {
        let (Some(visible), Some(bias)) = (self.visible, self.bias) else { return Ok(self.visible.or(self.bias)) };
        let hidden = b.scalar(b.dtype(bias), f64::NEG_INFINITY);
        b.select(visible, bias, hidden).map(Some)
    }

    /// Keys or values, with a copy for each head of their group.
    fn per_head(&self, b: &mut Builder, x: Value) -> ir::Result<Value> {
        let copies = b.extent(self.q, 1)?.floor_div(&b.extent(x, 1)?);
        widen(b, x).and_then(|x| repeat_each(b, x, 1, &copies))
    }

    pub fn stages(&self, b: &mut Builder) -> Result<Stages> {
        let (q, k) = (widen(b, self.q)?, self.per_head(b, self.k).and_then(|k| b.transpose(k, 2, 3))?);
        let product = b.matmul(q, k)?;
        let (scaled, cap) = (scaled(b, product, self.scale)?, self.softcap);
        let capped = if cap > 0.0 { formula(b, [scaled], |[x]| (x / cap).tanh() * cap)? } else { scaled };
        let masked = match self.combined_mask(b)? {
            Some(mask) if self.bias.is_some() => formula(b, [capped, mask], |[x, bias]| x + bias)?,
            Some(mask) => formula(b, [capped, mask], |[x, visible]| x.when(visible, f64::NEG_INFINITY))?,
            None => capped,
        };
        let sink = self.sink.unwrap_or_else(|| b.scalar(b.dtype(masked), f64::NEG_INFINITY));
        let sink = along(b, sink, 1, 4)?;
        let probabilities = formula(b, [masked, sink], |[x, sink]| {
            let most = x.then(|b, x| reduce(b, x, Combine::Max, &[3])).max(sink);
            let shares = (x - most).exp();
            (shares / (shares.then(|b, x| sum(b, x, &[3])) + (sink - most).exp()))
                .unless(most.eq(f64::NEG_INFINITY), 0.0)
        })?;
        Ok(Stages { scaled, capped, masked, probabilities })
    }

    fn weigh(&self, b: &mut Builder, probabilities: Value) -> Result<Value> {
        let v = self.per_head(b, self.v)?;
        let y = b.cast(probabilities, b.dtype(v)).and_then(|probabilities| b.matmul(probabilities, v))?;
        Ok(b.cast(y, b.dtype(self.q))?)
    }

    /// `[B, H, L, _]`. A query that sees nothing gives zeros.
    pub fn output(&self, b: &mut Builder) -> Result<Value> {
        let dtype = b.dtype(self.q);
        let sink_is_wider = self.sink.is_some_and(|sink| b.dtype(sink) != dtype);
        if sink_is_wider || b.dtype(self.v) != dtype || dtype == DType::F64 {
            let probabilities = self.stages(b)?.probabilities;
            return self.weigh(b, probabilities);
        }
        let mut operands: Vec<Value> = [self.q, self.k, self.v].into_iter().chain(self.combined_mask(b)?).collect();
        if self.softcap <= 0.0 && self.sink.is_none() {
            return Ok(b.add(Op::Attention { scale: Float(self.scale), empty_is_nan: false }, &operands)?);
        }
        let is_capped = self.softcap > 0.0 && self.scale != 0.0;
        let [scale, slope] =
            if is_capped { [self.softcap, self.scale / self.softcap] } else { [self.scale, 0.0] }.map(Float);
        let sink = self.sink.unwrap_or_else(|| b.scalar(dtype, f64::NEG_INFINITY));
        operands.resize(4, b.scalar(DType::Bool, true));
        operands.push(along(b, sink, 1, 4)?);
        let ty = ir::Type::new(dtype, [&b.shape(self.q)[..3], &b.shape(self.v)[3..]].concat());
        Ok(b.add(ir::Composite::Attention { scale, slope, empty_is_nan: false }.op(ty), &operands)?)
    }
}

fn attention(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (heads, groups) = (n.natural("q_num_heads")?, n.natural("kv_num_heads")?);
    let q = split_heads(b, n.input(0)?, heads)?;
    let [k, v] = [1, 2]
        .map(|index| split_heads(b, n.input(index)?, groups).and_then(|x| after_past(b, n.optional(index + 3)?, x)));
    let (k, v) = (k?, v?);
    let mut attend = Attend::new(b, n, [q, k, v])?;
    attend.softcap = n.float("softcap", 0.0);
    if let Some(mask) = n.optional(3)? {
        // Keys beyond the mask are hidden.
        let mask = with_rank(b, mask, 4)?;
        let hidden = b.scalar(b.dtype(mask), if b.dtype(mask).is_float() { f64::NEG_INFINITY } else { 0.0 });
        let missing = if n.opset < 24 { 0.into() } else { attend.keys(b) - b.extent(mask, 3)? };
        let mask = pad::pad(b, mask, &[(3, 0.into(), missing)], PadMode::Constant, Some(hidden))?;
        attend.mask(b, mask)?;
    }
    let past = n.optional(4)?.map_or(Ok(0.into()), |past| b.extent(past, 2))?;
    let mut offset = b.size_scalar(DType::I64, &past)?;
    if let Some(lengths) = n.optional(6)? {
        let (lengths, queries) = (along(b, lengths, 0, 4)?, b.size_scalar(DType::I64, &b.extent(q, 2)?)?);
        let filled = attend.positions(b).and_then(|(_, key)| Ok(b.binary(Binary::Lt, key, lengths)?))?;
        attend.mask(b, filled)?;
        offset = b.minus(lengths, queries)?;
    }
    let [behind, ahead] = ["left_window_size", "right_window_size"].map(|name| n.int(name).filter(|&size| size >= 0));
    attend.window(b, offset, behind, if n.flag("is_causal") { Some(0) } else { ahead })?;
    let y = attend.output(b)?;
    let mut results = vec![if b.rank(n.input(0)?) == 3 { merge_heads(b, y)? } else { y }, k, v];
    if n.wants(3) {
        let Stages { scaled, capped, masked, probabilities } = attend.stages(b)?;
        let stage = [scaled, capped, masked, probabilities].get(n.natural("qk_matmul_output_mode")?).copied();
        results.extend(stage.map(|stage| b.cast(stage, b.dtype(q))).transpose()?);
    }
    Ok(results)
}

fn flex_attention(b: &mut Builder, n: &Node) -> Result<Value> {
    let attend = Attend::new(b, n, [n.input(0)?, n.input(1)?, n.input(2)?])?;
    let precision = n.dtype("softmax_precision")?;
    if n.attribute("score_mod").is_none() && n.attribute("prob_mod").is_none() {
        return attend.output(b);
    }
    let modified = |b: &mut Builder, name: &str, x: Value| match n.attribute(name) {
        Some(_) => n.call(b, name, vec![x.into()], None)?.first().unwrap_or(&super::Item::Absent).tensor(),
        None => Ok(x),
    };
    let scores = attend.stages(b)?.scaled;
    let scores = b.cast(scores, precision.unwrap_or(b.dtype(scores)))?;
    let scores = modified(b, "score_mod", scores)?;
    let probabilities = b.add(Op::Softmax { log: false, axis: 3 }, &[scores])?;
    let probabilities = modified(b, "prob_mod", probabilities)?;
    attend.weigh(b, probabilities)
}

/// Turns the first `2 * half` elements of each head of `x[B, H, S, D]`, by the angles `[B, S, half]`. With `places`, the
/// angles are those rows of two tables.
pub fn rotate(
    b: &mut Builder,
    x: Value,
    tables: [Value; 2],
    places: Option<Value>,
    half: &Dim,
    interleaved: bool,
) -> Result<Value> {
    let (width, turned) = (b.extent(x, 3)?, half * 2);
    let mut operands = vec![b.narrow(x, 3, 0, &turned)?];
    for table in tables {
        let rows = places.map_or(Ok(table), |places| take(b, table, places, 0, Bounds::Strict))?;
        let rows = with_rank(b, rows, 3).and_then(|rows| b.unsqueeze(rows, 1))?;
        let rows = b.narrow(rows, 3, 0, half).and_then(|rows| b.cast(rows, b.dtype(x)))?;
        let doubled = match interleaved {
            true => repeat_each(b, rows, 3, &2.into())?,
            false => tile(b, rows, &[1, 1, 1, 2].map(Dim::from))?,
        };
        let batch = if b.extent(doubled, 0)?.is(1) { 1.into() } else { b.extent(x, 0)? };
        operands.push(b.expand(doubled, &[batch, 1.into(), b.extent(x, 2)?, turned.clone()])?);
    }
    let rotated = b.add(Op::Rotary { interleaved }, &operands)?;
    if turned == width {
        return Ok(rotated);
    }
    let rest = b.narrow(x, 3, &turned, width - &turned)?;
    Ok(b.concat(&[rotated, rest], 3)?)
}

/// Half the attribute `rotary_embedding_dim`, or else half of each head.
pub fn rotated_pairs(b: &Builder, n: &Node, x: Value) -> Result<Dim> {
    let given = n.natural("rotary_embedding_dim")?;
    Ok(if given > 0 { given.into() } else { b.extent(x, 3)? }.floor_div(&2.into()))
}

fn rotary_embedding(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = split_heads(b, n.input(0)?, n.natural("num_heads")?)?;
    let half = rotated_pairs(b, n, x)?;
    let y = rotate(b, x, [n.input(1)?, n.input(2)?], n.optional(3)?, &half, n.flag("interleaved"))?;
    if b.rank(n.input(0)?) == 3 { merge_heads(b, y) } else { Ok(y) }
}
