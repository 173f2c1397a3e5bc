//! Attention, rotary embedding, dequantization and recurrent cells.

use latite_ir::{Cell, DType, Tensor};

use crate::Result;
use crate::elementwise::sigmoid;
use crate::lane::{Lane, build, load_all, load_at, store_all, zeros};
use crate::matmul::{Gemm, Matrix};
use crate::rows::softmax;
use crate::views::expand;
use crate::walk::{broadcast_strides, dense_strides};

/// How many queries have their scores in memory at a time.
const QUERY_BATCH: usize = 128;

/// `scoring` is the scale, and the slope of a soft cap or 0.
pub fn attention(operands: &[&Tensor], scoring: [f64; 2], empty_is_nan: bool, shape: &[usize]) -> Result<Tensor> {
    let in_lane = if operands[0].dtype() == DType::F64 { attention_in::<f64> } else { attention_in::<f32> };
    in_lane(operands, scoring, empty_is_nan, shape)
}

fn attention_in<L: Gemm>(
    operands: &[&Tensor],
    [scale, slope]: [f64; 2],
    empty_is_nan: bool,
    shape: &[usize],
) -> Result<Tensor> {
    let (&[_, heads, queries, width], &[_, groups, keys, depth]) = (shape, operands[1].shape()) else {
        unreachable!("attention has rank 4")
    };
    let (q, k, v) = (load_all::<L>(operands[0])?, load_all::<L>(operands[1])?, load_all::<L>(operands[2])?);
    let unmasked = Tensor::scalar(DType::Bool, true);
    let mask = operands.get(3).copied().unwrap_or(&unmasked);
    let mask_strides: Vec<usize> = broadcast_strides(mask.shape(), 4).iter().map(|&stride| stride as usize).collect();
    let (is_bool, mask) = (mask.dtype() == DType::Bool, load_all::<L>(mask)?);
    let (mut out, mut scores) = (zeros::<L>(shape)?, zeros::<L>(&[QUERY_BATCH.min(queries), keys])?);
    let sinks = operands.get(4).map(|sinks| expand(sinks, &[shape[0], heads, queries, 1])).transpose()?;
    let sinks = sinks.as_ref().map(load_all::<f64>).transpose()?;
    let (mut row, mut weights) = (zeros::<f64>(&[keys + 1])?, zeros::<f64>(&[keys + 1])?);
    for (index, out) in out.chunks_exact_mut(queries * width).enumerate() {
        let (batch, head) = (index / heads, index % heads);
        let group = batch * groups + head / (heads / groups);
        for (first, out) in (0..queries).step_by(QUERY_BATCH).zip(out.chunks_mut(QUERY_BATCH * width)) {
            let count = out.len() / width;
            let q = Matrix(&q[(index * queries + first) * depth..], [depth, 1]);
            L::gemm([count, depth, keys], q, Matrix(&k[group * keys * depth..], [1, depth]), &mut scores);
            let mut empty_rows = Vec::new();
            for query in 0..count {
                let scores = &mut scores[query * keys..][..keys];
                let start = batch * mask_strides[0] + head * mask_strides[1] + (first + query) * mask_strides[2];
                for (key, (out, score)) in row.iter_mut().zip(&*scores).enumerate() {
                    let score = if slope == 0.0 { *score } else { L::from_f64((slope * score.to_f64()).tanh()) };
                    let (score, mask) = (score.times(L::from_f64(scale)), mask[start + key * mask_strides[3]]);
                    // The sum rounds in the lane, where a mask of the least float absorbs the score.
                    *out = match is_bool {
                        true if mask == L::default() => f64::NEG_INFINITY,
                        true => score.to_f64(),
                        false => score.plus(mask).to_f64(),
                    };
                }
                row[keys] = sinks.as_ref().map_or(f64::NEG_INFINITY, |sinks| sinks[index * queries + first + query]);
                if row.iter().all(|&score| score == f64::NEG_INFINITY) {
                    empty_rows.push(query);
                }
                softmax(false, &row, &mut weights);
                scores.iter_mut().zip(&weights).for_each(|(score, &weight)| *score = L::from_f64(weight));
            }
            let v = Matrix(&v[group * keys * width..], [width, 1]);
            L::gemm([count, keys, width], Matrix(&scores, [keys, 1]), v, out);
            for query in empty_rows {
                out[query * width..][..width].fill(L::from_f64(if empty_is_nan { f64::NAN } else { 0.0 }));
            }
        }
    }
    store_all(operands[0].dtype(), shape, out)
}

