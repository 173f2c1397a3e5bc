//! Finds the products whose operands are 8-bit codes less a zero point, which integer dot products can take.

use latite_ir::{Binary, DType, Graph, Op, PadMode, Tensor, Value};

/// Along the inner axis, so many neighbours share a zero point and a scale.
pub const CODE_BLOCK: i64 = 32;

/// For each operand of such a product, the node that it shows: a dequantization to f32, or an i32. Within a block, that
/// node's elements before scaling differ by whole numbers up to 255. Those of an i32 also differ so from 0.
pub fn coded_operands(graph: &Graph, product: Value) -> Option<[Value; 2]> {
    let (Op::MatMul, &[left, right]) = (graph.op(product), &graph.node(product).inputs[..]) else { return None };
    let has_whole_blocks = graph.shape(left).last()?.common_factor() % CODE_BLOCK == 0;
    let coded = |operand: Value, from_end: usize| {
        let (value, axis) = shown(graph, operand, graph.rank(operand) - from_end);
        let holds = match graph.dtype(value) {
            DType::F32 => has_whole_blocks && is_dequantized(graph, value, axis?),
            DType::I32 => is_centred(graph, value, axis),
            _ => false,
        };
        holds.then_some(value)
    };
    Some([coded(left, 1)?, coded(right, 2)?])
}

/// The node behind views and paddings with zeros, and what `axis` is there if it is still one whole axis.
fn shown(graph: &Graph, mut value: Value, axis: usize) -> (Value, Option<usize>) {
    let mut axis = Some(axis);
    loop {
        let node = graph.node(value);
        let is_zero = |fill: Value| graph.constant_of(fill).is_some_and(|it| it.bytes().iter().all(|&byte| byte == 0));
        axis = match &node.op {
            Op::Cast(dtype) if *dtype == graph.dtype(node.inputs[0]) => axis,
            Op::Permute(order) => axis.map(|axis| order[axis]),
            Op::Reshape(shape) => {
                let own = graph.shape(node.inputs[0]);
                axis.filter(|&axis| own.ends_with(&shape[axis..])).map(|axis| axis + own.len() - shape.len())
            }
            Op::Pad { mode: PadMode::Constant, .. } if is_zero(node.inputs[1]) => None,
            op if op.is_view() => None,
            _ => return (value, axis),
        };
        value = node.inputs[0];
    }
}

fn is_dequantized(graph: &Graph, value: Value, axis: usize) -> bool {
    let (Op::Dequantize { block }, [codes, tables @ ..]) = (graph.op(value), &graph.node(value).inputs[..]) else {
        return false;
    };
    let is_even = |&table: &Value| graph.shape(table)[axis].is(1) || block[axis] as i64 % CODE_BLOCK == 0;
    graph.dtype(*codes).size() == 1 && tables.iter().all(is_even)
}

fn is_centred(graph: &Graph, value: Value, axis: Option<usize>) -> bool {
    let fit = |[least, most]: [i128; 2]| most.max(0) - least.min(0) <= 255;
    let (Op::Binary(Binary::Sub), &[codes, zero]) = (graph.op(value), &graph.node(value).inputs[..]) else {
        return range(graph, value).is_some_and(fit);
    };
    let (shape, rank) = (graph.shape(zero), graph.rank(value));
    let is_even = match axis {
        Some(axis) => (axis + shape.len()).checked_sub(rank).is_none_or(|axis| shape[axis].is(1)),
        None => graph.ty(zero).elements().is(1),
    };
    let spanned = |([a, b], [c, d]): ([i128; 2], [i128; 2])| b.max(d) - a.min(c) <= 255;
    is_even && range(graph, codes).zip(range(graph, zero)).is_some_and(spanned)
}

/// The least and greatest element that a constant has, or that a widened integer can have.
fn range(graph: &Graph, mut value: Value) -> Option<[i128; 2]> {
    while graph.op(value).is_view() {
        value = graph.node(value).inputs[0];
    }
    let ends = |tensor: &Tensor| {
        let values = || tensor.values().map(|value| value.to_i128());
        Some([values().min()?, values().max()?])
    };
    match graph.op(value) {
        Op::Cast(_) => graph.dtype(graph.node(value).inputs[0]).int_range().map(<[i128; 2]>::from),
        _ => ends(graph.constant_of(value)?),
    }
}
