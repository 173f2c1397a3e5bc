//! Places activations in one arena. Invariant: tensors that are alive together never overlap, at any sizes.
//!
//! The placement is found at typical sizes, largest first, and kept as "lies above these", which holds for all sizes.

use std::ops::RangeInclusive;

use latite_ir::Dim;
use latite_schema::ALIGNMENT;

pub struct Lifetime {
    pub bytes: Dim,
    pub levels: RangeInclusive<usize>,
}

/// The tensors from the bottom of the arena up, each with those that it must lie above.
pub fn stack(tensors: &[Lifetime]) -> Vec<(usize, Vec<usize>)> {
    let size = |tensor: usize| aligned(tensors[tensor].bytes.hint());
    let mut largest_first: Vec<usize> = (0..tensors.len()).collect();
    largest_first.sort_by_cached_key(|&tensor| std::cmp::Reverse(size(tensor)));
    let levels = tensors.iter().map(|tensor| tensor.levels.end() + 1).max().unwrap_or(0);
    let mut alive: Vec<Vec<usize>> = vec![Vec::new(); levels];
    let mut spans = vec![0..0; tensors.len()];
    for tensor in largest_first {
        let mut neighbours: Vec<usize> = alive[tensors[tensor].levels.clone()].concat();
        neighbours.sort_unstable_by_key(|&other| (spans[other].start, other));
        let (bytes, mut start) = (size(tensor), 0_u64);
        for other in neighbours {
            if start.saturating_add(bytes) <= spans[other].start {
                break;
            }
            start = start.max(spans[other].end);
        }
        spans[tensor] = start..start.saturating_add(bytes);
        alive[tensors[tensor].levels.clone()].iter_mut().for_each(|level| level.push(tensor));
    }
    // Lying above the next lower tensor of each level is enough: that one lies above the rest.
    let mut below = vec![Vec::new(); tensors.len()];
    for level in &mut alive {
        level.sort_unstable_by_key(|&tensor| (spans[tensor].start, tensor));
        level.windows(2).for_each(|pair| below[pair[1]].push(pair[0]));
    }
    for list in &mut below {
        list.sort_unstable();
        list.dedup();
    }
    let mut stacked: Vec<(usize, Vec<usize>)> = below.into_iter().enumerate().collect();
    stacked.sort_by_key(|(tensor, _)| spans[*tensor].start);
    stacked
}

pub fn aligned(bytes: i64) -> u64 {
    (bytes.max(1) as u64).next_multiple_of(ALIGNMENT)
}
