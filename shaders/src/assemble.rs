//! Lists a plan's tensors and dispatches as the program holds them.

use std::collections::{BTreeMap, BTreeSet};

use latite_ir::{DType, Dim, Op, Value};
use latite_schema::{DeviceTensor, Dispatch, Feature, Partition, Place, Slot, Variant};

use crate::emit::{Bound, Draft, Slots, Tables};
use crate::memory::{self, Lifetime};
use crate::plan::{Format, Kernel, Plan, Role};
use crate::sources::{Source, Sources};
use crate::weights::{Location, Weights};
use crate::{Error, Result, Settings, kernels, tier, windows};

struct Written<'a> {
    kernel: &'a Kernel,
    slots: Slots,
    drafts: Vec<Draft>,
}

pub fn partition(plan: &Plan, settings: &Settings, weights: &mut Weights, sources: &mut Sources) -> Result<Partition> {
    let (graph, tiers, mut tables) = (&plan.graph, tier::tiers(&settings.target), Tables::default());
    let mut written = Vec::new();
    for kernel in plan.kernels.iter().filter(|kernel| !kernels::work_items(plan, kernel).is(0)) {
        let mut slots = Slots::default();
        let drafts = kernels::variants(plan, kernel, settings, &tiers, &mut slots, &mut tables);
        written.push(Written { kernel, slots, drafts });
    }

    let end = plan.kernels.last().map_or(0, |kernel| kernel.level);
    let mut levels: BTreeMap<Bound, (usize, usize)> = BTreeMap::new();
    let mut touch = |bound: Bound, level: usize| {
        levels.entry(bound).and_modify(|span| *span = (span.0.min(level), span.1.max(level))).or_insert((level, level));
    };
    for Written { kernel, slots, .. } in &written {
        for &(bound, _) in slots.list() {
            touch(bound, kernel.level);
            match bound {
                Bound::Status => [0, end].into_iter().for_each(|level| touch(bound, level)),
                Bound::Tensor(value) if matches!(graph.op(value), Op::Input(_)) => touch(bound, 0),
                Bound::Tensor(_) => {}
            }
        }
    }
    graph.outputs.iter().for_each(|output| touch(Bound::Tensor(output.value), end));

    let (tensors, numbers) = place(plan, &levels, weights)?;
    let reaches = windows::reaches(&tensors);
    let mut dispatches = Vec::new();
    for Written { kernel, slots, drafts } in written {
        let name = &plan.node(kernel.head).origin.name;
        let listed: Vec<Slot> =
            slots.list().iter().map(|&(bound, written)| Slot { tensor: numbers[&bound], written }).collect();
        let (mut variants, mut missing) = (Vec::new(), None);
        for draft in drafts {
            let limits = &settings.target.capabilities.limits;
            let windows = if draft.addresses { Vec::new() } else { windows::bind(&listed, &reaches, limits) };
            let (header, requires) = draft.header(plan, &slots, &windows);
            let mut judged = requires.clone();
            // The registry has let f64 through, and the runtime names it if the device lacks it.
            judged.features.retain(|&feature| feature != Feature::Float64);
            missing = settings.target.capabilities.missing(&judged).filter(|_| !settings.target.open);
            if missing.is_none() {
                let source = Source { header, generated: draft.text, templates: draft.templates, requires };
                let shader = sources.add(source, name);
                let dispatches =
                    vec![Dispatch { shader, groups: draft.groups, slots: listed.clone(), bindings: windows }];
                variants.push(Variant { name: draft.name, when: draft.when, classes: Vec::new(), dispatches });
            }
        }
        let slots_missing =
            (listed.len() > latite_schema::MAX_SLOTS).then(|| format!("it uses {} tensors", listed.len()));
        if let Some(missing) = slots_missing.or(missing.filter(|_| variants.is_empty())) {
            return Err(Error::BeyondTarget { node: name.clone(), missing });
        }
        dispatches.push(latite_schema::Kernel {
            kind: kernels::label(plan, kernel).to_owned(),
            nodes: source_nodes(plan, kernel),
            flops: kernels::flops(plan, kernel),
            bytes_moved: bytes_moved(plan, kernel),
            overflows: Vec::new(),
            variants,
        });
    }

    let imported = |(bound, &tensor): (&Bound, &u32)| match bound {
        Bound::Tensor(value) => {
            if let Op::Input(input) = graph.op(*value) {
                Some((*input as u32, tensor))
            } else {
                None
            }
        }
        Bound::Status => None,
    };
    Ok(Partition {
        imports: numbers.iter().filter_map(imported).collect(),
        exports: (0..)
            .zip(&graph.outputs)
            .map(|(number, output)| (number, numbers[&Bound::Tensor(output.value)]))
            .collect(),
        status: numbers.get(&Bound::Status).copied(),
        faults: tables.faults,
        sizes: tables.sizes.iter().map(Dim::from).collect(),
        tensors,
        kernels: dispatches,
        ..Partition::default()
    })
}

