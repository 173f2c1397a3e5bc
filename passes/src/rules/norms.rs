//! Finds softmax, RMS norm and layer norm where they are spelled out.

use latite_ir::{Binary, Combine, Dim, Float, Node, NormKind, Op, Unary, Value};

use crate::rewrite::{Rewriter, Rule, both_orders, operands_of, with_rank};

pub const RULES: &[Rule] = &[
    Rule("softmax", softmax),
    Rule("log-softmax", log_softmax),
    Rule("rms-norm", rms_norm),
    Rule("layer-norm", layer_norm),
    Rule("unshift-softmax", unshift_softmax),
    Rule("unflatten-softmax", unflatten_softmax),
];

/// A tensor and the axes over which a statistic of it was taken.
#[derive(PartialEq)]
struct Reduced {
    x: Value,
    axes: Vec<usize>,
}

impl Reduced {
    fn by(rw: &Rewriter, wanted: Combine, value: Value) -> Option<Self> {
        let value = rw.without_wrapping(value);
        match rw.op(value) {
            Op::Reduce { combine, axes } if *combine == wanted => {
                Some(Self { x: rw.operand(value), axes: axes.clone() })
            }
            _ => None,
        }
    }

    fn by_mean(rw: &Rewriter, value: Value) -> Option<Self> {
        let value = rw.without_wrapping(value);
        let &[sum, factor] = &rw.node(value).inputs[..] else { return None };
        let reduced = Self::by(rw, Combine::Sum, sum)?;
        let count: Dim = reduced.axes.iter().map(|&axis| &rw.shape(reduced.x)[axis]).product();
        let is_mean = match (rw.as_scaled(value), count.as_const()) {
            // A reciprocal may have been rounded to f32.
            (Some((_, factor)), Some(count)) => (factor * count as f64 - 1.0).abs() < 2e-7,
            _ => {
                let divisor = rw.under(rw.without_wrapping(factor), |op| matches!(op, Op::Cast(_)))?;
                *rw.op(value) == Op::Binary(Binary::Div) && rw.element(divisor, &0.into())? == count
            }
        };
        is_mean.then_some(reduced)
    }

    /// Whether `statistic`, however it was reshaped on the way, broadcasts back along the axes that were reduced.
    fn lines_up(&self, rw: &Rewriter, statistic: Value) -> bool {
        let mut shape = rw.dims(self.x);
        self.axes.iter().for_each(|&axis| shape[axis] = 1.into());
        with_rank(rw.shape(statistic), shape.len()) == shape
    }
}

/// The operand of any casts between floats.
fn uncast(rw: &Rewriter, value: Value) -> Value {
    rw.follow(value, |value| rw.as_float_cast(value)).0
}

/// `x`, for `x - statistic(x)`.
fn centred(rw: &Rewriter, value: Value, statistic: impl Fn(Value) -> Option<Reduced>) -> Option<Reduced> {
    let [x, centre] = rw.as_binary(Binary::Sub, uncast(rw, value))?;
    let reduced =
        statistic(centre).filter(|found| uncast(rw, found.x) == uncast(rw, x) && found.lines_up(rw, centre))?;
    Some(Reduced { x, ..reduced })
}

/// Builds a softmax if `sum` adds up `exp(shifted)` along an axis, where `shifted` is `x - max(x)` along the same.
fn softmax_of(rw: &mut Rewriter, shifted: Value, sum: Value, statistic: Value, log: bool) -> Option<Value> {
    let total = Reduced::by(rw, Combine::Sum, sum).filter(|total| total.lines_up(rw, statistic))?;
    let greatest = centred(rw, shifted, |centre| Reduced::by(rw, Combine::Max, centre))?;
    let &[axis] = &greatest.axes[..] else { return None };
    if total.axes != greatest.axes || rw.as_unary(Unary::Exp, uncast(rw, total.x))? != shifted {
        return None;
    }
    let x = rw.cast(greatest.x, rw.dtype(statistic))?;
    rw.add(Op::Softmax { log, axis }, &[x])
}

