//! Gives linear layers one form, `reshape(matmul(x[M, K], weight[K, N]) + bias[N])`, and computes only the rows that
//! are used.

use latite_ir::{Binary, Dim, Node, Op, Value};

use super::views::reshape_groups;
use crate::rewrite::{Rewriter, Rule, operands_of, with_rank};

pub const RULES: &[Rule] = &[
    Rule("flatten-linear", flatten_linear),
    Rule("bias-beside-linear", bias_beside_linear),
    Rule("hoist-row-slice", hoist_row_slice),
];

/// The operands of a product of a matrix and a constant one.
pub fn as_linear(rw: &Rewriter, value: Value) -> Option<[Value; 2]> {
    operands_of(rw.node(value), &Op::MatMul).filter(|&[_, weight]| rw.rank(value) == 2 && rw.is_constant(weight))
}

fn flatten_linear(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let [x, weight] = operands_of(node, &Op::MatMul).filter(|_| node.ty.rank() > 2)?;
    let (matrix, shape) = (rw.without_expand(weight), rw.dims(weight));
    let (rows, [depth]) = rw.shape(x).split_last_chunk()?;
    let flat = [rows.iter().product(), depth.clone()];
    let is_single = rw.shape(matrix).iter().rev().skip(2).all(|extent| extent.is(1));
    if !is_single || !rw.is_constant(matrix) {
        return None;
    }
    let unexpanded = [with_rank(rows, node.ty.rank() - 1), shape[shape.len() - 1..].to_vec()].concat();
    let matrix = rw.reshape(matrix, &with_rank(&rw.shape(matrix)[rw.rank(matrix).saturating_sub(2)..], 2))?;
    let (x, matrix) = (rw.reshape(x, &flat)?, rw.expand(matrix, &shape[shape.len() - 2..])?);
    let product = rw.add(Op::MatMul, &[x, matrix])?;
    let product = rw.reshape(product, &unexpanded)?;
    rw.expand(product, &node.ty.shape)
}

fn bias_beside_linear(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let [reshaped, bias] = operands_of(node, &Op::Binary(Binary::Add))?;
    let product = rw.without_reshape(reshaped);
    as_linear(rw, product).filter(|_| rw.is_constant(bias) && rw.shape(reshaped) == node.ty.shape)?;
    let (width, count) = (&rw.shape(product)[1], rw.ty(bias).elements());
    let is_row = count == *width && rw.shape(bias).last() == Some(width) && node.ty.shape.last() == Some(width);
    if product == reshaped && rw.rank(bias) <= 1 || !is_row && rw.rank(bias) > 0 {
        return None;
    }
    let bias = if is_row { rw.reshape(bias, &[count])? } else { bias };
    let sum = rw.binary(Binary::Add, product, bias)?;
    rw.reshape(sum, &node.ty.shape)
}

/// Whether each position of `axis` in the result is computed from the same position in the operands.
fn is_row_wise(rw: &Rewriter, value: Value, axis: usize) -> bool {
    let row_wise = match rw.op(value) {
        Op::Norm { axes, .. } => !axes.contains(&axis),
        Op::Softmax { axis: along, .. } => *along != axis,
        Op::MatMul => as_linear(rw, value).is_some(),
        op => op.is_elementwise(),
    };
    row_wise && axis + 1 < rw.rank(value) && rw.is_private(value) && !rw.facts(value).from_indices
}

/// A model that keeps only its last position need not run its head on the others.
fn hoist_row_slice(rw: &mut Rewriter, node: &Node) -> Option<Value> {
    let Op::Slice { axis, start, step, len } = &node.op else { return None };
    let (whole, axis) = (node.inputs[0], *axis);
    let source = rw.without_reshape(whole);
    // Under a reshape, the last position of every sequence is a strided slice.
    let picks_rows = len.is(1) || !step.is(1) && (step - 1).is_non_negative();
    if !picks_rows || rw.is_constant(whole) || !rw.is_private(whole) {
        return None;
    }
    if source != whole {
        let groups = reshape_groups(rw.shape(source), rw.shape(whole))?;
        let group = groups.iter().find(|group| group.to.contains(&axis))?;
        let extents = |axes: &[usize]| axes.iter().map(|&axis| &rw.shape(whole)[axis]).product::<Dim>();
        let (inner_axis, picked) = match (&group.from[..], group.to.split_last()?) {
            (&[from], (&last, outer)) if last == axis && (len.is(1) || outer.is_empty()) => {
                let step = if outer.is_empty() { step.clone() } else { extents(&[axis]) };
                (from, [start.clone(), step, extents(outer) * len])
            }
            (from @ &[.., last], _) if group.to == [axis] => {
                let (period, count) = (&rw.shape(source)[last], from.len());
                let is_one_of_each = count > 1 && step == period && len * period == extents(&[axis]);
                (last, (is_one_of_each && start.is_index_into(period)).then(|| [start.clone(), 1.into(), 1.into()])?)
            }
            _ => return None,
        };
        let rows = is_row_wise(rw, source, inner_axis).then(|| rw.slice(source, inner_axis, picked))??;
        return rw.reshape(rows, &node.ty.shape);
    }
    is_row_wise(rw, whole, axis).then_some(())?;
    let (mut inputs, from_end) = (rw.node(whole).inputs.clone(), node.ty.rank() - axis);
    let sliced = if *rw.op(whole) == Op::MatMul { 1 } else { inputs.len() };
    for input in &mut inputs[..sliced] {
        if let Some(own) = rw.rank(*input).checked_sub(from_end).filter(|&own| !rw.shape(*input)[own].is(1)) {
            *input = rw.slice(*input, own, [start.clone(), step.clone(), len.clone()])?;
        }
    }
    rw.add_like(whole, &inputs)
}
