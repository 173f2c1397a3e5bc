//! One step back through the graph: an element in terms of its operands' elements.

use super::{Number, Place};
use crate::{Binary, Bounds, Builder, Combine, Dim, Op, PadMode, Value};

/// The most elements that one reduction may combine.
const MAX_REDUCED: usize = 64;

pub(super) enum Stop {
    Unknown,
    /// Ask again once this element has been worked out.
    Needs(Place),
}

type Traced<T> = Result<T, Stop>;

fn known<T>(value: Option<T>) -> Traced<T> {
    value.ok_or(Stop::Unknown)
}

/// The coordinates of the element at a row-major position.
pub(super) fn coordinates(flat: &Dim, shape: &[Dim]) -> Vec<Dim> {
    let mut rest = flat.clone();
    let mut at = vec![Dim::default(); shape.len()];
    for axis in (1..shape.len()).rev() {
        (at[axis], rest) = (rest.modulo(&shape[axis]), rest.floor_div(&shape[axis]));
    }
    at.iter_mut().take(1).for_each(|first| *first = rest.clone());
    at
}

fn position(at: &[Dim], shape: &[Dim]) -> Dim {
    at.iter().zip(shape).fold(Dim::default(), |flat, (at, extent)| flat * extent + at)
}

fn replaced(at: &[Dim], axis: usize, coordinate: Dim) -> Vec<Dim> {
    let mut at = at.to_vec();
    at[axis] = coordinate;
    at
}

impl Builder {
    pub(super) fn trace(&self, (value, at): &Place) -> Traced<Number> {
        let node = self.node(*value);
        let dtype = node.ty.dtype;
        let flat = || known(position(at, &node.ty.shape).as_usize());
        let operand = |index: usize| self.broadcast_element(node.inputs[index], at);
        let first = |at: Vec<Dim>| self.element(node.inputs[0], at);
        match &node.op {
            Op::Const(tensor) => {
                let flat = if tensor.len() == 1 { 0 } else { flat()? };
                known(tensor.element(flat).and_then(Number::from_scalar))
            }
            Op::Input(index) if !dtype.is_float() => Ok(Number::Int(self.input_symbol(*index, flat()?).into())),
            Op::Sizes(sizes) => known(sizes.get(flat()?).cloned().map(Number::Int)),
            Op::Iota(_) => Ok(Number::Int(at[0].clone())),
            Op::Item(symbol) => Ok(Number::Int(symbol.into())),

            Op::Unary(op) => known(operand(0)?.unary(*op, dtype)),
            Op::Binary(op) => known(operand(0)?.binary(*op, &operand(1)?, self.dtype(node.inputs[0]))),
            Op::Cast(to) => known(operand(0)?.cast(*to)),
            Op::Select => match known(operand(0)?.as_int().cloned())? {
                condition if condition.is(1) => operand(1),
                condition if condition.is(0) => operand(2),
                condition => known(operand(1)?.blend(&operand(2)?, &condition)),
            },

            Op::Expand(_) => operand(0),
            Op::Reshape(shape) => first(coordinates(&position(at, shape), self.shape(node.inputs[0]))),
            Op::Permute(order) => {
                let mut source = at.clone();
                order.iter().zip(at).for_each(|(&axis, at)| source[axis] = at.clone());
                first(source)
            }
            Op::Slice { axis, start, step, .. } => first(replaced(at, *axis, start + step * &at[*axis])),
            Op::Concat { axis } => {
                let mut rest = at[*axis].clone();
                for &part in &node.inputs {
                    let extent = &self.shape(part)[*axis];
                    if rest.is_index_into(extent) {
                        return self.element(part, replaced(at, *axis, rest));
                    }
                    known(extent.is_at_most(&rest).then_some(()))?;
                    rest = rest - extent;
                }
                Err(Stop::Unknown)
            }
            Op::Pad { axis, before, mode: PadMode::Constant, .. } => {
                let (source, extent) = (&at[*axis] - before, &self.shape(node.inputs[0])[*axis]);
                match source.is_index_into(extent) {
                    true => first(replaced(at, *axis, source)),
                    false if source.range().1 < 0 || extent.is_at_most(&source) => operand(1),
                    false => Err(Stop::Unknown),
                }
            }
            Op::Gather { axis, bounds } => {
                let (data, indices) = (node.inputs[0], &node.inputs[1..]);
                let end = at.len() - (self.rank(data) - axis - indices.len());
                let picked = self.picked(data, *axis, *bounds, indices, &at[*axis..end])?;
                first([&at[..*axis], &picked, &at[end..]].concat())
            }
            Op::Scatter { axis: 0, bounds, combine: None } if at.len() == 1 => {
                let (data, updates, index) = (node.inputs[0], node.inputs[1], node.inputs[2]);
                for source in self.few_coordinates(self.shape(index))?.iter().rev() {
                    let target = self.picked(data, 0, *bounds, &[index], source)?;
                    if known((&target[0] - &at[0]).as_const())? == 0 {
                        return self.broadcast_element(updates, source);
                    }
                }
                first(at.clone())
            }
            Op::Reduce { combine, axes } => self.reduced(node.inputs[0], *combine, axes, at),
            _ => Err(Stop::Unknown),
        }
    }

