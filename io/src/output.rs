//! Writes files whole or not at all.

use std::borrow::Borrow;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use latite_schema::{Program, ProgramFile};
use tempfile::TempPath;

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct WriteError {
    pub path: PathBuf,
    pub cause: io::Error,
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Fails early, before long work, for a path that plainly cannot be written.
pub fn check_destination(path: &Path) -> Result<(), WriteError> {
    let problem = match (path.is_dir(), folder_of(path).is_dir(), crate::sources::read_as(path)) {
        (true, ..) => "it is a folder".into(),
        (_, false, _) => "its folder does not exist".into(),
        (.., Some(source)) => format!("{} would be both read and written; choose another path", source.display()),
        _ => return Ok(()),
    };
    Err(WriteError { path: path.into(), cause: io::Error::other(problem) })
}

/// Fills a new file beside `path` and renames it, so that a failure leaves what was there. Gives its length.
pub fn write_atomically(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<u64, WriteError> {
    let write = || {
        // Renaming would replace a link, or a device such as /dev/null, in place of writing to it.
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            let mut staged = tempfile::tempfile()?;
            fill_and_flush(&staged, fill)?;
            io::Seek::rewind(&mut staged)?;
            return io::copy(&mut staged, &mut File::create(path)?);
        }
        let staged = stage(folder_of(&path), |file| {
            existing.map(|metadata| file.set_permissions(metadata.permissions())).transpose()?;
            fill_and_flush(file, fill)
        })?;
        staged.persist(&path)?;
        Ok(path.metadata()?.len())
    };
    check_destination(path)?;
    write().map_err(|cause| WriteError { path: path.into(), cause })
}

/// A hidden file in `folder`, once `fill` has succeeded. On Linux it has no name until then, so that even a process
/// that is killed leaves nothing.
fn stage(folder: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<TempPath> {
    let mut names = tempfile::Builder::new();
    names.prefix(".latite-");
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, OFlags, linkat, open};
        use std::os::fd::AsRawFd;

        let unnamed = open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, 0o666.into()).map(File::from);
        if let (Ok(file), true) = (unnamed, Path::new("/proc/self/fd").is_dir()) {
            fill(&file)?;
            let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
            let link = |name: &Path| Ok(linkat(CWD, &handle, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            return Ok(names.make_in(folder, link)?.into_temp_path());
        }
    }
    // Created by hand to get the usual permissions; a temporary file's are its owner's alone.
    let named = names.make_in(folder, |name| File::create_new(name))?;
    fill(named.as_file())?;
    Ok(named.into_temp_path())
}

fn fill_and_flush(file: &File, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    fill(&mut writer)?;
    writer.flush()
}

pub fn write_text(path: &Path, text: &str) -> Result<(), WriteError> {
    write_atomically(path, |file| file.write_all(text.as_bytes())).map(drop)
}

/// Writes `program` with the weights of `file`. Windows replaces no file that is mapped, so to write over `file` there,
/// give up its last handle to this function.
pub fn write_program(path: &Path, program: &Program, file: impl Borrow<ProgramFile>) -> Result<u64, WriteError> {
    write_atomically(path, move |out| {
        latite_schema::write(program, out, |blob| Ok(file.borrow().blob(blob))).map_err(|error| match error {
            latite_schema::Error::Io(cause) => cause,
            other => io::Error::other(other),
        })
    })
}
