//! The Vulkan structures and extensions behind each [`Feature`]. One chain serves both to ask and to enable.

use std::ffi::{CStr, c_void};

use ash::{ext, khr, vk};
use latite_schema::{Capabilities, Feature};

use super::instance::lists;

const TRUE: vk::Bool32 = vk::TRUE;

/// `VkPhysicalDeviceCooperativeMatrix2FeaturesNV`, which is newer than ash.
#[repr(C)]
struct CooperativeMatrix2 {
    s_type: vk::StructureType,
    p_next: *mut c_void,
    /// Workgroup scope, flexible dimensions, reductions, conversions, per-element operations, tensor addressing and
    /// block loads.
    features: [vk::Bool32; 7],
}

impl Default for CooperativeMatrix2 {
    fn default() -> Self {
        Self { s_type: vk::StructureType::from_raw(1_000_593_000), p_next: std::ptr::null_mut(), features: [0; 7] }
    }
}

// SAFETY: it starts with a type and a next pointer, and its extension lets it extend `VkPhysicalDeviceFeatures2`.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for CooperativeMatrix2 {}

/// What a device's version and extensions let one ask about.
pub(super) struct Interface {
    pub version: u32,
    pub extensions: Vec<vk::ExtensionProperties>,
}

/// The extension behind a feature, and the version that made it core.
fn extension(feature: Feature) -> Option<(&'static CStr, u32)> {
    Some(match feature {
        Feature::BufferAddress => (khr::buffer_device_address::NAME, vk::API_VERSION_1_2),
        Feature::Storage8 => (khr::_8bit_storage::NAME, vk::API_VERSION_1_2),
        Feature::Float16 => (khr::shader_float16_int8::NAME, vk::API_VERSION_1_2),
        Feature::PreserveNan => (khr::shader_float_controls::NAME, vk::API_VERSION_1_2),
        Feature::IntegerDot => (khr::shader_integer_dot_product::NAME, vk::API_VERSION_1_3),
        Feature::CooperativeMatrix => (khr::cooperative_matrix::NAME, u32::MAX),
        Feature::CooperativeMatrix2 => (c"VK_NV_cooperative_matrix2", u32::MAX),
        Feature::Storage16 | Feature::Float64 | Feature::Subgroups => return None,
    })
}

const SIZE_CONTROL: (&CStr, u32) = (ext::subgroup_size_control::NAME, vk::API_VERSION_1_3);

/// A target may offer subgroups and name no size.
pub(super) fn needs_size_control(wanted: &Capabilities) -> bool {
    wanted.has(Feature::Subgroups) || !wanted.subgroup_sizes.is_empty()
}

impl Interface {
    pub fn has(&self, (name, core): (&CStr, u32)) -> bool {
        self.version >= core || lists(&self.extensions, name)
    }

    pub fn knows(&self, feature: Feature) -> bool {
        let matrices = matches!(feature, Feature::CooperativeMatrix | Feature::CooperativeMatrix2);
        extension(feature).is_none_or(|extension| self.has(extension))
            && (!matrices || self.version >= vk::API_VERSION_1_3)
    }

    pub fn controls_subgroups(&self) -> bool {
        self.has(SIZE_CONTROL)
    }

    /// The extensions to enable for these capabilities.
    pub fn extensions_for(&self, wanted: &Capabilities) -> Vec<&'static CStr> {
        let control = needs_size_control(wanted).then_some(SIZE_CONTROL);
        let needed = wanted.features.iter().filter_map(|&feature| extension(feature)).chain(control);
        let mut names: Vec<_> = needed.filter(|&(_, core)| self.version < core).map(|(name, _)| name).collect();
        // A device that lists this must have it enabled.
        names.extend(lists(&self.extensions, khr::portability_subset::NAME).then_some(khr::portability_subset::NAME));
        names
    }
}

#[derive(Default)]
pub(super) struct Features {
    pub core: vk::PhysicalDeviceFeatures,
    address: vk::PhysicalDeviceBufferDeviceAddressFeatures<'static>,
    storage8: vk::PhysicalDevice8BitStorageFeatures<'static>,
    storage16: vk::PhysicalDevice16BitStorageFeatures<'static>,
    small: vk::PhysicalDeviceShaderFloat16Int8Features<'static>,
    dot: vk::PhysicalDeviceShaderIntegerDotProductFeatures<'static>,
    pub control: vk::PhysicalDeviceSubgroupSizeControlFeatures<'static>,
    matrix: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR<'static>,
    matrix2: CooperativeMatrix2,
    model: vk::PhysicalDeviceVulkanMemoryModelFeatures<'static>,
    maintenance4: vk::PhysicalDeviceMaintenance4Features<'static>,
    extended: vk::PhysicalDeviceShaderSubgroupExtendedTypesFeatures<'static>,
}

