//! Runs programs on a device that is held to each target's features and limits.

use latite::ir::{DType, Graph, Tensor};
use latite::runtime::Device;
use latite::{Model, Options, Precision, Storage, Target};
use pretty_assertions::assert_eq;

use crate::support::{assert_close, fixture, graph, latite, options, run, run_cpu};

fn held_to(name: &str) -> (Options, Device) {
    let target = Target::built_in(name).unwrap();
    let mut settings = latite::runtime::Options::from_env().unwrap();
    (settings.validate, settings.hold_to) = (true, Some(target.capabilities.clone()));
    (options(|options| (options.target, options.strict) = (target, true)), Device::open(&settings).unwrap())
}

/// A MobileNet block: a strided depthwise convolution, a squeeze-and-excite gate, and a pointwise convolution.
const MOBILE_BLOCK: &str = "graph(%x: f32[1, 8, 15, 15], %depth: f32[8, 1, 3, 3], %point: f32[12, 8, 1, 1]) {
    %a = conv %x, %depth axes=[(stride=2 before=1 after=1), (stride=2 before=1 after=1)] groups=8
    %pooled = reduce %a combine=sum axes=[2, 3]; %mean = div %pooled, 64; %gate = sigmoid %mean; %b = mul %a, %gate
    %c = conv %b, %point axes=[(), ()]; %y = max %c, 0; return %y }";

/// An encoder layer on i64 tokens, with a padding mask.
const ENCODER_LAYER: &str = "graph(%ids: i64[1, 9], %mask: i64[9], %table: f32[4, 16], %w: f32[16, 16]) {
    %x = gather %table, %ids axis=0; %q = matmul %x, %w; %split = reshape %q shape=[1, 9, 2, 8]
    %heads = permute %split order=[0, 2, 1, 3]; %seen = ne %mask, 0
    %a = attention %heads, %heads, %heads, %seen scale=0.35
    %back = permute %a order=[0, 2, 1, 3]; %joined = reshape %back shape=[1, 9, 16]; %e = erf %joined; %sum = add %e, %x
    %y = norm %sum kind=layer axes=[2] epsilon=1e-5; return %y }";

#[test]
fn models_are_one_correct_partition_on_every_built_in_target() {
    let llama = Model::from(fixture("demo/model.pt2"));
    let models = [llama, graph(MOBILE_BLOCK).into(), graph(ENCODER_LAYER).into()];
    let variations = [(Precision::F32, Storage::Buffer), (Precision::F16, Storage::Texture3d)];
    for name in Target::BUILT_IN {
        let (mut options, device) = held_to(name);
        for (model, variation) in models.iter().flat_map(|model| variations.map(|variation| (model, variation))) {
            (options.precision, options.storage) = variation;
            let check = latite::check(model.clone(), &options, &device, None).unwrap_or_else(|e| panic!("{name}: {e}"));
            assert!(check.passed(), "{name} with {variation:?}: {check}");
        }
    }
}

#[test]
fn a_closed_target_gets_no_shader_beyond_it() {
    for name in Target::built_in_names().skip(1) {
        let target = Target::built_in(name).unwrap();
        let options = options(|options| (options.target, options.precision) = (target.clone(), Precision::F16));
        for shader in &latite::lower(fixture("demo/model.pt2"), &options).unwrap().program().shaders {
            assert_eq!(target.capabilities.missing(&shader.requires), None, "{name}");
        }
    }
}

/// Rows of 50 are stored in units of several widths, and each shader writes one tensor.
#[test]
fn views_of_a_tensor_that_is_written_may_alias() {
    const RESTRICT: u32 = 19;
    const ALIASED: u32 = 20;
    const NON_WRITABLE: u32 = 24;
    let model = graph("graph(%x: f32[45, 64], %w: f32[64, 50]) { %y = matmul %x, %w; return %y }");
    let (lowered, mut aliased) = (latite::lower(model, &Options::default()).unwrap(), 0);
    for spirv in lowered.program().shaders.iter().map(|shader| &shader.spirv) {
        // By OpMemberDecorate, and below by OpDecorate.
        let blocks = |mark| spirv.windows(4).filter(move |it| it[0] == 4 << 16 | 72 && it[3] == mark).map(|it| it[1]);
        assert!(blocks(RESTRICT).filter(|&block| blocks(NON_WRITABLE).all(|other| other != block)).count() <= 1);
        aliased += spirv.windows(3).filter(|it| it[0] == 3 << 16 | 71 && it[2] == ALIASED).count();
    }
    assert!(aliased >= 2);
}

