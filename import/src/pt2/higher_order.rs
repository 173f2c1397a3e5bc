//! Ops that hold graphs. Wrappers are inlined, both sides of a branch are computed, and loops are unrolled.

use latite_ir::{Dim, Value};

use super::effects::wrapped;
use super::nodes::{Binding, Importer, Scope};
use super::schema::{Argument, Graph, Node};
use crate::aten::{Arg, Number, Target};
use crate::compose::branch::Branch;
use crate::compose::index::{pick, stack};
use crate::{Error, Result};

pub const NAMES: [&str; 9] = [
    "auto_functionalized_v2",
    "cond",
    "invoke_subgraph",
    "map_impl",
    "scan",
    "while_loop",
    "wrap",
    "wrap_with_autocast",
    "wrap_with_set_grad_enabled",
];
/// As deep as graphs can nest within the JSON reader's own limit.
const MAX_DEPTH: usize = 16;
const MAX_STEPS: usize = 1 << 14;

impl<'a> Importer<'a> {
    /// `None` if the node is not one of these ops.
    pub fn higher_order(&mut self, scope: &Scope<'a>, node: &'a Node, target: &Target) -> Result<Option<Vec<Binding>>> {
        let Some(name) = target.name.strip_prefix("higher_order.") else { return Ok(None) };
        let arguments: Vec<&Argument> = node.inputs.iter().map(|input| &input.arg).collect();
        if let Some((graph, _)) = wrapped(node, target) {
            let operands = arguments.iter().skip_while(|argument| !matches!(argument, Argument::Graph(_))).skip(1);
            let operands: Vec<&Argument> =
                operands.copied().filter(|argument| !matches!(argument, Argument::Text(_))).collect();
            let (operands, outer) = (self.bindings(scope, &operands)?, self.autocast);
            if let ("wrap_with_autocast", [_, _, Argument::Bool(enabled), ..]) = (name, &arguments[..]) {
                self.autocast = *enabled;
            }
            let results = self.inline(graph, operands);
            self.autocast = outer;
            return results.map(Some);
        }
        let results = match (name, &arguments[..]) {
            ("auto_functionalized_v2", _) => self.functionalized(scope, node)?,
            ("cond", [predicate, Argument::Graph(if_true), Argument::Graph(if_false), operands @ ..]) => {
                let (predicate, operands) = (self.bindings(scope, &[predicate])?, self.bindings(scope, operands)?);
                self.branch(&predicate, [&if_true.graph, &if_false.graph], operands)?
            }
            ("while_loop", [Argument::Graph(test), Argument::Graph(body), carried, fixed @ ..]) => {
                let (carried, fixed) = (self.bindings(scope, &[carried])?, self.bindings(scope, fixed)?);
                self.repeat(&test.graph, &body.graph, carried, &fixed)?
            }
            ("scan", [Argument::Graph(body), carried, sliced, fixed @ ..]) => {
                let (carried, sliced) = (self.bindings(scope, &[carried])?, self.bindings(scope, &[sliced])?);
                self.bindings(scope, fixed).and_then(|fixed| self.scan(&body.graph, carried, &sliced, &fixed))?
            }
            ("map_impl", [Argument::Graph(body), sliced, fixed @ ..]) => {
                let (sliced, fixed) = (self.bindings(scope, &[sliced])?, self.bindings(scope, fixed)?);
                self.scan(&body.graph, Vec::new(), &sliced, &fixed)?
            }
            ("with_effects", [_, Argument::Text(op), ..]) if Target::parse(op).is_ignored() => Vec::new(),
            ("with_effects", [_, Argument::Text(op), ..]) => {
                return Err(Error::unsupported(format!("`{op}` acts outside its tensors, which a program cannot")));
            }
            _ => return Ok(None),
        };
        Ok(Some(results))
    }

