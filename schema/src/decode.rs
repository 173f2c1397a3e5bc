//! From the flatbuffer to plain data, in time and memory proportional to its length.

use std::cell::Cell;

use flatbuffers::{Vector, VerifierOptions};
use latite_ir::{Atom, DType, Dim, Guard, Input, InputValue, MAX_RANK, Symbol, Term, Type};

use crate::error::{Result, item, require};
use crate::partition::*;
use crate::program::*;
use crate::{DTYPES, Error, Feature, Limits, MatrixShape, Requirements, wire};

/// The most terms and factors in a size expression, counting a shared part each time it is used.
pub const MAX_EXPRESSION_SIZE: u64 = 16384;
/// The most levels of division, `min` and `max` in a size expression.
pub const MAX_EXPRESSION_DEPTH: u32 = 128;
/// The most terms in one sum, and factors in one product.
pub const MAX_TERMS: usize = 1024;
/// The total size of all uses of expressions may be this, plus as many again for each byte of the body.
const EXPRESSION_BUDGET: u64 = 1 << 22;

pub(crate) fn program(body: &[u8], format: u32) -> Result<Program> {
    require!(body.len() >= 8 && wire::program_buffer_has_identifier(body), "its body has the wrong identifier");
    // Offsets may share their targets, so a small buffer can appear huge. Ours share only vtables.
    let options = VerifierOptions {
        max_tables: body.len(),
        max_apparent_size: body.len().saturating_mul(8),
        ..VerifierOptions::default()
    };
    let root = wire::root_as_program_with_opts(&options, body)
        .map_err(|fault| Error::Malformed(fault.to_string().lines().next().unwrap_or_default().into()))?;
    let mut decoder = Decoder {
        format,
        symbols: each(root.symbols(), symbol)?,
        expressions: Vec::new(),
        budget: Cell::new(EXPRESSION_BUDGET + 16 * body.len() as u64),
    };
    for expression in root.expressions() {
        let decoded = decoder.expression(expression)?;
        decoder.expressions.push(decoded);
    }
    Ok(Program {
        target: root.target().into(),
        blobs: root.blobs().iter().collect(),
        pools: root.pools().iter().map(pool).collect(),
        states: each(root.states(), state)?,
        shaders: each(root.shaders(), shader)?,
        methods: each(root.methods(), |method| decoder.method(method))?,
        attachments: root.attachments().into_iter().flatten().map(attachment).collect(),
    })
}

fn each<S, T>(items: impl IntoIterator<Item = S>, decode: impl FnMut(S) -> Result<T>) -> Result<Vec<T>> {
    items.into_iter().map(decode).collect()
}

fn texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    texts.into_iter().map(String::from).collect()
}

fn slots(slots: Vector<'_, wire::Slot>) -> Result<Vec<Slot>> {
    require!(slots.len() <= MAX_SLOTS, "a dispatch has more than {MAX_SLOTS} slots");
    Ok(slots.iter().map(|slot| Slot { tensor: slot.tensor(), written: slot.written() }).collect())
}

fn binding(binding: wire::Binding) -> Binding {
    Binding { slots: binding.slots().iter().collect(), pages: binding.pages() }
}

fn attachment(attachment: wire::Attachment) -> Attachment {
    Attachment { name: attachment.name().into(), blob: attachment.blob() }
}

fn transfers(pairs: Vector<'_, wire::Transfer>) -> Vec<(u32, u32)> {
    pairs.iter().map(|pair| (pair.value(), pair.tensor())).collect()
}

fn dtype(dtype: wire::DType) -> Result<DType> {
    item(&DTYPES, dtype.0.into(), "element type").copied()
}

fn symbol(symbol: wire::Symbol) -> Result<Symbol> {
    require!(symbol.min() <= symbol.max(), "size `{}` has no possible value", symbol.name());
    Ok(Symbol::new(symbol.name(), symbol.min(), Some(symbol.max()), symbol.hint()))
}

