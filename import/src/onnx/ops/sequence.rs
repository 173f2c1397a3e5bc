//! Sequences and optionals, which exist only while importing: a sequence is a list of values.

use latite_ir::{Builder, DType, Dim, Value};

use super::Import::{Items, One};
use super::control::MAX_STEPS;
use super::slice::cut;
use super::{Item, Node, Table};
use crate::compose::index::stack;
use crate::{Error, Result};

pub const OPS: Table = &[
    ("SequenceEmpty", Items(|_, _| listed(Vec::new()))),
    ("SequenceConstruct", Items(|_, n| listed(n.inputs()?))),
    ("SequenceLength", One(|b, n| Ok(b.scalar(DType::I64, members(n)?.len() as i64)))),
    ("SequenceAt", One(|b, n| Ok(members(n)?[position(b, n, 1, 0)?]))),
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
        _ => Err(Error::malformed("input 0 must be a sequence")),
    }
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

fn split(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let x = n.input(0)?;
    let axis = n.axis(0, b.rank(x))?;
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
    let parts = members(n)?;
    let rank = b.rank(*parts.first().ok_or_else(|| Error::malformed("the sequence is empty"))?);
    Ok(if n.flag("new_axis") { stack(b, &parts, n.axis(0, rank + 1)?)? } else { b.concat(&parts, n.axis(0, rank)?)? })
}
