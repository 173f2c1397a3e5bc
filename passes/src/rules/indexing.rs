//! Gathers and scatters whose indices are regular become views, which need no index tensor and no bounds check.

use latite_ir::{Bounds, Dim, Node, Op, Symbol, Value};

use crate::rewrite::{Facts, Rewriter, Rule, with_extent, with_rank};

pub const RULES: &[Rule] = &[
    Rule("gather-to-slice", gather_to_slice),
    Rule("gather-to-repeat", gather_to_repeat),
    Rule("scatter-to-concat", scatter_to_concat),
];

/// An index that varies along at most one axis: position `i` of `len` holds `start + step * (i / repeat)`.
struct Progression {
    start: Dim,
    step: Dim,
    repeat: Dim,
    len: Dim,
}

impl Progression {
    /// `None` unless every index is known to lie within `extent`.
    fn of(rw: &Rewriter, index: Value, extent: &Dim, bounds: Bounds) -> Option<Self> {
        if rw.shape(index).iter().filter(|extent| !extent.is(1)).count() > 1 {
            return None;
        }
        let mut found = Self::of_arithmetic(rw, index).or_else(|| Self::of_constant(rw, index))?;
        let mut last = &found.start + &(&found.step * &(&found.len - 1).floor_div(&found.repeat));
        if bounds != Bounds::Strict && found.start.range().1 < 0 && last.range().1 < 0 {
            (found.start, last) = (&found.start + extent, last + extent);
        }
        (found.start.is_index_into(extent) && last.is_index_into(extent)).then_some(found)
    }

    fn of_arithmetic(rw: &Rewriter, index: Value) -> Option<Self> {
        let len = rw.facts(index).from_indices.then(|| rw.ty(index).elements())?;
        let position = Dim::from(Symbol::index("#position", &len));
        let (start, element) = (rw.element(index, &0.into())?, rw.element(index, &position)?);
        let step = rw.element(index, &1.into())? - &start;
        (element == &start + &(&step * &position)).then(|| Self { start, step, repeat: 1.into(), len })
    }

    fn of_constant(rw: &Rewriter, index: Value) -> Option<Self> {
        let tensor = rw.small_constant(index).filter(|tensor| tensor.len() <= Facts::SMALL)?;
        let values: Vec<i64> =
            tensor.values().map(|x| i32::try_from(x.to_i128()).ok().map(i64::from)).collect::<Option<_>>()?;
        let start = *values.first()?;
        let repeat = values.iter().position(|&value| value != start).unwrap_or(1);
        let step = values.get(repeat).map_or(0, |next| next - start);
        let regular = values.iter().enumerate().all(|(at, &value)| value == start + step * (at / repeat) as i64);
        (regular && values.len().is_multiple_of(repeat)).then(|| Self {
            start: start.into(),
            step: step.into(),
            repeat: repeat.into(),
            len: values.len().into(),
        })
    }

    /// The elements that the index picks, once each.
    fn slice(&self, rw: &mut Rewriter, data: Value, axis: usize) -> Option<Value> {
        let step = if self.len.is(1) { 1.into() } else { self.step.clone() };
        rw.slice(data, axis, [self.start.clone(), step, self.len.floor_div(&self.repeat)])
    }
}

/// Every index is a progression along an axis of its own, and those axes are in the order of the data's.
fn gather_to_slice(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (&Op::Gather { axis, bounds }, &[mut data, ref indices @ ..]) = (&node.op, &node.inputs[..]) else {
        return None;
    };
    let index_rank = node.ty.rank() + indices.len() - rw.rank(data);
    let (mut shape, mut previous) = (node.ty.shape.clone(), None);
    shape[axis..axis + index_rank].fill(1.into());
    for (data_axis, &index) in (axis..).zip(indices) {
        let index = rw.without_expand(index);
        let progression = Progression::of(rw, index, &rw.shape(data)[data_axis], bounds).filter(|p| p.repeat.is(1))?;
        if let Some(along) = with_rank(rw.shape(index), index_rank).iter().position(|extent| !extent.is(1)) {
            (previous.replace(along) < Some(along)).then_some(())?;
            shape[axis + along] = progression.len.clone();
        }
        data = progression.slice(rw, data, data_axis)?;
    }
    let picked = rw.reshape(data, &shape)?;
    rw.expand(picked, &node.ty.shape)
}

/// `repeat_interleave`, spelled as a gather.
fn gather_to_repeat(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (&Op::Gather { axis, bounds }, &[data, index]) = (&node.op, &node.inputs[..]) else { return None };
    let progression = Progression::of(rw, index, &rw.shape(data)[axis], bounds).filter(|p| !p.repeat.is(1))?;
    let distinct = progression.slice(rw, data, axis)?;
    let mut shape = rw.dims(distinct);
    shape.insert(axis + 1, 1.into());
    let single = rw.reshape(distinct, &shape)?;
    let repeated = rw.expand(single, &with_extent(&shape, axis + 1, progression.repeat))?;
    rw.reshape(repeated, &node.ty.shape)
}

/// A write to a state stays a scatter, which the backend does in place.
fn scatter_to_concat(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (&Op::Scatter { axis, bounds, combine: None }, &[data, updates, index]) = (&node.op, &node.inputs[..]) else {
        return None;
    };
    let extent = &node.ty.shape[axis];
    let Progression { start, step, repeat, len } = Progression::of(rw, index, extent, bounds)?;
    if !(repeat.is(1) && (step.is(1) || len.is(1))) || rw.facts(data).stateful && len != *extent {
        return None;
    }
    let gathered = [&node.ty.shape[..axis], rw.shape(index), &node.ty.shape[axis + 1..]].concat();
    let updates = rw.expand(updates, &gathered)?;
    let middle = rw.reshape(updates, &with_extent(&node.ty.shape, axis, &len))?;
    let end = &start + &len;
    let before = rw.slice(data, axis, [0.into(), 1.into(), start])?;
    let after = rw.slice(data, axis, [end.clone(), 1.into(), extent - &end])?;
    rw.concat(&[before, middle, after], axis)
}
