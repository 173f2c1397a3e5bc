//! The steps that lowering and a report share: import, quantize, optimise, partition and plan kernels.

use std::collections::BTreeSet;

use latite_ir::{Graph, Symbol, Tensor, Value};
use latite_passes::registry::Reason;
use latite_passes::{Backend, Hidden, PartitionOptions, Partitioning, Pieces, Quantizer, Ranges, Statistics};
use latite_schema::Partition;
use latite_shaders::{Compiler, Misfit, Settings};

use crate::patterns::Patterns;
use crate::quantization::{Guidance, quantizer};
use crate::report::{self, Facts, Report};
use crate::{Error, Event, Model, Options, Precision, Result, Storage, calibration, operators};

pub(crate) struct Analysis {
    name: String,
    pub graph: Graph,
    statistics: Statistics,
    ranges: Ranges,
    partition_options: PartitionOptions,
    pub partitioning: Partitioning,
}

impl Analysis {
    pub fn new(model: Model, options: &Options) -> Result<Self> {
        Ok(Self::of_methods(vec![(String::new(), model)], options)?.remove(0).1)
    }

    /// An option that names a size or an op need only suit one of several models.
    pub fn of_methods(methods: Vec<(String, Model)>, options: &Options) -> Result<Vec<(String, Self)>> {
        options.begin("importing");
        let (labels, models): (Vec<_>, _) = methods.into_iter().map(|(label, m)| ((label, m.name()), m)).unzip();
        Self::of_imported(labels, Model::import_all(models, options)?, options)
    }

    /// Each graph has a label, and the name of its model.
    pub fn of_imported(
        labels: Vec<(String, String)>,
        graphs: Vec<Graph>,
        options: &Options,
    ) -> Result<Vec<(String, Self)>> {
        for op in &options.keep_on_cpu {
            let checks = graphs.iter().map(|graph| operators::check_names(std::slice::from_ref(op), graph));
            checks.reduce(Result::or).transpose().map_err(|error| Error::Option(error.to_string()))?;
        }
        warn_of_idle_options(&graphs, options)?;
        let runs = calibration::runs(&graphs, options)?;
        let mut quantizer = quantizer(options)?;
        let analyse = |(((label, name), graph), runs): (((String, String), Graph), Vec<_>)| {
            options.tell(Event::Graph { stage: "imported", graph: &graph });
            options.custom_ops.check(&graph)?;
            let mut analysis = Self::of_graph(name, graph, options, quantizer.as_mut(), &runs)?;
            if options.precision != Precision::F32 && !runs.is_empty() {
                calibration::observe(&analysis.graph, &runs, options, analysis.ranges.recorder(&analysis.graph))?;
            }
            options.tell(Event::Graph { stage: "optimised", graph: &analysis.graph });
            Ok((label, analysis))
        };
        let methods: Vec<(String, Self)> =
            labels.into_iter().zip(graphs).zip(runs).map(analyse).collect::<Result<_>>()?;
        if options.quantize.is_some() && methods.iter().all(|(_, method)| method.statistics.quantized.is_empty()) {
            for (_, Self { name, .. }) in &methods {
                let warning = format!("--quantize changed nothing: {name} has no float linear layer or embedding");
                options.tell(Event::Warning(&warning));
            }
        }
        Ok(methods)
    }

    /// The same model where each of `sizes` is 1, unless its shapes do not allow that.
    pub fn at_one(&self, sizes: &[Symbol], options: &Options) -> Result<Option<Self>> {
        let ones: Vec<_> = sizes.iter().map(|symbol| (symbol.clone(), 1)).collect();
        let mut general = self.graph.clone();
        let hidden = Hidden::hide(&mut general, &options.keep_on_cpu, &|_| false);
        let graph = latite_passes::specialize(&general, &ones).ok();
        let graph = graph.and_then(|mut graph| hidden.show(&mut graph).is_ok().then_some(graph));
        let step = graph.map(|graph| Self::of_graph(self.name.clone(), graph, options, None, &[])).transpose()?;
        Ok(step.map(|step| Self { ranges: self.ranges.clone(), ..step }))
    }

    fn of_graph(
        name: String,
        mut graph: Graph,
        options: &Options,
        quantizer: Option<&mut Quantizer>,
        runs: &[Vec<Tensor>],
    ) -> Result<Self> {
        options.begin("optimising");
        let mut passes = latite_passes::Options::default();
        passes.verify_each_pass = cfg!(debug_assertions);
        let in_f32 = Patterns::new(&options.keep_f32)?;
        let hidden = Hidden::hide(&mut graph, &options.keep_on_cpu, &|origin| in_f32.matches(origin));
        let guidance = Guidance::new(options, runs, &hidden)?;
        let (mut graph, statistics) = match latite_passes::optimize_quantized(graph, &passes, quantizer, &guidance) {
            Err(latite_passes::Error::Samples(problem)) => return Err(Error::Option(problem)),
            optimized => optimized?,
        };
        hidden.show(&mut graph)?;
        let partition_options = PartitionOptions {
            keep_on_cpu: options.keep_on_cpu.clone(),
            keep_islands_on_cpu: options.keep_islands_on_cpu,
            glsl_ops: options.custom_ops.glsl().into_keys().collect(),
            cpu_ops: options.custom_ops.callbacks().into_keys().collect(),
            ..PartitionOptions::default()
        };
        let partitioning = latite_passes::partition(&graph, &options.target, &partition_options);
        Ok(Self { name, graph, statistics, ranges: Ranges::default(), partition_options, partitioning })
    }

