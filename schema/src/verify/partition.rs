//! The checks on a Vulkan partition.

use std::collections::HashSet;

use latite_ir::MAX_LOOP_DEPTH;

use super::Verifier;
use crate::error::{Result, item, require, within};
use crate::partition::*;
use crate::spirv::Descriptor;
use crate::{Feature, Relay};

impl Verifier<'_> {
    pub(super) fn partition(&self, partition: &Partition) -> Result<()> {
        let tensors = &partition.tensors;
        for (index, tensor) in tensors.iter().enumerate() {
            within(self.tensor(tensor, &tensors[..index]), || format!("tensor `{}`", tensor.name))?;
        }
        self.reaches(partition)?;
        let mut moved = HashSet::new();
        let transfers = partition.imports.iter().chain(&partition.exports).map(|&(_, tensor)| tensor);
        for index in transfers.chain(partition.status).chain(partition.overflow) {
            let DeviceTensor { name, place, .. } = item(tensors, index, "tensor")?;
            let lasts = matches!(place, Place::Pool { .. } | Place::Texture { contents: Some(_), .. });
            require!(!lasts, "tensor `{name}` is a weight or a state, and is imported or exported");
            require!(moved.insert(index), "tensor `{name}` is imported or exported twice");
        }
        let holds_words = |tensor: u32, words: usize| {
            let DeviceTensor { bytes, place, .. } = &tensors[tensor as usize];
            bytes.as_usize().is_some_and(|bytes| bytes >= 4 * words) && matches!(place, Place::Arena { .. })
        };
        require!(partition.status.is_none_or(|tensor| holds_words(tensor, 1)), "its status is not a word in the arena");
        let overflow = partition.overflow.is_none_or(|tensor| holds_words(tensor, partition.kernels.len()));
        require!(overflow, "its overflow tensor is not a word for each kernel in the arena");
        require!(partition.sizes.len() <= MAX_SIZES, "it has more than {MAX_SIZES} sizes");
        let imported = partition.imports.iter().map(|&(_, tensor)| tensor).collect();
        for (index, kernel) in partition.kernels.iter().enumerate() {
            within(self.kernel(kernel, partition, &imported), || format!("kernel {index} ({})", kernel.kind))?;
        }
        if partition.stages.is_empty() { Ok(()) } else { stages(partition) }
    }

    fn reaches(&self, Partition { tensors, reaches, .. }: &Partition) -> Result<()> {
        let reached: HashSet<u32> = reaches.iter().map(|&(pool, _)| pool).collect();
        for &pool in &reached {
            require!(item(&self.program.pools, pool, "pool")?.rows > 0, "pool {pool} has a reach, and does not grow");
        }
        for DeviceTensor { name, bytes, place, .. } in tensors {
            let &Place::Pool { pool, offset } = place else { continue };
            let rows = self.program.pools[pool as usize].rows;
            let whole = |bytes: i64| offset.is_multiple_of(rows) && (bytes as u64).is_multiple_of(rows);
            let suits = rows == 0 || reached.contains(&pool) && bytes.as_const().is_some_and(whole);
            require!(suits, "tensor `{name}` is in a pool that grows, and has no reach or no whole rows");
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
            Place::Texture { slice: slice @ Slice { texel_bytes, floats, width, height }, shares, contents } => {
                if let Some(owner) = shares {
                    let owner = item(earlier, owner, "earlier tensor")?;
                    let suits = contents.is_none() && owner.place == Place::Texture { slice, shares: None, contents };
                    require!(suits, "it cannot share the image of `{}`", owner.name);
                }
                if let Some(blob) = contents {
                    require!(
                        tensor.bytes.as_const() == Some(*item(&self.program.blobs, blob, "blob")? as i64),
                        "blob {blob} is not of its size"
                    );
                }
                require!(
                    [4, 8, 16][usize::from(floats)..].contains(&texel_bytes),
                    "its texels have {texel_bytes} bytes"
                );
                require!([width, height].iter().all(|side| (1..=1 << 16).contains(side)), "it is {width} by {height}");
            }
        }
        Ok(())
    }

    fn kernel(&self, kernel: &Kernel, partition: &Partition, imported: &HashSet<u32>) -> Result<()> {
        require!(!kernel.variants.is_empty(), "it has no variant");
        for Variant { name, dispatches, .. } in &kernel.variants {
            let count = dispatches.len();
            require!((1..=MAX_DISPATCHES).contains(&count), "variant `{name}` has {count} dispatches");
            let checked = dispatches.iter().try_for_each(|dispatch| self.dispatch(dispatch, partition, imported));
            within(checked, || format!("variant `{name}`"))?;
        }
        Ok(())
    }

    fn dispatch(&self, dispatch: &Dispatch, partition: &Partition, imported: &HashSet<u32>) -> Result<()> {
        let pushed = dispatch.slots.len() + usize::from(dispatch.repeats.is_some());
        require!(pushed <= MAX_SLOTS, "it has more than {MAX_SLOTS} slots");
        let mut places = Vec::new();
        for slot in &dispatch.slots {
            let DeviceTensor { name, place, .. } = item(&partition.tensors, slot.tensor, "tensor")?;
            let constant = matches!(*place, Place::Pool { pool, .. } if !self.program.pools[pool as usize].mutable)
                || matches!(place, Place::Texture { contents: Some(_), .. });
            require!(!slot.written || !constant && !imported.contains(&slot.tensor), "it writes to read-only `{name}`");
            places.push(place);
        }
        let shader = item(&self.program.shaders, dispatch.shader, "shader")?;
        let mut unbound: Vec<bool> = places.iter().map(|place| !matches!(place, Place::Texture { .. })).collect();
        let [images, sampled] = [false, true]
            .map(|kind| dispatch.slots.iter().filter(|slot| partition.is_sampled(slot) == Some(kind)).count() as u32);
        let mut buffers = 0;
        for binding in &dispatch.bindings {
            require!((1..=MAX_PAGES).contains(&binding.pages), "a binding has {} pages", binding.pages);
            let mut homes = HashSet::new();
            for &slot in &binding.slots {
                require!(*item(&unbound, slot, "slot")?, "slot {slot} is a texture, or is in two bindings");
                unbound[slot as usize] = false;
                homes.insert(if let Place::Pool { pool, .. } = places[slot as usize] { Some(pool) } else { None });
            }
            require!(homes.len() == 1, "a binding is not in exactly one buffer");
            buffers += binding.pages;
        }
        let addresses = dispatch.bindings.is_empty() && shader.requires.features.contains(&Feature::BufferAddress);
        require!(addresses || !unbound.contains(&true), "a slot has neither a binding nor a device address");
        for &(binding, descriptor) in &self.descriptors[dispatch.shader as usize] {
            let bound = match binding {
                0 => Some(Descriptor::Uniform),
                _ if binding <= buffers => Some(Descriptor::Buffer),
                _ if binding <= buffers + images => Some(Descriptor::Image),
                _ => (binding <= buffers + images + sampled).then_some(Descriptor::SampledImage),
            };
            require!(
                bound == Some(descriptor),
                "its shader wants a {descriptor:?} at binding {binding}, not {bound:?}"
            );
        }
        Ok(())
    }
}

