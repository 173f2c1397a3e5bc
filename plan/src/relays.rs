//! Finds the stages whose readbacks are bounded, so that the next stage can be laid out before they are known.

use latite_ir::{Guard, Symbol};

use crate::Plan;
use crate::stages::{Readback, Stage};

pub fn run(plan: &mut Plan) {
    let mut goes_on = vec![false; plan.stages.len()];
    for kernel in &plan.kernels {
        plan.stage(kernel.head).checked_sub(1).into_iter().for_each(|before| goes_on[before] = true);
    }
    // Only the host can start a loop, or another pass.
    for (number, stage) in plan.stages.iter().enumerate() {
        if let Some(repeats) = &stage.repeats {
            goes_on[number - 1] = false;
            goes_on[number + repeats.stages as usize - 1] = false;
        }
    }
    for (Stage { readbacks, guards, relays, .. }, goes_on) in plan.stages.iter_mut().zip(goes_on) {
        let mut is_bounded = |readback: &mut Readback| {
            guards.iter().for_each(|guard| narrow(readback, guard));
            readback.most.as_const().is_none_or(|most| most < Symbol::UNBOUNDED)
        };
        *relays = goes_on && !readbacks.is_empty() && readbacks.iter_mut().all(&mut is_bounded);
    }
}

/// Leaves out the values at either end that a guard on this size alone refuses.
fn narrow(readback: &mut Readback, Guard { must_be_zero: gap, .. }: &Guard) {
    if !gap.symbols().iter().eq([&readback.symbol]) {
        return;
    }
    let may_pass = |bounds| {
        let (low, high) = gap.range_where(&|_| Some(bounds));
        low <= 0 && 0 <= high
    };
    let (least, most) = (readback.least, readback.most.range().1.min(Symbol::UNBOUNDED));
    let first = first_from(least, most, |at| may_pass((least, at)));
    let last = first_from(first, most, |at| !may_pass((at + 1, most)));
    readback.least = first;
    if last < most {
        readback.most = readback.most.minimum(&last.into());
    }
}

/// The least number of `least..most` for which a rising condition holds, or else `most`.
fn first_from(mut least: i64, mut most: i64, holds: impl Fn(i64) -> bool) -> i64 {
    while least < most {
        let middle = least.midpoint(most).min(most - 1);
        if holds(middle) { most = middle } else { least = middle + 1 }
    }
    least
}
