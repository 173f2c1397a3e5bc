//! Forms of gather and scatter, and tensors made from positions.

use latite_ir::{Binary, Bounds, Builder, Combine, DType, Dim, Error, Op, Result, Value};

use super::{along, broadcast};

/// The i64 positions `0..len` along `axis`, to broadcast against a tensor of this rank.
pub fn positions(b: &mut Builder, len: &Dim, axis: usize, rank: usize) -> Result<Value> {
    let iota = b.add(Op::Iota(len.clone()), &[])?;
    along(b, iota, axis, rank)
}

/// Replaces `axis` with the axes of `index`: `index_select`, an embedding, or ONNX's `Gather`.
pub fn take(b: &mut Builder, x: Value, index: Value, axis: usize, bounds: Bounds) -> Result<Value> {
    b.add(Op::Gather { axis, bounds }, &[x, index])
}

/// The element at one position of an axis, which is removed.
pub fn pick(b: &mut Builder, x: Value, axis: usize, position: impl Into<Dim>) -> Result<Value> {
    let slice = b.narrow(x, axis, position, 1)?;
    b.squeeze(slice, &[axis])
}

/// Joins tensors of one shape along a new axis.
pub fn stack(b: &mut Builder, parts: &[Value], axis: usize) -> Result<Value> {
    let parts = parts.iter().map(|&part| b.unsqueeze(part, axis)).collect::<Result<Vec<_>>>()?;
    b.concat(&parts, axis)
}

/// One index for each axis: `index` for `axis`, and each element's own position for the rest.
fn coordinates(b: &mut Builder, index: Value, axis: usize) -> Result<Vec<Value>> {
    let shape = b.shape(index).to_vec();
    b.extent(index, axis)?;
    (0..shape.len()).map(|at| if at == axis { Ok(index) } else { positions(b, &shape[at], at, shape.len()) }).collect()
}

/// `torch.gather` and ONNX's `GatherElements`: the result has the shape of `index`, which has the rank of `x`.
pub fn take_along(b: &mut Builder, x: Value, index: Value, axis: usize, bounds: Bounds) -> Result<Value> {
    same_rank(b, x, index)?;
    let operands = [vec![x], coordinates(b, index, axis)?].concat();
    b.add(Op::Gather { axis: 0, bounds }, &operands)
}

/// `torch.scatter` and ONNX's `ScatterElements`. `updates` broadcasts to the shape of `index`.
pub fn put_along(
    b: &mut Builder,
    x: Value,
    index: Value,
    updates: Value,
    axis: usize,
    bounds: Bounds,
    combine: Option<Combine>,
) -> Result<Value> {
    same_rank(b, x, index)?;
    let indices = coordinates(b, index, axis)?;
    put(b, x, &indices, updates, 0, bounds, combine)
}

fn same_rank(b: &Builder, x: Value, index: Value) -> Result<()> {
    if b.rank(x) == b.rank(index) {
        return Ok(());
    }
    Err(Error::operands("index", format!("{} and its index {} differ in rank", b.ty(x), b.ty(index))))
}

/// `Op::Gather`, with indices whose sizes may only be known to broadcast at run time.
pub fn gather(b: &mut Builder, x: Value, indices: &[Value], axis: usize, bounds: Bounds) -> Result<Value> {
    let operands = [vec![x], b.reconcile(indices, 0)?].concat();
    b.add(Op::Gather { axis, bounds }, &operands)
}

/// `Op::Scatter`, with operands whose sizes may only be known to broadcast at run time. A sum of bools is their OR.
pub fn put(
    b: &mut Builder,
    x: Value,
    indices: &[Value],
    updates: Value,
    axis: usize,
    bounds: Bounds,
    combine: Option<Combine>,
) -> Result<Value> {
    let indices = b.reconcile(indices, 0)?;
    let types: Vec<_> = [x].iter().chain(&indices).map(|&operand| b.ty(operand)).collect();
    let shape = Op::Gather { axis, bounds }.infer(&types)?.shape;
    let updates = if b.rank(updates) == 0 { updates } else { b.expand(updates, &shape)? };
    let combine = combine.map(|combine| match (b.dtype(x), combine) {
        (DType::Bool, Combine::Sum) => Combine::Max,
        (DType::Bool, Combine::Prod) => Combine::Min,
        _ => combine,
    });
    b.add(Op::Scatter { axis, bounds, combine }, &[vec![x, updates], indices].concat())
}

/// Repeats the whole of each axis. `repeats` has a count for every axis.
pub fn tile(b: &mut Builder, x: Value, repeats: &[Dim]) -> Result<Value> {
    if repeats.len() != b.rank(x) {
        return Err(Error::operands("tile", format!("{} needs a count for each axis, not {repeats:?}", b.ty(x))));
    }
    let mut counts = repeats.iter().enumerate();
    counts.try_fold(x, |x, (axis, count)| stretch_axis(b, x, axis, axis, count))
}