    fn element(&self, value: Value, at: Vec<Dim>) -> Traced<Number> {
        known(at.iter().all(|at| Number::Int(at.clone()).is_small()).then_some(()))?;
        let place = (value, at);
        let found = self.known.elements.borrow().get(&place).cloned();
        known(found.ok_or(Stop::Needs(place))?)
    }

    fn broadcast_element(&self, value: Value, at: &[Dim]) -> Traced<Number> {
        let aligned = at[at.len() - self.rank(value)..].iter().zip(self.shape(value));
        self.element(value, aligned.map(|(at, extent)| if extent.is(1) { 0.into() } else { at.clone() }).collect())
    }

    /// The coordinates that `indices` hold at `at`. One that may be out of range is left for a run to judge.
    fn picked(&self, data: Value, axis: usize, bounds: Bounds, indices: &[Value], at: &[Dim]) -> Traced<Vec<Dim>> {
        let pick = |(&index, extent): (&Value, &Dim)| {
            let index = known(self.broadcast_element(index, at)?.as_int().cloned())?;
            let index = if bounds != Bounds::Strict && index.range().1 < 0 { index + extent } else { index };
            known(index.is_index_into(extent).then_some(index))
        };
        indices.iter().zip(&self.shape(data)[axis..]).map(pick).collect()
    }

    fn few_coordinates(&self, shape: &[Dim]) -> Traced<Vec<Vec<Dim>>> {
        let count = known(shape.iter().product::<Dim>().as_usize().filter(|&count| count <= MAX_REDUCED))?;
        Ok((0..count).map(|flat| coordinates(&flat.into(), shape)).collect())
    }

    fn reduced(&self, x: Value, combine: Combine, axes: &[usize], at: &[Dim]) -> Traced<Number> {
        let (op, mut total) = match combine {
            Combine::Sum => (Binary::Add, Number::Int(0.into()).cast(self.dtype(x))),
            Combine::Prod => (Binary::Mul, Number::Int(1.into()).cast(self.dtype(x))),
            Combine::Min => (Binary::Min, None),
            Combine::Max => (Binary::Max, None),
        };
        let extents: Vec<Dim> = axes.iter().map(|&axis| self.shape(x)[axis].clone()).collect();
        for offsets in self.few_coordinates(&extents)? {
            let source = axes.iter().zip(offsets).fold(at.to_vec(), |at, (&axis, offset)| replaced(&at, axis, offset));
            let next = self.element(x, source)?;
            total = Some(known(total.map_or(Some(next.clone()), |total| total.binary(op, &next, self.dtype(x))))?);
        }
        known(total)
    }
}
