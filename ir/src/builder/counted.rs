//! One count for each mask, so that all that a mask picks has the same size.

use std::collections::HashMap;

use super::Builder;
use crate::{DType, Dim, Op, Result, Symbol, Value};

/// How far back two masks are compared, for a model that computes its mask anew at each use.
const DEPTH: usize = 4;

#[derive(Debug, PartialEq, Eq, Hash)]
enum Recipe {
    Value(Value),
    Computed(Op, Vec<Recipe>),
}

/// Each key has the condition under which it was counted.
#[derive(Debug, Default)]
pub(super) struct Counted {
    masks: HashMap<(Recipe, Dim), Value>,
    sizes: HashMap<(Dim, Dim), Symbol>,
}

impl Builder {
    /// An [`Op::NonZero`] of `x`, which is the same node for the same mask.
    pub fn nonzero(&mut self, x: Value) -> Result<Value> {
        let recipe = (self.recipe(x, DEPTH), self.entered());
        if let Some(&found) = self.counted.masks.get(&recipe) {
            return Ok(found);
        }
        let elements = self.ty(x).elements();
        let count = self.fresh_symbol(0, Some(elements.range().1.min(Symbol::UNBOUNDED)), elements.hint() / 2);
        let found = self.add(Op::NonZero(count), &[x])?;
        self.counted.masks.insert(recipe, found);
        Ok(found)
    }

    /// `size`, or a symbol for it if it is [long](Dim::is_long) and made of several counts from data. That costs a wait.
    /// The symbol is the same for the same size, and 0 on a side that is not taken.
    #[doc(hidden)]
    pub fn abridge(&mut self, size: &Dim) -> Result<Dim> {
        let symbols = size.symbols();
        let found = self.nodes.iter().filter_map(|node| node.op.defined_symbol());
        if !size.is_long() || found.filter(|symbol| symbols.contains(symbol)).count() < 2 {
            return Ok(size.clone());
        }
        let key = (size.clone(), self.entered());
        if let Some(symbol) = self.counted.sizes.get(&key) {
            return Ok(symbol.into());
        }
        let (least, most) = size.range();
        let symbol =
            self.fresh_symbol(least.clamp(-Symbol::UNBOUNDED, 0), Some(most.clamp(0, Symbol::UNBOUNDED)), size.hint());
        let value = self.size_scalar(DType::I64, size)?;
        self.add(Op::Item(symbol.clone()), &[value])?;
        self.counted.sizes.insert(key, symbol.clone());
        Ok(symbol.into())
    }

    fn recipe(&self, x: Value, depth: usize) -> Recipe {
        let node = self.node(x);
        let is_number = matches!(&node.op, Op::Const(tensor) if tensor.len() == 1);
        if is_number || depth > 0 && (node.op.is_elementwise() || node.op.is_view()) {
            let operands = node.inputs.iter().map(|&input| self.recipe(input, depth - 1));
            return Recipe::Computed(node.op.clone(), operands.collect());
        }
        Recipe::Value(x)
    }
}
