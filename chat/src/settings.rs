use crate::{Error, Result};

/// How replies are drawn. A chat starts with those that the model's publisher chose.
#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// 0 takes the likeliest token.
    pub temperature: f32,
    /// Draws from this many of the likeliest tokens. 0 means all.
    pub top_k: u32,
    /// Of those, draws from the fewest that have this share of their probability.
    pub top_p: f32,
    /// The most tokens in a reply.
    pub max_tokens: Option<usize>,
}

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { temperature, top_p, .. } = *self;
        if !(0.0..f32::INFINITY).contains(&temperature) {
            return Err(Error::Input(format!("the temperature must be 0 or more, and is {temperature}")));
        }
        if !(0.0..=1.0).contains(&top_p) {
            return Err(Error::Input(format!("top-p must be from 0 to 1, and is {top_p}")));
        }
        Ok(())
    }

    /// The program's `sampling` input, for one token.
    pub(crate) fn draw(&self, random: &mut fastrand::Rng) -> [f32; 4] {
        // A device may flush a tiny top-p to zero, or overflow when it divides by a tiny temperature.
        if self.temperature < 1e-6 || self.top_p < f32::MIN_POSITIVE {
            return [1.0, 1.0, 1.0, 0.0];
        }
        let top_k = if self.top_k == 0 { u32::MAX } else { self.top_k };
        // With 23 bits, its product with a total stays below that total however the device rounds.
        let uniform = random.u32(..1 << 23) as f32 / (1 << 23) as f32;
        [self.temperature, top_k as f32, self.top_p, uniform]
    }
}
