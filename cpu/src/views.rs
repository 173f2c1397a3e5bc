//! Ops that only move elements. Every weight passes through these, so they share bytes where they can and transpose
//! in blocks where they cannot.

use latite_ir::{PadMode, Tensor};

use crate::Result;
use crate::lane::build;
use crate::walk::{Axis, broadcast_strides, coalesce, dense_strides, split, walk};

/// The side of a transposed block: its rows on both sides stay in the first cache.
const BLOCK: usize = 32;

pub fn permute(x: &Tensor, order: &[usize]) -> Result<Tensor> {
    let strides = dense_strides(x.shape());
    let (shape, strides): (Vec<_>, Vec<_>) = order.iter().map(|&axis| (x.shape()[axis], strides[axis])).unzip();
    strided(x, 0, &strides, &shape)
}

pub fn expand(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    strided(x, 0, &broadcast_strides(x.shape(), shape.len()), shape)
}

pub fn slice(x: &Tensor, axis: usize, start: usize, step: isize, shape: &[usize]) -> Result<Tensor> {
    let mut strides = dense_strides(x.shape());
    let offset = start * strides[axis] as usize;
    // A step that overflows is never taken.
    strides[axis] = strides[axis].wrapping_mul(step);
    strided(x, offset, &strides, shape)
}

pub fn windows(x: &Tensor, axis: usize, step: usize, dilation: usize, shape: &[usize]) -> Result<Tensor> {
    let mut strides = dense_strides(x.shape());
    strides.push(strides[axis].wrapping_mul(dilation as isize));
    strides[axis] = strides[axis].wrapping_mul(step as isize);
    strided(x, 0, &strides, shape)
}

fn strided(x: &Tensor, offset: usize, strides: &[isize], shape: &[usize]) -> Result<Tensor> {
    let (size, out_strides) = (x.dtype().size(), dense_strides(shape));
    let dense = shape.iter().zip(strides.iter().zip(&out_strides)).all(|(&extent, (a, b))| extent == 1 || a == b);
    if dense && !shape.contains(&0) {
        let len: usize = shape.iter().product();
        return Ok(Tensor::new(x.dtype(), shape, x.bytes().slice(offset * size..(offset + len) * size))?);
    }
    build(x.dtype(), shape, |out| {
        copy(x, out, shape, [offset, 0], [strides, &out_strides]);
        Ok(())
    })
}

pub fn concat(parts: &[&Tensor], axis: usize, shape: &[usize]) -> Result<Tensor> {
    build(parts[0].dtype(), shape, |out| {
        let (out_strides, mut offset) = (dense_strides(shape), 0);
        for part in parts.iter().filter(|part| !part.is_empty()) {
            copy(part, out, part.shape(), [0, offset], [&dense_strides(part.shape()), &out_strides]);
            offset += part.shape()[axis] * out_strides[axis] as usize;
        }
        Ok(())
    })
}

pub fn pad(operands: &[&Tensor], axis: usize, before: usize, mode: PadMode, shape: &[usize]) -> Result<Tensor> {
    let x = operands[0];
    if mode == PadMode::Constant {
        let filler = |extent| expand(operands[1], &[&shape[..axis], &[extent], &shape[axis + 1..]].concat());
        return concat(&[&filler(before)?, x, &filler(shape[axis] - before - x.shape()[axis])?], axis, shape);
    }
    let [_, extent, inner] = split(x.shape(), axis..axis + 1);
    let source = |position: usize| {
        let (at, last) = (position as i64 - before as i64, extent as i64 - 1);
        match mode {
            PadMode::Reflect if last > 0 => last - (at.rem_euclid(2 * last) - last).abs(),
            PadMode::Wrap => at.rem_euclid(last + 1),
            _ => at.clamp(0, last),
        }
    };
    build(x.dtype(), shape, |out| {
        let run = inner * x.dtype().size();
        for (out, x) in out.chunks_exact_mut(shape[axis] * run).zip(x.bytes().chunks_exact(extent * run)) {
            for (position, out) in out.chunks_exact_mut(run).enumerate() {
                out.copy_from_slice(&x[source(position) as usize * run..][..run]);
            }
        }
        Ok(())
    })
}

/// Copies a block of `shape`. The first layout is the source's, and the second the destination's.
fn copy(x: &Tensor, out: &mut [u8], shape: &[usize], start: [usize; 2], strides: [&[isize]; 2]) {
    let (mut outer, last) = coalesce(shape, strides);
    let (size, bytes) = (x.dtype().size(), &x.bytes()[..]);
    if last.strides == [1, 1] && last.extent >= 8 {
        let run = last.extent * size;
        return walk(&outer, start, &mut |[from, to]| {
            out[to * size..][..run].copy_from_slice(&bytes[from * size..][..run]);
        });
    }
    // Pair the axis that is written densely with the one that is read densely.
    let partner = outer.iter().position(|axis| axis.strides[0] == 1).or(outer.len().checked_sub(1));
    let rows = partner.map_or(Axis { extent: 1, strides: [0, 0] }, |index| outer.remove(index));
    let copy_plane = match size {
        1 => copy_plane::<1>,
        2 => copy_plane::<2>,
        4 => copy_plane::<4>,
        _ => copy_plane::<8>,
    };
    walk(&outer, start, &mut |start| copy_plane(bytes, out, start, rows, last));
}

fn copy_plane<const SIZE: usize>(x: &[u8], out: &mut [u8], start: [usize; 2], rows: Axis<2>, columns: Axis<2>) {
    let (x, out) = (x.as_chunks::<SIZE>().0, out.as_chunks_mut::<SIZE>().0);
    let advance = |at: [usize; 2], axis: Axis<2>, count: usize| {
        [0, 1].map(|side| at[side].wrapping_add_signed(axis.strides[side].wrapping_mul(count as isize)))
    };
    for first_row in (0..rows.extent).step_by(BLOCK) {
        for first_column in (0..columns.extent).step_by(BLOCK) {
            let corner = advance(start, columns, first_column);
            for row in first_row..rows.extent.min(first_row + BLOCK) {
                let [mut from, mut to] = advance(corner, rows, row);
                for _ in 0..BLOCK.min(columns.extent - first_column) {
                    out[to] = x[from];
                    from = from.wrapping_add_signed(columns.strides[0]);
                    to = to.wrapping_add_signed(columns.strides[1]);
                }
            }
        }
    }
}
