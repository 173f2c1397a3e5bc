//! A branch on a run-time condition: both sides are computed, and a select takes one.

use latite_ir::{Binary, Builder, DType, Dim, Error, PadMode, Result, Unary, Value};

use super::pad::pad;

/// Call [`Branch::enter`] before adding each side's nodes, and [`Branch::merge`] after both.
#[derive(Debug, Clone, Copy)]
pub struct Branch {
    /// A bool of rank 0.
    condition: Value,
    known: Option<bool>,
    /// The condition of the branch that this one lies in.
    outer: Option<Value>,
}

impl Branch {
    /// `predicate` has one element, and is true unless zero.
    pub fn new(b: &mut Builder, predicate: Value) -> Result<Self> {
        let condition = b.reshape(predicate, &[]).and_then(|scalar| b.cast(scalar, DType::Bool))?;
        let known = b.known_sizes(condition).and_then(|sizes| sizes[0].as_const()).map(|truth| truth != 0);
        let outer = b.set_condition(None);
        b.set_condition(outer);
        Ok(Self { condition, known, outer })
    }

    /// The side that every run takes, if there is one. Then only that side need be added, with no further call.
    pub fn known(&self) -> Option<bool> {
        self.known
    }

    pub fn enter(&self, b: &mut Builder, side: bool) -> Result<()> {
        let taken = if side { self.condition } else { b.unary(Unary::BitNot, self.condition)? };
        let taken = self.outer.map_or(Ok(taken), |outer| b.binary(Binary::BitAnd, outer, taken))?;
        b.set_condition(Some(taken));
        Ok(())
    }

    /// Ends the branch without merging its sides.
    pub fn leave(&self, b: &mut Builder) {
        b.set_condition(self.outer);
    }

    /// The results of the side that is taken. Where the two differ in shape, the condition is read as a size.
    pub fn merge(&self, b: &mut Builder, if_true: &[Value], if_false: &[Value]) -> Result<Vec<Value>> {
        self.leave(b);
        if if_true.len() != if_false.len() {
            return Err(Error::operands("branch", "the two sides have different numbers of results"));
        }
        if_true.iter().zip(if_false).map(|(&if_true, &if_false)| self.choose(b, if_true, if_false)).collect()
    }

    fn choose(&self, b: &mut Builder, if_true: Value, if_false: Value) -> Result<Value> {
        let (first, second) = (b.ty(if_true).clone(), b.ty(if_false).clone());
        if first == second {
            return if if_true == if_false { Ok(if_true) } else { b.select(self.condition, if_true, if_false) };
        }
        if (first.dtype, first.rank()) != (second.dtype, second.rank()) {
            let problem = format!("one side gives {first} and the other {second}, but dtype and rank must agree");
            return Err(Error::operands("branch", problem));
        }
        let room: Vec<Dim> = first.shape.iter().zip(&second.shape).map(|(a, b)| a.maximum(b)).collect();
        let mut filled = |mut x: Value| {
            for (axis, extent) in room.iter().enumerate() {
                let missing = extent - b.extent(x, axis)?;
                x = pad(b, x, &[(axis, 0.into(), missing)], PadMode::Constant, None)?;
            }
            Ok(x)
        };
        let (if_true, if_false) = (filled(if_true)?, filled(if_false)?);
        let (chosen, taken) = (b.select(self.condition, if_true, if_false)?, b.item(self.condition)?);
        let mut extents = first.shape.iter().zip(&second.shape).enumerate();
        extents.try_fold(chosen, |x, (axis, (first, second))| b.narrow(x, axis, 0, second + &taken * (first - second)))
    }
}
