//! Elementwise compositions, written as arithmetic.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use latite_ir::{Binary, Builder, DType, Error, Result, Unary, Value};

use super::{compute_type, widen};

/// Adds the nodes of an expression, such as `formula(b, [x], |[x]| x * x.sigmoid())`.
///
/// Operands of f16 and bf16 are widened first, and the result is rounded to the first operand's type.
pub fn formula<const N: usize>(
    b: &mut Builder,
    mut operands: [Value; N],
    expression: impl for<'s> FnOnce([Term<'s>; N]) -> Term<'s>,
) -> Result<Value> {
    let dtype = b.dtype(operands[0]);
    for operand in &mut operands {
        *operand = widen(b, *operand)?;
    }
    let scope = RefCell::new(Scope { builder: std::mem::take(b), failure: None });
    let result = expression(operands.map(|value| Term { scope: &scope, value })).value;
    let Scope { builder, failure } = scope.into_inner();
    *b = builder;
    match failure {
        Some(error) => Err(error),
        None if b.dtype(result) == compute_type(dtype) => b.cast(result, dtype),
        None => Ok(result),
    }
}

struct Scope {
    builder: Builder,
    /// Operators cannot return errors, so the first is kept for the end.
    failure: Option<Error>,
}

/// A value within a [`formula`]. A number beside it takes its dtype.
#[derive(Clone, Copy)]
pub struct Term<'s> {
    scope: &'s RefCell<Scope>,
    value: Value,
}

/// A term, or a number.
pub trait Operand<'s>: Copy {
    fn beside(self, other: Term<'s>) -> Term<'s>;
}

impl<'s> Operand<'s> for Term<'s> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'s> Operand<'s> for f64 {
    fn beside(self, other: Term<'s>) -> Term<'s> {
        other.then(|b, x| Ok(b.scalar(b.dtype(x), self)))
    }
}

macro_rules! unary_methods {
    ($($method:ident = $op:ident),*) => {$(
        pub fn $method(self) -> Self {
            self.then(|b, x| b.unary(Unary::$op, x))
        }
    )*};
}

macro_rules! binary_methods {
    ($($method:ident = $op:ident),*) => {$(
        pub fn $method(self, other: impl Operand<'s>) -> Self {
            self.binary(Binary::$op, other)
        }
    )*};
}

impl<'s> Term<'s> {
    /// Applies any other composition.
    pub fn then(self, compose: impl FnOnce(&mut Builder, Value) -> Result<Value>) -> Self {
        let mut scope = self.scope.borrow_mut();
        match compose(&mut scope.builder, self.value) {
            Ok(value) => Self { value, ..self },
            Err(error) => {
                scope.failure.get_or_insert(error);
                self
            }
        }
    }

    pub fn binary(self, op: Binary, other: impl Operand<'s>) -> Self {
        let other = other.beside(self).value;
        self.then(|b, x| b.binary(op, x, other))
    }

    unary_methods!(abs = Abs, floor = Floor, trunc = Trunc, round = Round, sqrt = Sqrt, rsqrt = Rsqrt, exp = Exp);
    unary_methods!(expm1 = Expm1, log = Log, log1p = Log1p, sin = Sin, cos = Cos, tanh = Tanh, sigmoid = Sigmoid);
    unary_methods!(erf = Erf);
    binary_methods!(
        min = Min,
        max = Max,
        pow = Pow,
        atan2 = Atan2,
        eq = Eq,
        ne = Ne,
        lt = Lt,
        le = Le,
        gt = Gt,
        ge = Ge
    );

    pub fn clamp(self, least: impl Operand<'s>, most: impl Operand<'s>) -> Self {
        self.max(least).min(most)
    }

    pub fn power_of(self, base: f64) -> Self {
        base.beside(self).pow(self)
    }

    pub fn square(self) -> Self {
        self * self
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.then(|b, x| b.cast(x, dtype))
    }

    pub fn dtype(self) -> DType {
        self.scope.borrow().builder.dtype(self.value)
    }

    /// This, but `other` where the condition holds.
    pub fn unless(self, condition: Self, other: impl Operand<'s>) -> Self {
        let other = other.beside(self).value;
        self.then(|b, x| b.select(condition.value, other, x))
    }

    /// This where the condition holds, and else `other`.
    pub fn when(self, condition: Self, other: impl Operand<'s>) -> Self {
        let other = other.beside(self).value;
        self.then(|b, x| b.select(condition.value, x, other))
    }

    /// The polynomial with these coefficients, the highest power's first.
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        coefficients[1..].iter().fold(coefficients[0].beside(self), |sum, &coefficient| sum * self + coefficient)
    }
}

macro_rules! operators {
    ($($operator:ident::$method:ident),*) => {$(
        impl<'s, O: Operand<'s>> $operator<O> for Term<'s> {
            type Output = Self;
            fn $method(self, other: O) -> Self {
                self.binary(Binary::$operator, other)
            }
        }

        impl<'s> $operator<Term<'s>> for f64 {
            type Output = Term<'s>;
            fn $method(self, other: Term<'s>) -> Term<'s> {
                self.beside(other).binary(Binary::$operator, other)
            }
        }
    )*};
}
operators!(Add::add, Sub::sub, Mul::mul, Div::div, BitAnd::bitand, BitOr::bitor);

impl Neg for Term<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.then(|b, x| b.unary(Unary::Neg, x))
    }
}

impl Not for Term<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.then(|b, x| b.unary(Unary::BitNot, x))
    }
}
