//! The functions that ONNX Runtime calls. Each object is a table of them followed by its own data, in a box that is
//! given away as a pointer to the table and comes back to be released.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use latite::runtime::TensorView;
use ort_sys::{
    OrtApiBase, OrtEpDevice, OrtGraph, OrtHardwareDevice, OrtHardwareDeviceType, OrtKernelContext, OrtLogger, OrtNode,
    OrtSessionOptions, OrtStatusPtr as Status,
};

use super::abi::{self, Opaque, TABLE_VERSION};
use super::api::{API_VERSION, Api, SUCCESS, slice};
use crate::Result;
use crate::partition::Partition;
use crate::provider::Provider;

const NAME: &CStr = c"LatiteExecutionProvider";
/// What ONNX Runtime puts before the keys of this provider's options.
const OPTION_PREFIX: &str = "ep.latiteexecutionprovider.";

#[repr(C)]
struct Object<Table, Data> {
    table: Table,
    api: Api,
    data: Data,
}

type FactoryObject = Object<abi::Factory, ()>;
/// The logger is the session's, which outlives its providers.
type ProviderObject = Object<abi::Provider, (Provider, *const OrtLogger)>;
type KernelObject = Object<abi::Kernel, Partition>;

impl<Table, Data> Object<Table, Data> {
    fn give(table: Table, api: Api, data: Data) -> *mut Table {
        Box::into_raw(Box::new(Self { table, api, data })).cast()
    }

    /// # Safety
    /// `table` came from [`Object::give`] for this type, and is not yet released.
    unsafe fn borrow<'a>(table: *mut Table) -> &'a Self {
        // SAFETY: the table is the first field.
        unsafe { &*table.cast() }
    }

    /// # Safety
    /// As for [`Object::borrow`], or null. It is not used again.
    unsafe fn release(table: *mut Table) {
        if !table.is_null() {
            // SAFETY: the caller's promise.
            drop(unsafe { Box::from_raw(table.cast::<Self>()) });
        }
    }
}

/// Makes the provider's factory.
///
/// # Safety
/// Only ONNX Runtime calls this, when the library is registered. `factories` has room for `room` pointers.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn CreateEpFactories(
    _registered_name: *const c_char,
    base: &OrtApiBase,
    _logger: *const OrtLogger,
    factories: *mut Opaque,
    room: usize,
    count: &mut usize,
) -> Status {
    *count = 0;
    // SAFETY: each table is static, or null for a version that the host lacks. Every version can make a status.
    let api = match unsafe { ((base.GetApi)(API_VERSION).as_ref(), (base.GetApi)(1).as_ref()) } {
        (Some(api), _) if room > 0 => Api(api),
        (_, oldest) => return oldest.map_or(SUCCESS, |api| Api(api).failure("it needs ONNX Runtime 1.24 or newer")),
    };
    let table = abi::Factory {
        version: TABLE_VERSION,
        name,
        vendor,
        supported_devices,
        create,
        release,
        vendor_id,
        provider_version,
        validate_compiled_model: None,
        create_allocator: no_allocator,
        release_allocator: release_nothing,
        create_data_transfer: no_data_transfer,
        is_stream_aware,
        create_stream: None,
    };
    // SAFETY: there is room for one.
    unsafe { factories.write(FactoryObject::give(table, api, ()).cast()) };
    *count = 1;
    SUCCESS
}

/// # Safety
/// `factory` came from [`CreateEpFactories`], and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn ReleaseEpFactory(factory: Opaque) -> Status {
    // SAFETY: the caller's promise.
    unsafe { FactoryObject::release(factory.cast()) };
    SUCCESS
}

extern "system" fn name(_: Opaque) -> *const c_char {
    NAME.as_ptr()
}

extern "system" fn vendor(_: Opaque) -> *const c_char {
    c"latite".as_ptr()
}

extern "system" fn vendor_id(_: Opaque) -> u32 {
    0
}

extern "system" fn provider_version(_: Opaque) -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

extern "system" fn is_stream_aware(_: Opaque) -> bool {
    false
}

extern "system" fn release_nothing(_: Opaque, _: Opaque) {}

unsafe extern "system" fn no_data_transfer(_: Opaque, result: *mut Opaque) -> Status {
    // SAFETY: the host passes a place for the result.
    unsafe { result.write(null_mut()) };
    SUCCESS
}

unsafe extern "system" fn no_state(_: Opaque, _: Opaque, result: *mut Opaque) -> Status {
    // SAFETY: the same contract.
    unsafe { no_data_transfer(null_mut(), result) }
}

unsafe extern "system" fn no_allocator(_: Opaque, _: Opaque, _: Opaque, result: *mut Opaque) -> Status {
    // SAFETY: the same contract.
    unsafe { no_data_transfer(null_mut(), result) }
}

/// Offers the provider on the CPU's entry, which every machine has and whose memory its tensors are in. Vulkan has its
/// own list of devices, which the option `device` chooses from.
unsafe extern "system" fn supported_devices(
    this: *mut abi::Factory,
    hardware: *const &OrtHardwareDevice,
    hardware_count: usize,
    offered: *mut *mut OrtEpDevice,
    room: usize,
    count: &mut usize,
) -> Status {
    *count = 0;
    // SAFETY: the host passes our factory, that many live devices, and room for the result, which it then owns.
    unsafe {
        let api = FactoryObject::borrow(this).api;
        let is_cpu = |device: &&&OrtHardwareDevice| {
            (api.0.HardwareDevice_Type)(**device) == OrtHardwareDeviceType::OrtHardwareDeviceType_CPU
        };
        let Some(&cpu) = slice(hardware, hardware_count).iter().find(is_cpu).filter(|_| room > 0) else {
            return SUCCESS;
        };
        let status = (api.host().create_device)(this, cpu, null(), null(), offered);
        *count = usize::from(status.0.is_null());
        status
    }
}

