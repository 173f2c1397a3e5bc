//! The options of the commands that take a model.

use std::path::PathBuf;

use clap::Args;
use latite_io::{sources, tensors};

use crate::{DimSetting, Options, Precision, Quantization, Storage, check_group_size};

#[derive(Args, Debug)]
#[command(next_help_heading = "Lowering")]
pub struct OptionArguments {
    /// Fail, listing every node and its reason, unless the whole model is one Vulkan partition
    #[arg(long)]
    strict: bool,
    /// Fail if there are more Vulkan partitions than this
    #[arg(long, value_name = "N")]
    max_partitions: Option<usize>,
    /// vulkan-1.1-minimum, android-2022, desktop, a GPU such as adreno-740 or intel-xe2, host, or JSON from `latite devices --json` or `vulkaninfo --json`
    /// [default: any Vulkan 1.1 device, using matrix cores where they exist]
    #[arg(long, value_name = "NAME|FILE")]
    target: Option<String>,
    /// How floats are stored
    #[arg(long, value_enum, default_value_t)]
    precision: Precision,
    /// Leave this module or node in f32; * stands for any text
    #[arg(long, value_name = "PATTERN")]
    keep_f32: Vec<String>,
    /// Sample inputs, whose measured ranges decide what is stored in f16, and to which quantized weights are fitted
    #[arg(long, value_name = "IN")]
    calibrate: Vec<PathBuf>,
    /// Where tensors live
    #[arg(long, value_enum, default_value_t)]
    storage: Storage,
    /// Fix or bound a dynamic size; DIM is an ONNX dimension's name, INPUT.AXIS such as input_ids.1, or a report's data.N
    #[arg(long = "dim", value_name = "DIM=N|DIM=MIN..MAX")]
    dims: Vec<DimSetting>,
    /// Run this op on the CPU
    #[arg(long, value_name = "OP")]
    keep_on_cpu: Vec<String>,
    /// Leave on the CPU a partition that costs more to reach than it saves
    #[arg(long)]
    keep_islands_on_cpu: bool,
    /// Quantize the weights of a float model's linear layers and embeddings
    #[arg(long, value_enum)]
    quantize: Option<Quantization>,
    /// Give the layers that match just the bits of another scheme, as in '*.down_proj=q6'
    #[arg(long, value_name = "PATTERN=SCHEME", requires = "quantize", value_parser = parse_layer_choice)]
    quantize_layer: Vec<(String, Quantization)>,
    /// How many weights of under 8 bits share a scale
    #[arg(long, value_name = "N", default_value_t = Options::default().group_size, requires = "quantize", value_parser = parse_group_size)]
    group_size: usize,
    /// Give every op a dispatch of its own, to find a fault
    #[arg(long)]
    no_fuse: bool,
    /// Add more kernel variants, for `latite tune` to choose from
    #[arg(long)]
    tunable: bool,
}

fn parse_layer_choice(text: &str) -> Result<(String, Quantization), &'static str> {
    let parse = |(pattern, scheme): (&str, _)| Some((pattern.into(), clap::ValueEnum::from_str(scheme, false).ok()?));
    text.rsplit_once('=').and_then(parse).ok_or("give a pattern, `=`, and one of q4, dq8-q4, q5, q6 and q8")
}

fn parse_group_size(text: &str) -> Result<usize, Box<dyn std::error::Error + Send + Sync>> {
    Ok(check_group_size(text.parse()?)?)
}

impl OptionArguments {
    /// The paths that these name. The target may be a name instead.
    pub fn files(&self) -> Vec<PathBuf> {
        self.calibrate.iter().cloned().chain(self.target.as_ref().map(PathBuf::from)).collect()
    }

    #[allow(clippy::field_reassign_with_default, reason = "outside the library, `Options` has no literal")]
    pub fn resolve(self) -> crate::Result<Options> {
        let mut options = Options::default();
        options.target = self.target.as_deref().map(crate::find_target).transpose()?.unwrap_or_default();
        options.strict = self.strict;
        options.max_partitions = self.max_partitions;
        options.precision = self.precision;
        options.keep_f32 = self.keep_f32;
        for path in &self.calibrate {
            sources::protect(path);
            options.calibration.push(tensors::read(path).map_err(|error| crate::Error::Option(error.to_string()))?);
        }
        options.storage = self.storage;
        options.dims = self.dims;
        options.keep_on_cpu = self.keep_on_cpu;
        options.keep_islands_on_cpu = self.keep_islands_on_cpu;
        options.quantize = self.quantize;
        options.quantize_layers = self.quantize_layer;
        options.group_size = self.group_size;
        options.fuse = !self.no_fuse;
        options.tunable = self.tunable;
        Ok(options)
    }
}