fn pool(pool: wire::Pool) -> Pool {
    let contents = pool.contents().iter().map(|content| (content.offset(), content.blob())).collect();
    Pool { mutable: pool.is_mutable(), bytes: pool.bytes(), contents, rows: pool.rows() }
}

fn state(state: wire::State) -> Result<State> {
    let (name, shape) = (state.name().into(), state.shape().iter().collect());
    Ok(State { name, dtype: dtype(state.dtype())?, shape, pool: state.pool(), offset: state.offset() })
}

fn shader(shader: wire::Shader) -> Result<Shader> {
    let limits = shader.limits();
    let requires = Requirements {
        features: each(shader.features(), |feature| item(&Feature::ALL, feature.0.into(), "feature").copied())?,
        limits: Limits {
            storage_buffers: limits.storage_buffers(),
            storage_images: limits.storage_images(),
            storage_buffer_range: limits.storage_buffer_range(),
            image_extent: limits.image_extent(),
            invocations: limits.invocations(),
            shared_bytes: limits.shared_bytes(),
        },
        matrix_shape: shader.matrix_shape().map(|shape| MatrixShape { m: shape.m(), n: shape.n(), k: shape.k() }),
        subgroup_size: shader.subgroup_size(),
    };
    Ok(Shader { spirv: shader.spirv().iter().collect(), requires })
}

fn stored(stored: wire::Stored) -> Result<Stored> {
    Ok(Stored { dtype: dtype(stored.dtype())?, shape: stored.shape().iter().collect(), blob: stored.blob() })
}

fn self_test(test: wire::SelfTest) -> Result<SelfTest> {
    Ok(SelfTest {
        inputs: each(test.inputs(), stored)?,
        outputs: each(test.outputs(), stored)?,
        relative_tolerance: test.relative_tolerance(),
        absolute_tolerance: test.absolute_tolerance(),
    })
}

struct Expression {
    dim: Dim,
    size: u64,
    depth: u32,
}

struct Decoder {
    format: u32,
    symbols: Vec<Symbol>,
    expressions: Vec<Expression>,
    budget: Cell<u64>,
}

impl Decoder {
    fn spend(&self, size: u64) -> Result<()> {
        require!(size <= self.budget.get(), "its size expressions are too large in all");
        self.budget.set(self.budget.get() - size);
        Ok(())
    }

    fn expression(&self, expression: wire::Expression) -> Result<Expression> {
        let mut whole = Expression { dim: expression.constant().into(), size: 1, depth: 0 };
        let terms = expression.terms();
        require!(terms.len() <= MAX_TERMS, "a size expression has more than {MAX_TERMS} terms");
        for term in terms {
            require!(term.factors().len() <= MAX_TERMS, "a size expression has more than {MAX_TERMS} factors");
            let atoms = each(term.factors(), |factor| self.factor(factor, &mut whole))?;
            whole.size += 1 + atoms.len() as u64;
            require!(whole.size <= MAX_EXPRESSION_SIZE, "a size expression has over {MAX_EXPRESSION_SIZE} parts");
            require!(whole.depth <= MAX_EXPRESSION_DEPTH, "a size expression is over {MAX_EXPRESSION_DEPTH} deep");
            // Adding a term copies and compares those before it.
            self.spend(whole.size)?;
            whole.dim = whole.dim + Dim::from(Term { atoms, coefficient: term.coefficient() });
        }
        Ok(whole)
    }

    /// Adds the operands' size and depth to `whole`.
    fn factor(&self, factor: wire::Factor, whole: &mut Expression) -> Result<Atom> {
        let (kind, operands) = (factor.kind(), factor.operands());
        if kind == wire::FactorKind::Symbol && operands.len() == 1 {
            let symbol = item(&self.symbols, operands.get(0), "symbol")?;
            whole.size += symbol.name().len() as u64 / 64;
            return Ok(Atom::Symbol(symbol.clone()));
        }
        let dims = each(operands, |operand| {
            let operand = item(&self.expressions, operand, "earlier expression")?;
            whole.size += operand.size;
            whole.depth = whole.depth.max(operand.depth + 1);
            Ok(operand.dim.clone())
        })?;
        match (kind, &dims[..]) {
            (wire::FactorKind::FloorDiv, [a, b]) => Ok(Atom::FloorDiv(a.clone(), b.clone())),
            (wire::FactorKind::Mod, [a, b]) => Ok(Atom::Mod(a.clone(), b.clone())),
            (wire::FactorKind::Min, [_, ..]) => Ok(Atom::Min(dims)),
            (wire::FactorKind::Max, [_, ..]) => Ok(Atom::Max(dims)),
            _ => Err(Error::Malformed(format!("a factor of kind {} has {} operands", kind.0, dims.len()))),
        }
    }

