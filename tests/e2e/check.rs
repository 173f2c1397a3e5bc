//! `latite check`.

use latite::Precision;
use latite::ir::{DType, Tensor};
use pretty_assertions::assert_eq;

use crate::support::{device, graph, options};

/// The first product, 8e-8, has one bit in f16, and `--precision f16` stores it for the second to read.
const UNDERFLOWS_HALF: &str = "state calls = i32[] 0
    graph(%x: f32[2, 16]) {
      %up = const f32[16, 16] 7e-5; %down = const f32[16, 16] 0.001
      %fine = abs %x from(before, abs)
      %large = matmul %fine, %up from(widen, linear)
      %small = matmul %large, %down from(narrow, linear, mlp.down)
      %y = neg %small from(after, neg)
      %calls = state calls; %more = add %calls, 1
      update calls = %more
      return %y as y
    }";

fn check(precision: Precision) -> latite::Check {
    let x = Tensor::from_values(DType::F32, [2, 16], [7e-5; 32]).unwrap();
    let options = options(|options| options.precision = precision);
    latite::check(graph(UNDERFLOWS_HALF), &options, device(), Some(vec![("x".into(), x)])).unwrap()
}

#[test]
fn outputs_and_states_are_compared() {
    let check = check(Precision::F32);
    assert!(check.passed(), "{check}");
    assert_eq!(Vec::from_iter(check.results.iter().map(|result| &*result.name)), ["y", "state calls"]);
}

#[test]
fn the_first_node_that_differs_is_named() {
    let check = check(Precision::F16);
    assert!(!check.passed());
    let text = check.to_string();
    assert!(text.contains("first node that differs: matmul, from `narrow`, op `linear`, in `mlp.down`"), "{text}");
}
