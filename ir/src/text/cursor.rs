//! Tokens. White space and `#` comments may stand between any two.

use std::str::FromStr;

use super::{continues_word, starts_word};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    /// Starts at a token, or is empty.
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut cursor = Self { text, rest: text };
        cursor.advance(0);
        cursor
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.trim_start_matches(|c| c != '\n').trim_start();
        }
        taken
    }

    pub fn error(&self, problem: impl ToString) -> Error {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Error::Parse { line: before.matches('\n').count() + 1, column, problem: problem.to_string() }
    }

    pub fn expected(&self, what: &str) -> Error {
        let found: String = self.rest.chars().take_while(|c| !c.is_whitespace()).take(20).collect();
        let found = if found.is_empty() { "the end".into() } else { format!("`{}`", found.escape_debug()) };
        self.error(format!("expected {what}, found {found}"))
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn sees(&self, punctuation: &str) -> bool {
        self.rest.starts_with(punctuation)
    }

    pub fn sees_digit(&self) -> bool {
        self.rest.starts_with(|c: char| c.is_ascii_digit())
    }

    pub fn sees_number(&self) -> bool {
        self.sees_digit() || self.sees("-") || matches!(self.next_word(), "inf" | "nan" | "true" | "false")
    }

    pub fn eat(&mut self, punctuation: &str) -> bool {
        self.sees(punctuation) && !self.advance(punctuation.len()).is_empty()
    }

    pub fn expect(&mut self, punctuation: &str) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected(&format!("`{punctuation}`"))) }
    }

    fn prefix(&self, belongs: impl Fn(char) -> bool) -> &'a str {
        &self.rest[..self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len())]
    }

    fn next_word(&self) -> &'a str {
        if self.rest.starts_with(starts_word) { self.prefix(continues_word) } else { "" }
    }

    pub fn keyword(&mut self, word: &str) -> bool {
        self.next_word() == word && self.eat(word)
    }

    /// Takes `word` and `punctuation` if both come next.
    pub fn keyword_then(&mut self, word: &str, punctuation: &str) -> bool {
        let mut ahead = *self;
        let found = ahead.keyword(word) && ahead.eat(punctuation);
        if found {
            *self = ahead;
        }
        found
    }

    /// A word that `lookup` knows.
    pub fn one_of<T>(&mut self, what: &str, lookup: impl Fn(&'a str) -> Option<T>) -> Result<T> {
        let word = self.next_word();
        let found = lookup(word).filter(|_| !word.is_empty()).ok_or_else(|| self.expected(what))?;
        self.advance(word.len());
        Ok(found)
    }

    /// A word or a string.
    pub fn name(&mut self) -> Result<String> {
        if self.sees("\"") { self.string() } else { self.one_of("a name", Some).map(str::to_owned) }
    }

    /// What follows the `%` of a value.
    pub fn label(&mut self) -> Result<String> {
        if self.sees_digit() { Ok(self.advance(self.prefix(continues_word).len()).to_owned()) } else { self.name() }
    }

    /// A string in double quotes, with Rust's escapes.
    pub fn string(&mut self) -> Result<String> {
        let mut chars = self.rest.strip_prefix('"').ok_or_else(|| self.expected("a string"))?.chars();
        let mut string = String::new();
        loop {
            match chars.next().ok_or_else(|| self.error("this string has no end"))? {
                '"' => break,
                '\\' => string.push(unescape(&mut chars).ok_or_else(|| self.error("this string has a bad escape"))?),
                other => string.push(other),
            }
        }
        self.advance(self.rest.len() - chars.as_str().len());
        Ok(string)
    }

    fn parsed<T: FromStr>(&mut self, token: &str, what: &str) -> Result<T> {
        let value = token.parse().map_err(|_| self.expected(what))?;
        self.advance(token.len());
        Ok(value)
    }

    pub fn integer<T: FromStr>(&mut self) -> Result<T> {
        let sign = usize::from(self.sees("-"));
        let digits = self.rest[sign..].bytes().take_while(u8::is_ascii_digit).count();
        self.parsed(&self.rest[..sign + digits], "an integer in range")
    }

    pub fn float<T: FromStr>(&mut self) -> Result<T> {
        self.parsed(self.prefix(|c| continues_word(c) || c == '-' || c == '+'), "a number")
    }

    /// Items between commas, up to and including `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.sees(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    pub fn bracketed<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("[")?;
        self.list("]", item)
    }
}

fn unescape(chars: &mut std::str::Chars<'_>) -> Option<char> {
    match chars.next()? {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        '0' => Some('\0'),
        'u' => {
            let (digits, rest) = chars.as_str().strip_prefix('{')?.split_once('}')?;
            *chars = rest.chars();
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)
        }
        other => matches!(other, '\\' | '"' | '\'').then_some(other),
    }
}
