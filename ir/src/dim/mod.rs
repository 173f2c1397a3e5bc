//! Integer expressions over bounded symbols: tensor extents, and the shader generator's index arithmetic.
//!
//! A [`Dim`] is a polynomial in canonical form, so expressions that are equal as polynomials compare equal. Symbols
//! carry their bounds, which lets `min(n, 512)` or `(4 * i + 1) / 4` simplify with no context. Building an expression
//! saturates rather than overflows, and [`Dim::eval`] reports overflow.

mod arithmetic;
mod display;
mod divide;
mod range;

use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct SymbolData {
    name: String,
    min: i64,
    max: Dim,
    hint: i64,
}

/// An integer that is known only at run time. Within a graph, a name stands for one symbol.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol(Arc<SymbolData>);

impl Symbol {
    /// The upper bound of a symbol that was given none.
    pub const UNBOUNDED: i64 = i32::MAX as i64;

    /// Bounds are inclusive. `hint` is a typical value, which guides tuning and never changes a result.
    pub fn new(name: impl Into<String>, min: i64, max: Option<i64>, hint: i64) -> Self {
        let max = max.unwrap_or(Self::UNBOUNDED).max(min);
        Self(Arc::new(SymbolData { name: name.into(), min, max: max.into(), hint: hint.clamp(min, max) }))
    }

