//! Matchers: what rules ask of the graph.

use latite_ir::{Binary, DType, Dim, Node, Op, Scalar, Unary, Value};

use super::Rewriter;

/// The most nodes that a matcher follows in a row.
const MAX_CHAIN: usize = 16;

/// Whether a cast keeps every value.
fn is_lossless(from: DType, to: DType) -> bool {
    let whole_bits = match to {
        DType::BF16 => 8,
        DType::F16 => 11,
        DType::F32 => 24,
        _ => 53,
    };
    match (from.int_range(), to.int_range()) {
        (Some(from), Some(to)) => to.0 <= from.0 && from.1 <= to.1,
        (Some(_), None) => from.bits() <= whole_bits,
        (None, to_range) => to_range.is_none() && from.size() < to.size(),
    }
}

impl Rewriter<'_> {
    pub fn dims(&self, value: Value) -> Vec<Dim> {
        self.shape(value).to_vec()
    }

    /// The first operand.
    pub fn operand(&self, value: Value) -> Value {
        self.node(value).inputs[0]
    }

    /// The first operand, if the value's op passes `test`.
    pub fn under(&self, value: Value, test: fn(&Op) -> bool) -> Option<Value> {
        self.node(value).inputs.first().copied().filter(|_| test(self.op(value)))
    }

    pub fn as_unary(&self, op: Unary, value: Value) -> Option<Value> {
        (*self.op(value) == Op::Unary(op)).then(|| self.operand(value))
    }

    pub fn as_binary(&self, op: Binary, value: Value) -> Option<[Value; 2]> {
        operands_of(self.node(value), &Op::Binary(op))
    }

    pub fn as_select(&self, value: Value) -> Option<[Value; 3]> {
        operands_of(self.node(value), &Op::Select)
    }

    /// The operand of a cast that keeps every value.
    pub fn as_widening(&self, value: Value) -> Option<Value> {
        self.under(value, |op| matches!(op, Op::Cast(_))).filter(|&x| is_lossless(self.dtype(x), self.dtype(value)))
    }

    pub fn as_float_cast(&self, value: Value) -> Option<Value> {
        let x = self.under(value, |op| matches!(op, Op::Cast(to) if to.is_float()))?;
        self.dtype(x).is_float().then_some(x)
    }

    /// The other operand of `x op scalar`, and the scalar.
    pub fn as_scalar_op(&self, op: Binary, value: Value) -> Option<(Value, f64)> {
        let [x, scalar] = self.as_binary(op, value)?;
        Some((x, self.number(scalar)?))
    }

    /// `x` and the factor, for a product with a scalar or a quotient by one.
    pub fn as_scaled(&self, value: Value) -> Option<(Value, f64)> {
        let quotient = || self.as_scalar_op(Binary::Div, value).map(|(x, divisor)| (x, 1.0 / divisor));
        let scaled = self.as_scalar_op(Binary::Mul, value).or_else(quotient);
        scaled.filter(|&(x, _)| self.dtype(x).is_float() && self.ty(x) == self.ty(value))
    }

    /// Follows `step` for as long as it leads somewhere. Gives where it ends, and the values passed, outermost first.
    pub fn follow(&self, mut value: Value, step: impl Fn(Value) -> Option<Value>) -> (Value, Vec<Value>) {
        let mut passed = Vec::new();
        while let Some(next) = step(value).filter(|_| passed.len() < MAX_CHAIN) {
            passed.push(std::mem::replace(&mut value, next));
        }
        (value, passed)
    }

    pub fn through_views(&self, value: Value) -> (Value, Vec<Value>) {
        self.follow(value, |value| self.under(value, Op::is_view))
    }

    pub fn without_reshape(&self, value: Value) -> Value {
        self.under(value, |op| matches!(op, Op::Reshape(_))).unwrap_or(value)
    }

    pub fn without_expand(&self, value: Value) -> Value {
        self.under(value, |op| matches!(op, Op::Expand(_))).unwrap_or(value)
    }

    /// Skips reshapes and casts between floats: the same numbers in the same order, but for rounding.
    pub fn without_wrapping(&self, value: Value) -> Value {
        let reshaped = |value| self.under(value, |op| matches!(op, Op::Reshape(_)));
        self.follow(value, |value| reshaped(value).or_else(|| self.as_float_cast(value))).0
    }

    /// The one value that every element has, if it is known.
    pub fn scalar_of(&self, value: Value) -> Option<Scalar> {
        let tensor = self.constant_of(self.without_expand(value))?;
        tensor.values().next().filter(|_| tensor.len() == 1)
    }

    pub fn number(&self, value: Value) -> Option<f64> {
        self.scalar_of(value).map(Scalar::to_f64)
    }

    /// Element `at`, in row-major order, of an integer tensor that is size arithmetic and varies along at most one axis.
    pub fn element(&self, value: Value, at: &Dim) -> Option<Dim> {
        let (facts, node) = (self.facts(value), self.node(value));
        let varying = node.ty.shape.iter().filter(|extent| !extent.is(1)).count();
        if !facts.from_indices || facts.nodes as usize > 2 * MAX_CHAIN || varying > 1 {
            return None;
        }
        let at = if varying == 0 { &Dim::default() } else { at };
        let operand = |index: usize| self.element(node.inputs[index], at);
        let element = match &node.op {
            Op::Const(_) => i64::try_from(self.scalar_of(value)?.to_i128()).ok()?.into(),
            Op::Iota(_) => at.clone(),
            Op::Sizes(dims) => dims.get(at.as_usize()?)?.clone(),
            Op::Reshape(_) | Op::Expand(_) | Op::Cast(_) => operand(0)?,
            Op::Slice { axis, start, step, .. } => {
                let along = !self.shape(node.inputs[0])[*axis].is(1);
                self.element(node.inputs[0], &if along { start + &(step * at) } else { at.clone() })?
            }
            Op::Unary(Unary::Neg) => -operand(0)?,
            Op::Binary(Binary::Add) => operand(0)? + operand(1)?,
            Op::Binary(Binary::Sub) => operand(0)? - operand(1)?,
            Op::Binary(Binary::Mul) => operand(0)? * operand(1)?,
            Op::Binary(op @ (Binary::FloorDiv | Binary::Div)) => {
                let (a, b) = (operand(0)?, operand(1)?);
                (*op == Binary::FloorDiv || a.is_non_negative() && b.is_non_negative()).then(|| a.floor_div(&b))?
            }
            _ => return None,
        };
        // Sizes do not wrap as tensors do.
        let ((least, greatest), (low, high)) = (node.ty.dtype.int_range()?, element.range());
        (least <= low.into() && greatest >= high.into() && low > i64::MIN && high < i64::MAX).then_some(element)
    }
}

/// A node's operands, if it has this op.
pub(crate) fn operands_of<const N: usize>(node: &Node, op: &Op) -> Option<[Value; N]> {
    (node.op == *op).then(|| node.inputs[..].try_into().ok())?
}

/// Two operands in both orders.
pub(crate) fn both_orders([a, b]: [Value; 2]) -> [[Value; 2]; 2] {
    [[a, b], [b, a]]
}

/// `shape` with ones in front, up to `rank` axes.
pub(crate) fn with_rank(shape: &[Dim], rank: usize) -> Vec<Dim> {
    std::iter::repeat_n(1.into(), rank.saturating_sub(shape.len())).chain(shape.iter().cloned()).collect()
}

pub(crate) fn with_extent(shape: &[Dim], axis: usize, extent: impl Into<Dim>) -> Vec<Dim> {
    let mut shape = shape.to_vec();
    shape[axis] = extent.into();
    shape
}
