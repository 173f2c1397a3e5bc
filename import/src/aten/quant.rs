//! The quantization ops of torchao and of PyTorch's own quantizers. Each step of their arithmetic is kept in its order
//! and precision, since one flipped rounding changes a result by a whole level.

use latite_ir::{Binary, Builder, Combine, DType, Dim, Op, Result, Value};

use super::args::invalid;
use super::promote::promote_types;
use super::{Args, Row, many, one};
use crate::compose::quant::{dequantize, round_to, spread_blocks};
use crate::compose::reduce::reduce;
use crate::compose::{along, axis_of, formula, math};

pub(super) const OPS: &[Row] = &[
    one("torchao.dequantize_affine quant.dequantize_affine", |b, a| affine_blocks(b, a)?.dequantize(b, a, a.input()?)),
    one("torchao.quantize_affine quant.quantize_affine", |b, a| affine_blocks(b, a)?.quantize(b, a, a.result_dtype()?)),
    many("torchao.choose_qparams_affine quant.choose_qparams_affine", choose_affine),
    one(
        "quantized_decomposed.dequantize_per_tensor quantized_decomposed.dequantize_per_channel \
         quantized_decomposed.dequantize_per_token quantized_decomposed.dequantize_per_channel_group",
        |b, a| named_blocks(b, a)?.dequantize(b, a, a.input()?),
    ),
    one("quantized_decomposed.quantize_per_tensor quantized_decomposed.quantize_per_channel", |b, a| {
        named_blocks(b, a)?.quantize(b, a, a.result_dtype()?)
    }),
    one("quantized_decomposed.quantize_per_token quantized_decomposed.quantize_per_channel_group", quantize_shifted),
    many("quantized_decomposed.choose_qparams quantized_decomposed.choose_qparams_symmetric", choose_for_tensor),
    many(
        "quantized_decomposed.choose_qparams_per_token quantized_decomposed.choose_qparams_per_token_asymmetric \
         quantized_decomposed._choose_qparams_per_token_asymmetric_impl",
        choose_for_tokens,
    ),
    one("fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask", fake_quantize),
    one("fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask", fake_quantize),
    one("_weight_int8pack_mm", int8_linear),
];

/// Tables of the first argument's rank, with an element for each block of it.
struct Blocks {
    sizes: Vec<usize>,
    scale: Value,
    zero: Option<Value>,
}

/// The size of a block along each axis, and the number of blocks. A block that is a whole dynamic axis counts as size
/// 1, beside a table of extent 1.
fn tiling(b: &Builder, x: Value, block: &[Dim]) -> Result<(Vec<usize>, Vec<Dim>)> {
    let axis = |(extent, size): (&Dim, &Dim)| match size.as_usize() {
        Some(fixed @ 1..) => Some((fixed, extent.ceil_div(size))),
        _ => (size == extent).then(|| (1, 1.into())),
    };
    let tiling = b.shape(x).iter().zip(block).map(axis).collect::<Option<_>>().filter(|_| block.len() == b.rank(x));
    tiling.ok_or_else(|| invalid("block_size", format!("{block:?} does not fit {}", b.ty(x))))
}

impl Blocks {
    fn new(b: &mut Builder, a: &Args, block: &[Dim]) -> Result<Self> {
        let (sizes, counts) = tiling(b, a.input()?, block)?;
        let mut table = |name, dtype| match a.get(name).value() {
            Some(table) if b.ty(table).elements().is(0) => Ok(None),
            // PyTorch's quantizers keep f64 scales, and compute in f32.
            Some(table) if b.dtype(table) == DType::F64 && !a.has("block_size") => {
                let source = if let Op::Cast(_) = b.op(table) { b.node(table).inputs[0] } else { table };
                b.cast(source, DType::F32).and_then(|table| b.reshape(table, &counts)).map(Some)
            }
            Some(table) => b.reshape(table, &counts).map(Some),
            None => a.has(name).then(|| a.get(name).cast(b, dtype)).transpose(),
        };
        let scale = table("scale|scales", DType::F32)?.ok_or_else(|| invalid("scale", "is missing"))?;
        let zero = table("zero_point|zero_points", DType::I32)?;
        Ok(Self { sizes, scale, zero })
    }

