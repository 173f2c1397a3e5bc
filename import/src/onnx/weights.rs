//! Reads tensors: raw, in typed fields, sparse, or in files beside the model.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path};

use bytes::Bytes;
use latite_ir::{Bounds, Builder, DType, Dim, MAX_RANK, Tensor, Value};

use super::element::{Element, Packed};
use super::proto;
use crate::compose::index::{pick, put};
use crate::{Error, Result, file};

const EXTERNAL: i32 = 1;

pub(super) struct Weights<'a> {
    folder: Option<&'a Path>,
    files: RefCell<HashMap<String, Bytes>>,
    /// The values whose ONNX type is narrower than their dtype.
    widened: RefCell<HashMap<Value, Element>>,
}

fn shape(dims: &[i64]) -> Result<(Vec<usize>, usize)> {
    if dims.len() > MAX_RANK {
        return Err(Error::over_limit("a tensor's rank", MAX_RANK));
    }
    let shape: Option<Vec<usize>> = dims.iter().map(|&extent| extent.try_into().ok()).collect();
    let count = shape.as_ref().and_then(|shape| shape.iter().try_fold(1usize, |count, &n| count.checked_mul(n)));
    let fits = count.filter(|count| count.checked_mul(64).is_some());
    shape.zip(fits).ok_or_else(|| Error::malformed(format!("{dims:?} is not a shape")))
}

/// What the raw field would hold.
fn typed_bytes(tensor: &proto::Tensor, element: Element) -> Bytes {
    let size = element.bits().div_ceil(8) as usize;
    let low_bytes = |bits: u64| bits.to_le_bytes().into_iter().take(size);
    match element {
        Element::Plain(DType::F32) => tensor.floats.iter().flat_map(|value| value.to_le_bytes()).collect(),
        Element::Plain(DType::F64) => tensor.doubles.iter().flat_map(|value| value.to_le_bytes()).collect(),
        Element::Plain(DType::I64) => tensor.int64s.iter().flat_map(|value| value.to_le_bytes()).collect(),
        Element::Plain(DType::U32 | DType::U64) => tensor.uint64s.iter().flat_map(|&value| low_bytes(value)).collect(),
        Element::Plain(DType::Bool) => tensor.int32s.iter().map(|&value| u8::from(value != 0)).collect(),
        _ => tensor.int32s.iter().flat_map(|&value| low_bytes(value as u64)).collect(),
    }
}

/// Where the model says that its tensors are, whether or not a node needs them.
pub(super) fn external_files(model: &proto::Model) -> BTreeSet<&str> {
    fn attributes_of(nodes: &[proto::Node]) -> impl Iterator<Item = &proto::Attribute> {
        nodes.iter().flat_map(|node| &node.attributes)
    }
    let (mut dense, mut sparse, mut graphs) = (Vec::new(), Vec::new(), Vec::from_iter(&model.graph));
    let mut attributes: Vec<_> =
        model.functions.iter().flat_map(|f| attributes_of(&f.nodes).chain(&f.defaults)).collect();
    while !graphs.is_empty() || !attributes.is_empty() {
        for graph in graphs.drain(..) {
            dense.extend(&graph.initializers);
            sparse.extend(&graph.sparse_initializers);
            attributes.extend(attributes_of(&graph.nodes));
        }
        for attribute in attributes.drain(..) {
            dense.extend(attribute.tensor.as_deref());
            sparse.extend(attribute.sparse_tensor.as_deref());
            graphs.extend(attribute.graph.as_deref());
        }
    }
    dense.extend(sparse.iter().flat_map(|sparse| sparse.values.iter().chain(&sparse.indices)));
    dense.into_iter().filter_map(|tensor| proto::lookup(&tensor.external, "location")).collect()
}

impl<'a> Weights<'a> {
    pub fn new(folder: Option<&'a Path>) -> Self {
        Self { folder, files: RefCell::default(), widened: RefCell::default() }
    }

    pub fn constant(&self, b: &mut Builder, tensor: &proto::Tensor) -> Result<Value> {
        let named = |error: Error| match error {
            Error::Malformed(problem) => Error::malformed(format!("tensor `{}`: {problem}", tensor.name)),
            Error::Unsupported(problem) => Error::unsupported(format!("tensor `{}`: {problem}", tensor.name)),
            _ => error,
        };
        let element = Element::from_code(tensor.element.into()).map_err(named)?;
        let value = b.constant(self.read(tensor, element).map_err(named)?);
        self.mark(value, element);
        Ok(value)
    }

