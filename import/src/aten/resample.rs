//! Padding, resizing and sampling.

use latite_ir::{Builder, DType, Dim, PadMode, Result, Value};

use super::args::invalid;
use super::write::affine;
use super::{Args, Number, Row, one};
use crate::compose::conv::{Sliding, conv};
use crate::compose::index::{pick, positions};
use crate::compose::resize::{AtenMode, Resize, ResizeAxis, resize};
use crate::compose::sample::{self, Interpolation, Outside, RoiAlign, Sampler};
use crate::compose::{axis_of, pad, widen};

pub(super) const OPS: &[Row] = &[
    one("pad", |b, a| pad_last(b, a, a.choice("mode", PAD_MODES)?)).by_parts(),
    one("constant_pad_nd", |b, a| pad_last(b, a, PadMode::Constant)).by_parts(),
    one("reflection_pad1d reflection_pad2d reflection_pad3d", |b, a| pad_last(b, a, PadMode::Reflect)).by_parts(),
    one("replication_pad1d replication_pad2d replication_pad3d", |b, a| pad_last(b, a, PadMode::Edge)).by_parts(),
    one("_pad_circular", |b, a| pad_last(b, a, PadMode::Wrap)).by_parts(),
    one("upsample_nearest1d upsample_nearest2d upsample_nearest3d", |b, a| upsample(b, a, AtenMode::Nearest)),
    one("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", |b, a| {
        upsample(b, a, AtenMode::NearestExact)
    }),
    one("upsample_linear1d upsample_bilinear2d upsample_trilinear3d _upsample_bilinear2d_aa", |b, a| {
        upsample(b, a, AtenMode::Linear)
    }),
    one("upsample_bicubic2d _upsample_bicubic2d_aa", |b, a| upsample(b, a, AtenMode::Cubic)),
    one("grid_sampler grid_sampler_2d grid_sampler_3d", grid_sample),
    one("affine_grid_generator", affine_grid),
    one("torchvision.roi_align", roi_align),
    one("torchvision.deform_conv2d", deformable_conv),
];

pub const PAD_MODES: &[(&str, PadMode)] = &[
    ("constant", PadMode::Constant),
    ("reflect", PadMode::Reflect),
    ("replicate", PadMode::Edge),
    ("circular", PadMode::Wrap),
];

/// The counts come in pairs, the last axis's first.
fn pad_last(b: &mut Builder, a: &Args, mode: PadMode) -> Result<Value> {
    let (x, counts) = (a.input()?, a.sizes("pad|padding")?);
    let pair = |(pair, from_end): (&[Dim], i64)| Ok((axis_of(-from_end, b.rank(x))?, pair[0].clone(), pair[1].clone()));
    let counts = counts.chunks_exact(2).zip(1..).map(pair).collect::<Result<Vec<_>>>()?;
    let fill = (a.has("value") && mode == PadMode::Constant).then(|| a.get("value").cast(b, b.dtype(x))).transpose()?;
    pad::pad(b, x, &counts, mode, fill)
}

fn upsample(b: &mut Builder, a: &Args, mode: AtenMode) -> Result<Value> {
    let (x, rank, aligned) = (a.input()?, a.spatial_rank(), a.flag("align_corners", false)?);
    let (lens, factors) = (a.sizes("output_size")?, a.floats("scale_factors")?);
    let mut axes = Vec::new();
    for (at, name) in ["scales_d", "scales_h", "scales_w|scales"][3 - rank..].iter().enumerate() {
        let (axis, scale) = (at + 2, factors.get(at).copied().or(a.optional_float(name)?));
        let scaled = |b: &mut Builder| {
            let len = Number::apply(b, "mul", &[Number::Int(b.extent(x, axis)?), Number::Float(scale.unwrap_or(1.0))])?;
            let len = len.map(|len| Number::apply(b, "floor", &[len])).transpose()?.flatten();
            len.and_then(|len| len.size()).ok_or_else(|| invalid("scale_factors", "give no size"))
        };
        let len = lens.get(at).cloned().or(a.result_extent(0, axis)).map_or_else(|| scaled(b), Ok)?;
        axes.push(ResizeAxis::new(axis, len, scale.filter(|&scale| scale > 0.0)));
    }
    resize(b, x, &axes, &Resize::aten(mode, aligned, a.op.ends_with("_aa")))
}