#[test]
fn a_wide_bound_does_not_make_a_small_texture_huge() {
    let model = graph("symbol n 1..262144 hint 1\ngraph(%x: f32[n, 1024]) { %y = exp %x; return %y }");
    let target = Target::built_in("adreno-740").unwrap();
    let options = options(|options| (options.target, options.storage) = (target, Storage::Texture3d));
    let lowered = latite::lower(model, &options).unwrap();
    let tensors = lowered.program().partitions().flat_map(|partition| &partition.tensors);
    let slices = tensors.filter_map(|tensor| match tensor.place {
        latite_schema::Place::Texture { slice, .. } => Some(slice.bytes()),
        _ => None,
    });
    assert_eq!(slices.max(), Some(4 << 20));
}

#[test]
fn f64_needs_the_feature_or_the_cpu() {
    let graph = graph("graph(%x: f32[3]) { %a = neg %x; %b = cast %a to=f64; %c = add %b, 1e-12; return %c }");
    let inputs = [Tensor::from_values(DType::F32, [3], [1.0, -2.5, 1e-12]).unwrap()];
    let (mut for_phone, phone) = held_to("android-2022");
    let refusal = latite::lower(graph.clone(), &Options::default()).unwrap().load(&phone).err().unwrap().to_string();
    assert!(refusal.contains("shaderFloat64"), "{refusal}");

    for_phone.strict = false;
    let mut session = latite::lower(graph.clone(), &for_phone).unwrap().load(&phone).unwrap().session().unwrap();
    assert_eq!(session.run(&inputs).unwrap(), run_cpu(&graph, &inputs));
}

#[test]
fn a_devices_json_is_the_same_target_as_host() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::copy(fixture("demo/model.pt2"), folder.join("model.pt2")).unwrap();
    std::fs::write(folder.join("device.json"), latite(folder, "devices --json").success()).unwrap();
    let programs = ["host", "device.json"].map(|target| {
        latite(folder, &format!("lower model.pt2 -o out.ltp --precision f16 --target {target}")).success();
        std::fs::read(folder.join("out.ltp")).unwrap()
    });
    assert!(programs[0] == programs[1]);
}

/// Integer ops on a state and an input, a quarter of which are kept on the CPU.
fn random_graph(random: &mut fastrand::Rng) -> Graph {
    const STEPS: usize = 16;
    let mut text = String::from("state s = i32[37] 3; graph(%0: i32[37]) { %1 = state s\n");
    for step in 2..STEPS {
        let [a, b] = [(); 2].map(|()| random.usize(..step).max(random.usize(..step)));
        let op = random.choice(["add", "sub", "mul", "bitwise_xor"]).unwrap();
        text += &format!("%{step} = {op} %{a}, %{b}\n");
    }
    let [next, x, y] = [(); 3].map(|()| random.usize(..STEPS));
    graph(&format!("{text} update s = %{next}; return %{x}, %{y}, %{} }}", STEPS - 1))
}

#[test]
fn a_split_program_gives_what_the_whole_graph_does() {
    let split = options(|options| options.keep_on_cpu = vec!["bitwise_xor".into()]);
    let mut most_partitions = 0;
    for seed in 0..20 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let graph = random_graph(random);
        most_partitions = most_partitions.max(latite::report(graph.clone(), &split).unwrap().vulkan_partitions);
        let (mut session, mut whole) =
            (crate::support::session(graph.clone(), &split), latite_cpu::Interpreter::new(&graph));
        for _ in 0..3 {
            let inputs = [Tensor::from_values(DType::I32, [37], (0..37).map(|_| random.i32(..))).unwrap()];
            assert_eq!(session.run(&inputs).unwrap(), whole.run(&inputs).unwrap(), "{graph}");
        }
    }
    assert!(most_partitions >= 3);
}

#[test]
fn a_size_found_on_the_cpu_reaches_the_next_partition() {
    let graph = graph(
        "symbol k 0..6; graph(%x: f32[6]) {
            %big = gt %x, 1; %at = nonzero %big symbol=k; %kept = gather %x, %at axis=0; %y = exp %kept; return %y }",
    );
    for values in [[0.0, 2.0, -1.0, 3.0, 1.0, 1.5], [0.0; 6]] {
        let inputs = [Tensor::from_values(DType::F32, [6], values).unwrap()];
        assert_close(&run(&graph, &Options::default(), &inputs), &run_cpu(&graph, &inputs), 1e-5);
    }
}
