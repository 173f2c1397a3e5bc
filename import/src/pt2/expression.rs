//! Evaluates the expressions in an archive: SymPy's `srepr` of sizes, and the Python of its guards.

use latite_ir::{Builder, Dim};

use crate::aten::Number;

const MAX_LENGTH: usize = 1 << 16;
const MAX_DEPTH: usize = 100;

/// Binary operators by falling precedence, the longer spelling first, and the function that each stands for.
const OPERATORS: &[(&str, u8, &str)] = &[
    ("**", 8, "pow"),
    ("//", 6, "floordiv"),
    ("*", 6, "mul"),
    ("/", 6, "truediv"),
    ("%", 6, "mod"),
    ("+", 5, "add"),
    ("-", 5, "sub"),
    ("==", COMPARISON, "eq"),
    ("!=", COMPARISON, "ne"),
    ("<=", COMPARISON, "le"),
    (">=", COMPARISON, "ge"),
    ("<", COMPARISON, "lt"),
    (">", COMPARISON, "gt"),
    ("and ", 2, "and_"),
    ("or ", 1, "or_"),
];
const COMPARISON: u8 = 4;
const NEGATION: u8 = 7;

/// What an expression can name.
pub enum Name<'a> {
    Symbol(&'a str),
    /// `L['x'][0].size()[1]` has the path `x`, `0` and axis 1.
    Extent {
        path: Vec<&'a str>,
        axis: usize,
    },
}

/// `None` if the text is not understood, is too large, or has a name that `look_up` lacks.
pub fn evaluate(b: &mut Builder, text: &str, look_up: &mut dyn FnMut(Name) -> Option<Dim>) -> Option<Number> {
    let mut parser = Parser { b, rest: Some(text).filter(|text| text.len() <= MAX_LENGTH)?, look_up, depth: 0 };
    parser.expression(0).filter(|_| parser.rest.trim().is_empty())
}

struct Parser<'a, 'b> {
    b: &'b mut Builder,
    rest: &'a str,
    look_up: &'b mut dyn FnMut(Name) -> Option<Dim>,
    depth: usize,
}

impl<'a> Parser<'a, '_> {
    fn expression(&mut self, least_precedence: u8) -> Option<Number> {
        self.depth += 1;
        let mut left = (self.depth <= MAX_DEPTH).then(|| self.operand())??;
        // The right side of the last comparison, which a chain such as `2 <= n <= 8` uses again.
        let mut compared: Option<Number> = None;
        while let Some(&(spelling, precedence, function)) =
            self.next_operator().filter(|next| next.1 >= least_precedence)
        {
            self.expect(spelling)?;
            let right = self.expression(precedence + 1)?;
            left = match compared.take().filter(|_| precedence == COMPARISON) {
                Some(middle) => {
                    self.apply(function, &[middle, right.clone()]).and_then(|link| self.apply("and_", &[left, link]))?
                }
                None => self.apply(function, &[left, right.clone()])?,
            };
            compared = (precedence == COMPARISON).then_some(right);
        }
        self.depth -= 1;
        Some(left)
    }

    fn next_operator(&self) -> Option<&'static (&'static str, u8, &'static str)> {
        OPERATORS.iter().find(|(spelling, ..)| self.rest.trim_start().starts_with(spelling))
    }

    fn operand(&mut self) -> Option<Number> {
        if self.expect("-").is_some() {
            return self.expression(NEGATION).and_then(|operand| self.apply("neg", &[operand]));
        }
        if self.expect("(").is_some() {
            return self.expression(0).filter(|_| self.expect(")").is_some());
        }
        match self.word() {
            "not" => self.expression(COMPARISON).and_then(|operand| self.apply("sym_not", &[operand])),
            "True" | "true" => Some(true.into()),
            "False" | "false" => Some(false.into()),
            "L" => self.extent(),
            "Symbol" => self.quoted_argument().and_then(|name| self.named(Name::Symbol(name))),
            "Float" => self.quoted_argument()?.parse().ok().map(Number::Float),
            digits if digits.starts_with(|first: char| first.is_ascii_digit()) => {
                digits.parse::<i64>().map(Number::from).or_else(|_| digits.parse().map(Number::Float)).ok()
            }
            function if self.expect("(").is_some() => {
                let mut arguments = vec![self.expression(0)?];
                while self.expect(",").is_some() {
                    arguments.push(self.expression(0)?);
                }
                self.expect(")").and_then(|()| self.apply(function, &arguments))
            }
            name => self.named(Name::Symbol(name)),
        }
    }

    fn extent(&mut self) -> Option<Number> {
        let mut path = Vec::new();
        while self.expect("[").is_some() {
            path.push(self.until(']')?.trim_matches(['\'', '"']));
        }
        self.expect(".size()[")?;
        let axis = self.until(']')?.parse().ok()?;
        self.named(Name::Extent { path, axis })
    }

    /// The text in `('text', any=keywords)`.
    fn quoted_argument(&mut self) -> Option<&'a str> {
        self.expect("('")?;
        self.until('\'').filter(|_| self.until(')').is_some())
    }

    fn named(&mut self, name: Name) -> Option<Number> {
        (self.look_up)(name).map(Number::Int)
    }

    fn apply(&mut self, function: &str, arguments: &[Number]) -> Option<Number> {
        Number::apply(self.b, function, arguments).ok().flatten()
    }

    fn expect(&mut self, text: &str) -> Option<()> {
        self.rest = self.rest.trim_start().strip_prefix(text)?;
        Some(())
    }

    fn until(&mut self, end: char) -> Option<&'a str> {
        let before;
        (before, self.rest) = self.rest.split_once(end)?;
        Some(before)
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let end = text.find(|letter: char| !letter.is_ascii_alphanumeric() && !"_.".contains(letter));
        let word;
        (word, self.rest) = text.split_at(end.unwrap_or(text.len()));
        word
    }
}
