//! Builds branches and loops. A side that is not taken must not fail the run, so its guards and the sizes that it finds
//! carry its condition.

use super::Builder;
use crate::control::alike;
use crate::{Control, DType, Dim, Error, Op, Result, Symbol, Type, Value};

/// Each choice between sizes doubles their terms. Past this many, the result is read back as a size of its own.
const MAX_BLENDED_TERMS: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Bodies {
    /// For each body that has been entered: the product of the conditions so far, and how many `items` came before.
    open: Vec<(Dim, usize)>,
    /// The values that have been read as sizes, with their symbols.
    pub items: Vec<(Value, Symbol)>,
    /// The number of the pass in each loop that has been entered, with the loop's depth.
    passes: Vec<(usize, Value)>,
    /// The depth of the outermost body that has a guard which never holds.
    pub doomed: Option<usize>,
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
        let depth = self.depth();
        self.bodies.doomed.take_if(|own| *own > depth);
        self.bodies.passes.retain(|&(own, _)| own <= depth);
        if self.bodies.items.len() > items {
            self.bodies.items.truncate(items);
            self.forget_elements();
        }
    }

    /// Makes the body that was last entered a loop's, whose passes `number` counts.
    pub fn count_passes(&mut self, number: Value) {
        self.bodies.passes.push((self.depth(), number));
    }

    /// The number of the pass in each loop around the nodes that are being added.
    pub fn passes(&self) -> Vec<Value> {
        self.bodies.passes.iter().map(|&(_, number)| number).collect()
    }

    /// As [`Builder::item_within`] from 0, for a value that is within its bounds even on a side that is not taken.
    pub fn item_on_any_side(&mut self, value: Value, max: Option<i64>, hint: i64) -> Result<Dim> {
        let open = std::mem::take(&mut self.bodies.open);
        let size = self.item_within(value, 0, max, hint);
        self.bodies.open = open;
        size
    }

    /// Whether every run that reaches the nodes being added breaks a guard.
    pub fn is_doomed(&self) -> bool {
        self.bodies.doomed.is_some()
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
        let is_short = |size: &Dim| size.terms().len() <= MAX_BLENDED_TERMS;
        let blended = a.zip(b).map(|(a, b)| blend(&a, &b)).filter(|sizes| sizes.iter().all(is_short));
        if let Some(sizes) = blended.filter(|_| first == second && !first.elements().is(0)) {
            let sizes = self.add(Op::Sizes(sizes), &[])?;
            return self.reshape(sizes, &first.shape).and_then(|sizes| self.cast(sizes, first.dtype));
        }
        let mut ty = Type { dtype: first.dtype, shape: blend(&first.shape, &second.shape) };
        for (extent, (a, b)) in ty.shape.iter_mut().zip(first.shape.iter().zip(&second.shape)) {
            if a != b && !is_short(extent) {
                let most = a.range().1.max(b.range().1).min(Symbol::UNBOUNDED);
                let symbol = self.fresh_symbol(0, Some(most), a.hint().max(b.hint()).clamp(0, most));
                let size = self.size_scalar(DType::I64, &(&*extent * self.entered()))?;
                self.push(Op::Item(symbol.clone()), &[size], self.ty(size).clone());
                *extent = symbol.into();
            }
        }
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
