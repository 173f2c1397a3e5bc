mod files;
mod verify;

use std::collections::BTreeSet;

use latite_ir::{Graph, Op, Tensor};
use latite_plan::{Plan, Settings, Weights};
use latite_schema::Limits;

/// Plans a graph with the settings that its `# with:` line names. A constant that is filled with 7 counts from -7 to 7
/// instead, so that weights stay short to write and are no literals.
fn planned(text: &str) -> Plan {
    let mut graph = Graph::parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    for node in &mut graph.nodes {
        if let Op::Const(tensor) = &mut node.op
            && tensor.uniform_value().is_some_and(|value| value.to_f64() == 7.0)
        {
            let values = (0..tensor.len() as i64).map(|at| at % 15 - 7);
            *tensor = Tensor::from_values(tensor.dtype(), tensor.shape(), values).unwrap();
        }
    }
    let words = text.lines().find_map(|line| line.strip_prefix("# with:")).unwrap_or_default();
    let has = |word: &str| words.split_whitespace().any(|given| given == word);
    let in_f32 = graph.values().filter(|&value| graph.node(value).origin.name == "kept").collect();
    let settings = Settings {
        limits: Limits::MINIMUM,
        half: has("f16"),
        in_f32,
        textures: has("textures"),
        fuse: !has("no-fuse"),
    };
    let mut weights = Weights::default();
    let mut plan = Plan::new(&graph, &settings, &BTreeSet::new(), &mut weights).unwrap();
    plan.allocate(Vec::new(), &[], &mut weights).unwrap();
    plan
}
