//! Checks what every pass may assume of a graph:
//!
//! - operands come before their users, and each node has the type that its op's rule gives;
//! - inputs have different names, as do states, and every index names something;
//! - a state has at most one update, of its own type;
//! - a name stands for one symbol, which at most one node defines, before any use;
//! - loops nest, and only their last values leave them;
//! - shapes stay within [`MAX_RANK`] and the limits on size expressions.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{Atom, Dim, Error, Flow, Graph, MAX_RANK, Op, Result, Symbol, Type, Value};

/// How deep `div`, `mod`, `min` and `max` may nest in a size.
pub(crate) const MAX_DEPTH: usize = 64;
/// How many terms one sum may have.
const MAX_TERMS: usize = 256;
/// How many symbols and functions one size may have, at all depths together.
const MAX_ATOMS: usize = 4096;
/// How many terms a shape's product may have before like terms merge.
const MAX_PRODUCT_TERMS: usize = 1 << 14;

/// Takes the expression's atoms from `budget`, and stops as soon as a limit is passed.
fn within_limits(dim: &Dim, depth: usize, budget: &mut usize) -> bool {
    let mut atom_fits = |atom: &Atom| {
        let Some(left) = budget.checked_sub(1) else { return false };
        *budget = left;
        match atom {
            Atom::Symbol(_) => true,
            Atom::FloorDiv(a, b) | Atom::Mod(a, b) => [a, b].iter().all(|dim| within_limits(dim, depth + 1, budget)),
            Atom::Min(dims) | Atom::Max(dims) => dims.iter().all(|dim| within_limits(dim, depth + 1, budget)),
        }
    };
    depth <= MAX_DEPTH
        && dim.terms().len() <= MAX_TERMS
        && dim.terms().iter().flat_map(|term| &term.atoms).all(&mut atom_fits)
}

/// Says which limit on ranks and on the length of sizes a shape is over, if any.
#[doc(hidden)]
pub fn check_shape(shape: &[Dim]) -> Result<(), String> {
    if shape.len() > MAX_RANK {
        return Err(format!("a shape has {} axes, and the limit is {MAX_RANK}", shape.len()));
    }
    if !shape.iter().all(|extent| within_limits(extent, 0, &mut { MAX_ATOMS })) {
        return Err(format!("a size has over {MAX_TERMS} terms, {MAX_ATOMS} factors or {MAX_DEPTH} levels"));
    }
    let terms = shape.iter().map(|extent| (extent.terms().len() + usize::from(extent.offset() != 0)).max(1));
    if terms.fold(1, usize::saturating_mul) > MAX_PRODUCT_TERMS {
        return Err(format!("a shape's product has over {MAX_PRODUCT_TERMS} terms"));
    }
    Ok(())
}

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(problem())) }
}

impl Graph {
    /// Finds the first way in which the graph is not well formed. A symbol need not get its value within the graph:
    /// a segment takes some from the rest of its program.
    pub fn verify(&self) -> Result<()> {
        self.verify_signature()?;
        for value in self.values() {
            self.verify_node(value).map_err(|problem| self.blame(value, &problem))?;
        }
        self.verify_results()?;
        self.verify_symbols()?;
        Flow::nesting(self).map(drop).map_err(|(value, problem)| self.blame(value, problem))
    }

    /// Every symbol that the graph mentions.
    pub fn symbols(&self) -> BTreeSet<Symbol> {
        let mut symbols: BTreeSet<Symbol> = self.input_values.iter().map(|read| read.symbol.clone()).collect();
        let extents = self.inputs.iter().flat_map(|input| &input.ty.shape);
        extents.chain(self.guards.iter().map(|guard| &guard.must_be_zero)).for_each(|dim| {
            dim.collect_symbols(&mut symbols);
        });
        for node in &self.nodes {
            symbols.extend(node.symbols().into_iter().chain(node.op.defined_symbol().cloned()));
        }
        symbols
    }

