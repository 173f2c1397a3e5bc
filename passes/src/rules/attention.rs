//! Finds attention: a matrix product, scales and masks, a softmax, and another product.

use latite_ir::{Binary, Combine, Composite, DType, Dim, Float, Node, Op, Unary, Value};

use super::masks::{ABSORBING, NEGLIGIBLE};
use crate::rewrite::{Rewriter, Rule, both_orders, operands_of, with_rank};

pub const RULES: &[Rule] = &[Rule("attention", attention), Rule("attention-scale", attention_scale)];

/// The most scales and masks between the product and the softmax.
const MAX_STEPS: usize = 8;

/// What happens to the scores.
enum Step {
    Scale(f64),
    Tanh,
    /// Multiplies by a tensor that is the same for every key.
    ScaleRows(Value),
    Add(Value),
    /// Keeps the scores where `mask` is `kept`, and puts `fill` elsewhere.
    Fill {
        mask: Value,
        kept: bool,
        fill: f64,
    },
}

/// Skips casts, and reshapes that only regroup the axes before the last two.
fn same_matrices(rw: &Rewriter, value: Value) -> Value {
    let regrouped = |value: Value| {
        let x = rw.under(value, |op| matches!(op, Op::Reshape(_)))?;
        (rw.shape(x).last_chunk::<2>()? == rw.shape(value).last_chunk()?).then_some(x)
    };
    rw.follow(value, |value| regrouped(value).or_else(|| rw.as_float_cast(value))).0
}

/// The softmax under `weights`, and whether a row that sees nothing is left as NaN.
fn softmax_under(rw: &Rewriter, weights: Value) -> Option<(Value, bool)> {
    let weights = same_matrices(rw, weights);
    let (softmax, guard) = match rw.as_select(weights) {
        Some([test, zero, p]) if rw.number(zero) == Some(0.0) => (same_matrices(rw, p), Some((test, true))),
        Some([test, p, zero]) if rw.number(zero) == Some(0.0) => (same_matrices(rw, p), Some((test, false))),
        _ => (weights, None),
    };
    let last = rw.rank(softmax).checked_sub(1)?;
    (*rw.op(softmax) == Op::Softmax { log: false, axis: last }).then_some(())?;
    let Some((test, true_if_empty)) = guard else { return Some((softmax, true)) };
    let (is_empty, is_seen) = if true_if_empty { (Binary::Eq, Binary::Ne) } else { (Binary::Ne, Binary::Eq) };
    // ONNX's exporter asks whether each weight is NaN. PyTorch asks whether all of a row's scores are -inf.
    let tests_nan = rw.as_binary(is_seen, test).is_some_and(|[a, b]| a == b && same_matrices(rw, a) == softmax);
    let tests_row = || {
        let all = Op::Reduce { combine: if true_if_empty { Combine::Min } else { Combine::Max }, axes: vec![last] };
        let [each] = operands_of(rw.node(test), &all)?;
        let (scores, bound) = rw.as_scalar_op(is_empty, each)?;
        Some(bound == f64::NEG_INFINITY && same_matrices(rw, scores) == same_matrices(rw, rw.operand(softmax)))
    };
    (rw.ty(weights).elements() == rw.ty(softmax).elements() && (tests_nan || tests_row()?)).then_some((softmax, false))
}

/// For weights that leave out the last column of a softmax: that softmax, and its operand's two parts.
fn with_sinks(rw: &Rewriter, weights: Value) -> Option<(Value, [Value; 2])> {
    let weights = same_matrices(rw, weights);
    let Op::Slice { axis, start, step, len } = rw.op(weights) else { return None };
    let (softmax, _) = softmax_under(rw, rw.operand(weights)).filter(|&(_, unguarded)| unguarded)?;
    let joined = same_matrices(rw, rw.operand(softmax));
    let [scores, sinks] = operands_of(rw.node(joined), &Op::Concat { axis: rw.rank(joined) - 1 })?;
    let drops_last = axis + 1 == rw.rank(weights) && start.is(0) && step.is(1) && rw.shape(scores).last() == Some(len);
    (drops_last && rw.shape(sinks).last()?.is(1)).then_some((softmax, [scores, sinks]))
}

