//! What a physical device offers.

use std::ffi::CStr;

use ash::{khr, vk};
use latite_devices::Class;
use latite_schema::{Capabilities, Feature, Limits, MatrixShape, Shader};

use super::Instance;
use super::features::{Features, Interface};
use super::subgroups::Subgroups;
use crate::error::While;
use crate::{DeviceInfo, DeviceKind, Options, Result};

pub(crate) struct Physical {
    pub info: DeviceInfo,
    pub(super) raw: vk::PhysicalDevice,
    pub(super) interface: Interface,
    pub(super) properties: vk::PhysicalDeviceProperties,
    pub(super) memory: vk::PhysicalDeviceMemoryProperties,
    pub(super) max_allocation: u64,
    pub(super) queue_family: u32,
    pub(super) timestamp_bits: u32,
    pub(super) subgroups: Subgroups,
    /// `shaderRoundingModeRTEFloat16`.
    rounds_halves: bool,
    /// The matrix shapes that it also has with f16 sums.
    half_sums: Vec<MatrixShape>,
}

/// The parts of `VkPhysicalDeviceProperties2` that matter here.
#[derive(Default)]
struct Properties {
    subgroup: vk::PhysicalDeviceSubgroupProperties<'static>,
    control: vk::PhysicalDeviceSubgroupSizeControlProperties<'static>,
    floats: vk::PhysicalDeviceFloatControlsProperties<'static>,
    allocation: vk::PhysicalDeviceMaintenance3Properties<'static>,
    driver: vk::PhysicalDeviceDriverProperties<'static>,
}

impl Properties {
    fn query(instance: &Instance, raw: vk::PhysicalDevice, interface: &Interface) -> Self {
        let mut found = Self::default();
        let links: [(bool, &mut dyn vk::ExtendsPhysicalDeviceProperties2); 5] = [
            (true, &mut found.subgroup),
            (interface.controls_subgroups(), &mut found.control),
            (interface.knows(Feature::PreserveNan), &mut found.floats),
            (true, &mut found.allocation),
            (interface.has((khr::driver_properties::NAME, vk::API_VERSION_1_2)), &mut found.driver),
        ];
        let links = links.into_iter().filter(|&(known, _)| known);
        let mut chain = links.fold(vk::PhysicalDeviceProperties2::default(), |head, (_, link)| head.push_next(link));
        // SAFETY: the device knows every structure in the chain.
        unsafe { instance.raw.get_physical_device_properties2(raw, &mut chain) };
        found
    }

    fn has_subgroups(&self) -> bool {
        use vk::SubgroupFeatureFlags as Operations;
        let needed = Operations::BASIC | Operations::VOTE | Operations::ARITHMETIC | Operations::SHUFFLE;
        self.subgroup.supported_stages.contains(vk::ShaderStageFlags::COMPUTE)
            && self.subgroup.supported_operations.contains(needed)
    }
}

fn text<E>(name: Result<&CStr, E>) -> String {
    name.unwrap_or_default().to_string_lossy().into()
}

fn limits(limits: &vk::PhysicalDeviceLimits) -> Limits {
    Limits {
        storage_buffers: limits.max_per_stage_descriptor_storage_buffers.min(limits.max_descriptor_set_storage_buffers),
        storage_images: limits.max_per_stage_descriptor_storage_images.min(limits.max_descriptor_set_storage_images),
        storage_buffer_range: limits.max_storage_buffer_range.into(),
        image_extent: limits.max_image_dimension3_d,
        invocations: limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]),
        shared_bytes: limits.max_compute_shared_memory_size,
    }
}

/// The products of f16 operands that have sums of this type.
fn matrix_shapes(instance: &Instance, raw: vk::PhysicalDevice, sums: vk::ComponentTypeKHR) -> Result<Vec<MatrixShape>> {
    let functions = khr::cooperative_matrix::Instance::new(&instance.entry, &instance.raw);
    // SAFETY: the device lists the extension.
    let offered = unsafe { functions.get_physical_device_cooperative_matrix_properties(raw) };
    let half = vk::ComponentTypeKHR::FLOAT16;
    let usable = offered.doing("listing matrix shapes")?.into_iter().filter(|shape| {
        [shape.a_type, shape.b_type, shape.c_type, shape.result_type] == [half, half, sums, sums]
            && shape.scope == vk::ScopeKHR::SUBGROUP
            && shape.saturating_accumulation == vk::FALSE
    });
    Ok(usable.map(|shape| MatrixShape { m: shape.m_size, n: shape.n_size, k: shape.k_size }).collect())
}

