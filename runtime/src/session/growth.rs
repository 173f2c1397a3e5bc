//! Pools that grow with use: a session has memory for the first rows of their states, and the others are zeros.

use std::sync::Arc;

use latite_schema::{ALIGNMENT, Segment, Specialization};

use super::{Session, Workspace};
use crate::Result;
use crate::vulkan::{Barrier, Buffer, Commands, Purpose, Transfer};

impl Session {
    /// Makes room for all that a run can touch, before any of its work.
    pub(super) fn grow_for(&mut self, specialization: &Specialization) -> Result<()> {
        for segment in &specialization.segments {
            let Segment::Vulkan(partition) = segment else { continue };
            for (pool, rows) in &partition.reaches {
                // A size that is found only during the run could be any.
                let rows = self.methods[self.method].sizes.symbols.evaluate(rows)?;
                self.grow(*pool, rows.map_or(u64::MAX, |rows| rows.max(1) as u64))?;
            }
        }
        Ok(())
    }

    /// Gives a pool memory for at least `rows`, or for all that it has. The device must be idle.
    pub(super) fn grow(&mut self, index: u32, rows: u64) -> Result<()> {
        let (program, old) = (self.program.file().program(), &self.pools[index as usize]);
        let pool = &program.pools[index as usize];
        if pool.rows == 0 || rows.min(pool.rows) <= pool.rows_in(old.capacity()) {
            return Ok(());
        }
        let rows = rows.min(pool.rows).next_power_of_two().clamp(ALIGNMENT, pool.rows);
        let new = Buffer::new(old.gpu(), pool.bytes / pool.rows * rows, Purpose::Device)?;
        Commands::run_once(old.gpu(), |commands| {
            commands.transfer(Transfer::Zero { to: new.at(0), bytes: new.padded_bytes() });
            commands.barrier(Barrier::AfterUpload);
            for state in program.states.iter().filter(|state| state.pool == index) {
                let [from, to] = [old, &new].map(|buffer| buffer.at(pool.scaled(state.offset, buffer.capacity())));
                commands.transfer(Transfer::Copy { from, to, bytes: state.row_bytes() * pool.rows_in(old.capacity()) });
            }
            commands.barrier(Barrier::AfterUpload);
        })?;
        // Recordings name the old buffer, and placements its offsets.
        self.methods.iter_mut().for_each(|method| method.workspaces.fill_with(Workspace::default));
        Arc::make_mut(&mut self.pools)[index as usize] = new.into();
        self.program.0.gpu.instance.check()
    }
}
