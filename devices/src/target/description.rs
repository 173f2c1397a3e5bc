//! latite's own JSON for a device.

use std::collections::BTreeMap;

use latite_schema::{Capabilities, Feature, MatrixShape};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{MAX_SUBGROUP_SIZE, Target, limits_from};

/// No device has a cooperative matrix with a longer side.
const MAX_MATRIX_SIDE: u32 = 256;

/// A device as `latite devices --json` prints it and `--target` reads it. Features and limits go by Vulkan's names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceDescription {
    name: String,
    features: Vec<String>,
    limits: BTreeMap<String, u64>,
    /// `[m, n, k]` each.
    #[serde(default)]
    matrix_shapes: Vec<[u32; 3]>,
    #[serde(default)]
    subgroup_sizes: Vec<u32>,
}

impl DeviceDescription {
    pub fn new(name: impl Into<String>, capabilities: &Capabilities) -> Self {
        Self {
            name: name.into(),
            features: capabilities.features.iter().map(Feature::to_string).collect(),
            limits: capabilities.limits.named().into_iter().map(|(name, value)| (name.into(), value)).collect(),
            matrix_shapes: capabilities.matrix_shapes.iter().map(|shape| [shape.m, shape.n, shape.k]).collect(),
            subgroup_sizes: capabilities.subgroup_sizes.clone(),
        }
    }

    fn into_target(self) -> Result<Target, String> {
        let feature = |name: &String| {
            let known = Feature::ALL.map(Feature::name).join(", ");
            Feature::from_name(name).ok_or(format!("feature {name:?} is not one of {known}"))
        };
        let fits = |size: u32, most: u32| size.is_power_of_two() && size <= most;
        if let Some(size) = self.subgroup_sizes.iter().find(|&&size| !fits(size, MAX_SUBGROUP_SIZE)) {
            return Err(format!("subgroup size {size} is not a power of two up to {MAX_SUBGROUP_SIZE}"));
        }
        if let Some(side) = self.matrix_shapes.as_flattened().iter().find(|&&side| !fits(side, MAX_MATRIX_SIDE)) {
            return Err(format!("matrix side {side} is not a power of two up to {MAX_MATRIX_SIDE}"));
        }
        let capabilities = Capabilities {
            features: self.features.iter().map(feature).collect::<Result<_, _>>()?,
            limits: limits_from(|name| self.limits.get(name).copied())?,
            matrix_shapes: self.matrix_shapes.iter().map(|&[m, n, k]| MatrixShape { m, n, k }).collect(),
            subgroup_sizes: self.subgroup_sizes,
        };
        Ok(Target::of_device(self.name, capabilities))
    }
}

/// Takes one device, or from a list the one that is marked as the default, or else the first.
pub(super) fn read(json: &Value) -> Result<Target, String> {
    let device = match json.as_array() {
        Some(devices) => {
            devices.iter().find(|device| device["default"] == true).or(devices.first()).ok_or("it lists no device")?
        }
        None => json,
    };
    DeviceDescription::deserialize(device).map_err(|error| format!("it describes no device ({error})"))?.into_target()
}
