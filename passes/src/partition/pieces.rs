//! Cuts each segment out as a graph of its own, and numbers the values that pass between them.

use std::collections::{BTreeSet, HashMap, HashSet};

use latite_ir::{
    Control, DType, Dim, Flow, Graph, Guard, Input, Node, Op, Output, Symbol, Tensor, Type, Update, Value,
};

use super::{Backend, Partitioning, Segment, dependencies};

/// A CPU segment keeps constants of up to this many elements in its text. Larger ones come from the program's blobs.
const MAX_INLINE_ELEMENTS: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pieces {
    /// The graph's inputs come first.
    pub values: Vec<PassedValue>,
    /// One for each segment.
    pub pieces: Vec<Piece>,
    /// A value for each of the graph's outputs.
    pub outputs: Vec<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PassedValue {
    pub ty: Type,
    /// The node of the whole graph to evaluate while lowering, if no segment makes this value.
    pub constant: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece {
    pub backend: Backend,
    /// May use symbols that only the whole graph's inputs, or earlier pieces, give values to.
    pub graph: Graph,
    /// A value for each of the graph's inputs and outputs.
    pub inputs: Vec<u32>,
    pub outputs: Vec<u32>,
    /// For each of the graph's nodes, the whole graph's.
    pub origins: Vec<Value>,
    /// The source model's nodes.
    pub nodes: Vec<String>,
}

impl Partitioning {
    /// Takes the graph that was partitioned.
    pub fn cut(&self, graph: &Graph) -> Pieces {
        let values = graph.inputs.iter().map(|input| PassedValue { ty: input.ty.clone(), constant: None }).collect();
        let constant = dependencies::constants(graph);
        let (flow, owners) = (Flow::of(graph), self.owners(graph));
        let mut cutter = Cutter { graph, flow, owners, constant, values, numbers: HashMap::new() };
        let mut guards = vec![Vec::new(); self.segments.len()];
        for guard in &graph.guards {
            let definitions = guard.must_be_zero.symbols().into_iter().filter_map(|it| cutter.flow.definition(&it));
            let last = definitions.filter_map(|value| cutter.owners[value.index()]).max();
            last.into_iter().for_each(|segment| guards[segment].push(guard.clone()));
        }
        let mut makers = cutter.owners.clone();
        let mut outputs: Vec<BTreeSet<Value>> = vec![BTreeSet::new(); self.segments.len()];
        let mut sized_outputs = vec![Vec::new(); self.segments.len()];
        for value in graph.outputs.iter().map(|output| output.value).filter(|&value| cutter.is_made(value)) {
            let maker = *makers[value.index()].get_or_insert_with(|| {
                let maker = self.maker_of_sizes(graph, value, &cutter);
                sized_outputs[maker].push(value);
                maker
            });
            outputs[maker].insert(value);
        }
        let contents: Vec<Contents> =
            (0..self.segments.len()).map(|index| cutter.contents(index, self, &sized_outputs[index])).collect();
        for &import in contents.iter().flat_map(|contents| &contents.imports) {
            cutter.owners[import.index()].map(|owner| outputs[owner].insert(import));
        }
        let parts = self.segments.iter().zip(&contents).zip(outputs.iter().zip(guards));
        let pieces =
            parts.map(|((segment, contents), (outputs, guards))| cutter.piece(segment, contents, outputs, guards));
        let pieces = pieces.collect();
        let outputs = graph.outputs.iter().map(|output| cutter.number(output.value)).collect();
        Pieces { values: cutter.values, pieces, outputs }
    }

    /// The segment to compute an output that follows from sizes alone: the last partition, if they are known by then.
    fn maker_of_sizes(&self, graph: &Graph, output: Value, cutter: &Cutter<'_>) -> usize {
        let last = self.segments.len() - 1;
        let defined_last = defined_symbols(graph, &self.segments[last]);
        let cone = cutter.walk([output], |_| true).nodes;
        let waits = cone.iter().any(|&value| !graph.node(value).symbols().is_disjoint(&defined_last));
        let partition = self.segments.iter().rposition(|segment| segment.backend == Backend::Vulkan);
        partition.filter(|_| !waits).unwrap_or(last)
    }
}

fn defined_symbols(graph: &Graph, segment: &Segment) -> BTreeSet<Symbol> {
    segment.nodes.iter().filter_map(|&value| graph.op(value).defined_symbol().cloned()).collect()
}

/// What a piece computes, copies included, and what it takes from outside.
#[derive(Default)]
struct Contents {
    nodes: BTreeSet<Value>,
    imports: BTreeSet<Value>,
}

struct Cutter<'a> {
    graph: &'a Graph,
    flow: Flow,
    owners: Vec<Option<usize>>,
    constant: Vec<bool>,
    values: Vec<PassedValue>,
    numbers: HashMap<Value, u32>,
}

impl Cutter<'_> {
    fn is_made(&self, value: Value) -> bool {
        !self.constant[value.index()] && !matches!(self.graph.op(value), Op::Input(_))
    }

    /// When a value that passes between segments is computed. Its maker cannot tell that from its own graph.
    fn need(&self, value: Value) -> Dim {
        if self.is_made(value) { self.flow.need(value) } else { 1.into() }
    }

    /// A value that is not needed passes with no extent.
    fn passed_type(&self, value: Value) -> Type {
        let (Type { dtype, shape }, need) = (self.graph.ty(value), self.need(value));
        Type::new(*dtype, shape.iter().map(|extent| extent * &need))
    }

    fn number(&mut self, value: Value) -> u32 {
        if let Op::Input(index) = self.graph.op(value) {
            return *index as u32;
        }
        let ty = self.passed_type(value);
        *self.numbers.entry(value).or_insert_with(|| {
            let constant = self.constant[value.index()].then_some(value);
            self.values.push(PassedValue { ty, constant });
            self.values.len() as u32 - 1
        })
    }

    /// Follows operands from `roots` for as long as they are `inside`.
    fn walk(&self, roots: impl IntoIterator<Item = Value>, inside: impl Fn(Value) -> bool) -> Contents {
        let (mut contents, mut pending) = (Contents::default(), Vec::from_iter(roots));
        while let Some(value) = pending.pop() {
            if !inside(value) {
                contents.imports.insert(value);
            } else if contents.nodes.insert(value) {
                pending.extend(&self.graph.node(value).inputs);
            }
        }
        contents
    }

    fn contents(&self, index: usize, whole: &Partitioning, sized_outputs: &[Value]) -> Contents {
        let (graph, segment) = (self.graph, &whole.segments[index]);
        let on_vulkan = segment.backend == Backend::Vulkan;
        // A state that a node here reads has not been updated yet. One that is only stored in another may have been.
        let operands = segment.nodes.iter().flat_map(|&value| graph.node(value).inputs.iter().copied());
        let states_read: HashSet<Value> =
            operands.filter(|&operand| on_vulkan && matches!(graph.op(operand), Op::State(_))).collect();
        let roots = segment.nodes.iter().chain(sized_outputs).chain(segment.updates.iter().map(|update| &update.value));
        self.walk(roots.copied(), |value| match graph.op(value) {
            Op::Input(_) => false,
            Op::Const(tensor) => on_vulkan || tensor.len() <= MAX_INLINE_ELEMENTS,
            _ => self.owners[value.index()].is_none_or(|owner| owner == index) || states_read.contains(&value),
        })
    }

    fn piece(
        &mut self,
        segment: &Segment,
        contents: &Contents,
        exports: &BTreeSet<Value>,
        guards: Vec<Guard>,
    ) -> Piece {
        let whole = self.graph;
        let (mut graph, mut inputs, mut origins) = (Graph { guards, ..Graph::default() }, Vec::new(), Vec::new());
        let mut add = |graph: &mut Graph, source: Value, op: Op, inputs: &[Value], ty: Type| {
            origins.push(source);
            graph.nodes.push(Node { op, inputs: inputs.to_vec(), ty, origin: whole.node(source).origin.clone() });
            Value::new(graph.nodes.len() - 1)
        };
        let (mut places, mut input_places) = (HashMap::new(), HashMap::new());
        let mut names = HashSet::new();
        for &import in &contents.imports {
            let number = self.number(import);
            let place = *input_places.entry(number).or_insert_with(|| {
                let (passed, ty) = (self.passed_type(import), whole.ty(import).clone());
                let input = add(&mut graph, import, Op::Input(inputs.len()), &[], passed.clone());
                let is_whole = passed == ty;
                graph.inputs.push(Input { name: self.fresh_name(import, &mut names), ty: passed });
                inputs.push(number);
                if is_whole { input } else { add(&mut graph, import, Op::Reshape(ty.shape.clone()), &[input], ty) }
            });
            places.insert(import, place);
        }
        let mut states = HashMap::new();
        let mut state_place = |graph: &mut Graph, state: usize| {
            *states.entry(state).or_insert_with(|| {
                graph.states.push(whole.states[state].clone());
                graph.states.len() - 1
            })
        };
        for &value in &contents.nodes {
            let mut node = whole.node(value).clone();
            node.inputs.iter_mut().for_each(|input| *input = places[input]);
            if let Op::State(state) = &mut node.op {
                *state = state_place(&mut graph, *state);
            }
            places.insert(value, add(&mut graph, value, node.op, &node.inputs, node.ty));
        }
        for update in &segment.updates {
            let state = state_place(&mut graph, update.state);
            graph.updates.push(Update { state, value: places[&update.value] });
        }
        for &export in exports {
            let (mut value, need, ty) = (places[&export], self.need(export), self.passed_type(export));
            if !need.is(1) {
                let mut add = |op, inputs: &[Value], ty| add(&mut graph, export, op, inputs, ty);
                let (zero, idle) = (Tensor::scalar(ty.dtype, 0), Type::new(ty.dtype, vec![0; ty.rank()]));
                let zero = add(Op::Const(zero.clone()), &[], zero.ty());
                let idle = add(Op::Expand(idle.shape.clone()), &[zero], idle);
                let condition = add(Op::Sizes(vec![need]), &[], Type::new(DType::I64, [1]));
                value = add(Control::Choose.op(ty.clone()), &[condition, value, idle], ty);
            }
            graph.outputs.push(Output { name: self.fresh_name(export, &mut names), value });
        }

        let mut seen = HashSet::new();
        let sources = segment.nodes.iter().map(|&value| &whole.node(value).origin.name);
        let nodes = sources.filter(|&name| !name.is_empty() && seen.insert(name)).cloned().collect();
        let outputs = exports.iter().map(|&value| self.number(value)).collect();
        Piece { backend: segment.backend, graph, inputs, outputs, origins, nodes }
    }

    /// The name that the user knows a value by, made different from those `taken`.
    fn fresh_name(&self, value: Value, taken: &mut HashSet<String>) -> String {
        let node = self.graph.node(value);
        let mut name = match node.op {
            Op::Input(index) => self.graph.inputs[index].name.clone(),
            _ if node.origin.name.is_empty() => format!("value.{}", value.index()),
            _ => node.origin.name.clone(),
        };
        while !taken.insert(name.clone()) {
            name = format!("{name}.{}", value.index());
        }
        name
    }
}
