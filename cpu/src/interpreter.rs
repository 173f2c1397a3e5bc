//! Evaluates graphs node by node, keeping each result only until its last use.

use std::collections::{BTreeMap, HashMap};

use latite_ir::{Control, DType, Flow, Foreign, Graph, Guard, Op, Tensor, Value};

use crate::{Error, Result, Sizes, evaluate};

type ForeignKernel<'g> = Box<dyn FnMut(&Foreign, &[&Tensor]) -> Result<Tensor, String> + 'g>;
type Observer<'g> = Box<dyn FnMut(Value, &Tensor) + 'g>;

/// Runs a graph, and keeps its states from run to run.
pub struct Interpreter<'g> {
    graph: &'g Graph,
    states: Vec<Tensor>,
    foreign: ForeignKernel<'g>,
    observer: Observer<'g>,
    goes_on: Box<dyn FnMut() -> bool + 'g>,
}

impl<'g> Interpreter<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        Self {
            graph,
            states: graph.states.iter().map(|state| state.initial.clone()).collect(),
            foreign: Box::new(|_, _| Err("no CPU kernel is registered for it".into())),
            observer: Box::new(|_, _| {}),
            goes_on: Box::new(|| true),
        }
    }

    /// Has `kernel` compute the custom ops.
    pub fn with_foreign(self, kernel: impl FnMut(&Foreign, &[&Tensor]) -> Result<Tensor, String> + 'g) -> Self {
        Self { foreign: Box::new(kernel), ..self }
    }

    /// Asks `goes_on` before each pass of a loop, and fails the run if it says no.
    pub fn with_limit(self, goes_on: impl FnMut() -> bool + 'g) -> Self {
        Self { goes_on: Box::new(goes_on), ..self }
    }

    /// Shows `observer` each result that is computed, in order.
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
        let order = Order::of(graph);
        let known = order.guards(None).filter(|guard| sizes.knows(&guard.must_be_zero));
        check_guards(known, sizes)?;
        let mut run = Run { interpreter: self, order: &order, inputs, sizes, tensors: HashMap::new() };
        run.body(None)?;
        let tensors = run.tensors;
        for update in &graph.updates {
            self.states[update.state] = tensors[&update.value].clone();
        }
        Ok(graph.outputs.iter().map(|output| tensors[&output.value].clone()).collect())
    }
}

/// What is done when. A loop, and so a body, is named by its last node; `None` is the graph's own body.
struct Order<'g> {
    flow: Flow,
    bodies: HashMap<Option<Value>, Vec<Value>>,
    /// The results that nothing reads after each node.
    dying: HashMap<Value, Vec<Value>>,
    /// By the node after which they are checked.
    guards: HashMap<Option<Value>, Vec<&'g Guard>>,
}

impl<'g> Order<'g> {
    fn of(graph: &'g Graph) -> Self {
        let flow = Flow::of(graph);
        let (mut bodies, mut guards) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        graph.guards.iter().for_each(|guard| guards.entry(flow.checked_after(guard)).or_default().push(guard));
        let mut last_uses: Vec<Option<Value>> = graph.values().map(Some).collect();
        for user in graph.values() {
            bodies.entry(flow.loop_of(user)).or_default().push(user);
            for &used in graph.node(user).inputs.iter().chain(&graph.carry_of(user)) {
                // What comes from outside a loop lasts until the loop ends.
                let outer = flow.loops_around(user).take_while(|&it| flow.loops_around(used).all(|own| own != it));
                last_uses[used.index()] = last_uses[used.index()].max(outer.last().or(Some(user)));
            }
        }
        graph.results().for_each(|result| last_uses[result.index()] = None);
        let mut dying = HashMap::<_, Vec<_>>::new();
        for (value, last_use) in graph.values().zip(last_uses) {
            last_use.into_iter().for_each(|user| dying.entry(user).or_default().push(value));
        }
        Self { flow, bodies, dying, guards }
    }

    fn guards(&self, after: Option<Value>) -> impl Iterator<Item = &'g Guard> {
        self.guards.get(&after).into_iter().flatten().copied()
    }
}

struct Run<'r, 'g> {
    interpreter: &'r mut Interpreter<'g>,
    order: &'r Order<'g>,
    inputs: &'r [Tensor],
    sizes: &'r mut Sizes,
    tensors: HashMap<Value, Tensor>,
}

impl Run<'_, '_> {
    fn body(&mut self, of: Option<Value>) -> Result<()> {
        let (graph, order) = (self.interpreter.graph, self.order);
        for &value in order.bodies.get(&of).into_iter().flatten() {
            if self.is_needed(value)? {
                let result = self.compute(value)?;
                (self.interpreter.observer)(value, &result);
                self.tensors.insert(value, result);
            }
            if graph.op(value).defined_symbol().is_some() {
                let known = order.guards(Some(value)).filter(|guard| self.sizes.knows(&guard.must_be_zero));
                check_guards(known, self.sizes)?;
            }
            order.dying.get(&value).into_iter().flatten().for_each(|dead| drop(self.tensors.remove(dead)));
        }
        Ok(())
    }

