//! `Reshape`, where a 0 copies the input's extent and a -1 takes what is left, also if only a run finds them.

use latite_ir::{Builder, Dim, Value};

use super::Import::One;
use super::shape::{extent, is_signed, shape_in};
use super::{Node, Table};
use crate::Result;

pub const OPS: Table = &[("Reshape", One(reshape))];

fn reshape(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, given) = (n.input(0)?, shape_in(b, n.input(1)?, -1)?);
    let copied = |axis| b.shape(x).get(axis).filter(|_| !n.flag("allowzero")).cloned().unwrap_or_default();
    let copies: Vec<Dim> = (0..given.len()).map(copied).collect();
    let inferred = given.iter().position(|size| size.is(-1));
    let open: Vec<usize> = (0..given.len()).filter(|&axis| inferred.is_none() && is_signed(&given[axis])).collect();
    let mut shape = Vec::new();
    for (axis, (size, copy)) in given.iter().zip(&copies).enumerate() {
        shape.push(match size.as_const() {
            Some(0) if !n.flag("allowzero") => b.extent(x, axis)?,
            _ if inferred == Some(axis) => 1.into(),
            _ if open.contains(&axis) => unless_zero(size, copy).maximum(&-size),
            _ => ordinary(b, n, size, copy, inferred.is_some())?,
        });
    }
    if let Some(axis) = inferred {
        shape[axis] = quotient(b.shape(x), &shape);
    }
    let rest = quotient(b.shape(x), &shape);
    let others: Dim = (0..shape.len()).filter(|axis| !open.contains(axis)).map(|axis| &shape[axis]).product();
    for &axis in &open {
        let (size, own) = (&given[axis], unless_zero(&given[axis], &copies[axis]));
        b.guard((size + 1).minimum(&0.into()), format!("the extent {size} must be at least -1"))?;
        shape[axis] = if open.len() == 1 && !others.may_be_zero() {
            // Only one extent fits, however the run spells it.
            let fitting = quotient(b.shape(x), std::slice::from_ref(&others));
            b.guard((own - &fitting) * size.step(), format!("the extent {size} must be {fitting} or -1"))?;
            fitting
        } else {
            own.maximum(&(-size * &rest)).maximum(&0.into())
        };
    }
    Ok(b.reshape(x, &shape)?)
}

/// `size`, but `copy` where that is 0.
fn unless_zero(size: &Dim, copy: &Dim) -> Dim {
    size.maximum(&(copy - copy * size.abs()))
}

/// The extent for a size that is not -1, and that a run may find to be 0.
fn ordinary(b: &mut Builder, n: &Node, size: &Dim, copy: &Dim, infers: bool) -> Result<Dim> {
    let plain = extent(b, size.clone())?;
    if !plain.may_be_zero() || copy.modulo(&plain).is(0) {
        return Ok(plain);
    }
    if infers && n.scope.is_near_the_end() {
        return Ok(plain.maximum(&(copy - copy * &plain)));
    }
    let advice = format!("the extent {size} must not be 0, which would copy {copy}; fix the sizes with --dim");
    b.guard((-&plain).step().minimum(copy), advice)?;
    Ok(plain)
}

/// One product over another, with equal factors cancelled first.
fn quotient(factors: &[Dim], divisors: &[Dim]) -> Dim {
    let (mut factors, mut divisor) = (factors.to_vec(), Dim::from(1));
    for size in divisors {
        match factors.iter().position(|factor| factor == size) {
            Some(at) => drop(factors.swap_remove(at)),
            None => divisor = divisor * size,
        }
    }
    factors.iter().product::<Dim>().floor_div(&divisor)
}
