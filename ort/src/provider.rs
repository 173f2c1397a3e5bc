//! The provider of one session.

use latite::Target;
use latite::runtime::Device;

use crate::claim::{self, Claims};
use crate::partition::Partition;
use crate::source::Source;
use crate::{Error, Result};

/// The provider options that mean what they do for `latite lower`.
pub const OPTIONS: &[&str] = &["precision", "storage", "target", "quantize", "group_size", "keep_on_cpu", "keep_f32"];

#[derive(Clone)]
pub struct Provider {
    pub device: Device,
    pub options: latite::Options,
}

impl Provider {
    pub fn new(settings: &[(String, String)]) -> Result<Self> {
        let (mut opening, mut words) = (latite::runtime::Options::from_env()?, Vec::new());
        for (key, value) in settings {
            match key.as_str() {
                "device" => opening.device = Some(value.clone()),
                "keep_on_cpu" => words.extend(value.split(',').map(|op| format!("--keep-on-cpu={}", op.trim()))),
                "keep_f32" => words.extend(value.split(',').map(|name| format!("--keep-f32={}", name.trim()))),
                known if OPTIONS.contains(&known) => words.push(format!("--{}={value}", key.replace('_', "-"))),
                _ => return Err(Error::UnknownOption(key.clone())),
            }
        }
        let (mut options, device) = (latite::cli::parse_options(words)?, Device::open(&opening)?);
        if settings.iter().all(|(key, _)| key != "target") {
            options.target = target_of(&device);
        }
        Ok(Self { options, device })
    }

    /// A node must suit the device, whatever other target the programs are made for.
    pub fn claim(&self, source: &Source) -> Claims {
        let mut own = self.options.clone();
        own.target = target_of(&self.device);
        let named = (own.target != self.options.target).then_some(&self.options);
        claim::claim(source, &Vec::from_iter([&own].into_iter().chain(named)))
    }

    /// `inputs` and `outputs` are the fused node's.
    pub fn compile(&self, source: &Source, inputs: &[String], outputs: &[String]) -> Result<Partition> {
        Partition::new(self.clone(), source.whole(), inputs, outputs)
    }
}

fn target_of(device: &Device) -> Target {
    Target::of_device(&device.info().name, device.info().capabilities.clone())
}
