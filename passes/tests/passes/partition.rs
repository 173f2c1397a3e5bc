use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use latite_cpu::{Interpreter, Sizes};
use latite_ir::{DType, Graph, Op, Tensor, Value};
use latite_passes::registry::{Reason, same_op};
use latite_passes::{Backend, PartitionOptions, Partitioning, Target, partition};
use pretty_assertions::assert_eq;

fn parse(text: &str) -> Graph {
    Graph::parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// Keeps on the CPU the nodes that end with `from("", host)`.
fn split(graph: &Graph) -> Partitioning {
    partition(graph, &Target::default(), &PartitionOptions { keep_on_cpu: vec!["host".into()], ..Default::default() })
}

fn backends(partitioning: &Partitioning) -> String {
    partitioning.segments.iter().map(|segment| if segment.backend == Backend::Cpu { 'C' } else { 'V' }).collect()
}

/// A graph of i32 vectors of several lengths, in which each step is one node.
fn plain_graph(random: &mut Rng, steps: usize) -> Graph {
    let mut text = String::from("graph(%0: i32[5], %1: i32[2]) {\n");
    for step in 2..steps + 2 {
        let [a, b] = [(); 2].map(|()| random.usize(..step).max(random.usize(..step)));
        let op = match random.usize(..5) {
            0 => format!("neg %{a}"),
            1 => format!("slice %{a} axis=0 len=1"),
            _ => format!("concat %{a}, %{b} axis=0"),
        };
        text += &format!("%{step} = {op} from(\"\", {})\n", if random.usize(..4) == 0 { "host" } else { "device" });
    }
    parse(&format!("{text} return %{} }}", steps + 1))
}

/// Tries every way to put the Vulkan nodes in `count` groups, and gives the fewest bytes across of those with no cycle.
fn brute_force(graph: &Graph, count: usize) -> Option<u64> {
    let on_vulkan: Vec<Value> = graph.values().filter(|&value| graph.node(value).origin.op == "device").collect();
    let groupings = (0..count.pow(on_vulkan.len() as u32)).map(|code| {
        let mut groups = vec![None; graph.nodes.len()];
        for (digit, value) in (0..).zip(&on_vulkan) {
            groups[value.index()] = Some(code / count.pow(digit) % count);
        }
        groups
    });
    groupings.filter(|groups| is_acyclic(graph, groups)).map(|groups| bytes_across(graph, &groups)).min()
}

/// Merges each group into one vertex, and peels off vertices that wait for no other.
fn is_acyclic(graph: &Graph, groups: &[Option<usize>]) -> bool {
    let vertex = |value: Value| groups[value.index()].map_or(value.index(), |group| graph.nodes.len() + group);
    let mut waits = [0u32; 32];
    for value in graph.values() {
        for &input in graph.node(value).inputs.iter().filter(|&&input| vertex(input) != vertex(value)) {
            waits[vertex(value)] |= 1 << vertex(input);
        }
    }
    let mut done = 0u32;
    while let Some(ready) = (0..32).find(|&at| done >> at & 1 == 0 && waits[at] & !done == 0) {
        done |= 1 << ready;
    }
    done == u32::MAX
}

fn bytes_across(graph: &Graph, groups: &[Option<usize>]) -> u64 {
    let copies = |(value, users): (Value, Vec<Value>)| {
        let own = groups[value.index()];
        let others: BTreeSet<_> = users.iter().map(|user| groups[user.index()]).filter(|&group| group != own).collect();
        let uploads = others.iter().flatten().count();
        let copies = match graph.op(value) {
            Op::Input(_) => uploads.saturating_sub(1),
            _ => uploads + usize::from(own.is_some() && !others.is_empty()),
        };
        copies as u64 * graph.ty(value).bytes().hint() as u64
    };
    graph.values().zip(graph.users()).map(copies).sum()
}

#[test]
fn the_count_is_the_least_that_brute_force_finds() {
    let mut counts = [0; 6];
    for seed in 0..400 {
        let graph = plain_graph(&mut Rng::with_seed(seed), 9);
        let found = split(&graph);
        let (count, fewest_bytes) = (0..).find_map(|count| Some((count, brute_force(&graph, count)?))).unwrap();
        assert_eq!(found.vulkan_partitions(), count, "{graph}");
        let on_vulkan = |owner: &usize| found.segments[*owner].backend == Backend::Vulkan;
        let groups: Vec<_> = found.owners(&graph).into_iter().map(|owner| owner.filter(on_vulkan)).collect();
        assert!(is_acyclic(&graph, &groups), "{graph}");
        assert_eq!(found.transfer_bytes, bytes_across(&graph, &groups), "{graph}");
        assert!(count > 2 || found.transfer_bytes == fewest_bytes, "{fewest_bytes} bytes would do: {graph}");
        counts[count] += 1;
    }
    assert!(counts[1..4].iter().all(|&graphs| graphs >= 10), "the graphs lack variety: {counts:?}");
}

/// Too large for brute force, and for the cuts to be settled in one round.
#[test]
fn large_graphs_keep_the_least_count_and_form_no_cycle() {
    for (seed, reach) in [(0, 4), (1, 60), (2, 20_000)] {
        let random = &mut Rng::with_seed(seed);
        let mut text = String::from("graph(%0: f32[4]) {\n");
        // For each node, whether it is on Vulkan, and the most times that a path to it enters Vulkan.
        let mut entries = vec![(false, 0)];
        for step in 1..20_000usize {
            let (operands, on_vulkan) =
                ([(); 2].map(|()| random.usize(step.saturating_sub(reach)..step)), random.u8(..9) > 0);
            let counts = operands.map(|at| entries[at].1 + usize::from(on_vulkan && !entries[at].0));
            entries.push((on_vulkan, counts[0].max(counts[1])));
            text +=
                &format!("%{step} = {} %{}, %{}\n", if on_vulkan { "add" } else { "max" }, operands[0], operands[1]);
        }
        let graph = parse(&(text + "return }"));
        let options = PartitionOptions { keep_on_cpu: vec!["max".into()], ..Default::default() };
        let found = partition(&graph, &Target::default(), &options);
        assert_eq!(Some(found.vulkan_partitions()), entries.iter().map(|&(_, count)| count).max());

        let owners = found.owners(&graph);
        let edges = graph.values().flat_map(|value| graph.node(value).inputs.iter().map(move |&input| (input, value)));
        let edges = edges.filter_map(|(from, to)| Some((owners[from.index()]? as u32, owners[to.index()]? as u32)));
        let in_order = (1..found.segments.len() as u32).map(|segment| (segment - 1, segment));
        let order = petgraph::Graph::<(), ()>::from_edges(edges.filter(|(from, to)| from != to).chain(in_order));
        assert!(petgraph::algo::toposort(&order, None).is_ok());
    }
}

/// A graph of `i64[4]` values with states, constants, arithmetic on sizes, and sizes that come from data.
fn rich_graph(random: &mut Rng, steps: usize) -> Graph {
    let mut heading = String::from("symbol n 1..9 hint 3; state a = i64[4] [1, 2, 3, 4]; state b = i64[4] -5\n");
    let mut body = String::from(
        "graph(%0: i64[4], %free: i64[n]) { %1 = state a; %2 = state b; %3 = const i64[4] [7, 0, -1, 3]
         %4 = sizes of=[n, 2*n, 1, n + 1]; %table = const i64[100] 9; %5 = slice %table axis=0 start=n len=4\n",
    );
    for step in 6..steps + 6 {
        let [a, b] = [(); 2].map(|()| random.usize(..step));
        let op = match random.usize(..12) {
            0 => {
                heading += &format!("symbol k{step} 0..4\n");
                body += &format!("%where{step} = nonzero %{a} symbol=k{step}\n");
                format!("sizes of=[k{step}, n*k{step}, 0, 1]")
            }
            1 => format!("slice %{a} axis=0 start=3 step=-1 len=4"),
            2 => format!("scan %{a} combine=sum axis=0"),
            3 => format!("state {}", ["a", "b"][a % 2]),
            _ => format!("{} %{a}, %{b}", random.choice(["add", "sub", "mul", "bitwise_xor"]).unwrap()),
        };
        body += &format!("%{step} = {op} from(n{step}, {})\n", if random.usize(..4) == 0 { "host" } else { "device" });
    }
    let [a, b, x, y, z] = [(); 5].map(|()| random.usize(..steps + 6));
    let swapped = if random.usize(..4) == 0 { (2, 1) } else { (a, b) };
    parse(&format!(
        "{heading}{body} update a = %{}; update b = %{}; return %{x}, %{y}, %{z}, %{x} }}",
        swapped.0, swapped.1
    ))
}

/// Runs the pieces in order, as the runtime does: an update takes effect as soon as its piece ends.
fn run_pieces(
    graph: &Graph,
    found: &Partitioning,
    inputs: &[Tensor],
    states: &mut HashMap<String, Tensor>,
) -> Vec<Tensor> {
    let cut = found.cut(graph);
    let mut sizes = Sizes::default();
    sizes.bind_inputs(graph, inputs).unwrap();
    let constant = |value| latite_cpu::evaluate_value(graph, value).unwrap();
    let mut values: Vec<Option<Tensor>> = cut.values.iter().map(|value| value.constant.map(constant)).collect();
    values.splice(..inputs.len(), inputs.iter().cloned().map(Some));
    for piece in &cut.pieces {
        assert_eq!(Graph::parse(&piece.graph.to_string()).as_ref(), Ok(&piece.graph));
        assert!(piece.backend == Backend::Vulkan || piece.graph.states.is_empty(), "state reached the CPU");
        let mut interpreter = Interpreter::new(&piece.graph);
        let names = || piece.graph.states.iter().map(|state| state.name.clone());
        interpreter.states_mut().iter_mut().zip(names()).for_each(|(state, name)| *state = states[&name].clone());
        let operands: Vec<Tensor> = piece.inputs.iter().map(|&at| values[at as usize].clone().unwrap()).collect();
        let results = interpreter.run_with_sizes(&operands, &mut sizes).unwrap();
        states.extend(names().zip(interpreter.states().iter().cloned()));
        for (&at, result) in piece.outputs.iter().zip(results) {
            assert_eq!(values[at as usize].replace(result), None, "a value is made twice");
        }
    }
    cut.outputs.iter().map(|&at| values[at as usize].clone().unwrap()).collect()
}

#[test]
fn the_pieces_compute_what_the_whole_does() {
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let graph = rich_graph(random, 2 + seed as usize % 40);
        let keep_on_cpu = vec!["host".into()];
        let options = PartitionOptions { keep_on_cpu, keep_islands_on_cpu: seed % 3 == 0, ..Default::default() };
        let found = partition(&graph, &Target::default(), &options);
        assert!(!backends(&found).contains("VV") && !backends(&found).contains("CC"), "{graph}");
        let mut whole = Interpreter::new(&graph);
        let mut states = graph.states.iter().map(|state| (state.name.clone(), state.initial.clone())).collect();
        for n in [3, 1, 9] {
            let vector = |len| Tensor::from_values(DType::I64, [len], (0..len).map(|_| random.i64(-2..3))).unwrap();
            let inputs = [4, n].map(vector);
            assert_eq!(run_pieces(&graph, &found, &inputs, &mut states), whole.run(&inputs).unwrap(), "{graph}");
            assert_eq!([&states["a"], &states["b"]], [&whole.states()[0], &whole.states()[1]], "{graph}");
        }
    }
}

