//! The graph for Graphviz, with a cluster for each segment.

use petgraph::Graph;
use petgraph::dot::{Config, Dot};
use petgraph::graph::NodeIndex;

use super::fates::Kind;
use super::{Report, SegmentFigures};

const VULKAN_COLOURS: [&str; 5] = ["#bfdbfe", "#bbf7d0", "#ddd6fe", "#a5f3fc", "#d9f99d"];
const CPU_COLOUR: &str = "#fecaca";
/// Graphviz refuses a string of 16 KiB.
const MAX_LINE_CHARS: usize = 200;

/// A quoted label. Backslashes and ampersands are escaped too, since Graphviz expands both.
fn label<'a>(lines: impl IntoIterator<Item = &'a String>) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '&' => "&amp;".into(),
        _ if c.is_control() => '\u{fffd}'.into(),
        _ => c.into(),
    };
    let lines = lines.into_iter().map(|line| line.chars().take(MAX_LINE_CHARS).map(escape).collect::<String>());
    format!("\"{}\"", lines.collect::<Vec<_>>().join("\\n"))
}

impl Report {
    pub fn dot(&self) -> String {
        let nodes = &self.diagram.nodes;
        let mut partitions = 0;
        let style = |segment: &SegmentFigures| {
            if segment.backend != "vulkan" {
                return ("CPU".into(), CPU_COLOUR);
            }
            partitions += 1;
            (format!("Vulkan partition {partitions}"), VULKAN_COLOURS[(partitions - 1) % VULKAN_COLOURS.len()])
        };
        let styles: Vec<(String, &str)> = self.segments.iter().map(style).collect();

        let (mut graph, mut clusters) = (Graph::<String, &str>::new(), vec![String::new(); styles.len()]);
        for node in nodes {
            let verb = if node.fate == Kind::Fused { "fused" } else { "merged" };
            let host = node.host.map(|host| format!("{verb} into {}", nodes[host].name));
            let text = [&node.name, &node.op, &node.result].into_iter().chain(&host).chain(&node.reason);
            let colour = node.segment.map_or("white", |segment| styles[segment].1);
            let index = graph.add_node(format!("label={}, fillcolor=\"{colour}\"", label(text))).index();
            node.segment.into_iter().for_each(|segment| clusters[segment] += &format!(" {index};"));
        }
        for (index, node) in nodes.iter().enumerate() {
            for operand in &node.operands {
                let attributes = if node.crossings.contains(operand) { "color=\"#dc2626\"" } else { "" };
                graph.add_edge(NodeIndex::new(*operand), NodeIndex::new(index), attributes);
            }
        }
        let statements = Dot::with_attr_getters(
            &graph,
            &[Config::GraphContentOnly, Config::NodeNoLabel, Config::EdgeNoLabel],
            &|_, edge| edge.weight().to_string(),
            &|_, (_, attributes)| attributes.clone(),
        );
        let cluster = |(index, ((title, _), members)): (usize, (&(String, &str), String))| {
            format!("    subgraph cluster_{index} {{ label=\"{title}\";{members} }}\n")
        };
        format!(
            "digraph model {{\n    label={}; labelloc=t; fontname=Helvetica;\n    \
             node [shape=box, style=\"filled,rounded\", fontname=Helvetica];\n{statements}{}}}\n",
            label([&self.model, &self.headline()]),
            styles.iter().zip(clusters).enumerate().map(cluster).collect::<String>(),
        )
    }
}