    fn is_needed(&self, value: Value) -> Result<bool> {
        Ok(self.sizes.eval(&self.order.flow.need(value))? != 0)
    }

    fn compute(&mut self, value: Value) -> Result<Tensor> {
        let (graph, sizes) = (self.interpreter.graph, &mut *self.sizes);
        let (node, tensor) = (graph.node(value), |value: &Value| &self.tensors[value]);
        let operands = || Vec::from_iter(node.inputs.iter().map(tensor));
        let result = match (&node.op, node.op.control()) {
            (_, Some(Control::Repeat { exits, .. })) => return self.repeat(value, exits),
            (_, Some(Control::Choose)) => {
                let side = if number(tensor(&node.inputs[0])) == 0 { 2 } else { 1 };
                Ok(tensor(&node.inputs[side]).clone())
            }
            (_, Some(_)) => Ok(tensor(&graph.carry_of(value).unwrap_or(value)).clone()),
            (Op::Input(index), _) => Ok(self.inputs[*index].clone()),
            (Op::State(index), _) => Ok(self.interpreter.states[*index].clone()),
            (Op::Foreign(foreign), _) if node.op.custom().is_some() => {
                match (self.interpreter.foreign)(foreign, &operands()) {
                    Ok(result) if sizes.admits(&foreign.ty, &result) => Ok(result),
                    Ok(result) => Err(format!("its kernel gave {} in place of {}", result.ty(), foreign.ty)),
                    Err(problem) => Err(problem),
                }
                .map_err(|problem| Error::Foreign { name: foreign.name.clone(), problem })
            }
            (op, _) => evaluate(op, &operands(), sizes),
        };
        result.map_err(|cause| blame(graph, value, cause))
    }

    /// Leaves the last values in the carried ones' places.
    fn repeat(&mut self, repeat: Value, exits: bool) -> Result<Tensor> {
        let graph = self.interpreter.graph;
        let operands = &graph.node(repeat).inputs;
        for (carry, _) in graph.carried(repeat) {
            if self.is_needed(carry)? {
                self.tensors.insert(carry, self.tensors[&graph.node(carry).inputs[0]].clone());
            }
        }
        for _ in 0..number(&self.tensors[&operands[0]]) {
            if exits && number(&self.tensors[&operands[1]]) == 0 {
                break;
            }
            if !(self.interpreter.goes_on)() {
                return Err(blame(graph, repeat, Error::Stopped));
            }
            self.body(Some(repeat))?;
            let nexts = Vec::from_iter(graph.carried(repeat).map(|(carry, next)| (carry, self.tensors[&next].clone())));
            self.tensors.extend(nexts);
        }
        Ok(Tensor::scalar(DType::Bool, true))
    }
}

fn number(tensor: &Tensor) -> i128 {
    tensor.element(0).map_or(0, |element| element.to_i128())
}

fn check_guards<'g>(mut guards: impl Iterator<Item = &'g Guard>, sizes: &Sizes) -> Result<()> {
    let broken = guards.find(|guard| sizes.eval(&guard.must_be_zero) != Ok(0));
    broken.map_or(Ok(()), |guard| Err(Error::Guard(guard.message.clone())))
}

fn blame(graph: &Graph, value: Value, cause: Error) -> Error {
    let name = match graph.node(value).origin.name.as_str() {
        "" => format!("%{}", value.index()),
        name => name.to_owned(),
    };
    Error::Node { name, cause: cause.into() }
}

/// Evaluates a value that depends on constants alone. The time taken follows that expression's size, not the graph's.
pub fn evaluate_value(graph: &Graph, value: Value) -> Result<Tensor> {
    let (mut uses_left, mut pending) = (BTreeMap::<Value, usize>::new(), vec![value]);
    while let Some(next) = pending.pop() {
        *uses_left.entry(next).or_insert_with(|| {
            pending.extend(&graph.node(next).inputs);
            0
        }) += 1;
    }
    let mut tensors = HashMap::new();
    for next in Vec::from_iter(uses_left.keys().copied()) {
        let node = graph.node(next);
        let operands: Vec<&Tensor> = node.inputs.iter().map(|input| &tensors[input]).collect();
        let result = evaluate(&node.op, &operands, &mut Sizes::default()).map_err(|cause| blame(graph, next, cause))?;
        for input in &node.inputs {
            if *uses_left.entry(*input).and_modify(|uses| *uses -= 1).or_default() == 0 {
                tensors.remove(input);
            }
        }
        tensors.insert(next, result);
    }
    Ok(tensors[&value].clone())
}
