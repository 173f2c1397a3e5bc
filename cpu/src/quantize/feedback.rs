//! Rounds a row's weights in turn, and lets the later ones make up for the errors of the earlier, as GPTQ does.
//!
//! With the inputs' moments factored as `U D Uᵀ`, where `U` is upper triangular with ones on its diagonal, errors `e` cost
//! the sum over `j` of `D[j] (e[j] + Σ e[i] U[i, j])²`, for `i < j`. So weight `j` aims at its value plus that inner sum.

use super::moments::Block;
use super::scale::{Grid, Step};
use crate::matmul::{Gemm, Matrix};

pub struct Feedback {
    group: usize,
    /// The columns of each group, in the order of rounding. Those with the largest inputs go first.
    groups: Vec<Vec<usize>>,
    /// `D` and `U`, in that order too.
    costs: Vec<f32>,
    carries: Vec<f32>,
}

impl Feedback {
    /// `None` if the inputs were all zero, or not finite.
    pub fn new(block: &Block, group: usize) -> Option<Self> {
        let (len, energy) = (block.len, |column: usize| block.sum(column, column));
        let largest_first = |a: &usize, b: &usize| energy(*b).total_cmp(&energy(*a));
        let mut columns: Vec<usize> = (0..len).collect();
        let mut groups: Vec<Vec<usize>> = columns.chunks(group).map(<[usize]>::to_vec).collect();
        groups.iter_mut().for_each(|group| group.sort_by(largest_first));
        groups.sort_by(|a, b| largest_first(&a[0], &b[0]));
        columns.sort_by(largest_first);
        let (order, largest) = (groups.concat(), energy(columns[0]));

        // The fewer the samples, the less their moments are believed. A few huge inputs do not move the median.
        let doubt = 0.01 + 0.1 * len as f32 / block.samples as f32;
        let usual = (energy(columns[len / 2]) / largest).max(1e-8);
        let (mut costs, mut carries) = (vec![0.0; len], vec![0.0; len * len]);
        for j in (0..len).rev() {
            let moment = |i: usize| block.sum(order[i], order[j]) / largest;
            let later = |i: usize| i * len + j + 1..(i + 1) * len;
            let scaled: Vec<f32> = carries[later(j)].iter().zip(&costs[j + 1..]).map(|(u, d)| u * d).collect();
            costs[j] = moment(j) + doubt * (moment(j) + usual) - dot(&carries[later(j)], &scaled);
            if !(f32::MIN_POSITIVE..f32::INFINITY).contains(&costs[j]) {
                return None;
            }
            for i in 0..j {
                carries[i * len + j] = (moment(i) - dot(&carries[later(i)], &scaled)) / costs[j];
            }
        }
        groups.iter_mut().flatten().for_each(|column| *column += block.start);
        Some(Self { group, groups, costs, carries })
    }

    /// Fills in this block's codes and steps, for rows of `width` weights.
    pub fn round(&self, grid: Grid, weights: &[f32], width: usize, codes: &mut [i8], steps: &mut [Step]) {
        let (len, rows) = (self.costs.len(), weights.len() / width);
        let (mut errors, mut carried, mut done) = (vec![0.0; rows * len], vec![0.0; rows * self.group], 0);
        let (mut own, mut ideal) = (Vec::new(), Vec::new());
        for columns in &self.groups {
            let (count, carries) = (columns.len(), &self.carries[done..]);
            f32::gemm([rows, done, count], Matrix(&errors, [len, 1]), Matrix(carries, [len, 1]), &mut carried);
            let pass_on = |aims: &mut [f32], at: usize, error: f32| {
                let shares = &carries[(done + at) * len + at + 1..][..count - at - 1];
                aims[at + 1..].iter_mut().zip(shares).for_each(|(aim, share)| *aim += error * share);
            };
            for (row, aims) in carried.chunks_mut(count).take(rows).enumerate() {
                own.clear();
                own.extend(columns.iter().map(|column| weights[row * width + column]));
                aims.iter_mut().zip(&own).for_each(|(aim, weight)| *aim += weight);

                // The scale is for the values that the group would take if it were not rounded.
                aims.clone_into(&mut ideal);
                for (at, weight) in own.iter().enumerate() {
                    let error = weight - ideal[at];
                    pass_on(&mut ideal, at, error);
                }
                let step = grid.search(&ideal, self.costs[done..].iter().copied());
                steps[row * width.div_ceil(self.group) + columns[0] / self.group] = step;
                for (at, column) in columns.iter().enumerate() {
                    let code = grid.code(aims[at], step);
                    let error = own[at] - step.weight(code);
                    (codes[row * width + column], errors[row * len + done + at]) = (code as i8, error);
                    pass_on(aims, at, error);
                }
            }
            done += count;
        }
    }
}

/// Sums in several lanes, which a compiler may not do unasked.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<16>(), b.as_chunks::<16>(), [0.0; 16]);
    for (a, b) in a.iter().zip(b) {
        sums.iter_mut().zip(a).zip(b).for_each(|((sum, a), b)| *sum += a * b);
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}
