//! What can be proved about an expression from its symbols' bounds. A failed proof is never an error.

use super::{Atom, Dim, Symbol, Term};

type Interval = (i128, i128);
/// Bounds that some symbols have in place of their own.
type Narrowed<'a> = &'a dyn Fn(&Symbol) -> Option<(i64, i64)>;

/// How many replacements one proof may try in all.
const PROOF_STEPS: u32 = 48;
/// Each step may multiply the terms, so a proof gives up on a longer sum.
const PROOF_TERMS: usize = 64;

/// A proof stops short of numbers that could saturate.
const MAX_REACH: u128 = 1 << 56;

fn multiply(a: Interval, b: Interval) -> Interval {
    let corners = [a.0.saturating_mul(b.0), a.0.saturating_mul(b.1), a.1.saturating_mul(b.0), a.1.saturating_mul(b.1)];
    corners.into_iter().fold((i128::MAX, i128::MIN), |(low, high), corner| (low.min(corner), high.max(corner)))
}

impl Atom {
    fn interval(&self) -> Interval {
        self.interval_where(&|_| None)
    }

    fn interval_where(&self, narrowed: Narrowed) -> Interval {
        let of = |dim: &Dim| dim.interval_where(narrowed);
        let extreme = |dims: &[Dim], pick: fn(i128, i128) -> i128| {
            dims.iter().map(of).reduce(|a, b| (pick(a.0, b.0), pick(a.1, b.1))).unwrap_or_default()
        };
        match self {
            Self::Symbol(symbol) => match narrowed(symbol) {
                Some((least, most)) => (least.into(), most.into()),
                None => (symbol.0.min.into(), of(&symbol.0.max).1),
            },
            Self::FloorDiv(a, b) => match (of(a), of(b)) {
                ((low, high), (least, most)) if least > 0 => {
                    (low.div_euclid(least).min(low.div_euclid(most)), high.div_euclid(least).max(high.div_euclid(most)))
                }
                ((low, high), (0, _)) => (low.min(0), high.max(0)),
                ((low, high), _) => {
                    let reach = low.saturating_abs().max(high.saturating_abs());
                    (-reach, reach)
                }
            },
            Self::Mod(_, b) => {
                let (least, most) = of(b);
                (least.saturating_add(1).min(0), most.saturating_sub(1).max(0))
            }
            Self::Min(dims) => extreme(dims, i128::min),
            Self::Max(dims) => extreme(dims, i128::max),
        }
    }

    /// Symbolic expressions that this atom is known not to exceed.
    fn ceilings(&self) -> Vec<Dim> {
        match self {
            Self::Symbol(symbol) if symbol.0.max.as_const().is_none() => vec![symbol.0.max.clone()],
            // A remainder by a size of zero is only ever asked for by an element that does not exist.
            Self::Mod(_, b) if b.as_const().is_none() && b.interval().0 >= 0 => vec![b - 1],
            Self::Min(dims) => dims.clone(),
            _ => Vec::new(),
        }
    }
}

impl Term {
    fn interval_where(&self, narrowed: Narrowed) -> Interval {
        let coefficient = self.coefficient.into();
        self.atoms.iter().map(|atom| atom.interval_where(narrowed)).fold((coefficient, coefficient), multiply)
    }
}

impl Dim {
    fn interval(&self) -> Interval {
        self.interval_where(&|_| None)
    }

    fn interval_where(&self, narrowed: Narrowed) -> Interval {
        let start = (self.constant.into(), self.constant.into());
        let add = |sum: Interval, term: Interval| (sum.0.saturating_add(term.0), sum.1.saturating_add(term.1));
        self.terms().iter().map(|term| term.interval_where(narrowed)).fold(start, add)
    }

    /// The greatest magnitude of a number in the sum.
    fn reach(&self) -> u128 {
        let numbers = self.terms().iter().map(|term| term.coefficient).chain([self.constant]);
        numbers.map(i64::unsigned_abs).fold(0, u64::max).into()
    }

    /// Inclusive bounds on the value, which need not be tight.
    pub fn range(&self) -> (i64, i64) {
        self.range_where(&|_| None)
    }

    /// The same, where some symbols have other bounds than their own.
    #[doc(hidden)]
    pub fn range_where(&self, narrowed: Narrowed) -> (i64, i64) {
        let (low, high) = self.interval_where(narrowed);
        let clamp = |bound: i128| bound.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        (clamp(low), clamp(high))
    }

    pub fn may_be_zero(&self) -> bool {
        let (low, high) = self.interval();
        low <= 0 && high >= 0
    }

