//! Command buffers and timestamps.

use std::sync::Arc;
use std::time::Duration;

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use super::image::COLOR;
use super::{Fence, Gpu, Location, Owned, Pipeline, Texture};
use crate::error::While;
use crate::{Error, Result};

/// Who wrote, and who is next.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Barrier {
    ShaderToShader,
    /// To copies and to the host.
    AfterShaders,
    /// To shaders and to other copies.
    AfterUpload,
    TransferToHost,
    /// To shaders, and to the copies that overwrite the sizes and counts which earlier dispatches have read.
    BeforeRelay,
    /// From those copies to all that uses an inbox.
    AfterRelay,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transfer {
    Copy {
        from: Location,
        to: Location,
        bytes: u64,
    },
    ToTexture {
        from: Location,
        to: Texture,
        bytes: u64,
    },
    FromTexture {
        from: Texture,
        to: Location,
        bytes: u64,
    },
    /// The offset and `bytes` are multiples of 4.
    Zero {
        to: Location,
        bytes: u64,
    },
}

/// A command buffer, in a pool of its own so that it can go to any thread.
pub(crate) struct Commands {
    pub(super) raw: vk::CommandBuffer,
    pool: Owned<vk::CommandPool>,
}

/// A command buffer while it is being recorded. It leaves out what is already bound.
pub(crate) struct Recorder<'a> {
    raw: vk::CommandBuffer,
    device: &'a ash::Device,
    pipeline: vk::Pipeline,
    set: vk::DescriptorSet,
    pushed: Vec<u64>,
}

impl Commands {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(gpu.physical.queue_family);
        // SAFETY: the device has a queue of this family.
        let pool = gpu.own(unsafe { gpu.raw.create_command_pool(&info, None) }.doing("creating a command pool")?);
        let info = vk::CommandBufferAllocateInfo::default().command_pool(pool.raw).command_buffer_count(1);
        // SAFETY: nothing else has the pool.
        let raw = unsafe { gpu.raw.allocate_command_buffers(&info) }.doing("allocating a command buffer")?[0];
        Ok(Self { raw, pool })
    }

    /// Replaces the contents. It must not be running.
    pub fn record(&mut self, fill: impl FnOnce(&mut Recorder)) -> Result<()> {
        let (device, raw) = (&self.pool.gpu.raw, self.raw);
        // SAFETY: the buffer is not pending, and `&mut self` excludes other users of its pool.
        unsafe {
            device.reset_command_pool(self.pool.raw, vk::CommandPoolResetFlags::empty()).doing("recording commands")?;
            device.begin_command_buffer(raw, &vk::CommandBufferBeginInfo::default()).doing("recording commands")?;
        }
        fill(&mut Recorder {
            raw,
            device,
            pipeline: vk::Pipeline::null(),
            set: vk::DescriptorSet::null(),
            pushed: Vec::new(),
        });
        // SAFETY: the buffer is being recorded.
        unsafe { device.end_command_buffer(raw) }.doing("recording commands")
    }

    /// Records, submits and waits.
    pub fn run_once(gpu: &Arc<Gpu>, fill: impl FnOnce(&mut Recorder)) -> Result<()> {
        let mut commands = Self::new(gpu)?;
        commands.record(fill)?;
        let mut fence = Fence::new(gpu)?;
        fence.submit(None, std::slice::from_ref(&commands), None)?;
        fence.wait(None)
    }
}

