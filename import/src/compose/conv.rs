//! Convolutions, and the patches that they read.

use latite_ir::{Bounds, Builder, Combine, ConvAxis, DType, Dim, Error, Op, PadMode, Result, Value};

use super::{along, index, pad, with_rank};

/// How a window moves along one axis.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sliding {
    pub stride: usize,
    pub dilation: usize,
    pub before: Dim,
    pub after: Dim,
}

impl Sliding {
    pub fn symmetric(stride: usize, dilation: usize, pad: usize) -> Self {
        Self { stride, dilation, before: pad.into(), after: pad.into() }
    }

    /// Pads so that there is a window for every `stride` elements. An odd one goes last, unless `extra_first`.
    pub fn same(extent: &Dim, size: &Dim, stride: usize, dilation: usize, extra_first: bool) -> Self {
        let unpadded = Self::symmetric(stride, dilation, 0);
        let last_start = (extent - 1).floor_div(&stride.into()) * Dim::from(stride);
        unpadded.padded(&(last_start + unpadded.span(size) - extent).maximum(&0.into()), extra_first)
    }

    /// Shares `total` between the two ends.
    pub fn padded(&self, total: &Dim, extra_first: bool) -> Self {
        let less = total.floor_div(&2.into());
        let (before, after) = if extra_first { (total - &less, less) } else { (less.clone(), total - &less) };
        Self { before, after, ..*self }
    }

    /// How many elements a window of `size` reaches over.
    pub fn span(&self, size: &Dim) -> Dim {
        (size - 1) * Dim::from(self.dilation) + 1
    }
}

/// The first of the last `count` axes.
pub fn first_spatial_axis(b: &Builder, x: Value, count: usize) -> Result<usize> {
    let too_few = || Error::operands("window", format!("{} does not have {count} spatial axes", b.ty(x)));
    b.rank(x).checked_sub(count).ok_or_else(too_few)
}

/// `x[N, C, ...]` or `x[C, ...]` with `weight[O, C / groups, ...]`.
pub fn conv(
    b: &mut Builder,
    x: Value,
    weight: Value,
    bias: Option<Value>,
    axes: &[Sliding],
    groups: usize,
) -> Result<Value> {
    let axis = |Sliding { stride, dilation, before, after }| ConvAxis { stride, dilation, spread: 1, before, after };
    convolve(b, x, weight, bias, axes.iter().cloned().map(axis).collect(), groups)
}

/// The gradient of [`conv`], with `weight[C, O / groups, ...]`. Padding crops the result.
pub fn conv_transpose(
    b: &mut Builder,
    x: Value,
    weight: Value,
    bias: Option<Value>,
    axes: &[Sliding],
    output_padding: &[usize],
    groups: usize,
) -> Result<Value> {
    let shape = b.shape(weight).to_vec();
    let (inputs, outputs, sizes) = match &shape[..] {
        [inputs, outputs, sizes @ ..] if sizes.len() == axes.len() && groups > 0 => (inputs, outputs, sizes),
        _ => return Err(Error::operands("conv", format!("{} is no weight for {} axes", b.ty(weight), axes.len()))),
    };
    let inputs = inputs.floor_div(&groups.into());
    let grouped = b.reshape(weight, &[&[groups.into(), inputs.clone(), outputs.clone()], sizes].concat())?;
    let swapped = b.transpose(grouped, 1, 2)?;
    let merged = b.reshape(swapped, &[&[outputs * Dim::from(groups), inputs], sizes].concat())?;
    let flipped = (2..shape.len()).try_fold(merged, |weight, axis| b.flip(weight, axis))?;
    let axis = |(at, (axis, size)): (usize, (&Sliding, &Dim))| ConvAxis {
        stride: 1,
        dilation: axis.dilation,
        spread: axis.stride,
        before: axis.span(size) - 1 - &axis.before,
        after: axis.span(size) - 1 - &axis.after + Dim::from(output_padding.get(at).copied().unwrap_or(0)),
    };
    convolve(b, x, flipped, bias, axes.iter().zip(sizes).enumerate().map(axis).collect(), groups)
}

