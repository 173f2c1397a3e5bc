//! Infinities and NaN, which GLSL's own functions are not promised to take, and which most drivers' take all the same.

use latite::ir::{Binary, DType, Tensor, Unary};
use latite::runtime::{Program, ProgramFile};

use super::{Setup, Suite, differences, ops_on, rewritten};
use crate::support::{device, run_cpu};

const SPECIAL: [f64; 3] = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

const OP_EXTENDED: u32 = 12;
const OP_TYPE_BOOL: u32 = 20;
const OP_TYPE_FLOAT: u32 = 22;
const OP_CONSTANT_NULL: u32 = 46;
const OP_FUNCTION: u32 = 54;
const OP_IS_NAN: u32 = 156;
const OP_IS_INFINITE: u32 = 157;
const OP_SELECT: u32 = 169;
const PACK_HALVES: u32 = 58;
const MIN_AND_MAX: [u32; 2] = [37, 40];

/// A shader as a careless driver would run it. Its roundings, roots, exponentials, `clamp` and `others` read such a
/// value as zero, if it is their first operand and a scalar.
fn careless(spirv: &[u32], others: &[u32]) -> Vec<u32> {
    let (mut words, mut nulls, mut first_function, mut at) = (spirv[..5].to_vec(), Vec::new(), None, 5);
    let (mut floats, mut truth) = (Vec::new(), 0);
    while at < spirv.len() {
        let mut instruction = spirv[at..][..(spirv[at] >> 16) as usize].to_vec();
        at += instruction.len();
        match (instruction[0] & 0xffff, &mut instruction[1..]) {
            (OP_TYPE_BOOL, &mut [ty]) => truth = ty,
            (OP_TYPE_FLOAT, &mut [ty, _]) => floats.push(ty),
            (OP_FUNCTION, _) => first_function = first_function.or(Some(words.len())),
            (OP_EXTENDED, [_, _, _, PACK_HALVES, _]) => panic!("a shader leaves its halves to the driver"),
            (OP_EXTENDED, &mut [ty, _, _, function, ref mut x, ..])
                if floats.contains(&ty) && (matches!(function, 1..=3 | 8..=32 | 43) || others.contains(&function)) =>
            {
                for test in [OP_IS_NAN, OP_IS_INFINITE] {
                    let [zero, holds, chosen] = [0, 1, 2].map(|id| words[3] + id);
                    words[3] = chosen + 1;
                    nulls.extend([3 << 16 | OP_CONSTANT_NULL, ty, zero]);
                    words.extend([4 << 16 | test, truth, holds, *x, 6 << 16 | OP_SELECT, ty, chosen, holds, zero, *x]);
                    *x = chosen;
                }
            }
            _ => {}
        }
        words.extend(instruction);
    }
    let (declarations, functions) = words.split_at(first_function.unwrap());
    [declarations, &nulls, functions].concat()
}

