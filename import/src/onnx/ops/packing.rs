//! Small codes packed into words, lowest bit first. Both ways go through a tensor of single bits, which fuses away.

use latite_ir::{self as ir, Binary, Builder, DType, Dim, PadMode, Tensor, Value};

use super::Import::One;
use super::{Node, Table};
use crate::compose::{formula, move_axis, pad, reduce};
use crate::{Error, Result};

pub const OPS: Table = &[("Pack", One(pack)), ("Unpack", One(unpack))];

/// A number written with `count` digits.
#[derive(Clone, Copy)]
struct Digits {
    radix: u64,
    count: usize,
}

impl Digits {
    /// A group of codes as one number, and that number's bits.
    fn of_group(n: &Node) -> Result<(Self, Self)> {
        let group = match n.int("bits") {
            Some(bits @ 1..=8) => Self { radix: 1 << bits, count: 1 },
            _ => Self { radix: n.count("radix", None)? as u64, count: n.count("group_size", None)? },
        };
        let numbers = group.radix.checked_pow(group.count as u32).filter(|&numbers| numbers > 1);
        let numbers = numbers.ok_or_else(|| Error::malformed("a group must fit in 1 to 63 bits"))?;
        Ok((group, Self::bits((numbers - 1).ilog2() + 1)))
    }

    fn bits(count: u32) -> Self {
        Self { radix: 2, count: count as usize }
    }

    fn powers(self, b: &mut Builder, dtype: DType) -> ir::Result<Value> {
        Ok(b.constant(Tensor::from_values(dtype, [self.count], (0..self.count as u32).map(|at| self.radix.pow(at)))?))
    }

    /// Replaces each number along the last axis with its digits.
    fn split(self, b: &mut Builder, x: Value) -> ir::Result<Value> {
        let (mut shape, powers) = (b.shape(x).to_vec(), self.powers(b, b.dtype(x))?);
        let numbers = b.unsqueeze(x, shape.len())?;
        let digits = formula(b, [numbers, powers], |[x, powers]| (x / powers).binary(Binary::Mod, self.radix as f64))?;
        shape.last_mut().into_iter().for_each(|last| *last = &*last * Dim::from(self.count));
        b.reshape(digits, &shape)
    }

    /// Makes `numbers` numbers of the digits along the last axis, which are cut or padded with zeros to fit.
    fn join(self, b: &mut Builder, x: Value, numbers: &Dim) -> ir::Result<Value> {
        let last = b.rank(x) - 1;
        let missing = numbers * Dim::from(self.count) - b.extent(x, last)?;
        let (digits, powers) =
            (pad::pad(b, x, &[(last, 0.into(), missing)], PadMode::Constant, None)?, self.powers(b, b.dtype(x))?);
        let digits = b.reshape(digits, &[&b.shape(x)[..last], &[numbers.clone(), self.count.into()]].concat())?;
        let total = b.times(digits, powers).and_then(|terms| reduce::sum(b, terms, &[last + 1]))?;
        b.squeeze(total, &[last + 1])
    }
}

/// Applies `change` with the node's axis last, in a type that holds a group of this many bits.
fn along_axis(
    b: &mut Builder,
    n: &Node,
    bits: Digits,
    dtype: DType,
    change: impl FnOnce(&mut Builder, Value, Dim) -> ir::Result<Value>,
) -> Result<Value> {
    let x = n.input(0)?;
    let (axis, last) = (n.axis(-1, b.rank(x))?, b.rank(x) - 1);
    let wide = b.cast(x, if bits.count > 32 { DType::U64 } else { DType::U32 })?;
    let rows = move_axis(b, wide, axis, last)?;
    let changed = change(b, rows, b.extent(x, axis)?).and_then(|rows| move_axis(b, rows, last, axis))?;
    Ok(b.cast(changed, dtype)?)
}

fn word_bits(dtype: DType) -> Result<Digits> {
    match dtype {
        DType::U8 | DType::U32 => Ok(Digits::bits(dtype.bits())),
        _ => Err(Error::malformed(format!("words must be u8 or u32, not {dtype}"))),
    }
}

fn pack(b: &mut Builder, n: &Node) -> Result<Value> {
    let ((group, bits), dtype) = (Digits::of_group(n)?, n.dtype("output_type")?.unwrap_or(DType::U8));
    let word = word_bits(dtype)?;
    along_axis(b, n, bits, dtype, |b, codes, count| {
        let groups = count.ceil_div(&group.count.into());
        let stream = group.join(b, codes, &groups).and_then(|numbers| bits.split(b, numbers))?;
        word.join(b, stream, &(groups * Dim::from(bits.count)).ceil_div(&word.count.into()))
    })
}

fn unpack(b: &mut Builder, n: &Node) -> Result<Value> {
    let ((group, bits), word, count) = (Digits::of_group(n)?, word_bits(b.dtype(n.input(0)?))?, n.size(b, 1)?);
    along_axis(b, n, bits, DType::U8, |b, words, held| {
        let groups = count.ceil_div(&group.count.into());
        let needed = (&groups * Dim::from(bits.count)).ceil_div(&word.count.into());
        b.guard(needed - held, format!("{count} codes must fill the words given"))?;
        let numbers = word.split(b, words).and_then(|stream| bits.join(b, stream, &groups))?;
        let codes = group.split(b, numbers)?;
        b.narrow(codes, b.rank(codes) - 1, 0, &count)
    })
}
