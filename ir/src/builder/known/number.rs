//! Arithmetic on one known element. `None` is the answer wherever the result might not be exact.

use std::collections::BTreeSet;

use super::real::{Quotient, Real};
use crate::{Binary, DType, Dim, Scalar, Symbol, Tensor, Unary};

/// The most atoms in an element's expression, which keeps it shallow and quick to simplify.
pub(super) const MAX_ATOMS: usize = 384;

#[derive(Debug, Clone)]
pub(super) enum Number {
    Int(Dim),
    Float(f64),
    Real(Real),
}

fn nonzero(dim: &Dim) -> Dim {
    if dim.may_be_zero() { dim.abs().minimum(&1.into()) } else { 1.into() }
}

pub(super) fn truncated_div(a: &Dim, b: &Dim) -> Dim {
    let sign = |dim: &Dim| dim.step() * 2 - 1;
    a.abs().floor_div(&b.abs()) * sign(a) * sign(b)
}

/// The outcome of a comparison whose left side exceeds its right by `gap`.
pub(super) fn compare(op: Binary, gap: &Dim) -> Option<Dim> {
    Some(match op {
        Binary::Eq => -nonzero(gap) + 1,
        Binary::Ne => nonzero(gap),
        Binary::Ge => gap.step(),
        Binary::Gt => (gap - 1).step(),
        Binary::Le => (-gap).step(),
        Binary::Lt => (-gap - 1).step(),
        _ => return None,
    })
}

/// Sizes are taken to fit 32 bits. A narrower or an unsigned type needs a proof that nothing wraps.
fn fitted(dim: Dim, dtype: DType) -> Option<Number> {
    let (least, most) = dtype.int_range()?;
    let (low, high) = dim.range();
    let wide = dtype.bits() >= 32 && dim.as_const().is_none();
    let fits = (i128::from(low) >= least || wide && least < 0) && (i128::from(high) <= most || wide);
    fits.then_some(Number::Int(dim))
}

fn rounded(value: f64, dtype: DType) -> Option<Number> {
    Tensor::scalar(dtype, value).element(0).and_then(Number::from_scalar)
}

impl Number {
    pub fn from_scalar(scalar: Scalar) -> Option<Self> {
        match scalar {
            Scalar::Int(value) => i64::try_from(value).ok().map(|value| Self::Int(value.into())),
            Scalar::Float(value) => Some(Self::Float(value)),
        }
    }

    pub fn as_int(&self) -> Option<&Dim> {
        if let Self::Int(dim) = self { Some(dim) } else { None }
    }

    fn dims(&self) -> Vec<&Dim> {
        match self {
            Self::Int(dim) => vec![dim],
            Self::Float(_) => Vec::new(),
            Self::Real(real) => real.dims(),
        }
    }

    pub fn symbols(&self) -> BTreeSet<Symbol> {
        self.dims().into_iter().flat_map(Dim::symbols).collect()
    }

    pub fn is_small(&self) -> bool {
        self.dims().into_iter().map(Dim::atom_count).sum::<usize>() <= MAX_ATOMS
    }

    pub fn as_real(&self, dtype: DType) -> Option<Real> {
        match self {
            Self::Int(dim) => Some(Real::Quotient(Quotient::whole(dim.clone()))),
            Self::Float(value) => Quotient::literal(*value, dtype).map(Real::Quotient),
            Self::Real(real) => Some(real.clone()),
        }
    }

    pub fn cast(self, to: DType) -> Option<Self> {
        match (&self, self.as_int().and_then(Dim::as_const)) {
            (_, Some(value)) => Tensor::scalar(to, value).element(0).and_then(Self::from_scalar),
            (Self::Float(value), _) if to.is_float() || to == DType::Bool => rounded(*value, to),
            (Self::Float(value), _) => (value.abs() < 9e18).then(|| fitted((*value as i64).into(), to))?,
            _ if matches!(to, DType::F32 | DType::F64) => self.as_real(to)?.cast(to).map(Self::Real),
            (Self::Int(size), _) if to == DType::Bool => Some(Self::Int(nonzero(size))),
            (Self::Int(size), _) => fitted(size.clone(), to),
            _ if to == DType::Bool => self.binary(Binary::Ne, &Self::Float(0.0), DType::F64),
            (Self::Real(real), _) => fitted(real.rounded(Unary::Trunc)?, to),
        }
    }

    /// `self` where `condition` is 1, and `other` where it is 0.
    pub fn blend(&self, other: &Self, condition: &Dim) -> Option<Self> {
        let (a, b) = (self.as_int()?, other.as_int()?);
        (is_modest(a) && is_modest(b)).then(|| Self::Int(b + condition * (a - b)))
    }