impl Features {
    /// Links the structures of the features for which `wanted` holds. Call it once on a value.
    pub fn chain(&mut self, wanted: impl Fn(Feature) -> bool, control: bool) -> vk::PhysicalDeviceFeatures2<'_> {
        let matrices = wanted(Feature::CooperativeMatrix);
        let links: [(bool, &mut dyn vk::ExtendsPhysicalDeviceFeatures2); 11] = [
            (wanted(Feature::BufferAddress), &mut self.address),
            (wanted(Feature::Storage8), &mut self.storage8),
            (wanted(Feature::Storage16), &mut self.storage16),
            (wanted(Feature::Float16) || matrices, &mut self.small),
            (wanted(Feature::IntegerDot), &mut self.dot),
            (control, &mut self.control),
            (matrices, &mut self.matrix),
            (wanted(Feature::CooperativeMatrix2), &mut self.matrix2),
            (matrices, &mut self.model),
            (matrices, &mut self.maintenance4),
            (matrices, &mut self.extended),
        ];
        let head = vk::PhysicalDeviceFeatures2::default().features(self.core);
        links.into_iter().filter(|&(linked, _)| linked).fold(head, |head, (_, link)| head.push_next(link))
    }

    /// `None` for a feature that is one of the device's properties, and needs no enabling.
    pub fn has(&self, feature: Feature) -> Option<bool> {
        let flags: &[vk::Bool32] = match feature {
            Feature::BufferAddress => &[self.address.buffer_device_address],
            Feature::Storage8 => &[self.storage8.storage_buffer8_bit_access],
            Feature::Storage16 => &[self.storage16.storage_buffer16_bit_access],
            Feature::Float16 => &[self.small.shader_float16],
            Feature::Float64 => &[self.core.shader_float64],
            Feature::IntegerDot => &[self.dot.shader_integer_dot_product],
            Feature::CooperativeMatrix => &[
                self.matrix.cooperative_matrix,
                self.model.vulkan_memory_model,
                self.model.vulkan_memory_model_device_scope,
            ],
            Feature::CooperativeMatrix2 => &self.matrix2.features,
            Feature::Subgroups | Feature::PreserveNan => return None,
        };
        Some(flags.iter().all(|&flag| flag == TRUE))
    }

    /// What to enable for `wanted`, on a device that offers `self`. Robust buffer access stays off: it costs time, and
    /// would keep a stray index only inside the arena, not inside its tensor.
    pub fn enabling(&self, wanted: &Capabilities) -> Self {
        let mut on = Self::default();
        let flag = |feature| vk::Bool32::from(wanted.has(feature));
        on.address.buffer_device_address = flag(Feature::BufferAddress);
        on.storage8.storage_buffer8_bit_access = flag(Feature::Storage8);
        on.storage16.storage_buffer16_bit_access = flag(Feature::Storage16);
        on.small.shader_float16 = flag(Feature::Float16);
        on.core.shader_float64 = flag(Feature::Float64);
        on.dot.shader_integer_dot_product = flag(Feature::IntegerDot);
        on.matrix2.features = [flag(Feature::CooperativeMatrix2); 7];
        on.control.subgroup_size_control = self.control.subgroup_size_control;
        on.control.compute_full_subgroups = self.control.compute_full_subgroups;
        if wanted.has(Feature::CooperativeMatrix) {
            on.matrix.cooperative_matrix = TRUE;
            on.model.vulkan_memory_model = TRUE;
            on.model.vulkan_memory_model_device_scope = TRUE;
            on.maintenance4.maintenance4 = self.maintenance4.maintenance4;
            on.extended.shader_subgroup_extended_types = self.extended.shader_subgroup_extended_types;
            on.small.shader_int8 = self.small.shader_int8;
            on.core.shader_int16 = self.core.shader_int16;
            on.core.shader_int64 = self.core.shader_int64;
        }
        on
    }
}
