//! A program written in format 1, which every later release must run.

use latite_ir::Dim;
use latite_runtime::{DType, Device, Program, Tensor};
use pretty_assertions::assert_eq;

use crate::kit::*;
use crate::variants::{numbered, one_word};

pub fn vector(dtype: DType, text: &str) -> Tensor {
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

/// `y = body(x)` on words, after the mending of format 1.
fn mended(count: usize, body: &str) -> Kit {
    let (mut kit, count) = (Kit::default(), Dim::from(count));
    let x = kit.input("x", DType::F32, &count);
    let (x, (output, y)) = (kit.import(x), kit.export(DType::F32, &count));
    kit.dispatch(&[x], &[y], &count, body);
    kit.output(output);
    kit.end_method("forward");
    kit.program.mend_format_1();
    kit
}

/// Where an instruction with this opcode starts, among those whose operands `match`.
fn find(spirv: &[u32], op: u32, matches: impl Fn(&[u32]) -> bool) -> Vec<usize> {
    let next = |&at: &usize| Some(at + (spirv[at] >> 16) as usize).filter(|&next| next < spirv.len());
    let starts = std::iter::successors(Some(5), next).filter(|&at| spirv[at] & 0xffff == op);
    starts.filter(|&at| matches(&spirv[at + 1..at + (spirv[at] >> 16) as usize])).collect()
}

#[test]
fn halves_are_rounded_to_the_nearest_and_not_left_to_the_driver() {
    // NumPy's float16 of each: ties, a value just past one, denormals, and both sides of the largest.
    let given = "1.00048828125 1.00146484375 -1.0005 0.1 1e-7 -3e-8 65519 65520 -1e9 0 -inf nan";
    let halves = "1 1.001953125 -1.0009765625 0.0999755859375 1.1920928955078125e-7 -5.960464477539063e-8 65504 inf -inf 0 -inf nan";
    let kit = mended(12, "B(i) = int(packHalf2x16(intBitsToFloat(ivec2(A(i), A(11 - i)))));");
    let packed = kit.load(&device()).session().unwrap().run(&[vector(DType::F32, given)]).unwrap().remove(0);
    let halves = vector(DType::F16, halves);
    let pairs = halves.bytes().chunks(2).zip(halves.bytes().chunks(2).rev());
    assert_eq!(packed.bytes()[..], Vec::from_iter(pairs.flat_map(|(low, high)| [low, high].concat())));
    assert!(kit.program.shaders.iter().all(|shader| find(&shader.spirv, 12, |it| it[3] == 58).is_empty()));

    // NumPy also keeps the top of a NaN's payload, and sets a bit if none is left.
    let nans = Tensor::new(DType::F32, [12], ints([0x7f80_0001, -1].repeat(6)).bytes().to_vec()).unwrap();
    let packed = kit.load(&device()).session().unwrap().run(&[nans]).unwrap().remove(0);
    assert_eq!(packed.bytes()[..4], [0x01, 0x7c, 0xff, 0xff]);
}

#[test]
fn views_that_are_written_may_alias() {
    let views = "#extension GL_EXT_buffer_reference_uvec2 : require
        layout(buffer_reference) restrict readonly buffer Source { int source[]; };
        layout(buffer_reference) restrict buffer Target { int target[]; };
        layout(binding = 1) buffer Pairs { ivec2 pairs[]; };
        layout(push_constant) uniform Slots { uvec2 slot; };";
    let mut kit = numbered(&[(&[], &[])]);
    kit.program.shaders[0].spirv =
        compile(&one_word(views, 1, "pairs[0].y + Source(slot).source[0] + Target(slot).target[0]"));
    let counts = |kit: &Kit| {
        let spirv = &kit.program.shaders[0].spirv;
        (find(spirv, 72, |it| it[2] == 19).len(), find(spirv, 71, |it| it[1] == 20).len())
    };
    assert_eq!(counts(&kit), (2, 0), "Restrict members and Aliased variables");
    kit.program.mend_format_1();
    assert_eq!(counts(&kit), (1, 2));
}

#[test]
fn the_variants_whose_norm_was_wrong_are_dropped() {
    let names =
        ["vector integer dot 32x2 columns", "vector integer dot 32x4 columns", "vector integer dot 8x2 columns"];
    let mut kit = numbered(&[(&[], &[]), (&[], &[]), (&[], &[])]);
    for (number, value) in
        ["int(inversesqrt(float(words[1])))", "1", "int(inversesqrt(float(words[1])))"].iter().enumerate()
    {
        kit.first_partition().kernels[0].variants[number].name = names[number].into();
        let shader = kit.first_dispatch(0, number).shader as usize;
        kit.program.shaders[shader].spirv = compile(&one_word("", 1, value));
    }
    kit.program.mend_format_1();
    assert_eq!(Vec::from_iter(kit.first_partition().kernels[0].variants.iter().map(|it| &*it.name)), names[1..]);
}
