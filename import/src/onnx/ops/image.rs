//! Resizing, sampling, and the ops of object detection.

use latite_ir::{Builder, DType, Dim, Op, Symbol, Value};

use super::Import::One;
use super::shape::extents;
use super::{Node, Table};
use crate::compose::index::pick;
use crate::compose::resize::{self, Coordinates, Crop, Filter, Resize, ResizeAxis, Rounding};
use crate::compose::sample::{self, Interpolation, Outside, RoiAlign};
use crate::compose::{flatten, formula};
use crate::onnx::node::constant;
use crate::{Error, Result};

pub const OPS: Table = &[
    ("Resize", One(resized)),
    ("Upsample", One(resized)),
    ("GridSample", One(grid_sample)),
    ("AffineGrid", One(affine_grid)),
    ("RoiAlign", One(roi_align)),
    ("NonMaxSuppression", One(suppress)),
];

/// The way of resizing, and whether it crops.
fn method(n: &Node) -> Result<(Resize, bool)> {
    let coordinates = match n.opset {
        ..11 => Some(Coordinates::Asymmetric),
        _ => n.choice(
            "coordinate_transformation_mode",
            &[
                ("half_pixel", Some(Coordinates::HalfPixel)),
                ("half_pixel_symmetric", Some(Coordinates::HalfPixelSymmetric)),
                ("pytorch_half_pixel", Some(Coordinates::HalfPixelOrFirst)),
                ("tf_half_pixel_for_nn", Some(Coordinates::Centres)),
                ("align_corners", Some(Coordinates::AlignCorners)),
                ("asymmetric", Some(Coordinates::Asymmetric)),
                ("tf_crop_and_resize", None),
            ],
        )?,
    };
    let roundings = [
        ("round_prefer_floor", if n.opset < 11 { Rounding::UpIfShrinking } else { Rounding::HalfDown }),
        ("round_prefer_ceil", Rounding::HalfUp),
        ("floor", Rounding::Floor),
        ("ceil", Rounding::Ceil),
    ];
    let (nearest, cubic) =
        (Filter::Nearest(n.choice("nearest_mode", &roundings)?), Filter::Cubic(n.float("cubic_coeff_a", -0.75)));
    let filters = [("nearest", nearest), ("linear", Filter::Linear), ("bilinear", Filter::Linear), ("cubic", cubic)];
    let resize = Resize {
        filter: n.choice("mode", &filters)?,
        coordinates: coordinates.unwrap_or(Coordinates::AlignCorners),
        antialias: n.flag("antialias"),
        exclude_outside: n.flag("exclude_outside"),
        by_inverse: false,
    };
    Ok((resize, coordinates.is_none()))
}

/// `floor(extent * scale)`, with the product rounded to f32.
fn scaled_len(b: &mut Builder, extent: &Dim, scale: f64) -> Result<Dim> {
    const MAX_SCALE: f64 = 65536.0;
    /// A fraction with a numerator up to this stands for the scale, for the extents where it rounds alike.
    const MAX_NUMERATOR: i64 = 16;
    if !(scale > 0.0 && scale < MAX_SCALE) {
        return Err(Error::malformed(format!("{scale} is not a scale")));
    }
    if scale == 1.0 {
        return Ok(extent.clone());
    }
    // One that was rounded down further leaves some multiples short.
    let near = 1.0 - f64::from(f32::EPSILON) / 4.0..=1.0 + f64::from(f32::EPSILON) / 2.0;
    let mut fractions = (1..=MAX_NUMERATOR).map(|up| (up, (up as f64 / scale).round() as i64));
    match fractions.find(|&(up, by)| near.contains(&(scale * by as f64 / up as f64))) {
        Some((up, by)) if extent.as_const().is_none() && by.count_ones() > 1 => {
            let limit = (1 << (f32::MANTISSA_DIGITS - 1)) / up;
            let advice = format!("{extent} must be below {limit} to be scaled by {}; fix it with --dim", scale as f32);
            b.guard((extent - limit).step(), advice)?;
            Ok((extent * up).floor_div(&by.into()))
        }
        _ => {
            let extent = b.size_scalar(DType::F32, extent)?;
            let len = formula(b, [extent], |[extent]| (extent * scale).floor().cast(DType::I64))?;
            Ok(b.item_within(len, 0, None, 1)?)
        }
    }
}

