//! The conditions on sizes under which a model was traced, which each run checks.
//!
//! The archive does not say whether a condition comes from a branch of the model or from PyTorch's choice of a layout,
//! so none on sizes is waived. Export records none that follows from each size being 2 or more, and so 1 still runs.

use std::collections::HashMap;

use latite_ir::{Builder, Dim, Origin};
use serde_json::Value as Json;

use super::expression::{Name, evaluate};
use super::nodes::Importer;
use super::schema::{GraphModule, Program, Tree};
use crate::Result;

/// Conditions on how an input lies in memory, which changes no value.
const LAYOUT_WORDS: [&str; 4] = [".stride()", ".storage_offset()", "is_non_overlapping", "IsNonOverlapping"];

/// One of the flattened arguments of `forward`.
pub enum Leaf {
    Tensor(Vec<Dim>),
    Int(Dim),
    Fixed,
}

impl Importer<'_> {
    pub fn add_guards(&mut self, program: &Program, leaves: &[Leaf]) -> Result<()> {
        self.b.set_origin(Origin::default());
        let positions = positions(&program.graph_module).unwrap_or_default();
        let mut look_up = |name: Name| {
            let Name::Argument { path, axis } = name else { return None };
            let position = match &path[..] {
                [flat, position] if flat == "flat_args" => position.parse().ok()?,
                _ => spellings(&path).find_map(|path| positions.get(&path).copied())?,
            };
            match (leaves.get(position)?, axis) {
                (Leaf::Tensor(shape), Some(axis)) => shape.get(axis).cloned(),
                (Leaf::Int(value), None) => Some(value.clone()),
                _ => None,
            }
        };
        for condition in program.guards_code.iter().filter(|code| !LAYOUT_WORDS.iter().any(|word| code.contains(word)))
        {
            let mut scratch = Builder::new();
            let Some(holds) = evaluate(&mut scratch, condition, &mut look_up).and_then(|holds| holds.size()) else {
                self.options.warn(&format!(
                    "the model was exported for sizes where `{condition}`, which latite cannot check; \
                     at other sizes its results may be wrong"
                ));
                continue;
            };
            scratch
                .finish()
                .guards
                .into_iter()
                .try_for_each(|guard| self.b.guard(guard.must_be_zero, guard.message))?;
            let broken = holds.abs().minimum(&1.into()) - 1;
            self.b.guard(broken, format!("the model was exported for sizes where {condition}"))?;
        }
        Ok(())
    }
}

/// A condition reaches through `*args` and `**kwargs`, whose elements the archive lists as `args_0` and by keyword.
fn spellings(path: &[String]) -> impl Iterator<Item = Vec<String>> {
    let joined = path.split_first_chunk().map(|([list, index], rest)| [&[format!("{list}_{index}")], rest].concat());
    [Some(path.to_vec()), joined, path.get(1..).map(Vec::from)].into_iter().flatten()
}

/// The position of each flattened argument, by its path from the name of a parameter of `forward`.
fn positions(module: &GraphModule) -> Option<HashMap<Vec<String>, usize>> {
    let call = module.module_call_graph.first()?.signature.as_ref()?;
    let (_, tree): (u32, Tree) = serde_json::from_str(&call.in_spec).ok()?;
    let [positional, named] = &tree.children_spec[..] else { return None };
    let names = call.forward_arg_names.iter().flatten().take(positional.children_spec.len()).cloned();
    let names = names.chain(keys(module, named));
    let mut paths = Vec::new();
    for (name, argument) in names.zip(positional.children_spec.iter().chain(&named.children_spec)) {
        collect_paths(module, argument, &mut vec![name], &mut paths);
    }
    Some(paths.into_iter().zip(0..).collect())
}

fn collect_paths(module: &GraphModule, tree: &Tree, path: &mut Vec<String>, paths: &mut Vec<Vec<String>>) {
    if tree.r#type.is_none() {
        paths.push(path.clone());
    }
    for (key, child) in keys(module, tree).into_iter().zip(&tree.children_spec) {
        path.push(key);
        collect_paths(module, child, path, paths);
        path.pop();
    }
}

/// What a container calls its elements: the keys of a dict, the fields of a class, or else their positions.
fn keys(module: &GraphModule, tree: &Tree) -> Vec<String> {
    let text = tree.context.as_str().unwrap_or_default();
    if let Some(fields) = module.treespec_namedtuple_fields.get(text) {
        return fields.field_names.clone();
    }
    let context = serde_json::from_str(text).unwrap_or_else(|_| tree.context.clone());
    let lists = [&context["dict_context"], &context[0], &context].into_iter().filter_map(Json::as_array);
    match lists.into_iter().find(|list| list.len() == tree.children_spec.len()) {
        Some(list) => list.iter().map(|key| key.as_str().map_or_else(|| key.to_string(), Into::into)).collect(),
        None => (0..tree.children_spec.len()).map(|position| position.to_string()).collect(),
    }
}
