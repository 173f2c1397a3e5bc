//! A part of a file, mapped for reading.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::Arc;

use memmap2::{Mmap, MmapOptions};

#[derive(Clone)]
pub(crate) struct Mapping(Arc<Mmap>);

impl Mapping {
    pub fn new(file: &File, offset: u64, length: u64) -> io::Result<Self> {
        let available = file.metadata()?.len();
        // Touching a mapped page past the end of the file would kill the process.
        if offset.checked_add(length).is_none_or(|end| end > available) {
            return Err(io::Error::other(format!(
                "{length} bytes at offset {offset} pass the end of a file of {available}"
            )));
        }
        let length = usize::try_from(length).map_err(|_| io::Error::other("it does not fit the address space"))?;
        // SAFETY: the range lies inside the file, and `ProgramFile::open` tells callers not to change the file.
        Ok(Self(unsafe { MmapOptions::new().offset(offset).len(length).map(file)? }.into()))
    }

    /// Stops its pages from counting against this process. It is only advice, so a failure is no error.
    pub fn release(&self) {
        #[cfg(unix)]
        // SAFETY: the mapping is shared and never written, so each page comes back from the file as it was.
        drop(unsafe { self.0.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) });
        #[cfg(windows)]
        // SAFETY: the range is mapped. Unlocking pages that are not locked only takes them out of the working set.
        unsafe {
            #[link(name = "kernel32")]
            unsafe extern "system" {
                fn VirtualUnlock(start: *const u8, bytes: usize) -> i32;
            }
            VirtualUnlock(self.0.as_ptr(), self.0.len());
        }
    }
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
