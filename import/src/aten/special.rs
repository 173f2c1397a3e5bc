//! The special functions that distributions and filter designs use.

use std::f64::consts::{FRAC_1_SQRT_2, PI, SQRT_2, TAU};

use super::math::of;
use super::{Row, one};
use crate::compose::{Term, math};

pub(super) const OPS: &[Row] = &[
    one("digamma special_digamma special_psi", |b, a| of(b, a, |[x]| digamma(x))),
    one("mvlgamma special_multigammaln", |b, a| {
        let order = a.count("p").ok().filter(|&order| order <= MAX_ORDER);
        let order = order.ok_or_else(|| super::args::invalid("p", format!("must be from 1 to {MAX_ORDER}")))?;
        let constant = (order * (order - 1)) as f64 / 4.0 * PI.ln();
        of(b, a, |[x]| {
            (1..order).fold(x.then(math::lgamma), |sum, k| sum + (x - k as f64 / 2.0).then(math::lgamma)) + constant
        })
    }),
    one("i0 special_i0 special_modified_bessel_i0", |b, a| of(b, a, |[x]| unscaled(scaled_bessel(x, 0), x))),
    one("special_i1 special_modified_bessel_i1", |b, a| of(b, a, |[x]| unscaled(scaled_bessel(x, 1), x))),
    one("special_i0e", |b, a| of(b, a, |[x]| scaled_bessel(x, 0))),
    one("special_i1e", |b, a| of(b, a, |[x]| scaled_bessel(x, 1))),
    one("special_erfcx", |b, a| of(b, a, |[x]| scaled_erfc(x))),
    one("special_log_ndtr", |b, a| {
        of(b, a, |[x]| {
            let t = x * FRAC_1_SQRT_2;
            ((scaled_erfc(-t) * 0.5).log() - t * t).when(x.lt(-1.0), (t.then(math::erfc) * -0.5).log1p())
        })
    }),
    one("special_ndtri", |b, a| of(b, a, |[p]| normal_quantile(p))),
];

const MAX_ORDER: usize = 64;

/// By its asymptotic series, after the recurrence has raised the argument.
fn digamma(x: Term<'_>) -> Term<'_> {
    const SHIFT: u32 = 6;
    let z = x.unless(x.lt(0.0), 1.0 - x);
    let (w, skipped) = (z + f64::from(SHIFT), (1..SHIFT).fold(1.0 / z, |sum, k| sum + 1.0 / (z + f64::from(k))));
    let series = (1.0 / w.square()).polynomial(&[1.0 / 240.0, -1.0 / 252.0, 1.0 / 120.0, -1.0 / 12.0, 0.0]);
    let (direct, turn) = (w.log() - 0.5 / w + series - skipped, (x - x.round()) * PI);
    direct.unless(x.lt(0.0), (direct - turn.cos() / turn.sin() * PI).when(turn.ne(0.0), f64::NAN))
}

/// `exp(-|x|)` times the modified Bessel function of the first kind: its power series, and far out its asymptotic one.
fn scaled_bessel(x: Term<'_>, order: u32) -> Term<'_> {
    const FAR: f64 = 10.0;
    let (size, n) = (x.abs(), f64::from(order));
    let near = (size / FAR).square().polynomial(&series(18, |k| FAR * FAR / (4.0 * k * (k + n))));
    let near = if order == 0 { near } else { near * size * 0.5 } * (-size).exp();
    let far = (1.0 / size).polynomial(&series(8, |k| ((2.0 * k - 1.0).powi(2) - 4.0 * n * n) / (8.0 * k)));
    let value = near.when(size.lt(FAR), far / (size * TAU).sqrt());
    if order == 0 { value } else { value.unless(x.lt(0.0), -value) }
}

/// The coefficients of a series that starts at 1, from the ratio of each to the one before. The last comes first.
fn series(degree: u32, ratio: impl Fn(f64) -> f64) -> Vec<f64> {
    (0..=degree).rev().map(|power| (1..=power).map(|k| ratio(k.into())).product()).collect()
}

fn unscaled<'s>(scaled: Term<'s>, x: Term<'s>) -> Term<'s> {
    scaled * x.abs().exp()
}

/// `exp(x * x) * erfc(x)`, by Laplace's continued fraction where the factors would overflow and vanish.
fn scaled_erfc(x: Term<'_>) -> Term<'_> {
    let fraction = (1..=8).rev().fold(x, |tail, k| x + f64::from(k) * 0.5 / tail);
    (1.0 / (fraction * PI.sqrt())).when(x.gt(4.0), x.square().exp() * x.then(math::erfc))
}

/// In a far tail, where `2p - 1` has lost `p`, by Newton's method on the logarithm of the tail's mass.
fn normal_quantile(p: Term<'_>) -> Term<'_> {
    const TAIL: f64 = 1e-3;
    let log = p.log();
    let far = (0..3).fold((-log).sqrt(), |t, _| {
        let scaled = scaled_erfc(t);
        t + ((scaled * 0.5).log() - t * t - log) * scaled * (PI.sqrt() / 2.0)
    });
    (p * 2.0 - 1.0).then(math::erfinv).unless(p.gt(0.0) & p.lt(TAIL), -far).unless(p.lt(0.0) | p.gt(1.0), f64::NAN)
        * SQRT_2
}
