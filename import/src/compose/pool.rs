//! Pooling over the last axes: windows, and then one reduction.

use latite_ir::{Binary, Bounds, Builder, Combine, DType, Dim, Error, Result, Scalar, Value};

use super::conv::{Sliding, first_spatial_axis, flat_positions, windows};
use super::index::{positions, put_along, take};
use super::reduce::{mean, reduce, sum, vector_norm};
use super::{along, formula, widen};

#[derive(Debug, Clone)]
pub struct Pool {
    pub sizes: Vec<usize>,
    pub axes: Vec<Sliding>,
    /// Adds a last window that runs over the end, unless it would start in the padding.
    pub ceil_mode: bool,
}

/// What an average divides by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Divisor {
    /// Counts the padding, but not what ceil mode adds beyond it.
    WithPadding,
    WithoutPadding,
    Fixed(i64),
}

impl Pool {
    /// The axes, with the padding at the end that makes the right count of windows.
    fn covering(&self, b: &Builder, x: Value) -> Result<Vec<Sliding>> {
        let extents = &b.shape(x)[first_spatial_axis(b, x, self.axes.len())?..];
        let cover = |(axis, (&size, extent)): (&Sliding, (&usize, &Dim))| {
            // A window that ends within `span - 1` of the data's end starts within the data.
            let after = (&axis.after + Dim::from(axis.stride) - 1).minimum(&(axis.span(&size.into()) - 1));
            let unused = (extent + &axis.before + &after - axis.span(&size.into())).modulo(&axis.stride.into());
            let after = unused.as_const().map_or(after.clone(), |unused| (after - unused).maximum(&0.into()));
            Sliding { after, ..axis.clone() }
        };
        let axes = self.axes.iter().zip(self.sizes.iter().zip(extents));
        Ok(if self.ceil_mode { axes.map(cover).collect() } else { self.axes.clone() })
    }

    fn windows(&self, b: &mut Builder, x: Value, fill: impl Into<Scalar>) -> Result<Value> {
        let (axes, fill) = (self.covering(b, x)?, b.scalar(b.dtype(x), fill));
        windows(b, x, &self.sizes, &axes, fill)
    }

    /// How many elements each window averages, to broadcast against the result.
    fn counts(&self, b: &mut Builder, x: Value, with_padding: bool) -> Result<Value> {
        let (first, rank) = (first_spatial_axis(b, x, self.axes.len())?, self.axes.len());
        let mut whole = 1.0;
        let mut ragged = Vec::new();
        for (at, mut axis) in self.covering(b, x)?.into_iter().enumerate() {
            let mut counted = b.extent(x, first + at)?;
            if with_padding {
                let padding = self.axes[at].after.minimum(&axis.after);
                counted = counted + &axis.before + &padding;
                axis = Sliding { before: 0.into(), after: axis.after - padding, ..axis };
            }
            if axis.before.is(0) && axis.after.is(0) {
                whole *= self.sizes[at] as f64;
                continue;
            }
            let (ones, zero) = (b.full(b.dtype(x), &[counted], 1)?, b.scalar(b.dtype(x), 0));
            let seen = windows(b, ones, &self.sizes[at..=at], &[axis], zero)?;
            let count = sum(b, seen, &[1])?;
            ragged.push(along(b, count, at, rank)?);
        }
        let whole = b.scalar(b.dtype(x), whole);
        ragged.into_iter().try_fold(whole, |product, count| b.times(product, count))
    }
}

fn least(dtype: DType) -> Scalar {
    dtype.int_range().map_or(f64::NEG_INFINITY.into(), |(least, _)| least.into())
}

fn last_axes(b: &Builder, x: Value, count: usize) -> Result<Vec<usize>> {
    Ok((first_spatial_axis(b, x, count)?..b.rank(x)).collect())
}

fn combine_last(b: &mut Builder, windows: Value, combine: Combine, count: usize) -> Result<Value> {
    let axes = last_axes(b, windows, count)?;
    let combined = reduce(b, windows, combine, &axes)?;
    b.squeeze(combined, &axes)
}

