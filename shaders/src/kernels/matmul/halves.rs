//! Products of halves on devices without matrix cores.

use latite_ir::Dim;
use latite_schema::Feature;

use super::Product;
use super::estimate::Problem;
use super::tiled::{self, TILES, Tile as _, WORDS};
use crate::emit::{Dispatch, Form, Launch, Shader};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tile {
    sides: [i64; 3],
    /// One thread's sums along M and N.
    each: [i64; 2],
    slices: i64,
    buffers: i64,
    half_sums: bool,
}

/// Sides along M, N and K, a thread's sums along M and N, and slices.
const SHAPES: &[[i64; 6]] = &[
    [128, 128, 32, 8, 8, 1],
    [128, 64, 32, 8, 8, 1],
    [128, 64, 32, 4, 8, 1],
    [128, 64, 64, 8, 8, 2],
    [128, 32, 32, 8, 4, 1],
    [64, 64, 32, 4, 8, 1],
    [64, 64, 32, 4, 4, 1],
    [64, 64, 64, 4, 8, 1],
    [64, 64, 64, 4, 8, 2],
    [64, 64, 64, 8, 8, 2],
    [64, 64, 64, 8, 8, 4],
    [64, 32, 32, 4, 4, 1],
    [64, 32, 64, 4, 8, 2],
    [64, 32, 128, 4, 8, 4],
    [64, 16, 16, 4, 4, 1],
    [32, 32, 32, 4, 4, 2],
    [32, 32, 64, 4, 4, 2],
    [32, 32, 64, 4, 8, 4],
    [32, 32, 128, 4, 4, 4],
    [32, 32, 128, 4, 8, 8],
    [16, 32, 128, 4, 4, 8],
    [16, 16, 128, 4, 4, 8],
    [16, 16, 256, 4, 4, 16],
];

/// The tiles that fit, from the quickest. With `half_sums`, they add each step's products in f16.
pub fn ranked(problem: Problem, half_sums: bool) -> Vec<Tile> {
    let fitting = |[bm, bn, bk, tm, tn, slices]: [i64; 6]| {
        let tiles = [2, 1].map(|buffers| Tile { sides: [bm, bn, bk], each: [tm, tn], slices, buffers, half_sums });
        let fits = |tile: &Tile| {
            16 * tile.shared_words() <= problem.limits.shared_bytes.into()
                && tile.threads() <= problem.limits.invocations.into()
                && (tile.registers() <= problem.character.registers_per_thread.into() || tile.is_smallest())
        };
        tiles.into_iter().find(fits)
    };
    let mut tiles: Vec<Tile> = SHAPES.iter().copied().filter_map(fitting).collect();
    tiles.sort_by_key(|tile| tile.cycles(problem));
    tiles
}

impl Tile {
    /// Such a tile serves however few registers there are.
    fn is_smallest(&self) -> bool {
        self.each == [4, 4] && self.sides[2] <= 32
    }

    fn threads(&self) -> i64 {
        self.sides[0] / self.each[0] * (self.sides[1] / self.each[1]) * self.slices
    }

    /// The sums, the left operand's words, the next step's words, and addresses.
    fn registers(&self) -> i64 {
        let ([bm, bn, bk], [tm, tn]) = (self.sides, self.each);
        tm * tn + if self.half_sums { tm * tn + 4 * tm } else { 4 * tm } + (bm + bn) * bk / (2 * self.threads()) + 16
    }

    fn shared_words(&self) -> i64 {
        let [bm, bn, bk] = self.sides;
        (self.buffers * (bm + bn) * (bk / 8 + 1)).max(if self.slices > 1 { self.slices * bm * bn / 16 } else { 0 })
    }
}

impl tiled::Tile for Tile {
    const FORM: Form = Form::HalfWords;
    const RESULT_LANES: i64 = 4;

    fn sides(&self) -> [i64; 3] {
        self.sides
    }

    /// A thread's instructions in one step, for products, unpacking and addresses. A core issues 128 a cycle.
    fn cycles(&self, problem: Problem) -> i64 {
        let ([bm, bn, bk], [tm, tn], threads) = (self.sides, self.each, self.threads());
        let per_word = if self.half_sums { 4 * tm * tn + 4 * (tm + tn) } else { 8 * tm * tn + 12 * (tm + tn) };
        let loads = (bm + bn) * bk / (8 * threads);
        let own = per_word * bk / (8 * self.slices)
            + loads * if problem.windowed { 60 } else { 16 }
            + if self.half_sums { 3 * tm * tn } else { 0 };
        let resident = problem.resident(threads, self.registers() + 32, 16 * self.shared_words());
        problem.cycles(self.sides, resident, [400 + own, 600], [own * threads / 128, bm * bn / 4])
    }

    fn name(&self) -> String {
        let Self { sides: [bm, bn, bk], each: [tm, tn], slices, buffers, half_sums } = self;
        let kind = if *half_sums { "half sums" } else { "halves" };
        format!("{kind} {bm}x{bn}x{bk} in {tm}x{tn} by {slices}, {buffers} buffered")
    }

    fn finish(&self, mut shader: Shader, _: &Product, groups: Dim) -> Dispatch {
        let (Self { each: [tm, tn], slices, buffers, half_sums, .. }, words) = (*self, self.shared_words());
        shader.define_ints(&[("TM", tm), ("TN", tn), ("SLICES", slices), ("HALF_SUMS", half_sums.into())]);
        shader.define_ints(&[("BUFFERS", buffers), ("SHARED_WORDS", words)]);
        // Neighbouring threads read neighbouring lines, and each finishes four neighbouring columns.
        let across = self.sides[1] / tn;
        shader.define(
            "B_COLUMN(line)",
            format!("((line) / {0} * {0} + (line) % {across} * 4 + (line) / {across} % 4)", 4 * across),
        );
        let (templates, features) =
            (&[TILES, WORDS, include_str!("halves.glsl")], if half_sums { &[Feature::Float16][..] } else { &[] });
        shader.finish(Launch { templates, threads: self.threads(), groups, shared_bytes: 16 * words, features })
    }
}
