//! How to open a device, and the thresholds that decide how data reaches it.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use latite_devices::Class;
use latite_schema::{Capabilities, Feature};

use crate::{DeviceInfo, DeviceKind, Error, Result};

/// How to open a device. [`Options::default`] reads no environment variable and writes no file.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// A device's number in [`devices`](crate::devices), or part of its name. `None` takes the best. `LATITE_DEVICE`.
    pub device: Option<String>,
    /// The class to take the device for, in place of [`DeviceInfo::class`](crate::DeviceInfo). `LATITE_DEVICE_CLASS`.
    pub class: Option<String>,
    /// Enables only these features and obeys these limits, to stand in for a lesser device. `LATITE_HOLD=minimum`.
    pub hold_to: Option<Capabilities>,
    /// Features to leave unused, as when a driver gets one wrong. `LATITE_DISABLE`, with names between commas or `all`.
    pub disable: Vec<Feature>,
    /// Turns on the validation layer, with synchronization validation; any message is an error. `LATITE_VALIDATE=1`.
    pub validate: bool,
    /// The folder that keeps compiled pipelines. `LATITE_PIPELINE_CACHE`, a folder or `off`.
    pub pipeline_cache: Option<PathBuf>,
    /// How long a run waits for each partition. `None` waits for ever. `LATITE_TIMEOUT`, in seconds.
    pub timeout: Option<Duration>,
    /// The largest input that the host writes to where shaders read it. `LATITE_DIRECT_INPUT_BYTES`.
    pub direct_input_bytes: Option<u64>,
    /// The largest output that a shader writes to where the host reads it. `LATITE_DIRECT_OUTPUT_BYTES`.
    pub direct_output_bytes: Option<u64>,
    /// About how much arithmetic one submission may hold. `LATITE_SUBMISSION_FLOPS`.
    pub submission_flops: Option<u64>,
    /// Asks for a queue that yields to other work, such as drawing the screen. Submissions are then shorter, and a run
    /// never polls. `LATITE_LOW_PRIORITY=1`.
    pub low_priority: bool,
    /// Has the driver keep what [`Program::statistics`](crate::Program::statistics) gives, if it can.
    pub statistics: bool,
}

fn setting<T>(name: &'static str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let invalid = || Error::Setting { name, value: value.to_string_lossy().into(), expected: expected.into() };
    value.to_str().and_then(parse).map(Some).ok_or_else(invalid)
}

fn user_cache() -> Option<PathBuf> {
    let folder = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = || {
        folder("HOME").map(|home| home.join(if cfg!(target_vendor = "apple") { "Library/Caches" } else { ".cache" }))
    };
    Some(folder("XDG_CACHE_HOME").or_else(|| folder("LOCALAPPDATA")).or_else(home)?.join("latite/pipelines"))
}

impl Options {
    /// What the environment variables ask for. Unless they say otherwise, pipelines are kept in the user's cache folder.
    pub fn from_env() -> Result<Self> {
        let number = |name| setting(name, "a whole number", |text| text.parse().ok());
        let names = format!("`all`, or some of {}", Feature::ALL.map(Feature::name).join(","));
        let features = |text: &str| match text {
            "all" => Some(Feature::ALL.to_vec()),
            _ => text.split(',').map(|name| Feature::from_name(name.trim())).collect(),
        };
        let switch = |text: &str| ["0", "1"].contains(&text).then_some(text == "1");
        let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
        let cache = |text: &str| Some((text != "off").then(|| text.into()));
        Ok(Self {
            device: setting("LATITE_DEVICE", "a number or a name", |text| Some(text.into()))?,
            class: setting("LATITE_DEVICE_CLASS", "a name", |text| Some(text.into()))?,
            hold_to: setting("LATITE_HOLD", "`minimum`", |text| (text == "minimum").then(Capabilities::minimum))?,
            disable: setting("LATITE_DISABLE", &names, features)?.unwrap_or_default(),
            validate: setting("LATITE_VALIDATE", "0 or 1", switch)?.unwrap_or_default(),
            pipeline_cache: setting("LATITE_PIPELINE_CACHE", "a folder, or `off`", cache)?.unwrap_or_else(user_cache),
            timeout: setting("LATITE_TIMEOUT", "a number of seconds", seconds)?,
            direct_input_bytes: number("LATITE_DIRECT_INPUT_BYTES")?,
            direct_output_bytes: number("LATITE_DIRECT_OUTPUT_BYTES")?,
            submission_flops: number("LATITE_SUBMISSION_FLOPS")?,
            low_priority: setting("LATITE_LOW_PRIORITY", "0 or 1", switch)?.unwrap_or_default(),
            statistics: false,
        })
    }

    pub(crate) fn class(&self) -> Result<Option<&'static str>> {
        let Some(name) = &self.class else { return Ok(None) };
        let unknown = || Error::Setting {
            name: "LATITE_DEVICE_CLASS",
            value: name.clone(),
            expected: Class::all().iter().map(|class| class.name).collect::<Vec<_>>().join(" or "),
        };
        Class::named(name).map(|class| Some(class.name)).ok_or_else(unknown)
    }

    pub(crate) fn allows(&self, feature: Feature) -> bool {
        !self.disable.contains(&feature) && self.hold_to.as_ref().is_none_or(|held| held.has(feature))
    }
}

/// The options that were left open, settled for one device.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Policy {
    pub direct_input_bytes: u64,
    pub direct_output_bytes: u64,
    /// Whether host memory is as near to shaders as any other.
    pub unified: bool,
    pub submission_flops: u64,
    /// How long to poll a fence before sleeping on it. Waking takes about 30 microseconds.
    pub spin: Duration,
    pub timeout: Option<Duration>,
}

impl Policy {
    /// `mappable` is whether the host can write to some device-local memory.
    pub fn new(options: &Options, &DeviceInfo { kind, class, .. }: &DeviceInfo, mappable: bool) -> Self {
        let unified = matches!(kind, DeviceKind::Integrated | DeviceKind::Cpu);
        // Across a bus, a direct transfer saves a copy command and two barriers, but moves bytes more slowly.
        let (input, output) = if unified { (u64::MAX, u64::MAX) } else { (1 << 22, 1 << 18) };
        // An iPhone's GPU is of the same class as a Mac's.
        let is_phone = class == "phone" || cfg!(target_os = "ios");
        let flops = match (kind == DeviceKind::Discrete, is_phone || options.low_priority) {
            // Watchdogs allow about two seconds. These take a fraction of that on a slow GPU of either kind.
            (true, false) => 200_000_000_000,
            (false, false) => 10_000_000_000,
            // Many GPUs turn to other work only between submissions. These are meant to be shorter than a frame.
            (true, true) => 20_000_000_000,
            (false, true) => 1_000_000_000,
        };
        // Polling drains a battery, and takes power from a GPU on the same chip, or a core from a software device.
        let polls = !unified && !is_phone && !options.low_priority;
        Self {
            direct_input_bytes: options.direct_input_bytes.unwrap_or(if mappable { input } else { 0 }),
            direct_output_bytes: options.direct_output_bytes.unwrap_or(output),
            unified,
            submission_flops: options.submission_flops.unwrap_or(flops).max(1),
            spin: if polls { Duration::from_millis(2) } else { Duration::ZERO },
            timeout: options.timeout,
        }
    }
}
