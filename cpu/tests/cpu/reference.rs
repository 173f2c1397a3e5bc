//! The kernels against results that `generate.py` took from PyTorch, NumPy and ONNX Runtime.

use latite_cpu::evaluate_value;
use latite_ir::{Binary, DType, Graph, Scalar, Tensor, Unary};
use pretty_assertions::assert_eq;

const CASES: &str = include_str!("../cases.txt");

fn tensor(text: &str) -> Tensor {
    let graph = Graph::parse(&format!("graph() {{ %x = const {text} return %x }}")).unwrap();
    graph.constant_of(graph.outputs[0].value).unwrap().clone()
}

fn evaluate(op: &str, operands: &[&str]) -> Tensor {
    let (name, attributes) = op.split_once(' ').unwrap_or((op, ""));
    let constants: String = operands.iter().enumerate().map(|(at, text)| format!("%x{at} = const {text}\n")).collect();
    let names = (0..operands.len()).map(|at| format!("%x{at}")).collect::<Vec<_>>().join(", ");
    let text = format!("symbol n 0.. hint 1 graph() {{ {constants} %y = {name} {names} {attributes}\n return %y }}");
    let graph = Graph::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    evaluate_value(&graph, graph.outputs[0].value).unwrap()
}

/// Sums may cancel, so ops that add many terms get an absolute tolerance too.
fn agrees(got: &Tensor, want: &Tensor, sums: bool) -> bool {
    let tolerance = match want.dtype() {
        DType::F16 => 1e-3,
        DType::BF16 => 8e-3,
        DType::F32 => 1e-6,
        _ => 1e-14,
    };
    let near = |a: f64, b: f64| b.is_finite() && (a - b).abs() <= tolerance * (b.abs() + f64::from(sums));
    got.ty() == want.ty()
        && got.values().zip(want.values()).all(|pair| match pair {
            (Scalar::Float(a), Scalar::Float(b)) => a == b || near(a, b) || a.is_nan() && b.is_nan(),
            (a, b) => a == b,
        })
}

fn cases() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    CASES.lines().map(|line| line.split_once(" | ").unwrap()).map(|(op, rest)| (op, rest.split(" | ").collect()))
}

#[test]
fn every_op_gives_the_reference_result() {
    let mut failures = Vec::new();
    for (op, tensors) in cases() {
        let (want, operands) = tensors.split_last().unwrap();
        let (got, want) = (evaluate(op, operands), tensor(want));
        let sums =
            ["matmul", "conv", "attention", "norm", "rotary", "recurrent"].iter().any(|name| op.starts_with(name));
        if !(if op.starts_with("cast") { got == want } else { agrees(&got, &want, sums) }) {
            failures.push(format!("{op}: {got:?} in place of {want:?}"));
        }
    }
    assert_eq!(failures, Vec::<String>::new());
}

#[test]
fn every_elementwise_op_has_a_case() {
    let names = Unary::ALL.iter().map(|op| op.name()).chain(Binary::ALL.iter().map(|op| op.name()));
    assert_eq!(names.filter(|name| cases().all(|(op, _)| op != *name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_log_softmax_near_zero_keeps_its_digits() {
    let first = evaluate("softmax log=true axis=0", &["f64[3] [0.0, -40.0, -40.0]"]).values().next().unwrap().to_f64();
    assert!((first / (-2.0 * f64::exp(-40.0)) - 1.0).abs() < 1e-12);
}

/// The frameworks leave these undefined, and the IR does not.
#[test]
fn undefined_corners_follow_the_op_definitions() {
    let floats = "f32[4] [nan, inf, -inf, -1.5]";
    assert_eq!(evaluate("cast to=i64", &[floats]), tensor("i64[4] [0, 9223372036854775807, -9223372036854775808, -1]"));
    assert_eq!(evaluate("cast to=i8", &[floats]), tensor("i8[4] [0, -1, 0, -1]"));
    assert_eq!(evaluate("cast to=u64", &[floats]), tensor("u64[4] [0, 18446744073709551615, 0, 0]"));
    assert_eq!(evaluate("reduce combine=max axes=[0]", &["i8[0] []"]), tensor("i8[1] [-128]"));
    assert_eq!(evaluate("reduce combine=min axes=[0]", &["f16[0] []"]), tensor("f16[1] [inf]"));
    let (data, rows, columns) = ("u8[2, 2] [1, 2, 3, 4]", "i64[4] [2, -1, 0, -3]", "i64[4] [0, -1, 2, 1]");
    assert_eq!(evaluate("gather axis=0 bounds=ignore", &[data, rows, columns]), tensor("u8[4] [0, 4, 0, 0]"));
    let written = evaluate("scatter axis=0 bounds=ignore", &[data, "u8[] 9", rows, columns]);
    assert_eq!(written, tensor("u8[2, 2] [1, 2, 3, 9]"));
}
