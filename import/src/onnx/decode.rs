//! Decodes a model within limits. Two bytes of protobuf can stand for a struct of hundreds, so messages are counted
//! before any is built.

use bytes::Bytes;
use prost::Message;

use super::proto;
use crate::{Error, MAX_NESTING, Result};

/// The most nodes in a file, with those of its subgraphs and functions.
pub const MAX_SOURCE_NODES: usize = 1_000_000;
/// The most memory that a file's nodes, names, attributes and types may take, apart from tensor data.
pub const MAX_STRUCTURE_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Model,
    Graph,
    Function,
    Node,
    Attribute,
    Tensor,
    SparseTensor,
    /// A value's name and type, and the messages within it on the way to its dimensions.
    Info(u8),
}

impl Kind {
    fn inner(self, field: u64) -> Option<Self> {
        Some(match (self, field) {
            (Self::Model, 7) | (Self::Attribute, 6) => Self::Graph,
            (Self::Model, 25) => Self::Function,
            (Self::Graph, 1) | (Self::Function, 7) => Self::Node,
            (Self::Node, 5) | (Self::Function, 11) => Self::Attribute,
            (Self::Graph | Self::Attribute, 5) | (Self::SparseTensor, 1 | 2) => Self::Tensor,
            (Self::Graph, 15) | (Self::Attribute, 22) => Self::SparseTensor,
            (Self::Graph, 11..=13) => Self::Info(0),
            (Self::Info(0), 2) => Self::Info(1),
            (Self::Info(1), 1) => Self::Info(2),
            (Self::Info(2), 2) => Self::Info(3),

            _ => return None,
        })
    }

    fn size(kind: Option<Self>) -> usize {
        match kind {
            Some(Self::Model | Self::Graph) => size_of::<proto::Graph>(),
            Some(Self::Function) => size_of::<proto::Function>(),
            Some(Self::Node) => size_of::<proto::Node>(),
            Some(Self::Attribute) => size_of::<proto::Attribute>(),
            Some(Self::Tensor) => size_of::<proto::Tensor>(),
            Some(Self::SparseTensor) => size_of::<proto::SparseTensor>(),
            Some(Self::Info(0)) => size_of::<proto::ValueInfo>(),
            _ => size_of::<proto::Entry>(),
        }
    }
}

#[derive(Default)]
struct Census {
    nodes: usize,
    bytes: usize,
}

fn broken() -> Error {
    Error::malformed("this is not an ONNX model, or it is truncated; download or export it again")
}

fn varint(bytes: &mut &[u8]) -> Result<u64> {
    prost::encoding::decode_varint(bytes).map_err(|_| broken())
}

impl Census {
    fn walk(&mut self, mut bytes: &[u8], kind: Kind, depth: usize) -> Result<()> {
        // A subgraph lies three messages below its parent, and a type a few below its graph.
        if depth > 3 * MAX_NESTING {
            return Err(Error::over_limit("the nesting of subgraphs", MAX_NESTING));
        }
        while !bytes.is_empty() {
            let key = varint(&mut bytes)?;
            let len = match key & 7 {
                0 => varint(&mut bytes).map(|_| 0)?,
                1 => 8,
                2 => usize::try_from(varint(&mut bytes)?).map_err(|_| broken())?,
                5 => 4,
                _ => return Err(broken()),
            };
            let content = bytes.split_off(..len).ok_or_else(broken)?;
            if key & 7 != 2 {
                continue;
            }
            let inner = kind.inner(key >> 3);
            self.nodes += usize::from(inner == Some(Kind::Node));
            self.bytes += Kind::size(inner);
            if self.nodes > MAX_SOURCE_NODES {
                return Err(Error::over_limit("the number of nodes", MAX_SOURCE_NODES));
            }
            if self.bytes > MAX_STRUCTURE_BYTES {
                return Err(Error::over_limit("the size in bytes of the model's structure", MAX_STRUCTURE_BYTES));
            }
            inner.map_or(Ok(()), |inner| self.walk(content, inner, depth + 1))?;
        }
        Ok(())
    }
}

pub(super) fn decode(bytes: Bytes) -> Result<proto::Model> {
    Census::default().walk(&bytes, Kind::Model, 0)?;
    let model = proto::Model::decode(bytes).map_err(|error| Error::malformed(format!("{} ({error})", broken())))?;
    if model.graph.is_some() { Ok(model) } else { Err(broken()) }
}
