//! The report in words, for one screen.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use latite_io::text::{abridged, bytes, counted, scaled};

use super::{Blocker, Outcome, Report};

const COLUMNS: usize = 120;
const LABEL: usize = 9;
const BLOCKERS_SHOWN: usize = 3;

impl Report {
    /// At most 24 lines of 120 columns.
    pub fn summary(&self) -> String {
        let mut lines = vec![format!("{} for target {}", self.model, self.target), self.headline()];
        lines.extend(self.figures(COLUMNS - LABEL).into_iter().map(|(label, text)| format!("{label:LABEL$}{text}")));
        if !self.blockers.is_empty() {
            lines.push(String::new());
        }
        for (number, blocker) in (1..).zip(self.blockers.iter().take(BLOCKERS_SHOWN)) {
            let mut nodes = self.cpu_nodes.iter().chain(&self.unsupported_nodes);
            let place = nodes.find(|node| node.name == blocker.nodes[0]).map(|node| node.place()).unwrap_or_default();
            let others = match blocker.nodes.len() - 1 {
                0 => String::new(),
                count => format!(", and {count} more"),
            };
            lines.extend([
                format!("{number}. {}: {}", abridged(&blocker.ops), blocker.reason),
                format!("   nodes   {}{place}{others}", blocker.nodes[0]),
                format!("   gain    {}", self.gain_of(blocker)),
                format!("   remedy  {}", blocker.remedy),
            ]);
        }
        if let Some(rest) = self.blockers.get(BLOCKERS_SHOWN..).filter(|rest| !rest.is_empty()) {
            let ops: Vec<&str> = rest.iter().flat_map(|blocker| &blocker.ops).map(String::as_str).collect();
            lines.push(format!("{} more, listed by --json and --html: {}", rest.len(), ops.join(", ")));
        }
        lines.iter().map(|line| fitted(line)).collect::<Vec<_>>().join("\n")
    }

    pub(super) fn headline(&self) -> String {
        let mut parts = vec![counted(self.vulkan_partitions, "Vulkan partition", "Vulkan partitions")];
        parts.push(match self.cpu_nodes.len() {
            0 => "no CPU node".into(),
            count => counted(count, "CPU node", "CPU nodes"),
        });
        if self.transfer_bytes > 0 {
            parts.push(format!("{} a run across boundaries", bytes(self.transfer_bytes)));
        }
        if !self.unsupported_nodes.is_empty() {
            let nodes = counted(self.unsupported_nodes.len(), "node", "nodes");
            parts.push(format!("{nodes} with an unknown op: the model does not lower"));
        }
        parts.join(", ")
    }

    /// Labelled lines, whose lists are cut to `width`.
    pub(super) fn figures(&self, width: usize) -> Vec<(&'static str, String)> {
        let mut dispatches = counted(self.dispatches, "dispatch", "dispatches");
        if self.waits > 0 {
            dispatches += &format!(", {} for a size or a condition", counted(self.waits, "wait", "waits"));
        }
        if self.loops > 0 {
            dispatches += &format!(", counting one pass of {}", counted(self.loops, "loop", "loops"));
        }
        let mut memory = format!("{} weights, {} activations", bytes(self.weight_bytes), bytes(self.activation_bytes));
        if self.state_bytes > 0 {
            memory += &format!(", {} state", bytes(self.state_bytes));
        }
        let size = |(name, value)| match self.sizes_from_data.get(name) {
            Some(node) => format!("{name} = {value} (a guess: {node} finds it from data)"),
            None => format!("{name} = {value}"),
        };
        let (found, given): (Vec<_>, Vec<_>) =
            self.sizes.iter().partition(|&(name, _)| self.sizes_from_data.contains_key(name));
        let sizes: Vec<String> = given.into_iter().chain(found).map(size).collect();
        let mut figures = vec![
            ("at sizes", sizes.join(", ")),
            (
                "work",
                format!("{dispatches}, {}{}", scaled(self.flops as f64, "FLOP"), self.measured().unwrap_or_default()),
            ),
            ("memory", memory),
            ("quantize", self.quantization().unwrap_or_default()),
            ("bits", self.costs_by_bits()),
            ("kernels", commonest_first(&self.kernels, width)),
            ("fusions", commonest_first(&self.fusions, width)),
            ("rewrites", commonest_first(&self.rewrites, width)),
            ("note", self.notes.join("; ")),
        ];
        figures.retain(|(_, text)| !text.is_empty());
        figures
    }

