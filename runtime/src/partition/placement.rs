//! Where a partition's tensors lie. It depends on their capacities and not their sizes, so that it seldom changes.

use latite_schema::{ALIGNMENT, Partition, Place, Relay};

use super::Context;
use super::prepared::{Prepared, Role};
use crate::vulkan::{Buffer, Held, Location, Purpose, Range, Texture, TextureShape, Textures};
use crate::{Error, Result};

/// The start of the inbox is the uniform buffer, as large as every device allows.
pub(super) const UNIFORM_BYTES: u64 = 16384;
/// The indirect commands follow it, this far apart.
pub(super) const INDIRECT_STRIDE: u64 = 16;
/// What a tensor of varying size starts with. Below this, growing would cost more than the memory is worth.
const LEAST_CAPACITY: u64 = 4096;
/// A smaller import is copied from a host buffer in less time than a recording for its address would take.
const FEWEST_LENT_BYTES: usize = 1 << 18;

/// The room to give something that has been seen to grow to `bytes`.
pub(super) fn roomy(bytes: u64) -> u64 {
    if bytes < 16 << 20 { bytes * 2 } else { bytes + bytes / 4 }
}

/// The room for each tensor, given the room that it had. With `had` empty, there is no history to go by.
pub(super) fn grown(prepared: &Prepared, needed: &[u64], had: &[u64]) -> Vec<u64> {
    let capacity = |(tensor, &needed): (usize, &u64)| {
        let wanted = match had.get(tensor) {
            None if needed == 0 && prepared.optional[tensor] => 0,
            None => LEAST_CAPACITY,
            // All that are nearly full grow together, or each would force a new recording in its turn.
            Some(&had) if needed <= had.saturating_mul(2) => had.max(roomy(needed)),
            // A leap says nothing about what comes next.
            Some(_) => needed,
        };
        // The compiler counted pages, and filled pools, for the upper bounds.
        let bound = prepared.expressions[prepared.bytes[tensor]].range().1;
        wanted.min(bound.max(0) as u64).max(needed)
    };
    needed.iter().enumerate().map(capacity).collect()
}

/// Each arena tensor's offset if the tensors have these sizes, and the size of the arena.
pub(super) fn stack(partition: &Partition, sizes: &[u64]) -> (Vec<u64>, u64) {
    let (mut starts, mut ends) = (vec![0; sizes.len()], vec![0; sizes.len()]);
    for (index, tensor) in partition.tensors.iter().enumerate() {
        if let Place::Arena { above } = &tensor.place {
            starts[index] = above.iter().map(|&below| ends[below as usize]).max().unwrap_or(0);
            ends[index] = starts[index] + sizes[index].next_multiple_of(ALIGNMENT);
        }
    }
    (starts, ends.into_iter().max().unwrap_or(0))
}

