//! ONNX's element types. Those narrower than the IR's are widened when a weight is read.

use latite_ir::DType;

use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Element {
    Plain(DType),
    /// Held as an i8 or u8 each.
    Packed(Packed),
    /// Held as a float that has all its values.
    Minifloat(Minifloat),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Packed {
    pub bits: u32,
    pub signed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Minifloat {
    E4M3,
    E4M3Unsigned0,
    E5M2,
    E5M2Unsigned0,
    E2M1,
    E8M0,
}

const fn packed(bits: u32, signed: bool) -> Option<Element> {
    Some(Element::Packed(Packed { bits, signed }))
}

/// By ONNX's number for each.
const TYPES: &[(&str, Option<Element>)] = &[
    ("undefined", None),
    ("float", Some(Element::Plain(DType::F32))),
    ("uint8", Some(Element::Plain(DType::U8))),
    ("int8", Some(Element::Plain(DType::I8))),
    ("uint16", Some(Element::Plain(DType::U16))),
    ("int16", Some(Element::Plain(DType::I16))),
    ("int32", Some(Element::Plain(DType::I32))),
    ("int64", Some(Element::Plain(DType::I64))),
    ("string", None),
    ("bool", Some(Element::Plain(DType::Bool))),
    ("float16", Some(Element::Plain(DType::F16))),
    ("double", Some(Element::Plain(DType::F64))),
    ("uint32", Some(Element::Plain(DType::U32))),
    ("uint64", Some(Element::Plain(DType::U64))),
    ("complex64", None),
    ("complex128", None),
    ("bfloat16", Some(Element::Plain(DType::BF16))),
    ("float8e4m3fn", Some(Element::Minifloat(Minifloat::E4M3))),
    ("float8e4m3fnuz", Some(Element::Minifloat(Minifloat::E4M3Unsigned0))),
    ("float8e5m2", Some(Element::Minifloat(Minifloat::E5M2))),
    ("float8e5m2fnuz", Some(Element::Minifloat(Minifloat::E5M2Unsigned0))),
    ("uint4", packed(4, false)),
    ("int4", packed(4, true)),
    ("float4e2m1", Some(Element::Minifloat(Minifloat::E2M1))),
    ("float8e8m0", Some(Element::Minifloat(Minifloat::E8M0))),
    ("uint2", packed(2, false)),
    ("int2", packed(2, true)),
    ("float6e2m3", None),
    ("float6e3m2", None),
];

fn row(code: i64) -> Option<&'static (&'static str, Option<Element>)> {
    TYPES.get(usize::try_from(code).ok()?)
}

pub(super) fn refuse(code: i64) -> Error {
    match row(code) {
        Some((name, Some(_))) => Error::unsupported(format!("type {name} is supported only for quantized weights")),
        Some((name, None)) => Error::unsupported(format!("type {name} is not supported")),
        None => Error::unsupported(format!("type number {code} is not supported")),
    }
}

/// The dtype that ONNX's element type of this number is, if it is one.
pub fn dtype(code: i64) -> Result<DType> {
    match Element::from_code(code)? {
        Element::Plain(dtype) => Ok(dtype),
        _ => Err(refuse(code)),
    }
}

impl Element {
    pub fn from_code(code: i64) -> Result<Self> {
        row(code).and_then(|row| row.1).ok_or_else(|| refuse(code))
    }

    /// Bits per element in a file.
    pub fn bits(self) -> u32 {
        match self {
            Self::Plain(dtype) => dtype.bits(),
            Self::Packed(packed) => packed.bits,
            Self::Minifloat(Minifloat::E2M1) => 4,
            Self::Minifloat(_) => 8,
        }
    }

    /// The dtype that holds it in a graph.
    pub fn dtype(self) -> DType {
        match self {
            Self::Plain(dtype) => dtype,
            Self::Packed(Packed { signed: true, .. }) => DType::I8,
            Self::Packed(_) => DType::U8,
            Self::Minifloat(Minifloat::E8M0) => DType::F32,
            Self::Minifloat(_) => DType::F16,
        }
    }

    /// The least and greatest value of an integer type.
    pub fn int_range(self) -> Option<(i128, i128)> {
        match self {
            Self::Packed(Packed { bits, signed: true }) => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            Self::Packed(Packed { bits, .. }) => Some((0, (1 << bits) - 1)),
            _ => self.dtype().int_range(),
        }
    }
}

impl Packed {
    /// The first `count` codes of `bytes`, low bits first, a byte each and less `offset`.
    pub fn unpack(self, bytes: &[u8], count: usize, offset: u8, out: &mut Vec<u8>) {
        let (end, unused) = (out.len() + count, 8 - self.bits);
        out.reserve(count + 8);
        for &byte in &bytes[..(count * self.bits as usize).div_ceil(8)] {
            let mut shift = 0;
            while shift < 8 {
                let top = byte >> shift << unused;
                out.push(if self.signed { (top as i8 >> unused) as u8 } else { top >> unused }.wrapping_sub(offset));
                shift += self.bits;
            }
        }
        out.truncate(end);
    }
}

impl Minifloat {
    pub fn decode(self, code: u8) -> f64 {
        let (exponent_bits, mantissa_bits, bias) = match (self, code) {
            (Self::E4M3, 0x7f | 0xff) | (Self::E8M0, 0xff) | (Self::E5M2, 0x7d..=0x7f | 0xfd..) => return f64::NAN,
            (Self::E4M3Unsigned0 | Self::E5M2Unsigned0, 0x80) => return f64::NAN,
            (Self::E5M2, 0x7c) => return f64::INFINITY,
            (Self::E5M2, 0xfc) => return f64::NEG_INFINITY,
            (Self::E8M0, _) => return 2f64.powi(i32::from(code) - 127),
            (Self::E4M3, _) => (4, 3, 7),
            (Self::E4M3Unsigned0, _) => (4, 3, 8),
            (Self::E5M2, _) => (5, 2, 15),
            (Self::E5M2Unsigned0, _) => (5, 2, 16),
            (Self::E2M1, _) => (2, 1, 1),
        };
        let field = |shift: i32, bits: i32| i32::from(code) >> shift & ((1 << bits) - 1);
        let (exponent, mantissa) = (field(mantissa_bits, exponent_bits), field(0, mantissa_bits));
        let whole = if exponent == 0 { mantissa } else { mantissa + (1 << mantissa_bits) };
        let size = f64::from(whole) * 2f64.powi(exponent.max(1) - bias - mantissa_bits);
        if field(mantissa_bits + exponent_bits, 1) == 1 { -size } else { size }
    }
}
