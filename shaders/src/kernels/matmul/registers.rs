//! Products whose sums are kept in each thread's registers, for devices and types without matrix cores.

use super::estimate::Problem;
use super::{Product, TILES};
use crate::emit::{Form, Launch, Shader, glsl_type};
use crate::kernels::{Context, Variant};

/// Operands, addresses and the next step's loads take about twice the registers that the sums do.
const REGISTERS_PER_SUM: i64 = 3;

pub fn variants(context: &mut Context, product: &Product) -> Vec<Variant> {
    let tunable = context.settings.tunable && !(context.kernel.half && context.has_matrices());
    let chosen = product.by_size(context, tunable, Tile::ranked);
    chosen.into_iter().map(|(tile, when)| tile.variant(context.shader(), product).only(when)).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Tile {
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

    fn ranked(problem: Problem) -> Vec<Self> {
        let (limits, registers) = (problem.limits, i64::from(problem.character.registers_per_thread));
        let fitting = |[bm, bn, bk, tm, tn, slices]: [i64; 6]| {
            let tiles = [2, 1].map(|buffers| Self { sides: [bm, bn, bk], each: [tm, tn], slices, buffers });
            let fits = |tile: &Self| {
                16 * tile.shared_words() <= limits.shared_bytes.into()
                    && tile.threads() <= limits.invocations.into()
                    && REGISTERS_PER_SUM * tm * tn <= registers
            };
            tiles.into_iter().find(fits)
        };
        let cycles = |tile: &Self| {
            let ([bm, bn, bk], [tm, tn]) = (tile.sides, tile.each);
            // A core does 128 multiply-adds a cycle, less what its threads spend on reading shared memory.
            let multiplying = bm * bn * bk * (tm * tn + 2 * (tm + tn).max(12) - 16) / (tm * tn * 128);
            let busy = multiplying.max((bm + bn) * bk / 8) + 40;
            let resident = problem.resident(tile.threads(), tm * tn + 56, 16 * tile.shared_words());
            let loads = (bm + bn) * bk / (4 * tile.threads());
            // A trip to memory, the addresses of the loads, and one thread's products.
            let step_wait = 500 + loads * if problem.windowed { 156 } else { 32 } + 2 * tm * tn * bk / tile.slices;
            problem.cycles(tile.sides, resident, [step_wait, 400], [busy, bm * bn / 4])
        };
        let mut tiles: Vec<Self> = Self::SHAPES.iter().copied().filter_map(fitting).collect();
        tiles.sort_by_key(cycles);
        tiles
    }

    fn threads(&self) -> i64 {
        self.sides[0] / self.each[0] * (self.sides[1] / self.each[1]) * self.slices
    }

    fn shared_words(&self) -> i64 {
        let [bm, bn, bk] = self.sides;
        (self.buffers * bk * (bm / 4 + bn / 4 + 2)).max(if self.slices > 1 { self.slices * bm * bn / 4 } else { 0 })
    }

    fn variant(self, mut shader: Shader, product: &Product) -> Variant {
        let Self { sides: [bm, bn, bk], each: [tm, tn], slices, buffers } = self;
        let (groups, words) = (product.tiled(&mut shader, self.sides, Form::Scalars), self.shared_words());
        let vector = match glsl_type(product.dtype) {
            "int" => "ivec4",
            "uint" => "uvec4",
            _ => "vec4",
        };
        shader.define("T4", vector);
        shader.define_ints(&[
            ("TM", tm),
            ("TN", tn),
            ("SLICES", slices),
            ("BUFFERS", buffers),
            ("SHARED_WORDS", words),
        ]);
        let (templates, threads) = (&[TILES, include_str!("registers.glsl")], self.threads());
        let dispatch = shader.finish(Launch { templates, threads, groups, shared_bytes: 16 * words, features: &[] });
        Variant::new(format!("tiled {bm}x{bn}x{bk} in {tm}x{tn} by {slices}, {buffers} buffered"), [dispatch])
    }
}
