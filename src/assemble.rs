//! Puts analysed models together as the methods of one program.

use std::collections::BTreeSet;

use bytes::Bytes;
use indexmap::IndexSet;
use latite_ir::{Dim, Flow, Graph, Input, Tensor};
use latite_passes::{Backend, Piece};
use latite_schema::{
    Attachment, CpuSegment, Method, Partition, Program, Segment, SelfTest, Specialization, Stored, Value,
};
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
        Assembler { options, compiler: compiler_for(options), methods: Vec::new(), host_blobs: IndexSet::new() };
    for (name, mut analysis) in Analysis::of_methods(methods, options)? {
        report::check_known(&analysis.graph, &analysis.partitioning)?;
        assembler.add_method(name, &mut analysis)?;
    }
    assembler.finish()
}

struct Assembler<'a> {
    options: &'a Options,
    compiler: Compiler,
    methods: Vec<Method>,
    /// The blobs that the host reads. They are numbered from 0 here, and follow the compiler's in the program.
    host_blobs: IndexSet<Bytes>,
}

impl Assembler<'_> {
    fn add_method(&mut self, name: String, analysis: &mut Analysis) -> Result<()> {
        let general = self.specialization(analysis, Vec::new())?;
        analysis.meets_demands(self.options)?;
        let (graph, specializations) = (&analysis.graph, self.step(analysis)?.into_iter().chain([general]).collect());
        let outputs = graph.outputs.iter().map(|out| Input { name: out.name.clone(), ty: graph.ty(out.value).clone() });
        // A guard on a size from data goes with the segment that finds it.
        let flow = Flow::of(graph);
        let method = Method {
            name,
            inputs: graph.inputs.clone(),
            input_values: graph.input_values.clone(),
            outputs: outputs.collect(),
            guards: graph.guards.iter().filter(|guard| flow.checked_after(guard).is_none()).cloned().collect(),
            plans: specializations,
            self_test: self.self_test(graph)?,
        };
        self.methods.push(method);
        Ok(())
    }

    /// What a decoder runs for one token, unless that would leave more on the CPU than the method does.
    fn step(&mut self, analysis: &Analysis) -> Result<Option<Specialization>> {
        let sizes = decoding::step_sizes(&analysis.graph);
        let step = if sizes.is_empty() { None } else { analysis.at_one(&sizes, self.options)? };
        let Some(mut step) = step else { return Ok(None) };
        let (before, is_one) = (self.compiler.checkpoint(), |size: Dim| [&size - 1, Dim::from(1) - size]);
        let specialization = self.specialization(&mut step, sizes.iter().map(Dim::from).flat_map(is_one).collect())?;
        if step.partitioning.segments.len() > analysis.partitioning.segments.len()
            || step.meets_demands(self.options).is_err()
        {
            self.compiler.restore(&before);
            return Ok(None);
        }
        Ok(Some(specialization))
    }

    fn specialization(&mut self, analysis: &mut Analysis, when: Vec<Dim>) -> Result<Specialization> {
        let (cut, partitions) = analysis.plan_kernels(&mut self.compiler, self.options)?;
        let mut values = Vec::new();
        for value in cut.values {
            let constant = value.constant.map(|constant| latite_cpu::evaluate_value(&analysis.graph, constant));
            let blob = constant.transpose()?.map(|tensor| self.host_blob(tensor.bytes()));
            values.push(Value { dtype: value.ty.dtype, shape: value.ty.shape, blob });
        }
        let mut partitions = partitions.into_iter();
        let segments = cut.pieces.into_iter().map(|piece| segment(piece, &mut partitions)).collect();
        Ok(Specialization { when, values, segments, outputs: cut.outputs })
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

    /// Specializations and methods share equal constants.
    fn host_blob(&mut self, bytes: &Bytes) -> u32 {
        self.host_blobs.insert_full(bytes.clone()).0 as u32
    }

    fn finish(mut self) -> Result<Lowered> {
        let given = self.options.attachments.iter();
        let attach = |(name, bytes): (&String, _)| Attachment { name: name.clone(), blob: self.host_blob(bytes) };
        let mut attachments: Vec<_> = given.map(attach).collect();
        let Self { options, compiler, mut methods, host_blobs } = self;
        let resources = compiler.finish(|done, total| {
            options.tell(Event::Progress { stage: "compiling shaders", done: done as u64, total: total as u64 });
        })?;
        for method in &mut methods {
            let constants = method.plans.iter_mut().flat_map(|it| &mut it.values).flat_map(|value| &mut value.blob);
            let samples = method.self_test.iter_mut().flat_map(|test| test.inputs.iter_mut().chain(&mut test.outputs));
            let blobs = constants.chain(samples.map(|stored| &mut stored.blob));
            blobs.for_each(|blob| *blob += resources.blobs.len() as u32);
        }
        attachments.iter_mut().for_each(|attachment| attachment.blob += resources.blobs.len() as u32);
        let device_lengths = resources.blobs.iter().map(Blob::len);
        let program = Program {
            target: options.target.name.clone(),
            blobs: device_lengths.chain(host_blobs.iter().map(|blob| blob.len() as u64)).collect(),
            pools: resources.pools,
            states: resources.states,
            shaders: resources.shaders,
            methods,
            attachments,
        };
        Ok(Lowered {
            program,
            device_blobs: resources.blobs,
            host_blobs: host_blobs.into_iter().collect(),
            observer: options.observer.clone(),
        })
    }
}

/// A Vulkan piece takes the next of `partitions`.
fn segment(piece: Piece, partitions: &mut impl Iterator<Item = Partition>) -> Segment {
    let Piece { backend, graph, inputs, outputs, nodes, .. } = piece;
    if backend == Backend::Cpu {
        return Segment::Cpu(CpuSegment { graph: graph.to_string(), inputs, outputs, nodes });
    }
    let mut partition = partitions.next().expect("each Vulkan piece has been planned");
    partition.imports.iter_mut().for_each(|(value, _)| *value = inputs[*value as usize]);
    partition.exports.iter_mut().for_each(|(value, _)| *value = outputs[*value as usize]);
    Segment::Vulkan(partition)
}
