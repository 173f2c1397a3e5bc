//! Compiled pipelines on disk. Drivers trust this data, so it carries a checksum, and is never shown to another driver.
//! The cache only saves time, so a failure to read or write it is no error.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use latite_schema::Shader;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};

const EXTENSION: &str = "pipelines";
/// Past this many files, the oldest go.
const MAX_FILES: usize = 128;

/// The pipelines of one program's shaders on one driver.
pub(crate) struct CacheFile {
    path: PathBuf,
    key: u64,
}

impl CacheFile {
    pub fn new(folder: &Path, driver: &[u8], shaders: &[Shader]) -> Self {
        let mut hasher = Xxh3Default::new();
        hasher.update(driver);
        shaders.iter().for_each(|shader| hasher.update(bytemuck::cast_slice(&shader.spirv)));
        let key = hasher.digest();
        Self { path: folder.join(format!("{key:016x}.{EXTENSION}")), key }
    }

    fn checksum(&self, data: &[u8]) -> [u8; 8] {
        xxh3_64_with_seed(data, self.key).to_le_bytes()
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let mut data = fs::read(&self.path).ok()?;
        let checksum = data.split_off(data.len().checked_sub(8)?);
        (checksum == self.checksum(&data)).then_some(data)
    }

    /// Replaces the file in one step, so that another process never sees half of it.
    pub fn write(&self, data: &[u8]) {
        static WRITES: AtomicU64 = AtomicU64::new(0);
        let Some(folder) = self.path.parent() else { return };
        let draft = self.path.with_extension(format!(
            "{}.{}.{EXTENSION}",
            std::process::id(),
            WRITES.fetch_add(1, Ordering::Relaxed)
        ));
        let written =
            fs::create_dir_all(folder).and_then(|()| fs::write(&draft, [data, &self.checksum(data)].concat()));
        if written.and_then(|()| fs::rename(&draft, &self.path)).is_err() {
            drop(fs::remove_file(draft));
        }
        let ours = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let ours = ours.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        let mut by_age: Vec<_> = ours.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).collect();
        by_age.sort_unstable();
        by_age.iter().rev().skip(MAX_FILES).for_each(|(_, path)| drop(fs::remove_file(path)));
    }
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;

    #[test]
    fn gives_back_only_intact_data_from_the_same_driver() {
        let folder = tempfile::tempdir().unwrap();
        let [file, updated] = [b"driver 1", b"driver 2"].map(|driver| CacheFile::new(folder.path(), driver, &[]));
        file.write(b"pipelines");
        assert_eq!(file.read().unwrap(), b"pipelines");
        fs::copy(&file.path, &updated.path).unwrap();
        assert_eq!(updated.read(), None);

        let intact = fs::read(&file.path).unwrap();
        for place in 0..intact.len() {
            let mut flipped = intact.clone();
            flipped[place] ^= 1;
            for damaged in [&flipped, &intact[..place]] {
                fs::write(&file.path, damaged).unwrap();
                assert_eq!(file.read(), None);
            }
        }
    }

    #[test]
    fn stays_bounded_and_leaves_other_files_alone() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("notes.txt"), "").unwrap();
        (0..MAX_FILES + 5).for_each(|driver| CacheFile::new(folder.path(), &driver.to_le_bytes(), &[]).write(b""));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), MAX_FILES + 1);
        assert!(folder.path().join("notes.txt").exists());
    }
}
