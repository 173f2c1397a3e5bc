//! Normalisation layers. Channels are axis 1.

use latite_ir::{Builder, Dim, Error, Float, NormKind, Op, Result, Value};

use super::reduce::ascending;
use super::{along, compute_type, formula, widen};

/// The optional scale and bias of a layer. They may have another float type than its input.
#[derive(Debug, Clone, Copy, Default)]
pub struct Affine {
    pub scale: Option<Value>,
    pub bias: Option<Value>,
}

impl Affine {
    fn apply(self, b: &mut Builder, mut x: Value) -> Result<Value> {
        if let Some(scale) = self.scale {
            let scale = b.cast(scale, b.dtype(x))?;
            x = b.times(x, scale)?;
        }
        if let Some(bias) = self.bias {
            let bias = b.cast(bias, b.dtype(x))?;
            x = b.plus(x, bias)?;
        }
        Ok(x)
    }

    pub fn per_channel(self, b: &mut Builder, rank: usize) -> Result<Self> {
        let mut lay = |vector: Option<Value>| vector.map(|vector| along(b, vector, 1, rank)).transpose();
        Ok(Self { scale: lay(self.scale)?, bias: lay(self.bias)? })
    }
}

/// Layer or RMS norm over `axes`. The scale and bias broadcast to `x`.
pub fn normalize(
    b: &mut Builder,
    x: Value,
    kind: NormKind,
    axes: &[usize],
    epsilon: f64,
    affine: Affine,
) -> Result<Value> {
    let wide = widen(b, x)?;
    let normal = b.add(Op::Norm { kind, axes: ascending(axes), epsilon: Float(epsilon) }, &[wide])?;
    let y = affine.apply(b, normal)?;
    b.cast(y, b.dtype(x))
}

/// The scale and bias have an element for each channel.
pub fn group_norm(b: &mut Builder, x: Value, groups: usize, epsilon: f64, affine: Affine) -> Result<Value> {
    let (shape, channels) = (b.shape(x).to_vec(), b.extent(x, 1)?);
    if groups == 0 || !channels.modulo(&groups.into()).may_be_zero() {
        return Err(Error::operands("group_norm", format!("{channels} channels do not divide into {groups} groups")));
    }
    let split = [shape[0].clone(), groups.into(), channels.floor_div(&groups.into())];
    let split: Vec<Dim> = split.iter().chain(&shape[2..]).cloned().collect();
    let wide = widen(b, x)?;
    let grouped = b.reshape(wide, &split)?;
    let axes: Vec<usize> = (2..split.len()).collect();
    let normal = normalize(b, grouped, NormKind::Layer, &axes, epsilon, Affine::default())?;
    let normal = b.reshape(normal, &shape)?;
    let y = affine.per_channel(b, shape.len())?.apply(b, normal)?;
    b.cast(y, b.dtype(x))
}

/// The scale and bias have an element for each channel.
pub fn instance_norm(b: &mut Builder, x: Value, epsilon: f64, affine: Affine) -> Result<Value> {
    let axes: Vec<usize> = (2..b.rank(x)).collect();
    let affine = affine.per_channel(b, b.rank(x))?;
    normalize(b, x, NormKind::Layer, &axes, epsilon, affine)
}

/// Normalises with given statistics, as one product and one sum for each channel, which fold into a convolution.
pub fn batch_norm(
    b: &mut Builder,
    x: Value,
    mean: Value,
    variance: Value,
    epsilon: f64,
    affine: Affine,
) -> Result<Value> {
    let dtype = compute_type(b.dtype(x));
    let (mean, variance) = (b.cast(mean, dtype)?, b.cast(variance, dtype)?);
    let scale = formula(b, [variance], |[variance]| 1.0 / (variance + epsilon).sqrt())?;
    let scale = Affine { bias: None, ..affine }.apply(b, scale)?;
    let shift = formula(b, [mean, scale], |[mean, scale]| -(mean * scale))?;
    let shift = Affine { scale: None, ..affine }.apply(b, shift)?;
    let wide = widen(b, x)?;
    let y = Affine { scale: Some(scale), bias: Some(shift) }.per_channel(b, b.rank(x))?.apply(b, wide)?;
    b.cast(y, b.dtype(x))
}
