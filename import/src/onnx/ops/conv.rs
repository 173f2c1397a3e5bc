//! Convolution and pooling.

use latite_ir::{Builder, Combine, DType, Dim, Value};

use super::Import::{Many, One};
use super::shape::extents;
use super::{Node, Table, biased};
use crate::compose::conv::{self, Sliding};
use crate::compose::index::{pick, positions};
use crate::compose::pool::{self, Divisor, Pool};
use crate::compose::resize::coordinate_type;
use crate::compose::sample::{Interpolation, Outside, Sampler};
use crate::compose::{along, formula, reduce};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("Conv", One(|b, n| convolve(b, n, n.input(0)?, n.input(1)?, n.optional(2)?))),
    ("ConvTranspose", One(conv_transpose)),
    ("DeformConv", One(deform_conv)),
    ("Col2Im", One(col2im)),
    ("MaxPool", Many(max_pool)),
    ("AveragePool", One(|b, n| average_pool(b, n, n.input(0)?))),
    ("LpPool", One(lp_pool)),
    ("MaxUnpool", One(max_unpool)),
    ("GlobalAveragePool", One(|b, n| Ok(reduce::mean(b, n.input(0)?, &spatial_axes(b, n)?)?))),
    ("GlobalMaxPool", One(|b, n| Ok(reduce::reduce(b, n.input(0)?, Combine::Max, &spatial_axes(b, n)?)?))),
    ("GlobalLpPool", One(|b, n| Ok(reduce::vector_norm(b, n.input(0)?, &spatial_axes(b, n)?, n.float("p", 2.0))?))),
];

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Listed,
    Valid,
    Same { extra_first: bool },
}

fn padding(n: &Node) -> Result<Padding> {
    let [upper, lower] = [false, true].map(|extra_first| Padding::Same { extra_first });
    n.choice(
        "auto_pad",
        &[("NOTSET", Padding::Listed), ("VALID", Padding::Valid), ("SAME_UPPER", upper), ("SAME_LOWER", lower)],
    )
}

fn spatial_axes(b: &Builder, n: &Node) -> Result<Vec<usize>> {
    Ok((2..b.rank(n.input(0)?)).collect())
}

/// The extents after the batch and the channels.
fn spatial(b: &Builder, x: Value) -> Result<Vec<Dim>> {
    let extents = b.shape(x).get(2..).filter(|extents| !extents.is_empty());
    extents.map(<[Dim]>::to_vec).ok_or_else(|| Error::malformed(format!("{} has no spatial axis", b.ty(x))))
}

/// The strides, dilations and listed pads.
fn listed(n: &Node, count: usize) -> Result<Vec<Sliding>> {
    let (strides, dilations) = (n.counts("strides", count, 1)?, n.counts("dilations", count, 1)?);
    let mut pads = n.counts("pads", 2 * count, 0)?;
    if strides.contains(&0) || dilations.contains(&0) {
        return Err(Error::malformed("strides and dilations must be positive"));
    }
    if padding(n)? == Padding::Valid {
        pads.fill(0);
    }
    let axis = |at: usize| Sliding {
        after: pads[at + count].into(),
        ..Sliding::symmetric(strides[at], dilations[at], pads[at])
    };
    Ok((0..count).map(axis).collect())
}

fn sliding(b: &Builder, n: &Node, x: Value, sizes: &[Dim]) -> Result<Vec<Sliding>> {
    let extents = spatial(b, x)?;
    if extents.len() != sizes.len() {
        return Err(Error::malformed(format!("{} does not fit a window of {sizes:?}", b.ty(x))));
    }
    let axes = listed(n, sizes.len())?;
    let Padding::Same { extra_first } = padding(n)? else { return Ok(axes) };
    let same = |at: usize| Sliding::same(&extents[at], &sizes[at], axes[at].stride, axes[at].dilation, extra_first);
    Ok((0..axes.len()).map(same).collect())
}

