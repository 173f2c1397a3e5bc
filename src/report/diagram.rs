//! The graph that the page and DOT draw: the source model's nodes, without constants.

use std::collections::{BTreeSet, HashMap};

use latite_ir::Op;
use serde::Serialize;

use super::Facts;
use super::nodes::{name_of, op_of};

#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct Diagram {
    pub nodes: Vec<DiagramNode>,
}

/// A source node that is in several segments has one of these for each.
#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct DiagramNode {
    pub name: String,
    pub op: String,
    pub module: String,
    pub line: String,
    pub result: String,
    /// `None` for the model's inputs and outputs, and for state.
    pub segment: Option<usize>,
    /// The ops of the IR that it became.
    pub primitives: Vec<&'static str>,
    /// Why it is off the GPU, and what to do.
    pub reason: Option<(String, String)>,
    pub operands: BTreeSet<usize>,
}

impl Diagram {
    pub fn new(Facts { graph, partitioning, .. }: Facts<'_>) -> Self {
        let (mut nodes, mut by_name) = (Vec::<DiagramNode>::new(), HashMap::new());
        let mut places: Vec<Option<usize>> = Vec::with_capacity(graph.nodes.len());
        for (value, segment) in graph.values().zip(partitioning.owners(graph)) {
            let node = graph.node(value);
            let is_terminal = matches!(node.op, Op::Input(_) | Op::State(_));
            if segment.is_none() && !is_terminal {
                places.push(None);
                continue;
            }
            let (name, segment) = (name_of(graph, value), segment.filter(|_| !is_terminal));
            let place = *by_name.entry((name.clone(), segment)).or_insert_with(|| {
                let (module, line) = (node.origin.module.clone(), node.origin.line.clone());
                nodes.push(DiagramNode {
                    name,
                    op: op_of(graph, value).into(),
                    module,
                    line,
                    segment,
                    ..<_>::default()
                });
                nodes.len() - 1
            });
            let drawn = &mut nodes[place];
            drawn.result = node.ty.to_string();
            if !is_terminal && !drawn.primitives.contains(&node.op.name()) {
                drawn.primitives.push(node.op.name());
            }
            if drawn.reason.is_none() {
                drawn.reason = partitioning.reasons.get(&value).map(|reason| (reason.to_string(), reason.remedy()));
            }
            drawn.operands.extend(node.inputs.iter().filter_map(|input| places[input.index()]).filter(|&p| p != place));
            places.push(Some(place));
        }
        let outputs = graph.outputs.iter().map(|output| (&output.name, "output", output.value));
        let updates = graph.updates.iter().map(|update| (&graph.states[update.state].name, "update", update.value));
        nodes.extend(outputs.chain(updates).map(|(name, op, value)| DiagramNode {
            name: name.clone(),
            op: op.into(),
            result: graph.ty(value).to_string(),
            operands: places[value.index()].into_iter().collect(),
            ..DiagramNode::default()
        }));
        Self { nodes }
    }
}
