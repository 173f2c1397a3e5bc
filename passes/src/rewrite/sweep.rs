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
    let mut live: Vec<bool> = graph.nodes.iter().map(|node| matches!(node.op, Op::Input(_))).collect();
    let keep_definitions = |live: &mut [bool], symbols: BTreeSet<Symbol>| {
        symbols.iter().filter_map(|symbol| definitions.get(symbol)).for_each(|value| live[value.index()] = true);
    };
    graph.results().for_each(|result| live[result.index()] = true);
    graph.guards.iter().for_each(|guard| keep_definitions(&mut live, guard.must_be_zero.symbols()));
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        if live[index] {
            node.inputs.iter().for_each(|input| live[input.index()] = true);
            if !definitions.is_empty() {
                keep_definitions(&mut live, node.symbols());
            }
        }
    }
    live
}
