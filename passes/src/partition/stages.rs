//! Gives each task a stage: stage `s` is the CPU segment that runs before Vulkan partition `s`, and that partition.
//!
//! Each task has a range of stages that keep the partition count least. A round halves every range with one minimum
//! cut, settling one bit of each stage, so that `k` partitions take `log k` rounds. With two partitions the bytes
//! across are the least possible.

use super::dependencies::{Dependencies, Edge, Role};
use super::flow::{Network, SINK, SOURCE};

const NO_BLOCK: usize = usize::MAX;

pub(super) fn assign(dependencies: &Dependencies) -> Vec<usize> {
    let roles = &dependencies.roles;
    let mut ranges = Ranges { dependencies, first: vec![0; roles.len()], last: Vec::new() };
    ranges.raise_firsts();
    let on_vulkan = roles.iter().zip(&ranges.first).filter(|&(&role, _)| role == Role::Vulkan);
    let partitions = on_vulkan.map(|(_, stage)| stage + 1).max().unwrap_or(0);
    if partitions < 2 {
        return ranges.first;
    }
    let last = |role: &Role| match role {
        Role::Input => 0,
        Role::Vulkan => partitions - 1,
        Role::Cpu | Role::Copied => partitions,
    };
    ranges.last = roles.iter().map(last).collect();
    for bit in (0..=(partitions - 1).ilog2()).rev() {
        ranges.lower_lasts();
        ranges.settle(bit);
        ranges.raise_firsts();
    }
    ranges.first
}

struct Ranges<'a> {
    dependencies: &'a Dependencies,
    first: Vec<usize>,
    last: Vec<usize>,
}

impl Ranges<'_> {
    fn raise_firsts(&mut self) {
        for edge in &self.dependencies.edges {
            self.first[edge.to] = self.first[edge.to].max(self.first[edge.from] + self.dependencies.delay(edge));
        }
    }

    fn lower_lasts(&mut self) {
        for edge in self.dependencies.edges.iter().rev() {
            self.last[edge.from] = self.last[edge.from].min(self.last[edge.to] - self.dependencies.delay(edge));
        }
    }

    /// Decides `bit` of each Vulkan task's stage. The higher bits are known, and tasks that share them form a *block*.
    /// Other tasks only pass on order, and one whose range leaves a block orders no two tasks of it.
    fn settle(&mut self, bit: u32) {
        let mut network = Network::new();
        let place = |(first, last): (&usize, &usize)| match (first >> bit, last >> bit) {
            (first, last) if first >> 1 != last >> 1 => (SINK, NO_BLOCK),
            (first, last) if first != last => (network.add_vertex(), first >> 1),
            (half, _) => (if half & 1 == 0 { SOURCE } else { SINK }, half >> 1),
        };
        let (vertices, blocks) = self.first.iter().zip(&self.last).map(place).unzip();
        let mut round = Round { dependencies: self.dependencies, network, vertices, blocks };
        for edges in self.dependencies.edges.chunk_by(|a, b| a.from == b.from) {
            round.add_task(edges);
        }
        let late = round.network.sink_side();
        for task in (0..self.first.len()).filter(|&task| self.dependencies.roles[task] == Role::Vulkan) {
            let middle = (round.blocks[task] * 2 + 1) << bit;
            if late[round.vertices[task]] {
                self.first[task] = self.first[task].max(middle);
            } else {
                self.last[task] = self.last[task].min(middle - 1);
            }
        }
    }
}

/// A network whose source side is the earlier half of each block, and whose cuts cost the bytes that cross.
struct Round<'a> {
    dependencies: &'a Dependencies,
    network: Network,
    vertices: Vec<usize>,
    blocks: Vec<usize>,
}

impl Round<'_> {
    /// Takes all the edges from one task.
    fn add_task(&mut self, edges: &[Edge]) {
        let Dependencies { roles, bytes, .. } = self.dependencies;
        let task = edges[0].from;
        let is_settled = |task: usize| matches!(self.vertices[task], SOURCE | SINK);
        if is_settled(task) && edges.iter().all(|edge| is_settled(edge.to)) {
            return;
        }
        for edge in edges.iter().filter(|edge| self.blocks[edge.to] == self.blocks[task]) {
            self.network.forbid(self.vertices[edge.to], self.vertices[task]);
        }
        if roles[task] == Role::Copied {
            return;
        }
        let readers = edges.iter().filter(|edge| edge.carries_data).map(|edge| edge.to);
        let on_host = readers.clone().any(|to| roles[to] == Role::Cpu || self.blocks[to] != self.blocks[task]);
        let mut readers: Vec<(usize, usize)> =
            readers.filter(|&to| roles[to] == Role::Vulkan).map(|to| (self.blocks[to], self.vertices[to])).collect();
        readers.sort_unstable();
        for readers in readers.chunk_by(|a, b| a.0 == b.0) {
            let any_late = self.any_of(readers, SINK);
            if roles[task] == Role::Vulkan && readers[0].0 == self.blocks[task] {
                // A late reader of an early result needs an upload, and a download unless there is one already.
                let copies = if on_host { 1 } else { 2 };
                self.network.add_cost(self.vertices[task], any_late, bytes[task].saturating_mul(copies));
            } else if readers.len() > 1 {
                // From the host, each half that reads the result uploads it.
                let any_early = self.any_of(readers, SOURCE);
                self.network.add_cost(SOURCE, any_late, bytes[task]);
                self.network.add_cost(any_early, SINK, bytes[task]);
            }
        }
    }

    /// A vertex that is on the same side as `terminal` if any of these readers is.
    fn any_of(&mut self, readers: &[(usize, usize)], terminal: usize) -> usize {
        if readers.iter().any(|&(_, reader)| reader == terminal) {
            return terminal;
        }
        if let [(_, only)] = readers {
            return *only;
        }
        let any = self.network.add_vertex();
        for &(_, reader) in readers {
            if terminal == SINK { self.network.forbid(any, reader) } else { self.network.forbid(reader, any) }
        }
        any
    }
}