/// The least of `places` at which a window has its maximum.
fn place_of_max(b: &mut Builder, windows: Value, places: Value, count: usize) -> Result<Value> {
    let most = last_axes(b, windows, count).and_then(|axes| reduce(b, windows, Combine::Max, &axes))?;
    let wins = formula(b, [windows, most], |[x, most]| x.eq(most) | x.is_nan())?;
    let never = b.scalar(DType::I64, i32::MAX);
    let candidates = b.select(wins, places, never)?;
    combine_last(b, candidates, Combine::Min, count)
}

fn plane_positions(b: &mut Builder, x: Value, count: usize) -> Result<Value> {
    let plane = b.shape(x)[first_spatial_axis(b, x, count)?..].to_vec();
    flat_positions(b, &plane)
}

pub fn max_pool(b: &mut Builder, x: Value, pool: &Pool) -> Result<Value> {
    let windows = pool.windows(b, x, least(b.dtype(x)))?;
    combine_last(b, windows, Combine::Max, pool.axes.len())
}

/// Where each window's first maximum is, as a row-major position within the pooled axes.
pub fn max_pool_indices(b: &mut Builder, x: Value, pool: &Pool) -> Result<Value> {
    let places = plane_positions(b, x, pool.axes.len())?;
    let (windows, places) = (pool.windows(b, x, least(b.dtype(x)))?, pool.windows(b, places, i32::MAX)?);
    place_of_max(b, windows, places, pool.axes.len())
}

pub fn average_pool(b: &mut Builder, x: Value, pool: &Pool, divisor: Divisor) -> Result<Value> {
    let wide = widen(b, x)?;
    let windows = pool.windows(b, wide, 0)?;
    let total = combine_last(b, windows, Combine::Sum, pool.axes.len())?;
    let count = match divisor {
        Divisor::Fixed(count) => b.scalar(b.dtype(wide), count),
        _ => pool.counts(b, wide, divisor == Divisor::WithPadding)?,
    };
    let average = b.divide(total, count)?;
    b.cast(average, b.dtype(x))
}

/// The p-norm of each window.
pub fn lp_pool(b: &mut Builder, x: Value, pool: &Pool, p: f64) -> Result<Value> {
    let windows = pool.windows(b, x, 0)?;
    let axes = last_axes(b, windows, pool.axes.len())?;
    let norms = vector_norm(b, windows, &axes, p)?;
    b.squeeze(norms, &axes)
}

/// One axis divided into `count` bins of nearly equal size, which may overlap.
struct Bins {
    /// `[count, widest]`: each bin's positions, with the last repeated in a narrower bin.
    members: Value,
    /// `[count, widest]`: false at the repeats.
    real: Value,
    /// `[count, 1]`.
    widths: Value,
}

impl Bins {
    /// `None` if the bins are equal and do not overlap.
    fn new(b: &mut Builder, extent: &Dim, count: &Dim) -> Result<Option<Self>> {
        if extent.modulo(count).is(0) {
            return Ok(None);
        }
        let widest = (extent + count - 2).floor_div(count) + 1;
        let (bin, offset) = (positions(b, count, 0, 2)?, positions(b, &widest, 1, 2)?);
        let (extent, count) = (b.size_scalar(DType::I64, extent)?, b.size_scalar(DType::I64, count)?);
        let start = formula(b, [bin, extent, count], |[bin, extent, count]| bin * extent / count)?;
        let last = formula(b, [bin, extent, count], |[bin, extent, count]| ((bin + 1.0) * extent - 1.0) / count)?;
        let reach = b.plus(start, offset)?;
        let (members, real) = (b.binary(Binary::Min, reach, last)?, b.binary(Binary::Le, reach, last)?);
        Ok(Some(Self { members, real, widths: formula(b, [start, last], |[start, last]| last - start + 1.0)? }))
    }
}

