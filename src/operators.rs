//! The operators that latite knows, listed from the registry and the importers' tables.

use latite_io::text;
use latite_ir::{DType, Graph, Op};
use latite_passes::registry::{REGISTRY, Row, bare, same_op};

const COLUMNS: usize = 120;

#[derive(Debug, thiserror::Error)]
#[error("--keep-on-cpu {0}: no op has this name; `latite ops` lists them")]
pub(crate) struct UnknownName(String);

/// Checks that each name is an op that latite knows or that the model has.
pub(crate) fn check_names(names: &[String], graph: &Graph) -> Result<(), UnknownName> {
    let imported: Vec<String> = importers().into_iter().flat_map(|(_, ops)| ops).collect();
    let in_graph = graph.nodes.iter().flat_map(|node| match &node.op {
        Op::Foreign(foreign) => [node.origin.op.as_str(), &foreign.name, node.op.name()],
        _ => [node.origin.op.as_str(), "", ""],
    });
    let primitives = REGISTRY.iter().flat_map(|row| row.ops.iter().copied());
    let known = primitives.chain(imported.iter().map(String::as_str)).chain(in_graph);
    match names.iter().find(|name| !known.clone().any(|op| same_op(name, op))) {
        Some(name) => Err(UnknownName(name.clone())),
        None => Ok(()),
    }
}

fn importers() -> [(&'static str, Vec<String>); 2] {
    let sorted = |mut ops: Vec<String>| {
        ops.sort_by_cached_key(|op| (op.rsplit_once('.').map(|(space, _)| space.to_owned()), bare(op).to_lowercase()));
        ops.dedup();
        ops
    };
    [("PyTorch", sorted(latite_import::aten_ops())), ("ONNX", sorted(latite_import::onnx_ops()))]
}

fn dtypes(row: &Row) -> String {
    let is_whole = |class: fn(DType) -> bool| {
        DType::ALL.iter().filter(|&&dtype| class(dtype)).all(|&dtype| row.dtypes().any(|held| held == dtype))
    };
    let mut words: Vec<&str> = Vec::from_iter(row.dtypes().map(|dtype| match dtype {
        _ if dtype.is_int() && is_whole(DType::is_int) => "integers",
        _ if dtype.is_float() && is_whole(DType::is_float) => "floats",
        _ => dtype.name(),
    }));
    words.dedup();
    if words.is_empty() { "none (CPU)".into() } else { words.join(", ") }
}

fn storage(row: &Row) -> &'static str {
    match (row.dtypes().next(), row.textures) {
        (None, _) => "",
        (_, true) => "buffer, texture3d",
        (_, false) => "buffer",
    }
}

/// Lines of names between commas.
fn wrapped(names: impl IntoIterator<Item = String>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for name in names {
        match lines.last_mut() {
            Some(line) if line.len() + name.len() + 3 <= COLUMNS => *line += &format!(", {name}"),
            _ => lines.push(name),
        }
    }
    lines.join(",\n")
}

/// What `latite ops` prints.
pub fn table() -> String {
    let rows = REGISTRY.iter().map(|row| [row.ops.join(" "), dtypes(row), storage(row).into()]);
    let mut parts = vec![text::table(["primitives", "dtypes on Vulkan", "storage"], rows)];
    parts.extend(importers().map(|(source, ops)| format!("{source}: {} ops\n{}\n", ops.len(), wrapped(ops))));
    parts.join("\n")
}

/// The page `docs/operators.md`.
pub fn markdown() -> String {
    let code = |name: &str| format!("`{name}`");
    let mut page = String::from(include_str!("operators.md"));
    for row in REGISTRY {
        let ops: Vec<String> = row.ops.iter().map(|op| code(op)).collect();
        page += &format!("| {} | {} | {} |\n", ops.join(", "), dtypes(row), storage(row));
    }
    for (source, ops) in importers() {
        page += &format!("\n## {source} ({} ops)\n\n{}\n", ops.len(), wrapped(ops.iter().map(|op| code(op))));
    }
    page
}
