//! The tables of functions that a provider fills in or calls, which ort-sys leaves out. Fields are in the order of
//! ONNX Runtime's API 23, and a table's version keeps the host from reading further.

use std::ffi::{c_char, c_void};

use ort_sys::{
    OrtEpDevice, OrtGraph, OrtHardwareDevice, OrtKernelContext, OrtKeyValuePairs, OrtLogger, OrtNode,
    OrtSessionOptions, OrtStatusPtr as Status,
};

pub const TABLE_VERSION: u32 = 23;

/// An optional function that is not provided.
pub type Absent = Option<unsafe extern "system" fn()>;
pub type Opaque = *mut c_void;

#[repr(C)]
pub struct Factory {
    pub version: u32,
    pub name: extern "system" fn(Opaque) -> *const c_char,
    pub vendor: extern "system" fn(Opaque) -> *const c_char,
    pub supported_devices: unsafe extern "system" fn(
        *mut Self,
        *const &OrtHardwareDevice,
        usize,
        *mut *mut OrtEpDevice,
        usize,
        &mut usize,
    ) -> Status,
    pub create: unsafe extern "system" fn(
        *mut Self,
        Opaque,
        Opaque,
        usize,
        &OrtSessionOptions,
        *const OrtLogger,
        *mut *mut Provider,
    ) -> Status,
    pub release: unsafe extern "system" fn(*mut Self, *mut Provider),
    pub vendor_id: extern "system" fn(Opaque) -> u32,
    pub provider_version: extern "system" fn(Opaque) -> *const c_char,
    pub validate_compiled_model: Absent,
    pub create_allocator: unsafe extern "system" fn(Opaque, Opaque, Opaque, *mut Opaque) -> Status,
    pub release_allocator: extern "system" fn(Opaque, Opaque),
    pub create_data_transfer: unsafe extern "system" fn(Opaque, *mut Opaque) -> Status,
    pub is_stream_aware: extern "system" fn(Opaque) -> bool,
    pub create_stream: Absent,
}

#[repr(C)]
pub struct Provider {
    pub version: u32,
    pub name: extern "system" fn(Opaque) -> *const c_char,
    pub capability: unsafe extern "system" fn(*mut Self, &OrtGraph, Opaque) -> Status,
    pub compile: unsafe extern "system" fn(
        *mut Self,
        *const &OrtGraph,
        *const &OrtNode,
        usize,
        *mut *mut Kernel,
        Opaque,
    ) -> Status,
    pub release_kernels: unsafe extern "system" fn(*mut Self, *mut *mut Kernel, usize),
    /// Layouts, dynamic options, the start and end of a run, allocators, streams and compiled models.
    pub optional: [Absent; 8],
}

#[repr(C)]
pub struct Kernel {
    pub version: u32,
    pub create_state: unsafe extern "system" fn(Opaque, Opaque, *mut Opaque) -> Status,
    pub compute: unsafe extern "system" fn(*mut Self, Opaque, *mut OrtKernelContext) -> Status,
    pub release_state: extern "system" fn(Opaque, Opaque),
}

#[repr(C)]
pub struct FusionOptions {
    pub version: u32,
    pub drop_constant_initializers: bool,
}

/// The start of `OrtEpApi`.
#[repr(C)]
pub struct Host {
    pub create_device: unsafe extern "system" fn(
        *mut Factory,
        *const OrtHardwareDevice,
        *const OrtKeyValuePairs,
        *const OrtKeyValuePairs,
        *mut *mut OrtEpDevice,
    ) -> Status,
    pub release_device: Absent,
    pub fuse_nodes: unsafe extern "system" fn(Opaque, *const &OrtNode, usize, &FusionOptions) -> Status,
}
