//! Sizes, types, floats and tensors, both ways.

use std::collections::HashMap;
use std::fmt;

use super::cursor::Cursor;
use super::joined;
use crate::verify::{MAX_DEPTH, check_shape};
use crate::{Atom, DType, Dim, Float, Result, Scalar, Symbol, Tensor, Term, Type};

/// Longer tensors print as hexadecimal bytes, or not at all when abbreviated.
const MAX_LISTED: usize = 64;
/// How many bytes one text may ask for by repeating single values, so that a short text cannot exhaust memory.
const MAX_REPEATED_BYTES: usize = 1 << 26;

/// What literals depend on.
#[derive(Default)]
pub(super) struct Scope {
    pub symbols: HashMap<String, Symbol>,
    /// Whether an unknown name declares a symbol of 1 or more.
    pub declares: bool,
    repeated_bytes: usize,
}

impl Scope {
    pub fn symbol(&mut self, text: &mut Cursor<'_>) -> Result<Symbol> {
        let start = *text;
        let name = text.name()?;
        if self.declares {
            self.symbols.entry(name.clone()).or_insert_with(|| Symbol::new(&name, 1, None, 1));
        }
        self.symbols.get(&name).cloned().ok_or_else(|| start.error(format!("symbol {name:?} is not declared")))
    }

    pub fn dim(&mut self, text: &mut Cursor<'_>) -> Result<Dim> {
        let start = *text;
        let dim = self.sum(text, 0)?;
        check_shape(std::slice::from_ref(&dim)).map_err(|problem| start.error(problem))?;
        Ok(dim)
    }

    pub fn dims(&mut self, text: &mut Cursor<'_>) -> Result<Vec<Dim>> {
        text.bracketed(|text| self.dim(text))
    }

    pub fn shape(&mut self, text: &mut Cursor<'_>) -> Result<Vec<Dim>> {
        let start = *text;
        let shape = self.dims(text)?;
        check_shape(&shape).map_err(|problem| start.error(problem))?;
        Ok(shape)
    }

    pub fn ty(&mut self, text: &mut Cursor<'_>) -> Result<Type> {
        Ok(Type { dtype: dtype(text)?, shape: self.shape(text)? })
    }

    /// A sum of products. With no parentheses to multiply out, a size is never larger than its text.
    fn sum(&mut self, text: &mut Cursor<'_>, depth: usize) -> Result<Dim> {
        if depth > MAX_DEPTH {
            return Err(text.error(format!("a size nests more than {MAX_DEPTH} deep")));
        }
        let mut terms = Vec::new();
        let mut negative = text.eat("-");
        loop {
            let (mut coefficient, mut atoms) = (if negative { -1i128 } else { 1 }, Vec::new());
            loop {
                if text.sees_digit() {
                    coefficient = coefficient.saturating_mul(text.integer()?);
                } else {
                    match self.atom(text, depth)? {
                        Atom::Symbol(symbol) if Dim::from(&symbol).as_const().is_some() => {
                            coefficient = coefficient.saturating_mul(symbol.min_value().into());
                        }
                        atom => atoms.push(atom),
                    }
                }
                if !text.eat("*") {
                    break;
                }
            }
            atoms.sort();
            let coefficient = coefficient.try_into().map_err(|_| text.error("a size does not fit 64 bits"))?;
            terms.push(Term { atoms, coefficient });
            negative = text.eat("-");
            if !negative && !text.eat("+") {
                return Ok(Dim::from_terms(terms, 0));
            }
        }
    }

    /// Keeps atoms as written: simplifying them again need not give the expression that was printed.
    fn atom(&mut self, text: &mut Cursor<'_>, depth: usize) -> Result<Atom> {
        let start = *text;
        let Some(function) = ["div", "mod", "min", "max"].into_iter().find(|name| text.keyword_then(name, "(")) else {
            return self.symbol(text).map(Atom::Symbol);
        };
        let arguments = text.list(")", |text| self.sum(text, depth + 1))?;
        match (function, &arguments[..]) {
            ("div", [a, b]) => Ok(Atom::FloorDiv(a.clone(), b.clone())),
            ("mod", [a, b]) => Ok(Atom::Mod(a.clone(), b.clone())),
            ("min", [_, _, ..]) => Ok(Atom::Min(arguments)),
            ("max", [_, _, ..]) => Ok(Atom::Max(arguments)),
            _ => Err(start.error(format!("`{function}` has the wrong number of arguments"))),
        }
    }

