//! Writes the part of a shader that is particular to one kernel: its sizes, a *reader* for each operand, and a
//! *finisher* that runs the epilogue and stores. Templates call these, and know nothing of strides, formats or fusion.
//!
//! Readers and finishers work on several neighbouring elements, the *lanes*. Each lane's address is a symbolic
//! expression, so wide loads and stores appear wherever the lanes provably share an aligned word.

mod access;
mod exactness;
mod function;
mod header;
mod library;
mod overflow;
mod pieces;
mod pull;
mod push;
mod relay;
mod scalar;
mod scratch;
mod texture;

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use indexmap::{IndexMap, IndexSet};
use latite_devices::Profile;
use latite_ir::{DType, Dim, Scalar, Value};
use latite_plan::{Kernel, Plan, Resource, Scratch};
use latite_schema::{Feature, Limits, Requirements};

pub use library::library_for;
pub use pull::{Form, Reader};
pub use relay::Command;
pub use scalar::{glsl_type, identity, literal};

use access::Accessor;
use function::Function;

pub const MAIN: &str = include_str!("main.glsl");

/// What the kernels of a partition share.
#[derive(Default)]
pub struct Tables {
    pub sizes: IndexSet<Dim>,
    pub faults: IndexSet<String>,
    /// Those of the kernel that is being written.
    pub overflows: IndexSet<String>,
    pub scratch: IndexSet<Scratch>,
}

/// One axis that a reader or finisher takes a position on.
#[derive(Clone)]
pub struct Axis {
    pub extent: Dim,
    /// Whether callers may pass positions past the end, where a reader gives zeros and a finisher does nothing.
    pub checked: bool,
}

impl Axis {
    pub fn exact(extent: &Dim) -> Self {
        Self { extent: extent.clone(), checked: false }
    }

    /// An axis that is covered by whole tiles of `tile` elements.
    pub fn tiled(extent: &Dim, tile: i64) -> Self {
        Self { extent: extent.clone(), checked: extent.common_factor() % tile != 0 }
    }
}

/// A shader being written.
pub struct Shader<'a> {
    pub plan: &'a Plan,
    pub kernel: &'a Kernel,
    pub profile: &'a Profile,
    tables: &'a mut Tables,
    /// The nodes whose floats are `precise`.
    exact: BTreeSet<Value>,
    text: String,
    interface: Interface,
}

/// How a shader reaches memory.
#[derive(Default, PartialEq)]
struct Interface {
    /// Each with whether it is written. They are numbered by first use, so that like kernels get the same text.
    slots: IndexMap<Resource, bool>,
    accessors: BTreeSet<(usize, Accessor)>,
    /// The slots through which its workgroups pass each other data.
    coherent: BTreeSet<usize>,
    /// It rounds to f16 by conversion, and so must ask for a rounding mode.
    converts_halves: bool,
    /// How many vectors of the uniform buffer it reads.
    size_vectors: usize,
    /// The [overflows](Tables::overflows) that it looks out for.
    watched: BTreeSet<usize>,
}

/// How a finished shader is launched.
pub struct Launch {
    pub templates: &'static [&'static str],
    pub threads: i64,
    pub groups: Dim,
    pub shared_bytes: i64,
    /// What the templates use if the device has it.
    pub features: &'static [Feature],
}

/// A finished shader, but for its header, which waits for its tensors to be placed.
#[derive(PartialEq)]
pub struct Dispatch {
    pub groups: Dim,
    /// How many times it runs, if not once. The shader then has the run's number in `repetition`.
    pub repeats: Option<Dim>,
    pub text: String,
    pub templates: &'static [&'static str],
    pub requires: Requirements,
    /// Bytes and halves can be stored alone, rather than by atomics on their word.
    narrow_stores: bool,
    interface: Interface,
}

impl Dispatch {
    /// Each with whether it is written.
    pub fn slots(&self) -> impl Iterator<Item = (Resource, bool)> {
        self.interface.slots.iter().map(|(&resource, &written)| (resource, written))
    }

    pub fn needs(&self, feature: Feature) -> bool {
        self.requires.features.contains(&feature)
    }
}

impl<'a> Shader<'a> {
    pub fn new(plan: &'a Plan, kernel: &'a Kernel, profile: &'a Profile, tables: &'a mut Tables) -> Self {
        let exact = exactness::exact_nodes(plan, kernel);
        Self { plan, kernel, profile, tables, exact, text: String::new(), interface: Interface::default() }
    }

    pub fn append(&mut self, text: impl Display) {
        writeln!(self.text, "{text}").expect("a string accepts any text");
    }

    pub fn define(&mut self, name: &str, value: impl Display) {
        self.append(format_args!("#define {name} {value}"));
    }

    pub fn define_ints(&mut self, values: &[(&str, i64)]) {
        values.iter().for_each(|(name, value)| self.define(name, value));
    }

    pub fn define_scalar(&mut self, name: &str, dtype: DType, value: Scalar) {
        self.define(name, scalar::literal(dtype, value));
    }

    /// Defines `name` as an int expression, which is a literal where the size is fixed.
    pub fn define_size(&mut self, name: &str, size: &Dim) {
        if size.as_const().is_some() {
            let literal = Function::new(self).index(size);
            return self.define(name, literal);
        }
        self.function(&format!("int size_{name}()"), |f| {
            let size = f.index(size);
            f.line(format_args!("return {size};"));
        });
        self.define(name, format_args!("size_{name}()"));
    }

    pub fn define_sizes(&mut self, sizes: &[(&str, &Dim)]) {
        sizes.iter().for_each(|(name, size)| self.define_size(name, size));
    }

    fn function(&mut self, signature: &str, body: impl FnOnce(&mut Function<'_, 'a>)) {
        let mut function = Function::new(self);
        body(&mut function);
        let code = function.into_code();
        self.append(format_args!("{signature} {{\n{code}}}"));
    }

    pub fn finish(mut self, launch: Launch) -> Dispatch {
        let (Launch { templates, threads, groups, shared_bytes, features }, profile) = (launch, self.profile);
        let mut features = [features, &[Feature::BufferAddress]].concat();
        features.extend(self.plan.involves(self.kernel, DType::is_float).then_some(Feature::PreserveNan));
        self.interface.converts_halves |= features.contains(&Feature::CooperativeMatrix);
        features.extend(self.interface.converts_halves.then_some(Feature::Float16));
        features.retain(|&feature| profile.has(feature));
        let matrix = profile.matrix.filter(|_| features.contains(&Feature::CooperativeMatrix));
        self.define_ints(&[("THREADS", threads), ("SUBGROUPS", features.contains(&Feature::Subgroups).into())]);
        self.define_size("GROUPS", &groups);
        self.overflow_reporter();
        let requires = Requirements {
            features,
            limits: Limits { invocations: threads as u32, shared_bytes: shared_bytes as u32, ..Limits::default() },
            matrix_shape: matrix.map(|unit| unit.shape),
            subgroup_size: matrix.map(|unit| unit.subgroup),
        };
        let narrow_stores = profile.has(Feature::Storage8) && profile.has(Feature::Storage16);
        Dispatch {
            groups,
            repeats: None,
            text: self.text,
            templates,
            requires,
            narrow_stores,
            interface: self.interface,
        }
    }
}
