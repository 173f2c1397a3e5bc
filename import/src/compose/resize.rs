//! Resizing, one axis at a time: each result is a weighted sum of a few gathered neighbours.
//!
//! Coordinates are computed as the source framework computes them, in f32, so that they round the same way.

use latite_ir::{Binary, Bounds, Builder, DType, Dim, Result, Value};

use super::index::{positions, repeat_each, take};
use super::quant::round_to;
use super::reduce::sum;
use super::{Term, along, formula};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Floor,
    Ceil,
    HalfDown,
    HalfUp,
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
        Self { axis, len, scale: scale.filter(|&scale| scale > 0.0), crop: None }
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
    let mut y = x;
    // The last axis first, as the frameworks do it.
    for axis in axes.iter().rev() {
        let extent = b.extent(y, axis.axis)?;
        let unscaled = axis.scale.is_none_or(|scale| scale == 1.0 || how.by_inverse && how.filter.radius() == 1);
        if extent != axis.len || !unscaled || axis.crop.is_some() {
            y = Step { how, axis, extent, float: coordinate_type(dtype) }.apply(b, y)?;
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
    float: DType,
}

impl Step<'_> {
    fn apply(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let y = match self.how.filter {
            Filter::Nearest(rounding) => self.nearest(b, x, rounding)?,
            _ if self.how.antialias || self.how.exclude_outside => self.normalised(b, x)?,
            _ => self.interpolated(b, x)?,
        };
        let Some(crop) = self.axis.crop else { return Ok(y) };
        let (source, last) = (self.source(b)?, self.last(b)?);
        let source = along(b, source, self.axis.axis, b.rank(y))?;
        formula(b, [y, source, last], |[y, at, last]| y.unless(at.lt(0.0) | at.gt(last), crop.fill))
    }

    fn last(&self, b: &mut Builder) -> Result<Value> {
        b.size_scalar(self.float, &(&self.extent - 1))
    }

    /// Result over source, as a fraction, unless it is a float that is no simple one.
    fn ratio(&self) -> Option<(Dim, Dim)> {
        let Some(scale) = self.axis.scale else { return Some((self.axis.len.clone(), self.extent.clone())) };
        let by = (0..8).map(|power| f64::from(1 << power)).find(|by| (scale * by).fract() == 0.0)?;
        (scale < 65536.0).then(|| (((scale * by) as i64).into(), (by as i64).into()))
    }

    /// How far apart in the source two results are.
    fn stride(&self, b: &mut Builder) -> Result<Value> {
        let (source, results) = match self.axis.scale {
            _ if self.how.coordinates == Coordinates::AlignCorners && self.how.by_inverse => {
                ((&self.extent - 1) * (&self.axis.len - 2).step(), (&self.axis.len - 1).maximum(&1.into()))
            }
            Some(scale) => return Ok(b.scalar(self.float, 1.0 / scale)),
            None => (self.extent.clone(), self.axis.len.clone()),
        };
        let (source, results) = (b.size_scalar(self.float, &source)?, b.size_scalar(self.float, &results)?);
        b.divide(source, results)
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
        let scale = self.axis.scale.map_or(Ok(None), |scale| Ok(Some(b.scalar(self.float, scale))))?;
        let scale = scale.map_or_else(|| b.divide(len, extent), Ok)?;
        formula(b, [result, extent, len, stride, scale], |[at, extent, len, stride, scale]| {
            let scaled = |x| if self.how.by_inverse { stride * x } else { x / scale };
            match self.how.coordinates {
                Coordinates::AlignCorners if !self.how.by_inverse => at * (extent - 1.0) / (len - 1.0).max(1.0),
                Coordinates::AlignCorners if self.how.antialias => scaled(at + 0.5) - 0.5,
                Coordinates::AlignCorners | Coordinates::Asymmetric => scaled(at),
                Coordinates::Centres => scaled(at + 0.5),
                Coordinates::HalfPixel => scaled(at + 0.5) - 0.5,
                Coordinates::HalfPixelOrFirst => (scaled(at + 0.5) - 0.5).when(len.gt(1.0), 0.0),
                Coordinates::HalfPixelSymmetric => (extent - scaled(len)) * 0.5 + scaled(at + 0.5) - 0.5,
            }
        })
    }

    /// `(a, c, d)`, where result `i` lies at exactly `(a * i + c) / d`.
    fn exact_source(&self) -> Option<(Dim, Dim, Dim)> {
        let (up, down) = self.ratio().filter(|_| self.axis.crop.is_none())?;
        let (len, half_pixel) = (&self.axis.len, &down - &up);
        let offset = match self.how.coordinates {
            Coordinates::AlignCorners => return Some((&self.extent - 1, 0.into(), (len - 1).maximum(&1.into()))),
            Coordinates::Asymmetric => 0.into(),
            Coordinates::Centres => down.clone(),
            Coordinates::HalfPixel => half_pixel,
            Coordinates::HalfPixelOrFirst => half_pixel * (len - 2).step(),
            Coordinates::HalfPixelSymmetric => half_pixel + &self.extent * &up - len * &down,
        };
        Some((down * 2, offset, up * 2))
    }

    fn nearest(&self, b: &mut Builder, x: Value, rounding: Rounding) -> Result<Value> {
        let repeats = matches!(
            (self.how.coordinates, rounding),
            (Coordinates::Asymmetric | Coordinates::Centres, Rounding::Floor)
                | (Coordinates::HalfPixel | Coordinates::HalfPixelOrFirst, Rounding::HalfDown | Rounding::HalfUp)
        );
        let factor = self.axis.len.floor_div(&self.extent);
        let whole = factor.as_const().is_some_and(|factor| self.axis.scale.is_none_or(|scale| scale == factor as f64));
        if repeats && whole && &factor * &self.extent == self.axis.len && self.axis.crop.is_none() {
            return repeat_each(b, x, self.axis.axis, &factor);
        }
        // Fixed sizes fold on the CPU. A GPU's division is not exact, so there integers decide which pixel is nearest.
        let dynamic = self.extent.as_const().is_none() || self.axis.len.as_const().is_none();
        let (position, last) = match self.exact_source().filter(|_| dynamic) {
            Some((a, c, d)) => {
                let (a, c, d) = match rounding {
                    Rounding::Floor => (a, c, d),
                    Rounding::Ceil => (a, c + &d - 1, d),
                    Rounding::HalfUp => (a * 2, c * 2 + &d, d * 2),
                    Rounding::HalfDown => (a * 2, c * 2 + &d - 1, d * 2),
                };
                let [a, c, d, last] = [a, c, d, &self.extent - 1].map(|size| b.size_scalar(DType::I64, &size));
                let result = positions(b, &self.axis.len, 0, 1)?;
                (formula(b, [result, a?, c?, d?], |[at, a, c, d]| (at * a + c) / d)?, last?)
            }
            None => {
                let source = self.source(b)?;
                let position = formula(b, [source], |[at]| match rounding {
                    Rounding::Floor => at.floor(),
                    Rounding::Ceil => -(-at).floor(),
                    Rounding::HalfUp => (at + 0.5).floor(),
                    Rounding::HalfDown => -(0.5 - at).floor(),
                })?;
                (position, self.last(b)?)
            }
        };
        self.gathered(b, x, position, last)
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
