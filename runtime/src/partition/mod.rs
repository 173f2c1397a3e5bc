//! Running one Vulkan partition: record once, and replay.
//!
//! Each step is redone only when what it depends on changes:
//!
//! | step | depends on |
//! |---|---|
//! | [`Prepared`]: the distinct size expressions, and the variants that the device can run | the device |
//! | evaluation: their values, the variants chosen, the uniform and indirect buffers | the sizes |
//! | placement: offsets in the arena, textures, memory that the host shares | capacities, which only grow |
//! | recording: command buffers and descriptors | the placement, and the variants chosen |

mod hazards;
mod placement;
mod prepared;
mod probe;
mod recording;
mod relay;
mod relocation;
mod runner;

use std::ops::Range;
use std::sync::Arc;

use latite_schema::Partition;
pub(crate) use prepared::{Prepared, Ruling, label};
pub(crate) use probe::Probe;
pub(crate) use runner::{Runner, Source};

use crate::program::Loaded;
use crate::vulkan::Buffer;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Timing {
    #[default]
    Off,
    Whole,
    /// Each kernel runs alone, and is timed.
    Each,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Mode {
    pub timing: Timing,
    /// How many usable variants each kernel passes over. One that has too few takes its first.
    pub rank: usize,
    pub probe: Option<Probe>,
}

/// What is submitted before one wait: a stage of the partition, once or several times over, or stages that relays
/// join.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Leg {
    pub stage: usize,
    pub last: usize,
    pub passes: u64,
}

impl Default for Leg {
    fn default() -> Self {
        Self { stage: 0, last: 0, passes: 1 }
    }
}

impl Leg {
    fn kernels(self, partition: &Partition) -> Range<usize> {
        partition.kernels_of(self.stage).start..partition.kernels_of(self.last).end
    }
}

/// What a partition's runner works with.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub loaded: &'a Loaded,
    pub partition: &'a Partition,
    pub prepared: &'a Prepared,
    pub pools: &'a [Arc<Buffer>],
}
