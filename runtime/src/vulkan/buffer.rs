//! Buffers, each with its own memory. The runtime makes a few large ones and places tensors itself.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ash::vk;
use latite_schema::ALIGNMENT;

use super::memory::Memory;
use super::{Gpu, Owned, Purpose};
use crate::error::While;
use crate::{Error, Result};

/// A byte of a buffer. It does not keep the buffer alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Location {
    /// Unlike a handle, never reused.
    pub buffer: u64,
    pub offset: u64,
    pub(super) raw: vk::Buffer,
    base: u64,
}

impl Location {
    pub fn plus(self, bytes: u64) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    /// Meaningful on a device with `bufferDeviceAddress`.
    pub fn address(self) -> u64 {
        self.base + self.offset
    }
}

/// A number that no other buffer or image has had.
pub(super) fn unique() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub(crate) struct Buffer {
    handle: Owned<vk::Buffer>,
    memory: Memory,
    start: Location,
    bytes: u64,
    mapped: Option<NonNull<u8>>,
}

// SAFETY: the mapping is plain memory that any thread may use, and writing to it takes `&mut self`.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

/// At least one byte more, so that an empty tensor at the very end can be bound.
fn padded(bytes: u64) -> u64 {
    bytes.saturating_add(ALIGNMENT) / ALIGNMENT * ALIGNMENT
}

impl Buffer {
    pub fn new(gpu: &Arc<Gpu>, bytes: u64, purpose: Purpose) -> Result<Self> {
        use vk::BufferUsageFlags as Usage;
        let limit = gpu.physical.max_allocation.min(isize::MAX as u64);
        let size = padded(bytes);
        if size > limit {
            return Err(Error::OutOfMemory(format!("allocating {bytes} bytes at once; the device's limit is {limit}")));
        }
        let mut usage = Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        if purpose == Purpose::Inbox {
            usage |= Usage::UNIFORM_BUFFER | Usage::INDIRECT_BUFFER;
        }
        if gpu.get_address.is_some() {
            usage |= Usage::SHADER_DEVICE_ADDRESS;
        }
        let device = &gpu.raw;
        // SAFETY: the size is positive and within the limit; the memory meets the buffer's needs and is bound once;
        // it is host-visible if it is mapped; and an address is asked for only where addresses are enabled.
        unsafe {
            let info = vk::BufferCreateInfo::default().size(size).usage(usage);
            let handle = gpu.own(device.create_buffer(&info, None).doing("creating a buffer")?);
            let needs = device.get_buffer_memory_requirements(handle.raw);
            let memory = Memory::allocate(gpu, needs, purpose, gpu.get_address.is_some())?;
            device.bind_buffer_memory(handle.raw, memory.handle.raw, 0).doing("binding memory")?;
            let mut mapped = None;
            let in_place = purpose == Purpose::Weights && gpu.policy.unified && memory.coherent;
            if in_place || matches!(purpose, Purpose::Inbox | Purpose::Staging) {
                let pointer = device.map_memory(memory.handle.raw, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty());
                mapped = NonNull::new(pointer.doing("mapping memory")?.cast());
            }
            let which = vk::BufferDeviceAddressInfo::default().buffer(handle.raw);
            let base = gpu.get_address.map_or(0, |get_address| get_address(device.handle(), &which));
            let start = Location { buffer: unique(), offset: 0, raw: handle.raw, base };
            Ok(Self { handle, memory, start, bytes, mapped })
        }
    }

    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.handle.gpu
    }

    pub fn capacity(&self) -> u64 {
        self.bytes
    }

    /// All of it, with what follows its capacity.
    pub fn padded_bytes(&self) -> u64 {
        padded(self.bytes)
    }

    pub fn at(&self, offset: u64) -> Location {
        self.start.plus(offset)
    }

    /// Whether the host can read and write it.
    pub fn is_mapped(&self) -> bool {
        self.mapped.is_some()
    }

    pub(super) fn pointer(&self, offset: u64, length: usize) -> *mut u8 {
        assert!(offset + length as u64 <= self.padded_bytes(), "a range passes the end of its buffer");
        self.mapped.expect("only host-visible buffers are read and written").as_ptr().wrapping_add(offset as usize)
    }

    pub fn read(&self, offset: u64, length: usize) -> &[u8] {
        // SAFETY: the range is mapped, and the device writes it only while its owner is waiting for a fence.
        unsafe { std::slice::from_raw_parts(self.pointer(offset, length), length) }
    }

    /// Reading the result may be very slow.
    pub fn write(&mut self, offset: u64, length: usize) -> &mut [u8] {
        // SAFETY: as in `read`, and `&mut self` excludes other views.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(offset, length), length) }
    }

    /// The whole allocation, which needs no rounding to `nonCoherentAtomSize`; `None` if it is coherent.
    fn incoherent(&self) -> Option<[vk::MappedMemoryRange<'static>; 1]> {
        let range = || [vk::MappedMemoryRange::default().memory(self.memory.handle.raw).size(vk::WHOLE_SIZE)];
        (!self.memory.coherent).then(range)
    }

    /// Lets the device see what the host wrote.
    pub fn flush(&self) -> Result<()> {
        let Some(range) = self.incoherent() else { return Ok(()) };
        // SAFETY: the whole allocation is mapped.
        unsafe { self.gpu().raw.flush_mapped_memory_ranges(&range) }.doing("flushing memory")
    }

    /// Lets the host see what the device wrote.
    pub fn invalidate(&mut self) -> Result<()> {
        let Some(range) = self.incoherent() else { return Ok(()) };
        // SAFETY: the whole allocation is mapped, and `&mut self` excludes views of it.
        unsafe { self.gpu().raw.invalidate_mapped_memory_ranges(&range) }.doing("invalidating memory")
    }
}
