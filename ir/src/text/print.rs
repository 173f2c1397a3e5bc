//! Prints graphs, broken ones too.

use std::fmt;

use super::literals::write_tensor;
use super::ops::write_attributes;
use super::{Name, joined};
use crate::{Graph, Op, Origin, Output, Value};

impl fmt::Display for Graph {
    /// The text that [`Graph::parse`] reads back to an equal graph.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printer::new(self, false).fmt(f)
    }
}

impl Graph {
    /// The text form with long constants cut short: for people, and not for [`Graph::parse`].
    pub fn abbreviated(&self) -> impl fmt::Display + '_ {
        Printer::new(self, true)
    }
}

impl Op {
    /// The op's name and attributes, as in the text form.
    pub fn with_attributes(&self) -> impl fmt::Display + '_ {
        struct Attributes<'a>(&'a Op);
        impl fmt::Display for Attributes<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.0.name()).and_then(|()| write_attributes(f, self.0))
            }
        }
        Attributes(self)
    }
}

struct Printer<'a> {
    graph: &'a Graph,
    abbreviated: bool,
    /// How many of the first nodes are the first inputs in order, and so can go by their names in the heading.
    named: usize,
}

impl<'a> Printer<'a> {
    fn new(graph: &'a Graph, abbreviated: bool) -> Self {
        // An input called `7` would be taken for the seventh value.
        let named = graph.nodes.iter().zip(&graph.inputs).enumerate().take_while(|(index, (node, input))| {
            node.op == Op::Input(*index) && !input.name.starts_with(|c: char| c.is_ascii_digit())
        });
        Self { graph, abbreviated, named: named.count() }
    }

    fn label(&self, value: Value) -> String {
        match value.index().checked_sub(self.named) {
            Some(number) => format!("%{number}"),
            None => format!("%{}", self.input(value.index())),
        }
    }

    fn input(&self, index: usize) -> Name<'a> {
        Name(self.graph.inputs.get(index).map_or("<undeclared>", |input| &input.name))
    }

    fn state(&self, index: usize) -> Name<'a> {
        Name(self.graph.states.get(index).map_or("<undeclared>", |state| &state.name))
    }

    fn heading(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for symbol in self.graph.symbols() {
            let max = symbol.max_value().map_or(String::new(), |max| max.to_string());
            writeln!(f, "symbol {symbol} {}..{max} hint {}", symbol.min_value(), symbol.hint())?;
        }
        for state in &self.graph.states {
            write!(f, "state {} = ", Name(&state.name))?;
            write_tensor(f, &state.initial, self.abbreviated)?;
            writeln!(f)?;
        }
        let inputs = self.graph.inputs.iter().enumerate().map(|(index, input)| {
            if index < self.named {
                format!("%{}: {}{}", Name(&input.name), input.ty, source(&self.graph.nodes[index].origin))
            } else {
                format!("{}: {}", Name(&input.name), input.ty)
            }
        });
        writeln!(f, "graph({}) {{", joined(inputs))
    }

    fn node(&self, f: &mut fmt::Formatter<'_>, value: Value) -> fmt::Result {
        let node = self.graph.node(value);
        write!(f, "  {} = {}", self.label(value), node.op.name())?;
        match &node.op {
            Op::Input(index) => write!(f, " {}", self.input(*index))?,
            Op::State(index) => write!(f, " {}", self.state(*index))?,
            Op::Const(tensor) => f.write_str(" ").and_then(|()| write_tensor(f, tensor, self.abbreviated))?,
            op => {
                if !node.inputs.is_empty() {
                    write!(f, " {}", joined(node.inputs.iter().map(|&input| self.label(input))))?;
                }
                write_attributes(f, op)?;
                write!(f, " : {}", node.ty)?;
            }
        }
        writeln!(f, "{}", source(&node.origin))
    }
}

fn source(origin: &Origin) -> String {
    let fields = [&origin.name, &origin.op, &origin.module, &origin.line];
    match fields.iter().rposition(|field| !field.is_empty()) {
        Some(last) => format!(" from({})", joined(fields[..=last].iter().map(|field| Name(field)))),
        None => String::new(),
    }
}

impl fmt::Display for Printer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.heading(f)?;
        for read in &self.graph.input_values {
            writeln!(f, "  read {} = {}[{}]", read.symbol, self.input(read.input), read.element)?;
        }
        for guard in &self.graph.guards {
            writeln!(f, "  guard {} == 0 {:?}", guard.must_be_zero, guard.message)?;
        }
        self.graph.values().skip(self.named).try_for_each(|value| self.node(f, value))?;
        for update in &self.graph.updates {
            writeln!(f, "  update {} = {}", self.state(update.state), self.label(update.value))?;
        }
        let outputs = self.graph.outputs.iter().enumerate().map(|(index, Output { name, value })| {
            let label = self.label(*value);
            if *name == format!("output{index}") { label } else { format!("{label} as {}", Name(name)) }
        });
        writeln!(f, "  {}\n}}", format!("return {}", joined(outputs)).trim_end())
    }
}
