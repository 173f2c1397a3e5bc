//! Running a partition as far as one kernel, to see what a variant of it writes.

use std::sync::Arc;

use latite_ir::{DType, Tensor};

use super::recording::Home;
use super::runner::from_home;
use crate::vulkan::{Barrier, Buffer, Commands, Gpu, Purpose, Transfer};
use crate::{Error, Result};

/// The kernel that a run stops after, and the variant that it takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Probe {
    pub segment: usize,
    pub kernel: usize,
    pub variant: usize,
}

/// Reads a tensor as a vector, and leaves zeros in a buffer, so that a variant that writes nothing is found out.
pub(super) fn take(gpu: &Arc<Gpu>, home: Home, dtype: DType, bytes: u64) -> Result<Tensor> {
    let mut staging = Buffer::new(gpu, bytes, Purpose::Staging)?;
    Commands::run_once(gpu, |commands| {
        commands.transfer(from_home(home, staging.at(0), bytes));
        commands.barrier(Barrier::TransferToHost);
        commands.barrier(Barrier::AfterUpload);
        if let Home::Buffer(range) = home {
            commands.transfer(Transfer::Zero { to: range.start, bytes: bytes.next_multiple_of(4) });
            commands.barrier(Barrier::AfterUpload);
        }
    })?;
    staging.invalidate()?;
    gpu.instance.check()?;
    let count = bytes as usize / dtype.size();
    Tensor::new(dtype, [count], staging.read(0, count * dtype.size()).to_vec()).map_err(Error::malformed)
}