    /// The type that `op` gives on operands of this graph.
    pub(crate) fn result_type(&self, op: &Op, operands: &[Value]) -> Result<Type> {
        let undeclared = || Error::operands(op.name(), "is not declared");
        match (op, operands) {
            (Op::Input(index), []) => Ok(self.inputs.get(*index).ok_or_else(undeclared)?.ty.clone()),
            (Op::State(index), []) => Ok(self.states.get(*index).ok_or_else(undeclared)?.initial.ty()),
            _ => op.infer(&operands.iter().map(|&operand| self.ty(operand)).collect::<Vec<_>>()),
        }
    }

    fn blame(&self, value: Value, problem: &str) -> Error {
        let name = &self.node(value).origin.name;
        let source = if name.is_empty() { String::new() } else { format!(" (from `{name}`)") };
        Error::Invalid(format!("node {}{source}: {problem}", value.index()))
    }

    fn verify_signature(&self) -> Result<()> {
        let (mut inputs, mut states) = (HashSet::new(), HashSet::new());
        for input in &self.inputs {
            let name = &input.name;
            require(inputs.insert(name), || format!("two inputs are called `{name}`"))?;
            check_shape(&input.ty.shape).map_err(|problem| Error::Invalid(format!("input `{name}`: {problem}")))?;
            let possible = input.ty.shape.iter().all(|extent| extent.range().1 >= 0);
            require(possible, || format!("input `{name}` has a negative extent"))?;
        }
        for state in &self.states {
            require(states.insert(&state.name), || format!("two states are called `{}`", state.name))?;
        }
        for read in &self.input_values {
            let readable = self.inputs.get(read.input).is_some_and(|input| {
                !input.ty.dtype.is_float() && i128::from(input.ty.elements().range().1) > read.element as i128
            });
            require(readable, || format!("symbol {} is not an element of an integer or bool input", read.symbol))?;
        }
        Ok(())
    }

    fn verify_node(&self, value: Value) -> Result<(), String> {
        let node = self.node(value);
        if let Some(late) = node.inputs.iter().find(|&&input| input >= value) {
            return Err(format!("its operand {} does not come before it", late.index()));
        }
        check_shape(&node.ty.shape)?;
        match self.result_type(&node.op, &node.inputs).map_err(|error| error.to_string())? {
            ty if ty == node.ty => Ok(()),
            ty => Err(format!("it is marked {}, but {} gives {ty}", node.ty, node.op.name())),
        }
    }

    fn verify_results(&self) -> Result<()> {
        require(self.results().all(|value| value.index() < self.nodes.len()), || "a result is not a node".into())?;
        let mut updated = HashSet::new();
        for update in &self.updates {
            let state = self.states.get(update.state).ok_or(Error::Invalid("an update has no state".into()))?;
            let (name, ty) = (&state.name, self.ty(update.value));
            require(updated.insert(update.state), || format!("state `{name}` is updated twice"))?;
            require(*ty == state.initial.ty(), || format!("state `{name}` cannot hold {ty}"))?;
        }
        Ok(())
    }

    fn verify_symbols(&self) -> Result<()> {
        let symbols = self.symbols();
        let mut names = HashSet::new();
        for symbol in &symbols {
            require(names.insert(symbol.name()), || format!("two different symbols are called {symbol}"))?;
        }
        let mut from_inputs: BTreeSet<Symbol> = self.input_values.iter().map(|read| read.symbol.clone()).collect();
        self.inputs.iter().flat_map(|input| &input.ty.shape).for_each(|dim| dim.collect_symbols(&mut from_inputs));
        let mut definitions = HashMap::new();
        for value in self.values() {
            let Some(symbol) = self.op(value).defined_symbol() else { continue };
            if from_inputs.contains(symbol) || definitions.insert(symbol, value).is_some() {
                return Err(self.blame(value, &format!("symbol {symbol} already has a value")));
            }
        }
        for value in self.values().filter(|_| !definitions.is_empty()) {
            let is_late = |symbol: &Symbol| definitions.get(symbol).is_some_and(|&definition| definition > value);
            if let Some(symbol) = self.node(value).symbols().into_iter().find(is_late) {
                return Err(self.blame(value, &format!("symbol {symbol} is used before it has a value")));
            }
        }
        Ok(())
    }
}
