//! Host memory that a device reads by itself.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use latite_schema::ALIGNMENT;

use super::{Buffer, Gpu, Purpose};
use crate::{Device, Result, lock};

/// Bytes for the caller to fill, which the device fetches with no copy on the host.
///
/// Pass them, or a part that starts at a multiple of 256 bytes, as any other input: a session on the same device knows
/// them by their address. Bools are copied all the same, to make each 0 or 1.
pub struct HostBuffer(Arc<Buffer>);

impl HostBuffer {
    /// Filled with zeros. A device allows only a few thousand allocations, so make few and reuse them.
    pub fn new(device: &Device, bytes: usize) -> Result<Self> {
        let mut buffer = Buffer::new(&device.gpu, bytes as u64, Purpose::Staging)?;
        buffer.write(0, bytes).fill(0);
        let buffer = Arc::new(buffer);
        lock(&device.gpu.host_buffers).insert(buffer.pointer(0, 0).addr(), Arc::downgrade(&buffer));
        Ok(Self(buffer))
    }
}

/// Some bytes of a [`HostBuffer`].
pub(crate) struct Held {
    pub buffer: Arc<Buffer>,
    pub offset: u64,
    pub length: usize,
}

impl Gpu {
    /// Where `bytes` lie in a [`HostBuffer`], if a copy to any tensor can start there.
    pub fn host_buffer_of(&self, bytes: &[u8]) -> Option<Held> {
        let (buffers, address) = (lock(&self.host_buffers), bytes.as_ptr().addr());
        let (start, buffer) = buffers.range(..=address).next_back()?;
        let (buffer, offset) = (buffer.upgrade()?, (address - start) as u64);
        let suits = offset % ALIGNMENT == 0 && offset + bytes.len() as u64 <= buffer.capacity();
        suits.then_some(Held { buffer, offset, length: bytes.len() })
    }
}

impl Deref for HostBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.read(0, self.0.capacity() as usize)
    }
}

impl DerefMut for HostBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        let length = self.len();
        // SAFETY: the range is mapped, the device only reads it, and the buffer's other holders take no view of it.
        unsafe { std::slice::from_raw_parts_mut(self.0.pointer(0, length), length) }
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        lock(&self.0.gpu().host_buffers).remove(&self.as_ptr().addr());
    }
}

impl fmt::Debug for HostBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HostBuffer({} bytes)", self.len())
    }
}