impl Physical {
    /// The devices that latite can use, the best first.
    pub fn list(instance: &Instance) -> Result<Vec<Self>> {
        // SAFETY: the instance is alive.
        let handles = match unsafe { instance.raw.enumerate_physical_devices() } {
            // What the loader says when every driver found no hardware.
            Err(vk::Result::ERROR_INITIALIZATION_FAILED) => Vec::new(),
            handles => handles.doing("listing devices")?,
        };
        let mut found = Vec::new();
        for raw in handles {
            found.extend(Self::probe(instance, raw, None)?);
        }
        found.sort_by_key(|physical| physical.info.kind);
        found.iter_mut().enumerate().for_each(|(index, physical)| physical.info.index = index);
        Ok(found)
    }

    /// `None` if the device is older than Vulkan 1.1, or `family` (or else every family) cannot compute.
    pub(super) fn probe(instance: &Instance, raw: vk::PhysicalDevice, family: Option<u32>) -> Result<Option<Self>> {
        // SAFETY: `raw` belongs to the instance.
        let (properties, memory, families, extensions) = unsafe {
            (
                instance.raw.get_physical_device_properties(raw),
                instance.raw.get_physical_device_memory_properties(raw),
                instance.raw.get_physical_device_queue_family_properties(raw),
                instance.raw.enumerate_device_extension_properties(raw).doing("listing extensions")?,
            )
        };
        let interface = Interface { version: properties.api_version.min(instance.api_version), extensions };
        let usable = |&(index, offered): &(u32, &vk::QueueFamilyProperties)| {
            offered.queue_flags.contains(vk::QueueFlags::COMPUTE) && family.is_none_or(|wanted| wanted == index)
        };
        // A family without graphics keeps long work from stalling the display.
        let draws =
            |(_, offered): &(u32, &vk::QueueFamilyProperties)| offered.queue_flags.contains(vk::QueueFlags::GRAPHICS);
        let chosen = (0..)
            .zip(&families)
            .filter(usable)
            .min_by_key(|family| (family.1.timestamp_valid_bits == 0, draws(family)));
        let Some((queue_family, queue)) = chosen.filter(|_| interface.version >= vk::API_VERSION_1_1) else {
            return Ok(None);
        };

        let (features, extra) =
            (query_features(instance, raw, &interface), Properties::query(instance, raw, &interface));
        let subgroups =
            Subgroups::new(extra.has_subgroups(), extra.subgroup.subgroup_size, &extra.control, &features.control);
        let has = |&feature: &Feature| {
            features.has(feature).unwrap_or_else(|| match feature {
                Feature::Subgroups => extra.has_subgroups() && subgroups.suit_kernels(),
                _ => extra.floats.shader_signed_zero_inf_nan_preserve_float32 == vk::TRUE,
            })
        };
        let mut capabilities = Capabilities {
            features: Feature::ALL.into_iter().filter(has).collect(),
            limits: limits(&properties.limits),
            matrix_shapes: Vec::new(),
            subgroup_sizes: subgroups.full_sizes(),
        };
        let mut half_sums = Vec::new();
        if capabilities.has(Feature::CooperativeMatrix) {
            capabilities.matrix_shapes = matrix_shapes(instance, raw, vk::ComponentTypeKHR::FLOAT32)?;
            half_sums = matrix_shapes(instance, raw, vk::ComponentTypeKHR::FLOAT16)?;
        }
        let local = |heap: &&vk::MemoryHeap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL);
        let (version, driver) = (properties.api_version, &extra.driver);
        let kind = match properties.device_type {
            vk::PhysicalDeviceType::DISCRETE_GPU => DeviceKind::Discrete,
            vk::PhysicalDeviceType::INTEGRATED_GPU => DeviceKind::Integrated,
            vk::PhysicalDeviceType::VIRTUAL_GPU => DeviceKind::Virtual,
            vk::PhysicalDeviceType::CPU => DeviceKind::Cpu,
            _ => DeviceKind::Other,
        };
        // Metal has the same faults on a discrete GPU, and the integrated class lists them.
        let taken_for = if driver.driver_id == vk::DriverId::MOLTENVK { DeviceKind::Integrated } else { kind };
        let info = DeviceInfo {
            index: 0,
            name: text(properties.device_name_as_c_str()),
            kind,
            class: Class::of(&taken_for.to_string(), properties.vendor_id).name,
            driver: match text(driver.driver_name_as_c_str()) {
                name if name.is_empty() => format!("{:#x}", properties.driver_version),
                name => format!("{name} {}", text(driver.driver_info_as_c_str())),
            },
            api_version: [vk::api_version_major, vk::api_version_minor, vk::api_version_patch]
                .map(|part| part(version)),
            memory_bytes: memory.memory_heaps_as_slice().iter().filter(local).map(|heap| heap.size).max().unwrap_or(0),
            capabilities,
        };
        let (max_allocation, timestamp_bits) =
            (extra.allocation.max_memory_allocation_size, queue.timestamp_valid_bits);
        Ok(Some(Self {
            info,
            raw,
            interface,
            properties,
            memory,
            max_allocation,
            queue_family,
            timestamp_bits,
            subgroups,
            rounds_halves: extra.floats.shader_rounding_mode_rte_float16 == vk::TRUE,
            half_sums,
        }))
    }

    /// Gives up the capabilities that the options do not allow, and takes the class that they name.
    pub(super) fn restrict(&mut self, options: &Options) -> Result<()> {
        self.info.class = options.class()?.unwrap_or(self.info.class);
        let capabilities = &mut self.info.capabilities;
        if let Some(held) = &options.hold_to {
            *capabilities = capabilities.intersection(held);
            self.subgroups.shuffles &= held.has(Feature::Subgroups);
        }
        self.subgroups.shuffles &= options.allows(Feature::Subgroups);
        capabilities.features.retain(|&feature| options.allows(feature));
        if !capabilities.has(Feature::CooperativeMatrix) {
            capabilities.features.retain(|&feature| feature != Feature::CooperativeMatrix2);
            capabilities.matrix_shapes.clear();
        }
        Ok(())
    }

    /// What it lacks to run a shader. Only as a `last_resort` does one run in subgroups whose size is not promised.
    pub fn missing(&self, shader: &Shader, last_resort: bool) -> Option<String> {
        let (declared, shape) = (shader.declarations(), shader.requires.matrix_shape);
        let has_sums = || self.half_sums.iter().any(|it| Some((it.m, it.n)) == shape.map(|shape| (shape.m, shape.n)));
        let (mut needs, request) = (shader.requires.clone(), self.subgroups.request(shader));
        if last_resort && self.subgroups.shuffles && request.is_ok() {
            needs.features.retain(|&feature| feature != Feature::Subgroups);
        }
        (self.info.capabilities.missing(&needs))
            .or_else(|| request.map_or_else(Some, |it| (it.unknown && !last_resort).then(|| "full subgroups".into())))
            .or_else(|| (declared.rounds_halves && !self.rounds_halves).then(|| "shaderRoundingModeRTEFloat16".into()))
            .or_else(|| (declared.half_sums && !has_sums()).then(|| "cooperative matrices with f16 sums".into()))
    }

    /// Differs wherever compiled pipelines might.
    pub fn identity(&self) -> Vec<u8> {
        let vk::PhysicalDeviceProperties { vendor_id, device_id, driver_version, pipeline_cache_uuid, .. } =
            self.properties;
        [vendor_id, device_id, driver_version]
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .chain(pipeline_cache_uuid)
            .collect()
    }
}

pub(super) fn query_features(instance: &Instance, raw: vk::PhysicalDevice, interface: &Interface) -> Features {
    let mut features = Features::default();
    let mut chain = features.chain(|feature| interface.knows(feature), interface.controls_subgroups());
    // SAFETY: the device knows every structure in the chain.
    unsafe { instance.raw.get_physical_device_features2(raw, &mut chain) };
    features.core = chain.features;
    features
}
