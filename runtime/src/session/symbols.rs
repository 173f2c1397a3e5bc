//! The sizes of one run: found from the inputs, and checked against bounds and guards.

use std::cell::Cell;

use latite_ir::{DType, Dim, Guard, Input, InputValue, Symbol};
use latite_schema::Method;

use crate::tensor::dense_bytes;
use crate::{Argument, Error, Result};

/// Symbols' values, in the order in which they were found.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Symbols(pub(super) Vec<(Symbol, i64)>);

impl Symbols {
    /// Keeps its own allocation.
    pub fn copy_from(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }

    pub fn get(&self, name: &str) -> Option<i64> {
        self.0.iter().find(|(symbol, _)| symbol.name() == name).map(|&(_, value)| value)
    }

    /// `None` if it has a symbol with no value yet.
    pub(super) fn evaluate(&self, dim: &Dim) -> Result<Option<i64>> {
        let unknown = Cell::new(false);
        let value = dim.eval(&|symbol| {
            let value = self.get(symbol.name());
            unknown.set(value.is_none());
            value
        });
        if value.is_none() && !unknown.get() {
            return Err(Error::TooLarge(format!("at these sizes, {dim} overflows; use smaller inputs")));
        }
        Ok(value)
    }

    pub fn require(&self, dim: &Dim) -> Result<i64> {
        self.evaluate(dim)?.ok_or_else(|| Error::malformed(format!("nothing gives a value to the size {dim}")))
    }

    /// Whether each condition is at least 0.
    pub fn satisfy(&self, conditions: &[Dim]) -> Result<bool> {
        conditions.iter().try_fold(true, |holds, condition| Ok(holds && self.require(condition)? >= 0))
    }

    /// The values of the symbols in `dims`, for a message: ` (where n = 3)`.
    fn explain<'a>(&self, dims: impl IntoIterator<Item = &'a Dim>) -> String {
        let mut symbols = Default::default();
        dims.into_iter().for_each(|dim| dim.collect_symbols(&mut symbols));
        let known: Vec<_> =
            symbols.iter().filter_map(|symbol| Some(format!("{symbol} = {}", self.get(symbol.name())?))).collect();
        if known.is_empty() { String::new() } else { format!(" (where {})", known.join(", ")) }
    }

    /// Checks the guards whose symbols have values.
    pub(super) fn check_guards(&self, guards: &[Guard]) -> Result<()> {
        for guard in guards {
            if self.evaluate(&guard.must_be_zero)?.is_some_and(|value| value != 0) {
                let sizes = self.explain([&guard.must_be_zero]);
                return Err(Error::Input(format!(
                    "the inputs break a condition of the model: {}{sizes}",
                    guard.message
                )));
            }
        }
        Ok(())
    }

    /// Gives symbols that are read back later a value until then, for the sizes of what does not run yet.
    pub(super) fn expect_later<'a>(&mut self, symbols: impl Iterator<Item = &'a Symbol>) {
        for symbol in symbols {
            if self.get(symbol.name()).is_none() {
                let (least, most) = Dim::from(symbol).range();
                self.0.push((symbol.clone(), 0.clamp(least, most)));
            }
        }
    }

    /// Those whose values differ from what they were `earlier` in the same partition's run.
    pub fn changed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a Symbol> {
        self.0.iter().zip(&earlier.0).filter(|(now, then)| now.1 != then.1).map(|((symbol, _), _)| symbol)
    }

    /// Sets a symbol that is [expected](Self::expect_later). `origin` says where the value came from.
    pub(super) fn rebind(&mut self, symbol: &Symbol, value: i128, origin: impl Fn() -> String) -> Result<()> {
        let value = within_bounds(symbol, value, origin)?;
        self.0.iter_mut().filter(|(known, _)| known.name() == symbol.name()).for_each(|(_, held)| *held = value);
        Ok(())
    }

    fn bind(&mut self, symbol: &Symbol, value: i128, origin: impl Fn() -> String) -> Result<()> {
        match self.get(symbol.name()) {
            Some(known) if i128::from(known) == value => Ok(()),
            Some(known) => Err(refusal(symbol, value, origin(), format!("but another input makes it {known}"))),
            None => within_bounds(symbol, value, origin).map(|value| self.0.push((symbol.clone(), value))),
        }
    }
}

fn within_bounds(symbol: &Symbol, value: i128, origin: impl Fn() -> String) -> Result<i64> {
    let (min, max) = (symbol.min_value(), symbol.max_value().unwrap_or(Symbol::UNBOUNDED));
    match value {
        _ if value < min.into() => Err(refusal(symbol, value, origin(), format!("below its lower bound of {min}"))),
        _ if value > max.into() => Err(refusal(symbol, value, origin(), format!("above its upper bound of {max}"))),
        _ => Ok(value as i64),
    }
}

fn refusal(symbol: &Symbol, value: i128, origin: String, fault: String) -> Error {
    Error::Input(format!("{origin} makes size `{}` {value}, {fault}", symbol.name()))
}

