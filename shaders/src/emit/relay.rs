//! The shader of a [`Relay`]: one thread checks a stage's sizes as the host would, and fills the table.

use latite_ir::{DType, Dim, Symbol};
use latite_plan::{Readback, Resource, Stage};
use latite_schema::Relay;

use super::access::Accessor;
use super::function::Function;
use super::{Dispatch, Launch, Shader};

/// So many workgroups where `need` is 1, and none where it is 0.
#[derive(PartialEq, Eq, Hash)]
pub struct Command {
    pub need: Dim,
    pub groups: Dim,
}

impl Shader<'_> {
    pub fn relay<'c>(
        mut self,
        stage: &Stage,
        table: Resource,
        commands: impl Iterator<Item = &'c Command>,
    ) -> Dispatch {
        self.function("void run(int group, int thread)", |f| {
            let (read, write) = (f.accessor(table, Accessor::Read(128)), f.accessor(table, Accessor::Write(128)));
            f.line(format_args!("bool goes_on = {read}(0).x == 0u;"));
            for (number, readback) in stage.readbacks.iter().enumerate() {
                let value = f.found(readback);
                f.line(format_args!("{write}({}, uvec4({value}, 0, 0, 0));", Relay::value_row(number)));
                f.locals.insert(readback.symbol.clone(), value);
            }
            for guard in &stage.guards {
                let gap = f.index(&guard.must_be_zero);
                f.require(&format!("{gap} == 0"));
            }
            f.line(format_args!("{write}(0, uvec4(!goes_on, 0, 0, 0));"));
            for (number, Command { need, groups }) in commands.enumerate() {
                let (need, groups) = (f.index(need), f.index(groups));
                let count = f.bind("uint", format!("uint(max({groups}, 0)) * uint({need} > 0) * uint(goes_on)"));
                let grid = format!("min({count}, 32768u), min(({count} + 32767u) / 32768u, 65535u), 1, 0");
                f.line(format_args!("{write}({}, uvec4({grid}));", Relay::command_row(stage.readbacks.len(), number)));
            }
        });
        self.finish(Launch { templates: &[], threads: 1, groups: 1.into(), shared_bytes: 0, features: &[] })
    }
}

impl Function<'_, '_> {
    fn require(&mut self, condition: &str) {
        self.line(format_args!("goes_on = all(bvec2(goes_on, {condition}));"));
    }

    /// A name for the value, clamped to its bounds.
    fn found(&mut self, Readback { value, least, most, .. }: &Readback) -> String {
        let plan = self.shader.plan;
        let (dtype, read) = (plan.graph.dtype(*value), self.accessor(Resource::Tensor(*value), Accessor::Read(32)));
        let (bits, is_signed) = (8 * dtype.size().min(4), dtype.is_signed_int());
        let low = format!("int(bitfieldExtract({}({read}(0)), 0, {bits}))", if is_signed { "int" } else { "uint" });
        let low = self.variable("int", if dtype == DType::Bool { format!("min({low}, 1)") } else { low });
        if dtype.size() == 8 {
            self.require(&format!("int({read}(1)) == {low} >> 31"));
        }
        // An unsigned value that reads as negative is below the least, which is not.
        let most = most.range().1.min(Symbol::UNBOUNDED).max(*least);
        let within = self.variable("int", format_args!("clamp({low}, {least}, {most})"));
        self.require(&format!("{within} == {low}"));
        within
    }
}