    /// Whether `self >= 0` can be proved.
    pub fn is_non_negative(&self) -> bool {
        self.prove_non_negative(&mut { PROOF_STEPS })
    }

    /// Whether `self <= other` can be proved.
    pub fn is_at_most(&self, other: &Dim) -> bool {
        (other - self).is_non_negative()
    }

    /// Whether `0 <= self < extent` can be proved.
    pub fn is_index_into(&self, extent: &Dim) -> bool {
        self.is_non_negative() && self.is_at_most(&(extent - 1))
    }

    /// Replaces one atom at a time by a bound that can only lower the sum, hoping that terms then cancel.
    fn prove_non_negative(&self, steps: &mut u32) -> bool {
        let (low, high) = self.interval();
        if low >= 0 || high < 0 || self.terms().len() > PROOF_TERMS {
            return low >= 0;
        }
        for term in self.terms() {
            for (position, atom) in term.atoms.iter().enumerate() {
                let mut rest = term.clone();
                rest.atoms.remove(position);
                if rest.atoms.iter().any(|other| other.interval().0 < 0) {
                    continue;
                }
                let rest = Dim::from(rest);
                for lowered in self.lowered(term, atom, &rest) {
                    if *steps == 0 {
                        return false;
                    }
                    *steps -= 1;
                    if lowered.prove_non_negative(steps) {
                        return true;
                    }
                }
            }
        }
        false
    }

    /// Expressions whose being non-negative implies that of `self`, where `term` is `rest * atom`.
    fn lowered(&self, term: &Term, atom: &Atom, rest: &Dim) -> Vec<Dim> {
        let others = || self - Dim::from(term.clone());
        let with = |bounds: &[Dim]| bounds.iter().map(|bound| others() + rest * bound).collect::<Vec<_>>();
        let (least, most) = atom.interval();
        let literal = |bound: i128| i64::try_from(bound).map_or(Vec::new(), |bound| with(&[bound.into()]));
        match (atom, term.coefficient < 0) {
            // Scaling by the divisor clears the division: `b * (a / b)` lies in `a - b + 1..=a`. The whole is an
            // integer, so it is enough for it to be above -1.
            (Atom::FloorDiv(a, b), negative) if b.interval().0 >= 0 && !b.is(0) => {
                let bound = if negative { a.clone() } else { a - b + 1 };
                let usable = (negative || b.interval().0 > 0) && self.reach() * a.reach().max(b.reach()) < MAX_REACH;
                usable.then(|| others() * b + rest * bound + b - 1).into_iter().collect()
            }
            (Atom::Max(dims), false) => with(dims),
            (_, false) if term.atoms.len() > 1 && least > 0 => literal(least),
            (_, false) => Vec::new(),
            (_, true) => match atom.ceilings() {
                ceilings if ceilings.is_empty() && term.atoms.len() > 1 && most < i32::MAX.into() => literal(most),
                ceilings => with(&ceilings),
            },
        }
    }

    pub fn minimum(&self, other: &Dim) -> Dim {
        self.extreme(other, false)
    }

    pub fn maximum(&self, other: &Dim) -> Dim {
        self.extreme(other, true)
    }

    fn extreme(&self, other: &Dim, greatest: bool) -> Dim {
        if let (Some(a), Some(b)) = (self.as_const(), other.as_const()) {
            return if greatest { a.max(b) } else { a.min(b) }.into();
        }
        let beats = |a: &Dim, b: &Dim| if greatest { b.is_at_most(a) } else { a.is_at_most(b) };
        if beats(self, other) {
            return self.clone();
        }
        if beats(other, self) {
            return other.clone();
        }
        let candidates = |dim: &Dim| match (dim.as_atom(), greatest) {
            (Some(Atom::Max(dims)), true) | (Some(Atom::Min(dims)), false) => dims.clone(),
            _ => vec![dim.clone()],
        };
        let mut kept = candidates(self);
        for candidate in candidates(other) {
            if !kept.iter().any(|held| beats(held, &candidate)) {
                kept.retain(|held| !beats(&candidate, held));
                kept.push(candidate);
            }
        }
        kept.sort();
        match kept.len() {
            1 => kept.remove(0),
            _ if greatest => Atom::Max(kept).into(),
            _ => Atom::Min(kept).into(),
        }
    }

    pub fn abs(&self) -> Dim {
        self.maximum(&-self)
    }

    /// 1 where `self >= 0`, and else 0.
    pub fn step(&self) -> Dim {
        (self + 1).maximum(&0.into()).minimum(&1.into())
    }
}
