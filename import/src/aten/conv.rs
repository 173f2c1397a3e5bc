//! Convolution and pooling, in one to three dimensions.

use latite_ir::{Builder, Result, Value};

use super::args::invalid;
use super::{Args, Row, many, one};
use crate::compose::conv::{self, Sliding};
use crate::compose::pool::{self, Divisor, Pool};

pub(super) const OPS: &[Row] = &[
    one("conv1d conv2d conv3d convolution _convolution _convolution_mode", convolution).autocasts(),
    one("conv_transpose1d conv_transpose2d conv_transpose3d", convolution).autocasts(),
    one("im2col", |b, a| conv::im2col(b, a.input()?, &a.counts("kernel_size", 2, 1)?, &sliding(a, 2)?)),
    one("col2im", |b, a| {
        conv::col2im(b, a.input()?, &a.sizes("output_size")?, &a.counts("kernel_size", 2, 1)?, &sliding(a, 2)?)
    }),
    one("max_pool1d max_pool2d max_pool3d", |b, a| pool::max_pool(b, a.input()?, &window(a)?)),
    many("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices", max_pool_with_indices),
    one("avg_pool1d avg_pool2d avg_pool3d", average_pool),
    one(
        "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d",
        |b, a| pool::adaptive_average_pool(b, a.input()?, &a.sizes("output_size")?),
    ),
    many("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", adaptive_max_pool),
    one("max_unpool2d max_unpool3d", |b, a| {
        pool::max_unpool(b, a.input()?, a.tensor("indices")?, &a.sizes("output_size")?)
    }),
];

pub fn sliding(a: &Args, rank: usize) -> Result<Vec<Sliding>> {
    let (strides, dilations) = (a.counts("stride", rank, 1)?, a.counts("dilation", rank, 1)?);
    let pads = if let super::Arg::Text(_) = a.get("padding") { Vec::new() } else { a.sizes("padding")? };
    if pads.len() > 1 && pads.len() != rank {
        return Err(invalid("padding", format!("must be {rank} numbers")));
    }
    let axis = |axis: usize| {
        let pad = pads.get(axis).or(pads.first()).cloned().unwrap_or_default();
        Sliding { stride: strides[axis], dilation: dilations[axis], before: pad.clone(), after: pad }
    };
    Ok((0..rank).map(axis).collect())
}

fn convolution(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, weight, bias, groups) = (a.input()?, a.tensor("weight")?, a.optional_tensor("bias")?, a.count("groups")?);
    let rank = b.rank(weight).checked_sub(2).ok_or_else(|| invalid("weight", "must have two axes of channels"))?;
    let mut axes = sliding(a, rank)?;
    if a.op.starts_with("conv_transpose") || a.flag("transposed", false)? {
        return conv::conv_transpose(b, x, weight, bias, &axes, &a.counts("output_padding", rank, 0)?, groups);
    }
    if matches!(a.get("padding"), super::Arg::Text("same")) {
        for (axis, size) in axes.iter_mut().zip(&b.shape(weight)[2..]) {
            *axis = axis.padded(&(axis.span(size) - 1), false);
        }
    }
    conv::conv(b, x, weight, bias, &axes, groups)
}

/// The stride is the kernel's size by default.
pub fn window(a: &Args) -> Result<Pool> {
    let sizes = a.counts("kernel_size", a.spatial_rank(), 1)?;
    let mut axes = sliding(a, sizes.len())?;
    if a.ints("stride")?.is_empty() {
        axes.iter_mut().zip(&sizes).for_each(|(axis, &size)| axis.stride = size);
    }
    Ok(Pool { sizes, axes, ceil_mode: a.flag("ceil_mode", false)? })
}

fn max_pool_with_indices(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (x, window) = (a.input()?, window(a)?);
    Ok(vec![pool::max_pool(b, x, &window)?, pool::max_pool_indices(b, x, &window)?])
}

pub fn divisor(a: &Args) -> Result<Divisor> {
    let counted = if a.flag("count_include_pad", true)? { Divisor::WithPadding } else { Divisor::WithoutPadding };
    Ok(a.optional_int("divisor_override")?.map_or(counted, Divisor::Fixed))
}

fn average_pool(b: &mut Builder, a: &Args) -> Result<Value> {
    pool::average_pool(b, a.input()?, &window(a)?, divisor(a)?)
}

fn adaptive_max_pool(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (x, counts) = (a.input()?, a.sizes("output_size")?);
    Ok(vec![pool::adaptive_max_pool(b, x, &counts)?, pool::adaptive_max_pool_indices(b, x, &counts)?])
}
