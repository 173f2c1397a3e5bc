//! Every variant that a program carries, for every class of device, and not only the one that this device would choose.
//!
//! Tiles are chosen by a size's hint and bounds. So the cases declare the sizes of real models, and run small ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Instant;

use latite::ir::{DType, Dim, Graph, Tensor};
use latite::runtime::{Device, DeviceKind, Error, Program, ProgramFile};
use latite_schema::{Kernel, Segment, Shader, Specialization, Variant};

use super::{Setup, Suite, compiles_only, differences, literal, rewritten};
use crate::support::{device, device_options, graph, run_cpu};

/// Inputs, with the sizes that they give the symbols and the CPU's outputs.
struct Run {
    sizes: BTreeMap<String, i64>,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
}

impl Run {
    fn new(graph: &Graph, inputs: Vec<Tensor>) -> Self {
        let extents = graph.inputs.iter().zip(&inputs).flat_map(|(it, given)| it.ty.shape.iter().zip(given.shape()));
        let sizes = extents.filter_map(|(extent, &size)| Some((extent.as_symbol()?.name().into(), size as i64)));
        Self { sizes: sizes.collect(), outputs: run_cpu(graph, &inputs), inputs }
    }

    fn meets(&self, conditions: &[Dim]) -> bool {
        conditions.iter().all(|it| it.eval(&|symbol| self.sizes.get(symbol.name()).copied()).unwrap() >= 0)
    }
}

/// Other data of the same size, so that what the last run left in memory is wrong for this one.
fn reversed(tensor: &Tensor) -> Tensor {
    let elements = tensor.bytes().chunks(tensor.dtype().size()).rev();
    Tensor::new(tensor.dtype(), tensor.shape(), Vec::from_iter(elements.flatten().copied())).unwrap()
}

fn kernels(program: &mut latite_schema::Program) -> impl Iterator<Item = &mut Kernel> {
    let segments = program.methods[0].plans.iter_mut().flat_map(|plan| &mut plan.segments);
    segments.flat_map(|segment| match segment {
        Segment::Vulkan(partition) => &mut partition.kernels,
        Segment::Cpu(_) => unreachable!("the options are strict"),
    })
}

/// lavapipe spells out each matrix op, and would take minutes over a real GPU's tile. So it is told not to unroll loops.
fn compilable(shader: &Shader) -> Shader {
    const LOOP_MERGE: u32 = 4 << 16 | 246;
    const DONT_UNROLL: u32 = 2;
    let (mut shader, mut at) = (shader.clone(), 5);
    while at < shader.spirv.len() && shader.requires.matrix_shape.is_some() && device().info().kind == DeviceKind::Cpu {
        if shader.spirv[at] == LOOP_MERGE {
            shader.spirv[at + 3] = DONT_UNROLL;
        }
        at += (shader.spirv[at] >> 16) as usize;
    }
    shader
}

/// A variant, with a program that has nothing else to fall back on.
struct Isolated {
    label: String,
    conditions: Vec<Dim>,
    program: latite_schema::Program,
}

/// Each variant that no earlier one equals. The other kernels keep only their plainest.
fn isolate(whole: &latite_schema::Program) -> Vec<Isolated> {
    let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
    for specialization in &whole.methods[0].plans {
        let mut base = latite_schema::Program { shaders: Vec::new(), ..whole.clone() };
        base.methods[0].plans = vec![Specialization { when: Vec::new(), ..specialization.clone() }];
        let full: Vec<Kernel> = kernels(&mut base).map(|kernel| kernel.clone()).collect();
        kernels(&mut base).for_each(|kernel| drop(kernel.variants.drain(..kernel.variants.len() - 1)));
        for (index, kernel) in full.iter().enumerate() {
            for variant in &kernel.variants {
                let shaders = Vec::from_iter(variant.dispatches.iter().map(|dispatch| dispatch.shader));
                if !seen.insert(shaders) {
                    continue;
                }
                let mut program = base.clone();
                let alone = Variant { when: Vec::new(), classes: Vec::new(), ..variant.clone() };
                kernels(&mut program).nth(index).unwrap().variants = vec![alone];
                let mut used = Vec::new();
                for dispatch in kernels(&mut program).flat_map(|kernel| &mut kernel.variants[0].dispatches) {
                    used.push(compilable(&whole.shaders[dispatch.shader as usize]));
                    dispatch.shader = used.len() as u32 - 1;
                }
                program.shaders = used;
                let label = format!("{} `{}` for {:?}", kernel.kind, variant.name, variant.classes);
                found.push(Isolated { label, conditions: [&specialization.when[..], &variant.when].concat(), program });
            }
        }
    }
    found
}

