//! Products whose sums are kept in each thread's registers, for devices and types without matrix cores.

use latite_ir::Dim;

use super::Product;
use super::estimate::Problem;
use super::tiled::{self, TILES, Tile as _, vector_type};
use crate::emit::{Dispatch, Form, Launch, Shader};

/// Operands, addresses and the next step's loads take about twice the registers that the sums do.
const REGISTERS_PER_SUM: i64 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tile {
    sides: [i64; 3],
    /// One thread's sums along M and N.
    each: [i64; 2],
    slices: i64,
    buffers: i64,
}

impl Tile {
    /// Sides along M, N and K, a thread's sums along M and N, and slices.
    const SHAPES: &[[i64; 6]] = &[
        [128, 128, 16, 8, 8, 1],
        [128, 64, 16, 8, 8, 1],
        [64, 64, 16, 8, 8, 1],
        [64, 64, 16, 8, 4, 1],
        [64, 64, 32, 4, 4, 1],
        [64, 32, 32, 4, 4, 2],
        [64, 16, 16, 4, 4, 1],
        [32, 32, 16, 4, 4, 1],
        [32, 32, 32, 4, 4, 2],
        [32, 32, 64, 4, 4, 4],
        [16, 16, 64, 4, 4, 8],
        [16, 16, 128, 4, 4, 16],
    ];

    fn threads(&self) -> i64 {
        self.sides[0] / self.each[0] * (self.sides[1] / self.each[1]) * self.slices
    }

    fn shared_words(&self) -> i64 {
        let [bm, bn, bk] = self.sides;
        (self.buffers * bk * (bm / 4 + bn / 4 + 2)).max(if self.slices > 1 { self.slices * bm * bn / 4 } else { 0 })
    }
}

/// The tiles that fit, from the quickest.
pub fn ranked(problem: Problem) -> Vec<Tile> {
    let (limits, registers) = (problem.limits, i64::from(problem.character.registers_per_thread));
    let fitting = |[bm, bn, bk, tm, tn, slices]: [i64; 6]| {
        let tiles = [2, 1].map(|buffers| Tile { sides: [bm, bn, bk], each: [tm, tn], slices, buffers });
        let fits = |tile: &Tile| {
            16 * tile.shared_words() <= limits.shared_bytes.into()
                && tile.threads() <= limits.invocations.into()
                && REGISTERS_PER_SUM * tm * tn <= registers
        };
        tiles.into_iter().find(fits)
    };
    let mut tiles: Vec<Tile> = Tile::SHAPES.iter().copied().filter_map(fitting).collect();
    tiles.sort_by_key(|tile| tile.cycles(problem));
    tiles
}

impl tiled::Tile for Tile {
    const FORM: Form = Form::Scalars;
    const RESULT_LANES: i64 = 4;

    fn sides(&self) -> [i64; 3] {
        self.sides
    }

    fn cycles(&self, problem: Problem) -> i64 {
        let ([bm, bn, bk], [tm, tn]) = (self.sides, self.each);
        // A core does 128 multiply-adds a cycle, less what its threads spend on reading shared memory.
        let multiplying = bm * bn * bk * (tm * tn + 2 * (tm + tn).max(12) - 16) / (tm * tn * 128);
        let busy = multiplying.max((bm + bn) * bk / 8) + 40;
        let resident = problem.resident(self.threads(), tm * tn + 56, 16 * self.shared_words());
        let loads = (bm + bn) * bk / (4 * self.threads());
        // A trip to memory, the addresses of the loads, and one thread's products.
        let step_wait = 500 + loads * if problem.windowed { 156 } else { 32 } + 2 * tm * tn * bk / self.slices;
        problem.cycles(self.sides, resident, [step_wait, 400], [busy, bm * bn / 4])
    }

    fn name(&self) -> String {
        let Self { sides: [bm, bn, bk], each: [tm, tn], slices, buffers } = self;
        format!("tiled {bm}x{bn}x{bk} in {tm}x{tn} by {slices}, {buffers} buffered")
    }

    fn finish(&self, mut shader: Shader, product: &Product, groups: Dim) -> Dispatch {
        let (Self { each: [tm, tn], slices, buffers, .. }, words) = (*self, self.shared_words());
        shader.define("T4", vector_type(product.dtype));
        shader.define_ints(&[("TM", tm), ("TN", tn), ("SLICES", slices)]);
        shader.define_ints(&[("BUFFERS", buffers), ("SHARED_WORDS", words)]);
        let (templates, threads) = (&[TILES, include_str!("registers.glsl")], self.threads());
        shader.finish(Launch { templates, threads, groups, shared_bytes: 16 * words, features: &[] })
    }
}