fn place(
    plan: &Plan,
    levels: &BTreeMap<Bound, (usize, usize)>,
    weights: &mut Weights,
) -> Result<(Vec<DeviceTensor>, BTreeMap<Bound, u32>)> {
    let graph = &plan.graph;
    let (mut tensors, mut numbers, mut arena) = (Vec::new(), BTreeMap::new(), Vec::new());
    for (&bound, &(first, last)) in levels {
        let pooled = |Location { pool, offset }| Place::Pool { pool, offset };
        let place = match bound {
            Bound::Tensor(value) => match (graph.op(value), plan.storage(value)) {
                (_, storage) if plan.role(value) == Role::Weight => {
                    Some(pooled(weights.place_weight(graph, value, storage)?))
                }
                (Op::State(state), storage) => {
                    Some(pooled(weights.place_state(&graph.states[*state], storage.format)?))
                }
                (_, storage) => {
                    storage.texture.map(|t| Place::Texture { texel_bytes: 16, width: t.width, height: t.height })
                }
            },
            Bound::Status => None,
        };
        match place {
            Some(place) => {
                numbers.insert(bound, tensors.len() as u32);
                tensors.push(describe(plan, bound, place));
            }
            None => arena.push((bound, Lifetime { bytes: bound_bytes(plan, bound), levels: first..=last })),
        }
    }
    let (bounds, lifetimes): (Vec<Bound>, Vec<Lifetime>) = arena.into_iter().unzip();
    for (tensor, below) in memory::stack(&lifetimes) {
        let above = below.iter().map(|&lower| numbers[&bounds[lower]]).collect();
        numbers.insert(bounds[tensor], tensors.len() as u32);
        tensors.push(describe(plan, bounds[tensor], Place::Arena { above }));
    }
    Ok((tensors, numbers))
}

fn stored_bytes(plan: &Plan, value: Value) -> Dim {
    (plan.graph.ty(value).elements() * plan.storage(value).format.bits()).ceil_div(&8.into())
}

fn bound_bytes(plan: &Plan, bound: Bound) -> Dim {
    match bound {
        Bound::Tensor(value) => stored_bytes(plan, value),
        Bound::Status => DType::U32.size().into(),
    }
}

fn describe(plan: &Plan, bound: Bound, place: Place) -> DeviceTensor {
    let bytes = bound_bytes(plan, bound);
    let Bound::Tensor(value) = bound else {
        return DeviceTensor {
            name: "status".into(),
            description: "u32[]".into(),
            dtype: Some(DType::U32),
            bytes,
            place,
        };
    };
    let (graph, storage) = (&plan.graph, plan.storage(value));
    let name = match graph.op(value) {
        Op::Input(input) => &graph.inputs[*input].name,
        Op::State(state) => &graph.states[*state].name,
        _ => &graph.node(value).origin.name,
    };
    let mut description = match storage.format {
        Format::Plain(dtype) => format!("{dtype}{:?}", graph.shape(value)),
        Format::Nibble { bias } => format!("{}4{:?}", if bias == 0 { 'u' } else { 'i' }, graph.shape(value)),
    };
    if !storage.order.iter().filter(|&&axis| !graph.shape(value)[axis].is(1)).is_sorted() {
        description += &format!(" in order {:?}", storage.order);
    }
    let dtype = if let Format::Plain(dtype) = storage.format { Some(dtype) } else { None };
    DeviceTensor { name: name.clone(), description, dtype, bytes, place }
}

/// A gather or scatter touches only part of its table, so nothing counts for more than the kernel's own size.
fn bytes_moved(plan: &Plan, kernel: &Kernel) -> Dim {
    let items = kernels::work_items(plan, kernel);
    let sparse = matches!(kernels::label(plan, kernel), "map" | "scatter");
    let moved = |&value: &Value| {
        let whole = stored_bytes(plan, value);
        if sparse { whole.minimum(&(&items * (plan.storage(value).format.bits() / 8).max(1))) } else { whole }
    };
    kernel.reads.iter().chain(&kernel.stores).collect::<BTreeSet<_>>().into_iter().map(moved).sum()
}

fn source_nodes(plan: &Plan, kernel: &Kernel) -> Vec<String> {
    let own = || std::iter::once(kernel.head).chain(kernel.epilogue.iter().copied());
    let roots = own().filter(|&value| plan.role(value) == Role::Owned);
    let inline = roots.flat_map(|root| plan.behind(root)).filter(|&value| plan.role(value) == Role::Inline);
    let mut seen = BTreeSet::new();
    let names = own().chain(inline).collect::<BTreeSet<_>>().into_iter().map(|value| &plan.node(value).origin.name);
    names.filter(|name| !name.is_empty() && seen.insert(*name)).cloned().collect()
}
