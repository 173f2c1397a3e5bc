//! `latite devices`.

use clap::Args;
use latite_devices::DeviceDescription;
use latite_io::text;
use latite_runtime::DeviceInfo;
use serde::Serialize;

use super::{Result, say};

#[derive(Args)]
pub struct Devices {
    /// Print JSON, which `--target FILE` reads
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry<'a> {
    index: usize,
    default: bool,
    kind: String,
    class: &'a str,
    driver: &'a str,
    api_version: String,
    memory_bytes: u64,
    #[serde(flatten)]
    description: DeviceDescription,
}

impl Devices {
    pub fn execute(self) -> Result<()> {
        let devices = latite_runtime::devices()?;
        let chosen = latite_runtime::Device::new().ok().map(|device| device.info().index);
        let entries = devices.iter().map(|device| Entry {
            index: device.index,
            default: chosen == Some(device.index),
            kind: device.kind.to_string(),
            class: device.class,
            driver: &device.driver,
            api_version: device.api_version.map(|part| part.to_string()).join("."),
            memory_bytes: device.memory_bytes,
            description: DeviceDescription::new(&device.name, &device.capabilities),
        });
        if self.json {
            return say(text::json(&entries.collect::<Vec<_>>()));
        }
        devices.iter().zip(entries).try_for_each(|(device, entry)| say(describe(device, &entry)))
    }
}

fn describe(device: &DeviceInfo, entry: &Entry) -> String {
    let Entry { index, kind, class, driver, api_version, .. } = entry;
    let features: Vec<_> = device.capabilities.features.iter().map(|feature| feature.name()).collect();
    format!(
        "{index}: {}{}\n   {kind}, class {class}, {}, Vulkan {api_version}, {driver}\n   {}",
        device.name,
        if entry.default { " (default)" } else { "" },
        text::bytes(device.memory_bytes),
        if features.is_empty() { "no optional features".into() } else { features.join(" ") },
    )
}