    fn dim(&self, index: u32) -> Result<Dim> {
        let expression = item(&self.expressions, index, "expression")?;
        self.spend(expression.size)?;
        Ok(expression.dim.clone())
    }

    fn dims(&self, indices: Vector<'_, u32>) -> Result<Vec<Dim>> {
        each(indices, |index| self.dim(index))
    }

    fn shape(&self, indices: Vector<'_, u32>) -> Result<Vec<Dim>> {
        require!(indices.len() <= MAX_RANK, "a tensor has more than {MAX_RANK} axes");
        self.dims(indices)
    }

    fn port(&self, port: wire::Port) -> Result<Input> {
        Ok(Input {
            name: port.name().into(),
            ty: Type { dtype: dtype(port.dtype())?, shape: self.shape(port.shape())? },
        })
    }

    fn method(&self, method: wire::Method) -> Result<Method> {
        Ok(Method {
            name: method.name().into(),
            inputs: each(method.inputs(), |port| self.port(port))?,
            input_values: each(method.input_values(), |value| {
                let symbol = item(&self.symbols, value.symbol(), "symbol")?.clone();
                Ok(InputValue { symbol, input: value.input() as usize, element: value.element() as usize })
            })?,
            outputs: each(method.outputs(), |port| self.port(port))?,
            guards: each(method.guards(), |guard| self.guard(guard))?,
            plans: each(method.specializations(), |specialization| self.specialization(specialization))?,
            self_test: method.self_test().map(self_test).transpose()?,
        })
    }

    fn specialization(&self, specialization: wire::Specialization) -> Result<Specialization> {
        Ok(Specialization {
            when: self.dims(specialization.when())?,
            values: each(specialization.values(), |value| {
                Ok(Value { dtype: dtype(value.dtype())?, shape: self.shape(value.shape())?, blob: value.blob() })
            })?,
            segments: each(specialization.segments(), |segment| self.segment(segment))?,
            outputs: specialization.outputs().iter().collect(),
        })
    }

    fn segment(&self, segment: wire::Segment) -> Result<Segment> {
        if let Some(cpu) = segment.work_as_cpu_segment() {
            let (inputs, outputs) = (cpu.inputs().iter().collect(), cpu.outputs().iter().collect());
            return Ok(Segment::Cpu(CpuSegment {
                graph: cpu.graph().into(),
                inputs,
                outputs,
                nodes: texts(cpu.nodes()),
            }));
        }
        let Some(partition) = segment.work_as_partition() else {
            return Err(Error::Malformed("a segment is of no known kind".into()));
        };
        Ok(Segment::Vulkan(Partition {
            tensors: each(partition.tensors(), |tensor| self.tensor(tensor))?,
            imports: transfers(partition.imports()),
            exports: transfers(partition.exports()),
            status: partition.status(),
            faults: texts(partition.faults()),
            overflow: partition.overflow(),
            sizes: self.dims(partition.sizes())?,
            kernels: each(partition.kernels(), |kernel| self.kernel(kernel))?,
            stages: each(partition.stages().unwrap_or_default(), |stage| self.stage(stage))?,
            lifetimes: partition.lifetimes().into_iter().flatten().map(|it| it.first()..=it.last()).collect(),
            reaches: each(partition.reaches().unwrap_or_default(), |it| Ok((it.pool(), self.dim(it.rows())?)))?,
        }))
    }

