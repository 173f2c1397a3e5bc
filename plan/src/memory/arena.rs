//! Places activations in one arena. Invariant: tensors that are alive together never overlap, at any sizes.
//!
//! The placement is found at typical sizes, largest first, and kept as "lies above these", which holds for all sizes.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use latite_ir::Dim;
use latite_schema::ALIGNMENT;

/// With more pairs of tensors alive together than this, the search for gaps would take longer than all other planning.
const MOST_PAIRS: usize = 1 << 20;

pub struct Lifetime {
    pub bytes: Dim,
    pub levels: RangeInclusive<usize>,
}

/// The tensors from the bottom of the arena up, each with those that it must lie above.
pub fn stack(tensors: &[Lifetime]) -> Vec<(usize, Vec<usize>)> {
    let sizes: Vec<u64> = tensors.iter().map(|tensor| aligned(tensor.bytes.hint())).collect();
    let events = events(tensors);
    let starts = match neighbours(&events, tensors.len()) {
        Some(neighbours) => largest_first(&sizes, neighbours),
        None => reusing_equal_sizes(&sizes, &events),
    };
    // Lying between the next lower and the next higher tensor is enough: those lie beyond the rest.
    let (mut below, mut alive) = (vec![Vec::new(); tensors.len()], BTreeSet::<(u64, usize)>::new());
    for &Event { begins, tensor, .. } in &events {
        let key = (starts[tensor], tensor);
        if begins {
            below[tensor].extend(alive.range(..key).next_back().map(|&(_, lower)| lower));
            alive.range(key..).next().inspect(|&&(_, higher)| below[higher].push(tensor));
            alive.insert(key);
        } else {
            alive.remove(&key);
        }
    }
    let mut stacked: Vec<(usize, Vec<usize>)> = below.into_iter().enumerate().collect();
    stacked.sort_by_key(|(tensor, _)| starts[*tensor]);
    stacked
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    level: usize,
    begins: bool,
    tensor: usize,
}

/// In order of time.
fn events(tensors: &[Lifetime]) -> Vec<Event> {
    let both = |(tensor, Lifetime { levels, .. }): (usize, &Lifetime)| {
        [(*levels.start(), true), (levels.end() + 1, false)].map(|(level, begins)| Event { level, begins, tensor })
    };
    let mut events: Vec<Event> = tensors.iter().enumerate().flat_map(both).collect();
    events.sort_unstable();
    events
}

/// For each tensor, those that are alive together with it, unless they are too many.
fn neighbours(events: &[Event], count: usize) -> Option<Vec<Vec<usize>>> {
    let (mut neighbours, mut alive) = (vec![Vec::new(); count], BTreeSet::<usize>::new());
    let mut pairs_left = MOST_PAIRS.max(16 * count);
    for &Event { begins, tensor, .. } in events {
        if begins {
            pairs_left = pairs_left.checked_sub(alive.len())?;
            alive.iter().for_each(|&other| neighbours[other].push(tensor));
            neighbours[tensor].extend(&alive);
            alive.insert(tensor);
        } else {
            alive.remove(&tensor);
        }
    }
    Some(neighbours)
}

/// Each tensor's offset: the lowest gap among its larger neighbours that holds it.
fn largest_first(sizes: &[u64], mut neighbours: Vec<Vec<usize>>) -> Vec<u64> {
    let mut order: Vec<usize> = (0..sizes.len()).collect();
    order.sort_by_key(|&tensor| std::cmp::Reverse(sizes[tensor]));
    let mut spans = vec![0..0; sizes.len()];
    for tensor in order {
        neighbours[tensor].retain(|&other| !spans[other].is_empty());
        neighbours[tensor].sort_unstable_by_key(|&other| spans[other].start);
        let mut start = 0_u64;
        for &other in &neighbours[tensor] {
            if start.saturating_add(sizes[tensor]) <= spans[other].start {
                break;
            }
            start = start.max(spans[other].end);
        }
        spans[tensor] = start..start.saturating_add(sizes[tensor]);
    }
    spans.into_iter().map(|span| span.start).collect()
}

/// Each tensor's offset: that of a dead tensor of its size, or else the top of the arena.
fn reusing_equal_sizes(sizes: &[u64], events: &[Event]) -> Vec<u64> {
    let (mut starts, mut free, mut top) = (vec![0; sizes.len()], HashMap::<u64, Vec<u64>>::new(), 0_u64);
    for &Event { begins, tensor, .. } in events {
        let free = free.entry(sizes[tensor]).or_default();
        if begins {
            starts[tensor] = free.pop().unwrap_or(top);
            top = top.max(starts[tensor].saturating_add(sizes[tensor]));
        } else {
            free.push(starts[tensor]);
        }
    }
    starts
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
    fn memory_is_reused_when_thousands_are_alive_together() {
        const KEPT: usize = 2000;
        let kept = (0..KEPT).map(|level| Lifetime { bytes: 256.into(), levels: level..=KEPT });
        let chain = (0..KEPT).map(|level| Lifetime { bytes: 1024.into(), levels: level..=level + 1 });
        let spans = spans(&kept.chain(chain).collect::<Vec<_>>(), 0);
        assert_eq!(spans.iter().map(|span| span.end).max(), Some(256 * KEPT as u64 + 2048));
    }

    #[test]
    fn a_chain_takes_the_memory_of_two_links() {
        let chain: Vec<Lifetime> =
            (0..50).map(|level| Lifetime { bytes: 1024.into(), levels: level..=level + 1 }).collect();
        assert_eq!(spans(&chain, 0).iter().map(|span| span.end).max(), Some(2048));
    }
}
