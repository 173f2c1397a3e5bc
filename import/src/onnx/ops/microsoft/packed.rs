//! Weights of a few bits.

use std::collections::BTreeMap;

use latite_ir::{Bounds, Builder, DType, Dim, Tensor, Value};

use crate::compose::einsum::matmul;
use crate::compose::index::take;
use crate::compose::{axis_of, flatten, quant};
use crate::onnx::element::{Element, Packed};
use crate::onnx::ops::Import::One;
use crate::onnx::ops::{Node, Table, biased};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("MatMulNBits", One(matmul_bits)),
    ("MatMulBnb4", One(matmul_levels)),
    ("GatherBlockQuantized", One(gather_blocks)),
];

const IGNORED_ZEROS: &str = "as ONNX Runtime does on a CPU, latite takes the packed zero points beside `g_idx` to be";

/// What the codes of bitsandbytes' two formats stand for, as shares of a block's greatest magnitude.
const FP4: [f32; 8] = [0.0, 1.0 / 192.0, 2.0 / 3.0, 1.0, 1.0 / 3.0, 0.5, 1.0 / 6.0, 0.25];
#[rustfmt::skip]
const NF4: [f32; 16] = [
    -1.0, -0.696_192_8, -0.525_073_05, -0.394_917_5, -0.284_441_38, -0.184_773_43, -0.091_050_036, 0.0,
    0.079_580_3, 0.160_930_2, 0.246_112_3, 0.337_915_24, 0.440_709_83, 0.562_617, 0.722_956_84, 1.0,
];

/// The width of a code, from an attribute.
pub fn bits(n: &Node, name: &str, default: u32) -> Result<u32> {
    match n.count(name, Some(default as usize))? {
        bits @ (2 | 4 | 8) => Ok(bits as u32),
        bits => Err(Error::unsupported(format!("weights of {bits} bits are not supported"))),
    }
}

/// A constant u8 input as a byte for each code, of this shape. Each row along the last axis starts a new byte, and may
/// end in padding. `centre` makes the codes signed, so that the default zero point becomes 0.
pub fn unpacked(b: &mut Builder, n: &Node, index: usize, bits: u32, shape: &[usize], centre: bool) -> Result<Value> {
    let packed = n.constant(b, index)?;
    let (&width, outer) = shape.split_last().unwrap_or((&0, &[]));
    let rows = outer.iter().fold(1usize, |rows, &extent| rows.saturating_mul(extent));
    let stride = packed.len().checked_div(rows).filter(|stride| stride * rows == packed.len());
    let Some(stride) =
        stride.filter(|&stride| packed.dtype() == DType::U8 && stride > 0 && stride * 8 / bits as usize >= width)
    else {
        return Err(Error::malformed(format!("{} does not hold {shape:?} codes of {bits} bits", packed.ty())));
    };
    let (mut codes, offset) = (Vec::with_capacity(rows * width + 8), if centre { 1 << (bits - 1) } else { 0 });
    packed.bytes().chunks(stride).for_each(|row| Packed { bits, signed: false }.unpack(row, width, offset, &mut codes));
    Ok(b.constant(Tensor::new(if centre { DType::I8 } else { DType::U8 }, shape, codes)?))
}

fn matmul_bits(b: &mut Builder, n: &Node) -> Result<Value> {
    // The level allows a runtime to quantize activations, and does not ask it to.
    n.ignore(&["accuracy_level"]);
    n.forbid(&["weight_prepacked"])?;
    let (x, rows, columns, group) =
        (n.input(0)?, n.count("N", None)?, n.count("K", None)?, n.count("block_size", None)?);
    let (groups, bits) = ([rows, columns.div_ceil(group)], bits(n, "bits", 4)?);
    let zero = match n.optional(3)? {
        Some(zero) if b.dtype(zero).is_float() => Some(b.reshape(zero, &groups.map(Dim::from))?),
        Some(_) if n.optional(4)?.is_some() => {
            let offsets = unpacked(b, n, 3, bits, &groups, true)?;
            if b.constant_of(offsets).is_some_and(|offsets| offsets.bytes().iter().any(|&offset| offset != 0)) {
                n.warn(b, &format!("{IGNORED_ZEROS} {}; store them as floats to have them applied", 1 << (bits - 1)));
            }
            None
        }
        Some(_) => Some(unpacked(b, n, 3, bits, &groups, false)?),
        None => None,
    };
    let (q, scale) =
        (unpacked(b, n, 1, bits, &[rows, columns], zero.is_none())?, b.reshape(n.input(2)?, &groups.map(Dim::from))?);
    let (x, q, scale, zero) = match n.optional(4)? {
        Some(_) => {
            let Regrouping { order, owners } = Regrouping::new(b, &n.constant(b, 4)?, columns, group)?;
            let last = axis_of(-1, b.rank(x))?;
            let x = b.assume_extent(x, last, &columns.into())?;
            let mut by_block = |table| take(b, table, owners, 1, Bounds::Strict).map(|table| evaluated(b, table));
            let (scale, zero) = (by_block(scale)?, zero.map(by_block).transpose()?);
            let q = take(b, q, order, 1, Bounds::Ignore).map(|q| evaluated(b, q))?;
            (take(b, x, order, last, Bounds::Ignore)?, q, scale, zero)
        }
        None => (x, q, scale, zero),
    };
    let weight = quant::dequantize(b, q, scale, zero, &[1, group]).and_then(|weight| b.transpose(weight, 0, 1))?;
    let y = matmul(b, x, weight)?;
    biased(b, y, n.optional(5)?)
}

