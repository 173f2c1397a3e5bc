//! Which dispatches must wait for earlier ones. At small sizes, the number of barriers sets a model's speed.

/// Bytes that a dispatch reads or writes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Access {
    /// A buffer's or a texture's number.
    pub memory: u64,
    pub start: u64,
    pub end: u64,
    pub written: bool,
}

impl Access {
    fn conflicts_with(&self, other: &Self) -> bool {
        (self.written || other.written)
            && self.memory == other.memory
            && self.start.max(other.start) < self.end.min(other.end)
    }
}

/// All that has been touched since the last barrier.
#[derive(Default)]
pub(super) struct Hazards(Vec<Access>);

impl Hazards {
    /// Notes the next dispatch, and says whether a barrier must come before it.
    pub fn admit(&mut self, accesses: &[Access]) -> bool {
        let conflict = accesses.iter().any(|access| self.0.iter().any(|earlier| access.conflicts_with(earlier)));
        if conflict {
            self.0.clear();
        }
        self.0.extend(accesses);
        conflict
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn barriers<const N: usize>(dispatches: [(u64, u64, u64, bool); N]) -> [bool; N] {
        let mut hazards = Hazards::default();
        dispatches.map(|(memory, start, end, written)| hazards.admit(&[Access { memory, start, end, written }]))
    }

    #[test]
    fn only_an_overlap_with_a_write_needs_a_barrier() {
        for (first, second) in [(false, false), (false, true), (true, false), (true, true)] {
            assert_eq!(barriers([(0, 0, 512, first), (0, 256, 768, second)]), [false, first || second]);
            assert_eq!(barriers([(0, 0, 256, first), (0, 256, 512, second)]), [false; 2], "neighbours");
            assert_eq!(barriers([(0, 0, 512, first), (1, 0, 512, second)]), [false; 2], "other buffers");
            assert_eq!(barriers([(0, 0, 512, first), (0, 256, 256, second)]), [false; 2], "an empty tensor");
        }
    }

    #[test]
    fn a_barrier_settles_all_before_it_and_nothing_after() {
        let (write, read) = (|at| (0, at, at + 256, true), |at| (0, at, at + 256, false));
        assert_eq!(barriers([write(0), write(256), read(0), read(256), write(0)]), [false, false, true, false, true]);
    }
}