    pub fn unary(self, op: Unary, dtype: DType) -> Option<Self> {
        match (op, self) {
            (Unary::LogicalNot, x) => Some(Self::Int(-x.cast(DType::Bool)?.as_int()? + 1)),
            (Unary::BitNot, Self::Int(x)) if dtype == DType::Bool => Some(Self::Int(-x + 1)),
            (Unary::Neg, Self::Int(x)) if is_modest(&x) => fitted(-x, dtype),
            (Unary::Abs, Self::Int(x)) if is_modest(&x) => fitted(x.abs(), dtype),
            (Unary::Neg, Self::Float(x)) => rounded(-x, dtype),
            (Unary::Abs, Self::Float(x)) => rounded(x.abs(), dtype),
            (Unary::Floor, Self::Float(x)) => rounded(x.floor(), dtype),
            (Unary::Ceil, Self::Float(x)) => rounded(x.ceil(), dtype),
            (Unary::Trunc, Self::Float(x)) => rounded(x.trunc(), dtype),
            (Unary::Round, Self::Float(x)) => rounded(x.round_ties_even(), dtype),
            (Unary::Sqrt, Self::Float(x)) => rounded(x.sqrt(), dtype),
            (_, Self::Real(x)) => x.unary(op).map(Self::Real),
            _ => None,
        }
    }

    /// `dtype` is that of the operands.
    pub fn binary(&self, op: Binary, other: &Self, dtype: DType) -> Option<Self> {
        match (self, other) {
            _ if op.is_logical() => {
                let (a, b) = (self.clone().cast(DType::Bool)?, other.clone().cast(DType::Bool)?);
                on_bools(op, a.as_int()?, b.as_int()?).map(Self::Int)
            }
            (Self::Int(a), Self::Int(b)) if op.is_comparison() => compare(op, &gap(a, b)?).map(Self::Int),
            (Self::Int(a), Self::Int(b)) if dtype == DType::Bool => on_bools(op, a, b).map(Self::Int),
            (Self::Int(a), Self::Int(b)) => fitted(on_ints(op, a, b)?, dtype),
            (Self::Float(a), Self::Float(b)) => on_floats(op, *a, *b, dtype),
            _ if op.is_comparison() => self.as_real(dtype)?.compare(op, &other.as_real(dtype)?).map(Self::Int),
            (Self::Real(a), Self::Float(b)) => a.with_literal(op, *b, dtype).map(Self::Real),
            (Self::Float(_), Self::Real(_)) if matches!(op, Binary::Add | Binary::Mul) => other.binary(op, self, dtype),
            _ => self.as_real(dtype)?.binary(op, &other.as_real(dtype)?).map(Self::Real),
        }
    }
}

/// Whether sums and products of this and its like are far from where a [`Dim`] saturates.
pub(super) fn is_modest(dim: &Dim) -> bool {
    let numbers = dim.terms().iter().map(|term| term.coefficient).chain([dim.offset()]);
    numbers.into_iter().all(|number| number.unsigned_abs() <= 1 << 31)
}

/// An expression with the sign of `a - b`.
fn gap(a: &Dim, b: &Dim) -> Option<Dim> {
    match (a.as_const(), b.as_const()) {
        (Some(a), Some(b)) => Some((a.cmp(&b) as i64).into()),
        _ if a.range().1 < b.range().0 => Some((-1).into()),
        _ if a.range().0 > b.range().1 => Some(1.into()),
        _ => (is_modest(a) && is_modest(b)).then(|| a - b),
    }
}

fn on_bools(op: Binary, a: &Dim, b: &Dim) -> Option<Dim> {
    match op {
        Binary::LogicalAnd | Binary::BitAnd | Binary::Min => Some(a.minimum(b)),
        Binary::LogicalOr | Binary::BitOr | Binary::Max => Some(a.maximum(b)),
        Binary::LogicalXor | Binary::BitXor => Some((a - b).abs()),
        _ => None,
    }
}

fn on_ints(op: Binary, a: &Dim, b: &Dim) -> Option<Dim> {
    let literals = a.as_const().zip(b.as_const());
    Some(match (op, literals) {
        (Binary::Add, Some((a, b))) => a.checked_add(b)?.into(),
        (Binary::Sub, Some((a, b))) => a.checked_sub(b)?.into(),
        (Binary::Mul, Some((a, b))) => a.checked_mul(b)?.into(),
        (Binary::Div, Some((a, b))) => a.checked_div(b)?.into(),
        (Binary::Pow, Some((a, b))) => a.checked_pow(b.try_into().ok()?)?.into(),
        (Binary::Min, _) => a.minimum(b),
        (Binary::Max, _) => a.maximum(b),
        _ if !is_modest(a) || !is_modest(b) => return None,
        (Binary::Add, _) => a + b,
        (Binary::Sub, _) => a - b,
        (Binary::Mul, _) => a * b,
        (Binary::Div, _) => truncated_div(a, b),
        (Binary::FloorDiv, _) => a.floor_div(b),
        (Binary::Mod, _) => a.modulo(b),
        (Binary::Rem, _) => a.abs().modulo(&b.abs()) * (a.step() * 2 - 1),
        (Binary::Pow, _) if b.is(2) => a * a,
        _ => return None,
    })
}

fn on_floats(op: Binary, a: f64, b: f64, dtype: DType) -> Option<Number> {
    let order = a.partial_cmp(&b)?;
    let value = match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::Pow if b == 0.5 && a > 0.0 => a.sqrt(),
        _ => return compare(op, &(order as i64).into()).map(Number::Int),
    };
    rounded(value, dtype)
}
