//! Ops that read a shape or give a tensor another.

use latite_ir::{Builder, DType, Dim, MAX_RANK, Op, Tensor, Value};

use super::Import::{Items, One};
use super::{Node, Table};
use crate::compose::{axis_of, index};
use crate::{Error, Result};

pub const OPS: Table = &[
    ("Identity", Items(|_, n| Ok(vec![n.item(0).clone()]))),
    ("Shape", One(shape)),
    ("Size", One(|b, n| Ok(b.size_scalar(DType::I64, &b.ty(n.input(0)?).elements())?))),
    ("Reshape", One(reshape)),
    ("Flatten", One(flatten)),
    ("Squeeze", One(squeeze)),
    ("Unsqueeze", One(unsqueeze)),
    ("Transpose", One(transpose)),
    ("Expand", One(expand)),
    ("Tile", One(|b, n| extents(b, n, 1).and_then(|repeats| Ok(index::tile(b, n.input(0)?, &repeats)?)))),
    ("DepthToSpace", One(depth_to_space)),
    ("SpaceToDepth", One(space_to_depth)),
];

/// An input that lists extents, none of them negative.
pub fn extents(b: &mut Builder, n: &Node, index: usize) -> Result<Vec<Dim>> {
    let sizes = shape_input(b, n, index)?;
    let extent = |size: Dim| {
        b.guard(size.minimum(&0.into()), format!("the sizes in `{}` must not be negative", n.proto.inputs[index]))?;
        // An expression over extents stays as it is, so that it is recognised again.
        Ok(if is_data(&size) { size.maximum(&0.into()) } else { size })
    };
    sizes.into_iter().map(extent).collect()
}

fn shape_input(b: &mut Builder, n: &Node, index: usize) -> Result<Vec<Dim>> {
    let sizes = n.sizes(b, index)?;
    if sizes.len() > MAX_RANK { Err(Error::over_limit("a tensor's rank", MAX_RANK)) } else { Ok(sizes) }
}

/// Whether a size is read from a tensor's elements, and so may be any number.
pub fn is_data(size: &Dim) -> bool {
    !size.is_non_negative() && size.symbols().iter().any(|symbol| symbol.min_value() < 0)
}

fn shape(b: &mut Builder, n: &Node) -> Result<Value> {
    let shape = b.shape(n.input(0)?);
    let rank = shape.len() as i64;
    let place = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let sizes = shape.get(place(n.int("start").unwrap_or(0))..place(n.int("end").unwrap_or(rank))).unwrap_or_default();
    match sizes.iter().map(Dim::as_const).collect::<Option<Vec<_>>>() {
        Some(fixed) => Ok(b.constant(Tensor::from_values(DType::I64, [fixed.len()], fixed)?)),
        None => Ok(b.add(Op::Sizes(sizes.to_vec()), &[])?),
    }
}

fn reshape(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, mut shape) = (n.input(0)?, shape_input(b, n, 1)?);
    // 1 where an extent is to be inferred, and else 0.
    let mut inferred = vec![Dim::default(); shape.len()];
    for (axis, (size, inferred)) in shape.iter_mut().zip(&mut inferred).enumerate() {
        let copied = b.shape(x).get(axis).filter(|_| !n.flag("allowzero")).cloned().unwrap_or_default();
        if size.as_const().is_some() || is_data(size) {
            b.guard((&*size + 1).minimum(&0.into()), "a shape may hold no number below -1")?;
            *inferred = (-&*size - 1).step();
            *size = size.maximum(&0.into()) + (-size.abs()).step() * copied + &*inferred;
        }
    }
    b.guard((inferred.iter().sum::<Dim>() - 1).maximum(&0.into()), "a shape may hold -1 only once")?;
    if inferred.iter().any(|flag| !flag.is(0)) {
        let rest = quotient(b.shape(x), &shape);
        shape.iter_mut().zip(&inferred).for_each(|(size, inferred)| *size = &*size + inferred * (&rest - 1));
    }
    Ok(b.reshape(x, &shape)?)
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

fn flatten(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, rank) = (n.input(0)?, b.rank(n.input(0)?));
    let axis = if n.int("axis").unwrap_or(1) == rank as i64 { rank } else { n.axis(1, rank)? };
    let (outer, inner) = b.shape(x).split_at(axis);
    Ok(b.reshape(x, &[outer.iter().product(), inner.iter().product()])?)
}

