//! The tuned kernels, at sizes that fill their tiles and at sizes that do not.

use std::collections::BTreeSet;

use latite::ir::{DType, Tensor};
use latite_schema::Feature;

use super::{Setup, Suite, compiles_only, offers};

/// Tests would pass on the plain variants alone, so they also ask which ones ran.
#[track_caller]
fn assert_used_matrices(setup: Setup, variants: &BTreeSet<String>) {
    if setup == Setup::Half && offers(Feature::CooperativeMatrix) && !compiles_only() {
        assert!(variants.iter().any(|name| name.contains("coop")), "only {variants:?} ran");
    }
}

fn matmul(setup: Setup) {
    let mut suite = Suite::default();
    for [m, k, n] in [[1, 96, 130], [3, 67, 5], [64, 64, 128], [70, 50, 33], [9, 1030, 24]] {
        let (x, weight) = (suite.random_input(DType::F32, &[m, k]), suite.random_constant(DType::F32, &[k, n]));
        let (bias, residual) = (suite.random_constant(DType::F32, &[n]), suite.random_input(DType::F32, &[m, n]));
        let product = suite.node(format!("matmul {x}, {weight}"));
        let biased = suite.node(format!("add {product}, {bias}"));
        let active = suite.node(format!("max {biased}, 0.0"));
        suite.case(format!("add {active}, {residual}"));
    }
    for m in [1, 5, 37] {
        let x = suite.random_input(DType::F32, &[m, 48]);
        let [gate, up] = [(); 2].map(|()| {
            let weight = suite.random_constant(DType::F32, &[48, 42]);
            suite.node(format!("matmul {x}, {weight}"))
        });
        let gate = suite.node(format!("sigmoid {gate}"));
        suite.case(format!("mul {gate}, {up}"));
    }
    let (a, b) = (suite.random_input(DType::F32, &[2, 1, 40, 35]), suite.random_input(DType::F32, &[3, 17, 40]));
    let (a, b) =
        (suite.node(format!("permute {a} order=[0, 1, 3, 2]")), suite.node(format!("permute {b} order=[0, 2, 1]")));
    suite.case(format!("matmul {a}, {b}"));
    let (rows, weight) = (suite.random(DType::F32, &[21, 32]), suite.random_constant(DType::F32, &[32, 40]));
    let rows = suite.input_as(rows, "[m, 32]");
    suite.case(format!("matmul {rows}, {weight}"));
    assert_used_matrices(setup, &suite.check(setup, 4.0));
}

fn conv(setup: Setup) {
    let mut suite = Suite::default();
    // The input, the weight, the groups, and each axis's stride, dilation, spread and padding.
    let cases = [
        (&[1, 3, 19, 17][..], &[16, 3, 7, 7][..], 1, [2, 1, 1, 3]),
        (&[2, 32, 9, 9], &[40, 32, 3, 3], 1, [1, 1, 1, 1]),
        (&[1, 128, 15, 14], &[130, 128, 3, 3], 1, [1, 1, 1, 1]),
        (&[1, 24, 7, 5], &[17, 24, 1, 1], 1, [1, 1, 1, 0]),
        (&[1, 16, 8, 8], &[32, 16, 1, 1], 1, [2, 1, 1, 0]),
        (&[1, 12, 11, 10], &[12, 1, 5, 5], 12, [2, 1, 1, 2]),
        (&[1, 12, 6, 7], &[18, 4, 3, 2], 3, [1, 2, 1, 1]),
        (&[1, 8, 4, 5], &[6, 8, 4, 4], 1, [1, 1, 2, 2]),
        (&[2, 8, 9], &[6, 4, 7], 2, [1, 1, 3, 4]),
        (&[1, 4, 6], &[4, 1, 2], 4, [1, 1, 4, -1]),
        (&[1, 8, 7], &[5, 8, 3], 1, [1, 2, 2, 2]),
        (&[2, 10, 33], &[20, 10, 3], 1, [1, 1, 1, -1]),
        (&[1, 2, 4, 5, 3], &[3, 2, 3, 3, 3], 1, [1, 1, 1, 1]),
    ];
    for (x, weight, groups, [stride, dilation, spread, pad]) in cases {
        let axis = format!("(stride={stride} dilation={dilation} spread={spread} before={pad} after={pad})");
        let axes = vec![axis; x.len() - 2].join(", ");
        let bias = suite.random_constant(DType::F32, &[&weight[..1], &[1; 3][..x.len() - 2]].concat());
        let (x, weight) = (suite.random_input(DType::F32, x), suite.random_constant(DType::F32, weight));
        let sums = suite.node(format!("conv {x}, {weight} axes=[{axes}] groups={groups}"));
        suite.case(format!("add {sums}, {bias}"));
    }
    assert_used_matrices(setup, &suite.check(setup, 4.0));
}

