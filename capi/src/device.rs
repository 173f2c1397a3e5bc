use std::ffi::{CString, c_char, c_void};
use std::time::Duration;

use latite_runtime::ash::vk::{self, Handle};
use latite_runtime::{Device, ExternalDevice, Feature, Options};

use crate::pointers::{c_string, create, free, optional_text, present};
use crate::status::{LatiteStatus, Result, usage};

/// An open Vulkan device.
pub struct LatiteDevice {
    pub(crate) device: Device,
    name: CString,
}

impl From<Device> for LatiteDevice {
    fn from(device: Device) -> Self {
        Self { name: c_string(&device.info().name), device }
    }
}

/// All zeros are the defaults.
#[repr(C)]
pub struct LatiteOptions {
    /// A device's number, or part of its name. Null takes the best.
    device: *const c_char,
    /// A folder to keep compiled pipelines in. Null keeps none.
    pipeline_cache: *const c_char,
    /// Features to leave unused, between commas, as `latite devices` names them. May be null.
    disable: *const c_char,
    /// How long a run waits for each partition. 0 waits for ever.
    timeout_ms: u32,
    /// Turns on the validation layer, and makes any message an error.
    validate: bool,
}

/// A Vulkan device that the app created, and how.
#[repr(C)]
pub struct LatiteVulkan {
    /// Its `PFN_vkGetInstanceProcAddr`, cast.
    get_instance_proc_addr: Option<unsafe extern "C" fn()>,
    /// `VkInstance`.
    instance: *mut c_void,
    /// `VkPhysicalDevice`.
    physical_device: *mut c_void,
    /// `VkDevice`.
    device: *mut c_void,
    /// The features that the app enabled, between commas, as `latite devices` names them. May be null.
    features: *const c_char,
    /// The `apiVersion` that the instance was created with.
    api_version: u32,
    /// A queue that can compute. No other thread may use it during a call into this library.
    queue_family: u32,
    queue_index: u32,
    /// Whether the app enabled `subgroupSizeControl` and `computeFullSubgroups`.
    full_subgroups: bool,
}

fn features(names: Option<&str>) -> Result<Vec<Feature>> {
    let feature = |name| Feature::from_name(name).ok_or_else(|| usage(format!("there is no feature named `{name}`")));
    names.unwrap_or_default().split(',').map(str::trim).filter(|name| !name.is_empty()).map(feature).collect()
}

/// # Safety
/// The strings are null or valid.
unsafe fn settle(given: Option<&LatiteOptions>) -> Result<Options> {
    let Some(given) = given else { return Ok(Options::from_env()?) };
    let mut options = Options::default();
    // SAFETY: the caller's duty.
    unsafe {
        options.device = optional_text(given.device, "device")?.map(Into::into);
        options.pipeline_cache = optional_text(given.pipeline_cache, "pipeline_cache")?.map(Into::into);
        options.disable = features(optional_text(given.disable, "disable")?)?;
    }
    options.timeout = (given.timeout_ms > 0).then(|| Duration::from_millis(given.timeout_ms.into()));
    options.validate = given.validate;
    Ok(options)
}

/// Opens a device. With null `options`, the LATITE_ environment variables apply.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_device_open(
    options: Option<&LatiteOptions>,
    out: *mut *mut LatiteDevice,
) -> LatiteStatus {
    // SAFETY: the crate's contract.
    unsafe { create(out, || Ok(Device::open(&settle(options)?)?.into())) }
}

/// Like `latite_device_open`, for work that should yield to others on the GPU, such as drawing the screen. It asks for
/// a queue of low priority, keeps submissions short, and never polls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_device_open_low_priority(
    options: Option<&LatiteOptions>,
    out: *mut *mut LatiteDevice,
) -> LatiteStatus {
    // SAFETY: the crate's contract.
    unsafe {
        create(out, || {
            let mut options = settle(options)?;
            options.low_priority = true;
            Ok(Device::open(&options)?.into())
        })
    }
}

/// Whether the driver granted a queue of low priority. False for a null device.
#[unsafe(no_mangle)]
pub extern "C" fn latite_device_has_low_priority(device: Option<&LatiteDevice>) -> bool {
    device.is_some_and(|device| device.device.has_low_priority())
}

/// Runs on the app's own device, which must outlive all that is made from the result. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_device_from_vulkan(
    vulkan: Option<&LatiteVulkan>,
    options: Option<&LatiteOptions>,
    out: *mut *mut LatiteDevice,
) -> LatiteStatus {
    // SAFETY: the crate's contract, and the app vouches for its function and its handles.
    unsafe {
        create(out, || {
            let vulkan = present(vulkan, "vulkan")?;
            let handle = |pointer: *mut c_void, name| present(pointer.as_ref().map(|_| pointer as u64), name);
            let function = present(vulkan.get_instance_proc_addr, "get_instance_proc_addr")?;
            let external = ExternalDevice {
                get_instance_proc_addr: std::mem::transmute::<unsafe extern "C" fn(), vk::PFN_vkGetInstanceProcAddr>(
                    function,
                ),
                instance: vk::Instance::from_raw(handle(vulkan.instance, "instance")?),
                api_version: vulkan.api_version,
                physical_device: vk::PhysicalDevice::from_raw(handle(vulkan.physical_device, "physical_device")?),
                device: vk::Device::from_raw(handle(vulkan.device, "device")?),
                queue_family: vulkan.queue_family,
                queue_index: vulkan.queue_index,
                features: features(optional_text(vulkan.features, "features")?)?,
                full_subgroups: vulkan.full_subgroups,
            };
            Ok(Device::from_external(&external, &settle(options)?)?.into())
        })
    }
}

/// It lasts as long as `device`. "" for a null device.
#[unsafe(no_mangle)]
pub extern "C" fn latite_device_name(device: Option<&LatiteDevice>) -> *const c_char {
    device.map_or(c"".as_ptr(), |device| device.name.as_ptr())
}

/// The Vulkan memory that everything on this device holds now. 0 for a null device.
#[unsafe(no_mangle)]
pub extern "C" fn latite_device_allocated_bytes(device: Option<&LatiteDevice>) -> u64 {
    device.map_or(0, |device| device.device.allocated_bytes())
}

/// `device` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_device_free(device: *mut LatiteDevice) {
    // SAFETY: the crate's contract.
    unsafe { free(device) }
}
