//! Views, and the reconciling of sizes. A view that would change nothing adds no node.

use super::Builder;
use crate::{Atom, Dim, Error, Op, Result, Term, Value};

impl Builder {
    pub fn extent(&self, x: Value, axis: usize) -> Result<Dim> {
        let missing = || Error::operands("axis", format!("{} has no axis {axis}", self.ty(x)));
        self.shape(x).get(axis).cloned().ok_or_else(missing)
    }

    pub fn reshape(&mut self, x: Value, shape: &[Dim]) -> Result<Value> {
        if self.shape(x) == shape {
            return Ok(x);
        }
        let gap = self.ty(x).elements() - shape.iter().product::<Dim>();
        if !gap.is(0) {
            self.guard(gap, format!("{} must have as many elements as {shape:?}", self.ty(x)))?;
        }
        self.add(Op::Reshape(shape.to_vec()), &[x])
    }

    /// Inserts an axis of extent 1.
    pub fn unsqueeze(&mut self, x: Value, axis: usize) -> Result<Value> {
        let mut shape = self.shape(x).to_vec();
        if axis > shape.len() {
            return Err(Error::operands("unsqueeze", format!("{} has no place {axis}", self.ty(x))));
        }
        shape.insert(axis, 1.into());
        self.reshape(x, &shape)
    }

    /// Removes axes of extent 1.
    pub fn squeeze(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let kept = self.shape(x).iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
        let shape: Vec<Dim> = kept.map(|(_, extent)| extent.clone()).collect();
        self.reshape(x, &shape)
    }

    pub fn permute(&mut self, x: Value, order: &[usize]) -> Result<Value> {
        if order.iter().copied().eq(0..self.rank(x)) { Ok(x) } else { self.add(Op::Permute(order.to_vec()), &[x]) }
    }

    /// Swaps two axes.
    pub fn transpose(&mut self, x: Value, a: usize, b: usize) -> Result<Value> {
        self.extent(x, a.max(b))?;
        let mut order: Vec<usize> = (0..self.rank(x)).collect();
        order.swap(a, b);
        self.permute(x, &order)
    }

    pub fn expand(&mut self, mut x: Value, shape: &[Dim]) -> Result<Value> {
        for (axis, extent) in (0..self.rank(x)).rev().zip(shape.iter().rev()) {
            x = self.stretch(x, axis, extent)?;
        }
        if self.shape(x) == shape { Ok(x) } else { self.add(Op::Expand(shape.to_vec()), &[x]) }
    }

    /// `len` neighbouring elements from `start`, which must be in range.
    pub fn narrow(&mut self, x: Value, axis: usize, start: impl Into<Dim>, len: impl Into<Dim>) -> Result<Value> {
        let (start, len, extent) = (start.into(), len.into(), self.extent(x, axis)?);
        if start.is(0) && len == extent {
            return Ok(x);
        }
        let overhang = (&start + &len - &extent).maximum(&-&start).maximum(&-&len).maximum(&0.into());
        if !overhang.is(0) {
            self.guard(overhang, format!("{len} elements from {start} must lie within {extent}"))?;
        }
        self.add(Op::Slice { axis, start, step: 1.into(), len }, &[x])
    }

    /// Reverses an axis.
    pub fn flip(&mut self, x: Value, axis: usize) -> Result<Value> {
        let len = self.extent(x, axis)?;
        self.add(Op::Slice { axis, start: &len - 1, step: (-1).into(), len }, &[x])
    }

    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let mut parts = parts.to_vec();
        if let [only] = parts[..] {
            return Ok(only);
        }
        for other in (0..parts.first().map_or(0, |&first| self.rank(first))).filter(|&other| other != axis) {
            let extents = parts.iter().map(|&part| self.extent(part, other)).collect::<Result<Vec<_>>>()?;
            let extent = extents.iter().find(|extent| extent.as_const().is_some()).unwrap_or(&extents[0]);
            for part in &mut parts {
                *part = self.assume_extent(*part, other, extent)?;
            }
        }
        self.add(Op::Concat { axis }, &parts)
    }

    /// Gives an axis another expression for the same extent, and guards that it is the same.
    pub fn assume_extent(&mut self, x: Value, axis: usize, extent: &Dim) -> Result<Value> {
        let held = self.extent(x, axis)?;
        if held == *extent {
            return Ok(x);
        }
        self.guard(&held - extent, format!("axis {axis} of {} must have extent {extent}", self.ty(x)))?;
        self.add(Op::Slice { axis, start: 0.into(), step: 1.into(), len: extent.clone() }, &[x])
    }

    /// Makes an axis broadcast to `extent`, where only a run can tell whether it has that extent or 1.
    fn stretch(&mut self, x: Value, axis: usize, extent: &Dim) -> Result<Value> {
        let held = self.extent(x, axis)?;
        if held.is(1) {
            return Ok(x);
        }
        if held == *extent || !(&held - 1).may_be_zero() {
            return self.assume_extent(x, axis, extent);
        }
        self.guard((&held - extent) * (&held - 1), format!("axis {axis} of {} must be 1 or {extent}", self.ty(x)))?;
        let step = (&held - 1).minimum(&1.into()).maximum(&0.into());
        self.add(Op::Slice { axis, start: 0.into(), step, len: extent.clone() }, &[x])
    }

    /// Makes operands broadcast by the IR's rule if they do by NumPy's at run time, leaving the last `skip` axes alone.
    pub fn reconcile(&mut self, operands: &[Value], skip: usize) -> Result<Vec<Value>> {
        let mut operands = operands.to_vec();
        for from_end in skip + 1..=operands.iter().map(|&x| self.rank(x)).max().unwrap_or(0) {
            let axis_of = |builder: &Self, x: Value| builder.rank(x).checked_sub(from_end);
            let extents = operands.iter().filter_map(|&x| Some(&self.shape(x)[axis_of(self, x)?]));
            let extents: Vec<&Dim> = extents.filter(|extent| !extent.is(1)).collect();
            if extents.iter().all(|extent| *extent == extents[0]) {
                continue;
            }
            let never_one = extents.iter().filter(|&&extent| !(extent - 1).may_be_zero());
            let extent = match never_one.min_by_key(|extent| extent.terms().len()) {
                Some(&extent) => extent.clone(),
                None => common_extent(&extents),
            };
            // Two expressions for one length, as a crop and a convolution give, must not add up layer by layer.
            let extent = if extent.symbols().len() == 1 { self.simplify(&extent)? } else { extent };
            for operand in &mut operands {
                if let Some(axis) = axis_of(self, *operand) {
                    *operand = self.stretch(*operand, axis, &extent)?;
                }
            }
        }
        Ok(operands)
    }
}

/// What extents that may be 1 broadcast to: the greatest, or 0 if one is 0. An extent that is such a result already is
/// taken apart, so that broadcasting again does not make it longer.
fn common_extent(extents: &[&Dim]) -> Dim {
    let parts = |extent: &Dim| match (extent.terms(), extent.offset()) {
        ([Term { atoms, coefficient: 1 }], 0) => match &atoms[..] {
            [filled @ Atom::Min(least), most @ Atom::Max(_)] if least.iter().any(|size| size.is(1)) => {
                Some((Dim::from(most.clone()), Dim::from(filled.clone())))
            }
            _ => None,
        },
        _ => None,
    };
    let parts =
        extents.iter().map(|&extent| parts(extent).unwrap_or_else(|| (extent.clone(), extent.minimum(&1.into()))));
    let (most, filled) = parts.reduce(|a, b| (a.0.maximum(&b.0), a.1.minimum(&b.1))).unwrap_or_default();
    most * filled
}
