//! Fourier transforms.

use latite_ir::{Builder, DType, Dim, PadMode, Result, Value};

use super::args::invalid;
use super::complex::{conjugated, join, parts};
use super::rearrange::roll;
use super::resample::PAD_MODES;
use super::{Arg, Args, Row, one};
use crate::compose::conv::{Sliding, col2im};
use crate::compose::index::positions;
use crate::compose::pad::pad;
use crate::compose::signal::{self, Complex};
use crate::compose::{axis_of, compute_type, formula, with_rank};

pub(super) const OPS: &[Row] = &[
    one("fft_fft fft_fft2 fft_fftn fft_rfft fft_rfft2 fft_rfftn", public_transform).complex(),
    one("fft_ifft fft_ifft2 fft_ifftn fft_irfft fft_irfft2 fft_irfftn", public_transform).complex(),
    one("fft_hfft fft_hfft2 fft_hfftn fft_ihfft fft_ihfft2 fft_ihfftn", public_transform).complex(),
    one("_fft_r2c _fft_c2c _fft_c2r", core_transform).complex(),
    one("fft_fftshift fft_ifftshift", shift).by_parts(),
    one("fft_fftfreq fft_rfftfreq", frequencies),
    one("stft", short_time).complex(),
    one("istft", inverse_short_time).complex(),
];

struct Transform {
    /// Each axis, and the signal's length along it.
    axes: Vec<(usize, Dim)>,
    inverse: bool,
    /// The signal is real, and the last axis holds only the bins that say so much.
    halved: bool,
    /// The result is divided by the number of points to this power.
    scaling: f64,
}

impl Transform {
    fn apply(&self, b: &mut Builder, mut z: Complex) -> Result<Complex> {
        let ((last, last_len), others) = self.axes.split_last().ok_or_else(|| invalid("dim", "is empty"))?;
        let along = |b: &mut Builder, z, axis, len: &Dim, bins: &Dim| {
            signal::dft(b, z, axis, len, bins, self.inverse).map(|(re, im)| Complex { re, im: Some(im) })
        };
        let gives_real = self.halved && self.inverse;
        if !gives_real {
            z = along(
                b,
                z,
                *last,
                last_len,
                &if self.halved { last_len.floor_div(&2.into()) + 1 } else { last_len.clone() },
            )?;
        }
        z = others.iter().try_fold(z, |z, (axis, len)| along(b, z, *axis, len, len))?;
        if gives_real {
            z = Complex { re: signal::inverse_real_dft(b, z, *last, last_len)?, im: None };
        }
        scaled(b, z, &self.axes.iter().map(|(_, len)| len).product(), -self.scaling)
    }
}

/// Multiplies by `points` to a power.
fn scaled(b: &mut Builder, z: Complex, points: &Dim, power: f64) -> Result<Complex> {
    if power == 0.0 {
        return Ok(z);
    }
    let points = b.size_scalar(compute_type(b.dtype(z.re)), points)?;
    each_part(z, |x| formula(b, [x, points], |[x, points]| x * points.pow(power)))
}

fn each_part(z: Complex, mut change: impl FnMut(Value) -> Result<Value>) -> Result<Complex> {
    Ok(Complex { re: change(z.re)?, im: z.im.map(change).transpose()? })
}

fn finish(b: &mut Builder, a: &Args, z: Complex) -> Result<Value> {
    if a.gives_complex() { join(b, z) } else { Ok(z.re) }
}

fn public_transform(b: &mut Builder, a: &Args) -> Result<Value> {
    let (z, lens) = (parts(b, a.first(), a.result_dtype()?)?, a.sizes("n|s")?);
    // The transform of a Hermitian signal is the real transform in the other direction, of conjugate bins.
    let (rank, undoes, hermitian) = (b.rank(z.re), a.op.starts_with("fft_i"), a.op.contains("hfft"));
    let (inverse, halved) = (undoes != hermitian, hermitian || a.op.contains("rfft"));
    let count = match a.op.as_bytes().last() {
        Some(b'n') => {
            if lens.is_empty() {
                rank
            } else {
                lens.len()
            }
        }
        Some(b'2') => 2,
        _ => 1,
    };
    let axes = if a.has("dim") { a.axes("dim", rank)? } else { (axis_of(-(count as i64), rank)?..rank).collect() };
    let len = |(at, &axis): (usize, &usize)| {
        let extent = &b.shape(z.re)[axis];
        let default = if halved && inverse && at + 1 == axes.len() { (extent - 1) * 2 } else { extent.clone() };
        (axis, lens.get(at).filter(|len| !len.is(-1)).cloned().unwrap_or(default))
    };
    let forward_scaling = a.choice("norm", &[("backward", 0.0), ("ortho", 0.5), ("forward", 1.0)])?;
    let scaling = if undoes { 1.0 - forward_scaling } else { forward_scaling };
    let transform = Transform { axes: axes.iter().enumerate().map(len).collect(), inverse, halved, scaling };
    let mirrored = |b: &mut Builder, z| if hermitian { conjugated(b, z) } else { Ok(z) };
    let z = mirrored(b, z).and_then(|z| transform.apply(b, z))?;
    mirrored(b, z).and_then(|z| finish(b, a, z))
}

