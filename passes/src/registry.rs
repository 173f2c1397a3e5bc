//! What Vulkan runs.

use latite_ir::Op;

/// Whether the op's kernels can read and write `texture3d` storage.
pub fn takes_texture(op: &Op) -> bool {
    op.is_elementwise() || op.is_view() || matches!(op, Op::Pad { .. } | Op::Conv { .. } | Op::Reduce { .. })
}
