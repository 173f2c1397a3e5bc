//! Resizing, one axis at a time: each result is a weighted sum of a few gathered neighbours.
//!
//! Coordinates are computed as the source framework computes them, in f32, so that they round the same way.

use latite_ir::{Binary, Bounds, Builder, DType, Dim, Result, Value};

use super::index::{positions, repeat_each, take};
use super::quant::round_to;
use super::reduce::sum;
use super::{Term, along, formula, ieee};

/// ONNX Runtime takes a coordinate this near to a half for a tie.
const TIE: f64 = 1e-6;
/// The most positions that are worked out when importing.
const MAX_TABLE: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Floor,
    Ceil,
    HalfDown,
    HalfUp,
    /// As ONNX has it before opset 11: down, but up along an axis that shrinks.
    UpIfShrinking,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Filter {
    Nearest(Rounding),
    Linear,
    /// With Keys' coefficient.
    Cubic(f64),
}

/// Where in the source a result lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coordinates {
    HalfPixel,
    /// Keeps the centre in place where a scale gives a fractional length.
    HalfPixelSymmetric,
    /// As `HalfPixel`, but a single result lies at 0.
    HalfPixelOrFirst,
    /// A result's centre, measured from the source's edge.
    Centres,
    AlignCorners,
    Asymmetric,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AtenMode {
    Nearest,
    NearestExact,
    Linear,
    Cubic,
}

#[derive(Debug, Clone, Copy)]
pub struct Resize {
    pub filter: Filter,
    pub coordinates: Coordinates,
    /// Widens the filter when shrinking.
    pub antialias: bool,
    /// Gives no weight to neighbours outside the source, which otherwise repeat its edge.
    pub exclude_outside: bool,
    /// Multiplies by the inverse scale as PyTorch does, rather than dividing by the scale.
    pub by_inverse: bool,
}

#[derive(Debug, Clone)]
pub struct ResizeAxis {
    pub axis: usize,
    pub len: Dim,
    /// Result over source. Without it, the ratio of the lengths.
    pub scale: Option<f64>,
    /// In place of `scale`, an f32 scalar that only a run knows.
    pub run_scale: Option<Value>,
    pub crop: Option<Crop>,
}

/// Spreads the results from `start` to `end`, which are f32 scalars with the source's corners at 0 and 1.
#[derive(Debug, Clone, Copy)]
pub struct Crop {
    pub start: Value,
    pub end: Value,
    /// The result outside the source.
    pub fill: f64,
}

impl ResizeAxis {
    pub fn new(axis: usize, len: Dim, scale: Option<f64>) -> Self {
        Self { axis, len, scale: scale.filter(|&scale| scale > 0.0), run_scale: None, crop: None }
    }

    /// 1 where the result is `factor` times as long as an axis of this extent, which has elements.
    fn is_multiple(&self, extent: &Dim, factor: i64) -> Dim {
        let is_far = self.scale.is_some_and(|scale| scale.floor() != factor as f64);
        if is_far { 0.into() } else { (-(&self.len - extent * factor).abs()).step() }
    }
}

impl Resize {
    pub fn aten(mode: AtenMode, align_corners: bool, antialias: bool) -> Self {
        let smooth = if align_corners { Coordinates::AlignCorners } else { Coordinates::HalfPixel };
        let (filter, coordinates) = match mode {
            AtenMode::Nearest => (Filter::Nearest(Rounding::Floor), Coordinates::Asymmetric),
            AtenMode::NearestExact => (Filter::Nearest(Rounding::Floor), Coordinates::Centres),
            AtenMode::Linear => (Filter::Linear, smooth),
            AtenMode::Cubic => (Filter::Cubic(if antialias { -0.5 } else { -0.75 }), smooth),
        };
        Self { filter, coordinates, antialias, exclude_outside: antialias, by_inverse: true }
    }

    /// 1 where the framework goes by the ratio of an axis's lengths, whatever scale is given.
    fn ignores_scale(&self, axes: &[ResizeAxis], extents: &[Dim], at: usize) -> Dim {
        /// PyTorch has a kernel of its own for pictures whose sides add up to no more than this.
        const SMALL: i64 = 128;
        let is_multiple = |factor| axes[at].is_multiple(&extents[at], factor);
        match (self.filter, axes) {
            _ if axes[at].run_scale.is_none() && axes[at].scale.is_none_or(|scale| scale == 1.0) => 1.into(),
            // ONNX Runtime copies a tensor that keeps its shape, and with antialiasing an axis that keeps its length.
            _ if !self.by_inverse && self.antialias => is_multiple(1),
            _ if !self.by_inverse => axes
                .iter()
                .zip(extents)
                .fold(1.into(), |all: Dim, (axis, extent)| all.minimum(&axis.is_multiple(extent, 1))),
            (Filter::Linear, _) => is_multiple(1),
            (Filter::Nearest(_), [height, width]) if self.coordinates == Coordinates::Asymmetric => {
                (is_multiple(1) + is_multiple(2)).minimum(&(-&height.len - &width.len + SMALL).step())
            }
            _ => 0.into(),
        }
    }
}