fn core_transform(b: &mut Builder, a: &Args) -> Result<Value> {
    let z = parts(b, a.first(), a.result_dtype()?)?;
    let mut axes: Vec<(usize, Dim)> =
        a.axes("dim", b.rank(z.re))?.into_iter().map(|axis| (axis, b.shape(z.re)[axis].clone())).collect();
    let real_len = a.optional_size("last_dim_size")?;
    axes.last_mut().zip(real_len.clone()).into_iter().for_each(|(last, len)| last.1 = len);
    let (inverse, halved) =
        (real_len.is_some() || !a.flag("forward", true)?, real_len.is_some() || a.flag("onesided", false)?);
    let transform = Transform { axes, inverse, halved, scaling: a.numbered("normalization", &[0.0, 0.5, 1.0])? };
    transform.apply(b, z).and_then(|z| finish(b, a, z))
}

fn shift(b: &mut Builder, a: &Args) -> Result<Value> {
    let x = a.input()?;
    a.axes("dim", b.rank(x))?.into_iter().try_fold(x, |x, axis| {
        let half = (b.extent(x, axis)? + i64::from(a.op == "fft_ifftshift")).floor_div(&2.into());
        roll(b, x, axis, &half)
    })
}

fn frequencies(b: &mut Builder, a: &Args) -> Result<Value> {
    let (len, halved, spacing) = (a.size("n")?, a.op == "fft_rfftfreq", a.float_or("d", 1.0)?);
    let (dtype, bins) =
        (compute_type(a.result_dtype()?), if halved { len.floor_div(&2.into()) + 1 } else { len.clone() });
    let operands = [positions(b, &bins, 0, 1).and_then(|at| b.cast(at, dtype))?, b.size_scalar(dtype, &len)?];
    let rates =
        formula(b, operands, |[at, n]| if halved { at } else { at.unless((at * 2.0).ge(n), at - n) } / (n * spacing))?;
    b.cast(rates, a.result_dtype()?)
}

/// A frame's length, the hop, and the window centred in a frame.
fn framing(b: &mut Builder, a: &Args, dtype: DType) -> Result<(usize, usize, Value)> {
    let size = a.count("n_fft")?;
    let hop = if a.has("hop_length") { a.count("hop_length")? } else { (size / 4).max(1) };
    let window =
        a.optional_tensor("window")?.map_or_else(|| b.full(dtype, &[a.size_or("win_length", size)?], 1), Ok)?;
    let room = Dim::from(size) - b.extent(window, 0)?;
    let before = room.floor_div(&2.into());
    let window = pad(b, window, &[(0, before.clone(), room - before)], PadMode::Constant, None)?;
    Ok((size, hop, b.cast(window, dtype)?))
}

fn short_time(b: &mut Builder, a: &Args) -> Result<Value> {
    let mut z = parts(b, a.first(), a.result_dtype()?)?;
    let ((size, hop, window), last) = (framing(b, a, a.result_dtype()?)?, axis_of(-1, b.rank(z.re))?);
    if a.flag("align_to_window", false)? {
        return Err(invalid("align_to_window", "needs `run_decompositions()` before saving"));
    }
    // `torch.stft` pads by itself, and then calls the overload that has no `center`.
    if a.flag("center", a.overload == "center")? {
        let mode = if a.has("pad_mode") { a.choice("pad_mode", PAD_MODES)? } else { PadMode::Reflect };
        z = each_part(z, |x| pad(b, x, &[(last, (size / 2).into(), (size / 2).into())], mode, None))?;
    }
    let (re, im) = signal::stft(b, z, window, hop, a.flag("onesided", z.im.is_none())?)?;
    let bins =
        scaled(b, Complex { re, im: Some(im) }, &size.into(), if a.flag("normalized", false)? { -0.5 } else { 0.0 })?;
    each_part(bins, |x| b.transpose(x, last, last + 1)).and_then(|bins| join(b, bins))
}

/// Overlaps and adds the windowed frames, and divides by the same sum of the window's square.
fn inverse_short_time(b: &mut Builder, a: &Args) -> Result<Value> {
    let (Arg::Complex(given), dtype) = (a.first(), a.result_dtype()?) else {
        return Err(invalid("self", "must be complex"));
    };
    let ((size, hop, window), batched) = (framing(b, a, dtype)?, b.rank(*given) > 3);
    let z = with_rank(b, *given, 4).and_then(|z| parts(b, &Arg::Complex(z), dtype))?;
    let (frames, halved) = (b.extent(z.re, 2)?, a.flag("onesided", !b.extent(z.re, 1)?.is(size as i64))?);
    let scaling = if a.flag("normalized", false)? { 0.5 } else { 1.0 };
    let z = Transform { axes: vec![(1, size.into())], inverse: true, halved, scaling }.apply(b, z)?;

    let whole = (&frames - 1) * Dim::from(hop) + Dim::from(size);
    let skipped = Dim::from(if a.flag("center", true)? { size / 2 } else { 0 });
    let len = a.size_or("length", &whole - &skipped * 2)?;
    let overlap_add =
        |b: &mut Builder, x| col2im(b, x, std::slice::from_ref(&whole), &[size], &[Sliding::symmetric(hop, 1, 0)]);
    let window = b.reshape(window, &[1.into(), size.into(), 1.into()])?;
    let squares = b.times(window, window).and_then(|square| b.expand(square, &[1.into(), size.into(), frames]))?;
    let envelope = overlap_add(b, squares)?;
    let signal = each_part(z, |x| {
        let sum = b.times(x, window).and_then(|windowed| overlap_add(b, windowed))?;
        let signal = b.divide(sum, envelope)?;
        let cut = pad(b, signal, &[(2, -&skipped, &len + &skipped - &whole)], PadMode::Constant, None)?;
        b.squeeze(cut, if batched { &[1] } else { &[0, 1] })
    })?;
    finish(b, a, signal)
}
