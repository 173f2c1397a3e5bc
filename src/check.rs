//! Runs a model on the GPU and on the CPU kernels, and finds the node at which they part.

use std::fmt;

use latite_io::samples;
use latite_ir::{Control, Flow, Graph, Op, Origin, Output, Scalar, Tensor, Type, Value};
use latite_runtime::Device;

use crate::analysis::Analysis;
use crate::self_test::{tolerance, typical_size};
use crate::{Error, Model, Options, Result, SelfTest};

/// How one tensor from the GPU compares with the CPU's.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    pub name: String,
    pub ty: Type,
    /// The largest `|gpu - cpu| / (|cpu| + the tensor's root mean square)`. Infinite where integers or shapes differ.
    pub error: f64,
    /// The element with that error, and what the GPU and the CPU hold there.
    pub worst: Option<(usize, Scalar, Scalar)>,
}

/// The first node whose result differs when the model is cut short after it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Culprit {
    /// The op's name in the optimised graph.
    pub op: &'static str,
    pub origin: Origin,
    pub comparison: Comparison,
}

/// What [`check`] found.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Check {
    pub device: String,
    pub tolerance: f64,
    /// The outputs, and then the states that a run writes.
    pub results: Vec<Comparison>,
    /// `None` if the check passed, or if no node differs alone.
    pub culprit: Option<Culprit>,
}

impl Check {
    pub fn passed(&self) -> bool {
        self.results.iter().all(|result| result.error <= self.tolerance)
    }
}

/// Runs the lowered model once on `device`, and the imported one on the CPU. Inputs are generated if none are given.
/// With [`Options::quantize`] the CPU runs the quantized model too.
pub fn check(
    model: impl Into<Model>,
    options: &Options,
    device: &Device,
    inputs: Option<Vec<(String, Tensor)>>,
) -> Result<Check> {
    let imported = model.into().import(options)?;
    let options = Options { dims: Vec::new(), self_test: SelfTest::None, ..options.clone() };
    let program = crate::lower(imported.clone(), &options)?.load(device)?;
    let inputs = match inputs {
        Some(named) => program.signatures()[0].arrange(named)?,
        None => samples::inputs(&imported.inputs, &imported.input_values).map_err(Error::option)?,
    };
    let optimised = Analysis::new(imported.clone().into(), &options)?.graph;
    let reference = if options.quantize.is_some() { &optimised } else { &imported };

    options.begin("running on the GPU and the CPU");
    let (mut gpu, mut cpu) = (program.session()?, options.custom_ops.interpreter(reference));
    options.custom_ops.install(&mut gpu);
    // The CPU goes first, as it gives up on an endless loop.
    let expected = cpu.run(&inputs)?;
    let mut results = compare_outputs(reference, &gpu.run(&inputs)?, &expected);
    for update in &optimised.updates {
        let name = &optimised.states[update.state].name;
        results.push(Comparison::of(format!("state {name}"), &gpu.state(name)?, &cpu.states()[update.state]));
    }
    drop((gpu, program));

    let tolerance = tolerance(&optimised, &options);
    let mut check = Check { device: device.info().name.clone(), tolerance, results, culprit: None };
    if !check.passed() {
        check.culprit = find_culprit(&optimised, options, device, &inputs, tolerance)?;
    }
    Ok(check)
}

fn compare_outputs(graph: &Graph, gpu: &[Tensor], cpu: &[Tensor]) -> Vec<Comparison> {
    let named = graph.outputs.iter().zip(gpu.iter().zip(cpu));
    named.map(|(output, (gpu, cpu))| Comparison::of(output.name.clone(), gpu, cpu)).collect()
}

/// Bisects on where the graph is cut. Reading every node at once would undo the fusion that may be at fault.
fn find_culprit(
    graph: &Graph,
    options: Options,
    device: &Device,
    inputs: &[Tensor],
    tolerance: f64,
) -> Result<Option<Culprit>> {
    let keep_on_cpu = options.keep_on_cpu.clone();
    let mut options =
        Options { quantize: None, quantize_layers: Vec::new(), strict: false, max_partitions: None, ..options };
    let (mut agreeing, mut differing, mut culprit) = (0, graph.nodes.len() + 1, None);
    while agreeing + 1 < differing {
        let count = agreeing.midpoint(differing);
        let part = cut_after(graph, count);
        options.keep_on_cpu.clone_from(&keep_on_cpu);
        options.keep_on_cpu.retain(|op| crate::operators::check_names(std::slice::from_ref(op), &part).is_ok());
        let mut gpu = crate::lower(part.clone(), &options)?.load(device)?.session()?;
        options.custom_ops.install(&mut gpu);
        let comparisons =
            compare_outputs(&part, &gpu.run(inputs)?, &options.custom_ops.interpreter(&part).run(inputs)?);
        match part.outputs.iter().zip(comparisons).rfind(|(_, comparison)| comparison.error > tolerance) {
            Some((output, comparison)) => {
                let node = graph.node(output.value);
                culprit = Some(Culprit { op: node.op.name(), origin: Origin::clone(&node.origin), comparison });
                differing = count;
            }
            None => agreeing = count,
        }
    }
    Ok(culprit)
}