    /// What the arguments stand for, with lists flattened.
    pub fn bindings(&mut self, scope: &Scope<'a>, arguments: &[&'a Argument]) -> Result<Vec<Binding>> {
        let mut bindings = Vec::new();
        for &argument in arguments {
            match (argument, &argument.names()[..]) {
                (Argument::Choices(list), _) => {
                    bindings.extend(self.bindings(scope, &list.iter().collect::<Vec<_>>())?)
                }
                (_, [None]) => {
                    let literal = |item: &Arg| item.number().cloned().map_or(Binding::Nothing, Binding::Number);
                    bindings.extend(self.argument(scope, argument)?.items().iter().map(literal));
                }
                (_, names) => {
                    for name in names.iter().flatten() {
                        bindings.push(scope.get(name)?.clone());
                    }
                }
            }
        }
        Ok(bindings)
    }

    fn inline(&mut self, graph: &'a Graph, operands: Vec<Binding>) -> Result<Vec<Binding>> {
        let names: Vec<Option<&str>> = graph.inputs.iter().flat_map(Argument::names).collect();
        if names.len() != operands.len() {
            return Err(Error::malformed(format!("a graph of {} inputs is given {}", names.len(), operands.len())));
        }
        if self.depth == MAX_DEPTH {
            return Err(Error::over_limit("the nesting of graphs", MAX_DEPTH));
        }
        self.count_node()?;
        let names = names.into_iter().zip(operands).filter_map(|(name, operand)| Some((name?, operand))).collect();
        let (mut scope, origin) = (Scope { graph, names }, self.b.origin().clone());
        self.depth += 1;
        self.nodes(&mut scope)?;
        self.depth -= 1;
        self.b.set_origin(origin);
        self.bindings(&scope, &graph.outputs.iter().collect::<Vec<_>>())
    }

    /// Inlines a graph that is read more than once, and whose symbols for data therefore take new meanings.
    fn inline_again(&mut self, graph: &'a Graph, operands: Vec<Binding>) -> Result<Vec<Binding>> {
        let sizes = self.sizes.clone();
        let results = self.inline(graph, operands);
        self.sizes = sizes;
        results
    }

    /// A number becomes a tensor of rank 0.
    pub fn value(&mut self, binding: &Binding) -> Result<Value> {
        match binding {
            Binding::Tensor(tensor) => self.memory.read(&mut self.b, *tensor),
            Binding::Number(number) => Ok(number.tensor(&mut self.b, number.dtype())?),
            _ => Err(Error::unsupported("an operand or result is neither a tensor nor a number")),
        }
    }

    fn values(&mut self, bindings: &[Binding]) -> Result<Vec<Value>> {
        bindings.iter().map(|binding| self.value(binding)).collect()
    }

    fn fresh(&mut self, value: Value) -> Binding {
        Binding::Tensor(self.memory.allocate(value, None))
    }

    fn test(&mut self, predicate: &[Binding]) -> Result<Branch> {
        let [predicate] = self.values(predicate)?[..] else {
            return Err(Error::malformed("there must be one condition"));
        };
        Ok(Branch::new(&mut self.b, predicate)?)
    }

    fn branch(&mut self, predicate: &[Binding], sides: [&'a Graph; 2], operands: Vec<Binding>) -> Result<Vec<Binding>> {
        let branch = self.test(predicate)?;
        if let Some(taken) = branch.known() {
            return self.inline(sides[usize::from(!taken)], operands);
        }
        let (earlier_writes, first_inside) = (self.memory.written.len(), self.memory.next_id());
        branch.enter(&mut self.b, true)?;
        let results = self.inline(sides[0], operands.clone())?;
        let if_true = self.values(&results)?;
        branch.enter(&mut self.b, false)?;
        let if_false = self.inline(sides[1], operands).and_then(|results| self.values(&results))?;
        if self.memory.written[earlier_writes..].iter().any(|&owner| owner < first_inside) {
            return Err(Error::unsupported("a branch writes to its operand; return the new value from it instead"));
        }
        let merged = branch.merge(&mut self.b, &if_true, &if_false)?;
        let bind = |(value, like): (Value, &Binding)| match like {
            Binding::Number(_) if self.b.dtype(value).is_float() => Ok(Binding::Number(Number::Data(value))),
            Binding::Number(_) => Ok(Binding::Number(Number::Int(self.b.item(value)?))),
            _ => Ok(self.fresh(value)),
        };
        merged.into_iter().zip(&results).map(bind).collect()
    }

    fn repeat(
        &mut self,
        test: &'a Graph,
        body: &'a Graph,
        mut carried: Vec<Binding>,
        fixed: &[Binding],
    ) -> Result<Vec<Binding>> {
        for _ in 0..=MAX_STEPS {
            let operands = [&carried[..], fixed].concat();
            let goes_on = self.inline_again(test, operands.clone())?;
            match self.test(&goes_on)?.known() {
                Some(true) => carried = self.inline_again(body, operands)?,
                Some(false) => return Ok(carried),
                None => {
                    return Err(Error::unsupported(
                        "the number of steps depends on the inputs; export the loop's body, and call it from the application",
                    ));
                }
            }
        }
        Err(Error::over_limit("the number of steps in a loop", MAX_STEPS))
    }

    /// The last carried values, then the body's other results stacked along a new first axis.
    fn scan(
        &mut self,
        body: &'a Graph,
        mut carried: Vec<Binding>,
        sliced: &[Binding],
        fixed: &[Binding],
    ) -> Result<Vec<Binding>> {
        let sliced = self.values(sliced)?;
        let steps = sliced.first().and_then(|&x| self.b.shape(x).first()).and_then(Dim::as_usize);
        let steps = steps.ok_or_else(|| Error::unsupported("the number of steps is dynamic; fix it with --dim"))?;
        if steps > MAX_STEPS {
            return Err(Error::over_limit("the number of steps in a loop", MAX_STEPS));
        }
        let mut columns: Vec<Vec<Value>> = Vec::new();
        for step in 0..steps {
            let mut operands = carried.clone();
            for &x in &sliced {
                let slice = pick(&mut self.b, x, 0, step)?;
                operands.push(self.fresh(slice));
            }
            let mut results = self.inline_again(body, [&operands[..], fixed].concat())?;
            let row = self.values(&results.split_off(carried.len().min(results.len())))?;
            columns.resize(row.len(), Vec::new());
            columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
            carried = results;
        }
        for column in columns {
            let stacked = stack(&mut self.b, &column, 0)?;
            carried.push(self.fresh(stacked));
        }
        Ok(carried)
    }
}
