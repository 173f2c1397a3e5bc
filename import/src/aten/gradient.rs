//! The backward ops of Core ATen, which an exported training step or saliency map holds.

use latite_ir::{Binary, Bounds, Builder, Combine, DType, Dim, PadMode, Result, Value};

use super::args::invalid;
use super::conv::{divisor, sliding, window};
use super::{Args, Row, many, one};
use crate::compose::conv::{self, Sliding};
use crate::compose::index::{self, diagonal_mask};
use crate::compose::pool::{self, Divisor, Pool};
use crate::compose::reduce::{mean, sum};
use crate::compose::{along, axis_of, formula, pad::pad, widen};

pub(super) const OPS: &[Row] = &[
    one("embedding_dense_backward", embedding),
    one("max_pool2d_with_indices_backward", max_pool),
    one("avg_pool2d_backward", average_pool),
    one("_adaptive_avg_pool2d_backward", adaptive_pool),
    many("convolution_backward", convolution),
    many("native_layer_norm_backward", layer_norm),
    many("native_group_norm_backward", group_norm),
];

fn embedding(b: &mut Builder, a: &Args) -> Result<Value> {
    let (gradient, ids, rows) = (a.input()?, a.tensor("indices")?, a.size("num_weights")?);
    let (dtype, width) = (b.dtype(gradient), b.extent(gradient, b.rank(ids))?);
    let total = |b: &mut Builder, width: Dim, each| {
        let zeros = b.full(dtype, &[rows.clone(), width], 0)?;
        index::put(b, zeros, &[ids], each, 0, Bounds::Strict, Some(Combine::Sum))
    };
    let unit = b.scalar(dtype, 1);
    let uses = if a.flag("scale_grad_by_freq", false)? { total(b, 1.into(), unit)? } else { unit };
    let padding = a.int_or("padding_idx", -1)? as f64;
    let operands = [total(b, width, gradient)?, uses, index::positions(b, &rows, 0, 2)?];
    formula(b, operands, |[sums, uses, row]| (sums / uses.max(1.0)).unless(row.eq(padding), 0.0))
}

fn max_pool(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, gradient, winners) = (a.tensor("self")?, a.input()?, a.tensor("indices")?);
    let (shape, plane) = (b.shape(x).to_vec(), axis_of(-2, b.rank(x))?);
    let [x, gradient, winners] = [x, gradient, winners].map(|x| {
        let area = b.shape(x).iter().skip(plane).product();
        b.reshape(x, &[&shape[..plane], &[area]].concat())
    });
    let flat = b.ty(x?).clone();
    let zeros = b.full(flat.dtype, &flat.shape, 0)?;
    let sums = index::put_along(b, zeros, winners?, gradient?, plane, Bounds::Strict, Some(Combine::Sum))?;
    b.reshape(sums, &shape)
}

/// Averaging is a matrix on each axis, which is what it makes of the identity. `pool` takes that and 0 or 1.
fn unpool(b: &mut Builder, a: &Args, pool: impl Fn(&mut Builder, Value, usize) -> Result<Value>) -> Result<Value> {
    let (gradient, x) = (widen(b, a.input()?)?, a.tensor("self")?);
    let mut matrix = |which: usize| {
        let (extent, zero) = (b.extent(x, axis_of(-2, b.rank(x))? + which)?, b.scalar(DType::I64, 0));
        let identity = diagonal_mask(b, &extent, &extent, Binary::Eq, zero)?;
        b.cast(identity, b.dtype(gradient)).and_then(|identity| pool(b, identity, which))
    };
    let (rows, columns) = (matrix(0)?, matrix(1)?);
    let spread = crate::compose::einsum::einsum(b, "...ij,hi,wj->...hw", &[gradient, rows, columns])?;
    b.cast(spread, b.dtype(x))
}

fn average_pool(b: &mut Builder, a: &Args) -> Result<Value> {
    let Pool { sizes, axes, ceil_mode } = window(a)?;
    unpool(b, a, |b, identity, which| {
        let divisor = match divisor(a)? {
            Divisor::Fixed(_) if which == 1 => Divisor::Fixed(1),
            divisor => divisor,
        };
        pool::average_pool(
            b,
            identity,
            &Pool { sizes: vec![sizes[which]], axes: vec![axes[which].clone()], ceil_mode },
            divisor,
        )
    })
}

fn adaptive_pool(b: &mut Builder, a: &Args) -> Result<Value> {
    let gradient = a.input()?;
    unpool(b, a, |b, identity, which| {
        let count = b.extent(gradient, axis_of(-2, b.rank(gradient))? + which)?;
        pool::adaptive_average_pool(b, identity, &[count])
    })
}

