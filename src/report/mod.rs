//! Says whether a model is one partition, what split it, what that costs and what to change.

mod blockers;
mod diagram;
mod dot;
mod fates;
mod figures;
mod nodes;
mod profile;
mod refusal;
mod remedies;
mod source;
mod summary;

use std::collections::{BTreeMap, BTreeSet};

use latite_ir::{DType, Graph};
use latite_passes::registry::same_op;
use latite_passes::{Backend, Partitioning, Pieces, QuantizedLayer, Statistics};
use latite_schema::Partition;
use serde::Serialize;

use crate::analysis::Analysis;
use crate::{Model, Options, Result};

pub use blockers::{Blocker, Outcome};
use diagram::Diagram;
pub use figures::SegmentFigures;
pub use nodes::OffGpuNode;
pub use profile::{NodeTime, Profile, Trace};
pub use refusal::Refusal;
pub(crate) use refusal::{check_demands, check_known};
pub(crate) use source::Source;

/// Rises when a key of the JSON goes away or changes its meaning. New keys leave it alone.
const SCHEMA_VERSION: u32 = 1;

/// The page's script, in order.
const SCRIPTS: [&str; 5] = [
    include_str!("page/layout.js"),
    include_str!("page/model.js"),
    include_str!("page/graph.js"),
    include_str!("page/panel.js"),
    include_str!("page/page.js"),
];

/// What a report is made from.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub model: &'a str,
    pub source: &'a Source,
    /// As optimised.
    pub graph: &'a Graph,
    pub options: &'a Options,
    pub partitioning: &'a Partitioning,
    pub pieces: &'a Pieces,
    pub statistics: &'a Statistics,
    /// The Vulkan segments, in order.
    pub partitions: &'a [Partition],
}

/// The fields are the keys of the JSON form, which `docs/report.md` describes. Figures are for one run at `sizes`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    pub schema_version: u32,
    pub model: String,
    pub target: String,
    /// The typical value of each symbolic size.
    pub sizes: BTreeMap<String, i64>,
    /// For each of those that comes from tensor data, the node that finds it.
    pub sizes_from_data: BTreeMap<String, String>,
    pub vulkan_partitions: usize,
    /// Nodes that run, but on the CPU.
    pub cpu_nodes: Vec<OffGpuNode>,
    /// Nodes that nothing can run, so that the model does not lower.
    pub unsupported_nodes: Vec<OffGpuNode>,
    /// Greatest gain first.
    pub blockers: Vec<Blocker>,
    /// What else may surprise.
    pub notes: Vec<String>,
    pub segments: Vec<SegmentFigures>,
    /// Copied between host and device because the model is split.
    pub transfer_bytes: u64,
    /// How often the host waits for a size or a condition from the device, counting a loop's body once.
    pub waits: usize,
    pub loops: usize,
    pub dispatches: usize,
    pub flops: u64,
    pub weight_bytes: u64,
    pub state_bytes: u64,
    pub activation_bytes: u64,
    /// How often each rewrite applied.
    pub rewrites: BTreeMap<String, usize>,
    /// How many dispatches each kind of kernel has.
    pub kernels: BTreeMap<String, usize>,
    /// How many dispatches do the work of each set of several source nodes.
    pub fusions: BTreeMap<String, usize>,
    /// What `--quantize` did to each weight, and the bytes that it saved in all.
    pub quantized: Vec<QuantizedLayer>,
    pub quantized_bytes_saved: u64,
    /// Measured times, from [`Report::with_trace`].
    pub profile: Option<Profile>,
    #[serde(skip)]
    diagram: Diagram,
}

impl Report {
    pub(crate) fn of_model(model: Model, options: &Options) -> Result<Self> {
        options.begin("importing");
        let (label, file) = ((String::new(), model.name()), (!matches!(model, Model::Graph(_))).then(|| model.clone()));
        let (mut graph, outline) = model.import_outlined(options)?;
        let source = Source::new(&mut graph, outline);
        let (_, analysis) = Analysis::of_imported(vec![label], vec![graph], options)?.remove(0);
        let mut report = analysis.report(&source, options)?;
        if let Some(file) = file {
            remedies::suit_to_file(&mut report, &file, &source, options);
        }
        Ok(report)
    }

