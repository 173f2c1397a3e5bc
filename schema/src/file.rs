//! The file around the flatbuffer: a header, the body, and the blobs.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use xxhash_rust::xxh3::Xxh3Default;

use crate::error::{Result, require};
use crate::mapping::Mapping;
use crate::{ALIGNMENT, Error, Program, decode, encode};

/// The format that this crate writes. It reads every one up to this.
pub const FORMAT_VERSION: u32 = 2;
/// The most bytes that a program's flatbuffer may have. Blobs do not count.
pub const MAX_BODY_BYTES: u64 = 1 << 30;

const IDENTIFIER: &[u8; 4] = b"LTP\0";
const VERSION: Range<usize> = 4..8;
const BODY_LENGTH: Range<usize> = 8..16;
const FILE_LENGTH: Range<usize> = 16..24;
const CHECKSUM: Range<usize> = 24..32;
const HEADER_BYTES: usize = CHECKSUM.end;
/// How much of a mapped file is in memory at a time, while its checksum is found.
const RESIDENT_BYTES: usize = 32 << 20;

/// Where each blob starts, and the length of the file.
fn lay_out(body_bytes: u64, blobs: &[u64]) -> Result<(Vec<u64>, u64)> {
    let mut end = HEADER_BYTES as u64 + body_bytes;
    let mut starts = Vec::with_capacity(blobs.len());
    for &length in blobs {
        let start = end.next_multiple_of(ALIGNMENT);
        end = start.saturating_add(length);
        require!(end < 1 << 48, "its blobs are impossibly long");
        starts.push(start);
    }
    Ok((starts, end))
}

/// Verifies `program` and writes it at the current position of `out`. `blob` is asked for each blob in turn, so that
/// only one need exist at a time. The same program and blobs give the same bytes.
pub fn write<B: AsRef<[u8]>, E: From<Error>>(
    program: &Program,
    mut out: impl Write + Seek,
    mut blob: impl FnMut(u32) -> std::result::Result<B, E>,
) -> std::result::Result<(), E> {
    program.verify()?;
    // A program that has been verified can be at fault only by its size.
    let body = encode::program(program).map_err(|error| match error {
        Error::Malformed(fault) => Error::Limit(fault),
        other => other,
    })?;
    let (starts, length) = lay_out(body.len() as u64, &program.blobs)?;
    let mut header = [0; HEADER_BYTES];
    header[..VERSION.start].copy_from_slice(IDENTIFIER);
    header[VERSION].copy_from_slice(&FORMAT_VERSION.to_le_bytes());
    header[BODY_LENGTH].copy_from_slice(&(body.len() as u64).to_le_bytes());
    header[FILE_LENGTH].copy_from_slice(&length.to_le_bytes());

    let origin = out.stream_position().map_err(Error::Io)?;
    out.write_all(&header).map_err(Error::Io)?;
    let mut hasher = Xxh3Default::new();
    hasher.update(&header[..CHECKSUM.start]);
    let mut emit = |bytes: &[u8]| {
        hasher.update(bytes);
        out.write_all(bytes).map_err(Error::Io)
    };
    emit(&body)?;
    let mut end = (HEADER_BYTES + body.len()) as u64;
    for (index, (start, &declared)) in starts.into_iter().zip(&program.blobs).enumerate() {
        let contents = blob(index as u32)?;
        let found = contents.as_ref().len() as u64;
        if found != declared {
            return Err(Error::Malformed(format!("blob {index} has {found} bytes, not {declared}")).into());
        }
        emit(&[0; ALIGNMENT as usize][..(start - end) as usize])?;
        emit(contents.as_ref())?;
        end = start + declared;
    }
    let mut seal = || {
        out.seek(SeekFrom::Start(origin + CHECKSUM.start as u64))?;
        out.write_all(&hasher.digest().to_le_bytes())?;
        out.seek(SeekFrom::Start(origin + length))?;
        out.flush()
    };
    Ok(seal().map_err(Error::Io)?)
}

