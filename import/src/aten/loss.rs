//! Loss functions, which a model computes when it is given labels or scores its own output.

use latite_ir::{Bounds, Builder, Op, Result, Value};

use super::promote::cast_all;
use super::{Args, Row, one};
use crate::compose::activation::softplus;
use crate::compose::index::{take, take_along};
use crate::compose::reduce::{count, mean, sum, vector_norm};
use crate::compose::{Term, along, axis_of, compute_type, flatten, formula, widen};

pub(super) const OPS: &[Row] = &[
    one("mse_loss", |b, a| loss(b, a, |[x, y]| (x - y).square())),
    one("l1_loss", |b, a| loss(b, a, |[x, y]| (x - y).abs())),
    one("huber_loss smooth_l1_loss", huber),
    one("soft_margin_loss", |b, a| {
        // As in PyTorch, the exponential may overflow the result's type.
        let dtype = a.result_dtype()?;
        loss(b, a, |[x, y]| (-x * y).exp().cast(dtype).then(widen).log1p())
    }),
    one("kl_div", divergence),
    one("poisson_nll_loss", poisson),
    one("binary_cross_entropy", |b, a| {
        // PyTorch keeps each logarithm finite.
        loss(b, a, |[x, y]| (y - 1.0) * (-x).log1p().max(-100.0) - y * x.log().max(-100.0))
    }),
    one("binary_cross_entropy_with_logits", binary_logits),
    one("margin_ranking_loss", |b, a| {
        let margin = a.float_or("margin", 0.0)?;
        loss(b, a, |[x, y, target]| (margin - target * (x - y)).max(0.0))
    }),
    one("hinge_embedding_loss", |b, a| {
        let margin = a.float_or("margin", 1.0)?;
        loss(b, a, |[x, y]| (margin - x).max(0.0).when(y.ne(1.0), 0.0) + x.when(y.ne(-1.0), 0.0))
    }),
    one("cosine_embedding_loss", cosine_embedding),
    one("triplet_margin_loss", triplet),
    one("nll_loss nll_loss_nd nll_loss2d nll_loss_forward nll_loss2d_forward", |b, a| {
        negative_likelihood(b, a, a.input()?)
    }),
    one("cross_entropy_loss", cross_entropy),
];

/// The first `N` arguments, in the type that the loss is computed in.
fn operands<const N: usize>(b: &mut Builder, a: &Args) -> Result<[Value; N]> {
    cast_all(b, std::array::from_fn(|position| a.at(position)), compute_type(a.result_dtype()?))
}

/// An elementwise loss of the first `N` arguments.
fn loss<const N: usize>(
    b: &mut Builder,
    a: &Args,
    each: impl for<'s> FnOnce([Term<'s>; N]) -> Term<'s>,
) -> Result<Value> {
    operands(b, a).and_then(|operands| formula(b, operands, each)).and_then(|each| weighted(b, a, each))
}

fn weighted(b: &mut Builder, a: &Args, each: Value) -> Result<Value> {
    let each = match a.optional_tensor("weight")? {
        Some(weight) => b.cast(weight, b.dtype(each)).and_then(|weight| b.times(each, weight))?,
        None => each,
    };
    reduced(b, a, each)
}

fn reduced(b: &mut Builder, a: &Args, each: Value) -> Result<Value> {
    let loss = match a.int_or("reduction", 1)? {
        0 => each,
        1 => flatten(b, each).and_then(|each| mean(b, each, &[0])).and_then(|mean| b.reshape(mean, &[]))?,
        _ => total(b, each)?,
    };
    b.cast(loss, a.result_dtype()?)
}

fn total(b: &mut Builder, x: Value) -> Result<Value> {
    flatten(b, x).and_then(|x| sum(b, x, &[0])).and_then(|total| b.reshape(total, &[]))
}

fn huber(b: &mut Builder, a: &Args) -> Result<Value> {
    let width = a.float_or("delta|beta", 1.0)?;
    let slope = if a.op == "huber_loss" { width } else { 1.0 };
    loss(b, a, |[x, y]| {
        let gap = (x - y).abs();
        (gap.square() * (0.5 / width)).when(gap.lt(width), gap - 0.5 * width) * slope
    })
}

fn divergence(b: &mut Builder, a: &Args) -> Result<Value> {
    let is_log = a.flag("log_target", false)?;
    loss(b, a, |[x, y]| if is_log { y.exp() * (y - x) } else { (y * y.log()).unless(y.eq(0.0), 0.0) - y * x })
}

fn poisson(b: &mut Builder, a: &Args) -> Result<Value> {
    let (is_log, full, epsilon) = (a.flag("log_input", true)?, a.flag("full", false)?, a.float_or("eps", 1e-8)?);
    loss(b, a, |[x, y]| {
        let each = if is_log { x.exp() - y * x } else { x - y * (x + epsilon).log() };
        let stirling = y * y.log() - y + (y * std::f64::consts::TAU).log() * 0.5;
        if full { each + stirling.unless(y.le(1.0), 0.0) } else { each }
    })
}