unsafe extern "system" fn create(
    this: *mut abi::Factory,
    _hardware: Opaque,
    _metadata: Opaque,
    _count: usize,
    options: &OrtSessionOptions,
    logger: *const OrtLogger,
    result: *mut *mut abi::Provider,
) -> Status {
    // SAFETY: the host passes our factory.
    let api = unsafe { FactoryObject::borrow(this) }.api;
    api.status(|| {
        let provider = Provider::new(&api.settings(options, OPTION_PREFIX)?)?;
        let table =
            abi::Provider { version: TABLE_VERSION, name, capability, compile, release_kernels, optional: [None; 8] };
        // SAFETY: the host passes a place for the result.
        unsafe { result.write(ProviderObject::give(table, api, (provider, logger))) };
        Ok(())
    })
}

unsafe extern "system" fn release(_: *mut abi::Factory, provider: *mut abi::Provider) {
    // SAFETY: the host gives back what `create` gave it.
    unsafe { ProviderObject::release(provider) }
}

unsafe extern "system" fn capability(this: *mut abi::Provider, graph: &OrtGraph, support: Opaque) -> Status {
    // SAFETY: the host passes our provider.
    let &Object { api, data: (ref provider, logger), .. } = unsafe { ProviderObject::borrow(this) };
    api.status(|| {
        // Subgraphs are offered first. A branch is better claimed whole, with the graph around it.
        if api.parent_op(graph)?.as_deref() == Some("If") {
            return Ok(());
        }
        let (source, nodes) = (api.source(graph)?, api.nodes(graph)?);
        let claims = provider.claim(&source);
        for (&position, reason) in &claims.declined {
            let node = &source.nodes[position].proto;
            let message = format!("latite leaves node `{}` ({}): {reason}", node.name, node.op);
            // SAFETY: the logger outlives the provider.
            unsafe { logger.as_ref() }.map_or(Ok(()), |logger| api.inform(logger, &message))?;
        }
        let options = abi::FusionOptions { version: TABLE_VERSION, drop_constant_initializers: true };
        claims.groups.iter().try_for_each(|group| {
            let members: Vec<&OrtNode> = group.iter().map(|&position| nodes[position]).collect();
            // SAFETY: `support` is this call's, and the nodes are its graph's.
            unsafe {
                api.checked(
                    "AddNodesToFuse",
                    (api.host().fuse_nodes)(support, members.as_ptr(), members.len(), &options),
                )
            }
        })
    })
}

unsafe extern "system" fn compile(
    this: *mut abi::Provider,
    graphs: *const &OrtGraph,
    fused: *const &OrtNode,
    count: usize,
    kernels: *mut *mut abi::Kernel,
    _context_nodes: Opaque,
) -> Status {
    // SAFETY: the host passes our provider, and `count` graphs and nodes that live for this call.
    let (this, graphs, fused) = unsafe { (ProviderObject::borrow(this), slice(graphs, count), slice(fused, count)) };
    let &Object { api, data: (ref provider, _), .. } = this;
    api.status(|| {
        let compiled = |(graph, node): (&&OrtGraph, &&OrtNode)| {
            let [inputs, outputs] = api.ends(node)?;
            provider.compile(&api.source(graph)?, &inputs, &outputs)
        };
        let partitions = graphs.iter().zip(fused).map(compiled).collect::<Result<Vec<_>>>()?;
        for (index, partition) in partitions.into_iter().enumerate() {
            let table =
                abi::Kernel { version: TABLE_VERSION, create_state: no_state, compute, release_state: release_nothing };
            // SAFETY: there is room for `count`.
            unsafe { kernels.add(index).write(KernelObject::give(table, api, partition)) };
        }
        Ok(())
    })
}

unsafe extern "system" fn release_kernels(_: *mut abi::Provider, kernels: *mut *mut abi::Kernel, count: usize) {
    // SAFETY: the host gives back `count` of those that `compile` gave it.
    unsafe { slice(kernels, count).iter().for_each(|&kernel| KernelObject::release(kernel)) }
}

unsafe extern "system" fn compute(this: *mut abi::Kernel, _state: Opaque, context: *mut OrtKernelContext) -> Status {
    // SAFETY: the host passes our kernel, which any number of threads may share.
    let &Object { api, data: ref partition, .. } = unsafe { KernelObject::borrow(this) };
    api.status(|| {
        let mut inputs = Vec::new();
        for &place in &partition.inputs {
            // SAFETY: the context is this call's, and the inputs are dropped within it.
            let input = unsafe { api.input(context, place)? };
            let shape: Vec<usize> = input.dims.iter().map(|&extent| extent as usize).collect();
            inputs.push((latite_import::onnx::dtype(input.element.into())?, shape, input.bytes));
        }
        let views = inputs.iter().map(|&(dtype, ref shape, bytes)| TensorView { dtype, shape, bytes });
        // SAFETY: the context is this call's.
        partition.run(&views.collect::<Vec<_>>(), &mut |place, output| unsafe { api.deliver(context, place, output) })
    })
}