    /// A type, and then a list of elements, one element for all, or a string of hexadecimal bytes.
    pub fn tensor(&mut self, text: &mut Cursor<'_>) -> Result<Tensor> {
        let start = *text;
        let ty = self.ty(text)?;
        let shape = ty.fixed_shape().ok_or_else(|| start.error("a constant needs a fixed shape"))?;
        let tensor = if text.sees("[") {
            Tensor::from_values(ty.dtype, shape, text.bracketed(|text| scalar(text, ty.dtype))?)
        } else if text.sees("\"") {
            let bytes = from_hex(&text.string()?).ok_or_else(|| start.error("expected pairs of hexadecimal digits"))?;
            Tensor::new(ty.dtype, shape, bytes)
        } else {
            let element = Tensor::scalar(ty.dtype, scalar(text, ty.dtype)?);
            let count = shape.iter().fold(1usize, |count, &extent| count.saturating_mul(extent));
            if count > 1 {
                self.repeated_bytes = self.repeated_bytes.saturating_add(count.saturating_mul(ty.dtype.size()));
            }
            if self.repeated_bytes > MAX_REPEATED_BYTES {
                return Err(start.error(format!("repeated values take more than {MAX_REPEATED_BYTES} bytes")));
            }
            Tensor::new(ty.dtype, shape, element.bytes().repeat(count))
        };
        tensor.map_err(|error| start.error(error))
    }
}

fn from_hex(digits: &str) -> Option<Vec<u8>> {
    let nibble = |digit: u8| char::from(digit).to_digit(16);
    let byte = |pair: &[u8]| u8::try_from(nibble(pair[0])? << 4 | nibble(*pair.get(1)?)?).ok();
    digits.as_bytes().chunks(2).map(byte).collect()
}

pub(super) fn dtype(text: &mut Cursor<'_>) -> Result<DType> {
    text.one_of("a dtype", DType::from_name)
}

pub(super) fn boolean(text: &mut Cursor<'_>) -> Result<bool> {
    text.one_of("`true` or `false`", |word| word.parse().ok())
}

pub(super) fn scalar(text: &mut Cursor<'_>, dtype: DType) -> Result<Scalar> {
    let start = *text;
    match dtype.int_range() {
        None if dtype == DType::F64 => text.float::<f64>().map(Scalar::from),
        None => text.float::<f32>().map(Scalar::from),
        Some(_) if dtype == DType::Bool && !text.sees_digit() => boolean(text).map(Scalar::from),
        Some((least, most)) => match text.integer::<i128>()? {
            value if (least..=most).contains(&value) => Ok(value.into()),
            value => Err(start.error(format!("{value} does not fit {dtype}"))),
        },
    }
}

pub(super) fn float(text: &mut Cursor<'_>) -> Result<Float> {
    if !text.keyword_then("bits", "(") {
        return text.float().map(Float);
    }
    let bits = text.integer()?;
    text.expect(")").map(|()| Float(f64::from_bits(bits)))
}

impl fmt::Display for Float {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_nan() { write!(f, "bits({})", self.0.to_bits()) } else { write!(f, "{:?}", self.0) }
    }
}

pub(super) fn write_tensor(f: &mut fmt::Formatter<'_>, tensor: &Tensor, abbreviated: bool) -> fmt::Result {
    write!(f, "{} ", tensor.ty())?;
    let element = |value| match (value, tensor.dtype()) {
        (Scalar::Int(value), DType::Bool) => (value != 0).to_string(),
        (Scalar::Int(value), _) => value.to_string(),
        (Scalar::Float(value), DType::F64) => format!("{value:?}"),
        (Scalar::Float(value), _) => format!("{:?}", value as f32),
    };
    // A NaN's bits have no decimal form.
    if tensor.len() <= MAX_LISTED && (abbreviated || !tensor.values().any(|value| value.to_f64().is_nan())) {
        let elements = joined(tensor.values().map(element));
        return if tensor.shape().is_empty() { f.write_str(&elements) } else { write!(f, "[{elements}]") };
    }
    if abbreviated {
        return write!(f, "[{}, ...]", joined(tensor.values().take(3).map(element)));
    }
    f.write_str("\"")?;
    tensor.bytes().iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
    f.write_str("\"")
}
