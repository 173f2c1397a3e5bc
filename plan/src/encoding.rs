//! How elements lie in memory. Shaders unpack an [`Encoding`] from its description here, so a new one is a row of
//! [`ENCODINGS`].

use std::fmt;

use latite_ir::{DType, Dim, Tensor};

/// Planes start at multiples of the widest load.
const WORD_BITS: i64 = 128;

/// A code of fewer than 8 bits, cut into *planes* from its low end. A plane holds its bits of every code, where
/// [`Plane::bit`] says. Its width is 1, 2 or 4, so that no field straddles a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub planes: &'static [i64],
}

/// From the narrowest. A weight of quantized codes takes the first that holds its values.
pub const ENCODINGS: &[Encoding] = &[
    Encoding { planes: &[2] },
    Encoding { planes: &[2, 1] },
    Encoding { planes: &[4] },
    Encoding { planes: &[4, 1] },
    Encoding { planes: &[4, 2] },
];

impl Encoding {
    pub fn bits(self) -> i64 {
        self.planes.iter().sum()
    }
}

/// Integers that are stored plus `bias`, which makes them all positive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Packing {
    pub encoding: Encoding,
    pub bias: u8,
}

/// Where a part of each element lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Plane {
    pub bits: i64,
    /// The place of its lowest bit in an element.
    pub shift: i64,
    /// How many 16-byte words of the tensor come before it.
    pub start: i64,
    /// For a later plane, how many codes share a byte of the first.
    pub follows: Option<i64>,
}

impl Plane {
    /// The bit of the plane at which an element starts. The first plane is in order. A later one has each code in the
    /// same byte of a word as the first does, so that one shift and one mask join the planes of four codes.
    /// Within a byte, codes are in order. `nibbles.glsl` relies on both.
    pub fn bit(self, element: &Dim) -> Dim {
        let Some(run) = self.follows else { return element * self.bits };
        let digit = |unit: i64, base: i64| element.floor_div(&unit.into()).modulo(&base.into());
        let in_byte = digit(4 * run, 8 / (run * self.bits)) * run + digit(1, run);
        element.floor_div(&(32 / self.bits).into()) * 32 + digit(run, 4) * 8 + in_byte * self.bits
    }
}

impl Packing {
    /// The narrowest that holds a tensor of i8 or u8.
    pub fn narrowest(codes: &Tensor) -> Option<Self> {
        let (signed, used) = (codes.dtype().is_signed_int(), latite_cpu::code_bits(codes));
        let encoding = *ENCODINGS.iter().find(|encoding| encoding.bits() >= used.into())?;
        Some(Self { encoding, bias: if signed { 1 << (encoding.bits() - 1) } else { 0 } })
    }

    pub fn pack(self, codes: &[u8]) -> Vec<u8> {
        let (format, count, mut bytes) = (Format::Packed(self), codes.len() as i64, Vec::new());
        for plane @ Plane { bits, shift, start, .. } in format.planes(count) {
            bytes.resize((start * WORD_BITS / 8) as usize, 0);
            let places: Vec<i64> = (0..32 / bits).map(|at| plane.bit(&at.into()).offset()).collect();
            let field = |code: u8| u32::from(code.wrapping_add(self.bias) >> shift) & ((1 << bits) - 1);
            let word = |codes: &[u8]| codes.iter().zip(&places).map(|(&code, place)| field(code) << place).sum::<u32>();
            bytes.extend(codes.chunks(places.len()).map(word).flat_map(u32::to_le_bytes));
        }
        bytes.truncate(format.bytes(&count.into()).offset() as usize);
        bytes
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    Plain(DType),
    /// Only for weights.
    Packed(Packing),
}

impl Format {
    pub const HALF: Self = Self::Plain(DType::F16);

    pub fn bits(self) -> i64 {
        match self {
            Self::Plain(dtype) => dtype.bits().into(),
            Self::Packed(packing) => packing.encoding.bits(),
        }
    }

    /// The planes of a tensor of so many elements. A plain format has one.
    pub fn planes(self, elements: i64) -> Vec<Plane> {
        let Self::Packed(Packing { encoding, .. }) = self else {
            return vec![Plane { bits: self.bits(), shift: 0, start: 0, follows: None }];
        };
        let (mut shift, mut start) = (0, 0);
        let plane = |&bits: &i64| {
            let plane = Plane { bits, shift, start, follows: (shift > 0).then(|| 8 / encoding.planes[0]) };
            shift += bits;
            start += (elements * bits + WORD_BITS - 1) / WORD_BITS;
            plane
        };
        encoding.planes.iter().map(plane).collect()
    }

    pub fn bytes(self, elements: &Dim) -> Dim {
        let last = self.planes(elements.hint()).pop().expect("a format has a plane");
        let unit = if last.follows.is_some() { 4 } else { 1 };
        (elements * last.bits).ceil_div(&(8 * unit).into()) * unit + last.start * WORD_BITS / 8
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(dtype) => dtype.fmt(f),
            Self::Packed(packing) => write!(f, "{}{}", if packing.bias == 0 { 'u' } else { 'i' }, self.bits()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a shader must find.
    fn unpack(packing: Packing, bytes: &[u8], count: i64) -> Vec<u8> {
        let code = |at: i64| {
            let field = |plane @ Plane { bits, shift, start, .. }| {
                let bit = start * WORD_BITS + plane.bit(&at.into()).offset();
                ((bytes[bit as usize / 8] >> (bit % 8)) & ((1 << bits) - 1)) << shift
            };
            Format::Packed(packing).planes(count).into_iter().map(field).sum::<u8>().wrapping_sub(packing.bias)
        };
        (0..count).map(code).collect()
    }

    #[test]
    fn each_encoding_is_chosen_for_its_range_and_gives_its_codes_back() {
        for (&encoding, dtype) in ENCODINGS.iter().flat_map(|encoding| [(encoding, DType::I8), (encoding, DType::U8)]) {
            let (span, count) = (1 << encoding.bits(), 203);
            let least = if dtype == DType::I8 { -span / 2 } else { 0 };
            let codes = Tensor::from_values(dtype, [count as usize], (0..count).map(|at| least + at * 7 % span));
            let codes = codes.unwrap();
            let packing = Packing::narrowest(&codes).unwrap();
            assert_eq!(packing.encoding, encoding);
            let bytes = packing.pack(codes.bytes());
            assert!(Format::Packed(packing).bytes(&count.into()).is(bytes.len() as i64));
            assert_eq!(unpack(packing, &bytes, count), codes.bytes()[..]);
        }
    }

    #[test]
    fn a_code_lies_in_the_same_byte_of_a_word_in_every_plane() {
        for &encoding in ENCODINGS {
            let planes = Format::Packed(Packing { encoding, bias: 0 }).planes(100);
            for at in 0..100 {
                let byte = |plane: &Plane| plane.bit(&at.into()).offset() / 8 % 4;
                assert!(planes.iter().all(|plane| byte(plane) == at * planes[0].bits / 8 % 4), "{encoding:?} at {at}");
            }
        }
    }

    #[test]
    fn codes_that_need_seven_bits_stay_bytes() {
        for (dtype, value) in [(DType::I8, 32), (DType::I8, -33), (DType::I8, -128), (DType::U8, 64)] {
            assert_eq!(Packing::narrowest(&Tensor::from_values(dtype, [2], [0, value]).unwrap()), None);
        }
    }
}
