//! The identity of a node, for sharing equal ones.

use std::hash::{Hash, Hasher};

use latite_ir::{Node, Op, Value};

/// A longer constant is hashed by samples, so that weights stay unread.
const HASHED_IN_FULL: usize = 1 << 12;
const SAMPLES: usize = 16;
const SAMPLE_BYTES: usize = 32;

pub(super) struct Key(Op, Vec<Value>);

impl Key {
    pub fn of(node: &Node) -> Self {
        Self(node.op.clone(), node.inputs.clone())
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Op::Const(tensor) if tensor.bytes().len() > HASHED_IN_FULL => {
                tensor.shape().hash(state);
                let parts = tensor.bytes().chunks_exact(tensor.bytes().len() / SAMPLES);
                parts.for_each(|part| state.write(&part[..SAMPLE_BYTES]));
            }
            op => (op, &self.1).hash(state),
        }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Op::Const(a), Op::Const(b)) if a.bytes().as_ptr() == b.bytes().as_ptr() => {
                a.dtype() == b.dtype() && a.shape() == b.shape()
            }
            (a, b) => self.1 == other.1 && a == b,
        }
    }
}

impl Eq for Key {}