    fn guard(&self, guard: wire::Guard) -> Result<Guard> {
        Ok(Guard { must_be_zero: self.dim(guard.must_be_zero())?, message: guard.message().into() })
    }

    fn stage(&self, stage: wire::Stage) -> Result<Stage> {
        let repeats = |it: wire::Loop| -> Result<Loop> {
            Ok(Loop { stages: it.stages(), count: self.dim(it.count())?, goes_on: self.dim(it.goes_on())? })
        };
        let relay = |it: wire::Relay| -> Result<crate::Relay> {
            let (least, most, when) = (self.dims(it.least())?, self.dims(it.most())?, self.dims(it.when())?);
            Ok(crate::Relay { least, most, when, tensor: it.tensor(), commands: it.commands() })
        };
        Ok(Stage {
            end: stage.end(),
            readbacks: each(stage.readbacks(), |it| {
                Ok(Readback { tensor: it.tensor(), symbol: item(&self.symbols, it.symbol(), "symbol")?.clone() })
            })?,
            guards: each(stage.guards(), |guard| self.guard(guard))?,
            repeats: stage.repeats().map(repeats).transpose()?,
            relay: stage.relay().map(relay).transpose()?,
        })
    }

    fn tensor(&self, tensor: wire::DeviceTensor) -> Result<DeviceTensor> {
        let place = if let Some(place) = tensor.place_as_in_pool() {
            Place::Pool { pool: place.pool(), offset: place.offset() }
        } else if let Some(place) = tensor.place_as_in_arena() {
            Place::Arena { above: place.above().iter().collect() }
        } else if let Some(place) = tensor.place_as_in_texture() {
            let slice = Slice {
                texel_bytes: place.texel_bytes(),
                floats: place.floats(),
                width: place.width(),
                height: place.height(),
            };
            Place::Texture { slice, shares: place.shares(), contents: place.contents() }
        } else {
            return Err(Error::Malformed(format!("tensor `{}` is in no known kind of place", tensor.name())));
        };
        let (name, description) = (tensor.name().into(), tensor.description().into());
        let dtype = tensor.dtype().map(dtype).transpose()?;
        Ok(DeviceTensor { name, description, dtype, bytes: self.dim(tensor.bytes())?, place })
    }

    fn kernel(&self, kernel: wire::Kernel) -> Result<Kernel> {
        Ok(Kernel {
            kind: kernel.kind().into(),
            nodes: texts(kernel.nodes()),
            variants: each(kernel.variants(), |variant| self.variant(kernel, variant))?,
            flops: self.dim(kernel.flops())?,
            bytes_moved: self.dim(kernel.bytes_moved())?,
            overflows: texts(kernel.overflows().unwrap_or_default()),
            when: self.dims(kernel.when().unwrap_or_default())?,
        })
    }

    fn variant(&self, kernel: wire::Kernel, variant: wire::Variant) -> Result<Variant> {
        let dispatches = match self.format {
            1 => vec![Dispatch {
                shader: variant.single_shader(),
                groups: self.dim(variant.single_groups())?,
                repeats: None,
                slots: slots(kernel.single_slots().unwrap_or_default())?,
                bindings: variant.single_bindings().into_iter().flatten().map(binding).collect(),
                command: 0,
            }],
            _ => each(variant.dispatches().unwrap_or_default(), |dispatch| self.dispatch(dispatch))?,
        };
        let (name, classes) = (variant.name().into(), texts(variant.classes().unwrap_or_default()));
        Ok(Variant { name, when: self.dims(variant.when())?, classes, dispatches })
    }

    fn dispatch(&self, dispatch: wire::Dispatch) -> Result<Dispatch> {
        Ok(Dispatch {
            shader: dispatch.shader(),
            groups: self.dim(dispatch.groups())?,
            repeats: dispatch.repeats().map(|repeats| self.dim(repeats)).transpose()?,
            slots: slots(dispatch.slots())?,
            bindings: dispatch.bindings().iter().map(binding).collect(),
            command: dispatch.command(),
        })
    }
}
