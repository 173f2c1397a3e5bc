//! The logical device, and ownership of the objects made from it.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, RwLock, Weak};

use ash::prelude::VkResult;
use ash::{ext, khr, vk};
use latite_schema::{Capabilities, Feature};

use super::features::needs_size_control;
use super::instance::lists;
use super::physical::query_features;
use super::{Buffer, Instance, Physical};
use crate::error::While;
use crate::options::Policy;
use crate::{Options, Result};

pub(crate) struct Gpu {
    pub physical: Physical,
    pub policy: Policy,
    pub pipeline_cache: Option<PathBuf>,
    pub low_priority: bool,
    /// Shared while pipelines are built, and held alone while the host waits for one's first run. NVIDIA's driver can
    /// hang if those two overlap, although Vulkan allows it.
    pub compiler: RwLock<()>,
    pub(super) raw: ash::Device,
    /// Vulkan lets one thread at a time use a queue.
    pub(super) queue: Mutex<vk::Queue>,
    /// Present if buffers have device addresses.
    pub(super) get_address: Option<vk::PFN_vkGetBufferDeviceAddress>,
    pub(super) allocated: AtomicU64,
    /// By the address at which each is mapped.
    pub(super) host_buffers: Mutex<BTreeMap<usize, Weak<Buffer>>>,
    /// Present if pipelines can be asked for their statistics.
    pub(super) executables: Option<khr::pipeline_executable_properties::Device>,
    owned: bool,
    pub instance: Instance,
}

/// `priority` is the extension by which to ask for a queue of low priority.
fn create_device(
    instance: &Instance,
    physical: &Physical,
    priority: Option<&CStr>,
    statistics: bool,
) -> VkResult<ash::Device> {
    let wanted = &physical.info.capabilities;
    let mut features = query_features(instance, physical.raw, &physical.interface).enabling(wanted);
    let mut chain = features.chain(|feature| wanted.has(feature), needs_size_control(wanted));
    let extensions = physical.interface.extensions_for(wanted).into_iter().chain(priority);
    let extensions = extensions.chain(statistics.then_some(khr::pipeline_executable_properties::NAME));
    let extensions: Vec<_> = extensions.map(CStr::as_ptr).collect();
    let mut low =
        vk::DeviceQueueGlobalPriorityCreateInfoKHR::default().global_priority(vk::QueueGlobalPriorityKHR::LOW);
    let queue = vk::DeviceQueueCreateInfo::default().queue_family_index(physical.queue_family).queue_priorities(&[1.0]);
    let queues = [if priority.is_some() { queue.push_next(&mut low) } else { queue }];
    let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
    // A device that lists the extension has its one feature.
    let mut executables =
        vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default().pipeline_executable_info(true);
    let info = if statistics { info.push_next(&mut executables) } else { info };
    // SAFETY: the device offers all that is enabled, and all that `info` points to outlives the call.
    unsafe { instance.raw.create_device(physical.raw, &info.push_next(&mut chain), None) }
}

impl Gpu {
    pub fn create(instance: Instance, mut physical: Physical, options: &Options) -> Result<Arc<Self>> {
        physical.restrict(options)?;
        let offered = |&name: &&CStr| options.low_priority && lists(&physical.interface.extensions, name);
        let mut priority = [khr::global_priority::NAME, ext::global_priority::NAME].into_iter().find(offered);
        let statistics =
            options.statistics && lists(&physical.interface.extensions, khr::pipeline_executable_properties::NAME);
        let mut raw = create_device(&instance, &physical, priority, statistics);
        // A driver that has priorities need not have a low one.
        if let Err(vk::Result::ERROR_NOT_PERMITTED_KHR | vk::Result::ERROR_INITIALIZATION_FAILED) = raw
            && priority.take().is_some()
        {
            raw = create_device(&instance, &physical, None, statistics);
        }
        let mut gpu = Self::borrowed(instance, physical, raw.doing("opening the device")?, 0, options);
        (gpu.owned, gpu.low_priority) = (true, priority.is_some());
        gpu.executables =
            statistics.then(|| khr::pipeline_executable_properties::Device::new(&gpu.instance.raw, &gpu.raw));
        gpu.instance.check()?;
        Ok(gpu.into())
    }

    /// A device that someone else destroys. It must have that queue in `physical.queue_family`.
    pub(super) fn borrowed(
        instance: Instance,
        physical: Physical,
        raw: ash::Device,
        queue: u32,
        options: &Options,
    ) -> Self {
        let get_address = physical.info.capabilities.has(Feature::BufferAddress).then(|| {
            if physical.interface.version >= vk::API_VERSION_1_2 {
                raw.fp_v1_2().get_buffer_device_address
            } else {
                khr::buffer_device_address::Device::new(&instance.raw, &raw).fp().get_buffer_device_address_khr
            }
        });
        let both = vk::MemoryPropertyFlags::DEVICE_LOCAL | vk::MemoryPropertyFlags::HOST_VISIBLE;
        let mappable = physical.memory.memory_types_as_slice().iter().any(|kind| kind.property_flags.contains(both));
        Self {
            policy: Policy::new(options, &physical.info, mappable),
            pipeline_cache: options.pipeline_cache.clone(),
            low_priority: false,
            // SAFETY: the device was created with this queue.
            queue: Mutex::new(unsafe { raw.get_device_queue(physical.queue_family, queue) }),
            physical,
            raw,
            get_address,
            allocated: AtomicU64::new(0),
            host_buffers: Mutex::default(),
            compiler: RwLock::default(),
            executables: None,
            owned: false,
            instance,
        }
    }

    pub fn capabilities(&self) -> &Capabilities {
        &self.physical.info.capabilities
    }

    pub fn allocated_bytes(&self) -> u64 {
        self.allocated.load(Ordering::Relaxed)
    }

    /// Takes charge of a handle that was just made from this device.
    pub(super) fn own<H: Handle>(self: &Arc<Self>, raw: H) -> Owned<H> {
        Owned { raw, gpu: self.clone() }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: every object holds the device, and every fence waits before it goes, so it is idle and empty.
            unsafe { self.raw.destroy_device(None) };
        }
    }
}

pub(super) trait Handle: Copy {
    /// # Safety
    /// The handle belongs to `device`, is not in use, and is never used again.
    unsafe fn destroy(self, device: &ash::Device);
}

macro_rules! handles {
    ($($handle:ident: $destroy:ident),* $(,)?) => {$(
        impl Handle for vk::$handle {
            unsafe fn destroy(self, device: &ash::Device) {
                // SAFETY: the caller's duties are Vulkan's conditions.
                unsafe { device.$destroy(self, None) }
            }
        }
    )*};
}

handles! {
    Buffer: destroy_buffer,
    CommandPool: destroy_command_pool,
    DescriptorPool: destroy_descriptor_pool,
    DescriptorSetLayout: destroy_descriptor_set_layout,
    DeviceMemory: free_memory,
    Fence: destroy_fence,
    Image: destroy_image,
    ImageView: destroy_image_view,
    Pipeline: destroy_pipeline,
    PipelineCache: destroy_pipeline_cache,
    PipelineLayout: destroy_pipeline_layout,
    QueryPool: destroy_query_pool,
    ShaderModule: destroy_shader_module,
}

pub(super) struct Owned<H: Handle> {
    pub raw: H,
    pub gpu: Arc<Gpu>,
}

impl<H: Handle> Drop for Owned<H> {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner, and the work that used it has finished (see the module's rule).
        unsafe { self.raw.destroy(&self.gpu.raw) }
    }
}
