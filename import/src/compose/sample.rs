//! Reading images at computed coordinates: grid sampling and RoI alignment.

use latite_ir::{Bounds, Builder, Combine, DType, Dim, Error, Result, Value};

use super::index::{gather, pick, positions, stack};
use super::reduce::{mean, reduce, sum};
use super::resize::{Filter, clamped_index, coordinate_type};
use super::{Term, along, formula, move_axis};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interpolation {
    Nearest,
    Linear,
    Cubic,
}

/// What lies outside an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outside {
    Zeros,
    Border,
    Reflection,
}

/// How an image is read at coordinates that are in pixels.
#[derive(Debug, Clone, Copy)]
pub struct Sampler {
    pub interpolation: Interpolation,
    pub outside: Outside,
    /// Reflects about the outermost pixels' centres, rather than their edges.
    pub align_corners: bool,
}

/// One neighbour along one axis.
#[derive(Clone, Copy)]
struct Tap {
    index: Value,
    weight: Option<Value>,
    inside: Option<Value>,
}

impl Sampler {
    fn folded<'s>(self, at: Term<'s>, last: Term<'s>) -> Term<'s> {
        let margin = if self.align_corners { 0.0 } else { 0.5 };
        match self.outside {
            Outside::Zeros => at,
            Outside::Border => at.clamp(0.0, last),
            Outside::Reflection => {
                let (span, distance) = (last + 2.0 * margin, (at + margin).abs());
                let phase = distance.binary(latite_ir::Binary::Rem, span * 2.0);
                (phase.min(span * 2.0 - phase) - margin).clamp(0.0, last).when(span.gt(0.0), 0.0)
            }
        }
    }

    fn taps(self, b: &mut Builder, at: Value, extent: &Dim) -> Result<Vec<Tap>> {
        let last = b.size_scalar(b.dtype(at), &(extent - 1))?;
        let (filter, offsets) = match self.interpolation {
            Interpolation::Nearest => (None, 0..=0),
            Interpolation::Linear => (Some(Filter::Linear), 0..=1),
            Interpolation::Cubic => (Some(Filter::Cubic(-0.75)), -1..=2),
        };
        // A cubic folds each neighbour, and the others the coordinate itself.
        let cubic = self.interpolation == Interpolation::Cubic;
        let at = if cubic { at } else { formula(b, [at, last], |[at, last]| self.folded(at, last))? };
        let tap = |offset: i32| {
            let position =
                formula(b, [at], |[at]| if filter.is_some() { at.floor() + f64::from(offset) } else { at.round() })?;
            let index = formula(b, [position, last], |[at, last]| {
                clamped_index(if cubic { self.folded(at, last).round() } else { at }, last)
            })?;
            let weight = filter.map(|filter| formula(b, [at, position], |[at, position]| filter.weight(at - position)));
            let inside = (self.outside == Outside::Zeros)
                .then(|| formula(b, [position, last], |[at, last]| at.ge(0.0) & at.le(last)));
            Ok(Tap { index, weight: weight.transpose()?, inside: inside.transpose()? })
        };
        offsets.map(tap).collect()
    }

    /// Each neighbour times its weight. The last axes of `x` are indexed by `leading`, and then by the coordinates;
    /// all of those broadcast, and their shape takes the place of these axes.
    fn terms(self, b: &mut Builder, x: Value, leading: &[Value], coordinates: &[Value]) -> Result<Vec<Value>> {
        let first = super::conv::first_spatial_axis(b, x, leading.len() + coordinates.len())?;
        let mut corners: Vec<Vec<Tap>> = vec![Vec::new()];
        for (axis, &at) in (first + leading.len()..).zip(coordinates) {
            let taps = self.taps(b, at, &b.extent(x, axis)?)?;
            corners = corners.iter().flat_map(|corner| taps.iter().map(|&tap| [corner, &[tap][..]].concat())).collect();
        }
        let term = |corner: Vec<Tap>| {
            let indices: Vec<Value> = leading.iter().copied().chain(corner.iter().map(|tap| tap.index)).collect();
            let pixel = gather(b, x, &indices, first, Bounds::Strict)?;
            let weighted =
                corner.iter().filter_map(|tap| tap.weight).try_fold(pixel, |x, weight| b.times(x, weight))?;
            let zero = b.scalar(b.dtype(x), 0);
            corner.iter().filter_map(|tap| tap.inside).try_fold(weighted, |x, inside| b.select(inside, x, zero))
        };
        corners.into_iter().map(term).collect()
    }

