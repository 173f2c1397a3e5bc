//! Each kernel's variants: which templates, with which tile, on which device. An op has a folder, Rust beside GLSL.

mod attention;
mod custom;
mod fourier;
mod map;
mod matmul;
mod normalize;
mod recurrent;
mod reduce;
mod rows;
mod scan;
mod scatter;
mod sort;
mod suppress;

use latite_devices::{Character, Class, Fault, Profile};
use latite_ir::{Composite, DType, Dim, Op, Type, Value};
use latite_plan::coords::{Coords, permuted, unflatten};
use latite_plan::{Kernel, Plan, Scratch};
use latite_schema::{Feature, Limits};

use crate::Settings;
use crate::emit::{Dispatch, Launch, Shader, Tables};

/// The widest subgroup that Vulkan allows.
const WIDEST_SUBGROUP: i64 = 128;

/// One way to run a kernel.
#[derive(PartialEq)]
pub struct Variant {
    pub name: String,
    /// It is for the sizes at which each of these is at least 0.
    pub when: Vec<Dim>,
    /// It takes all the sizes that the variants before it leave, and those fit wherever it does.
    pub completes: bool,
    /// At its sizes it beats the variants on matrix cores, which otherwise come first.
    pub beats_matrices: bool,
    /// No class with this fault may borrow it.
    pub avoids: Option<Fault>,
    pub dispatches: Vec<Dispatch>,
}

impl Variant {
    fn new(name: impl Into<String>, dispatches: impl Into<Vec<Dispatch>>) -> Self {
        Self {
            name: name.into(),
            when: Vec::new(),
            completes: false,
            beats_matrices: false,
            avoids: None,
            dispatches: dispatches.into(),
        }
    }

    /// For the sizes at which each of `when` is at least 0.
    fn only(self, mut when: Vec<Dim>) -> Self {
        when.retain(|condition| !condition.is_non_negative());
        Self { when, ..self }
    }
}

/// One kernel on one profile.
pub struct Context<'a> {
    plan: &'a Plan,
    /// The kernel's place in the plan.
    number: usize,
    kernel: &'a Kernel,
    settings: &'a Settings,
    profile: &'a Profile,
    tables: &'a mut Tables,
}

/// The variants of the plan's kernel `number` in order of preference, each with the classes of device that it is for.
pub fn variants(
    plan: &Plan,
    number: usize,
    settings: &Settings,
    profiles: &[Profile],
    tables: &mut Tables,
) -> Vec<(Variant, Vec<String>)> {
    let mut lists: Vec<(Vec<Variant>, Vec<String>)> = Vec::new();
    for profile in profiles {
        let kernel = &plan.kernels[number];
        let mut list = for_profile(&mut Context { plan, number, kernel, settings, profile, tables });
        if settings.target.open && !profile.classes.is_empty() && !profile.has(Feature::BufferAddress) {
            // The rest would differ too little from the plainest to be worth their room.
            let gains = |it: &Dispatch| {
                [Feature::Subgroups, Feature::Float16, Feature::IntegerDot].into_iter().any(|gain| it.needs(gain))
            };
            list.truncate(
                list.iter().rposition(|variant| variant.dispatches.iter().any(gains)).map_or(0, |last| last + 1),
            );
        }
        match lists.last_mut() {
            _ if list.is_empty() => {}
            Some((last, classes)) if *last == list && profile.classes.is_empty() => classes.clear(),
            Some((last, classes)) if *last == list && !classes.is_empty() => {
                classes.extend(profile.classes.iter().cloned());
                classes.sort();
                classes.dedup();
            }
            _ => lists.push((list, profile.classes.clone())),
        }
    }
    let marked = lists.into_iter().flat_map(|(list, classes)| list.into_iter().map(move |it| (it, classes.clone())));
    let mut variants: Vec<_> = marked.collect();
    for (variant, classes) in &mut variants {
        let suffers = |class: &Class| variant.avoids.is_some_and(|fault| class.character.has(fault));
        classes.retain(|name| !Class::named(name).is_some_and(suffers));
    }
    variants.sort_by_key(|(variant, _)| !variant.beats_matrices);
    variants
}

fn for_profile(context: &mut Context) -> Vec<Variant> {
    let op = context.plan.graph.op(context.kernel.head);
    match op {
        Op::MatMul => matmul::variants(context),
        Op::Attention { .. } => attention::variants(context),
        _ if context.profile.matrix.is_some() => Vec::new(),
        Op::Reduce { .. } | Op::ArgReduce { .. } => reduce::variants(context),
        Op::Softmax { .. } | Op::Norm { .. } => normalize::variants(context),
        Op::Scan { .. } => scan::variants(context),
        Op::ArgSort { .. } => sort::variants(context),
        Op::Recurrent(cell) => recurrent::variants(context, *cell),
        Op::Scatter { .. } => scatter::variants(context),
        _ if latite_plan::finds_survivors(op) => suppress::variants(context),
        Op::Foreign(foreign) => match op.composite() {
            Some(Composite::Fourier { inverse }) => fourier::variants(context, inverse),
            _ => custom::variants(context, foreign),
        },
        _ => map::variants(context),
    }
}

