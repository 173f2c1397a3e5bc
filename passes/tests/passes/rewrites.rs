//! Each file in `tests/files` holds cases: a `## title`, a graph, `# expect:` and the graph that `optimize` makes of it.
//! Both graphs must also give the same results on the CPU. `LATITE_BLESS=1` writes the expected graphs anew.

use std::path::Path;

use latite_cpu::Interpreter;
use latite_ir::{DType, Graph, Op, Scalar, Tensor};
use latite_passes::{Options, Statistics, optimize};
use pretty_assertions::assert_eq;

const EXPECT: &str = "# expect:\n";

pub fn optimized(graph: &Graph, mut options: Options) -> (Graph, Statistics) {
    options.verify_each_pass = true;
    optimize(graph.clone(), &options).unwrap()
}

/// Floats in -2..2, mixed bools with some rows all false, and integers that may index any axis of extent 3.
pub fn random_tensor(random: &mut fastrand::Rng, dtype: DType, shape: &[usize]) -> Tensor {
    let row = shape.last().copied().unwrap_or(1);
    let values = (0..shape.iter().product()).map(|at: usize| match dtype {
        DType::Bool => Scalar::from(at / row != 1 && random.bool()),
        DType::I8 => random.i8(-8..8).into(),
        _ if dtype.is_float() => (4.0 * random.f64() - 2.0).into(),
        _ => random.i64(0..3).into(),
    });
    Tensor::from_values(dtype, shape, values).unwrap()
}

pub fn random_inputs(graph: &Graph, seed: u64) -> Vec<Tensor> {
    let mut random = fastrand::Rng::with_seed(seed);
    let shapes =
        graph.inputs.iter().map(|input| (input.ty.dtype, input.ty.shape.iter().map(|dim| dim.hint() as usize)));
    shapes.map(|(dtype, shape)| random_tensor(&mut random, dtype, &shape.collect::<Vec<_>>())).collect()
}

/// Parses a graph, and gives random contents to each constant that is filled with 77, so that weights stay short.
pub fn parse(text: &str) -> Graph {
    let mut graph = Graph::parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let mut random = fastrand::Rng::with_seed(0);
    for node in &mut graph.nodes {
        if let Op::Const(tensor) = &mut node.op
            && tensor.uniform_value().is_some_and(|value| value.to_f64() == 77.0)
        {
            *tensor = random_tensor(&mut random, tensor.dtype(), tensor.shape());
        }
    }
    graph
}

fn assert_same_results(before: &Graph, after: &Graph, title: &str) {
    let (mut old, mut new) = (Interpreter::new(before), Interpreter::new(after));
    for inputs in (0..3).map(|seed| random_inputs(before, seed)) {
        for (want, got) in old.run(&inputs).unwrap().iter().zip(new.run(&inputs).unwrap()) {
            assert_eq!(got.ty(), want.ty(), "{title}");
            let tolerance = if want.dtype().size() == 2 { 1e-2 } else { 2e-5 };
            for (got, want) in got.values().zip(want.values()) {
                let near = |a: f64, b: f64| (a - b).abs() <= tolerance * (1.0 + b.abs()) || a.is_nan() && b.is_nan();
                let near = matches!((got, want), (Scalar::Float(a), Scalar::Float(b)) if near(a, b));
                assert!(got == want || near, "{title}: {got:?} in place of {want:?}\n{}", after.abbreviated());
            }
        }
    }
}

fn check_file(name: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/files/{name}.lir"));
    let held = std::fs::read_to_string(&path).unwrap().replace('\r', "");
    let check_case = |case: &str| {
        let (source, title) = (case.split(EXPECT).next().unwrap().trim_end(), case.lines().next().unwrap());
        let before = parse(&format!("## {source}"));
        let (after, _) = optimized(&before, Options::default());
        assert_same_results(&before, &after, title);
        assert_same_results(&before, &optimized(&after, Options::default()).0, title);
        format!("## {source}\n{EXPECT}{}", after.abbreviated())
    };
    let found = held.split("## ").skip(1).map(check_case).collect::<Vec<_>>().join("\n");
    if std::env::var_os("LATITE_BLESS").is_some() {
        return std::fs::write(path, found).unwrap();
    }
    assert_eq!(found, held);
}

macro_rules! files {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check_file(stringify!($name));
        }
    )*};
}
files!(
    algebra, attention, constants, conv, dequantize, indexing, linear, logical, norms, positions, rotary, sharing,
    views
);
