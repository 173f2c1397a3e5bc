//! Vulkan that the app brings: its own loader, or its own device.

use ash::vk;
use latite_schema::Feature;

use super::{Gpu, Instance, Physical};
use crate::{Device, Error, Options, Result};

/// A Vulkan device that the app created, and how.
#[derive(Debug, Clone)]
pub struct ExternalDevice {
    pub get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    pub instance: vk::Instance,
    /// The `apiVersion` that the instance was created with.
    pub api_version: u32,
    pub physical_device: vk::PhysicalDevice,
    pub device: vk::Device,
    /// A queue that can compute.
    pub queue_family: u32,
    pub queue_index: u32,
    /// The features that the app enabled, with their extensions. No others are used.
    pub features: Vec<Feature>,
    /// Whether it enabled `subgroupSizeControl` and `computeFullSubgroups`. Kernels that use subgroups need them.
    pub full_subgroups: bool,
}

/// # Safety
/// The function is a Vulkan implementation's, and stays loaded.
unsafe fn entry(get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr) -> ash::Entry {
    // SAFETY: the caller's duty.
    unsafe { ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr }) }
}

impl Device {
    /// Like [`Device::open`], through a loader or driver that the app has linked or loaded, such as a static MoltenVK.
    ///
    /// # Safety
    /// The function must be a Vulkan implementation's `vkGetInstanceProcAddr`, and outlive the device.
    pub unsafe fn open_with_loader(
        get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr,
        options: &Options,
    ) -> Result<Self> {
        // SAFETY: the caller's duty.
        Self::choose(Instance::new(unsafe { entry(get_instance_proc_addr) }, options)?, options)
    }

    /// Runs on the app's own device, and never destroys it. `options.device` and `options.validate` have no effect,
    /// and the queue keeps the priority that the app gave it.
    ///
    /// # Safety
    /// The description must be true. The handles must outlive the result and all that is made from it. No other
    /// thread may use the queue during a call into this crate.
    pub unsafe fn from_external(external: &ExternalDevice, options: &Options) -> Result<Self> {
        // SAFETY: the caller vouches for the function and the handles.
        let (instance, raw) = unsafe {
            let entry = entry(external.get_instance_proc_addr);
            let instance = ash::Instance::load(entry.static_fn(), external.instance);
            let raw = ash::Device::load(instance.fp_v1_0(), external.device);
            (Instance::borrowed(entry, instance, external.api_version), raw)
        };
        let unusable = || Error::NoDevice("the app's device needs Vulkan 1.1 and a queue that can compute".into());
        let mut physical =
            Physical::probe(&instance, external.physical_device, Some(external.queue_family))?.ok_or_else(unusable)?;
        let capabilities = &mut physical.info.capabilities;
        capabilities.features.retain(|feature| external.features.contains(feature));
        physical.subgroups.shuffles &= external.features.contains(&Feature::Subgroups);
        if !external.full_subgroups {
            capabilities.subgroup_sizes.clear();
            physical.subgroups.give_up_control();
        }
        physical.restrict(options)?;
        Ok(Self { gpu: Gpu::borrowed(instance, physical, raw, external.queue_index, options).into() })
    }
}
