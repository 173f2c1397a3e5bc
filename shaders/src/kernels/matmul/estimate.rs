//! A rough count of the cycles that a tiled product takes, by which tiles are ranked.
//!
//! A small product is bound by latency: it wants many workgroups and few steps. A large one is bound by how often it
//! reads its operands, and wants large tiles. `latite tune` corrects the ranking for a given device.

use latite_devices::Character;
use latite_schema::Limits;

use crate::kernels::ceil_div;

/// A core holds no more workgroups than this, however small they are.
const MOST_RESIDENT: i64 = 16;

/// A product at typical sizes, on a device.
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
    pub character: Character,
    pub limits: Limits,
}

impl Problem {
    pub fn results(self) -> i64 {
        self.batches.saturating_mul(self.m).saturating_mul(self.n)
    }

    /// What it takes to add up so many partial products: a barrier, a trip to memory, and 16 bytes a cycle for each core.
    pub fn merging_cycles(self, spans: i64) -> i64 {
        4500 + 8 * spans * self.results() / (16 * i64::from(self.character.cores))
    }

    fn groups(self, [bm, bn, _]: [i64; 3]) -> i64 {
        self.batches.saturating_mul(ceil_div(self.m, bm)).saturating_mul(ceil_div(self.n, bn))
    }

    /// What it takes the cache that all cores share to give every tile its operands, at 22 halves a cycle for each core.
    /// Windows overlap, and so come mostly from a core's own cache.
    pub fn cache_cycles(self, sides @ [bm, bn, bk]: [i64; 3]) -> f64 {
        let halves = self.groups(sides) as f64 * ceil_div(self.k, bk) as f64 * ((bm + bn) * bk) as f64;
        if self.windowed { 0.0 } else { halves / (22.0 * f64::from(self.character.cores)) }
    }

    /// A core holds `resident` workgroups at once. Each waits, and occupies the core, for so many cycles in each step
    /// and so many at its end.
    pub fn cycles(self, sides: [i64; 3], resident: i64, waits: [i64; 2], works: [i64; 2]) -> i64 {
        let per_core = ceil_div(self.groups(sides), self.character.cores.into());
        let steps = ceil_div(self.k, sides[2]) as f64;
        let total = |turns: i64, [step, end]: [i64; 2]| turns as f64 * (steps * step as f64 + end as f64);
        total(ceil_div(per_core, resident), waits).hypot(total(per_core, works)) as i64
    }

    /// How many workgroups a core holds, if each thread has so many `registers`.
    pub fn resident(self, threads: i64, registers: i64, shared_bytes: i64) -> i64 {
        let core = self.character;
        let by_registers = i64::from(core.registers_per_core) / (threads * registers);
        let by_memory = i64::from(core.shared_bytes_per_core) / shared_bytes;
        by_registers.min(by_memory).min(i64::from(core.threads_per_core) / threads).clamp(1, MOST_RESIDENT)
    }
}
