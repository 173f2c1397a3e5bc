//! Weights and states: where each lies in the program's pools, and how its bytes are made.
//!
//! A weight is kept as the small graph that computes it, and evaluated only as the program is written, so that the
//! repacked copy of a model never exists whole. Equal graphs over equal data are stored once.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use bytes::Bytes;
use latite_ir::{Builder, DType, Dim, Graph, Op, Tensor, Value};
use latite_schema::{ALIGNMENT, Pool, State};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::coords::permuted;
use crate::{Error, Format, Packing, Result, Storage};

/// The largest allocation that every device grants.
const POOL_BYTES: u64 = 1 << 30;
const LARGEST_HALF: f32 = 65504.0;
const LEAST_NORMAL_HALF: f32 = 1.0 / 16384.0;

/// The contents of a weight or of a state's initial value.
#[derive(Debug)]
pub struct Blob {
    /// Its last node is the tensor, in memory order.
    recipe: Graph,
    format: Format,
    len: u64,
}

impl Blob {
    #[expect(clippy::len_without_is_empty, reason = "a blob is never empty")]
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Evaluates and packs the bytes.
    pub fn produce(&self) -> Result<Bytes> {
        let tensor = evaluate(&self.recipe)?;
        match self.format {
            Format::Plain(dtype) if dtype == tensor.dtype() => Ok(tensor.bytes().clone()),
            Format::Plain(dtype) => {
                Ok(latite_cpu::evaluate(&Op::Cast(dtype), &[&tensor], &mut Default::default())?.bytes().clone())
            }
            Format::Packed(packing) => Ok(packing.pack(tensor.bytes()).into()),
        }
    }
}

/// Whether the largest finite value of an f32 tensor is zero, or one that f16 holds with all its bits.
pub fn fits_half(tensor: &Tensor) -> bool {
    // By their bits, so that the loop is one of vector maxima. Infinity wraps round to 0.
    let rank = |value: &f32| (value.to_bits() << 1).wrapping_add(1 << 24);
    let most = tensor.as_slice::<f32>().iter().map(rank).max().unwrap_or(0);
    most <= rank(&0.0) || (rank(&LEAST_NORMAL_HALF)..=rank(&LARGEST_HALF)).contains(&most)
}

