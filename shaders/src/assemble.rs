//! Puts a plan and its kernels' variants together as a partition of the program, if they fit the target.

use std::ops::RangeInclusive;

use latite_ir::{Atom, Dim, Op};
use latite_plan::{Bindings, Memory, Plan, Resource, Weights};
use latite_schema::{
    Dispatch, Feature, Kernel, MAX_PAGES, MAX_SIZES, MAX_SLOTS, MAX_TENSOR_BYTES, MAX_TERMS, Partition, Place,
    Readback, Slot, Stage, Variant,
};

use crate::emit::{self, Command, Tables};
use crate::relays::Draft;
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
        } else if !tables.sizes[sizes..].iter().all(is_storable) {
            misfits.push((number, too_many_terms()));
        }
    }
    let mut reports = Vec::from_iter((!tables.faults.is_empty()).then_some(Resource::Status));
    reports.extend(written.iter().any(|(.., overflows)| !overflows.is_empty()).then_some(Resource::Overflow));
    let variants = written.iter().flat_map(|(number, variants, _)| variants.iter().map(|(it, _)| (*number, it)));
    let drafts = Draft::all(plan, variants);
    let (table, plainest) = (Draft::table(plan, &drafts), &profiles[profiles.len() - 1]);
    let relays = Vec::from_iter(drafts.iter().map(|draft| draft.dispatch(plan, plainest, &mut tables, table?)));
    reports.extend(table);
    plan.allocate(tables.scratch.into_iter().collect(), &reports, weights)?;

    let mut binder = Binder { plan, settings, bindings: Bindings::new(&plan.memory.tensors), sources };
    let (mut kernels, mut levels) = (Vec::new(), Vec::new());
    for (number, variants, overflows) in written {
        levels.push(plan.kernels[number].level);
        let kernel = &plan.kernels[number];
        let before = drafts.binary_search_by_key(&plan.stage(kernel.head), |draft| draft.stage + 1);
        match binder.kernel(kernel, variants, before.ok().map(|at| &drafts[at])) {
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
    let mut partition = Partition {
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
    };
    for (draft, dispatch) in drafts.iter().zip(relays) {
        if let Some((table, dispatch)) = table.zip(dispatch) {
            binder.add_relay(&mut partition, draft, numbers[&table], dispatch);
        }
    }
    Ok(Ok(partition))
}

/// A product of long sums has more terms than a program file takes.
fn is_storable(size: &Dim) -> bool {
    let is_short = |atom: &Atom| match atom {
        Atom::Symbol(_) => true,
        Atom::FloorDiv(a, b) | Atom::Mod(a, b) => is_storable(a) && is_storable(b),
        Atom::Min(sizes) | Atom::Max(sizes) => sizes.iter().all(is_storable),
    };
    size.terms().len() <= MAX_TERMS && size.terms().iter().flat_map(|term| &term.atoms).all(is_short)
}

fn too_many_terms() -> String {
    format!("room for a size of more than {MAX_TERMS} terms")
}

/// The partition's stages and its tensors' lifetimes, given the level of each kernel that it has.
fn stages(plan: &Plan, levels: &[usize]) -> (Vec<Stage>, Vec<RangeInclusive<u32>>) {
    let Memory { numbers, lifetimes, .. } = &plan.memory;
    let readback = |it: &latite_plan::Readback| Readback {
        tensor: numbers[&Resource::Tensor(it.value)],
        symbol: it.symbol.clone(),
    };
    let stages = plan.stages.iter().map(|stage| Stage {
        end: levels.partition_point(|&level| level < stage.levels.end) as u32,
        readbacks: stage.readbacks.iter().map(readback).collect(),
        guards: stage.guards.clone(),
        repeats: stage.repeats.clone(),
        relay: None,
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
        relay: Option<&Draft>,
    ) -> Result<Kernel, String> {
        let (plan, mut variants, mut missing, mut served) = (self.plan, Vec::new(), String::new(), false);
        for (kernels::Variant { name, when, completes, dispatches, .. }, classes) in all {
            let on_matrices = dispatches.iter().any(|dispatch| dispatch.needs(Feature::CooperativeMatrix));
            match dispatches.into_iter().map(|dispatch| self.dispatch(dispatch)).collect::<Result<Vec<_>, _>>() {
                Ok(bound) => {
                    served |= (when.is_empty() || completes)
                        && !on_matrices
                        && (classes.is_empty() || self.settings.target.open);
                    let number = |(source, dispatch): (Source, Dispatch)| {
                        let command = Command { need: plan.need(kernel.head).clone(), groups: dispatch.groups.clone() };
                        Dispatch {
                            shader: self.sources.add(source, &plan.node(kernel.head).origin.name),
                            command: relay.and_then(|it| it.commands.get_index_of(&command)).unwrap_or(0) as u32,
                            ..dispatch
                        }
                    };
                    variants.push(Variant { name, when, classes, dispatches: bound.into_iter().map(number).collect() });
                }
                Err(lacking) => missing = lacking,
            }
        }
        if !served {
            return Err(missing);
        }
        let (flops, bytes_moved) = (plan.flops(kernel), plan.bytes_moved(kernel));
        let groups = variants.iter().flat_map(|variant| &variant.dispatches).map(|dispatch| &dispatch.groups);
        if !groups.chain([&flops, &bytes_moved]).all(is_storable) {
            return Err(too_many_terms());
        }
        Ok(Kernel {
            kind: plan.label(kernel).to_owned(),
            nodes: plan.source_names(kernel),
            flops,
            bytes_moved,
            variants,
            when: Vec::from_iter([plan.need(kernel.head) - 1].into_iter().filter(|gap| !gap.is(0))),
            ..Kernel::default()
        })
    }

    /// Ends a stage with its relay's kernel. Where that does not fit the target, the host waits.
    fn add_relay(&mut self, partition: &mut Partition, draft: &Draft, table: u32, dispatch: emit::Dispatch) {
        let Some(relay) = draft.finish(self.plan, partition, table) else { return };
        let Ok((source, dispatch)) = self.dispatch(dispatch) else { return };
        let dispatches = vec![Dispatch { shader: self.sources.add(source, "a relay"), ..dispatch }];
        let variants = vec![Variant { name: "one thread".into(), dispatches, ..Variant::default() }];
        let kernel = Kernel { kind: "relay".into(), variants, ..Kernel::default() };
        partition.kernels.insert(partition.stages[draft.stage].end as usize, kernel);
        partition.stages[draft.stage..].iter_mut().for_each(|stage| stage.end += 1);
        partition.stages[draft.stage].relay = Some(relay);
    }

    fn dispatch(&self, dispatch: emit::Dispatch) -> Result<(Source, Dispatch), String> {
        let (target, numbers) = (&self.settings.target, &self.plan.memory.numbers);
        let slots: Vec<Slot> = dispatch.slots().map(|(it, written)| Slot { tensor: numbers[&it], written }).collect();
        if slots.len() + usize::from(dispatch.repeats.is_some()) > MAX_SLOTS {
            return Err(format!("{} tensors in one dispatch, which takes {MAX_SLOTS}", slots.len()));
        }
        // Every run would refuse it.
        let is_too_large = |slot: &Slot| {
            let tensor = &self.plan.memory.tensors[slot.tensor as usize];
            !matches!(tensor.place, Place::Pool { .. }) && tensor.bytes.range().0 > MAX_TENSOR_BYTES
        };
        if slots.iter().any(is_too_large) {
            return Err("addresses of over 32 bits, for a tensor of 4 GiB or more".into());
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
        Ok((
            source,
            Dispatch { groups: dispatch.groups, repeats: dispatch.repeats, slots, bindings, ..Dispatch::default() },
        ))
    }
}
