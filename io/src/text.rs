//! Numbers and tables, as a terminal shows them.

use std::time::Duration;

use serde::Serialize;

/// Replaces control characters, since names come from files and a terminal would obey them.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

/// `value` with a decimal prefix, such as `1.25 GB/s`.
pub fn scaled(value: f64, unit: &str) -> String {
    let steps = (value.log10() / 3.0).clamp(0.0, 5.0) as usize;
    let digits = if steps == 0 { 0 } else { 2 };
    format!("{:.digits$} {}{unit}", value / 1000f64.powi(steps as i32), ["", "k", "M", "G", "T", "P"][steps])
}

pub fn bytes(count: u64) -> String {
    scaled(count as f64, "B")
}

pub fn counted(count: usize, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}

/// The first few names, and how many are left.
pub fn abridged(names: &[String]) -> String {
    const SHOWN: usize = 3;
    match names.len() {
        ..=SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..SHOWN].join(", "), count - SHOWN),
    }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("plain data has a JSON form")
}

/// Aligns columns. Those whose heading starts with `>` are aligned to the right.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let titles = headings.map(|heading| heading.trim_start_matches('>').to_owned());
    let rows: Vec<_> = [titles].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = (0..N).map(|i| {
            let padding = " ".repeat(widths[i] - row[i].chars().count());
            if headings[i].starts_with('>') { padding + &row[i] } else { row[i].clone() + &padding }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
