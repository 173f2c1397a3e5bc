//! Builds small programs from snippets of GLSL that work on 32-bit words.

use std::io::Cursor;

use latite_ir::{DType, Dim, Input, Symbol, Tensor, Type};
use latite_runtime::{Device, Options, Program, ProgramFile};
use latite_schema as schema;
use latite_schema::{
    Binding, Capabilities, DeviceTensor, Dispatch, Feature, Kernel, Partition, Place, Segment, Slot, Specialization,
    Variant,
};

pub fn validated() -> Options {
    let mut options = Options::default();
    options.validate = true;
    options
}

pub fn device() -> Device {
    Device::open(&validated()).unwrap()
}

/// Each way in which data can reach a shader: by address or binding, directly or through copies.
pub fn routes() -> Vec<Options> {
    let route = |(minimum, direct): (bool, u64)| {
        let mut options = validated();
        options.hold_to = minimum.then(Capabilities::minimum);
        (options.direct_input_bytes, options.direct_output_bytes) = (Some(direct), Some(direct));
        options
    };
    [(false, u64::MAX), (false, 0), (true, u64::MAX), (true, 0)].map(route).into()
}

pub fn ints(values: impl IntoIterator<Item = i32>) -> Tensor {
    let values: Vec<i32> = values.into_iter().collect();
    Tensor::from_vec(DType::I32, [values.len()], values).unwrap()
}

pub fn size(name: &str, min: i64, max: Option<i64>) -> Dim {
    Symbol::new(name, min, max, 8).into()
}

pub fn compile(source: &str) -> Vec<u32> {
    use glslang::{Compiler, CompilerOptions, ShaderInput, ShaderStage, SpirvVersion, Target, VulkanVersion};

    let target = match source.contains("GL_KHR_cooperative_matrix") {
        true => Target::Vulkan { version: VulkanVersion::Vulkan1_3, spirv_version: SpirvVersion::SPIRV1_6 },
        false => Target::Vulkan { version: VulkanVersion::Vulkan1_1, spirv_version: SpirvVersion::SPIRV1_3 },
    };
    let (source, options) = (source.into(), CompilerOptions { target, ..Default::default() });
    let input = ShaderInput::new(&source, ShaderStage::Compute, &options, None, None).unwrap();
    Compiler::acquire().unwrap().create_shader(input).unwrap().compile().unwrap()
}

pub fn slots(read: &[u32], written: &[u32]) -> Vec<Slot> {
    let tensors = read.iter().chain(written).enumerate();
    tensors.map(|(index, &tensor)| Slot { tensor, written: index >= read.len() }).collect()
}

/// One method with one specialization, being built. Its tensors are vectors.
#[derive(Default)]
pub struct Kit {
    pub program: schema::Program,
    pub blobs: Vec<Vec<u8>>,
    pub method: schema::Method,
    pub specialization: Specialization,
    pub partition: Partition,
    /// Gives each slot a binding of its own, where one for each buffer would do.
    pub separate_bindings: bool,
}

impl Kit {
    pub fn blob(&mut self, bytes: &[u8]) -> u32 {
        self.blobs.push(bytes.into());
        self.program.blobs.push(bytes.len() as u64);
        self.blobs.len() as u32 - 1
    }

    pub fn value(&mut self, dtype: DType, length: &Dim) -> u32 {
        self.specialization.values.push(schema::Value { dtype, shape: vec![length.clone()], blob: None });
        self.specialization.values.len() as u32 - 1
    }

    /// Inputs must be declared before any other value.
    pub fn input(&mut self, name: &str, dtype: DType, length: &Dim) -> u32 {
        self.method.inputs.push(Input { name: name.into(), ty: Type::new(dtype, [length]) });
        self.value(dtype, length)
    }

    pub fn output(&mut self, value: u32) {
        let schema::Value { dtype, shape, .. } = &self.specialization.values[value as usize];
        self.method
            .outputs
            .push(Input { name: format!("output{}", self.specialization.outputs.len()), ty: Type::new(*dtype, shape) });
        self.specialization.outputs.push(value);
    }

    pub fn tensor(&mut self, bytes: Dim, place: Place) -> u32 {
        let name = format!("t{}", self.partition.tensors.len());
        self.partition.tensors.push(DeviceTensor {
            name,
            description: "words".into(),
            dtype: Some(DType::I32),
            bytes,
            place,
        });
        self.partition.tensors.len() as u32 - 1
    }

    /// Above every earlier tensor in the arena.
    pub fn scratch(&mut self, bytes: Dim) -> u32 {
        let in_arena = self.partition.tensors.iter().rposition(|tensor| matches!(tensor.place, Place::Arena { .. }));
        self.tensor(bytes, Place::Arena { above: in_arena.map(|index| index as u32).into_iter().collect() })
    }

    pub fn import(&mut self, value: u32) -> u32 {
        let schema::Value { dtype, shape, .. } = &self.specialization.values[value as usize];
        let tensor = self.scratch(Type::new(*dtype, shape).bytes());
        self.partition.imports.push((value, tensor));
        tensor
    }