    fn dequantize(&self, b: &mut Builder, a: &Args, q: Value) -> Result<Value> {
        let dtype = a.result_dtype()?;
        let scale = b.cast(self.scale, promote_types(b.dtype(self.scale), dtype))?;
        dequantize(b, q, scale, self.zero, &self.sizes).and_then(|x| b.cast(x, dtype))
    }

    /// The data over its scale, and the zero point of each element.
    fn scaled(&self, b: &mut Builder, x: Value) -> Result<(Value, Option<Value>)> {
        let dtype = promote_types(b.dtype(x), b.dtype(self.scale));
        let inverse = math::reciprocal(b, self.scale).and_then(|inverse| spread_blocks(b, inverse, x, &self.sizes))?;
        let (wide, inverse) = (b.cast(x, dtype)?, b.cast(inverse, dtype)?);
        Ok((b.times(wide, inverse)?, self.zero.map(|zero| spread_blocks(b, zero, x, &self.sizes)).transpose()?))
    }

    fn quantize(&self, b: &mut Builder, a: &Args, dtype: DType) -> Result<Value> {
        let (scaled, zero) = self.scaled(b, a.input()?)?;
        round_to(b, scaled, zero, dtype, levels(a, dtype)?)
    }
}

fn levels(a: &Args, dtype: DType) -> Result<(i128, i128)> {
    let (least, most) =
        dtype.int_range().ok_or_else(|| invalid("dtype", format!("quantizing to {dtype} is not supported")))?;
    Ok((a.optional_int("quant_min")?.map_or(least, i128::from), a.optional_int("quant_max")?.map_or(most, i128::from)))
}

fn affine_blocks(b: &mut Builder, a: &Args) -> Result<Blocks> {
    Blocks::new(b, a, &a.sizes("block_size")?)
}

/// The blocks that the op's name gives: the whole tensor, a channel, a row, or a group within a row.
fn named_blocks(b: &mut Builder, a: &Args) -> Result<Blocks> {
    let mut block = b.shape(a.input()?).to_vec();
    if a.op.ends_with("token") || a.op.ends_with("group") {
        let last = axis_of(-1, block.len())?;
        block[..last].fill(1.into());
        block[last] = a.size_or("group_size", &block[last])?.minimum(&block[last]);
    } else if a.has("axis") {
        let axis = a.axis("axis", 0, block.len())?;
        block[axis] = 1.into();
    }
    Blocks::new(b, a, &block)
}

/// These add the zero point before they round.
fn quantize_shifted(b: &mut Builder, a: &Args) -> Result<Value> {
    let ((scaled, zero), dtype) = (named_blocks(b, a)?.scaled(b, a.input()?)?, a.result_dtype()?);
    let shifted =
        zero.map_or(Ok(scaled), |zero| b.cast(zero, b.dtype(scaled)).and_then(|zero| b.plus(scaled, zero)))?;
    round_to(b, shifted, None, dtype, levels(a, dtype)?)
}

fn fake_quantize(b: &mut Builder, a: &Args) -> Result<Value> {
    let blocks = named_blocks(b, a)?;
    blocks.quantize(b, a, DType::I32).and_then(|q| blocks.dequantize(b, a, q))
}

fn int8_linear(b: &mut Builder, a: &Args) -> Result<Value> {
    let (q, scale) = (a.tensor("mat2")?, along(b, a.tensor("scales")?, 0, 2)?);
    let weight = dequantize(b, q, scale, None, &[1, b.extent(q, 1)?.as_usize().unwrap_or(1)])?;
    super::linear::linear(b, a.input()?, weight, None)
}

/// The scale and the zero point of each block.
fn choose_affine(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (x, block) = (a.input()?, a.sizes("block_size")?);
    let (dtype, (_, counts)) = (b.dtype(x), tiling(b, x, &block)?);
    let (mut split, mut within) = (Vec::new(), Vec::new());
    for (count, size) in counts.into_iter().zip(block) {
        split.extend((size.is(1) || !count.is(1)).then_some(count));
        within.extend((!size.is(1)).then_some(split.len()));
        split.extend((!size.is(1)).then_some(size));
    }
    let blocks = b.reshape(x, &split)?;
    let (low, high) = span(b, blocks, &within)?;

    let (least, most) =
        levels(a, a.dtype("target_dtype")?.unwrap_or(DType::I8)).map(|(least, most)| (least as f64, most as f64))?;
    let smallest_normal = if dtype == DType::F16 { 2f64.powi(-14) } else { f32::MIN_POSITIVE.into() };
    let epsilon = a.float_or("eps", smallest_normal)?;
    let tables = choose(b, a.text_or("mapping_type", "")?, (low, high), (least, most), epsilon)?;
    as_declared(b, a, tables)
}

