//! Builds branches and loops. A side that is not taken must not fail the run, so its guards and the sizes that it finds
//! carry its condition.

use super::Builder;
use crate::control::alike;
use crate::{Control, DType, Dim, Error, Op, Result, Symbol, Type, Value};

#[derive(Debug, Default)]
pub(super) struct Bodies {
    /// For each body that has been entered: the product of the conditions so far, and how many `items` came before.
    open: Vec<(Dim, usize)>,
    /// The values that have been read as sizes, with their symbols.
    pub items: Vec<(Value, Symbol)>,
    loops: usize,
}

#[doc(hidden)]
impl Builder {
    /// The nodes added until [`Builder::leave`] matter only where `condition`, which is 1 or 0, is 1.
    pub fn enter(&mut self, condition: &Dim) {
        self.bodies.open.push((self.entered() * condition, self.bodies.items.len()));
    }

    pub fn leave(&mut self) {
        let Some((_, items)) = self.bodies.open.pop() else { return };
        if self.bodies.items.len() > items {
            self.bodies.items.truncate(items);
            self.forget_elements();
        }
    }

    /// How many bodies have been entered, and not left.
    pub fn depth(&self) -> usize {
        self.bodies.open.len()
    }

    /// 1 where the nodes that are being added matter, and else 0.
    pub fn entered(&self) -> Dim {
        self.bodies.open.last().map_or(1.into(), |(condition, _)| condition.clone())
    }

    /// A [`Control::Choose`] node, unless the choice can be made among sizes. The sides may differ in their extents.
    pub fn choose(&mut self, condition: &Dim, if_true: Value, if_false: Value) -> Result<Value> {
        let (first, second) = (self.ty(if_true).clone(), self.ty(if_false).clone());
        if !alike(&first, &second) {
            let problem = format!("one side gives {first} and the other {second}, but dtype and rank must agree");
            return Err(Error::operands("branch", problem));
        }
        if if_true == if_false || condition.as_const().is_some() {
            return Ok(if condition.is(0) { if_false } else { if_true });
        }
        let blend = |a: &[Dim], b: &[Dim]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| b + condition * (a - b)));
        let is_small = |sizes: &Vec<Dim>| sizes.iter().all(|size| size.offset().abs() <= Symbol::UNBOUNDED);
        let [a, b] = [if_true, if_false].map(|side| self.known_sizes(side).filter(is_small));
        if let (Some(a), Some(b), true) = (a, b, first == second && !first.elements().is(0)) {
            let sizes = self.add(Op::Sizes(blend(&a, &b)), &[])?;
            return self.reshape(sizes, &first.shape).and_then(|sizes| self.cast(sizes, first.dtype));
        }
        let ty = Type { dtype: first.dtype, shape: blend(&first.shape, &second.shape) };
        let condition = self.add(Op::Sizes(vec![condition.clone()]), &[])?;
        self.add(Control::Choose.op(ty), &[condition, if_true, if_false])
    }

    /// The id of a new loop, for its [`Control`] nodes.
    pub fn fresh_loop(&mut self) -> usize {
        self.bodies.loops += 1;
        self.bodies.loops - 1
    }

    /// The operands for an op that finds a size. It runs whichever side is taken, so it gets nothing to look at where it
    /// does not matter.
    pub(super) fn with_idle_operands(&mut self, op: &Op, operands: &[Value]) -> Result<Vec<Value>> {
        let (Some(symbol), false) = (op.defined_symbol(), self.bodies.open.is_empty()) else {
            return Ok(operands.to_vec());
        };
        let (least, most) = Dim::from(symbol).range();
        let is_item = matches!(op, Op::Item(_));
        let or_idle = |&operand: &Value| {
            let Type { dtype, shape } = self.ty(operand).clone();
            let shape = Vec::from_iter(shape.iter().map(|extent| Dim::from(extent.as_const().unwrap_or(0))));
            let idle =
                self.full(dtype, &shape, if is_item && dtype != DType::Bool { 0.clamp(least, most) } else { 0 })?;
            self.choose(&self.entered(), operand, idle)
        };
        operands.iter().map(or_idle).collect()
    }
}