impl Context<'_> {
    fn shader(&mut self) -> Shader<'_> {
        Shader::new(self.plan, self.kernel, self.profile, self.tables)
    }

    /// A tensor for one dispatch to write and a later one to read. Variants that ask for the same one share it.
    fn scratch(&mut self, name: &'static str, dtype: DType, elements: Dim) -> usize {
        let ty = Type::new(dtype, [elements]);
        self.tables.scratch.insert_full(Scratch { kernel: self.number, name, ty, zeroed: false }).0
    }

    /// A scratch tensor of counters that start at zero, and that the variant must leave at zero.
    fn counters(&mut self, count: i64) -> usize {
        let ty = Type::new(DType::U32, [Dim::from(count)]);
        self.tables.scratch.insert_full(Scratch { kernel: self.number, name: "counters", ty, zeroed: true }).0
    }

    /// Whether to keep the runners-up.
    fn is_tunable(&self) -> bool {
        self.settings.tunable && self.profile.tunable
    }

    fn limits(&self) -> Limits {
        self.profile.capabilities.limits
    }

    fn character(&self) -> Character {
        self.profile.character
    }

    /// How many threads it takes to keep the device busy.
    fn busy_threads(&self) -> i64 {
        self.character().busy_threads().into()
    }

    /// What a workgroup's size must be a multiple of, for its subgroups to be full.
    fn granule(&self) -> i64 {
        match self.profile {
            profile if !profile.has(Feature::Subgroups) => 1,
            profile if profile.classes.is_empty() => WIDEST_SUBGROUP,
            profile => {
                profile.character.lanes.max(profile.capabilities.subgroup_sizes.first().map_or(1, |&it| it)).into()
            }
        }
    }

    fn operand(&self, number: usize) -> Value {
        self.plan.node(self.kernel.head).inputs[number]
    }

    /// A workgroup size of at most `wanted`, which is a power of two.
    fn threads(&self, wanted: i64) -> i64 {
        wanted.min(floor_power(self.limits().invocations.into()))
    }

    /// Whether every device of the target has matrix cores.
    fn has_matrices(&self) -> bool {
        self.settings.target.matrix_unit().is_some()
    }

    fn shared_bytes(&self) -> i64 {
        self.limits().shared_bytes.into()
    }

    /// The fewest bits an element takes among the largest tensors behind `value`.
    fn element_bits(&self, value: Value) -> i64 {
        let plan = self.plan;
        let stored = plan.sources(value).into_iter().filter(|&read| plan.in_memory(read));
        let largest = stored.max_by_key(|&read| plan.graph.ty(read).elements().hint());
        largest.map_or(32, |read| plan.storage(read).format.bits())
    }

    /// The axis of `value` along which neighbours lie next to each other in memory.
    fn contiguous_axis(&self, value: Value) -> Option<usize> {
        let shape = self.plan.graph.shape(value);
        self.plan.orders[value.index()].iter().copied().rfind(|&axis| !shape[axis].is(1))
    }

    fn stores_texture(&self) -> bool {
        self.kernel.stores.iter().any(|&value| self.plan.storage(value).texture.is_some())
    }
}

/// Finishes a shader whose threads each take one of `items`, and do not cooperate.
fn one_item_each(mut shader: Shader, templates: &'static [&'static str], threads: i64, items: &Dim) -> Dispatch {
    shader.define_size("ITEMS", items);
    shader.finish(Launch {
        templates,
        threads,
        groups: items.ceil_div(&threads.into()),
        shared_bytes: 0,
        features: &[],
    })
}

fn ceil_div(a: i64, b: i64) -> i64 {
    a.saturating_add(b - 1) / b
}

fn floor_power(value: i64) -> i64 {
    1 << value.max(1).ilog2()
}

fn ceil_power(value: i64) -> i64 {
    (value.clamp(1, 1 << 40) as u64).next_power_of_two() as i64
}

/// Some of a tensor's axes, walked as one.
pub struct Joined {
    axes: Vec<usize>,
    shape: Vec<Dim>,
}

impl Joined {
    fn new(shape: &[Dim], axes: impl IntoIterator<Item = usize>) -> Self {
        let axes: Vec<usize> = axes.into_iter().collect();
        Self { shape: permuted(shape, &axes), axes }
    }

    fn len(&self) -> Dim {
        self.shape.iter().product()
    }
}

/// The coordinates for a position on each of `parts`. Other axes are at 0.
fn locate(rank: usize, parts: &[&Joined], positions: &[Dim]) -> Coords {
    let mut coords = vec![Dim::default(); rank];
    for (part, position) in parts.iter().zip(positions) {
        part.axes.iter().zip(unflatten(position, &part.shape)).for_each(|(&axis, at)| coords[axis] = at);
    }
    coords
}