/// A convolution with the node's attributes.
pub fn convolve(b: &mut Builder, n: &Node, x: Value, weight: Value, bias: Option<Value>) -> Result<Value> {
    n.ignore(&["kernel_shape"]);
    let axes = sliding(b, n, x, &spatial(b, weight)?)?;
    Ok(conv::conv(b, x, weight, bias, &axes, n.count("group", Some(1))?)?)
}

fn conv_transpose(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, weight) = (n.input(0)?, n.input(1)?);
    let (extents, sizes) = (spatial(b, x)?, spatial(b, weight)?);
    let (mut axes, extra) = (listed(n, extents.len())?, n.counts("output_padding", extents.len(), 0)?);
    let wanted = n.ints("output_shape").unwrap_or_default();
    let wanted = &wanted[wanted.len().saturating_sub(axes.len())..];
    for (at, (axis, size)) in axes.iter_mut().zip(&sizes).enumerate() {
        let full = (&extents[at] - 1) * Dim::from(axis.stride) + axis.span(size) + Dim::from(extra[at]);
        let len = match (wanted.get(at), padding(n)?) {
            (Some(&len), _) => Dim::from(len),
            (None, Padding::Same { .. }) => &extents[at] * Dim::from(axis.stride),
            _ => continue,
        };
        let cropped = (&full - &len).maximum(&0.into());
        *axis = axis.padded(&cropped, padding(n)? != Padding::Same { extra_first: false });
        axis.after = full - len - &axis.before;
    }
    Ok(conv::conv_transpose(b, x, weight, n.optional(2)?, &axes, &extra, n.count("group", Some(1))?)?)
}

/// Samples the input at each window's displaced taps, and multiplies by the weights.
fn deform_conv(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, weight, offsets) = (n.input(0)?, n.input(1)?, n.input(2)?);
    let (sizes, outs, float) = (spatial(b, weight)?, spatial(b, offsets)?, coordinate_type(b.dtype(x)));
    let (axes, count) = (sliding(b, n, x, &sizes)?, sizes.len());
    let [groups, fields] = ["group", "offset_group"].map(|name| n.count(name, Some(1)).map(Dim::from));
    let (groups, fields, batch, channels) = (groups?, fields?, b.extent(x, 0)?, b.extent(x, 1)?);
    // Samples have the axes batch, offset group, channel, taps and windows.
    let (outer, rank) = ([batch.clone(), fields.clone(), 1.into()], 3 + 2 * count);
    let offsets =
        b.cast(offsets, float).and_then(|x| b.reshape(x, &[&outer, &sizes[..], &[count.into()], &outs].concat()))?;
    let mut coordinates = Vec::new();
    for (at, axis) in axes.iter().enumerate() {
        let (tap, window) = (
            positions(b, &sizes[at], 3 + at, rank)?,
            positions(b, &b.extent(offsets, 4 + count + at)?, 3 + count + at, rank)?,
        );
        let (offset, before) = (pick(b, offsets, 3 + count, at)?, b.size_scalar(DType::I64, &axis.before)?);
        coordinates.push(formula(b, [offset, tap, window, before], |[offset, tap, window, before]| {
            (window * axis.stride as f64 + tap * axis.dilation as f64 - before).cast(float) + offset
        })?);
    }
    let split = [batch.clone(), fields.clone(), channels.floor_div(&fields)];
    let leading = (0..3).map(|axis| positions(b, &split[axis], axis, rank)).collect::<Result<Vec<_>, _>>()?;
    let image = spatial(b, x)?;
    let image = b.cast(x, float).and_then(|x| b.reshape(x, &[&split, &image[..]].concat()))?;
    let sampler = Sampler { interpolation: Interpolation::Linear, outside: Outside::Zeros, align_corners: false };
    let mut samples =
        sampler.sample(b, image, &leading, &coordinates).and_then(|samples| b.cast(samples, b.dtype(x)))?;
    if let Some(mask) = n.optional(4)? {
        samples = b.reshape(mask, &[&outer, &sizes[..], &outs].concat()).and_then(|mask| b.times(samples, mask))?;
    }
    let (filters, depth) = (b.extent(weight, 0)?, b.shape(weight)[1..].iter().product::<Dim>());
    let columns = b.reshape(samples, &[batch.clone(), groups.clone(), depth.clone(), outs.iter().product()])?;
    let rows = b.reshape(weight, &[groups.clone(), filters.floor_div(&groups), depth])?;
    let y = b.matmul(rows, columns).and_then(|y| b.reshape(y, &[&[batch, filters], &outs[..]].concat()))?;
    let bias = n.optional(3)?.map(|bias| along(b, bias, 1, count + 2)).transpose()?;
    biased(b, y, bias)
}

