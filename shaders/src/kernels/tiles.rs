//! Tile sizes for products, ranked by a rough count of the cycles that they take on a large GPU.
//!
//! A small product is bound by latency: it wants many workgroups and few steps. A large one is bound by how often it
//! reads its operands, and wants large tiles. `latite tune` corrects the ranking for a given device.

use latite_schema::Limits;

use super::ceil_div;
use crate::tier::MatrixUnit;

const CORES: i64 = 132;

#[derive(Debug, Clone, Copy)]
pub struct Problem {
    pub batches: i64,
    pub m: i64,
    pub n: i64,
    pub k: i64,
    /// Whether each operand is read along K.
    pub along_k: [bool; 2],
    /// Whether the left operand is a convolution's windows, whose addresses take work to find.
    pub windowed: bool,
}

impl Problem {
    /// A core holds `resident` workgroups at once. Each waits, and occupies the core, for so many cycles in each step
    /// and so many at its end.
    fn cycles(self, [bm, bn, bk]: [i64; 3], resident: i64, waits: [i64; 2], works: [i64; 2]) -> i64 {
        let groups = self.batches.saturating_mul(ceil_div(self.m, bm)).saturating_mul(ceil_div(self.n, bn));
        let (per_core, steps) = (ceil_div(groups, CORES), ceil_div(self.k, bk) as f64);
        let total = |turns: i64, [step, end]: [i64; 2]| turns as f64 * (steps * step as f64 + end as f64);
        total(ceil_div(per_core, resident), waits).hypot(total(per_core, works)) as i64
    }
}

fn resident(threads: i64, registers: i64, shared_bytes: i64) -> i64 {
    (65536 / (threads * registers)).min(200_000 / shared_bytes).min(2048 / threads).clamp(1, 16)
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
    /// Sides along M, N and K, subgroups along each, and buffers. These are chosen among by estimate.
    const USUAL: &[[i64; 7]] = &[
        [16, 16, 128, 1, 1, 8, 2],
        [16, 16, 256, 1, 1, 16, 2],
        [16, 16, 512, 1, 1, 8, 1],
        [16, 32, 128, 1, 1, 8, 2],
        [16, 32, 256, 1, 1, 8, 1],
        [32, 32, 32, 2, 2, 1, 1],
        [32, 32, 128, 2, 2, 1, 1],
        [32, 32, 256, 1, 1, 8, 1],
        [32, 64, 128, 1, 2, 4, 1],
        [64, 32, 64, 2, 1, 2, 1],
        [64, 32, 64, 2, 1, 2, 2],
        [64, 64, 64, 2, 2, 2, 2],
        [64, 128, 64, 2, 4, 1, 1],
        [128, 64, 32, 2, 2, 1, 2],
        [128, 64, 32, 4, 2, 1, 2],
        [128, 128, 32, 2, 2, 1, 2],
        [192, 128, 64, 4, 2, 1, 1],
        [256, 128, 32, 4, 2, 1, 1],
    ];
    /// These win too seldom, or too unpredictably, to be chosen unless they are timed.
    const FOR_TUNING: &[[i64; 7]] = &[
        [16, 16, 64, 1, 1, 4, 1],
        [16, 16, 128, 1, 1, 4, 2],
        [16, 16, 256, 1, 1, 4, 1],
        [32, 32, 64, 2, 2, 1, 2],
        [32, 32, 256, 2, 2, 1, 1],
        [64, 16, 256, 4, 1, 1, 1],
        [64, 32, 128, 2, 1, 2, 1],
        [64, 64, 32, 2, 2, 1, 2],
        [64, 64, 64, 2, 2, 1, 1],
        [64, 64, 128, 2, 2, 1, 1],
        [128, 64, 64, 4, 2, 1, 1],
        [128, 128, 64, 2, 4, 1, 1],
    ];

    pub fn ranked(problem: Problem, unit: MatrixUnit, limits: &Limits) -> Vec<Self> {
        let (subgroup, depth) = (i64::from(unit.subgroup), i64::from(unit.shape.k));
        if unit.is_emulated() {
            let thin = Self { sides: [16, 16, 4 * depth], down: 1, across: 1, slices: 4, buffers: 1 };
            let square = Self { sides: [32, 32, 2 * depth], down: 2, across: 2, slices: 1, buffers: 2 };
            return if problem.m.min(problem.n) <= 16 { vec![thin, square] } else { vec![square, thin] };
        }
        let threads = |tile: &Self| tile.down * tile.across * tile.slices * subgroup;
        let bytes = |tile: &Self| 16 * tile.shared_words(unit, problem.along_k);
        let sorted = |table: &[[i64; 7]]| {
            let tile = |&[bm, bn, bk, down, across, slices, buffers]: &[i64; 7]| Self {
                sides: [bm, bn, bk],
                down,
                across,
                slices,
                buffers,
            };
            let fits =
                |tile: &Self| threads(tile) <= limits.invocations.into() && bytes(tile) <= limits.shared_bytes.into();
            let mut tiles: Vec<Self> = table.iter().map(tile).filter(fits).collect();
            tiles.sort_by_key(|tile| tile.cycles(problem, threads(tile), bytes(tile)));
            tiles
        };
        let (mut tiles, others) = (sorted(Self::USUAL), sorted(Self::FOR_TUNING));
        // Tuning tries only the first few, among which both tables must be.
        let middle = tiles.len() / 2;
        tiles.splice(middle..middle, others);
        tiles
    }

    /// The constants are fitted to timings of the layers of vision, text and speech models on an H100.
    fn cycles(&self, problem: Problem, threads: i64, shared_bytes: i64) -> i64 {
        let Self { sides: [bm, bn, bk], down, across, slices, buffers } = *self;
        let (loaded, sums) = ((bm + bn) * bk, bm * bn * slices);
        let (per_load, per_thousand_loaded) = if problem.windowed { (156, 74) } else { (16, 10) };
        let step_wait = 500 + 24 * (2 - buffers) + per_load * loaded / (8 * threads) + bm * bn * bk / (12 * threads);
        let step_work =
            per_thousand_loaded * loaded / 1000 + bm * bn * bk / 2170 + (bm * across + bn * down) * bk / 385;
        let resident = resident(threads, (sums + loaded / 2) / threads + 48, shared_bytes);
        problem.cycles(
            self.sides,
            resident,
            [step_wait, 410 + 32 * sums / threads],
            [step_work, sums / 11 + bm * bn / 4],
        )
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
            let busy = multiplying.max((bm + bn) * bk / 8) + 40;
            let resident = resident(tile.threads(), tm * tn + 56, 16 * tile.shared_words());
            let loads = (bm + bn) * bk / (4 * tile.threads());
            let step_wait = 500 + loads * if problem.windowed { 156 } else { 32 } + 2 * tm * tn * bk / tile.slices;
            problem.cycles(tile.sides, resident, [step_wait, 400], [busy, bm * bn / 4])
        };
        let mut tiles: Vec<Self> = Self::SHAPES.iter().copied().filter_map(fitting).collect();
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
