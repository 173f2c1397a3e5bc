//! The plan's text form, which `--dump-plan` prints. `docs/plan.md` describes it.

use std::fmt;

use latite_ir::{Op, Value};
use latite_schema::{Loop, Place};

use crate::{Kernel, Plan, Readback, Resource, Role, finds_survivors};

impl Plan {
    /// What the user knows a stored value by.
    pub(crate) fn tensor_name(&self, value: Value) -> &str {
        match self.graph.op(value) {
            Op::Input(input) => &self.graph.inputs[*input].name,
            Op::State(state) => &self.graph.states[*state].name,
            _ => &self.node(value).origin.name,
        }
    }

    /// Such as `f16[1, 64, 56, 56] in order [0, 2, 3, 1]`.
    pub(crate) fn stored_type(&self, value: Value) -> String {
        let (shape, storage) = (self.stored_shape(value), self.storage(value));
        let mut text = format!("{}{shape:?}", storage.format);
        if !storage.order.iter().filter(|&&axis| !shape[axis].is(1)).is_sorted() {
            text += &format!(" in order {:?}", storage.order);
        }
        text + &storage.block.map_or(String::new(), |block| format!(" in blocks of {block}"))
    }

    fn operand(&self, value: Value) -> String {
        match self.role(value) {
            Role::Literal(scalar) if self.graph.dtype(value).is_float() => format!("{:?}", scalar.to_f64()),
            Role::Literal(scalar) => scalar.to_i128().to_string(),
            _ => format!("%{}", value.index()),
        }
    }

    fn write_tensors(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut labels = vec![String::new(); self.memory.tensors.len()];
        for (resource, &number) in &self.memory.numbers {
            labels[number as usize] = match resource {
                Resource::Tensor(value) => self.operand(*value),
                Resource::Scratch(number) => format!("%scratch{number}"),
                Resource::Status => "%status".into(),
                Resource::Overflow => "%overflow".into(),
                Resource::Relay { .. } => "%relay".into(),
            };
        }
        for (resource, &number) in &self.memory.numbers {
            let (tensor, levels) = (&self.memory.tensors[number as usize], &self.memory.lifetimes[resource]);
            let kind = match resource {
                Resource::Tensor(value) if self.role(*value) == Role::Weight => "weight",
                Resource::Tensor(value) if self.role(*value) == Role::External => self.graph.op(*value).name(),
                _ => "tensor",
            };
            write!(f, "{kind} {}{}: {}, ", labels[number as usize], quoted(&tensor.name), tensor.description)?;
            match &tensor.place {
                Place::Pool { pool, offset } => {
                    let reach = self.memory.reaches.get(pool).map(|rows| format!(", up to row {rows}"));
                    writeln!(f, "pool {pool} at {offset}{}", reach.unwrap_or_default())
                }
                Place::Texture { slice, shares, .. } => {
                    let owner = shares.map(|owner| format!(" shared with {}", labels[owner as usize]));
                    writeln!(f, "texture of {} by {}{}", slice.width, slice.height, owner.unwrap_or_default())
                }
                Place::Arena { above } => {
                    let lower: Vec<&str> = above.iter().map(|&lower| &*labels[lower as usize]).collect();
                    let above = if lower.is_empty() { String::new() } else { format!(" above {}", lower.join(" ")) };
                    writeln!(f, "levels {levels:?}{above}")
                }
            }?;
        }
        Ok(())
    }

    fn write_kernel(&self, f: &mut fmt::Formatter<'_>, kernel: &Kernel) -> fmt::Result {
        let (need, half) = (self.need(kernel.head), if kernel.half { " in half" } else { "" });
        let need = if need.is(1) { String::new() } else { format!(" if {need}") };
        writeln!(f, "level {}: {}{half}{need} {{", kernel.level, self.label(kernel))?;
        for value in self.computed_by(kernel) {
            let part = match value {
                _ if value == kernel.head => "head",
                _ if kernel.epilogue.contains(&value) => "epilogue",
                _ => "inline",
            };
            let node = self.node(value);
            let operands: Vec<String> = node.inputs.iter().map(|&input| self.operand(input)).collect();
            let (label, name) = (self.operand(value), quoted(&node.origin.name));
            let op = if finds_survivors(&node.op) { "survivors".into() } else { node.op.with_attributes().to_string() };
            writeln!(f, "  {part:8} {label} = {op} ({}) : {}{name}", operands.join(", "), node.ty)?;
        }
        for &value in &kernel.stores {
            let home = self.home(value);
            let into = if home == value { String::new() } else { format!(" into {}", self.operand(home)) };
            writeln!(f, "  store    {}{into}", self.operand(value))?;
        }
        writeln!(f, "}}")
    }
}

fn quoted(name: &str) -> String {
    if name.is_empty() { String::new() } else { format!(" {name:?}") }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_tensors(f)?;
        let mut kernels = self.kernels.iter().peekable();
        for (number, stage) in self.stages.iter().enumerate() {
            match &stage.repeats {
                Some(Loop { stages, count, goes_on }) => {
                    let last = number + *stages as usize - 1;
                    writeln!(f, "stage {number}: repeat to stage {last}, {count} times while {goes_on}")?;
                }
                None if self.is_staged() => writeln!(f, "stage {number}")?,
                None => {}
            }
            while let Some(kernel) = kernels.next_if(|kernel| kernel.level < stage.levels.end) {
                self.write_kernel(f, kernel)?;
            }
            for Readback { value, symbol, least, most } in &stage.readbacks {
                match stage.relays {
                    true => writeln!(f, "relay {symbol} = {}, from {least} to {most}", self.operand(*value))?,
                    false => writeln!(f, "read {symbol} = {}", self.operand(*value))?,
                }
            }
        }
        let mut outputs = self.graph.outputs.iter();
        outputs.try_for_each(|output| writeln!(f, "return {}{}", self.operand(output.value), quoted(&output.name)))
    }
}
