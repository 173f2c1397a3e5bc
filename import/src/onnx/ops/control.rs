//! Branches and loops.

use latite_ir::{Builder, DType, Dim, Value, check_shape};

use super::Import::Items;
use super::sequence::{joined, stacked};
use super::{Item, Node, Table};
use crate::compose::branch::{Branch, flag, known};
use crate::compose::index::stack;
use crate::compose::repeat::{self, ENDLESS, Pass, SHORT, is_found};
use crate::compose::{axis_of, move_axis};
use crate::onnx::node::constant;
use crate::{Error, Result};

pub const OPS: Table = &[("If", Items(branch)), ("Loop", Items(repeat)), ("Scan", Items(scan))];

/// The most passes that are unrolled, for a body that works only on a number that is known when lowering.
pub const MAX_STEPS: usize = 4096;

fn branch(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let side =
        |b: &mut Builder, side: bool| n.call(b, if side { "then_branch" } else { "else_branch" }, Vec::new(), None);
    let flag = flag(b, n.input(0)?)?;
    if let Some(taken) = known(b, flag) {
        return side(b, taken);
    }
    let (branch, guards, mark) = (Branch::new(b, flag)?, b.guards.len(), n.recorder().mark());
    let [if_true, if_false] = [true, false].map(|taken| {
        branch.enter(b, taken);
        let before = n.recorder().mark();
        let results = match side(b, taken) {
            // These shapes never suit it, as a merged decoder's with no past. A guard fails the runs that take it.
            Err(error) if b.is_doomed() => {
                n.recorder().rewind(&before);
                // The first such guard may have gone with a try that was given up.
                b.guard(1.into(), error.to_string()).map(|()| Err(error)).map_err(Error::from)
            }
            results => results.map(Ok),
        };
        b.leave();
        results
    });
    let merged = if_true.and_then(|if_true| match (if_true, if_false?) {
        (Ok(if_true), Ok(if_false)) => merge(b, &branch, if_true, if_false),
        (Ok(results), Err(error)) | (Err(error), Ok(results)) => {
            // A loop's body may be on trial with the shapes of its first pass.
            if b.passes().is_empty() {
                n.warn(b, &format!("a run that takes one side fails: {error}"));
            }
            Ok(results)
        }
        (Err(error), Err(_)) => Err(error),
    });
    match merged {
        // Exporters write "squeeze this axis if it is 1" as a branch, whose sides differ in rank. A condition on sizes
        // can be settled as typical sizes would settle it, and each run held to that.
        Err(error) if matches!(error.cause(), Error::Graph(_)) && branch.is_on_sizes() => {
            let taken = branch.takes(true).hint() != 0;
            b.forget_guards(guards);
            n.recorder().rewind(&mark);
            b.guard(
                branch.takes(!taken),
                "these sizes take a branch that gives another rank; lower for them with --dim",
            )?;
            side(b, taken)
        }
        merged => merged,
    }
}

fn merge(b: &mut Builder, branch: &Branch, mut if_true: Vec<Item>, mut if_false: Vec<Item>) -> Result<Vec<Item>> {
    for (first, second) in if_true.iter_mut().zip(&mut if_false) {
        match (&*first, &*second) {
            (Item::Tensor(_), Item::Tensor(_)) | (Item::Absent, Item::Absent) => {}
            (Item::Sequence(one), Item::Sequence(other)) if one.len() == other.len() => {}
            (Item::Sequence(_) | Item::Stacked(_), Item::Sequence(_) | Item::Stacked(_)) => {
                let [one, other] = [(true, &*first, &*second), (false, second, first)].map(|(side, own, other)| {
                    branch.enter(b, side);
                    let all = stacked(b, own, other);
                    b.leave();
                    all
                });
                (*first, *second) = (Item::Stacked(one?), Item::Stacked(other?));
            }
            _ => return Err(Error::unsupported("the two sides give results of different kinds")),
        }
    }
    let merged = branch.merge(b, &flattened(&if_true), &flattened(&if_false))?;
    Ok(shaped_like(&if_true, &merged))
}

fn flattened(items: &[Item]) -> Vec<Value> {
    items.iter().flat_map(Item::tensors).copied().collect()
}

