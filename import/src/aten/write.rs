//! Writes through views: the value that a tensor has once a view of it holds something else.

use latite_ir::{Binary, Bounds, Builder, Combine, DType, Dim, Error, Op, PadMode, Result, Value};

use crate::compose::formula;
use crate::compose::index::{positions, put};

/// One primitive of a view, without the operand that it views.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    pub op: Op,
    pub indices: Vec<Value>,
}

/// The steps from `base` to `view`, if it is a view of it.
pub fn trace(b: &Builder, base: Value, mut view: Value) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while view > base {
        let node = b.node(view);
        if !node.op.is_view() && !matches!(node.op, Op::Gather { .. } | Op::Bitcast(_)) {
            return None;
        }
        steps.push(Step { op: node.op.clone(), indices: node.inputs[1..].to_vec() });
        view = node.inputs[0];
    }
    steps.reverse();
    (view == base).then_some(steps)
}

pub fn replay(b: &mut Builder, base: Value, steps: &[Step]) -> Result<Value> {
    steps.iter().try_fold(base, |x, step| b.add(step.op.clone(), &[&[x], &step.indices[..]].concat()))
}

/// `base`, once its view by `steps` holds `new`.
///
/// A write to part of a state is one scatter on that state, which is then done in place. Elsewhere a slice is written
/// by a select, which fuses with its neighbours.
pub fn write_through(b: &mut Builder, base: Value, steps: &[Step], new: Value) -> Result<Value> {
    let mut levels = vec![base];
    for step in steps {
        levels.push(replay(b, levels[levels.len() - 1], std::slice::from_ref(step))?);
    }
    let inner_scatter = match b.node(new) {
        node if matches!(node.op, Op::Scatter { .. }) => trace(b, base, node.inputs[0]).as_deref() == Some(steps),
        _ => false,
    };
    let has_coordinates = steps.iter().all(|step| step.op.is_view()) && !steps.is_empty() && b.rank(base) > 0;
    let is_partial = inner_scatter || (steps.len() > 1 && steps.iter().any(|step| matches!(step.op, Op::Slice { .. })));
    if has_coordinates && is_partial && rests_on_state(b, base) {
        let region = if inner_scatter { Region::scattered(b, new)? } else { Region::whole(b, new)? };
        return region.write(b, &levels[..steps.len()], steps);
    }
    steps.iter().zip(&levels).rev().try_fold(new, |new, (step, &old)| undo(b, old, step, new))
}

/// Whether `x` is a state or an earlier scatter, or a view of one.
fn rests_on_state(b: &Builder, mut x: Value) -> bool {
    while b.op(x).is_view() {
        x = b.node(x).inputs[0];
    }
    matches!(b.op(x), Op::State(_) | Op::Scatter { .. })
}

fn undo(b: &mut Builder, old: Value, step: &Step, new: Value) -> Result<Value> {
    let shape = b.shape(old).to_vec();
    match &step.op {
        Op::Reshape(_) => b.reshape(new, &shape),
        Op::Expand(_) if b.ty(new).elements() == b.ty(old).elements() => b.reshape(new, &shape),
        Op::Bitcast(_) => b.add(Op::Bitcast(b.dtype(old)), &[new]),
        Op::Permute(order) => b.permute(new, &inverse(order)),
        Op::Gather { axis, bounds } => put(b, old, &step.indices, new, *axis, *bounds, None),
        Op::Slice { axis, start, step, len } if step.is(1) && !rests_on_state(b, old) => {
            let (fill, after) = (b.scalar(b.dtype(new), 0), &shape[*axis] - start - len);
            let placed =
                b.add(Op::Pad { axis: *axis, before: start.clone(), after, mode: PadMode::Constant }, &[new, fill])?;
            let at = positions(b, &shape[*axis], *axis, shape.len())?;
            let (start, end) = (b.size_scalar(DType::I64, start)?, b.size_scalar(DType::I64, &(start + len))?);
            let inside = formula(b, [at, start, end], |[at, start, end]| at.ge(start) & at.lt(end))?;
            b.select(inside, placed, old)
        }
        Op::Slice { axis, start, step, len } => {
            let index = positions(b, len, 0, 1).and_then(|at| affine(b, at, step, start))?;
            put(b, old, &[index], new, *axis, Bounds::Strict, None)
        }
        _ if shape.is_empty() => Err(Error::operands("write", "the elements of an expanded tensor share one place")),
        _ => Region::whole(b, new)?.write(b, &[old], std::slice::from_ref(step)),
    }
}

pub fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse: Vec<usize> = (0..order.len()).collect();
    inverse.sort_by_key(|&axis| order[axis]);
    inverse
}

/// `scale * index + offset`, on i64.
pub fn affine(b: &mut Builder, mut index: Value, scale: &Dim, offset: &Dim) -> Result<Value> {
    for (op, size, identity) in [(Binary::Mul, scale, 1), (Binary::Add, offset, 0)] {
        if !size.is(identity) {
            let size = b.size_scalar(DType::I64, size)?;
            index = b.binary(op, index, size)?;
        }
    }
    Ok(index)
}

/// Elements to write, and for each axis of a tensor their i64 coordinates in it.
struct Region {
    updates: Value,
    coordinates: Vec<Value>,
    combine: Option<Combine>,
    /// Where an index from data was in range. The others must fail the run, and not land in a neighbouring slice.
    valid: Option<Value>,
}

