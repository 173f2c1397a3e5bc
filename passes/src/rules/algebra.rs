//! Identities of arithmetic. On floats they keep every bit, but for powers and the reciprocal square root, which are
//! computed as PyTorch computes them.

use latite_ir::{Binary, DType, Node, Op, Scalar, Tensor, Unary, Value};

use crate::rewrite::{Rewriter, Rule, operands_of};

pub const RULES: &[Rule] = &[
    Rule("constant-to-the-right", constant_to_the_right),
    Rule("neutral-operand", neutral_operand),
    Rule("double-negation", double_negation),
    Rule("join-integer-offsets", join_integer_offsets),
    Rule("divide-by-power-of-two", divide_by_power_of_two),
    Rule("small-power", small_power),
    Rule("reciprocal-square-root", reciprocal_square_root),
    Rule("scalar-operand", scalar_operand),
    Rule("redundant-cast", redundant_cast),
    Rule("single-element-axes", single_element_axes),
];

/// Spares other rules from trying both orders.
fn constant_to_the_right(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    use Binary::{Add, Eq, Mul, Ne};
    let (&Op::Binary(op @ (Add | Mul | Eq | Ne)), &[a, b]) = (&node.op, &node.inputs[..]) else { return None };
    let constancy = |x: Value| (rw.is_constant(x), rw.scalar_of(x).is_some());
    (constancy(a) > constancy(b)).then(|| rw.binary(op, b, a))?
}

fn neutral_operand(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (&Op::Binary(op), &[x, other]) = (&node.op, &node.inputs[..]) else { return None };
    let neutral = match (op, rw.scalar_of(other)?) {
        (Binary::Mul | Binary::Div | Binary::Pow, one) => one.to_f64() == 1.0,
        (Binary::Add | Binary::Sub | Binary::BitOr | Binary::BitXor, Scalar::Int(0)) => true,
        (Binary::ShiftLeft | Binary::ShiftRight, Scalar::Int(0)) | (Binary::FloorDiv, Scalar::Int(1)) => true,
        // -0 + 0 is 0.
        (Binary::Add | Binary::Sub, Scalar::Float(zero)) => {
            zero == 0.0 && zero.is_sign_negative() == (op == Binary::Add)
        }
        _ => false,
    };
    neutral.then(|| rw.expand(x, &node.ty.shape))?
}

fn double_negation(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Unary(op @ (Unary::Neg | Unary::BitNot)) = node.op else { return None };
    rw.as_unary(op, node.inputs[0])
}

fn join_integer_offsets(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let [sum, outer] = operands_of(node, &Op::Binary(Binary::Add))?;
    let [x, inner] = rw.as_binary(Binary::Add, sum)?;
    let (Scalar::Int(inner), Scalar::Int(outer)) = (rw.scalar_of(inner)?, rw.scalar_of(outer)?) else { return None };
    rw.scalar_op(Binary::Add, x, inner + outer)
}

fn divide_by_power_of_two(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let [x, divisor] = operands_of(node, &Op::Binary(Binary::Div))?;
    let Scalar::Float(divisor) = rw.scalar_of(divisor)? else { return None };
    // Within this range the reciprocal is a normal number in every float type.
    let exact = (-14..=14).any(|exponent| divisor.abs() == 2f64.powi(exponent));
    exact.then(|| rw.scalar_op(Binary::Mul, x, 1.0 / divisor))?
}

fn small_power(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let [x, exponent] = operands_of(node, &Op::Binary(Binary::Pow))?;
    let (exponent, dtype) = (rw.number(exponent)?, node.ty.dtype);
    // A half's square can overflow where the whole power does not, and would round too coarsely.
    let takes_two_steps = dtype.is_int() || dtype.size() >= 4;
    let (one, square) = (rw.scalar(dtype, 1)?, rw.binary(Binary::Mul, x, x)?);
    match exponent {
        0.0 => rw.expand(one, &node.ty.shape),
        2.0 => Some(square),
        3.0 if takes_two_steps => rw.binary(Binary::Mul, square, x),
        4.0 if takes_two_steps => rw.binary(Binary::Mul, square, square),
        _ if dtype.is_int() => None,
        0.5 => rw.unary(Unary::Sqrt, x),
        -0.5 => rw.unary(Unary::Rsqrt, x),
        -1.0 => rw.binary(Binary::Div, one, x),
        -2.0 if takes_two_steps => rw.binary(Binary::Div, one, square),
        _ => None,
    }
}

fn reciprocal_square_root(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let [one, root] = operands_of(node, &Op::Binary(Binary::Div))?;
    let x = rw.as_unary(Unary::Sqrt, root).filter(|_| rw.number(one) == Some(1.0))?;
    rw.unary(Unary::Rsqrt, x)
}

/// A constant of one element takes rank 0, so that equal ones are shared.
fn scalar_operand(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let broadcasts = node.op.is_elementwise() && node.inputs.len() > 1;
    let is_raised = |&x: &Value| rw.rank(x) > 0 && rw.constant_of(x).is_some_and(|tensor| tensor.len() == 1);
    let at = node.inputs.iter().position(is_raised).filter(|_| broadcasts)?;
    let mut inputs = node.inputs.clone();
    inputs[at] = rw.reshape(inputs[at], &[])?;
    let result = rw.add(node.op.clone(), &inputs)?;
    rw.reshape(result, &node.ty.shape)
}

fn redundant_cast(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let (&(Op::Cast(to) | Op::Bitcast(to)), &[x]) = (&node.op, &node.inputs[..]) else { return None };
    if rw.dtype(x) == to {
        return Some(x);
    }
    let source = rw.as_widening(x).filter(|_| node.op == Op::Cast(to))?;
    // A negative integer wraps to u64, where a negative float saturates.
    let differs = to == DType::U64 && rw.dtype(x).is_float() && rw.dtype(source).is_signed_int();
    (!differs).then(|| rw.cast(source, to))?
}

fn single_element_axes(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let axes = match &node.op {
        Op::Reduce { axes, .. } => axes.as_slice(),
        Op::Scan { axis, .. } | Op::ArgReduce { axis, .. } | Op::ArgSort { axis, .. } => std::slice::from_ref(axis),
        _ => return None,
    };
    let x = Some(node.inputs[0]).filter(|&x| axes.iter().all(|&axis| rw.shape(x)[axis].is(1)))?;
    if matches!(node.op, Op::Reduce { .. } | Op::Scan { .. }) {
        return Some(x);
    }
    let first = rw.constant(Tensor::scalar(DType::I64, 0))?;
    rw.expand(first, &node.ty.shape)
}
