//! A program written in format 1, which every later release must run.

use latite_runtime::{DType, Device, Program, Tensor};
use pretty_assertions::assert_eq;

use crate::kit::routes;

fn vector(dtype: DType, text: &str) -> Tensor {
    let values: Vec<f64> = text.split_whitespace().map(|number| number.parse().unwrap()).collect();
    Tensor::from_values(dtype, [values.len()], values).unwrap()
}

#[test]
fn the_sample_gives_what_pytorch_gave() {
    for options in routes() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format1/sample.ltp");
        let program = Program::load(&Device::open(&options).unwrap(), path).unwrap();
        assert_eq!(program.self_test().unwrap(), 1);
        let mut session = program.session().unwrap();
        for line in include_str!("../format1/expected.txt").lines().skip(1) {
            let [ids, total, large] = line.split('|').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let outputs = session.run(&[vector(DType::I64, ids)]).unwrap();
            assert_eq!(outputs, [vector(DType::F32, total), vector(DType::I64, large)]);
        }
        assert_eq!(session.state("total").unwrap(), vector(DType::F32, "102 109.5 117 124.5"));
    }
}
