//! The Vulkan backend beside the CPU kernels.

mod fusion;
mod layers;
mod limits;
mod random;
#[path = "../../../passes/tests/passes/random_graph.rs"]
mod random_graph;
mod rows;
mod special_values;
mod spread;
mod tuning;
mod variants;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io::Cursor;
use std::sync::LazyLock;

use latite::ir::{DType, Graph, Scalar, Tensor};
use latite::runtime::{Argument, Device, ProgramFile, Session};
use latite::{Options, Precision, Storage};
use latite_passes::Target;
use latite_passes::registry::REGISTRY;
use latite_schema::Feature;
use pretty_assertions::assert_eq;

use crate::support::{device, device_options, graph, run_cpu, strict};

/// A way to lower and run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Setup {
    Default,
    Half,
    HalfArithmetic,
    /// With this device as the target.
    HostHalf,
    Textures,
    HalfTextures,
    Unfused,
    /// The least that Vulkan 1.1 promises, on a device that is held to it.
    Minimum,
    MinimumHalf,
    MinimumTexturesUnfused,
}

impl Setup {
    fn is_minimum(self) -> bool {
        matches!(self, Self::Minimum | Self::MinimumHalf | Self::MinimumTexturesUnfused)
    }

    fn has_f64(self) -> bool {
        !self.is_minimum() && offers(Feature::Float64)
    }

    fn is_half(self) -> bool {
        matches!(self, Self::Half | Self::HalfArithmetic | Self::HostHalf | Self::MinimumHalf | Self::HalfTextures)
    }

    fn options(self) -> Options {
        let mut options = strict();
        options.fuse = !matches!(self, Self::Unfused | Self::MinimumTexturesUnfused);
        if self.is_minimum() {
            options.target = minimum_target();
        }
        if self == Self::HostHalf {
            options.target = latite::find_target("host").unwrap();
        }
        if self.is_half() {
            options.precision = if self == Self::HalfArithmetic { Precision::F16Arithmetic } else { Precision::F16 };
        }
        if matches!(self, Self::Textures | Self::HalfTextures | Self::MinimumTexturesUnfused) {
            options.storage = Storage::Texture3d;
        }
        options
    }

    fn session(self, graph: &Graph) -> latite::Result<Session> {
        static HELD: LazyLock<Device> = LazyLock::new(|| {
            let mut options = device_options();
            options.hold_to = Some(minimum_target().capabilities);
            Device::open(&options).unwrap()
        });
        let device = if self.is_minimum() { &HELD } else { device() };
        Ok(latite::lower(graph.clone(), &self.options())?.load(device)?.session()?)
    }
}

fn minimum_target() -> Target {
    Target::built_in("vulkan-1.1-minimum").unwrap()
}

/// A tensor in the text form of graphs.
fn literal(tensor: &Tensor) -> String {
    let mut digits = String::new();
    tensor.bytes().iter().for_each(|byte| write!(digits, "{byte:02x}").unwrap());
    format!("{}{:?} \"{digits}\"", tensor.dtype(), tensor.shape())
}

/// Many small cases in one graph, since loading a program costs more than running it.
#[derive(Default)]
struct Suite {
    symbols: String,
    parameters: Vec<String>,
    inputs: Vec<Tensor>,
    statements: Vec<String>,
    returned: Vec<String>,
    seed: u64,
}

impl Suite {
    fn with_symbols(declarations: &str) -> Self {
        Self { symbols: declarations.into(), ..Self::default() }
    }

    /// Declares an input, and gives its name. `shape` may have symbols.
    fn input_as(&mut self, tensor: Tensor, shape: &str) -> String {
        let name = format!("%x{}", self.inputs.len());
        self.parameters.push(format!("{name}: {}{shape}", tensor.dtype()));
        self.inputs.push(tensor);
        name
    }

    fn input(&mut self, tensor: Tensor) -> String {
        let shape = format!("{:?}", tensor.shape());
        self.input_as(tensor, &shape)
    }

    /// Quarters up to 4, which every float type holds, or integers of any size.
    fn random(&mut self, dtype: DType, shape: &[usize]) -> Tensor {
        self.seed += 1;
        random_graph::tensor(&mut fastrand::Rng::with_seed(self.seed), dtype, shape.to_vec())
    }

    fn random_input(&mut self, dtype: DType, shape: &[usize]) -> String {
        let tensor = self.random(dtype, shape);
        self.input(tensor)
    }

    fn random_input_as(&mut self, dtype: DType, sizes: &[usize], shape: &str) -> String {
        let tensor = self.random(dtype, sizes);
        self.input_as(tensor, shape)
    }

    fn constant(&mut self, tensor: &Tensor) -> String {
        self.node(format!("const {}", literal(tensor)))
    }

