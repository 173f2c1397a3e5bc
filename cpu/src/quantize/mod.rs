//! Rounds a weight to codes, with a scale for each group along a row, and a zero point where that pays.

mod feedback;
mod moments;
mod scale;

use std::sync::Mutex;

use latite_ir::{DType, Tensor};

pub use moments::Moments;

use crate::Result;
use crate::lane::{load_at, store_all, zeros};
use feedback::Feedback;
use scale::{Grid, Step};

/// How many rows a thread takes at a time.
const TILE: usize = 64;

/// The operands of a `Dequantize`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Quantized {
    /// One i8 for each element.
    pub values: Tensor,
    /// One for each group, of the weight's dtype.
    pub scales: Tensor,
    /// One i8 for each group, or one 0 for all.
    pub zeros: Tensor,
    /// With the codes packed, and the scales in f16 if that holds them.
    pub stored_bytes: u64,
    /// The Euclidean norm of the error, over that of the weight.
    pub relative_error: f64,
}

/// Quantizes a matrix to `bits` (2 to 8), unless an element is not finite. The last group of a row may be short.
///
/// With the `moments` of the rows that the matrix multiplies, and a group that divides 256, it is the error of those
/// products that is kept small. The result does not depend on the number of cores.
pub fn quantize(weight: &Tensor, bits: u32, group: usize, moments: Option<&Moments>) -> Result<Option<Quantized>> {
    let (&[rows, width], false) = (weight.shape(), weight.is_empty()) else { return Ok(None) };
    let load_tile = |index: usize| {
        let mut tile = vec![0.0f32; TILE.min(rows - index * TILE) * width];
        load_at(weight, index * TILE * width, &mut tile);
        tile
    };
    let square = |x: f32| f64::from(x) * f64::from(x);
    let tiles = 0..rows.div_ceil(TILE);
    let norms = on_every_core(tiles, |index| load_tile(index).into_iter().map(square).sum::<f64>());
    let norm = norms.iter().sum::<f64>().sqrt();
    if !norm.is_finite() {
        return Ok(None);
    }
    let (mut grid, groups) = (Grid::new(bits, weight.dtype(), norm, weight.len()), width.div_ceil(group));
    if bits < 8 {
        grid = grid.suited_to(load_tile(rows / TILE / 2).chunks(width).flat_map(|row| row.chunks(group)));
    }
    let blocks = moments.filter(|moments| moments.suit(width, group)).map_or(&[][..], Moments::blocks);
    let feedback: Option<Vec<_>> =
        on_every_core(blocks.iter(), |block| Feedback::new(block, group)).into_iter().collect();

    let (mut values, mut steps) = (zeros::<i8>(&[rows, width])?, vec![Step::default(); rows * groups]);
    let tiles = values.chunks_mut(TILE * width).zip(steps.chunks_mut(TILE * groups)).enumerate();
    let errors = on_every_core(tiles, |(index, (codes, steps))| {
        let tile = load_tile(index);
        let in_groups = || tile.chunks(width).flat_map(|row| row.chunks(group));
        match feedback.as_deref() {
            Some(blocks @ [_, ..]) => blocks.iter().for_each(|block| block.round(grid, &tile, width, codes, steps)),
            _ => {
                let codes = codes.chunks_mut(width).flat_map(|row| row.chunks_mut(group));
                for ((weights, codes), step) in in_groups().zip(codes).zip(&mut *steps) {
                    *step = grid.search(weights, std::iter::repeat(1.0));
                    codes.iter_mut().zip(weights).for_each(|(code, &weight)| *code = grid.code(weight, *step) as i8);
                }
            }
        }
        let codes = codes.chunks(width).flat_map(|row| row.chunks(group));
        let error = |((weights, codes), step): ((&[f32], &[i8]), &Step)| {
            weights.iter().zip(codes).map(|(weight, &code)| square(step.weight(code.into()) - weight)).sum::<f64>()
        };
        in_groups().zip(codes).zip(&*steps).map(error).sum::<f64>()
    });
    let table_bytes = steps.len() * (grid.scale_bytes() + usize::from(grid.shifts));
    let shape = if grid.shifts { [rows, groups] } else { [1, 1] };
    let zero_points = steps.iter().take(shape[0] * shape[1]).map(|step| step.zero as i8);
    Ok(Some(Quantized {
        stored_bytes: (weight.len() as u64 * u64::from(bits)).div_ceil(8) + table_bytes as u64,
        zeros: Tensor::from_vec(DType::I8, shape, zero_points.collect::<Vec<_>>())?,
        values: Tensor::from_vec(DType::I8, [rows, width], values)?,
        scales: store_all(weight.dtype(), &[rows, groups], steps.iter().map(|step| step.scale).collect::<Vec<_>>())?,
        relative_error: if norm == 0.0 { 0.0 } else { errors.iter().sum::<f64>().sqrt() / norm },
    }))
}

/// The fewest bits that hold each element of a tensor of i8 or u8.
pub fn code_bits(codes: &Tensor) -> u32 {
    let signed = codes.dtype().is_signed_int();
    // A negative value needs as many bits as its complement does.
    let magnitude = |byte: u8| if signed { (byte ^ ((byte as i8) >> 7) as u8) << 1 } else { byte };
    u8::BITS - codes.bytes().iter().fold(0, |bits, &byte| bits | magnitude(byte)).leading_zeros()
}

/// Maps in order. It keeps no pool of threads, which a process that forks would lose.
fn on_every_core<I, T: Send>(items: I, work: impl Fn(I::Item) -> T + Sync) -> Vec<T>
where
    I: ExactSizeIterator + Send,
{
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(items.len());
    let mut results: Vec<Option<T>> = std::iter::repeat_with(|| None).take(items.len()).collect();
    let pending = Mutex::new(items.zip(&mut results));
    let next = || pending.lock().ok()?.next();
    let worker = || std::iter::from_fn(next).for_each(|(item, result)| *result = Some(work(item)));
    std::thread::scope(|scope| {
        (1..threads).for_each(|_| drop(scope.spawn(worker)));
        worker();
    });
    results.into_iter().flatten().collect()
}
