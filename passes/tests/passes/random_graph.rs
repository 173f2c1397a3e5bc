//! Seeded random graphs over every dtype, with broadcasts, views, a dynamic size and state.
//!
//! Each float carries a bound on its size and on how far a correct implementation may stray from the CPU kernels. Ops
//! that jump, such as `floor` or `<`, take only values that cannot stray. So any difference beyond the bound is a fault.

use std::collections::HashMap;

use fastrand::Rng;
use latite_ir::{
    Binary, Bounds, Builder, Combine, ConvAxis, DType, Dim, Float, Graph, NormKind, Op, PadMode, Scalar, Symbol,
    Tensor, Type, Unary, Value,
};

pub const LARGEST_SIZE: i64 = 9;
const MAX_ELEMENTS: i64 = 3000;
const MAX_RANK: usize = 5;
/// The largest float in an input or a constant.
const INPUT_BOUND: f64 = 4.0;

#[derive(Clone)]
pub struct RandomGraph {
    pub graph: Graph,
    /// How far each output may stray, by name.
    errors: HashMap<String, f64>,
}

impl RandomGraph {
    /// With `half`, the bounds allow for f32 being stored as f16.
    pub fn new(seed: u64, steps: usize, dtypes: &[DType], half: bool) -> Self {
        let size = Symbol::new("n", 1, Some(LARGEST_SIZE), 5).into();
        let mut generator = Generator {
            builder: Builder::new(),
            random: Rng::with_seed(seed),
            dtypes: dtypes.into(),
            half,
            size,
            pool: Vec::new(),
        };
        generator.input(DType::F32, vec![generator.size.clone(), 4.into()]);
        while generator.pool.len() < steps {
            generator.step();
        }
        generator.finish()
    }

    pub fn inputs(&self, seed: u64, size: i64) -> Vec<Tensor> {
        let mut random = Rng::with_seed(seed);
        let extent = |dim: &Dim| dim.eval(&|_| Some(size)).unwrap() as usize;
        let types = self.graph.inputs.iter().map(|input| &input.ty);
        types.map(|ty| tensor(&mut random, ty.dtype, ty.shape.iter().map(extent).collect())).collect()
    }

    /// The first difference that rounding cannot explain.
    pub fn difference(&self, got: &[Tensor], want: &[Tensor]) -> Option<String> {
        (self.graph.outputs.iter().zip(got.iter().zip(want))).find_map(|(output, (got, want))| {
            let error = self.errors[&output.name];
            if got.ty() != want.ty() {
                return Some(format!("{} is {}, not {}", output.name, got.ty(), want.ty()));
            }
            let agree = |a: Scalar, b: Scalar| a == b || error > 0.0 && (a.to_f64() - b.to_f64()).abs() <= error;
            let (at, (a, b)) = got.values().zip(want.values()).enumerate().find(|(_, (a, b))| !agree(*a, *b))?;
            Some(format!("{}[{at}] is {a:?}, not {b:?} within {error:e}", output.name))
        })
    }
}

/// Floats are quarters, which every float type holds. Integers are small, or anywhere in their range.
pub fn tensor(random: &mut Rng, dtype: DType, shape: Vec<usize>) -> Tensor {
    let count = shape.iter().product();
    let values = (0..count).map(|_| match dtype.int_range() {
        None => Scalar::Float(f64::from(random.i32(-16..=16)) / 4.0),
        Some((least, most)) => Scalar::Int(match random.u8(..8) {
            0 => [least, most][random.usize(..2)],
            1 | 2 => random.i128(least..=most),
            _ => random.i128(least.max(-4)..=most.min(7)),
        }),
    });
    Tensor::from_values(dtype, shape, values).unwrap()
}

#[derive(Clone, Copy)]
struct Known {
    value: Value,
    /// For floats, the greatest magnitude and the greatest error.
    bound: f64,
    error: f64,
}

struct Generator {
    builder: Builder,
    random: Rng,
    dtypes: Vec<DType>,
    half: bool,
    size: Dim,
    pool: Vec<Known>,
}