fn softmax(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let [exponential, sum] = operands_of(node, &Op::Binary(Binary::Div))?;
    softmax_of(rw, rw.as_unary(Unary::Exp, exponential)?, sum, sum, false)
}

fn log_softmax(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let [shifted, logarithm] = operands_of(node, &Op::Binary(Binary::Sub))?;
    softmax_of(rw, shifted, rw.as_unary(Unary::Log, rw.without_wrapping(logarithm))?, logarithm, true)
}

/// `x * rsqrt(mean(x * x) + epsilon)` or `x / sqrt(..)`, where x may have met its weight first.
fn rms_norm(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (root, orders) = match node.op {
        Op::Binary(Binary::Mul) => (Unary::Rsqrt, 2),
        Op::Binary(Binary::Div) => (Unary::Sqrt, 1),
        _ => return None,
    };
    both_orders(operands_of(node, &node.op)?).into_iter().take(orders).find_map(|[numerator, statistic]| {
        let variance = rw.without_wrapping(rw.as_unary(root, rw.without_wrapping(statistic))?);
        let (mean, epsilon) = rw.as_scalar_op(Binary::Add, variance).unwrap_or((variance, 0.0));
        let squares = Reduced::by_mean(rw, mean).filter(|squares| squares.lines_up(rw, statistic))?;
        let [x, _] = rw.as_binary(Binary::Mul, uncast(rw, squares.x)).filter(|[a, b]| a == b)?;
        let is_x = |value: Value| uncast(rw, value) == uncast(rw, x);
        let (x, weight) = if is_x(numerator) {
            (numerator, None)
        } else {
            let [x, weight] = both_orders(rw.as_binary(Binary::Mul, numerator)?).into_iter().find(|&[x, _]| is_x(x))?;
            (x, Some(weight))
        };
        let normal = rw.add(Op::Norm { kind: NormKind::Rms, axes: squares.axes, epsilon: Float(epsilon) }, &[x])?;
        weight.map_or(Some(normal), |weight| rw.binary(Binary::Mul, normal, weight))
    })
}

/// The RMS norm of `x - mean(x)`.
fn layer_norm(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Norm { kind: NormKind::Rms, axes, epsilon } = &node.op else { return None };
    let mean = centred(rw, node.inputs[0], |centre| Reduced::by_mean(rw, centre)).filter(|mean| mean.axes == *axes)?;
    let x = rw.cast(mean.x, node.ty.dtype)?;
    rw.add(Op::Norm { kind: NormKind::Layer, axes: mean.axes, epsilon: *epsilon }, &[x])
}

/// A softmax subtracts the greatest element by itself.
fn unshift_softmax(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Softmax { axis, .. } = node.op else { return None };
    let greatest = centred(rw, node.inputs[0], |centre| Reduced::by(rw, Combine::Max, centre))?;
    // A narrower type may hold the differences, and not the elements.
    let (own, wanted) = (rw.dtype(greatest.x), node.ty.dtype);
    (greatest.axes == [axis] && (own == wanted || own.size() < wanted.size())).then_some(())?;
    let x = rw.cast(greatest.x, node.ty.dtype)?;
    rw.add(node.op.clone(), &[x])
}

/// Old ONNX models flatten the operand of a softmax, and then restore its shape.
fn unflatten_softmax(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let softmax = *node.inputs.first().filter(|_| matches!(node.op, Op::Reshape(_)))?;
    let Op::Softmax { log, axis } = *rw.op(softmax) else { return None };
    let keeps_rows = axis + 1 == rw.rank(softmax) && rw.shape(softmax).last() == node.ty.shape.last();
    if !keeps_rows || node.ty.rank() <= rw.rank(softmax) || !rw.is_private(softmax) {
        return None;
    }
    let (x, origin) = (rw.reshape(rw.operand(softmax), &node.ty.shape)?, rw.node(softmax).origin.clone());
    rw.with_origin(&origin, |rw| rw.add(Op::Softmax { log, axis: node.ty.rank() - 1 }, &[x]))
}
