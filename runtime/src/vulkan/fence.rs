//! Submitting work and waiting for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ash::vk;

use super::{Commands, Gpu, Owned};
use crate::error::While;
use crate::{Error, Result, lock};

/// Follows one piece of work at a time. Dropping it waits for that work.
pub(crate) struct Fence {
    handle: Owned<vk::Fence>,
    pending: bool,
}

impl Fence {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        // SAFETY: the default is a valid description.
        let raw = unsafe { gpu.raw.create_fence(&vk::FenceCreateInfo::default(), None) }.doing("creating a fence")?;
        Ok(Self { handle: gpu.own(raw), pending: false })
    }

    /// Submits each of `parts`, which must not be empty, on its own, with `before` in the first submission and `after`
    /// in the last. The previous work must have been waited for.
    pub fn submit(&mut self, before: Option<&Commands>, parts: &[Commands], after: Option<&Commands>) -> Result<()> {
        assert!(!self.pending, "a fence follows one piece of work at a time");
        let gpu = &self.handle.gpu;
        // SAFETY: no submission holds the fence.
        unsafe { gpu.raw.reset_fences(&[self.handle.raw]) }.doing("resetting a fence")?;
        for (index, part) in parts.iter().enumerate() {
            let last = index + 1 == parts.len();
            let (mut buffers, mut count) = ([vk::CommandBuffer::null(); 3], 0);
            for commands in [before.filter(|_| index == 0), Some(part), after.filter(|_| last)].into_iter().flatten() {
                buffers[count] = commands.raw;
                count += 1;
            }
            let info = [vk::SubmitInfo::default().command_buffers(&buffers[..count])];
            // A fence also covers all that was submitted before it.
            let fence = if last { self.handle.raw } else { vk::Fence::null() };
            let queue = lock(&gpu.queue);
            // SAFETY: the lock gives this thread the queue, and the buffers are recorded and not pending.
            let submitted = unsafe { gpu.raw.queue_submit(*queue, &info, fence) };
            if submitted.is_err() && index > 0 {
                // SAFETY: the lock is still held. No fence follows the earlier parts, so they must finish here.
                let _ = unsafe { gpu.raw.queue_wait_idle(*queue) };
            }
            submitted.doing("submitting work")?;
        }
        self.pending = true;
        Ok(())
    }

    /// Returns at once if nothing is pending.
    pub fn wait(&mut self, timeout: Option<Duration>) -> Result<()> {
        if !self.pending {
            return Ok(());
        }
        let (gpu, fence) = (&self.handle.gpu, self.handle.raw);
        let (start, patience) = (Instant::now(), timeout.unwrap_or(Duration::MAX));
        let mut signalled = Ok(false);
        while signalled == Ok(false) && start.elapsed() < gpu.policy.spin.min(patience) {
            // SAFETY: the fence is alive.
            signalled = unsafe { gpu.raw.get_fence_status(fence) };
            std::hint::spin_loop();
        }
        if signalled == Ok(false) {
            let left = patience.saturating_sub(start.elapsed()).as_nanos().try_into().unwrap_or(u64::MAX);
            // SAFETY: the fence is alive.
            signalled = unsafe { gpu.raw.wait_for_fences(&[fence], true, left) }.map(|()| true);
        }
        // Work on a lost device counts as finished.
        self.pending = !matches!(signalled, Ok(_) | Err(vk::Result::ERROR_DEVICE_LOST));
        match signalled {
            Err(vk::Result::TIMEOUT) => Err(Error::Timeout(patience)),
            other => other.map(drop).doing("waiting for the device"),
        }
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        if self.wait(None).is_err() && self.pending {
            let gpu = &self.handle.gpu;
            // SAFETY: the lock gives this thread the queue.
            let _ = unsafe { gpu.raw.queue_wait_idle(*lock(&gpu.queue)) };
        }
    }
}