    /// `x` at the coordinates, which have its float type. See [`Sampler::terms`] for the axes.
    pub fn sample(self, b: &mut Builder, x: Value, leading: &[Value], coordinates: &[Value]) -> Result<Value> {
        if coordinates.len() > 3 {
            return Err(Error::operands("sample", format!("{} has more than 3 spatial axes", b.ty(x))));
        }
        let terms = self.terms(b, x, leading, coordinates)?;
        terms[1..].iter().try_fold(terms[0], |total, &term| b.plus(total, term))
    }
}

/// `x[N, C, image...]` at `grid[N, ..., axes]`, which runs from -1 to 1 and names the last axis first.
pub fn grid_sample(
    b: &mut Builder,
    x: Value,
    grid: Value,
    interpolation: Interpolation,
    outside: Outside,
    align_corners: bool,
) -> Result<Value> {
    let (rank, dtype, float) = (b.rank(x), b.dtype(x), coordinate_type(b.dtype(x)));
    // PyTorch rounds each step to the grid's type, which decides the nearest pixel.
    let steps = if interpolation == Interpolation::Nearest && b.dtype(grid).is_float() { b.dtype(grid) } else { float };
    if rank < 3 || b.rank(grid) != rank {
        return Err(Error::operands("grid_sample", format!("{} is no grid for {}", b.ty(grid), b.ty(x))));
    }
    let (grid, batch) = (b.cast(grid, float)?, b.extent(x, 0)?);
    let grid = b.assume_extent(grid, 0, &batch)?;
    let grid = b.assume_extent(grid, rank - 1, &(rank - 2).into())?;
    let mut coordinates = Vec::new();
    for axis in 2..rank {
        let (at, extent) = (pick(b, grid, rank - 1, rank - 1 - axis)?, b.size_scalar(float, &b.extent(x, axis)?)?);
        coordinates.push(formula(b, [at, extent], |[at, extent]| {
            let shifted = (at + 1.0).cast(steps).cast(float);
            let scaled = match align_corners {
                true => shifted * 0.5 * (extent - 1.0),
                false => ((shifted * extent).cast(steps).cast(float) - 1.0) * 0.5,
            };
            scaled.cast(steps).cast(float)
        })?);
    }
    let x = if interpolation == Interpolation::Nearest { x } else { b.cast(x, float)? };
    let (channels_first, image) = (b.transpose(x, 0, 1)?, positions(b, &batch, 0, rank - 1)?);
    let samples =
        Sampler { interpolation, outside, align_corners }.sample(b, channels_first, &[image], &coordinates)?;
    let samples = b.transpose(samples, 0, 1)?;
    b.cast(samples, dtype)
}

/// The grid `[N, spatial..., axes]` of the affine maps `theta[N, axes, axes + 1]`.
pub fn affine_grid(b: &mut Builder, theta: Value, spatial: &[Dim], align_corners: bool) -> Result<Value> {
    let (count, float) = (spatial.len(), coordinate_type(b.dtype(theta)));
    let shape = [&[b.extent(theta, 0)?][..], &vec![1.into(); count], &[count.into(), (count + 1).into()]].concat();
    let maps = b.cast(theta, float).and_then(|theta| b.reshape(theta, &shape))?;
    let mut grid = pick(b, maps, count + 2, count)?;
    for (axis, extent) in spatial.iter().enumerate() {
        let (factor, at) = (pick(b, maps, count + 2, count - 1 - axis)?, positions(b, extent, axis + 1, count + 2)?);
        let extent = b.size_scalar(float, extent)?;
        grid = formula(b, [grid, factor, at, extent], |[grid, factor, at, extent]| {
            let span = if align_corners { (extent - 1.0).max(1.0) } else { extent };
            grid + factor * ((at.cast(float) * 2.0 + 1.0 - extent) / span)
        })?;
    }
    b.cast(grid, b.dtype(theta))
}

#[derive(Debug, Clone, Copy)]
pub struct RoiAlign {
    pub height: usize,
    pub width: usize,
    /// Takes a box to the image's pixels.
    pub scale: f64,
    /// Samples along each side of a bin. 0 means one a pixel, a count that depends on the boxes.
    pub samples: usize,
    /// Puts pixels' centres at halves, and allows boxes smaller than a pixel.
    pub aligned: bool,
    /// Takes the greatest weighted neighbour, as ONNX defines it, rather than the average.
    pub max: bool,
}

/// The samples along one axis, as `[K, bins, samples]`.
struct Samples {
    at: Value,
    /// False for a sample that its box lacks, or that lies over a pixel outside the image.
    counted: Value,
    /// `[K, 1, 1]`.
    per_bin: Value,
}

