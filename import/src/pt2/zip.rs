//! Reads the members of a zip archive, without copying those that are stored uncompressed.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{Cursor, Read};
use std::rc::Rc;

use bytes::Bytes;
use zip::read::{ArchiveOffset, Config};
use zip::{CompressionMethod, ZipArchive};

use crate::{Error, Result};

/// Compressed members may together expand to this many times the file's size, plus [`EXPANSION_ALLOWANCE`].
const MAX_EXPANSION: usize = 16;
const EXPANSION_ALLOWANCE: usize = 256 << 20;

pub struct Zip {
    bytes: Bytes,
    archive: ZipArchive<Cursor<Bytes>>,
    /// Each member's number, by its path below the archive's root folder if it has one.
    members: HashMap<String, usize>,
    /// Shared by all that read a member, so that tied weights stay one allocation.
    read: HashMap<usize, Bytes>,
    /// Shared with the archives nested in this one.
    expansion_left: Rc<Cell<usize>>,
}

impl Zip {
    pub fn open(bytes: Bytes) -> Result<Self> {
        let expansion = bytes.len().saturating_mul(MAX_EXPANSION).saturating_add(EXPANSION_ALLOWANCE);
        Self::open_within(bytes, Rc::new(expansion.into()))
    }

    /// Opens a member that is an archive itself.
    pub fn nested(&mut self, path: &str) -> Result<Self> {
        Self::open_within(self.read(path)?, self.expansion_left.clone())
    }

    fn open_within(bytes: Bytes, expansion_left: Rc<Cell<usize>>) -> Result<Self> {
        // A search for the archive's start can stray into the archives that it holds.
        let config = Config { archive_offset: ArchiveOffset::Known(0) };
        let archive = ZipArchive::with_config(config, Cursor::new(bytes.clone())).map_err(damaged)?;
        let name = |index| Some((archive.name_for_index(index)?.ok()?.into_owned(), index));
        let names: Vec<(String, usize)> = (0..archive.len()).filter_map(name).collect();
        let root = names.first().and_then(|(name, _)| Some(&name[..=name.find('/')?]));
        let root = root.filter(|root| names.iter().all(|(name, _)| name.starts_with(root))).map_or(0, str::len);
        let members = names.iter().map(|(name, index)| (name[root..].to_owned(), *index)).collect();
        Ok(Self { bytes, archive, members, read: HashMap::new(), expansion_left })
    }

    pub fn has(&self, path: &str) -> bool {
        self.members.contains_key(path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    pub fn read(&mut self, path: &str) -> Result<Bytes> {
        let index = *self.members.get(path).ok_or_else(|| damaged(format!("`{path}` is missing")))?;
        if !self.read.contains_key(&index) {
            let contents = self.extract(index, path)?;
            self.read.insert(index, contents);
        }
        Ok(self.read[&index].clone())
    }

    fn extract(&mut self, index: usize, path: &str) -> Result<Bytes> {
        let mut member = self.archive.by_index(index).map_err(damaged)?;
        let size = usize::try_from(member.size()).unwrap_or(usize::MAX);
        if member.compression() == CompressionMethod::Stored {
            let start = member.data_start().and_then(|start| usize::try_from(start).ok());
            let range = start.and_then(|start| Some(start..start.checked_add(size)?));
            let range = range.filter(|range| range.end <= self.bytes.len());
            return Ok(self.bytes.slice(range.ok_or_else(|| damaged(format!("`{path}` runs past the end")))?));
        }
        let left = self.expansion_left.get();
        let over = || Error::over_limit(format!("the unpacked size of `{path}`, {size} bytes,"), left);
        self.expansion_left.set(left.checked_sub(size).ok_or_else(over)?);
        let mut contents = Vec::new();
        // One byte more lets the reader reach the end, where it checks the CRC.
        member.by_ref().take(size as u64 + 1).read_to_end(&mut contents).map_err(damaged)?;
        if contents.len() == size {
            Ok(contents.into())
        } else {
            Err(damaged(format!("`{path}` has the wrong length")))
        }
    }
}

fn damaged(problem: impl std::fmt::Display) -> Error {
    Error::malformed(format!("the archive is truncated or damaged ({problem}); download or export the model again"))
}