/// A program that has passed every check, with its blobs. Clones share everything.
#[derive(Clone)]
pub struct ProgramFile {
    program: Arc<Program>,
    blob_starts: Arc<[u64]>,
    bytes: Bytes,
    /// What `bytes` are, if this crate mapped them.
    mapping: Option<Mapping>,
    format: u32,
}

impl ProgramFile {
    /// Maps a file, which must not be changed in place while the result or any of its blobs lives.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mapped = || {
            // Opening a pipe would wait for a writer.
            let metadata = path.metadata()?;
            if !metadata.is_file() {
                return Err(io::Error::other("it is not a file"));
            }
            Mapping::new(&File::open(path)?, 0, metadata.len())
        };
        Self::from_mapping(mapped().map_err(|cause| Error::Open { path: path.into(), cause })?)
    }

    /// Like [`ProgramFile::open`], for a program stored at any offset inside a larger file, such as an APK.
    pub fn open_range(file: &File, offset: u64, length: u64) -> Result<Self> {
        Self::from_mapping(Mapping::new(file, offset, length)?)
    }

    /// The bytes need no alignment.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        Self::verified(bytes.into(), None)
    }

    fn from_mapping(mapping: Mapping) -> Result<Self> {
        Self::verified(Bytes::from_owner(mapping.clone()), Some(mapping))
    }

    fn verified(bytes: Bytes, mapping: Option<Mapping>) -> Result<Self> {
        if bytes.len() < HEADER_BYTES || !bytes.starts_with(IDENTIFIER) {
            return Err(Error::NotAProgram);
        }
        let field = |range: Range<usize>| bytes[range].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        let format = field(VERSION) as u32;
        if !(1..=FORMAT_VERSION).contains(&format) {
            return Err(Error::Version(format));
        }
        let found = bytes.len() as u64;
        if field(FILE_LENGTH) != found {
            return Err(Error::Length { expected: field(FILE_LENGTH), found });
        }
        let mut hasher = Xxh3Default::new();
        hasher.update(&bytes[..CHECKSUM.start]);
        for piece in bytes[HEADER_BYTES..].chunks(RESIDENT_BYTES) {
            hasher.update(piece);
            mapping.iter().for_each(Mapping::release);
        }
        if hasher.digest() != field(CHECKSUM) {
            return Err(Error::Checksum);
        }
        let body_bytes = field(BODY_LENGTH);
        require!(body_bytes <= MAX_BODY_BYTES.min(found - HEADER_BYTES as u64), "its body has {body_bytes} bytes");
        let mut program = decode::program(&bytes[HEADER_BYTES..][..body_bytes as usize], format)?;
        let (blob_starts, length) = lay_out(body_bytes, &program.blobs)?;
        require!(length == found, "its blobs end at byte {length} of {found}");
        program.verify()?;
        if format == 1 {
            program.mend_format_1();
        }
        Ok(Self { program: program.into(), blob_starts: blob_starts.into(), bytes, mapping, format })
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The format that the file was written in.
    pub fn format(&self) -> u32 {
        self.format
    }

    /// The contents of a file that travels with the program, such as a tokenizer.
    pub fn attachment(&self, name: &str) -> Option<&[u8]> {
        let attachment = self.program.attachments.iter().find(|attachment| attachment.name == name)?;
        Some(&self.bytes[self.blob_range(attachment.blob)])
    }

    /// # Panics
    /// If the program has no such blob.
    pub fn blob(&self, index: u32) -> Bytes {
        self.bytes.slice(self.blob_range(index))
    }

    fn blob_range(&self, index: u32) -> Range<usize> {
        let start = self.blob_starts[index as usize] as usize;
        start..start + self.program.blobs[index as usize] as usize
    }

    /// Takes a mapped file's pages out of this process's memory. Any that is used again is read again.
    pub fn release_pages(&self) {
        self.mapping.iter().for_each(Mapping::release);
    }

    /// The length of the file, in bytes.
    #[expect(clippy::len_without_is_empty, reason = "a program is never empty")]
    pub fn len(&self) -> u64 {
        self.bytes.len() as u64
    }
}

impl std::fmt::Debug for ProgramFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ProgramFile({} bytes for {})", self.len(), self.program.target)
    }
}