/// Undoes [`flattened`], with other values.
fn shaped_like(items: &[Item], mut values: &[Value]) -> Vec<Item> {
    let like = |item: &Item| match (item, values.split_off(..item.tensors().len()).unwrap_or_default()) {
        (Item::Sequence(_), own) => Item::Sequence(own.to_vec()),
        (Item::Stacked(_), &[value]) => Item::Stacked(value),
        (&Item::Joined(_, axis), &[value]) => Item::Joined(value, axis),
        (_, own) => own.first().map_or(Item::Absent, |&value| value.into()),
    };
    items.iter().map(like).collect()
}

/// The nodes of a pass that is unrolled have its number in their names.
fn call_body(b: &mut Builder, n: &Node, number: Value, operands: Vec<Item>) -> Result<Vec<Item>> {
    let known = b.constant_of(number).and_then(|number| number.element(0));
    n.call(b, "body", operands, known.map(|number| number.to_i128() as usize))
}

/// What a pass of a `Loop` gives.
struct Step {
    goes_on: Value,
    carried: Vec<Item>,
    rows: Vec<Value>,
}

fn step(b: &mut Builder, n: &Node, number: Value, carried: Vec<Item>) -> Result<Step> {
    let (count, wanted) = (carried.len(), n.proto.outputs.len().max(carried.len()));
    let going = n.optional(1)?.map_or(Vec::new(), |given| b.shape(given).to_vec());
    let going = b.full(DType::Bool, &going, true)?;
    let results = call_body(b, n, number, [vec![number.into(), going.into()], carried].concat())?;
    let Some((goes_on, results)) = results.split_first().filter(|(_, results)| results.len() >= wanted) else {
        return Err(Error::malformed(format!("the body must have {} results", wanted + 1)));
    };
    // ONNX Runtime heeds it even with no condition to start from, where the standard would not.
    let goes_on = flag(b, goes_on.tensor()?)?;
    let rows = results[count..wanted].iter().map(Item::tensor).collect::<Result<_>>()?;
    Ok(Step { goes_on, carried: results[..count].to_vec(), rows })
}

fn repeat(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let count = match n.optional(0)? {
        Some(count) => match constant(b, count).and_then(|count| count.element(0)) {
            Some(count) => (count.to_i128().clamp(0, ENDLESS.into()) as i64).into(),
            None => b.item_saturating(count)?,
        },
        None => Dim::from(ENDLESS),
    };
    let going = n.optional(1)?.unwrap_or_else(|| b.scalar(DType::Bool, true));
    let (going, carried) = (flag(b, going)?, n.items().get(2..).unwrap_or_default());
    let (guards, mark, fixed) = (b.guards.len(), n.recorder().mark(), count.as_usize());
    let give_up = |b: &mut Builder| {
        b.forget_guards(guards);
        n.recorder().rewind(&mark);
    };
    let unroll = |b: &mut Builder, most: usize| {
        let results = fixed.map(|count| unrolled(b, n, count, most, going, carried.to_vec())).transpose()?.flatten();
        if results.is_none() {
            give_up(b);
        }
        Ok::<_, Error>(results)
    };
    let may_be_short = fixed.is_some_and(|count| count <= SHORT || count > MAX_STEPS);
    if let Some(results) = may_be_short.then(|| unroll(b, SHORT)).transpose()?.flatten() {
        return Ok(results);
    }
    let (first, results) = (b.nodes.len(), looped(b, n, &count, going, carried.to_vec()));
    let has_found = |b: &Builder, item: &Item, from: usize| {
        item.tensors().iter().flat_map(|&all| &b.shape(all)[from..]).any(|extent| is_found(&b.nodes[first..], extent))
    };
    // Unrolled, rows keep a fixed shape, and the members of a sequence may differ in theirs.
    let (mut has_found_rows, mut uneven) = (false, Vec::new());
    for (at, item) in results.iter().flatten().enumerate() {
        has_found_rows |= (at >= carried.len() || matches!(item, Item::Stacked(_))) && has_found(b, item, 1);
        if let &Item::Joined(_, axis) = item
            && has_found(b, item, axis)
        {
            uneven.push((at, axis));
        }
    }
    let may_unroll = fixed.is_some_and(|count| count <= MAX_STEPS);
    if results.is_ok() && !(may_unroll && (has_found_rows || !uneven.is_empty())) {
        return results;
    }
    give_up(b);
    // Members that each have a size of their own can add up to too many terms.
    let can_concat = |b: &Builder, members: &[Value], axis: usize| {
        let extents = members.iter().filter_map(|&member| b.shape(member).get(axis));
        check_shape(&[extents.cloned().sum()]).is_ok()
    };
    match unroll(b, MAX_STEPS) {
        Ok(Some(all)) if uneven.iter().all(|&(at, axis)| can_concat(b, all[at].tensors(), axis)) => Ok(all),
        _ => results.and_then(|_| {
            give_up(b);
            looped(b, n, &count, going, carried.to_vec())
        }),
    }
}

