//! Searches for a group's scale.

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
}

impl Grid {
    /// For a weight of this Euclidean norm and length. Scales are f16 if its usual group's is well within that range.
    pub fn new(bits: u32, dtype: DType, norm: f64, len: usize) -> Self {
        let (levels, least_normal) = ((1 << (bits - 1)) as f32, f16::MIN_POSITIVE.to_f32());
        let largest = norm as f32 / levels;
        let fits = bits < 8 && largest / (len as f32).sqrt() > 2.0 * least_normal && largest < f16::MAX.to_f32() / 4.0;
        match dtype {
            // A device may flush a denormal.
            DType::F32 | DType::F16 if fits => Self { levels, scales: DType::F16, least: least_normal },
            _ => Self { levels, scales: dtype, least: f32::MIN_POSITIVE },
        }
    }

    pub fn scale_bytes(self) -> usize {
        self.scales.size()
    }

    pub fn code(self, weight: f32, scale: f32) -> f32 {
        if scale == 0.0 { 0.0 } else { self.nearest(weight / scale) }
    }

    fn nearest(self, steps: f32) -> f32 {
        // Unlike `clamp`, these comparisons become vector instructions.
        let steps = if steps > -self.levels { steps } else { -self.levels };
        (if steps < self.levels - 1.0 { steps } else { self.levels - 1.0 }) + ROUNDER - ROUNDER
    }

    /// The scale whose codes point most nearly the way that `weights` do, where each counts by its cost.
    pub fn search(self, weights: &[f32], costs: impl Iterator<Item = f32>) -> f32 {
        let extreme =
            weights.iter().fold(0.0f32, |most, &weight| if weight.abs() > most.abs() { weight } else { most });
        if extreme == 0.0 {
            return 0.0;
        }
        let reaches: [f32; 16] = std::array::from_fn(|at| match at < LONG_SIDE_TRIES {
            true => -self.levels - OVERSHOOTS[at],
            false => self.levels - 1.0 + OVERSHOOTS[at],
        });
        let (mut overlaps, mut code_squares, mut squares) = ([0.0f32; 16], [0.0f32; 16], 0.0);
        for (weight, cost) in weights.iter().zip(costs) {
            let weight = weight / extreme;
            squares += cost * weight * weight;
            for at in 0..reaches.len() {
                let code = self.nearest(weight * reaches[at]);
                overlaps[at] += cost * weight * code;
                code_squares[at] += cost * code * code;
            }
        }
        let fit = |at: usize| overlaps[at] / code_squares[at] * overlaps[at];
        let best = (1..reaches.len()).fold(0, |best, at| if fit(at) > fit(best) { at } else { best });
        // Least squares would shrink every layer a little, which adds up. This leaves the error at right angles.
        let scale = extreme * (squares / overlaps[best]);
        let scale = scale.abs().max(self.least).copysign(scale);
        match self.scales {
            DType::F16 => f16::from_f32(scale).to_f32(),
            DType::BF16 => bf16::from_f32(scale).to_f32(),
            _ => scale,
        }
    }
}
