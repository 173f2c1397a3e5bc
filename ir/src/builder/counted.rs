//! One count for each mask, so that all that a mask picks has the same size.

use std::collections::HashMap;

use super::Builder;
use crate::{Dim, Op, Result, Symbol, Value};

/// How far back two masks are compared, for a model that computes its mask anew at each use.
const DEPTH: usize = 4;

#[derive(Debug, PartialEq, Eq, Hash)]
enum Recipe {
    Value(Value),
    Computed(Op, Vec<Recipe>),
}

/// By the mask, and the condition under which it was counted.
#[derive(Debug, Default)]
pub(super) struct Counted(HashMap<(Recipe, Dim), Value>);

impl Builder {
    /// An [`Op::NonZero`] of `x`, which is the same node for the same mask.
    pub fn nonzero(&mut self, x: Value) -> Result<Value> {
        let recipe = (self.recipe(x, DEPTH), self.entered());
        if let Some(&found) = self.counted.0.get(&recipe) {
            return Ok(found);
        }
        let elements = self.ty(x).elements();
        let count = self.fresh_symbol(0, Some(elements.range().1.min(Symbol::UNBOUNDED)), elements.hint() / 2);
        let found = self.add(Op::NonZero(count), &[x])?;
        self.counted.0.insert(recipe, found);
        Ok(found)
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
