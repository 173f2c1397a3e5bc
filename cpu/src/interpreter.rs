//! Evaluates graphs node by node, keeping each result only until its last use.

use std::collections::{BTreeMap, HashMap};

use latite_ir::{Foreign, Graph, Guard, Op, Tensor, Value};

use crate::{Error, Result, Sizes, evaluate};

type ForeignKernel<'g> = Box<dyn FnMut(&Foreign, &[&Tensor]) -> Result<Tensor, String> + 'g>;
type Observer<'g> = Box<dyn FnMut(Value, &Tensor) + 'g>;

/// Runs a graph, and keeps its states from run to run.
pub struct Interpreter<'g> {
    graph: &'g Graph,
    states: Vec<Tensor>,
    foreign: ForeignKernel<'g>,
    observer: Observer<'g>,
}

impl<'g> Interpreter<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        Self {
            graph,
            states: graph.states.iter().map(|state| state.initial.clone()).collect(),
            foreign: Box::new(|_, _| Err("no CPU kernel is registered for it".into())),
            observer: Box::new(|_, _| {}),
        }
    }

    /// Has `kernel` compute the custom ops.
    pub fn with_foreign(self, kernel: impl FnMut(&Foreign, &[&Tensor]) -> Result<Tensor, String> + 'g) -> Self {
        Self { foreign: Box::new(kernel), ..self }
    }

    /// Shows `observer` each node's result, in order.
    pub fn with_observer(self, observer: impl FnMut(Value, &Tensor) + 'g) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// The states as the next run will find them, in the graph's order.
    pub fn states(&self) -> &[Tensor] {
        &self.states
    }

    pub fn states_mut(&mut self) -> &mut [Tensor] {
        &mut self.states
    }

    /// Gives the outputs. A run that fails leaves the states as they were.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.run_with_sizes(inputs, &mut Sizes::default())
    }

    /// Runs with the symbols that `sizes` already has, and leaves there all that the run finds.
    pub fn run_with_sizes(&mut self, inputs: &[Tensor], sizes: &mut Sizes) -> Result<Vec<Tensor>> {
        let graph = self.graph;
        sizes.bind_inputs(graph, inputs)?;
        let mut guards = check_guards(graph.guards.iter().collect(), sizes)?;
        let mut results = Results::new(graph, graph.values(), graph.results());
        for value in graph.values() {
            let result = results.compute(value, |op, operands| match op {
                Op::Input(index) => Ok(inputs[*index].clone()),
                Op::State(index) => Ok(self.states[*index].clone()),
                Op::Foreign(foreign) if op.custom().is_some() => match (self.foreign)(foreign, operands) {
                    Ok(result) if sizes.admits(&foreign.ty, &result) => Ok(result),
                    Ok(result) => Err(format!("its kernel gave {} in place of {}", result.ty(), foreign.ty)),
                    Err(problem) => Err(problem),
                }
                .map_err(|problem| Error::Foreign { name: foreign.name.clone(), problem }),
                _ => evaluate(op, operands, sizes),
            })?;
            (self.observer)(value, &result);
            if graph.op(value).defined_symbol().is_some() {
                guards = check_guards(guards, sizes)?;
            }
        }
        for update in &graph.updates {
            self.states[update.state] = results.tensors[&update.value].clone();
        }
        Ok(graph.outputs.iter().map(|output| results.tensors[&output.value].clone()).collect())
    }
}

/// Checks the guards whose symbols have values, and gives back the others.
fn check_guards<'g>(guards: Vec<&'g Guard>, sizes: &Sizes) -> Result<Vec<&'g Guard>> {
    let (ready, waiting): (Vec<_>, Vec<_>) = guards.into_iter().partition(|guard| sizes.knows(&guard.must_be_zero));
    match ready.iter().find(|guard| sizes.eval(&guard.must_be_zero) != Ok(0)) {
        Some(broken) => Err(Error::Guard(broken.message.clone())),
        None => Ok(waiting),
    }
}

/// Evaluates a value that depends on constants alone. The time taken follows that expression's size, not the graph's.
pub fn evaluate_value(graph: &Graph, value: Value) -> Result<Tensor> {
    let (mut needed, mut pending) = (BTreeMap::new(), vec![value]);
    while let Some(next) = pending.pop() {
        needed.entry(next).or_insert_with(|| pending.extend(&graph.node(next).inputs));
    }
    let (mut results, mut sizes) = (Results::new(graph, needed.keys().copied(), [value]), Sizes::default());
    for &next in needed.keys() {
        results.compute(next, |op, operands| evaluate(op, operands, &mut sizes))?;
    }
    Ok(results.tensors[&value].clone())
}

struct Results<'g> {
    graph: &'g Graph,
    tensors: HashMap<Value, Tensor>,
    uses_left: HashMap<Value, usize>,
}

impl<'g> Results<'g> {
    fn new(graph: &'g Graph, nodes: impl Iterator<Item = Value>, kept: impl IntoIterator<Item = Value>) -> Self {
        let mut uses_left = HashMap::new();
        for used in nodes.flat_map(|value| graph.node(value).inputs.iter().copied()).chain(kept) {
            *uses_left.entry(used).or_default() += 1;
        }
        Self { graph, tensors: HashMap::new(), uses_left }
    }

    fn compute(&mut self, value: Value, kernel: impl FnOnce(&Op, &[&Tensor]) -> Result<Tensor>) -> Result<Tensor> {
        let node = self.graph.node(value);
        let operands: Vec<&Tensor> = node.inputs.iter().map(|input| &self.tensors[input]).collect();
        let result = kernel(&node.op, &operands).map_err(|cause| {
            let name = match node.origin.name.as_str() {
                "" => format!("%{}", value.index()),
                name => name.to_owned(),
            };
            Error::Node { name, cause: cause.into() }
        })?;
        for input in &node.inputs {
            if *self.uses_left.entry(*input).and_modify(|uses| *uses -= 1).or_default() == 0 {
                self.tensors.remove(input);
            }
        }
        if self.uses_left.contains_key(&value) {
            self.tensors.insert(value, result.clone());
        }
        Ok(result)
    }
}
