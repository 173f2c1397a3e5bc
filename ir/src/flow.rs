//! Which nodes make up each loop's body, and under what condition each node is needed.

use std::collections::{BTreeSet, HashMap};

use crate::control::alike;
use crate::{Control, Dim, Graph, Guard, MAX_LOOP_DEPTH, Symbol, Value};

/// A need with more alternatives than this is widened to what they all ask.
const MAX_ALTERNATIVES: usize = 8;

/// A loop is named by its [`Control::Repeat`] node. Its body comes before that node, and runs when that is reached.
#[derive(Debug, Clone)]
pub struct Flow {
    definitions: HashMap<Symbol, Value>,
    /// For each node, the id of the innermost loop that it depends on. Empty if the graph has no control flow.
    ids: Vec<Option<usize>>,
    repeats: HashMap<usize, Value>,
    needs: Vec<Need>,
}

/// Holds if all the conditions of any one alternative are 1.
#[derive(Debug, Clone, Default)]
struct Need(Vec<BTreeSet<Dim>>);

impl Need {
    fn always() -> Self {
        Self(vec![BTreeSet::new()])
    }

    fn and(&self, condition: &Dim) -> Self {
        match condition.as_const() {
            Some(0) => Self::default(),
            Some(_) => self.clone(),
            None => Self(self.0.iter().map(|all| all.iter().chain([condition]).cloned().collect()).collect()),
        }
    }

    fn or(&mut self, alternatives: impl IntoIterator<Item = BTreeSet<Dim>>) {
        for mut new in alternatives {
            // What both sides of a branch need, the branch needs.
            let differs = |old: &BTreeSet<Dim>| match Vec::from_iter(old.symmetric_difference(&new))[..] {
                [a, b] if old.len() == new.len() && (a + b).is(1) => Some(old & &new),
                _ => None,
            };
            new = self.0.iter().find_map(differs).unwrap_or(new);
            if !self.0.iter().any(|old| old.is_subset(&new)) {
                self.0.retain(|old| !new.is_subset(old));
                self.0.push(new);
            }
        }
        if self.0.len() > MAX_ALTERNATIVES {
            self.0 = Vec::from_iter(self.0.drain(..).reduce(|a, b| &a & &b));
        }
    }

    fn to_dim(&self) -> Dim {
        self.0.iter().map(|all| all.iter().product::<Dim>()).reduce(|a, b| a.maximum(&b)).unwrap_or_default()
    }
}

impl Flow {
    /// Takes a graph that verifies.
    pub fn of(graph: &Graph) -> Self {
        let mut flow = Self::nesting(graph).unwrap_or_else(|(at, problem)| panic!("node {}: {problem}", at.index()));
        if flow.has_control() {
            flow.find_needs(graph);
        }
        flow
    }

    pub fn has_control(&self) -> bool {
        !self.ids.is_empty()
    }

    /// The node that gives a symbol its value, unless it comes from outside the graph.
    pub fn definition(&self, symbol: &Symbol) -> Option<Value> {
        self.definitions.get(symbol).copied()
    }

    /// The innermost loop whose body has this node.
    pub fn loop_of(&self, value: Value) -> Option<Value> {
        self.repeats.get(&(*self.ids.get(value.index())?)?).copied()
    }

