//! Ops that hold graphs: wrappers, which are inlined, branches and loops.

use latite_ir::{Builder, Value};

use super::effects::wrapped;
use super::nodes::{Binding, Importer, Scope};
use super::schema::{Argument, Graph, Node};
use crate::aten::{Arg, Number, Target};
use crate::compose::branch::{Branch, flag, known};
use crate::compose::repeat::{self, Building, ENDLESS, Pass, SHORT};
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

impl Building for Importer<'_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.b
    }
}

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

    /// `values`, each as a number if its fellow in `like` is one.
    fn bound_like(&mut self, values: &[Value], like: &[Binding]) -> Result<Vec<Binding>> {
        let bind = |(&value, like): (&Value, &Binding)| match like {
            Binding::Number(_) if self.b.dtype(value).is_float() => Ok(Binding::Number(Number::Data(value))),
            Binding::Number(_) => Ok(Binding::Number(Number::Int(self.b.item(value)?))),
            _ => Ok(self.fresh(value)),
        };
        values.iter().zip(like).map(bind).collect()
    }

    fn flag(&mut self, predicate: &[Binding]) -> Result<Value> {
        let [predicate] = self.values(predicate)?[..] else {
            return Err(Error::malformed("there must be one condition"));
        };
        Ok(flag(&mut self.b, predicate)?)
    }

    /// Inlines a body that may run once, often or never, and so must not write to what lies outside it.
    fn inline_body(&mut self, graph: &'a Graph, operands: Vec<Binding>) -> Result<Vec<Binding>> {
        let (earlier_writes, first_inside) = (self.memory.written.len(), self.memory.next_id());
        let results = self.inline_again(graph, operands)?;
        if self.memory.written[earlier_writes..].iter().any(|&owner| owner < first_inside) {
            return Err(Error::unsupported(
                "a branch or a loop writes to its operand; return the new value from it instead",
            ));
        }
        Ok(results)
    }

    fn branch(&mut self, predicate: &[Binding], sides: [&'a Graph; 2], operands: Vec<Binding>) -> Result<Vec<Binding>> {
        let flag = self.flag(predicate)?;
        if let Some(taken) = known(&self.b, flag) {
            return self.inline(sides[usize::from(!taken)], operands);
        }
        let branch = Branch::new(&mut self.b, flag)?;
        let [if_true, if_false] = [true, false].map(|taken| {
            branch.enter(&mut self.b, taken);
            let results = self.inline_body(sides[usize::from(!taken)], operands.clone());
            let results = results.and_then(|results| Ok((self.values(&results)?, results)));
            self.b.leave();
            results
        });
        let ((if_true, like), (if_false, _)) = (if_true?, if_false?);
        let merged = branch.merge(&mut self.b, &if_true, &if_false)?;
        self.bound_like(&merged, &like)
    }

    fn repeat(
        &mut self,
        test: &'a Graph,
        body: &'a Graph,
        initial: Vec<Binding>,
        fixed: &[Binding],
    ) -> Result<Vec<Binding>> {
        let goes_on = |this: &mut Self, carried: &[Binding]| {
            this.inline_body(test, [carried, fixed].concat()).and_then(|result| this.flag(&result))
        };
        let first = goes_on(self, &initial)?;
        let mark = self.options.recorder.mark();
        let (guards, mut carried, mut flag) = (self.b.guards.len(), initial.clone(), first);
        for _ in 0..=SHORT {
            match known(&self.b, flag) {
                Some(true) => carried = self.inline_body(body, [&carried[..], fixed].concat())?,
                Some(false) => return Ok(carried),
                None => break,
            }
            flag = goes_on(self, &carried)?;
        }
        self.b.forget_guards(guards);
        let start = Pass { goes_on: Some(first), carried: self.values(&initial)?, rows: Vec::new() };
        let mut pass = |this: &mut Self, _, carried: &[Value]| {
            this.options.recorder.rewind(&mark);
            let carried = this.bound_like(carried, &initial)?;
            let next = this.inline_body(body, [&carried[..], fixed].concat())?;
            Ok::<_, Error>(Pass {
                goes_on: Some(goes_on(this, &next)?),
                carried: this.values(&next)?,
                rows: Vec::new(),
            })
        };
        let last = repeat::repeat(self, &ENDLESS.into(), start, &mut pass)?;
        self.bound_like(&last.carried, &initial)
    }

    /// The last carried values, then the body's other results stacked along a new first axis.
    fn scan(
        &mut self,
        body: &'a Graph,
        initial: Vec<Binding>,
        sliced: &[Binding],
        fixed: &[Binding],
    ) -> Result<Vec<Binding>> {
        let (sliced, carried) = (self.values(sliced)?, self.values(&initial)?);
        let steps = self.b.extent(*sliced.first().ok_or_else(|| Error::malformed("there is nothing to scan"))?, 0)?;
        let mark = self.options.recorder.mark();
        let mut pass = |this: &mut Self, number: Value, carried: &[Value]| {
            if !this.b.is_constant(number) {
                this.options.recorder.rewind(&mark);
            }
            let mut operands = this.bound_like(carried, &initial)?;
            for &x in &sliced {
                let slice = repeat::part(&mut this.b, x, number, 0)?;
                operands.push(this.fresh(slice));
            }
            let mut carried =
                this.inline_body(body, [&operands[..], fixed].concat()).and_then(|all| this.values(&all))?;
            Ok::<_, Error>(Pass { goes_on: None, rows: carried.split_off(initial.len().min(carried.len())), carried })
        };
        let last = repeat::scan(self, &steps, &carried, &mut pass)?;
        let mut results = self.bound_like(&last.carried, &initial)?;
        results.extend(last.rows.into_iter().map(|all| self.fresh(all)));
        Ok(results)
    }
}