/// Older exporters pass a dynamic size as the scale `size / extent`.
fn len_from_ratio(b: &Builder, scale: Value, extent: &Dim) -> Option<Dim> {
    let (above, below) = b.known_quotient(scale)?;
    let scaled = above * extent;
    scaled.modulo(&below).is(0).then(|| scaled.floor_div(&below))
}

/// A scale that is a literal, in a list where others are not.
fn constant_element(b: &Builder, scale: Value) -> Option<f64> {
    let (above, below) = b.known_quotient(scale)?;
    Some(f64::from(above.as_const()? as f32 / below.as_const()? as f32))
}

/// An axis whose scale only a run knows. That run fails unless the scale is positive.
fn by_run_scale(b: &mut Builder, axis: usize, extent: &Dim, scale: Value) -> Result<ResizeAxis> {
    let (before, scale) = (b.size_scalar(DType::F32, extent)?, b.cast(scale, DType::F32)?);
    let len = formula(b, [before, scale], |[before, scale]| {
        (before * scale).floor().when(scale.gt(0.0), -1.0).cast(DType::I64)
    })?;
    let len = b.item_within(len, 0, None, extent.hint())?;
    Ok(ResizeAxis { run_scale: Some(scale), ..ResizeAxis::new(axis, len, None) })
}

fn by_scales(b: &mut Builder, n: &Node, x: Value, axes: &[usize], index: usize) -> Result<Vec<ResizeAxis>> {
    let literal: Option<Vec<f64>> = match n.optional(index)? {
        Some(scales) => constant(b, scales).map(|scales| scales.values().map(|scale| scale.to_f64()).collect()),
        None => Some(n.floats("scales")),
    };
    let count = match &literal {
        Some(scales) => Some(scales.len()),
        None => b.ty(n.input(index)?).elements().as_usize(),
    };
    if count.is_some_and(|count| count != axes.len()) {
        return Err(Error::malformed(format!("there must be {} scales or sizes", axes.len())));
    }
    let mut resized = Vec::new();
    for (at, &axis) in axes.iter().enumerate() {
        let extent = b.extent(x, axis)?;
        let fixed =
            |b: &mut Builder, scale| Ok::<_, Error>(ResizeAxis::new(axis, scaled_len(b, &extent, scale)?, Some(scale)));
        resized.push(match &literal {
            Some(scales) => fixed(b, scales[at])?,
            None => {
                let scale = pick(b, n.input(index)?, 0, at)?;
                match (constant_element(b, scale), len_from_ratio(b, scale, &extent)) {
                    (Some(scale), _) => fixed(b, scale)?,
                    (None, Some(len)) => ResizeAxis::new(axis, len, None),
                    (None, None) => by_run_scale(b, axis, &extent, scale)?,
                }
            }
        });
    }
    Ok(resized)
}

fn by_sizes(b: &mut Builder, n: &Node, x: Value, axes: &[usize]) -> Result<Vec<ResizeAxis>> {
    type Pick = fn(f64, f64) -> f64;
    let policies = [("stretch", None), ("not_larger", Some(f64::min as Pick)), ("not_smaller", Some(f64::max as Pick))];
    let Some(pick) = n.choice("keep_aspect_ratio_policy", &policies)? else {
        let lens = extents(b, n, 3)?;
        if lens.len() != axes.len() {
            return Err(Error::malformed(format!("there must be {} sizes", axes.len())));
        }
        return Ok(axes.iter().zip(lens).map(|(&axis, len)| ResizeAxis::new(axis, len, None)).collect());
    };
    let extents = axes.iter().map(|&axis| Some(b.shape(x)[axis].as_const()? as f64)).collect::<Option<Vec<_>>>();
    let extents =
        extents.ok_or_else(|| Error::unsupported("keeping the aspect ratio needs fixed sizes; set them with --dim"))?;
    let sizes = n.constant(b, 3)?;
    let scale = sizes.values().zip(&extents).map(|(len, extent)| len.to_f64() / extent).reduce(pick).unwrap_or(1.0);
    let axis =
        |(&axis, extent): (&usize, f64)| ResizeAxis::new(axis, ((extent * scale).round() as i64).into(), Some(scale));
    Ok(axes.iter().zip(extents).map(axis).collect())
}

