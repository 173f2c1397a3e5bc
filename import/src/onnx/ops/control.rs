//! Branches and loops. Loops are unrolled, so they need a count that is known when lowering.

use latite_ir::{Binary, Builder, DType, Dim, Value};

use super::Import::Items;
use super::{Item, Node, Table};
use crate::compose::axis_of;
use crate::compose::branch::Branch;
use crate::compose::index::{pick, stack};
use crate::onnx::node::constant;
use crate::{Error, Result};

pub const OPS: Table = &[("If", Items(branch)), ("Loop", Items(repeat)), ("Scan", Items(scan))];

/// The most steps of a loop.
pub const MAX_STEPS: usize = 4096;

/// A branch on a condition, which is worked out now if it depends on constants alone.
fn branch_on(b: &mut Builder, condition: Value) -> Result<Branch> {
    let small = b.ty(condition).elements().is(1) && b.known_sizes(condition).is_none();
    let condition = small.then(|| constant(b, condition)).flatten().map_or(condition, |tensor| b.constant(tensor));
    Ok(Branch::new(b, condition)?)
}

fn merge(b: &mut Builder, branch: &Branch, if_true: &[Item], if_false: &[Item]) -> Result<Vec<Item>> {
    branch.leave(b);
    if if_true.len() != if_false.len() {
        return Err(Error::malformed("the two sides have different numbers of results"));
    }
    let merged = |(first, second): (&Item, &Item)| {
        let values = branch.merge(b, first.tensors(), second.tensors())?;
        match (first, second) {
            (Item::Tensor(_), Item::Tensor(_)) => Ok(values[0].into()),
            (Item::Sequence(_), Item::Sequence(_)) => Ok(Item::Sequence(values)),
            (Item::Absent, Item::Absent) => Ok(Item::Absent),
            _ => Err(Error::unsupported("the two sides give results of different kinds")),
        }
    };
    if_true.iter().zip(if_false).map(merged).collect()
}

fn branch(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let side =
        |b: &mut Builder, side: bool| n.call(b, if side { "then_branch" } else { "else_branch" }, Vec::new(), None);
    let branch = branch_on(b, n.input(0)?)?;
    if let Some(taken) = branch.known() {
        return side(b, taken);
    }
    let both = |b: &mut Builder| {
        branch.enter(b, true)?;
        let if_true = side(b, true)?;
        branch.enter(b, false)?;
        let if_false = side(b, false)?;
        merge(b, &branch, &if_true, &if_false)
    };
    let (on_sizes, guards) = (b.known_sizes(n.input(0)?), b.guards.len());
    let merged = both(b);
    branch.leave(b);
    // Exporters write "squeeze this axis if it is 1" as a branch, whose sides differ in rank. A condition on sizes can
    // be settled as typical sizes would settle it, and each run held to that.
    match (merged, on_sizes.as_deref()) {
        (Err(error), Some([condition])) if matches!(error.cause(), Error::Graph(_)) => {
            let taken = condition.hint();
            b.forget_guards(guards);
            b.guard(condition - taken, "these sizes take a branch that gives another rank; lower for them with --dim")?;
            side(b, taken != 0)
        }
        (merged, _) => merged,
    }
}

fn fixed_steps(steps: &Dim) -> Result<usize> {
    match steps.as_usize() {
        Some(steps) if steps <= MAX_STEPS => Ok(steps),
        Some(_) => Err(Error::over_limit("the number of steps", MAX_STEPS)),
        None => Err(Error::unsupported(format!(
            "the number of steps, {steps}, must be known when lowering; fix it with --dim"
        ))),
    }
}

/// Splits a step's results into the carried ones and those that are stacked.
fn collect(mut results: Vec<Item>, carried: usize, stacks: &mut [Vec<Value>]) -> Result<Vec<Item>> {
    if results.len() < carried + stacks.len() {
        return Err(Error::malformed(format!("the body must have {} results", carried + stacks.len())));
    }
    for (stack, result) in stacks.iter_mut().zip(results.split_off(carried)) {
        stack.push(result.tensor()?);
    }
    Ok(results)
}

fn stacked(b: &mut Builder, steps: &[Value], axis: i64) -> Result<Value> {
    let first = *steps.first().ok_or_else(|| Error::unsupported("a loop of no steps cannot have stacked outputs"))?;
    Ok(stack(b, steps, axis_of(axis, b.rank(first) + 1)?)?)
}

