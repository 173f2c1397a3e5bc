//! Writes the part of a shader that is particular to one kernel: its sizes, a *reader* for each operand, and a
//! *finisher* that runs the epilogue and stores. Templates call these, and know nothing of strides, formats or fusion.
//!
//! Readers and finishers work on several neighbouring elements, the *lanes*. Each lane's address is a symbolic
//! expression, so wide loads and stores appear wherever the lanes provably share an aligned word.

mod access;
mod function;
mod header;
mod library;
mod pieces;
mod pull;
mod push;
mod scalar;

use std::collections::BTreeSet;
use std::fmt::{Display, Write};
use std::sync::Arc;

use latite_ir::{DType, Dim, Scalar, Symbol, Value};
use latite_schema::{Limits, Requirements};

pub use library::library_for;
pub use pull::{Form, Reader};
pub use scalar::glsl_type;

use crate::plan::{Kernel, Plan};
use crate::tier::Tier;
use access::Accessor;
use function::Function;

/// What a slot holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Tensor(Value),
    Status,
}

/// A dispatch's tensors, numbered by first use, so that like kernels get the same text.
#[derive(Default)]
pub struct Slots(Vec<(Bound, bool)>);

impl Slots {
    /// Each with whether it is written.
    pub fn list(&self) -> &[(Bound, bool)] {
        &self.0
    }

    fn number(&mut self, bound: Bound, written: bool) -> usize {
        let number = self.0.iter().position(|(held, _)| *held == bound).unwrap_or(self.0.len());
        if number == self.0.len() {
            self.0.push((bound, false));
        }
        self.0[number].1 |= written;
        number
    }
}

/// What the kernels of a partition share.
#[derive(Default)]
pub struct Tables {
    pub sizes: Vec<Symbol>,
    pub faults: Vec<String>,
}

fn position_or_push<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().rposition(|held| *held == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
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
    pub tier: &'a Tier,
    slots: &'a mut Slots,
    tables: &'a mut Tables,
    text: String,
    accessors: BTreeSet<(usize, Accessor)>,
    /// How many vectors of the uniform buffer it reads.
    size_vectors: usize,
}

/// How a finished shader is launched.
pub struct Launch {
    pub name: String,
    pub templates: &'static [&'static str],
    pub threads: i64,
    pub groups: Dim,
    pub shared_bytes: i64,
    pub uses_subgroups: bool,
}

/// A variant whose bindings are not yet known.
pub struct Draft {
    pub name: String,
    pub when: Vec<Dim>,
    pub groups: Dim,
    pub text: Arc<str>,
    pub templates: &'static [&'static str],
    pub addresses: bool,
    tier: Tier,
    requires: Requirements,
    accessors: BTreeSet<(usize, Accessor)>,
    size_vectors: usize,
    uses_subgroups: bool,
}

impl<'a> Shader<'a> {
    pub fn new(
        plan: &'a Plan,
        kernel: &'a Kernel,
        tier: &'a Tier,
        slots: &'a mut Slots,
        tables: &'a mut Tables,
    ) -> Self {
        Self { plan, kernel, tier, slots, tables, text: String::new(), accessors: BTreeSet::new(), size_vectors: 0 }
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

    fn function(&mut self, signature: &str, body: impl FnOnce(&mut Function<'_, 'a>)) {
        let mut function = Function::new(self);
        body(&mut function);
        let code = function.into_code();
        self.append(format_args!("{signature} {{\n{code}}}"));
    }

    pub fn finish(mut self, launch: Launch) -> Draft {
        let Launch { name, templates, threads, groups, shared_bytes, uses_subgroups } = launch;
        let uses_subgroups = uses_subgroups && self.tier.subgroups;
        self.define_ints(&[("THREADS", threads), ("SUBGROUPS", uses_subgroups.into())]);
        self.define_size("GROUPS", &groups);
        let limits = Limits { invocations: threads as u32, shared_bytes: shared_bytes as u32, ..Limits::default() };
        Draft {
            name,
            when: Vec::new(),
            groups,
            text: self.text.into(),
            templates,
            addresses: self.tier.addresses,
            tier: self.tier.clone(),
            requires: Requirements { limits, ..Requirements::default() },
            accessors: self.accessors,
            size_vectors: self.size_vectors,
            uses_subgroups,
        }
    }
}

impl Draft {
    /// For the sizes at which each of `when` is at least 0.
    pub fn only(self, when: Vec<Dim>) -> Self {
        Self { when, ..self }
    }
}