fn squeeze(b: &mut Builder, n: &Node) -> Result<Value> {
    let (mut x, shape) = (n.input(0)?, b.shape(n.input(0)?).to_vec());
    let axes = match n.axes(b, 1, shape.len())?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes,
        None => {
            // The rank cannot wait for a run, so each dynamic axis goes or stays as it would at its typical size.
            for (axis, extent) in shape.iter().enumerate().filter(|(_, extent)| extent.hint() != 1) {
                let advice = format!("axis {axis} must not be 1, as that changes the rank; fix it with --dim");
                b.guard((-(extent - 1).abs()).step(), advice)?;
            }
            (0..shape.len()).filter(|&axis| shape[axis].hint() == 1).collect()
        }
    };
    for &axis in &axes {
        x = b.assume_extent(x, axis, &1.into())?;
    }
    Ok(b.squeeze(x, &axes)?)
}

fn unsqueeze(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let added = match n.optional(1)? {
        Some(axes) => b.ty(axes).elements().as_usize().unwrap_or(0).min(MAX_RANK),
        None => n.ints("axes").unwrap_or_default().len(),
    };
    let mut axes = n.axes(b, 1, b.rank(x) + added)?.ok_or_else(|| Error::malformed("the axes are missing"))?;
    axes.sort_unstable();
    if !axes.is_sorted_by(|a, b| a < b) || axes.len() != added {
        return Err(Error::malformed(format!("the axes {axes:?} repeat")));
    }
    let mut shape = b.shape(x).to_vec();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1.into()));
    Ok(b.reshape(x, &shape)?)
}

fn transpose(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, rank) = (n.input(0)?, b.rank(n.input(0)?));
    let order: Vec<usize> = match n.ints("perm") {
        Some(order) => order.iter().map(|&axis| axis_of(axis, rank)).collect::<Result<_, _>>()?,
        None => (0..rank).rev().collect(),
    };
    Ok(b.permute(x, &order)?)
}

/// The shape broadcasts too, so a 1 in it keeps the input's extent.
fn expand(b: &mut Builder, n: &Node) -> Result<Value> {
    let shape = extents(b, n, 1)?;
    let other = b.full(DType::Bool, &shape, false)?;
    Ok(crate::compose::broadcast(b, &[n.input(0)?, other])?[0])
}

/// The block size, and whether the channel is the outermost part of the depth.
fn blocks(n: &Node) -> Result<(Dim, bool)> {
    Ok((n.count("blocksize", None)?.into(), n.choice("mode", &[("DCR", false), ("CRD", true)])?))
}

fn rearranged(b: &mut Builder, x: Value, split: [&Dim; 6], order: [usize; 6], shape: [Dim; 4]) -> Result<Value> {
    let split = b.reshape(x, &split.map(Dim::clone))?;
    let moved = b.permute(split, &order)?;
    Ok(b.reshape(moved, &shape)?)
}

fn depth_to_space(b: &mut Builder, n: &Node) -> Result<Value> {
    let ((x, [batch, depth, height, width]), (size, channel_first)) = (n.shaped(b, 0)?, blocks(n)?);
    let channels = depth.floor_div(&(&size * &size));
    let shape = [batch.clone(), channels.clone(), &height * &size, &width * &size];
    match channel_first {
        true => rearranged(b, x, [&batch, &channels, &size, &size, &height, &width], [0, 1, 4, 2, 5, 3], shape),
        false => rearranged(b, x, [&batch, &size, &size, &channels, &height, &width], [0, 3, 4, 1, 5, 2], shape),
    }
}

fn space_to_depth(b: &mut Builder, n: &Node) -> Result<Value> {
    let ((x, [batch, channels, height, width]), (size, channel_first)) = (n.shaped(b, 0)?, blocks(n)?);
    let (rows, columns) = (height.floor_div(&size), width.floor_div(&size));
    let shape = [batch.clone(), &channels * &size * &size, rows.clone(), columns.clone()];
    let order = if channel_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    rearranged(b, x, [&batch, &channels, &rows, &size, &columns, &size], order, shape)
}