fn convolve(
    b: &mut Builder,
    x: Value,
    weight: Value,
    bias: Option<Value>,
    axes: Vec<ConvAxis>,
    groups: usize,
) -> Result<Value> {
    let rank = axes.len() + 2;
    let batched = if b.rank(x) + 1 == rank { b.unsqueeze(x, 0)? } else { x };
    let channels = b.extent(weight, 1)? * Dim::from(groups);
    let batched = b.assume_extent(batched, 1, &channels)?;
    let mut y = b.add(Op::Conv { axes, groups }, &[batched, weight])?;
    require_extents(b, y)?;
    if let Some(bias) = bias {
        let bias = along(b, bias, 1, rank)?;
        y = b.plus(y, bias)?;
    }
    if b.rank(x) < rank { b.squeeze(y, &[0]) } else { Ok(y) }
}

/// Guards against an input so small that a count of windows is negative.
fn require_extents(b: &mut Builder, windows: Value) -> Result<()> {
    let shape = b.shape(windows).to_vec();
    shape.iter().try_for_each(|count| b.guard(count.minimum(&0.into()), "the input must be as large as the window"))
}

/// Pads the last axes with `fill`, and then makes each into a count of windows. Their elements lie along new last axes.
pub fn windows(b: &mut Builder, x: Value, sizes: &[usize], axes: &[Sliding], fill: Value) -> Result<Value> {
    let first = first_spatial_axis(b, x, axes.len())?;
    if sizes.len() != axes.len() || sizes.contains(&0) {
        return Err(Error::operands("window", format!("{sizes:?} is no window over {} axes", axes.len())));
    }
    let counts: Vec<_> = (first..).zip(axes).map(|(at, axis)| (at, axis.before.clone(), axis.after.clone())).collect();
    let mut x = pad::pad(b, x, &counts, PadMode::Constant, Some(fill))?;
    for (axis, (&size, sliding)) in (first..).zip(sizes.iter().zip(axes)) {
        x = b.add(Op::Windows { axis, size: size.into(), step: sliding.stride, dilation: sliding.dilation }, &[x])?;
    }
    require_extents(b, x)?;
    Ok(x)
}

/// The row-major i64 position of each element of a tensor of this shape.
pub fn flat_positions(b: &mut Builder, shape: &[Dim]) -> Result<Value> {
    let iota = b.add(Op::Iota(shape.iter().product()), &[])?;
    b.reshape(iota, shape)
}

/// `[..., C, image...]` to `[..., C * window, windows]`.
pub fn im2col(b: &mut Builder, x: Value, sizes: &[usize], axes: &[Sliding]) -> Result<Value> {
    let zero = b.scalar(b.dtype(x), 0);
    patches(b, x, sizes, axes, zero)
}

fn patches(b: &mut Builder, x: Value, sizes: &[usize], axes: &[Sliding], fill: Value) -> Result<Value> {
    let (channel, rank) = (first_spatial_axis(b, x, axes.len() + 1)?, b.rank(x));
    let windows = windows(b, x, sizes, axes, fill)?;
    let order: Vec<usize> = (0..=channel).chain(rank..b.rank(windows)).chain(channel + 1..rank).collect();
    let moved = b.permute(windows, &order)?;
    let (outer, counts) = b.shape(moved).split_at(rank);
    let shape = [&outer[..channel], &[outer[channel..].iter().product(), counts.iter().product()]].concat();
    b.reshape(moved, &shape)
}

/// Undoes [`im2col`], adding where windows overlap.
pub fn col2im(b: &mut Builder, x: Value, image: &[Dim], sizes: &[usize], axes: &[Sliding]) -> Result<Value> {
    let channel = first_spatial_axis(b, x, 2)?;
    let area: Dim = image.iter().product();
    let (positions, outside) = (flat_positions(b, image)?, b.size_scalar(DType::I64, &area)?);
    let positions = with_rank(b, positions, image.len() + 1)?;
    let targets = patches(b, positions, sizes, axes, outside)?;
    let mut outer = b.shape(x)[..=channel].to_vec();
    outer[channel] = outer[channel].floor_div(&b.extent(targets, 0)?);
    let updates = b.reshape(x, &[&outer, b.shape(targets)].concat())?;
    let zeros = b.full(b.dtype(x), &[&outer[..], &[area]].concat(), 0)?;
    let sums = index::put(b, zeros, &[targets], updates, channel + 1, Bounds::Ignore, Some(Combine::Sum))?;
    b.reshape(sums, &[&outer, image].concat())
}
