//! Branches and loops. Their bodies lie in the graph itself, so every pass works on them as on any other nodes, and
//! [`Flow`](crate::Flow) tells from the dependencies which nodes they are.

use crate::{DType, Dim, Graph, Op, Type, Value};

/// The most loops that may lie inside each other.
pub const MAX_LOOP_DEPTH: usize = 16;

/// A `condition` or a `count` is a [size](Graph::size_of). A loop's `id` is greater than those of the loops around it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Control {
    /// `condition, if_true, if_false`, where the condition is 1 or 0. What only the other side needs is not computed.
    Choose,
    /// `initial`: that in a loop's first pass, and then what the pass before gave. The loop's body is all that depends on
    /// its carried values.
    Carry { id: usize, index: usize },
    /// `count`, and then each carried value with its next: runs the body `count` times. With `exits`, the first carried
    /// value is a bool, and the loop also ends before a pass in which it is false.
    Repeat { id: usize, exits: bool },
    /// `repeat`: a carried value after the loop.
    Last { index: usize },
}

impl Control {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Choose => "choose",
            Self::Carry { .. } => "carry",
            Self::Repeat { .. } => "repeat",
            Self::Last { .. } => "last",
        }
    }

    pub(crate) fn attributes(self) -> Vec<(&'static str, i64)> {
        match self {
            Self::Choose => Vec::new(),
            Self::Carry { id, index } => vec![("id", id as i64), ("index", index as i64)],
            Self::Repeat { id, exits } => vec![("id", id as i64), ("exits", exits.into())],
            Self::Last { index } => vec![("index", index as i64)],
        }
    }

    pub(crate) fn named(name: &str, value: impl Fn(&str) -> i64) -> Option<Self> {
        let number = |key: &str| usize::try_from(value(key)).ok();
        Some(match name {
            "choose" => Self::Choose,
            "carry" => Self::Carry { id: number("id")?, index: number("index")? },
            "repeat" => Self::Repeat { id: number("id")?, exits: value("exits") != 0 },
            "last" => Self::Last { index: number("index")? },
            _ => return None,
        })
    }

    /// Whether the type rule holds, and what it is. Extents differ between sides and passes, so each node states its own.
    pub(crate) fn rule(self, operands: &[&Type], result: &Type) -> (bool, &'static str) {
        match (self, operands) {
            (Self::Choose, [_, a, b]) => (alike(a, result) && alike(b, result), "both sides have its dtype and rank"),
            (Self::Carry { .. }, [initial]) => (alike(initial, result), "the initial value has its dtype and rank"),
            (Self::Repeat { exits, .. }, [_, pairs @ ..]) if !pairs.is_empty() && pairs.len() % 2 == 0 => {
                let is_flag = |ty: &&Type| ty.dtype == DType::Bool && ty.rank() == 0;
                let holds = pairs.chunks(2).all(|pair| alike(pair[0], pair[1])) && (!exits || is_flag(&pairs[0]));
                (holds, "a carried value keeps its dtype and rank, and one that ends the loop is a `bool[]`")
            }
            (Self::Last { .. }, [_]) => (true, ""),
            _ => (false, "it has the wrong number of operands"),
        }
    }

    /// The op that gives `ty`.
    pub fn op(self, ty: Type) -> Op {
        crate::Composite::Control(self).op(ty)
    }
}

pub(crate) fn alike(a: &Type, b: &Type) -> bool {
    (a.dtype, a.rank()) == (b.dtype, b.rank())
}

impl Op {
    pub fn control(&self) -> Option<Control> {
        if let Some(crate::Composite::Control(control)) = self.composite() { Some(control) } else { None }
    }
}

impl Graph {
    /// The [`Control::Repeat`] node of each loop.
    #[doc(hidden)]
    pub fn loops(&self) -> impl Iterator<Item = Value> {
        self.values().filter(|&value| matches!(self.op(value).control(), Some(Control::Repeat { .. })))
    }

    /// What a `sizes` node or an integer constant of one element holds.
    pub fn size_of(&self, value: Value) -> Option<Dim> {
        match self.op(value) {
            Op::Sizes(sizes) if sizes.len() == 1 => Some(sizes[0].clone()),
            Op::Const(tensor) if tensor.len() == 1 && tensor.dtype() == DType::I64 => {
                Some((tensor.element(0)?.to_i128() as i64).into())
            }
            _ => None,
        }
    }

    /// Each carried value of a [`Control::Repeat`] node, with its next.
    pub fn carried(&self, repeat: Value) -> impl Iterator<Item = (Value, Value)> + Clone + '_ {
        self.node(repeat).inputs[1..].chunks_exact(2).map(|pair| (pair[0], pair[1]))
    }

    /// The [`Control::Carry`] node whose last value a [`Control::Last`] node gives.
    pub fn carry_of(&self, last: Value) -> Option<Value> {
        let (Some(Control::Last { index }), &[repeat]) = (self.op(last).control(), &self.node(last).inputs[..]) else {
            return None;
        };
        matches!(self.op(repeat).control(), Some(Control::Repeat { .. })).then_some(())?;
        Some(self.carried(repeat).nth(index)?.0)
    }
}
