//! Random graphs. `LATITE_RANDOM_GRAPHS=FIRST..END` picks other seeds, and a failure prints a graph cut down to it.

use latite::ir::{DType, Graph, Input, Op};
use latite_cpu::Interpreter;

use super::Setup;
use super::random_graph::{LARGEST_SIZE, RandomGraph};

fn failure(random: &RandomGraph, seed: u64, setup: Setup) -> Option<String> {
    let mut gpu = match setup.session(&random.graph) {
        Ok(session) => session,
        Err(error) => return Some(error.to_string()),
    };
    let mut cpu = Interpreter::new(&random.graph);
    (0..).zip([5, 1, LARGEST_SIZE]).find_map(|(run, size)| {
        let inputs = random.inputs(seed + run, size);
        let problem = match gpu.run(&inputs) {
            Ok(outputs) => random.difference(&outputs, &cpu.run(&inputs).unwrap())?,
            Err(error) => error.to_string(),
        };
        Some(format!("at n = {size}: {problem}"))
    })
}

/// Drops outputs and updates, and then turns nodes into inputs, for as long as the graph still fails.
fn shrink(mut random: RandomGraph, seed: u64, setup: Setup) -> RandomGraph {
    let tidy = |graph: Graph| latite_passes::specialize(&graph, &[]).unwrap();
    let attempt = |random: &mut RandomGraph, change: &dyn Fn(&mut Graph)| {
        let mut smaller = random.clone();
        change(&mut smaller.graph);
        smaller.graph = tidy(smaller.graph);
        if failure(&smaller, seed, setup).is_some() {
            *random = smaller;
        }
    };
    attempt(&mut random, &|graph| graph.updates.clear());
    for output in random.graph.outputs.clone() {
        attempt(&mut random, &|graph| graph.outputs.retain(|other| other.name != output.name));
    }
    for index in (0..random.graph.nodes.len()).rev() {
        if random.graph.nodes.get(index).is_some_and(|node| !node.inputs.is_empty() && node.ty.dtype.is_float()) {
            attempt(&mut random, &|graph| {
                graph
                    .inputs
                    .push(Input { name: format!("cut{}", graph.inputs.len()), ty: graph.nodes[index].ty.clone() });
                (graph.nodes[index].op, graph.nodes[index].inputs) = (Op::Input(graph.inputs.len() - 1), Vec::new());
            });
        }
    }
    random
}

fn check_seeds(setup: Setup, first: u64) {
    let asked = std::env::var("LATITE_RANDOM_GRAPHS").ok();
    let bounds = asked.map(|range| range.split("..").map(|seed| seed.parse().unwrap()).collect::<Vec<u64>>());
    let dtypes: Vec<DType> =
        DType::ALL.iter().copied().filter(|&dtype| dtype != DType::F64 || setup.has_f64()).collect();
    for seed in bounds.map_or(first..first + 3, |bounds| first + bounds[0]..first + bounds[1]) {
        let random = RandomGraph::new(seed, 40, &dtypes, setup.is_half());
        if failure(&random, seed, setup).is_some() {
            let small = shrink(random, seed, setup);
            panic!(
                "seed {seed} in {setup:?}: {}\n{}",
                failure(&small, seed, setup).unwrap(),
                small.graph.abbreviated()
            );
        }
    }
}

#[test]
fn fused() {
    check_seeds(Setup::Default, 0);
}

#[test]
fn in_f16() {
    check_seeds(Setup::Half, 500_000);
}

#[test]
fn unfused() {
    check_seeds(Setup::Unfused, 100_000);
}

#[test]
fn in_textures() {
    check_seeds(Setup::Textures, 200_000);
}

#[test]
fn on_the_minimum() {
    check_seeds(Setup::Minimum, 300_000);
}

#[test]
fn unfused_in_textures_on_the_minimum() {
    check_seeds(Setup::MinimumTexturesUnfused, 400_000);
}
