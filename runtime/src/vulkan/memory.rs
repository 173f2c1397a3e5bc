//! Choosing and allocating device memory.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use ash::vk::{self, MemoryPropertyFlags as Flags};

use super::{Gpu, Owned};
use crate::error::While;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Only the device touches it.
    Device,
    /// The host fills it once: in place, if the device shares the host's memory and lets this be mapped.
    Weights,
    /// The host writes it and shaders read it, so it is best on the device.
    Inbox,
    /// The host reads or writes it in bulk, so it is best cached.
    Staging,
}

impl Purpose {
    /// Lower is better. `None` if the memory will not do.
    fn cost(self, flags: Flags, unified: bool) -> Option<u32> {
        let ordinary = Flags::DEVICE_LOCAL | Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED;
        let lacks = |flag| u32::from(!flags.contains(flag));
        let (needed, cost) = match self {
            // Memory that is not coherent may be a pair of copies, and snooping the host's cache slows shaders.
            Self::Weights if unified => {
                (Flags::DEVICE_LOCAL, 2 * lacks(Flags::HOST_COHERENT) + 1 - lacks(Flags::HOST_CACHED))
            }
            Self::Device | Self::Weights => (Flags::DEVICE_LOCAL, 1 - lacks(Flags::HOST_VISIBLE)),
            Self::Inbox => (Flags::HOST_VISIBLE, 2 * lacks(Flags::DEVICE_LOCAL) + lacks(Flags::HOST_COHERENT)),
            Self::Staging => (Flags::HOST_VISIBLE, 2 * lacks(Flags::HOST_CACHED) + lacks(Flags::HOST_COHERENT)),
        };
        (ordinary.contains(flags) && flags.contains(needed)).then_some(cost)
    }
}

pub(super) struct Memory {
    pub handle: Owned<vk::DeviceMemory>,
    pub coherent: bool,
    bytes: u64,
}

impl Memory {
    /// Takes the best kind of memory that has room. The device-local memory that the host can map is often small.
    pub fn allocate(gpu: &Arc<Gpu>, needs: vk::MemoryRequirements, purpose: Purpose, addressed: bool) -> Result<Self> {
        let offered = &gpu.physical.memory;
        let usable = (0..).zip(offered.memory_types_as_slice()).filter_map(|(index, kind): (u32, _)| {
            let fits =
                needs.size <= offered.memory_heaps[kind.heap_index as usize].size.min(gpu.physical.max_allocation);
            let allowed = needs.memory_type_bits >> index & 1 == 1;
            let cost = purpose.cost(kind.property_flags, gpu.policy.unified).filter(|_| fits && allowed)?;
            Some((cost, index, kind.property_flags.contains(Flags::HOST_COHERENT)))
        });
        let mut usable: Vec<_> = usable.collect();
        usable.sort_unstable();
        for (_, index, coherent) in usable {
            let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
            let info = if addressed { info.push_next(&mut flags) } else { info };
            // SAFETY: the type exists, the size fits its heap, and addresses are asked for only where enabled.
            match unsafe { gpu.raw.allocate_memory(&info, None) } {
                Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY) => continue,
                allocated => {
                    let handle = gpu.own(allocated.doing("allocating memory")?);
                    gpu.allocated.fetch_add(needs.size, Ordering::Relaxed);
                    return Ok(Self { handle, coherent, bytes: needs.size });
                }
            }
        }
        Err(Error::OutOfMemory(format!("allocating {} bytes, with {} in use", needs.size, gpu.allocated_bytes())))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.handle.gpu.allocated.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