/// Splits `axis` into `count` bins and their members.
fn binned(b: &mut Builder, x: Value, axis: usize, count: &Dim) -> Result<(Value, Option<Bins>)> {
    let mut shape = b.shape(x).to_vec();
    match Bins::new(b, &shape[axis], count)? {
        Some(bins) => Ok((take(b, x, bins.members, axis, Bounds::Ignore)?, Some(bins))),
        None => {
            shape.splice(axis..=axis, [count.clone(), shape[axis].floor_div(count)]);
            Ok((b.reshape(x, &shape)?, None))
        }
    }
}

/// Like [`windows`], with bins.
fn adaptive_windows(b: &mut Builder, mut x: Value, counts: &[Dim]) -> Result<Value> {
    let first = first_spatial_axis(b, x, counts.len())?;
    for (at, count) in counts.iter().enumerate() {
        x = binned(b, x, first + 2 * at, count)?.0;
    }
    let (bins, members) = ((first..b.rank(x)).step_by(2), (first + 1..b.rank(x)).step_by(2));
    b.permute(x, &(0..first).chain(bins).chain(members).collect::<Vec<_>>())
}

pub fn adaptive_average_pool(b: &mut Builder, x: Value, counts: &[Dim]) -> Result<Value> {
    let axes = last_axes(b, x, counts.len())?;
    if counts.iter().all(|count| count.is(1)) {
        return mean(b, x, &axes);
    }
    let mut y = widen(b, x)?;
    for (&axis, count) in axes.iter().zip(counts) {
        if b.extent(y, axis)? == *count {
            continue;
        }
        let averages = match binned(b, y, axis, count)? {
            (members, None) => mean(b, members, &[axis + 1])?,
            (members, Some(bins)) => {
                let trailing = vec![Dim::from(1); b.rank(members) - axis - 2];
                let real = b.reshape(bins.real, &[b.shape(bins.real), &trailing].concat())?;
                let widths = along(b, bins.widths, axis, b.rank(members))?;
                formula(b, [members, real, widths], |[x, real, widths]| {
                    x.when(real, 0.0).then(|b, x| sum(b, x, &[axis + 1])) / widths.cast(x.dtype())
                })?
            }
        };
        y = b.squeeze(averages, &[axis + 1])?;
    }
    b.cast(y, b.dtype(x))
}

pub fn adaptive_max_pool(b: &mut Builder, x: Value, counts: &[Dim]) -> Result<Value> {
    let windows = adaptive_windows(b, x, counts)?;
    combine_last(b, windows, Combine::Max, counts.len())
}

/// As [`max_pool_indices`].
pub fn adaptive_max_pool_indices(b: &mut Builder, x: Value, counts: &[Dim]) -> Result<Value> {
    let places = plane_positions(b, x, counts.len())?;
    let (windows, places) = (adaptive_windows(b, x, counts)?, adaptive_windows(b, places, counts)?);
    place_of_max(b, windows, places, counts.len())
}

/// Zeros, but for each element of `x` at its position within the last axes, which take the extents `plane`.
pub fn max_unpool(b: &mut Builder, x: Value, indices: Value, plane: &[Dim]) -> Result<Value> {
    let first = first_spatial_axis(b, x, plane.len())?;
    if b.rank(indices) != b.rank(x) {
        return Err(Error::operands("max_unpool", format!("{} and its indices {} differ", b.ty(x), b.ty(indices))));
    }
    let (outer, pooled) = b.shape(x).split_at(first);
    let (outer, flat) = (outer.to_vec(), [outer, &[pooled.iter().product()]].concat());
    let (x, indices) = (b.reshape(x, &flat)?, b.reshape(indices, &flat)?);
    let zeros = b.full(b.dtype(x), &[&outer[..], &[plane.iter().product()]].concat(), 0)?;
    let filled = put_along(b, zeros, indices, x, first, Bounds::Strict, None)?;
    b.reshape(filled, &[&outer, plane].concat())
}