    /// A variable that runs over `0..extent`.
    pub fn index(name: impl Into<String>, extent: &Dim) -> Self {
        // Over nothing the variable is never used, but its bounds must still be in order.
        let max = if extent.range().1 < 1 { 0.into() } else { extent - 1 };
        Self(Arc::new(SymbolData { name: name.into(), min: 0, max, hint: 0 }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn min_value(&self) -> i64 {
        self.0.min
    }

    pub fn max_value(&self) -> Option<i64> {
        self.0.max.as_const().filter(|&max| max != Self::UNBOUNDED)
    }

    pub fn hint(&self) -> i64 {
        self.0.hint
    }
}

/// A factor that is not a polynomial. Division rounds down. Dividing by zero evaluates to zero, but simplifying
/// takes a divisor not to be zero: `n / n` is 1.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Symbol(Symbol),
    FloorDiv(Dim, Dim),
    Mod(Dim, Dim),
    Min(Vec<Dim>),
    Max(Vec<Dim>),
}

/// A nonzero coefficient times one or more atoms, in order.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term {
    pub atoms: Vec<Atom>,
    pub coefficient: i64,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim {
    /// Sorted by their atoms, which differ.
    terms: Option<Arc<[Term]>>,
    constant: i64,
}

impl Dim {
    /// The expression is the sum of these and [`Dim::offset`].
    pub fn terms(&self) -> &[Term] {
        self.terms.as_deref().unwrap_or_default()
    }

    /// The constant part.
    pub fn offset(&self) -> i64 {
        self.constant
    }

    pub fn as_const(&self) -> Option<i64> {
        self.terms.is_none().then_some(self.constant)
    }

    pub fn as_usize(&self) -> Option<usize> {
        self.as_const()?.try_into().ok()
    }

    /// Whether this is the literal `value`.
    pub fn is(&self, value: i64) -> bool {
        self.as_const() == Some(value)
    }

    fn as_atom(&self) -> Option<&Atom> {
        match self.terms() {
            [Term { atoms, coefficient: 1 }] if atoms.len() == 1 && self.constant == 0 => atoms.first(),
            _ => None,
        }
    }

    pub fn as_symbol(&self) -> Option<&Symbol> {
        match self.as_atom()? {
            Atom::Symbol(symbol) => Some(symbol),
            _ => None,
        }
    }

    /// `(symbol, a, b)` if this is `a * symbol + b`.
    pub fn as_linear(&self) -> Option<(&Symbol, i64, i64)> {
        let [Term { atoms, coefficient }] = self.terms() else { return None };
        let [Atom::Symbol(symbol)] = &atoms[..] else { return None };
        Some((symbol, *coefficient, self.constant))
    }

    /// How many symbols and operators the expression has, at any depth.
    pub fn atom_count(&self) -> usize {
        let inside = |atom: &Atom| match atom {
            Atom::Symbol(_) => 0,
            Atom::FloorDiv(a, b) | Atom::Mod(a, b) => a.atom_count() + b.atom_count(),
            Atom::Min(dims) | Atom::Max(dims) => dims.iter().map(Self::atom_count).sum(),
        };
        self.terms().iter().flat_map(|term| &term.atoms).map(|atom| 1 + inside(atom)).sum()
    }

    /// Whether sizes that are made from this one would soon be too large.
    #[doc(hidden)]
    pub fn is_long(&self) -> bool {
        self.atom_count() > 64
    }

    pub fn symbols(&self) -> BTreeSet<Symbol> {
        let mut symbols = BTreeSet::new();
        self.collect_symbols(&mut symbols);
        symbols
    }

    pub fn collect_symbols(&self, symbols: &mut BTreeSet<Symbol>) {
        for atom in self.terms().iter().flat_map(|term| &term.atoms) {
            match atom {
                Atom::Symbol(symbol) => drop(symbols.insert(symbol.clone())),
                Atom::FloorDiv(a, b) | Atom::Mod(a, b) => [a, b].iter().for_each(|dim| dim.collect_symbols(symbols)),
                Atom::Min(dims) | Atom::Max(dims) => dims.iter().for_each(|dim| dim.collect_symbols(symbols)),
            }
        }
    }

    /// `None` if a symbol has no value or the arithmetic overflows.
    pub fn eval(&self, value_of: &dyn Fn(&Symbol) -> Option<i64>) -> Option<i64> {
        self.terms().iter().try_fold(self.constant, |sum, term| {
            let product = term.atoms.iter().try_fold(term.coefficient, |p, atom| p.checked_mul(atom.eval(value_of)?));
            sum.checked_add(product?)
        })
    }

    /// The value at every symbol's hint.
    pub fn hint(&self) -> i64 {
        self.eval(&|symbol| Some(symbol.hint())).unwrap_or(i64::MAX)
    }

    /// Replaces the symbols for which `replacement` has an expression, and simplifies.
    pub fn substitute(&self, replacement: &dyn Fn(&Symbol) -> Option<Dim>) -> Dim {
        let inner = |dim: &Dim| dim.substitute(replacement);
        let replace = |atom: &Atom| match atom {
            Atom::Symbol(symbol) => replacement(symbol).unwrap_or_else(|| symbol.into()),
            Atom::FloorDiv(a, b) => inner(a).floor_div(&inner(b)),
            Atom::Mod(a, b) => inner(a).modulo(&inner(b)),
            Atom::Min(dims) => dims.iter().map(inner).reduce(|a, b| a.minimum(&b)).unwrap_or_default(),
            Atom::Max(dims) => dims.iter().map(inner).reduce(|a, b| a.maximum(&b)).unwrap_or_default(),
        };
        let terms = self.terms().iter().map(|term| term.atoms.iter().map(replace).product::<Dim>() * term.coefficient);
        terms.sum::<Dim>() + self.constant
    }
}

impl Atom {
    fn eval(&self, value_of: &dyn Fn(&Symbol) -> Option<i64>) -> Option<i64> {
        match self {
            Self::Symbol(symbol) => value_of(symbol),
            Self::FloorDiv(a, b) => Some(divide::floor_div_mod(a.eval(value_of)?, b.eval(value_of)?).0),
            Self::Mod(a, b) => Some(divide::floor_div_mod(a.eval(value_of)?, b.eval(value_of)?).1),
            Self::Min(dims) => dims.iter().try_fold(i64::MAX, |least, dim| Some(least.min(dim.eval(value_of)?))),
            Self::Max(dims) => dims.iter().try_fold(i64::MIN, |most, dim| Some(most.max(dim.eval(value_of)?))),
        }
    }
}
