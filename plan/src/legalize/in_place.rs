//! Finds the scatters that may write straight into their data, because nothing else reads it.

use std::collections::HashSet;

use latite_ir::{Flow, Graph, Op, Update, Value};

pub struct InPlace {
    pub reuses_data: Vec<bool>,
    /// States whose update needs no copy: it is the state itself, or a chain of scatters into it.
    pub states: Vec<bool>,
    /// The carried values of which the same is true.
    pub carries: HashSet<Value>,
}

impl InPlace {
    pub fn find(graph: &Graph, flow: &Flow) -> Self {
        let mut uses = vec![0; graph.nodes.len()];
        for value in graph.nodes.iter().flat_map(|node| node.inputs.iter().copied()).chain(graph.results()) {
            uses[value.index()] += 1;
        }
        let carried = Vec::from_iter(graph.loops().flat_map(|repeat| graph.carried(repeat)));
        // A loop only lists its carried values.
        carried.iter().for_each(|(carry, _)| uses[carry.index()] -= 1);
        let is_scatter = |value: Value| matches!(graph.op(value), Op::Scatter { .. });
        let sole_data = |value: Value| {
            let data = *graph.node(value).inputs.first().filter(|_| is_scatter(value))?;
            (uses[data.index()] == 1 && flow.loop_of(data) == flow.loop_of(value)).then_some(data)
        };
        let mut reuses_data: Vec<bool> = graph.values().map(|value| sole_data(value).is_some_and(is_scatter)).collect();
        let mut state_nodes = vec![0; graph.states.len()];
        for node in &graph.nodes {
            if let Op::State(state) = node.op {
                state_nodes[state] += 1;
            }
        }
        // Whether `next` is a chain of scatters into a value for which `is_old` holds. They then write in place.
        let mut stays = |next: Value, is_old: &dyn Fn(Value) -> bool| {
            let chain: Vec<Value> = std::iter::successors(Some(next), |&value| sole_data(value)).collect();
            let stays = is_old(chain[chain.len() - 1]);
            if let (true, [.., scatter, _]) = (stays, &chain[..]) {
                reuses_data[scatter.index()] = true;
            }
            stays
        };
        let mut states = vec![false; graph.states.len()];
        for &Update { state, value } in &graph.updates {
            states[state] = stays(value, &|old| *graph.op(old) == Op::State(state) && state_nodes[state] == 1);
        }
        let carries = carried.into_iter().filter(|&(carry, next)| stays(next, &|old| old == carry));
        let carries = carries.map(|(carry, _)| carry).collect();
        Self { reuses_data, states, carries }
    }
}