#[test]
fn a_graph_with_no_cpu_node_is_one_partition_even_if_empty() {
    for body in ["return", "return %x", "%c = const f32[] 1; %d = neg %c; return %d", "%i = iota len=n; return %i"] {
        assert_eq!(backends(&split(&parse(&format!("graph(%x: f32[n]) {{ {body} }}")))), "V", "{body}");
    }
}

#[test]
fn arithmetic_on_a_found_size_splits_nothing() {
    let graph = parse(
        "symbol k 0..8; graph(%x: f32[8]) {
            %y = neg %x; %at = nonzero %y symbol=k from(\"\", host); %k = sizes of=[k]; %count = cast %k to=f32; return %count }",
    );
    assert_eq!(backends(&split(&graph)), "VC");
}

#[test]
fn a_node_that_only_uses_a_found_size_waits_for_it() {
    let graph = parse(
        "symbol k 0..8; graph(%x: f32[8]) {
            guard mod(k, 2) == 0 \"even\"
            %y = neg %x; %at = nonzero %y symbol=k from(\"\", host); %head = slice %x axis=0 len=k; return %head }",
    );
    let found = split(&graph);
    assert_eq!(backends(&found), "VCV");
    let guards: Vec<usize> = found.cut(&graph).pieces.iter().map(|piece| piece.graph.guards.len()).collect();
    assert_eq!(guards, [0, 1, 0]);
}

#[test]
fn large_constants_reach_the_cpu_as_inputs() {
    let graph = parse(
        "graph(%x: f32[65]) { %w = const f32[65] 2
            %y = mul %x, %w from(a, host); %z = add %y, 1 from(a, host); return %z }",
    );
    let cut = split(&graph).cut(&graph);
    assert_eq!(cut.values.iter().map(|value| value.constant).collect::<Vec<_>>(), [None, Some(Value::new(1)), None]);
    assert_eq!((&cut.pieces[0].inputs, &cut.pieces[0].nodes), (&vec![0, 1], &vec!["a".to_owned()]));
}

#[test]
fn only_an_island_that_is_not_worth_reaching_stays_on_the_cpu() {
    let graph = parse(
        "graph(%x: f32[256, 256]) {
            %a = matmul %x, %x; %b = slice %a axis=0 len=1 from(b, host); %c = neg %b; %d = abs %c from(d, host)
            %e = add %d, %x; %f = matmul %e, %e; return %f }",
    );
    assert_eq!(backends(&split(&graph)), "VCVCV");
    let options =
        PartitionOptions { keep_on_cpu: vec!["host".into()], keep_islands_on_cpu: true, ..Default::default() };
    let found = partition(&graph, &Target::default(), &options);
    assert_eq!(backends(&found), "VCV");
    assert_eq!(found.reasons[&Value::new(3)], Reason::CostlyIsland { reach_micros: 50, work_micros: 0 });
}

