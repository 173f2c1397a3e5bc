//! Division and remainder, simplified as far as the bounds allow.

use super::{Atom, Dim, Term};

/// Python's `divmod`, except that a zero divisor gives zeros.
pub(super) fn floor_div_mod(a: i64, b: i64) -> (i64, i64) {
    if b == 0 {
        return (0, 0);
    }
    let (quotient, remainder) = (a.wrapping_div(b), a.wrapping_rem(b));
    if remainder != 0 && (remainder < 0) != (b < 0) { (quotient - 1, remainder + b) } else { (quotient, remainder) }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.saturating_abs() } else { gcd(b, a.wrapping_rem(b)) }
}

impl Term {
    fn exact_div(&self, divisor: &Term) -> Option<Term> {
        if self.coefficient.checked_rem(divisor.coefficient)? != 0 {
            return None;
        }
        let mut atoms = self.atoms.clone();
        for atom in &divisor.atoms {
            atoms.remove(atoms.iter().position(|held| held == atom)?);
        }
        Some(Term { atoms, coefficient: self.coefficient / divisor.coefficient })
    }
}

impl Dim {
    /// `(q, r)` with `self = q * divisor + r`, moving whole multiples into q.
    fn split(&self, divisor: &Dim) -> (Dim, Dim) {
        let Some(lead) = divisor.terms().iter().max_by_key(|term| term.atoms.len()) else {
            let lead = Term { atoms: Vec::new(), coefficient: divisor.constant };
            let (mut quotient, mut rest) = (Vec::new(), Vec::new());
            for term in self.terms() {
                match term.exact_div(&lead) {
                    Some(multiple) => quotient.push(multiple),
                    None => rest.push(term.clone()),
                }
            }
            let (whole, left) = floor_div_mod(self.constant, divisor.constant);
            return (Dim::from_terms(quotient, whole), Dim::from_terms(rest, left));
        };
        let (mut quotient, mut rest) = (Dim::default(), self.clone());
        loop {
            let shorter = rest.terms().iter().filter_map(|term| term.exact_div(lead)).find_map(|multiple| {
                let multiple = Dim::from(multiple);
                let left = &rest - &multiple * divisor;
                (left.terms().len() < rest.terms().len()).then_some((multiple, left))
            });
            let Some((multiple, left)) = shorter else { return (quotient, rest) };
            (quotient, rest) = (quotient + multiple, left);
        }
    }

    /// The greatest integer that divides the expression whatever its symbols are; 0 for the literal 0.
    pub fn common_factor(&self) -> i64 {
        self.terms().iter().fold(self.constant.saturating_abs(), |factor, term| gcd(factor, term.coefficient))
    }

    /// Finds a factor g of `divisor` with `self = g * high + low` and `0 <= low < g`, so that only `high` is left to
    /// divide. Gives `(g, high, low, divisor / g)`.
    fn shared_factor(&self, divisor: &Dim) -> Option<(Dim, Dim, Dim, Dim)> {
        let mut coefficients: Vec<i64> = self.terms().iter().map(|term| term.coefficient.saturating_abs()).collect();
        coefficients.sort_unstable_by(|a, b| b.cmp(a));
        let content = divisor.common_factor();
        let running = coefficients.into_iter().scan(content, |factor, coefficient| {
            *factor = gcd(*factor, coefficient);
            Some(*factor)
        });
        let mut factors: Vec<Dim> = running.filter(|&factor| factor > 1).map(Dim::from).collect();
        if divisor.as_const().is_none() {
            factors.push(divisor.split(&content.into()).0);
            factors.extend(divisor.terms()[0].atoms.iter().cloned().map(Dim::from));
        }
        factors.dedup();
        factors.into_iter().filter(|factor| factor != divisor).find_map(|factor| {
            let (rest, inexact) = divisor.split(&factor);
            let (high, low) = self.split(&factor);
            (inexact.is(0) && !high.is(0) && low.is_index_into(&factor)).then_some((factor, high, low, rest))
        })
    }

    pub fn floor_div(&self, divisor: &Dim) -> Dim {
        if let (Some(a), Some(b)) = (self.as_const(), divisor.as_const()) {
            return floor_div_mod(a, b).0.into();
        }
        if divisor.is(0) {
            return 0.into();
        }
        if !divisor.is_non_negative() {
            let flipped = -divisor;
            let negative = flipped.is_non_negative();
            return if negative {
                (-self).floor_div(&flipped)
            } else {
                Atom::FloorDiv(self.clone(), divisor.clone()).into()
            };
        }
        let (quotient, rest) = self.split(divisor);
        if rest.is(0) || rest.is_index_into(divisor) {
            return quotient;
        }
        if let Some((_, high, _, divisor)) = rest.shared_factor(divisor) {
            return quotient + high.floor_div(&divisor);
        }
        match (&rest - rest.constant).as_atom() {
            Some(Atom::FloorDiv(a, b)) if b.is_non_negative() => {
                quotient + (a + b * rest.constant).floor_div(&(b * divisor))
            }
            _ => quotient + Dim::from(Atom::FloorDiv(rest, divisor.clone())),
        }
    }

    pub fn ceil_div(&self, divisor: &Dim) -> Dim {
        if divisor.is_non_negative() { (self + divisor - 1).floor_div(divisor) } else { -(-self).floor_div(divisor) }
    }

    /// The remainder, with the divisor's sign.
    pub fn modulo(&self, divisor: &Dim) -> Dim {
        if let (Some(a), Some(b)) = (self.as_const(), divisor.as_const()) {
            return floor_div_mod(a, b).1.into();
        }
        if divisor.is(0) {
            return 0.into();
        }
        if !divisor.is_non_negative() {
            return Atom::Mod(self.clone(), divisor.clone()).into();
        }
        let rest = self.split(divisor).1;
        if rest.is(0) || rest.is_index_into(divisor) {
            return rest;
        }
        if let Some((factor, high, low, divisor)) = rest.shared_factor(divisor) {
            return factor * high.modulo(&divisor) + low;
        }
        match rest.as_atom() {
            Some(Atom::Mod(a, b)) if b.split(divisor).1.is(0) => a.modulo(divisor),
            _ => Atom::Mod(rest, divisor.clone()).into(),
        }
    }

    /// Joins `n * (x / n) + x % n` back into `x`, wherever that leaves fewer terms.
    pub fn recombined(&self) -> Dim {
        if self.terms().len() < 2 {
            return self.clone();
        }
        for term in self.terms() {
            for (position, atom) in term.atoms.iter().enumerate() {
                let Atom::Mod(a, b) = atom else { continue };
                let mut scale = term.clone();
                scale.atoms.remove(position);
                let (scale, quotient) = (Dim::from(scale), a.floor_div(b));
                // The quotient may itself be cut off by a remainder: `n * (x / n % m) + x % n` is `x % (n * m)`.
                let outer = self.terms().iter().flat_map(|term| &term.atoms).filter_map(|atom| match atom {
                    Atom::Mod(inner, m) if *inner == quotient => Some((Dim::from(atom.clone()), a.modulo(&(b * m)))),
                    _ => None,
                });
                for (high, whole) in std::iter::once((quotient.clone(), a.clone())).chain(outer) {
                    let left = self - Dim::from(term.clone()) - &scale * b * high;
                    if left.terms().len() + 2 <= self.terms().len() {
                        return (left + scale * whole).recombined();
                    }
                }
            }
        }
        self.clone()
    }
}
