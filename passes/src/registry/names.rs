//! The spellings that one op goes by.

/// Spellings that differ by more than case and underscores, and the name that they stand for.
const ALIASES: &[(&str, &str)] = &[
    ("__and__", "bitwise_and"),
    ("__iand__", "bitwise_and"),
    ("__or__", "bitwise_or"),
    ("__ior__", "bitwise_or"),
    ("__xor__", "bitwise_xor"),
    ("__ixor__", "bitwise_xor"),
    ("__invert__", "bitwise_not"),
    ("__lshift__", "shift_left"),
    ("__ilshift__", "shift_left"),
    ("bitwise_left_shift", "shift_left"),
    ("__rshift__", "shift_right"),
    ("__irshift__", "shift_right"),
    ("bitwise_right_shift", "shift_right"),
    ("and", "logical_and"),
    ("or", "logical_or"),
    ("xor", "logical_xor"),
    ("not", "logical_not"),
];

/// Drops the namespace, the overload and the mark of an in-place op: `torch.ops.aten.add_.Tensor` is `add`.
pub fn bare(name: &str) -> &str {
    let path = name.strip_prefix("torch.ops.").or(name.strip_prefix("torch.")).unwrap_or(name);
    let parts: Vec<&str> = path.split(['.', ':']).filter(|part| !part.is_empty()).collect();
    let bare = match parts[..] {
        // ONNX domains are dotted, and nothing follows the op.
        ["ai" | "com" | "org", .., op] => op,
        [op, "default" | "Tensor" | "Scalar"] | [op] | [_, op, ..] => op,
        [] => "",
    };
    if bare.ends_with("__") { bare } else { bare.strip_suffix('_').unwrap_or(bare) }
}

fn key(name: &str) -> String {
    let name = bare(name).to_lowercase();
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(&*name, |(_, usual)| usual).replace('_', "")
}

/// Whether two names are spellings of one op, such as `logical_or`, `aten.logical_or_.default` and `Or`.
pub fn same_op(a: &str, b: &str) -> bool {
    !a.is_empty() && !b.is_empty() && key(a) == key(b)
}
