//! Every op on every dtype that the registry claims for it.

use latite::ir::{Binary, Combine, DType, PadMode, Scalar, Tensor, Unary};

use super::{Setup, Suite, compiles_only, ops_on};

/// The values that break careless kernels.
fn extremes(dtype: DType) -> Vec<Scalar> {
    let Some((least, most)) = dtype.int_range() else {
        let floats = [0.0, -0.0, 1.0, -1.5, 2.5, 0.3, 1e-3, -7.0, 3.0, 100.0, -300.0, f64::INFINITY, -f64::INFINITY];
        return floats.into_iter().chain([f64::NAN, -1.0]).map(Scalar::Float).collect();
    };
    let bits = i128::from(dtype.bits());
    let integers =
        [0, 1, -1, 2, -3, 7, bits - 1, bits, least, most, least + 1, most / 2 + 1, most / 3, 1 << 32, -(1 << 31)];
    integers.into_iter().map(|value| Scalar::Int(value.clamp(least, most))).collect()
}

fn add_cases(suite: &mut Suite, dtype: DType, ops: &[&str], has_f64: bool) {
    let values = extremes(dtype);
    let row = suite.input(Tensor::from_values(dtype, [values.len()], values.clone()).unwrap());
    let column = suite.node(format!("reshape {row} shape=[{}, 1]", values.len()));
    let grid = suite.node(format!("reshape {row} shape=[5, 3]"));
    let (x, truths) = (suite.random_input(dtype, &[3, 5, 7]), suite.random_input(DType::Bool, &[5, 1]));
    let empty = suite.random_input(dtype, &[2, 0]);
    let combines = || Combine::ALL.iter().filter(|combine| dtype != DType::Bool || **combine >= Combine::Min);
    for &op in ops {
        let cases = match op {
            _ if Unary::from_name(op).is_some() => vec![format!("{op} {row}")],
            _ if Binary::from_name(op).is_some() => vec![format!("{op} {column}, {row}")],
            "select" => vec![format!("select {truths}, {x}, {}", suite.random_input(dtype, &[7]))],
            "cast" => {
                let held = DType::ALL.iter().filter(|&&to| has_f64 || to != DType::F64);
                held.map(|to| format!("cast {row} to={to}")).collect()
            }
            "bitcast" => {
                let alike = DType::ALL.iter().filter(|to| to.size() == dtype.size() && to.is_int() && **to != dtype);
                alike.take(1).map(|to| format!("bitcast {row} to={to}")).collect()
            }
            "reshape" => vec![format!("reshape {x} shape=[7, 15]"), format!("reshape {empty} shape=[0]")],
            "permute" => vec![format!("permute {x} order=[2, 0, 1]")],
            "expand" => vec![format!("expand {column} shape=[2, {}, 3]", values.len())],
            "slice" => vec![format!("slice {x} axis=2 start=5 step=-2 len=3")],
            "windows" => vec![format!("windows {x} axis=1 size=2 step=2 dilation=2")],
            "pad" => {
                let fill = suite.random_input(dtype, &[]);
                let padded = PadMode::ALL.iter().enumerate().fold(grid.clone(), |x, (index, &mode)| {
                    let fill = if mode == PadMode::Constant { format!(", {fill}") } else { String::new() };
                    suite.node(format!("pad {x}{fill} axis={} before=7 after=2 mode={mode}", index % 2))
                });
                vec![format!("reshape {padded} shape=[23*21]")]
            }
            "concat" => vec![format!("concat {x}, {} axis=2", suite.random_input(dtype, &[3, 5, 2]))],
            "gather" => {
                let indices = [(DType::I64, &[4, 1][..]), (DType::I8, &[9])]
                    .map(|(dtype, shape)| suite.random_input(dtype, shape));
                vec![format!("gather {x}, {} axis=1 bounds=ignore", indices.join(", "))]
            }
            "scatter" => {
                let [distinct, repeated] =
                    [[4, -4, 0], [1, 3, 1]].map(|at| suite.input(Tensor::from_values(DType::I32, [3], at).unwrap()));
                let updates = suite.random_input(dtype, &[3, 7]);
                let combined = combines().map(|combine| {
                    format!("scatter {x}, {updates}, {repeated} axis=1 bounds=strict combine={combine}")
                });
                combined.chain([format!("scatter {x}, {updates}, {distinct} axis=1 bounds=signed")]).collect()
            }
            "iota" => vec!["iota len=5".into()],
            "sizes" => {
                let dynamic = suite.random(dtype, &[3]);
                suite.input_as(dynamic, "[n]");
                vec!["sizes of=[n, 7, 5 - 2*n]".into()]
            }
            "reduce" => {
                let each = combines().map(|combine| format!("reduce {grid} combine={combine} axes=[1]"));
                each.chain([
                    format!("reduce {x} combine=max axes=[0, 2]"),
                    format!("reduce {empty} combine=min axes=[1]"),
                ])
                .collect()
            }
            "arg_reduce" => {
                vec![format!("{op} {grid} greatest=true axis=0"), format!("{op} {x} greatest=false axis=2")]
            }
            "scan" => combines().step_by(3).map(|combine| format!("scan {grid} combine={combine} axis=1")).collect(),
            "arg_sort" => {
                vec![format!("{op} {row} descending=false axis=0"), format!("{op} {x} descending=true axis=1")]
            }
            "softmax" => vec![format!("softmax {grid} log=false axis=1"), format!("softmax {x} log=true axis=1")],
            "norm" => vec![
                format!("norm {x} kind=layer axes=[0, 2] epsilon=0.1"),
                format!("norm {x} kind=rms axes=[2] epsilon=0.0"),
            ],
            "rotary" => {
                let [x, cos, sin] = [&[3, 2, 6][..], &[2, 6], &[6]].map(|shape| suite.random_input(dtype, shape));
                [true, false].map(|interleaved| format!("rotary {x}, {cos}, {sin} interleaved={interleaved}")).into()
            }
            "fourier" => vec![format!("fourier {x}, {x} inverse=1 type={dtype}[3, 5, 4, 2]")],
            "matmul" => vec![format!("matmul {x}, {}", suite.random_input(dtype, &[7, 3]))],
            "conv" => {
                let weight = suite.random_input(dtype, &[2, 5, 3]);
                vec![format!("conv {x}, {weight} axes=[(stride=2 dilation=1 spread=1 before=1 after=2)] groups=1")]
            }
            "attention" => {
                let [q, k, v] =
                    [[1, 2, 5, 3], [1, 1, 4, 3], [1, 1, 4, 7]].map(|shape| suite.random_input(dtype, &shape));
                vec![format!("attention {q}, {k}, {v}, {truths} scale=0.1 empty_is_nan=false")]
            }
            "capped_attention" => {
                let [q, k, v, sinks] = [[1, 2, 5, 3], [1, 1, 4, 3], [1, 1, 4, 7], [1, 2, 1, 1]]
                    .map(|shape| suite.random_input(dtype, &shape));
                vec![format!(
                    "capped_attention {q}, {k}, {v}, {truths}, {sinks} scale=2 slope=0.1 type={dtype}[1, 2, 5, 7]"
                )]
            }
            "recurrent" => {
                let shapes = [&[3, 2, 12][..], &[12, 3], &[12], &[2, 2, 3]];
                vec![format!("recurrent {} cell=lstm", shapes.map(|shape| suite.random_input(dtype, shape)).join(", "))]
            }
            "dequantize" => {
                let (scale, zero) =
                    (suite.random_input(DType::F32, &[1, 3, 2]), suite.random_input(DType::I8, &[3, 1, 2]));
                vec![format!("dequantize {x}, {scale}, {zero} block=[1, 2, 4]")]
            }
            "item" => {
                let one = suite.input(Tensor::scalar(dtype, 1));
                suite.symbols += "\nsymbol read 0..1";
                suite.node(format!("item {one} symbol=read"));
                vec!["iota len=read + 2".into()]
            }
            "nonzero" => {
                suite.symbols += "\nsymbol found 0..15";
                vec![format!("nonzero {grid} symbol=found")]
            }
            "suppress" => {
                let corners = (0..12).flat_map(|at| [at % 5, at % 3, at % 5 + 4, at % 3 + 4]);
                let boxes = suite.input(Tensor::from_values(dtype, [1, 12, 4], corners).unwrap());
                let scores =
                    suite.input(Tensor::from_values(dtype, [1, 2, 12], (0..24).map(|at| at * 7 % 25)).unwrap());
                let most = suite.input(Tensor::scalar(DType::I64, 3));
                let [overlap, least] = [0.375, 2.5].map(|limit| suite.input(Tensor::scalar(dtype, limit)));
                suite.symbols += "\nsymbol kept 0..24";
                vec![format!("suppress {boxes}, {scores}, {most}, {overlap}, {least} symbol=kept")]
            }
            "choose" => {
                let (dynamic, other) = (suite.random(dtype, &[3]), suite.random_input(dtype, &[3, 5, 7]));
                suite.input_as(dynamic, "[odd]");
                let sides = ["mod(odd, 2)", "1 - mod(odd, 2)"].map(|size| suite.node(format!("sizes of=[{size}]")));
                sides.map(|side| format!("choose {side}, {x}, {other} type={dtype}[3, 5, 7]")).into()
            }
            // The loop below has them.
            "carry" | "repeat" => Vec::new(),
            "last" => {
                let (ty, count) = (format!("type={dtype}[5, 3]"), suite.node("const i64[] 3".into()));
                let old = suite.node(format!("carry {grid} id=0 index=0 {ty}"));
                let turned = suite.node(format!("permute {old} order=[1, 0]"));
                let new = suite.node(format!("reshape {turned} shape=[5, 3]"));
                let repeat = suite.node(format!("repeat {count}, {old}, {new} id=0 exits=0 type=bool[]"));
                vec![format!("last {repeat} index=0 {ty}")]
            }
            _ => panic!("the registry claims `{op}`, and no case tests it"),
        };
        cases.into_iter().for_each(|case| suite.case(case));
    }
}

