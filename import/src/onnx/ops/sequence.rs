//! Sequences and optionals, which exist only while importing: a sequence is a list of values, or if its length varies,
//! the rows of one.

use std::iter::successors;

use latite_ir::{Bounds, Builder, DType, Dim, Op, Type, Value};

use super::Import::{Items, One};
use super::control::MAX_STEPS;
use super::slice::cut;
use super::{Item, Node, Table};
use crate::compose::index::{stack, take};
use crate::compose::repeat::{ONE_SHAPE, as_rows_like, is_found};
use crate::compose::{axis_of, move_axis};
use crate::onnx::node::constant;
use crate::onnx::order::reads;
use crate::onnx::proto;
use crate::onnx::scope::is_default_domain;
use crate::{Error, Result};

pub const OPS: Table = &[
    ("SequenceEmpty", Items(|_, _| listed(Vec::new()))),
    ("SequenceConstruct", Items(|_, n| listed(n.inputs()?))),
    ("SequenceLength", One(length)),
    ("SequenceAt", One(member)),
    ("SequenceInsert", Items(insert)),
    ("SequenceErase", Items(erase)),
    ("SequenceMap", Items(map)),
    ("SplitToSequence", Items(split)),
    ("ConcatFromSequence", One(concat)),
    ("Optional", Items(|_, n| Ok(vec![n.item(0).clone()]))),
    ("OptionalGetElement", Items(|_, n| Ok(vec![n.item(0).clone()]))),
    ("OptionalHasElement", One(|b, n| Ok(b.scalar(DType::Bool, !matches!(n.item(0), Item::Absent))))),
];

fn listed(values: Vec<Value>) -> Result<Vec<Item>> {
    if values.len() > MAX_STEPS {
        return Err(Error::over_limit("the length of a sequence", MAX_STEPS));
    }
    Ok(vec![Item::Sequence(values)])
}

fn members(n: &Node) -> Result<Vec<Value>> {
    match n.item(0) {
        Item::Sequence(values) => Ok(values.clone()),
        Item::Stacked(_) => Err(Error::unsupported("this needs a sequence whose length is known when lowering")),
        Item::Joined(..) => Err(Error::unsupported(ONE_SHAPE)),
        _ => Err(Error::malformed("input 0 must be a sequence")),
    }
}

/// A sequence as the rows of a tensor. An empty one takes the type of `other`'s members.
pub fn stacked(b: &mut Builder, sequence: &Item, other: &Item) -> Result<Value> {
    match (sequence, other, other.tensors()) {
        (Item::Stacked(all), ..) => Ok(*all),
        (Item::Sequence(members), ..) if !members.is_empty() => Ok(stack(b, members, 0)?),
        (Item::Sequence(_), other, &[like, ..]) => {
            let Type { dtype, shape } = b.ty(like).clone();
            let member = &shape[usize::from(matches!(other, Item::Stacked(_)))..];
            // An extent that was found from data stands for no member of this sequence.
            let member = member.iter().map(|extent| if is_found(&b.nodes, extent) { 0.into() } else { extent.clone() });
            let shape = Vec::from_iter([0.into()].into_iter().chain(member));
            Ok(b.full(dtype, &shape, 0)?)
        }
        (Item::Sequence(_), Item::Absent, _) => {
            const PROBLEM: &str = "the sequence has no member";
            b.guard(1.into(), PROBLEM)?;
            Err(Error::malformed(PROBLEM))
        }
        (Item::Joined(..), ..) => Err(Error::unsupported(ONE_SHAPE)),
        _ => Err(Error::malformed("a tensor stands where a sequence must")),
    }
}

/// The `initial` sequence that loop `n` carries in place `at`, as one tensor, if the body only appends to it and it is
/// then only concatenated. PyTorch exports `repeat_interleave` so. The pass from node `first` on has made it `grown`.
pub fn joined(
    b: &mut Builder,
    n: &Node,
    at: usize,
    initial: &Item,
    grown: &Item,
    first: usize,
) -> Result<Option<Item>> {
    let (Item::Sequence(members), &[.., new], Some(axis)) = (initial, grown.tensors(), concatenated_axis(n, at)) else {
        return Ok(None);
    };
    let Type { dtype, mut shape } = b.ty(new).clone();
    let axis = axis_of(axis, shape.len())?;
    shape[axis] = 0.into();
    if only_appends(n, at) != Some(true) || shape.iter().any(|extent| is_found(&b.nodes[first..], extent)) {
        return Ok(None);
    }
    let all = if members.is_empty() { b.full(dtype, &shape, 0)? } else { b.concat(members, axis)? };
    Ok(Some(Item::Joined(all, axis)))
}