    /// A scatter into zeros, so that the dense tensor is made only when it is needed.
    pub fn sparse(&self, b: &mut Builder, sparse: &proto::SparseTensor) -> Result<Value> {
        let (Some(values), Some(indices)) = (&sparse.values, &sparse.indices) else {
            return Err(Error::malformed("a sparse tensor lacks its values or its indices"));
        };
        let (values, indices) = (self.constant(b, values)?, self.constant(b, indices)?);
        let (shape, count) = shape(&sparse.dims)?;
        let shape: Vec<Dim> = shape.into_iter().map(Dim::from).collect();
        let (space, indices) = match b.rank(indices) {
            1 => (vec![count.into()], vec![indices]),
            _ => (shape.clone(), (0..shape.len()).map(|axis| pick(b, indices, 1, axis)).collect::<Result<_, _>>()?),
        };
        let zeros = b.full(b.dtype(values), &space, 0)?;
        let dense = put(b, zeros, &indices, values, 0, Bounds::Strict, None)?;
        Ok(b.reshape(dense, &shape)?)
    }

    pub fn mark(&self, value: Value, element: Element) {
        if !matches!(element, Element::Plain(_)) {
            self.widened.borrow_mut().insert(value, element);
        }
    }

    /// A value's type in the model.
    pub fn element(&self, b: &Builder, mut value: Value) -> Element {
        loop {
            match self.widened.borrow().get(&value) {
                Some(&element) => return element,
                None if b.op(value).is_view() => value = b.node(value).inputs[0],
                None => return Element::Plain(b.dtype(value)),
            }
        }
    }

    fn read(&self, tensor: &proto::Tensor, element: Element) -> Result<Tensor> {
        let (shape, count) = shape(&tensor.dims)?;
        let len = (count * element.bits() as usize).div_ceil(8);
        let bytes = match tensor.location {
            EXTERNAL => self.external(&tensor.external, len)?,
            _ if tensor.raw.is_empty() => typed_bytes(tensor, element),
            _ => tensor.raw.clone(),
        };
        if bytes.len() != len {
            return Err(Error::malformed(format!("shape {shape:?} needs {len} bytes, but there are {}", bytes.len())));
        }
        let mut codes = Vec::new();
        Ok(match element {
            Element::Plain(dtype) => Tensor::new(dtype, shape, bytes)?,
            Element::Packed(packed) => {
                packed.unpack(&bytes, count, 0, &mut codes);
                Tensor::new(element.dtype(), shape, codes)?
            }
            Element::Minifloat(format) => {
                Packed { bits: element.bits(), signed: false }.unpack(&bytes, count, 0, &mut codes);
                let table: Vec<f64> = (0..=u8::MAX).map(|code| format.decode(code)).collect();
                Tensor::from_values(element.dtype(), shape, codes.into_iter().map(|code| table[usize::from(code)]))?
            }
        })
    }

    fn external(&self, entries: &[proto::Entry], len: usize) -> Result<Bytes> {
        let location = proto::lookup(entries, "location").unwrap_or_default();
        let number = |key: &str, default: usize| {
            let text = proto::lookup(entries, key).filter(|text| !text.is_empty());
            text.map_or(Ok(default), str::parse).map_err(|_| Error::malformed(format!("its {key} is not a number")))
        };
        let (offset, len) = (number("offset", 0)?, number("length", len)?);
        if !self.files.borrow().contains_key(location) {
            self.files.borrow_mut().insert(location.into(), self.map(location)?);
        }
        let file = self.files.borrow()[location].clone();
        let end = offset.checked_add(len).filter(|&end| end <= file.len());
        let short =
            || format!("`{location}` has {} bytes, too few for {len} at {offset}; is it truncated?", file.len());
        Ok(file.slice(offset..end.ok_or_else(|| Error::malformed(short()))?))
    }

    fn map(&self, location: &str) -> Result<Bytes> {
        let Some(folder) = self.folder else {
            return Err(Error::unsupported(format!("its data is in `{location}`, so load the model from its path")));
        };
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        let escapes = || Error::malformed(format!("external data `{location}` must lie within the model's folder"));
        let mut parts = Path::new(location).components();
        if location.is_empty() || !parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(escapes());
        }
        let missing = |error| Error::malformed(format!("external data `{location}` beside the model: {error}"));
        let path = folder.join(location).canonicalize().map_err(missing)?;
        // A link may not lead out either, except to where Hugging Face's cache keeps the files of a snapshot.
        let folder = folder.canonicalize().map_err(missing)?;
        let snapshots = folder.ancestors().find(|above| above.ends_with("snapshots"));
        let in_cache = snapshots.is_some_and(|snapshots| path.parent() == Some(&snapshots.with_file_name("blobs")));
        if !path.starts_with(&folder) && !in_cache {
            return Err(escapes());
        }
        file::map(&path).map_err(|error| error.in_file(location))
    }
}