/// The memory that the host writes a port to, or reads it from.
#[derive(Debug, Clone, Copy)]
pub(super) struct Mailbox {
    pub in_inbox: bool,
    pub offset: u64,
    /// Whether shaders should use it in place of the tensor, where their bindings allow.
    pub direct: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Spot {
    Arena(u64),
    Pool { pool: usize, offset: u64 },
    Texture(Texture),
}

pub(super) struct Placement {
    /// For each tensor.
    pub capacities: Vec<u64>,
    pub spots: Vec<Spot>,
    pub arena_bytes: u64,
    /// For each port.
    pub mailboxes: Vec<Mailbox>,
    /// Sizes, indirect commands and direct imports.
    pub inbox: Buffer,
    /// Where the commands that a relay works out start in the inbox.
    relayed: u64,
    /// The other mailboxes.
    pub staging: Buffer,
    _textures: Textures,
}

impl Placement {
    /// `kept` names the ports that go to buffers of their own.
    pub fn new(context: Context, capacities: Vec<u64>, kept: &[Option<Purpose>]) -> Result<Self> {
        let Context { partition, prepared, loaded, .. } = context;
        let gpu = &loaded.gpu;
        let mut shapes = Vec::new();
        for (tensor, bytes) in partition.tensors.iter().zip(partition.image_bytes(&capacities)) {
            let Place::Texture { slice, shares: None, contents: None } = tensor.place else { continue };
            let (shape, limit) = (TextureShape::holding(slice, bytes), gpu.capabilities().limits.image_extent);
            if shape.depth > limit.into() {
                return Err(Error::TooLarge(format!(
                    "`{}` needs a texture {} deep, past the device's {limit}; lower with `--storage buffer`",
                    tensor.name, shape.depth
                )));
            }
            shapes.push(shape);
        }
        let (owner, textures) = Textures::new(gpu, &shapes)?;
        let (mut textures, mut spots) = (textures.into_iter(), Vec::new());
        let (offsets, arena_bytes) = stack(partition, &capacities);
        for (tensor, offset) in partition.tensors.iter().zip(offsets) {
            spots.push(match tensor.place {
                Place::Pool { pool, offset } => Spot::Pool { pool: pool as usize, offset },
                Place::Arena { .. } => Spot::Arena(offset),
                Place::Texture { slice, contents: Some(blob), .. } => Spot::Texture(loaded.textures.get(blob, slice)),
                Place::Texture { shares: Some(owner), .. } => spots[owner as usize],
                Place::Texture { .. } => Spot::Texture(textures.next().expect("each owner has an image")),
            });
        }

        let commands = (prepared.indirect.len() as u64 * INDIRECT_STRIDE).next_multiple_of(ALIGNMENT);
        let relays = partition.stages.iter().flat_map(|stage| &stage.relay);
        let relayed_bytes = relays.map(|relay| u64::from(relay.commands) * Relay::ROW_BYTES).max().unwrap_or(0);
        let relayed = UNIFORM_BYTES + commands;
        let (mut inbox_bytes, mut staging_bytes) = (relayed + relayed_bytes.next_multiple_of(ALIGNMENT), 0);
        let mut mailboxes = Vec::new();
        for (port, kept) in prepared.ports.iter().zip(kept.iter().map(Option::is_some)) {
            let room = if kept { 0 } else { capacities[port.tensor].max(1).next_multiple_of(ALIGNMENT) };
            let suits = match port.role {
                Role::Import => room <= gpu.policy.direct_input_bytes,
                _ => room <= gpu.policy.direct_output_bytes && (port.used_once || gpu.policy.unified),
            };
            // A later stage may place all anew, and keeps only what is in the arena.
            let direct = suits && !kept && partition.stages.is_empty() && matches!(spots[port.tensor], Spot::Arena(_));
            let in_inbox = direct && port.role == Role::Import;
            let end = if in_inbox { &mut inbox_bytes } else { &mut staging_bytes };
            mailboxes.push(Mailbox { in_inbox, offset: *end, direct });
            *end += room;
        }
        Ok(Self {
            capacities,
            spots,
            arena_bytes,
            mailboxes,
            relayed,
            inbox: Buffer::new(gpu, inbox_bytes, Purpose::Inbox)?,
            staging: Buffer::new(gpu, staging_bytes, Purpose::Staging)?,
            _textures: owner,
        })
    }

    pub fn relayed_command(&self, command: u32) -> Location {
        self.inbox.at(self.relayed + u64::from(command) * Relay::ROW_BYTES)
    }

    pub fn mailbox(&self, port: usize) -> Location {
        let Mailbox { in_inbox, offset, .. } = self.mailboxes[port];
        if in_inbox { self.inbox.at(offset) } else { self.staging.at(offset) }
    }

    /// Where shaders should read an import that lies in a host buffer, if that is as good as its mailbox.
    pub fn lendable(&self, Context { loaded, prepared, .. }: Context, port: usize, held: &Held) -> Option<Range> {
        let (tensor, &Held { ref buffer, offset, length }) = (prepared.ports[port].tensor, held);
        let is_near = loaded.gpu.policy.unified && self.mailboxes[port].direct;
        let bytes = self.capacities[tensor].next_multiple_of(ALIGNMENT).min(buffer.padded_bytes() - offset);
        (is_near && length >= FEWEST_LENT_BYTES).then(|| Range { start: buffer.at(offset), bytes })
    }

    /// The first bytes of a port's mailbox.
    pub fn write(&mut self, port: usize, length: usize) -> &mut [u8] {
        let Mailbox { in_inbox, offset, .. } = self.mailboxes[port];
        if in_inbox { &mut self.inbox } else { &mut self.staging }.write(offset, length)
    }
}
