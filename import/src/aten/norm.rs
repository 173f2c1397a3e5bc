//! Normalisation layers and softmax.

use latite_ir::{Builder, DType, Dim, NormKind, Op, Result, Value};

use super::{Args, Row, many, one};
use crate::compose::norm::{self as compose, Affine};
use crate::compose::reduce::{self, mean, variance};
use crate::compose::{axis_of, formula, widen};

pub(super) const OPS: &[Row] = &[
    one("softmax _softmax special_softmax", |b, a| softmax(b, a, false)).on_axis(),
    one("log_softmax _log_softmax special_log_softmax", |b, a| softmax(b, a, true)).on_axis(),
    one("_safe_softmax", safe_softmax).on_axis(),
    many("layer_norm native_layer_norm", |b, a| over_last_axes(b, a, NormKind::Layer)),
    many("rms_norm _fused_rms_norm", |b, a| over_last_axes(b, a, NormKind::Rms)),
    many("group_norm native_group_norm", group_norm),
    one("instance_norm", instance_norm),
    many(
        "batch_norm native_batch_norm cudnn_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional",
        batch_norm,
    ),
    many("_native_batch_norm_legit_no_training _batch_norm_no_update", batch_norm),
    many("_weight_norm _weight_norm_interface", weight_norm),
    one("renorm", renormalize),
];

fn softmax(b: &mut Builder, a: &Args, log: bool) -> Result<Value> {
    let (x, axis) = a.input_axis(b, "dim", -1)?;
    b.cast(x, a.result_dtype()?).and_then(|x| b.add(Op::Softmax { log, axis }, &[x]))
}

/// A row that is all -inf gives zeros.
fn safe_softmax(b: &mut Builder, a: &Args) -> Result<Value> {
    let ((x, axis), weights) = (a.input_axis(b, "dim", -1)?, softmax(b, a, false)?);
    let visible = formula(b, [x], |[x]| {
        x.ne(f64::NEG_INFINITY).then(|b, seen| reduce::truth(b, seen, latite_ir::Combine::Max, &[axis]))
    })?;
    let zero = b.scalar(b.dtype(weights), 0);
    b.select(visible, weights, zero)
}

fn affine(a: &Args) -> Result<Affine> {
    Ok(Affine { scale: a.optional_tensor("weight")?, bias: a.optional_tensor("bias")? })
}

/// `y`, and those of the mean and the reciprocal deviation over `axes` that the op gives, in their declared types.
fn with_statistics(b: &mut Builder, a: &Args, y: Value, x: Value, axes: &[usize], epsilon: f64) -> Result<Vec<Value>> {
    let mut results = vec![y];
    if let [_, Some(first), Some(second), ..] = &a.expected[..] {
        let x = widen(b, x)?;
        let scale =
            variance(b, x, axes, 0.0).and_then(|variance| formula(b, [variance], |[v]| (v + epsilon).rsqrt()))?;
        for (statistic, expected) in [(mean(b, x, axes)?, first), (scale, second)] {
            let shape: Vec<Dim> = expected.shape.iter().flatten().cloned().collect();
            results.push(b.reshape(statistic, &shape).and_then(|statistic| b.cast(statistic, expected.dtype.part()?))?);
        }
    }
    Ok(results)
}

fn over_last_axes(b: &mut Builder, a: &Args, kind: NormKind) -> Result<Vec<Value>> {
    let (x, count) = (a.input()?, a.sizes("normalized_shape")?.len());
    let axes: Vec<usize> = (axis_of(-(count as i64), b.rank(x))?..b.rank(x)).collect();
    let default = match (kind, b.dtype(x)) {
        (NormKind::Layer, _) => 1e-5,
        (NormKind::Rms, DType::F64) => f64::EPSILON,
        (NormKind::Rms, _) => f32::EPSILON.into(),
    };
    let epsilon = a.float_or("eps", default)?;
    // With a wider weight, the result's type depends on the release of PyTorch.
    let x = b.cast(x, a.result_dtype()?)?;
    let y = compose::normalize(b, x, kind, &axes, epsilon, affine(a)?)?;
    with_statistics(b, a, y, x, &axes, epsilon)
}

fn group_norm(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (x, groups, epsilon) = (a.input()?, a.count("num_groups|group")?, a.float_or("eps", 1e-5)?);
    let y = compose::group_norm(b, x, groups, epsilon, affine(a)?)?;
    let per_group = b.shape(x)[1..].iter().product::<Dim>().floor_div(&groups.into());
    let grouped = b.reshape(x, &[b.extent(x, 0)?, groups.into(), per_group])?;
    with_statistics(b, a, y, grouped, &[2], epsilon)
}

fn with_running_statistics(b: &mut Builder, a: &Args) -> Result<Value> {
    compose::batch_norm(
        b,
        a.input()?,
        a.tensor("running_mean")?,
        a.tensor("running_var")?,
        a.float_or("eps|epsilon", 1e-5)?,
        affine(a)?,
    )
}

fn instance_norm(b: &mut Builder, a: &Args) -> Result<Value> {
    match a.flag("use_input_stats", true)? {
        true => compose::instance_norm(b, a.input()?, a.float_or("eps", 1e-5)?, affine(a)?),
        false => with_running_statistics(b, a),
    }
}

/// A layer with no running statistics uses the batch's in evaluation too, and instance norm decomposes to that.
fn batch_norm(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    if !a.flag("training", false)? {
        return Ok(vec![with_running_statistics(b, a)?]);
    }
    if a.has("running_mean") {
        return Err(super::activation::training_mode("training"));
    }
    let (x, epsilon) = (a.input()?, a.float_or("eps|epsilon", 1e-5)?);
    let axes: Vec<usize> = (0..b.rank(x)).filter(|&axis| axis != 1).collect();
    let affine = affine(a)?.per_channel(b, b.rank(x))?;
    let y = compose::normalize(b, x, NormKind::Layer, &axes, epsilon, affine)?;
    with_statistics(b, a, y, x, &axes, epsilon)
}

/// `dim` is the axis that stays, or -1 for none.
fn weight_norm(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (v, kept) = (a.tensor("v")?, a.int_or("dim", 0)?);
    let kept = (kept != -1).then(|| axis_of(kept, b.rank(v))).transpose()?;
    let axes: Vec<usize> = (0..b.rank(v)).filter(|&axis| Some(axis) != kept).collect();
    Ok(vec![formula(b, [v, a.tensor("g")?], |[v, g]| v * (g / v.then(|b, v| reduce::vector_norm(b, v, &axes, 2.0))))?])
}

/// Scales down each slice along `dim` whose norm is over the limit.
fn renormalize(b: &mut Builder, a: &Args) -> Result<Value> {
    let ((x, kept), p, most) = (a.input_axis(b, "dim", 0)?, a.float_or("p", 2.0)?, a.float_or("maxnorm", 1.0)?);
    let axes: Vec<usize> = (0..b.rank(x)).filter(|&axis| axis != kept).collect();
    formula(b, [x], |[x]| {
        let norm = x.then(|b, x| reduce::vector_norm(b, x, &axes, p));
        x * (most / (norm + 1e-7)).when(norm.gt(most), 1.0)
    })
}
