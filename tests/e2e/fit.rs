//! A report, a strict lowering and a device agree on whether a model fits a target. The tensors are too large to run.

use latite::ir::Graph;
use latite::runtime::{Device, Feature};
use latite::{Precision, Storage, Target};
use pretty_assertions::assert_eq;

use crate::support::{device, device_options, graph, options};

/// Between the least that Vulkan promises and what this device has.
fn random_target(random: &mut fastrand::Rng) -> Target {
    let own = device().info().capabilities.clone();
    let mut capabilities = Target::built_in("vulkan-1.1-minimum").unwrap().capabilities;
    let optional = [Feature::Float64, Feature::Storage8, Feature::Storage16, Feature::Subgroups, Feature::IntegerDot];
    let mut keeps = |feature: &Feature| match feature {
        Feature::BufferAddress => random.u8(..4) == 0,
        _ => optional.contains(feature) && random.bool(),
    };
    capabilities.features = own.features.iter().copied().filter(&mut keeps).collect();
    capabilities.subgroup_sizes = own.subgroup_sizes;
    let limits = &mut capabilities.limits;
    limits.storage_buffers = random.u32(4..=7).min(own.limits.storage_buffers);
    limits.invocations = (limits.invocations << random.u32(0..4)).min(own.limits.invocations);
    limits.shared_bytes = (limits.shared_bytes << random.u32(0..2)).min(own.limits.shared_bytes);
    Target::of_device("random", capabilities)
}

/// A few steps on matrices of up to five pages, each with an input of its own.
fn random_graph(random: &mut fastrand::Rng) -> Graph {
    let (rows, width) = (random.choice([8, 9000, 20_000, 36_000]).unwrap(), random.choice([64, 4096, 4096]).unwrap());
    let (mut parameters, mut body) = (format!("%v0: f32[{rows}, {width}]"), String::new());
    let steps = random.usize(1..5);
    for step in 0..steps {
        let (x, p, y) = (format!("%v{step}"), format!("%p{step}"), format!("%v{}", step + 1));
        let (ty, text) = match random.u8(..9) {
            0 | 1 => (format!("f32[{rows}, {width}]"), format!("{y} = mul {x}, {p}")),
            2 => (format!("f32[{width}, {width}]"), format!("{y} = matmul {x}, {p}")),
            3 => (format!("f32[{width}]"), format!("{y}s = softmax {x} axis=1; {y} = add {y}s, {p}")),
            4 => (format!("i64[{rows}]"), format!("{y} = gather {x}, {p} axis=0")),
            5 => (format!("i64[{rows}]"), format!("{y} = scatter {x}, {x}, {p} axis=0 combine=sum")),
            6 => (
                format!("f64[{width}]"),
                format!("{y}d = cast {x} to=f64; {y}e = sub {y}d, {p}; {y} = cast {y}e to=f32"),
            ),
            7 => ("f32[]".into(), format!("{y}i = arg_sort {x} axis=1; {y}f = cast {y}i to=f32; {y} = add {y}f, {p}")),
            _ => (
                format!("f32[{width}]"),
                format!(
                    "{y}x = reshape {x} shape=[{rows}, 1, {width}]; {y}w = expand {p} shape=[{width}, {width}]
                     {y}h = reshape {p} shape=[1, 1, {width}]; {y}r = recurrent {y}x, {y}w, {p}, {y}h cell=tanh
                     {y} = reshape {y}r shape=[{rows}, {width}]"
                ),
            ),
        };
        parameters += &format!(", {p}: {ty}");
        body += &format!("{text}\n");
    }
    graph(&format!("graph({parameters}) {{\n{body}return %v{steps} }}"))
}

#[test]
fn a_report_a_strict_lowering_and_loading_agree() {
    let (mut whole, mut beyond) = (0, 0);
    for seed in 0..40 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (graph, mut options) = (random_graph(random), options(|options| options.target = random_target(random)));
        options.precision = random.choice([Precision::F32, Precision::F16]).unwrap();
        options.storage = random.choice([Storage::Buffer, Storage::Buffer, Storage::Texture3d]).unwrap();
        let case = format!("seed {seed}, {:?}:\n{graph}", options.target.capabilities);
        let report = latite::report(graph.clone(), &options).unwrap_or_else(|error| panic!("{error}; {case}"));
        let fits = report.cpu_nodes.is_empty();

        options.strict = true;
        let lowered = latite::lower(graph.clone(), &options);
        assert_eq!(lowered.is_ok(), fits, "{:?}; {case}", lowered.err());
        options.strict = false;
        let lowered =
            lowered.or_else(|_| latite::lower(graph, &options)).unwrap_or_else(|error| panic!("{error}; {case}"));

        let mut held = device_options();
        held.hold_to = Some(options.target.capabilities.clone());
        let session = lowered.load(&Device::open(&held).unwrap()).and_then(|program| Ok(program.session()?));
        session.unwrap_or_else(|error| panic!("{error}; {case}"));
        whole += usize::from(fits);
        beyond += usize::from(serde_json::to_string(&report).unwrap().contains("beyond_target"));
    }
    assert!(whole >= 8 && beyond >= 8, "{whole} models fit, and {beyond} have a kernel that does not");
}

#[test]
fn a_size_that_no_file_could_hold_is_a_reason() {
    for (count, fits) in [(4, true), (33, false)] {
        let [rows, columns] = ["a", "b"].map(|side| Vec::from_iter((0..count).map(|at| format!("{side}{at}"))));
        let each = |names: &[String], form: &str| String::from_iter(names.iter().map(|name| form.replace('@', name)));
        let names = [&rows[..], &columns].concat();
        let graph = graph(&format!(
            "{}graph({}{}%c: f32[]) {{ %r = concat {}%a0 axis=0; %s = concat {}%b0 axis=0; %y = add %r, %s; return %y }}",
            each(&names, "symbol @ 1..9\n"),
            each(&rows, "%@: f32[@, 1], "),
            each(&columns, "%@: f32[@], "),
            each(&rows[1..], "%@, "),
            each(&columns[1..], "%@, "),
        ));
        let options = latite::Options::default();
        assert_eq!(latite::report(graph.clone(), &options).unwrap().cpu_nodes.is_empty(), fits);
        latite::lower(graph, &options).unwrap().load(device()).unwrap();
    }
}

#[test]
fn a_tensor_that_no_run_could_address_is_a_reason() {
    for (elements, fits) in [((1 << 30) - 64, true), (1 << 30, false)] {
        let graph = graph(&format!("graph(%x: f32[{elements}]) {{ %y = neg %x; return %y }}"));
        let report = latite::report(graph, &latite::Options::default()).unwrap();
        assert_eq!(report.cpu_nodes.is_empty(), fits, "{elements} elements");
    }
}
