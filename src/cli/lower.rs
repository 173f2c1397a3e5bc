//! The commands that take a model: `lower`, `report` and `check`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use latite_io::output::{check_destination, write_text};
use latite_io::sources::protect;
use latite_io::{tensors, text};
use latite_runner::{DeviceArguments, Failure, Result, note, say};

use super::arguments::OptionArguments;
use crate::schema::{Method, Segment};
use crate::{DEFAULT_METHOD, Event, Model, Options, SelfTest};

#[derive(Args)]
pub struct Lower {
    /// A .pt2 or ONNX file; or several as NAME=MODEL, for methods that share weights and state
    #[arg(required = true, value_name = "[NAME=]MODEL")]
    models: Vec<PathBuf>,
    /// The program to write
    #[arg(short, long, value_name = "OUT.ltp")]
    output: PathBuf,
    /// Store inputs and the CPU's outputs for `latite run --self-test`; without a file, the inputs are generated
    #[arg(long, value_name = "IN", num_args = 0..=1, require_equals = true)]
    self_test: Option<Option<PathBuf>>,
    /// Print the IR as imported and as optimised
    #[arg(long)]
    dump_ir: bool,
    /// Print each partition's kernel plan
    #[arg(long)]
    dump_plan: bool,
    #[command(flatten)]
    options: OptionArguments,
}

impl Lower {
    pub fn execute(self) -> Result<()> {
        let methods: Vec<_> = self.models.iter().map(|argument| method_of(argument)).collect();
        if methods.len() > 1 && methods.iter().any(|(name, _)| name.is_none()) {
            return Err(Failure::Usage("name each of several models, as in encoder=A.pt2 decoder=B.pt2".into()));
        }
        methods.iter().for_each(|(_, path)| protect(path));
        self.self_test.iter().flatten().for_each(|path| protect(path));
        let mut options = self.options.resolve()?;
        check_destination(&self.output)?;
        options.self_test = match self.self_test {
            None => SelfTest::None,
            Some(None) => SelfTest::Generated,
            Some(Some(path)) => SelfTest::Given(tensors::read(&path)?),
        };
        options.dump_plan = self.dump_plan;
        let named = methods.into_iter().map(|(name, path)| (name.unwrap_or(DEFAULT_METHOD).into(), path.into()));
        lower_to(&self.output, named.collect(), options, self.dump_ir)
    }
}

/// Writes a program, and says what it is made of.
pub fn lower_to(output: &Path, methods: Vec<(String, Model)>, mut options: Options, dump_ir: bool) -> Result<()> {
    let bar = show_progress(&mut options, dump_ir);
    let lowered = crate::lower_methods(methods, &options)?;
    let length = lowered.save(output)?;
    bar.finish_and_clear();

    note(format_args!("wrote {} ({})", output.display(), text::bytes(length)));
    for method in &lowered.program().methods {
        note(format_args!("  {}: {}", method.name, summary(method)));
    }
    Ok(())
}

/// Splits `NAME=MODEL`, unless the whole is a path.
fn method_of(argument: &Path) -> (Option<&str>, &Path) {
    let split = argument.to_str().and_then(|text| text.split_once('='));
    match split.filter(|(name, _)| !name.is_empty() && !name.contains(std::path::is_separator) && !argument.exists()) {
        Some((name, path)) => (Some(name), Path::new(path)),
        None => (None, argument),
    }
}

/// What the method's general specialization is made of.
pub fn summary(method: &Method) -> String {
    let (mut partitions, mut dispatches, mut cpu_nodes) = (0, 0, 0);
    for segment in method.plans.last().into_iter().flat_map(|it| &it.segments) {
        match segment {
            Segment::Vulkan(partition) => {
                partitions += 1;
                dispatches += partition.kernels.len();
            }
            Segment::Cpu(segment) => cpu_nodes += segment.nodes.len(),
        }
    }
    let partitions = text::counted(partitions, "Vulkan partition", "Vulkan partitions");
    let dispatches = text::counted(dispatches, "dispatch", "dispatches");
    match cpu_nodes {
        0 => format!("{partitions}, {dispatches}, no CPU node"),
        _ => {
            let cpu_nodes = text::counted(cpu_nodes, "CPU node", "CPU nodes");
            format!("{partitions}, {dispatches}, {cpu_nodes} (`latite report` says why)")
        }
    }
}