fn attention(setup: Setup) {
    let mut suite = Suite::default();
    // Batch, heads, groups, queries, keys, and the two depths.
    let cases = [
        ([1, 2, 2, 64, 64, 32, 32], "none"),
        ([2, 4, 2, 37, 45, 16, 16], "bool"),
        ([1, 3, 1, 70, 70, 64, 64], "causal"),
        ([1, 1, 1, 19, 19, 16, 16], "earlier"),
        ([1, 1, 1, 18, 21, 16, 16], "least"),
        ([1, 6, 2, 1, 300, 64, 64], "bool"),
        ([1, 2, 2, 19, 23, 10, 6], "float"),
        ([1, 2, 1, 18, 20, 8, 8], "nan"),
        ([1, 1, 1, 17, 33, 160, 160], "float"),
    ];
    // A software driver takes a minute to compile the widest head for matrices.
    for ([b, h, g, l, s, d, e], kind) in cases.into_iter().filter(|(sizes, _)| !setup.is_half() || sizes[5] <= 64) {
        let operands = [[b, h, l, d], [b, g, s, d], [b, g, s, e]].map(|shape| suite.random_input(DType::F32, &shape));
        // The second query sees nothing.
        let seen = (0..b * l * s).map(|at| at / s != 1 && at * 7 % 11 < 6);
        let mask = match kind {
            "none" => None,
            "bool" | "nan" => Some(suite.input(Tensor::from_values(DType::Bool, [b, 1, l, s], seen).unwrap())),
            "float" | "least" => {
                let hidden = if kind == "least" { f32::MIN } else { f32::NEG_INFINITY };
                let terms = seen.enumerate().map(|(at, seen)| if seen { (at % 5) as f32 } else { hidden });
                Some(suite.input(Tensor::from_values(DType::F32, [b, 1, l, s], terms).unwrap()))
            }
            _ => {
                let positions = suite.node(format!("iota len={l}"));
                let queries = suite.node(format!("reshape {positions} shape=[{l}, 1]"));
                Some(suite.node(format!("{} {positions}, {queries}", if kind == "causal" { "le" } else { "lt" })))
            }
        };
        let operands = operands.into_iter().chain(mask).collect::<Vec<_>>().join(", ");
        suite.case(format!("attention {operands} scale=0.03125 empty_is_nan={}", kind == "nan"));
    }
    assert_used_matrices(setup, &suite.check(setup, 4.0));
}

