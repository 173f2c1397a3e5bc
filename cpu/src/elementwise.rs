//! Ops that work on each element alone.

use latite_ir::{Binary, Combine, DType, Tensor, Unary};

use crate::Result;
use crate::lane::{CHUNK, Lane, build, in_lane, load_at};
use crate::walk::{broadcast_strides, coalesce, walk};

/// Takes a run of each operand, and leaves the result in place of the first.
type Kernel<'a, L> = &'a dyn Fn(&mut [L], [&[L]; 2]);

/// Applies `kernel` to up to three operands that broadcast to `shape`.
fn map<L: Lane>(operands: &[&Tensor], dtype: DType, shape: &[usize], kernel: Kernel<L>) -> Result<Tensor> {
    build(dtype, shape, |mut out| {
        let strides = [0, 1, 2].map(|i| broadcast_strides(operands.get(i).map_or(&[], |x| x.shape()), shape.len()));
        let (outer, last) = coalesce(shape, strides.each_ref().map(Vec::as_slice));
        let mut runs = [0, 1, 2].map(|_| vec![L::default(); last.extent.min(CHUNK)]);
        walk(&outer, [0; 3], &mut |start| {
            for done in (0..last.extent).step_by(CHUNK) {
                let len = CHUNK.min(last.extent - done);
                for (index, (x, run)) in operands.iter().zip(&mut runs).enumerate() {
                    if last.strides[index] == 0 {
                        load_at(x, start[index], &mut run[..1]);
                        let value = run[0];
                        run[..len].fill(value);
                    } else {
                        load_at(x, start[index] + done, &mut run[..len]);
                    }
                }
                let [first, second, third] = &mut runs;
                kernel(&mut first[..len], [&second[..len], &third[..len]]);
                let (written, rest) = std::mem::take(&mut out).split_at_mut(len * dtype.size());
                L::store(&first[..len], dtype, written);
                out = rest;
            }
        });
        Ok(())
    })
}

pub fn cast(x: &Tensor, dtype: DType) -> Result<Tensor> {
    if x.dtype() == dtype {
        return Ok(x.clone());
    }
    if x.dtype().size() <= 2 && dtype.is_float() {
        return map::<f32>(&[x], dtype, x.shape(), &|_, _| {});
    }
    in_lane!(x.dtype(), L => map::<L>(&[x], dtype, x.shape(), &|_, _| {}))
}

pub fn bitcast(x: &Tensor, dtype: DType) -> Result<Tensor> {
    Ok(Tensor::new(dtype, x.shape(), x.bytes().clone())?)
}

pub fn select(condition: &Tensor, if_true: &Tensor, if_false: &Tensor, shape: &[usize]) -> Result<Tensor> {
    // As integers, NaNs keep their payloads.
    let bits = [DType::U8, DType::U16, DType::U32, DType::U64][if_true.dtype().size().ilog2() as usize];
    let operands = [condition, &bitcast(if_true, bits)?, &bitcast(if_false, bits)?];
    let picked = map::<u64>(&operands, bits, shape, &|conditions, [a, b]| {
        conditions.iter_mut().zip(a.iter().zip(b)).for_each(|(c, (&a, &b))| *c = if *c != 0 { a } else { b });
    })?;
    bitcast(&picked, if_true.dtype())
}

pub fn unary(op: Unary, x: &Tensor) -> Result<Tensor> {
    let dtype = x.dtype();
    if op == Unary::LogicalNot || dtype == DType::Bool {
        return binary(Binary::Eq, x, &Tensor::scalar(dtype, 0), x.shape());
    }
    in_lane!(dtype, L => map::<L>(&[x], dtype, x.shape(), &|x, _| L::unary(op, x)))
}

pub fn binary(op: Binary, a: &Tensor, b: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let on_bools = |op| binary(op, &cast(a, DType::Bool)?, &cast(b, DType::Bool)?, shape);
    match op {
        Binary::LogicalAnd => on_bools(Binary::BitAnd),
        Binary::LogicalOr => on_bools(Binary::BitOr),
        Binary::LogicalXor => on_bools(Binary::BitXor),
        _ => {
            let (dtype, bits) = (if op.is_comparison() { DType::Bool } else { a.dtype() }, a.dtype().bits());
            in_lane!(a.dtype(), L => map::<L>(&[a, b], dtype, shape, &|a, [b, _]| binary_run(op, bits, a, b)))
        }
    }
}

#[inline]
fn each<L: Copy>(x: &mut [L], f: impl Fn(L) -> L) {
    x.iter_mut().for_each(|x| *x = f(*x));
}

#[inline]
fn pairs<L: Copy>(a: &mut [L], b: &[L], f: impl Fn(L, L) -> L) {
    a.iter_mut().zip(b).for_each(|(a, &b)| *a = f(*a, b));
}

fn binary_run<L: Arithmetic>(op: Binary, bits: u32, a: &mut [L], b: &[L]) {
    let truth = |holds: bool| if holds { L::from_f64(1.0) } else { L::default() };
    match op {
        Binary::Add => pairs(a, b, L::plus),
        Binary::Mul => pairs(a, b, L::times),
        Binary::Min => pairs(a, b, |a, b| a.combine(Combine::Min, b)),
        Binary::Max => pairs(a, b, |a, b| a.combine(Combine::Max, b)),
        Binary::Eq => pairs(a, b, |a, b| truth(a == b)),
        Binary::Ne => pairs(a, b, |a, b| truth(a != b)),
        Binary::Lt => pairs(a, b, |a, b| truth(a < b)),
        Binary::Le => pairs(a, b, |a, b| truth(a <= b)),
        Binary::Gt => pairs(a, b, |a, b| truth(a > b)),
        Binary::Ge => pairs(a, b, |a, b| truth(a >= b)),
        _ => L::binary(op, bits, a, b),
    }
}

