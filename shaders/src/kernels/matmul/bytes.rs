//! Products of 8-bit codes, by integer dot products.

use latite_ir::Dim;
use latite_schema::Feature;

use super::Product;
use super::estimate::Problem;
use super::tiled::{self, TILES, Tile as _};
use crate::emit::{Dispatch, Form, Launch, Shader};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tile {
    sides: [i64; 3],
    /// One thread's sums along M and N.
    each: [i64; 2],
}

/// Sides along M, N and K, and a thread's sums along M and N.
const SHAPES: &[[i64; 5]] = &[
    [128, 128, 32, 8, 8],
    [128, 64, 64, 4, 8],
    [64, 64, 32, 4, 8],
    [64, 64, 64, 4, 4],
    [32, 32, 64, 2, 4],
    [16, 32, 128, 1, 4],
];

/// The tiles that fit, from the quickest. The last shape serves however few registers there are.
pub fn ranked(problem: Problem) -> Vec<Tile> {
    let fits = |tile: &Tile| {
        tile.shared_bytes() <= problem.limits.shared_bytes.into()
            && tile.threads() <= problem.limits.invocations.into()
            && (tile.registers() <= problem.character.registers_per_thread.into() || tile.each[0] == 1)
    };
    let tile = |&[bm, bn, bk, tm, tn]: &[i64; 5]| Tile { sides: [bm, bn, bk], each: [tm, tn] };
    let mut tiles: Vec<Tile> = SHAPES.iter().map(tile).filter(fits).collect();
    tiles.sort_by_key(|tile| tile.cycles(problem));
    tiles
}

impl Tile {
    fn threads(&self) -> i64 {
        self.sides[0] / self.each[0] * (self.sides[1] / self.each[1])
    }

    /// The sums, a block of each row and of one column or else one being packed, and addresses.
    fn registers(&self) -> i64 {
        self.each[0] * self.each[1] + (11 * (self.each[0] + 1)).max(32) + 16
    }

    fn shared_bytes(&self) -> i64 {
        48 * (self.sides[0] + self.sides[1]) * self.sides[2] / 32
    }
}

impl tiled::Tile for Tile {
    const FORM: Form = Form::Scalars;
    const RESULT_LANES: i64 = 4;
    const TAKES_CODES: bool = true;

    fn sides(&self) -> [i64; 3] {
        self.sides
    }

    /// A thread's instructions in one step, for products, shared memory and packing. A core issues 128 a cycle.
    fn cycles(&self, problem: Problem) -> i64 {
        let ([bm, bn, bk], [tm, tn], threads) = (self.sides, self.each, self.threads());
        let own = (20 * tm * tn + 12 * (tm + tn) + 200 * (bm + bn) / threads) * bk / 32;
        let resident = problem.resident(threads, self.registers() + 16, self.shared_bytes());
        problem.cycles(self.sides, resident, [800 + own, 600], [own * threads / 128, bm * bn / 4])
    }

    fn name(&self) -> String {
        let Self { sides: [bm, bn, bk], each: [tm, tn] } = self;
        format!("integer dot {bm}x{bn}x{bk} in {tm}x{tn}")
    }

    fn finish(&self, mut shader: Shader, product: &Product, groups: Dim) -> Dispatch {
        shader.define_ints(&[("TM", self.each[0]), ("TN", self.each[1]), ("SCALED", product.dtype.is_float().into())]);
        shader.finish(Launch {
            templates: &[TILES, include_str!("bytes.glsl")],
            threads: self.threads(),
            groups,
            shared_bytes: self.shared_bytes(),
            features: &[Feature::IntegerDot],
        })
    }
}
