//! Puts a plan and its kernels' variants together as a partition of the program, if they fit the target.

use std::ops::RangeInclusive;

use latite_ir::{Op, Symbol};
use latite_plan::{Bindings, Memory, Plan, Resource, Weights};
use latite_schema::{
    Dispatch, Feature, Kernel, MAX_PAGES, MAX_SIZES, MAX_SLOTS, Partition, Readback, Slot, Stage, Variant,
};

use crate::emit::{self, Tables};
use crate::sources::{Source, Sources};
use crate::{Result, Settings, kernels};

/// The kernels that do not fit, by their place in the plan, each with what the target lacks for it.
pub type Misfits = Vec<(usize, String)>;

pub fn partition(
    plan: &mut Plan,
    settings: &Settings,
    weights: &mut Weights,
    sources: &mut Sources,
) -> Result<Result<Partition, Misfits>> {
    let (profiles, mut tables) = (settings.target.profiles(), Tables::default());
    let (mut written, mut misfits) = (Vec::new(), Vec::new());
    for (number, kernel) in plan.kernels.iter().enumerate() {
        if plan.work_items(kernel).is(0) {
            continue;
        }
        let sizes = tables.sizes.len();
        let variants = kernels::variants(plan, number, settings, &profiles, &mut tables);
        written.push((number, variants, Vec::from_iter(tables.overflows.drain(..))));
        if tables.sizes.len() > MAX_SIZES {
            misfits.push((number, format!("room for more than {MAX_SIZES} sizes that vary")));
            tables.sizes.truncate(sizes);
        }
    }
    let mut reports = Vec::from_iter((!tables.faults.is_empty()).then_some(Resource::Status));
    reports.extend(written.iter().any(|(.., overflows)| !overflows.is_empty()).then_some(Resource::Overflow));
    plan.allocate(tables.scratch.into_iter().collect(), &reports, weights)?;

    let mut binder = Binder { plan, settings, bindings: Bindings::new(&plan.memory.tensors), sources };
    let (mut kernels, mut levels) = (Vec::new(), Vec::new());
    for (number, variants, overflows) in written {
        levels.push(plan.kernels[number].level);
        match binder.kernel(&plan.kernels[number], variants) {
            Ok(kernel) => kernels.push(Kernel { overflows, ..kernel }),
            Err(missing) => misfits.push((number, missing)),
        }
    }
    if !misfits.is_empty() {
        return Ok(Err(misfits));
    }
    let (graph, numbers) = (&plan.graph, &plan.memory.numbers);
    let imported = |value| match *graph.op(value) {
        Op::Input(input) => Some((input as u32, *numbers.get(&Resource::Tensor(value))?)),
        _ => None,
    };
    let (stages, lifetimes) = if plan.is_staged() { stages(plan, &levels) } else { Default::default() };
    Ok(Ok(Partition {
        imports: graph.values().filter_map(imported).collect(),
        exports: (0..)
            .zip(graph.outputs.iter().map(|output| numbers[&Resource::Tensor(plan.home(output.value))]))
            .collect(),
        status: numbers.get(&Resource::Status).copied(),
        overflow: numbers.get(&Resource::Overflow).copied(),
        faults: tables.faults.into_iter().collect(),
        sizes: tables.sizes.into_iter().collect(),
        tensors: plan.memory.tensors.clone(),
        reaches: plan.memory.reaches.clone().into_iter().collect(),
        kernels,
        stages,
        lifetimes,
    }))
}

/// The partition's stages and its tensors' lifetimes, given the level of each kernel that it has.
fn stages(plan: &Plan, levels: &[usize]) -> (Vec<Stage>, Vec<RangeInclusive<u32>>) {
    let Memory { numbers, lifetimes, .. } = &plan.memory;
    let readback =
        |(value, symbol): &(_, Symbol)| Readback { tensor: numbers[&Resource::Tensor(*value)], symbol: symbol.clone() };
    let stages = plan.stages.iter().map(|stage| Stage {
        end: levels.partition_point(|&level| level < stage.levels.end) as u32,
        readbacks: stage.readbacks.iter().map(readback).collect(),
        guards: stage.guards.clone(),
        repeats: stage.repeats.clone(),
    });
    let stage_of = |level: &usize| plan.stages.partition_point(|stage| stage.levels.end <= *level) as u32;
    let mut spans = vec![0..=0; numbers.len()];
    for (resource, levels) in lifetimes {
        spans[numbers[resource] as usize] = stage_of(levels.start())..=stage_of(levels.end());
    }
    (stages.collect(), spans)
}

/// Gives shaders their headers. Each method's error is what the target lacks.
struct Binder<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    bindings: Bindings,
    sources: &'a mut Sources,
}

impl Binder<'_> {
    /// Keeps the variants that fit. They must serve at every size, on every device of a closed target.
    fn kernel(
        &mut self,
        kernel: &latite_plan::Kernel,
        all: Vec<(kernels::Variant, Vec<String>)>,
    ) -> Result<Kernel, String> {
        let (plan, mut variants, mut missing, mut served) = (self.plan, Vec::new(), String::new(), false);
        for (kernels::Variant { name, when, completes, dispatches, .. }, classes) in all {
            let on_matrices = dispatches.iter().any(|dispatch| dispatch.needs(Feature::CooperativeMatrix));
            match dispatches.into_iter().map(|dispatch| self.dispatch(dispatch)).collect::<Result<Vec<_>, _>>() {
                Ok(bound) => {
                    served |= (when.is_empty() || completes)
                        && !on_matrices
                        && (classes.is_empty() || self.settings.target.open);
                    let number = |(source, dispatch)| Dispatch {
                        shader: self.sources.add(source, &plan.node(kernel.head).origin.name),
                        ..dispatch
                    };
                    variants.push(Variant { name, when, classes, dispatches: bound.into_iter().map(number).collect() });
                }
                Err(lacking) => missing = lacking,
            }
        }
        if !served {
            return Err(missing);
        }
        Ok(Kernel {
            kind: plan.label(kernel).to_owned(),
            nodes: plan.source_names(kernel),
            flops: plan.flops(kernel),
            bytes_moved: plan.bytes_moved(kernel),
            variants,
            when: Vec::from_iter([plan.need(kernel.head) - 1].into_iter().filter(|gap| !gap.is(0))),
            ..Kernel::default()
        })
    }

    fn dispatch(&self, dispatch: emit::Dispatch) -> Result<(Source, Dispatch), String> {
        let (target, numbers) = (&self.settings.target, &self.plan.memory.numbers);
        let slots: Vec<Slot> = dispatch.slots().map(|(it, written)| Slot { tensor: numbers[&it], written }).collect();
        if slots.len() > MAX_SLOTS {
            return Err(format!("{} tensors in one dispatch, which takes {MAX_SLOTS}", slots.len()));
        }
        let bindings = match dispatch.needs(Feature::BufferAddress) {
            true => Vec::new(),
            false => self.bindings.for_slots(&slots, &target.capabilities.limits),
        };
        if bindings.iter().any(|binding| binding.pages > MAX_PAGES) {
            return Err(format!("{}, for a tensor of over 4 GiB", Feature::BufferAddress));
        }
        let (header, requires) = dispatch.header(self.plan, &bindings);
        if let Some(missing) = target.capabilities.missing(&requires).filter(|_| !target.open) {
            return Err(missing);
        }
        let source = Source { header, generated: dispatch.text, templates: dispatch.templates, requires };
        Ok((source, Dispatch { shader: 0, groups: dispatch.groups, slots, bindings }))
    }
}