/// The ops that differ between floats and integers. The type rules keep other ops from reaching them.
trait Arithmetic: Lane {
    fn unary(op: Unary, x: &mut [Self]);
    fn binary(op: Binary, bits: u32, a: &mut [Self], b: &[Self]);
}

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

/// These go through f64 and `libm`, so that a folded constant has the same bits on every host.
fn in_double(op: Unary) -> fn(f64) -> f64 {
    match op {
        Unary::Floor => libm::floor,
        Unary::Ceil => libm::ceil,
        Unary::Trunc => libm::trunc,
        Unary::Round => libm::rint,
        Unary::Rsqrt => |x| 1.0 / x.sqrt(),
        Unary::Exp => libm::exp,
        Unary::Expm1 => libm::expm1,
        Unary::Log => libm::log,
        Unary::Log1p => libm::log1p,
        Unary::Sin => libm::sin,
        Unary::Cos => libm::cos,
        Unary::Tanh => libm::tanh,
        Unary::Sigmoid => sigmoid,
        Unary::Erf => libm::erf,
        _ => unreachable!("{op} on floats"),
    }
}

macro_rules! float_arithmetic {
    ($($lane:ty),*) => {$(
        impl Arithmetic for $lane {
            fn unary(op: Unary, x: &mut [Self]) {
                match op {
                    Unary::Neg => each(x, |x| -x),
                    Unary::Abs => each(x, Self::abs),
                    Unary::Sqrt => each(x, Self::sqrt),
                    _ => {
                        let function = in_double(op);
                        each(x, |x| Self::from_f64(function(x.to_f64())));
                    }
                }
            }

            fn binary(op: Binary, _: u32, a: &mut [Self], b: &[Self]) {
                let signs_differ = |rest: Self, b: Self| rest != 0.0 && (rest < 0.0) != (b < 0.0);
                // `floor(a / b)` is one too many when the quotient rounds up to a whole number.
                let floor_div = |a: Self, b: Self| {
                    let rest = a % b;
                    let quotient = (a - rest) / b - if signs_differ(rest, b) { 1.0 } else { 0.0 };
                    match quotient.floor() {
                        _ if b == 0.0 => a / b,
                        _ if quotient == 0.0 => Self::copysign(0.0, a / b),
                        floor if quotient - floor > 0.5 => floor + 1.0,
                        floor => floor,
                    }
                };
                match op {
                    Binary::Sub => pairs(a, b, |a, b| a - b),
                    Binary::Div => pairs(a, b, |a, b| a / b),
                    Binary::FloorDiv => pairs(a, b, floor_div),
                    Binary::Rem => pairs(a, b, |a, b| a % b),
                    Binary::Mod => pairs(a, b, |a, b| if signs_differ(a % b, b) { a % b + b } else { a % b }),
                    Binary::Pow => pairs(a, b, |a, b| Self::from_f64(libm::pow(a.to_f64(), b.to_f64()))),
                    Binary::Atan2 => pairs(a, b, |a, b| Self::from_f64(libm::atan2(a.to_f64(), b.to_f64()))),
                    _ => unreachable!("{op} on floats"),
                }
            }
        }
    )*};
}
float_arithmetic!(f32, f64);

/// Exact for any two integers of 64 bits, but for `Pow` and `ShiftLeft`, where the low 64 bits are right.
fn wide_binary(op: Binary, bits: u32, a: i128, b: i128) -> i128 {
    let count = u32::try_from(b).ok().filter(|&count| count < bits);
    let rounds_up = || a % b != 0 && (a < 0) != (b < 0);
    match op {
        Binary::Div | Binary::FloorDiv | Binary::Rem | Binary::Mod if b == 0 => 0,
        Binary::Div => a / b,
        Binary::Rem => a % b,
        Binary::FloorDiv => a / b - i128::from(rounds_up()),
        Binary::Mod => a % b + if rounds_up() { b } else { 0 },
        Binary::Pow if b < 0 && a.abs() != 1 => 0,
        Binary::Pow => (0..64)
            .rev()
            .fold(1, |power: i128, bit| power.wrapping_mul(power).wrapping_mul(if b >> bit & 1 == 1 { a } else { 1 })),
        Binary::ShiftLeft => count.map_or(0, |count| a << count),
        Binary::ShiftRight => a >> count.unwrap_or(127),
        _ => unreachable!("{op} on integers"),
    }
}

macro_rules! integer_arithmetic {
    ($($lane:ty),*) => {$(
        impl Arithmetic for $lane {
            fn unary(op: Unary, x: &mut [Self]) {
                match op {
                    Unary::Neg => each(x, Self::wrapping_neg),
                    Unary::Abs => each(x, |x| x.abs_diff(0) as Self),
                    Unary::BitNot => each(x, |x| !x),
                    _ => unreachable!("{op} on integers"),
                }
            }

            fn binary(op: Binary, bits: u32, a: &mut [Self], b: &[Self]) {
                match op {
                    Binary::Sub => pairs(a, b, Self::wrapping_sub),
                    Binary::BitAnd => pairs(a, b, |a, b| a & b),
                    Binary::BitOr => pairs(a, b, |a, b| a | b),
                    Binary::BitXor => pairs(a, b, |a, b| a ^ b),
                    _ => pairs(a, b, |a, b| wide_binary(op, bits, a.into(), b.into()) as Self),
                }
            }
        }
    )*};
}
integer_arithmetic!(i64, u64);