/// Whether a weight is of f32, and each element is zero or a normal value of f16.
pub fn is_exactly_half(graph: &Graph, value: Value) -> Result<bool> {
    const BITS_DROPPED: u32 = 13;
    let is_half = |x: &f32| {
        *x == 0.0
            || x.to_bits().trailing_zeros() >= BITS_DROPPED && (LEAST_NORMAL_HALF..=LARGEST_HALF).contains(&x.abs())
    };
    let recipe = recipe_in_any_order(graph, value)?;
    Ok(graph.dtype(value) == DType::F32 && evaluate(&recipe)?.as_slice().iter().all(is_half))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Location {
    pub pool: u32,
    pub offset: u64,
}

/// How much had been placed at some time.
pub struct Checkpoint {
    /// Each pool's bytes and number of blobs.
    pools: Vec<(u64, usize)>,
    states: usize,
    blobs: usize,
}

/// What the partitions of one program share.
#[derive(Default)]
pub struct Weights {
    pub pools: Vec<Pool>,
    pub states: Vec<State>,
    pub blobs: Vec<Blob>,
    placed: HashMap<(u128, Format), Location>,
    /// The blobs of weights that are textures.
    textures: HashMap<(u128, Format), u32>,
    narrowest: HashMap<u128, Format>,
    fits_half: HashMap<u128, bool>,
    /// By name: the index in `states`, and the initial value.
    named: HashMap<String, (usize, Tensor)>,
    /// By address and length. Holding the bytes keeps the address from being used again.
    digests: HashMap<(usize, usize), (Bytes, u128)>,
}

impl Weights {
    pub fn checkpoint(&self) -> Checkpoint {
        let pools = self.pools.iter().map(|pool| (pool.bytes, pool.contents.len())).collect();
        Checkpoint { pools, states: self.states.len(), blobs: self.blobs.len() }
    }

    /// Forgets all that was placed since `checkpoint`.
    pub fn restore(&mut self, checkpoint: &Checkpoint) {
        self.pools.truncate(checkpoint.pools.len());
        for (pool, &(bytes, contents)) in self.pools.iter_mut().zip(&checkpoint.pools) {
            pool.bytes = bytes;
            pool.contents.truncate(contents);
        }
        self.states.truncate(checkpoint.states);
        self.blobs.truncate(checkpoint.blobs);
        self.placed.retain(|_, at| self.pools.get(at.pool as usize).is_some_and(|pool| at.offset < pool.bytes));
        self.textures.retain(|_, blob| (*blob as usize) < checkpoint.blobs);
        self.named.retain(|_, (index, _)| *index < checkpoint.states);
    }

    /// A weight's blob, and a key that equal ones share.
    fn blob_of(&mut self, graph: &Graph, value: Value, storage: &Storage) -> Result<((u128, Format), Blob)> {
        let mut builder = recipe(graph, value, storage.order.clone())?;
        if let Some(block) = storage.block {
            let (matrix, shape) = (Value::new(builder.nodes.len() - 1), permuted(graph.shape(value), &storage.order));
            let blocks =
                builder.reshape(matrix, &[shape[0].clone(), shape[1].floor_div(&block.into()), block.into()])?;
            builder.transpose(blocks, 0, 1)?;
        }
        let recipe = builder.finish();
        let len = packed_bytes(graph.ty(value).elements().hint() as u64, storage.format);
        Ok(((self.digest(&recipe), storage.format), Blob { recipe, format: storage.format, len }))
    }

    pub(crate) fn place_weight(&mut self, graph: &Graph, value: Value, storage: &Storage) -> Result<Location> {
        let (key, blob) = self.blob_of(graph, value, storage)?;
        if let Some(&location) = self.placed.get(&key) {
            return Ok(location);
        }
        let location = self.allocate(false, 0, blob.len, Some(blob));
        self.placed.insert(key, location);
        Ok(location)
    }

    /// Gives the number of a blob that is in no pool.
    pub(crate) fn add_texture(&mut self, graph: &Graph, value: Value, storage: &Storage) -> Result<u32> {
        let (key, blob) = self.blob_of(graph, value, storage)?;
        Ok(*self.textures.entry(key).or_insert_with(|| {
            self.blobs.push(blob);
            self.blobs.len() as u32 - 1
        }))
    }

    pub(crate) fn state_format(&self, name: &str) -> Option<Format> {
        self.named.get(name).map(|(index, _)| Format::Plain(self.states[*index].dtype))
    }

    /// Also gives the bytes that it has there. It goes in a pool that grows with use if it starts as zeros, and
    /// `reach`, the most rows that a run touches, can be fewer than all.
    pub(crate) fn place_state(
        &mut self,
        state: &latite_ir::State,
        format: Format,
        reach: Option<&Dim>,
    ) -> Result<(Location, u64)> {
        let latite_ir::State { name, initial } = state;
        let (len, own_rows) =
            (packed_bytes(initial.len() as u64, format), *initial.shape().first().unwrap_or(&1) as u64);
        let room = |rows: u64| if rows == 0 { len } else { len / own_rows * rows };
        if let Some((index, known)) = self.named.get(name) {
            let State { pool, offset, .. } = self.states[*index];
            let same =
                known.ty() == initial.ty() && (known.bytes().as_ptr() == initial.bytes().as_ptr() || known == initial);
            let placed = same.then(|| (Location { pool, offset }, room(self.pools[pool as usize].rows)));
            return placed.ok_or_else(|| Error::StateMismatch { name: name.clone() });
        }
        let blob = initial.bytes().iter().any(|&byte| byte != 0).then(|| {
            let mut builder = Builder::new();
            builder.constant(initial.clone());
            Blob { recipe: builder.finish(), format, len }
        });
        let may_spare = reach.is_some_and(|reach| reach.range().0 < own_rows as i64);
        // With a multiple of the alignment in rows, each state stays aligned however wide its rows are.
        let grows = may_spare && blob.is_none() && len > 0 && own_rows > ALIGNMENT;
        let rows = if grows { own_rows.next_multiple_of(ALIGNMENT) } else { 0 };
        let Location { pool, offset } = self.allocate(true, rows, room(rows), blob);
        let dtype = if format == Format::HALF { DType::F16 } else { initial.dtype() };
        let shape = initial.shape().iter().map(|&extent| extent as u64).collect();
        self.named.insert(name.clone(), (self.states.len(), initial.clone()));
        self.states.push(State { name: name.clone(), dtype, shape, pool, offset });
        Ok((Location { pool, offset }, room(rows)))
    }

    /// Memory of each session's own, which is no state.
    pub(crate) fn place_zeros(&mut self, len: u64) -> Location {
        self.allocate(true, 0, len, None)
    }

    /// The narrowest format that holds a weight of bytes.
    pub(crate) fn narrowest_format(&mut self, graph: &Graph, value: Value) -> Result<Format> {
        let recipe = recipe_in_any_order(graph, value)?;
        let key = self.digest(&recipe);
        if let Some(&format) = self.narrowest.get(&key) {
            return Ok(format);
        }
        let format = Packing::narrowest(&evaluate(&recipe)?).map_or(Format::Plain(graph.dtype(value)), Format::Packed);
        Ok(*self.narrowest.entry(key).or_insert(format))
    }

    /// Whether an f32 weight is within the range of f16.
    pub(crate) fn fits_half(&mut self, graph: &Graph, value: Value) -> Result<bool> {
        let recipe = recipe_in_any_order(graph, value)?;
        let key = self.digest(&recipe);
        if let Some(&fits) = self.fits_half.get(&key) {
            return Ok(fits);
        }
        Ok(*self.fits_half.entry(key).or_insert(fits_half(&evaluate(&recipe)?)))
    }

    fn allocate(&mut self, mutable: bool, rows: u64, len: u64, blob: Option<Blob>) -> Location {
        let bytes = len.max(1).next_multiple_of(ALIGNMENT);
        let open = self.pools.iter().rposition(|pool| (pool.mutable, pool.rows) == (mutable, rows));
        let index = open.filter(|&index| self.pools[index].bytes + bytes <= POOL_BYTES).unwrap_or_else(|| {
            self.pools.push(Pool { mutable, rows, ..Pool::default() });
            self.pools.len() - 1
        });
        let pool = &mut self.pools[index];
        let offset = pool.bytes;
        pool.bytes += bytes;
        if let Some(blob) = blob {
            pool.contents.push((offset, self.blobs.len() as u32));
            self.blobs.push(blob);
        }
        Location { pool: index as u32, offset }
    }

    fn digest(&mut self, recipe: &Graph) -> u128 {
        let mut hasher = Xxh3::new();
        for node in &recipe.nodes {
            if let Op::Const(tensor) = &node.op {
                let bytes = tensor.bytes();
                let known = self.digests.entry((bytes.as_ptr() as usize, bytes.len()));
                known.or_insert_with(|| (bytes.clone(), xxh3_128(bytes))).1.hash(&mut hasher);
            } else {
                node.op.hash(&mut hasher);
            }
            (&node.ty, &node.inputs).hash(&mut hasher);
        }
        hasher.digest128()
    }
}

fn packed_bytes(elements: u64, format: Format) -> u64 {
    format.bytes(&(elements as i64).into()).hint() as u64
}

fn evaluate(recipe: &Graph) -> Result<Tensor> {
    Ok(latite_cpu::evaluate_value(recipe, Value::new(recipe.nodes.len() - 1))?)
}

/// The nodes that give the elements of `value`, without those that would only rearrange them.
fn recipe_in_any_order(graph: &Graph, mut value: Value) -> Result<Builder> {
    while let Op::Permute(_) | Op::Reshape(_) = graph.op(value) {
        value = graph.node(value).inputs[0];
    }
    recipe(graph, value, (0..graph.rank(value)).collect())
}

/// The nodes that give `value` with its axes in `order`. Views that move no byte are left out, so that a tied table
/// and its transpose come to the same recipe.
fn recipe(graph: &Graph, mut value: Value, mut order: Vec<usize>) -> Result<Builder> {
    loop {
        let node = graph.node(value);
        order = match &node.op {
            Op::Permute(moved) => permuted(moved, &order),
            Op::Reshape(_) if order.is_sorted() => (0..graph.rank(node.inputs[0])).collect(),
            _ => break,
        };
        value = node.inputs[0];
    }
    let (mut needed, mut pending) = (BTreeSet::new(), vec![value]);
    while let Some(next) = pending.pop() {
        if needed.insert(next) {
            pending.extend(&graph.node(next).inputs);
        }
    }
    let (mut builder, mut renamed) = (Builder::new(), HashMap::new());
    for old in needed {
        let node = graph.node(old);
        builder.set_origin(node.origin.clone());
        let inputs: Vec<Value> = node.inputs.iter().map(|input| renamed[input]).collect();
        renamed.insert(old, builder.add(node.op.clone(), &inputs)?);
    }
    builder.permute(renamed[&value], &order)?;
    Ok(builder)
}