/// One method's view of its inputs. It remembers the last, so that the same sizes cost nothing.
#[derive(Default)]
pub(super) struct Sizes {
    pub symbols: Symbols,
    pub specialization: usize,
    /// How many of `symbols` came from the inputs; `None` until inputs have been accepted.
    from_inputs: Option<usize>,
    shapes: Vec<Vec<usize>>,
    /// One for each of the method's `input_values`.
    elements: Vec<i128>,
}

impl Sizes {
    /// Checks the arguments, finds the sizes, and picks the specialization.
    pub fn update(&mut self, method: &Method, arguments: &[Argument]) -> Result<()> {
        if arguments.len() != method.inputs.len() {
            let names: Vec<_> = method.inputs.iter().map(|input| input.name.as_str()).collect();
            let (name, given) = (&method.name, arguments.len());
            return Err(Error::Input(format!(
                "`{name}` takes {} inputs ({}), and was given {given}",
                names.len(),
                names.join(", ")
            )));
        }
        let mut unchanged = self.from_inputs.take();
        self.shapes.resize(arguments.len(), Vec::new());
        self.elements.resize(method.input_values.len(), 0);
        for ((input, &argument), shape) in method.inputs.iter().zip(arguments).zip(&mut self.shapes) {
            check_argument(input, argument)?;
            if shape != argument.shape() {
                argument.shape().clone_into(shape);
                unchanged = None;
            }
        }
        for (value, remembered) in method.input_values.iter().zip(&mut self.elements) {
            let element = read_element(&method.inputs[value.input], value, arguments[value.input])?;
            unchanged = unchanged.filter(|_| element == *remembered);
            *remembered = element;
        }
        self.symbols.0.truncate(unchanged.unwrap_or(0));
        if unchanged.is_none() {
            self.solve(method)?;
        }
        self.from_inputs = Some(self.symbols.0.len());
        Ok(())
    }

    fn solve(&mut self, method: &Method) -> Result<()> {
        let symbols = &mut self.symbols;
        for (Input { name, ty }, shape) in method.inputs.iter().zip(&self.shapes) {
            for (axis, (dim, &extent)) in ty.shape.iter().zip(shape).enumerate() {
                let Some((symbol, factor, offset)) = dim.as_linear() else { continue };
                let (scaled, factor) = (extent as i128 - i128::from(offset), i128::from(factor));
                if scaled % factor == 0 {
                    symbols.bind(symbol, scaled / factor, || {
                        format!("axis {axis} of input `{name}`, of shape {shape:?},")
                    })?;
                }
            }
        }
        for (value, &element) in method.input_values.iter().zip(&self.elements) {
            let origin = || format!("element {} of input `{}`", value.element, method.inputs[value.input].name);
            symbols.bind(&value.symbol, element, origin)?;
        }
        for (Input { name, ty }, shape) in method.inputs.iter().zip(&self.shapes) {
            for (dim, &extent) in ty.shape.iter().zip(shape) {
                if symbols.evaluate(dim)? != Some(extent as i64) {
                    let sizes = symbols.explain(&ty.shape);
                    return Err(Error::Input(format!("input `{name}` must be {ty}{sizes}, and has shape {shape:?}")));
                }
            }
        }
        symbols.check_guards(&method.guards)?;
        for (index, specialization) in method.plans.iter().enumerate() {
            self.specialization = index;
            if symbols.satisfy(&specialization.when)? {
                break;
            }
        }
        Ok(())
    }
}

fn check_argument(Input { name, ty }: &Input, argument: Argument) -> Result<()> {
    let (dtype, shape) = (argument.dtype(), argument.shape());
    if dtype != ty.dtype || shape.len() != ty.rank() {
        return Err(Error::Input(format!("input `{name}` must be {ty}, and is {dtype}{shape:?}")));
    }
    let too_large = || Error::TooLarge(format!("input `{name}`, of shape {shape:?}, has 2^31 elements or more"));
    match (argument, dense_bytes(dtype, shape).ok_or_else(too_large)?) {
        (Argument::Host(view), bytes) if view.bytes.len() != bytes => Err(Error::Input(format!(
            "input `{name}` has {} bytes, and {dtype}{shape:?} takes {bytes}",
            view.bytes.len()
        ))),
        _ => Ok(()),
    }
}

fn read_element(Input { name, ty }: &Input, value: &InputValue, argument: Argument) -> Result<i128> {
    let downloaded;
    let bytes: &[u8] = match argument {
        Argument::Host(view) => view.bytes,
        Argument::Device(tensor) => {
            downloaded = tensor.to_tensor()?;
            downloaded.bytes()
        }
    };
    let Some(bytes) = bytes.chunks_exact(ty.dtype.size()).nth(value.element) else {
        return Err(Error::Input(format!("input `{name}` must be {ty}, with an element {}", value.element)));
    };
    Ok(integer(ty.dtype, bytes))
}

/// The value of one integer or bool.
pub(super) fn integer(dtype: DType, bytes: &[u8]) -> i128 {
    let negative = dtype.is_signed_int() && bytes[bytes.len() - 1] >= 0x80;
    let element = bytes.iter().rfold(-i128::from(negative), |high, &byte| high << 8 | i128::from(byte));
    if dtype == DType::Bool { element.min(1) } else { element }
}