/// The first `count` nodes, giving as outputs the computed values that the rest of the graph would need. A branch or a
/// loop counts only once it is whole.
fn cut_after(graph: &Graph, count: usize) -> Graph {
    let (flow, is_kept) = (Flow::of(graph), |value: Value| value.index() < count);
    let mut varies = Vec::with_capacity(count);
    for node in &graph.nodes[..count] {
        varies.push(matches!(node.op, Op::Input(_) | Op::State(_)) || node.inputs.iter().any(|x| varies[x.index()]));
    }
    let is_inside = |value: Value| flow.loop_of(value).is_some() || !flow.need(value).is(1);
    let later = graph.values().filter(|&value| !is_kept(value) || is_inside(value));
    let mut needed: Vec<Value> =
        later.flat_map(|value| graph.node(value).inputs.clone()).chain(graph.results()).collect();
    needed.retain(|&value| is_kept(value) && varies[value.index()] && !graph.node(value).inputs.is_empty());
    needed.retain(|&value| !is_inside(value) && !matches!(graph.op(value).control(), Some(Control::Repeat { .. })));
    needed.sort();
    needed.dedup();
    let is_known = |definition: Value| is_kept(definition) && flow.loops_around(definition).all(is_kept);
    let mut part = Graph { nodes: graph.nodes[..count].to_vec(), updates: Vec::new(), ..graph.clone() };
    part.guards.retain(|guard| guard.must_be_zero.symbols().iter().filter_map(|it| flow.definition(it)).all(is_known));
    part.outputs = needed.into_iter().map(|value| Output { name: format!("%{}", value.index()), value }).collect();
    part
}

impl Comparison {
    fn of(name: String, gpu: &Tensor, cpu: &Tensor) -> Self {
        let mut comparison = Self { name, ty: cpu.ty(), error: 0.0, worst: None };
        if gpu.shape() != cpu.shape() {
            return Self { error: f64::INFINITY, ..comparison };
        }
        let scale = typical_size(cpu);
        for (at, (got, want)) in gpu.values().zip(cpu.values()).enumerate() {
            let error = match (got, want) {
                _ if got == want => 0.0,
                (Scalar::Float(a), Scalar::Float(b)) if a.is_nan() && b.is_nan() => 0.0,
                (Scalar::Float(a), Scalar::Float(b)) if (a - b).is_finite() => (a - b).abs() / (b.abs() + scale),
                _ => f64::INFINITY,
            };
            if error > comparison.error {
                (comparison.error, comparison.worst) = (error, Some((at, got, want)));
            }
        }
        comparison
    }

    fn describe(&self, f: &mut fmt::Formatter<'_>, tolerance: f64) -> fmt::Result {
        let show = |scalar| match scalar {
            Scalar::Int(value) => value.to_string(),
            Scalar::Float(value) => format!("{value:.6e}"),
        };
        write!(f, "{} {}: error {:.1e}", self.name, self.ty, self.error)?;
        match self.worst {
            _ if self.error <= tolerance => Ok(()),
            Some((at, gpu, cpu)) => write!(f, "; element {at} is {} on the GPU, {} on the CPU", show(gpu), show(cpu)),
            None => f.write_str("; the GPU gave another shape"),
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} beside the CPU kernels, tolerance {:e}", self.device, self.tolerance)?;
        for result in &self.results {
            f.write_str(if result.error <= self.tolerance { "  ok      " } else { "  DIFFERS " })?;
            result.describe(f, self.tolerance)?;
            writeln!(f)?;
        }
        let Some(Culprit { op, origin, comparison }) = &self.culprit else {
            return f.write_str(if self.passed() {
                "passed"
            } else {
                "no node differs when the model is cut short after it: the cause is a rewrite, or the write to a state"
            });
        };
        write!(f, "first node that differs: {op}")?;
        let parts = [("from", &origin.name), ("op", &origin.op), ("in", &origin.module), ("at", &origin.line)];
        for (label, part) in parts.iter().filter(|(_, part)| !part.is_empty()) {
            write!(f, ", {label} `{part}`")?;
        }
        f.write_str("\n  ")?;
        comparison.describe(f, self.tolerance)
    }
}
