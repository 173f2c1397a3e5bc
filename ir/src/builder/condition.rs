//! Nodes that are computed although a `select` may discard them must not fail the run.

use super::Builder;
use crate::{Bounds, Op, Result, Value};

impl Builder {
    /// The nodes added from now on matter only where this bool of rank 0 is true. Gives the condition before.
    pub fn set_condition(&mut self, condition: Option<Value>) -> Option<Value> {
        std::mem::replace(&mut self.condition, condition)
    }

    /// Drops all guards but the first `kept`, when the nodes added since then turn out not to be used.
    pub fn forget_guards(&mut self, kept: usize) {
        for guard in self.graph.guards.split_off(kept.min(self.graph.guards.len())) {
            self.guarded.remove(&guard.must_be_zero);
            self.bounds = Default::default();
        }
    }

    /// `inputs`, with each index that could fail the run set to zero unless the condition holds.
    pub(super) fn with_masked_indices(&mut self, op: &Op, inputs: &[Value]) -> Result<Vec<Value>> {
        let mut inputs = inputs.to_vec();
        let (condition, first_index) = match (self.condition, op) {
            (_, Op::Gather { bounds: Bounds::Ignore, .. } | Op::Scatter { bounds: Bounds::Ignore, .. }) => {
                return Ok(inputs);
            }
            (Some(condition), Op::Gather { .. }) => (condition, 1),
            (Some(condition), Op::Scatter { .. }) => (condition, 2),
            _ => return Ok(inputs),
        };
        let is_sizes = inputs.first().is_some_and(|&data| self.known_sizes(data).is_some());
        for index in inputs.iter_mut().skip(first_index) {
            // Shape arithmetic has to stay known.
            if !(is_sizes && self.known_sizes(*index).is_some()) {
                let zero = self.scalar(self.dtype(*index), 0);
                *index = self.select(condition, *index, zero)?;
            }
        }
        Ok(inputs)
    }
}