    /// Adds the Vulkan segments to `compiler`, and gives their partitions in order. This is the one answer to whether a
    /// model fits its target: a node whose kernel does not goes to the CPU, with a reason.
    pub fn plan_kernels(&mut self, compiler: &mut Compiler, options: &Options) -> Result<(Pieces, Vec<Partition>)> {
        options.begin("planning kernels");
        let (before, in_f32) = (compiler.checkpoint(), self.kept_in_f32(options)?);
        loop {
            let pieces = self.partitioning.cut(&self.graph);
            let (mut partitions, mut plans, mut misfits) = (Vec::new(), Vec::new(), Vec::new());
            for piece in pieces.pieces.iter().filter(|piece| piece.backend == Backend::Vulkan) {
                let kept = piece.graph.values().filter(|node| in_f32.contains(&piece.origins[node.index()]));
                match compiler.add(&piece.graph, kept.collect())? {
                    Ok((plan, partition)) => {
                        plans.extend(options.dump_plan.then(|| plan.to_string()));
                        partitions.push(partition);
                    }
                    Err(found) => misfits.extend(found.into_iter().map(|Misfit { nodes, missing }| Misfit {
                        nodes: nodes.iter().map(|node| piece.origins[node.index()]).collect(),
                        missing,
                    })),
                }
            }
            if misfits.is_empty() {
                plans.iter().for_each(|plan| options.tell(Event::Plan(plan)));
                return Ok((pieces, partitions));
            }
            compiler.restore(&before);
            self.move_to_cpu(misfits, options)?;
        }
    }

    fn kept_in_f32(&self, options: &Options) -> Result<BTreeSet<Value>> {
        let named = Patterns::new(&options.keep_f32)?;
        Ok(match options.precision {
            Precision::F16 | Precision::F16Arithmetic => {
                latite_passes::kept_in_f32(&self.graph, &|origin| named.matches(origin), &self.ranges)
            }
            Precision::F32 => BTreeSet::new(),
        })
    }

    /// Fails if none can move: an input, a state or a constant has no kernel on the CPU.
    fn move_to_cpu(&mut self, mut misfits: Vec<Misfit>, options: &Options) -> Result<()> {
        let mut moving = Vec::new();
        for Misfit { nodes, missing } in &misfits {
            let reason = Reason::BeyondTarget { target: options.target.name.clone(), missing: missing.clone() };
            let known = &mut self.partition_options.misfits;
            moving.extend(nodes.iter().filter(|&&node| known.insert(node, reason.clone()).is_none()));
        }
        self.partitioning = latite_passes::partition(&self.graph, &options.target, &self.partition_options);
        if moving.into_iter().any(|node| self.partitioning.reasons.contains_key(node)) {
            return Ok(());
        }
        let Misfit { nodes, missing } = misfits.swap_remove(0);
        Err(latite_shaders::Error::BeyondTarget { name: self.graph.node(nodes[0]).origin.name.clone(), missing }.into())
    }

    /// Applies `strict` and `max_partitions`.
    pub fn meets_demands(&self, options: &Options) -> Result<()> {
        Ok(report::check_demands(&self.graph, &self.partitioning, options)?)
    }

    /// Plans the kernels, and compiles no shader.
    pub fn report(mut self, source: &report::Source, options: &Options) -> Result<Report> {
        let (pieces, partitions) = self.plan_kernels(&mut compiler_for(options), options)?;
        Ok(Report::new(Facts {
            model: &self.name,
            source,
            graph: &self.graph,
            options,
            partitioning: &self.partitioning,
            pieces: &pieces,
            statistics: &self.statistics,
            partitions: &partitions,
        }))
    }
}

fn warn_of_idle_options(graphs: &[Graph], options: &Options) -> Result<()> {
    let kept = options.keep_f32.iter().map(|text| ("--keep-f32", text));
    for (flag, text) in kept.chain(options.quantize_layers.iter().map(|(text, _)| ("--quantize-layer", text))) {
        let pattern = Patterns::new(std::slice::from_ref(text))?;
        if !graphs.iter().flat_map(|graph| &graph.nodes).any(|node| pattern.matches(&node.origin)) {
            options.tell(Event::Warning(&format!("{flag} {text} matches no module or node; --dump-ir names them")));
        }
    }
    if !options.calibration.is_empty() && options.precision == Precision::F32 && options.quantize.is_none() {
        options.tell(Event::Warning("--calibrate changes nothing without --precision f16 or --quantize"));
    }
    Ok(())
}

pub(crate) fn compiler_for(options: &Options) -> Compiler {
    Compiler::new(Settings {
        target: options.target.clone(),
        half: options.precision != Precision::F32,
        half_arithmetic: options.precision == Precision::F16Arithmetic,
        textures: options.storage == Storage::Texture3d,
        fuse: options.fuse,
        tunable: options.tunable,
        custom: options.custom_ops.glsl(),
    })
}
