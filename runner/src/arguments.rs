//! Arguments that several commands share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use latite_devices::{Target, TargetError};
use latite_io::{samples, tensors};
use latite_ir::Tensor;
use latite_runtime::{Device, Options, Program, ProgramFile, Session};

use crate::{Failure, Result, note};

/// A built-in target, `host` for this machine's best device, or the path of a JSON file.
pub fn find_target(name: &str) -> Result<Target, TargetError> {
    let host = || {
        let device = Device::new().map_err(|error| error.to_string())?;
        Ok(Target::of_device(&device.info().name, device.info().capabilities.clone()))
    };
    if Target::built_in(name).is_none() && name != "host" {
        latite_io::sources::protect(Path::new(name));
    }
    Target::resolve(name, host)
}

#[derive(Args)]
pub struct DeviceArguments {
    /// A number or part of a name from `latite devices` [default: the best GPU]
    #[arg(long, value_name = "N|NAME")]
    device: Option<String>,
    /// Use only the features and limits of this target, as if the device were one of its kind
    #[arg(long, value_name = "NAME|FILE")]
    hold_to: Option<String>,
    /// Ask the driver to put other work on the GPU first, such as drawing the screen
    #[arg(long)]
    low_priority: bool,
    /// Fail a run whose partition takes longer, as a loop that never ends does
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
}

pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("give a number of seconds")
}

impl DeviceArguments {
    pub fn options(&self) -> Result<Options> {
        let mut options = Options::from_env()?;
        options.low_priority |= self.low_priority;
        options.timeout = self.timeout.or(options.timeout);
        options.device = self.device.clone().or(options.device);
        if let Some(target) = &self.hold_to {
            options.hold_to = Some(find_target(target)?.capabilities);
        }
        Ok(options)
    }

    pub fn open(&self) -> Result<Device> {
        let options = self.options()?;
        let device = Device::open(&options)?;
        if options.low_priority && !device.has_low_priority() {
            note(format_args!("{} has no queue of low priority; it only gets shorter submissions", device.info().name));
        }
        Ok(device)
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
        return signature.arrange(tensors::read_inputs(path, &signature.inputs)?).map_err(about(path));
    }
    let method = program.file().program().methods.iter().find(|method| method.name == signature.name);
    let values = method.map_or(&[][..], |method| &method.input_values);
    Ok(samples::inputs(&signature.inputs, values)?)
}

/// Refuses to write over a file that the command reads.
pub fn keep_apart(output: &Path, input: &Path) -> Result<()> {
    match (output.canonicalize(), input.canonicalize()) {
        (Ok(a), Ok(b)) if a == b => Err(Failure::Refused(format!("{} is both read and written", input.display()))),
        _ => Ok(()),
    }
}
