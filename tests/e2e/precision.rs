//! What `--precision f16` keeps in f32, and what it says when a value does not fit.

use std::sync::{Arc, Mutex};

use latite::ir::{DType, Graph, Tensor};
use latite::{Event, Options, Precision};
use pretty_assertions::assert_eq;

use crate::support::{assert_close, graph, options, run, run_cpu, session};

fn in_half(change: impl FnOnce(&mut Options)) -> Options {
    options(|options| {
        options.precision = Precision::F16;
        change(options);
    })
}

/// For each product in order, whether it may round its operands.
fn halved(graph: &Graph, options: &Options) -> Vec<bool> {
    let text = Arc::new(Mutex::new(String::new()));
    let (heard, mut options) = (Arc::clone(&text), options.clone());
    options.dump_plan = true;
    options.observer = Some(Arc::new(move |event| {
        if let Event::Plan(plan) = event {
            heard.lock().unwrap().push_str(plan);
        }
    }));
    latite::report(graph.clone(), &options).unwrap();
    let text = text.lock().unwrap();
    let products = text.lines().filter(|line| line.starts_with("level") && line.contains(": matmul"));
    products.map(|line| line.contains("in half")).collect()
}

/// Two layers, with `steps` making `%a` of the first one's result `%h`.
fn layers(steps: &str) -> Graph {
    graph(&format!(
        "graph(%x: f32[8, 16], %z: f32[8, 16]) {{
          %up = const f32[16, 16] 100.0; %down = const f32[16, 16] 0.001
          %h = matmul %x, %up from(widen, linear, block.up)
          {steps}
          %y = matmul %a, %down from(narrow, linear, block.down)
          return %y
        }}"
    ))
}

fn filled(value: f32) -> [Tensor; 2] {
    [(); 2].map(|()| Tensor::from_values(DType::F32, [8, 16], [value; 128]).unwrap())
}

fn sample(value: f32) -> Vec<(String, Tensor)> {
    ["x", "z"].map(String::from).into_iter().zip(filled(value)).collect()
}

#[test]
fn squares_and_exponentials_stay_f32_until_they_are_brought_back() {
    let cases = [
        ("%a = max %h, 0.0", true),
        ("%s = sigmoid %h; %g = mul %h, %s; %a = mul %g, %z", true),
        ("%q = mul %h, %h; %c = mul %q, %h; %t = tanh %c; %a = mul %h, %t", true),
        ("%e = expm1 %h; %p = gt %h, 0.0; %a = select %p, %h, %e", true),
        ("%n = neg %h; %e = exp %n; %d = add %e, 1.0; %a = div %h, %d", true),
        ("%s = sin %h; %q = mul %s, %s; %a = add %h, %q", true),
        ("%q = mul %h, %h; %t = reduce %q combine=sum axes=[1]; %r = sqrt %t; %a = div %h, %r", true),
        ("%q = mul %h, %h; %a = log %q", true),
        ("%r = max %h, 0.0; %a = mul %r, %r", false),
        ("%c = pow %h, 3.0; %a = add %c, %z", false),
        ("%a = exp %h", false),
        ("%a = div 1.0, %h", false),
        ("%p = gt %z, 0.0; %a = select %p, %h, -1e9", false),
    ];
    for (steps, second) in cases {
        assert_eq!(halved(&layers(steps), &in_half(|_| {})), [true, second], "{steps}");
    }
}

/// AMD's packing truncates, which no driver on a CPU shows.
#[test]
fn shaders_round_halves_themselves_unless_the_device_promises_to() {
    const ROUND_EVEN: u32 = 2;
    const PACK_HALVES: u32 = 58;
    let graph = graph(
        "graph(%x: f32[9, 8]) { %y = permute %x order=[1, 0]; %h = matmul %x, %y; %z = matmul %h, %x; return %z }",
    );
    let options = in_half(|options| options.target = latite::Target::built_in("vulkan-1.1-minimum").unwrap());
    let lowered = latite::lower(graph, &options).unwrap();
    // An OpExtInst with one operand.
    let calls =
        |spirv: &[u32], function| spirv.windows(5).any(|words| words[0] == 6 << 16 | 12 && words[4] == function);
    let any_calls = |function| lowered.program().shaders.iter().any(|shader| calls(&shader.spirv, function));
    assert!(any_calls(ROUND_EVEN) && !any_calls(PACK_HALVES));
}

#[test]
fn a_square_stays_f32_in_a_cache() {
    let cached = graph(
        "state cache = f32[8, 16] 0.0
        graph(%x: f32[1, 16], %at: i64[1]) {
          %cache = state cache; %square = mul %x, %x
          %filled = scatter %cache, %square, %at axis=0 bounds=strict
          %w = const f32[16, 16] 0.001; %y = matmul %filled, %w
          update cache = %filled
          return %y
        }",
    );
    let inputs = [Tensor::from_values(DType::F32, [1, 16], [1e3; 16]), Tensor::from_values(DType::I64, [1], [3])];
    let inputs = inputs.map(Result::unwrap);
    assert_close(&run(&cached, &in_half(|_| {}), &inputs), &run_cpu(&cached, &inputs), 1e-5);
}

