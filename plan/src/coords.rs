//! Symbolic coordinates, and how views move them.

use latite_ir::{Dim, Graph, Node, Op, Type, Value};

pub type Coords = Vec<Dim>;

/// The row-major position of `coords`.
pub fn flatten(coords: &[Dim], shape: &[Dim]) -> Dim {
    coords.iter().zip(shape).fold(Dim::default(), |flat, (at, extent)| flat * extent + at).recombined()
}

/// The coordinates of a row-major position, which must lie within the shape.
pub fn unflatten(flat: &Dim, shape: &[Dim]) -> Coords {
    let outermost = shape.iter().position(|extent| !extent.is(1)).unwrap_or(0);
    let mut coords = vec![Dim::default(); shape.len()];
    let mut rest = flat.clone();
    for axis in (outermost..shape.len()).rev() {
        coords[axis] = if axis == outermost { rest.clone() } else { rest.modulo(&shape[axis]) };
        rest = rest.floor_div(&shape[axis]);
    }
    coords
}

/// The same element under another shape. Runs of axes that hold equally many elements are converted apart, which
/// keeps the expressions short. `shorten` may replace a position by a simpler name for it.
pub fn reshape(coords: &[Dim], from: &[Dim], to: &[Dim], mut shorten: impl FnMut(Dim, &Dim) -> Dim) -> Coords {
    let mut result = Vec::with_capacity(to.len());
    let mut start = 0;
    while result.len() < to.len() {
        let done = result.len();
        let matching = (start + 1..=from.len()).find_map(|end| {
            let elements: Dim = from[start..end].iter().product();
            (done + 1..=to.len()).find(|&other| to[done..other].iter().product::<Dim>() == elements).map(|o| (end, o))
        });
        let (end, other) = matching.filter(|&(_, other)| other < to.len()).unwrap_or((from.len(), to.len()));
        let flat = shorten(flatten(&coords[start..end], &from[start..end]), &to[done..other].iter().product());
        result.extend(unflatten(&flat, &to[done..other]));
        start = end;
    }
    result
}

/// Where an operand that broadcasts is read.
pub fn broadcast(coords: &[Dim], shape: &[Dim]) -> Coords {
    let aligned = &coords[coords.len() - shape.len()..];
    aligned.iter().zip(shape).map(|(at, extent)| if extent.is(1) { Dim::default() } else { at.clone() }).collect()
}

pub fn permuted<T: Clone>(items: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&axis| items[axis].clone()).collect()
}

pub fn unpermuted<T: Clone>(items: &[T], order: &[usize]) -> Vec<T> {
    let mut result = items.to_vec();
    for (item, &axis) in items.iter().zip(order) {
        result[axis] = item.clone();
    }
    result
}

pub fn with_axis(coords: &[Dim], axis: usize, at: Dim) -> Coords {
    let mut coords = coords.to_vec();
    coords[axis] = at;
    coords
}

/// Where a view reads its operand.
pub fn through_view(view: &Node, operand: &Type, coords: &[Dim], shorten: impl FnMut(Dim, &Dim) -> Dim) -> Coords {
    match &view.op {
        Op::Reshape(shape) => reshape(coords, shape, &operand.shape, shorten),
        Op::Permute(order) => unpermuted(coords, order),
        Op::Slice { axis, start, step, .. } => with_axis(coords, *axis, start + step * &coords[*axis]),
        Op::Windows { axis, step, dilation, .. } => {
            let rank = operand.rank();
            with_axis(&coords[..rank], *axis, &coords[*axis] * *step as i64 + &coords[rank] * *dilation as i64)
        }
        _ => broadcast(coords, &operand.shape),
    }
}

/// 0 or 1 for a slice that takes the first or second of each pair of neighbours along the last axis.
pub fn pair_half(node: &Node, operand: &Type) -> Option<usize> {
    let Op::Slice { axis, start, step, len } = &node.op else { return None };
    let halves = axis + 1 == operand.rank() && step.is(2) && len * 2 == operand.shape[*axis];
    start.as_usize().filter(|_| halves)
}

/// Where an operand's element lands in the result of a node that an epilogue can hold.
pub fn follow(node: &Node, operand: &Type, coords: &[Dim]) -> Coords {
    match &node.op {
        Op::Permute(order) => permuted(coords, order),
        Op::Slice { axis, .. } => with_axis(coords, *axis, coords[*axis].floor_div(&2.into())),
        _ => reshape(coords, &operand.shape, &node.ty.shape, |flat, _| flat),
    }
}

/// The axis of `operand` whose coordinate is that of `axis` in `value`.
pub(crate) fn operand_axis(graph: &Graph, value: Value, operand: Value, axis: usize) -> Option<usize> {
    let (from, to) = (graph.shape(operand), graph.shape(value));
    let before = |shape: &[Dim], axis: usize| shape[..axis].iter().product::<Dim>();
    let found = match graph.op(value) {
        Op::Permute(order) => Some(order[axis]),
        Op::Reshape(_) => (0..from.len()).rfind(|&old| before(from, old) == before(to, axis)),
        op if op.is_elementwise() || matches!(op, Op::Expand(_)) => (axis + from.len()).checked_sub(to.len()),
        _ => None,
    };
    found.filter(|&old| from[old] == to[axis])
}
