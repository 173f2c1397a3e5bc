//! Normalisation.

use latite_ir::{Builder, DType, Dim, NormKind, Value};

use super::Import::{Many, One};
use super::{Node, Table};
use crate::compose::conv::{Sliding, windows};
use crate::compose::norm::{self, Affine};
use crate::compose::reduce::{mean, sum, variance, vector_norm};
use crate::compose::{axis_of, flatten, formula, index, move_axis, widen};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("LayerNormalization", Many(|b, n| trailing(b, n, NormKind::Layer))),
    ("RMSNormalization", Many(|b, n| trailing(b, n, NormKind::Rms))),
    // ONNX Runtime puts this op of its own in the default domain.
    ("SimplifiedLayerNormalization", Many(|b, n| trailing(b, n, NormKind::Rms))),
    ("BatchNormalization", Many(batch)),
    ("InstanceNormalization", One(|b, n| Ok(norm::instance_norm(b, n.input(0)?, epsilon(n), affine(n, 1)?)?))),
    ("GroupNormalization", One(group)),
    ("LpNormalization", One(lp)),
    ("MeanVarianceNormalization", One(mean_variance)),
    ("LRN", One(local_response)),
];

pub fn epsilon(n: &Node) -> f64 {
    n.float("epsilon", 1e-5f32.into())
}

/// The scale at an input, and the bias after it.
pub fn affine(n: &Node, index: usize) -> Result<Affine> {
    Ok(Affine { scale: n.optional(index)?, bias: n.optional(index + 1)? })
}

/// The result, which has the scale's type; then for a layer norm the mean; then the inverse deviation.
fn trailing(b: &mut Builder, n: &Node, kind: NormKind) -> Result<Vec<Value>> {
    let (x, dtype) = (widen(b, n.input(0)?)?, b.dtype(n.optional(1)?.unwrap_or(n.input(0)?)));
    let axes: Vec<usize> = (n.axis(-1, b.rank(x))?..b.rank(x)).collect();
    let y = norm::normalize(b, x, kind, &axes, epsilon(n), affine(n, 1)?)?;
    let mut results = vec![b.cast(y, dtype)?];
    if n.wants(1) || n.wants(2) {
        let stash = n.dtype("stash_type")?.unwrap_or(DType::F32);
        let spread = match kind {
            NormKind::Layer => {
                results.push(mean(b, x, &axes).and_then(|mean| b.cast(mean, stash))?);
                variance(b, x, &axes, 0.0)?
            }
            NormKind::Rms => b.times(x, x).and_then(|squares| mean(b, squares, &axes))?,
        };
        results.push(formula(b, [spread], |[spread]| (spread + epsilon(n)).rsqrt()).and_then(|x| b.cast(x, stash))?);
    }
    Ok(results)
}

fn batch(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (x, shape) = (n.input(0)?, b.shape(n.input(0)?).to_vec());
    let running = [n.input(3)?, n.input(4)?];
    if n.int("spatial") == Some(0) && b.rank(running[0]) > 1 || shape.len() == 1 {
        // Every element of a sample is a channel.
        let flat = b.reshape(x, &[b.extent(x, 0)?, shape[1..].iter().product::<Dim>()])?;
        let y = norm::batch_norm(b, flat, running[0], running[1], epsilon(n), affine(n, 1)?)?;
        return Ok(vec![b.reshape(y, &shape)?]);
    }
    if !n.flag("training_mode") && !n.wants(1) {
        return Ok(vec![norm::batch_norm(b, x, running[0], running[1], epsilon(n), affine(n, 1)?)?]);
    }
    let (wide, axes): (_, Vec<usize>) = (widen(b, x)?, (0..shape.len()).filter(|&axis| axis != 1).collect());
    let current = [mean(b, wide, &axes)?, variance(b, wide, &axes, 0.0)?];
    let current = [flatten(b, current[0])?, flatten(b, current[1])?];
    let mut results = vec![norm::batch_norm(b, x, current[0], current[1], epsilon(n), affine(n, 1)?)?];
    let momentum = n.float("momentum", 0.9);
    for (old, new) in running.into_iter().zip(current) {
        results.push(formula(b, [old, new], |[old, new]| old * momentum + new.cast(old.dtype()) * (1.0 - momentum))?);
    }
    Ok(results)
}

fn group(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, groups) = (n.input(0)?, n.count("num_groups", None)?);
    let width = b.extent(x, 1)?.floor_div(&groups.into());
    // Before opset 21 there is a scale and a bias for each group.
    let mut per_channel = |vector: Value| match b.ty(vector).elements().is(groups as i64) {
        true => index::repeat_each(b, vector, 0, &width).map(Some),
        false => Ok(Some(vector)),
    };
    let affine = Affine { scale: per_channel(n.input(1)?)?, bias: per_channel(n.input(2)?)? };
    Ok(norm::group_norm(b, x, groups, epsilon(n), affine)?)
}

fn lp(b: &mut Builder, n: &Node) -> Result<Value> {
    let (axis, p) = (n.axis(-1, b.rank(n.input(0)?))?, n.count("p", Some(2))? as f64);
    Ok(formula(b, [n.input(0)?], |[x]| {
        let norm = x.then(|b, x| vector_norm(b, x, &[axis], p));
        (x / norm).unless(norm.eq(0.0), 0.0)
    })?)
}

fn mean_variance(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let axes = n.ints("axes").unwrap_or(&[0, 2, 3]).iter().map(|&axis| axis_of(axis, b.rank(x)));
    let axes = axes.collect::<Result<Vec<_>, _>>()?;
    let axes = if axes.is_empty() { (0..b.rank(x)).collect() } else { axes };
    Ok(formula(b, [x], |[x]| {
        let deviation = x.then(|b, x| variance(b, x, &axes, 0.0)).sqrt();
        (x - x.then(|b, x| mean(b, x, &axes))) / (deviation + n.float("epsilon", 1e-9))
    })?)
}

fn local_response(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, size) = (n.input(0)?, n.count("size", None)?);
    let Some(last) = b.rank(x).checked_sub(1).filter(|&last| last > 0) else {
        return Err(Error::malformed(format!("{} has no channels", b.ty(x))));
    };
    let neighbourhood = |b: &mut Builder, squares: Value| {
        let (channels_last, zero) = (move_axis(b, squares, 1, last)?, b.scalar(b.dtype(squares), 0));
        let axis = Sliding::symmetric(1, 1, 0).padded(&(size - 1).into(), false);
        let total = windows(b, channels_last, &[size], &[axis], zero).and_then(|near| sum(b, near, &[last + 1]))?;
        b.squeeze(total, &[last + 1]).and_then(|total| move_axis(b, total, last, 1))
    };
    let (alpha, beta, bias) = (n.float("alpha", 1e-4), n.float("beta", 0.75), n.float("bias", 1.0));
    Ok(formula(b, [x], |[x]| x * (x.square().then(neighbourhood) * (alpha / size as f64) + bias).pow(-beta))?)
}
