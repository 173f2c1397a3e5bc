//! Times the partitioner on random graphs: `cargo bench -p latite-passes --bench partition`.

use std::hint::black_box;
use std::time::Instant;

use fastrand::Rng;
use latite_ir::{Binary, Builder, DType, Graph, Op, Type};
use latite_passes::{PartitionOptions, Target, partition};

/// The best of this many is printed.
const RUNS: usize = 3;

/// Each node reads two of the `reach` nodes before it, and one in `rarity` is a `max`, which is kept on the CPU.
fn random_graph(nodes: usize, reach: usize, rarity: usize) -> latite_ir::Result<Graph> {
    let (mut random, mut builder) = (Rng::with_seed(1), Builder::new());
    let mut values = vec![builder.input("x", Type::new(DType::F32, [64, 64]))];
    while values.len() < nodes {
        let operands = [(); 2].map(|()| values[random.usize(values.len().saturating_sub(reach)..values.len())]);
        let op = if random.usize(..rarity) == 0 { Binary::Max } else { Binary::Add };
        values.push(builder.add(Op::Binary(op), &operands)?);
    }
    builder.output("y", values[nodes - 1]);
    Ok(builder.finish())
}

fn main() -> latite_ir::Result<()> {
    let options = PartitionOptions { keep_on_cpu: vec!["max".into()], ..Default::default() };
    println!("{:>9} {:>9} {:>10} {:>10} {:>8}", "nodes", "reach", "CPU nodes", "partitions", "ms");
    for nodes in [10_000, 100_000] {
        for (reach, rarity) in [(4, 10), (50, 1000), (nodes, 10)] {
            let graph = random_graph(nodes, reach, rarity)?;
            let found = partition(&graph, &Target::default(), &options);
            let time = |_| {
                let start = Instant::now();
                black_box(partition(black_box(&graph), &Target::default(), &options));
                start.elapsed().as_secs_f64() * 1e3
            };
            let (ms, partitions) = ((0..RUNS).map(time).fold(f64::INFINITY, f64::min), found.vulkan_partitions());
            println!("{nodes:>9} {reach:>9} {:>10} {partitions:>10} {ms:>8.1}", found.reasons.len());
        }
    }
    Ok(())
}