fn repeat(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let count = match n.optional(0)?.and_then(|count| b.known_sizes(count)).as_deref() {
        Some([count]) if count.as_const().is_none() => fixed_steps(count).map(Some)?,
        _ => n.number(b, 0)?.map(|count| usize::try_from(count.to_i128().max(0)).unwrap_or(usize::MAX)),
    };
    let heeds_condition = n.optional(1)?.is_some();
    let mut going = n.optional(1)?.unwrap_or_else(|| b.scalar(DType::Bool, true));
    let mut carried = n.items().get(2..).unwrap_or_default().to_vec();
    let mut stacks = vec![Vec::new(); n.proto.outputs.len().saturating_sub(carried.len())];
    let mut done = b.scalar(DType::I64, 0);
    for step in 0..count.unwrap_or(usize::MAX) {
        let branch = branch_on(b, going)?;
        match branch.known() {
            Some(false) => break,
            _ if step == MAX_STEPS => return Err(Error::over_limit("the number of steps", MAX_STEPS)),
            Some(true) => {}
            // Every step is computed, and one after the end changes nothing.
            None if count.is_some_and(|count| count <= MAX_STEPS) => branch.enter(b, true)?,
            None => {
                return Err(Error::unsupported(format!(
                    "a loop that ends on its data needs a trip count up to {MAX_STEPS}"
                )));
            }
        }
        let before = [vec![going.into()], carried].concat();
        let inputs = [vec![b.scalar(DType::I64, step as i64).into()], before.clone()].concat();
        let mut after = collect(n.call(b, "body", inputs, Some(step))?, before.len(), &mut stacks)?;
        let ran = b.reshape(going, &[]).and_then(|going| b.cast(going, DType::I64))?;
        done = b.binary(Binary::Add, done, ran)?;
        if branch.known().is_none() {
            let shape = b.shape(going).to_vec();
            after[0] = b.reshape(after[0].tensor()?, &shape)?.into();
            after = merge(b, &branch, &after, &before)?;
        }
        going = if heeds_condition { after[0].tensor()? } else { going };
        carried = after.split_off(1);
    }
    for steps in stacks {
        let (all, done) = (stacked(b, &steps, 0)?, crate::onnx::node::sizes(b, done)?.remove(0));
        carried.push(b.narrow(all, 0, 0, done.maximum(&0.into()).minimum(&steps.len().into()))?.into());
    }
    Ok(carried)
}

fn scan(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    if n.opset >= 9 {
        return scan_one(b, n, n.inputs()?, "scan_input_directions");
    }
    // Opset 8 scans each member of a batch.
    if n.optional(0)?.is_some() {
        return Err(Error::unsupported("`sequence_lens` is not supported"));
    }
    let inputs = (1..n.items().len().max(2)).map(|index| n.input(index)).collect::<Result<Vec<_>>>()?;
    let mut stacks = vec![Vec::new(); n.proto.outputs.len()];
    for member in 0..fixed_steps(&b.extent(inputs[0], 0)?)? {
        let inputs = inputs.iter().map(|&input| pick(b, input, 0, member)).collect::<Result<_, _>>()?;
        collect(scan_one(b, n, inputs, "directions")?, 0, &mut stacks)?;
    }
    stacks.iter().map(|members| Ok(stacked(b, members, 0)?.into())).collect()
}

fn scan_one(b: &mut Builder, n: &Node, mut inputs: Vec<Value>, directions: &str) -> Result<Vec<Item>> {
    let listed = |name: &str, at: usize| n.ints(name).and_then(|values| values.get(at).copied()).unwrap_or(0);
    let states = inputs.len().checked_sub(n.count("num_scan_inputs", None)?);
    let mut scanned = Vec::new();
    for (at, x) in
        inputs.split_off(states.ok_or_else(|| Error::malformed("inputs are missing"))?).into_iter().enumerate()
    {
        let axis = axis_of(listed("scan_input_axes", at), b.rank(x))?;
        scanned.push((if listed(directions, at) == 0 { x } else { b.flip(x, axis)? }, axis));
    }
    let mut carried: Vec<Item> = inputs.into_iter().map(Item::from).collect();
    let mut stacks = vec![Vec::new(); n.proto.outputs.len().saturating_sub(carried.len())];
    for step in 0..fixed_steps(&b.extent(scanned[0].0, scanned[0].1)?)? {
        let states = carried.len();
        for &(x, axis) in &scanned {
            carried.push(pick(b, x, axis, step)?.into());
        }
        carried = collect(n.call(b, "body", carried, Some(step))?, states, &mut stacks)?;
    }
    for (at, mut steps) in stacks.into_iter().enumerate() {
        if listed("scan_output_directions", at) != 0 {
            steps.reverse();
        }
        carried.push(stacked(b, &steps, listed("scan_output_axes", at))?.into());
    }
    Ok(carried)
}
