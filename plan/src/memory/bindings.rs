//! Binds a dispatch's tensors with as few storage buffers as the target has. Tensors in one pool can share a binding,
//! and one that is longer than the device's range is split into pages.

use latite_schema::{Binding, DeviceTensor, Limits, PAGE_BYTES, Place, Slot};

use super::aligned;

/// Where a buffer tensor can lie, at any sizes.
#[derive(Clone, Copy)]
struct Reach {
    /// `None` for the arena.
    pool: Option<u32>,
    start: u64,
    end: u64,
    /// The most that it can take itself.
    bytes: u64,
    /// What its tensors of a fixed size take.
    least: u64,
    /// Whether `start` and `end` are exact rather than bounds.
    fixed: bool,
}

/// Where each tensor of a partition can lie.
pub struct Bindings(Vec<Option<Reach>>);

impl Bindings {
    pub fn new(tensors: &[DeviceTensor]) -> Self {
        Self(reaches(tensors))
    }

    /// They may take more storage buffers than `limits` has, if nothing else works.
    pub fn for_slots(&self, slots: &[Slot], limits: &Limits) -> Vec<Binding> {
        bind(slots, &self.0, limits)
    }
}

fn reaches(tensors: &[DeviceTensor]) -> Vec<Option<Reach>> {
    let mut reaches: Vec<Option<Reach>> = Vec::with_capacity(tensors.len());
    for tensor in tensors {
        let (bytes, fixed) = (aligned(tensor.bytes.range().1), tensor.bytes.as_const().is_some());
        let least = if fixed { bytes } else { 0 };
        reaches.push(match &tensor.place {
            Place::Texture { .. } => None,
            &Place::Pool { pool, offset } => {
                Some(Reach { pool: Some(pool), start: offset, end: offset + bytes, bytes, least, fixed })
            }
            Place::Arena { above } => {
                let lower = || above.iter().filter_map(|&tensor| reaches[tensor as usize]);
                let (top, settled) =
                    (lower().map(|reach| reach.end).max().unwrap_or(0), lower().all(|reach| reach.fixed));
                let start = if settled { top } else { 0 };
                Some(Reach { pool: None, start, end: top.saturating_add(bytes), bytes, least, fixed: fixed && settled })
            }
        });
    }
    reaches
}

struct Group {
    slots: Vec<u32>,
    reach: Reach,
}

fn bind(slots: &[Slot], reaches: &[Option<Reach>], limits: &Limits) -> Vec<Binding> {
    let alone =
        |(slot, held): (usize, &Slot)| Some(Group { slots: vec![slot as u32], reach: reaches[held.tensor as usize]? });
    let mut groups: Vec<Group> = slots.iter().enumerate().filter_map(alone).collect();
    let budget = u64::from(limits.storage_buffers);
    let pages = |reach: &Reach| match reach.bytes {
        bytes if bytes <= limits.storage_buffer_range => 1,
        // A size with a huge bound, or none, gets one page: the runtime checks the real size against the device.
        bytes if !reach.fixed && bytes > 2 * PAGE_BYTES && reach.least <= limits.storage_buffer_range => 1,
        bytes => bytes.div_ceil(PAGE_BYTES),
    };
    let joined = |a: &Reach, b: &Reach| {
        let (start, end) = (a.start.min(b.start), a.end.max(b.end));
        let least = a.least.saturating_add(b.least);
        Reach { pool: a.pool, start, end, bytes: end - start, least, fixed: a.fixed && b.fixed }
    };
    while groups.iter().map(|group| pages(&group.reach)).sum::<u64>() > budget {
        let pairs = (0..groups.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
        let gainful = pairs.filter_map(|(first, second)| {
            let (a, b) = (&groups[first].reach, &groups[second].reach);
            let both = joined(a, b);
            (a.pool == b.pool && pages(&both) < pages(a) + pages(b)).then_some((first, second, both))
        });
        let Some((first, second, reach)) = gainful.min_by_key(|(.., both)| both.bytes) else { break };
        let absorbed = groups.remove(second);
        groups[first].slots.extend(absorbed.slots);
        groups[first].reach = reach;
    }
    groups
        .into_iter()
        .map(|group| Binding { pages: pages(&group.reach).try_into().unwrap_or(u32::MAX), slots: group.slots })
        .collect()
}

#[cfg(test)]
mod tests {
    use latite_ir::{Dim, Symbol};

    use super::*;

    #[test]
    fn a_fixed_tensor_keeps_its_pages_beside_ones_that_vary() {
        let n = Dim::from(Symbol::new("n", 0, Some(1000), 16));
        let stacked = |(number, bytes): (u32, Dim)| DeviceTensor {
            name: String::new(),
            description: String::new(),
            dtype: None,
            bytes,
            place: Place::Arena { above: Vec::from_iter(number.checked_sub(1)) },
        };
        let sizes = [Dim::from(360_000_000_i64), &n * 8, &n * 4, Dim::from(4_i64)];
        let tensors = Vec::from_iter((0_u32..).zip(sizes).map(stacked));
        let slots = [0, 1, 2, 3].map(|tensor| Slot { tensor, written: false });
        let bindings = Bindings::new(&tensors).for_slots(&slots, &Limits::MINIMUM);
        assert_eq!(bindings.iter().find(|binding| binding.slots.contains(&0)).unwrap().pages, 3);
        assert!(bindings.iter().map(|binding| binding.pages).sum::<u32>() <= 4);
    }
}
