//! Where in the user's model a node came from.

use latite_ir::Origin;

use super::schema::Node;

pub fn of(node: &Node) -> Origin {
    let name = node.name.as_deref().or(node.result_names().into_iter().flatten().next());
    Origin {
        name: name.unwrap_or_default().into(),
        op: node.target.strip_prefix("torch.ops.").unwrap_or(&node.target).into(),
        module: module(&node.metadata.nn_module_stack).unwrap_or_default().into(),
        line: line(&node.metadata.stack_trace).unwrap_or_default(),
    }
}

/// The stack is `key,path,class` for each module from the outermost, joined by semicolons. A node that
/// export itself adds has a placeholder there.
fn module(stack: &str) -> Option<&str> {
    stack.rsplit(';').next()?.rsplit(',').nth(1).filter(|&path| path != "_empty_nn_module_stack_from_metadata_hook")
}

/// The innermost frame that is not PyTorch's own, as `file.py:41`.
fn line(trace: &str) -> Option<String> {
    let frames =
        trace.lines().rev().filter_map(|line| line.trim_start().strip_prefix("File \"")?.split_once("\", line "));
    let in_torch = |path: &str| ["-packages/torch/", "-packages\\torch\\"].iter().any(|folder| path.contains(folder));
    let (path, rest) = frames.clone().find(|(path, _)| !in_torch(path)).or(frames.clone().next())?;
    Some(format!("{}:{}", path.rsplit(['/', '\\']).next()?, rest.split(',').next()?))
}
