//! Long reductions and sorts, as several passes that each fill the device.

use latite_ir::{Combine, DType, Dim, Op, PadMode, Scalar, Value};

use super::Preparer;
use crate::Result;

/// How many elements one workgroup reduces in a first pass.
const CHUNK: i64 = 8192;
/// With this many results, a reduction has work enough in one pass.
const MANY_RESULTS: i64 = 64;

/// Merges `ways` sorted runs of `run` elements at a time.
#[derive(Clone, Copy)]
pub struct SortPass {
    pub run: i64,
    pub ways: i64,
}

impl Preparer {
    pub(super) fn reduce(&mut self, x: Value, combine: Combine, axes: &[usize]) -> Result<Value> {
        let b = &mut self.builder;
        let whole = b.add(Op::Reduce { combine, axes: axes.to_vec() }, &[x])?;
        let len: Dim = axes.iter().map(|&axis| &b.shape(x)[axis]).product();
        let result = b.ty(whole).clone();
        if len.hint() < 8 * CHUNK || result.elements().hint() >= MANY_RESULTS {
            return Ok(whole);
        }
        let kept = (0..b.rank(x)).filter(|axis| !axes.contains(axis));
        let order: Vec<usize> = kept.chain(axes.iter().copied()).collect();
        let rows = b.permute(x, &order)?;
        let rows = b.reshape(rows, &[result.elements(), len.clone()])?;
        let rows = b.cast(rows, super::widened(result.dtype))?;
        let chunks = len.ceil_div(&CHUNK.into());
        let fill = b.scalar(b.dtype(rows), identity(combine, result.dtype));
        let pad = Op::Pad { axis: 1, before: 0.into(), after: &chunks * CHUNK - len, mode: PadMode::Constant };
        let rows = b.add(pad, &[rows, fill])?;
        let rows = b.reshape(rows, &[result.elements(), chunks, CHUNK.into()])?;
        let partial = b.add(Op::Reduce { combine, axes: vec![2] }, &[rows])?;
        let total = b.add(Op::Reduce { combine, axes: vec![1] }, &[partial])?;
        let total = b.reshape(total, &result.shape)?;
        Ok(b.cast(total, result.dtype)?)
    }

    pub(super) fn sort(&mut self, op: &Op, x: Value, axis: usize) -> Result<Value> {
        let longest = self.builder.shape(x)[axis].range().1.min(i32::MAX.into());
        let (mut pass, mut previous) = (SortPass { run: 1, ways: 128 }, None);
        loop {
            let positions = self.builder.add(op.clone(), &[x])?;
            self.notes.sort_passes.insert(positions, pass);
            self.extra_operands.extend(previous.map(|previous| (positions, previous)));
            if pass.run * pass.ways >= longest {
                return Ok(positions);
            }
            (pass, previous) = (SortPass { run: pass.run * pass.ways, ways: 16 }, Some(positions));
        }
    }
}

/// The result of combining no values.
pub fn identity(combine: Combine, dtype: DType) -> Scalar {
    match (combine, dtype.int_range()) {
        (Combine::Sum, _) => 0.into(),
        (Combine::Prod, _) => 1.into(),
        (Combine::Min, range) => range.map_or(f64::INFINITY.into(), |(_, greatest)| greatest.into()),
        (Combine::Max, range) => range.map_or(f64::NEG_INFINITY.into(), |(least, _)| least.into()),
    }
}
