//! A minimum cut by Dinic's algorithm, within a budget of steps that is linear in the network's size.
//!
//! When the budget runs out the cut may not be the least, but it still crosses no uncuttable edge.

use std::collections::VecDeque;

pub(super) const SOURCE: usize = 0;
pub(super) const SINK: usize = 1;

/// Costs are capped, so that no sum of them reaches the capacity of an uncuttable edge.
const MAX_COST: u64 = 1 << 36;
const UNCUTTABLE: u64 = u64::MAX / 2;
const BASE_STEPS: usize = 1 << 20;
const STEPS_PER_EDGE: usize = 12;
const NONE: u32 = u32::MAX;

struct Edge {
    /// The next edge from the same vertex.
    next: u32,
    to: u32,
    spare: u64,
}

pub(super) struct Network {
    /// Each vertex's first edge.
    heads: Vec<u32>,
    /// Edge `e ^ 1` is the reverse of edge `e`.
    edges: Vec<Edge>,
}

impl Network {
    pub fn new() -> Self {
        Self { heads: vec![NONE; 2], edges: Vec::new() }
    }

    pub fn add_vertex(&mut self) -> usize {
        self.heads.push(NONE);
        self.heads.len() - 1
    }

    /// Makes a cut cost more if it has `from` on the source's side and `to` on the sink's.
    pub fn add_cost(&mut self, from: usize, to: usize, cost: u64) {
        self.add_edge(from, to, cost.min(MAX_COST));
    }

    /// Rules out such a cut.
    pub fn forbid(&mut self, from: usize, to: usize) {
        self.add_edge(from, to, UNCUTTABLE);
    }

    fn add_edge(&mut self, from: usize, to: usize, capacity: u64) {
        if from == SINK || to == SOURCE || (from, to) == (SOURCE, SINK) {
            return;
        }
        for (from, to, spare) in [(from, to, capacity), (to, from, 0)] {
            let next = std::mem::replace(&mut self.heads[from], self.edges.len() as u32);
            self.edges.push(Edge { next, to: to as u32, spare });
        }
    }

    /// For each vertex, whether it is on the sink's side of the cut, which is kept as small as it can be.
    pub fn sink_side(mut self) -> Vec<bool> {
        let mut budget = BASE_STEPS + STEPS_PER_EDGE * self.edges.len();
        loop {
            let distances = self.distances_to_sink();
            budget = budget.saturating_sub(self.edges.len());
            if distances[SOURCE] == NONE || budget == 0 {
                let is_late = |(vertex, distance)| vertex != SOURCE && distance != NONE;
                return distances.into_iter().enumerate().map(is_late).collect();
            }
            self.saturate(&distances, &mut budget);
        }
    }

    fn distances_to_sink(&self) -> Vec<u32> {
        let mut distances = vec![NONE; self.heads.len()];
        distances[SINK] = 0;
        let mut queue = VecDeque::from([SINK]);
        while let Some(vertex) = queue.pop_front() {
            let mut at = if vertex == SOURCE { NONE } else { self.heads[vertex] };
            while let Some(edge) = self.edges.get(at as usize) {
                let from = edge.to as usize;
                if distances[from] == NONE && self.edges[at as usize ^ 1].spare > 0 {
                    distances[from] = distances[vertex] + 1;
                    queue.push_back(from);
                }
                at = edge.next;
            }
        }
        distances
    }

    /// Fills every path that steps ever nearer to the sink. Paths may be too long for recursion.
    fn saturate(&mut self, distances: &[u32], budget: &mut usize) {
        // The source may step to any distance, so that one pass serves all the independent parts of a network.
        let leads_on = |from: usize, to: usize| {
            to != SOURCE && distances[to] < if from == SOURCE { NONE } else { distances[from] }
        };
        let mut untried = self.heads.clone();
        let mut path: Vec<usize> = Vec::new();
        while *budget > 0 {
            *budget -= 1;
            let vertex = path.last().map_or(SOURCE, |&at| self.edges[at].to as usize);
            match self.edges.get(untried[vertex] as usize) {
                _ if vertex == SINK => {
                    *budget = budget.saturating_sub(path.len());
                    self.fill(&mut path);
                }
                Some(edge) if edge.spare > 0 && leads_on(vertex, edge.to as usize) => {
                    path.push(untried[vertex] as usize);
                }
                Some(edge) => untried[vertex] = edge.next,
                None => {
                    let Some(dead_end) = path.pop() else { return };
                    untried[self.edges[dead_end ^ 1].to as usize] = self.edges[dead_end].next;
                }
            }
        }
    }

    /// Sends what it can along `path`, and cuts the path back to before its first full edge.
    fn fill(&mut self, path: &mut Vec<usize>) {
        let spares = path.iter().map(|&at| self.edges[at].spare);
        let (flow, narrowest) = spares.zip(0..).min().unwrap_or_default();
        for &at in &*path {
            self.edges[at].spare -= flow;
            self.edges[at ^ 1].spare += flow;
        }
        path.truncate(narrowest);
    }
}