#[test]
fn each_refusal_has_its_reason() {
    let reason = |target: &str, input: &str, op: &str| {
        let graph = parse(&format!("symbol k 0..; graph(%x: {input}) {{ %y = {op}; return %y }}"));
        let names = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        let (glsl_ops, cpu_ops) = (names(&["shaded", "both"]), names(&["called", "both"]));
        let options = PartitionOptions { glsl_ops, cpu_ops, keep_on_cpu: vec!["Abs".into()], ..Default::default() };
        partition(&graph, &Target::built_in(target).unwrap(), &options).reasons.values().next().map(Reason::code)
    };
    assert_eq!(reason("default", "f64[2]", "neg %x"), None);
    assert_eq!(reason("desktop", "f64[2]", "neg %x"), None);
    assert_eq!(reason("android-2022", "f64[2]", "neg %x"), Some("missing_feature"));
    assert_eq!(reason("android-2022", "f32[2]", "cast %x to=f64"), Some("missing_feature"));
    assert_eq!(reason("vulkan-1.1-minimum", "u64[2]", "mul %x, %x"), None);
    assert_eq!(reason("desktop", "f64[2]", "sin %x"), Some("no_kernel"));
    assert_eq!(reason("default", "f32[2]", "nonzero %x symbol=k"), None);
    assert_eq!(reason("default", "u8[2147483647]", "neg %x"), None);
    assert_eq!(reason("default", "u8[n, n]", "neg %x"), None);
    assert_eq!(reason("default", "u8[65536, 32768]", "reduce %x combine=sum axes=[0]"), Some("too_large"));
    assert_eq!(reason("default", "f32[2]", "abs %x"), Some("kept_on_cpu"));
    assert_eq!(reason("default", "f32[2]", "foreign %x name=other type=f32[2]"), Some("unknown_op"));
    assert_eq!(reason("default", "f32[2]", "foreign %x name=called type=f32[2]"), Some("cpu_kernel_only"));
    assert_eq!(reason("default", "f32[2]", "foreign %x name=shaded type=f32[2]"), None);
    assert_eq!(reason("default", "f32[2]", "foreign %x name=both type=f32[2]"), None);
}

#[test]
fn an_op_goes_by_its_usual_spellings() {
    let families: [&[&str]; 6] = [
        &["logical_or", "aten.logical_or.default", "torch.ops.aten.logical_or_.default", "aten::logical_or", "Or"],
        &["bitwise_or", "aten.__or__.Tensor", "aten.__ior__.Scalar", "__or__", "BitwiseOr", "bitwise_or.Tensor"],
        &["matmul", "MatMul", "aten.matmul.default", "torch.matmul"],
        &["MatMulNBits", "com.microsoft.MatMulNBits", "com.microsoft::MatMulNBits"],
        &["softmax", "aten._softmax.default", "aten.softmax.int", "Softmax"],
        &["default"],
    ];
    let names = || families.iter().enumerate().flat_map(|(family, names)| names.iter().map(move |name| (family, name)));
    for ((family, a), (other, b)) in names().flat_map(|a| names().map(move |b| (a, b))) {
        assert_eq!(same_op(a, b), family == other, "{a} and {b}");
    }
}
