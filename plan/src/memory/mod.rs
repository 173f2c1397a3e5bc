//! Gives every tensor a place: weights and states in the program's pools, and the rest in an arena or a texture.

mod arena;
mod bindings;
mod images;
mod reach;

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use latite_ir::{DType, Dim, Op, Type, Value};
use latite_schema::{DeviceTensor, Place};

pub use arena::aligned;
pub use bindings::Bindings;
pub use reach::KEYS_PAST_LIMIT;

use crate::weights::Location;
use crate::{Format, Plan, Result, Role, Weights};

/// Memory that a dispatch can reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Resource {
    /// A value that is its own [home](Plan::home).
    Tensor(Value),
    /// By its place in [`Memory::scratch`].
    Scratch(usize),
    /// The word through which a kernel reports a bad index.
    Status,
    /// A word for each kernel, through which it reports a value that f16 cannot hold.
    Overflow,
    /// The table that each [relay](latite_schema::Relay) fills in its turn.
    Relay { rows: usize },
}

/// A tensor that passes between the dispatches of one variant.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Scratch {
    /// By its place in [`Plan::kernels`].
    pub kernel: usize,
    pub name: &'static str,
    pub ty: Type,
    /// It is zero when the variant starts, which must leave it so. Such a tensor has a fixed size, and lies in a pool.
    pub zeroed: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Memory {
    pub scratch: Vec<Scratch>,
    /// The first and last level at which each resource is in use.
    pub lifetimes: BTreeMap<Resource, RangeInclusive<usize>>,
    pub tensors: Vec<DeviceTensor>,
    /// Each resource's place in `tensors`.
    pub numbers: BTreeMap<Resource, u32>,
    /// For each pool that grows with use: a bound on the rows that a run touches.
    pub reaches: BTreeMap<u32, Dim>,
}

impl Memory {
    fn add(&mut self, resource: Resource, tensor: DeviceTensor) {
        self.numbers.insert(resource, self.tensors.len() as u32);
        self.tensors.push(tensor);
    }
}

pub fn run(plan: &Plan, scratch: Vec<Scratch>, reports: &[Resource], weights: &mut Weights) -> Result<Memory> {
    let lifetimes = lifetimes(plan, &scratch, reports);
    let (mut memory, mut unplaced, mut in_arena) = (Memory::default(), Vec::new(), Vec::new());
    let (mut textures, mut in_images) = (Vec::new(), Vec::new());
    let (mut carried, reaches) = (carried_bytes(plan), reach::of_states(plan));
    for (&resource, levels) in &lifetimes {
        let reach = if let Resource::Tensor(value) = resource { reaches.get(&value) } else { None };
        let mut tensor = describe(plan, &scratch, resource, reach, weights)?;
        tensor.bytes = carried.remove(&resource).unwrap_or(tensor.bytes);
        if let (Place::Pool { pool, .. }, Some(reach)) = (&tensor.place, reach)
            && weights.pools[*pool as usize].rows > 0
        {
            memory.reaches.entry(*pool).and_modify(|most| *most = most.maximum(reach)).or_insert(reach.clone());
        }
        if let Place::Arena { .. } = tensor.place {
            in_arena.push(arena::Lifetime { bytes: tensor.bytes.clone(), levels: levels.clone() });
            unplaced.push((resource, tensor));
        } else if let Place::Texture { slice, contents: None, .. } = tensor.place {
            in_images.push(images::Wanted { slice, bytes: tensor.bytes.hint(), levels: levels.clone() });
            textures.push((resource, tensor));
        } else {
            memory.add(resource, tensor);
        }
    }
    for (index, owner) in images::share(&in_images) {
        let (slice, shares) = (in_images[index].slice, owner.map(|owner| memory.numbers[&textures[owner].0]));
        let (resource, tensor) = textures[index].clone();
        memory.add(resource, DeviceTensor { place: Place::Texture { slice, shares, contents: None }, ..tensor });
    }
    for (index, below) in arena::stack(&in_arena) {
        let above = below.iter().map(|&lower| memory.numbers[&unplaced[lower].0]).collect();
        let (resource, tensor) = unplaced[index].clone();
        memory.add(resource, DeviceTensor { place: Place::Arena { above }, ..tensor });
    }
    Ok(Memory { scratch, lifetimes, ..memory })
}

/// The room for each carried value, which also takes its first and its next, whose sizes may differ from its own.
fn carried_bytes(plan: &Plan) -> HashMap<Resource, Dim> {
    let room = |(carry, next): (Value, Value)| {
        let [own, first, next] = [carry, plan.assignments(carry)[0], next].map(|value| plan.stored_bytes(value));
        (Resource::Tensor(carry), own.maximum(&first).maximum(&next))
    };
    plan.graph.loops().flat_map(|repeat| plan.graph.carried(repeat)).map(room).collect()
}