fn stages(partition @ Partition { stages, kernels, tensors, lifetimes, .. }: &Partition) -> Result<()> {
    let complete = stages.last().is_some_and(|last| last.end as usize == kernels.len());
    require!(complete && stages.is_sorted_by_key(|stage| stage.end), "its stages do not list its kernels");
    require!(lifetimes.len() == tensors.len(), "its tensors have no lifetimes");
    require!(!tensors.iter().any(|it| matches!(it.place, Place::Texture { .. })), "it has both stages and textures");
    // Where each of the bodies around a stage ends.
    let mut ends = vec![stages.len()];
    for (index, stage) in stages.iter().enumerate() {
        ends.retain(|&end| end > index);
        if let Some(repeats) = &stage.repeats {
            let end = index.saturating_add(repeats.stages as usize);
            let nested = 0 < index && index < end && end < ends[ends.len() - 1] && ends.len() <= MAX_LOOP_DEPTH;
            require!(nested, "the loop at stage {index} does not lie inside a body");
            ends.push(end);
        }
        for readback in &stage.readbacks {
            let DeviceTensor { name, dtype, place, .. } = item(tensors, readback.tensor, "tensor")?;
            let readable = dtype.is_some_and(|dtype| !dtype.is_float()) && matches!(place, Place::Arena { .. });
            require!(readable, "tensor `{name}` is read back, and is no integer of the arena");
        }
        if let Some(own) = &stage.relay {
            let goes_on = index + 1 < ends[ends.len() - 1] && stages[index + 1].repeats.is_none();
            require!(goes_on, "the relay of stage {index} leads out of its body");
            within(relay(partition, index, own), || format!("the relay of stage {index}"))?;
        }
    }
    Ok(())
}

fn relay(partition: &Partition, stage: usize, relay: &Relay) -> Result<()> {
    let readbacks = partition.stages[stage].readbacks.len();
    require!([relay.least.len(), relay.most.len()] == [readbacks; 2], "it does not bound each readback");
    require!(!partition.kernels_of(stage).is_empty(), "it has no kernel");
    let DeviceTensor { bytes, place, .. } = item(&partition.tensors, relay.tensor, "tensor")?;
    let needed = Relay::command_row(readbacks, relay.commands as usize) as u64 * Relay::ROW_BYTES;
    let holds = bytes.as_usize().is_some_and(|bytes| bytes as u64 >= needed) && matches!(place, Place::Arena { .. });
    require!(holds && relay.commands as usize <= Relay::MAX_COMMANDS, "its table is not in the arena, or is too small");
    let variants = partition.kernels[partition.kernels_of(stage + 1)].iter().flat_map(|kernel| &kernel.variants);
    let listed = variants.flat_map(|variant| &variant.dispatches).all(|dispatch| dispatch.command < relay.commands);
    require!(listed, "a dispatch after it has none of its commands");
    Ok(())
}