/// `None` unless it is known when lowering that there are 1 to `most` passes.
fn unrolled(
    b: &mut Builder,
    n: &Node,
    count: usize,
    most: usize,
    goes_on: Value,
    carried: Vec<Item>,
) -> Result<Option<Vec<Item>>> {
    let (mut last, mut passes) = (Step { goes_on, carried, rows: Vec::new() }, Vec::new());
    while passes.len() < count {
        match known(b, last.goes_on) {
            Some(true) if passes.len() < most => {}
            Some(false) => break,
            _ => return Ok(None),
        }
        let number = b.scalar(DType::I64, passes.len() as i64);
        last = step(b, n, number, last.carried)?;
        passes.push(last.rows.clone());
    }
    for column in 0..last.rows.len() {
        last.carried.push(stack(b, &Vec::from_iter(passes.iter().map(|rows| rows[column])), 0)?.into());
    }
    Ok((last.carried.len() >= n.proto.outputs.len()).then_some(last.carried))
}

/// The body is tried again if it turns out that it may end the loop, or that it changes the length of a sequence.
fn looped(b: &mut Builder, n: &Node, count: &Dim, going: Value, mut initial: Vec<Item>) -> Result<Vec<Item>> {
    let (guards, mark, mut exits) = (b.guards.len(), n.recorder().mark(), known(b, going) != Some(true));
    loop {
        let (mut surprise, mut growth, first) = (None, Vec::new(), b.nodes.len());
        let mut body = |b: &mut Builder, number: Value, carried: &[Value]| {
            n.recorder().rewind(&mark);
            let before = shaped_like(&initial, carried);
            let mut next = step(b, n, number, before.clone())?;
            let mut changed = Vec::new();
            for (at, (old, new)) in initial.iter().zip(&mut next.carried).enumerate() {
                match (old, &*new) {
                    (Item::Stacked(_), Item::Sequence(_)) => *new = Item::Stacked(stacked(b, new, old)?),
                    (Item::Sequence(old), Item::Sequence(new)) if old.len() == new.len() => {}
                    (Item::Sequence(_), _) => changed.push((at, new.clone())),
                    _ => {}
                }
            }
            let may_end = known(b, next.goes_on) != Some(true);
            if !changed.is_empty() || may_end && !exits {
                surprise = Some((may_end, changed));
                return Err(Error::unsupported("the body is tried again"));
            }
            let grown = |(old, new)| Some(length(b, new)? - length(b, old)?);
            growth = before.iter().zip(&next.carried).map(grown).collect();
            Ok(Pass { goes_on: exits.then_some(next.goes_on), carried: flattened(&next.carried), rows: next.rows })
        };
        let start = Pass { goes_on: exits.then_some(going), carried: flattened(&initial), rows: Vec::new() };
        let last = repeat::repeat(b, count, start, &mut body);
        let Some((may_end, changed)) = surprise else {
            let last = last?;
            let mut results = shaped_like(&initial, &last.carried);
            // What grows evenly in a fixed number of passes ends at a length that is known when lowering.
            for ((result, start), growth) in results.iter_mut().zip(&initial).zip(growth) {
                let even = growth.filter(|growth| !exits && !is_found(&b.nodes[first..], growth));
                if let (Some(growth), Some(start), Some(_)) = (even, length(b, start), count.as_const()) {
                    set_length(b, result, start + count * growth)?;
                }
            }
            return Ok(results.into_iter().chain(last.rows.into_iter().map(Item::from)).collect());
        };
        b.forget_guards(guards);
        exits |= may_end;
        for (at, grown) in changed {
            initial[at] = match joined(b, n, at, &initial[at], &grown, first)? {
                Some(joined) => joined,
                None => Item::Stacked(stacked(b, &initial[at], &grown)?),
            };
        }
    }
}

