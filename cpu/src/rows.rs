//! Ops that work along axes: reductions, scans, sorts, softmax and the norms. Floats compute in f64.

use std::cmp::Ordering;

use latite_ir::{Combine, DType, NormKind, Op, Tensor};

use crate::Result;
use crate::lane::{Lane, build, load_at, zeros};
use crate::views::permute;

pub fn along_axes(op: &Op, x: &Tensor, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    match x.dtype() {
        DType::U64 => along::<u64>(op, x, dtype, shape),
        float if float.is_float() => along::<f64>(op, x, dtype, shape),
        _ => along::<i64>(op, x, dtype, shape),
    }
}

fn along<L: Lane>(op: &Op, x: &Tensor, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let position = |index: usize| L::from_f64(index as f64);
    match *op {
        Op::Reduce { combine, ref axes } => {
            let identity = identity::<L>(combine, dtype);
            map_rows(x, axes, dtype, shape, &|row, out| {
                out[0] = row.iter().fold(identity, |total, &value| total.combine(combine, value));
            })
        }
        Op::Scan { combine, axis } => map_rows::<L>(x, &[axis], dtype, shape, &|row, out| {
            out[0] = row[0];
            (1..row.len()).for_each(|index| out[index] = out[index - 1].combine(combine, row[index]));
        }),
        Op::ArgReduce { greatest, axis } => map_rows::<L>(x, &[axis], dtype, shape, &|row, out| {
            let beats = |a: L, b: L| !b.is_nan() && (a.is_nan() || if greatest { a > b } else { a < b });
            out[0] = position((1..row.len()).fold(0, |best, at| if beats(row[at], row[best]) { at } else { best }));
        }),
        Op::ArgSort { descending, axis } => map_rows::<L>(x, &[axis], dtype, shape, &|row, out| {
            let order = sorted_positions(row.len(), &|a, b| {
                let (a, b) = if descending { (row[b], row[a]) } else { (row[a], row[b]) };
                a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            });
            out.iter_mut().zip(order).for_each(|(out, index)| *out = position(index));
        }),
        Op::Softmax { log, axis } => map_rows(x, &[axis], dtype, shape, &|row, out| softmax(log, row, out)),
        Op::Norm { kind, ref axes, epsilon } => map_rows(x, axes, dtype, shape, &|row, out| {
            norm(kind, epsilon.0, row, out);
        }),
        _ => unreachable!("{} does not work along axes", op.name()),
    }
}

/// A stable sort of `0..len`.
pub fn sorted_positions(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order: Vec<usize> = (0..len).collect();
    order.sort_by(|&a, &b| compare(a, b));
    order
}

fn identity<L: Lane>(combine: Combine, dtype: DType) -> L {
    match (combine, dtype.int_range()) {
        (Combine::Sum, _) => L::default(),
        (Combine::Prod, _) => L::from_f64(1.0),
        (Combine::Min, Some((_, greatest))) => L::from_i128(greatest),
        (Combine::Max, Some((least, _))) => L::from_i128(least),
        (Combine::Min, None) => L::from_f64(f64::INFINITY),
        (Combine::Max, None) => L::from_f64(f64::NEG_INFINITY),
    }
}

pub fn softmax(log: bool, row: &[f64], out: &mut [f64]) {
    let greatest = row.iter().fold(f64::NEG_INFINITY, |most, &value| most.max(value));
    out.iter_mut().zip(row).for_each(|(out, value)| *out = libm::exp(value - greatest));
    if log {
        // The greatest term is 1, and would swallow the tiny ones that make up its own result.
        out.iter_mut().find(|term| **term == 1.0).into_iter().for_each(|term| *term = 0.0);
        let log_total = libm::log1p(out.iter().sum());
        out.iter_mut().zip(row).for_each(|(out, value)| *out = value - greatest - log_total);
    } else {
        let total: f64 = out.iter().sum();
        out.iter_mut().for_each(|out| *out /= total);
    }
}

fn norm(kind: NormKind, epsilon: f64, row: &[f64], out: &mut [f64]) {
    let count = row.len() as f64;
    let centre = if kind == NormKind::Layer { row.iter().sum::<f64>() / count } else { 0.0 };
    let spread = (row.iter().map(|value| (value - centre) * (value - centre)).sum::<f64>() / count + epsilon).sqrt();
    out.iter_mut().zip(row).for_each(|(out, value)| *out = (value - centre) / spread);
}

/// Moves `axes` to the end, makes each row of the result from a row of `x`, and moves them back.
fn map_rows<L: Lane>(
    x: &Tensor,
    axes: &[usize],
    dtype: DType,
    shape: &[usize],
    kernel: &dyn Fn(&[L], &mut [L]),
) -> Result<Tensor> {
    let order: Vec<usize> = (0..shape.len()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
    let (x, moved) = (permute(x, &order)?, order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>());
    let kept = shape.len() - axes.len();
    let result = build(dtype, &moved, |out| {
        let (mut row, mut results) = (zeros::<L>(&x.shape()[kept..])?, zeros::<L>(&moved[kept..])?);
        for (index, out) in out.chunks_exact_mut(results.len() * dtype.size()).enumerate() {
            load_at(&x, index * row.len(), &mut row);
            kernel(&row, &mut results);
            L::store(&results, dtype, out);
        }
        Ok(())
    })?;
    permute(&result, &sorted_positions(order.len(), &|a, b| order[a].cmp(&order[b])))
}
