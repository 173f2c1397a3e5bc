//! Moves the tensors that are alive, when a size that was found during a run outgrows the placement.

use latite_schema::{ALIGNMENT, Partition};

use super::placement::{Placement, Spot};
use crate::Result;
use crate::vulkan::{Barrier, Buffer, Commands, Location, Purpose, Transfer};

/// Holds the tensors meanwhile, so that the old arena can go before the new one is asked for.
pub(super) struct Stash {
    buffer: Buffer,
    /// A tensor, where it starts in `buffer`, and its bytes.
    contents: Vec<(usize, u64, u64)>,
}

impl Stash {
    /// Takes what `stage` or a later one may read. `used` is how much of each tensor the run has needed.
    pub fn take(
        partition: &Partition,
        stage: u32,
        used: &[u64],
        placement: &Placement,
        arena: &Buffer,
    ) -> Result<Self> {
        let (mut contents, mut end) = (Vec::new(), 0);
        for (tensor, stages) in partition.lifetimes.iter().enumerate() {
            if *stages.start() < stage && stage <= *stages.end() && matches!(placement.spots[tensor], Spot::Arena(_)) {
                let bytes = used[tensor].min(placement.capacities[tensor]);
                contents.push((tensor, end, bytes));
                end += bytes.next_multiple_of(ALIGNMENT);
            }
        }
        let stash = Self { buffer: Buffer::new(arena.gpu(), end, Purpose::Device)?, contents };
        stash.copy(placement, arena, |home, kept| (home, kept))?;
        Ok(stash)
    }

    pub fn put_back(&self, placement: &Placement, arena: &Buffer) -> Result<()> {
        self.copy(placement, arena, |home, kept| (kept, home))
    }

    fn copy(
        &self,
        placement: &Placement,
        arena: &Buffer,
        ends: fn(Location, Location) -> (Location, Location),
    ) -> Result<()> {
        Commands::run_once(arena.gpu(), |commands| {
            for &(tensor, start, bytes) in &self.contents {
                if let Spot::Arena(offset) = placement.spots[tensor] {
                    let (from, to) = ends(arena.at(offset), self.buffer.at(start));
                    commands.transfer(Transfer::Copy { from, to, bytes: bytes.min(placement.capacities[tensor]) });
                }
            }
            commands.barrier(Barrier::AfterUpload);
        })
    }
}