/// Repeats each element of an axis where it stands.
pub fn repeat_each(b: &mut Builder, x: Value, axis: usize, count: &Dim) -> Result<Value> {
    stretch_axis(b, x, axis, axis + 1, count)
}

/// Adds an axis of `count` copies at `place`, just before or after `axis`, and merges the two.
fn stretch_axis(b: &mut Builder, x: Value, axis: usize, place: usize, count: &Dim) -> Result<Value> {
    let extent = b.extent(x, axis)?;
    if count.is(1) {
        return Ok(x);
    }
    let (mut copied, mut merged) = (b.shape(x).to_vec(), b.shape(x).to_vec());
    copied.insert(place, count.clone());
    merged[axis] = extent * count;
    let opened = b.unsqueeze(x, place)?;
    let copies = b.expand(opened, &copied)?;
    b.reshape(copies, &merged)
}

/// The bool matrix of `column - row  comparison  offset`, where `offset` is an i64 scalar.
pub fn diagonal_mask(b: &mut Builder, rows: &Dim, columns: &Dim, comparison: Binary, offset: Value) -> Result<Value> {
    let (row, column) = (positions(b, rows, 0, 2)?, positions(b, columns, 1, 2)?);
    let distance = b.minus(column, row)?;
    b.binary(comparison, distance, offset)
}

/// Zeroes what lies outside the upper or lower triangle of the last two axes. `offset` is an i64 scalar.
pub fn triangle(b: &mut Builder, x: Value, upper: bool, offset: Value) -> Result<Value> {
    let [.., rows, columns] = &b.shape(x).to_vec()[..] else {
        return Err(Error::operands("triangle", format!("{} is not a matrix", b.ty(x))));
    };
    let kept = diagonal_mask(b, rows, columns, if upper { Binary::Ge } else { Binary::Le }, offset)?;
    let zero = b.scalar(b.dtype(x), 0);
    b.select(kept, x, zero)
}

/// The elements `(i, i)` of two axes, which are removed, along a new last axis.
pub fn diagonal(b: &mut Builder, x: Value, first: usize, second: usize) -> Result<Value> {
    let len = b.extent(x, first)?.minimum(&b.extent(x, second)?);
    let order: Vec<usize> =
        (0..b.rank(x)).filter(|axis| ![first, second].contains(axis)).chain([first, second]).collect();
    let moved = b.permute(x, &order)?;
    let steps = positions(b, &len, 0, 1)?;
    gather(b, moved, &[steps, steps], order.len() - 2, Bounds::Ignore)
}

/// `i64[count, rank]`: where `x` is not zero. The count depends on data.
pub fn nonzero(b: &mut Builder, x: Value) -> Result<Value> {
    match constant_nonzero(b, x) {
        Some(found) => Ok(b.constant(found)),
        None => b.nonzero(x),
    }
}

/// A constant mask has a fixed count, and needs no CPU segment.
fn constant_nonzero(b: &Builder, x: Value) -> Option<latite_ir::Tensor> {
    const MOST_ELEMENTS: i64 = 1 << 24;
    let (mut seen, mut pending) = (std::collections::HashSet::new(), vec![Some(x).filter(|&x| b.is_constant(x))?]);
    while let Some(next) = pending.pop() {
        let node = b.node(next);
        if node.ty.elements().as_const()? > MOST_ELEMENTS {
            return None;
        }
        pending.extend(node.inputs.iter().filter(|&&input| seen.insert(input)));
    }
    let mask = latite_cpu::evaluate_value(b, x).ok()?;
    latite_cpu::evaluate(&Op::NonZero(latite_ir::Symbol::new("count", 0, None, 0)), &[&mask], &mut Default::default())
        .ok()
}

/// The indices, one vector for each axis, of where `x` is not zero.
pub fn nonzero_indices(b: &mut Builder, x: Value) -> Result<Vec<Value>> {
    let found = nonzero(b, x)?;
    (0..b.rank(x)).map(|axis| pick(b, found, 1, axis)).collect()
}

/// The elements of `x` where `mask` holds, as a vector. The two broadcast.
pub fn masked_select(b: &mut Builder, x: Value, mask: Value) -> Result<Value> {
    let both = broadcast(b, &[x, mask])?;
    let (x, mask) = (super::with_rank(b, both[0], 1)?, super::with_rank(b, both[1], 1)?);
    let indices = nonzero_indices(b, mask)?;
    gather(b, x, &indices, 0, Bounds::Ignore)
}
