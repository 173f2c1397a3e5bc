//! Evaluates the expressions in an archive: SymPy's `srepr` of sizes, and the Python of its guards.

use latite_ir::{Builder, Dim};

use super::curve::Curve;
use crate::aten::Number;

const MAX_LENGTH: usize = 1 << 16;
const MAX_DEPTH: usize = 100;
/// A power with a size for its exponent is followed up to here.
const MAX_POWER: i64 = 1 << 48;

/// Binary operators, the longer spelling first, with their precedence and the function that each stands for.
const OPERATORS: &[(&str, u8, &str)] = &[
    ("**", 12, "pow"),
    ("//", 10, "floordiv"),
    ("*", 10, "mul"),
    ("/", 10, "truediv"),
    ("%", 10, "mod"),
    ("+", 9, "add"),
    ("-", 9, "sub"),
    ("<<", 8, "lshift"),
    (">>", 8, "rshift"),
    ("&", 7, "and_"),
    ("^", 6, "xor"),
    ("|", 5, "or_"),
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
const NEGATION: u8 = 11;

/// What an expression can name.
pub enum Name<'a> {
    Symbol(&'a str),
    /// `L['x'][0].size()[1]` has the path `x`, `0` and axis 1. An integer argument has no axis.
    Argument {
        path: Vec<String>,
        axis: Option<usize>,
    },
}

/// `None` if the text is not understood, is too large, or has a name that `look_up` lacks. `b` is a scratch builder,
/// and the result holds only under the guards that this adds to it.
pub fn evaluate(b: &mut Builder, text: &str, look_up: &mut dyn FnMut(Name) -> Option<Dim>) -> Option<Number> {
    let mut parser = Parser { b, rest: Some(text).filter(|text| text.len() <= MAX_LENGTH)?, look_up, depth: 0 };
    parser.expression(0).filter(|_| parser.rest.trim().is_empty())?.number
}

/// A value in one of two forms, or in both.
#[derive(Clone)]
struct Term {
    number: Option<Number>,
    curve: Option<Curve>,
}

impl Term {
    fn literal(&self) -> Option<Number> {
        self.number.clone().filter(|number| number.literal().is_some())
    }
}

impl<N: Into<Number>> From<N> for Term {
    fn from(number: N) -> Self {
        let number = number.into();
        Self {
            curve: number.size().filter(|size| size.as_const().is_none()).map(Curve::identity),
            number: Some(number),
        }
    }
}

struct Parser<'a, 'b> {
    b: &'b mut Builder,
    rest: &'a str,
    look_up: &'b mut dyn FnMut(Name) -> Option<Dim>,
    depth: usize,
}

impl<'a> Parser<'a, '_> {
    fn expression(&mut self, least_precedence: u8) -> Option<Term> {
        self.depth += 1;
        let mut left = (self.depth <= MAX_DEPTH).then(|| self.operand())??;
        // The right side of the last comparison, which a chain such as `2 <= n <= 8` uses again.
        let mut compared: Option<Term> = None;
        while let Some(&(spelling, precedence, function)) =
            self.next_operator().filter(|next| next.1 >= least_precedence)
        {
            self.expect(spelling)?;
            let right = self.expression(if function == "pow" { NEGATION } else { precedence + 1 })?;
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

    fn operand(&mut self) -> Option<Term> {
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
            "L" => self.argument(),
            "Symbol" => self.quoted_argument().and_then(|name| self.named(Name::Symbol(name))),
            "Float" => self.quoted_argument()?.parse().ok().map(|value| Number::Float(value).into()),
            digits if digits.starts_with(|first: char| first.is_ascii_digit()) => {
                let sign = ["-", "+"].into_iter().find(|sign| digits.ends_with('e') && self.expect(sign).is_some());
                let text = sign.map_or(digits.to_owned(), |sign| [digits, sign, self.word()].concat());
                text.parse::<i64>().map(Number::from).or_else(|_| text.parse().map(Number::Float)).ok().map(Term::from)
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

    fn argument(&mut self) -> Option<Term> {
        let (mut path, mut axis) = (Vec::new(), None);
        while axis.is_none() {
            if self.expect(".size()[").is_some() {
                axis = Some(self.until(']')?.parse().ok()?);
            } else if self.expect("[").is_some() {
                path.push(self.key()?);
            } else if self.expect(".").is_some() {
                path.push(self.word_with("_").to_owned());
            } else {
                break;
            }
        }
        self.named(Name::Argument { path, axis })
    }

    /// A number or a Python string, and the bracket after it.
    fn key(&mut self) -> Option<String> {
        let mut letters = self.rest.chars();
        let Some(quote @ ('\'' | '"')) = letters.next() else { return self.until(']').map(Into::into) };
        let mut key = String::new();
        while let Some(letter) = letters.next().filter(|&letter| letter != quote) {
            key.push(if letter == '\\' { letters.next()? } else { letter });
        }
        self.rest = letters.as_str();
        self.expect("]").map(|()| key)
    }

    /// The text in `('text', any=keywords)`.
    fn quoted_argument(&mut self) -> Option<&'a str> {
        self.expect("('")?;
        self.until('\'').filter(|_| self.until(')').is_some())
    }

    fn named(&mut self, name: Name) -> Option<Term> {
        (self.look_up)(name).map(|size| Number::Int(size).into())
    }

    fn apply(&mut self, function: &str, arguments: &[Term]) -> Option<Term> {
        let mut varying = arguments.iter().filter(|argument| argument.literal().is_none());
        let curve = varying.next().filter(|_| varying.next().is_none()).and_then(|only| only.curve.as_ref());
        let curve = curve.and_then(|curve| curve.then(function, arguments.iter().map(Term::literal).collect()));
        let numbers: Option<Vec<Number>> = arguments.iter().map(|argument| argument.number.clone()).collect();
        let steps = || curve.as_ref()?.steps(MAX_POWER).filter(|steps| steps.range().1 < MAX_POWER);
        match numbers.and_then(|numbers| self.exact(function, &numbers)).or_else(|| steps().map(Number::Int)) {
            Some(number) if number.size().is_some() => Some(number.into()),
            None if curve.is_none() => self.relate(function, arguments),
            number => Some(Term { number, curve }),
        }
    }

    /// `None` where only the device could compute it.
    fn exact(&mut self, function: &str, arguments: &[Number]) -> Option<Number> {
        let (nodes, guards) = (self.b.nodes.len(), self.b.guards.len());
        let result = Number::apply(self.b, function, arguments).ok().flatten();
        if self.b.nodes[nodes..].iter().any(|node| node.op.defined_symbol().is_some()) {
            self.b.forget_guards(guards);
            return None;
        }
        result
    }

    /// The operations that a curve takes part in with no size of its own.
    fn relate(&mut self, function: &str, arguments: &[Term]) -> Option<Term> {
        let [left, right] = arguments else { return None };
        if matches!(function, "eq" | "ne") {
            let both = [self.apply("ge", arguments)?, self.apply("le", arguments)?];
            let equal = self.apply("and_", &both)?;
            return if function == "eq" { Some(equal) } else { self.apply("sym_not", &[equal]) };
        }
        // Beside a smaller number, one huge power serves as well as another.
        let (power, other) = match function {
            "lt" | "le" | "gt" | "ge" if left.number.is_none() => (left, right),
            "lt" | "le" | "gt" | "ge" | "mod" | "floordiv" => (right, left),
            _ => return None,
        };
        let (capped, size) = (power.curve.as_ref()?.steps(MAX_POWER)?, other.number.as_ref()?.size()?);
        let outside = (&size - MAX_POWER + 1).maximum(&-&size).maximum(&0.into());
        self.b.guard(outside, format!("{size} must be from 0 to below {MAX_POWER}")).ok()?;
        let operands = [left, right].map(|side| side.number.clone().unwrap_or(Number::Int(capped.clone())));
        self.exact(function, &operands).map(Term::from)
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
        self.word_with("_.")
    }

    /// Letters, digits and these marks.
    fn word_with(&mut self, marks: &str) -> &'a str {
        let text = self.rest.trim_start();
        let end = text.find(|letter: char| !letter.is_ascii_alphanumeric() && !marks.contains(letter));
        let word;
        (word, self.rest) = text.split_at(end.unwrap_or(text.len()));
        word
    }
}
