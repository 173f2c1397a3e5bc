//! Walks several strided layouts of one shape together.

/// One axis of a walk: its extent, and how many elements each of `N` layouts moves along it.
#[derive(Debug, Clone, Copy)]
pub struct Axis<const N: usize> {
    pub extent: usize,
    pub strides: [isize; N],
}

/// Row-major strides. They are 0 where the extent is 1, so that they broadcast too.
pub fn dense_strides(shape: &[usize]) -> Vec<isize> {
    let mut strides = vec![0; shape.len()];
    let mut stride = 1isize;
    for (out, &extent) in strides.iter_mut().zip(shape).rev() {
        *out = if extent == 1 { 0 } else { stride };
        // Only an empty tensor can overflow, and its strides are never followed.
        stride = stride.wrapping_mul(extent as isize);
    }
    strides
}

/// The strides with which a dense tensor of `shape` broadcasts to `rank` axes.
pub fn broadcast_strides(shape: &[usize], rank: usize) -> Vec<isize> {
    [vec![0; rank - shape.len()], dense_strides(shape)].concat()
}

/// Drops axes of extent 1 and joins neighbours that every layout crosses evenly. Gives the outer axes and the last.
pub fn coalesce<const N: usize>(shape: &[usize], strides: [&[isize]; N]) -> (Vec<Axis<N>>, Axis<N>) {
    let mut axes: Vec<Axis<N>> = Vec::new();
    for (index, &extent) in shape.iter().enumerate().filter(|(_, extent)| **extent != 1) {
        let strides = strides.map(|strides| strides[index]);
        match axes.last_mut() {
            Some(outer) if outer.strides == strides.map(|stride| stride.wrapping_mul(extent as isize)) => {
                *outer = Axis { extent: outer.extent * extent, strides };
            }
            _ => axes.push(Axis { extent, strides }),
        }
    }
    let last = axes.pop().unwrap_or(Axis { extent: 1, strides: [1; N] });
    (axes, last)
}

/// Calls `visit` with each layout's offset, for every position of `axes` in row-major order.
pub fn walk<const N: usize>(axes: &[Axis<N>], start: [usize; N], visit: &mut dyn FnMut([usize; N])) {
    let Some((axis, inner)) = axes.split_first() else { return visit(start) };
    let mut at = start;
    for _ in 0..axis.extent {
        if inner.is_empty() {
            visit(at);
        } else {
            walk(inner, at, visit);
        }
        at = std::array::from_fn(|layout| at[layout].wrapping_add_signed(axis.strides[layout]));
    }
}

/// Walks `shape`, with the offsets of dense tensors whose shapes broadcast to it.
pub fn walk_broadcast<const N: usize>(shape: &[usize], shapes: [&[usize]; N], visit: &mut dyn FnMut([usize; N])) {
    let strides = shapes.map(|operand| broadcast_strides(operand, shape.len()));
    let (mut axes, last) = coalesce(shape, strides.each_ref().map(Vec::as_slice));
    axes.push(last);
    walk(&axes, [0; N], visit);
}

/// The element counts before `axes`, within them and after them.
pub fn split(shape: &[usize], axes: std::ops::Range<usize>) -> [usize; 3] {
    let count = |part: &[usize]| part.iter().fold(1usize, |count, &extent| count.saturating_mul(extent));
    [count(&shape[..axes.start]), count(&shape[axes.clone()]), count(&shape[axes.end..])]
}
