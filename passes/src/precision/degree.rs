//! Tells from a graph's ops alone which values f16 may not hold.
//!
//! A value's *degree* is the power of an ordinary activation that it grows as: 0 for a constant or a bounded function, 1
//! for a layer's result, 2 for a square, and -1 for a reciprocal. An ordinary activation takes up much of f16's range, so
//! a value of a higher or a negative degree is *wide*, until a root, a logarithm, a norm or a quotient brings it back.

use latite_ir::{Binary, Combine, DType, Graph, Node, Op, Unary, Value};

use super::measured::LARGEST_HALF;
use super::{varying, viewed};

const ORDINARY: f64 = 1.0;
const SQUARE: f64 = 2.0;
/// Above any power that a model takes.
const EXPONENTIAL: f64 = 16.0;

pub struct Estimate<'a> {
    graph: &'a Graph,
    varies: Vec<bool>,
    viewed: Vec<Value>,
    spectra: Vec<bool>,
    degrees: Vec<f64>,
}

impl<'a> Estimate<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let (varies, viewed) = (varying(graph), viewed(graph));
        let mut this = Self { graph, varies, viewed, spectra: Vec::new(), degrees: Vec::new() };
        this.spectra = this.find_spectra();
        // A state holds what the run before has left in it.
        let mut states = vec![ORDINARY; graph.states.len()];
        for _ in 0..if states.is_empty() { 1 } else { 2 } {
            this.degrees.clear();
            for value in graph.values() {
                this.degrees.push(this.degree_of(value, &states).clamp(-EXPONENTIAL, EXPONENTIAL));
            }
            graph.updates.iter().for_each(|update| states[update.state] = this.degree(update.value).max(ORDINARY));
        }
        this
    }

    pub fn is_wide(&self, value: Value) -> bool {
        // A power and its root need not cancel exactly.
        !(0.0..1.01 * ORDINARY).contains(&self.degree(value))
    }

    /// Whether `value` is a transform whose results are taken as complex numbers. Its small results are differences of
    /// large terms, and its large ones the sums of a whole frame.
    pub fn is_spectrum(&self, value: Value) -> bool {
        self.spectra[value.index()]
    }

    fn degree(&self, value: Value) -> f64 {
        self.degrees[value.index()]
    }

    fn varies(&self, value: Value) -> bool {
        self.varies[value.index()]
    }

    fn literal(&self, value: Value) -> Option<f64> {
        Some(self.graph.constant_of(self.viewed[value.index()])?.uniform_value()?.to_f64())
    }

    /// The value that this one is the square or the magnitude of.
    fn unsigned(&self, value: Value) -> Option<Value> {
        match (self.graph.op(value), &self.graph.node(value).inputs[..]) {
            (Op::Binary(Binary::Mul), &[x, y]) if x == y => Some(x),
            (Op::Binary(Binary::Pow), &[x, power]) if self.literal(power) == Some(2.0) => Some(x),
            (Op::Unary(Unary::Abs), &[x]) => Some(x),
            _ => None,
        }
    }

    /// The real and imaginary parts, if the node finds a complex number's power, magnitude or phase.
    fn complex_parts(&self, node: &Node) -> Option<[Value; 2]> {
        match (&node.op, &node.inputs[..]) {
            (Op::Binary(Binary::Atan2), &[a, b]) => Some([a, b]),
            (Op::Binary(Binary::Add | Binary::Max), &[a, b]) => Some([self.unsigned(a)?, self.unsigned(b)?]),
            (Op::Reduce { axes, .. }, &[x]) if axes.len() == 1 && self.graph.shape(x)[axes[0]].is(2) => {
                self.unsigned(x).map(|both| [both; 2])
            }
            _ => None,
        }
    }

    fn find_spectra(&self) -> Vec<bool> {
        let graph = self.graph;
        let (mut is_part, mut spectra) = (vec![false; graph.nodes.len()], vec![false; graph.nodes.len()]);
        for (value, node) in graph.values().zip(&graph.nodes).rev() {
            self.complex_parts(node).into_iter().flatten().for_each(|part| is_part[part.index()] = true);
            let has_constant = node.inputs.iter().any(|&input| !self.varies(input));
            let passes_on = match &node.op {
                _ if !is_part[value.index()] => false,
                op if op.control().is_some() => true,
                Op::MatMul | Op::Conv { .. } | Op::Foreign(_) => {
                    spectra[value.index()] = has_constant || matches!(node.op, Op::Foreign(_));
                    false
                }
                Op::Binary(Binary::Mul | Binary::Div) => has_constant,
                op => op.is_view() || matches!(op, Op::Concat { .. } | Op::Gather { .. } | Op::Unary(Unary::Neg)),
            };
            node.inputs.iter().for_each(|input| is_part[input.index()] |= passes_on);
        }
        spectra
    }

    fn degree_of(&self, value: Value, states: &[f64]) -> f64 {
        let node = self.graph.node(value);
        let of = |operand: usize| self.degree(node.inputs[operand]);
        let of_sum = |terms: &[Value]| terms.iter().map(|&term| self.degree(term)).fold(0.0, sum);
        match &node.op {
            _ if node.ty.dtype == DType::Bool => 0.0,
            Op::Const(_) if self.literal(value).is_some_and(|x| x.is_finite() && x.abs() > LARGEST_HALF) => SQUARE,
            _ if !self.varies(value) => of_sum(&node.inputs),
            _ if self.is_spectrum(value) => SQUARE,
            Op::State(state) => states[*state],
            Op::Unary(op) => of_function(*op, of(0)),
            Op::Binary(op) => self.of_binary(*op, node.inputs[0], node.inputs[1]),
            Op::Select => self.of_select(node).unwrap_or(of_sum(&node.inputs[1..])),
            Op::MatMul | Op::Conv { .. } => self.of_product(node.inputs[0], node.inputs[1]),
            Op::Reduce { combine: Combine::Prod, .. } | Op::Scan { combine: Combine::Prod, .. } => EXPONENTIAL,
            Op::Scan { combine: Combine::Sum, .. } => of(0).max(SQUARE),
            Op::Softmax { log: false, .. } => 0.0,
            op if op.is_attention() => of(2).max(ORDINARY),
            // A matrix that is picked from a stack of weights is a weight.
            Op::Gather { .. } if !self.varies(node.inputs[0]) && self.graph.rank(node.inputs[0]) >= 3 => of(0),
            Op::Gather { .. } | Op::Rotary { .. } => sum(of(0), ORDINARY),
            Op::Scatter { .. } => of_sum(&node.inputs[..2]),
            Op::Reduce { .. } | Op::Scan { .. } | Op::Concat { .. } | Op::Pad { .. } | Op::Cast(_) => {
                of_sum(&node.inputs)
            }
            op if op.is_view() => of(0),
            op if op.control().is_some() => of_sum(&node.inputs).max(ORDINARY),
            _ => ORDINARY,
        }
    }

    fn of_binary(&self, op: Binary, x: Value, y: Value) -> f64 {
        let (a, b) = (self.degree(x), self.degree(y));
        match op {
            Binary::Mul if x == y => 2.0 * a,
            Binary::Mul => product(a, b),
            Binary::Div | Binary::FloorDiv => product(a, -b),
            Binary::Pow => self.literal(y).map_or(EXPONENTIAL, |power| a * power),
            Binary::Atan2 => 0.0,
            Binary::Rem | Binary::Mod => b,
            Binary::Min | Binary::Max if !self.varies(x) => self.of_binary(op, y, x),
            Binary::Min if !self.varies(y) && b == 0.0 => a.min(ORDINARY),
            Binary::Min | Binary::Max if !self.varies(y) => a,
            _ => sum(a, b),
        }
    }

    /// An exponential that serves on one side of a threshold, as in ELU, is taken to be the small side.
    fn of_select(&self, node: &Node) -> Option<f64> {
        let by_order =
            matches!(self.graph.op(node.inputs[0]), Op::Binary(Binary::Lt | Binary::Le | Binary::Gt | Binary::Ge));
        let [a, b] = [1, 2].map(|side| self.degree(node.inputs[side]));
        (by_order && a.max(b) == EXPONENTIAL && a.min(b) == ORDINARY).then_some(ORDINARY)
    }

    /// An input that is multiplied as it comes stands for a weight, unless it is multiplied by itself.
    fn of_product(&self, x: Value, y: Value) -> f64 {
        let sources = [x, y].map(|factor| self.viewed[factor.index()]);
        let of_factor = |source: Value| match self.graph.op(source) {
            Op::Input(_) if sources[0] != sources[1] => 0.0,
            _ => self.degree(source).max(0.0),
        };
        (of_factor(sources[0]) + of_factor(sources[1])).max(ORDINARY)
    }
}

fn of_function(op: Unary, x: f64) -> f64 {
    match op {
        Unary::Sqrt => x / 2.0,
        Unary::Rsqrt => -x / 2.0,
        Unary::Exp | Unary::Expm1 => EXPONENTIAL,
        Unary::Log | Unary::Log1p => ORDINARY,
        Unary::Sin | Unary::Cos | Unary::Tanh | Unary::Sigmoid | Unary::Erf => 0.0,
        _ => x,
    }
}

fn sum(a: f64, b: f64) -> f64 {
    if a.max(b) > 0.0 { a.max(b) } else { a.min(b) }
}

/// Two different activations are seldom large together, so a gated layer is ordinary. A divisor that outgrows its
/// dividend damps it.
fn product(a: f64, b: f64) -> f64 {
    match a * b < 0.0 {
        true if a + b < 0.0 => ORDINARY,
        true => a + b,
        false => sum(a, b),
    }
}
