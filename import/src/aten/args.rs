//! A node's arguments, by the names in its op's schema. An archive leaves out those at their defaults.

use latite_ir::{Builder, DType, Dim, Error, Result, Value};

use super::{Number, ScalarType, Target};
use crate::compose::axis_of;

#[derive(Debug, Clone)]
pub enum Arg<'a> {
    None,
    Tensor(Value),
    /// Has a last axis for the real and the imaginary part.
    Complex(Value),
    Number(Number),
    Text(&'a str),
    DType(ScalarType),
    List(Vec<Arg<'a>>),
}

impl<'a> Arg<'a> {
    pub fn value(&self) -> Option<Value> {
        if let Self::Tensor(value) | Self::Complex(value) = self { Some(*value) } else { None }
    }

    pub fn number(&self) -> Option<&Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    /// The elements of a list, or else this alone.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// A tensor or a number, as a tensor of this type.
    pub fn cast(&self, b: &mut Builder, dtype: DType) -> Result<Value> {
        match self {
            Self::Tensor(x) => b.cast(*x, dtype),
            Self::Number(number) => number.tensor(b, dtype),
            _ => Err(Error::operands("operand", "must be a real tensor or number")),
        }
    }

    fn map(&self, change: &mut dyn FnMut(&Self) -> Result<Self>) -> Result<Self> {
        match self {
            Self::List(items) => items.iter().map(change).collect::<Result<_>>().map(Self::List),
            _ => change(self),
        }
    }
}

/// The type that the archive gives a result. An extent that this node finds from data is unknown.
#[derive(Debug, Clone)]
pub struct Expected {
    pub dtype: ScalarType,
    pub shape: Vec<Option<Dim>>,
}

impl Expected {
    /// With an axis for the parts of a complex number.
    pub fn real_shape(&self) -> Vec<Option<Dim>> {
        self.shape.iter().cloned().chain(self.dtype.is_complex().then(|| Some(2.into()))).collect()
    }
}

#[derive(Debug, Clone)]
pub struct Args<'a> {
    /// The name of the op, as in its row.
    pub op: &'a str,
    pub overload: &'a str,
    pub in_place: bool,
    pub autocast: bool,
    pub expected: Vec<Option<Expected>>,
    named: Vec<(&'a str, Arg<'a>)>,
}

/// Keeps strides, kernel sizes and counts far from overflow.
const MAX_COUNT: i64 = i32::MAX as i64;

impl<'a> Args<'a> {
    pub fn new(target: &Target<'a>, autocast: bool) -> Self {
        Self {
            op: target.name,
            overload: target.overload,
            in_place: target.in_place,
            autocast,
            expected: Vec::new(),
            named: Vec::new(),
        }
    }

    pub fn set(&mut self, name: &'a str, arg: Arg<'a>) {
        match self.named.iter_mut().find(|(held, _)| *held == name && !name.is_empty()) {
            Some(held) => held.1 = arg,
            None => self.named.push((name, arg)),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (&'a str, &Arg<'a>)> {
        self.named.iter().map(|(name, arg)| (*name, arg))
    }

    /// Changes each argument, or each element of a list.
    pub fn map(&self, change: &mut dyn FnMut(&str, &Arg<'a>) -> Result<Arg<'a>>) -> Result<Self> {
        let named = self.all().map(|(name, arg)| Ok((name, arg.map(&mut |item| change(name, item))?)));
        Ok(Self { named: named.collect::<Result<_>>()?, expected: self.expected.clone(), ..*self })
    }

    pub fn map_tensors(&self, change: &mut dyn FnMut(Value) -> Result<Value>) -> Result<Self> {
        self.map(&mut |_, arg| if let Arg::Tensor(x) = arg { change(*x).map(Arg::Tensor) } else { Ok(arg.clone()) })
    }

    pub fn involves_complex(&self) -> bool {
        self.gives_complex() || self.all().flat_map(|(_, arg)| arg.items()).any(|item| matches!(item, Arg::Complex(_)))
    }

    pub fn gives_complex(&self) -> bool {
        self.expected.iter().flatten().any(|expected| expected.dtype.is_complex())
    }

    pub fn at(&self, position: usize) -> &Arg<'a> {
        self.named.get(position).map_or(&Arg::None, |(_, arg)| arg)
    }

    pub fn first(&self) -> &Arg<'a> {
        self.at(0)
    }

    /// `names` lists what overloads and kindred ops call the argument, separated by bars.
    pub fn get(&self, names: &str) -> &Arg<'a> {
        self.all().find(|(held, _)| names.split('|').any(|name| name == *held)).map_or(&Arg::None, |(_, arg)| arg)
    }