impl Recorder<'_> {
    pub fn barrier(&mut self, barrier: Barrier) {
        let (shader, transfer) =
            ((Stage::COMPUTE_SHADER, Access::SHADER_WRITE), (Stage::TRANSFER, Access::TRANSFER_WRITE));
        let any = Access::SHADER_READ | Access::SHADER_WRITE;
        let copies = Access::TRANSFER_READ | Access::TRANSFER_WRITE;
        let (from, to) = match barrier {
            Barrier::ShaderToShader => (shader, (Stage::COMPUTE_SHADER, any)),
            Barrier::AfterShaders => (shader, (Stage::TRANSFER | Stage::HOST, copies | Access::HOST_READ)),
            Barrier::AfterUpload => (transfer, (Stage::COMPUTE_SHADER | Stage::TRANSFER, any | copies)),
            Barrier::TransferToHost => (transfer, (Stage::HOST, Access::HOST_READ)),
            Barrier::BeforeRelay => {
                ((shader.0 | Stage::DRAW_INDIRECT, shader.1), (Stage::COMPUTE_SHADER | Stage::TRANSFER, any | copies))
            }
            Barrier::AfterRelay => {
                let users = Stage::DRAW_INDIRECT | Stage::COMPUTE_SHADER | Stage::TRANSFER | Stage::HOST;
                let uses = Access::INDIRECT_COMMAND_READ | Access::UNIFORM_READ | Access::HOST_WRITE;
                (transfer, (users, uses | any | copies))
            }
        };
        let memory = [vk::MemoryBarrier::default().src_access_mask(from.1).dst_access_mask(to.1)];
        // SAFETY: each access belongs to its stage, and a compute queue has all these stages.
        unsafe { self.device.cmd_pipeline_barrier(self.raw, from.0, to.0, Default::default(), &memory, &[], &[]) };
    }

    pub(super) fn make_general(&mut self, textures: &[Texture]) {
        let change = |texture: &Texture| {
            vk::ImageMemoryBarrier::default()
                .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE)
                .new_layout(vk::ImageLayout::GENERAL)
                .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
                .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
                .image(texture.image)
                .subresource_range(COLOR)
        };
        let (changes, to): (Vec<_>, _) =
            (textures.iter().map(change).collect(), Stage::COMPUTE_SHADER | Stage::TRANSFER);
        // SAFETY: the images are new, and have memory.
        unsafe {
            self.device.cmd_pipeline_barrier(self.raw, Stage::TOP_OF_PIPE, to, Default::default(), &[], &[], &changes)
        };
    }

    /// The bytes must lie inside both ends.
    pub fn transfer(&mut self, transfer: Transfer) {
        let (device, raw, general) = (self.device, self.raw, vk::ImageLayout::GENERAL);
        // SAFETY: every buffer and image can be copied to and from, no region is empty, and the caller checked bounds.
        unsafe {
            match transfer {
                Transfer::Copy { bytes: 0, .. } | Transfer::Zero { bytes: 0, .. } => {}
                Transfer::Copy { from, to, bytes } => {
                    let region = vk::BufferCopy { src_offset: from.offset, dst_offset: to.offset, size: bytes };
                    device.cmd_copy_buffer(raw, from.raw, to.raw, &[region]);
                }
                Transfer::ToTexture { from, to, bytes } => {
                    for region in to.shape.regions(from.offset, bytes) {
                        device.cmd_copy_buffer_to_image(raw, from.raw, to.image, general, &[region]);
                    }
                }
                Transfer::FromTexture { from, to, bytes } => {
                    for region in from.shape.regions(to.offset, bytes) {
                        device.cmd_copy_image_to_buffer(raw, from.image, general, to.raw, &[region]);
                    }
                }
                Transfer::Zero { to, bytes } => device.cmd_fill_buffer(raw, to.raw, to.offset, bytes, 0),
            }
        }
    }

    /// `set` must have the pipeline's layout. `slots` are the push constants.
    pub fn bind(&mut self, pipeline: &Pipeline, set: Option<vk::DescriptorSet>, slots: &[u64]) {
        let (point, layout) = (vk::PipelineBindPoint::COMPUTE, pipeline.layout.pipeline.raw);
        // SAFETY: the set matches the layout, and a verified dispatch has no more slots than the push constants hold.
        unsafe {
            if std::mem::replace(&mut self.pipeline, pipeline.handle.raw) != pipeline.handle.raw {
                self.device.cmd_bind_pipeline(self.raw, point, pipeline.handle.raw);
            }
            if let Some(set) = set.filter(|&set| set != self.set) {
                self.device.cmd_bind_descriptor_sets(self.raw, point, layout, 0, &[set], &[]);
                self.set = set;
            }
            if !self.pushed.starts_with(slots) {
                let bytes: Vec<u8> = slots.iter().flat_map(|slot| slot.to_le_bytes()).collect();
                self.device.cmd_push_constants(self.raw, layout, vk::ShaderStageFlags::COMPUTE, 0, &bytes);
                self.pushed = slots.to_vec();
            }
        }
    }

    /// No count may pass 65535.
    pub fn dispatch(&mut self, [x, y, z]: [u32; 3]) {
        // SAFETY: the caller bound a pipeline, and every device allows these counts.
        unsafe { self.device.cmd_dispatch(self.raw, x, y, z) };
    }

    /// Takes its three counts from an inbox.
    pub fn dispatch_indirect(&mut self, counts: Location) {
        // SAFETY: the caller bound a pipeline, and an inbox can hold indirect commands.
        unsafe { self.device.cmd_dispatch_indirect(self.raw, counts.raw, counts.offset) };
    }

    /// Notes when all earlier work has finished. Each number must be written once, in order from 0.
    pub fn timestamp(&mut self, timestamps: &Timestamps, number: u32) {
        // SAFETY: the queue has timestamps, or the pool would not exist, and the queries are reset before they are used.
        unsafe {
            if number == 0 {
                self.device.cmd_reset_query_pool(self.raw, timestamps.pool.raw, 0, timestamps.count);
            }
            self.device.cmd_write_timestamp(self.raw, Stage::BOTTOM_OF_PIPE, timestamps.pool.raw, number);
        }
    }
}

pub(crate) struct Timestamps {
    pool: Owned<vk::QueryPool>,
    count: u32,
}

impl Timestamps {
    /// `count` must be positive.
    pub fn new(gpu: &Arc<Gpu>, count: u32) -> Result<Self> {
        if gpu.physical.timestamp_bits == 0 {
            return Err(Error::Unsupported(format!(
                "{} has no timestamps, so it cannot be timed",
                gpu.physical.info.name
            )));
        }
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(count);
        // SAFETY: `info` is valid for the call.
        let pool = unsafe { gpu.raw.create_query_pool(&info, None) }.doing("creating timestamps")?;
        Ok(Self { pool: gpu.own(pool), count })
    }

    /// The time from each timestamp to the next. The work must have finished.
    pub fn intervals(&self) -> Result<Vec<Duration>> {
        let gpu = &self.pool.gpu;
        let mut ticks = vec![0_u64; self.count as usize];
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: every query has been written, and each has a 64-bit place.
        unsafe { gpu.raw.get_query_pool_results(self.pool.raw, 0, &mut ticks, flags) }.doing("reading timestamps")?;
        let mask = u64::MAX >> (64 - gpu.physical.timestamp_bits);
        let period = f64::from(gpu.physical.properties.limits.timestamp_period);
        let interval =
            |pair: &[u64]| Duration::from_nanos(((pair[1].wrapping_sub(pair[0]) & mask) as f64 * period) as u64);
        Ok(ticks.windows(2).map(interval).collect())
    }
}
