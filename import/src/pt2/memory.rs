//! PyTorch's mutable tensors over the functional IR.
//!
//! A tensor either owns a storage or is a view of another tensor. A write makes a new value of the whole storage, and
//! each view is taken again from that when it is next read.

use latite_ir::{Builder, Value};

use super::schema::TensorMeta;
use crate::aten::{Step, replay, trace, write_through};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TensorId(usize);

impl TensorId {
    pub fn index(self) -> usize {
        self.0
    }
}

struct Tensor<'a> {
    /// The tensor that owns the storage, which may be this one.
    owner: TensorId,
    /// The tensor that this is a view of, and how.
    source: Option<(TensorId, Vec<Step>)>,
    value: Value,
    /// The owner's value that `value` was taken from.
    taken_from: Value,
    /// An owner's strides, where they are known.
    meta: Option<&'a TensorMeta>,
    /// Whether this stands for a view that cannot be written through.
    read_only: bool,
}

#[derive(Default)]
pub struct Memory<'a> {
    tensors: Vec<Tensor<'a>>,
    /// The owner of each storage that was written to, in order.
    pub written: Vec<TensorId>,
}

impl<'a> Memory<'a> {
    pub fn allocate(&mut self, value: Value, meta: Option<&'a TensorMeta>) -> TensorId {
        let owner = self.next_id();
        self.tensors.push(Tensor { owner, source: None, value, taken_from: value, meta, read_only: false });
        owner
    }

    /// `value` was just made from what [`Memory::read`] gave for `source`.
    pub fn view(&mut self, b: &Builder, source: TensorId, value: Value) -> TensorId {
        let Tensor { owner, value: base, taken_from, .. } = self.tensors[source.0];
        let Some(steps) = trace(b, base, value) else {
            let copy = self.allocate(value, None);
            self.tensors[copy.0].read_only = true;
            return copy;
        };
        if steps.is_empty() {
            return source;
        }
        self.tensors.push(Tensor {
            owner,
            source: Some((source, steps)),
            value,
            taken_from,
            meta: None,
            read_only: false,
        });
        TensorId(self.tensors.len() - 1)
    }

    /// The tensor that owns this one's storage, and its strides.
    pub fn owner(&self, tensor: TensorId) -> (TensorId, Option<&'a TensorMeta>) {
        let owner = self.tensors[tensor.0].owner;
        (owner, self.tensors[owner.0].meta)
    }

    /// Greater than the id of every tensor so far.
    pub fn next_id(&self) -> TensorId {
        TensorId(self.tensors.len())
    }

    /// The tensor's value when it was last read or written.
    pub fn last_read(&self, tensor: TensorId) -> Value {
        self.tensors[tensor.0].value
    }

    pub fn read(&mut self, b: &mut Builder, tensor: TensorId) -> Result<Value> {
        let current = self.tensors[self.owner(tensor).0.0].value;
        let stale: Vec<TensorId> =
            self.lineage(tensor).take_while(|view| self.tensors[view.0].taken_from != current).collect();
        for view in stale.into_iter().rev() {
            if let Some((source, steps)) = &self.tensors[view.0].source {
                self.tensors[view.0].value = replay(b, self.tensors[source.0].value, steps)?;
            }
            self.tensors[view.0].taken_from = current;
        }
        Ok(self.tensors[tensor.0].value)
    }

    /// `value` must have the tensor's type.
    pub fn write(&mut self, b: &mut Builder, tensor: TensorId, value: Value) -> Result<()> {
        let owner = self.owner(tensor).0;
        if self.tensors[owner.0].read_only {
            return Err(Error::unsupported("cannot write through this kind of view; `clone()` it first"));
        }
        let lineage: Vec<TensorId> = self.lineage(tensor).collect();
        let sources = lineage.iter().rev().filter_map(|view| self.tensors[view.0].source.as_ref());
        let steps: Vec<Step> = sources.flat_map(|(_, steps)| steps).cloned().collect();
        let whole = write_through(b, self.tensors[owner.0].value, &steps, value)?;
        // After a scatter the view is taken again, as its own value would keep the old storage alive and force a copy.
        let known = (!matches!(b.op(whole), latite_ir::Op::Scatter { .. })).then_some((tensor, value));
        for (tensor, value) in known.into_iter().chain([(owner, whole)]) {
            (self.tensors[tensor.0].value, self.tensors[tensor.0].taken_from) = (value, whole);
        }
        self.written.push(owner);
        Ok(())
    }

    /// The tensor, its source, and so on to the owner.
    fn lineage(&self, tensor: TensorId) -> impl Iterator<Item = TensorId> {
        std::iter::successors(Some(tensor), |view| self.tensors[view.0].source.as_ref().map(|source| source.0))
    }
}