    pub fn has(&self, name: &str) -> bool {
        !matches!(self.get(name), Arg::None)
    }

    /// `None` for an argument that is absent, and an error for one that `read` does not take.
    fn optional<T>(&self, name: &str, wanted: &str, read: impl FnOnce(&Arg<'a>) -> Option<T>) -> Result<Option<T>> {
        match self.get(name) {
            Arg::None => Ok(None),
            arg => read(arg).map(Some).ok_or_else(|| invalid(name, format!("must be {wanted}"))),
        }
    }

    /// An absent list is empty, and a lone element stands for a list of one.
    fn list<T>(&self, name: &str, wanted: &str, read: impl Fn(&Arg<'a>) -> Option<T>) -> Result<Vec<T>> {
        Ok(self.optional(name, wanted, |arg| arg.items().iter().map(read).collect())?.unwrap_or_default())
    }

    /// The first argument.
    pub fn input(&self) -> Result<Value> {
        self.tensor_at(0)
    }

    pub fn tensor_at(&self, position: usize) -> Result<Value> {
        real(self.at(position)).ok_or_else(|| invalid(&format!("argument {position}"), "must be a real tensor"))
    }

    pub fn optional_tensor(&self, name: &str) -> Result<Option<Value>> {
        self.optional(name, "a real tensor", real)
    }

    pub fn tensor(&self, name: &str) -> Result<Value> {
        required(name, self.optional_tensor(name)?)
    }

    pub fn tensors(&self, name: &str) -> Result<Vec<Value>> {
        self.list(name, "real tensors", real)
    }

    pub fn optional_size(&self, name: &str) -> Result<Option<Dim>> {
        self.optional(name, "an integer", |arg| arg.number()?.size())
    }

    pub fn size(&self, name: &str) -> Result<Dim> {
        required(name, self.optional_size(name)?)
    }

    pub fn size_or(&self, name: &str, default: impl Into<Dim>) -> Result<Dim> {
        Ok(self.optional_size(name)?.unwrap_or(default.into()))
    }

    pub fn sizes(&self, name: &str) -> Result<Vec<Dim>> {
        self.list(name, "integers", |arg| arg.number()?.size())
    }

    pub fn optional_int(&self, name: &str) -> Result<Option<i64>> {
        self.optional(name, "a fixed integer; fix the sizes that it depends on with --dim", int)
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        required(name, self.optional_int(name)?)
    }

    pub fn int_or(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    pub fn ints(&self, name: &str) -> Result<Vec<i64>> {
        self.list(name, "fixed integers; fix the sizes that they depend on with --dim", int)
    }

    /// `len` integers from `least` up. One stands for all, and none for `least`, which is the usual default.
    pub fn counts(&self, name: &str, len: usize, least: usize) -> Result<Vec<usize>> {
        let given = self.ints(name)?;
        let given =
            if given.len() <= 1 { vec![given.first().map_or(least as i64, |&count| count); len] } else { given };
        if given.len() != len || given.iter().any(|count| !(least as i64..=MAX_COUNT).contains(count)) {
            return Err(invalid(name, format!("must be {len} numbers from {least} up, not {given:?}")));
        }
        Ok(given.into_iter().map(|count| count as usize).collect())
    }

    /// A positive integer, by default 1.
    pub fn count(&self, name: &str) -> Result<usize> {
        Ok(self.counts(name, 1, 1)?[0])
    }

    pub fn optional_float(&self, name: &str) -> Result<Option<f64>> {
        self.optional(name, "a fixed number", |arg| arg.number()?.literal())
    }

    pub fn float_or(&self, name: &str, default: f64) -> Result<f64> {
        Ok(self.optional_float(name)?.unwrap_or(default))
    }

    pub fn floats(&self, name: &str) -> Result<Vec<f64>> {
        self.list(name, "fixed numbers", |arg| arg.number()?.literal())
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int_or(name, default.into())? != 0)
    }

    pub fn text_or(&self, name: &str, default: &'a str) -> Result<&'a str> {
        Ok(self
            .optional(name, "a string", |arg| if let Arg::Text(text) = arg { Some(*text) } else { None })?
            .unwrap_or(default))
    }

    /// What the table has for a string argument. The first row is the default.
    pub fn choice<T: Copy>(&self, name: &str, table: &[(&'static str, T)]) -> Result<T> {
        let text = self.text_or(name, table[0].0)?;
        table
            .iter()
            .find(|row| row.0 == text)
            .map(|row| row.1)
            .ok_or_else(|| invalid(name, format!("`{text}` is not supported")))
    }

    /// What the table has at an integer argument, which is 0 by default.
    pub fn numbered<T: Copy>(&self, name: &str, table: &[T]) -> Result<T> {
        let number = self.int_or(name, 0)?;
        usize::try_from(number)
            .ok()
            .and_then(|at| table.get(at).copied())
            .ok_or_else(|| invalid(name, format!("{number} is not supported")))
    }

    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        let dtype =
            self.optional(name, "a dtype", |arg| if let Arg::DType(dtype) = arg { Some(*dtype) } else { None })?;
        dtype.map(ScalarType::part).transpose()
    }

    /// An axis of a tensor of this rank.
    pub fn axis(&self, name: &str, default: i64, rank: usize) -> Result<usize> {
        axis_of(self.int_or(name, default)?, rank)
    }

    /// Distinct axes of a tensor of this rank. None stands for all.
    pub fn axes(&self, name: &str, rank: usize) -> Result<Vec<usize>> {
        let axes = self.ints(name)?.into_iter().map(|axis| axis_of(axis, rank)).collect::<Result<Vec<_>>>()?;
        if (1..axes.len()).any(|at| axes[..at].contains(&axes[at])) {
            return Err(invalid(name, "names an axis twice"));
        }
        Ok(if axes.is_empty() { (0..rank).collect() } else { axes })
    }

    /// The first argument, and one of its axes.
    pub fn input_axis(&self, b: &Builder, name: &str, default: i64) -> Result<(Value, usize)> {
        let x = self.input()?;
        Ok((x, self.axis(name, default, b.rank(x))?))
    }

    /// The dtype of the first result, for ops that take it from an argument or from PyTorch's default dtype.
    pub fn result_dtype(&self) -> Result<DType> {
        required("result", self.expected.first().and_then(Option::as_ref))?.dtype.part()
    }

    /// PyTorch's own expression for an extent of a result.
    pub fn result_extent(&self, result: usize, axis: usize) -> Option<Dim> {
        self.expected.get(result)?.as_ref()?.shape.get(axis)?.clone()
    }

    /// The number of spatial axes that the op's name gives, as in `max_pool2d_with_indices`.
    pub fn spatial_rank(&self) -> usize {
        if self.op.contains("3d") { 3 } else { 1 + usize::from(self.op.contains("2d")) }
    }
}

pub fn invalid(name: &str, problem: impl Into<String>) -> Error {
    Error::operands(name.split('|').next().unwrap_or(name), problem)
}

fn required<T>(name: &str, found: Option<T>) -> Result<T> {
    found.ok_or_else(|| invalid(name, "is missing"))
}

fn real(arg: &Arg) -> Option<Value> {
    if let Arg::Tensor(x) = arg { Some(*x) } else { None }
}

fn int(arg: &Arg) -> Option<i64> {
    arg.number()?.size()?.as_const()
}