fn col2im(b: &mut Builder, n: &Node) -> Result<Value> {
    let image = extents(b, n, 1)?;
    let sizes: Vec<usize> =
        n.constant(b, 2)?.values().map(|size| size.to_i128().clamp(0, i32::MAX.into()) as usize).collect();
    Ok(conv::col2im(b, n.input(0)?, &image, &sizes, &listed(n, image.len())?)?)
}

fn pool(b: &Builder, n: &Node, x: Value) -> Result<Pool> {
    let sizes = n.counts("kernel_shape", spatial(b, x)?.len(), 0)?;
    let axes = sliding(b, n, x, &sizes.iter().map(|&size| size.into()).collect::<Vec<_>>())?;
    Ok(Pool { sizes, axes, ceil_mode: n.flag("ceil_mode") && padding(n)? == Padding::Listed })
}

fn max_pool(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let pool = pool(b, n, x)?;
    let values = pool::max_pool(b, x, &pool)?;
    if !n.wants(1) {
        return Ok(vec![values]);
    }
    let (mut place, shape) = (pool::max_pool_indices(b, x, &pool)?, b.shape(x).to_vec());
    if n.flag("storage_order") {
        let (mut rest, mut reversed) = (place, b.scalar(DType::I64, 0));
        for extent in shape[2..].iter().rev() {
            let extent = b.size_scalar(DType::I64, extent)?;
            let next = b.divide(rest, extent)?;
            reversed = formula(b, [reversed, rest, next, extent], |[sum, rest, next, n]| sum * n + rest - next * n)?;
            rest = next;
        }
        place = reversed;
    }
    // ONNX counts through the whole tensor.
    let planes = conv::flat_positions(b, &[&shape[..2], &vec![1.into(); shape.len() - 2]].concat())?;
    let area = b.size_scalar(DType::I64, &shape[2..].iter().product())?;
    Ok(vec![values, formula(b, [planes, area, place], |[plane, area, place]| plane * area + place)?])
}

pub fn average_pool(b: &mut Builder, n: &Node, x: Value) -> Result<Value> {
    let divisor = if n.flag("count_include_pad") { Divisor::WithPadding } else { Divisor::WithoutPadding };
    let pool = pool(b, n, x)?;
    if pool.ceil_mode && divisor == Divisor::WithPadding && pool.axes.iter().any(|axis| axis.dilation > 1) {
        let why = "ONNX's tests and ONNX Runtime divide by different counts";
        return Err(Error::unsupported(format!(
            "dilations with `ceil_mode` and `count_include_pad` are ambiguous: {why}"
        )));
    }
    Ok(pool::average_pool(b, x, &pool, divisor)?)
}

fn lp_pool(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    Ok(pool::lp_pool(b, x, &pool(b, n, x)?, n.float("p", 2.0))?)
}

fn max_unpool(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let (Pool { sizes, axes, .. }, mut shape) = (pool(b, n, x)?, b.shape(x).to_vec());
    for (extent, (size, axis)) in shape[2..].iter_mut().zip(sizes.into_iter().zip(axes)) {
        *extent = (&*extent - 1) * Dim::from(axis.stride) + Dim::from(size) - axis.before - axis.after;
    }
    if n.optional(2)?.is_some() {
        shape = extents(b, n, 2)?;
    }
    Ok(pool::max_unpool(b, x, n.input(1)?, &shape)?)
}
