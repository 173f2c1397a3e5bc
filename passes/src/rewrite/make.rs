//! Constructors: what rules add to the graph. A view or a cast that would change nothing adds no node.

use latite_ir::{Binary, DType, Dim, Op, Scalar, Tensor, Unary, Value};

use super::{Rewriter, with_rank};

impl Rewriter<'_> {
    pub fn constant(&mut self, tensor: Tensor) -> Option<Value> {
        self.add(Op::Const(tensor), &[])
    }

    pub fn scalar(&mut self, dtype: DType, value: impl Into<Scalar>) -> Option<Value> {
        self.constant(Tensor::scalar(dtype, value))
    }

    pub fn full(&mut self, dtype: DType, shape: &[Dim], value: impl Into<Scalar>) -> Option<Value> {
        let scalar = self.scalar(dtype, value)?;
        self.expand(scalar, shape)
    }

    pub fn unary(&mut self, op: Unary, x: Value) -> Option<Value> {
        self.add(Op::Unary(op), &[x])
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        self.add(Op::Binary(op), &[a, b])
    }

    /// `x op value`, with the value in x's dtype.
    pub fn scalar_op(&mut self, op: Binary, x: Value, value: impl Into<Scalar>) -> Option<Value> {
        let scalar = self.scalar(self.dtype(x), value)?;
        self.binary(op, x, scalar)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Option<Value> {
        self.add(Op::Select, &[condition, if_true, if_false])
    }

    pub fn cast(&mut self, x: Value, dtype: DType) -> Option<Value> {
        if self.dtype(x) == dtype { Some(x) } else { self.add(Op::Cast(dtype), &[x]) }
    }

    pub fn reshape(&mut self, x: Value, shape: &[Dim]) -> Option<Value> {
        if self.shape(x) == shape { Some(x) } else { self.add(Op::Reshape(shape.to_vec()), &[x]) }
    }

    /// Puts axes of extent 1 in front, up to `rank`.
    pub fn raise(&mut self, x: Value, rank: usize) -> Option<Value> {
        self.reshape(x, &with_rank(self.shape(x), rank))
    }

    pub fn expand(&mut self, x: Value, shape: &[Dim]) -> Option<Value> {
        if self.shape(x) == shape { Some(x) } else { self.add(Op::Expand(shape.to_vec()), &[x]) }
    }

    pub fn permute(&mut self, x: Value, order: &[usize]) -> Option<Value> {
        if order.is_sorted() { Some(x) } else { self.add(Op::Permute(order.to_vec()), &[x]) }
    }

    /// Swaps the last two axes.
    pub fn transpose(&mut self, x: Value) -> Option<Value> {
        let (mut order, rows): (Vec<usize>, _) = ((0..self.rank(x)).collect(), self.rank(x).checked_sub(2)?);
        order.swap(rows, rows + 1);
        self.permute(x, &order)
    }

    /// Takes the start, the step and the length.
    pub fn slice(&mut self, x: Value, axis: usize, [start, step, len]: [Dim; 3]) -> Option<Value> {
        self.add(Op::Slice { axis, start, step, len }, &[x])
    }

    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Option<Value> {
        self.add(Op::Concat { axis }, parts)
    }

    /// Joins tensors of one shape so that their elements alternate along `axis`.
    pub fn interleave(&mut self, parts: &[Value], axis: usize) -> Option<Value> {
        let mut joined = self.dims(parts[0]);
        let mut single = joined.clone();
        single.insert(axis + 1, 1.into());
        joined[axis] = &joined[axis] * &Dim::from(parts.len());
        let parts = parts.iter().map(|&part| self.reshape(part, &single)).collect::<Option<Vec<_>>>()?;
        let stacked = self.concat(&parts, axis + 1)?;
        self.reshape(stacked, &joined)
    }

    /// Applies to `x` the views that [`Rewriter::through_views`] passed.
    pub fn replay(&mut self, x: Value, views: &[Value]) -> Option<Value> {
        views.iter().rev().try_fold(x, |x, &view| self.add_like(view, &[x]))
    }
}
