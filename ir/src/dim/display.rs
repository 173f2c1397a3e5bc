use std::fmt;

use super::{Atom, Dim, Symbol};
use crate::text::Name;

impl fmt::Display for Symbol {
    /// Quotes a name that is not an identifier.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Name(self.name()).fmt(f)
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |dims: &[Dim]| dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::Symbol(symbol) => symbol.fmt(f),
            Self::FloorDiv(a, b) => write!(f, "div({a}, {b})"),
            Self::Mod(a, b) => write!(f, "mod({a}, {b})"),
            Self::Min(dims) => write!(f, "min({})", list(dims)),
            Self::Max(dims) => write!(f, "max({})", list(dims)),
        }
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.terms.is_none() {
            return self.constant.fmt(f);
        }
        for (number, term) in self.terms().iter().enumerate() {
            f.write_str([["", "-"], [" + ", " - "]][usize::from(number > 0)][usize::from(term.coefficient < 0)])?;
            if term.coefficient.unsigned_abs() != 1 {
                write!(f, "{}*", term.coefficient.unsigned_abs())?;
            }
            f.write_str(&term.atoms.iter().map(Atom::to_string).collect::<Vec<_>>().join("*"))?;
        }
        match self.constant {
            0 => Ok(()),
            constant => write!(f, " {} {}", if constant < 0 { '-' } else { '+' }, constant.unsigned_abs()),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
