//! Finds the scatters that may write straight into their data, because nothing else reads it.

use latite_ir::{Graph, Op, Value};

pub struct InPlace {
    pub reuses_data: Vec<bool>,
    /// States whose update needs no copy: it is the state itself, or a chain of scatters into it.
    pub states: Vec<bool>,
}

impl InPlace {
    pub fn find(graph: &Graph) -> Self {
        let mut uses = vec![0; graph.nodes.len()];
        for value in graph.nodes.iter().flat_map(|node| node.inputs.iter().copied()).chain(graph.results()) {
            uses[value.index()] += 1;
        }
        let is_scatter = |value: Value| matches!(graph.op(value), Op::Scatter { .. });
        let sole_data = |value: Value| {
            let data = *graph.node(value).inputs.first().filter(|_| is_scatter(value))?;
            (uses[data.index()] == 1).then_some(data)
        };
        let mut reuses_data: Vec<bool> = graph.values().map(|value| sole_data(value).is_some_and(is_scatter)).collect();
        let mut state_nodes = vec![0; graph.states.len()];
        for node in &graph.nodes {
            if let Op::State(state) = node.op {
                state_nodes[state] += 1;
            }
        }
        let mut states = vec![false; graph.states.len()];
        for update in &graph.updates {
            let chain: Vec<Value> = std::iter::successors(Some(update.value), |&value| sole_data(value)).collect();
            let own = chain.last().is_some_and(|&first| *graph.op(first) == Op::State(update.state));
            states[update.state] = own && state_nodes[update.state] == 1;
            if let (true, [.., scatter, _]) = (states[update.state], &chain[..]) {
                reuses_data[scatter.index()] = true;
            }
        }
        Self { reuses_data, states }
    }
}
