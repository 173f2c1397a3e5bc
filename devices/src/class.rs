//! The classes of device that a program carries variants for. The fields here are the keys of `classes/*.toml`.

use latite_schema::{Feature, MatrixShape};

const CLASSES: &[Class] = include!(concat!(env!("OUT_DIR"), "/classes.rs"));
/// What a device of which nothing is known is taken for. Its kernels ask the least.
const PLAINEST: &str = "phone";

/// Devices that are alike enough to want the same kernels.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Class {
    /// The stem of its file.
    pub name: &'static str,
    /// Its devices' kinds, as `latite devices` prints them.
    pub kinds: &'static [&'static str],
    /// Vulkan's vendor IDs. Their devices are of this class whatever their kind.
    pub vendors: &'static [u32],
    /// The classes whose variants it takes where it has none of its own.
    pub borrows: &'static [&'static str],
    pub character: Character,
    /// From the most demanding. Each gives the default target's kernels more variants, and so costs lowering time.
    pub offers: &'static [Offer],
}

/// What a device is like, which Vulkan does not tell. It bears on speed, and never on results.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Character {
    /// The units that each hold whole workgroups.
    pub cores: u32,
    /// The usual size of a subgroup.
    pub lanes: u32,
    pub threads_per_core: u32,
    /// The 32-bit registers that a thread can have without spilling, on which some drivers fail.
    pub registers_per_thread: u32,
    pub registers_per_core: u32,
    pub shared_bytes_per_core: u32,
    pub faults: &'static [Fault],
}

/// A weakness of some drivers that kernels must avoid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It spells out each matrix op, and takes many seconds to compile a large tile.
    EmulatesMatrices,
    /// One workgroup may not see what another of the same dispatch wrote, whatever barriers stand between.
    WeakCoherence,
    /// It makes a call of each `precise` op.
    SlowPrecise,
}

/// What many devices of a class offer beyond Vulkan 1.1.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offer {
    /// Besides those that matrix units need.
    pub features: &'static [Feature],
    pub invocations: u32,
    pub shared_bytes: u32,
    /// Whether a shader may ask that conversions to f16 round to nearest even, which saves rounding by hand.
    pub rounds_halves: bool,
    /// Whether a tunable program for the default target has runners-up for it. One for its own device always has.
    pub tunable: bool,
    /// Each gets its own variants.
    pub matrix_units: &'static [MatrixUnit],
}

/// A cooperative-matrix product, and the size of the subgroup that shares it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatrixUnit {
    pub shape: MatrixShape,
    pub subgroup: u32,
    /// What each of its lanes has without spilling.
    pub registers: u32,
}

impl Class {
    /// By name.
    pub fn all() -> &'static [Self] {
        CLASSES
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        CLASSES.iter().find(|class| class.name == name)
    }

    /// The class of a device of this kind from this vendor.
    pub fn of(kind: &str, vendor: u32) -> &'static Self {
        let by_kind = || CLASSES.iter().find(|class| class.kinds.contains(&kind));
        CLASSES.iter().find(|class| class.vendors.contains(&vendor)).or_else(by_kind).unwrap_or_else(Self::plainest)
    }

    /// The class whose character stands for any device.
    pub fn plainest() -> &'static Self {
        Self::named(PLAINEST).expect("the plainest class has a file")
    }
}

impl Character {
    /// How many threads keep the whole device busy: a power of two, and about half of what it holds.
    pub fn busy_threads(&self) -> u32 {
        1 << (self.cores * self.threads_per_core / 2).ilog2()
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }
}
