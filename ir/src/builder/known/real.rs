//! Floats that are computed from sizes, as models do before they round to a size again.
//!
//! A float is rounded at each step, so `floor(90 * 0.7)` is 62. Each form here rounds to the integer that the float
//! does, and arithmetic that would leave these forms gives `None`. Numerators are taken to fit the mantissa.

use super::number::{MAX_ATOMS, compare, is_modest, truncated_div};
use crate::{Binary, DType, Dim, Symbol, Unary};

/// A literal is exact only as a multiple of one over this, so that its products do not round.
const DENOMINATOR: f64 = 256.0;

#[derive(Debug, Clone)]
pub(super) enum Real {
    Quotient(Quotient),
    Product(Product),
    /// A product with 0.5 added.
    Raised(Product),
}

/// A float that equals `above / below` wherever that is a short binary fraction, and is next to it elsewhere.
#[derive(Debug, Clone)]
pub(super) struct Quotient {
    pub above: Dim,
    /// Positive.
    pub below: Dim,
    /// Whether it was rounded more than once, and so may differ from another float for the same fraction.
    drifted: bool,
}

/// The float nearest to `size * above / below`, where none of the three is negative.
#[derive(Debug, Clone)]
pub(super) struct Product {
    size: Dim,
    above: i128,
    below: i128,
    digits: u32,
}

fn digits(dtype: DType) -> u32 {
    if dtype == DType::F64 { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS }
}

/// A positive float of moderate size, as an exact fraction.
fn fraction(value: f64) -> Option<(i128, i128)> {
    let mut scales = (0..=80).map(|power| 2f64.powi(power));
    let scale = scales.find(|scale| (value * scale).fract() == 0.0).filter(|_| (1e-8..1e8).contains(&value))?;
    Some(((value * scale) as i128, scale as i128))
}

/// The first convergent of `above / below` that a float of this many digits cannot tell from it.
fn simplest(above: i128, below: i128, digits: u32) -> Option<(i128, i128)> {
    let (mut rest, mut previous, mut current) = ((above, below), (0, 1), (1, 0));
    loop {
        let whole = rest.0.checked_div(rest.1)?;
        (previous, current) = (current, (whole * current.0 + previous.0, whole * current.1 + previous.1));
        rest = (rest.1, rest.0 % rest.1);
        if current.0.max(current.1) > 1 << 30 {
            return None;
        }
        if (above * current.1 - current.0 * below).abs() <= (above * current.1) >> digits {
            return Some(current);
        }
    }
}

impl Quotient {
    pub fn whole(size: Dim) -> Self {
        Self { above: size, below: 1.into(), drifted: false }
    }

    pub fn literal(value: f64, dtype: DType) -> Option<Self> {
        let (above, below) = if value.abs() < f64::from(1 << 24) && (value * DENOMINATOR).fract() == 0.0 {
            fraction(value.abs()).unwrap_or((0, 1))
        } else {
            let (above, below) = fraction(value.abs()).and_then(|(a, b)| simplest(a, b, digits(dtype)))?;
            let nearest = above as f64 / below as f64;
            let nearest = if dtype == DType::F64 { nearest } else { f64::from(nearest as f32) };
            (nearest == value.abs() && below.count_ones() > 1).then_some((above, below))?
        };
        Some(Self {
            above: (above as i64 * value.signum() as i64).into(),
            below: (below as i64).into(),
            drifted: false,
        })
    }

    /// Whether no rounding took place.
    fn is_exact(&self) -> bool {
        self.below.as_usize().is_some_and(usize::is_power_of_two)
    }

    fn is_power_of_two(&self) -> bool {
        self.is_exact() && self.above.as_const().is_some_and(|above| above.unsigned_abs().is_power_of_two())
    }