impl Filter {
    /// How many neighbours on each side have weight.
    pub fn radius(self) -> i64 {
        if matches!(self, Self::Cubic(_)) { 2 } else { 1 }
    }

    pub fn weight(self, distance: Term<'_>) -> Term<'_> {
        let x = distance.abs();
        let Self::Cubic(a) = self else { return (1.0 - x).max(0.0) };
        let far = x.polynomial(&[a, -5.0 * a, 8.0 * a, -4.0 * a]).when(x.lt(2.0), 0.0);
        far.unless(x.le(1.0), x.polynomial(&[a + 2.0, -(a + 3.0), 0.0, 1.0]))
    }
}

/// The float type that coordinates and weights have beside data of `dtype`.
pub fn coordinate_type(dtype: DType) -> DType {
    if dtype == DType::F64 { dtype } else { DType::F32 }
}

/// A whole number held as a float, as an index that is moved to the nearer end of `0..=last`.
pub fn clamped_index<'s>(position: Term<'s>, last: Term<'s>) -> Term<'s> {
    position.min(last).when(position.gt(0.0), 0.0).cast(DType::I32)
}

pub fn resize(b: &mut Builder, x: Value, axes: &[ResizeAxis], how: &Resize) -> Result<Value> {
    let dtype = b.dtype(x);
    let is_single = matches!(how.filter, Filter::Nearest(_)) && !how.by_inverse;
    let (mut y, float) = (x, if is_single { DType::F32 } else { coordinate_type(dtype) });
    let extents = axes.iter().map(|axis| b.extent(x, axis.axis)).collect::<Result<Vec<_>>>()?;
    // The last axis first, as the frameworks do it.
    for (at, axis) in axes.iter().enumerate().rev() {
        let (extent, unscaled) = (extents[at].clone(), how.ignores_scale(axes, &extents, at));
        if extent != axis.len || !unscaled.is(1) || axis.crop.is_some() {
            y = Step { how, axis, extent, unscaled, float }.apply(b, y)?;
        }
    }
    match dtype.int_range() {
        Some(range) if b.dtype(y) != dtype => round_to(b, y, None, dtype, range),
        _ => b.cast(y, dtype),
    }
}

/// The resizing of one axis.
struct Step<'a> {
    how: &'a Resize,
    axis: &'a ResizeAxis,
    extent: Dim,
    /// 1 where the ratio of the lengths stands for the scale.
    unscaled: Dim,
    float: DType,
}

