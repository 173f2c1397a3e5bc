//! The graph that the page and DOT draw: every node of the source model that reaches an output, without weights.

use std::collections::{BTreeMap, BTreeSet};

use latite_ir::Value;
use serde::Serialize;

use super::Facts;
use super::fates::{self, Kind, Varies};
use super::nodes::name_of;
use super::source::Role;

#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct Diagram {
    pub nodes: Vec<DiagramNode>,
    /// The node that finds each size that comes from data.
    pub finders: BTreeMap<String, usize>,
    /// Names that a dispatch may list and that are not drawn, such as those of weights.
    #[serde(skip)]
    pub other_names: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct DiagramNode {
    pub name: String,
    pub op: String,
    pub module: String,
    pub line: String,
    pub role: Role,
    /// The types of its results, in the source model.
    pub result: String,
    pub operands: Vec<usize>,
    /// The operands that come from another segment.
    pub crossings: Vec<usize>,
    pub fate: Kind,
    /// The node that it was merged or fused into.
    pub host: Option<usize>,
    pub rule: &'static str,
    /// `None` for what runs nowhere, or wherever it is needed.
    pub segment: Option<usize>,
    /// The ops of the IR that are left of it, and the kinds of dispatch that it is in.
    pub primitives: Vec<&'static str>,
    pub kernels: Vec<String>,
    /// Why it is off the GPU, and the blockers that it is in.
    pub reason: Option<String>,
    pub blockers: Vec<usize>,
    /// A rough measure of its work in the source model.
    pub work: f64,
    #[serde(skip)]
    pub products: usize,
}

impl Diagram {
    /// Takes the primitives of each blocker.
    pub fn new(facts: Facts<'_>, blockers: &[Vec<Value>]) -> Self {
        let Facts { source, graph, partitioning, .. } = facts;
        let (fates, varies) = (fates::fates(facts), fates::variation(&source.graph));
        let live = source.live(|index| !fates[index].primitives.is_empty());
        let mut places = vec![None; fates.len()];
        live.iter().enumerate().for_each(|(place, &index)| places[index] = Some(place));
        let draw = |&index: &usize| {
            let (node, fate) = (&source.nodes[index], &fates[index]);
            let mut primitives = Vec::new();
            for name in fate.primitives.iter().map(|&value| graph.op(value).name()) {
                primitives.extend(Some(name).filter(|name| !primitives.contains(name)));
            }
            let varying = node.primitives.iter().filter(|value| varies[value.index()] != Varies::Never);
            DiagramNode {
                name: node.origin.name.clone(),
                op: node.origin.op.clone(),
                module: node.origin.module.clone(),
                line: node.origin.line.clone(),
                role: node.role,
                result: node.types.join(", "),
                operands: node.operands.iter().filter_map(|&operand| places[operand]).collect(),
                fate: fate.kind,
                host: fate.host.and_then(|host| places[host]),
                rule: fate.rule,
                segment: fate.segment,
                primitives,
                kernels: fate.kernels.clone(),
                work: varying.map(|&value| fates::work(&source.graph, value)).sum(),
                products: fates::count_products(graph, &fate.primitives),
                ..DiagramNode::default()
            }
        };
        let mut nodes: Vec<DiagramNode> = live.iter().map(draw).collect();
        for (blocker, values) in blockers.iter().enumerate() {
            for &value in values {
                let Some(place) = source.owner(&graph.node(value).origin).and_then(|at| places[at]) else { continue };
                let node = &mut nodes[place];
                node.name = name_of(graph, value);
                node.reason.get_or_insert_with(|| partitioning.reasons[&value].to_string());
                node.blockers.extend(Some(blocker).filter(|blocker| node.blockers.last() != Some(blocker)));
            }
        }
        mark_crossings(&mut nodes);

        let finder =
            |value| Some((source.graph.op(value).defined_symbol()?.name().into(), places[source.maker(value)?]?));
        let others = source.graph.nodes.iter().map(|node| &node.origin);
        let others = others.filter(|origin| source.owner(origin).and_then(|at| places[at]).is_none());
        Self {
            nodes,
            finders: source.graph.values().filter_map(finder).collect(),
            other_names: others.map(|origin| origin.name.clone()).collect(),
        }
    }
}

/// A node that was removed passes on its operand, from wherever that is.
fn mark_crossings(nodes: &mut [DiagramNode]) {
    let mut homes: Vec<Option<usize>> = nodes.iter().map(|node| node.segment).collect();
    for (index, node) in nodes.iter_mut().enumerate() {
        let crosses = |&operand: &usize| homes[operand].zip(node.segment).is_some_and(|(from, to)| from != to);
        node.crossings = node.operands.iter().copied().filter(crosses).collect();
        if node.fate == Kind::Removed {
            homes[index] = node.operands.iter().filter_map(|&operand| homes[operand]).max();
        }
    }
}