#[test]
fn a_run_names_the_first_node_that_overflows() {
    let model = layers(
        "%r = max %h, 0.0 from(first, relu, block.act)
        %m = matmul %r, %up from(again, linear); %a = abs %m from(second, abs)",
    );
    for target in [latite::Target::default(), latite::find_target("vulkan-1.1-minimum").unwrap()] {
        let mut session = session(model.clone(), &in_half(|options| options.target = target));
        for (value, named) in [(100.0, "`first` in `block.act` overflowed f16"), (1.0, "`second` overflowed f16")] {
            let message = session.run(&filled(value)).unwrap_err().to_string();
            assert!(message.contains(named), "{message}");
        }
        assert_close(&session.run(&filled(0.01)).unwrap(), &run_cpu(&model, &filled(0.01)), 2e-3);
        assert!(session.run(&filled(f32::INFINITY)).is_ok());
    }
}

#[test]
fn named_nodes_and_the_readers_of_their_results_stay_f32() {
    let model = layers("%a = max %h, 0.0 from(relu, relu, act)");
    let keeping = |pattern: &str| in_half(|options| options.keep_f32 = vec![pattern.into()]);
    let cases = [
        ("relu", [true, false]),
        ("block.up", [false, true]),
        ("*.d?wn", [true, false]),
        ("block", [false, false]),
        ("bloc", [true, true]),
    ];
    for (pattern, expected) in cases {
        assert_eq!(halved(&model, &keeping(pattern)), expected, "{pattern}");
    }
    assert_close(&run(&model, &keeping("relu"), &filled(100.0)), &run_cpu(&model, &filled(100.0)), 1e-5);
}

#[test]
fn samples_choose_by_measured_range() {
    let calibrated =
        |values: &[f32]| in_half(|options| options.calibration = values.iter().map(|&x| sample(x)).collect());
    let (plain, squared) = (layers("%a = max %h, 0.0"), layers("%a = mul %h, %h"));
    assert_eq!(halved(&plain, &calibrated(&[1.0])), [true, true]);
    assert_eq!(halved(&plain, &calibrated(&[100.0, 1.0])), [true, false]);
    assert_eq!(halved(&plain, &calibrated(&[1e-5])), [false, true]);
    assert_eq!(halved(&squared, &calibrated(&[0.01])), [true, true]);
    assert_eq!(halved(&squared, &calibrated(&[0.01, 1.0])), [true, false]);

    let lacking = in_half(|options| options.calibration = vec![sample(1.0)[..1].to_vec()]);
    let message = latite::report(plain, &lacking).unwrap_err().to_string();
    assert_eq!(message, "--calibrate: sample 1 lacks the input `z`");
}

#[test]
fn an_infinity_does_not_hide_an_overflow_beside_it() {
    let graph = graph("graph(%x: f32[8, 16], %w: f32[16, 16]) { %y = matmul %x, %w; return %y }");
    let mut session = session(graph, &in_half(|_| {}));
    let inputs = |second: f32| {
        let x = Tensor::from_values(DType::F32, [8, 16], [f32::NEG_INFINITY, second].repeat(64));
        [x.unwrap(), Tensor::from_values(DType::F32, [16, 16], [1.0; 256]).unwrap()]
    };
    session.run(&inputs(65_504.0)).unwrap();
    let error = session.run(&inputs(-1e5)).unwrap_err().to_string();
    assert!(error.contains("overflowed f16"), "{error}");
}

#[test]
fn an_erf_between_products_is_exact_near_zero_unless_one_is_added_to_it() {
    let values = [-5.0, -2.0, -0.5, -1e-3, 0.0, 2e-6, 0.25, 3.0, f32::NAN].map(|x| [x; 16]).concat();
    let inputs = [
        Tensor::from_vec(DType::F32, [9, 16], values).unwrap(),
        Tensor::from_values(DType::F32, [16, 16], (0..256).map(|at| at % 17 == 0)).unwrap(),
    ];
    for (factor, then, needs_series) in [("1.0", "add %e, 1.0", false), ("1e-7", "mul %e, 1e7", true)] {
        let model = graph(&format!(
            "graph(%x: f32[9, 16], %w: f32[16, 16]) {{
                %h = matmul %x, %w; %s = mul %h, {factor}; %e = erf %s; %a = {then}; %y = matmul %a, %w; return %y
            }}"
        ));
        let mut session = session(model.clone(), &in_half(|_| {}));
        assert_close(&session.run(&inputs).unwrap(), &run_cpu(&model, &inputs), 1e-3);
        let slope = std::f32::consts::FRAC_2_SQRT_PI.to_bits();
        let shaders = &session.program().file().program().shaders;
        assert_eq!(shaders.iter().any(|shader| shader.spirv.contains(&slope)), needs_series);
    }
}
