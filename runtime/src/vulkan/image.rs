//! 3-D images.

use std::sync::Arc;

use ash::vk;
use latite_schema::Slice;

use super::buffer::unique;
use super::memory::Memory;
use super::{Commands, Gpu, Owned, Purpose};
use crate::Result;
use crate::error::While;

/// Images share allocations of about this size, since a device may allow only 4096.
const BLOCK_BYTES: u64 = 1 << 28;

pub(super) const COLOR: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct TextureShape {
    pub slice: Slice,
    pub depth: u64,
}

impl TextureShape {
    pub fn holding(slice: Slice, bytes: u64) -> Self {
        Self { slice, depth: bytes.div_ceil(slice.bytes()).max(1) }
    }

    fn format(self) -> vk::Format {
        match (self.slice.texel_bytes, self.slice.floats) {
            (4, _) => vk::Format::R8G8B8A8_UINT,
            (8, false) => vk::Format::R16G16B16A16_UINT,
            (8, true) => vk::Format::R16G16B16A16_SFLOAT,
            (_, false) => vk::Format::R32G32B32A32_UINT,
            (_, true) => vk::Format::R32G32B32A32_SFLOAT,
        }
    }

    /// The boxes that hold the first `bytes`: whole slices, then whole rows, then part of a row.
    pub(super) fn regions(self, buffer_offset: u64, bytes: u64) -> impl Iterator<Item = vk::BufferImageCopy> {
        let [texel, width, height] = [self.slice.texel_bytes, self.slice.width, self.slice.height].map(u64::from);
        let texels = bytes.div_ceil(texel).min(width * height * self.depth);
        let (x, y, z) = (texels % width, texels / width % height, texels / width / height);
        let boxes = [((0, 0), [width, height, z]), ((0, z), [width, y, 1]), ((y, z), [x, 1, 1])];
        boxes.into_iter().filter(|(_, extent)| !extent.contains(&0)).map(move |((y, z), extent)| {
            let [across, down, deep] = extent.map(|side| side as u32);
            vk::BufferImageCopy::default()
                .buffer_offset(buffer_offset + (z * height + y) * width * texel)
                .image_subresource(vk::ImageSubresourceLayers::default().aspect_mask(COLOR.aspect_mask).layer_count(1))
                .image_offset(vk::Offset3D { x: 0, y: y as i32, z: z as i32 })
                .image_extent(vk::Extent3D { width: across, height: down, depth: deep })
        })
    }
}

/// An image in the `GENERAL` layout. It does not keep the image alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Texture {
    /// Never reused, and never a buffer's.
    pub id: u64,
    pub(super) image: vk::Image,
    pub(super) view: vk::ImageView,
    pub(super) shape: TextureShape,
}

/// Owns some images. The fields are in the order in which they must go.
#[derive(Default)]
pub(crate) struct Textures {
    views: Vec<Owned<vk::ImageView>>,
    images: Vec<Owned<vk::Image>>,
    blocks: Vec<Memory>,
}

impl Textures {
    /// Every side must be within the device's limit.
    pub fn new(gpu: &Arc<Gpu>, shapes: &[TextureShape]) -> Result<(Self, Vec<Texture>)> {
        use vk::ImageUsageFlags as Usage;
        let mut all = Self::default();
        if shapes.is_empty() {
            return Ok((all, Vec::new()));
        }
        for shape in shapes {
            let info = vk::ImageCreateInfo::default()
                .image_type(vk::ImageType::TYPE_3D)
                .format(shape.format())
                .extent(vk::Extent3D {
                    width: shape.slice.width,
                    height: shape.slice.height,
                    depth: shape.depth as u32,
                })
                .mip_levels(1)
                .array_layers(1)
                .samples(vk::SampleCountFlags::TYPE_1)
                .usage(Usage::STORAGE | Usage::SAMPLED | Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
            // SAFETY: every device can sample and store to these formats, and the caller checked the extent.
            all.images.push(gpu.own(unsafe { gpu.raw.create_image(&info, None) }.doing("creating an image")?));
        }
        all.bind(gpu)?;
        let mut textures = Vec::new();
        for (image, &shape) in all.images.iter().zip(shapes) {
            let info = vk::ImageViewCreateInfo::default().image(image.raw).view_type(vk::ImageViewType::TYPE_3D);
            // SAFETY: the image has memory, and the view is of all of it, in its own format.
            let view =
                unsafe { gpu.raw.create_image_view(&info.format(shape.format()).subresource_range(COLOR), None) };
            let view = gpu.own(view.doing("creating an image view")?);
            textures.push(Texture { id: unique(), image: image.raw, view: view.raw, shape });
            all.views.push(view);
        }
        Commands::run_once(gpu, |commands| commands.make_general(&textures))?;
        Ok((all, textures))
    }

    fn bind(&mut self, gpu: &Arc<Gpu>) -> Result<()> {
        let mut waiting = self.images.iter().peekable();
        while waiting.peek().is_some() {
            let mut block = vk::MemoryRequirements::default().memory_type_bits(u32::MAX);
            let mut members = Vec::new();
            while let Some(image) = waiting.peek() {
                // SAFETY: the image belongs to the device.
                let needs = unsafe { gpu.raw.get_image_memory_requirements(image.raw) };
                let (offset, types) =
                    (block.size.next_multiple_of(needs.alignment), block.memory_type_bits & needs.memory_type_bits);
                if !members.is_empty() && (offset + needs.size > BLOCK_BYTES || types == 0) {
                    break;
                }
                block = block.size(offset + needs.size).memory_type_bits(types);
                members.push((image.raw, offset));
                waiting.next();
            }
            self.blocks.push(Memory::allocate(gpu, block, Purpose::Device, false)?);
            let memory = self.blocks[self.blocks.len() - 1].handle.raw;
            for (image, offset) in members {
                // SAFETY: the block is of a type that the image accepts, and the offset is aligned and leaves room.
                unsafe { gpu.raw.bind_image_memory(image, memory, offset) }.doing("binding memory")?;
            }
        }
        Ok(())
    }
}
