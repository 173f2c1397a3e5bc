//! The provider of one session, and the programs that it compiles.

use std::sync::{Mutex, PoisonError};

use latite::runtime::{Argument, Device, Program, Session, TensorView};

use crate::claim::{self, Claims};
use crate::source::Source;
use crate::{Error, Result};

/// The provider options that mean what they do for `latite lower`.
pub const OPTIONS: &[&str] = &["precision", "storage", "target", "quantize", "group_size", "keep_on_cpu"];

pub struct Provider {
    device: Device,
    options: latite::Options,
}

/// A fused node.
pub struct Partition {
    program: Program,
    /// Where each of the program's inputs and outputs is among the node's.
    pub inputs: Vec<usize>,
    outputs: Vec<usize>,
    /// A run takes one, so that runs on several threads do not wait for each other.
    idle: Mutex<Vec<Session>>,
}

impl Provider {
    pub fn new(settings: &[(String, String)]) -> Result<Self> {
        let (mut opening, mut words) = (latite::runtime::Options::from_env()?, Vec::new());
        for (key, value) in settings {
            match key.as_str() {
                "device" => opening.device = Some(value.clone()),
                "keep_on_cpu" => words.extend(value.split(',').map(|op| format!("--keep-on-cpu={}", op.trim()))),
                known if OPTIONS.contains(&known) => words.push(format!("--{}={value}", key.replace('_', "-"))),
                _ => return Err(Error::UnknownOption(key.clone())),
            }
        }
        Ok(Self { options: latite::cli::parse_options(words)?, device: Device::open(&opening)? })
    }

    pub fn claim(&self, source: &Source) -> Claims {
        claim::claim(source, &self.options)
    }

    /// `inputs` and `outputs` are the fused node's.
    pub fn compile(&self, source: &Source, inputs: &[String], outputs: &[String]) -> Result<Partition> {
        let program = latite::lower(claim::import(&source.whole())?, &self.options)?.load(&self.device)?;
        let session = program.session()?;
        let places = |own: &[latite::ir::Input], names: &[String]| {
            let place = |name: &String| names.iter().position(|held| held == name).ok_or(Error::Missing(name.clone()));
            own.iter().map(|tensor| place(&tensor.name)).collect::<Result<Vec<_>>>()
        };
        let signature = session.signature();
        let (inputs, outputs) = (places(&signature.inputs, inputs)?, places(&signature.outputs, outputs)?);
        Ok(Partition { program, inputs, outputs, idle: vec![session].into() })
    }
}

impl Partition {
    /// Hands each output to `deliver`, with its place among the node's.
    pub fn run(&self, inputs: &[Argument], mut deliver: impl FnMut(usize, TensorView) -> Result<()>) -> Result<()> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = idle().pop();
        let mut session = taken.map_or_else(|| self.program.session(), Ok)?;
        let outputs = session.call(inputs)?;
        for (index, &place) in self.outputs.iter().enumerate() {
            deliver(place, outputs.view(index)?)?;
        }
        idle().push(session);
        Ok(())
    }
}
