//! PyTorch's ops, as primitives. Each file holds a family of ops and its table.
//!
//! A row serves every overload of its ops, and tells them apart by their arguments. It also serves their in-place
//! forms: the importer writes the result back.

mod activation;
mod args;
mod arithmetic;
mod attention;
mod complex;
mod complex_functions;
mod conv;
mod create;
mod executorch;
mod gradient;
mod index;
mod linear;
mod logic;
mod loss;
mod masked;
mod math;
mod norm;
mod number;
mod promote;
mod quant;
mod random;
mod rearrange;
mod recurrent;
mod reduce;
mod resample;
mod scalar_type;
mod scatter;
mod signal;
mod solve;
mod sort;
mod special;
mod view;
mod write;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use args::{Arg, Args, Expected};
pub use executorch::MUTATING;
use latite_ir::{Builder, Result, Value};
pub use number::Number;
pub use scalar_type::ScalarType;
pub use view::strided_view;
pub use write::{Step, replay, trace, write_through};

const FAMILIES: &[&[Row]] = &[
    arithmetic::OPS,
    logic::OPS,
    math::OPS,
    special::OPS,
    activation::OPS,
    view::OPS,
    rearrange::OPS,
    create::OPS,
    random::OPS,
    index::OPS,
    scatter::OPS,
    reduce::OPS,
    sort::OPS,
    linear::OPS,
    solve::OPS,
    conv::OPS,
    resample::OPS,
    norm::OPS,
    loss::OPS,
    attention::OPS,
    recurrent::OPS,
    signal::OPS,
    complex::OPS,
    quant::OPS,
    executorch::OPS,
    gradient::OPS,
];

/// Ops that check what export has settled already or what a NaN shows, or only concern profiling and gradients.
const IGNORED: &[&str] = &[
    "_assert_async",
    "_assert_tensor_metadata",
    "_linalg_check_errors",
    "_print",
    "profiler._record_function_enter_new",
    "profiler._record_function_exit",
    "torch._C._set_grad_enabled",
];

static ROWS: LazyLock<HashMap<&str, &Row>> = LazyLock::new(|| {
    let rows = FAMILIES.iter().copied().flatten();
    rows.flat_map(|row| row.names().map(move |name| (name, row))).collect()
});

/// Whether an op's results share the storage of its first operand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Never,
    Always,
    /// If the dtype and strides stay.
    IfUnchanged,
    /// If strides can express the new shape.
    IfViewable,
    /// Always, and the op addresses the storage rather than the operand.
    Storage,
}

type One = fn(&mut Builder, &Args) -> Result<Value>;
/// May give fewer results than the op has, where the rest only serve gradients.
type Many = fn(&mut Builder, &Args) -> Result<Vec<Value>>;

#[derive(Clone, Copy)]
enum Rule {
    One(One),
    Many(Many),
}

/// How an op treats complex operands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnComplex {
    /// As [`complex::arithmetic`] says, or not at all.
    Arithmetic,
    /// It acts on the real and the imaginary parts alike.
    ByParts,
    /// Its rule takes and gives them.
    Itself,
}

struct Row {
    /// Separated by spaces. The namespace `aten` is left out.
    names: &'static str,
    rule: Rule,
    sharing: Sharing,
    on_complex: OnComplex,
    /// PyTorch lets this op take axis 0 of a tensor of rank 0, as if it were a vector.
    takes_axis: bool,
    /// Autocast runs this op in its lower precision.
    autocasts: bool,
}

const fn one(names: &'static str, rule: One) -> Row {
    Row::new(names, Rule::One(rule))
}

const fn many(names: &'static str, rule: Many) -> Row {
    Row::new(names, Rule::Many(rule))
}

impl Row {
    const fn new(names: &'static str, rule: Rule) -> Self {
        Self {
            names,
            rule,
            sharing: Sharing::Never,
            on_complex: OnComplex::Arithmetic,
            takes_axis: false,
            autocasts: false,
        }
    }

