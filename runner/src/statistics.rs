//! The driver's figures for each dispatch, as a table or as JSON.

use latite_io::text;
use latite_runtime::{Device, Program, ProgramFile, Statistics};
use serde_json::{Map, json};

use crate::{DeviceArguments, Result, say};

/// Prints those of every kernel, or of the one with this number.
pub fn print_statistics(
    file: &ProgramFile,
    device: &DeviceArguments,
    number: Option<usize>,
    as_json: bool,
) -> Result<()> {
    let mut options = device.options()?;
    // A pipeline from a cache may come without its figures.
    (options.statistics, options.pipeline_cache) = (true, None);
    let device = Device::open(&options)?;
    let mut all = Program::new(&device, file.clone())?.statistics()?;
    all.retain(|entry| number.is_none_or(|number| number == entry.number));
    let name = &device.info().name;
    if as_json {
        let entry = |entry: &Statistics| {
            let figures: Map<_, _> = entry.figures.iter().map(|(name, value)| (name.clone(), json!(value))).collect();
            json!({"number": entry.number, "kernel": entry.kernel, "variant": entry.variant, "figures": figures})
        };
        return say(text::json(&json!({"device": name, "dispatches": all.iter().map(entry).collect::<Vec<_>>()})));
    }
    let row =
        |entry: &Statistics| [entry.number.to_string(), entry.kernel.clone(), entry.variant.clone(), summary(entry)];
    say(format_args!(
        "{name}\n{}",
        text::table([">#", "kernel", "variant", "the driver's figures"], all.iter().map(row))
    ))
}

/// Drivers give dozens of figures, by names of their own. These words are in those of registers, spills and occupancy.
fn summary(entry: &Statistics) -> String {
    let words = ["reg", "gpr", "spill", "scratch", "stp", "local memory", "wave", "occupancy", "threads", "per simd"];
    let matters = |(name, _): &&(String, f64)| words.iter().any(|word| name.to_lowercase().contains(word));
    let chosen: Vec<_> = entry.figures.iter().filter(matters).map(|(name, value)| format!("{name} {value}")).collect();
    if entry.figures.is_empty() { "none".into() } else { chosen.join(", ") }
}
