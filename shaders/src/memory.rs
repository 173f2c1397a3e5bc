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

#[cfg(test)]
mod tests {
    use latite_ir::Symbol;

    use super::*;

    fn spans(tensors: &[Lifetime], n: i64) -> Vec<std::ops::Range<u64>> {
        let mut spans = vec![0..0; tensors.len()];
        for (tensor, below) in stack(tensors) {
            let start = below.iter().map(|&lower| spans[lower].end).max().unwrap_or(0);
            spans[tensor] = start..start + aligned(tensors[tensor].bytes.eval(&|_| Some(n)).unwrap());
        }
        spans
    }

    #[test]
    fn tensors_that_are_alive_together_never_overlap_at_any_size() {
        let n = Dim::from(Symbol::new("n", 0, None, 16));
        let tensor = |i: usize| {
            let bytes = [Dim::from(5000), &n * 300, &n * &n * 9][i % 3].clone() * (1 + i as i64 * 7 % 5);
            Lifetime { bytes, levels: i / 2..=i / 2 + i * 11 % 6 }
        };
        let tensors: Vec<Lifetime> = (0..60).map(tensor).collect();
        for size in [0, 1, 16, 1000] {
            let spans = spans(&tensors, size);
            for (a, b) in (0..tensors.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
                let together = tensors[a].levels.start() <= tensors[b].levels.end();
                let apart = spans[a].end <= spans[b].start || spans[b].end <= spans[a].start;
                assert!(!together || apart, "tensors {a} and {b} overlap at n = {size}");
            }
        }
    }

    #[test]
    fn a_chain_takes_the_memory_of_two_links() {
        let chain: Vec<Lifetime> =
            (0..50).map(|level| Lifetime { bytes: 1024.into(), levels: level..=level + 1 }).collect();
        assert_eq!(spans(&chain, 0).iter().map(|span| span.end).max(), Some(2048));
    }
}
