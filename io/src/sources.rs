//! The files that this process has read a model or a target from, which no output may replace.
//!
//! A program can be saved long after its model was read, by any handle, so the record is the process's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

/// What all the paths to a file share.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    #[cfg(unix)]
    place: (u64, u64),
    #[cfg(not(unix))]
    place: PathBuf,
    /// Tells the file from a later one in its place.
    modified: Option<SystemTime>,
}

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        #[cfg(unix)]
        let place = {
            use std::os::unix::fs::MetadataExt;
            (metadata.dev(), metadata.ino())
        };
        #[cfg(not(unix))]
        let place = path.canonicalize().ok()?;
        Some(Self { place, modified: metadata.modified().ok() })
    }
}

static SOURCES: Mutex<BTreeMap<Identity, PathBuf>> = Mutex::new(BTreeMap::new());

/// Has [`output`](crate::output) refuse to replace this file, by any path.
pub fn protect(path: &Path) {
    SOURCES.lock().unwrap_or_else(PoisonError::into_inner).extend(Identity::of(path).zip(Some(path.into())));
}

/// The path that a file was read by, if it is protected.
pub(crate) fn read_as(path: &Path) -> Option<PathBuf> {
    SOURCES.lock().unwrap_or_else(PoisonError::into_inner).get(&Identity::of(path)?).cloned()
}