/// The least and the greatest value over `axes`, with zero among them.
fn span(b: &mut Builder, x: Value, axes: &[usize]) -> Result<(Value, Value)> {
    let low = reduce(b, x, Combine::Min, axes).and_then(|least| b.binary_scalar(Binary::Min, least, 0))?;
    Ok((low, reduce(b, x, Combine::Max, axes).and_then(|most| b.binary_scalar(Binary::Max, most, 0))?))
}

fn choose_for_tensor(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (flat, dtype) = (crate::compose::flatten(b, a.input()?)?, a.dtype("dtype")?.unwrap_or(DType::I8));
    let (span, (least, most)) = (span(b, flat, &[0])?, levels(a, dtype)?);
    let symmetric = a.op.ends_with("symmetric");
    let mapping = if symmetric { "SYMMETRIC" } else { "ASYMMETRIC" };
    let [scale, zero] = choose(b, mapping, span, (least as f64, most as f64), a.float_or("eps", 0.0)?)?;
    let zero = if symmetric { b.scalar(DType::I32, if dtype == DType::U8 { 128 } else { 0 }) } else { zero };
    as_declared(b, a, [scale, zero])
}

/// These are always for int8.
fn choose_for_tokens(b: &mut Builder, a: &Args) -> Result<Vec<Value>> {
    let (x, axis) = a.input_axis(b, "dim", -1)?;
    let (low, high) = span(b, x, &[axis])?;
    let tables = if a.op.ends_with("token") {
        [
            formula(b, [low, high], |[low, high]| ((-low).max(high).max(1e-5) / 127.0).cast(DType::F32))?,
            b.scalar(DType::I32, 0),
        ]
    } else {
        let scale = formula(b, [low, high], |[low, high]| ((high - low) / 255.0).max(f64::from(f32::EPSILON)))?;
        let zero = formula(b, [low, high, scale], |[low, high, scale]| {
            let (low, high) = (low / scale, high / scale);
            (-128.0 - low).when(((low - 128.0) + (high + 127.0)).gt(0.0), 127.0 - high).clamp(-128.0, 127.0).round()
        })?;
        [scale, zero]
    };
    as_declared(b, a, tables)
}

/// The scale and the zero point that map a span of values to the levels, by torchao's name for the mapping.
fn choose(
    b: &mut Builder,
    mapping: &str,
    (low, high): (Value, Value),
    (least, most): (f64, f64),
    epsilon: f64,
) -> Result<[Value; 2]> {
    let scale = match mapping {
        "ASYMMETRIC" => b.minus(high, low).and_then(|span| formula(b, [span], |[span]| span / (most - least)))?,
        "SYMMETRIC" => formula(b, [low, high], |[low, high]| (-low).max(high) / ((most - least) / 2.0))?,
        "SYMMETRIC_NO_CLIPPING_ERR" => formula(b, [low, high], |[low, high]| (low / least).max(high / most))?,
        other => return Err(invalid("mapping_type", format!("`{other}` is not supported"))),
    };
    let scale = b.binary_scalar(Binary::Max, scale, epsilon)?;
    let zero = match mapping {
        "ASYMMETRIC" => b
            .divide(low, scale)
            .and_then(|steps| formula(b, [steps], |[steps]| (least - steps.round()).clamp(least, most)))?,
        _ => b.scalar(b.dtype(scale), ((most + least + 1.0) / 2.0).trunc()),
    };
    Ok([scale, zero])
}

fn as_declared(b: &mut Builder, a: &Args, tables: [Value; 2]) -> Result<Vec<Value>> {
    let tables = crate::compose::broadcast(b, &tables)?;
    let declared = |(table, expected): (Value, &super::Expected)| {
        let shape: Vec<Dim> = expected.shape.iter().flatten().cloned().collect();
        b.reshape(table, &shape).and_then(|table| b.cast(table, expected.dtype.part()?))
    };
    tables.into_iter().zip(a.expected.iter().flatten()).map(declared).collect()
}
