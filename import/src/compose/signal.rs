//! Fourier transforms, as products with matrices of roots of unity. None of them scales its result.

use std::f64::consts::TAU;

use latite_ir::{Binary, Bounds, Builder, DType, Dim, Error, Op, PadMode, Result, Tensor, Unary, Value};

use super::index::{positions, take};
use super::pad::pad;
use super::{along, formula, move_axis, widen};

/// A longer transform is split in two, if its length has a factor.
const LONGEST_DIRECT: usize = 2048;
/// The longest transform whose roots are tabulated in f64.
const LONGEST_TABLE: usize = 1 << 22;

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

    /// The product with `(re, im)`, where `times` multiplies real tensors.
    fn product(
        self,
        b: &mut Builder,
        (re, im): (Value, Value),
        times: fn(&mut Builder, Value, Value) -> Result<Value>,
    ) -> Result<(Value, Value)> {
        let straight = (times(b, self.re, re)?, times(b, self.re, im)?);
        let Some(own_im) = self.im else { return Ok(straight) };
        let crossed = (times(b, own_im, im)?, times(b, own_im, re)?);
        Ok((b.minus(straight.0, crossed.0)?, b.plus(straight.1, crossed.1)?))
    }
}

impl From<(Value, Value)> for Complex {
    fn from((re, im): (Value, Value)) -> Self {
        Self { re, im: Some(im) }
    }
}

/// `exp(-2 pi i * row * column / len)`, or its conjugate for an inverse transform. Quarter turns are exact, so that
/// the first and the middle bin of a real signal are real.
fn roots(
    b: &mut Builder,
    dtype: DType,
    [rows, columns]: [&Dim; 2],
    len: &Dim,
    inverse: bool,
) -> Result<(Value, Value)> {
    let (row, column) = (positions(b, rows, 0, 2)?, positions(b, columns, 1, 2)?);
    let count = b.size_scalar(DType::I64, len)?;
    let power = formula(b, [row, column, count], |[row, column, count]| (row * column).binary(Binary::Mod, count))?;
    let turn = if inverse { TAU } else { -TAU };
    let Some(len) = len.as_usize().filter(|&len| len <= LONGEST_TABLE) else {
        let angle = formula(b, [power, count], |[power, count]| {
            power.unless((power * 2.0).gt(count), power - count).cast(dtype) / count.cast(dtype) * turn
        })?;
        let quarter = formula(b, [power, count], |[power, count]| (power * 4.0).binary(Binary::Mod, count).eq(0.0))?;
        let [re, im] = [Unary::Cos, Unary::Sin].map(|part| {
            b.unary(part, angle).and_then(|x| formula(b, [x, quarter], |[x, quarter]| x.unless(quarter, x.round())))
        });
        return Ok((re?, im?));
    };
    let mut table = |part: fn(f64) -> f64| {
        let root = |k: usize| match part(turn * k as f64 / len as f64) {
            value if (4 * k).is_multiple_of(len) => value.round(),
            value => value,
        };
        let table = b.constant(Tensor::from_values(dtype, [len], (0..len).map(root))?);
        take(b, table, power, 0, Bounds::Ignore)
    };
    Ok((table(f64::cos)?, table(f64::sin)?))
}

/// The first `bins` bins along the last axis of a tensor of rank 2 or more.
fn transform(b: &mut Builder, x: Complex, len: &Dim, bins: &Dim, inverse: bool) -> Result<(Value, Value)> {
    let (dtype, last) = (b.dtype(x.re), b.rank(x.re) - 1);
    let given = b.extent(x.re, last)?.minimum(len);
    let x = x.map(b, |b, x| b.narrow(x, last, 0, &given))?;
    let long = len.as_usize().filter(|&len| len > LONGEST_DIRECT && len <= LONGEST_TABLE);
    let Some(factor) = long.and_then(|len| (2..=len.isqrt()).rfind(|&factor| len.is_multiple_of(factor))) else {
        let matrix = roots(b, dtype, [&given, bins], len, inverse)?;
        return x.product(b, matrix, Builder::matmul);
    };
    // Cooley and Tukey: transform the columns of the signal laid out as a matrix, turn them, and transform the rows.
    let (rows, columns) = (Dim::from(factor), len.floor_div(&factor.into()));
    let outer = b.shape(x.re)[..last].to_vec();
    let x = x.map(b, |b, x| {
        let padded = pad(b, x, &[(last, 0.into(), len - &given)], PadMode::Constant, None)?;
        let matrix = b.reshape(padded, &[&outer[..], &[rows.clone(), columns.clone()]].concat())?;
        b.transpose(matrix, last, last + 1)
    })?;
    let (x, turns) = (transform(b, x, &rows, &rows, inverse)?, roots(b, dtype, [&columns, &rows], len, inverse)?);
    let x = Complex::from(Complex::from(x).product(b, turns, Builder::times)?);
    let x = x.map(b, |b, x| b.transpose(x, last, last + 1))?;
    let (re, im) = transform(b, x, &columns, &columns, inverse)?;
    let mut unfold = |x: Value| {
        let ordered = b.transpose(x, last, last + 1)?;
        let flat = b.reshape(ordered, &[&outer[..], std::slice::from_ref(len)].concat())?;
        b.narrow(flat, last, 0, bins)
    };
    Ok((unfold(re)?, unfold(im)?))
}

/// The first `bins` bins of the transform of length `len`, to which the signal is cut or padded with zeros.
pub fn dft(b: &mut Builder, x: Complex, axis: usize, len: &Dim, bins: &Dim, inverse: bool) -> Result<(Value, Value)> {
    let (dtype, rank) = (b.dtype(x.re), b.rank(x.re));
    b.extent(x.re, axis)?;
    if !dtype.is_float() || len.range().1 < 1 {
        return Err(Error::operands("dft", format!("{} has no transform of length {len}", b.ty(x.re))));
    }
    let rows = x.map(b, |b, x| {
        let moved = widen(b, x).and_then(|x| move_axis(b, x, axis, rank - 1))?;
        b.unsqueeze(moved, 0)
    })?;
    let (re, im) = transform(b, rows, len, bins, inverse)?;
    let mut restore = |x: Value| {
        let moved = b.squeeze(x, &[0]).and_then(|x| move_axis(b, x, rank - 1, axis))?;
        b.cast(moved, dtype)
    };
    Ok((restore(re)?, restore(im)?))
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