    pub(crate) fn new(facts: Facts<'_>) -> Self {
        let Facts { graph, partitioning, partitions, .. } = facts;
        let (unsupported_nodes, cpu_nodes) =
            nodes::off_gpu(graph, partitioning).into_iter().partition(OffGpuNode::is_unknown);
        let segments = figures::segments(facts);
        let (weight_bytes, state_bytes) = figures::lasting_bytes(facts);
        let quantized = facts.statistics.quantized.clone();
        let dispatches = || partitions.iter().flat_map(|partition| &partition.kernels);
        let stages = || partitions.iter().flat_map(|partition| &partition.stages);
        let (blockers, blocked) = blockers::ranked(graph, partitioning);
        let finder = |value| Some((graph.op(value).defined_symbol()?.name().into(), nodes::name_of(graph, value)));
        Self {
            schema_version: SCHEMA_VERSION,
            model: facts.model.into(),
            target: facts.options.target.name.clone(),
            sizes: graph.symbols().iter().map(|symbol| (symbol.name().into(), symbol.hint())).collect(),
            sizes_from_data: graph.values().filter_map(finder).collect(),
            vulkan_partitions: partitioning.vulkan_partitions(),
            cpu_nodes,
            unsupported_nodes,
            blockers,
            notes: notes(facts),
            transfer_bytes: partitioning.transfer_bytes,
            waits: partitions.iter().map(|partition| partition.waits(&|symbol| Some(symbol.hint()))).sum(),
            loops: stages().filter(|stage| stage.repeats.is_some()).count(),
            dispatches: dispatches().count(),
            flops: total(segments.iter().map(|segment| segment.flops)),
            weight_bytes,
            state_bytes,
            activation_bytes: figures::activation_bytes(partitions),
            rewrites: facts.statistics.rewrites.iter().map(|(name, &count)| (name.to_string(), count)).collect(),
            kernels: tally(dispatches().map(|dispatch| dispatch.kind.clone())),
            fusions: tally(figures::fusions(graph, dispatches())),
            quantized_bytes_saved: total(quantized.iter().map(|it| it.bytes_before.saturating_sub(it.bytes_after))),
            quantized,
            segments,
            profile: None,
            diagram: Diagram::new(facts, &blocked),
        }
    }

    pub fn json(&self) -> String {
        latite_io::text::json(self)
    }

    /// One page that needs no other file and no network.
    pub fn html(&self) -> String {
        let (headline, figures) = (self.headline(), self.figures(usize::MAX));
        let gains: Vec<String> = self.blockers.iter().map(|blocker| self.gain_of(blocker)).collect();
        let data = serde_json::json!({
            "report": self, "diagram": self.diagram, "headline": headline, "figures": figures, "gains": gains,
            "timing": self.profile.as_ref().map(|profile| &profile.timing),
        });
        // With no `<` in the data, nothing in a model can end the element that holds it.
        let data = data.to_string().replace('<', "\\u003c");
        let script = SCRIPTS.join("\n");
        format!(include_str!("page/page.html"), style = include_str!("page/page.css"), data = data, script = script)
    }
}

fn notes(Facts { graph, options, partitioning, .. }: Facts<'_>) -> Vec<String> {
    let running = || partitioning.segments.iter().flat_map(|segment| &segment.nodes);
    let ops: BTreeSet<&str> = running().flat_map(|&at| [graph.op(at).name(), &graph.node(at).origin.op]).collect();
    let idle = options.keep_on_cpu.iter().filter(|pattern| !ops.iter().any(|op| same_op(pattern, op)));
    let mut notes = Vec::from_iter(idle.map(|pattern| format!("--keep-on-cpu {pattern} matches no node that runs")));

    let on_vulkan = running().filter(|value| !partitioning.reasons.contains_key(value));
    let mut touched = on_vulkan.flat_map(|value| graph.node(*value).inputs.iter().chain([value]));
    if options.target.open && touched.any(|&value| graph.dtype(value) == DType::F64) {
        notes.push("the model has f64, so its program needs shaderFloat64, which most phones lack".into());
    }
    notes
}

fn backend_name(backend: Backend) -> &'static str {
    match backend {
        Backend::Vulkan => "vulkan",
        Backend::Cpu => "cpu",
    }
}

fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

fn tally(names: impl IntoIterator<Item = String>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    names.into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
    counts
}
