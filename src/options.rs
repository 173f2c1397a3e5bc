//! How a model is lowered.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use clap::ValueEnum;
use latite_import::DimSetting;
use latite_ir::{Graph, Tensor};
use latite_passes::Target;

use crate::{CustomOps, Error, Result};

/// How floats are stored. Inputs and outputs keep the model's types.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Precision {
    /// The model's own types
    #[default]
    F32,
    /// Half precision, with sums in f32
    F16,
    /// As f16, and products without matrix cores add short runs of terms in f16
    F16Arithmetic,
}

/// Where tensors live.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Storage {
    /// latite's choice, which is buffers
    #[default]
    Auto,
    /// Storage buffers
    Buffer,
    /// 3-D images, for the ops and sizes that allow them
    #[value(name = "texture3d")]
    Texture3d,
}

/// How a float model's weights are quantized.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Quantization {
    /// 4-bit weights in groups, and 6 bits for embeddings and the projections that attention reads
    Q4,
    /// As q4, with 8-bit activations scaled for each token
    Dq8Q4,
    /// 8-bit weights with a scale for each channel
    Q8,
    /// 5-bit weights in groups, and 6 bits where q4 has them
    Q5,
    /// 6-bit weights in groups, and 8 bits where q4 has 6
    Q6,
}

/// The inputs that a program carries, with the CPU's outputs, so that a device can be tested.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum SelfTest {
    #[default]
    None,
    Generated,
    /// By name. Each method takes those that it has.
    Given(Vec<(String, Tensor)>),
}

/// What lowering tells [`Options::observer`].
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// `total` is 0 for a stage whose length is not known.
    Progress { stage: &'static str, done: u64, total: u64 },
    /// The graph as a stage left it.
    Graph { stage: &'static str, graph: &'a Graph },
    /// A partition's kernel plan as text, if [`Options::dump_plan`] is set.
    Plan(&'a str),
    /// Lowering goes on, and the user should know this.
    Warning(&'a str),
}

pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;

/// The options of `latite lower`. Start from [`Options::default`] and set fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    pub target: Target,
    /// Fail unless the whole model is one Vulkan partition.
    pub strict: bool,
    /// Fail if there are more Vulkan partitions than this.
    pub max_partitions: Option<usize>,
    pub precision: Precision,
    /// Modules and nodes that [`Precision::F16`] and quantization leave in f32. `*` stands for any text.
    pub keep_f32: Vec<String>,
    /// Sample inputs by name, which are run in order on the CPU. [`Precision::F16`] then goes by the ranges that they
    /// give, and quantized weights are fitted to them. Each method takes the samples that have all its
    /// inputs.
    pub calibration: Vec<Vec<(String, Tensor)>>,
    pub storage: Storage,
    pub dims: Vec<DimSetting>,
    /// Ops to run on the CPU, by latite's name or the source model's.
    pub keep_on_cpu: Vec<String>,
    /// Leave on the CPU a partition that costs more to reach than it saves.
    pub keep_islands_on_cpu: bool,
    pub custom_ops: CustomOps,
    pub quantize: Option<Quantization>,
    /// Patterns, as in `keep_f32`, for layers that get just the bits of another scheme. The last that matches counts.
    pub quantize_layers: Vec<(String, Quantization)>,
    /// How many weights of under 8 bits share a scale.
    pub group_size: usize,
    /// Whether neighbouring ops may share a dispatch.
    pub fuse: bool,
    /// Add more kernel variants, for tuning to choose from.
    pub tunable: bool,
    pub self_test: SelfTest,
    /// Tell the observer each [`Event::Plan`].
    pub dump_plan: bool,
    /// Files for the program to carry, by name, such as a tokenizer.
    pub attachments: BTreeMap<String, Bytes>,
    pub observer: Option<Observer>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            target: Target::default(),
            strict: false,
            max_partitions: None,
            precision: Precision::default(),
            keep_f32: Vec::new(),
            calibration: Vec::new(),
            storage: Storage::default(),
            dims: Vec::new(),
            keep_on_cpu: Vec::new(),
            keep_islands_on_cpu: false,
            custom_ops: CustomOps::default(),
            quantize: None,
            quantize_layers: Vec::new(),
            group_size: 32,
            fuse: true,
            tunable: false,
            self_test: SelfTest::default(),
            dump_plan: false,
            attachments: BTreeMap::new(),
            observer: None,
        }
    }
}

impl Options {
    pub(crate) fn tell(&self, event: Event) {
        if let Some(observer) = &self.observer {
            observer(event);
        }
    }

    pub(crate) fn begin(&self, stage: &'static str) {
        self.tell(Event::Progress { stage, done: 0, total: 0 });
    }
}

/// Gives `size` back if it may be an [`Options::group_size`].
pub fn check_group_size(size: usize) -> Result<usize> {
    match (16..=256).contains(&size) && size.is_power_of_two() {
        true => Ok(size),
        false => Err(Error::Option("the group size must be 16, 32, 64, 128 or 256".into())),
    }
}

/// A built-in target, `host` for this machine's best device, or the path of a JSON file.
pub fn find_target(name: &str) -> Result<Target> {
    Ok(latite_runner::find_target(name)?)
}
