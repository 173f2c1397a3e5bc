//! The archive's symbols: what each stands for, and the check of each result against the type that PyTorch gave it.

use std::collections::HashMap;

use latite_ir::{Builder, Dim, Symbol, Type, Value};

use super::expression::{Name, evaluate};
use super::schema::{Program, Range, SymInt, TensorMeta};
use crate::aten::{Expected, ScalarType};
use crate::dims::{self, DimSetting, DynamicSize, FromData};
use crate::{Error, Result};

const STRIDED_LAYOUT: u32 = 7;

#[derive(Clone)]
pub struct Sizes<'a> {
    ranges: &'a HashMap<String, Range>,
    symbols: HashMap<String, Dim>,
    evaluated: HashMap<&'a str, Dim>,
}

impl<'a> Sizes<'a> {
    /// Makes a symbol for each dynamic size of the inputs, named after the first place where it appears.
    pub fn new(
        program: &'a Program,
        inputs: &[(&str, &'a TensorMeta)],
        settings: &[DimSetting],
    ) -> Result<(Self, FromData)> {
        let mut sizes = Self { ranges: &program.range_constraints, symbols: HashMap::new(), evaluated: HashMap::new() };
        let (mut names, mut dynamic, mut fixed) = (Vec::<String>::new(), Vec::<DynamicSize>::new(), Vec::new());
        for (input, axis, size) in inputs
            .iter()
            .flat_map(|(input, meta)| meta.sizes.iter().enumerate().map(move |(axis, size)| (input, axis, size)))
        {
            let place = format!("{input}.{axis}");
            if let SymInt::Int(extent) = size {
                fixed.push((place, *extent));
            } else if let Some((name, scale, offset)) = linear(size).filter(|linear| linear.1 > 0) {
                let index = names.iter().position(|known| *known == name).unwrap_or(names.len());
                if index == names.len() {
                    let hint = size.hint().map_or(1, |hint| hint.saturating_sub(offset) / scale);
                    // A size that is a multiple of the symbol cannot lend it its name as it stands.
                    let label = if (scale, offset) == (1, 0) { place.clone() } else { format!("{place}.unit") };
                    dynamic.push(DynamicSize { symbol: sizes.input_symbol(&name, label, hint), places: Vec::new() });
                    names.push(name);
                }
                dynamic[index].places.push((place, scale, offset));
            }
        }
        let (resolved, from_data) = dims::resolve(settings, &dynamic, &fixed)?;
        sizes.symbols = names.into_iter().zip(resolved).collect();
        // A part cut from a model may take an extent such as `(n - 1) // 2` without any input of extent `n`.
        for (input, meta) in inputs {
            for (axis, size) in meta.sizes.iter().enumerate() {
                if let (SymInt::Expression { expr_str, .. }, None) = (size, sizes.dim(size))
                    && sizes.lacks_only_symbols(expr_str)
                {
                    let symbol = Symbol::new(format!("{input}.{axis}"), 0, None, size.hint().unwrap_or(1));
                    sizes.evaluated.insert(expr_str, symbol.into());
                }
            }
        }
        Ok((sizes, from_data))
    }

    /// Whether an expression could be evaluated, but for symbols that no input gives.
    fn lacks_only_symbols(&self, expression: &str) -> bool {
        let mut lacks = false;
        let value = evaluate(&mut Builder::new(), expression, &mut |name: Name| {
            let Name::Symbol(name) = name else { return None };
            lacks |= !self.symbols.contains_key(name);
            Some(self.symbols.get(name).cloned().unwrap_or_else(|| Symbol::new(name, 1, None, 2).into()))
        });
        lacks && value.and_then(|value| value.size()).is_some()
    }

    fn input_symbol(&self, name: &str, label: String, hint: i64) -> Symbol {
        let (min, max) = self.bounds(name);
        // Export assumes that a dynamic size is at least 2, only so as not to specialise on it. Its programs run on 1.
        let min = if min <= 2 { hint.clamp(0, 1) } else { min };
        Symbol::new(label, min, max, hint)
    }

    fn bounds(&self, symbol: &str) -> (i64, Option<i64>) {
        let range = self.ranges.get(symbol).copied().unwrap_or_default();
        let min = range.min_val.map_or(i64::MIN, |min| min as i64).clamp(-Symbol::UNBOUNDED, Symbol::UNBOUNDED);
        (min, range.max_val.map(|max| max as i64).filter(|&max| max < Symbol::UNBOUNDED))
    }

    /// Reads a tensor's only element as a size, within the bounds that the archive gives `declared`.
    pub fn item(&mut self, b: &mut Builder, x: Value, declared: Option<&'a SymInt>) -> Result<Dim> {
        let symbol = declared.and_then(linear).filter(|&(_, scale, offset)| (scale, offset) == (1, 0));
        let (min, max) = self.bounds(symbol.as_ref().map_or("", |(name, ..)| name));
        let size = b.item_within(x, min, max, declared.and_then(SymInt::hint).unwrap_or(1))?;
        declared.into_iter().for_each(|declared| self.learn(declared, &size));
        Ok(size)
    }

    /// If `declared` is a symbol that has no meaning yet, gives it that of `size`.
    pub fn learn(&mut self, declared: &SymInt, size: &Dim) {
        let is_new =
            matches!(declared, SymInt::Expression { expr_str, .. } if !self.evaluated.contains_key(expr_str.as_str()));
        if let Some((name, scale, offset)) = is_new.then(|| linear(declared)).flatten() {
            self.symbols.entry(name).or_insert_with(|| (size - offset).floor_div(&scale.into()));
        }
    }

    /// `None` while a symbol in it has no meaning.
    pub fn dim(&mut self, size: &'a SymInt) -> Option<Dim> {
        let text = match size {
            SymInt::Int(value) => return Some((*value).into()),
            SymInt::Expression { expr_str, .. } => expr_str.as_str(),
        };
        if !self.evaluated.contains_key(text) {
            let mut look_up =
                |name: Name| if let Name::Symbol(name) = name { self.symbols.get(name).cloned() } else { None };
            let mut scratch = Builder::new();
            let dim = evaluate(&mut scratch, text, &mut look_up)?.size()?;
            // Only a run can round this float, and the node that does so gives the size.
            scratch.nodes.iter().all(|node| node.op.defined_symbol().is_none()).then_some(())?;
            self.evaluated.insert(text, dim);
        }
        self.evaluated.get(text).cloned()
    }

    pub fn expected(&mut self, meta: &'a TensorMeta) -> Result<Expected> {
        if meta.layout != STRIDED_LAYOUT {
            return Err(Error::unsupported(
                "sparse and MKL-DNN tensors are not supported; convert them with `to_dense()`",
            ));
        }
        if meta.sizes.len() > latite_ir::MAX_RANK {
            return Err(Error::over_limit("the rank of a tensor", latite_ir::MAX_RANK));
        }
        Ok(Expected { dtype: ScalarType(meta.dtype), shape: meta.sizes.iter().map(|size| self.dim(size)).collect() })
    }

    /// Fails unless `ty` can be the declared type, and learns the sizes that depend on data from it.
    pub fn check(&mut self, ty: &Type, meta: &'a TensorMeta) -> Result<()> {
        meta.sizes.iter().zip(&ty.shape).for_each(|(declared, extent)| self.learn(declared, extent));
        let expected = self.expected(meta)?;
        let shape = expected.real_shape();
        let agrees = |(axis, (extent, declared)): (usize, (&Dim, &Option<Dim>))| {
            let Some(gap) = declared.as_ref().map(|declared| extent - declared) else { return true };
            // Two expressions for one size may differ in form, and then the example inputs decide.
            let has_example = || {
                meta.sizes.get(axis).is_some_and(|size| size.hint().is_some())
                    && gap.symbols().iter().all(|symbol| symbol.hint() > 1)
            };
            gap.is(0) || (gap.may_be_zero() && (gap.hint() == 0 || !has_example()))
        };
        if ty.dtype == expected.dtype.part()?
            && ty.rank() == shape.len()
            && ty.shape.iter().zip(&shape).enumerate().all(agrees)
        {
            return Ok(());
        }
        let extents: Vec<String> =
            shape.iter().map(|extent| extent.as_ref().map_or("?".into(), Dim::to_string)).collect();
        let declared = format!("{}[{}]", expected.dtype.part()?, extents.join(", "));
        Err(Error::malformed(format!("latite makes the result {ty}, but the archive says that it is {declared}")))
    }
}

/// `(symbol, a, b)` if the size is `a * symbol + b`.
fn linear(size: &SymInt) -> Option<(String, i64, i64)> {
    let SymInt::Expression { expr_str, .. } = size else { return None };
    let mut any_symbol = |name: Name| match name {
        Name::Symbol(name) => Some(Symbol::new(name, 0, None, 1).into()),
        Name::Argument { .. } => None,
    };
    let dim = evaluate(&mut Builder::new(), expr_str, &mut any_symbol)?.size()?;
    dim.as_linear().map(|(symbol, scale, offset)| (symbol.name().to_owned(), scale, offset))
}