/// The bar shows only on a terminal.
fn show_progress(options: &mut Options, dump_ir: bool) -> ProgressBar {
    let style = |template| ProgressStyle::with_template(template).expect("the templates below are well formed");
    let (spinning, filling) = (style("{spinner} {msg} {elapsed}"), style("{spinner} {msg} {bar:30} {percent}%"));
    let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    let shown = bar.downgrade();
    options.observer = Some(Arc::new(move |event| {
        let Some(bar) = shown.upgrade() else { return };
        match event {
            Event::Progress { stage, done, total } => {
                bar.set_style(if total == 0 { spinning.clone() } else { filling.clone() });
                bar.set_message(stage);
                bar.set_length(total);
                bar.set_position(done);
            }
            Event::Graph { stage, graph } if dump_ir => {
                drop(bar.suspend(|| say(format_args!("# {stage}\n{}", graph.abbreviated()))))
            }
            Event::Plan(plan) => drop(bar.suspend(|| say(format_args!("# kernel plan\n{plan}")))),
            Event::Warning(warning) => bar.suspend(|| note(format_args!("warning: {warning}"))),
            _ => {}
        }
    }));
    bar
}

#[derive(Args)]
pub struct Report {
    /// A .pt2 or ONNX file
    model: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write a page that draws the graph
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the graph for Graphviz
    #[arg(long, value_name = "FILE")]
    dot: Option<PathBuf>,
    /// Show where the time went, from what `latite run --trace` wrote
    #[arg(long, value_name = "TRACE")]
    profile: Option<PathBuf>,
    /// Print the IR as imported and as optimised
    #[arg(long, conflicts_with = "json")]
    dump_ir: bool,
    /// Print each partition's kernel plan
    #[arg(long, conflicts_with = "json")]
    dump_plan: bool,
    #[command(flatten)]
    options: OptionArguments,
}

impl Report {
    pub fn execute(self) -> Result<()> {
        let trace = self.profile.map(crate::report::Trace::read).transpose()?;
        let mut options = self.options.resolve()?;
        options.dump_plan = self.dump_plan;
        let bar = show_progress(&mut options, self.dump_ir);
        let mut report = crate::report(self.model, &options)?;
        if let Some(trace) = &trace {
            report = report.with_trace(trace)?;
        }
        bar.finish_and_clear();
        if let Some(path) = &self.html {
            write_text(path, &report.html())?;
        }
        if let Some(path) = &self.dot {
            write_text(path, &report.dot())?;
        }
        say(if self.json { report.json() } else { report.summary() })?;
        Ok(report.check_demands(&options)?)
    }
}

#[derive(Args)]
pub struct Check {
    /// A .pt2 or ONNX file
    model: PathBuf,
    /// A .safetensors, .npz or .npy file [default: generated]
    #[arg(long, value_name = "IN")]
    inputs: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArguments,
    #[command(flatten)]
    options: OptionArguments,
}

impl Check {
    pub fn execute(self) -> Result<()> {
        let options = self.options.resolve()?;
        let graph = Model::from(self.model).import(&options)?;
        let inputs = self.inputs.map(|path| tensors::read_inputs(&path, &graph.inputs)).transpose()?;
        let check = crate::check(graph, &options, &self.device.open()?, inputs)?;
        say(&check)?;
        if check.passed() { Ok(()) } else { Err(Failure::Refused("the GPU and the CPU disagree".into())) }
    }
}
