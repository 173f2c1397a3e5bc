//! The library: plans, constants on the host, and self-tests.

use latite::ir::{DType, Graph, Tensor};
use latite::runtime::{Program, ProgramFile};
use latite::{Error, Options, SelfTest};
use pretty_assertions::assert_eq;

use crate::support::{assert_close, device, graph, options, run, run_cpu, session, strict};

const WITH_STATE: &str = "symbol n 1..8 hint 4
    state total = f32[1, 2] [0.5, -1.0]
    graph(%x: f32[n, 2]) {
        %old = state total
        %sum = reduce %x combine=sum axes=[0]
        %new = add %old, %sum
        %y = mul %x, %new
        update total = %new
        return %y
    }";

fn ramp(shape: &[usize]) -> Tensor {
    Tensor::from_values(DType::F32, shape, (0..shape.iter().product()).map(|i| i as f64 * 0.75 - 2.0)).unwrap()
}

/// The conditions of each specialization.
fn plans(graph: Graph) -> Vec<Vec<String>> {
    let lowered = latite::lower(graph, &strict()).unwrap();
    let plans = lowered.program().methods[0].plans.iter();
    plans.map(|plan| plan.when.iter().map(ToString::to_string).collect()).collect()
}

#[test]
fn only_a_model_that_decodes_gets_a_plan_for_one_token() {
    assert_eq!(plans(graph(WITH_STATE)), [vec!["n - 1", "-n + 1"], vec![]]);
    assert_eq!(plans(graph(&WITH_STATE.replace("n 1..8", "n 2..8"))).len(), 1);
    assert_eq!(plans(graph("symbol n 1..8 hint 4\ngraph(%x: f32[n]) { %y = neg %x; return %y }")).len(), 1);

    let with_past = "symbol n 1.. hint 4
        symbol past 0.. hint 4
        graph(%keys: f32[1, 1, past, 1], %tokens: i64[1, n]) {
            %new = cast %tokens to=f32
            %rows = reshape %new shape=[1, 1, n, 1]
            %present = concat %keys, %rows axis=2
            return %present
        }";
    assert_eq!(plans(graph(with_past))[0], ["n - 1", "-n + 1"]);
}

/// One layer of a decoder. Its first inputs are an integer mask over all keys, and an encoder's states.
const DECODER: &str = "symbol n 1.. hint 4
    symbol keys 1.. hint 6
    symbol frames 1.. hint 5
    state total = f32[1, 1, 1] [0.0]
    graph(%FIRST: i64[1, keys], %SECOND: f32[1, frames, 2], %THIRD: i64[1, n]) {
        %table = const f32[2, 2] [1.0, 2.0, 3.0, 4.0]
        %w = const f32[2, 2] [0.5, -2.0, 3.0, 1.0]
        %x = gather %table, %THIRD axis=0 bounds=strict
        %query = matmul %x, %w
        %bent = tanh %query
        %y = matmul %bent, %table
        %cross = matmul %SECOND, %w
        %seen = cast %FIRST to=f32
        %old = state total
        %new = exp %old
        update total = %new
        return %y, %cross, %seen
    }";

#[test]
fn the_token_axis_follows_from_the_graph_whatever_the_inputs_are_named() {
    for [first, second, third] in [["mask", "states", "ids"], ["ids", "tokens", "masked_ids"], ["c", "b", "a"]] {
        let text = DECODER.replace("FIRST", first).replace("SECOND", second).replace("THIRD", third);
        assert_eq!(plans(graph(&text)), [vec!["n - 1", "-n + 1"], vec![]], "{first}, {second}, {third}");
        let one_token = text.replace("symbol n 1.. hint 4", "").replace("[1, n]", "[1, 1]");
        assert_eq!(plans(graph(&one_token)).len(), 1, "{first}, {second}, {third}");
    }
}

#[test]
fn plans_share_their_state() {
    let graph = graph(WITH_STATE);
    let (mut on_vulkan, mut on_cpu) = (session(graph.clone(), &strict()), latite_cpu::Interpreter::new(&graph));
    for tokens in [5, 1, 1, 8, 1] {
        let inputs = [ramp(&[tokens, 2])];
        assert_close(&on_vulkan.run(&inputs).unwrap(), &on_cpu.run(&inputs).unwrap(), 1e-6);
    }
}

#[test]
fn host_constants_sit_beside_device_weights() {
    let graph = graph(
        "graph(%x: f32[1, 2]) {
            %w = const f32[2, 2] [1.0, 2.0, 3.0, 4.0]
            %k = const i64[3] [7, -8, 9]
            %y = matmul %x, %w
            return %k, %y, %x
        }",
    );
    let inputs = [ramp(&[1, 2])];
    assert_eq!(run(&graph, &Options::default(), &inputs), run_cpu(&graph, &inputs));
}

#[test]
fn a_self_test_catches_a_wrong_kernel() {
    let lower = |op: &str| {
        let graph = graph(&format!("graph(%a: f32[64], %b: f32[64]) {{ %y = {op} %a, %b; return %y }}"));
        latite::lower(graph, &options(|options| options.self_test = SelfTest::Generated)).unwrap()
    };
    let sum = ProgramFile::from_bytes(lower("add").to_bytes().unwrap()).unwrap();
    assert_eq!(Program::new(device(), sum.clone()).unwrap().self_test().unwrap(), 1);

    let mut wrong = sum.program().clone();
    wrong.shaders.clone_from(&lower("sub").program().shaders);
    let file = tempfile::NamedTempFile::new().unwrap();
    latite::save_program(&wrong, &sum, file.path()).unwrap();
    let outcome = Program::load(device(), file.path()).unwrap().self_test();
    assert!(matches!(outcome, Err(latite::runtime::Error::SelfTest(_))), "{outcome:?}");
}

#[test]
fn methods_need_distinct_names() {
    let methods = ["a", "a"].map(|name| (name, graph(WITH_STATE).into()));
    assert!(matches!(latite::lower_methods(methods, &strict()), Err(Error::Option(_))));
    assert!(matches!(latite::lower_methods(Vec::<(&str, _)>::new(), &strict()), Err(Error::Option(_))));
}

#[test]
fn a_layer_that_runs_step_by_step_takes_its_length_from_data() {
    let graph = graph(
        "symbol k 0..6
         graph(%x: f32[6, 1, 450], %mask: bool[6], %w: f32[450, 450], %bias: f32[450], %h: f32[1, 1, 450]) {
           %found = nonzero %mask symbol=k; %at = reshape %found shape=[k]; %rows = gather %x, %at axis=0
           %y = recurrent %rows, %w, %bias, %h cell=tanh; %z = reduce %y combine=sum axes=[3]
           return %z
         }",
    );
    let mut random = fastrand::Rng::with_seed(0);
    let mut floats = |shape: &[usize]| {
        let values = Vec::from_iter((0..shape.iter().product()).map(|_| random.f32() / 10.0 - 0.05));
        Tensor::from_vec(DType::F32, shape.to_vec(), values).unwrap()
    };
    let mask = Tensor::from_values(DType::Bool, [6], [true, false, true, true, false, false]).unwrap();
    let inputs = [floats(&[6, 1, 450]), mask, floats(&[450, 450]), floats(&[450]), floats(&[1, 1, 450])];
    assert_close(&run(&graph, &strict(), &inputs), &run_cpu(&graph, &inputs), 1e-4);
    assert_eq!(serde_json::to_value(latite::report(graph, &strict()).unwrap()).unwrap()["waits"], 1);
}
