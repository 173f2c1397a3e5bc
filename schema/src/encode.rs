//! From plain data to the flatbuffer.

use std::collections::HashMap;

use flatbuffers::{FlatBufferBuilder, ForwardsUOffset, Push, Vector, WIPOffset};
use latite_ir::{Atom, DType, Dim, Guard, Input, Symbol, Term};

use crate::error::{Result, require};
use crate::partition::*;
use crate::program::*;
use crate::{DTYPES, FORMAT_VERSION, MAX_BODY_BYTES, wire};

type List<T> = Option<WIPOffset<Vector<'static, T>>>;
type Table<T> = WIPOffset<T>;

pub(crate) fn program(program: &Program) -> Result<Vec<u8>> {
    let code: usize = program.shaders.iter().map(|shader| size_of_val(&shader.spirv[..])).sum();
    require!(code as u64 <= MAX_BODY_BYTES, "its shaders have {code} bytes, past the limit of {MAX_BODY_BYTES}");
    let mut encoder = Encoder::default();
    let root = encoder.program(program);
    wire::finish_program_buffer(&mut encoder.out, root);
    let body = encoder.out.finished_data();
    // Reading enforces limits on size, and a file that cannot be read must not be written.
    require!(body.len() as u64 <= MAX_BODY_BYTES, "its body passes the limit of {MAX_BODY_BYTES} bytes");
    crate::decode::program(body, FORMAT_VERSION)?;
    Ok(body.to_vec())
}

fn dtype(dtype: DType) -> wire::DType {
    wire::DType(DTYPES.iter().position(|&listed| listed == dtype).map_or(u8::MAX, |number| number as u8))
}

#[derive(Default)]
struct Encoder {
    out: FlatBufferBuilder<'static>,
    symbols: Vec<Table<wire::Symbol<'static>>>,
    symbol_numbers: HashMap<Symbol, u32>,
    expressions: Vec<Table<wire::Expression<'static>>>,
    expression_numbers: HashMap<Dim, u32>,
}

/// Builds a table from its fields, which are evaluated first, as flatbuffers requires.
macro_rules! table {
    ($encoder:ident, $table:ident, $args:ident { $($fields:tt)* }) => {{
        let args = wire::$args { $($fields)* };
        wire::$table::create(&mut $encoder.out, &args)
    }};
}

