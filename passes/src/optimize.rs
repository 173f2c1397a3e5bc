//! The passes, in order.

use std::collections::BTreeMap;

use latite_ir::{Dim, Graph, Guard, Symbol};

use crate::quantize::{Guide, QuantizedLayer, Quantizer};
use crate::rewrite::{Merge, Rewriter, Rule, sweep};
use crate::rules::*;

/// A pass repeats until nothing changes, or this often.
const MAX_ROUNDS: usize = 6;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A node breaks its type rule once the sizes in it are known.
    #[error("node `{name}`: {cause}")]
    Node { name: String, cause: latite_ir::Error },
    #[error("size `{symbol}` cannot be {value}: {reason}")]
    Size { symbol: String, value: i64, reason: String },
    #[error("pass `{pass}` broke the graph, which is a bug in latite: {cause}")]
    BrokenPass { pass: &'static str, cause: latite_ir::Error },
    /// The sample inputs cannot be run.
    #[error("{0}")]
    Samples(String),
}

#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// Runs the verifier after each pass, and not only after the last.
    pub verify_each_pass: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Statistics {
    /// How often each rule applied, by name.
    pub rewrites: BTreeMap<&'static str, usize>,
    pub nodes_before: usize,
    pub nodes_after: usize,
    /// The weights that were quantized, in the graph's order.
    pub quantized: Vec<QuantizedLayer>,
    /// In the order in which they were made.
    pub merges: Vec<Merge>,
}

/// Rules that every pass applies.
const TIDY: &[&[Rule]] = &[logical::REQUIRED, views::RULES, constants::SCALAR_RULES, algebra::RULES, logical::RULES];
const SIMPLIFY: &[&[Rule]] = &[indexing::RULES, positions::RULES, constants::RULES];
const PATTERNS: &[&[Rule]] = &[norms::RULES, rotary::RULES, attention::RULES, masks::RULES, heads::RULES];

struct Pipeline<'a> {
    graph: Graph,
    options: &'a Options,
    statistics: Statistics,
}

impl Pipeline<'_> {
    /// Rebuilds the graph once, and says whether anything changed. `prepare` may put new values in place of old ones.
    fn round(
        &mut self,
        pass: &'static str,
        rules: &[&[&[Rule]]],
        prepare: impl FnOnce(&mut Rewriter, &Graph) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        let mut rewriter = Rewriter::new(&self.graph, &[TIDY, &rules.concat()].concat());
        prepare(&mut rewriter, &self.graph)?;
        let (graph, applied, merges) = rewriter.finish()?;
        self.statistics.merges.extend(merges);
        self.graph = graph;
        applied.iter().for_each(|name| *self.statistics.rewrites.entry(name).or_default() += 1);
        if self.options.verify_each_pass {
            self.verify(pass)?;
        }
        Ok(!applied.is_empty())
    }

    fn settle(&mut self, pass: &'static str, rules: &[&[&[Rule]]]) -> Result<(), Error> {
        for _ in 0..MAX_ROUNDS {
            if !self.round(pass, rules, |_, _| Ok(()))? {
                break;
            }
        }
        Ok(())
    }

    fn verify(&self, pass: &'static str) -> Result<(), Error> {
        self.graph.verify().map_err(|cause| Error::BrokenPass { pass, cause })
    }
}

/// Rewrites a graph into the form that the backend expects, with the same inputs, states and results.
pub fn optimize(graph: Graph, options: &Options) -> Result<(Graph, Statistics), Error> {
    optimize_quantized(graph, options, None, &())
}

/// As [`optimize`], and a `quantizer` takes the linear layers once they have their canonical form.
pub fn optimize_quantized(
    graph: Graph,
    options: &Options,
    quantizer: Option<&mut Quantizer>,
    guide: &dyn Guide,
) -> Result<(Graph, Statistics), Error> {
    let nodes_before = graph.nodes.len();
    let mut pipeline = Pipeline { graph: sweep(graph), options, statistics: Statistics::default() };
    let dead = nodes_before - pipeline.graph.nodes.len();
    pipeline.statistics.rewrites.extend((dead > 0).then_some(("dead-code", dead)));

    pipeline.round("dequantize", &[&[dequantize::RULES]], |_, _| Ok(()))?;
    pipeline.settle("patterns", &[SIMPLIFY, PATTERNS])?;
    // These ask how many users a value has, which is true only once the graph is tidy.
    pipeline.settle("layers", &[SIMPLIFY, &[conv::RULES, linear::RULES]])?;
    let mut quantized = Vec::new();
    if let Some(quantizer) = quantizer {
        pipeline
            .round("quantize", &[SIMPLIFY], |rw, old| quantizer.run(rw, old, guide).map(|layers| quantized = layers))?;
    }
    pipeline.round("siblings", &[SIMPLIFY], siblings::merge)?;

    pipeline.verify("optimize")?;
    let statistics =
        Statistics { nodes_before, nodes_after: pipeline.graph.nodes.len(), quantized, ..pipeline.statistics };
    Ok((pipeline.graph, statistics))
}

/// The graph with some symbols fixed. Where a symbol is read from data, a guard checks that it has that value.
pub fn specialize(graph: &Graph, sizes: &[(Symbol, i64)]) -> Result<Graph, Error> {
    let refusal =
        |(symbol, value): &(Symbol, i64), reason| Error::Size { symbol: symbol.name().into(), value: *value, reason };
    let value_of = |symbol: &Symbol| sizes.iter().find(|(fixed, _)| fixed.name() == symbol.name());
    let fix = |dim: &Dim| dim.substitute(&|symbol| value_of(symbol).map(|(_, value)| (*value).into()));
    for size @ (symbol, value) in sizes {
        let (min, max) = Dim::from(symbol).range();
        if !(min..=max).contains(value) {
            return Err(refusal(size, format!("its bounds are {min}..{max}")));
        }
    }
    let mut fixed = graph.clone();
    fixed.inputs.iter_mut().flat_map(|input| &mut input.ty.shape).for_each(|extent| *extent = fix(extent));
    for guard in &mut fixed.guards {
        let gap = fix(&guard.must_be_zero);
        if let Some(size) = guard.must_be_zero.symbols().iter().find_map(value_of).filter(|_| !gap.may_be_zero()) {
            return Err(refusal(size, guard.message.clone()));
        }
        guard.must_be_zero = gap;
    }
    for node in &mut fixed.nodes {
        node.op = node.op.map_dims(fix);
        node.ty.shape.iter_mut().for_each(|extent| *extent = fix(extent));
    }
    let read = graph.input_values.iter().map(|read| &read.symbol);
    for (symbol, value) in
        read.chain(graph.nodes.iter().filter_map(|node| node.op.defined_symbol())).filter_map(value_of)
    {
        let message = format!("size `{}` must be {value}", symbol.name());
        fixed.guards.push(Guard { must_be_zero: Dim::from(symbol) - *value, message });
    }
    // Building it again checks each node at its new sizes.
    Ok(Rewriter::new(&fixed, &[]).finish()?.0)
}
