//! Tile sizes for products, ranked by a rough count of the cycles that they take on a large GPU.
//!
//! A small product is bound by latency: it wants many workgroups and few steps. A large one is bound by how often it
//! reads its operands, and wants large tiles. `latite tune` corrects the ranking for a given device.

use latite_schema::Limits;

use super::ceil_div;
use crate::tier::MatrixUnit;

const CORES: i64 = 132;
/// Cycles from asking for a step's operands to being able to use them.
const LATENCY: i64 = 700;
/// What one core can read from the cache in a cycle.
const BYTES_PER_CYCLE: i64 = 32;

#[derive(Debug, Clone, Copy)]
pub struct Problem {
    pub batches: i64,
    pub m: i64,
    pub n: i64,
    pub k: i64,
}

impl Problem {
    /// `busy` is the cycles for which one step of one workgroup occupies a core, and `resident` how many workgroups a
    /// core holds at once.
    fn cycles(self, [bm, bn, bk]: [i64; 3], busy: i64, resident: i64) -> i64 {
        let groups = self.batches.saturating_mul(ceil_div(self.m, bm)).saturating_mul(ceil_div(self.n, bn));
        let (per_core, steps) = (ceil_div(groups, CORES), ceil_div(self.k, bk));
        let waiting = ceil_div(per_core, resident).saturating_mul((steps + 1) * LATENCY);
        let working = per_core.saturating_mul(steps * busy + bm * bn / 8);
        waiting.max(working).saturating_add(waiting.min(working) / 2)
    }
}

