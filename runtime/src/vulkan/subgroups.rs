//! The subgroups that a pipeline runs in.
//!
//! Left alone, a driver may run fewer lanes than `gl_SubgroupSize` says. So every pipeline that uses subgroups asks for
//! full ones of a size that is known, and a shader for which the device cannot promise that is not run. A program of
//! format 1 may have no other, and must still load where it did: its shaders are then held to the least size.

use ash::vk;
use latite_schema::{Feature, LEAST_SUBGROUP, Shader};

/// Of the sizes from this one, the least leaves each lane the most registers. Narrower ones idle part of the unit.
const LEAST_EFFICIENT: u32 = 16;

/// What a device can promise.
#[derive(Debug, Clone, Default)]
pub(crate) struct Subgroups {
    /// The size of a pipeline that asks for none.
    usual: u32,
    /// Every size that it has.
    sizes: Vec<u32>,
    /// Whether a pipeline may name its size.
    chooses: bool,
    /// Whether a pipeline may ask for full subgroups.
    fills: bool,
    /// In a workgroup that names its size.
    most: u32,
    /// Whether shaders may shuffle among [`LEAST_SUBGROUP`] lanes, which is all that format 1 asked of a device.
    pub(super) shuffles: bool,
}

/// What a pipeline asks for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Request {
    pub size: Option<u32>,
    pub full: bool,
    /// The size is not known, so the shader must be [held to the least](Shader::for_least_subgroups).
    pub unknown: bool,
}

impl Subgroups {
    pub(super) fn new(
        has_operations: bool,
        usual: u32,
        control: &vk::PhysicalDeviceSubgroupSizeControlProperties,
        features: &vk::PhysicalDeviceSubgroupSizeControlFeatures,
    ) -> Self {
        let range = control.min_subgroup_size..=control.max_subgroup_size;
        let least = if control.min_subgroup_size > 0 { control.min_subgroup_size } else { usual };
        let fills = features.compute_full_subgroups == vk::TRUE;
        Self {
            usual,
            sizes: (0..8).map(|power| 1 << power).filter(|size| range.contains(size)).collect(),
            chooses: fills
                && features.subgroup_size_control == vk::TRUE
                && control.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE),
            fills,
            most: control.max_compute_workgroup_subgroups,
            shuffles: has_operations && least >= LEAST_SUBGROUP,
        }
    }

    /// For a device that was opened without `subgroupSizeControl` and `computeFullSubgroups`.
    pub(super) fn give_up_control(&mut self) {
        (self.chooses, self.fills) = (false, false);
    }

    /// The sizes at which a pipeline can have full subgroups. MoltenVK lists 4 to 32, and can promise only 32.
    pub(super) fn full_sizes(&self) -> Vec<u32> {
        let promised = |size: &u32| self.fills && (self.chooses || *size == self.usual);
        self.sizes.iter().copied().filter(promised).collect()
    }

    pub(super) fn suit_kernels(&self) -> bool {
        self.full_sizes().iter().any(|&size| size >= LEAST_SUBGROUP)
    }

    /// What the shader's pipeline must ask for, or else what the device lacks.
    pub fn request(&self, shader: &Shader) -> Result<Request, String> {
        let (needs, declared) = (&shader.requires, shader.declarations());
        if needs.subgroup_size.is_none() && !needs.features.contains(&Feature::Subgroups) {
            return Ok(Request::default());
        }
        let (threads, only) = (declared.threads, self.sizes.len() == 1);
        let mut sizes = self.sizes.clone();
        sizes.retain(|&size| needs.subgroup_size.map_or(size >= LEAST_SUBGROUP, |needed| size == needed));
        sizes.sort_by_key(|&size| size < LEAST_EFFICIENT);
        let ask = |size: u32, full: bool| match self.chooses && threads.div_ceil(size) <= self.most {
            _ if only => Some(Request { size: None, full, unknown: false }),
            true => Some(Request { size: Some(size), full, unknown: false }),
            false => (full && size == self.usual && !declared.subgroups_vary).then_some(Request {
                size: None,
                full,
                unknown: false,
            }),
        };
        let full = sizes.iter().filter(|&&size| self.fills && threads % size == 0).find_map(|&size| ask(size, true));
        // Shaders from format 1 may have any number of threads, and need only their last subgroup to be the short one.
        let short = || sizes.iter().filter(|_| !declared.numbers_by_lane).find_map(|&size| ask(size, false));
        let may_be_unknown = self.shuffles && !declared.numbers_by_lane && needs.subgroup_size.is_none();
        let unknown = may_be_unknown.then_some(Request { unknown: true, ..Request::default() });
        full.or_else(short).or(unknown).ok_or_else(|| match needs.subgroup_size {
            Some(size) => format!("full subgroups of {size}"),
            None => format!("full subgroups in a workgroup of {threads}"),
        })
    }
}
