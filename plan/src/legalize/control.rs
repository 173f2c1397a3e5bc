//! Branches and loops. A choice, or a carried value, is a *variable*: memory that dense copies write.

use latite_ir::{Control, Dim, Symbol, Value};
use latite_schema::Loop;

use super::Legalizer;
use crate::{CopyKind, Readback, Result};

impl Legalizer<'_> {
    /// Restates the partition's node `source`, whose operands are now `inputs`.
    pub(super) fn control(&mut self, source: Value, control: Control, mut inputs: Vec<Value>) -> Result<Value> {
        let (graph, flow, (stage, need)) = (self.source, self.flow, self.place.clone());
        match control {
            Control::Choose => {
                for (position, side) in [(1, true), (2, false)] {
                    self.move_to(stage, flow.need_of_side(graph, source, side));
                    inputs[position] = self.dense_copy(inputs[position], CopyKind::Dense)?;
                }
            }
            Control::Carry { .. } => {
                let repeat = flow.loop_of(source).expect("a loop without an end is dead code");
                self.move_to(self.schedule.stage(repeat), need);
                inputs[0] = self.dense_copy(inputs[0], CopyKind::Dense)?;
            }
            Control::Repeat { id, exits } => {
                let (first, last) = self.schedule.span(Some(source)).into_inner();
                self.move_to(last, 1.into());
                for (pair, (carry, _)) in inputs[1..].chunks_exact_mut(2).zip(graph.carried(source)) {
                    if !self.in_place.carries.contains(&carry) {
                        pair[1] = self.overwrite(pair[0], pair[1])?;
                    }
                }
                let flag = exits.then(|| Symbol::new(format!("loop.{id}"), 0, Some(1), 1));
                for (stage, flag) in [stage, last].into_iter().zip(flag.iter().cycle()) {
                    self.schedule.stages[stage].readbacks.push(Readback::new(inputs[1], flag));
                }
                let count = graph.size_of(graph.node(source).inputs[0]).unwrap_or_default();
                let (stages, goes_on) = ((last + 1 - first) as u32, flag.map_or(1.into(), Dim::from));
                self.schedule.stages[first].repeats = Some(Loop { stages, count, goes_on });
            }
            _ => {}
        }
        Ok(self.builder.add(graph.op(source).clone(), &inputs)?)
    }
}
