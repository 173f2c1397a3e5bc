//! Keeps sizes small. A slice clamps its ends, so each crop of a dynamic axis would mention the size before it several
//! times. Most of those clamps are idle in any run that passes the guards so far.

use std::collections::HashMap;

use super::Builder;
use crate::{Atom, Dim, Result, Symbol};

/// A long size gives up its clamps for a guard. One with a symbol that may be negative, as the ends of a slice may that
/// a run reads, keeps them up to this many atoms.
const MAX_SIGNED_ATOMS: usize = 400;
/// A length at which no crop reaches the end of its axis.
const LONG: i64 = 1 << 24;
/// How many ranges of a symbol one proof may look at.
const PROOF_RANGES: u32 = 512;

/// The least value of each symbol that the first `guards` guards allow.
#[derive(Debug, Default)]
pub(super) struct Bounds {
    least: HashMap<Symbol, i64>,
    guards: usize,
    /// Whether a size is 0 throughout a range of its one symbol. Each layer of a model asks about the same sizes.
    proofs: HashMap<(Dim, (i64, i64)), bool>,
}

impl Builder {
    /// An expression for `size` with as few clamps as the guards so far allow. If it would still be large, this gives
    /// what it is for long inputs, and guards that it is. Counts from data are often short, so a size made of several
    /// is [abridged](Builder::abridge) instead.
    pub fn simplify(&mut self, size: &Dim) -> Result<Dim> {
        if !has_clamp(size) {
            return Ok(size.clone());
        }
        self.learn_bounds();
        let symbols = Vec::from_iter(size.symbols());
        let unclamped = without_clamps(size);
        let is_equal = |form: &Dim| match &symbols[..] {
            [symbol] => {
                let claim = (form - size, self.range_of(symbol));
                let prove = |(gap, range): &(Dim, _)| is_zero(gap, symbol, *range, &mut { PROOF_RANGES });
                *self.bounds.proofs.entry(claim).or_insert_with_key(prove)
            }
            _ => (form - size).substitute(&|symbol| Some(within(symbol, self.range_of(symbol)))).is(0),
        };
        let forms = [unclamped.clone(), unclamped.maximum(&0.into())];
        if let Some(form) = forms.into_iter().find(is_equal) {
            return Ok(form);
        }
        let signed = symbols.iter().any(|symbol| symbol.min_value() < 0);
        if !size.is_long() || signed && size.atom_count() <= MAX_SIGNED_ATOMS {
            return Ok(size.clone());
        }
        let abridged = self.abridge(size)?;
        if abridged != *size {
            return Ok(abridged);
        }
        self.guard(size - &unclamped, format!("the input must be long enough to leave {unclamped} elements here"))?;
        Ok(unclamped)
    }

    fn range_of(&self, symbol: &Symbol) -> (i64, i64) {
        let (least, most) = Dim::from(symbol).range();
        (self.bounds.least.get(symbol).copied().unwrap_or(least), most)
    }

    fn learn_bounds(&mut self) {
        for index in self.bounds.guards..self.guards.len() {
            let gap = &self.guards[index].must_be_zero;
            let [symbol] = &Vec::from_iter(gap.symbols())[..] else { continue };
            let (mut least, mut most) = self.range_of(symbol);
            let fails = |range| !gap.substitute(&|_| Some(within(symbol, range))).may_be_zero();
            while least < most && fails((least, least)) {
                let middle = least.midpoint(most).min(most - 1);
                if fails((least, middle)) { least = middle + 1 } else { most = middle }
            }
            self.bounds.least.insert(symbol.clone(), least);
        }
        self.bounds.guards = self.guards.len();
    }
}

fn within(symbol: &Symbol, (least, most): (i64, i64)) -> Dim {
    Symbol::new(symbol.name(), least, Some(most), least).into()
}

/// Halves the range until each part decides all clamps.
fn is_zero(gap: &Dim, symbol: &Symbol, (least, most): (i64, i64), ranges: &mut u32) -> bool {
    let narrowed = gap.substitute(&|_| Some(within(symbol, (least, most))));
    if narrowed.is(0) || gap.eval(&|_| Some(least)) != Some(0) || *ranges == 0 {
        return narrowed.is(0);
    }
    *ranges -= 1;
    let middle = least.midpoint(most).min(most - 1);
    [(least, middle), (middle + 1, most)].into_iter().all(|half| is_zero(&narrowed, symbol, half, ranges))
}

fn has_clamp(size: &Dim) -> bool {
    size.terms().iter().flat_map(|term| &term.atoms).any(|atom| match atom {
        Atom::Symbol(_) => false,
        Atom::FloorDiv(a, b) | Atom::Mod(a, b) => has_clamp(a) || has_clamp(b),
        Atom::Min(_) | Atom::Max(_) => true,
    })
}

/// Replaces each `min` and `max` by the operand that wins where axes are long, and positions typical.
fn without_clamps(size: &Dim) -> Dim {
    let typical = |symbol: &Symbol| match Dim::from(symbol).range() {
        (0.., most) => Some(most.min(LONG).max(symbol.min_value())),
        _ => Some(symbol.hint()),
    };
    let value = |dim: &&Dim| dim.eval(&typical);
    let resolve = |atom: &Atom| match atom {
        Atom::Symbol(symbol) => symbol.into(),
        Atom::FloorDiv(a, b) => without_clamps(a).floor_div(&without_clamps(b)),
        Atom::Mod(a, b) => without_clamps(a).modulo(&without_clamps(b)),
        Atom::Min(dims) => dims.iter().min_by_key(value).map(without_clamps).unwrap_or_default(),
        Atom::Max(dims) => dims.iter().max_by_key(value).map(without_clamps).unwrap_or_default(),
    };
    let terms = size.terms().iter().map(|term| term.atoms.iter().map(resolve).product::<Dim>() * term.coefficient);
    terms.sum::<Dim>() + size.offset()
}
