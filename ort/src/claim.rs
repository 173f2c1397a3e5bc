//! Which nodes to claim, and in what groups. The importer and the op registry decide, so there is no second list.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use latite::Options;
use latite_import::onnx::{self, proto};

use crate::source::{Node, Source};

/// How often the graph is imported again, each time without more of its nodes, before all are left to the host.
const MAX_ROUNDS: usize = 256;

#[derive(Default)]
pub struct Claims {
    /// No path leaves a group and comes back to it.
    pub groups: Vec<BTreeSet<usize>>,
    /// The other nodes, and why.
    pub declined: BTreeMap<usize, String>,
}

pub fn import(model: &proto::Model) -> Result<latite::ir::Graph, latite_import::Error> {
    onnx::import_model(model, None, &Default::default())
}

/// Claims what runs on Vulkan under each of `options`.
pub fn claim(source: &Source, options: &[&Options]) -> Claims {
    let known: HashSet<String> = latite_import::onnx_ops().into_iter().collect();
    let mut claims = Claims::default();
    for (position, Node { proto, .. }) in source.nodes.iter().enumerate() {
        if !known.contains(&proto.qualified_op()) {
            claims.declined.insert(position, "latite does not know this op".into());
        }
    }
    for _ in 0..MAX_ROUNDS {
        claims.regroup(source);
        let objections: Vec<_> = claims.groups.iter().flat_map(|group| objections(source, group, options)).collect();
        if objections.is_empty() {
            return claims;
        }
        claims.declined.extend(objections);
    }
    let unsettled = std::mem::take(&mut claims.groups).into_iter().flatten();
    claims.declined.extend(unsettled.map(|position| (position, "too many other nodes are declined".into())));
    claims
}

impl Claims {
    /// A node's level counts the times that a path to it comes back from a declined node, so each level is a group.
    fn regroup(&mut self, source: &Source) {
        let mut earliest: HashMap<&str, usize> = HashMap::new();
        let mut levels: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
        for (position, node) in source.nodes.iter().enumerate() {
            let level = node.reads().filter_map(|name| earliest.get(name).copied()).max().unwrap_or(0);
            let declined = self.declined.contains_key(&position);
            earliest.extend(node.writes().map(|name| (name, level + usize::from(declined))));
            if !declined {
                levels.entry(level).or_default().insert(position);
            }
        }
        self.groups = levels.into_values().collect();
    }
}

/// The members that keep a group from being one Vulkan partition.
fn objections(source: &Source, group: &BTreeSet<usize>, options: &[&Options]) -> Vec<(usize, String)> {
    let model = source.model(group);
    let at_the_border = unfit_border(source, group, model.graph.as_ref());
    if !at_the_border.is_empty() {
        return at_the_border;
    }
    let blamed = |name: &str, reason: String| match Node::position(name).filter(|position| group.contains(position)) {
        Some(position) => vec![(position, reason)],
        None => group.iter().map(|&position| (position, reason.clone())).collect(),
    };
    let graph = match import(&model) {
        Ok(graph) => graph,
        Err(latite_import::Error::AtNode { origin, cause }) => return blamed(&origin.name, cause.to_string()),
        Err(error) => return blamed("", error.to_string()),
    };
    let objections = |options: &&Options| match latite::report(graph.clone(), options) {
        Ok(report) => {
            let elsewhere = report.cpu_nodes.iter().chain(&report.unsupported_nodes);
            elsewhere.flat_map(|node| blamed(&node.name, node.reason.to_string())).collect()
        }
        Err(error) => blamed("", error.to_string()),
    };
    options.iter().flat_map(objections).collect()
}

/// The members that read or write what a program cannot take or give.
fn unfit_border(source: &Source, group: &BTreeSet<usize>, graph: Option<&proto::Graph>) -> Vec<(usize, String)> {
    let Some(graph) = graph else { return Vec::new() };
    let unfit = |infos: &'_ [proto::ValueInfo], needs_rank: bool| -> HashSet<String> {
        let fits =
            |ty: &proto::TensorType| onnx::dtype(ty.element.into()).is_ok() && (ty.shape.is_some() || !needs_rank);
        infos.iter().filter(|info| !info.tensor_type().is_some_and(fits)).map(|info| info.name.clone()).collect()
    };
    let (inputs, outputs) = (unfit(&graph.inputs, true), unfit(&graph.outputs, false));
    let objection = |&position: &usize| {
        let node = &source.nodes[position];
        let name =
            node.reads().find(|&name| inputs.contains(name)).or(node.writes().find(|&name| outputs.contains(name)))?;
        Some((
            position,
            format!("`{name}` would enter or leave latite, and is no tensor of a supported type and known rank"),
        ))
    };
    group.iter().filter_map(objection).collect()
}
