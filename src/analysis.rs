//! The steps that lowering and a report share: import, quantize, optimise and partition.

use latite_ir::{Graph, Symbol};
use latite_passes::{Backend, Hidden, PartitionOptions, Partitioning, Statistics};
use latite_shaders::{Compiler, Settings};

use crate::options::check_group_size;
use crate::report::{self, Facts, Report};
use crate::{Error, Event, Model, Options, Precision, Quantization, Result, Storage, operators};

pub(crate) struct Analysis {
    name: String,
    pub graph: Graph,
    statistics: Statistics,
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
        let graphs = Model::import_all(models, options)?;
        for op in &options.keep_on_cpu {
            let checks = graphs.iter().map(|graph| operators::check_names(std::slice::from_ref(op), graph));
            checks.reduce(Result::or).transpose().map_err(|error| Error::Option(error.to_string()))?;
        }
        let analyse = |((label, name), graph): ((String, String), Graph)| {
            options.tell(Event::Graph { stage: "imported", graph: &graph });
            options.custom_ops.check(&graph)?;
            let analysis = Self::of_graph(name, graph, options)?;
            if options.quantize.is_some() && analysis.statistics.quantized.is_empty() {
                let warning =
                    format!("--quantize changed nothing: {} has no float linear layer or embedding", analysis.name);
                options.tell(Event::Warning(&warning));
            }
            options.tell(Event::Graph { stage: "optimised", graph: &analysis.graph });
            Ok((label, analysis))
        };
        labels.into_iter().zip(graphs).map(analyse).collect()
    }

    /// The same model where each of `sizes` is 1, unless its shapes do not allow that.
    pub fn at_one(&self, sizes: &[Symbol], options: &Options) -> Result<Option<Self>> {
        let ones: Vec<_> = sizes.iter().map(|symbol| (symbol.clone(), 1)).collect();
        let mut general = self.graph.clone();
        let hidden = Hidden::hide(&mut general, &options.keep_on_cpu);
        let graph = latite_passes::specialize(&general, &ones).ok();
        let graph = graph.and_then(|mut graph| hidden.show(&mut graph).is_ok().then_some(graph));
        graph.map(|graph| Self::of_graph(self.name.clone(), graph, options)).transpose()
    }

    fn of_graph(name: String, mut graph: Graph, options: &Options) -> Result<Self> {
        options.begin("optimising");
        let mut passes = latite_passes::Options::default();
        passes.quantize = quantization(options)?;
        passes.verify_each_pass = cfg!(debug_assertions);
        let hidden = Hidden::hide(&mut graph, &options.keep_on_cpu);
        let (mut graph, statistics) = latite_passes::optimize(graph, &passes)?;
        hidden.show(&mut graph)?;
        let settings = PartitionOptions {
            keep_on_cpu: options.keep_on_cpu.clone(),
            keep_islands_on_cpu: options.keep_islands_on_cpu,
            glsl_ops: options.custom_ops.glsl().into_keys().collect(),
            cpu_ops: options.custom_ops.callbacks().into_keys().collect(),
        };
        let partitioning = latite_passes::partition(&graph, &options.target, &settings);
        Ok(Self { name, graph, statistics, partitioning })
    }

    /// Applies `strict` and `max_partitions`.
    pub fn meets_demands(&self, options: &Options) -> Result<()> {
        Ok(report::check_demands(&self.graph, &self.partitioning, options)?)
    }

    /// Plans the kernels, and compiles no shader.
    pub fn report(&self, options: &Options) -> Result<Report> {
        options.begin("planning kernels");
        let mut compiler = compiler_for(options);
        let plan = self.partitioning.plan(&self.graph);
        let on_vulkan = plan.pieces.iter().filter(|piece| piece.backend == Backend::Vulkan);
        let partitions = on_vulkan.map(|piece| compiler.add(&piece.graph)).collect::<Result<Vec<_>, _>>()?;
        Ok(Report::new(Facts {
            model: &self.name,
            graph: &self.graph,
            options,
            partitioning: &self.partitioning,
            plan: &plan,
            statistics: &self.statistics,
            partitions: &partitions,
        }))
    }
}

fn quantization(options: &Options) -> Result<Option<latite_passes::Quantization>> {
    let group_size = check_group_size(options.group_size)?;
    Ok(options.quantize.map(|scheme| match scheme {
        Quantization::Q4 => latite_passes::Quantization::Q4 { group_size },
        Quantization::Dq8Q4 => latite_passes::Quantization::Dq8Q4 { group_size },
        Quantization::Q8 => latite_passes::Quantization::Q8,
    }))
}

pub(crate) fn compiler_for(options: &Options) -> Compiler {
    Compiler::new(Settings {
        target: options.target.clone(),
        half: options.precision == Precision::F16,
        textures: options.storage == Storage::Texture3d,
        fuse: options.fuse,
        tunable: options.tunable,
        custom: options.custom_ops.glsl(),
    })
}