fn evaluated(b: &mut Builder, x: Value) -> Value {
    crate::onnx::node::constant(b, x).map_or(x, |tensor| b.constant(tensor))
}

/// Sorts the columns by their group (`g_idx`), so that neighbours share a scale as usual.
struct Regrouping {
    /// The column at each place. A group is padded to whole blocks with one past the last, which reads as zero.
    order: Value,
    /// The group of each block.
    owners: Value,
}

impl Regrouping {
    fn new(b: &mut Builder, groups: &Tensor, columns: usize, block: usize) -> Result<Self> {
        let count = columns.div_ceil(block) as i128;
        let mut members: BTreeMap<i128, Vec<i64>> = BTreeMap::new();
        groups
            .values()
            .take(columns)
            .zip(0..)
            .for_each(|(group, at)| members.entry(group.to_i128()).or_default().push(at));
        if groups.len() < columns || members.keys().any(|group| !(0..count).contains(group)) {
            return Err(Error::malformed(format!(
                "`g_idx` must name one of {count} groups for each of {columns} columns"
            )));
        }
        let (mut order, mut owners) = (Vec::new(), Vec::new());
        for (&group, part) in members.iter().flat_map(|(group, all)| all.chunks(block).map(move |part| (group, part))) {
            order.resize(owners.len() * block, columns as i64);
            order.extend(part);
            owners.push(group as i64);
        }
        let mut list =
            |values: Vec<i64>| Tensor::from_values(DType::I32, [values.len()], values).map(|x| b.constant(x));
        Ok(Self { order: list(order)?, owners: list(owners)? })
    }
}

/// Each code picks one of 16 levels. The codes, the first in the high bits, and their blocks run on from row to row.
fn matmul_levels(b: &mut Builder, n: &Node) -> Result<Value> {
    n.ignore(&["training_mode"]);
    let (x, rows, columns, block) =
        (n.input(0)?, n.count("N", None)?, n.count("K", None)?, n.count("block_size", None)?);
    let levels = match n.int("quant_type") {
        Some(0) => [FP4, FP4.map(|level| -level)].concat(),
        Some(1) => NF4.to_vec(),
        _ => return Err(Error::unsupported("`quant_type` must be 0 for FP4 or 1 for NF4")),
    };
    let (packed, count) = (n.constant(b, 1)?, rows * columns);
    if packed.dtype() != DType::U8 || packed.len() != count.div_ceil(2) {
        return Err(Error::malformed(format!("{} does not hold {count} codes of 4 bits", packed.ty())));
    }
    let codes: Vec<u8> = packed.bytes().iter().flat_map(|byte| [byte >> 4, byte & 15]).take(count).collect();
    let codes = b.constant(Tensor::new(DType::U8, [count], codes)?);
    let levels = b.constant(Tensor::from_values(DType::F32, [levels.len()], levels)?);
    let scales = flatten(b, n.input(2)?).and_then(|scales| b.cast(scales, DType::F32))?;
    let (shares, scales) =
        (take(b, levels, codes, 0, Bounds::Ignore)?, quant::spread_blocks(b, scales, codes, &[block])?);
    let weight = b.times(shares, scales).and_then(|flat| b.reshape(flat, &[rows, columns].map(Dim::from)))?;
    let weight = if n.int("transB") == Some(0) { weight } else { b.transpose(weight, 0, 1)? };
    Ok(b.cast(weight, b.dtype(x)).and_then(|weight| matmul(b, x, weight))?)
}

fn gather_blocks(b: &mut Builder, n: &Node) -> Result<Value> {
    let (mut q, scale, mut zero) = (n.input(0)?, n.input(2)?, n.optional(3)?);
    let (rank, bits) = (b.rank(q), bits(n, "bits", 4)?);
    let [axis, blocked] =
        [("gather_axis", 0), ("quantize_axis", 1)].map(|(name, default)| axis_of(n.int(name).unwrap_or(default), rank));
    let mut block = vec![1; rank];
    block[blocked?] = n.count("block_size", Some(128))?;
    if n.element(b, q) == Element::Plain(DType::U8) {
        let (mut shape, tables) = (n.constant(b, 0)?.shape().to_vec(), n.constant(b, 2)?.shape().to_vec());
        shape[rank - 1] *= 8 / bits as usize;
        zero = zero.map(|_| unpacked(b, n, 3, bits, &tables, false)).transpose()?;
        q = unpacked(b, n, 0, bits, &shape, zero.is_none())?;
    }
    let table = quant::dequantize(b, q, scale, zero, &block)?;
    Ok(take(b, table, n.input(1)?, axis?, Bounds::Ignore)?)
}