impl Generator {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())].clone()
    }

    fn dtype(&mut self) -> DType {
        if self.random.bool() { DType::F32 } else { self.pick(&self.dtypes.clone()) }
    }

    fn extent(&mut self) -> Dim {
        if self.random.u8(..5) == 0 { self.size.clone() } else { self.pick(&[1, 2, 3, 4, 5, 8, 12, 17, 32]).into() }
    }

    fn input(&mut self, dtype: DType, shape: Vec<Dim>) -> Known {
        let value = self.builder.input(format!("x{}", self.builder.inputs.len()), Type { dtype, shape });
        self.pool.push(Known { value, bound: INPUT_BOUND, error: 0.0 });
        self.pool[self.pool.len() - 1]
    }

    fn constant(&mut self, dtype: DType, shape: Vec<usize>) -> Known {
        Known { value: self.builder.constant(tensor(&mut self.random, dtype, shape)), bound: INPUT_BOUND, error: 0.0 }
    }

    /// An old value of this type, or a new one.
    fn exactly(&mut self, dtype: DType, shape: Vec<Dim>) -> Known {
        let ty = Type { dtype, shape };
        let old: Vec<Known> = self.pool.iter().copied().filter(|known| *self.builder.ty(known.value) == ty).collect();
        match ty.fixed_shape() {
            _ if !old.is_empty() && self.random.u8(..4) > 0 => self.pick(&old),
            Some(shape) if self.random.bool() => self.constant(dtype, shape),
            _ => self.input(dtype, ty.shape),
        }
    }

    /// A value that broadcasts to `shape`.
    fn beside(&mut self, dtype: DType, shape: &[Dim]) -> Known {
        let mut own = shape.to_vec();
        if self.random.bool() {
            own.drain(..self.random.usize(..=shape.len()));
            own.iter_mut().filter(|_| self.random.u8(..3) == 0).for_each(|extent| *extent = 1.into());
        }
        self.exactly(dtype, own)
    }

    /// Adds an op that makes no error of its own.
    fn exact(&mut self, op: Op, operands: &[Known]) -> Option<Known> {
        let values: Vec<Value> = operands.iter().map(|known| known.value).collect();
        let value = self.builder.add(op, &values).ok()?;
        let (bound, error) = operands.iter().fold((INPUT_BOUND, 0.0f64), |(b, e), x| (b.max(x.bound), e.max(x.error)));
        Some(Known { value, bound, error })
    }

    /// Adds an op that jumps, or that is exact only on integers.
    fn jump(&mut self, op: Op, operands: &[Known]) -> Option<Known> {
        self.exact(op, operands).filter(|known| known.error == 0.0)
    }

    /// Adds arithmetic whose float result is at most `bound`, and strays by `error` before it is rounded.
    fn rounded(&mut self, op: Op, operands: &[Known], bound: f64, error: f64) -> Option<Known> {
        let known = self.exact(op, operands)?;
        let step = match self.builder.dtype(known.value) {
            DType::BF16 => 8e-3,
            DType::F16 => 1e-3,
            DType::F32 if self.half => 1e-3,
            DType::F32 | DType::F64 => 4e-6,
            _ => return Some(known),
        };
        Some(Known { bound, error: error + bound * step, ..known }).filter(|x| bound < 1e4 && x.error < 0.05 * bound)
    }

    fn step(&mut self) {
        // Recent values make chains, which is what gets fused.
        let reach = if self.random.u8(..4) == 0 { self.pool.len() } else { self.pool.len().min(3) };
        let x = self.pool[self.pool.len() - 1 - self.random.usize(..reach)];
        let made = match self.random.u8(..21) {
            0..7 => self.elementwise(x),
            7..12 => self.view(x),
            12..15 => self.movement(x),
            15..17 => self.along_axis(x),
            17..19 => self.layer(x),
            19 => self.transformer_layer(x),
            _ => {
                let (dtype, shape) = (self.dtype(), (0..self.random.usize(..4)).map(|_| self.extent()).collect());
                Some(self.exactly(dtype, shape))
            }
        };
        let fits = |ty: &Type| ty.rank() <= MAX_RANK && ty.elements().range().1 <= MAX_ELEMENTS;
        self.pool.extend(made.filter(|made| fits(self.builder.ty(made.value))));
    }

    fn elementwise(&mut self, x: Known) -> Option<Known> {
        let Type { dtype, shape } = self.builder.ty(x.value).clone();
        match self.random.u8(..8) {
            0 | 1 => match self.pick(Unary::ALL) {
                op @ (Unary::Neg | Unary::Abs | Unary::BitNot) => self.exact(Op::Unary(op), &[x]),
                op @ (Unary::Tanh | Unary::Sigmoid) => self.rounded(Op::Unary(op), &[x], 1.0, x.error),
                op @ (Unary::Floor | Unary::Ceil | Unary::Round | Unary::LogicalNot) => self.jump(Op::Unary(op), &[x]),
                _ => None,
            },
            2 => match self.dtype() {
                to if to.is_float() && dtype.is_float() => self.rounded(Op::Cast(to), &[x], x.bound, x.error),
                to if to.is_float() && dtype.is_int() => {
                    let five = Known { value: self.builder.scalar(dtype, 5), ..x };
                    let small = self.exact(Op::Binary(Binary::Rem), &[x, five])?;
                    self.exact(Op::Cast(to), &[small])
                }
                to => self.jump(Op::Cast(to), &[x]),
            },
            3 => {
                let operands = [self.beside(DType::Bool, &shape), x, self.beside(dtype, &shape)];
                self.exact(Op::Select, &operands)
            }
            _ => {
                let y = self.beside(dtype, &shape);
                let operands = if self.random.bool() { [x, y] } else { [y, x] };
                let ops = if self.random.bool() { Binary::ALL } else { &[Binary::Add, Binary::Mul] };
                match self.pick(ops) {
                    op @ (Binary::Add | Binary::Sub) => {
                        self.rounded(Op::Binary(op), &operands, x.bound + y.bound, x.error + y.error)
                    }
                    Binary::Mul => self.product(Op::Binary(Binary::Mul), operands, 1),
                    op @ (Binary::Min | Binary::Max) => self.exact(Op::Binary(op), &operands),
                    op if op.is_comparison() || op.is_logical() || !dtype.is_float() => {
                        self.jump(Op::Binary(op), &operands)
                    }
                    _ => None,
                }
            }
        }
    }

    fn product(&mut self, op: Op, [x, y]: [Known; 2], terms: i64) -> Option<Known> {
        let error = x.error * y.bound + y.error * x.bound + x.error * y.error;
        self.rounded(op, &[x, y], terms as f64 * x.bound * y.bound, terms as f64 * error)
    }

    fn axis_of(&mut self, x: Known) -> Option<(Vec<Dim>, usize)> {
        let shape = self.builder.shape(x.value).to_vec();
        let axis = self.random.usize(..shape.len().max(1));
        (!shape.is_empty()).then_some((shape, axis))
    }

    fn view(&mut self, x: Known) -> Option<Known> {
        let (mut shape, axis) = self.axis_of(x)?;
        let extent = shape[axis].clone();
        let op = match self.random.u8(..8) {
            0 | 1 => {
                let mut order: Vec<usize> = (0..shape.len()).collect();
                self.random.shuffle(&mut order);
                Op::Permute(order)
            }
            2 => {
                shape[axis] = &extent * shape.get(axis + 1)?;
                shape.remove(axis + 1);
                Op::Reshape(shape)
            }
            3 => {
                let factor = Some(self.random.i64(1..5).into()).filter(|factor| extent.modulo(factor).is(0))?;
                shape[axis] = extent.floor_div(&factor);
                shape.insert(axis + self.random.usize(..2), factor);
                Op::Reshape(shape)
            }
            4 => {
                let new = self.extent();
                if extent.is(1) {
                    shape[axis] = new
                } else {
                    shape.insert(0, new)
                }
                Op::Expand(shape)
            }
            5 => {
                let (size, step, dilation) =
                    (self.random.usize(1..4), self.random.usize(1..3), self.random.usize(1..3));
                (extent.range().0 > ((size - 1) * dilation) as i64).then_some(Op::Windows {
                    axis,
                    size: size.into(),
                    step,
                    dilation,
                })?
            }
            _ => {
                let (skip, step) =
                    (self.random.i64(..).rem_euclid(extent.range().0.max(1)), self.pick(&[1, 1, 2, 3, -1, -2]));
                let len =
                    if self.random.u8(..4) == 0 { 1.into() } else { (&extent - skip).ceil_div(&i64::abs(step).into()) };
                Op::Slice {
                    axis,
                    start: if step > 0 { skip.into() } else { extent - 1 - skip },
                    step: step.into(),
                    len,
                }
            }
        };
        self.exact(op, &[x])
    }

    fn movement(&mut self, x: Known) -> Option<Known> {
        let ((mut shape, axis), dtype) = (self.axis_of(x)?, self.builder.dtype(x.value));
        let (extent, kind) = (shape[axis].clone(), self.random.u8(..5));
        if kind == 0 {
            shape[axis] = self.extent();
            let (y, count) = (self.exactly(dtype, shape), self.random.usize(2..4));
            return self.exact(Op::Concat { axis }, &[y, x, x][..count]);
        }
        if kind == 1 {
            let (mode, fill) = (self.pick(PadMode::ALL), self.constant(dtype, Vec::new()));
            let op = Op::Pad { axis, before: self.random.i64(0..4).into(), after: self.extent(), mode };
            return self.exact(op, &[x, fill][..1 + usize::from(mode == PadMode::Constant)]);
        }
        let is_regular = self.random.bool();
        let (index, bounds) = if is_regular {
            let positions = self.exact(Op::Iota(extent.ceil_div(&2.into())), &[])?;
            let offset =
                Known { value: self.builder.size_scalar(DType::I64, &extent.floor_div(&2.into())).ok()?, ..positions };
            (self.exact(Op::Binary(Binary::Add), &[positions, offset])?, Bounds::Strict)
        } else {
            let (dtype, len) = (self.pick(&[DType::I64, DType::I32, DType::U8]), self.extent());
            (self.exactly(dtype, vec![len]), Bounds::Ignore)
        };
        if kind < 4 {
            return self.exact(Op::Gather { axis, bounds }, &[x, index]);
        }
        // Only a combination is defined where indices repeat.
        let combines = if dtype.is_int() { Combine::ALL } else { &[Combine::Min, Combine::Max] };
        let combine = (!is_regular).then(|| self.pick(combines));
        shape[axis] = self.builder.shape(index.value)[0].clone();
        let updates = self.beside(dtype, &shape);
        self.exact(Op::Scatter { axis, bounds, combine }, &[x, updates, index])
    }

    fn along_axis(&mut self, x: Known) -> Option<Known> {
        let ((shape, axis), flag, combine) = (self.axis_of(x)?, self.random.bool(), self.pick(Combine::ALL));
        let axes: Vec<usize> = (0..shape.len()).filter(|&other| other == axis || self.random.u8(..4) == 0).collect();
        let count = axes.iter().map(|&axis| &shape[axis]).product::<Dim>().range().1 as f64;
        match self.random.u8(..8) {
            0 => self.jump(Op::ArgReduce { greatest: flag, axis }, &[x]),
            1 => self.jump(Op::ArgSort { descending: flag, axis }, &[x]),
            2 => self.rounded(Op::Softmax { log: false, axis }, &[x], 1.0, 2.0 * x.error + 1e-6 * x.bound),
            3 => {
                let op = Op::Norm { kind: self.pick(NormKind::ALL), axes, epsilon: Float(1.0) };
                self.rounded(op, &[x], count.sqrt(), (2.0 + count.sqrt()) * (x.error + 1e-6 * x.bound))
            }
            kind => {
                let op = if kind == 4 { Op::Scan { combine, axis } } else { Op::Reduce { combine, axes } };
                match combine {
                    Combine::Sum => self.rounded(op, &[x], count * x.bound, count * x.error),
                    Combine::Prod if self.builder.dtype(x.value).is_float() => None,
                    _ => self.exact(op, &[x]),
                }
            }
        }
    }

    fn layer(&mut self, x: Known) -> Option<Known> {
        let Type { dtype, shape } = self.builder.ty(x.value).clone();
        let [batch @ .., _, depth] = &shape[..] else { return None };
        if self.random.u8(..3) > 0 {
            let (batch, width) = (if self.random.u8(..4) == 0 { batch } else { &[] }, self.extent());
            let weight = self.exactly(dtype, [batch, &[depth.clone(), width]].concat());
            return self.product(Op::MatMul, [x, weight], depth.range().1);
        }
        let channels = shape[1].as_usize().filter(|_| shape.len() > 2)?;
        let (groups, size) = (if self.random.bool() { channels } else { 1 }, self.random.usize(1..4));
        let axis = |_| {
            let (stride, spread, pad) = (self.random.usize(1..3), self.pick(&[1, 1, 2]), Dim::from(size / 2));
            ConvAxis { stride, dilation: 1, spread, before: pad.clone(), after: pad }
        };
        let axes: Vec<ConvAxis> = (2..shape.len()).map(axis).collect();
        let filter = [vec![groups * self.random.usize(1..4), channels / groups], vec![size; axes.len()]].concat();
        let (terms, weight) = (filter[1..].iter().product::<usize>() as i64, self.constant(dtype, filter));
        self.product(Op::Conv { axes, groups }, [x, weight], terms)
    }

    fn transformer_layer(&mut self, x: Known) -> Option<Known> {
        let Type { dtype, shape } = self.builder.ty(x.value).clone();
        let depth = shape.last()?.as_usize().filter(|_| dtype.is_float() && dtype != DType::F64)?;
        if self.random.bool() {
            let (op, [cos, sin]) =
                (Op::Rotary { interleaved: self.random.bool() }, [(); 2].map(|()| self.beside(dtype, &shape)));
            let (bound, error) = (cos.bound + sin.bound, cos.error + sin.error);
            return self.rounded(op, &[x, cos, sin], x.bound * bound, x.error * (bound + error) + x.bound * error);
        }
        let shape = [vec![1.into(); 4usize.checked_sub(shape.len())?], shape].concat();
        let (q, keys) = (self.exact(Op::Reshape(shape.clone()), &[x])?, self.extent());
        let groups = self.pick(&[1.into(), shape[1].clone()]);
        let [k, v] =
            [(); 2].map(|()| self.exactly(dtype, vec![shape[0].clone(), groups.clone(), keys.clone(), depth.into()]));
        let mask = self.beside(DType::Bool, &[&shape[..3], &[keys]].concat());
        // No score is above 1. The weights and the sums may each be rounded on the way.
        let op = Op::Attention { scale: Float(1.0 / (depth as f64 * q.bound * k.bound)), empty_is_nan: false };
        let error = v.error + 4.0 * v.bound * (q.error / q.bound + k.error / k.bound);
        self.rounded(op, &[q, k, v, mask], 3.0 * v.bound, error)
    }

    /// Makes a state of an exact value's type, returns it as it was, and overwrites it or a part of it.
    fn remember(&mut self, x: Known) -> Option<()> {
        let shape = self.builder.ty(x.value).fixed_shape().filter(|_| x.error == 0.0)?;
        let (rows, dtype) = (self.random.usize(..3), self.builder.dtype(x.value));
        let initial = tensor(&mut self.random, dtype, [&[3][..usize::from(rows > 0)], &shape].concat());
        let (state, value) = self.builder.state(format!("state{}", self.builder.states.len()), initial);
        let old = Known { value, ..x };
        let new = if rows == 0 {
            self.exact(Op::Binary(Binary::Max), &[old, x])?
        } else {
            let row = self.input(DType::I64, Vec::new());
            self.exact(Op::Scatter { axis: 0, bounds: Bounds::Ignore, combine: None }, &[old, x, row])?
        };
        self.pool.push(if rows == 1 { new } else { old });
        self.builder.update(state, new.value).ok()
    }

    fn finish(mut self) -> RandomGraph {
        for _ in 0..2 {
            let x = self.pool[self.random.usize(..self.pool.len())];
            self.remember(x);
        }
        let (users, mut errors) = (self.builder.users(), HashMap::new());
        let is_in_pool = |value: &Value| self.pool.iter().any(|known| known.value == *value);
        let is_end: Vec<bool> = users.iter().map(|users| !users.iter().any(is_in_pool)).collect();
        for known in self.pool.iter().filter(|known| is_end[known.value.index()] || self.random.u8(..12) == 0) {
            let name = format!("y{}", errors.len());
            self.builder.output(&name, known.value);
            errors.insert(name, known.error);
        }
        RandomGraph { graph: self.builder.finish(), errors }
    }
}