fn lifetimes(plan: &Plan, scratch: &[Scratch], reports: &[Resource]) -> BTreeMap<Resource, RangeInclusive<usize>> {
    let last_level = |stage: usize| plan.stages[stage].levels.end - 1;
    let end = last_level(plan.stages.len() - 1);
    let mut lifetimes = BTreeMap::from_iter(reports.iter().map(|&report| (report, 0..=end)));
    let mut touch = |value: Value, level: usize| {
        let home = plan.home(value);
        let first = if let Op::Input(_) = plan.graph.op(home) { 0 } else { level };
        let levels = lifetimes.entry(Resource::Tensor(home)).or_insert(first..=level);
        *levels = *levels.start()..=level.max(*levels.end());
    };
    for kernel in &plan.kernels {
        kernel.reads.iter().chain(&kernel.stores).for_each(|&value| touch(value, kernel.level));
    }
    plan.graph.outputs.iter().for_each(|output| touch(output.value, end));
    let mut read_at = end;
    for (number, stage) in plan.stages.iter().enumerate().rev() {
        read_at = if stage.relays { read_at } else { last_level(number) };
        stage.readbacks.iter().for_each(|readback| touch(readback.value, read_at));
    }
    // What comes into a loop is read again in the next pass.
    for (number, stage) in plan.stages.iter().enumerate() {
        let Some(repeats) = &stage.repeats else { continue };
        let (first, last) = (stage.levels.start, last_level(number + repeats.stages as usize - 1));
        for levels in lifetimes.values_mut().filter(|levels| *levels.start() < first && first <= *levels.end()) {
            *levels = *levels.start()..=last.max(*levels.end());
        }
    }
    for (number, scratch) in scratch.iter().enumerate() {
        let level = plan.kernels[scratch.kernel].level;
        lifetimes.insert(Resource::Scratch(number), level..=level);
    }
    lifetimes
}

/// A tensor of the arena is not yet above any other, and no texture shares an image.
fn describe(
    plan: &Plan,
    scratch: &[Scratch],
    resource: Resource,
    reach: Option<&Dim>,
    weights: &mut Weights,
) -> Result<DeviceTensor> {
    let in_arena = || Place::Arena { above: Vec::new() };
    let pooled = |Location { pool, offset }| Place::Pool { pool, offset };
    let plain = |name: &str, ty: &Type, place| {
        Ok(DeviceTensor {
            name: name.into(),
            description: ty.to_string(),
            dtype: Some(ty.dtype),
            bytes: ty.bytes(),
            place,
        })
    };
    let value = match resource {
        Resource::Tensor(value) => value,
        Resource::Scratch(number) => {
            let Scratch { name, ty, zeroed, .. } = &scratch[number];
            return plain(
                name,
                ty,
                if *zeroed { pooled(weights.place_zeros(ty.bytes().hint() as u64)) } else { in_arena() },
            );
        }
        Resource::Status => return plain("status", &Type { dtype: DType::U32, shape: Vec::new() }, in_arena()),
        Resource::Overflow => {
            let kernels = plan.kernels.len() + plan.stages.iter().filter(|stage| stage.relays).count();
            return plain("overflow", &Type::new(DType::U32, [kernels]), in_arena());
        }
        Resource::Relay { rows } => return plain("relay", &Type::new(DType::U32, [rows, 4]), in_arena()),
    };
    let (graph, storage) = (&plan.graph, plan.storage(value));
    let mut bytes = plan.stored_bytes(value);
    let place = match (graph.op(value), storage.texture) {
        (_, Some(slice)) if plan.role(value) == Role::Weight => {
            Place::Texture { slice, shares: None, contents: Some(weights.add_texture(graph, value, storage)?) }
        }
        _ if plan.role(value) == Role::Weight => pooled(weights.place_weight(graph, value, storage)?),
        (Op::State(state), _) => {
            let (location, room) = weights.place_state(&graph.states[*state], storage.format, reach)?;
            bytes = (room as i64).into();
            pooled(location)
        }
        (_, Some(slice)) => Place::Texture { slice, shares: None, contents: None },
        (_, None) => in_arena(),
    };
    let (name, description) = (plan.tensor_name(value).to_owned(), plan.stored_type(value));
    let dtype = if let Format::Plain(dtype) = storage.format { Some(dtype) } else { None };
    Ok(DeviceTensor { name, description, dtype, bytes, place })
}