/// Crops the spatial axes of `x` at their ends to those of `like`.
fn cropped(b: &mut Builder, x: Value, like: Value) -> Result<Value> {
    let change = |axis| Ok((axis, 0.into(), b.extent(like, axis)? - b.extent(x, axis)?));
    let counts = (2..b.rank(x)).map(change).collect::<Result<Vec<_>>>()?;
    pad(b, x, &counts, PadMode::Constant, None)
}

fn convolution(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (gradient, x, weight, groups) = (a.input()?, a.tensor("input")?, a.tensor("weight")?, a.count("groups")?);
    let rank = b.rank(weight).checked_sub(2).filter(|_| [b.rank(x), b.rank(gradient)] == [b.rank(weight); 2]);
    let rank = rank.ok_or_else(|| invalid("weight", "must have the rank of a batch of inputs"))?;
    let (axes, transposed) = (sliding(a, rank)?, a.flag("transposed", false)?);
    let to_input = match transposed {
        true => conv::conv(b, gradient, weight, None, &axes, groups)?,
        false => conv::conv_transpose(
            b,
            gradient,
            weight,
            None,
            &axes,
            &Vec::from_iter(axes.iter().map(|axis| axis.stride - 1)),
            groups,
        )?,
    };
    // The weight's gradient is a convolution too: the batch is summed as channels are, and strides and dilations swap.
    let (image, kernel) = if transposed { (gradient, x) } else { (x, gradient) };
    let (batch, each, spatial) = (b.extent(image, 0)?, b.extent(weight, 1)?, b.shape(image)[2..].to_vec());
    let grouped = b.reshape(image, &[&[batch.clone(), groups.into(), each.clone()], &spatial[..]].concat())?;
    let image = b
        .transpose(grouped, 0, 2)
        .and_then(|image| b.reshape(image, &[&[each, batch * Dim::from(groups)], &spatial[..]].concat()))?;
    let swapped: Vec<Sliding> =
        axes.into_iter().map(|axis| Sliding { stride: axis.dilation, dilation: axis.stride, ..axis }).collect();
    let to_weight =
        b.transpose(kernel, 0, 1).and_then(|kernel| conv::conv(b, image, kernel, None, &swapped, groups))?;
    let to_weight = b.transpose(to_weight, 0, 1)?;
    Ok(vec![cropped(b, to_input, x)?, cropped(b, to_weight, weight)?, per_channel(b, gradient)?])
}

fn per_channel(b: &mut Builder, x: Value) -> Result<Value> {
    sum_away(b, x, &(0..b.rank(x)).filter(|&axis| axis != 1).collect::<Vec<_>>())
}

fn sum_away(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    sum(b, x, axes).and_then(|sums| b.squeeze(sums, axes))
}

/// For a norm over the rows of this shape: the gradient of its input, and that of its scale before any sum.
fn through_norm(b: &mut Builder, a: &Args, rows: Dim, scale: Option<Value>) -> Result<(Value, Value)> {
    let (gradient, x) = (a.input()?, a.tensor("input")?);
    let (shape, matrix) = (b.shape(x).to_vec(), [rows.clone(), b.ty(x).elements().floor_div(&rows)]);
    let scaled =
        scale.map_or(Ok(gradient), |scale| formula(b, [gradient, scale], |[gradient, scale]| gradient * scale))?;
    let operands = [b.reshape(x, &matrix)?, along(b, a.tensor("mean")?, 0, 2)?, along(b, a.tensor("rstd")?, 0, 2)?];
    let normal = formula(b, operands, |[x, mean, rstd]| (x - mean) * rstd)?;
    let operands = [b.reshape(scaled, &matrix)?, normal, operands[2]];
    let to_input = formula(b, operands, |[scaled, normal, rstd]| {
        let [plain, aligned] = [scaled, scaled * normal].map(|term| term.then(|b, x| mean(b, x, &[1])));
        (scaled - plain - normal * aligned) * rstd
    })?;
    Ok((b.reshape(to_input, &shape)?, b.reshape(normal, &shape).and_then(|normal| b.times(gradient, normal))?))
}

fn layer_norm(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let gradient = a.input()?;
    let outer: Vec<usize> = (0..b.rank(gradient).saturating_sub(a.sizes("normalized_shape")?.len())).collect();
    let (to_input, to_scale) =
        through_norm(b, a, b.shape(gradient)[..outer.len()].iter().product(), a.optional_tensor("weight")?)?;
    Ok(vec![to_input, sum_away(b, to_scale, &outer)?, sum_away(b, gradient, &outer)?])
}

fn group_norm(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let gradient = a.input()?;
    let scale = a.optional_tensor("weight")?.map(|scale| along(b, scale, 1, b.rank(gradient))).transpose()?;
    let (to_input, to_scale) = through_norm(b, a, a.size("N")? * a.size("group")?, scale)?;
    Ok(vec![to_input, per_channel(b, to_scale)?, per_channel(b, gradient)?])
}
