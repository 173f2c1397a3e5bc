//! Arguments that several commands share.

use std::path::{Path, PathBuf};

use clap::Args;
use latite_ir::Tensor;
use latite_runtime::{Device, Program, ProgramFile, Session};

use super::{Failure, Result, data};
use crate::options::check_group_size;
use crate::{DimSetting, Error, Options, Precision, Quantization, Storage, samples};

#[derive(Args)]
#[command(next_help_heading = "Lowering")]
pub struct OptionArguments {
    /// Fail, listing every node and its reason, unless the whole model is one Vulkan partition
    #[arg(long)]
    strict: bool,
    /// Fail if there are more Vulkan partitions than this
    #[arg(long, value_name = "N")]
    max_partitions: Option<usize>,
    /// vulkan-1.1-minimum, android-2022, desktop, host, or JSON from `latite devices --json` or `vulkaninfo --json`
    /// [default: any Vulkan 1.1 device, using matrix cores where they exist]
    #[arg(long, value_name = "NAME|FILE")]
    target: Option<String>,
    /// How floats are stored
    #[arg(long, value_enum, default_value_t)]
    precision: Precision,
    /// Where activations live
    #[arg(long, value_enum, default_value_t)]
    storage: Storage,
    /// Fix or bound a dynamic size; DIM is an ONNX dimension's name, or INPUT.AXIS such as input_ids.1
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
    /// How many 4-bit weights share a scale
    #[arg(long, value_name = "N", default_value_t = Options::default().group_size, requires = "quantize", value_parser = parse_group_size)]
    group_size: usize,
    /// Give every op a dispatch of its own, to find a fault
    #[arg(long)]
    no_fuse: bool,
    /// Add more kernel variants, for `latite tune` to choose from
    #[arg(long)]
    tunable: bool,
}

fn parse_group_size(text: &str) -> Result<usize, Box<dyn std::error::Error + Send + Sync>> {
    Ok(check_group_size(text.parse()?)?)
}

impl OptionArguments {
    pub fn resolve(self) -> crate::Result<Options> {
        Ok(Options {
            target: self.target.as_deref().map(crate::find_target).transpose()?.unwrap_or_default(),
            strict: self.strict,
            max_partitions: self.max_partitions,
            precision: self.precision,
            storage: self.storage,
            dims: self.dims,
            keep_on_cpu: self.keep_on_cpu,
            keep_islands_on_cpu: self.keep_islands_on_cpu,
            quantize: self.quantize,
            group_size: self.group_size,
            fuse: !self.no_fuse,
            tunable: self.tunable,
            ..Options::default()
        })
    }
}

#[derive(Args)]
pub struct DeviceArguments {
    /// A number or part of a name from `latite devices` [default: the best GPU]
    #[arg(long, value_name = "N|NAME")]
    device: Option<String>,
    /// Use only the features and limits of this target, as if the device were one of its kind
    #[arg(long, value_name = "NAME|FILE")]
    hold_to: Option<String>,
}

impl DeviceArguments {
    pub fn open(&self) -> Result<Device> {
        let mut options = latite_runtime::Options::from_env()?;
        options.device = self.device.clone().or(options.device);
        if let Some(target) = &self.hold_to {
            options.hold_to = Some(crate::find_target(target)?.capabilities);
        }
        Ok(Device::open(&options)?)
    }
}

#[derive(Args)]
pub struct ProgramArguments {
    /// A program from `latite lower`
    pub program: PathBuf,
    #[command(flatten)]
    device: DeviceArguments,
}

impl ProgramArguments {
    pub fn load(&self) -> Result<(Device, Program)> {
        let file = open_program(&self.program)?;
        let device = self.device.open()?;
        let program = Program::new(&device, file).map_err(about(&self.program))?;
        Ok((device, program))
    }
}

pub fn open_program(path: &Path) -> Result<ProgramFile> {
    ProgramFile::open(path).map_err(|error| match error {
        latite_schema::Error::Open { .. } => error.into(),
        _ => about(path)(error),
    })
}

/// Names the file that an error is about.
pub fn about<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Failure {
    move |error| Failure::Refused(format!("{}: {error}", path.display()))
}

/// A session of `method`, or else of the program's first.
pub fn open_session(program: &Program, method: Option<&str>) -> Result<Session> {
    let mut session = program.session()?;
    if let Some(method) = method {
        session.select(method)?;
    }
    Ok(session)
}

/// The inputs of the session's method, in order: those in a file, or else generated ones.
pub fn inputs_for(program: &Program, session: &Session, path: Option<&Path>) -> Result<Vec<Tensor>> {
    let signature = session.signature();
    if let Some(path) = path {
        return signature.arrange(data::read_inputs(path, &signature.inputs)?).map_err(about(path));
    }
    let method = program.file().program().methods.iter().find(|method| method.name == signature.name);
    let values = method.map_or(&[][..], |method| &method.input_values);
    Ok(samples::inputs(&signature.inputs, values)?)
}

/// Refuses to write over a file that the command reads.
pub fn keep_apart(output: &Path, input: &Path) -> Result<()> {
    match (output.canonicalize(), input.canonicalize()) {
        (Ok(a), Ok(b)) if a == b => Err(Error::Option(format!("{} is both read and written", input.display())).into()),
        _ => Ok(()),
    }
}
