//! The second moments of a layer's inputs.

use latite_ir::Tensor;

use super::on_every_core;
use crate::Result;
use crate::lane::load_all;
use crate::matmul::{Gemm, Matrix};

/// Only the products within a block of columns are kept, so that time and memory stay linear in a layer's width.
const WIDEST_BLOCK: usize = 1024;
/// Blocks start at multiples of this, and so hold whole groups.
const WIDEST_GROUP: usize = 256;
/// How many rows of a block's sums a thread takes at a time.
const STRIPE: usize = 128;

/// The sums of the products of each two columns, over the rows that were added.
#[derive(Debug)]
pub struct Moments {
    width: usize,
    blocks: Vec<Block>,
}

#[derive(Debug)]
pub struct Block {
    pub start: usize,
    pub len: usize,
    pub samples: usize,
    /// A square matrix, whose lower triangle is filled.
    sums: Vec<f32>,
}

impl Block {
    pub fn sum(&self, a: usize, b: usize) -> f32 {
        self.sums[a.max(b) * self.len + a.min(b)]
    }
}

impl Moments {
    pub fn new(width: usize) -> Self {
        let size = width.div_ceil(width.div_ceil(WIDEST_BLOCK).max(1)).max(1).next_multiple_of(WIDEST_GROUP);
        let block = |start: usize| {
            let len = size.min(width - start);
            Block { start, len, samples: 0, sums: vec![0.0; len * len] }
        };
        Self { width, blocks: (0..width).step_by(size).map(block).collect() }
    }

    /// Adds the rows of a matrix of this width.
    pub fn add(&mut self, rows: &Tensor) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let (values, width, count) = (load_all::<f32>(rows)?, self.width, rows.len() / self.width);
        let mut stripes = Vec::new();
        for Block { start, len, samples, sums } in &mut self.blocks {
            *samples += count;
            let firsts = (0..*len).step_by(STRIPE);
            stripes.extend(sums.chunks_mut(STRIPE * *len).zip(firsts).map(|(sums, first)| (*start, *len, first, sums)));
        }
        on_every_core(stripes.into_iter(), |(start, len, first, sums)| {
            let (height, reach) = (sums.len() / len, len.min(first + STRIPE));
            let (own, others) = (Matrix(&values[start + first..], [1, width]), Matrix(&values[start..], [width, 1]));
            let mut products = vec![0.0; height * reach];
            f32::gemm([height, count, reach], own, others, &mut products);
            for (sums, products) in sums.chunks_mut(len).zip(products.chunks(reach)) {
                sums.iter_mut().zip(products).for_each(|(sum, product)| *sum += product);
            }
        });
        Ok(())
    }

    pub(super) fn suit(&self, width: usize, group: usize) -> bool {
        width == self.width && (WIDEST_GROUP.is_multiple_of(group) || group == width && width < WIDEST_GROUP)
    }

    pub(super) fn blocks(&self) -> &[Block] {
        &self.blocks
    }
}
