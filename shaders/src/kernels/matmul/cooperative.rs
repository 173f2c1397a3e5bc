//! Products on matrix cores.

use latite_devices::{Fault, MatrixUnit};
use latite_ir::Dim;
use latite_schema::Feature;

use super::Product;
use super::estimate::Problem;
use super::tiled::{self, TILES, Tile as _, WORDS};
use crate::emit::{Dispatch, Form, Launch, Shader};

pub const MATRICES: &str = include_str!("matrices.glsl");
pub const MATRIX_FEATURES: &[Feature] = &[Feature::CooperativeMatrix, Feature::Float16, Feature::Subgroups];

pub fn define_unit(shader: &mut Shader, unit: MatrixUnit) {
    let sides = [("MM", unit.shape.m), ("MN", unit.shape.n), ("MK", unit.shape.k), ("SUBGROUP", unit.subgroup)];
    shader.define_ints(&sides.map(|(name, side)| (name, side.into())));
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tile {
    unit: MatrixUnit,
    /// Along M, N and K.
    sides: [i64; 3],
    /// Subgroups along M, N and K.
    down: i64,
    across: i64,
    slices: i64,
    buffers: i64,
}

impl Tile {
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
        [32, 64, 128, 2, 2, 2, 1],
        [32, 128, 128, 1, 4, 2, 1],
        [48, 32, 256, 1, 1, 8, 1],
        [64, 32, 64, 2, 1, 2, 1],
        [64, 32, 64, 2, 1, 2, 2],
        [64, 64, 64, 2, 2, 2, 2],
        [64, 96, 128, 2, 3, 2, 1],
        [64, 128, 64, 2, 4, 1, 1],
        [128, 64, 32, 2, 2, 1, 2],
        [128, 64, 32, 4, 2, 1, 2],
        [128, 96, 64, 4, 3, 1, 1],
        [128, 128, 32, 2, 2, 1, 2],
        [128, 128, 64, 4, 4, 1, 1],
        [192, 128, 64, 4, 2, 1, 1],
        [256, 128, 32, 4, 2, 1, 1],
        // For matrices of eight rows.
        [32, 32, 32, 4, 2, 1, 1],
        [32, 32, 32, 4, 4, 1, 1],
        [64, 64, 32, 8, 4, 1, 1],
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

    /// For a driver that takes many seconds to compile the others.
    const SMALL: &[[i64; 7]] = &[[16, 16, 32, 1, 1, 4, 1], [16, 16, 64, 1, 1, 4, 1], [32, 32, 16, 2, 2, 1, 2]];

    fn threads(&self) -> i64 {
        self.down * self.across * self.slices * i64::from(self.unit.subgroup)
    }

    /// The sums, the next step's words, and operands and addresses.
    fn registers(&self) -> i64 {
        let [bm, bn, bk] = self.sides;
        (bm * bn * self.slices + (bm + bn) * bk / 2) / self.threads() + 48
    }

    /// The operands' tiles, whose memory then serves to pass the sums to the epilogue.
    fn shared_words(&self, along_k: [bool; 2]) -> i64 {
        let [bm, bn, bk] = self.sides;
        let operand = |side: i64, along_k: bool| side * bk / 8 + if along_k { side } else { bk };
        let strips = self.down * self.across * self.slices * i64::from(self.unit.shape.m) * (bn / self.across / 4 + 1);
        (self.buffers * (operand(bm, along_k[0]) + operand(bn, along_k[1]))).max(strips)
    }
}

/// The tiles that fit, from the quickest.
pub fn ranked(problem: Problem, unit: MatrixUnit) -> Vec<Tile> {
    let sorted = |table: &[[i64; 7]]| {
        let tile = |&[bm, bn, bk, down, across, slices, buffers]: &[i64; 7]| Tile {
            unit,
            sides: [bm, bn, bk],
            down,
            across,
            slices,
            buffers,
        };
        let fits = |tile: &Tile| {
            tile.threads() <= problem.limits.invocations.into()
                && 16 * tile.shared_words(problem.along_k) <= problem.limits.shared_bytes.into()
                && tile.registers() <= unit.registers.into()
                && tile.sides[0] % (tile.down * i64::from(unit.shape.m)) == 0
                && tile.sides[1] % (tile.across * i64::from(unit.shape.n)) == 0
                && tile.sides[2] % (tile.slices * i64::from(unit.shape.k)) == 0
        };
        let mut tiles: Vec<Tile> = table.iter().map(tile).filter(fits).collect();
        tiles.sort_by_key(|tile| tile.cycles(problem));
        tiles
    };
    let (mut tiles, others) = (sorted(Tile::USUAL), sorted(Tile::FOR_TUNING));
    // Tuning tries only the first few, among which both tables must be.
    let middle = (tiles.len() / 2).min(tiled::RUNNERS_UP[0] * 2 / 3);
    tiles.splice(middle..middle, others);
    if problem.character.has(Fault::EmulatesMatrices) {
        let mut small = sorted(Tile::SMALL);
        small.sort_by_key(|tile| (tile.sides[0].abs_diff(problem.m.min(problem.n).clamp(16, 32)), tile.sides[2]));
        tiles.retain(|tile| !small.contains(tile));
        tiles.splice(0..0, small);
    }
    tiles
}

impl tiled::Tile for Tile {
    const FORM: Form = Form::HalfWords;
    const RESULT_LANES: i64 = 8;

    fn sides(&self) -> [i64; 3] {
        self.sides
    }

    /// The constants were fitted to timings of the layers of vision, text and speech models on a large GPU.
    fn cycles(&self, problem: Problem) -> i64 {
        let (Self { sides: [bm, bn, bk], down, across, slices, buffers, .. }, threads) = (*self, self.threads());
        let (loaded, sums) = ((bm + bn) * bk, bm * bn * slices);
        // Cycles that a thread waits for a load's address, and that a core spends on loading a thousand elements.
        let (per_load, per_thousand_loaded) = if problem.windowed { (156, 74) } else { (16, 10) };
        // A trip to memory, a second barrier, the addresses, and one thread's share of the products.
        let step_wait = 500 + 24 * (2 - buffers) + per_load * loaded / (8 * threads) + bm * bn * bk / (12 * threads);
        // A core does 2,170 multiply-adds a cycle, and reads 385 halves of shared memory.
        let step_work =
            per_thousand_loaded * loaded / 1000 + bm * bn * bk / 2170 + (bm * across + bn * down) * bk / 385;
        // The sums pass through shared memory, and then through the epilogue.
        let (end_wait, end_work) = (410 + 32 * sums / threads, sums / 11 + bm * bn / 4);
        let shared_bytes = 16 * self.shared_words(problem.along_k);
        let resident = problem.resident(threads, self.registers(), shared_bytes);
        let by_cores = problem.cycles(self.sides, resident, [step_wait, end_wait], [step_work, end_work]);
        (by_cores as f64).hypot(problem.cache_cycles(self.sides)) as i64
    }

    fn name(&self) -> String {
        let Self { sides: [bm, bn, bk], down, across, slices, buffers, .. } = self;
        format!("coopmat {bm}x{bn}x{bk} by {down}x{across}x{slices}, {buffers} buffered")
    }

    fn finish(&self, mut shader: Shader, product: &Product, groups: Dim) -> Dispatch {
        let words = self.shared_words(product.operands.each_ref().map(|operand| operand.along_k));
        define_unit(&mut shader, self.unit);
        shader.define_ints(&[("DOWN", self.down), ("ACROSS", self.across), ("SLICES", self.slices)]);
        shader.define_ints(&[("BUFFERS", self.buffers), ("SHARED_WORDS", words)]);
        shader.define("B_COLUMN(line)", "(line)");
        shader.finish(Launch {
            templates: &[TILES, WORDS, MATRICES, include_str!("cooperative.glsl")],
            threads: self.threads(),
            groups,
            shared_bytes: 16 * words,
            features: MATRIX_FEATURES,
        })
    }
}