    /// The loops around a node, from the inside out.
    pub fn loops_around(&self, value: Value) -> impl Iterator<Item = Value> + '_ {
        std::iter::successors(self.loop_of(value), |&repeat| self.loop_of(repeat))
    }

    /// A size that is 1 when the node must be computed, and else 0. Its symbols have their values by then.
    pub fn need(&self, value: Value) -> Dim {
        self.needs.get(value.index()).map_or(1.into(), Need::to_dim)
    }

    /// The same for taking one side of a [`Control::Choose`] node.
    pub fn need_of_side(&self, graph: &Graph, choose: Value, side: bool) -> Dim {
        self.needs[choose.index()].and(&side_condition(graph, choose, side)).to_dim()
    }

    /// The node after which all of a guard's symbols have their values, unless they do from the start.
    pub fn checked_after(&self, guard: &Guard) -> Option<Value> {
        let definitions = guard.must_be_zero.symbols().into_iter().filter_map(|symbol| self.definition(&symbol));
        definitions.max_by_key(|&value| {
            let mut place = Vec::from_iter(std::iter::once(value).chain(self.loops_around(value)));
            place.reverse();
            place
        })
    }

    /// Finds the loops, or the first node that breaks their rules.
    pub(crate) fn nesting(graph: &Graph) -> Result<Self, (Value, &'static str)> {
        let defined = |value| Some((graph.op(value).defined_symbol()?.clone(), value));
        let definitions = graph.values().filter_map(defined).collect();
        let mut flow = Self { definitions, ids: Vec::new(), repeats: HashMap::new(), needs: Vec::new() };
        if graph.nodes.iter().all(|node| node.op.control().is_none()) {
            return Ok(flow);
        }
        // The ids of the loops that each node depends on, and of those that each loop's body does.
        let (mut open, mut around) = (Vec::<BTreeSet<usize>>::new(), HashMap::<usize, BTreeSet<usize>>::new());
        let mut carries = HashMap::<usize, usize>::new();
        for (value, node) in graph.values().zip(&graph.nodes) {
            let require = |holds: bool, problem| if holds { Ok(()) } else { Err((value, problem)) };
            let sized = node.symbols().into_iter().filter_map(|symbol| flow.definition(&symbol));
            let sources = node.inputs.iter().copied().chain(sized.filter(|&definition| definition < value));
            let mut ids: BTreeSet<usize> = sources.flat_map(|source| &open[source.index()]).copied().collect();
            let outside = |operand: usize, id| open[node.inputs[operand].index()].last() < Some(&id);
            match node.op.control() {
                Some(Control::Choose) => {
                    require(graph.size_of(node.inputs[0]).is_some(), "its condition is not a size")?;
                }
                Some(Control::Carry { id, .. }) => {
                    require(outside(0, id), "its initial value comes from the loop")?;
                    *carries.entry(id).or_default() += 1;
                    ids.insert(id);
                }
                Some(Control::Repeat { id, .. }) => {
                    let counted = graph.size_of(node.inputs[0]).is_some() && outside(0, id);
                    require(counted, "its count is not a size from before the loop")?;
                    let is_own = |(index, (it, _))| graph.op(it).control() == Some(Control::Carry { id, index });
                    let listed = graph.carried(value).enumerate().all(is_own);
                    require(listed && carries[&id] == node.inputs.len() / 2, "it does not list its carried values")?;
                    require(ids.pop_last() == Some(id), "it takes a value from inside another loop")?;
                    ids.extend(around.remove(&id).unwrap_or_default());
                    require(flow.repeats.insert(id, value).is_none(), "its loop has ended already")?;
                }
                Some(Control::Last { .. }) => {
                    let carry = graph.carry_of(value);
                    require(carry.is_some_and(|it| alike(graph.ty(it), &node.ty)), "its loop carries no such value")?;
                }
                None => {}
            }
            let is_repeat = |&input: &Value| matches!(graph.op(input).control(), Some(Control::Repeat { .. }));
            require(!node.inputs.iter().any(is_repeat) || graph.carry_of(value).is_some(), "it takes a loop")?;
            require(
                !ids.iter().any(|id| flow.repeats.contains_key(id)),
                "it takes a value from a loop that has ended",
            )?;
            if let (Some(&innermost), 2..) = (ids.last(), ids.len()) {
                around.entry(innermost).or_default().extend(ids.range(..innermost));
            }
            flow.ids.push(ids.last().copied());
            open.push(ids);
        }
        let too_deep = flow.repeats.values().find(|&&it| flow.loops_around(it).nth(MAX_LOOP_DEPTH - 1).is_some());
        if let Some(&repeat) = too_deep {
            return Err((repeat, "loops are nested too deeply"));
        }
        let inside = graph.results().find(|result| flow.ids[result.index()].is_some());
        inside.map_or(Ok(flow), |result| Err((result, "it lies in a loop, and is a result")))
    }

    /// When the body that a node lies in runs. That of a loop without an end, as an importer may leave, never does.
    fn reached(&self, graph: &Graph, value: Value) -> Need {
        match (self.ids[value.index()], self.loop_of(value)) {
            (None, _) => Need::always(),
            (_, Some(repeat)) => self.reached(graph, repeat).and(&passes(graph, repeat)),
            _ => Need::default(),
        }
    }

    fn find_needs(&mut self, graph: &Graph) {
        let mut needs = vec![Need::default(); graph.nodes.len()];
        graph.results().for_each(|result| needs[result.index()] = Need::always());
        for (value, node) in graph.values().zip(&graph.nodes).rev() {
            let control = node.op.control();
            let is_step = node.op.defined_symbol().is_some() || matches!(control, Some(Control::Repeat { .. }));
            let asked = if is_step { self.reached(graph, value) } else { std::mem::take(&mut needs[value.index()]) };
            // A carried value is first set before its loop.
            let is_carry = matches!(control, Some(Control::Carry { .. }));
            let loops = Vec::from_iter(self.loops_around(value).skip(usize::from(is_carry)));
            let is_set = |at: Value| at < value && self.loop_of(at).is_none_or(|repeat| loops.contains(&repeat));
            let is_known = |it: &Dim| it.symbols().iter().filter_map(|symbol| self.definition(symbol)).all(is_set);
            let mut need = Need::default();
            need.or(asked.0.into_iter().map(|all| all.into_iter().filter(is_known).collect()));
            let in_body = matches!(control, Some(Control::Repeat { .. })).then(|| need.and(&passes(graph, value)));
            for (position, &input) in node.inputs.iter().chain(&graph.carry_of(value)).enumerate() {
                let passed = match (control, &in_body) {
                    (Some(Control::Choose), _) if position > 0 => {
                        need.and(&side_condition(graph, value, position == 1))
                    }
                    (_, Some(in_body)) if position > 0 => in_body.clone(),
                    _ => need.clone(),
                };
                needs[input.index()].or(passed.0);
            }
            needs[value.index()] = need;
        }
        self.needs = needs;
    }
}

fn side_condition(graph: &Graph, choose: Value, side: bool) -> Dim {
    let condition = graph.size_of(graph.node(choose).inputs[0]).unwrap_or_default();
    if side { condition } else { Dim::from(1) - condition }
}

/// Whether a loop's count allows a pass.
fn passes(graph: &Graph, repeat: Value) -> Dim {
    let count = graph.size_of(graph.node(repeat).inputs[0]).unwrap_or_default();
    // The count of an endless loop has a factor past 32 bits, which no relay could work with.
    count.floor_div(&count.common_factor().max(1).into()).maximum(&0.into()).minimum(&1.into())
}