    const fn shares(self, sharing: Sharing) -> Self {
        Self { sharing, on_complex: OnComplex::ByParts, ..self }
    }

    const fn view(self) -> Self {
        self.shares(Sharing::Always)
    }

    const fn by_parts(self) -> Self {
        Self { on_complex: OnComplex::ByParts, ..self }
    }

    const fn complex(self) -> Self {
        Self { on_complex: OnComplex::Itself, ..self }
    }

    const fn on_axis(self) -> Self {
        Self { takes_axis: true, ..self }
    }

    const fn autocasts(self) -> Self {
        Self { autocasts: true, ..self }
    }

    fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split_ascii_whitespace()
    }

    fn run(&self, b: &mut Builder, args: &Args) -> Result<Vec<Value>> {
        let run = |b: &mut Builder, args: &Args| match self.rule {
            Rule::One(rule) => Ok(vec![rule(b, args)?]),
            Rule::Many(rule) => rule(b, args),
        };
        if !(self.takes_axis && matches!(args.first(), Arg::Tensor(x) if b.rank(*x) == 0)) {
            return run(b, args);
        }
        let vectors = args.map_tensors(&mut |x| crate::compose::with_rank(b, x, 1))?;
        let results = run(b, &vectors)?;
        let restore = |(result, expected): (Value, &Option<Expected>)| match expected {
            Some(expected) if expected.shape.is_empty() => b.reshape(result, &[]),
            _ => Ok(result),
        };
        results.into_iter().zip(&args.expected).map(restore).collect()
    }
}

/// The op that a node calls.
pub struct Target<'a> {
    /// Without the overload, the namespace `aten` and the mark of an in-place form.
    pub name: &'a str,
    pub overload: &'a str,
    pub in_place: bool,
    row: Option<&'static Row>,
}

impl<'a> Target<'a> {
    /// Takes such as `torch.ops.aten.add_.Tensor`, `torch.ops.higher_order.cond` or `_operator.mul`.
    pub fn parse(target: &'a str) -> Self {
        let Some(path) = target.strip_prefix("torch.ops.") else {
            return Self { name: target, overload: "", in_place: false, row: None };
        };
        let (path, overload) =
            path.match_indices('.').nth(1).map_or((path, ""), |(dot, _)| (&path[..dot], &path[dot + 1..]));
        let name = path.strip_prefix("aten.").unwrap_or(path);
        let functional = match name.strip_suffix("__") {
            Some(dunder) => dunder.strip_prefix("__i"),
            None => name.strip_suffix('_'),
        };
        let key = match (functional, name.ends_with("__")) {
            (Some(operator), true) => &format!("__{operator}__"),
            _ => functional.unwrap_or(name),
        };
        let found = ROWS.get_key_value(key);
        Self {
            name: found.map_or(name, |(name, _)| name),
            overload,
            in_place: functional.is_some(),
            row: found.map(|(_, row)| *row),
        }
    }

    pub fn sharing(&self) -> Sharing {
        self.row.map_or(Sharing::Never, |row| row.sharing)
    }

    pub fn is_known(&self) -> bool {
        self.row.is_some()
    }

    pub fn is_ignored(&self) -> bool {
        IGNORED.contains(&self.name)
    }

    /// The op's results, or `None` if it is unknown. A complex result has a last axis for its two parts.
    pub fn apply(&self, b: &mut Builder, args: &Args) -> Result<Option<Vec<Value>>> {
        let Some(row) = self.row else { return Ok(None) };
        if row.on_complex != OnComplex::Itself && args.involves_complex() {
            return complex::apply(b, row, args);
        }
        if args.autocast && row.sharing == Sharing::Never && !self.in_place {
            return promote::autocast(b, args, row.autocasts).and_then(|args| row.run(b, &args)).map(Some);
        }
        row.run(b, args).map(Some)
    }
}

/// The name of every op that has a row.
pub fn names() -> impl Iterator<Item = &'static str> {
    FAMILIES.iter().copied().flatten().flat_map(Row::names)
}