fn check_on_a_careless_driver(suite: &Suite, others: &[u32]) {
    let graph = suite.graph();
    let lowered = latite::lower(graph.clone(), &Setup::Default.options()).unwrap();
    let file = ProgramFile::from_bytes(lowered.to_bytes().unwrap()).unwrap();
    let mut program = file.program().clone();
    program.shaders.iter_mut().for_each(|shader| shader.spirv = careless(&shader.spirv, others));
    let mut session = Program::new(device(), rewritten(&program, &file).unwrap()).unwrap().session().unwrap();
    let (got, want) = (session.run(&suite.inputs).unwrap(), run_cpu(&graph, &suite.inputs));
    let failures = differences(&graph, &got, &want, Setup::Default, 1.0);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn check_elementwise(dtype: DType) {
    let mut suite = Suite::default();
    let values = [0.0, 2.0, -2.0, 0.5, 2e-38, 127.0, 127.5, 128.0, 300.0, -300.0].into_iter().chain(SPECIAL);
    let row = suite.input(Tensor::from_values(dtype, [13], values).unwrap());
    let column = suite.node(format!("reshape {row} shape=[13, 1]"));
    for op in ops_on(dtype) {
        if Unary::from_name(op).is_some() {
            suite.case(format!("{op} {row}"));
        } else if Binary::from_name(op).is_some() {
            suite.case(format!("{op} {column}, {row}"));
        }
    }
    suite.case(format!("cast {row} to=f16"));
    check_on_a_careless_driver(&suite, &MIN_AND_MAX);
}

#[test]
fn elementwise_ops_carry_them_in_f32() {
    check_elementwise(DType::F32);
}

#[test]
fn elementwise_ops_carry_them_in_f64() {
    check_elementwise(DType::F64);
}

/// A compiler that sees an infinity may reason that none exists.
fn check_literals(dtype: DType) {
    let mut suite = Suite::default();
    for literal in ["inf", "-inf", "nan"] {
        let unary = ops_on(dtype).filter(|op| Unary::from_name(op).is_some()).map(|op| format!("{op} SPECIAL"));
        let binary = ops_on(dtype).filter(|op| Binary::from_name(op).is_some());
        let binary = binary.flat_map(|op| [format!("{op} SPECIAL, PLAIN"), format!("{op} PLAIN, SPECIAL")]);
        for case in unary.chain(binary).chain(["i64", "f16"].map(|to| format!("cast SPECIAL to={to}"))) {
            // Each op has a difference of its own, which is therefore computed in its shader.
            let (special, x) = (suite.node(format!("const {dtype}[] {literal}")), suite.random_input(dtype, &[8]));
            let difference = suite.node(format!("sub {special}, {x}"));
            suite.case(case.replace("SPECIAL", &difference).replace("PLAIN", &x));
        }
    }
    suite.check(Setup::Default, 1.0);
}

#[test]
fn literals_carry_them_in_f32() {
    check_literals(DType::F32);
}

#[test]
fn literals_carry_them_in_f64() {
    check_literals(DType::F64);
}

#[test]
fn softmax_norms_and_attention_carry_them() {
    let mut suite = Suite::default();
    let rows = SPECIAL.into_iter().chain([3.0]).flat_map(|special| [1.0, special, -2.0, 0.5]);
    let x = suite.input(Tensor::from_values(DType::F32, [4, 4], rows).unwrap());
    for (log, kind) in [(false, "layer"), (true, "rms")] {
        suite.case(format!("softmax {x} log={log} axis=1"));
        suite.case(format!("norm {x} kind={kind} axes=[1] epsilon=0.1"));
    }
    let [q, k, v] = [(); 3].map(|()| suite.random_input(DType::F32, &[1, 1, 4, 4]));
    suite.case(format!("attention {q}, {k}, {v}, {x} scale=0.1 empty_is_nan=false"));
    // The product of one row applies the norm itself.
    let row = suite.input(Tensor::from_values(DType::F32, [1, 64], [f64::INFINITY, 1.0].repeat(32)).unwrap());
    let normed = suite.node(format!("norm {row} kind=rms axes=[1] epsilon=0.1"));
    let weight = suite.constant(&Tensor::from_values(DType::F32, [64, 8], [1.0; 512]).unwrap());
    suite.case(format!("matmul {normed}, {weight}"));
    check_on_a_careless_driver(&suite, &[]);
}

#[test]
fn a_bitcast_sees_every_bit_of_a_half_that_was_only_moved() {
    let mut suite = Suite::default();
    let codes = Vec::from_iter((0..=u16::MAX).flat_map(u16::to_le_bytes));
    for (from, to) in [(DType::F16, DType::U16), (DType::U16, DType::F16)] {
        let x = suite.input(Tensor::new(from, [256, 256], codes.clone()).unwrap());
        let moved = suite.node(format!("permute {x} order=[1, 0]"));
        suite.case(format!("bitcast {moved} to={to}"));
    }
    let (graph, bytes) =
        (suite.graph(), |tensors: Vec<Tensor>| Vec::from_iter(tensors.iter().map(|it| it.bytes().to_vec())));
    for setup in [Setup::Default, Setup::Unfused, Setup::MinimumTexturesUnfused] {
        let outputs = setup.session(&graph).unwrap().run(&suite.inputs).unwrap();
        assert!(bytes(outputs) == bytes(run_cpu(&graph, &suite.inputs)), "{setup:?}");
    }
}

#[test]
fn a_bitcast_sees_every_bit_of_a_constant_nan() {
    for (from, to, nan) in [
        (DType::F16, DType::U16, &[0x01, 0x7d][..]),
        (DType::BF16, DType::U16, &[0x81, 0x7f]),
        (DType::F32, DType::U32, &[0x01, 0x00, 0x80, 0x7f]),
    ] {
        let mut suite = Suite::default();
        let signalling = suite.constant(&Tensor::new(from, [1], nan.to_vec()).unwrap());
        let (truths, x) = (suite.random_input(DType::Bool, &[16]), suite.random_input(from, &[16]));
        let chosen = suite.node(format!("select {truths}, {x}, {signalling}"));
        suite.case(format!("bitcast {chosen} to={to}"));
        suite.check(Setup::Default, 0.0);
    }
}

/// Each half, and the floats at and around the middle between it and the next.
#[test]
fn every_half_is_stored_as_the_cpu_rounds_it() {
    let codes = Vec::from_iter((0..=0x7c00_u16).flat_map(u16::to_le_bytes));
    let halves =
        Vec::from_iter(Tensor::new(DType::F16, [0x7c01], codes).unwrap().values().map(|it| it.to_f64() as f32));
    let around = |pair: &[f32]| {
        let middle = (pair[0] + pair[1].min(65536.0)) / 2.0;
        [pair[1], middle.next_down(), middle, middle.next_up()]
    };
    let floats = Vec::from_iter(halves.windows(2).flat_map(around).chain([f32::MAX]).flat_map(|x| [x, -x]));
    let mut suite = Suite::default();
    let x = suite.input(Tensor::from_values(DType::F32, [floats.len()], floats).unwrap());
    suite.case(format!("cast {x} to=f16"));
    let graph = suite.graph();
    let outputs = Setup::Minimum.session(&graph).unwrap().run(&suite.inputs).unwrap();
    assert!(outputs == run_cpu(&graph, &suite.inputs));
}

/// These pass through the driver's own conversions.
#[test]
fn half_textures_hold_them() {
    let mut suite = Suite::default();
    let x = suite.input(Tensor::from_values(DType::F16, [4, 3], SPECIAL.repeat(4)).unwrap());
    suite.case(format!("neg {x}"));
    suite.case(format!("cast {x} to=f32"));
    suite.check(Setup::Textures, 0.0);
}
