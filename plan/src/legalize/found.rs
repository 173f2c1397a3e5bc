//! Results whose size comes from data. The device counts, the host reads that one number, and the device fills them in.

use std::sync::Arc;

use latite_ir::{Binary, Bounds, Combine, DType, Dim, Foreign, Op, Symbol, Type, Value};

use super::Legalizer;
use crate::{CopyKind, Readback, Result};

/// No model can have an op of this name.
const SURVIVORS: &str = "\0survivors";

/// Whether this is the plan's own op for greedy suppression. It takes f32 `boxes[R, N, 4]` in order of falling score,
/// whether each may be kept `[R, N]`, how many of a row may be as an i32, and the overlap above which a box is dropped.
/// It gives an i32 `[R, N]` that is 1 for those that are kept.
pub fn finds_survivors(op: &Op) -> bool {
    op.custom().is_some_and(|foreign| foreign.name == SURVIVORS)
}

impl Legalizer<'_> {
    /// Has the host read `x` after the present stage. If it is a count, it is one of `among` elements.
    pub(super) fn read_back(&mut self, x: Value, symbol: &Symbol, among: Option<&Dim>) -> Result<()> {
        let mut readback = Readback::new(self.dense_copy(x, CopyKind::Dense)?, symbol);
        among.inspect(|elements| readback.most = elements.minimum(&readback.most));
        self.schedule.stages[self.place.0].readbacks.push(readback);
        Ok(())
    }

    pub(super) fn nonzero(&mut self, source: Value, x: Value, count: &Symbol) -> Result<Value> {
        let shape = self.builder.shape(x).to_vec();
        let places = self.places(source, x, count)?;
        self.coordinates(places, &shape)
    }

    /// The row-major positions of the elements of `x` that are not zero. This moves on to the next stage.
    fn places(&mut self, source: Value, x: Value, count: &Symbol) -> Result<Value> {
        let (b, len) = (&mut self.builder, Dim::from(count));
        let all = [b.ty(x).elements()];
        let chosen = b.reshape(x, &all).and_then(|flat| b.cast(flat, DType::Bool))?;
        let ones = b.cast(chosen, DType::I32)?;
        let total = b.add(Op::Reduce { combine: Combine::Sum, axes: vec![0] }, &[ones])?;
        let so_far = b.add(Op::Scan { combine: Combine::Sum, axis: 0 }, &[ones])?;
        self.read_back(total, count, Some(&all[0]))?;

        self.move_to(self.schedule.next_stage(source), self.place.1.clone());
        let b = &mut self.builder;
        let (rank, nowhere) = (b.binary_scalar(Binary::Sub, so_far, 1)?, b.scalar(DType::I32, i32::MAX));
        let (slots, positions) = (b.select(chosen, rank, nowhere)?, b.add(Op::Iota(all[0].clone()), &[])?);
        let (positions, blank) = (b.cast(positions, DType::I32)?, b.full(DType::I32, &[len], 0)?);
        let blank = self.dense_copy(blank, CopyKind::Dense)?;
        Ok(self
            .builder
            .add(Op::Scatter { axis: 0, bounds: Bounds::Ignore, combine: None }, &[blank, positions, slots])?)
    }

    /// An i64 row for each of `places` in a tensor of this shape.
    fn coordinates(&mut self, places: Value, shape: &[Dim]) -> Result<Value> {
        let b = &mut self.builder;
        if shape.is_empty() {
            return Ok(b.full(DType::I64, &[b.extent(places, 0)?, 0.into()], 0)?);
        }
        let mut row = |sizes: Vec<Dim>| {
            let sizes = b.add(Op::Sizes(sizes.iter().map(|size| size.maximum(&1.into())).collect()), &[])?;
            b.cast(sizes, DType::I32)
        };
        let strides = row((1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect())?;
        let extents = row(shape.to_vec())?;
        let steps = b.unsqueeze(places, 1).and_then(|column| b.binary(Binary::Div, column, strides))?;
        Ok(b.binary(Binary::Rem, steps, extents).and_then(|at| b.cast(at, DType::I64))?)
    }

    pub(super) fn suppress(&mut self, source: Value, operands: &[Value], count: &Symbol) -> Result<Value> {
        let &[boxes, scores, most, overlap, least] = operands else { unreachable!("the graph verifies") };
        let b = &mut self.builder;
        let shape = b.shape(scores).to_vec();
        let (rows, len) = (&shape[0] * &shape[1], shape[2].clone());
        let [boxes, scores, overlap, least] = [boxes, scores, overlap, least].map(|x| b.cast(x, DType::F32));
        let scores = scores?;
        let order = b.add(Op::ArgSort { descending: true, axis: 2 }, &[scores])?;
        let [image, class] = [0, 1].map(|axis| {
            let along = Vec::from_iter((0..3).map(|at| if at == axis { shape[axis].clone() } else { 1.into() }));
            b.add(Op::Iota(shape[axis].clone()), &[]).and_then(|positions| b.reshape(positions, &along))
        });
        let (image, gather) = (image?, Op::Gather { axis: 0, bounds: Bounds::Ignore });
        let (boxes, scores) =
            (b.add(gather.clone(), &[boxes?, image, order])?, b.add(gather.clone(), &[scores, image, class?, order])?);
        let boxes = b.reshape(boxes, &[rows.clone(), len.clone(), 4.into()])?;
        let least = least?;
        let (above, is_open) =
            (b.binary(Binary::Gt, scores, least)?, b.binary_scalar(Binary::Eq, least, f64::NEG_INFINITY)?);
        let eligible =
            b.binary(Binary::LogicalOr, above, is_open).and_then(|it| b.reshape(it, &[rows.clone(), len.clone()]))?;
        let most = b.cast(most, DType::I64).and_then(|most| b.binary_scalar(Binary::Min, most, i32::MAX))?;
        let most = b.binary_scalar(Binary::Max, most, 0).and_then(|most| b.cast(most, DType::I32))?;
        let ty = Type::new(DType::I32, [rows, len]);
        let survivors = Foreign { name: SURVIVORS.into(), result: 0, attributes: Vec::new(), ty };
        let kept = b.add(Op::Foreign(Arc::new(survivors)), &[boxes, eligible, most, overlap?])?;

        let places = self.places(source, kept, count)?;
        let (ranked, b) = (self.coordinates(places, &shape)?, &mut self.builder);
        let order = b.reshape(order, &[shape.iter().product()])?;
        let chosen = b.add(gather, &[order, places]).and_then(|chosen| b.unsqueeze(chosen, 1))?;
        Ok(b.narrow(ranked, 1, 0, 2).and_then(|row| b.concat(&[row, chosen], 1))?)
    }
}
