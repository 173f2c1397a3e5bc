//! The checks on a Vulkan partition.

use std::collections::HashSet;

use super::Verifier;
use crate::Feature;
use crate::error::{Result, item, require, within};
use crate::program::*;
use crate::spirv::Descriptor;

/// As many as fill the 16 KiB uniform buffer that Vulkan promises.
const MAX_SIZES: usize = 4096;
/// Offsets in a window are 32-bit.
const MAX_PAGES: u32 = ((1 << 32) / PAGE_BYTES) as u32;

impl Verifier<'_> {
    pub(super) fn partition(&self, partition: &Partition) -> Result<()> {
        let tensors = &partition.tensors;
        for (index, tensor) in tensors.iter().enumerate() {
            within(self.tensor(tensor, &tensors[..index]), || format!("tensor `{}`", tensor.name))?;
        }
        let mut moved = HashSet::new();
        let transfers = partition.imports.iter().chain(&partition.exports).map(|&(_, tensor)| tensor);
        for index in transfers.chain(partition.status) {
            let DeviceTensor { name, place, .. } = item(tensors, index, "tensor")?;
            require!(!matches!(place, Place::Pool { .. }), "tensor `{name}` is in a pool, and is imported or exported");
            require!(moved.insert(index), "tensor `{name}` is imported or exported twice");
        }
        if let Some(status) = partition.status.map(|index| &tensors[index as usize]) {
            let word = status.bytes.as_const().is_some_and(|bytes| bytes >= 4);
            require!(word && matches!(status.place, Place::Arena { .. }), "its status is not a word in the arena");
        }
        require!(partition.sizes.len() <= MAX_SIZES, "it has more than {MAX_SIZES} sizes");
        let imported = partition.imports.iter().map(|&(_, tensor)| tensor).collect();
        for (index, dispatch) in partition.dispatches.iter().enumerate() {
            within(self.dispatch(dispatch, tensors, &imported), || format!("dispatch {index} ({})", dispatch.kernel))?;
        }
        Ok(())
    }

    fn tensor(&self, tensor: &DeviceTensor, earlier: &[DeviceTensor]) -> Result<()> {
        let fixed = tensor.bytes.as_const().unwrap_or(0);
        require!(fixed >= 0, "it has {fixed} bytes");
        match tensor.place {
            Place::Pool { pool, offset } => {
                let pool = item(&self.program.pools, pool, "pool")?;
                require!(offset % ALIGNMENT == 0, "its offset, {offset}, is not aligned");
                require!(offset.saturating_add(fixed as u64) <= pool.bytes, "it passes the end of its pool");
            }
            Place::Arena { ref above } => {
                for &below in above {
                    let below = item(earlier, below, "earlier tensor")?;
                    require!(matches!(below.place, Place::Arena { .. }), "`{}` is not in the arena", below.name);
                }
            }
            Place::Texture { texel_bytes, width, height } => {
                require!([4, 8, 16].contains(&texel_bytes), "its texels have {texel_bytes} bytes");
                require!([width, height].iter().all(|side| (1..=1 << 16).contains(side)), "it is {width} by {height}");
            }
        }
        Ok(())
    }

    fn dispatch(&self, dispatch: &Dispatch, tensors: &[DeviceTensor], imported: &HashSet<u32>) -> Result<()> {
        require!(dispatch.slots.len() <= MAX_SLOTS, "it has more than {MAX_SLOTS} slots");
        let mut places = Vec::new();
        for slot in &dispatch.slots {
            let DeviceTensor { name, place, .. } = item(tensors, slot.tensor, "tensor")?;
            let constant = matches!(*place, Place::Pool { pool, .. } if !self.program.pools[pool as usize].mutable);
            require!(!slot.written || !constant && !imported.contains(&slot.tensor), "it writes to read-only `{name}`");
            places.push(place);
        }
        require!(!dispatch.variants.is_empty(), "it has no variant");
        let check =
            |variant: &Variant| within(self.variant(variant, &places), || format!("variant `{}`", variant.name));
        dispatch.variants.iter().try_for_each(check)
    }

    fn variant(&self, variant: &Variant, places: &[&Place]) -> Result<()> {
        let shader = item(&self.program.shaders, variant.shader, "shader")?;
        let mut unbound: Vec<bool> = places.iter().map(|place| !matches!(place, Place::Texture { .. })).collect();
        let images = unbound.iter().filter(|&&buffer| !buffer).count() as u32;
        let mut buffers = 0;
        for window in &variant.windows {
            require!((1..=MAX_PAGES).contains(&window.pages), "a window has {} pages", window.pages);
            let mut homes = HashSet::new();
            for &slot in &window.slots {
                require!(*item(&unbound, slot, "slot")?, "slot {slot} is a texture, or is in two windows");
                unbound[slot as usize] = false;
                homes.insert(if let Place::Pool { pool, .. } = places[slot as usize] { Some(pool) } else { None });
            }
            require!(homes.len() == 1, "a window is not in exactly one buffer");
            buffers += window.pages;
        }
        let addresses = variant.windows.is_empty() && shader.requires.features.contains(&Feature::BufferAddress);
        require!(addresses || !unbound.contains(&true), "a slot has neither a window nor a device address");
        for &(binding, descriptor) in &self.descriptors[variant.shader as usize] {
            let bound = match binding {
                0 => Some(Descriptor::Uniform),
                _ if binding <= buffers => Some(Descriptor::Buffer),
                _ => (binding <= buffers + images).then_some(Descriptor::Image),
            };
            require!(
                bound == Some(descriptor),
                "its shader wants a {descriptor:?} at binding {binding}, not {bound:?}"
            );
        }
        Ok(())
    }
}
