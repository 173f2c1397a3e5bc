//! Rewrites a graph by building it again, node by node.
//!
//! Each node is offered to the rules when its operands are already in their final form. A rule answers with a value
//! to stand in its place, and the nodes that it adds go through the rules in turn. A node that no rule takes is shared
//! with an equal one, if there is one. So equal expressions are equal values, which is how rules compare them.

mod facts;
mod look;
mod make;
mod share;
mod sweep;

use std::collections::HashMap;
use std::sync::Arc;

use latite_cpu::Sizes;
use latite_ir::{Dim, Graph, Node, Op, Origin, Symbol, Value};

pub(crate) use self::facts::{Facts, is_constant_given};
pub(crate) use self::look::{both_orders, operands_of, with_extent, with_rank};
use self::share::Key;
pub(crate) use self::sweep::sweep;
use crate::Error;

/// How deep rules may set off other rules. What lies deeper waits for the next round.
const MAX_DEPTH: usize = 40;

/// A rule looks at a node that is not yet in the graph. The value that it gives must have the node's type.
#[derive(Clone, Copy)]
pub(crate) struct Rule(pub &'static str, pub fn(&mut Rewriter, &Node) -> Option<Value>);

/// A rewrite had one source node's primitive give the result of another's.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Merge {
    pub from: Arc<Origin>,
    pub into: Arc<Origin>,
    /// The primitive that went.
    pub op: Op,
    pub rule: &'static str,
}

/// Dereferences to the new graph so far.
pub(crate) struct Rewriter<'a> {
    old: &'a Graph,
    old_uses: Vec<u32>,
    /// The new value of each old one that has been copied.
    copies: Vec<Option<Value>>,
    graph: Graph,
    facts: Vec<Facts>,
    shared: HashMap<Key, Value>,
    /// Sizes found from data, where the data turned out to be known.
    known_symbols: HashMap<Symbol, Dim>,
    rules: Vec<Rule>,
    depth: usize,
    origin: Arc<Origin>,
    /// The name of each rewrite made.
    applied: Vec<&'static str>,
    merges: Vec<Merge>,
}

