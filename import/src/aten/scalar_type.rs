//! PyTorch's dtypes.

use latite_ir::{DType, Error, Result};

/// A dtype by its number in the export schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ScalarType(pub u32);

/// The number, the name in `torch`, the storage class, and the type of an element or of each of its two parts.
const TYPES: &[(u32, &str, &str, DType)] = &[
    (1, "uint8", "Byte", DType::U8),
    (2, "int8", "Char", DType::I8),
    (3, "int16", "Short", DType::I16),
    (4, "int32", "Int", DType::I32),
    (5, "int64", "Long", DType::I64),
    (6, "float16", "Half", DType::F16),
    (7, "float32", "Float", DType::F32),
    (8, "float64", "Double", DType::F64),
    (9, "complex32", "ComplexHalf", DType::F16),
    (10, "complex64", "ComplexFloat", DType::F32),
    (11, "complex128", "ComplexDouble", DType::F64),
    (12, "bool", "Bool", DType::Bool),
    (13, "bfloat16", "BFloat16", DType::BF16),
    (28, "uint16", "UInt16", DType::U16),
    (34, "uint32", "UInt32", DType::U32),
    (35, "uint64", "UInt64", DType::U64),
];
const FLOAT8: std::ops::RangeInclusive<u32> = 29..=33;

impl ScalarType {
    /// From such as `torch.float32` or `torch.FloatStorage`.
    pub fn from_python(global: &str) -> Option<Self> {
        let name = global.strip_prefix("torch.")?;
        let known = TYPES.iter().find(|row| row.1 == name || name.strip_suffix("Storage") == Some(row.2));
        known.map(|row| row.0).or(name.starts_with("float8_").then_some(*FLOAT8.start())).map(Self)
    }

    pub fn is_complex(self) -> bool {
        (9..=11).contains(&self.0)
    }

    /// The type of an element, or of each part of a complex one.
    pub fn part(self) -> Result<DType> {
        let name = if FLOAT8.contains(&self.0) { "float8".into() } else { format!("number {}", self.0) };
        let unknown =
            || Error::operands("dtype", format!("{name} is not supported; convert the model to float16 or wider"));
        TYPES.iter().find(|row| row.0 == self.0).map(|row| row.3).ok_or_else(unknown)
    }
}