fn binary_logits(b: &mut Builder, a: &Args) -> Result<Value> {
    let [x, y] = operands(b, a)?;
    let positive = if a.has("pos_weight") { a.get("pos_weight").cast(b, b.dtype(x))? } else { b.scalar(b.dtype(x), 1) };
    let each = formula(b, [x, y, positive], |[x, y, positive]| {
        (1.0 - y) * x + ((positive - 1.0) * y + 1.0) * (-x).then(softplus)
    })?;
    weighted(b, a, each)
}

fn over_features<'s>(x: Term<'s>, how: impl FnOnce(&mut Builder, Value, &[usize]) -> Result<Value>) -> Term<'s> {
    x.then(|b, x| {
        let axes = [axis_of(-1, b.rank(x))?];
        how(b, x, &axes).and_then(|reduced| b.squeeze(reduced, &axes))
    })
}

fn cosine_embedding(b: &mut Builder, a: &Args) -> Result<Value> {
    const EPSILON: f64 = 1e-12;
    let margin = a.float_or("margin", 0.0)?;
    loss(b, a, |[x, y, target]| {
        let [product, first, second] = [x * y, x * x, y * y].map(|terms| over_features(terms, sum));
        let cosine = product / ((first + EPSILON) * (second + EPSILON)).sqrt();
        (1.0 - cosine).when(target.eq(1.0), 0.0) + (cosine - margin).max(0.0).when(target.eq(-1.0), 0.0)
    })
}

fn triplet(b: &mut Builder, a: &Args) -> Result<Value> {
    let (margin, p, epsilon) = (a.float_or("margin", 1.0)?, a.float_or("p", 2.0)?, a.float_or("eps", 1e-6)?);
    let swaps = a.flag("swap", false)?;
    loss(b, a, |[anchor, positive, negative]| {
        let [near, far, across] = [anchor - positive, anchor - negative, positive - negative]
            .map(|gap| over_features(gap + epsilon, |b, gap, axes| vector_norm(b, gap, axes, p)));
        (near + margin - if swaps { far.min(across) } else { far }).max(0.0)
    })
}

/// Classes are axis 1, or the only axis.
fn class_axis(b: &Builder, x: Value) -> usize {
    usize::from(b.rank(x) > 1)
}

/// The weight of each class, along the axis of classes.
fn class_weights(b: &mut Builder, a: &Args, logs: Value) -> Result<Value> {
    let (axis, dtype) = (class_axis(b, logs), b.dtype(logs));
    let weights = match a.optional_tensor("weight")? {
        Some(weights) => b.cast(weights, dtype)?,
        None => b.extent(logs, axis).and_then(|classes| b.full(dtype, &[classes], 1))?,
    };
    along(b, weights, axis, b.rank(logs))
}

/// The weighted sum of `terms` over the classes, negated.
fn surprise(b: &mut Builder, a: &Args, terms: Value) -> Result<Value> {
    let (axes, weights) = ([class_axis(b, terms)], class_weights(b, a, terms)?);
    let total = formula(b, [terms, weights], |[x, weight]| -(x * weight).then(|b, x| sum(b, x, &axes)))?;
    b.squeeze(total, &axes)
}

fn negative_likelihood(b: &mut Builder, a: &Args, logs: Value) -> Result<Value> {
    let (target, ignored, axis) = (a.tensor("target")?, a.int_or("ignore_index", -100)? as f64, class_axis(b, logs));
    let (counted, logs) = (formula(b, [target], |[target]| target.ne(ignored))?, widen(b, logs)?);
    let class = formula(b, [target, counted], |[target, counted]| target.when(counted, 0.0))?;
    let picked = b.unsqueeze(class, axis).and_then(|class| take_along(b, logs, class, axis, Bounds::Strict))?;
    let weight = match a.optional_tensor("weight")? {
        Some(weights) => take(b, weights, class, 0, Bounds::Strict)?,
        None => b.scalar(b.dtype(logs), 1),
    };
    let (smoothing, reduction) = (a.float_or("label_smoothing", 0.0)?, a.int_or("reduction", 1)?);
    let classes = b.size_scalar(b.dtype(logs), &count(b, logs, &[axis])?)?;
    let operands = [b.squeeze(picked, &[axis])?, weight, counted, surprise(b, a, logs)?, classes];
    let loss = formula(b, operands, |[picked, weight, counted, spread, classes]| {
        let each = -picked * weight;
        let each = if smoothing == 0.0 { each } else { each * (1.0 - smoothing) + spread * smoothing / classes };
        match (each.when(counted, 0.0), reduction) {
            (each, 0) => each,
            (each, 1) => each.then(total) / weight.when(counted, 0.0).then(total),
            (each, _) => each.then(total),
        }
    })?;
    b.cast(loss, a.result_dtype()?)
}

fn cross_entropy(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, target) = (widen(b, a.input()?)?, a.tensor("target")?);
    let axis = class_axis(b, x);
    let logs = b.add(Op::Softmax { log: true, axis }, &[x])?;
    if !b.dtype(target).is_float() {
        return negative_likelihood(b, a, logs);
    }
    let (smoothing, classes) = (a.float_or("label_smoothing", 0.0)?, b.size_scalar(b.dtype(x), &b.extent(x, axis)?)?);
    let terms =
        formula(b, [logs, target, classes], |[log, y, classes]| log * (y * (1.0 - smoothing) + smoothing / classes))?;
    surprise(b, a, terms).and_then(|each| reduced(b, a, each))
}
