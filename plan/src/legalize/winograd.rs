//! A 3x3 convolution by Winograd's F(2x2, 3x3): 16 products for four results, in place of 36.

use latite_ir::{Binary, Builder, ConvAxis, DType, Dim, Op, Value};

use super::Legalizer;
use crate::Result;

/// With fewer channels, the transforms move more bytes than the saved products are worth.
const FEWEST_CHANNELS: i64 = 128;
/// With fewer tiles, the time goes to reading the weights, which grow by 16/9.
const FEWEST_TILES: i64 = 48;
/// The transformed input and the products are four times the size of the input and the result. Past this many bytes, a
/// device may hold those and not these.
const MOST_BYTES: i64 = 256 << 20;

/// How many steps from constants a weight may be, as when a batch norm scales it.
const FOLDED_DEPTH: u32 = 8;

impl Legalizer<'_> {
    /// Only for f32, which has no matrix cores to make products cheap, and digits to spare for the transforms' sums.
    pub(super) fn suits_winograd(&self, x: Value, weight: Value, axes: &[ConvAxis], groups: usize) -> bool {
        let b = &self.builder;
        let ([batch, _, height, width], [outputs, channels, taps @ ..]) = (b.shape(x), b.shape(weight)) else {
            return false;
        };
        let is_plain = |axis: &ConvAxis| [axis.stride, axis.dilation, axis.spread] == [1; 3];
        let is_wide = [outputs, channels].iter().all(|extent| extent.range().0 >= FEWEST_CHANNELS);
        let is_three_by_three = groups == 1 && axes.iter().all(is_plain) && taps.iter().all(|extent| extent.is(3));
        let is_large = (batch * height * width).hint() >= 4 * FEWEST_TILES;
        let is_bounded = (batch * height * width * outputs.maximum(channels)).range().1 <= MOST_BYTES / 16;
        !self.half
            && b.dtype(x) == DType::F32
            && is_three_by_three
            && is_wide
            && is_large
            && is_bounded
            && is_folded(b, weight, FOLDED_DEPTH)
    }

    pub(super) fn winograd(&mut self, x: Value, weight: Value, axes: &[ConvAxis]) -> Result<Value> {
        let (mut x, mut lens) = (self.with_channels_last(x)?, Vec::new());
        for (axis, geometry) in (2..).zip(axes) {
            let len = &self.builder.shape(x)[axis] + &geometry.before + &geometry.after - 2;
            let even = ConvAxis { after: &geometry.after + len.ceil_div(&2.into()) * 2 - &len, ..geometry.clone() };
            x = self.spread_and_pad(x, axis, &even)?;
            x = self.builder.add(Op::Windows { axis, size: 4.into(), step: 2, dilation: 1 }, &[x])?;
            lens.push(len);
        }
        let b = &mut self.builder;
        let (x, weight) = (b.permute(x, &[4, 5, 0, 2, 3, 1])?, b.permute(weight, &[2, 3, 1, 0])?);
        let x = on_both_axes(b, x, |b, [d0, d1, d2, d3]| {
            Ok(vec![b.minus(d0, d2)?, b.plus(d1, d2)?, b.minus(d2, d1)?, b.minus(d1, d3)?])
        })?;
        let weight = on_both_axes(b, weight, |b, [g0, g1, g2]| {
            let ends = b.plus(g0, g2)?;
            let [sum, difference] = [b.plus(ends, g1)?, b.minus(ends, g1)?];
            Ok(vec![g0, b.binary_scalar(Binary::Mul, sum, 0.5)?, b.binary_scalar(Binary::Mul, difference, 0.5)?, g2])
        })?;
        let (mut shape, outputs) = (b.shape(x).to_vec(), b.shape(weight)[3].clone());
        let rows = b.reshape(x, &[4.into(), 4.into(), shape[2..5].iter().product(), shape[5].clone()])?;
        shape[5] = outputs.clone();
        let products = b.add(Op::MatMul, &[rows, weight]).and_then(|products| b.reshape(products, &shape))?;
        let y = on_both_axes(b, products, |b, [m0, m1, m2, m3]| {
            let [sum, difference] = [b.plus(m1, m2)?, b.minus(m1, m2)?];
            Ok(vec![b.plus(m0, sum)?, b.minus(difference, m3)?])
        })?;
        let y = b.permute(y, &[2, 3, 0, 4, 1, 5])?;
        let mut y = b.reshape(y, &[shape[2].clone(), &shape[3] * 2, &shape[4] * 2, outputs])?;
        for (axis, len) in (1..).zip(lens) {
            y = b.add(Op::Slice { axis, start: 0.into(), step: 1.into(), len }, &[y])?;
        }
        // The next convolution wants channels last, which no view of the tiles has.
        let y = b.permute(y, &[0, 3, 1, 2])?;
        self.settle_orders();
        self.orders[y.index()] = vec![0, 2, 3, 1];
        Ok(y)
    }
}

/// Whether a weight's transform is worked out when lowering. Packed weights stay packed, so every run would do it.
fn is_folded(b: &Builder, weight: Value, depth: u32) -> bool {
    let node = b.node(weight);
    let passes = depth > 0 && !node.inputs.is_empty() && (node.op.is_view() || node.op.is_elementwise());
    matches!(node.op, Op::Const(_)) || passes && node.inputs.iter().all(|&input| is_folded(b, input, depth - 1))
}

/// Applies `transform` to the slices along the first axis, and then along the second.
fn on_both_axes<const N: usize>(
    b: &mut Builder,
    x: Value,
    transform: impl Fn(&mut Builder, [Value; N]) -> latite_ir::Result<Vec<Value>>,
) -> latite_ir::Result<Value> {
    (0..2).try_fold(x, |x, axis| {
        let mut slices = [x; N];
        for (at, slice) in slices.iter_mut().enumerate() {
            *slice = b.add(Op::Slice { axis, start: Dim::from(at), step: 1.into(), len: 1.into() }, &[x])?;
        }
        let parts = transform(b, slices)?;
        b.add(Op::Concat { axis }, &parts)
    })
}