fn grid_sample(b: &mut Builder, a: &Args) -> Result<Value> {
    let interpolation =
        a.numbered("interpolation_mode", &[Interpolation::Linear, Interpolation::Nearest, Interpolation::Cubic])?;
    let outside = a.numbered("padding_mode", &[Outside::Zeros, Outside::Border, Outside::Reflection])?;
    sample::grid_sample(b, a.input()?, a.tensor("grid")?, interpolation, outside, a.flag("align_corners", false)?)
}

fn affine_grid(b: &mut Builder, a: &Args) -> Result<Value> {
    sample::affine_grid(b, a.input()?, a.sizes("size")?.get(2..).unwrap_or_default(), a.flag("align_corners", false)?)
}

/// Each region is its image's number and then a box.
fn roi_align(b: &mut Builder, a: &Args) -> Result<Value> {
    let regions = a.tensor("rois")?;
    let (image, boxes) =
        (pick(b, regions, 1, 0).and_then(|image| b.cast(image, DType::I64))?, b.narrow(regions, 1, 1, 4)?);
    let how = RoiAlign {
        height: a.count("pooled_height")?,
        width: a.count("pooled_width")?,
        scale: a.float_or("spatial_scale", 1.0)?,
        samples: a.int("sampling_ratio")?.try_into().unwrap_or(0),
        aligned: a.flag("aligned", false)?,
        max: false,
    };
    sample::roi_align(b, a.input()?, boxes, image, &how)
}

/// Samples the image where each tap's offset points, and weighs those samples by a 1x1 convolution.
fn deformable_conv(b: &mut Builder, a: &Args) -> Result<Value> {
    let (x, offsets, weight) = (widen(b, a.input()?)?, widen(b, a.tensor("offset")?)?, a.tensor("weight")?);
    let shapes = [x, offsets, weight].map(|operand| <[Dim; 4]>::try_from(b.shape(operand).to_vec()));
    let [Ok([batch, channels, height, width]), Ok([.., rows, columns]), Ok([filters, each, down, across])] = shapes
    else {
        return Err(invalid("input", "the input, offset and weight need four axes each"));
    };
    let (fields, area) = (a.size("offset_groups")?, &down * &across);
    let taps = [batch.clone(), fields.clone(), down, across, rows.clone(), columns.clone()];
    let offsets = b.reshape(offsets, &[&taps[..4], &[2.into()], &taps[4..]].concat())?;
    let mut coordinates = Vec::new();
    for (axis, suffix) in ["h", "w"].into_iter().enumerate() {
        let setting = |name| a.size(&format!("{name}_{suffix}"));
        let (tap, window) = (positions(b, &taps[2 + axis], 2 + axis, 6)?, positions(b, &taps[4 + axis], 4 + axis, 6)?);
        let tap = affine(b, tap, &setting("dilation")?, &0.into())?;
        let place = affine(b, window, &setting("stride")?, &-setting("pad")?).and_then(|start| b.plus(start, tap))?;
        let (place, offset) = (b.cast(place, b.dtype(x))?, pick(b, offsets, 4, axis)?);
        coordinates.push(b.plus(place, offset)?);
    }
    let planes = b.reshape(x, &[batch.clone(), fields.clone(), channels.floor_div(&fields), height, width])?;
    let (planes, leading) =
        (b.permute(planes, &[2, 0, 1, 3, 4])?, [positions(b, &batch, 0, 6)?, positions(b, &fields, 1, 6)?]);
    let sampler = Sampler { interpolation: Interpolation::Linear, outside: Outside::Zeros, align_corners: true };
    let mut samples =
        sampler.sample(b, planes, &leading, &coordinates).and_then(|samples| b.cast(samples, b.dtype(weight)))?;
    if a.flag("use_mask", false)? {
        samples = b.reshape(a.tensor("mask")?, &taps).and_then(|mask| b.times(samples, mask))?;
    }
    let samples = b.permute(samples, &[1, 2, 0, 3, 4, 5, 6])?;
    let samples = b.reshape(samples, &[batch, channels * &area, rows, columns])?;
    let weight = b.reshape(weight, &[filters, each * area, 1.into(), 1.into()])?;
    conv(b, samples, weight, a.optional_tensor("bias")?, &vec![Sliding::symmetric(1, 1, 0); 2], a.count("groups")?)
}
