//! Searches for a group's scale and zero point.

use half::{bf16, f16};
use latite_ir::DType;

/// Adding and subtracting this rounds a small f32 to a whole number, ties to even, with no call.
const ROUNDER: f32 = 12_582_912.0;
/// The tries for a group's largest weight: how many steps past the last code it lands. Codes reach one further below
/// zero than above, and a scale's sign chooses the side. The first twelve put it on the long one.
const OVERSHOOTS: [f32; 16] = [0.0, 0.2, -0.2, 0.4, -0.4, 0.6, -0.6, 0.8, -0.8, 1.0, -1.0, -1.3, 0.0, 0.25, -0.25, 0.5];
const LONG_SIDE_TRIES: usize = 12;

/// The codes of one weight, and the type that holds its scales.
#[derive(Clone, Copy)]
pub struct Grid {
    /// Codes go from `-levels` to `levels - 1`.
    levels: f32,
    scales: DType,
    /// The least magnitude of a scale.
    least: f32,
    /// Whether each group has a zero point of its own.
    pub shifts: bool,
}

/// What a group's codes stand for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Step {
    pub scale: f32,
    pub zero: f32,
}

impl Step {
    pub fn weight(self, code: f32) -> f32 {
        (code - self.zero) * self.scale
    }
}

impl Grid {
    /// For a weight of this Euclidean norm and length. Scales are f16 if its usual group's is well within that range.
    pub fn new(bits: u32, dtype: DType, norm: f64, len: usize) -> Self {
        let (levels, least_normal) = ((1 << (bits - 1)) as f32, f16::MIN_POSITIVE.to_f32());
        let largest = norm as f32 / levels;
        let fits = bits < 8 && largest / (len as f32).sqrt() > 2.0 * least_normal && largest < f16::MAX.to_f32() / 4.0;
        match dtype {
            // A device may flush a denormal.
            DType::F32 | DType::F16 if fits => Self { levels, scales: DType::F16, least: least_normal, shifts: false },
            _ => Self { levels, scales: dtype, least: f32::MIN_POSITIVE, shifts: false },
        }
    }

    /// This, or the same with zero points if they take a fifth off the error of these groups. Less would not pay for
    /// their bytes, and for the quicker kernels that symmetric codes have.
    pub fn suited_to<'a>(self, groups: impl Iterator<Item = &'a [f32]> + Clone) -> Self {
        let error = |mut grid: Self, shifts| {
            grid.shifts = shifts;
            let of_group = |weights: &'a [f32]| {
                let step = grid.search(weights, std::iter::repeat(1.0));
                weights.iter().map(move |&weight| f64::from(step.weight(grid.code(weight, step)) - weight).powi(2))
            };
            groups.clone().flat_map(of_group).sum::<f64>().sqrt()
        };
        Self { shifts: error(self, true) < 0.8 * error(self, false), ..self }
    }

    pub fn scale_bytes(self) -> usize {
        self.scales.size()
    }

    pub fn code(self, weight: f32, step: Step) -> f32 {
        if step.scale == 0.0 { 0.0 } else { self.nearest(weight / step.scale + step.zero) }
    }

    fn nearest(self, steps: f32) -> f32 {
        // Unlike `clamp`, these comparisons become vector instructions.
        let steps = if steps > -self.levels { steps } else { -self.levels };
        (if steps < self.levels - 1.0 { steps } else { self.levels - 1.0 }) + ROUNDER - ROUNDER
    }

    /// The step whose codes point most nearly the way that `weights` do, where each counts by its cost.
    pub fn search(self, weights: &[f32], costs: impl Iterator<Item = f32>) -> Step {
        let extreme =
            weights.iter().fold(0.0f32, |most, &weight| if weight.abs() > most.abs() { weight } else { most });
        if extreme == 0.0 {
            return Step::default();
        }
        let mut reaches: [f32; 16] = std::array::from_fn(|at| match at < LONG_SIDE_TRIES {
            true => -self.levels - OVERSHOOTS[at],
            false => self.levels - 1.0 + OVERSHOOTS[at],
        });
        let mut zeros = [0.0; 16];
        if self.shifts {
            // The codes span the weights, and zero.
            let other_end = weights.iter().fold(0.0f32, |least, weight| least.min(weight / extreme));
            reaches = OVERSHOOTS.map(|overshoot| (2.0 * self.levels - 1.0 + overshoot) / (1.0 - other_end));
            zeros = reaches.map(|reach| self.nearest(-0.5 - reach * (1.0 + other_end) / 2.0));
        }
        let (mut overlaps, mut code_squares, mut squares) = ([0.0f32; 16], [0.0f32; 16], 0.0);
        for (weight, cost) in weights.iter().zip(costs) {
            let weight = weight / extreme;
            squares += cost * weight * weight;
            for at in 0..reaches.len() {
                let code = self.nearest(weight * reaches[at] + zeros[at]) - zeros[at];
                overlaps[at] += cost * weight * code;
                code_squares[at] += cost * code * code;
            }
        }
        let fit = |at: usize| overlaps[at] / code_squares[at] * overlaps[at];
        let best = (1..reaches.len()).fold(0, |best, at| if fit(at) > fit(best) { at } else { best });
        // Least squares would shrink every layer a little, which adds up. This leaves the error at right angles.
        let scale = extreme * (squares / overlaps[best]);
        let scale = scale.abs().max(self.least).copysign(scale);
        let scale = match self.scales {
            DType::F16 => f16::from_f32(scale).to_f32(),
            DType::BF16 => bf16::from_f32(scale).to_f32(),
            _ => scale,
        };
        Step { scale, zero: zeros[best] }
    }
}
