use latite_cpu::Interpreter;
use latite_ir::{Binary, DType, Graph, Op, Symbol, Tensor, Unary};
use latite_passes::{Options, Quantizer, Scheme, optimize_quantized, specialize};
use pretty_assertions::assert_eq;

use crate::random_graph::{LARGEST_SIZE, RandomGraph};
use crate::rewrites::{optimized, parse, random_inputs};

fn symbol(graph: &Graph, name: &str) -> Symbol {
    graph.symbols().into_iter().find(|symbol| symbol.name() == name).unwrap()
}

/// `LATITE_REWRITTEN_GRAPHS` asks for more.
#[test]
fn random_graphs_keep_their_results() {
    for seed in 0..std::env::var("LATITE_REWRITTEN_GRAPHS").map_or(300, |count| count.parse().unwrap()) {
        let random = RandomGraph::new(seed, 40, DType::ALL, false);
        let (general, _) = optimized(&random.graph, Options::default());
        let is_logical =
            |op: &Op| matches!(op, Op::Binary(op) if op.is_logical()) || *op == Op::Unary(Unary::LogicalNot);
        assert!(!general.nodes.iter().any(|node| is_logical(&node.op)));
        let (at_one, _) = optimized(&specialize(&general, &[(symbol(&general, "n"), 1)]).unwrap(), Options::default());
        for (graph, sizes) in [(&general, [LARGEST_SIZE, 1, 4]), (&at_one, [1; 3])] {
            let (mut old, mut new) = (Interpreter::new(&random.graph), Interpreter::new(graph));
            for (run, size) in (0..).zip(sizes) {
                let inputs = random.inputs(seed + run, size);
                let difference = random.difference(&new.run(&inputs).unwrap(), &old.run(&inputs).unwrap());
                assert_eq!(difference, None, "seed {seed}, n = {size}\n{}{}", random.graph, graph);
            }
        }
    }
}

#[test]
fn statistics_count_each_rule() {
    let graph = parse(
        "graph(%a: bool[4], %b: bool[4]) { %x = logical_or %a, %b; %y = logical_or %a, %b; %z = logical_not %a return %x, %y }",
    );
    let (_, statistics) = optimized(&graph, Options::default());
    assert_eq!(Vec::from_iter(statistics.rewrites), [("dead-code", 1), ("logical-to-bitwise", 2)]);
    assert_eq!((statistics.nodes_before, statistics.nodes_after), (5, 3));
}

/// Each link sets off a rule on the one before it, so a rewriter that recursed without bound would overflow its stack.
#[test]
fn a_long_chain_needs_no_deep_stack() {
    let links: String = (0..5000).map(|link| format!("%v{} = tanh %v{link}\n", link + 1)).collect();
    let graph = parse(&format!("graph(%v0: f32[3, 2]) {{ {links} %y = slice %v5000 axis=0 len=1 return %y }}"));
    let (after, _) = optimized(&graph, Options::default());
    let inputs = random_inputs(&graph, 0);
    assert_eq!(Interpreter::new(&after).run(&inputs), Interpreter::new(&graph).run(&inputs));
}

#[test]
fn specializing_fixes_shapes_and_keeps_conditions() {
    let graph = parse(
        "symbol n 1..8 hint 4 symbol at 0..5 hint 0
         graph(%x: f32[n], %position: i64[]) {
           read at = position[0]
           guard mod(n, 2) == 0 \"n must be even\"
           %y = iota len=n + at
           return %y
         }",
    );
    let fix = |n, at| specialize(&graph, &[(symbol(&graph, "n"), n), (symbol(&graph, "at"), at)]);
    assert_eq!(fix(3, 0).unwrap_err().to_string(), "size `n` cannot be 3: n must be even");
    assert_eq!(fix(2, 6).unwrap_err().to_string(), "size `at` cannot be 6: its bounds are 0..5");
    let fixed = fix(2, 1).unwrap();
    assert_eq!(fixed.ty(fixed.outputs[0].value).to_string(), "i64[3]");
    let x = Tensor::from_values(DType::F32, [2], [0.0, 0.0]).unwrap();
    let error = Interpreter::new(&fixed).run(&[x, Tensor::scalar(DType::I64, 2)]).unwrap_err();
    assert_eq!(error.to_string(), "size `at` must be 1");
}

/// The width, 40, is no multiple of the group.
const TIED_MODEL: &str = "graph(%ids: i64[3]) {
    %table = const f32[50, 40] 77.0; %angles = const f32[3, 40] 77.0; %w = const f32[40, 40] 77.0
    %x = gather %table, %ids axis=0 bounds=strict from(embed, \"\", tokens)
    %cos = gather %angles, %ids axis=0 bounds=strict; %turned = rotary %x, %cos, %cos interleaved=false
    %hidden = matmul %turned, %w from(layer, \"\"); %head = permute %table order=[1, 0]; %logits = matmul %hidden, %head
    return %logits
}";

#[test]
fn quantizing_packs_each_weight_once_and_reports_its_error() {
    let graph = parse(TIED_MODEL);
    let inputs = random_inputs(&graph, 0);
    let floats = |graph: &Graph| Interpreter::new(graph).run(&inputs).unwrap()[0].as_slice::<f32>().to_vec();
    let norm = |values: &mut dyn Iterator<Item = f32>| f64::from(values.map(|x| x * x).sum::<f32>().sqrt());
    // Rounding uniform values to 2^bits steps leaves an error of about 1 / 2^bits. The table has 6 bits or more.
    for (bits, rounds_activations, group, row_bytes) in [
        (4, false, 16, [30 + 6, 20 + 6]),
        (4, true, 32, [30 + 4, 20 + 4]),
        (5, false, 32, [34, 29]),
        (8, false, 32, [44; 2]),
    ] {
        let (scheme, error) = (Scheme { bits, rounds_inputs: rounds_activations }, 0.5f64.powi(bits as i32));
        let mut quantizer = Quantizer::new(scheme, group);
        let (quantized, statistics) =
            optimize_quantized(graph.clone(), &Options::default(), Some(&mut quantizer), &()).unwrap();
        let layers = statistics.quantized.iter().map(|layer| (&*layer.name, layer.bytes_before, layer.bytes_after));
        assert_eq!(Vec::from_iter(layers), [("tokens", 8000, 50 * row_bytes[0]), ("layer", 6400, 40 * row_bytes[1])]);
        assert!(
            statistics
                .quantized
                .iter()
                .all(|layer| (0.7..1.1).contains(&(layer.relative_error * f64::from(1 << layer.bits))))
        );

        let tables =
            quantized.nodes.iter().filter(|node| matches!(&node.op, Op::Const(tensor) if tensor.len() == 2000));
        assert_eq!(Vec::from_iter(tables.map(|node| node.ty.to_string())), ["i8[50, 40]"]);
        assert_eq!(quantized.nodes.iter().any(|node| node.op == Op::Binary(Binary::Min)), rounds_activations);
        let (got, want) = (floats(&quantized), floats(&graph));
        let distance = norm(&mut got.iter().zip(&want).map(|(a, b)| a - b)) / norm(&mut want.iter().copied());
        assert!(distance < 2.5 * error, "{scheme:?} strays by {distance}");
    }
}
