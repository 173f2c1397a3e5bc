//! Cuts a plan into stages, between which the host reads sizes back and repeats loops.
//!
//! Each node runs in the first stage of its body at which its operands and sizes are there, so that one wait serves all
//! the sizes that do not depend on each other.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use latite_ir::{Control, Dim, Flow, Graph, Guard, Op, Symbol, Value};
use latite_schema::Loop;

/// A scalar that the host reads, and the symbol that then stands for it.
#[derive(Debug, Clone)]
pub struct Readback {
    pub value: Value,
    pub symbol: Symbol,
    /// The bounds of its value in a run that goes on.
    pub least: i64,
    pub most: Dim,
}

impl Readback {
    pub(crate) fn new(value: Value, symbol: &Symbol) -> Self {
        let (least, most) = Dim::from(symbol).range();
        Self { value, symbol: symbol.clone(), least, most: most.into() }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Stage {
    pub readbacks: Vec<Readback>,
    /// Whether the device may hand its readbacks to the next stage, so that the host reads them only after that.
    pub relays: bool,
    pub guards: Vec<Guard>,
    /// The loop whose body starts here.
    pub repeats: Option<Loop>,
    /// Never empty, although the stage may have no kernel.
    pub levels: std::ops::Range<usize>,
}

/// A loop's last node, or `None` for the partition's own body.
type Body = Option<Value>;

/// When each of a partition's nodes runs.
pub struct Schedule<'a> {
    graph: &'a Graph,
    flow: &'a Flow,
    /// For each node, how many stages of its own body come before its own. A loop runs after that stage.
    turns: Vec<usize>,
    /// For each body, the plan's number for each of its own stages.
    numbers: HashMap<Body, Vec<usize>>,
    pub stages: Vec<Stage>,
}

impl<'a> Schedule<'a> {
    pub fn of(graph: &'a Graph, flow: &'a Flow) -> Self {
        let turns = vec![0; graph.nodes.len()];
        let mut this = Self { graph, flow, turns, numbers: HashMap::new(), stages: Vec::new() };
        let (mut counts, mut loops) = (HashMap::from([(None, 1)]), BTreeMap::<_, Vec<Value>>::new());
        if flow.has_control() || graph.nodes.iter().any(|node| node.op.defined_symbol().is_some()) {
            this.find_turns();
            for value in graph.values() {
                let (body, turn) = (flow.loop_of(value), this.turns[value.index()]);
                let is_loop = matches!(graph.op(value).control(), Some(Control::Repeat { .. }));
                if is_loop {
                    loops.entry((body, turn)).or_default().push(value);
                }
                let count = counts.entry(body).or_default();
                *count = (turn + 1 + usize::from(is_loop || is_filled_in_later(graph, value))).max(*count);
            }
        }
        this.number(None, &counts, &loops);
        for guard in &graph.guards {
            let definitions = guard.must_be_zero.symbols().into_iter().filter_map(|symbol| flow.definition(&symbol));
            let last = definitions.map(|value| this.stage(value)).max();
            last.into_iter().for_each(|stage| this.stages[stage].guards.push(guard.clone()));
        }
        this
    }

    fn find_turns(&mut self) {
        let (graph, flow) = (self.graph, self.flow);
        // A guard in a loop must have its other sizes by then, to be checked in every pass.
        let mut guarded = HashMap::<Value, Vec<&Dim>>::new();
        for guard in &graph.guards {
            let place = flow.checked_after(guard).into_iter();
            place.for_each(|value| guarded.entry(value).or_default().push(&guard.must_be_zero));
        }
        for (value, node) in graph.values().zip(&graph.nodes) {
            let mut symbols = node.symbols();
            flow.need(value).collect_symbols(&mut symbols);
            let definitions = symbols.iter().filter_map(|symbol| flow.definition(symbol)).filter(|&it| it != value);
            definitions.for_each(|definition| self.follow(value, definition, 1));
            let others = guarded.get(&value).into_iter().flatten().flat_map(|gap| gap.symbols());
            let others = others.filter_map(|symbol| flow.definition(&symbol));
            others.filter(|&it| flow.loop_of(it) != flow.loop_of(value)).for_each(|it| self.follow(value, it, 1));
            let is_later = |input| graph.carry_of(value).is_some() || is_filled_in_later(graph, input);
            node.inputs.iter().for_each(|&input| self.follow(value, input, is_later(input).into()));
        }
    }

    /// Puts `value`, or the loop around it that shares a body with `source`, at least `gap` stages after that.
    fn follow(&mut self, value: Value, source: Value, gap: usize) {
        let (flow, body) = (self.flow, self.flow.loop_of(source));
        if let Some(peer) = std::iter::once(value).chain(flow.loops_around(value)).find(|&it| flow.loop_of(it) == body)
        {
            self.turns[peer.index()] = self.turns[peer.index()].max(self.turns[source.index()] + gap);
        }
    }

    fn number(&mut self, body: Body, counts: &HashMap<Body, usize>, loops: &BTreeMap<(Body, usize), Vec<Value>>) {
        for turn in 0..counts[&body] {
            self.numbers.entry(body).or_default().push(self.stages.len());
            self.stages.push(Stage::default());
            for &repeat in loops.get(&(body, turn)).into_iter().flatten() {
                self.number(Some(repeat), counts, loops);
            }
        }
    }

    /// For a loop, the last stage of its body's own that comes before it.
    pub fn stage(&self, value: Value) -> usize {
        self.numbers[&self.flow.loop_of(value)][self.turns[value.index()]]
    }

    /// The stage of the same body that follows a node's.
    pub fn next_stage(&self, value: Value) -> usize {
        self.numbers[&self.flow.loop_of(value)][self.turns[value.index()] + 1]
    }

    /// The stage by the end of which a node's result is there.
    pub fn ready(&self, value: Value) -> usize {
        if is_filled_in_later(self.graph, value) { self.next_stage(value) } else { self.stage(value) }
    }

    /// The first and last stage of a body.
    pub fn span(&self, body: Body) -> RangeInclusive<usize> {
        let own = &self.numbers[&body];
        own[0]..=own[own.len() - 1]
    }
}

fn is_filled_in_later(graph: &Graph, value: Value) -> bool {
    matches!(graph.op(value), Op::NonZero(_) | Op::Suppress(_))
}
