//! Random numbers, as a hash of the op, the numbers of the run and of each loop's pass, and the element's position.
//!
//! Each op counts the runs in a state, from its seed, so resetting the state repeats the numbers.

use std::f64::consts::TAU;

use latite_ir::{Binary, Builder, DType, Dim, Result, Tensor, Value};

use super::index::positions;
use super::{Term, formula};

/// Chris Wellons's `lowbias32`, a bijection of u32 in which each input bit flips half of the output bits.
fn mix(x: Term<'_>) -> Term<'_> {
    fn fold(x: Term<'_>, shift: f64) -> Term<'_> {
        x.binary(Binary::BitXor, x.binary(Binary::ShiftRight, shift))
    }
    fold(fold(fold(x, 16.0) * f64::from(0x7feb_352d_u32), 15.0) * f64::from(0x846c_a68b_u32), 16.0)
}

/// Random u32.
pub fn bits(b: &mut Builder, shape: &[Dim], seed: u32) -> Result<Value> {
    let stream = b.states.len();
    let (state, run) = b.state(format!("random.{stream}"), Tensor::scalar(DType::U32, seed));
    let next_run = b.binary_scalar(Binary::Add, run, 1)?;
    b.update(state, next_run)?;
    let at = positions(b, &shape.iter().product(), 0, 1).and_then(|at| b.cast(at, DType::U32))?;
    let mut key = formula(b, [run], |[run]| mix(mix(run + 1.0) + stream as f64))?;
    for pass in b.passes() {
        key = b.cast(pass, DType::U32).and_then(|pass| formula(b, [key, pass], |[key, pass]| mix(key + mix(pass))))?;
    }
    let bits = formula(b, [at, key], |[at, key]| mix(mix(at + key).binary(Binary::BitXor, key)))?;
    b.reshape(bits, shape)
}

/// f32 from 0 up to 1, in as many steps as `dtype` can tell apart below 1.
pub fn uniform(b: &mut Builder, shape: &[Dim], dtype: DType, seed: u32) -> Result<Value> {
    let precision = match dtype {
        DType::BF16 => 8,
        DType::F16 => 11,
        _ => 24,
    };
    let bits = bits(b, shape, seed)?;
    formula(b, [bits], |[x]| {
        x.binary(Binary::ShiftRight, f64::from(32 - precision)).cast(DType::F32) * 0.5f64.powi(precision)
    })
}

/// Of rate 1, and never 0.
pub fn waiting_time(b: &mut Builder, shape: &[Dim], seed: u32) -> Result<Value> {
    uniform(b, shape, DType::F32, seed).and_then(|u| formula(b, [u], |[u]| (-(-u).log1p()).max(1e-8)))
}

/// Of mean 0 and deviation 1, by the transform of Box and Muller.
pub fn normal(b: &mut Builder, shape: &[Dim], seed: u32) -> Result<Value> {
    let operands = [waiting_time(b, shape, seed)?, uniform(b, shape, DType::F32, seed)?];
    formula(b, operands, |[time, turn]| (time * 2.0).sqrt() * ((turn - 0.5) * TAU).cos())
}