    /// A new value, and the tensor that it is read from.
    pub fn export(&mut self, dtype: DType, length: &Dim) -> (u32, u32) {
        let pair = (self.value(dtype, length), self.scratch(length * dtype.size() as i64));
        self.partition.exports.push(pair);
        pair
    }

    /// A pool with one tensor. A named one is a state.
    pub fn pool(&mut self, state: Option<&str>, contents: &Tensor) -> u32 {
        let (pool, offset, bytes) = (self.program.pools.len() as u32, 512, contents.bytes().len() as u64);
        let blob = self.blob(contents.bytes());
        self.program.pools.push(schema::Pool {
            rows: 0,
            mutable: state.is_some(),
            bytes: offset + bytes,
            contents: vec![(offset, blob)],
        });
        let shape = vec![contents.len() as u64];
        self.program.states.extend(state.map(|name| schema::State {
            name: name.into(),
            dtype: contents.dtype(),
            shape,
            pool,
            offset,
        }));
        self.tensor((bytes as usize).into(), Place::Pool { pool, offset })
    }

    pub fn status(&mut self, fault: &str) -> u32 {
        self.partition.faults.push(fault.into());
        let status = self.scratch(4.into());
        *self.partition.status.insert(status)
    }

    /// A variant whose `body` runs for each `i` below `count`, after `declarations`.
    pub fn variant(
        &mut self,
        name: &str,
        features: &[Feature],
        count: &Dim,
        declarations: &str,
        body: &str,
    ) -> Variant {
        let size = self.partition.sizes.len();
        self.partition.sizes.push(count.clone());
        let source = format!(
            "#version 450
            {declarations}
            layout(local_size_x = 64) in;
            layout(binding = 0) uniform Sizes {{ ivec4 sizes[{size} / 4 + 1]; }};
            layout(push_constant) uniform Slots {{ uvec2 slots[16]; }};
            void main() {{
                int i = int((gl_WorkGroupID.y * 32768 + gl_WorkGroupID.x) * 64 + gl_LocalInvocationID.x);
                if (i < sizes[{size} / 4][{size} % 4]) {{ {body} }}
            }}"
        );
        let requires = schema::Requirements { features: features.into(), ..Default::default() };
        self.program.shaders.push(schema::Shader { spirv: compile(&source), requires });
        let shader = self.program.shaders.len() as u32 - 1;
        let dispatch = Dispatch { shader, groups: count.ceil_div(&64.into()), ..Dispatch::default() };
        Variant { name: name.into(), dispatches: vec![dispatch], ..Variant::default() }
    }

    /// One variant by address and one through bindings. In `body`, `A(i)` is a word of the first tensor, `B(i)` of the
    /// second, and so on.
    pub fn variants(&mut self, tensors: &[u32], count: &Dim, body: &str) -> Vec<Variant> {
        let mut bindings: Vec<(Option<u32>, Binding)> = Vec::new();
        let mut by_address = "#extension GL_EXT_buffer_reference_uvec2 : require
            layout(buffer_reference, buffer_reference_align = 4) buffer Words { int words[]; };\n"
            .to_owned();
        let mut by_binding = String::new();
        for ((slot, &tensor), letter) in (0..).zip(tensors).zip('A'..) {
            let pool = if let Place::Pool { pool, .. } = self.partition.tensors[tensor as usize].place {
                Some(pool)
            } else {
                None
            };
            let shared = bindings.iter().position(|(home, _)| *home == pool && !self.separate_bindings);
            let binding = shared.unwrap_or_else(|| {
                bindings.push((pool, Binding { slots: Vec::new(), pages: 1 }));
                by_binding += &format!("layout(binding = {0}) buffer W{0} {{ int w{0}[]; }};\n", bindings.len());
                bindings.len() - 1
            });
            bindings[binding].1.slots.push(slot);
            by_address += &format!("#define {letter}(i) Words(slots[{slot}]).words[i]\n");
            by_binding += &format!("#define {letter}(i) w{}[slots[{slot}].x / 4 + (i)]\n", binding + 1);
        }
        let bindings = bindings.into_iter().map(|(_, binding)| binding).collect();
        let first = self.variant("address", &[Feature::BufferAddress], count, &by_address, body);
        let mut second = self.variant("binding", &[], count, &by_binding, body);
        second.dispatches[0].bindings = bindings;
        vec![first, second]
    }

    /// Adds a kernel. Each dispatch that has no slots yet gets these.
    pub fn push(&mut self, read: &[u32], written: &[u32], count: &Dim, mut variants: Vec<Variant>) {
        let dispatches = variants.iter_mut().flat_map(|variant| &mut variant.dispatches);
        dispatches.filter(|dispatch| dispatch.slots.is_empty()).for_each(|bare| bare.slots = slots(read, written));
        let nodes = vec![format!("node{}", self.partition.kernels.len())];
        let (flops, bytes_moved) = (count.clone(), count * 8);
        let kernel = Kernel { kind: "words".into(), nodes, variants, flops, bytes_moved, ..Kernel::default() };
        self.partition.kernels.push(kernel);
    }