    fn rounded(&self, op: Unary) -> Option<Dim> {
        let Self { above, below, .. } = self;
        Some(match op {
            Unary::Trunc if below.is(1) => above.clone(),
            Unary::Floor => above.floor_div(below),
            Unary::Ceil => above.ceil_div(below),
            Unary::Trunc => truncated_div(above, below),
            Unary::Round => {
                // Half up, less 1 where that took a tie to an odd number.
                let (raised, twice) = (above * 2 + below, below * 2);
                raised.floor_div(&twice) - 1 + (&raised + &twice).modulo(&(below * 4)).minimum(&1.into())
            }
            _ => return None,
        })
    }

    /// Both numerators over a common denominator, and that.
    fn aligned(&self, other: &Self) -> Option<[Dim; 3]> {
        let modest = [&self.above, &self.below, &other.above, &other.below].into_iter().all(is_modest);
        modest.then(|| [&self.above * &other.below, &other.above * &self.below, &self.below * &other.below])
    }

    fn binary(&self, op: Binary, other: &Self) -> Option<Self> {
        let [left, right, by] = self.aligned(other)?;
        let (first, second) = (self.is_exact(), other.is_exact());
        let scales_exactly = first && second || self.is_power_of_two() || other.is_power_of_two();
        let divides = second && right.is_non_negative() && !right.is(0);
        let (above, below) = match op {
            Binary::Add if first || second => (left + right, by),
            Binary::Sub if first || second => (left - right, by),
            Binary::Mul if scales_exactly => (&self.above * &other.above, by),
            Binary::Div if divides => (left, right),
            Binary::FloorDiv if divides && first => (left.floor_div(&right), 1.into()),
            Binary::Min => (left.minimum(&right), by),
            Binary::Max => (left.maximum(&right), by),
            _ => return None,
        };
        let rounds_again = matches!(op, Binary::Add | Binary::Sub | Binary::Div) && !(first && second);
        let drifted = self.drifted || other.drifted || rounds_again && !(op == Binary::Div && other.is_power_of_two());
        Some(Self { above, below, drifted })
    }
}

impl Product {
    fn doubled(&self) -> Self {
        Self { above: self.above * 2, ..self.clone() }
    }

    /// The floor of the float times `sign`, which is 1 or -1.
    ///
    /// Rounding lifts a product to the next integer if it is within half a unit in the last place. With the factor
    /// written as `p / q` and a small excess, that is `(size * p + (size * excess + half a unit) / below) / q`.
    fn floor(&self, sign: i128) -> Option<Dim> {
        let Self { size, above, below, digits } = self;
        let (p, q) = simplest(*above, *below, *digits)?;
        let (excess, unit) = (sign * (above * q - p * below), (above * q) >> digits);
        let most = i128::from(size.range().1.min(Symbol::UNBOUNDED));
        let short = *digits < f64::MANTISSA_DIGITS && most * (excess + unit + 1) >= *below;
        let correction = if -2 * excess <= unit && !short {
            0.into()
        } else {
            let error = size * excess as i64 + self.half_unit(q, most)?;
            if short {
                error.floor_div(&(*below as i64).into())
            } else {
                error.minimum(&0.into()).maximum(&(-1).into())
            }
        };
        Some((size * (sign * p) as i64 + correction).floor_div(&(q as i64).into()))
    }

    /// Half a unit in the product's last place, times `q * below`: a step up at each power of two that it reaches.
    fn half_unit(&self, q: i128, most: i128) -> Option<Dim> {
        let (mut total, mut height) = (Dim::default(), 0);
        for power in self.above.ilog2() as i32 - self.below.ilog2() as i32 - 1..self.digits as i32 - 1 {
            let shifted = |value: i128, by: i32| if by < 0 { value >> -by } else { value << by };
            let first = -shifted(-self.below, power).div_euclid(self.above);
            if first > most {
                break;
            }
            let rise = shifted(q * self.below, power - self.digits as i32) - height;
            height += rise;
            let reached = self.size.floor_div(&(first as i64).into()).minimum(&1.into());
            total = total + reached * i64::try_from(rise).ok()?;
            (total.atom_count() <= MAX_ATOMS).then_some(())?;
        }
        Some(total)
    }

