//! Work that is too long for one workgroup, and passes through scratch tensors.

use latite::ir::DType;

use super::{Setup, Suite};

#[track_caller]
fn assert_ran(suite: &Suite, setup: Setup, scale: f64, wanted: &str) {
    let variants = suite.check(setup, scale);
    assert!(variants.iter().any(|name| name.contains(wanted)), "only {variants:?} ran");
}

#[test]
fn long_rows_are_cut_into_spans() {
    for setup in [Setup::Default, Setup::Minimum] {
        let mut suite = Suite::default();
        let (x, integers) = (suite.random_input(DType::F32, &[1, 70_004]), suite.random(DType::I64, &[2, 40_001]));
        let (tall, integers) = (suite.random_input(DType::F32, &[9001, 12]), suite.input_as(integers, "[2, n]"));
        suite.case(format!("reduce {x} combine=sum axes=[1]"));
        suite.case(format!("reduce {tall} combine=sum axes=[0]"));
        suite.case(format!("arg_reduce {tall} greatest=false axis=0"));
        suite.case(format!("arg_reduce {integers} greatest=true axis=1"));
        suite.case(format!("scan {x} combine=sum axis=1"));
        suite.case(format!("scan {integers} combine=sum axis=1"));
        suite.case(format!("softmax {x} log=true axis=1"));
        suite.case(format!("norm {x} kind=layer axes=[1] epsilon=1e-5"));
        assert_ran(&suite, setup, 1.0, "spans");
    }
}

#[test]
fn a_long_sort_is_merged_and_stable() {
    let mut suite = Suite::default();
    let (tied, distinct) = (suite.random_input(DType::F32, &[2, 2500]), suite.random(DType::I64, &[17_001]));
    let distinct = suite.input_as(distinct, "[n]");
    suite.case(format!("arg_sort {tied} descending=true axis=1"));
    suite.case(format!("arg_sort {distinct} descending=false axis=0"));
    assert_ran(&suite, Setup::Default, 0.0, "merged 2 times");
}