    pub fn dispatch(&mut self, read: &[u32], written: &[u32], count: &Dim, body: &str) {
        let variants = self.variants(&[read, written].concat(), count, body);
        self.push(read, written, count, variants);
    }

    pub fn end_partition(&mut self) {
        self.specialization.segments.push(Segment::Vulkan(std::mem::take(&mut self.partition)));
    }

    pub fn end_method(&mut self, name: &str) {
        if !self.partition.tensors.is_empty() {
            self.end_partition();
        }
        self.method.plans.push(std::mem::take(&mut self.specialization));
        self.program.methods.push(schema::Method { name: name.into(), ..std::mem::take(&mut self.method) });
    }

    pub fn try_bytes(&self) -> Result<Vec<u8>, schema::Error> {
        let mut file = Cursor::new(Vec::new());
        schema::write(&self.program, &mut file, |blob| Ok::<_, schema::Error>(&self.blobs[blob as usize]))?;
        Ok(file.into_inner())
    }

    pub fn file(&self) -> ProgramFile {
        ProgramFile::from_bytes(self.try_bytes().unwrap()).unwrap()
    }

    pub fn load(&self, device: &Device) -> Program {
        Program::new(device, self.file()).unwrap()
    }

    pub fn first_dispatch(&mut self, kernel: usize, variant: usize) -> &mut Dispatch {
        &mut self.first_partition().kernels[kernel].variants[variant].dispatches[0]
    }

    pub fn first_partition(&mut self) -> &mut Partition {
        let Segment::Vulkan(partition) = &mut self.program.methods[0].plans[0].segments[0] else { panic!() };
        partition
    }
}

pub const TABLE: [i32; 5] = [7, -3, i32::MAX, 0, 100];

/// `y = TABLE[index] + calls; calls += 1`, with a weight, a state, a varying size, a temporary and a checked index.
pub fn lookup(n: &Dim, separate_bindings: bool) -> Kit {
    let mut kit = Kit { separate_bindings, ..Kit::default() };
    let index = kit.input("index", DType::I32, n);
    let (index, found) = (kit.import(index), kit.scratch(n * 4));
    let (table, calls) = (kit.pool(None, &ints(TABLE)), kit.pool(Some("calls"), &ints([10])));
    let status = kit.status("`lookup`: an index is out of range");
    let (output, y) = kit.export(DType::I32, n);
    kit.dispatch(&[index, table], &[found, status], n, "if (uint(A(i)) < 5) C(i) = B(A(i)); else D(0) = 1;");
    kit.dispatch(&[found, calls], &[y], n, "C(i) = A(i) + B(0);");
    kit.dispatch(&[], &[calls], &1.into(), "A(0) += 1;");
    kit.output(output);
    kit.end_method("forward");
    kit
}

/// An input of [`lookup`], and its output after `calls` earlier runs.
pub fn lookup_case(length: usize, calls: i32) -> ([Tensor; 1], Vec<Tensor>) {
    let indices = (0..length).map(|i| (i * i + length) % TABLE.len());
    (
        [ints(indices.clone().map(|index| index as i32))],
        vec![ints(indices.map(|index| TABLE[index].wrapping_add(10 + calls)))],
    )
}

/// `y = x + 1`, and nothing else.
pub fn increment(n: &Dim) -> Kit {
    let mut kit = Kit::default();
    let x = kit.input("x", DType::I32, n);
    let (x, (output, y)) = (kit.import(x), kit.export(DType::I32, n));
    kit.dispatch(&[x], &[y], n, "B(i) = A(i) + 1;");
    kit.output(output);
    kit.end_method("forward");
    kit
}

/// Adds 1 to each channel of a texture that is imported, giving one that is exported.
pub fn textured(texel_bytes: u32, texels: &Dim) -> Kit {
    let mut kit = Kit::default();
    let dtype = [DType::U8, DType::U16, DType::U32][texel_bytes.ilog2() as usize - 2];
    let (x, y) = (kit.input("x", dtype, &(texels * 4)), kit.value(dtype, &(texels * 4)));
    let slice = latite_schema::Slice { texel_bytes, floats: false, width: 3, height: 2 };
    let [from, to] = [(); 2]
        .map(|()| kit.tensor(texels * i64::from(texel_bytes), Place::Texture { slice, shares: None, contents: None }));
    (kit.partition.imports, kit.partition.exports) = (vec![(x, from)], vec![(y, to)]);
    let images = format!(
        "layout(binding = 1, rgba{0}ui) uniform uimage3D from; layout(binding = 2, rgba{0}ui) uniform uimage3D to;",
        dtype.bits()
    );
    let body = "ivec3 at = ivec3(i % 3, i / 3 % 2, i / 6); imageStore(to, at, imageLoad(from, at) + 1);";
    let variant = kit.variant("texture", &[], texels, &images, body);
    kit.push(&[from], &[to], texels, vec![variant]);
    kit.output(y);
    kit.end_method("forward");
    kit
}