    /// A quotient on the same side of every multiple of a half.
    fn likeness(&self) -> Option<Quotient> {
        Some(Quotient { below: 4.into(), ..Quotient::whole(self.doubled().floor(1)? - self.doubled().floor(-1)?) })
    }
}

impl Real {
    pub fn dims(&self) -> Vec<&Dim> {
        match self {
            Self::Quotient(Quotient { above, below, .. }) => vec![above, below],
            Self::Product(product) | Self::Raised(product) => vec![&product.size],
        }
    }

    pub fn cast(self, to: DType) -> Option<Self> {
        match &self {
            Self::Product(product) | Self::Raised(product) if digits(to) < product.digits => None,
            _ => Some(self),
        }
    }

    /// The integer that `op` rounds it to.
    pub fn rounded(&self, op: Unary) -> Option<Dim> {
        match (self, op) {
            (Self::Quotient(quotient), _) => quotient.rounded(op),
            (Self::Product(product), Unary::Floor | Unary::Trunc) => product.floor(1),
            (Self::Product(product), Unary::Ceil) => product.floor(-1).map(|floor| -floor),
            (Self::Product(product), _) => product.likeness()?.rounded(op),
            (Self::Raised(product), Unary::Floor | Unary::Trunc) => {
                Some((product.doubled().floor(1)? + 1).floor_div(&2.into()))
            }
            _ => None,
        }
    }

    pub fn unary(self, op: Unary) -> Option<Self> {
        Some(Self::Quotient(match (op, self) {
            (Unary::Neg, Self::Quotient(x)) => Quotient { above: -x.above, ..x },
            (Unary::Abs, Self::Quotient(x)) => Quotient { above: x.above.abs(), ..x },
            (_, x) => Quotient::whole(x.rounded(op)?),
        }))
    }

    pub fn compare(&self, op: Binary, other: &Self) -> Option<Dim> {
        let is_half = |x: &Quotient| x.below.is(1) || x.below.is(2);
        let [left, right, _] = match (self, other) {
            (Self::Quotient(a), Self::Quotient(b)) if a.is_exact() || b.is_exact() || !(a.drifted || b.drifted) => {
                a.aligned(b)
            }
            (Self::Product(a), Self::Quotient(b)) if is_half(b) => a.likeness()?.aligned(b),
            (Self::Quotient(a), Self::Product(b)) if is_half(a) => a.aligned(&b.likeness()?),
            _ => None,
        }?;
        compare(op, &(left - right))
    }

    pub fn binary(&self, op: Binary, other: &Self) -> Option<Self> {
        let (Self::Quotient(a), Self::Quotient(b)) = (self, other) else { return None };
        a.binary(op, b).map(Self::Quotient)
    }

    pub fn with_literal(&self, op: Binary, literal: f64, dtype: DType) -> Option<Self> {
        let short = Quotient::literal(literal, dtype).and_then(|other| self.binary(op, &Self::Quotient(other)));
        short.or_else(|| match (self, op) {
            (Self::Product(product), Binary::Add) if literal == 0.5 => Some(Self::Raised(product.clone())),
            (Self::Quotient(x), Binary::Mul | Binary::Div) if x.is_exact() && x.above.is_non_negative() => {
                let factor =
                    if op == Binary::Mul { fraction(literal)? } else { fraction(literal).map(|(a, b)| (b, a))? };
                let by = x.below.as_const().filter(|&by| by <= DENOMINATOR as i64 && is_modest(&x.above))?;
                let (size, above, below) = (x.above.clone(), factor.0, factor.1 * i128::from(by));
                Some(Self::Product(Product { size, above, below, digits: digits(dtype) }))
            }
            _ => None,
        })
    }
}