fn resident(threads: i64, registers: i64, shared_bytes: i64) -> i64 {
    (65536 / (threads * registers)).min(200_000 / shared_bytes).clamp(1, 16)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cooperative {
    /// Along M, N and K.
    pub sides: [i64; 3],
    /// Subgroups along M, N and K.
    pub down: i64,
    pub across: i64,
    pub slices: i64,
    pub buffers: i64,
}

impl Cooperative {
    /// Sides along M and N, and subgroups along M, N and K.
    const SHAPES: [[i64; 5]; 19] = [
        [256, 128, 4, 2, 1],
        [128, 256, 2, 4, 1],
        [128, 128, 2, 2, 1],
        [128, 128, 2, 4, 1],
        [128, 64, 2, 2, 1],
        [128, 64, 4, 2, 1],
        [64, 128, 2, 4, 1],
        [64, 64, 2, 2, 1],
        [64, 64, 2, 2, 2],
        [64, 32, 2, 1, 2],
        [64, 32, 2, 1, 4],
        [32, 64, 1, 2, 4],
        [64, 16, 4, 1, 1],
        [32, 32, 2, 2, 1],
        [32, 32, 1, 1, 8],
        [32, 16, 1, 1, 8],
        [16, 32, 1, 1, 8],
        [16, 16, 1, 1, 4],
        [16, 16, 1, 1, 8],
    ];

    pub fn ranked(problem: Problem, unit: MatrixUnit, limits: &Limits) -> Vec<Self> {
        let (subgroup, depth) = (i64::from(unit.subgroup), i64::from(unit.shape.k));
        if unit.is_emulated() {
            let thin = Self { sides: [16, 16, 4 * depth], down: 1, across: 1, slices: 4, buffers: 1 };
            let square = Self { sides: [32, 32, 2 * depth], down: 2, across: 2, slices: 1, buffers: 2 };
            return if problem.m.min(problem.n) <= 16 { vec![thin, square] } else { vec![square, thin] };
        }
        let mut tiles = Vec::new();
        for [bm, bn, down, across, slices] in Self::SHAPES {
            let threads = down * across * slices * subgroup;
            for bk in [16, 32, 64, 128, 256, 512].into_iter().filter(|bk| bk % (depth * slices) == 0) {
                let tile = |buffers| Self { sides: [bm, bn, bk], down, across, slices, buffers };
                let bytes =
                    |tile: &Self| 16 * tile.shared_words(unit, [true; 2]).max(tile.shared_words(unit, [false; 2]));
                let buffers = if bk < problem.k { &[2, 1][..] } else { &[1] };
                let fitting =
                    buffers.iter().map(|&buffers| tile(buffers)).find(|tile| bytes(tile) <= limits.shared_bytes.into());
                let registers = (bm * bn * slices + (bm + bn) * bk / 2) / threads + 48;
                let Some(tile) = fitting.filter(|_| threads <= limits.invocations.into() && registers <= 224) else {
                    continue;
                };
                let shared_traffic = ((bm + bn) + bm * across + bn * down) * bk / 64;
                let busy = ((bm + bn) * bk * 2 / BYTES_PER_CYCLE).max(bm * bn * bk / 2048).max(shared_traffic);
                let busy = busy + if tile.buffers == 2 { 20 } else { 60 };
                tiles.push((problem.cycles(tile.sides, busy, resident(threads, registers, bytes(&tile))), tile));
            }
        }
        tiles.sort_by_key(|(cycles, _)| *cycles);
        tiles.into_iter().map(|(_, tile)| tile).collect()
    }

    /// The operands' tiles, whose memory then serves to pass the sums to the epilogue.
    pub fn shared_words(&self, unit: MatrixUnit, along_k: [bool; 2]) -> i64 {
        let [bm, bn, bk] = self.sides;
        let operand = |side: i64, along_k: bool| side * bk / 8 + if along_k { side } else { bk };
        let strips = self.down * self.across * self.slices * i64::from(unit.shape.m) * (bn / self.across / 4 + 1);
        (self.buffers * (operand(bm, along_k[0]) + operand(bn, along_k[1]))).max(strips)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Registers {
    pub sides: [i64; 3],
    /// One thread's sums along M and N.
    pub each: [i64; 2],
    pub slices: i64,
    pub buffers: i64,
}

impl Registers {
    /// Sides along M, N and K, a thread's sums along M and N, and slices.
    const SHAPES: [[i64; 6]; 13] = [
        [128, 128, 8, 8, 8, 1],
        [128, 128, 16, 8, 8, 1],
        [128, 128, 8, 16, 8, 1],
        [128, 64, 16, 8, 8, 1],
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

    pub fn ranked(problem: Problem, limits: &Limits) -> Vec<Self> {
        let fitting = |[bm, bn, bk, tm, tn, slices]: [i64; 6]| {
            let tiles = [2, 1].map(|buffers| Self { sides: [bm, bn, bk], each: [tm, tn], slices, buffers });
            let fits = |tile: &Self| {
                16 * tile.shared_words() <= limits.shared_bytes.into() && tile.threads() <= limits.invocations.into()
            };
            tiles.into_iter().find(fits)
        };
        let cycles = |tile: &Self| {
            let ([bm, bn, bk], [tm, tn]) = (tile.sides, tile.each);
            let multiplying = bm * bn * bk * (tm * tn + 2 * (tm + tn).max(12) - 16) / (tm * tn * 128);
            let busy = multiplying.max((bm + bn) * bk * 4 / BYTES_PER_CYCLE) + 40;
            problem.cycles(tile.sides, busy, resident(tile.threads(), tm * tn + 56, 16 * tile.shared_words()))
        };
        let mut tiles: Vec<Self> = Self::SHAPES.into_iter().filter_map(fitting).collect();
        tiles.sort_by_key(cycles);
        tiles
    }

    pub fn threads(&self) -> i64 {
        self.sides[0] / self.each[0] * (self.sides[1] / self.each[1]) * self.slices
    }

    pub fn shared_words(&self) -> i64 {
        let [bm, bn, bk] = self.sides;
        (self.buffers * bk * (bm / 4 + bn / 4 + 2)).max(if self.slices > 1 { self.slices * bm * bn / 4 } else { 0 })
    }
}
