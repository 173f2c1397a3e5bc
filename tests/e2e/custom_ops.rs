use latite::ir::{DType, Dim, Foreign, Tensor, Type};
use latite::{CustomOp, Model, Options, SelfTest};
use pretty_assertions::assert_eq;

use crate::support::{assert_close, device, fixture, graph, options, run, session};

const NAME: &str = "com.example.Magnitude";
const GLSL: &str = "T compute(uint i) { return ATTR_gain * length(vec2(load0(2 * i), load0(2 * i + 1))); }";

/// The file gives no type for the op's result, so only the shape rule can.
fn model() -> Model {
    fixture("examples/custom_op/model.onnx").into()
}

fn halving() -> CustomOp {
    CustomOp::new(|operands, _| {
        let [frames, width] = &operands[0].shape[..] else { return Err("it takes a matrix".into()) };
        Ok(vec![Type::new(DType::F32, [frames.clone(), width.floor_div(&Dim::from(2))])])
    })
}

fn magnitudes(node: &Foreign, operands: &[&Tensor]) -> Result<Tensor, String> {
    let (gain, pairs) = (node.attributes[0].1[0].0 as f32, operands[0].as_slice::<f32>());
    let lengths = pairs.chunks(2).map(|pair| gain * pair[0].hypot(pair[1]));
    Tensor::from_values(DType::F32, [operands[0].shape()[0], 2], lengths).map_err(|error| error.to_string())
}

fn with(name: &str, op: CustomOp) -> Options {
    options(|options| options.custom_ops.register(name, op))
}

/// The bins of these frames are 11 and 3 - 4i, and -3 and -5 - 12i.
fn assert_spectrum(options: &Options, partitions: usize) {
    assert_eq!(latite::report(model(), options).unwrap().vulkan_partitions, partitions);
    let mut session = session(model(), options);
    options.custom_ops.install(&mut session);
    let samples = Tensor::from_values(DType::F32, [2, 4], [4, 5, 1, 1, -3, 5, 2, -7]).unwrap();
    let expected = Tensor::from_values(DType::F32, [2, 2], [5.5f32, 2.5, 1.5, 6.5].map(f32::ln)).unwrap();
    assert_close(&session.run(&[samples]).unwrap(), &[expected], 1e-5);
}

#[test]
fn a_glsl_kernel_joins_the_partition() {
    assert_spectrum(&with(NAME, halving().with_glsl(GLSL)), 1);
}

#[test]
fn a_callback_runs_in_a_cpu_segment() {
    let options = with(NAME, halving().with_cpu(magnitudes));
    assert_spectrum(&options, 2);
    assert_eq!(latite::report(model(), &options).unwrap().cpu_nodes[0].code, "cpu_kernel_only");

    let samples = Tensor::from_values(DType::F32, [1, 4], [1, 2, 3, 4]).unwrap();
    let uninstalled = session(model(), &options).run(&[samples]).unwrap_err().to_string();
    assert!(uninstalled.contains(NAME), "{uninstalled}");
}

#[test]
fn with_both_the_callback_is_the_fallback_and_the_oracle() {
    let mut options = with(NAME, halving().with_glsl(GLSL).with_cpu(magnitudes));
    options.self_test = SelfTest::Generated;
    assert_spectrum(&options, 1);
    assert!(latite::check(model(), &options, device(), None).unwrap().passed());
    options.keep_on_cpu.push("Magnitude".into());
    assert_spectrum(&options, 2);

    let wrong = with(NAME, halving().with_glsl(GLSL.replace("2 * i + 1", "2 * i")).with_cpu(magnitudes));
    assert_eq!(latite::check(model(), &wrong, device(), None).unwrap().culprit.unwrap().origin.name, "magnitude");
}

#[test]
fn a_kernel_sees_each_operand_its_extents_and_which_result_it_makes() {
    let graph = graph(
        "graph(%a: i32[n, 3], %b: u8[2]) {
            %t = permute %a order=[1, 0]
            %x = foreign %t, %b name=pick result=0 attributes=[weights=[10, 100]] type=i32[3, n]
            %y = foreign %t, %b name=pick result=1 attributes=[weights=[10, 100]] type=i32[3, n]
            return %x, %y }",
    );
    let glsl = "T compute(uint i) {
        return load0(i) * int(ATTR_weights[RESULT]) + int(load1(RESULT)) * int(extent(1) * extent0(0) * extent1(0));
    }";
    let options = with("pick", CustomOp::new(|operands, _| Ok(vec![operands[0].clone(); 2])).with_glsl(glsl));
    let a = Tensor::from_values(DType::I32, [2, 3], [1, 2, 3, -4, -5, -6]).unwrap();
    let b = Tensor::from_values(DType::U8, [2], [1, 200]).unwrap();
    let expected = [(10, 12), (100, 2400)].map(|(weight, offset)| {
        Tensor::from_values(DType::I32, [3, 2], [1, -4, 2, -5, 3, -6].map(|x| x * weight + offset)).unwrap()
    });
    assert_eq!(run(&graph, &options, &[a, b]), expected);
}

#[test]
fn mistakes_name_the_op() {
    let refusing = CustomOp::new(|_, _| Err("it takes only cubes".into())).with_glsl(GLSL);
    let cases = [
        (Options::default(), "does not know"),
        (with(NAME, halving()), "needs GLSL or a CPU callback"),
        (with(NAME, refusing), "it takes only cubes"),
        (with(NAME, halving().with_glsl("T compute(uint i) { return nonesuch; }")), ":1: 'nonesuch'"),
    ];
    for (options, expected) in cases {
        // shaderc puts "error:" after the line number, and glslang before it.
        let message = latite::lower(model(), &options).err().unwrap().to_string().replace(": error:", ":");
        assert!(message.to_lowercase().contains("magnitude") && message.contains(expected), "{message}");
    }
}

#[test]
fn a_shape_rule_must_agree_with_the_types_that_a_model_has() {
    let graph = graph("graph(%x: f32[2, 4]) { %y = foreign %x name=half type=f32[2, 4] from(y); return %y }");
    let message = latite::lower(graph, &with("half", halving().with_glsl(GLSL))).err().unwrap().to_string();
    assert_eq!(message, "custom op half at node `y`: its shape rule gives f32[2, 2], and the model has f32[2, 4]");
}
