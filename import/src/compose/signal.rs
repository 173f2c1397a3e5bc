//! Fourier transforms. None of them scales its result.

use latite_ir::{Builder, Composite, DType, Dim, Error, Op, PadMode, Result, Type, Value};

use super::index::{pick, positions};
use super::pad::pad;
use super::{along, formula, move_axis, widen};

#[derive(Debug, Clone, Copy)]
pub struct Complex {
    pub re: Value,
    /// Absent for a real signal.
    pub im: Option<Value>,
}

impl Complex {
    fn map(self, b: &mut Builder, change: impl Fn(&mut Builder, Value) -> Result<Value>) -> Result<Self> {
        Ok(Self { re: change(b, self.re)?, im: self.im.map(|im| change(b, im)).transpose()? })
    }
}

impl From<(Value, Value)> for Complex {
    fn from((re, im): (Value, Value)) -> Self {
        Self { re, im: Some(im) }
    }
}

/// The first `bins` bins of the transform of length `len`, to which the signal is cut or padded with zeros.
pub fn dft(b: &mut Builder, x: Complex, axis: usize, len: &Dim, bins: &Dim, inverse: bool) -> Result<(Value, Value)> {
    let (dtype, rank) = (b.dtype(x.re), b.rank(x.re));
    let given = b.extent(x.re, axis)?.minimum(len);
    if !dtype.is_float() || len.range().1 < 1 {
        return Err(Error::operands("dft", format!("{} has no transform of length {len}", b.ty(x.re))));
    }
    let rows = x.map(b, |b, x| {
        let moved = widen(b, x).and_then(|x| move_axis(b, x, axis, rank - 1))?;
        let cut = b.narrow(moved, rank - 1, 0, &given)?;
        let padded = pad(b, cut, &[(rank - 1, 0.into(), len - &given)], PadMode::Constant, None)?;
        b.assume_extent(padded, rank - 1, len)
    })?;
    let ty = Type::new(b.dtype(rows.re), [&b.shape(rows.re)[..rank - 1], &[bins.clone(), 2.into()]].concat());
    let both = b.add(Composite::Fourier { inverse }.op(ty), &Vec::from_iter([rows.re].into_iter().chain(rows.im)))?;
    let mut restore = |part| {
        let moved = pick(b, both, rank, part).and_then(|x| move_axis(b, x, rank - 1, axis))?;
        b.cast(moved, dtype)
    };
    Ok((restore(0)?, restore(1)?))
}

/// The real signal of length `len` whose first bins are `x`.
pub fn inverse_real_dft(b: &mut Builder, x: Complex, axis: usize, len: &Dim) -> Result<Value> {
    let bins = b.extent(x.re, axis)?.minimum(&(len.floor_div(&2.into()) + 1));
    let (bin, count) = (positions(b, &bins, 0, 1)?, b.size_scalar(DType::I64, len)?);
    // Each bin but the first and the middle one also stands for its mirror image.
    let mirrored = formula(b, [bin, count], |[bin, count]| bin.gt(0.0) & (bin * 2.0).lt(count))?;
    let mirrored = along(b, mirrored, axis, b.rank(x.re))?;
    let doubled = x.map(b, |b, x| {
        let x = b.narrow(x, axis, 0, &bins)?;
        formula(b, [x, mirrored], |[x, mirrored]| x.unless(mirrored, x * 2.0))
    })?;
    Ok(dft(b, doubled, axis, len, len, true)?.0)
}

/// `[..., samples]` to `[..., frames, bins]`. A frame is as long as `window`.
pub fn stft(b: &mut Builder, x: Complex, window: Value, hop: usize, onesided: bool) -> Result<(Value, Value)> {
    let (size, axis) = (b.extent(window, 0)?, super::axis_of(-1, b.rank(x.re))?);
    b.guard((b.extent(x.re, axis)? - &size).minimum(&0.into()), format!("the signal must fill a frame of {size}"))?;
    let frames = x.map(b, |b, x| {
        let frames = b.add(Op::Windows { axis, size: size.clone(), step: hop, dilation: 1 }, &[x])?;
        b.times(frames, window)
    })?;
    let bins = if onesided { size.floor_div(&2.into()) + 1 } else { size.clone() };
    dft(b, frames, axis + 1, &size, &bins, false)
}
