//! Ops that read or write at positions given by data, and those that find positions.

use latite_ir::{Bounds, Combine, DType, Tensor};

use crate::lane::{Lane, build, in_lane, load_all, store_all, zeros};
use crate::rows::sorted_positions;
use crate::views::expand;
use crate::walk::{split, walk_broadcast};
use crate::{Error, Result};

/// The place of an index that reads zero and writes nothing.
const NOWHERE: usize = usize::MAX;

/// For each position of `shape`, to which the indices broadcast, the row-major place that they pick within `extents`.
fn places(indices: &[&Tensor], extents: &[usize], bounds: Bounds, shape: &[usize]) -> Result<Vec<usize>> {
    let mut places = zeros::<usize>(shape)?;
    for (index, &extent) in indices.iter().zip(extents) {
        let resolve = |index: i128| {
            let at = if index < 0 && bounds != Bounds::Strict { index + extent as i128 } else { index };
            match usize::try_from(at) {
                Ok(at) if at < extent => Ok(at),
                _ if bounds == Bounds::Ignore => Ok(NOWHERE),
                _ => Err(Error::Index { index, extent }),
            }
        };
        let resolved = index.values().map(|index| resolve(index.to_i128())).collect::<Result<Vec<_>>>()?;
        let mut places = places.iter_mut();
        walk_broadcast(shape, [index.shape()], &mut |[at]| {
            // Saturation carries `NOWHERE` through the later axes.
            places
                .next()
                .into_iter()
                .for_each(|place| *place = place.saturating_mul(extent).saturating_add(resolved[at]));
        });
    }
    Ok(places)
}

/// Calls `visit` with the data's offset and the gathered tensor's, and the length of the run that they share.
fn for_each_run(
    data: &Tensor,
    indices: &[&Tensor],
    axis: usize,
    bounds: Bounds,
    gathered: &[usize],
    visit: &mut dyn FnMut(usize, usize, usize),
) -> Result<()> {
    let picked = axis..axis + indices.len();
    let index_shape = &gathered[axis..gathered.len() - (data.shape().len() - picked.end)];
    let places = places(indices, &data.shape()[picked.clone()], bounds, index_shape)?;
    let [outer, extent, inner] = split(data.shape(), picked);
    for block in 0..outer {
        for (position, &place) in places.iter().enumerate().filter(|(_, place)| **place != NOWHERE) {
            visit((block * extent + place) * inner, (block * places.len() + position) * inner, inner);
        }
    }
    Ok(())
}

pub fn gather(data: &Tensor, indices: &[&Tensor], axis: usize, bounds: Bounds, shape: &[usize]) -> Result<Tensor> {
    let (bytes, size) = (&data.bytes()[..], data.dtype().size());
    build(data.dtype(), shape, |out| {
        for_each_run(data, indices, axis, bounds, shape, &mut |from, to, len| {
            out[to * size..][..len * size].copy_from_slice(&bytes[from * size..][..len * size]);
        })
    })
}

/// `updates` has the shape that a gather would give. Of several replacements, the last wins.
pub fn scatter(
    [data, updates]: [&Tensor; 2],
    indices: &[&Tensor],
    axis: usize,
    bounds: Bounds,
    combine: Option<Combine>,
    gathered: &[usize],
) -> Result<Tensor> {
    let (updates, dtype) = (expand(updates, gathered)?, data.dtype());
    if updates.is_empty() {
        return Ok(data.clone());
    }
    let Some(combine) = combine else {
        let (mut out, bytes, size) = (data.bytes().to_vec(), updates.bytes(), dtype.size());
        for_each_run(data, indices, axis, bounds, gathered, &mut |to, from, len| {
            out[to * size..][..len * size].copy_from_slice(&bytes[from * size..][..len * size]);
        })?;
        return Ok(Tensor::new(dtype, data.shape(), out)?);
    };
    in_lane!(dtype, L => {
        let (mut out, updates) = (load_all::<L>(data)?.into_owned(), load_all::<L>(&updates)?);
        for_each_run(data, indices, axis, bounds, gathered, &mut |to, from, len| {
            out[to..][..len].iter_mut().zip(&updates[from..]).for_each(|(out, &new)| *out = out.combine(combine, new));
        })?;
        store_all(dtype, data.shape(), out)
    })
}

pub fn nonzero(x: &Tensor) -> Result<Tensor> {
    let truths = crate::elementwise::cast(x, DType::Bool)?;
    let found = || truths.bytes().iter().enumerate().filter(|(_, truth)| **truth != 0).map(|(at, _)| at);
    let shape = [found().count(), x.shape().len()];
    let mut coordinates = zeros::<i64>(&shape)?;
    for (coordinates, mut at) in coordinates.chunks_exact_mut(shape[1].max(1)).zip(found()) {
        for (coordinate, extent) in coordinates.iter_mut().zip(x.shape()).rev() {
            (*coordinate, at) = ((at % extent) as i64, at / extent);
        }
    }
    store_all(DType::I64, &shape, coordinates)
}

pub fn suppress(boxes: &Tensor, scores: &Tensor, limits: &[&Tensor]) -> Result<Tensor> {
    let limit = |index: usize| limits[index].values().next().map_or(0.0, |value| value.to_f64());
    let (most, overlap_threshold, score_threshold) = (limit(0) as usize, limit(1) as f32, limit(2) as f32);
    let (classes, count) = (scores.shape()[1], scores.shape()[2]);
    let (boxes, scores) = (load_all::<f32>(boxes)?, load_all::<f32>(scores)?);
    let mut selected = Vec::new();
    for (row, scores) in scores.chunks_exact(count.max(1)).enumerate() {
        let boxes = &boxes.as_chunks::<4>().0[row / classes * count..];
        let mut kept: Vec<usize> = Vec::new();
        // Adding zero makes -0 tie with 0.
        for index in sorted_positions(count, &|a, b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0))) {
            let suppresses = |&other: &usize| overlap(boxes[index], boxes[other]) > overlap_threshold;
            let is_eligible = scores[index] > score_threshold || score_threshold == f32::NEG_INFINITY;
            if kept.len() < most && is_eligible && !kept.iter().any(suppresses) {
                kept.push(index);
                selected.extend([row / classes, row % classes, index].map(|at| at as i64));
            }
        }
    }
    store_all(DType::I64, &[selected.len() / 3, 3], selected)
}

/// Intersection over union.
fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let span = |c: [f32; 4], axis: usize| (c[axis].min(c[axis + 2]), c[axis].max(c[axis + 2]));
    let shared = |axis| (span(a, axis).1.min(span(b, axis).1) - span(a, axis).0.max(span(b, axis).0)).max(0.0);
    let area = |c: [f32; 4]| ((c[2] - c[0]) * (c[3] - c[1])).abs();
    let intersection = shared(0) * shared(1);
    if intersection > 0.0 { intersection / (area(a) + area(b) - intersection) } else { 0.0 }
}