fn check_rows(dtype: DType, setup: Setup) {
    let mut ops = Vec::from_iter(ops_on(dtype));
    if compiles_only() {
        // The host would read their sizes from memory that nothing wrote.
        ops.retain(|op| !["item", "nonzero", "suppress"].contains(op));
    }
    let mut suite = Suite::default();
    add_cases(&mut suite, dtype, &ops, setup.has_f64());
    suite.check(setup, 1.0);
}

/// Its shader declares no double, and needs the feature all the same.
#[test]
fn a_scatter_of_an_f64_literal_runs() {
    let mut suite = Suite::default();
    let (x, at) = (suite.random_input(DType::F64, &[3]), suite.input(Tensor::scalar(DType::I64, 1)));
    let literal = suite.node("const f64[] 3.25".into());
    suite.case(format!("scatter {x}, {literal}, {at} axis=0 bounds=strict"));
    suite.check(Setup::Default, 0.0);
}

/// Truncation would be wrong by a whole step on half of these.
#[test]
fn stored_halves_are_rounded_to_the_nearest() {
    let mut suite = Suite::default();
    let near_one = (0..64).map(|at| (1.0 + at as f32 / 4096.0) * if at % 3 == 0 { -1.0 } else { 1.0 });
    let x = suite.input(Tensor::from_values(DType::F32, [64], near_one).unwrap());
    let halves = suite.node(format!("cast {x} to=f16"));
    suite.case(format!("bitcast {halves} to=u16"));
    suite.check(Setup::Default, 0.0);
}

