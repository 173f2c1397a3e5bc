//! `Squeeze` with no axes, whose result's rank a run may decide.
//!
//! The dynamic axes stay for as long as the ops that follow work alike with and without them, and a reshape ends the
//! question. Any other use takes the rank of typical sizes, and holds each run to it.

use latite_ir::{Builder, Value};

use super::node::{Item, constant};
use super::ops::{self, Import};
use super::proto;
use super::scope::is_default_domain;
use crate::Result;

/// Elementwise ops on their first input, apart from those that the table shows to be such.
const ELEMENTWISE: &[&str] =
    &["Identity", "Cast", "Clip", "LeakyRelu", "HardSigmoid", "Elu", "Selu", "Celu", "Gelu", "Softsign", "Swish"];

/// Removes axes, which must have extent 1.
pub(super) fn without_axes(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let x = axes.iter().try_fold(x, |x, &axis| b.assume_extent(x, axis, &1.into()))?;
    Ok(b.squeeze(x, axes)?)
}

pub(super) fn without_ones(b: &mut Builder, x: Value) -> Result<Item> {
    let ones: Vec<usize> = (0..b.rank(x)).filter(|&axis| b.shape(x)[axis].is(1)).collect();
    let x = b.squeeze(x, &ones)?;
    let open: Vec<usize> = (0..b.rank(x)).filter(|&axis| (&b.shape(x)[axis] - 1).may_be_zero()).collect();
    Ok(if open.is_empty() { x.into() } else { Item::Squeezed(x, open) })
}

/// The item with a fixed rank.
pub(super) fn settled(b: &mut Builder, item: Item) -> Result<Item> {
    let Item::Squeezed(x, open) = item else { return Ok(item) };
    let (gone, shape) =
        (open.iter().copied().filter(|&axis| b.shape(x)[axis].hint() == 1).collect::<Vec<_>>(), b.shape(x).to_vec());
    for &axis in &open {
        let (gap, verb) = match gone.contains(&axis) {
            true => (&shape[axis] - 1, "be"),
            false => ((-(&shape[axis] - 1).abs()).step(), "not be"),
        };
        let size = &shape[axis];
        b.guard(gap, format!("{size} must {verb} 1, for the rank that a `Squeeze` leaves; fix it with --dim"))?;
    }
    Ok(without_axes(b, x, &gone)?.into())
}

/// A node's inputs as its importer takes them, and the axes that its result may lack.
pub(super) fn admit(b: &mut Builder, node: &proto::Node, mut inputs: Vec<Item>) -> Result<(Vec<Item>, Vec<usize>)> {
    let open = open_after(b, node, &inputs);
    for input in &mut inputs {
        *input = match (std::mem::replace(input, Item::Absent), &open) {
            (Item::Squeezed(x, _), Some(_)) => x.into(),
            (other, _) => settled(b, other)?,
        };
    }
    Ok((inputs, open.unwrap_or_default()))
}

/// `None` unless the node works alike whichever axes its inputs lack.
fn open_after(b: &Builder, node: &proto::Node, inputs: &[Item]) -> Option<Vec<usize>> {
    let is_open = |item: &Item| matches!(item, Item::Squeezed(..));
    let at = inputs.iter().position(is_open).filter(|_| is_default_domain(&node.domain))?;
    let Item::Squeezed(x, open) = &inputs[at] else { return None };
    let alone = at == 0 && !inputs[1..].iter().any(is_open);
    // Broadcasting does not tell a leading axis of extent 1 from none.
    let leads = *open == [0];
    let is_within = |item: &Item| match item {
        Item::Squeezed(other, its) => its == open && b.shape(*other) == b.shape(*x),
        Item::Tensor(other) => b.rank(*other) == 0 || leads && b.rank(*other) < b.rank(*x),
        _ => false,
    };
    let second = inputs.get(1).and_then(|item| item.tensor().ok());
    let on_last_axis = node.attributes.iter().any(|given| given.name == "axis" && given.int == Some(-1));
    let alike = match (&*node.op, ops::find("", &node.op)?) {
        ("Reshape", _) if alone => {
            let copies = match b.known_sizes(second?) {
                Some(sizes) => sizes.iter().any(|size| size.is(0)),
                None => constant(b, second?)?.values().any(|size| size.to_i128() == 0),
            };
            return (!copies).then(Vec::new);
        }
        (_, Import::Unary(_) | Import::Map(_)) => alone,
        ("Pow", _) | (_, Import::Binary(_)) => inputs.iter().all(is_within),
        ("MatMul", _) => alone && leads && b.rank(*x) >= 2 && b.rank(second?) == 2,
        ("Softmax" | "LogSoftmax", _) => alone && leads && b.rank(*x) >= 2 && on_last_axis,
        (op, _) => alone && ELEMENTWISE.contains(&op),
    };
    alike.then(|| open.clone())
}
