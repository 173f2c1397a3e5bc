//! The devices that a model can be lowered for.

mod description;
mod vulkaninfo;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use latite_schema::{Capabilities, Feature, Limits};
use serde_json::Value;

pub use description::DeviceDescription;

/// The name and the contents of each file in `targets/`.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/targets.rs"));
/// `vulkaninfo` writes well under a megabyte for a device.
const MAX_FILE_BYTES: u64 = 64 << 20;
/// Vulkan's subgroups are powers of two up to this.
const MAX_SUBGROUP_SIZE: u32 = 128;

/// A set of device features and limits that a program must stay within.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub name: String,
    pub capabilities: Capabilities,
    /// A program for an open target runs on any device with these capabilities and what its dtypes need, and may also
    /// carry kernel variants for features beyond them.
    pub open: bool,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TargetError {
    #[error("`{0}` is neither a file nor a target; the targets are {names} and host", names = Target::built_in_names().collect::<Vec<_>>().join(", "))]
    Unknown(String),
    #[error("target `host`: {0}")]
    Host(String),
    #[error("target `{}`: {problem}; write one with `latite devices --json` or `vulkaninfo --json`", path.display())]
    File { path: PathBuf, problem: String },
}

impl Default for Target {
    fn default() -> Self {
        Self { open: true, ..Self::of_device("default", Capabilities::minimum()) }
    }
}

impl Target {
    /// The targets that every release has. [`Target::built_in_names`] lists all.
    pub const BUILT_IN: [&str; 4] = ["default", "vulkan-1.1-minimum", "android-2022", "desktop"];

    /// The target that uses these capabilities and no others.
    pub fn of_device(name: impl Into<String>, capabilities: Capabilities) -> Self {
        Self { name: name.into(), capabilities, open: false }
    }

    /// Every name that [`Target::built_in`] knows.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        let files = FILES.iter().map(|&(name, _)| name);
        Self::BUILT_IN.into_iter().chain(files.filter(|name| !Self::BUILT_IN.contains(name)))
    }

    pub fn built_in(name: &str) -> Option<Self> {
        match FILES.iter().find(|file| file.0 == name) {
            Some((_, text)) => {
                Some(Self { name: name.into(), ..parse(text).expect("a built-in target is well formed") })
            }
            None => (name == "default").then(Self::default),
        }
    }

    /// Reads the argument of `--target`: a built-in name, `host` (which asks `host`), or a file.
    pub fn resolve(argument: &str, host: impl FnOnce() -> Result<Self, String>) -> Result<Self, TargetError> {
        let looks_like_a_path = argument.contains(['/', '\\']) || argument.ends_with(".json");
        match Self::built_in(argument) {
            Some(target) => Ok(target),
            None if argument == "host" => host().map_err(TargetError::Host),
            None if looks_like_a_path || Path::new(argument).exists() => Self::from_file(Path::new(argument)),
            None => Err(TargetError::Unknown(argument.into())),
        }
    }

    /// Reads the output of `latite devices --json` or `vulkaninfo --json`.
    pub fn from_file(path: &Path) -> Result<Self, TargetError> {
        read(path).map_err(|problem| TargetError::File { path: path.into(), problem })
    }

    /// Whether every device of this target has `feature`.
    pub fn has(&self, feature: Feature) -> bool {
        self.capabilities.has(feature)
    }
}

fn read(path: &Path) -> Result<Target, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > MAX_FILE_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20));
    }
    // This follows a byte order mark, as redirecting in Windows PowerShell writes UTF-16.
    parse(&encoding_rs::UTF_8.decode(&bytes).0)
}

fn parse(text: &str) -> Result<Target, String> {
    let json: Value = serde_json::from_str(text).map_err(|error| format!("it is not JSON ({error})"))?;
    let target = match vulkaninfo::read(&json) {
        Some(target) => target?,
        None => description::read(&json)?,
    };
    match target.capabilities.missing(&latite_schema::Requirements { limits: Limits::MINIMUM, ..Default::default() }) {
        Some(lacking) => Err(format!("it lacks what Vulkan 1.1 guarantees: {lacking}")),
        None => Ok(target),
    }
}

/// Builds limits from their Vulkan names.
fn limits_from(value_of: impl Fn(&str) -> Option<u64>) -> Result<Limits, String> {
    let values =
        Limits::MINIMUM.named().map(|(name, _)| value_of(name).ok_or(format!("it gives no number for {name}")));
    let [storage_buffers, storage_images, range, image_extent, invocations, shared_bytes] = values;
    let narrow = |value: Result<u64, String>| value.map(|value| u32::try_from(value).unwrap_or(u32::MAX));
    Ok(Limits {
        storage_buffers: narrow(storage_buffers)?,
        storage_images: narrow(storage_images)?,
        storage_buffer_range: range?,
        image_extent: narrow(image_extent)?,
        invocations: narrow(invocations)?,
        shared_bytes: narrow(shared_bytes)?,
    })
}
