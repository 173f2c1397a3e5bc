//! A Vulkan driver in front of the real one. It counts calls and live objects, fails on request, and can pose as a
//! discrete GPU whose host-visible memory is not coherent, or as another vendor's.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, non_snake_case, clippy::undocumented_unsafe_blocks)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::mpsc::Receiver;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use latite_runtime::ash::vk::{self, MemoryPropertyFlags as Flags};
use latite_runtime::{Device, Options, ash};

struct Allocation {
    kind: usize,
    bytes: usize,
    /// The real mapping, and what the host sees in its place.
    mapping: Option<(usize, Vec<u8>)>,
}

#[derive(Clone, Copy)]
pub struct Subgroups {
    pub least: u32,
    /// Also the greatest.
    pub usual: u32,
    pub chooses: bool,
    pub fills: bool,
    pub most_in_a_workgroup: u32,
}

#[derive(Default)]
pub struct State {
    pub calls: BTreeMap<&'static str, usize>,
    /// Objects made and not destroyed.
    pub live: isize,
    /// Fails the fallible call after this many, once.
    pub fail_after: Option<usize>,
    pub failed: Option<&'static str>,
    /// Fails every call to this function.
    pub fail_all: Option<(&'static str, vk::Result)>,
    /// Refuses allocations larger than this.
    pub largest_allocation: Option<u64>,
    /// Whether the device-local memory that the host can map is used up.
    pub bar_is_full: bool,
    /// Refuses this many more pipelines.
    pub refusals: usize,
    /// The next call to this function waits until the channel's sender is dropped.
    pub pause: Option<(&'static str, Receiver<()>)>,
    /// The flags and the required subgroup size of the last pipeline.
    pub last_stage: (vk::PipelineShaderStageCreateFlags, Option<u32>),
    /// Whether `gl_SubgroupSize` is other than the number of live lanes, as on Intel's GPUs.
    pub misstates_lanes: bool,
    /// Another vendor's subgroups. Pipelines are then compiled with the real ones.
    pub subgroups: Option<Subgroups>,
    pub rounds_no_halves: bool,
    pub sums_no_halves: bool,
    /// If set, the driver offers queue priorities, and gives this result when it is asked for one.
    pub priorities: Option<vk::Result>,
    /// That of the last device that was opened.
    pub priority: Option<vk::QueueGlobalPriorityKHR>,
    /// Another kind and vendor of device.
    pub identity: Option<(vk::PhysicalDeviceType, u32)>,
    discrete: bool,
    allocations: BTreeMap<vk::DeviceMemory, Allocation>,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
static REAL: Mutex<BTreeMap<String, unsafe extern "system" fn()>> = Mutex::new(BTreeMap::new());
pub static LOADER: LazyLock<ash::Entry> = LazyLock::new(|| unsafe { ash::Entry::load() }.unwrap());

pub fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn calls(name: &str) -> usize {
    state().calls.get(name).copied().unwrap_or(0)
}

/// The driver, for one test at a time.
pub struct Driver(#[expect(dead_code)] MutexGuard<'static, ()>);

impl Driver {
    pub fn new(discrete: bool) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        *state() = State { discrete, ..State::default() };
        Self(turn)
    }

    pub fn open(&self, options: &Options) -> latite_runtime::Result<Device> {
        unsafe { Device::open_with_loader(instance_function, options) }
    }

    /// How often `work` calls each of these functions.
    pub fn count<const N: usize>(&self, names: [&str; N], work: impl FnOnce()) -> [usize; N] {
        state().calls.clear();
        work();
        names.map(calls)
    }
}

/// Counts a call, and gives the failure that it should have.
fn enter(name: &'static str, fallible: bool) -> Option<vk::Result> {
    let mut state = state();
    *state.calls.entry(name).or_default() += 1;
    if let Some((_, resume)) = state.pause.take_if(|(paused, _)| *paused == name) {
        drop(state);
        _ = resume.recv();
        return None;
    }
    if let Some((_, code)) = state.fail_all.filter(|(failing, _)| *failing == name) {
        return Some(code);
    }
    let left = state.fail_after.filter(|_| fallible)?;
    state.fail_after = left.checked_sub(1);
    (left == 0).then(|| {
        state.failed = Some(name);
        vk::Result::ERROR_OUT_OF_HOST_MEMORY
    })
}

macro_rules! real {
    ($name:ident($($argument:expr),*) -> $result:ty) => {{
        let function = REAL.lock().unwrap()[stringify!($name)];
        std::mem::transmute::<unsafe extern "system" fn(), unsafe extern "system" fn($(real!(@any $argument)),*) -> $result>(function)($($argument),*)
    }};
    (@any $argument:expr) => { _ };
}

type Pointer = *const c_void;

macro_rules! intercept {
    (
        objects { $($create:ident / $destroy:ident),* }
        fallible { $($fallible:ident($($a:ident: $at:ty),*)),* }
        counted { $($counted:ident($($b:ident: $bt:ty),*)),* }
        special { $($special:ident),* }
    ) => {
        $(
            unsafe extern "system" fn $create(device: vk::Device, info: Pointer, with: Pointer, out: Pointer) -> vk::Result {
                made(enter(stringify!($create), true).unwrap_or_else(|| real!($create(device, info, with, out) -> vk::Result)))
            }
            unsafe extern "system" fn $destroy(device: vk::Device, handle: u64, with: Pointer) {
                state().live -= 1;
                real!($destroy(device, handle, with) -> ())
            }
        )*
        $(unsafe extern "system" fn $fallible($($a: $at),*) -> vk::Result {
            enter(stringify!($fallible), true).unwrap_or_else(|| real!($fallible($($a),*) -> vk::Result))
        })*
        $(unsafe extern "system" fn $counted($($b: $bt),*) {
            enter(stringify!($counted), false);
            real!($counted($($b),*) -> ())
        })*

        unsafe fn replace(name: *const c_char, real: vk::PFN_vkVoidFunction) -> vk::PFN_vkVoidFunction {
            let name = CStr::from_ptr(name).to_str().unwrap();
            let ours = match name {
                $(stringify!($create) => $create as *const (), stringify!($destroy) => $destroy as *const (),)*
                $(stringify!($fallible) => $fallible as *const (),)*
                $(stringify!($counted) => $counted as *const (),)*
                $(stringify!($special) => $special as *const (),)*
                _ => return real,
            };
            REAL.lock().unwrap().insert(name.into(), real?);
            std::mem::transmute::<*const (), vk::PFN_vkVoidFunction>(ours)
        }
    };
}

intercept! {
    objects {
        vkCreateBuffer / vkDestroyBuffer, vkCreateImage / vkDestroyImage, vkCreateImageView / vkDestroyImageView,
        vkCreateFence / vkDestroyFence, vkCreateCommandPool / vkDestroyCommandPool,
        vkCreateQueryPool / vkDestroyQueryPool, vkCreateDescriptorPool / vkDestroyDescriptorPool,
        vkCreateDescriptorSetLayout / vkDestroyDescriptorSetLayout,
        vkCreatePipelineLayout / vkDestroyPipelineLayout, vkCreatePipelineCache / vkDestroyPipelineCache
    }
    fallible {
        vkAllocateCommandBuffers(device: vk::Device, info: Pointer, out: Pointer),
        vkAllocateDescriptorSets(device: vk::Device, info: Pointer, out: Pointer),
        vkBindBufferMemory(device: vk::Device, buffer: u64, memory: u64, offset: u64),
        vkBindImageMemory(device: vk::Device, image: u64, memory: u64, offset: u64),
        vkBeginCommandBuffer(commands: vk::CommandBuffer, info: Pointer),
        vkEndCommandBuffer(commands: vk::CommandBuffer),
        vkResetFences(device: vk::Device, count: u32, fences: Pointer),
        vkQueueSubmit(queue: vk::Queue, count: u32, submissions: Pointer, fence: u64)
    }
    counted {
        vkCmdCopyBuffer(commands: vk::CommandBuffer, from: u64, to: u64, count: u32, regions: Pointer),
        vkCmdDispatch(commands: vk::CommandBuffer, x: u32, y: u32, z: u32),
        vkCmdDispatchIndirect(commands: vk::CommandBuffer, buffer: u64, offset: u64),
        vkCmdWriteTimestamp(commands: vk::CommandBuffer, stage: u32, pool: u64, query: u32),
        vkCmdBindDescriptorSets(
            commands: vk::CommandBuffer, point: u32, layout: u64, first: u32, count: u32, sets: Pointer, n: u32, offsets: Pointer
        ),
        vkCmdPipelineBarrier(
            commands: vk::CommandBuffer, from: u32, to: u32, flags: u32, m: u32, memory: Pointer, b: u32, buffers: Pointer,
            i: u32, images: Pointer
        )
    }
    special {
        vkGetDeviceProcAddr, vkGetPhysicalDeviceProperties, vkGetPhysicalDeviceMemoryProperties,
        vkGetBufferMemoryRequirements, vkAllocateMemory, vkFreeMemory, vkMapMemory, vkFlushMappedMemoryRanges,
        vkInvalidateMappedMemoryRanges, vkCreateComputePipelines, vkDestroyPipeline, vkWaitForFences,
        vkGetPhysicalDeviceProperties2, vkGetPhysicalDeviceFeatures2, vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR,
        vkCreateShaderModule, vkDestroyShaderModule, vkCreateDevice, vkEnumerateDeviceExtensionProperties,
        vkGetFenceStatus
    }
}

fn made(result: vk::Result) -> vk::Result {
    state().live += isize::from(result == vk::Result::SUCCESS);
    result
}

unsafe extern "system" fn instance_function(instance: vk::Instance, name: *const c_char) -> vk::PFN_vkVoidFunction {
    replace(name, LOADER.get_instance_proc_addr(instance, name))
}

unsafe extern "system" fn vkGetDeviceProcAddr(device: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    replace(name, real!(vkGetDeviceProcAddr(device, name) -> vk::PFN_vkVoidFunction))
}

unsafe extern "system" fn vkGetPhysicalDeviceProperties(
    physical: vk::PhysicalDevice,
    out: &mut vk::PhysicalDeviceProperties,
) {
    real!(vkGetPhysicalDeviceProperties(physical, &raw mut *out) -> ());
    if state().discrete {
        out.device_type = vk::PhysicalDeviceType::DISCRETE_GPU;
    }
    (out.device_type, out.vendor_id) = state().identity.unwrap_or((out.device_type, out.vendor_id));
}

unsafe extern "system" fn vkEnumerateDeviceExtensionProperties(
    physical: vk::PhysicalDevice,
    _: Pointer,
    count: &mut u32,
    out: *mut vk::ExtensionProperties,
) -> vk::Result {
    let (mut all, mut found, layer) =
        (vec![vk::ExtensionProperties::default(); 1024], 1024_u32, std::ptr::null::<c_char>());
    let result =
        real!(vkEnumerateDeviceExtensionProperties(physical, layer, &raw mut found, all.as_mut_ptr()) -> vk::Result);
    all.truncate(found as usize);
    all.retain(|it| !it.extension_name_as_c_str().unwrap().to_string_lossy().contains("global_priority"));
    let priorities = vk::ExtensionProperties::default().extension_name(ash::ext::global_priority::NAME).unwrap();
    all.extend(state().priorities.map(|_| priorities));
    if !out.is_null() {
        out.copy_from(all.as_ptr(), all.len());
    }
    *count = all.len() as u32;
    result
}

/// The real driver is asked for no priority.
unsafe extern "system" fn vkCreateDevice(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    with: Pointer,
    out: Pointer,
) -> vk::Result {
    let mut queues = [*info.p_queue_create_infos];
    let chain = std::mem::take(&mut queues[0].p_next).cast_mut();
    let priority = linked::<vk::DeviceQueueGlobalPriorityCreateInfoKHR>(chain).map(|it| it.global_priority);
    let mut names =
        std::slice::from_raw_parts(info.pp_enabled_extension_names, info.enabled_extension_count as usize).to_vec();
    names.retain(|&name| CStr::from_ptr(name) != ash::ext::global_priority::NAME);
    assert_eq!(priority.is_some(), names.len() < info.enabled_extension_count as usize);
    state().priority = priority;
    let refusal = priority.and(state().priorities).filter(|&result| result != vk::Result::SUCCESS);
    let info = info.queue_create_infos(&queues).enabled_extension_names(&names);
    let create = || real!(vkCreateDevice(physical, &raw const info, with, out) -> vk::Result);
    enter("vkCreateDevice", true).or(refusal).unwrap_or_else(create)
}

unsafe extern "system" fn vkGetFenceStatus(device: vk::Device, fence: u64) -> vk::Result {
    enter("vkGetFenceStatus", false);
    real!(vkGetFenceStatus(device, fence) -> vk::Result)
}

/// The structure of this type in a chain.
unsafe fn linked<'a, T: vk::TaggedStructure>(mut next: *mut c_void) -> Option<&'a mut T> {
    while next.cast::<vk::BaseOutStructure>().as_ref()?.s_type != T::STRUCTURE_TYPE {
        next = (*next.cast::<vk::BaseOutStructure>()).p_next.cast();
    }
    next.cast::<T>().as_mut()
}

unsafe extern "system" fn vkGetPhysicalDeviceProperties2(physical: vk::PhysicalDevice, out: *mut c_void) {
    real!(vkGetPhysicalDeviceProperties2(physical, out) -> ());
    if let Some(floats) = linked::<vk::PhysicalDeviceFloatControlsProperties>(out) {
        floats.shader_rounding_mode_rte_float16 &= u32::from(!state().rounds_no_halves);
    }
    let Some(Subgroups { least, usual, chooses, most_in_a_workgroup, .. }) = state().subgroups else { return };
    linked::<vk::PhysicalDeviceSubgroupProperties>(out).unwrap().subgroup_size = usual;
    let control = linked::<vk::PhysicalDeviceSubgroupSizeControlProperties>(out).unwrap();
    (control.min_subgroup_size, control.max_subgroup_size) = (least, usual);
    control.max_compute_workgroup_subgroups = most_in_a_workgroup;
    if !chooses {
        control.required_subgroup_size_stages = vk::ShaderStageFlags::empty();
    }
}

unsafe extern "system" fn vkGetPhysicalDeviceFeatures2(physical: vk::PhysicalDevice, out: *mut c_void) {
    real!(vkGetPhysicalDeviceFeatures2(physical, out) -> ());
    if let Some(Subgroups { fills, .. }) = state().subgroups {
        linked::<vk::PhysicalDeviceSubgroupSizeControlFeatures>(out).unwrap().compute_full_subgroups = fills.into();
    }
}

unsafe extern "system" fn vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(
    physical: vk::PhysicalDevice,
    count: *mut u32,
    out: *mut vk::CooperativeMatrixPropertiesKHR,
) -> vk::Result {
    let result = real!(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(physical, count, out) -> vk::Result);
    if state().sums_no_halves && !out.is_null() {
        let offered = std::slice::from_raw_parts_mut(out, *count as usize).iter_mut();
        offered.filter(|it| it.c_type == vk::ComponentTypeKHR::FLOAT16).for_each(|it| it.scope = vk::ScopeKHR::DEVICE);
    }
    result
}

const DEVICE_ONLY: usize = 0;
const BAR: usize = 3;

/// All four kinds are the real driver's first, which must be host-visible and coherent, as lavapipe's is.
unsafe extern "system" fn vkGetPhysicalDeviceMemoryProperties(
    physical: vk::PhysicalDevice,
    out: &mut vk::PhysicalDeviceMemoryProperties,
) {
    real!(vkGetPhysicalDeviceMemoryProperties(physical, &raw mut *out) -> ());
    if state().discrete {
        let (local, visible) = (Flags::DEVICE_LOCAL, Flags::HOST_VISIBLE);
        out.memory_type_count = 4;
        for (kind, flags) in
            out.memory_types.iter_mut().zip([local, visible, visible | Flags::HOST_CACHED, local | visible])
        {
            *kind = vk::MemoryType { property_flags: flags, heap_index: 0 };
        }
    }
}

unsafe extern "system" fn vkGetBufferMemoryRequirements(
    device: vk::Device,
    buffer: u64,
    out: &mut vk::MemoryRequirements,
) {
    real!(vkGetBufferMemoryRequirements(device, buffer, &raw mut *out) -> ());
    if state().discrete {
        out.memory_type_bits = 0b1111;
    }
}

unsafe extern "system" fn vkAllocateMemory(
    device: vk::Device,
    info: &vk::MemoryAllocateInfo,
    with: Pointer,
    out: *mut vk::DeviceMemory,
) -> vk::Result {
    let (kind, bytes) = (info.memory_type_index as usize, info.allocation_size);
    let (discrete, full) = {
        let state = state();
        (state.discrete, state.largest_allocation.is_some_and(|most| bytes > most) || state.bar_is_full && kind == BAR)
    };
    if let Some(failure) = enter("vkAllocateMemory", true).or(full.then_some(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)) {
        return failure;
    }
    let info = if discrete { info.memory_type_index(0) } else { *info };
    let result = made(real!(vkAllocateMemory(device, &raw const info, with, out) -> vk::Result));
    if discrete {
        state().allocations.insert(*out, Allocation { kind, bytes: bytes as usize, mapping: None });
    }
    result
}

unsafe extern "system" fn vkFreeMemory(device: vk::Device, memory: vk::DeviceMemory, with: Pointer) {
    state().live -= 1;
    state().allocations.remove(&memory);
    real!(vkFreeMemory(device, memory, with) -> ())
}

unsafe extern "system" fn vkMapMemory(
    device: vk::Device,
    memory: vk::DeviceMemory,
    offset: u64,
    size: u64,
    flags: u32,
    out: *mut *mut u8,
) -> vk::Result {
    let result = enter("vkMapMemory", true)
        .unwrap_or_else(|| real!(vkMapMemory(device, memory, offset, size, flags, out) -> vk::Result));
    match state().allocations.get_mut(&memory).filter(|_| result == vk::Result::SUCCESS) {
        Some(Allocation { kind: DEVICE_ONLY, .. }) => return vk::Result::ERROR_MEMORY_MAP_FAILED,
        Some(Allocation { bytes, mapping, .. }) => {
            *out = mapping.insert((*out as usize, vec![0xa5; *bytes])).1.as_mut_ptr()
        }
        None => {}
    }
    result
}

unsafe fn synchronize(
    name: &'static str,
    range: &vk::MappedMemoryRange,
    copy: unsafe fn(*mut u8, *mut u8, usize),
) -> vk::Result {
    enter(name, true).unwrap_or_else(|| {
        let mut state = state();
        let (real, seen) = state.allocations.get_mut(&range.memory).unwrap().mapping.as_mut().unwrap();
        copy(*real as *mut u8, seen.as_mut_ptr(), seen.len());
        vk::Result::SUCCESS
    })
}

unsafe extern "system" fn vkFlushMappedMemoryRanges(
    _: vk::Device,
    _: u32,
    range: &vk::MappedMemoryRange,
) -> vk::Result {
    synchronize("vkFlushMappedMemoryRanges", range, |real, seen, bytes| real.copy_from(seen, bytes))
}

unsafe extern "system" fn vkInvalidateMappedMemoryRanges(
    _: vk::Device,
    _: u32,
    range: &vk::MappedMemoryRange,
) -> vk::Result {
    synchronize("vkInvalidateMappedMemoryRanges", range, |real, seen, bytes| seen.copy_from(real, bytes))
}

unsafe extern "system" fn vkCreateShaderModule(
    device: vk::Device,
    info: &vk::ShaderModuleCreateInfo,
    with: Pointer,
    out: Pointer,
) -> vk::Result {
    let mut code = std::slice::from_raw_parts(info.p_code, info.code_size / 4).to_vec();
    // The decoration that makes a variable gl_SubgroupSize then makes it gl_NumSubgroups.
    let size = code.windows(4).position(|words| matches!(words, [0x4_0047, _, 11, 36]));
    if let Some(at) = size.filter(|_| state().misstates_lanes) {
        code[at + 3] = 38;
    }
    let info = info.code(&code);
    let create = || real!(vkCreateShaderModule(device, &raw const info, with, out) -> vk::Result);
    made(enter("vkCreateShaderModule", true).unwrap_or_else(create))
}

unsafe extern "system" fn vkDestroyShaderModule(device: vk::Device, module: u64, with: Pointer) {
    state().live -= 1;
    real!(vkDestroyShaderModule(device, module, with) -> ())
}

unsafe extern "system" fn vkCreateComputePipelines(
    device: vk::Device,
    cache: u64,
    count: u32,
    info: &vk::ComputePipelineCreateInfo,
    with: Pointer,
    out: Pointer,
) -> vk::Result {
    let required = linked::<vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo>(info.stage.p_next.cast_mut());
    let (mut info, mut state) = (*info, state());
    state.last_stage = (info.stage.flags, required.map(|it| it.required_subgroup_size));
    if state.subgroups.is_some() {
        info.stage.p_next = std::ptr::null();
    }
    if state.refusals > 0 {
        state.refusals -= 1;
        *state.calls.entry("vkCreateComputePipelines").or_default() += 1;
        return vk::Result::ERROR_UNKNOWN;
    }
    drop(state);
    let create = || real!(vkCreateComputePipelines(device, cache, count, &raw const info, with, out) -> vk::Result);
    made(enter("vkCreateComputePipelines", true).unwrap_or_else(create))
}

unsafe extern "system" fn vkDestroyPipeline(device: vk::Device, pipeline: u64, with: Pointer) {
    state().live -= 1;
    real!(vkDestroyPipeline(device, pipeline, with) -> ())
}

/// A device that is lost has stopped, so the real work is finished first.
unsafe extern "system" fn vkWaitForFences(
    device: vk::Device,
    count: u32,
    fences: Pointer,
    all: u32,
    timeout: u64,
) -> vk::Result {
    let wait = || real!(vkWaitForFences(device, count, fences, all, timeout) -> vk::Result);
    let failure = enter("vkWaitForFences", false);
    if failure == Some(vk::Result::ERROR_DEVICE_LOST) {
        assert_eq!(wait(), vk::Result::SUCCESS);
    }
    failure.unwrap_or_else(wait)
}
