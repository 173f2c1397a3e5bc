//! Conversions, sums and products, which keep the canonical form.

use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Neg, Sub};

use super::{Atom, Dim, Symbol, Term};

impl Dim {
    /// Takes terms in any order, and terms with no atoms.
    pub(crate) fn from_terms(mut terms: Vec<Term>, mut constant: i64) -> Self {
        terms.sort_by(|a, b| a.atoms.cmp(&b.atoms));
        let mut merged: Vec<Term> = Vec::with_capacity(terms.len());
        for term in terms {
            match merged.last_mut() {
                _ if term.atoms.is_empty() => constant = constant.saturating_add(term.coefficient),
                Some(last) if last.atoms == term.atoms => {
                    last.coefficient = last.coefficient.saturating_add(term.coefficient);
                }
                _ => merged.push(term),
            }
        }
        merged.retain(|term| term.coefficient != 0);
        Self { terms: (!merged.is_empty()).then(|| merged.into()), constant }
    }

    fn plus(&self, other: &Self) -> Self {
        let constant = self.constant.saturating_add(other.constant);
        match (&self.terms, &other.terms) {
            (terms, None) | (None, terms) => Self { terms: terms.clone(), constant },
            _ => Self::from_terms([self.terms(), other.terms()].concat(), constant),
        }
    }

    fn scaled(&self, factor: i64) -> Self {
        match factor {
            0 => 0.into(),
            1 => self.clone(),
            _ => {
                let scale = |term: &Term| Term {
                    atoms: term.atoms.clone(),
                    coefficient: term.coefficient.saturating_mul(factor),
                };
                let terms = self.terms.as_ref().map(|terms| terms.iter().map(scale).collect());
                Self { terms, constant: self.constant.saturating_mul(factor) }
            }
        }
    }

    fn minus(&self, other: &Self) -> Self {
        self.plus(&other.scaled(-1))
    }

    fn times(&self, other: &Self) -> Self {
        if self.terms.is_none() {
            return other.scaled(self.constant);
        }
        if other.terms.is_none() {
            return self.scaled(other.constant);
        }
        let mut terms = [self.scaled(other.constant).terms(), other.scaled(self.constant).terms()].concat();
        for (a, b) in self.terms().iter().flat_map(|a| other.terms().iter().map(move |b| (a, b))) {
            let mut atoms = [&a.atoms[..], &b.atoms[..]].concat();
            atoms.sort();
            terms.push(Term { atoms, coefficient: a.coefficient.saturating_mul(b.coefficient) });
        }
        Self::from_terms(terms, self.constant.saturating_mul(other.constant))
    }
}

impl From<i64> for Dim {
    fn from(constant: i64) -> Self {
        Self { terms: None, constant }
    }
}

impl From<i32> for Dim {
    fn from(constant: i32) -> Self {
        i64::from(constant).into()
    }
}

impl From<usize> for Dim {
    fn from(constant: usize) -> Self {
        i64::try_from(constant).unwrap_or(i64::MAX).into()
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Self {
        dim.clone()
    }
}

impl From<Term> for Dim {
    fn from(term: Term) -> Self {
        Self::from_terms(vec![term], 0)
    }
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Self {
        Term { atoms: vec![atom], coefficient: 1 }.into()
    }
}

impl From<&Symbol> for Dim {
    /// A symbol with one possible value is that value.
    fn from(symbol: &Symbol) -> Self {
        if symbol.0.max.is(symbol.0.min) { symbol.0.min.into() } else { Atom::Symbol(symbol.clone()).into() }
    }
}

impl From<Symbol> for Dim {
    fn from(symbol: Symbol) -> Self {
        (&symbol).into()
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $by:ident) => {
        operator!($name, $method, $by, Dim);
        operator!($name, $method, $by, &Dim);
    };
    ($name:ident, $method:ident, $by:ident, $left:ty) => {
        impl $name<&Dim> for $left {
            type Output = Dim;
            fn $method(self, other: &Dim) -> Dim {
                self.$by(other)
            }
        }
        impl $name<Dim> for $left {
            type Output = Dim;
            fn $method(self, other: Dim) -> Dim {
                self.$by(&other)
            }
        }
        impl $name<i64> for $left {
            type Output = Dim;
            fn $method(self, other: i64) -> Dim {
                self.$by(&other.into())
            }
        }
    };
}
operator!(Add, add, plus);
operator!(Sub, sub, minus);
operator!(Mul, mul, times);

impl Neg for &Dim {
    type Output = Dim;
    fn neg(self) -> Dim {
        self.scaled(-1)
    }
}

impl Neg for Dim {
    type Output = Dim;
    fn neg(self) -> Dim {
        self.scaled(-1)
    }
}

impl<D: std::borrow::Borrow<Dim>> Sum<D> for Dim {
    fn sum<I: Iterator<Item = D>>(dims: I) -> Self {
        let (mut terms, mut constant) = (Vec::new(), 0i64);
        for dim in dims {
            terms.extend_from_slice(dim.borrow().terms());
            constant = constant.saturating_add(dim.borrow().constant);
        }
        Self::from_terms(terms, constant)
    }
}

impl<D: std::borrow::Borrow<Dim>> Product<D> for Dim {
    fn product<I: Iterator<Item = D>>(dims: I) -> Self {
        dims.fold(1.into(), |product: Dim, dim| product.times(dim.borrow()))
    }
}