fn resized(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, (mut how, crops)) = (n.input(0)?, method(n)?);
    let axes = n.axes(b, 4, b.rank(x))?.unwrap_or_else(|| (0..b.rank(x)).collect());
    let mut resized = match n.filled(b, 3)? {
        Some(_) => by_sizes(b, n, x, &axes)?,
        None => by_scales(b, n, x, &axes, if n.opset < 11 { 1 } else { 2 })?,
    };
    if crops {
        let region = n.filled(b, 1)?.ok_or_else(|| Error::malformed("cropping needs `roi`"))?;
        for (at, axis) in resized.iter_mut().enumerate() {
            let (start, end) = (pick(b, region, 0, at)?, pick(b, region, 0, at + axes.len())?);
            let literal = |end| constant(b, end).and_then(|end| end.element(0)).map(|end| end.to_f64());
            let whole = (literal(start), literal(end)) == (Some(0.0), Some(1.0)) && b.shape(x)[axis.axis] == axis.len;
            axis.crop = (!whole).then_some(Crop { start, end, fill: n.float("extrapolation_value", 0.0) });
        }
    }
    how.antialias &= !matches!(how.filter, Filter::Nearest(_));
    Ok(resize::resize(b, x, &resized, &how)?)
}

pub fn grid_sample(b: &mut Builder, n: &Node) -> Result<Value> {
    use Interpolation::{Cubic, Linear, Nearest};
    let modes = [("linear", Linear), ("bilinear", Linear), ("nearest", Nearest), ("cubic", Cubic), ("bicubic", Cubic)];
    let paddings = [("zeros", Outside::Zeros), ("border", Outside::Border), ("reflection", Outside::Reflection)];
    let (mode, outside) = (n.choice("mode", &modes)?, n.choice("padding_mode", &paddings)?);
    Ok(sample::grid_sample(b, n.input(0)?, n.input(1)?, mode, outside, n.flag("align_corners"))?)
}

fn affine_grid(b: &mut Builder, n: &Node) -> Result<Value> {
    let size = extents(b, n, 1)?;
    let spatial = size.get(2..).ok_or_else(|| Error::malformed("`size` must be the shape of a batch of images"))?;
    Ok(sample::affine_grid(b, n.input(0)?, spatial, n.flag("align_corners"))?)
}

fn roi_align(b: &mut Builder, n: &Node) -> Result<Value> {
    let how = RoiAlign {
        height: n.count("output_height", Some(1))?,
        width: n.count("output_width", Some(1))?,
        scale: n.float("spatial_scale", 1.0),
        samples: n.natural("sampling_ratio")?,
        aligned: n
            .choice("coordinate_transformation_mode", &[("half_pixel", n.opset >= 16), ("output_half_pixel", false)])?,
        max: n.choice("mode", &[("avg", false), ("max", true)])?,
    };
    Ok(sample::roi_align(b, n.input(0)?, n.shaped::<2>(b, 1)?.0, n.input(2)?, &how)?)
}

fn suppress(b: &mut Builder, n: &Node) -> Result<Value> {
    let ((mut boxes, [batch, count, _]), (scores, [_, classes, _])) = (n.shaped(b, 0)?, n.shaped(b, 1)?);
    if n.flag("center_point_box") {
        let (centre, size) = (b.narrow(boxes, 2, 0, 2)?, b.narrow(boxes, 2, 2, 2)?);
        let [low, high] = [-0.5, 0.5].map(|side| formula(b, [centre, size], |[centre, size]| centre + size * side));
        boxes = b.concat(&[low?, high?], 2)?;
    }
    let scores = b.assume_extent(scores, 0, &batch).and_then(|scores| b.assume_extent(scores, 2, &count))?;
    let mut operands = vec![boxes, scores];
    for (index, dtype, default) in [(2, DType::I64, 0.0), (3, DType::F32, 0.0), (4, DType::F32, f64::NEG_INFINITY)] {
        let limit = n.filled(b, index)?.unwrap_or_else(|| b.scalar(dtype, default));
        operands.push(flatten(b, limit).and_then(|limit| pick(b, limit, 0, 0))?);
    }
    let most = batch * classes * count;
    let found = b.fresh_symbol(0, Some(most.range().1.min(Symbol::UNBOUNDED)), most.hint().min(100));
    Ok(b.add(Op::Suppress(found), &operands)?)
}