    fn measured(&self) -> Option<String> {
        let profile = self.profile.as_ref()?;
        let slowest = profile.nodes.first().map(|node| {
            let module = if node.module.is_empty() { String::new() } else { format!(" ({})", node.module) };
            format!(", {:.0}% of it in {}{module}", 100.0 * node.time_ms / profile.time_ms, node.name)
        });
        Some(format!("; {:.3} ms measured{}", profile.time_ms, slowest.unwrap_or_default()))
    }

    fn quantization(&self) -> Option<String> {
        let worst = self.quantized.iter().max_by(|a, b| a.relative_error.total_cmp(&b.relative_error))?;
        let (layers, saved) = (counted(self.quantized.len(), "layer", "layers"), bytes(self.quantized_bytes_saved));
        let percent = 100.0 * worst.relative_error;
        Some(format!(
            "{layers}, {saved} saved; largest error {percent:.1}%, in {} (--json and --html have each)",
            worst.name
        ))
    }

    /// For each width of code: how many layers have it, their size, and their mean error.
    fn costs_by_bits(&self) -> String {
        let mut layers: Vec<_> = self.quantized.iter().collect();
        layers.sort_by_key(|layer| layer.bits);
        let costs = layers.chunk_by(|a, b| a.bits == b.bits).map(|layers| {
            let size = bytes(layers.iter().map(|layer| layer.bytes_after).sum());
            let percent = 100.0 * layers.iter().map(|layer| layer.relative_error).sum::<f64>() / layers.len() as f64;
            format!("{} in {}: {size}, error {percent:.1}%", layers[0].bits, counted(layers.len(), "layer", "layers"))
        });
        costs.collect::<Vec<_>>().join("; ")
    }

    pub(super) fn gain_of(&self, blocker: &Blocker) -> String {
        let these = match blocker.nodes.len() {
            1 => "this node".into(),
            count => format!("these {count} nodes"),
        };
        match (blocker.alone.and_then(|alone| self.change_to(alone)), blocker.with_earlier) {
            (Some(change), _) => format!("supporting {these} {change}"),
            (None, Some(together)) => match self.change_to(together).filter(|_| blocker.alone != Some(together)) {
                Some(change) => format!("none alone; with those above, supporting {these} {change}"),
                None => format!("supporting {these} saves no partition or copy, only time on the CPU"),
            },
            (None, None) => "not estimated".into(),
        }
    }

    fn change_to(&self, outcome: Outcome) -> Option<String> {
        let mut changes = Vec::new();
        if outcome.vulkan_partitions < self.vulkan_partitions {
            changes.push(format!("takes {} partitions to {}", self.vulkan_partitions, outcome.vulkan_partitions));
        }
        if outcome.transfer_bytes < self.transfer_bytes {
            changes.push(format!("saves {} a run", bytes(self.transfer_bytes - outcome.transfer_bytes)));
        }
        (!changes.is_empty()).then(|| changes.join(" and "))
    }
}

/// Leaves out the entries that do not fit.
fn commonest_first(counts: &BTreeMap<String, usize>, width: usize) -> String {
    let mut counts: Vec<_> = counts.iter().collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    let (mut shown, mut room, mut rest) = (Vec::new(), width - " and 1000 more".len(), 0);
    for (name, count) in counts {
        let entry = format!("{count} {name}");
        if shown.is_empty() || entry.len() <= room {
            room = room.saturating_sub(entry.len() + ", ".len());
            shown.push(entry);
        } else {
            rest += count;
        }
    }
    if rest == 0 { shown.join(", ") } else { format!("{} and {rest} more", shown.join(", ")) }
}

/// One line of the screen, whatever the model's names hold.
fn fitted(line: &str) -> String {
    let mut shown: Vec<char> = line.chars().map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect();
    if shown.len() > COLUMNS {
        shown.splice(COLUMNS - 3.., "...".chars());
    }
    shown.into_iter().collect()
}