impl RoiAlign {
    fn samples(&self, b: &mut Builder, boxes: Value, side: usize, bins: usize, extent: &Dim) -> Result<Samples> {
        let float = b.dtype(boxes);
        let [low, high] = [side, side + 2].map(|corner| pick(b, boxes, 1, corner).and_then(|at| along(b, at, 0, 3)));
        let (low, high) = (low?, high?);
        let bin = formula(b, [low, high], |[low, high]| {
            let size = high * self.scale - low * self.scale;
            (if self.aligned { size } else { size.max(1.0) }) / bins as f64
        })?;
        let (per_bin, most) = match self.samples {
            0 => {
                let per_bin = formula(b, [bin], |[bin]| (-(-bin).floor()).max(1.0))?;
                let most = reduce(b, per_bin, Combine::Max, &[0])?;
                let most = formula(b, [most], |[most]| most.max(1.0).cast(DType::I64))?;
                (per_bin, b.item_within(most, 1, None, 2)?)
            }
            samples => (b.full(float, &[b.extent(bin, 0)?, 1.into(), 1.into()], samples as f64)?, samples.into()),
        };
        let (number, sample) = (positions(b, &bins.into(), 1, 3)?, positions(b, &most, 2, 3)?);
        let (number, sample, extent) = (b.cast(number, float)?, b.cast(sample, float)?, b.size_scalar(float, extent)?);
        let at = formula(b, [low, bin, per_bin, number, sample], |[low, bin, per_bin, number, sample]| {
            let start = low * self.scale - if self.aligned { 0.5 } else { 0.0 };
            // Spare samples repeat the last, which leaves a maximum as it is.
            start + number * bin + (sample.min(per_bin - 1.0) + 0.5) * bin / per_bin
        })?;
        let counted = formula(b, [at, extent, sample, per_bin], |[at, extent, sample, per_bin]| {
            let near = at.ge(-1.0) & at.le(extent);
            if self.max { near } else { near & sample.lt(per_bin) }
        })?;
        Ok(Samples { at, counted, per_bin })
    }
}

/// `[K, C, height, width]` from `x[N, C, H, W]`, `boxes[K, 4]` as x1, y1, x2, y2, and each box's image in `batch[K]`.
pub fn roi_align(b: &mut Builder, x: Value, boxes: Value, batch: Value, how: &RoiAlign) -> Result<Value> {
    let (float, [_, _, height, width]) = (coordinate_type(b.dtype(x)), &b.shape(x).to_vec()[..]) else {
        return Err(Error::operands("roi_align", format!("{} is not a batch of images", b.ty(x))));
    };
    let boxes = b.cast(boxes, float)?;
    let (rows, columns) = (how.samples(b, boxes, 1, how.height, height)?, how.samples(b, boxes, 0, how.width, width)?);
    // The axes are box, row, column, sample's row and sample's column.
    let mut lay = |x: Value, gaps: [usize; 2]| gaps.into_iter().try_fold(x, |x, gap| b.unsqueeze(x, gap));
    let (row, row_counted) = (lay(rows.at, [2, 4])?, lay(rows.counted, [2, 4])?);
    let (column, column_counted) = (lay(columns.at, [1, 3])?, lay(columns.counted, [1, 3])?);
    let image = b.cast(batch, DType::I64).and_then(|batch| along(b, batch, 0, 5))?;
    let pixels = b.cast(x, float).and_then(|x| b.transpose(x, 0, 1))?;
    let sampler = Sampler { interpolation: Interpolation::Linear, outside: Outside::Border, align_corners: false };
    let samples = match how.max {
        true => {
            let terms = sampler.terms(b, pixels, &[image], &[row, column])?;
            stack(b, &terms, 6).and_then(|terms| reduce(b, terms, Combine::Max, &[6]))?
        }
        false => sampler.sample(b, pixels, &[image], &[row, column]).and_then(|samples| b.unsqueeze(samples, 6))?,
    };
    let samples = b.squeeze(samples, &[6])?;
    let samples = formula(b, [samples, row_counted, column_counted], |[x, row, column]| x.when(row & column, 0.0))?;
    let bins = match (how.max, how.samples) {
        (true, _) => reduce(b, samples, Combine::Max, &[4, 5])?,
        (false, 0) => {
            let count = b.times(rows.per_bin, columns.per_bin).and_then(|count| along(b, count, 0, 5))?;
            sum(b, samples, &[4, 5]).and_then(|total| b.divide(total, count))?
        }
        (false, _) => mean(b, samples, &[4, 5])?,
    };
    let bins = b.squeeze(bins, &[4, 5]).and_then(|bins| move_axis(b, bins, 0, 1))?;
    b.cast(bins, b.dtype(x))
}
