//! Shape arithmetic: small integer tensors whose elements are expressions over sizes.
//!
//! Elements are found one at a time and on demand, so a vector that mixes sizes and data still gives up its sizes.
//! An element of an integer input stands as a symbol, which joins the graph only when [`Builder::item`] asks for it.

mod number;
mod real;
mod trace;

use std::cell::RefCell;
use std::collections::HashMap;

use self::number::Number;
use self::real::Real;
use super::Builder;
use crate::{Binary, DType, Dim, Error, InputValue, Op, Result, Symbol, Value};

/// The most elements of a tensor that is read as sizes.
const MAX_SIZES: usize = 1024;
/// How many elements one question may visit.
const MAX_STEPS: usize = 1 << 18;

/// The hint for a size that is read from data.
const TYPICAL_ITEM: i64 = 16;

/// An element of a value, by its coordinates.
type Place = (Value, Vec<Dim>);

#[derive(Debug, Default)]
pub(super) struct Known {
    /// `None` where an element depends on data.
    elements: RefCell<HashMap<Place, Option<Number>>>,
    /// Input elements that were looked at, and that the graph does not yet read on the host.
    undeclared: RefCell<HashMap<Symbol, InputValue>>,
    /// The elements that each of those went into.
    dependents: RefCell<HashMap<Symbol, Vec<Place>>>,
    /// The symbols of the graph's first `input_values`, by input and element.
    declared: RefCell<HashMap<(usize, usize), Symbol>>,
    /// For the graph's first nodes, whether each is the same in every run.
    constant: RefCell<Vec<bool>>,
}

impl Builder {
    /// Whether a value depends on no input, state or size.
    pub fn is_constant(&self, value: Value) -> bool {
        let mut constant = self.known.constant.borrow_mut();
        for node in &self.nodes[constant.len()..] {
            let is_source = matches!(node.op, Op::Input(_) | Op::State(_) | Op::Foreign(_));
            let follows = !is_source && node.inputs.iter().all(|input| constant[input.index()]);
            constant.push(follows && node.op.symbols().is_empty());
        }
        constant[value.index()]
    }

    /// The numerator and denominator of a float of rank 0, if it is a quotient of sizes.
    pub fn known_quotient(&self, value: Value) -> Option<(Dim, Dim)> {
        let number = (self.rank(value) == 0).then(|| self.number_at((value, Vec::new())))??;
        let Real::Quotient(quotient) = number.as_real(self.dtype(value))? else { return None };
        (self.is_declared(&quotient.above) && self.is_declared(&quotient.below))
            .then_some((quotient.above, quotient.below))
    }

    fn is_declared(&self, size: &Dim) -> bool {
        size.symbols().iter().all(|symbol| !self.known.undeclared.borrow().contains_key(symbol))
    }

    /// The elements of a small integer or bool tensor in row-major order, if all of them follow from sizes.
    pub fn known_sizes(&self, value: Value) -> Option<Vec<Dim>> {
        let sizes = self.places(value)?.into_iter().map(|place| self.size_at(place)).collect::<Option<Vec<_>>>()?;
        sizes.iter().all(|size| self.is_declared(size)).then_some(sizes)
    }

    /// The only element of an integer or bool tensor, as a size: a known one, else one that the host reads from the
    /// inputs before a run, else the result of an [`Op::Item`].
    pub fn item(&mut self, value: Value) -> Result<Dim> {
        self.item_within(value, -Symbol::UNBOUNDED, None, TYPICAL_ITEM)
    }

    /// As [`Builder::item`], where a new symbol that stands for the whole element takes these bounds.
    pub fn item_within(&mut self, value: Value, min: i64, max: Option<i64>, hint: i64) -> Result<Dim> {
        let dtype = self.dtype(value);
        if dtype.is_float() {
            return Err(Error::operands("item", format!("{} is not an integer or a bool", self.ty(value))));
        }
        let value = self.reshape(value, &[])?;
        let (least, most) = symbol_range(dtype);
        let (min, max) = (min.max(least), max.unwrap_or(most).min(most));
        let Some(size) = self.size_at((value, Vec::new())) else {
            let symbol = self.fresh_symbol(min, Some(max), hint);
            self.add(Op::Item(symbol.clone()), &[value])?;
            self.known.elements.get_mut().insert((value, Vec::new()), Some(Number::Int((&symbol).into())));
            self.bodies.items.push((value, symbol.clone()));
            return Ok(symbol.into());
        };
        if self.depth() == 0 || size.as_symbol().is_none() || self.is_declared(&size) {
            return Ok(self.declare(size, min, max, hint));
        }
        // A side that is not taken asks nothing of an input.
        let size = self.declare(size, least, most, hint);
        let within = size.maximum(&min.into()).minimum(&max.into());
        self.guard(&size - &within, format!("{size} must be from {min} to {max}")).map(|()| within)
    }

