//! The text form, described in `docs/ir.md`. Programs store their CPU segments in it, so it is part of the file format.
//!
//! ```
//! let graph = latite_ir::Graph::parse(
//!     "symbol n 1..512 hint 16
//!      graph(%a: i64[n], %b: bool[n]) {
//!          %nonzero = ne %a, 0
//!          %y = bitwise_or %nonzero, %b
//!          return %y
//!      }",
//! )?;
//! assert_eq!(latite_ir::Graph::parse(&graph.to_string())?, graph);
//! # Ok::<(), latite_ir::Error>(())
//! ```

mod cursor;
mod literals;
mod ops;
mod parse;
mod print;

use std::fmt;

fn starts_word(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_'
}

fn continues_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '.'
}

/// Prints a name, in quotes unless it is a word.
pub(crate) struct Name<'a>(pub &'a str);

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = self.0.starts_with(starts_word) && self.0.chars().all(continues_word);
        if plain { f.write_str(self.0) } else { write!(f, "{:?}", self.0) }
    }
}

fn joined<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
