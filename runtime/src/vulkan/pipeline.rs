//! Compute pipelines, their layouts, and descriptor sets.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ash::vk;
use latite_schema::{MAX_SLOTS, Shader};

use super::{Gpu, Location, Owned, Texture};
use crate::error::While;
use crate::{Error, Result};

const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

/// The storage buffers, storage images and sampled images of a set. It also has one uniform buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Counts {
    pub buffers: usize,
    pub images: usize,
    pub sampled: usize,
}

impl Counts {
    fn by_type(self) -> [(vk::DescriptorType, usize); 4] {
        use vk::DescriptorType as Type;
        [
            (Type::UNIFORM_BUFFER, 1),
            (Type::STORAGE_BUFFER, self.buffers),
            (Type::STORAGE_IMAGE, self.images),
            (Type::SAMPLED_IMAGE, self.sampled),
        ]
    }

    /// In the order of their bindings.
    fn types(self) -> impl Iterator<Item = vk::DescriptorType> {
        self.by_type().into_iter().flat_map(|(kind, count)| std::iter::repeat_n(kind, count))
    }
}

/// All layouts have the same push constants, so those survive a change of pipeline.
pub(crate) struct Layout {
    pub(super) pipeline: Owned<vk::PipelineLayout>,
    set: Owned<vk::DescriptorSetLayout>,
    counts: Counts,
}

impl Layout {
    /// The counts must be within the device's limits.
    pub fn new(gpu: &Arc<Gpu>, counts: Counts) -> Result<Self> {
        let binding = |(binding, kind)| {
            vk::DescriptorSetLayoutBinding::default()
                .binding(binding)
                .descriptor_type(kind)
                .descriptor_count(1)
                .stage_flags(COMPUTE)
        };
        let bindings: Vec<_> = (0..).zip(counts.types()).map(binding).collect();
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: `info` is valid for the call.
        let set = gpu.own(unsafe { gpu.raw.create_descriptor_set_layout(&info, None) }.doing("creating a layout")?);
        let (sets, push) =
            ([set.raw], [vk::PushConstantRange::default().stage_flags(COMPUTE).size(8 * MAX_SLOTS as u32)]);
        let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(&push);
        // SAFETY: every device has 128 bytes of push constants.
        let pipeline = gpu.own(unsafe { gpu.raw.create_pipeline_layout(&info, None) }.doing("creating a layout")?);
        Ok(Self { pipeline, set, counts })
    }
}

pub(crate) struct PipelineCache(Owned<vk::PipelineCache>);

impl PipelineCache {
    /// `data` must be empty, or intact from [`PipelineCache::data`] on the same device and driver.
    pub fn new(gpu: &Arc<Gpu>, data: &[u8]) -> Result<Self> {
        let info = vk::PipelineCacheCreateInfo::default().initial_data(data);
        // SAFETY: the caller checked the data.
        Ok(Self(gpu.own(unsafe { gpu.raw.create_pipeline_cache(&info, None) }.doing("creating a pipeline cache")?)))
    }

    pub fn data(&self) -> Result<Vec<u8>> {
        // SAFETY: the cache is alive.
        unsafe { self.0.gpu.raw.get_pipeline_cache_data(self.0.raw) }.doing("reading a pipeline cache")
    }
}

pub(crate) struct Pipeline {
    pub(super) handle: Owned<vk::Pipeline>,
    pub layout: Arc<Layout>,
    pub has_descriptors: bool,
    pub has_run: AtomicBool,
}