/// The product that `scores` comes from, and the steps after it in order, each with its result.
fn trace_scores(rw: &Rewriter, scores: Value, budget: usize) -> Option<(Value, Vec<(Step, Value)>)> {
    let scores = same_matrices(rw, scores);
    let mut options = Vec::new();
    if *rw.op(scores) == Op::MatMul {
        return Some((scores, Vec::new()));
    } else if let Some((x, factor)) = rw.as_scaled(scores) {
        options.push((x, Step::Scale(factor)));
    } else if let Some(x) = rw.as_unary(Unary::Tanh, scores) {
        options.push((x, Step::Tanh));
    } else if let Some(factors) = rw.as_binary(Binary::Mul, scores) {
        let by_rows = both_orders(factors).into_iter().filter(|&[_, by]| rw.shape(by).last().is_none_or(|x| x.is(1)));
        options.extend(by_rows.map(|[x, by]| (x, Step::ScaleRows(by))));
    } else if let Some(terms) = rw.as_binary(Binary::Add, scores) {
        options.extend(both_orders(terms).map(|[x, bias]| (x, Step::Add(bias))));
    } else if let Some([mask, a, b]) = rw.as_select(scores) {
        let sides = [(a, b, true), (b, a, false)].into_iter();
        options
            .extend(sides.filter_map(|(x, fill, kept)| Some((x, Step::Fill { mask, kept, fill: rw.number(fill)? }))));
    }
    options.into_iter().filter(|(x, _)| rw.shape(*x) == rw.shape(scores)).find_map(|(x, step)| {
        let (product, mut steps) = trace_scores(rw, x, budget.checked_sub(1)?)?;
        steps.push((step, scores));
        Some((product, steps))
    })
}

/// The batch and head extents into which the axes before the last two are regrouped.
struct Frame([Dim; 2]);

impl Frame {
    /// Prefers a grouping that the model itself uses.
    fn choose(rw: &Rewriter, batch: &[Dim], seen: &[Value]) -> Self {
        let count: Dim = batch.iter().product();
        let used =
            seen.iter().flat_map(|&value| [value, same_matrices(rw, value)]).find_map(|value| match rw.shape(value) {
                [batch, heads, _, _] if batch * heads == count => Some([batch.clone(), heads.clone()]),
                _ => None,
            });
        Self(used.unwrap_or_else(|| match batch {
            [first, rest @ ..] => [first.clone(), rest.iter().product()],
            [] => [1.into(), 1.into()],
        }))
    }

    /// Regroups `x`, which broadcasts against the leading axes of `beside`.
    fn place(&self, rw: &mut Rewriter, x: Value, beside: &[Dim]) -> Option<Value> {
        let own = with_rank(rw.shape(x), 2);
        let matrix = &own[own.len() - 2..];
        let whole = rw.expand(x, &[&beside[..beside.len() - 2], matrix].concat())?;
        rw.reshape(whole, &[&self.0, matrix].concat())
    }

    fn place_unexpanded(&self, rw: &mut Rewriter, x: Value, beside: Value) -> Option<Value> {
        let placed = self.place(rw, x, &rw.dims(beside))?;
        rw.raise(rw.without_expand(placed), 4)
    }
}

/// The operands of an attention, as the steps so far leave them.
struct Operands {
    q: Value,
    scale: f64,
    /// The scale under a tanh.
    slope: Option<f64>,
    bias: Option<Value>,
    visible: Option<Value>,
}

impl Operands {
    fn apply(&mut self, rw: &mut Rewriter, step: Step, is_last: bool) -> Option<()> {
        let (dtype, is_bare) = (rw.dtype(self.q), self.bias.or(self.visible).is_none() && self.slope.is_none());
        match step {
            Step::Scale(factor) if factor > 0.0 || self.visible.is_none() => {
                self.scale *= factor;
                if let Some(bias) = self.bias {
                    self.bias = Some(rw.scalar_op(Binary::Mul, bias, factor)?);
                }
            }
            Step::Tanh if is_bare && self.scale.is_normal() => (self.slope, self.scale) = (Some(self.scale), 1.0),
            Step::ScaleRows(factors) if is_bare => {
                let factors = rw.cast(factors, dtype)?;
                self.q = rw.binary(Binary::Mul, self.q, factors)?;
            }
            Step::Add(term) => {
                let term = rw.cast(term, dtype)?;
                self.bias = Some(self.bias.map_or(Some(term), |bias| rw.binary(Binary::Add, bias, term))?);
            }
            Step::Fill { mask, kept, fill } => {
                let mask = if kept { mask } else { rw.unary(Unary::BitNot, mask)? };
                self.fill(rw, mask, fill, is_last)?;
            }
            _ => return None,
        }
        Some(())
    }

    /// A finite fill differs from -inf in a row that sees nothing: there every key gets the same weight.
    fn fill(&mut self, rw: &mut Rewriter, mask: Value, fill: f64, is_last: bool) -> Option<()> {
        let dtype = rw.dtype(self.q);
        let zero = rw.scalar(dtype, 0)?;
        if fill == f64::NEG_INFINITY {
            self.visible = Some(self.visible.map_or(Some(mask), |seen| rw.binary(Binary::BitAnd, seen, mask))?);
        } else if fill <= ABSORBING && dtype != DType::F16 {
            let (bias, fill) = (self.mask_as_bias(rw)?, rw.scalar(dtype, fill)?);
            self.bias = Some(rw.select(mask, bias, fill)?);
        } else if fill <= NEGLIGIBLE && is_last && self.visible.is_none() {
            let sees_any = rw.add(Op::Reduce { combine: Combine::Max, axes: vec![3] }, &[mask])?;
            let sees_none = rw.unary(Unary::BitNot, sees_any)?;
            self.q = rw.select(sees_any, self.q, zero)?;
            if let Some(bias) = self.bias {
                self.bias = Some(rw.select(sees_any, bias, zero)?);
            }
            self.visible = Some(rw.binary(Binary::BitOr, mask, sees_none)?);
        } else {
            return None;
        }
        Some(())
    }