    fn random_constant(&mut self, dtype: DType, shape: &[usize]) -> String {
        let tensor = self.random(dtype, shape);
        self.constant(&tensor)
    }

    fn node(&mut self, expression: String) -> String {
        let name = format!("%v{}", self.statements.len());
        self.statements.push(format!("{name} = {expression}"));
        name
    }

    /// Adds a node whose result is compared.
    fn case(&mut self, expression: String) {
        let name = self.node(expression);
        self.returned.push(name);
    }

    fn graph(&self) -> Graph {
        let [parameters, returned] = [&self.parameters, &self.returned].map(|list| list.join(", "));
        graph(&format!(
            "{}\ngraph({parameters}) {{\n{}\nreturn {returned} }}",
            self.symbols,
            self.statements.join("\n")
        ))
    }

    /// Runs on both sides, and gives the names of the kernel variants that ran. A float may differ by a few roundings
    /// of its own size plus `scale`, the size of the terms that were summed to make it.
    #[track_caller]
    fn check(&self, setup: Setup, scale: f64) -> BTreeSet<String> {
        let graph = self.graph();
        let mut session = setup.session(&graph).unwrap_or_else(|error| panic!("{setup:?}: {error}"));
        let arguments: Vec<Argument> = self.inputs.iter().map(Argument::from).collect();
        // A driver with no GPU never writes its timestamps.
        let steps = if compiles_only() { Vec::new() } else { session.profile(&arguments).unwrap().0 };
        let variants = steps.into_iter().map(|step| step.variant).collect();
        let (got, want) = (session.run(&self.inputs).unwrap(), run_cpu(&graph, &self.inputs));
        // A run survives a variant that the driver refuses, which would then go untested.
        let failures = [session.program().warnings(), differences(&graph, &got, &want, setup, scale)].concat();
        assert!(failures.is_empty(), "{setup:?}:\n{}", failures.join("\n"));
        variants
    }
}

/// The ops that the registry claims for a type.
fn ops_on(dtype: DType) -> impl Iterator<Item = &'static str> {
    REGISTRY.iter().filter(move |row| row.dtypes().any(|it| it == dtype)).flat_map(|row| row.ops).copied()
}

/// The file of an edited program, with the blobs of the `original`.
fn rewritten(program: &latite_schema::Program, original: &ProgramFile) -> latite::Result<ProgramFile> {
    let mut bytes = Vec::new();
    latite_schema::write(program, Cursor::new(&mut bytes), |blob| latite::Result::<_>::Ok(original.blob(blob)))?;
    Ok(ProgramFile::from_bytes(bytes)?)
}

fn offers(feature: Feature) -> bool {
    device().info().capabilities.has(feature)
}

/// Whether the variants that need subgroups can run.
fn has_subgroups() -> bool {
    let sizes = &device().info().capabilities.subgroup_sizes;
    offers(Feature::Subgroups) && sizes.iter().any(|&size| size >= latite_schema::LEAST_SUBGROUP)
}

/// `LATITE_COMPILE_ONLY` says that the driver has no GPU under it, so that only its errors mean anything.
fn compiles_only() -> bool {
    std::env::var_os("LATITE_COMPILE_ONLY").is_some()
}

/// A line for each output on which the GPU and the CPU disagree.
fn differences(graph: &Graph, got: &[Tensor], want: &[Tensor], setup: Setup, scale: f64) -> Vec<String> {
    let mut failures = Vec::new();
    for (output, (got, want)) in graph.outputs.iter().zip(got.iter().zip(want)) {
        assert_eq!(got.ty(), want.ty());
        if compiles_only() || got == want {
            continue;
        }
        let tolerance = tolerance(if setup.is_half() { DType::F16 } else { want.dtype() });
        let pairs = got.values().zip(want.values()).enumerate();
        let wrong: Vec<_> = pairs.filter(|&(_, (a, b))| !agree(a, b, tolerance, scale)).take(3).collect();
        if !wrong.is_empty() {
            let node = graph.node(output.value);
            let operands: Vec<String> = node.inputs.iter().map(|&input| graph.ty(input).to_string()).collect();
            failures.push(format!("{:?} on {operands:?}: (element, (GPU, CPU)) {wrong:?}", node.op));
        }
    }
    failures
}

fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::BF16 => 8e-3,
        DType::F16 => 2e-3,
        DType::F32 => 1e-5,
        _ => 1e-12,
    }
}

fn agree(got: Scalar, want: Scalar, tolerance: f64, scale: f64) -> bool {
    let (Scalar::Float(got), Scalar::Float(want)) = (got, want) else { return got == want };
    got == want
        || got.is_nan() && want.is_nan()
        || want.is_finite() && (got - want).abs() <= tolerance * (want.abs() + scale)
}
