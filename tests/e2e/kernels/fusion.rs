//! What fuses into one dispatch, and the kernel paths that only large or extreme operands take.

use latite::ir::{DType, Tensor};
use latite::runtime::Argument;
use pretty_assertions::assert_eq;

use super::{Setup, Suite, has_subgroups, offers};

/// Checks the results, and gives the kernels in the order that they ran.
fn kernels(suite: &Suite, scale: f64) -> Vec<String> {
    suite.check(Setup::Default, scale);
    let arguments: Vec<Argument> = suite.inputs.iter().map(Argument::from).collect();
    let mut session = Setup::Default.session(&suite.graph()).unwrap();
    session.profile(&arguments).unwrap().0.into_iter().map(|step| step.kernel).collect()
}

#[test]
fn a_chain_of_bitwise_ops_and_views_is_one_dispatch() {
    let mut suite = Suite::default();
    let (a, b) = (suite.random_input(DType::I16, &[33, 7]), suite.random_input(DType::I16, &[7, 33]));
    let turned = suite.node(format!("permute {b} order=[1, 0]"));
    let mut x = a.clone();
    for (op, other) in [("bitwise_xor", &turned), ("shift_left", &"3".to_owned()), ("bitwise_or", &a)] {
        x = suite.node(format!("{op} {x}, {other}"));
    }
    let inverted = suite.node(format!("bitwise_not {x}"));
    suite.case(format!("bitwise_and {inverted}, {turned}"));
    assert_eq!(kernels(&suite, 0.0), ["map"]);
}

#[test]
fn a_gated_layer_of_one_row_is_one_dispatch_with_its_norm_and_residual() {
    let mut suite = Suite::default();
    let (x, gain) = (suite.random_input(DType::F32, &[1, 40]), suite.random_constant(DType::F32, &[40]));
    let normed = suite.node(format!("norm {x} kind=rms axes=[1] epsilon=1e-5"));
    let scaled = suite.node(format!("mul {normed}, {gain}"));
    let [gate, up] = [(); 2].map(|()| {
        let weight = suite.random_constant(DType::F32, &[40, 40]);
        suite.node(format!("matmul {scaled}, {weight}"))
    });
    let opened = suite.node(format!("sigmoid {gate}"));
    let gated = suite.node(format!("mul {opened}, {up}"));
    suite.case(format!("add {gated}, {x}"));
    assert_eq!(kernels(&suite, 40.0), ["matmul"]);
}

#[test]
fn a_large_four_bit_product_of_one_row_uses_integer_dot_products() {
    // Neither side fills the last workgroup or its last step.
    let (n, k) = (2051, 2080);
    let (mut suite, mut random) = (Suite::default(), fastrand::Rng::with_seed(1));
    let codes: Vec<i8> = (0..n * k).map(|_| random.i8(-8..8)).collect();
    let codes = suite.constant(&Tensor::from_vec(DType::I8, [n, k], codes).unwrap());
    let scales = (0..n * k / 32).map(|_| random.i32(1..5) as f32 / 64.0);
    let scale = suite.constant(&Tensor::from_values(DType::F32, [n, k / 32], scales).unwrap());
    let zero = suite.constant(&Tensor::from_values(DType::I8, [1, 1], [1]).unwrap());
    let table = suite.node(format!("dequantize {codes}, {scale}, {zero} block=[1, 32]"));
    let (weight, x) = (suite.node(format!("permute {table} order=[1, 0]")), suite.random_input(DType::F32, &[1, k]));
    let normed = suite.node(format!("norm {x} kind=rms axes=[1] epsilon=1e-5"));
    suite.case(format!("matmul {normed}, {weight}"));
    let variants = suite.check(Setup::Half, 1.0);
    let can_dot = has_subgroups() && offers(latite_schema::Feature::IntegerDot);
    assert!(variants.iter().all(|name| name.contains("integer dot") == can_dot), "{variants:?} ran");
}

#[test]
fn attention_rescales_when_later_keys_score_far_higher() {
    let (queries, keys, width) = (24, 160, 8);
    let mut suite = Suite::default();
    let q = (0..queries * width).map(|at| (at % 7) as f32 / 2.0 - 1.0);
    let q = suite.input(Tensor::from_values(DType::F32, [1, 1, queries, width], q).unwrap());
    // Flat stretches, in which the maxima settle, with steps between them that would overflow a half's weights.
    let k = (0..keys * width).map(|at| (at / (64 * width) * 6) as f32 + (at % 5) as f32 / 4.0);
    let k = suite.input(Tensor::from_values(DType::F32, [1, 1, keys, width], k).unwrap());
    let v = suite.random_input(DType::F32, &[1, 1, keys, width]);
    suite.case(format!("attention {q}, {k}, {v} scale=1 empty_is_nan=false"));
    suite.check(Setup::Half, 4.0);
}

/// Fused whole, the shader would double in length with each layer.
#[test]
fn a_chain_of_concatenations_of_one_tensor_is_cut_into_kernels() {
    let mut suite = Suite::default();
    let mut x = suite.random_input(DType::I32, &[16]);
    for _ in 0..24 {
        let odd = suite.node(format!("slice {x} axis=0 start=1 step=2 len=8"));
        x = suite.node(format!("concat {odd}, {odd} axis=0"));
    }
    suite.returned.push(x);
    assert!(kernels(&suite, 0.0).len() > 1);
}
