//! Classification losses.

use latite_ir::{Bounds, Builder, DType, Op, Value};

use super::Import::{Many, One};
use super::{Node, Table};
use crate::Result;
use crate::compose::index::{take, take_along};
use crate::compose::{formula, reduce, widen};

pub const OPS: Table = &[
    ("NegativeLogLikelihoodLoss", One(|b, n| likelihood_loss(b, n, n.input(0)?))),
    ("SoftmaxCrossEntropyLoss", Many(cross_entropy)),
];

#[derive(Clone, Copy)]
enum Reduction {
    Mean,
    Sum,
    None,
}

fn likelihood_loss(b: &mut Builder, n: &Node, log_probabilities: Value) -> Result<Value> {
    let (dtype, x, target) = (b.dtype(n.input(0)?), widen(b, log_probabilities)?, b.cast(n.input(1)?, DType::I64)?);
    let shape = b.shape(target).to_vec();
    let counted = match n.int("ignore_index") {
        Some(ignored) => b.binary_scalar(latite_ir::Binary::Ne, target, ignored)?,
        None => b.full(DType::Bool, &shape, true)?,
    };
    let class = formula(b, [target, counted], |[target, counted]| target.when(counted, 0.0))?;
    let weight = match n.optional(2)? {
        Some(weights) => take(b, weights, class, 0, Bounds::Signed)?,
        None => b.scalar(dtype, 1),
    };
    let weight =
        widen(b, weight).and_then(|weight| formula(b, [weight, counted], |[w, counted]| w.when(counted, 0.0)))?;
    let chosen = b.unsqueeze(class, 1).and_then(|class| take_along(b, x, class, 1, Bounds::Signed))?;
    let chosen = b.squeeze(chosen, &[1])?;
    let losses = formula(b, [chosen, weight, counted], |[x, weight, counted]| (-x * weight).when(counted, 0.0))?;
    let axes: Vec<usize> = (0..b.rank(losses)).collect();
    let total = |b: &mut Builder, x| reduce::sum(b, x, &axes).and_then(|total| b.reshape(total, &[]));
    let loss = match n
        .choice("reduction", &[("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)])?
    {
        Reduction::None => losses,
        Reduction::Sum => total(b, losses)?,
        Reduction::Mean => formula(b, [losses, weight], |[losses, weight]| losses.then(total) / weight.then(total))?,
    };
    Ok(b.cast(loss, dtype)?)
}

fn cross_entropy(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let scores = widen(b, n.input(0)?)?;
    let log_probabilities = b.add(Op::Softmax { log: true, axis: 1 }, &[scores])?;
    Ok(vec![likelihood_loss(b, n, log_probabilities)?, b.cast(log_probabilities, b.dtype(n.input(0)?))?])
}
