//! Stored tensors, as constants or state.

use bytes::Bytes;
use latite_ir::{Builder, Dim, MAX_RANK, Tensor, Value};

use crate::aten::{ScalarType, strided_view};
use crate::{Error, Result};

/// A state has a copy of every element, while a stride of 0 lets a small file describe any number of them.
const MAX_STATE_GROWTH: usize = 1 << 28;

#[derive(Debug, Clone)]
pub enum Weight {
    Tensor(Strided),
    /// The inner tensors of a tensor subclass, or the entries of a table.
    Parts(Vec<(String, Weight)>),
}

/// A view of a storage. Strides and the offset count elements.
#[derive(Debug, Clone)]
pub struct Strided {
    /// The same for tensors that share a storage.
    pub storage: String,
    pub bytes: Bytes,
    pub dtype: ScalarType,
    pub sizes: Vec<usize>,
    pub strides: Vec<usize>,
    pub offset: usize,
}

impl Strided {
    pub fn same_view(&self, other: &Self) -> bool {
        (self.dtype, &self.sizes, &self.strides, self.offset)
            == (other.dtype, &other.sizes, &other.strides, other.offset)
    }

    /// The sizes, strides and offset in real numbers, of which a complex element is two.
    fn real_layout(&self) -> (Vec<usize>, Vec<usize>, usize) {
        if !self.dtype.is_complex() {
            return (self.sizes.clone(), self.strides.clone(), self.offset);
        }
        let strides = self.strides.iter().map(|stride| stride.saturating_mul(2)).chain([1]).collect();
        ([&self.sizes[..], &[2]].concat(), strides, self.offset.saturating_mul(2))
    }

    /// The elements from the first that this view holds to the last.
    fn span(&self) -> Result<std::ops::Range<usize>> {
        let (sizes, strides, offset) = self.real_layout();
        let elements = sizes.iter().try_fold(1i64, |count, &size| count.checked_mul(size.max(1).try_into().ok()?));
        if sizes.len() != strides.len() || sizes.len() > MAX_RANK || elements.is_none() {
            return Err(Error::malformed("its sizes and strides make no tensor"));
        }
        if sizes.contains(&0) {
            return Ok(0..0);
        }
        let reach = |last: usize, (size, stride): (&usize, &usize)| last.checked_add((size - 1).checked_mul(*stride)?);
        match sizes.iter().zip(&strides).try_fold(offset, reach) {
            Some(last) if last < self.bytes.len() / self.dtype.part()?.size() => Ok(offset..last + 1),
            _ if self.bytes.is_empty() => {
                Err(Error::malformed("it has no data; export the model with real weights, not meta or fake ones"))
            }
            _ => Err(Error::malformed(format!("it lies outside its storage of {} bytes", self.bytes.len()))),
        }
    }

    fn elements(&self, range: std::ops::Range<usize>, shape: Vec<usize>) -> Result<Tensor> {
        let dtype = self.dtype.part()?;
        Ok(Tensor::new(dtype, shape, self.bytes.slice(range.start * dtype.size()..range.end * dtype.size()))?)
    }

    /// The whole storage, as a vector.
    pub fn storage_tensor(&self) -> Result<Tensor> {
        let len = self.bytes.len() / self.dtype.part()?.size();
        self.elements(0..len, vec![len])
    }

    /// This view of a vector that holds the storage from element `start` on.
    pub fn view_of(&self, b: &mut Builder, storage: Value, start: usize) -> Result<Value> {
        let (sizes, strides, _) = self.real_layout();
        let dims = |counts: Vec<usize>| counts.into_iter().map(Dim::from).collect::<Vec<_>>();
        Ok(strided_view(b, storage, &dims(sizes), &dims(strides), &(self.span()?.start - start).into())?)
    }

    /// A constant over the file's own bytes, under views if it is not row-major.
    pub fn constant(&self, b: &mut Builder) -> Result<Value> {
        let (span, (sizes, strides, _)) = (self.span()?, self.real_layout());
        let mut axes = sizes.iter().zip(&strides).rev().filter(|&(&size, _)| size != 1);
        let row_major = axes.try_fold(1, |inner, (size, &stride)| (stride == inner).then_some(inner * size)).is_some();
        if row_major || span.is_empty() {
            return Ok(b.constant(self.elements(span, sizes)?));
        }
        let storage = b.constant(self.elements(span.clone(), vec![span.len()])?);
        self.view_of(b, storage, span.start)
    }

    /// The elements in row-major order, which are copied only if they are not stored so.
    pub fn dense(&self) -> Result<Tensor> {
        let mut b = Builder::new();
        let value = self.constant(&mut b)?;
        if b.ty(value).elements().hint() as usize > self.span()?.len() + MAX_STATE_GROWTH {
            return Err(Error::over_limit("the number of repeated elements in a mutated tensor", MAX_STATE_GROWTH));
        }
        latite_cpu::evaluate_value(&b, value).map_err(|error| Error::malformed(error.to_string()))
    }
}
