//! Turns latite partitions into Vulkan compute shaders.
//!
//! `prepare` restates a partition in the kernels' terms, `plan` decides what is stored and by which kernel, `kernels`
//! picks variants and tiles, `emit` writes the loads and stores that specialise each GLSL template, and `assemble`
//! places the tensors and lists the dispatches.

mod assemble;
mod coords;
mod emit;
mod error;
mod kernels;
mod memory;
mod plan;
mod prepare;
mod sources;
mod spirv;
mod tier;
mod weights;
mod windows;

use std::collections::BTreeMap;

use latite_ir::Graph;
use latite_passes::Target;
use latite_schema::{Partition, Pool, Shader, State};

pub use error::{Error, Result};
pub use weights::Blob;

#[derive(Debug, Clone)]
pub struct Settings {
    pub target: Target,
    /// Store the operands of products in f16.
    pub half: bool,
    /// Store activations in 3-D textures where kernels take them.
    pub textures: bool,
    pub fuse: bool,
    /// Carry many tile sizes for each kernel, for `latite tune` to choose from.
    pub tunable: bool,
    /// The GLSL of each custom op, by its name in the source model.
    pub custom: BTreeMap<String, String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            target: Target::default(),
            half: false,
            textures: false,
            fuse: true,
            tunable: false,
            custom: BTreeMap::new(),
        }
    }
}

/// What the partitions of one program share.
#[derive(Debug)]
pub struct Resources {
    pub pools: Vec<Pool>,
    pub states: Vec<State>,
    pub shaders: Vec<Shader>,
    pub blobs: Vec<Blob>,
}

/// Compiles the partitions of one program. Equal weights and shaders, and states of one name, are shared among them.
pub struct Compiler {
    settings: Settings,
    weights: weights::Weights,
    sources: sources::Sources,
}

impl Compiler {
    pub fn new(settings: Settings) -> Self {
        Self { settings, weights: Default::default(), sources: Default::default() }
    }

    /// Plans one partition. The values in its imports and exports are the numbers of the graph's inputs and outputs.
    pub fn add(&mut self, graph: &Graph) -> Result<Partition> {
        let plan = plan::Plan::new(graph, &self.settings, &mut self.weights)?;
        assemble::partition(&plan, &self.settings, &mut self.weights, &mut self.sources)
    }

    /// The pools of the partitions added so far.
    pub fn pools(&self) -> &[Pool] {
        &self.weights.pools
    }

    /// Compiles the GLSL, calling `progress` with how many shaders are done and how many there are.
    pub fn finish(self, progress: impl FnMut(usize, usize)) -> Result<Resources> {
        let weights::Weights { pools, states, blobs, .. } = self.weights;
        Ok(Resources { pools, states, shaders: self.sources.compile(progress)?, blobs })
    }
}
