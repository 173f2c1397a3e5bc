//! Puts analysed models together as the methods of one program.

use std::collections::BTreeSet;

use bytes::Bytes;
use latite_ir::{Dim, Graph, Input, Tensor};
use latite_passes::{Backend, Piece};
use latite_schema::{CpuSegment, Method, Program, Segment, SelfTest, Specialization, Stored, Value};
use latite_shaders::{Blob, Compiler};

use crate::analysis::{Analysis, compiler_for};
use crate::{Error, Event, Lowered, Model, Options, Result, decoding, report, self_test};

pub(crate) fn program(methods: Vec<(String, Model)>, options: &Options) -> Result<Lowered> {
    let mut names = BTreeSet::new();
    if let Some((name, _)) = methods.iter().find(|(name, _)| !names.insert(name)) {
        return Err(Error::Option(format!("two methods are named `{name}`")));
    }
    if methods.is_empty() {
        return Err(Error::Option("there is no model to lower".into()));
    }
    let mut assembler =
        Assembler { options, compiler: compiler_for(options), methods: Vec::new(), host_blobs: Vec::new() };
    for (name, analysis) in Analysis::of_methods(methods, options)? {
        report::check_known(&analysis.graph, &analysis.partitioning)?;
        analysis.meets_demands(options)?;
        assembler.add_method(name, &analysis)?;
    }
    assembler.finish()
}

struct Assembler<'a> {
    options: &'a Options,
    compiler: Compiler,
    methods: Vec<Method>,
    /// The blobs that the host reads. They are numbered from 0 here, and follow the compiler's in the program.
    host_blobs: Vec<Bytes>,
}

impl Assembler<'_> {
    fn add_method(&mut self, name: String, analysis: &Analysis) -> Result<()> {
        let graph = &analysis.graph;
        let mut plans = Vec::new();
        let sizes = decoding::step_sizes(graph);
        if !sizes.is_empty()
            && let Some(step) = analysis.at_one(&sizes, self.options)?
        {
            let is_one = |size: Dim| [&size - 1, Dim::from(1) - size];
            plans.push(self.plan(&step, sizes.iter().map(Dim::from).flat_map(is_one).collect())?);
        }
        plans.push(self.plan(analysis, Vec::new())?);
        let outputs = graph.outputs.iter().map(|out| Input { name: out.name.clone(), ty: graph.ty(out.value).clone() });
        let method = Method {
            name,
            inputs: graph.inputs.clone(),
            input_values: graph.input_values.clone(),
            outputs: outputs.collect(),
            guards: graph.guards.clone(),
            plans,
            self_test: self.self_test(graph)?,
        };
        self.methods.push(method);
        Ok(())
    }

    fn plan(&mut self, analysis: &Analysis, when: Vec<Dim>) -> Result<Specialization> {
        self.options.begin("planning kernels");
        let plan = analysis.partitioning.plan(&analysis.graph);
        let mut values = Vec::new();
        for value in plan.values {
            let constant = value.constant.map(|constant| latite_cpu::evaluate_value(&analysis.graph, constant));
            let blob = constant.transpose()?.map(|tensor| self.host_blob(tensor.bytes()));
            values.push(Value { dtype: value.ty.dtype, shape: value.ty.shape, blob });
        }
        let segments = plan.pieces.into_iter().map(|piece| self.segment(piece)).collect::<Result<_>>()?;
        Ok(Specialization { when, values, segments, outputs: plan.outputs })
    }

    fn segment(&mut self, piece: Piece) -> Result<Segment> {
        let Piece { backend, graph, inputs, outputs, nodes, .. } = piece;
        if backend == Backend::Cpu {
            return Ok(Segment::Cpu(CpuSegment { graph: graph.to_string(), inputs, outputs, nodes }));
        }
        let mut partition = self.compiler.add(&graph)?;
        partition.imports.iter_mut().for_each(|(value, _)| *value = inputs[*value as usize]);
        partition.exports.iter_mut().for_each(|(value, _)| *value = outputs[*value as usize]);
        Ok(Segment::Vulkan(partition))
    }

    fn self_test(&mut self, graph: &Graph) -> Result<Option<SelfTest>> {
        let Some(sample) = self_test::sample(graph, self.options)? else { return Ok(None) };
        let mut store = |tensor: &Tensor| Stored {
            dtype: tensor.dtype(),
            shape: tensor.shape().iter().map(|&extent| extent as u64).collect(),
            blob: self.host_blob(tensor.bytes()),
        };
        Ok(Some(SelfTest {
            inputs: sample.inputs.iter().map(&mut store).collect(),
            outputs: sample.outputs.iter().map(&mut store).collect(),
            relative_tolerance: sample.relative_tolerance,
            absolute_tolerance: sample.absolute_tolerance,
        }))
    }

    /// Plans and methods share equal constants.
    fn host_blob(&mut self, bytes: &Bytes) -> u32 {
        let index = self.host_blobs.iter().position(|blob| blob == bytes).unwrap_or_else(|| {
            self.host_blobs.push(bytes.clone());
            self.host_blobs.len() - 1
        });
        index as u32
    }

    fn finish(self) -> Result<Lowered> {
        let Self { options, compiler, mut methods, host_blobs } = self;
        let resources = compiler.finish(|done, total| {
            options.tell(Event::Progress { stage: "compiling shaders", done: done as u64, total: total as u64 });
        })?;
        for method in &mut methods {
            let constants = method.plans.iter_mut().flat_map(|plan| &mut plan.values).flat_map(|value| &mut value.blob);
            let samples = method.self_test.iter_mut().flat_map(|test| test.inputs.iter_mut().chain(&mut test.outputs));
            let blobs = constants.chain(samples.map(|stored| &mut stored.blob));
            blobs.for_each(|blob| *blob += resources.blobs.len() as u32);
        }
        let device_lengths = resources.blobs.iter().map(Blob::len);
        let program = Program {
            target: options.target.name.clone(),
            blobs: device_lengths.chain(host_blobs.iter().map(|blob| blob.len() as u64)).collect(),
            pools: resources.pools,
            states: resources.states,
            shaders: resources.shaders,
            methods,
            attachments: Vec::new(),
        };
        Ok(Lowered { program, device_blobs: resources.blobs, host_blobs, observer: options.observer.clone() })
    }
}
