//! Vulkan objects that destroy themselves. Every call into Vulkan is in this folder.
//!
//! Each object holds its device, so the device goes last. Command buffers do not hold what they name. Their owner must
//! keep that alive, and leave its memory alone, until [`Fence::wait`] returns; a [`Fence`] waits when it is dropped, so
//! it is enough to drop the fence first.
#![allow(unsafe_code)]

mod buffer;
mod commands;
mod external;
mod features;
mod fence;
mod gpu;
mod host_buffer;
mod image;
mod instance;
mod memory;
mod physical;
mod pipeline;
mod statistics;
mod subgroups;

pub(crate) use buffer::{Buffer, Location};
pub(crate) use commands::{Barrier, Commands, Recorder, Timestamps, Transfer};
pub use external::ExternalDevice;
pub(crate) use fence::Fence;
pub(crate) use gpu::Gpu;
use gpu::Owned;
pub(crate) use host_buffer::Held;
pub use host_buffer::HostBuffer;
pub(crate) use image::{Texture, TextureShape, Textures};
pub(crate) use instance::Instance;
pub(crate) use memory::Purpose;
pub(crate) use physical::Physical;
pub(crate) use pipeline::{Counts, DescriptorPool, Descriptors, Layout, Pipeline, PipelineCache, Range};
