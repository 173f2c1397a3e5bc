//! Finding and opening devices.

use std::fmt;
use std::sync::Arc;

use latite_schema::Capabilities;

use crate::vulkan::{Gpu, Instance, Physical};
use crate::{Error, Options, Result};

/// In the order in which devices are preferred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DeviceKind {
    Discrete,
    Integrated,
    Virtual,
    Other,
    /// A software driver, such as lavapipe.
    Cpu,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Discrete => "discrete",
            Self::Integrated => "integrated",
            Self::Virtual => "virtual",
            Self::Other => "other",
            Self::Cpu => "cpu",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its place in [`devices`].
    pub index: usize,
    pub name: String,
    pub kind: DeviceKind,
    /// Which of a program's kernel variants it prefers: `discrete`, `integrated`, `phone` or `software`, for example.
    pub class: &'static str,
    /// The driver's name and version.
    pub driver: String,
    pub api_version: [u32; 3],
    /// The size of its largest device-local heap.
    pub memory_bytes: u64,
    /// For an open device, only what was enabled.
    pub capabilities: Capabilities,
}

/// Every Vulkan 1.1 device that can compute, the best first.
pub fn devices() -> Result<Vec<DeviceInfo>> {
    let instance = Instance::new(Instance::loader()?, &Options::default())?;
    Ok(Physical::list(&instance)?.into_iter().map(|physical| physical.info).collect())
}

/// An open Vulkan device. Clones share it, and it stays open while any program, session or tensor uses it.
#[derive(Clone)]
pub struct Device {
    pub(crate) gpu: Arc<Gpu>,
}

impl Device {
    /// Opens a device with [`Options::from_env`].
    pub fn new() -> Result<Self> {
        Self::open(&Options::from_env()?)
    }

    pub fn open(options: &Options) -> Result<Self> {
        Self::choose(Instance::new(Instance::loader()?, options)?, options)
    }

    pub(crate) fn choose(instance: Instance, options: &Options) -> Result<Self> {
        let mut found = Physical::list(&instance)?;
        let wanted = options.device.as_deref().unwrap_or("0");
        let named = |physical: &Physical| physical.info.name.to_lowercase().contains(&wanted.to_lowercase());
        // A number that is no device's place may be part of a name, such as 4090. A single digit is surely not.
        let number = wanted.parse().ok().filter(|&index| index < found.len().max(10));
        match number.or_else(|| found.iter().position(named)).filter(|&index| index < found.len()) {
            Some(index) => Ok(Self { gpu: Gpu::create(instance, found.swap_remove(index), options)? }),
            None if found.is_empty() => Err(Error::NoDevice(
                "no Vulkan 1.1 device was found; install the GPU's driver, or Mesa's lavapipe".into(),
            )),
            None => {
                let names: Vec<_> =
                    found.iter().map(|found| format!("{} ({})", found.info.index, found.info.name)).collect();
                Err(Error::NoDevice(format!(
                    "no Vulkan device matches `{wanted}`; the devices are: {}",
                    names.join(", ")
                )))
            }
        }
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.gpu.physical.info
    }

    /// Whether the driver granted the queue that [`Options::low_priority`] asks for.
    pub fn has_low_priority(&self) -> bool {
        self.gpu.low_priority
    }

    /// The Vulkan memory that everything on this device holds now, staging included.
    pub fn allocated_bytes(&self) -> u64 {
        self.gpu.allocated_bytes()
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.info().name)
    }
}