impl Encoder {
    fn text(&mut self, text: &str) -> Option<WIPOffset<&'static str>> {
        Some(self.out.create_string(text))
    }

    fn values<T: Push>(&mut self, items: &[T]) -> List<T::Output> {
        Some(self.out.create_vector(items))
    }

    fn list<S, T: Push>(&mut self, items: &[S], each: impl Fn(&mut Self, &S) -> T) -> List<T::Output> {
        let encoded: Vec<T> = items.iter().map(|item| each(self, item)).collect();
        self.values(&encoded)
    }

    fn texts(&mut self, texts: &[String]) -> List<ForwardsUOffset<&'static str>> {
        self.list(texts, |encoder, text| encoder.out.create_string(text))
    }

    fn symbol(&mut self, symbol: &Symbol) -> u32 {
        if let Some(&number) = self.symbol_numbers.get(symbol) {
            return number;
        }
        let (min, max) = (symbol.min_value(), symbol.max_value().unwrap_or(Symbol::UNBOUNDED));
        let table = table!(self, Symbol, SymbolArgs { name: self.text(symbol.name()), min, max, hint: symbol.hint() });
        let number = self.symbols.len() as u32;
        self.symbols.push(table);
        self.symbol_numbers.insert(symbol.clone(), number);
        number
    }

    fn factor(&mut self, atom: &Atom) -> Table<wire::Factor<'static>> {
        let (kind, operands) = match atom {
            Atom::Symbol(symbol) => (wire::FactorKind::Symbol, self.list(&[symbol], |e, symbol| e.symbol(symbol))),
            Atom::FloorDiv(a, b) => (wire::FactorKind::FloorDiv, self.dims(&[a.clone(), b.clone()])),
            Atom::Mod(a, b) => (wire::FactorKind::Mod, self.dims(&[a.clone(), b.clone()])),
            Atom::Min(dims) => (wire::FactorKind::Min, self.dims(dims)),
            Atom::Max(dims) => (wire::FactorKind::Max, self.dims(dims)),
        };
        table!(self, Factor, FactorArgs { kind, operands })
    }

    fn term(&mut self, term: &Term) -> Table<wire::Term<'static>> {
        table!(self, Term, TermArgs { coefficient: term.coefficient, factors: self.list(&term.atoms, Self::factor) })
    }

    fn dim(&mut self, dim: &Dim) -> u32 {
        if let Some(&number) = self.expression_numbers.get(dim) {
            return number;
        }
        let terms = self.list(dim.terms(), Self::term);
        let table = table!(self, Expression, ExpressionArgs { constant: dim.offset(), terms });
        let number = self.expressions.len() as u32;
        self.expressions.push(table);
        self.expression_numbers.insert(dim.clone(), number);
        number
    }

    fn dims(&mut self, dims: &[Dim]) -> List<u32> {
        self.list(dims, Self::dim)
    }

    fn program(&mut self, program: &Program) -> Table<wire::Program<'static>> {
        let methods = self.list(&program.methods, Self::method);
        let (symbols, expressions) = (std::mem::take(&mut self.symbols), std::mem::take(&mut self.expressions));
        table!(
            self,
            Program,
            ProgramArgs {
                target: self.text(&program.target),
                blobs: self.values(&program.blobs),
                symbols: self.values(&symbols),
                expressions: self.values(&expressions),
                pools: self.list(&program.pools, Self::pool),
                states: self.list(&program.states, Self::state),
                shaders: self.list(&program.shaders, Self::shader),
                methods,
                attachments: self.list(&program.attachments, |e, Attachment { name, blob }| {
                    table!(e, Attachment, AttachmentArgs { name: e.text(name), blob: *blob })
                }),
            }
        )
    }

    fn pool(&mut self, pool: &Pool) -> Table<wire::Pool<'static>> {
        let contents = self.list(&pool.contents, |_, &(offset, blob)| wire::Content::new(offset, blob));
        table!(self, Pool, PoolArgs { is_mutable: pool.mutable, bytes: pool.bytes, contents, rows: pool.rows })
    }

    fn state(&mut self, state: &State) -> Table<wire::State<'static>> {
        let (name, shape) = (self.text(&state.name), self.values(&state.shape));
        table!(
            self,
            State,
            StateArgs { name, dtype: dtype(state.dtype), shape, pool: state.pool, offset: state.offset }
        )
    }

    fn shader(&mut self, Shader { spirv, requires }: &Shader) -> Table<wire::Shader<'static>> {
        let limits = &requires.limits;
        let limits = wire::Limits::new(
            limits.storage_buffer_range,
            limits.storage_buffers,
            limits.storage_images,
            limits.image_extent,
            limits.invocations,
            limits.shared_bytes,
        );
        let matrix_shape = requires.matrix_shape.map(|shape| wire::MatrixShape::new(shape.m, shape.n, shape.k));
        table!(
            self,
            Shader,
            ShaderArgs {
                spirv: self.values(spirv),
                features: self.list(&requires.features, |_, &feature| wire::Feature(feature as u8)),
                limits: Some(&limits),
                matrix_shape: matrix_shape.as_ref(),
                subgroup_size: requires.subgroup_size,
            }
        )
    }

    fn port(&mut self, Input { name, ty }: &Input) -> Table<wire::Port<'static>> {
        table!(self, Port, PortArgs { name: self.text(name), dtype: dtype(ty.dtype), shape: self.dims(&ty.shape) })
    }

    fn method(&mut self, method: &Method) -> Table<wire::Method<'static>> {
        let input_values = self.list(&method.input_values, |e, value| {
            wire::InputValue::new(e.symbol(&value.symbol), value.input as u32, value.element as u32)
        });
        let guards = self.list(&method.guards, Self::guard);
        table!(
            self,
            Method,
            MethodArgs {
                name: self.text(&method.name),
                inputs: self.list(&method.inputs, Self::port),
                input_values,
                outputs: self.list(&method.outputs, Self::port),
                guards,
                specializations: self.list(&method.plans, Self::specialization),
                self_test: method.self_test.as_ref().map(|test| self.self_test(test)),
            }
        )
    }

    fn stored(&mut self, stored: &Stored) -> Table<wire::Stored<'static>> {
        let shape = self.values(&stored.shape);
        table!(self, Stored, StoredArgs { dtype: dtype(stored.dtype), shape, blob: stored.blob })
    }

    fn self_test(&mut self, test: &SelfTest) -> Table<wire::SelfTest<'static>> {
        let &SelfTest { relative_tolerance, absolute_tolerance, .. } = test;
        let (inputs, outputs) = (self.list(&test.inputs, Self::stored), self.list(&test.outputs, Self::stored));
        table!(self, SelfTest, SelfTestArgs { inputs, outputs, relative_tolerance, absolute_tolerance })
    }

    fn specialization(&mut self, specialization: &Specialization) -> Table<wire::Specialization<'static>> {
        let values = self.list(&specialization.values, |e, value| {
            let shape = e.dims(&value.shape);
            table!(e, Value, ValueArgs { dtype: dtype(value.dtype), shape, blob: value.blob })
        });
        let segments = self.list(&specialization.segments, |e, segment| {
            let (work_type, work) = match segment {
                Segment::Vulkan(partition) => (wire::Work::Partition, e.partition(partition).as_union_value()),
                Segment::Cpu(segment) => (wire::Work::CpuSegment, e.cpu_segment(segment).as_union_value()),
            };
            table!(e, Segment, SegmentArgs { work_type, work: Some(work) })
        });
        let (when, outputs) = (self.dims(&specialization.when), self.values(&specialization.outputs));
        table!(self, Specialization, SpecializationArgs { when, values, segments, outputs })
    }

    fn cpu_segment(&mut self, segment: &CpuSegment) -> Table<wire::CpuSegment<'static>> {
        let (inputs, outputs) = (self.values(&segment.inputs), self.values(&segment.outputs));
        let (graph, nodes) = (self.text(&segment.graph), self.texts(&segment.nodes));
        table!(self, CpuSegment, CpuSegmentArgs { graph, inputs, outputs, nodes })
    }

    fn transfers(&mut self, pairs: &[(u32, u32)]) -> List<wire::Transfer> {
        self.list(pairs, |_, &(value, tensor)| wire::Transfer::new(value, tensor))
    }

    fn partition(&mut self, partition: &Partition) -> Table<wire::Partition<'static>> {
        table!(
            self,
            Partition,
            PartitionArgs {
                tensors: self.list(&partition.tensors, Self::tensor),
                imports: self.transfers(&partition.imports),
                exports: self.transfers(&partition.exports),
                status: partition.status,
                faults: self.texts(&partition.faults),
                sizes: self.dims(&partition.sizes),
                kernels: self.list(&partition.kernels, Self::kernel),
                overflow: partition.overflow,
                stages: self.list(&partition.stages, Self::stage),
                lifetimes: self.list(&partition.lifetimes, |_, it| wire::Lifetime::new(*it.start(), *it.end())),
                reaches: self.list(&partition.reaches, |e, (pool, rows)| wire::Reach::new(*pool, e.dim(rows))),
            }
        )
    }

    fn guard(&mut self, guard: &Guard) -> Table<wire::Guard<'static>> {
        table!(
            self,
            Guard,
            GuardArgs { must_be_zero: self.dim(&guard.must_be_zero), message: self.text(&guard.message) }
        )
    }

    fn stage(&mut self, stage: &Stage) -> Table<wire::Stage<'static>> {
        let readbacks = self.list(&stage.readbacks, |e, it| {
            table!(e, Readback, ReadbackArgs { tensor: it.tensor, symbol: e.symbol(&it.symbol) })
        });
        let repeats = stage.repeats.as_ref().map(|Loop { stages, count, goes_on }| {
            table!(self, Loop, LoopArgs { stages: *stages, count: self.dim(count), goes_on: self.dim(goes_on) })
        });
        let relay = stage.relay.as_ref().map(|relay| {
            let (least, most, when) = (self.dims(&relay.least), self.dims(&relay.most), self.dims(&relay.when));
            table!(self, Relay, RelayArgs { least, most, when, tensor: relay.tensor, commands: relay.commands })
        });
        let guards = self.list(&stage.guards, Self::guard);
        table!(self, Stage, StageArgs { end: stage.end, readbacks, guards, repeats, relay })
    }

    fn tensor(&mut self, tensor: &DeviceTensor) -> Table<wire::DeviceTensor<'static>> {
        let (place_type, place) = match tensor.place {
            Place::Pool { pool, offset } => {
                (wire::Place::InPool, table!(self, InPool, InPoolArgs { pool, offset }).as_union_value())
            }
            Place::Arena { ref above } => (
                wire::Place::InArena,
                table!(self, InArena, InArenaArgs { above: self.values(above) }).as_union_value(),
            ),
            Place::Texture { slice: Slice { texel_bytes, floats, width, height }, shares, contents } => {
                let texture =
                    table!(self, InTexture, InTextureArgs { texel_bytes, width, height, floats, shares, contents });
                (wire::Place::InTexture, texture.as_union_value())
            }
        };
        let (name, description, bytes) =
            (self.text(&tensor.name), self.text(&tensor.description), self.dim(&tensor.bytes));
        let (place, dtype) = (Some(place), tensor.dtype.map(dtype));
        table!(self, DeviceTensor, DeviceTensorArgs { name, description, bytes, place_type, place, dtype })
    }

    fn kernel(&mut self, kernel: &Kernel) -> Table<wire::Kernel<'static>> {
        table!(
            self,
            Kernel,
            KernelArgs {
                kind: self.text(&kernel.kind),
                nodes: self.texts(&kernel.nodes),
                variants: self.list(&kernel.variants, Self::variant),
                flops: self.dim(&kernel.flops),
                bytes_moved: self.dim(&kernel.bytes_moved),
                overflows: self.texts(&kernel.overflows),
                when: self.dims(&kernel.when),
                single_slots: None,
            }
        )
    }

    fn variant(&mut self, variant: &Variant) -> Table<wire::Variant<'static>> {
        let (name, when, classes) = (self.text(&variant.name), self.dims(&variant.when), self.texts(&variant.classes));
        let dispatches = self.list(&variant.dispatches, Self::dispatch);
        table!(self, Variant, VariantArgs { name, when, classes, dispatches, ..Default::default() })
    }

    fn dispatch(&mut self, dispatch: &Dispatch) -> Table<wire::Dispatch<'static>> {
        let slots = self.list(&dispatch.slots, |_, slot| wire::Slot::new(slot.tensor, slot.written));
        let bindings = self.list(&dispatch.bindings, |e, binding| {
            table!(e, Binding, BindingArgs { slots: e.values(&binding.slots), pages: binding.pages })
        });
        let (groups, repeats) = (self.dim(&dispatch.groups), dispatch.repeats.as_ref().map(|it| self.dim(it)));
        table!(
            self,
            Dispatch,
            DispatchArgs { shader: dispatch.shader, groups, slots, bindings, command: dispatch.command, repeats }
        )
    }
}
