//! Fourier transforms, windows and mel filters. A complex tensor has a last axis of 2, and a real one of 1.

use std::f64::consts::TAU;

use latite_ir::{Builder, DType, Dim, Tensor, Value};

use super::Import::One;
use super::{Node, Table};
use crate::compose::index::{pick, positions, stack};
use crate::compose::resize::coordinate_type;
use crate::compose::signal::{self, Complex};
use crate::compose::{axis_of, formula, widen};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("DFT", One(dft)),
    ("STFT", One(stft)),
    ("HannWindow", One(|b, n| window(b, n, [0.5, 0.5, 0.0]))),
    ("HammingWindow", One(hamming)),
    ("BlackmanWindow", One(|b, n| window(b, n, [0.42, 0.5, 0.08]))),
    ("MelWeightMatrix", One(mel_weights)),
];

fn complex(b: &mut Builder, x: Value) -> Result<Complex> {
    let (x, last) = (widen(b, x)?, axis_of(-1, b.rank(x))?);
    match b.extent(x, last)?.as_const() {
        Some(1) => Ok(Complex { re: pick(b, x, last, 0)?, im: None }),
        Some(2) => Ok((pick(b, x, last, 0)?, pick(b, x, last, 1)?).into()),
        _ => Err(Error::malformed(format!("the last axis of {} must be 1 or 2", b.ty(x)))),
    }
}

fn joined(b: &mut Builder, n: &Node, parts: &[Value]) -> Result<Value> {
    let stacked = stack(b, parts, b.rank(parts[0]))?;
    Ok(b.cast(stacked, b.dtype(n.input(0)?))?)
}

fn dft(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, inverse, onesided) = (complex(b, n.input(0)?)?, n.flag("inverse"), n.flag("onesided"));
    let axis = n.number(b, 2)?.map(|axis| axis.to_i128() as i64).or(n.int("axis"));
    let axis = axis_of(axis.unwrap_or(if n.opset < 20 { 1 } else { -2 }), b.rank(x.re) + 1)?;
    let extent = b.extent(x.re, axis)?;
    let len = match n.optional(1)? {
        Some(_) => n.size(b, 1)?,
        None if inverse && onesided => (extent - 1) * 2,
        None => extent,
    };
    let mut parts = if inverse && onesided {
        vec![signal::inverse_real_dft(b, x, axis, &len)?]
    } else {
        let bins = if onesided { len.floor_div(&2.into()) + 1 } else { len.clone() };
        <[Value; 2]>::from(signal::dft(b, x, axis, &len, &bins, inverse)?).to_vec()
    };
    if inverse {
        let count = b.size_scalar(b.dtype(parts[0]), &len)?;
        parts = parts.into_iter().map(|part| b.divide(part, count)).collect::<Result<_, _>>()?;
    }
    joined(b, n, &parts)
}

fn stft(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let x = if b.rank(x) == 2 { Complex { re: widen(b, x)?, im: None } } else { complex(b, x)? };
    let hop = n.number(b, 1)?.map_or(0, |hop| hop.to_i128().clamp(0, i32::MAX.into()) as usize);
    let window = match (n.optional(2)?, n.optional(3)?) {
        (Some(window), _) => widen(b, window)?,
        (None, Some(_)) => n.size(b, 3).and_then(|len| Ok(b.full(b.dtype(x.re), &[len], 1)?))?,
        (None, None) => return Err(Error::malformed("a window or a frame length must be given")),
    };
    let (re, im) = signal::stft(b, x, window, hop, n.int("onesided") != Some(0))?;
    joined(b, n, &[re, im])
}

/// A sum of cosines, with alternating signs.
fn window(b: &mut Builder, n: &Node, [constant, first, second]: [f64; 3]) -> Result<Value> {
    let (len, dtype) = (n.size(b, 0)?, n.dtype("output_datatype")?.unwrap_or(DType::F32));
    let period = b.size_scalar(coordinate_type(dtype), &(&len - i64::from(n.int("periodic") == Some(0))))?;
    let place = positions(b, &len, 0, 1)?;
    let values = formula(b, [period, place], |[period, place]| {
        let angle = place.cast(period.dtype()) * (TAU / period);
        constant - angle.cos() * first + (angle * 2.0).cos() * second
    })?;
    Ok(b.cast(values, dtype)?)
}

fn hamming(b: &mut Builder, n: &Node) -> Result<Value> {
    let (alpha, beta) = if n.opset < 29 { (25.0 / 46.0, 21.0 / 46.0) } else { (0.54, 0.46) };
    window(b, n, [n.float("alpha", alpha), n.float("beta", beta), 0.0])
}

fn mel_weights(b: &mut Builder, n: &Node) -> Result<Value> {
    const MAX_WEIGHTS: usize = 1 << 24;
    let mut numbers = [0.0; 5];
    for (index, number) in numbers.iter_mut().enumerate() {
        *number = n.number(b, index)?.ok_or_else(|| Error::malformed(format!("input {index} is missing")))?.to_f64();
    }
    let [filters, len, rate, low, high] = numbers;
    let shape = [len as usize / 2 + 1, filters as usize];
    if !shape.iter().map(|&extent| Dim::from(extent.max(1))).product::<Dim>().is_at_most(&MAX_WEIGHTS.into()) {
        return Err(Error::over_limit("the number of mel weights", MAX_WEIGHTS));
    }
    // The filters' corners are evenly spaced in log(1 + hertz / 700), and rounded down to bins.
    let (low, high) = ((low / 700.0).ln_1p(), (high / 700.0).ln_1p());
    let corner =
        |at: usize| ((len + 1.0) * 700.0 * (low + (high - low) * at as f64 / (filters + 2.0)).exp_m1() / rate).floor();
    let weight = |flat: usize| {
        let (bin, [left, peak, right]) = ((flat / shape[1]) as f64, [0, 1, 2].map(|at| corner(flat % shape[1] + at)));
        match bin {
            _ if bin == peak => 1.0,
            _ if bin < peak => ((bin - left) / (peak - left)).max(0.0),
            _ => ((right - bin) / (right - peak)).max(0.0),
        }
    };
    let dtype = n.dtype("output_datatype")?.unwrap_or(DType::F32);
    Ok(b.constant(Tensor::from_values(dtype, shape, (0..shape[0] * shape[1]).map(weight))?))
}
