//! Reads `vulkaninfo --json`: a Vulkan profile in recent versions, and a flat list of structures in older ones.
//!
//! Neither lists cooperative-matrix shapes, so a target read from here has no cooperative matrices.

use latite_schema::{Capabilities, Feature, LEAST_SUBGROUP};
use serde_json::{Map, Value};

use super::{MAX_SUBGROUP_SIZE, Target, limits_from};

/// `None` if the JSON is not from `vulkaninfo`.
pub(super) fn read(json: &Value) -> Option<Result<Target, String>> {
    let profile = &json["capabilities"]["device"];
    let groups = [&profile["features"], &profile["properties"], json].into_iter().filter_map(Value::as_object);
    let device = Structures(groups.collect());
    let properties = device.0.iter().find_map(|group| group.get("VkPhysicalDeviceProperties"))?;
    Some(device.target(properties))
}

/// A member may be in a core structure or an extension's, by the device's version, so it is looked up by name alone.
struct Structures<'a>(Vec<&'a Map<String, Value>>);

/// A bit of a set of flags, which are written as a list of names or as a number.
type Flag = (&'static str, u64);

const COMPUTE_STAGE: Flag = ("VK_SHADER_STAGE_COMPUTE_BIT", 0x20);
const SUBGROUP_OPERATIONS: [Flag; 3] = [
    ("VK_SUBGROUP_FEATURE_VOTE_BIT", 0x2),
    ("VK_SUBGROUP_FEATURE_ARITHMETIC_BIT", 0x4),
    ("VK_SUBGROUP_FEATURE_SHUFFLE_BIT", 0x10),
];

impl Structures<'_> {
    fn member(&self, name: &str) -> Option<&Value> {
        self.0.iter().flat_map(|group| group.values()).find_map(|structure| structure.get(name))
    }

    fn is_set(&self, name: &str) -> bool {
        self.member(name).is_some_and(|value| value == true || value == 1)
    }

    fn has_flag(&self, members: &[&str], (name, bit): Flag) -> bool {
        members.iter().filter_map(|member| self.member(member)).any(|flags| match flags.as_array() {
            Some(names) => names.iter().any(|held| held == name),
            None => flags.as_u64().is_some_and(|bits| bits & bit != 0),
        })
    }

    fn offers(&self, feature: Feature) -> bool {
        match feature {
            Feature::CooperativeMatrix | Feature::CooperativeMatrix2 => false,
            Feature::Subgroups => {
                let offered = |flag| self.has_flag(&["subgroupSupportedOperations", "supportedOperations"], flag);
                self.has_flag(&["subgroupSupportedStages", "supportedStages"], COMPUTE_STAGE)
                    && SUBGROUP_OPERATIONS.into_iter().all(offered)
                    && self.subgroup_sizes().iter().any(|&size| size >= LEAST_SUBGROUP)
            }
            _ => self.is_set(feature.name()),
        }
    }

    fn subgroup_sizes(&self) -> Vec<u32> {
        let number = |name| self.member(name).and_then(Value::as_u64).unwrap_or(0);
        let range = number("minSubgroupSize")..=number("maxSubgroupSize");
        let chooses =
            self.is_set("subgroupSizeControl") && self.has_flag(&["requiredSubgroupSizeStages"], COMPUTE_STAGE);
        let promised = |size: u64| self.is_set("computeFullSubgroups") && (chooses || size == number("subgroupSize"));
        let sizes = (0..=MAX_SUBGROUP_SIZE.ilog2()).map(|power| 1u32 << power);
        sizes.filter(|&size| promised(size.into()) && range.contains(&size.into())).collect()
    }

    fn target(&self, properties: &Value) -> Result<Target, String> {
        const VULKAN_1_1: u64 = 1 << 22 | 1 << 12;
        if properties["apiVersion"].as_u64().is_some_and(|version| version < VULKAN_1_1) {
            return Err("the device has Vulkan 1.0, and latite needs 1.1".into());
        }
        let given = &properties["limits"];
        let mut limits = limits_from(|name| given[name].as_u64())?;
        // Workgroups lie along x.
        let width = given["maxComputeWorkGroupSize"][0].as_u64().and_then(|width| u32::try_from(width).ok());
        limits.invocations = limits.invocations.min(width.unwrap_or(u32::MAX));
        let capabilities = Capabilities {
            features: Feature::ALL.into_iter().filter(|&feature| self.offers(feature)).collect(),
            limits,
            matrix_shapes: Vec::new(),
            subgroup_sizes: self.subgroup_sizes(),
        };
        Ok(Target::of_device(properties["deviceName"].as_str().unwrap_or("unnamed device"), capabilities))
    }
}