/// A CPU driver has no excuse but what it does not list, or a workgroup that its subgroups cannot fill. Otherwise a
/// fault that refused good variants would leave them untested, and the tests green.
fn may_be_refused(program: &latite_schema::Program) -> bool {
    let offered = &device().info().capabilities;
    let is_beyond = |shader: &Shader| {
        offered.missing(&shader.requires).is_some()
            || offered.subgroup_sizes.iter().all(|&size| !shader.declarations().threads.is_multiple_of(size))
    };
    device().info().kind != DeviceKind::Cpu || program.shaders.iter().any(is_beyond)
}

enum Verdict {
    Agrees,
    /// For want of this.
    NotRun(String),
    Fails(String),
}

/// The suites are one graph at several sizes. Between them they must meet each variant's conditions. Gives the labels of
/// those that ran.
#[track_caller]
fn check(setup: Setup, tunable: bool, scale: f64, suites: &[Suite]) -> Vec<String> {
    let (graph, mut options) = (suites[0].graph(), setup.options());
    options.tunable = tunable;
    let file = ProgramFile::from_bytes(latite::lower(graph.clone(), &options).unwrap().to_bytes().unwrap()).unwrap();
    let inputs = suites.iter().flat_map(|suite| [suite.inputs.clone(), suite.inputs.iter().map(reversed).collect()]);
    let runs: Vec<Run> = inputs.map(|inputs| Run::new(&graph, inputs)).collect();

    let judge = |Isolated { conditions, program, .. }: &Isolated| -> latite::Result<Verdict> {
        let suitable: Vec<&Run> = runs.iter().filter(|run| run.meets(conditions)).collect();
        if suitable.is_empty() {
            return Ok(Verdict::Fails(format!("no size in this case has {conditions:?} >= 0")));
        }
        let mut session = match Program::new(device(), rewritten(program, &file)?) {
            // All that was lowered for this very device must run on it.
            Err(Error::Unsupported(why)) if setup != Setup::HostHalf && may_be_refused(program) => {
                return Ok(Verdict::NotRun(why.split(" needs ").last().unwrap().split(';').next().unwrap().into()));
            }
            loaded => loaded?.session()?,
        };
        for run in suitable {
            // A reset also clears the counters, which a variant must leave at zero by itself.
            if !graph.states.is_empty() {
                session.reset()?;
            }
            if let Some(wrong) = differences(&graph, &session.run(&run.inputs)?, &run.outputs, setup, scale).first() {
                return Ok(Verdict::Fails(format!("at {:?}, {wrong}", run.sizes)));
            }
        }
        Ok(Verdict::Agrees)
    };
    let (variants, failures, passed) = (isolate(file.program()), Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let waiting = Mutex::new(variants.iter());
    let work = || {
        for variant in std::iter::from_fn(|| waiting.lock().unwrap().next()) {
            let (label, start) = (&variant.label, Instant::now());
            match judge(variant).unwrap_or_else(|error| Verdict::Fails(error.to_string())) {
                Verdict::Agrees => {
                    passed.lock().unwrap().push(label.clone());
                    let verdict = if compiles_only() { "compiles" } else { "agrees" };
                    println!("{verdict}: {label}, in {:.1?}", start.elapsed());
                }
                Verdict::NotRun(lacking) => println!("not run: {label}, for want of {lacking}"),
                Verdict::Fails(problem) => failures.lock().unwrap().push(format!("{label}: {problem}")),
            }
        }
    };
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let (passed, failures) = (passed.into_inner().unwrap(), failures.into_inner().unwrap());
    assert!(
        !passed.is_empty() && failures.is_empty(),
        "{} variants pass, and these fail:\n{}",
        passed.len(),
        failures.join("\n")
    );
    passed
}

/// A linear layer with an epilogue. The largest tile is 256 by 128, and no size here fills its last tile.
fn linear(setup: Setup, tunable: bool) {
    let suite = |rows: usize| {
        let mut suite = Suite::with_symbols("symbol m 1..8192 hint 512");
        let x = suite.random_input_as(DType::F32, &[rows, 136], "[m, 136]");
        let weight = suite.random_constant(DType::F32, &[136, 138]);
        // A sum in f16 holds sixteenths only up to 128, which 64 terms can pass. It holds quarters up to 512.
        let weight = if setup == Setup::HalfArithmetic { suite.node(format!("round {weight}")) } else { weight };
        let (product, bias) = (suite.node(format!("matmul {x}, {weight}")), suite.random_constant(DType::F32, &[138]));
        suite.case(format!("add {product}, {bias}"));
        suite
    };
    check(setup, tunable, 4.0, &[1, 2, 7, 45, 261].map(suite));
}

/// Two activations, neither of them read along the depth, that are expected to be large.
fn large_product(setup: Setup, tunable: bool) {
    let suite = |[m, k, n]: [usize; 3]| {
        let mut suite =
            Suite::with_symbols("symbol m 1..8192 hint 4096\nsymbol k 1.. hint 1024\nsymbol n 1.. hint 4096");
        let a = suite.random_input_as(DType::F32, &[k, m], "[k, m]");
        let (a, b) =
            (suite.node(format!("permute {a} order=[1, 0]")), suite.random_input_as(DType::F32, &[k, n], "[k, n]"));
        suite.case(format!("matmul {a}, {b}"));
        suite
    };
    check(setup, tunable, 4.0, &[[3, 530, 19], [45, 530, 35], [45, 70, 131], [261, 70, 131]].map(suite));
}

fn conv(setup: Setup, tunable: bool) {
    let suite = |batch: usize| {
        let mut suite = Suite::with_symbols("symbol n 1..64 hint 8");
        let x = suite.random_input_as(DType::F32, &[batch, 16, 7, 9], "[n, 16, 7, 9]");
        let weight = suite.random_constant(DType::F32, &[40, 16, 3, 3]);
        let axis = "(stride=1 dilation=1 spread=1 before=1 after=1)";
        suite.case(format!("conv {x}, {weight} axes=[{axis}, {axis}] groups=1"));
        suite
    };
    check(setup, tunable, 4.0, &[1, 3].map(suite));
}

/// A decoding step's layer: one row and its norm, or a few rows, and weights of few bits. The norm is far from 1, so a
/// wrong one shows.
fn quantized_rows(setup: Setup, tunable: bool, bits: u32, [n, k]: [usize; 2], counts: &[usize]) {
    let suite = |&rows: &usize| {
        let (mut suite, mut random) = (Suite::with_symbols("symbol m 2..8"), fastrand::Rng::with_seed(1));
        let codes = Vec::from_iter((0..n * k).map(|_| random.i8(..) >> (8 - bits)));
        let codes = suite.constant(&Tensor::from_vec(DType::I8, [n, k], codes).unwrap());
        let scales = Vec::from_iter((0..n * k / 32).map(|_| random.i32(1..5) as f32 / (4 << bits) as f32));
        let scale = suite.constant(&Tensor::from_vec(DType::F32, [n, k / 32], scales).unwrap());
        let zero = suite.constant(&Tensor::from_values(DType::I8, [1, 1], [1]).unwrap());
        let table = suite.node(format!("dequantize {codes}, {scale}, {zero} block=[1, 32]"));
        let weight = suite.node(format!("permute {table} order=[1, 0]"));
        let x = suite.random_input_as(DType::F32, &[rows, k], &format!("[{}, {k}]", if rows == 1 { "1" } else { "m" }));
        let x = if rows == 1 { suite.node(format!("norm {x} kind=rms axes=[1] epsilon=1e-5")) } else { x };
        suite.case(format!("matmul {x}, {weight}"));
        suite
    };
    check(setup, tunable, 1.0, &Vec::from_iter(counts.iter().map(suite)));
}

fn small_four_bit_row(setup: Setup, tunable: bool) {
    quantized_rows(setup, tunable, 4, [131, 544], &[1]);
}

/// Large enough for integer dot products.
fn large_four_bit_row(setup: Setup, tunable: bool) {
    quantized_rows(setup, tunable, 4, [2051, 2080], &[1]);
}

/// The longest rows pass through shared memory in parts.
fn other_quantized_rows(setup: Setup, tunable: bool) {
    quantized_rows(setup, tunable, 6, [171, 24_608], &[1]);
    [1, 3].into_iter().for_each(|rows| quantized_rows(setup, tunable, 4, [8203, 544], &[rows]));
    quantized_rows(setup, tunable, 5, [131, 8224], &[2, 7]);
}

/// A depthwise convolution whose runs do not divide its rows.
fn depthwise(setup: Setup, tunable: bool) {
    let suite = |width: usize| {
        let mut suite = Suite::with_symbols("symbol w 1.. hint 4096");
        let x = suite.random_input_as(DType::F32, &[2, 12, 5, width], "[2, 12, 5, w]");
        let weight = suite.random_constant(DType::F32, &[12, 1, 3, 7]);
        let axes = "(stride=1 dilation=1 spread=1 before=1 after=1), (stride=1 dilation=1 spread=1 before=3 after=3)";
        suite.case(format!("conv {x}, {weight} axes=[{axes}] groups=12"));
        suite
    };
    let ran = check(setup, tunable, 4.0, &[1, 19].map(suite));
    assert!(ran.iter().any(|label| label.contains("runs of 4")), "only {ran:?} ran");
}

/// Grouped heads under a mask that hides every key from the second query, and whole tiles from the others.
fn attention(setup: Setup, tunable: bool, symbols: &str, queries: &str, sizes: &[[usize; 2]]) {
    let suite = |&[l, s]: &[usize; 2]| {
        let mut suite = Suite::with_symbols(symbols);
        let q = suite.random_input_as(DType::F32, &[1, 2, l, 32], &format!("[1, 2, {queries}, 32]"));
        let [k, v] = [(); 2].map(|()| suite.random_input_as(DType::F32, &[1, 1, s, 32], "[1, 1, s, 32]"));
        let is_seen = |at: usize| at / s != 1 && at * 7 % 11 < 6 && (at % s / 100 + at / s / 64) % 3 != 1;
        let seen = Tensor::from_values(DType::Bool, [l, s], (0..l * s).map(is_seen));
        let mask = suite.input_as(seen.unwrap(), &format!("[{queries}, s]"));
        suite.case(format!("attention {q}, {k}, {v}, {mask} scale=0.0625 empty_is_nan=false"));
        suite
    };
    check(setup, tunable, 4.0, &Vec::from_iter(sizes.iter().map(suite)));
}

fn prefill(setup: Setup, tunable: bool) {
    attention(setup, tunable, "symbol l 1.. hint 4096\nsymbol s 1.. hint 4096", "l", &[[3, 5], [70, 139], [2, 2100]]);
}

fn decoding(setup: Setup, tunable: bool) {
    attention(setup, tunable, "symbol s 1.. hint 4096", "1", &[[1, 3], [1, 700], [1, 4099]]);
}

/// A step that writes its key and value over NaN, and attends to them: up to its place, or all round a ring.
fn cached(setup: Setup, tunable: bool) {
    const ROWS: usize = 1030;
    for (stale, width, places) in [(0, 32, &[0][..]), (700, 32, &[700]), (0, 136, &[-1030]), (257, 32, &[257, -773])] {
        let suite = |&place: &i64| {
            let row = |at: usize| if at / width == stale { f32::NAN } else { (at * at % 23) as f32 / 8.0 - 1.0 };
            let cache = Tensor::from_values(DType::F32, [1, 1, ROWS, width], (0..ROWS * width).map(row)).unwrap();
            let states = ["keys", "values"].map(|name| format!("state {name} = {}", literal(&cache)));
            let mut suite = Suite::with_symbols(&states.join("\n"));
            let q = suite.random_input(DType::F32, &[1, 2, 1, width]);
            let at = suite.input(Tensor::from_values(DType::I64, [1], [place]).unwrap());
            let [k, v] = ["keys", "values"].map(|name| {
                let (old, new) =
                    (suite.node(format!("state {name}")), suite.random_input(DType::F32, &[1, 1, 1, width]));
                let written = suite.node(format!("scatter {old}, {new}, {at} axis=2 bounds=signed"));
                suite.statements.push(format!("update {name} = {written}"));
                written
            });
            let seen = if places.iter().all(|&place| place >= 0) {
                let all = suite.node(format!("iota len={ROWS}"));
                suite.node(format!("le {all}, {at}"))
            } else {
                suite.input(Tensor::from_values(DType::Bool, [ROWS], (0..ROWS).map(|at| at % 257 < 2)).unwrap())
            };
            suite.case(format!("attention {q}, {k}, {v}, {seen} scale=0.0625 empty_is_nan=false"));
            suite
        };
        check(setup, tunable, 4.0, &Vec::from_iter(places.iter().map(suite)));
    }
}

/// Soft caps and sinks, with no mask to look through, for many queries and for one.
fn capped(setup: Setup, tunable: bool) {
    let suite = |&[l, s]: &[usize; 2]| {
        let mut suite = Suite::with_symbols("symbol l 1.. hint 4096\nsymbol s 1.. hint 4096");
        let q = suite.random_input_as(DType::F32, &[1, 2, l, 32], "[1, 2, l, 32]");
        let [k, v] = [(); 2].map(|()| suite.random_input_as(DType::F32, &[1, 1, s, 32], "[1, 1, s, 32]"));
        let sinks = suite.input(Tensor::from_vec(DType::F32, [2, 1, 1], vec![8.0, f32::NEG_INFINITY]).unwrap());
        let open = suite.constant(&Tensor::scalar(DType::Bool, true));
        suite.case(format!(
            "capped_attention {q}, {k}, {v}, {open}, {sinks} scale=3 slope=0.03125 type=f32[1, 2, l, 32]"
        ));
        suite
    };
    check(setup, tunable, 1.0, &[[3, 5], [70, 139], [2, 2100]].each_ref().map(suite));
}

/// Codes over their whole range, with a zero for each row and each column: as integers, and scaled by blocks.
fn codes(setup: Setup, tunable: bool) {
    for (depth, scaled) in [(300, false), (288, true)] {
        let suite = |rows: usize| {
            let (mut suite, mut random) =
                (Suite::with_symbols("symbol m 9..8192 hint 512"), fastrand::Rng::with_seed(1));
            let mut bytes = |dtype, shape: [usize; 2]| {
                Tensor::new(dtype, shape, Vec::from_iter((0..shape[0] * shape[1]).map(|_| random.u8(..)))).unwrap()
            };
            let right = [suite.constant(&bytes(DType::I8, [138, depth])), suite.input(bytes(DType::I8, [138, 1]))];
            let left = [depth, 1].map(|len| suite.input_as(bytes(DType::U8, [rows, len]), &format!("[m, {len}]")));
            // With such scales, f32 holds every sum exactly.
            let scale = |[lines, each]: [usize; 2]| {
                Tensor::from_values(DType::F32, [lines, each], (0..lines * each).map(|at| [1, -1, 2][at * at % 7 % 3]))
                    .unwrap()
            };
            let scales = [suite.input_as(scale([rows, 1]), "[m, 1]"), suite.constant(&scale([138, 9]))];
            let [left, right] = [(left, &scales[0]), (right, &scales[1])].map(|([codes, zero], scale)| match scaled {
                true => suite.node(format!("dequantize {codes}, {scale}, {zero} block=[1, 32]")),
                false => {
                    let [codes, zero] = [codes, zero].map(|x| suite.node(format!("cast {x} to=i32")));
                    suite.node(format!("sub {codes}, {zero}"))
                }
            });
            let right = suite.node(format!("permute {right} order=[1, 0]"));
            suite.case(format!("matmul {left}, {right}"));
            suite
        };
        let ran = check(setup, tunable, 0.0, &[45, 261].map(suite));
        let has_dots = super::offers(latite_schema::Feature::IntegerDot);
        assert!(!has_dots || ran.iter().any(|label| label.contains("integer dot")), "no variant has integer dots");
    }
}

/// Weights that are too many for one workgroup, of units that do not fill the last.
fn recurrent(setup: Setup, tunable: bool) {
    for (cell, gates, carried, units) in [("lstm", 4, 2, 227), ("gru", 3, 1, 260)] {
        let suite = |steps: usize| {
            let mut suite = Suite::with_symbols("symbol t 1..");
            let x =
                suite.random_input_as(DType::F32, &[steps, 2, gates * units], &format!("[t, 2, {}]", gates * units));
            let [bias, initial] =
                [&[gates * units][..], &[carried, 2, units]].map(|shape| suite.random_input(DType::F32, shape));
            let weight = suite.random_constant(DType::F32, &[gates * units, units]);
            let weight = suite.node(format!("mul {weight}, 0.03125"));
            suite.case(format!("recurrent {x}, {weight}, {bias}, {initial} cell={cell}"));
            suite
        };
        let ran = check(setup, tunable, 1.0, &[5, 1, 2].map(suite));
        assert!(ran.iter().any(|label| label.contains("step by step")), "only {ran:?} ran");
    }
}

/// Teams as large as a workgroup and smaller than a subgroup, and rows that several workgroups share.
fn rows(setup: Setup, tunable: bool) {
    for op in [
        "reduce {} combine=sum axes=[1]",
        "reduce {} combine=max axes=[0]",
        "arg_reduce {} greatest=true axis=1",
        "scan {} combine=sum axis=1",
        "softmax {} log=true axis=1",
        "norm {} kind=layer axes=[1] epsilon=1e-5",
    ] {
        let suite = |shape: [usize; 2]| {
            let mut suite = Suite::with_symbols("symbol r 1.. hint 2\nsymbol n 1.. hint 4000000");
            let x = suite.random_input_as(DType::F32, &shape, "[r, n]");
            suite.case(op.replace("{}", &x));
            suite
        };
        let long = if op.contains("[0]") { [[131, 7], [8209, 5]] } else { [[3, 1031], [1, 70_001]] };
        check(setup, tunable, 1.0, &[[5, 3], long[0], long[1]].map(suite));
        let mut short = Suite::default();
        let x = short.random_input(DType::F32, &[37, 24]);
        short.case(op.replace("{}", &x));
        check(setup, tunable, 1.0, &[short]);
    }
}

/// Kernels of several dispatches, and the others whose shape follows the class of device.
fn spread(setup: Setup, tunable: bool) {
    let mut suite = Suite::default();
    let [a, b] = [[5, 9001], [9001, 18]].map(|shape| suite.random_input(DType::F32, &shape));
    suite.case(format!("matmul {a}, {b}"));
    check(setup, tunable, 4.0, &[suite]);

    let mut suite = Suite::default();
    let (rows, stack) = (suite.random_input(DType::F32, &[70, 1, 64]), suite.random_constant(DType::F32, &[5, 64, 21]));
    let picks = suite.input(Tensor::from_values(DType::I64, [70], (0..70).map(|at| at * at % 7 % 5)).unwrap());
    let picked = suite.node(format!("gather {stack}, {picks} axis=0"));
    suite.case(format!("matmul {rows}, {picked}"));
    check(setup, tunable, 4.0, &[suite]);

    for (shape, op) in [
        (&[2, 1024][..], "fourier {} type=f32[2, 513, 2]"),
        (&[1500], "arg_sort {} axis=0"),
        (&[2, 250, 132], "permute {} order=[0, 2, 1]"),
    ] {
        let mut suite = Suite::default();
        let x = suite.random_input(DType::F32, shape);
        suite.case(op.replace("{}", &x));
        check(setup, tunable, 4.0, &[suite]);
    }
}

macro_rules! cases {
    ($($group:ident($tunable:literal) { $($name:ident: $case:ident in $setup:ident),* $(,)? })*) => {$(
        mod $group {$(
            #[test]
            fn $name() {
                super::$case(super::Setup::$setup, $tunable);
            }
        )*}
    )*};
}

cases! {
    // `scripts/test drivers --short` runs these on every driver.
    usual(false) {
        linear_in_f16: linear in Half,
        linear_for_this_device: linear in HostHalf,
        four_bits: small_four_bit_row in Half,
        prefill_in_f16: prefill in Half,
        prefill_for_this_device: prefill in HostHalf,
        decoding_in_f16: decoding in Half,
        rows_in_f32: rows in Default,
    }
    others(false) {
        large_product_in_f32: large_product in Default,
        spread_in_f16: spread in Half,
        capped_in_f16: capped in Half,
        cached_in_f32: cached in Default,
        cached_in_f16: cached in Half,
        conv_in_textures: conv in HalfTextures,
        recurrent_in_f32: recurrent in Default,
    }
    tunable(true) {
        linear_in_f32: linear in Default,
        linear_in_f16: linear in Half,
        large_product_in_f16: large_product in Half,
        depthwise_in_f32: depthwise in Default,
        codes_in_f32: codes in Default,
        small_four_bits: small_four_bit_row in Default,
        large_four_bits: large_four_bit_row in Half,
        prefill_in_f16: prefill in Half,
        decoding_in_f32: decoding in Default,
        conv_in_f32: conv in Default,
        conv_in_f16: conv in Half,
        linear_in_f16_arithmetic: linear in HalfArithmetic,
        quantized_rows: other_quantized_rows in Half,
    }
}

/// It is here so that `scripts/test drivers` runs it, since a CPU driver has no statistics.
#[test]
fn usual_variants_have_statistics_on_a_gpu_driver() {
    let mut options = device_options();
    (options.statistics, options.pipeline_cache) = (true, None);
    let device = Device::open(&options).unwrap();
    let model = graph("graph(%x: f32[64, 64]) { %y = matmul %x, %x; return %y }");
    match latite::lower(model, &latite::Options::default()).unwrap().load(&device).unwrap().statistics() {
        Ok(all) => assert!(!all.is_empty() && all.iter().all(|it| it.kernel == "matmul" && !it.figures.is_empty())),
        Err(error) => assert!(!compiles_only() && matches!(error, Error::Unsupported(_)), "{error}"),
    }
}