/// The extent along which a sequence that is one tensor grows.
fn length(b: &Builder, item: &Item) -> Option<Dim> {
    match *item {
        Item::Stacked(all) => b.shape(all).first().cloned(),
        Item::Joined(all, axis) => b.shape(all).get(axis).cloned(),
        _ => None,
    }
}

fn set_length(b: &mut Builder, item: &mut Item, length: Dim) -> Result<()> {
    let (all, axis) = match item {
        Item::Stacked(all) => (all, 0),
        Item::Joined(all, axis) => (all, *axis),
        _ => return Ok(()),
    };
    let mut shape = b.shape(*all).to_vec();
    shape[axis] = length;
    *all = b.reshape(*all, &shape)?;
    Ok(())
}

fn scan(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let results = if n.opset >= 9 { scan_one(b, n, n.inputs()?, "scan_input_directions")? } else { scan_batch(b, n)? };
    Ok(results.into_iter().map(Item::from).collect())
}

/// Opset 8 scans each member of a batch.
fn scan_batch(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    if n.optional(0)?.is_some() {
        return Err(Error::unsupported("`sequence_lens` is not supported"));
    }
    let inputs = (1..n.items().len().max(2)).map(|index| n.input(index)).collect::<Result<Vec<_>>>()?;
    let mut body = |b: &mut Builder, member: Value, _: &[Value]| {
        let inputs = inputs.iter().map(|&x| repeat::part(b, x, member, 0)).collect::<Result<_, _>>()?;
        scan_one(b, n, inputs, "directions").map(|rows| Pass { rows, ..Pass::default() })
    };
    Ok(repeat::scan(b, &b.extent(inputs[0], 0)?, &[], &mut body)?.rows)
}

fn scan_one(b: &mut Builder, n: &Node, mut inputs: Vec<Value>, directions: &str) -> Result<Vec<Value>> {
    let listed = |name: &str, at: usize| n.ints(name).and_then(|values| values.get(at).copied()).unwrap_or(0);
    let states = inputs.len().checked_sub(n.count("num_scan_inputs", None)?).filter(|&states| states < inputs.len());
    let (states, mut scanned) = (states.ok_or_else(|| Error::malformed("inputs are missing"))?, Vec::new());
    for (at, x) in inputs.split_off(states).into_iter().enumerate() {
        let axis = axis_of(listed("scan_input_axes", at), b.rank(x))?;
        scanned.push((if listed(directions, at) == 0 { x } else { b.flip(x, axis)? }, axis));
    }
    let (wanted, mark) = (n.proto.outputs.len().max(states), n.recorder().mark());
    let mut body = |b: &mut Builder, number: Value, carried: &[Value]| {
        if !b.is_constant(number) {
            n.recorder().rewind(&mark);
        }
        let slices = scanned.iter().map(|&(x, axis)| repeat::part(b, x, number, axis));
        let operands =
            carried.iter().copied().map(Ok).chain(slices).map(|x| x.map(Item::from)).collect::<Result<_, _>>()?;
        let results = call_body(b, n, number, operands)?;
        let results =
            results.get(..wanted).ok_or_else(|| Error::malformed(format!("the body must have {wanted} results")))?;
        let mut carried = results.iter().map(Item::tensor).collect::<Result<Vec<_>>>()?;
        Ok::<_, Error>(Pass { goes_on: None, rows: carried.split_off(states), carried })
    };
    let Pass { mut carried, rows, .. } = repeat::scan(b, &b.extent(scanned[0].0, scanned[0].1)?, &inputs, &mut body)?;
    for (at, all) in rows.into_iter().enumerate() {
        let all = if listed("scan_output_directions", at) == 0 { all } else { b.flip(all, 0)? };
        carried.push(move_axis(b, all, 0, axis_of(listed("scan_output_axes", at), b.rank(all))?)?);
    }
    Ok(carried)
}
