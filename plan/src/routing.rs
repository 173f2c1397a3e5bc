//! Products in which an index picks each row's matrix, as in a mixture of experts. The matrices are never copied: rows
//! with the same index are multiplied together.

use latite_ir::{Dim, Graph, Op, Value};

/// How a product's operand is picked from a stack of matrices.
#[derive(Debug, Clone, Default)]
pub struct Route {
    /// They have one index, with an element for each matrix of the operand, and stacks of one length.
    pub gathers: Vec<Value>,
    /// The gathers, and all nodes from them to the operand.
    pub nodes: Vec<Value>,
}

impl Route {
    /// For a product of single rows, whose right operand is picked.
    pub fn of_product(graph: &Graph, product: Value) -> Option<Self> {
        let node = graph.node(product);
        let ([batch @ .., rows, _], Op::MatMul) = (&node.ty.shape[..], &node.op) else { return None };
        Self::of_operand(graph, node.inputs[1])
            .filter(|_| rows.is(1) && graph.shape(node.inputs[1]).starts_with(batch))
            .filter(|_| graph.rank(node.inputs[1]) == node.ty.rank())
    }

    pub(crate) fn of_operand(graph: &Graph, operand: Value) -> Option<Self> {
        let mut route = Self::default();
        route.follow(graph, operand, &graph.shape(operand)[..graph.rank(operand) - 2])?;
        let picks = |&gather: &Value| {
            (&graph.node(gather).inputs[1..], graph.op(gather), &graph.shape(graph.node(gather).inputs[0])[0])
        };
        let first = picks(route.gathers.first()?);
        route.gathers.iter().all(|gather| picks(gather) == first).then_some(route)
    }

    pub fn index(&self, graph: &Graph) -> Value {
        graph.node(self.gathers[0]).inputs[1]
    }

    /// How many matrices there are to pick from.
    pub fn choices<'a>(&self, graph: &'a Graph) -> &'a Dim {
        &graph.shape(graph.node(self.gathers[0]).inputs[0])[0]
    }

    /// `None` if `value` varies along its first axes, `batch`, in any other way than by a gather.
    fn follow(&mut self, graph: &Graph, value: Value, batch: &[Dim]) -> Option<()> {
        const MOST_NODES: usize = 16;
        let node = graph.node(value);
        if node.ty.shape.iter().take(batch.len()).all(|extent| extent.is(1)) && !node.ty.shape.starts_with(batch) {
            return Some(());
        }
        let operands = match (&node.op, &node.inputs[..]) {
            _ if !node.ty.shape.starts_with(batch) || self.nodes.len() == MOST_NODES => return None,
            (Op::Gather { axis: 0, .. }, &[_, index]) if graph.shape(index) == batch => {
                self.gathers.push(value);
                &[]
            }
            (Op::Permute(order), operands) if order.iter().copied().take(batch.len()).eq(0..batch.len()) => operands,
            (Op::Reshape(_), operands) if graph.shape(operands[0]).starts_with(batch) => operands,
            (Op::Dequantize { block }, operands) if block[..batch.len()].iter().all(|&size| size == 1) => operands,
            (Op::Cast(_), operands) => operands,
            (Op::Const(_), _) if node.ty.elements().is(1) => return Some(()),
            _ => return None,
        };
        self.nodes.push(value);
        operands.iter().try_for_each(|&operand| self.follow(graph, operand, batch))
    }
}
