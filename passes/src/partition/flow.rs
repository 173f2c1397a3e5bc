//! A minimum cut by Dinic's algorithm, within a budget of steps that is linear in the network's size.
//!
//! When the budget runs out the cut may not be the least, but it still crosses no uncuttable edge.

use std::collections::VecDeque;

pub(super) const SOURCE: usize = 0;
pub(super) const SINK: usize = 1;
/// Above any sum of byte counts.
pub(super) const UNCUTTABLE: u128 = u128::MAX / 2;

const BASE_STEPS: usize = 1 << 20;
const STEPS_PER_EDGE: usize = 16;
const NONE: usize = usize::MAX;

/// Edge `e ^ 1` is the reverse of edge `e`.
pub(super) struct Network {
    /// Each vertex's first edge, and each edge's next from the same vertex.
    heads: Vec<usize>,
    next: Vec<usize>,
    targets: Vec<usize>,
    spare: Vec<u128>,
}

impl Network {
    pub fn new() -> Self {
        Self { heads: vec![NONE; 2], next: Vec::new(), targets: Vec::new(), spare: Vec::new() }
    }

    pub fn add_vertex(&mut self) -> usize {
        self.heads.push(NONE);
        self.heads.len() - 1
    }

    pub fn add_edge(&mut self, from: usize, to: usize, capacity: u128) {
        if from == SINK || to == SOURCE {
            return;
        }
        for (from, to, spare) in [(from, to, capacity), (to, from, 0)] {
            self.next.push(std::mem::replace(&mut self.heads[from], self.targets.len()));
            self.targets.push(to);
            self.spare.push(spare);
        }
    }

    /// For each vertex, whether it is on the sink's side of the cut, which is kept as small as it can be.
    pub fn sink_side(mut self) -> Vec<bool> {
        let mut budget = BASE_STEPS + STEPS_PER_EDGE * self.targets.len();
        loop {
            let distances = self.distances_to_sink();
            budget = budget.saturating_sub(self.targets.len());
            if distances[SOURCE] == NONE || budget == 0 {
                let is_late = |(vertex, distance)| vertex != SOURCE && distance != NONE;
                return distances.into_iter().enumerate().map(is_late).collect();
            }
            self.saturate(&distances, &mut budget);
        }
    }

    fn distances_to_sink(&self) -> Vec<usize> {
        let mut distances = vec![NONE; self.heads.len()];
        distances[SINK] = 0;
        let mut queue = VecDeque::from([SINK]);
        while let Some(vertex) = queue.pop_front() {
            let mut edge = if vertex == SOURCE { NONE } else { self.heads[vertex] };
            while edge != NONE {
                let from = self.targets[edge];
                if self.spare[edge ^ 1] > 0 && distances[from] == NONE {
                    distances[from] = distances[vertex] + 1;
                    queue.push_back(from);
                }
                edge = self.next[edge];
            }
        }
        distances
    }

    /// Fills every path that steps ever nearer to the sink. Paths may be as long as the graph, so there is no recursion.
    fn saturate(&mut self, distances: &[usize], budget: &mut usize) {
        let mut untried = self.heads.clone();
        let mut path: Vec<usize> = Vec::new();
        while *budget > 0 {
            *budget -= 1;
            let vertex = path.last().map_or(SOURCE, |&edge| self.targets[edge]);
            let edge = untried[vertex];
            if vertex == SINK {
                let flow = path.iter().map(|&edge| self.spare[edge]).min().unwrap_or(0);
                for &edge in &path {
                    self.spare[edge] -= flow;
                    self.spare[edge ^ 1] += flow;
                }
                *budget = budget.saturating_sub(path.len());
                path.truncate(path.iter().position(|&edge| self.spare[edge] == 0).unwrap_or(0));
            } else if edge == NONE {
                let Some(dead_end) = path.pop() else { return };
                untried[self.targets[dead_end ^ 1]] = self.next[dead_end];
            } else if self.spare[edge] > 0 && self.leads_on(vertex, self.targets[edge], distances) {
                path.push(edge);
            } else {
                untried[vertex] = self.next[edge];
            }
        }
    }

    /// The source may step to any distance, so that one pass serves all the independent parts of a network.
    fn leads_on(&self, from: usize, to: usize, distances: &[usize]) -> bool {
        to != SOURCE && distances[to] != NONE && (from == SOURCE || distances[to] < distances[from])
    }
}
