//! Removes dead code.

use std::collections::{BTreeSet, HashMap};

use latite_ir::{Graph, Op, Symbol, Value};

/// Keeps the inputs, and the nodes that a result or a guard needs, through operands or through sizes. An update that
/// stores a state's own value goes too.
pub(crate) fn sweep(mut graph: Graph) -> Graph {
    graph.updates.retain(|update| graph.nodes[update.value.index()].op != Op::State(update.state));
    let live = liveness(&graph);
    let mut places = vec![Value::new(0); live.len()];
    for (index, mut node) in std::mem::take(&mut graph.nodes).into_iter().enumerate().filter(|(at, _)| live[*at]) {
        node.inputs.iter_mut().for_each(|input| *input = places[input.index()]);
        places[index] = Value::new(graph.nodes.len());
        graph.nodes.push(node);
    }
    graph.outputs.iter_mut().for_each(|output| output.value = places[output.value.index()]);
    graph.updates.iter_mut().for_each(|update| update.value = places[update.value.index()]);
    graph
}

fn liveness(graph: &Graph) -> Vec<bool> {
    let definitions: HashMap<&Symbol, Value> =
        graph.values().filter_map(|value| Some((graph.op(value).defined_symbol()?, value))).collect();
    let carried = |repeat| graph.carried(repeat).map(move |(carry, _)| (carry, repeat));
    let loops: HashMap<Value, Value> = graph.loops().flat_map(carried).collect();
    let defining = |symbols: BTreeSet<Symbol>| symbols.into_iter().filter_map(|it| definitions.get(&it).copied());

    let mut live: Vec<bool> = graph.nodes.iter().map(|node| matches!(node.op, Op::Input(_))).collect();
    let guarded = graph.guards.iter().flat_map(|guard| defining(guard.must_be_zero.symbols()));
    let mut pending: Vec<Value> = graph.results().chain(guarded).collect();
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut live[value.index()], true) {
            pending.extend(graph.node(value).inputs.iter().chain(loops.get(&value)));
            if !definitions.is_empty() {
                pending.extend(defining(graph.node(value).symbols()));
            }
        }
    }
    live
}