fn quantized(setup: Setup) {
    let mut suite = Suite::default();
    // Rows, depth, outputs, the group, and the bits of a code.
    let cases = [
        (1, 256, 70, 32, 4),
        (40, 128, 72, 16, 4),
        (3, 512, 9, 256, 4),
        (7, 96, 35, 32, 4),
        (1, 100, 33, 64, 4),
        (35, 100, 33, 32, 4),
        (1, 96, 40, 96, 8),
        (33, 96, 40, 96, 8),
        (1, 128, 35, 32, 2),
        (1, 100, 35, 32, 3),
        (1, 128, 35, 32, 5),
        (18, 64, 35, 32, 6),
    ];
    // Codes of two planes, in rows that start at each alignment within a word.
    let unaligned = [(3, 33), (1, 34), (18, 36), (1, 40), (18, 48)];
    let unaligned = [3, 5, 6].into_iter().flat_map(|bits| unaligned.map(|(m, k)| (m, k, 7, k, bits)));
    for (index, (m, k, n, group, bits)) in cases.into_iter().chain(unaligned).enumerate() {
        let (mut random, span) = (fastrand::Rng::with_seed(index as u64), 1 << (bits - 1));
        let levels = (0..n * k).map(|_| random.i32(-span..span));
        let q = suite.constant(&Tensor::from_values(DType::I8, [n, k], levels).unwrap());
        let groups = usize::div_ceil(k, group);
        let scales = (0..n * groups).map(|_| random.i32(1..5) as f32 / span as f32);
        let scale = suite.constant(&Tensor::from_values(DType::F32, [n, groups], scales).unwrap());
        let zeros = (0..n * groups).map(|_| if index % 3 == 1 { random.i8(-8..8) } else { 0 });
        let zero = suite.constant(&Tensor::from_values(DType::I8, [n, groups], zeros).unwrap());
        let table = suite.node(format!("dequantize {q}, {scale}, {zero} block=[1, {group}]"));
        let (weight, x) =
            (suite.node(format!("permute {table} order=[1, 0]")), suite.random_input(DType::F32, &[m, k]));
        suite.case(format!("matmul {x}, {weight}"));
        if index % 3 == 0 {
            let ids = suite.input(Tensor::from_values(DType::I64, [3], [n as i64 - 1, 0, 5]).unwrap());
            suite.case(format!("gather {table}, {ids} axis=0 bounds=strict"));
        }
    }
    assert_used_matrices(setup, &suite.check(setup, 4.0));
}

fn long_rows(setup: Setup) {
    let mut suite = Suite::default();
    let (x, tall) = (suite.random_input(DType::F32, &[2, 5003]), suite.random_input(DType::F32, &[1030, 3]));
    for op in [
        "reduce {} combine=sum axes=[{axis}]",
        "arg_reduce {} greatest=true axis={axis}",
        "scan {} combine=sum axis={axis}",
    ] {
        suite.case(op.replace("{}", &x).replace("{axis}", "1"));
        suite.case(op.replace("{}", &tall).replace("{axis}", "0"));
    }
    suite.case(format!("softmax {x} log=true axis=1"));
    suite.case(format!("norm {x} kind=layer axes=[1] epsilon=1e-5"));
    suite.case(format!("arg_sort {x} descending=true axis=1"));
    for (cell, gates, units) in [("gru", 3, 37), ("tanh", 1, 37), ("relu", 1, 150)] {
        let shapes = [&[3, 2, gates * units][..], &[gates * units], &[1, 2, units]];
        let [x, bias, initial] = shapes.map(|shape| suite.random_input(DType::F32, shape));
        let weight = suite.random_constant(DType::F32, &[gates * units, units]);
        let weight = suite.node(format!("mul {weight}, 0.03125"));
        suite.case(format!("recurrent {x}, {weight}, {bias}, {initial} cell={cell}"));
    }
    suite.check(setup, 1.0);
}

macro_rules! in_each_setup {
    ($($layer:ident: $($name:ident = $setup:ident),*;)*) => {$(
        mod $layer {$(
            #[test]
            fn $name() {
                super::$layer(super::Setup::$setup);
            }
        )*}
    )*};
}

in_each_setup! {
    matmul: in_f32 = Default, in_f16 = Half, in_f16_on_the_minimum = MinimumHalf;
    conv: in_f32 = Default, in_f16 = Half, in_f16_on_the_minimum = MinimumHalf, in_textures = Textures, in_f16_textures = HalfTextures;
    attention: in_f32 = Default, in_f16 = Half, on_the_minimum = Minimum;
    quantized: in_f32 = Default, in_f16 = Half, on_the_minimum = Minimum;
    long_rows: in_f32 = Default, on_the_minimum = Minimum;
}
