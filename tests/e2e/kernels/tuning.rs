//! Tuning runs every variant whose conditions hold, in any order, and compares what they write.

use latite::ir::DType;
use latite::runtime::Argument;

use super::{Setup, Suite};
use crate::support::device;

#[test]
fn variants_with_scratch_agree() {
    let mut suite = Suite::with_symbols("symbol n 1..100 hint 50");
    let (varying, fixed) =
        (suite.random_input_as(DType::F32, &[2, 7], "[2, n]"), suite.random_input(DType::F32, &[64]));
    suite.case(format!("fourier {varying} type=f32[2, n, 2]"));
    suite.case(format!("fourier {fixed} type=f32[33, 2]"));
    let scores = suite.random_input(DType::F32, &[2, 600]);
    let sorted = suite.node(format!("arg_sort {scores} axis=1"));
    suite.case(format!("slice {sorted} axis=1 start=0 len=5"));
    let program = latite::lower(suite.graph(), &Setup::Default.options()).unwrap().load(device()).unwrap();
    let arguments = Vec::from_iter(suite.inputs.iter().map(Argument::from));
    let tuning = program.tune(latite::DEFAULT_METHOD, &arguments, 1).unwrap();
    assert!(tuning.discarded.is_empty(), "{:?}", tuning.discarded);
    assert!(tuning.dispatches.iter().any(|trial| trial.kernel == "fourier"));
}