    /// Gives the whole mask as a float, and clears the bool part.
    fn mask_as_bias(&mut self, rw: &mut Rewriter) -> Option<Value> {
        let dtype = rw.dtype(self.q);
        let bias = self.bias.or_else(|| rw.scalar(dtype, 0))?;
        let hidden = rw.scalar(dtype, f64::NEG_INFINITY)?;
        self.visible.take().map_or(Some(bias), |visible| rw.select(visible, bias, hidden))
    }
}

fn attention(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let [weights, v] = operands_of(node, &Op::MatMul)?;
    let (softmax, scores, sinks, empty_is_nan) = match softmax_under(rw, weights) {
        Some((softmax, empty_is_nan)) => (softmax, rw.operand(softmax), None, empty_is_nan),
        None => with_sinks(rw, weights).map(|(softmax, [scores, sinks])| (softmax, scores, Some(sinks), true))?,
    };
    let (product, steps) = trace_scores(rw, scores, MAX_STEPS)?;
    let [q, keys] = operands_of(rw.node(product), &Op::MatMul)?;
    let (weights_shape, product_shape) = (rw.dims(weights), rw.dims(product));
    let batch = &node.ty.shape[..node.ty.rank() - 2];
    let is_pair_of_linears = rw.is_constant(keys) && rw.is_constant(v);
    if is_pair_of_linears || weights_shape[..weights_shape.len() - 2] != *batch {
        return None;
    }
    // Where the model mixes precisions, the widest holds every operand. Vulkan has no exponential in f64.
    let biases = steps.iter().filter(|(step, _)| matches!(step, Step::Add(_))).map(|&(_, sum)| sum);
    let dtypes: Vec<DType> = biases.chain([q, v]).chain(sinks).map(|x| rw.dtype(x)).collect();
    let dtype = if dtypes.iter().all(|&other| other == dtypes[0]) { dtypes[0] } else { DType::F32 };
    if dtypes.contains(&DType::F64) {
        return None;
    }

    let seen: Vec<Value> = [softmax].into_iter().chain(steps.iter().map(|(_, at)| *at)).chain([q, v]).collect();
    let frame = Frame::choose(rw, batch, &seen);
    let [q, keys, v] = [(q, &product_shape), (keys, &product_shape), (v, &weights_shape)].map(|(x, beside)| {
        let placed = frame.place(rw, x, beside)?;
        rw.cast(placed, dtype)
    });
    let (k, count) = (rw.transpose(keys?)?, steps.len());
    let mut operands = Operands { q: q?, scale: 1.0, slope: None, bias: None, visible: None };
    for (index, (mut step, at)) in steps.into_iter().enumerate() {
        if let Step::ScaleRows(x) | Step::Add(x) | Step::Fill { mask: x, .. } = &mut step {
            *x = frame.place_unexpanded(rw, *x, at)?;
        }
        operands.apply(rw, step, index + 1 == count && sinks.is_none())?;
    }
    let mask = if operands.bias.is_some() { Some(operands.mask_as_bias(rw)?) } else { operands.visible };
    let (scale, mut inputs) = (Float(operands.scale), Vec::from_iter([operands.q, k, v?].into_iter().chain(mask)));
    let mut op = Op::Attention { scale, empty_is_nan };
    if sinks.is_some() || operands.slope.is_some() {
        let ty = op.infer(&Vec::from_iter(inputs.iter().map(|&x| rw.ty(x)))).ok()?;
        op = Composite::Attention { scale, slope: Float(operands.slope.unwrap_or(0.0)), empty_is_nan }.op(ty);
        let sinks = match sinks {
            Some(sinks) => frame.place_unexpanded(rw, sinks, sinks)?,
            None => rw.scalar(dtype, f64::NEG_INFINITY)?,
        };
        inputs.resize(4, rw.scalar(DType::Bool, true)?);
        inputs.push(rw.cast(sinks, dtype)?);
    }
    let attended = rw.add(op, &inputs)?;
    let attended = rw.cast(attended, node.ty.dtype)?;
    rw.reshape(attended, &node.ty.shape)
}

/// Takes a scalar factor off the queries or the keys.
fn attention_scale(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Attention { scale, empty_is_nan } = node.op else { return None };
    (0..2).find_map(|side| {
        let (scaled, views) = rw.through_views(node.inputs[side]);
        let (x, factor) = rw.as_scaled(scaled).filter(|(_, factor)| factor.is_normal() && *factor > 0.0)?;
        let mut inputs = node.inputs.clone();
        inputs[side] = rw.replay(x, &views)?;
        rw.add(Op::Attention { scale: Float(scale.0 * factor), empty_is_nan }, &inputs)
    })
}
