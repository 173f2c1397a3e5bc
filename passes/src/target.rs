//! The devices that a model can be lowered for.

use latite_schema::{Capabilities, Feature, Limits};

/// A set of device features and limits that a program must stay within.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub name: String,
    pub capabilities: Capabilities,
    /// A program for an open target runs on any device with these capabilities and what its dtypes need, and may also
    /// carry kernel variants for features beyond them.
    pub open: bool,
}

impl Default for Target {
    fn default() -> Self {
        let limits = Limits {
            storage_buffers: 4,
            storage_images: 4,
            storage_buffer_range: 1 << 27,
            image_extent: 256,
            invocations: 128,
            shared_bytes: 16384,
        };
        Self { name: "default".into(), capabilities: Capabilities { limits, ..Capabilities::default() }, open: true }
    }
}

impl Target {
    /// Whether every device of this target has `feature`.
    pub fn has(&self, feature: Feature) -> bool {
        self.capabilities.features.contains(&feature)
    }
}
