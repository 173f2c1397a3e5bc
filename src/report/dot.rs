//! The graph for Graphviz, with a cluster for each segment.

use super::Report;

const VULKAN_COLOURS: [&str; 5] = ["#bfdbfe", "#bbf7d0", "#ddd6fe", "#a5f3fc", "#d9f99d"];
const CPU_COLOUR: &str = "#fecaca";
/// Graphviz refuses a string of 16 KiB.
const MAX_LINE_CHARS: usize = 200;

/// A quoted label. Backslashes and ampersands are escaped too, since Graphviz expands both.
fn label(lines: &[&str]) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '&' => "&amp;".into(),
        _ if c.is_control() => '\u{fffd}'.into(),
        _ => c.into(),
    };
    let lines = lines.iter().map(|line| line.chars().take(MAX_LINE_CHARS).map(escape).collect::<String>());
    format!("\"{}\"", lines.collect::<Vec<_>>().join("\\n"))
}

impl Report {
    pub fn dot(&self) -> String {
        let nodes = &self.diagram.nodes;
        let mut lines = vec![
            "digraph model {".into(),
            format!("  label={}; labelloc=t; fontname=Helvetica;", label(&[&self.model, &self.headline()])),
            "  node [shape=box, style=\"filled,rounded\", fillcolor=white, fontname=Helvetica];".into(),
        ];
        let mut clusters = vec![Vec::new(); self.segments.len()];
        for (index, node) in nodes.iter().enumerate() {
            let mut text = vec![node.name.as_str(), &node.op, &node.result];
            text.extend(node.reason.as_ref().map(|(reason, _)| reason.as_str()));
            let statement = format!("n{index} [label={}];", label(&text));
            match node.segment {
                Some(segment) => clusters[segment].push(format!("    {statement}")),
                None => lines.push(format!("  {statement}")),
            }
        }
        let mut partitions = 0;
        for (index, (segment, statements)) in self.segments.iter().zip(clusters).enumerate() {
            let (title, colour) = if segment.backend == "vulkan" {
                partitions += 1;
                (format!("Vulkan partition {partitions}"), VULKAN_COLOURS[(partitions - 1) % VULKAN_COLOURS.len()])
            } else {
                ("CPU".into(), CPU_COLOUR)
            };
            lines.push(format!("  subgraph cluster_{index} {{\n    label=\"{title}\"; node [fillcolor=\"{colour}\"];"));
            lines.extend(statements);
            lines.push("  }".into());
        }
        for (index, node) in nodes.iter().enumerate() {
            for &operand in &node.operands {
                let crosses = node.segment.zip(nodes[operand].segment).is_some_and(|(to, from)| to != from);
                lines.push(format!("  n{operand} -> n{index}{};", if crosses { " [color=\"#dc2626\"]" } else { "" }));
            }
        }
        lines.join("\n") + "\n}\n"
    }
}
