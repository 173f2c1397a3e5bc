//! Convolution as a matrix product over a view of the input's windows, which is never stored: an implicit GEMM.

use latite_ir::{ConvAxis, Dim, Op, PadMode, Value};

use super::Legalizer;
use crate::coords::with_axis;
use crate::{CopyKind, Result};

/// Tiles load this many neighbours along the inner axis at once.
const WORD_ELEMENTS: i64 = 8;
/// Groups with fewer channels than this on either side would leave a tile mostly empty.
const FEWEST_TILED_CHANNELS: i64 = 4;

impl Legalizer<'_> {
    pub(super) fn conv(&mut self, mut x: Value, weight: Value, axes: &[ConvAxis], groups: usize) -> Result<Value> {
        if let Some(axis) = axes.iter().position(|it| it.spread > 1 && it.stride == 1 && it.dilation == 1) {
            return self.by_phase(x, weight, axes, groups, axis);
        }
        if self.suits_winograd(x, weight, axes, groups) {
            return self.winograd(x, weight, axes);
        }
        let filter = self.builder.shape(weight).to_vec();
        let (spatial, groups) = (axes.len(), Dim::from(groups));
        let (outputs, channels, taps) = (filter[0].floor_div(&groups), &filter[1], &filter[2..]);
        let thin = channels.hint().min(outputs.hint()) < FEWEST_TILED_CHANNELS && !groups.is(1);
        // A picture's few channels cannot fill a load, but a row of its pixels can.
        let channels_last = thin || channels.hint() >= WORD_ELEMENTS || spatial == 0;
        if channels_last {
            x = self.with_channels_last(x)?;
        }
        for (axis, geometry) in axes.iter().enumerate() {
            x = self.spread_and_pad(x, axis + 2, geometry)?;
        }
        for (axis, (geometry, size)) in axes.iter().zip(taps).enumerate() {
            let (step, dilation) = (geometry.stride, geometry.dilation);
            x = self.builder.add(Op::Windows { axis: axis + 2, size: size.clone(), step, dilation }, &[x])?;
        }
        let shape = self.builder.shape(x).to_vec();
        let pixels = [&shape[..1], &shape[2..spatial + 2]].concat();

        // From here x is [N, G, C, pixels.., taps..] and the weight [G, O, C, taps..].
        let x =
            self.builder.reshape(x, &[&[shape[0].clone(), groups.clone(), channels.clone()], &shape[2..]].concat())?;
        let weight = self.builder.reshape(weight, &[&[groups.clone(), outputs.clone()], &filter[1..]].concat())?;
        let x_pixels: Vec<usize> = std::iter::once(0).chain(3..3 + spatial).collect();
        let inner = |first_tap: usize| -> Vec<usize> {
            let taps = first_tap..first_tap + spatial;
            if channels_last { taps.chain([2]).collect() } else { [2].into_iter().chain(taps).collect() }
        };
        let result = if thin {
            let x = self.builder.permute(x, &[x_pixels, inner(3 + spatial), vec![1]].concat())?;
            let x = self.builder.unsqueeze(x, self.builder.rank(x))?;
            let weight = self.builder.permute(weight, &[inner(3), vec![0, 1]].concat())?;
            self.sum_of_products(x, weight, &(spatial + 1..2 * spatial + 2).collect::<Vec<_>>())?
        } else {
            let x = self.builder.permute(x, &[vec![1], x_pixels, inner(3 + spatial)].concat())?;
            let weight = self.builder.permute(weight, &[vec![0, 1], inner(3)].concat())?;
            let rows = self.inner_matrix(x, pixels.iter().product(), spatial + 1)?;
            let columns = self.inner_matrix(weight, outputs, spatial + 1)?;
            let columns = self.builder.transpose(columns, 1, 2)?;
            let product = self.matmul(rows, columns)?;
            self.builder.transpose(product, 0, 1)?
        };
        let result = self.builder.reshape(result, &[&pixels[..], &filter[..1]].concat())?;
        let channels_second: Vec<usize> = [0, spatial + 1].into_iter().chain(1..=spatial).collect();
        Ok(self.builder.permute(result, &channels_second)?)
    }

    /// A transposed convolution with no zeros between its inputs. Each of the `spread` results that follow an input
    /// meets its own subset of the taps, and so becomes an output channel of a plain convolution.
    fn by_phase(&mut self, x: Value, weight: Value, axes: &[ConvAxis], groups: usize, axis: usize) -> Result<Value> {
        let (ConvAxis { spread, before, after, .. }, at) = (&axes[axis], axis + 2);
        let (phases, mut filter) = (Dim::from(*spread), self.builder.shape(weight).to_vec());
        let (given, outputs, taps) =
            (self.builder.shape(x)[at].clone(), filter[0].clone(), filter[at].ceil_div(&phases));
        let len = (&given - 1) * &phases + 2 + before + after - &filter[at];
        let (first, skipped) = ((&phases - 1 - before).floor_div(&phases), (&phases - 1 - before).modulo(&phases));
        let steps = (&len + &skipped).ceil_div(&phases);

        // Phase p has the taps d * spread + spread - 1 - p. Phases lie outside a group's channels, which stay innermost.
        let weight = self.pad_with_zeros(weight, at, 0.into(), &taps * &phases - &filter[at])?;
        let (b, each) = (&mut self.builder, outputs.floor_div(&groups.into()));
        filter[at] = taps.clone();
        let apart = [&[groups.into(), each.clone()], &filter[1..=at], std::slice::from_ref(&phases), &filter[at + 1..]];
        let weight = b.reshape(weight, &apart.concat()).and_then(|weight| b.flip(weight, at + 2))?;
        let weight = b.permute(weight, &moved(filter.len() + 2, at + 2, 1))?;
        let weight = b.reshape(weight, &with_axis(&filter, 0, &outputs * &phases))?;

        let mut plain = axes.to_vec();
        let after = &first + &steps + taps - 1 - given;
        plain[axis] = ConvAxis { stride: 1, dilation: 1, spread: 1, before: -first, after };
        let y = self.conv(x, weight, &plain, groups)?;

        // Channels go last while the phases join their axis, so that the result keeps that order.
        let (b, rank) = (&mut self.builder, filter.len());
        let y = b.permute(y, &moved(rank, 1, rank - 1))?;
        let pixels = b.shape(y)[..rank - 1].to_vec();
        let y = b.reshape(y, &[&pixels[..], &[groups.into(), phases.clone(), each]].concat())?;
        let y = b.permute(y, &moved(rank + 2, rank, at))?;
        let y = b.reshape(y, &[with_axis(&pixels, at - 1, &pixels[at - 1] * phases), vec![outputs]].concat())?;
        let y = if b.shape(y)[at - 1] == len {
            y
        } else {
            b.add(Op::Slice { axis: at - 1, start: skipped, step: 1.into(), len }, &[y])?
        };
        Ok(b.permute(y, &moved(rank, rank - 1, 1))?)
    }

    pub(super) fn with_channels_last(&mut self, x: Value) -> Result<Value> {
        self.settle_orders();
        let shape = self.builder.shape(x);
        let innermost = self.orders[x.index()].iter().rfind(|&&axis| !shape[axis].is(1));
        if innermost.is_none_or(|&axis| axis == 1) || shape[1].is(1) {
            return Ok(x);
        }
        self.stored_copy(x, std::iter::once(0).chain(2..shape.len()).chain([1]).collect(), CopyKind::Layout)
    }

    /// `[G, outer, inner]`, where `inner` joins the last `inner_axes` axes, padded so that loads of it are aligned.
    fn inner_matrix(&mut self, mut x: Value, outer: Dim, inner_axes: usize) -> Result<Value> {
        let last = self.builder.rank(x) - 1;
        if let Some(extent) = self.builder.shape(x)[last].as_usize() {
            let aligned = extent.next_multiple_of(extent.next_power_of_two().min(WORD_ELEMENTS as usize));
            x = self.pad_with_zeros(x, last, 0.into(), (aligned - extent).into())?;
        }
        let shape = self.builder.shape(x);
        let inner: Dim = shape[shape.len() - inner_axes..].iter().product();
        let x = self.builder.reshape(x, &[shape[0].clone(), outer, inner.clone()])?;
        let missing = (-inner).modulo(&WORD_ELEMENTS.into()).as_const().unwrap_or(0);
        self.pad_with_zeros(x, 2, 0.into(), missing.into())
    }

    pub(super) fn spread_and_pad(&mut self, mut x: Value, axis: usize, geometry: &ConvAxis) -> Result<Value> {
        let mut shape = self.builder.shape(x).to_vec();
        let spread = Dim::from(geometry.spread);
        if geometry.spread > 1 {
            x = self.builder.unsqueeze(x, axis + 1)?;
            x = self.pad_with_zeros(x, axis + 1, 0.into(), &spread - 1)?;
            shape[axis] = &shape[axis] * &spread;
            x = self.builder.reshape(x, &shape)?;
        }
        // Spreading left zeros after the last element too, which count as padding.
        let (zero, before, after) = (Dim::default(), &geometry.before, &geometry.after - spread + 1);
        x = self.pad_with_zeros(x, axis, before.maximum(&zero), after.maximum(&zero))?;
        let len = &shape[axis] + before + after;
        if len == self.builder.shape(x)[axis] {
            return Ok(x);
        }
        Ok(self.builder.add(Op::Slice { axis, start: (-before).maximum(&zero), step: 1.into(), len }, &[x])?)
    }

    fn pad_with_zeros(&mut self, x: Value, axis: usize, before: Dim, after: Dim) -> Result<Value> {
        if before.is(0) && after.is(0) {
            return Ok(x);
        }
        let zero = self.builder.scalar(self.builder.dtype(x), 0);
        Ok(self.builder.add(Op::Pad { axis, before, after, mode: PadMode::Constant }, &[x, zero])?)
    }
}

/// The order of `rank` axes in which axis `from` has come to stand at `to`.
fn moved(rank: usize, from: usize, to: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rank).filter(|&axis| axis != from).collect();
    order.insert(to, from);
    order
}
