//! The nodes that `--keep-on-cpu` names.

use std::collections::HashMap;
use std::sync::Arc;

use latite_ir::{Foreign, Graph, Node, Op, Origin};

use super::dependencies;
use crate::registry::same_op;

/// No model can have an op of this name.
const PLACEHOLDER: &str = "\0kept on the CPU";

pub(super) struct Patterns<'a> {
    patterns: &'a [String],
    /// The pattern that each op name met so far matches.
    matches: HashMap<&'a str, Option<&'a String>>,
}

impl<'a> Patterns<'a> {
    pub fn new(patterns: &'a [String]) -> Self {
        Self { patterns, matches: HashMap::new() }
    }

    /// The first pattern that names the node's source op, or else its primitive.
    pub fn find(&mut self, node: &'a Node) -> Option<&'a String> {
        let Self { patterns, matches } = self;
        let mut names = [node.origin.op.as_str(), node.op.name()].into_iter().filter(|_| !patterns.is_empty());
        names.find_map(|name| *matches.entry(name).or_insert_with(|| patterns.iter().find(|it| same_op(it, name))))
    }
}

/// Hides kept nodes from rewriting, which might else make one part of an op that runs on Vulkan.
#[must_use = "the graph cannot run until the nodes are shown again"]
#[derive(Clone)]
pub struct Hidden(Vec<Op>);

impl Hidden {
    /// Turns the nodes that `keep_on_cpu` names into foreign ones, which no rule looks into. Constant nodes are left to
    /// fold, and so are those whose attributes have symbols, since passes must see every use of one. The layers that are
    /// kept `in_f32` are hidden too, so that they are not quantized or merged with others.
    pub fn hide(graph: &mut Graph, keep_on_cpu: &[String], in_f32: &dyn Fn(&Origin) -> bool) -> Self {
        let (mut patterns, constant) = (Patterns::new(keep_on_cpu), dependencies::constants(graph));
        let is_kept = |&index: &usize| {
            let node = &graph.nodes[index];
            let is_layer = matches!(node.op, Op::MatMul | Op::Conv { .. }) && constant[node.inputs[1].index()];
            (patterns.find(node).is_some() || is_layer && in_f32(&node.origin))
                && !constant[index]
                && can_hide(&node.op)
        };
        let kept: Vec<usize> = (0..graph.nodes.len()).filter(is_kept).collect();
        let replace = |(result, index): (usize, usize)| {
            let Node { op, ty, .. } = &mut graph.nodes[index];
            let foreign = Foreign { name: PLACEHOLDER.into(), result, attributes: Vec::new(), ty: ty.clone() };
            std::mem::replace(op, Op::Foreign(Arc::new(foreign)))
        };
        Self(kept.into_iter().enumerate().map(replace).collect())
    }

    /// Gives the nodes their ops back, in the rewritten graph.
    pub fn show(self, graph: &mut Graph) -> latite_ir::Result<()> {
        for node in &mut graph.nodes {
            if let Op::Foreign(foreign) = &node.op
                && foreign.name == PLACEHOLDER
                && let Some(op) = self.0.get(foreign.result)
            {
                node.op = op.clone();
            }
        }
        if self.0.is_empty() { Ok(()) } else { graph.verify() }
    }
}

fn can_hide(op: &Op) -> bool {
    let is_opaque = op.custom().is_some() || op.control().is_some();
    op.symbols().is_empty() && op.defined_symbol().is_none() && !dependencies::is_leaf(op) && !is_opaque
}
