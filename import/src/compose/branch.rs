//! A branch on a run-time condition. Only the side that is taken runs.

use latite_ir::{Builder, DType, Dim, Error, Op, Result, Value};

/// Call [`Branch::enter`] before adding each side's nodes and [`Builder::leave`] after, and then [`Branch::merge`].
#[derive(Debug, Clone)]
pub struct Branch {
    /// A bool of rank 0.
    flag: Value,
    /// The same as a size.
    condition: Dim,
    /// Whether it follows from sizes alone.
    on_sizes: bool,
    /// Whether the host must wait for the device to learn it.
    waits: bool,
    /// How many nodes and guards came before the sides.
    before: (usize, usize),
}

/// A `predicate` of one element, which is true unless zero, as a bool of rank 0.
pub fn flag(b: &mut Builder, predicate: Value) -> Result<Value> {
    b.reshape(predicate, &[]).and_then(|scalar| b.cast(scalar, DType::Bool))
}

/// What a [`flag`] is in every run, if it does not vary.
pub fn known(b: &Builder, flag: Value) -> Option<bool> {
    let evaluated = || latite_cpu::evaluate_value(b, flag).ok()?.element(0).map(|truth| truth.to_i128() != 0);
    let sized = b.known_sizes(flag).and_then(|sizes| sizes[0].as_const()).map(|truth| truth != 0);
    sized.or_else(|| b.is_constant(flag).then(evaluated)?)
}

impl Branch {
    pub fn new(b: &mut Builder, flag: Value) -> Result<Self> {
        let (on_sizes, nodes, condition) = (b.known_sizes(flag).is_some(), b.nodes.len(), b.item(flag)?);
        let waits = b.nodes[nodes..].iter().any(|node| node.op.defined_symbol().is_some());
        Ok(Self { flag, condition, on_sizes, waits, before: (b.nodes.len(), b.guards.len()) })
    }

    /// A size that is 1 where `side` is taken, and else 0.
    pub fn takes(&self, side: bool) -> Dim {
        if side { self.condition.clone() } else { Dim::from(1) - &self.condition }
    }

    pub fn is_on_sizes(&self) -> bool {
        self.on_sizes
    }

    pub fn enter(&self, b: &mut Builder, side: bool) {
        b.enter(&self.takes(side));
    }

    /// The results of the side that is taken.
    pub fn merge(&self, b: &mut Builder, if_true: &[Value], if_false: &[Value]) -> Result<Vec<Value>> {
        if if_true.len() != if_false.len() {
            return Err(Error::operands("branch", "the two sides have different numbers of results"));
        }
        let pairs = if_true.iter().copied().zip(if_false.iter().copied());
        // Sides that fuse into one dispatch, and cannot fail, cost less to compute than the wait would.
        let is_light = |op: &Op| op.is_elementwise() || op.is_view() || matches!(op, Op::Const(_) | Op::Sizes(_));
        let selects = self.waits
            && b.guards.len() == self.before.1
            && b.nodes[self.before.0..].iter().all(|node| is_light(&node.op))
            && pairs.clone().all(|(first, second)| b.ty(first) == b.ty(second));
        let choose = |(first, second)| match selects {
            true => b.select(self.flag, first, second),
            false => b.choose(&self.condition, first, second),
        };
        pairs.map(choose).collect()
    }
}
