//! Roots, logarithms and powers of a size. They are no polynomials, but they only rise or only fall, so an integer that
//! follows from one is a sum of steps, whose places a search can find.

use latite_ir::{Builder, Dim};

use crate::aten::Number;

const MAX_CALLS: usize = 16;
const MAX_STEPS: usize = 64;
/// Monotonic in either operand.
const MONOTONIC: &str = "add sub mul neg pow min max sqrt log2 float floor ceil trunc round lt le gt ge";

/// A monotonic function of one size.
#[derive(Clone)]
pub struct Curve {
    size: Dim,
    /// Each function and its arguments, of which the missing one is the result so far.
    calls: Vec<(String, Vec<Option<Number>>)>,
}

impl Curve {
    pub fn identity(size: Dim) -> Self {
        Self { size, calls: Vec::new() }
    }

    /// `None` unless the result is monotonic too.
    pub fn then(&self, function: &str, arguments: Vec<Option<Number>>) -> Option<Self> {
        let (low, high) = self.size.range();
        let keeps_sign = || [low, high].into_iter().all(|end| self.at(end).and_then(|y| y.literal()) >= Some(0.0));
        let monotonic = match (Number::canonical(function), &arguments[..]) {
            ("truediv" | "floordiv", [None, _]) => true,
            ("pow", [None, _]) => keeps_sign(),
            ("pow", [Some(base), None]) => base.literal()? > 0.0,
            (name, _) => MONOTONIC.split(' ').any(|known| known == name),
        };
        let calls = [&self.calls[..], &[(function.to_owned(), arguments)]].concat();
        (monotonic && calls.len() <= MAX_CALLS).then(|| Self { size: self.size.clone(), calls })
    }

    fn at(&self, size: i64) -> Option<Number> {
        self.calls.iter().try_fold(Number::from(size), |x, (function, arguments)| {
            let mut operands: Vec<Number> =
                arguments.iter().map(|given| given.as_ref().unwrap_or(&x).clone()).collect();
            // An integer power could overflow.
            if Number::canonical(function) == "pow" {
                operands[0] = Number::Float(operands[0].literal()?);
            }
            Number::apply(&mut Builder::new(), function, &operands).ok().flatten()
        })
    }

    /// The curve as a size, with values above `most` cut off. `None` unless it takes only a few values, all integers.
    pub fn steps(&self, most: i64) -> Option<Dim> {
        let height = |size: i64| {
            let value = self.at(size)?.literal()?.min(most as f64);
            (value.fract() == 0.0 && value >= -most as f64).then_some(value as i64)
        };
        let (low, high) = self.size.range();
        let (mut sum, mut pending) = (Dim::from(height(low)?), vec![(low, high)]);
        while let Some((from, to)) = pending.pop() {
            let (rise, middle) = (height(to)? - height(from)?, from.midpoint(to));
            match to.checked_sub(from)? {
                _ if rise == 0 => {}
                1 => sum = sum + (&self.size - to).step() * rise,
                _ => pending.extend([(from, middle), (middle, to)]),
            }
            if sum.terms().len() > MAX_STEPS {
                return None;
            }
        }
        Some(sum)
    }
}