/// The standard op that alone reads `name`, unless its graph gives that out too.
fn sole_reader<'m>(nodes: &'m [proto::Node], outputs: &[&str], name: &str) -> Option<&'m proto::Node> {
    let mut readers = nodes.iter().filter(|node| reads(node).contains(&name));
    let reader = readers.next().filter(|reader| is_default_domain(&reader.domain))?;
    (readers.next().is_none() && !outputs.contains(&name)).then_some(reader)
}

fn concatenated_axis(n: &Node, at: usize) -> Option<i64> {
    let reader = sole_reader(n.scope.nodes, &n.scope.outputs, n.proto.outputs.get(at)?)?;
    let int = |name: &str| n.scope.attributes(reader).find(|it| it.0 == name).and_then(|it| it.1.int).unwrap_or(0);
    (reader.op == "ConcatFromSequence" && int("new_axis") == 0).then(|| int("axis"))
}

fn only_appends(n: &Node, at: usize) -> Option<bool> {
    let body = n.attribute("body")?.graph.as_ref()?;
    let outputs = Vec::from_iter(body.outputs.iter().map(|output| &*output.name));
    let next = |name: &&String| {
        let node = sole_reader(&body.nodes, &outputs, name)?;
        let appends = node.op == "SequenceInsert" && node.inputs.get(2).is_none_or(String::is_empty);
        node.outputs.first().filter(|_| appends || node.op == "Identity")
    };
    let last = successors(Some(&body.inputs.get(2 + at)?.name), next).take(body.nodes.len() + 1).last()?;
    let uses = body.nodes.iter().flat_map(reads).chain(outputs.iter().copied()).filter(|name| name == last);
    Some(uses.count() == 1 && outputs.get(1 + at)? == last)
}

fn length(b: &mut Builder, n: &Node) -> Result<Value> {
    let length = if let Item::Stacked(all) = *n.item(0) { b.extent(all, 0)? } else { members(n)?.len().into() };
    Ok(b.size_scalar(DType::I64, &length)?)
}

fn member(b: &mut Builder, n: &Node) -> Result<Value> {
    if matches!(n.item(0), Item::Sequence(_)) && n.constant(b, 1).is_ok() {
        return Ok(members(n)?[position(b, n, 1, 0)?]);
    }
    let (all, at) = (stacked(b, n.item(0), &Item::Absent)?, b.reshape(n.input(1)?, &[])?);
    Ok(take(b, all, at, 0, Bounds::Signed)?)
}

/// The position in an input, or else the last. `beyond` is 1 if it may lie just past the end.
fn position(b: &Builder, n: &Node, index: usize, beyond: i128) -> Result<usize> {
    let len = members(n)?.len() as i128;
    let given = n.number(b, index)?.map_or(len + beyond - 1, |at| at.to_i128());
    let at = if given < 0 { given + len } else { given };
    let outside = || Error::malformed(format!("a sequence of {len} has no position {given}"));
    (0..len + beyond).contains(&at).then_some(at as usize).ok_or_else(outside)
}

fn insert(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    if let (&Item::Joined(all, axis), None) = (n.item(0), n.optional(2)?) {
        return Ok(vec![Item::Joined(b.concat(&[all, n.input(1)?], axis)?, axis)]);
    }
    if let Item::Stacked(all) = *n.item(0) {
        let (length, row) = (b.extent(all, 0)?, b.unsqueeze(n.input(1)?, 0)?);
        if b.rank(row) != b.rank(all) {
            return Err(Error::unsupported(ONE_SHAPE));
        }
        let all = as_rows_like(b, all, row)?;
        let Some(at) = n.optional(2)? else { return Ok(vec![Item::Stacked(b.concat(&[all, row], 0)?)]) };
        let at = b.item(at)?;
        let at = &at + &length * (Dim::from(0) - &at).maximum(&0.into()).minimum(&1.into());
        let parts = [b.narrow(all, 0, 0, &at)?, row, b.narrow(all, 0, &at, &length - &at)?];
        return Ok(vec![Item::Stacked(b.concat(&parts, 0)?)]);
    }
    let mut values = members(n)?;
    values.insert(position(b, n, 2, 1)?, n.input(1)?);
    listed(values)
}