    /// As [`Builder::item`], where an element too large for a size stands for the largest, as a slice's bound does.
    pub fn item_saturating(&mut self, value: Value) -> Result<Dim> {
        let (scalar, reach) = (self.reshape(value, &[])?, Symbol::UNBOUNDED);
        let value = self.cast(scalar, DType::I64)?;
        match self.size_at((value, Vec::new())) {
            Some(size) if size.as_const().is_some() => Ok(size),
            Some(size) => {
                let size = self.declare(size, i64::MIN, i64::MAX, TYPICAL_ITEM);
                let is_wide = size.as_symbol().is_some_and(|symbol| symbol.min_value() < -reach);
                Ok(if is_wide { size.minimum(&reach.into()).maximum(&(-reach).into()) } else { size })
            }
            None => {
                let capped = self.binary_scalar(Binary::Min, value, reach)?;
                self.binary_scalar(Binary::Max, capped, -reach).and_then(|clamped| self.item(clamped))
            }
        }
    }

    /// Forgets all that was worked out, but for the items that still hold.
    pub(super) fn forget_elements(&mut self) {
        let known = |(value, symbol): &(Value, Symbol)| ((*value, Vec::new()), Some(Number::Int(symbol.into())));
        *self.known.elements.get_mut() = self.bodies.items.iter().map(known).collect();
    }

    /// Has the host read the input elements in `size`. One that is the whole size takes these bounds.
    fn declare(&mut self, size: Dim, min: i64, max: i64, hint: i64) -> Dim {
        let undeclared = self.known.undeclared.get_mut();
        let Some(read) = size.as_symbol().and_then(|symbol| undeclared.remove(symbol)) else {
            self.graph.input_values.extend(size.symbols().iter().filter_map(|symbol| undeclared.remove(symbol)));
            return size;
        };
        // A name stands for one symbol, so what was worked out under other bounds must go.
        for place in self.known.dependents.get_mut().remove(&read.symbol).unwrap_or_default() {
            self.known.elements.get_mut().remove(&place);
        }
        let symbol = Symbol::new(read.symbol.name(), min, Some(max), hint);
        self.graph.input_values.push(InputValue { symbol: symbol.clone(), ..read });
        symbol.into()
    }

    /// [`Builder::item`] for each element of a small tensor of fixed shape.
    pub fn items(&mut self, value: Value) -> Result<Vec<Dim>> {
        self.items_from(value, -Symbol::UNBOUNDED)
    }

    /// As [`Builder::items`], where new symbols are at least `min`.
    pub fn items_from(&mut self, value: Value, min: i64) -> Result<Vec<Dim>> {
        if let Some(sizes) = self.known_sizes(value) {
            return Ok(sizes);
        }
        let unfit = || Error::operands("item", format!("{} is not a short list of fixed length", self.ty(value)));
        let count = self.places(value).ok_or_else(unfit)?.len();
        let flat = self.reshape(value, &[count.into()])?;
        (0..count)
            .map(|at| {
                self.narrow(flat, 0, at, 1).and_then(|element| self.item_within(element, min, None, TYPICAL_ITEM))
            })
            .collect()
    }

    fn places(&self, value: Value) -> Option<Vec<Place>> {
        let count = self.ty(value).elements().as_usize().filter(|&count| count <= MAX_SIZES)?;
        let place = |flat: usize| (value, trace::coordinates(&flat.into(), self.shape(value)));
        (!self.dtype(value).is_float()).then(|| (0..count).map(place).collect())
    }

    fn size_at(&self, place: Place) -> Option<Dim> {
        self.number_at(place)?.as_int().cloned()
    }

    /// Works from an explicit stack, as a chain of arithmetic may be as long as the graph.
    fn number_at(&self, place: Place) -> Option<Number> {
        let mut pending = vec![place.clone()];
        for _ in 0..MAX_STEPS {
            let Some(top) = pending.last() else { break };
            if self.known.elements.borrow().contains_key(top) {
                pending.pop();
                continue;
            }
            let number = match self.trace(top) {
                Ok(number) => number.is_small().then_some(number),
                Err(trace::Stop::Unknown) => None,
                Err(trace::Stop::Needs(operand)) => {
                    pending.push(operand);
                    continue;
                }
            };
            for symbol in number.iter().flat_map(Number::symbols) {
                if self.known.undeclared.borrow().contains_key(&symbol) {
                    self.known.dependents.borrow_mut().entry(symbol).or_default().push(top.clone());
                }
            }
            self.known.elements.borrow_mut().insert(pending.pop()?, number);
        }
        self.known.elements.borrow().get(&place)?.clone()
    }

    fn input_symbol(&self, input: usize, element: usize) -> Symbol {
        let mut declared = self.known.declared.borrow_mut();
        let recent = &self.input_values[declared.len()..];
        declared.extend(recent.iter().map(|read| ((read.input, read.element), read.symbol.clone())));
        if let Some(symbol) = declared.get(&(input, element)) {
            return symbol.clone();
        }
        let (min, max) = symbol_range(self.inputs[input].ty.dtype);
        let symbol = Symbol::new(format!("{}[{element}]", self.inputs[input].name), min, Some(max), TYPICAL_ITEM);
        let read = InputValue { symbol: symbol.clone(), input, element };
        self.known.undeclared.borrow_mut().insert(symbol.clone(), read);
        symbol
    }
}

/// The values of `dtype` that a symbol can hold.
fn symbol_range(dtype: DType) -> (i64, i64) {
    let (least, most) = dtype.int_range().unwrap_or_default();
    let reach = i128::from(Symbol::UNBOUNDED);
    (least.max(-reach) as i64, most.min(reach) as i64)
}
