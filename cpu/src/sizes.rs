//! The values that symbols have in one run.

use std::collections::HashMap;

use latite_ir::{Dim, Graph, Symbol, Tensor, Type};

use crate::{Error, Result};

/// Symbols' values, by name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sizes(HashMap<String, i64>);

impl Sizes {
    pub fn get(&self, name: &str) -> Option<i64> {
        self.0.get(name).copied()
    }

    /// Sets a value with no check of its bounds.
    pub fn insert(&mut self, name: impl Into<String>, value: i64) {
        self.0.insert(name.into(), value);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(name, &value)| (name.as_str(), value))
    }

    /// Sets a symbol's value, which must lie within its bounds.
    pub fn bind(&mut self, symbol: &Symbol, value: i128) -> Result<()> {
        let (min, max) = (symbol.min_value(), symbol.max_value().unwrap_or(Symbol::UNBOUNDED));
        if !(min.into()..=max.into()).contains(&value) {
            return Err(Error::SizeOutOfBounds { symbol: symbol.name().into(), value, min, max });
        }
        self.insert(symbol.name(), value as i64);
        Ok(())
    }

    pub fn eval(&self, dim: &Dim) -> Result<i64> {
        dim.eval(&|symbol| self.get(symbol.name())).ok_or_else(|| Error::UnknownSize(dim.to_string()))
    }

    pub(crate) fn knows(&self, dim: &Dim) -> bool {
        dim.symbols().iter().all(|symbol| self.0.contains_key(symbol.name()))
    }

    /// Whether `tensor` has the type `ty`, as far as the extents are known.
    pub(crate) fn admits(&self, ty: &Type, tensor: &Tensor) -> bool {
        let agrees = |(dim, &extent): (&Dim, &usize)| !self.knows(dim) || self.eval(dim) == Ok(extent as i64);
        tensor.dtype() == ty.dtype
            && tensor.shape().len() == ty.rank()
            && ty.shape.iter().zip(tensor.shape()).all(agrees)
    }

    /// Gives values to the symbols that `inputs` define and that have none yet, and checks the inputs' types.
    pub fn bind_inputs(&mut self, graph: &Graph, inputs: &[Tensor]) -> Result<()> {
        if inputs.len() != graph.inputs.len() {
            return Err(Error::InputCount { expected: graph.inputs.len(), given: inputs.len() });
        }
        let mismatch = |index: usize| Error::Input {
            name: graph.inputs[index].name.clone(),
            expected: graph.inputs[index].ty.to_string(),
            given: inputs[index].ty().to_string(),
        };
        for (index, (input, tensor)) in graph.inputs.iter().zip(inputs).enumerate() {
            if !self.admits(&input.ty, tensor) {
                return Err(mismatch(index));
            }
            for (dim, &extent) in input.ty.shape.iter().zip(tensor.shape()) {
                if let Some((symbol, factor, offset)) = dim.as_linear().filter(|_| !self.knows(dim)) {
                    self.bind(symbol, (extent as i128 - i128::from(offset)) / i128::from(factor))?;
                }
            }
        }
        for value in &graph.input_values {
            let element = inputs[value.input].values().nth(value.element).ok_or_else(|| mismatch(value.input))?;
            self.bind(&value.symbol, element.to_i128())?;
        }
        match graph.inputs.iter().zip(inputs).position(|(input, tensor)| !self.admits(&input.ty, tensor)) {
            Some(index) => Err(mismatch(index)),
            None => Ok(()),
        }
    }
}