impl std::ops::Deref for Rewriter<'_> {
    type Target = Graph;
    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl<'a> Rewriter<'a> {
    pub fn new(old: &'a Graph, rules: &[&[Rule]]) -> Self {
        let mut old_uses = vec![0; old.nodes.len()];
        let operands = old.nodes.iter().flat_map(|node| {
            node.inputs
                .iter()
                .enumerate()
                .filter(|(at, input)| *at == 0 || node.inputs[0] != **input)
                .map(|(_, &input)| input)
        });
        operands.chain(old.results()).for_each(|used| old_uses[used.index()] += 1);
        let graph = Graph {
            nodes: Vec::with_capacity(old.nodes.len()),
            inputs: old.inputs.clone(),
            input_values: old.input_values.clone(),
            states: old.states.clone(),
            outputs: old.outputs.clone(),
            updates: old.updates.clone(),
            guards: old.guards.clone(),
        };
        Self {
            old,
            old_uses,
            copies: vec![None; old.nodes.len()],
            graph,
            facts: Vec::new(),
            shared: HashMap::new(),
            known_symbols: HashMap::new(),
            rules: rules.concat(),
            depth: 0,
            origin: Arc::default(),
            applied: Vec::new(),
            merges: Vec::new(),
        }
    }

    /// The new value of an old one, copying it and its operands as needed.
    pub fn copy(&mut self, old: Value) -> Result<Value, Error> {
        let mut pending = vec![old];
        while let Some(&next) = pending.last() {
            let (node, waiting) = (self.old.node(next), pending.len());
            if self.copies[next.index()].is_none() {
                pending.extend(node.inputs.iter().rev().filter(|input| self.copies[input.index()].is_none()));
                if pending.len() > waiting {
                    continue;
                }
                let copy =
                    self.copy_node(node).map_err(|cause| Error::Node { name: node.origin.name.clone(), cause })?;
                self.replace(next, copy);
            }
            pending.pop();
        }
        Ok(self.copies[old.index()].unwrap_or(old))
    }

    fn copy_node(&mut self, node: &Node) -> latite_ir::Result<Value> {
        let inputs: Vec<Value> = node.inputs.iter().filter_map(|input| self.copies[input.index()]).collect();
        self.origin = node.origin.clone();
        if let Some(value) = self.resolve_symbol(&node.op, &inputs) {
            self.applied.push("known-size");
            return Ok(value);
        }
        let op = node.op.map_dims(|dim| self.substituted(dim));
        let ty = if inputs.is_empty() && self.known_symbols.is_empty() || matches!(op, Op::Input(_) | Op::State(_)) {
            node.ty.clone()
        } else {
            op.infer(&inputs.iter().map(|&input| self.ty(input)).collect::<Vec<_>>())?
        };
        let shape: Vec<Dim> = node.ty.shape.iter().map(|dim| self.substituted(dim)).collect();
        let copy = self.insert(Node { op, inputs, ty, origin: node.origin.clone() });
        // Substituting in an extent and inferring it again can spell it in two ways.
        Ok(if self.shape(copy) == shape { copy } else { self.reshape(copy, &shape).unwrap_or(copy) })
    }

    /// If an op would find a size from operands that are known already, notes the size and gives the op's result.
    fn resolve_symbol(&mut self, op: &Op, inputs: &[Value]) -> Option<Value> {
        let symbol = op.defined_symbol()?;
        if let (Op::Item(_), Some(size)) = (op, self.element(inputs[0], &0.into())) {
            let (low, high) = Dim::from(symbol).range();
            // The builder gave a long size its symbol on purpose.
            (!size.is_long() && size.range().0 >= low && size.range().1 <= high).then_some(())?;
            self.known_symbols.insert(symbol.clone(), size);
            return Some(inputs[0]);
        }
        let operands = inputs.iter().map(|&input| self.small_constant(input)).collect::<Option<Vec<_>>>()?;
        let mut sizes = Sizes::default();
        let result = latite_cpu::evaluate(op, &operands.iter().collect::<Vec<_>>(), &mut sizes).ok()?;
        self.known_symbols.insert(symbol.clone(), sizes.get(symbol.name())?.into());
        self.constant(result)
    }

    fn substituted(&self, dim: &Dim) -> Dim {
        if self.known_symbols.is_empty() {
            return dim.clone();
        }
        dim.substitute(&|symbol| self.known_symbols.get(symbol).cloned())
    }

    /// Has the users of an old value take `new`.
    pub fn replace(&mut self, old: Value, new: Value) {
        self.copies[old.index()] = Some(new);
        self.facts[new.index()].uses += self.old_uses[old.index()];
        let (Node { op, inputs, origin: from, .. }, into) = (self.old.node(old), &self.graph.node(new).origin);
        if !inputs.is_empty() && !self.facts[new.index()].constant && !Arc::ptr_eq(from, into) {
            let rule = self.applied.last().copied().unwrap_or_default();
            self.merges.push(Merge { from: from.clone(), into: into.clone(), op: op.clone(), rule });
        }
    }

    /// Adds a node, through the rules. `None` if it breaks its type rule, which a pattern may leave to find a misfit.
    pub fn add(&mut self, op: Op, inputs: &[Value]) -> Option<Value> {
        let ty = op.infer(&inputs.iter().map(|&input| self.ty(input)).collect::<Vec<_>>()).ok()?;
        Some(self.insert(Node { op, inputs: inputs.to_vec(), ty, origin: self.origin.clone() }))
    }

    /// Runs `build` with the nodes that it adds traced to `origin`.
    pub fn with_origin<T>(&mut self, origin: &Arc<Origin>, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.origin, origin.clone());
        let built = build(self);
        self.origin = outer;
        built
    }

    /// Adds the op of the node `like` again, with its origin, on other operands.
    pub fn add_like(&mut self, like: Value, inputs: &[Value]) -> Option<Value> {
        let Node { op, origin, .. } = self.node(like).clone();
        self.with_origin(&origin, |rewriter| rewriter.add(op, inputs))
    }

    /// Counts a rewrite that was made outside the rules.
    pub fn record(&mut self, name: &'static str) {
        self.applied.push(name);
    }

    fn insert(&mut self, node: Node) -> Value {
        for index in 0..if self.depth < MAX_DEPTH { self.rules.len() } else { 0 } {
            let (Rule(name, apply), applied_before) = (self.rules[index], self.applied.len());
            self.depth += 1;
            let replacement = apply(self, &node);
            self.depth -= 1;
            if let Some(replacement) = replacement.filter(|&value| *self.ty(value) == node.ty) {
                self.applied.push(name);
                return replacement;
            }
            self.applied.truncate(applied_before);
        }
        let next = Value::new(self.nodes.len());
        // A foreign op may draw random numbers, or have effects.
        let value = if node.op.custom().is_some() { next } else { *self.shared.entry(Key::of(&node)).or_insert(next) };
        if value == next {
            self.facts.push(self.facts_of(&node));
            self.graph.nodes.push(node);
        } else if self.depth == 0 && !node.inputs.is_empty() {
            self.applied.push("common-subexpression");
        }
        value
    }

    /// Copies what has not been copied. Gives the graph without its dead nodes, and the rewrites made.
    pub fn finish(mut self) -> Result<(Graph, Vec<&'static str>, Vec<Merge>), Error> {
        let copies = self.old.values().map(|value| self.copy(value)).collect::<Result<Vec<_>, _>>()?;
        let mut graph = std::mem::take(&mut self.graph);
        graph.outputs.iter_mut().for_each(|output| output.value = copies[output.value.index()]);
        graph.updates.iter_mut().for_each(|update| update.value = copies[update.value.index()]);
        graph.guards.iter_mut().for_each(|guard| guard.must_be_zero = self.substituted(&guard.must_be_zero));
        graph.guards.retain(|guard| !guard.must_be_zero.is(0));
        Ok((sweep(graph), self.applied, self.merges))
    }
}