impl Region {
    fn whole(b: &mut Builder, updates: Value) -> Result<Self> {
        let shape = b.shape(updates).to_vec();
        let coordinates = shape.iter().enumerate().map(|(axis, extent)| positions(b, extent, axis, shape.len()));
        Ok(Self { updates, coordinates: coordinates.collect::<Result<_>>()?, combine: None, valid: None })
    }

    /// What a scatter writes to its first operand.
    fn scattered(b: &mut Builder, scatter: Value) -> Result<Self> {
        let node = b.node(scatter).clone();
        let (Op::Scatter { axis, bounds, combine }, [_, updates, indices @ ..]) = (node.op, &node.inputs[..]) else {
            return Self::whole(b, scatter);
        };
        let index_rank = indices.iter().map(|&index| b.rank(index)).max().unwrap_or(0);
        let trailing = node.ty.rank() - axis - indices.len();
        let rank = axis + index_rank + trailing;
        let (mut coordinates, mut valid) = (Vec::new(), None);
        for (at, extent) in node.ty.shape.iter().enumerate() {
            let Some(&index) = at.checked_sub(axis).and_then(|which| indices.get(which)) else {
                coordinates.push(positions(b, extent, if at < axis { at } else { at + rank - node.ty.rank() }, rank)?);
                continue;
            };
            let shape = [b.shape(index), &vec![Dim::from(1); trailing]].concat();
            let index = b.reshape(index, &shape).and_then(|index| b.cast(index, DType::I64))?;
            let extent = b.size_scalar(DType::I64, extent)?;
            let index =
                formula(
                    b,
                    [index, extent],
                    |[i, n]| if bounds == Bounds::Strict { i } else { i.unless(i.lt(0.0), i + n) },
                )?;
            let inside = formula(b, [index, extent], |[i, n]| i.ge(0.0) & i.lt(n))?;
            valid = Some(valid.map_or(Ok(inside), |valid| b.binary(Binary::BitAnd, valid, inside))?);
            coordinates.push(index);
        }
        Ok(Self { updates: *updates, coordinates, combine, valid })
    }

    /// Scatters into `viewed[0]`, where each step views the tensor beside it.
    fn write(mut self, b: &mut Builder, viewed: &[Value], steps: &[Step]) -> Result<Value> {
        let updates_shape = b.shape(self.updates).to_vec();
        for (step, &operand) in steps.iter().zip(viewed).rev() {
            let shape = b.shape(operand).to_vec();
            self.coordinates = coordinates_before(b, &step.op, &shape, std::mem::take(&mut self.coordinates))?;
        }
        if let Some(valid) = self.valid {
            self.coordinates[0] = formula(b, [self.coordinates[0], valid], |[first, valid]| first.when(valid, -1.0))?;
        }
        // An axis of extent 1 may have left no trace in the coordinates.
        let zeros = b.full(DType::I64, &updates_shape, 0)?;
        let first = crate::compose::broadcast(b, &[self.coordinates[0], zeros])?[0];
        self.coordinates[0] = first;
        put(b, viewed[0], &self.coordinates, self.updates, 0, Bounds::Strict, self.combine)
    }
}

/// Takes coordinates in a view to those in its operand, which has this shape.
fn coordinates_before(b: &mut Builder, view: &Op, shape: &[Dim], mut coordinates: Vec<Value>) -> Result<Vec<Value>> {
    let zero = b.scalar(DType::I64, 0);
    match view {
        Op::Slice { axis, start, step, .. } => coordinates[*axis] = affine(b, coordinates[*axis], step, start)?,
        Op::Permute(order) => coordinates = inverse(order).into_iter().map(|axis| coordinates[axis]).collect(),
        Op::Expand(_) => {
            let kept = coordinates.split_off(coordinates.len() - shape.len());
            coordinates =
                kept.into_iter().zip(shape).map(|(at, extent)| if extent.is(1) { zero } else { at }).collect();
        }
        Op::Windows { axis, step, dilation, .. } => {
            let within = affine(b, coordinates.pop().unwrap_or(zero), &(*dilation).into(), &0.into())?;
            let start = affine(b, coordinates[*axis], &(*step).into(), &0.into())?;
            coordinates[*axis] = b.plus(start, within)?;
        }
        Op::Reshape(viewed)
            if viewed.iter().filter(|extent| !extent.is(1)).eq(shape.iter().filter(|extent| !extent.is(1))) =>
        {
            let mut long = coordinates.into_iter().zip(viewed).filter(|(_, extent)| !extent.is(1)).map(|(at, _)| at);
            coordinates =
                shape.iter().map(|extent| if extent.is(1) { zero } else { long.next().unwrap_or(zero) }).collect();
        }
        Op::Reshape(viewed) => {
            let mut flat = zero;
            for (at, extent) in coordinates.drain(..).zip(viewed) {
                flat = affine(b, flat, extent, &0.into()).and_then(|scaled| b.plus(scaled, at))?;
            }
            for extent in shape.iter().rev() {
                let extent = b.size_scalar(DType::I64, extent)?;
                coordinates.insert(0, b.binary(Binary::Rem, flat, extent)?);
                flat = b.divide(flat, extent)?;
            }
        }
        _ => return Err(Error::operands(view.name(), "cannot be written through")),
    }
    Ok(coordinates)
}