impl Pipeline {
    /// The shader must be from a verified program, fit `layout`, and require nothing that the device lacks.
    pub fn new(shader: &Shader, layout: Arc<Layout>, cache: Option<&PipelineCache>) -> Result<Self> {
        let gpu = &layout.pipeline.gpu;
        let request = gpu.physical.subgroups.request(shader).map_err(Error::Unsupported)?;
        let held = request.unknown.then(|| shader.for_least_subgroups());
        let info = vk::ShaderModuleCreateInfo::default().code(held.as_ref().unwrap_or(&shader.spirv));
        // SAFETY: a program's SPIR-V is trusted to be valid, as the crate's documentation says.
        let module = gpu.own(unsafe { gpu.raw.create_shader_module(&info, None) }.doing("loading a shader")?);
        let mut stage = vk::PipelineShaderStageCreateInfo::default().stage(COMPUTE).module(module.raw).name(c"main");
        let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if request.full {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
        }
        if let Some(size) = request.size {
            required.required_subgroup_size = size;
            stage = stage.push_next(&mut required);
        }
        let flags =
            gpu.executables.as_ref().map(|_| vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR).unwrap_or_default();
        let info = [vk::ComputePipelineCreateInfo::default().flags(flags).stage(stage).layout(layout.pipeline.raw)];
        let cache = cache.map_or(vk::PipelineCache::null(), |cache| cache.0.raw);
        // SAFETY: the caller's duties are Vulkan's conditions, and a cache may be used by several threads.
        let built = unsafe { gpu.raw.create_compute_pipelines(cache, &info, None) };
        let handle = gpu.own(built.map_err(|(_, code)| code).doing("compiling a shader")?[0]);
        Ok(Self { handle, has_descriptors: shader.has_descriptors(), layout, has_run: false.into() })
    }
}

/// Some bytes of a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Range {
    pub start: Location,
    pub bytes: u64,
}

/// The contents of a descriptor set.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Descriptors {
    pub uniform: Range,
    pub buffers: Vec<Range>,
    pub images: Vec<Texture>,
    pub sampled: Vec<Texture>,
}

pub(crate) struct DescriptorPool(#[expect(dead_code, reason = "it only owns")] Owned<vk::DescriptorPool>);

impl DescriptorPool {
    /// Makes a set for each of `wanted`, which must not be empty. The sets last as long as the pool.
    pub fn new(gpu: &Arc<Gpu>, wanted: &[(&Layout, &Descriptors)]) -> Result<(Self, Vec<vk::DescriptorSet>)> {
        let mut sizes = wanted[0].0.counts.by_type().map(|(ty, _)| vk::DescriptorPoolSize { ty, descriptor_count: 1 });
        for (layout, _) in wanted {
            sizes
                .iter_mut()
                .zip(layout.counts.by_type())
                .for_each(|(size, (_, count))| size.descriptor_count += count as u32);
        }
        let info = vk::DescriptorPoolCreateInfo::default().max_sets(wanted.len() as u32).pool_sizes(&sizes);
        // SAFETY: every count is positive.
        let pool = gpu.own(unsafe { gpu.raw.create_descriptor_pool(&info, None) }.doing("creating descriptors")?);
        let layouts: Vec<_> = wanted.iter().map(|(layout, _)| layout.set.raw).collect();
        let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool.raw).set_layouts(&layouts);
        // SAFETY: the pool was sized for these sets.
        let sets = unsafe { gpu.raw.allocate_descriptor_sets(&info) }.doing("allocating descriptors")?;
        for (&set, (layout, contents)) in sets.iter().zip(wanted) {
            let buffer = |&Range { start, bytes }| {
                [vk::DescriptorBufferInfo { buffer: start.raw, offset: start.offset, range: bytes }]
            };
            let image = |texture: &Texture| {
                [vk::DescriptorImageInfo::default().image_view(texture.view).image_layout(vk::ImageLayout::GENERAL)]
            };
            let buffers: Vec<_> = std::iter::once(&contents.uniform).chain(&contents.buffers).map(buffer).collect();
            let images: Vec<_> = contents.images.iter().chain(&contents.sampled).map(image).collect();
            let write = |(binding, kind)| {
                let write =
                    vk::WriteDescriptorSet::default().dst_set(set).dst_binding(binding as u32).descriptor_type(kind);
                match buffers.get::<usize>(binding) {
                    Some(info) => write.buffer_info(info),
                    None => write.image_info(&images[binding - buffers.len()]),
                }
            };
            let writes: Vec<_> = layout.counts.types().enumerate().map(write).collect();
            // SAFETY: the set is new, its layout has these bindings, and each range is aligned and inside its buffer.
            unsafe { gpu.raw.update_descriptor_sets(&writes, &[]) };
        }
        Ok((Self(pool), sets))
    }
}