pub fn rotary(x: &Tensor, cos: &Tensor, sin: &Tensor, interleaved: bool) -> Result<Tensor> {
    let (cos, sin, width) = (expand(cos, x.shape())?, expand(sin, x.shape())?, x.shape()[x.shape().len() - 1]);
    build(x.dtype(), x.shape(), |out| {
        let [mut values, mut cosines, mut sines] = [(); 3].map(|()| vec![0.0f64; width]);
        for (row, out) in out.chunks_exact_mut(width * x.dtype().size()).enumerate() {
            for (tensor, run) in [(x, &mut values), (&cos, &mut cosines), (&sin, &mut sines)] {
                load_at(tensor, row * width, run);
            }
            for pair in 0..width / 2 {
                let (i, j) = if interleaved { (2 * pair, 2 * pair + 1) } else { (pair, pair + width / 2) };
                let (a, b) = (values[i], values[j]);
                (values[i], values[j]) = (a * cosines[i] - b * sines[i], b * cosines[j] + a * sines[j]);
            }
            f64::store(&values, x.dtype(), out);
        }
        Ok(())
    })
}

pub fn dequantize(q: &Tensor, scale: &Tensor, zero: &Tensor, block: &[usize]) -> Result<Tensor> {
    let (dtype, shape) = (scale.dtype(), q.shape());
    let (width, last_block) = (shape.last().copied().unwrap_or(1), block.last().copied().unwrap_or(1));
    let (scales, zeros_of_blocks) = (load_all::<f64>(scale)?, load_all::<f64>(zero)?);
    let strides = [scale, zero].map(|table| dense_strides(table.shape()));
    let steps = strides.each_ref().map(|strides| strides.last().map_or(0, |&stride| stride as usize));
    build(dtype, shape, |out| {
        let mut values = zeros::<f64>(&[width])?;
        for (row, out) in out.chunks_exact_mut(width * dtype.size()).enumerate() {
            let (mut starts, mut rest) = ([0, 0], row);
            for axis in (0..shape.len().saturating_sub(1)).rev() {
                let at = rest % shape[axis] / block[axis];
                starts = [0, 1].map(|table| starts[table] + at * strides[table][axis] as usize);
                rest /= shape[axis];
            }
            load_at(q, row * width, &mut values);
            for (at, values) in values.chunks_mut(last_block).enumerate() {
                let (scale, zero) = (scales[starts[0] + at * steps[0]], zeros_of_blocks[starts[1] + at * steps[1]]);
                values.iter_mut().for_each(|value| *value = (*value - zero) * scale);
            }
            f64::store(&values, dtype, out);
        }
        Ok(())
    })
}

pub fn recurrent(cell: Cell, operands: &[&Tensor], shape: &[usize]) -> Result<Tensor> {
    let &[_, steps, batch, hidden] = shape else { unreachable!("a recurrent result has rank 4") };
    let loaded = operands.iter().map(|x| load_all::<f64>(x)).collect::<Result<Vec<_>>>()?;
    let (x, weight, bias, mut carried) = (&loaded[0], &loaded[1], &loaded[2], loaded[3].to_vec());
    let (gated, units) = (cell.gates() * hidden, batch * hidden);
    let (mut out, mut projected) = (zeros::<f64>(shape)?, zeros::<f64>(&[batch, gated])?);
    for step in 0..steps {
        f64::gemm([batch, hidden, gated], Matrix(&carried, [hidden, 1]), Matrix(weight, [1, hidden]), &mut projected);
        for at in 0..units {
            let (row, unit) = (at / hidden, at % hidden);
            let fed = |gate: usize| x[(step * batch + row) * gated + gate * hidden + unit];
            let fed_back = |gate: usize| projected[row * gated + gate * hidden + unit] + bias[gate * hidden + unit];
            let gate = |gate: usize| fed(gate) + fed_back(gate);
            carried[at] = match cell {
                Cell::Tanh => libm::tanh(gate(0)),
                Cell::Relu => gate(0).combine(latite_ir::Combine::Max, 0.0),
                Cell::Gru => {
                    let (candidate, keep) = (libm::tanh(fed(2) + sigmoid(gate(0)) * fed_back(2)), sigmoid(gate(1)));
                    (1.0 - keep) * candidate + keep * carried[at]
                }
                Cell::Lstm => {
                    let memory = &mut carried[units + at];
                    *memory = sigmoid(gate(1)) * *memory + sigmoid(gate(0)) * libm::tanh(gate(2));
                    sigmoid(gate(3)) * libm::tanh(*memory)
                }
            };
        }
        for (which, carried) in carried.chunks_exact(units).enumerate() {
            out[(which * steps + step) * units..][..units].copy_from_slice(carried);
        }
    }
    store_all(operands[0].dtype(), shape, out)
}
