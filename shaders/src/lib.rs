//! Internal to latite: turns a kernel plan into Vulkan compute shaders.
//!
//! `kernels` picks variants and tiles for each profile of the target, `emit` writes the loads and stores that specialise
//! each GLSL template, and `assemble` binds the dispatches and finds what does not fit.

mod assemble;
mod emit;
mod error;
mod kernels;
mod relays;
mod sources;
mod spirv;

use std::collections::{BTreeMap, BTreeSet};

use latite_devices::Target;
use latite_ir::{Graph, Op, Value};
use latite_plan::{Plan, Weights};
use latite_schema::{Partition, Pool, Shader, State};

pub use error::{Error, Result};
pub use latite_plan::Blob;

#[derive(Debug, Clone)]
pub struct Settings {
    pub target: Target,
    /// Store the operands of products in f16.
    pub half: bool,
    /// Without matrix cores, multiply those in f16 too.
    pub half_arithmetic: bool,
    /// Store tensors in 3-D textures where kernels take them.
    pub textures: bool,
    pub fuse: bool,
    /// Carry many tile sizes for each kernel, for `latite tune` to choose from.
    pub tunable: bool,
    /// The GLSL of each custom op, by its name in the source model.
    pub custom: BTreeMap<String, String>,
}

/// What the partitions of one program share.
#[derive(Debug)]
pub struct Resources {
    pub pools: Vec<Pool>,
    pub states: Vec<State>,
    pub shaders: Vec<Shader>,
    pub blobs: Vec<Blob>,
}

/// A kernel that is too large for the target, even with nothing fused into it.
#[derive(Debug)]
pub struct Misfit {
    /// The partition's nodes that it computes.
    pub nodes: Vec<Value>,
    /// What it would need.
    pub missing: String,
}

/// What a compiler held at some time.
pub struct Checkpoint(latite_plan::Checkpoint, usize);

/// Compiles the partitions of one program. Equal weights and shaders, and states of one name, are shared among them.
pub struct Compiler {
    settings: Settings,
    weights: Weights,
    sources: sources::Sources,
}

impl Compiler {
    pub fn new(settings: Settings) -> Self {
        Self { settings, weights: Default::default(), sources: Default::default() }
    }

    /// Plans one partition, and splits the kernels that do not fit the target into their ops. If some still do not, it
    /// adds nothing and names them. The values in the partition's imports and exports are the numbers of the graph's
    /// inputs and outputs. The nodes `in_f32` read no operand that half precision has rounded.
    pub fn add(&mut self, graph: &Graph, in_f32: BTreeSet<Value>) -> Result<Result<(Plan, Partition), Vec<Misfit>>> {
        let Settings { half, textures, fuse, ref target, .. } = self.settings;
        let settings = latite_plan::Settings { limits: target.capabilities.limits, half, in_f32, textures, fuse };
        let (before, mut apart) = (self.checkpoint(), BTreeSet::new());
        loop {
            let mut plan = Plan::new(graph, &settings, &apart, &mut self.weights)?;
            let misfits = match assemble::partition(&mut plan, &self.settings, &mut self.weights, &mut self.sources)? {
                Ok(partition) => return Ok(Ok((plan, partition))),
                Err(misfits) => misfits,
            };
            self.restore(&before);
            let nodes = |kernel: usize| plan.computed_by(&plan.kernels[kernel]).into_iter();
            let tried = apart.len();
            // Stored, a dequantized weight would only be larger.
            let splits = |value: &Value| !matches!(plan.graph.op(*value), Op::Dequantize { .. });
            apart.extend(misfits.iter().flat_map(|(kernel, _)| nodes(*kernel)).filter(splits));
            if apart.len() == tried {
                let origins = |kernel| nodes(kernel).map(|value| plan.origins[value.index()]).collect();
                return Ok(Err(misfits
                    .into_iter()
                    .map(|(it, missing)| Misfit { nodes: origins(it), missing })
                    .collect()));
            }
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.weights.checkpoint(), self.sources.count())
    }

    /// Forgets the partitions that were added since `checkpoint`.
    pub fn restore(&mut self, checkpoint: &Checkpoint) {
        self.weights.restore(&checkpoint.0);
        self.sources.truncate(checkpoint.1);
    }

    /// Compiles the GLSL, calling `progress` with how many shaders are done and how many there are.
    pub fn finish(self, progress: impl FnMut(usize, usize)) -> Result<Resources> {
        let Weights { pools, states, blobs, .. } = self.weights;
        Ok(Resources { pools, states, shaders: self.sources.compile(progress)?, blobs })
    }
}
