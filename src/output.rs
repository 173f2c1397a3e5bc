//! Writes files whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::{Error, Result};

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Fails early, before long work, for a path that plainly cannot be written.
pub(crate) fn check_destination(path: &Path) -> Result<()> {
    let problem = match (path.is_dir(), folder_of(path).is_dir()) {
        (true, _) => "it is a folder",
        (_, false) => "its folder does not exist",
        _ => return Ok(()),
    };
    Err(Error::Write { path: path.into(), cause: io::Error::other(problem) })
}

/// Fills a new file beside `path` and renames it, so that a failure leaves what was there. Gives its length.
pub(crate) fn write_atomically(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<u64> {
    let write = || {
        // Renaming would replace a link, or a device such as /dev/null, in place of writing to it.
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            let mut staged = tempfile::tempfile()?;
            fill_and_flush(&staged, fill)?;
            io::Seek::rewind(&mut staged)?;
            return Ok(io::copy(&mut staged, &mut File::create(path)?)?);
        }
        // Opened by hand to get the usual permissions; a temporary file's are its owner's alone.
        let staged =
            tempfile::Builder::new().prefix(".latite-").make_in(folder_of(&path), |at| File::create_new(at))?;
        if let Some(metadata) = existing {
            staged.as_file().set_permissions(metadata.permissions())?;
        }
        fill_and_flush(staged.as_file(), fill)?;
        Ok(staged.persist(&path).map_err(io::Error::from)?.metadata()?.len())
    };
    check_destination(path)?;
    write().map_err(|error| match error {
        Error::Program(latite_schema::Error::Io(cause)) => Error::Write { path: path.into(), cause },
        other => other,
    })
}

fn fill_and_flush(file: &File, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    let mut writer = BufWriter::new(file);
    fill(&mut writer)?;
    Ok(writer.flush()?)
}

pub(crate) fn write_text(path: &Path, text: &str) -> Result<()> {
    write_atomically(path, |file| Ok(file.write_all(text.as_bytes())?)).map(drop)
}