/// A product with the identity shows what was stored between two convolutions.
#[test]
fn activations_are_rounded_to_the_nearest_half_in_either_storage() {
    let model = |rounding: &str| {
        let conv = "axes=[(stride=1 dilation=1 spread=1 before=0 after=0)] groups=1";
        crate::support::graph(&format!(
            "graph(%x: f32[1, 16, 64], %w: f32[16, 16, 1], %fine: f32[64]) {{
                %a = conv %x, %w {conv}; %b = add %a, %fine; {rounding}; %y = conv %h, %w {conv}; return %y
            }}"
        ))
    };
    let inputs = [
        Tensor::from_values(DType::F32, [1, 16, 64], (0..1024).map(|at| [1, -2, 1][at % 3])).unwrap(),
        Tensor::from_values(DType::F32, [16, 16, 1], (0..256).map(|at| at % 17 == 0)).unwrap(),
        Tensor::from_values(DType::F32, [64], (0..64).map(|at| at as f32 / 5000.0)).unwrap(),
    ];
    let expected = crate::support::run_cpu(&model("%c = cast %b to=f16; %h = cast %c to=f32"), &inputs);
    for setup in [Setup::Half, Setup::HalfTextures] {
        let outputs = setup.session(&model("%h = cast %b to=f32")).unwrap().run(&inputs).unwrap();
        assert!(compiles_only() || outputs == expected, "{setup:?}");
    }
}

macro_rules! rows {
    ($($name:ident: $dtype:ident in $setup:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            check_rows(DType::$dtype, Setup::$setup);
        }
    )*};
}

rows! {
    on_bool: Bool in Default, on_i8: I8 in Default, on_u8: U8 in Default, on_i16: I16 in Default, on_u16: U16 in Default,
    on_i32: I32 in Default, on_u32: U32 in Default, on_i64: I64 in Default, on_u64: U64 in Default,
    on_f16: F16 in Default, on_bf16: BF16 in Default, on_f32: F32 in Default, on_f64: F64 in Default,
    on_i8_without_byte_storage: I8 in Minimum, on_f16_without_half_storage: F16 in Minimum,
}