impl Step<'_> {
    fn apply(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let y = match self.how.filter {
            Filter::Nearest(rounding) => self.nearest(b, x, rounding)?,
            _ if self.how.antialias || self.how.exclude_outside => self.normalised(b, x)?,
            _ => self.interpolated(b, x)?,
        };
        let Some(crop) = self.axis.crop else { return self.unless_scale_is_one(b, x, y) };
        let (source, last) = (self.source(b)?, self.last(b)?);
        let source = along(b, source, self.axis.axis, b.rank(y))?;
        formula(b, [y, source, last], |[y, at, last]| y.unless(at.lt(0.0) | at.gt(last), crop.fill))
    }

    /// An axis that a run does not scale is copied, so that an infinity does not reach the next channel as `0 * inf`.
    fn unless_scale_is_one(&self, b: &mut Builder, x: Value, y: Value) -> Result<Value> {
        let Some(scale) = self.axis.run_scale else { return Ok(y) };
        let copy = positions(b, &self.axis.len, 0, 1).and_then(|at| take(b, x, at, self.axis.axis, Bounds::Ignore))?;
        let (copy, is_one) = (b.cast(copy, b.dtype(y))?, b.binary_scalar(Binary::Eq, scale, 1)?);
        b.select(is_one, copy, y)
    }

    fn last(&self, b: &mut Builder) -> Result<Value> {
        b.size_scalar(self.float, &(&self.extent - 1))
    }

    /// Whether a coordinate's last bit can decide which element is taken.
    fn needs_every_bit(&self) -> bool {
        matches!(self.how.filter, Filter::Nearest(_)) && self.float == DType::F32
    }

    fn times<'s>(&self, a: Term<'s>, b: Term<'s>) -> Term<'s> {
        if self.needs_every_bit() { ieee::product(a, b) } else { a * b }
    }

    fn over<'s>(&self, a: Term<'s>, b: Term<'s>) -> Term<'s> {
        if self.needs_every_bit() { ieee::quotient(a, b) } else { a / b }
    }

    /// The scale that the model gives, if any, or its inverse.
    fn given(&self, b: &mut Builder, inverse: bool) -> Result<Option<Value>> {
        let Some(scale) = self.axis.run_scale else {
            return Ok(self.axis.scale.map(|scale| b.scalar(self.float, if inverse { scale.recip() } else { scale })));
        };
        let scale = b.cast(scale, self.float)?;
        formula(b, [scale], |[scale]| if inverse { 1.0 / scale } else { scale }).map(Some)
    }

    /// `given` where the scale counts, and else the quotient of two sizes.
    fn ratio(&self, b: &mut Builder, given: Option<Value>, sizes: [&Dim; 2]) -> Result<Value> {
        let [above, below] = sizes.map(|size| b.size_scalar(self.float, size));
        let quotient = formula(b, [above?, below?], |[above, below]| self.over(above, below))?;
        match (given, self.unscaled.as_const()) {
            (Some(given), Some(0)) => Ok(given),
            (Some(given), None) => {
                b.size_scalar(DType::Bool, &self.unscaled).and_then(|it| b.select(it, quotient, given))
            }
            _ => Ok(quotient),
        }
    }

    /// How far apart in the source two results are.
    fn stride(&self, b: &mut Builder) -> Result<Value> {
        let len = &self.axis.len;
        if self.how.coordinates == Coordinates::AlignCorners && self.how.by_inverse {
            return self.ratio(b, None, [&((&self.extent - 1) * (len - 2).step()), &(len - 1).maximum(&1.into())]);
        }
        self.given(b, true).and_then(|given| self.ratio(b, given, [&self.extent, len]))
    }

    /// Each result's coordinate in the source.
    fn source(&self, b: &mut Builder) -> Result<Value> {
        let result = positions(b, &self.axis.len, 0, 1).and_then(|result| b.cast(result, self.float))?;
        let (extent, len) = (b.size_scalar(self.float, &self.extent)?, b.size_scalar(self.float, &self.axis.len)?);
        if let Some(Crop { start, end, .. }) = self.axis.crop {
            return formula(b, [result, extent, len, start, end], |[at, extent, len, start, end]| {
                let (start, end) = (start.cast(self.float), end.cast(self.float));
                let share = (at / (len - 1.0)).when(at.lt(len - 1.0), 1.0).when(len.gt(1.0), 0.5);
                (start * (1.0 - share) + end * share) * (extent - 1.0)
            });
        }
        let stride = self.stride(b)?;
        let scale = self.given(b, false).and_then(|given| self.ratio(b, given, [&self.axis.len, &self.extent]))?;
        formula(b, [result, extent, len, stride, scale], |[at, extent, len, stride, scale]| {
            let scaled = |x| if self.how.by_inverse { self.times(x, stride) } else { self.over(x, scale) };
            match self.how.coordinates {
                Coordinates::AlignCorners if !self.how.by_inverse => {
                    self.over(self.times(at, extent - 1.0), (len - 1.0).max(1.0)).when(extent.gt(1.0), 0.0)
                }
                Coordinates::AlignCorners if self.how.antialias => scaled(at + 0.5) - 0.5,
                Coordinates::AlignCorners | Coordinates::Asymmetric => scaled(at),
                Coordinates::Centres => scaled(at + 0.5),
                Coordinates::HalfPixel => scaled(at + 0.5) - 0.5,
                Coordinates::HalfPixelOrFirst => (scaled(at + 0.5) - 0.5).when(len.gt(1.0), 0.0),
                Coordinates::HalfPixelSymmetric => {
                    let offset = self.times(extent * 0.5, (1.0 - self.over(len, self.times(extent, scale))).abs());
                    offset.when(len.le(self.times(extent, scale)), -offset) + (scaled(at + 0.5) - 0.5)
                }
            }
        })
    }

    /// How many times each element is repeated, if resizing does just that.
    fn repeats(&self, rounding: Rounding) -> Option<i64> {
        let factor = self.axis.len.floor_div(&self.extent).as_const().filter(|&factor| factor > 0)?;
        let regular = match (self.how.coordinates, rounding) {
            // An inverse that was rounded down far enough leaves some multiples short of their element.
            (Coordinates::Asymmetric, Rounding::Floor) if self.how.by_inverse => {
                f64::from(1.0 / factor as f32) * factor as f64 >= 1.0 - f64::from(f32::EPSILON) / 4.0
            }
            (Coordinates::Asymmetric | Coordinates::Centres, Rounding::Floor | Rounding::UpIfShrinking) => true,
            (Coordinates::HalfPixel | Coordinates::HalfPixelOrFirst, Rounding::HalfDown | Rounding::HalfUp) => true,
            _ => false,
        };
        let whole =
            self.axis.scale.is_none_or(|scale| scale == factor as f64) && &self.extent * factor == self.axis.len;
        (regular && whole && self.axis.crop.is_none()).then_some(factor)
    }

    fn nearest(&self, b: &mut Builder, x: Value, rounding: Rounding) -> Result<Value> {
        if let Some(factor) = self.repeats(rounding) {
            return repeat_each(b, x, self.axis.axis, &factor.into());
        }
        let shrinks = self.axis.scale.map_or((&self.extent - &self.axis.len - 1).step(), |s| i64::from(s < 1.0).into());
        let source = self.source(b).and_then(|source| b.cast(source, DType::F32))?;
        let (last, shrinks) = (b.size_scalar(DType::F32, &(&self.extent - 1))?, b.size_scalar(DType::Bool, &shrinks)?);
        let mut index = formula(b, [source, last, shrinks], |[at, last, shrinks]| {
            let (whole, rest) = (at.floor(), at - at.floor());
            let up = match rounding {
                Rounding::Floor => return clamped_index(whole, last),
                Rounding::Ceil => rest.gt(0.0),
                Rounding::UpIfShrinking => rest.gt(0.0) & shrinks,
                Rounding::HalfUp => (rest - 0.5).ge(-TIE),
                Rounding::HalfDown => (rest - 0.5).gt(TIE),
            };
            clamped_index(whole.unless(up, whole + 1.0), last)
        })?;
        if b.is_constant(index) && self.axis.len.as_usize().is_some_and(|len| len <= MAX_TABLE) {
            index = latite_cpu::evaluate_value(b, index).map_or(index, |table| b.constant(table));
        }
        take(b, x, index, self.axis.axis, Bounds::Ignore)
    }

    fn gathered(&self, b: &mut Builder, x: Value, position: Value, last: Value) -> Result<Value> {
        let index = formula(b, [position, last], |[at, last]| clamped_index(at, last))?;
        take(b, x, index, self.axis.axis, Bounds::Ignore)
    }

    /// A sum of two or four gathers, which fuses with its neighbours.
    fn interpolated(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let (x, source, last) = (b.cast(x, self.float)?, self.source(b)?, self.last(b)?);
        let radius = self.how.filter.radius();
        let mut terms = Vec::new();
        for tap in 1 - radius..=radius {
            let position = formula(b, [source], |[at]| at.floor() + tap as f64)?;
            let weight = formula(b, [source, position], |[at, position]| self.how.filter.weight(at - position))?;
            let (neighbour, weight) =
                (self.gathered(b, x, position, last)?, along(b, weight, self.axis.axis, b.rank(x))?);
            terms.push(b.times(neighbour, weight)?);
        }
        terms[1..].iter().try_fold(terms[0], |total, &term| b.plus(total, term))
    }

    /// A reduction over as many neighbours as the filter is wide, with weights that are made to sum to 1.
    fn normalised(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let (radius, axis) = (self.how.filter.radius(), self.axis.axis);
        let corners = i64::from(self.how.coordinates == Coordinates::AlignCorners && self.how.by_inverse);
        let reach = match self.axis.scale {
            _ if !self.how.antialias => radius.into(),
            Some(scale) if corners == 0 => ((radius as f64 / scale).ceil() as i64).into(),
            _ => ((&self.extent - corners) * radius).ceil_div(&(&self.axis.len - corners).maximum(&1.into())),
        };
        let reach = Dim::maximum(&reach, &radius.into());
        let (x, source, last) = (b.cast(x, self.float)?, self.source(b)?, self.last(b)?);
        let (source, tap) = (b.unsqueeze(source, 1)?, positions(b, &(&reach * 2), 1, 2)?);
        let (back, stride) = (b.size_scalar(DType::I64, &(reach - 1))?, self.stride(b)?);
        let position = formula(b, [source, tap, back], |[at, tap, back]| at.floor() + (tap - back).cast(self.float))?;
        let stretch = b.binary_scalar(Binary::Max, stride, 1)?;
        let weights = formula(b, [source, position, stretch, last], |[at, position, stretch, last]| {
            let mut weight =
                self.how.filter.weight(if self.how.antialias { (at - position) / stretch } else { at - position });
            if self.how.exclude_outside {
                weight = weight.when(position.ge(0.0) & position.le(last), 0.0);
            }
            weight / weight.then(|b, weight| sum(b, weight, &[1]))
        })?;
        let weights = b.reshape(weights, &[b.shape(weights), &vec![1.into(); b.rank(x) - axis - 1]].concat())?;
        let neighbours = self.gathered(b, x, position, last)?;
        let total = b.times(neighbours, weights).and_then(|terms| sum(b, terms, &[axis + 1]))?;
        b.squeeze(total, &[axis + 1])
    }
}
