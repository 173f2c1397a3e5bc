//! Builds graphs. [`Builder::add`] applies an op's type rule as it stands; the other methods also reconcile sizes
//! that can only be compared at run time, by adding guards.

mod bounds;
mod condition;
mod control;
mod counted;
mod known;
mod shapes;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::{
    Binary, DType, Dim, Error, Graph, Guard, Input, Node, Op, Origin, Output, Result, Scalar, State, Symbol, Tensor,
    Type, Unary, Update, Value,
};

/// Dereferences to the graph so far.
#[derive(Debug, Default)]
pub struct Builder {
    graph: Graph,
    origin: Arc<Origin>,
    guarded: HashSet<Dim>,
    updated: HashSet<usize>,
    fresh_symbols: usize,
    /// The range in which a fresh symbol's hint should lie, by its name.
    expected: HashMap<String, (i64, i64)>,
    known: known::Known,
    bounds: bounds::Bounds,
    counted: counted::Counted,
    condition: Option<Value>,
    bodies: control::Bodies,
}

impl std::ops::Deref for Builder {
    type Target = Graph;
    fn deref(&self) -> &Graph {
        &self.graph
    }
}

macro_rules! binary_methods {
    ($($method:ident = $op:ident),*) => {$(
        pub fn $method(&mut self, a: Value, b: Value) -> Result<Value> {
            self.binary(Binary::$op, a, b)
        }
    )*};
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts with the inputs, states and guards of `graph`, and none of its nodes, outputs or updates.
    pub fn with_signature_of(graph: &Graph) -> Self {
        let graph = Graph {
            inputs: graph.inputs.clone(),
            input_values: graph.input_values.clone(),
            states: graph.states.clone(),
            guards: graph.guards.clone(),
            ..Graph::default()
        };
        let guarded = graph.guards.iter().map(|guard| guard.must_be_zero.clone()).collect();
        Self { graph, guarded, ..Self::default() }
    }

    pub fn finish(self) -> Graph {
        self.graph
    }

    /// Sets the origin of the nodes added from now on.
    pub fn set_origin(&mut self, origin: impl Into<Arc<Origin>>) {
        self.origin = origin.into();
    }

    pub fn origin(&self) -> &Arc<Origin> {
        &self.origin
    }

    pub fn add(&mut self, op: Op, inputs: &[Value]) -> Result<Value> {
        let inputs = &self.with_idle_operands(&op, inputs)?;
        let ty = self.result_type(&op, inputs)?;
        crate::verify::check_shape(&ty.shape)
            .map_err(|problem| Error::operands(op.name(), format!("{problem}; fix some sizes with --dim")))?;
        let inputs = self.with_masked_indices(&op, inputs)?;
        Ok(self.push(op, &inputs, ty))
    }

    fn push(&mut self, op: Op, inputs: &[Value], ty: Type) -> Value {
        self.graph.nodes.push(Node { op, inputs: inputs.to_vec(), ty, origin: self.origin.clone() });
        Value::new(self.nodes.len() - 1)
    }

    pub fn input(&mut self, name: impl Into<String>, ty: Type) -> Value {
        self.graph.inputs.push(Input { name: name.into(), ty: ty.clone() });
        self.push(Op::Input(self.inputs.len() - 1), &[], ty)
    }

    /// Declares a state, and gives its index and its value at the start of a run.
    pub fn state(&mut self, name: impl Into<String>, initial: Tensor) -> (usize, Value) {
        let (index, ty) = (self.states.len(), initial.ty());
        self.graph.states.push(State { name: name.into(), initial });
        (index, self.push(Op::State(index), &[], ty))
    }

    /// Sets what a state holds after a run, replacing any earlier update.
    pub fn update(&mut self, state: usize, value: Value) -> Result<()> {
        if self.states.get(state).map(|state| state.initial.ty()).as_ref() != Some(self.ty(value)) {
            return Err(Error::operands("update", format!("{} is not the state's type", self.ty(value))));
        }
        if !self.updated.insert(state) {
            self.graph.updates.retain(|update| update.state != state);
        }
        self.graph.updates.push(Update { state, value });
        Ok(())
    }

    pub fn output(&mut self, name: impl Into<String>, value: Value) {
        self.graph.outputs.push(Output { name: name.into(), value });
    }

    /// A new symbol, for an op that finds a size from data.
    pub fn fresh_symbol(&mut self, min: i64, max: Option<i64>, hint: i64) -> Symbol {
        // The axes of an input named `data` have such names already.
        let taken = self.inputs.iter().find(|input| input.name == "data").map_or(0, |input| input.ty.rank());
        let number = self.fresh_symbols.max(taken);
        self.fresh_symbols = number + 1;
        let name = format!("data.{number}");
        let hint = self.expected.get(&name).map_or(hint, |&(least, most)| hint.max(least).min(most));
        Symbol::new(name, min, max, hint)
    }

    /// Keeps the hint of the fresh symbol that will have this name within a range.
    #[doc(hidden)]
    pub fn expect(&mut self, name: &str, least: i64, most: i64) {
        self.expected.insert(name.into(), (least, most));
    }

    /// Fails now if `must_be_zero` never is, and else has each run check it. `message` says what is required.
    pub fn guard(&mut self, must_be_zero: Dim, message: impl Into<String>) -> Result<()> {
        if let (false, depth @ 1..) = (must_be_zero.may_be_zero(), self.depth()) {
            self.bodies.doomed.get_or_insert(depth);
        }
        let must_be_zero = must_be_zero * self.entered();
        if !must_be_zero.may_be_zero() {
            return Err(Error::operands("sizes", message));
        }
        if !must_be_zero.is(0) && self.guarded.insert(must_be_zero.clone()) {
            let place =
                if self.origin.name.is_empty() { String::new() } else { format!("node `{}`: ", self.origin.name) };
            self.graph.guards.push(Guard { must_be_zero, message: place + &message.into() });
        }
        Ok(())
    }

    pub fn constant(&mut self, tensor: Tensor) -> Value {
        let ty = tensor.ty();
        self.push(Op::Const(tensor), &[], ty)
    }

    pub fn scalar(&mut self, dtype: DType, value: impl Into<Scalar>) -> Value {
        self.constant(Tensor::scalar(dtype, value))
    }

    pub fn full(&mut self, dtype: DType, shape: &[Dim], value: impl Into<Scalar>) -> Result<Value> {
        let scalar = self.scalar(dtype, value);
        self.expand(scalar, shape)
    }

    /// A size, as a tensor of rank 0.
    pub fn size_scalar(&mut self, dtype: DType, size: &Dim) -> Result<Value> {
        if let Some(size) = size.as_const() {
            return Ok(self.scalar(dtype, size));
        }
        let vector = self.add(Op::Sizes(vec![size.clone()]), &[])?;
        let scalar = self.reshape(vector, &[])?;
        self.cast(scalar, dtype)
    }

    pub fn cast(&mut self, x: Value, dtype: DType) -> Result<Value> {
        if self.dtype(x) == dtype { Ok(x) } else { self.add(Op::Cast(dtype), &[x]) }
    }

    pub fn unary(&mut self, op: Unary, x: Value) -> Result<Value> {
        self.add(Op::Unary(op), &[x])
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Result<Value> {
        let operands = self.reconcile(&[a, b], 0)?;
        self.add(Op::Binary(op), &operands)
    }

    /// `x op value`, with the value in x's dtype.
    pub fn binary_scalar(&mut self, op: Binary, x: Value, value: impl Into<Scalar>) -> Result<Value> {
        let scalar = self.scalar(self.dtype(x), value);
        self.binary(op, x, scalar)
    }

    binary_methods!(plus = Add, minus = Sub, times = Mul, divide = Div);

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Result<Value> {
        let operands = self.reconcile(&[condition, if_true, if_false], 0)?;
        self.add(Op::Select, &operands)
    }

    /// Takes operands of rank 2 or more.
    pub fn matmul(&mut self, a: Value, b: Value) -> Result<Value> {
        let mut operands = vec![a, b];
        if let ([.., k], [.., other_k, _]) = (self.shape(a), self.shape(b)) {
            // A weight's extent is a literal, and so the better one to keep.
            if other_k.as_const().is_some() {
                operands[0] = self.assume_extent(a, self.rank(a) - 1, &other_k.clone())?;
            } else {
                operands[1] = self.assume_extent(b, self.rank(b) - 2, &k.clone())?;
            }
            operands = self.reconcile(&operands, 2)?;
        }
        self.add(Op::MatMul, &operands)
    }
}
