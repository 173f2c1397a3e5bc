//! What a node does to memory, told from the archive alone. This is known before any node is imported, so that a
//! mutated weight can be a state from its first use.

use std::collections::{HashMap, HashSet};

use super::schema::{Argument, Graph, Node, SymInt, TensorMeta};
use crate::aten::{Sharing, Target};

#[derive(Debug, Clone, Copy)]
pub enum Effect<'a> {
    /// The results have storages of their own.
    Fresh,
    /// The results share the storage of this tensor.
    View(&'a str),
    /// The first result is written to this tensor.
    Write(&'a str),
}

pub fn effect<'a>(graph: &Graph, node: &'a Node, target: &Target) -> Effect<'a> {
    if let Some(out) = node.argument("out").and_then(Argument::tensor) {
        return Effect::Write(out);
    }
    let Some(first) = node.first_tensor() else { return Effect::Fresh };
    let result = node.result_names().first().copied().flatten().and_then(|name| graph.tensor_values.get(name));
    let metas = graph.tensor_values.get(first).zip(result);
    let shares = match target.sharing() {
        Sharing::Never if target.in_place => return Effect::Write(first),
        Sharing::Never => false,
        Sharing::Always | Sharing::Storage => true,
        Sharing::IfUnchanged => {
            let copies = matches!(node.argument("copy"), Some(Argument::Bool(true)));
            !copies
                && metas.is_some_and(|(from, to)| {
                    from.dtype == to.dtype && runs(from) == runs(to) && same_strides(from, to)
                })
        }
        Sharing::IfViewable => metas.is_some_and(|(from, to)| runs(from) == runs(to)),
    };
    if shares { Effect::View(first) } else { Effect::Fresh }
}

/// The size and stride of each axis that is longer than 1, for the example inputs.
fn long_axes(meta: &TensorMeta) -> impl DoubleEndedIterator<Item = (Option<i64>, Option<i64>)> {
    meta.sizes.iter().map(SymInt::hint).zip(meta.strides.iter().map(SymInt::hint)).filter(|axis| axis.0 != Some(1))
}

fn same_strides(a: &TensorMeta, b: &TensorMeta) -> bool {
    long_axes(a).eq(long_axes(b))
}

/// The size and stride of each run of axes that steps evenly through memory. Two shapes that visit the same addresses
/// in the same order have the same runs, and a copy is always one run of stride 1.
fn runs(meta: &TensorMeta) -> Vec<(i64, i64)> {
    let mut runs: Vec<(i64, i64)> = Vec::new();
    for axis in long_axes(meta).rev() {
        // A tensor whose size depends on data is taken to be contiguous.
        let (Some(size), Some(stride)) = axis else { return Vec::new() };
        match runs.last_mut() {
            Some(run) if run.0.checked_mul(run.1) == Some(stride) => run.0 = run.0.saturating_mul(size),
            _ => runs.push((size, stride)),
        }
    }
    runs
}

/// The graph that a wrapper such as `torch.no_grad()` holds, and the operands that it is called with.
pub fn wrapped<'a>(node: &'a Node, target: &Target) -> Option<(&'a Graph, Vec<Option<&'a str>>)> {
    const WRAPPERS: [&str; 4] = ["wrap_with_set_grad_enabled", "wrap_with_autocast", "wrap", "invoke_subgraph"];
    target.name.strip_prefix("higher_order.").filter(|name| WRAPPERS.contains(name))?;
    let mut arguments = node.inputs.iter().map(|input| &input.arg);
    let graph =
        arguments.find_map(|argument| if let Argument::Graph(inner) = argument { Some(&inner.graph) } else { None })?;
    Some((
        graph,
        arguments.filter(|argument| !matches!(argument, Argument::Text(_))).flat_map(Argument::names).collect(),
    ))
}

/// The names of the graph's inputs that it writes to, directly or through views.
pub fn mutated_inputs(graph: &Graph) -> HashSet<&str> {
    let mut mutated = HashSet::new();
    follow(graph, &graph.inputs.iter().flat_map(Argument::names).collect::<Vec<_>>(), &mut mutated);
    mutated
}

/// Given the outermost input whose storage each input has, gives the same for each output.
fn follow<'a>(graph: &'a Graph, owners: &[Option<&'a str>], mutated: &mut HashSet<&'a str>) -> Vec<Option<&'a str>> {
    let pairs = |names: Vec<Option<&'a str>>, owners: Vec<Option<&'a str>>| {
        names.into_iter().zip(owners).filter_map(|(name, owner)| name.zip(owner))
    };
    let mut owner_of: HashMap<&str, &str> =
        pairs(graph.inputs.iter().flat_map(Argument::names).collect(), owners.to_vec()).collect();
    for node in &graph.nodes {
        let (target, results) = (Target::parse(&node.target), node.result_names());
        let owner = |name: &str| owner_of.get(name).copied();
        let owners = match (wrapped(node, &target), effect(graph, node, &target)) {
            (Some((inner, operands)), _) => {
                follow(inner, &operands.iter().map(|name| owner((*name)?)).collect::<Vec<_>>(), mutated)
            }
            (None, Effect::Fresh) => continue,
            (None, Effect::View(source)) => vec![owner(source); results.len()],
            (None, Effect::Write(written)) => {
                mutated.extend(owner(written));
                vec![owner(written)]
            }
        };
        owner_of.extend(pairs(results, owners));
    }
    graph.outputs.iter().flat_map(Argument::names).map(|name| owner_of.get(name?).copied()).collect()
}

pub fn is_contiguous(meta: &TensorMeta) -> bool {
    matches!(runs(meta)[..], [] | [(_, 1)])
}

/// The axes from the outermost in memory, if the elements fill their storage with no gap or overlap.
pub fn memory_order(meta: &TensorMeta) -> Option<Vec<usize>> {
    let axes: Vec<(i64, i64)> = meta
        .sizes
        .iter()
        .zip(&meta.strides)
        .map(|(size, stride)| size.hint().zip(stride.hint()))
        .collect::<Option<_>>()?;
    let mut order: Vec<usize> = (0..axes.len()).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(axes[axis].1));
    let mut inner_first = order.iter().rev().map(|&axis| axes[axis]).filter(|&(size, _)| size != 1);
    inner_first.try_fold(1, |inner, (size, stride)| stride.checked_mul(size).filter(|_| stride == inner))?;
    Some(order)
}