fn erase(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let mut values = members(n)?;
    values.remove(position(b, n, 1, 0)?);
    listed(values)
}

fn map(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let mut results = vec![Vec::new(); n.proto.outputs.len()];
    for at in 0..members(n)?.len() {
        let member = |item: &Item| match item {
            Item::Sequence(values) => values.get(at).map_or(Item::Absent, |&value| value.into()),
            other => other.clone(),
        };
        for (all, result) in
            results.iter_mut().zip(n.call(b, "body", n.items().iter().map(member).collect(), Some(at))?)
        {
            all.push(result.tensor()?);
        }
    }
    Ok(results.into_iter().map(Item::Sequence).collect())
}

fn are_all_one(b: &Builder, lens: Value) -> bool {
    let is_one = |&x: &Value| constant(b, x).is_some_and(|x| x.values().all(|len| len.to_i128() == 1));
    matches!(b.op(lens), Op::Expand(_)) && b.node(lens).inputs.iter().all(is_one)
}

fn split(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let x = n.input(0)?;
    let axis = n.axis(0, b.rank(x))?;
    let is_unbound = match n.optional(1)? {
        Some(len) if b.rank(len) == 0 => n.size(b, 1)?.is(1),
        Some(lens) => are_all_one(b, lens) && b.ty(lens).elements().as_const().is_none(),
        None => true,
    };
    if is_unbound && b.extent(x, axis)?.as_const().is_none() {
        if let Some(lens) = n.optional(1)?.filter(|&lens| b.rank(lens) > 0) {
            b.guard(b.ty(lens).elements() - b.extent(x, axis)?, "the parts must add up to the whole")?;
        }
        let (rows, keeps) = (move_axis(b, x, axis, 0)?, n.optional(1)?.is_some() || n.int("keepdims") != Some(0));
        return Ok(vec![Item::Stacked(if keeps { b.unsqueeze(rows, axis + 1)? } else { rows })]);
    }
    let lens = match n.optional(1)? {
        Some(lens) if b.rank(lens) > 0 => n.sizes(b, 1)?,
        given => {
            let (extent, len) = (b.extent(x, axis)?, if given.is_some() { n.size(b, 1)? } else { 1.into() });
            // A dynamic length that makes a fixed number of chunks, as `torch.chunk` has, makes that many when typical.
            let count = extent.ceil_div(&len);
            let count = count.as_const().or((len.as_const().is_none()).then(|| count.hint()));
            let count = count.filter(|&count| count <= MAX_STEPS as i64).ok_or_else(|| {
                Error::unsupported(format!("the number of parts must be known when lowering, and at most {MAX_STEPS}"))
            })?;
            (0..count).map(|part| (&extent - &len * part).minimum(&len)).collect::<Vec<Dim>>()
        }
    };
    let parts = cut(b, x, axis, &lens)?;
    if n.optional(1)?.is_some() || n.int("keepdims") != Some(0) {
        return listed(parts);
    }
    listed(parts.into_iter().map(|part| b.squeeze(part, &[axis])).collect::<Result<_, _>>()?)
}

fn concat(b: &mut Builder, n: &Node) -> Result<Value> {
    if let Item::Joined(all, axis) = *n.item(0)
        && !n.flag("new_axis")
        && n.axis(0, b.rank(all))? == axis
    {
        return Ok(all);
    }
    if let Item::Stacked(all) = *n.item(0) {
        let axis = n.axis(0, b.rank(all) - usize::from(!n.flag("new_axis")))?;
        let moved = move_axis(b, all, 0, axis)?;
        let mut shape = b.shape(moved).to_vec();
        if !n.flag("new_axis") {
            shape[axis] = shape.remove(axis + 1) * &shape[axis];
        }
        return Ok(b.reshape(moved, &shape)?);
    }
    let parts = members(n)?;
    let rank = b.rank(*parts.first().ok_or_else(|| Error::malformed("the sequence is empty"))?);
    Ok(if n.flag("new_axis") { stack(b, &parts, n.axis(0, rank + 1)?)? } else { b.concat(&parts, n.axis(0, rank)?)? })
}
