//! Loading and running whatever the loader accepts, on a real device. SPIR-V is trusted, so every shader is replaced by
//! an empty one. The runtime must not panic, and with `LATITE_VALIDATE=1` must not misuse Vulkan.
#![no_main]

use std::io::Cursor;
use std::sync::LazyLock;

use latite_runtime::{Device, Error, Options, Program, ProgramFile, Tensor};
use latite_schema::{Dispatch, Segment};

/// `void main() {}`.
#[rustfmt::skip]
const EMPTY_SHADER: [u32; 35] = [
    0x0723_0203, 0x1_0000, 0, 5, 0,
    0x2_0011, 1,                        // OpCapability Shader
    0x3_000e, 0, 1,                     // OpMemoryModel Logical GLSL450
    0x5_000f, 5, 1, 0x6e69_616d, 0,     // OpEntryPoint GLCompute %1 "main"
    0x6_0010, 1, 17, 1, 1, 1,           // OpExecutionMode %1 LocalSize 1 1 1
    0x2_0013, 2,                        // %2 = OpTypeVoid
    0x3_0021, 3, 2,                     // %3 = OpTypeFunction %2
    0x5_0036, 2, 1, 0, 3,               // %1 = OpFunction %2 None %3
    0x2_00f8, 4,                        // %4 = OpLabel
    0x1_00fd,                           // OpReturn
    0x1_0038,                           // OpFunctionEnd
];
/// Programs that need more memory than this for anything are passed over.
const MOST_BYTES: i64 = 1 << 22;

/// With device addresses, and with windows.
static DEVICES: LazyLock<[Device; 2]> = LazyLock::new(|| {
    [None, Some(latite_schema::Capabilities::minimum())].map(|held| {
        let mut options = Options::from_env().unwrap();
        (options.hold_to, options.pipeline_cache) = (held, None);
        Device::open(&options).unwrap()
    })
});

/// The same program with shaders that do nothing, quickly.
fn harmless(file: &ProgramFile) -> Option<ProgramFile> {
    let mut program = file.program().clone();
    for shader in &mut program.shaders {
        (shader.spirv, shader.requires.subgroup_size) = (EMPTY_SHADER.into(), None);
    }
    let mut small = program.pools.iter().all(|pool| pool.bytes <= MOST_BYTES as u64);
    for segment in program.methods.iter_mut().flat_map(|method| &mut method.plans).flat_map(|it| &mut it.segments) {
        let Segment::Vulkan(partition) = segment else { continue };
        small &= partition.tensors.iter().all(|tensor| tensor.bytes.hint() <= MOST_BYTES);
        // An empty shader would leave any counts in a relay's table.
        partition.stages.iter_mut().for_each(|stage| stage.relay = None);
        let variants = partition.kernels.iter_mut().flat_map(|kernel| &mut kernel.variants);
        for Dispatch { groups, repeats, .. } in variants.flat_map(|variant| &mut variant.dispatches) {
            for count in [groups].into_iter().chain(repeats) {
                *count = latite_ir::Atom::Min(vec![count.clone(), 2.into()]).into();
            }
        }
    }
    let mut bytes = Cursor::new(Vec::new());
    latite_schema::write(&program, &mut bytes, |blob| Ok::<_, latite_schema::Error>(file.blob(blob))).ok()?;
    small.then(|| ProgramFile::from_bytes(bytes.into_inner()).expect("what was written must read"))
}

fn exercise(device: &Device, file: ProgramFile) -> Result<(), Error> {
    let program = Program::new(device, file)?;
    let mut session = program.session()?;
    for signature in program.signatures() {
        let zeros = |input: &latite_ir::Input| {
            let shape: Vec<usize> = input.ty.shape.iter().map(|extent| extent.hint().clamp(0, 64) as usize).collect();
            let bytes = shape.iter().try_fold(input.ty.dtype.size(), |bytes, &extent| bytes.checked_mul(extent));
            Tensor::new(input.ty.dtype, shape, vec![0; bytes.filter(|&bytes| bytes <= MOST_BYTES as usize)?]).ok()
        };
        session.select(&signature.name)?;
        session.run(&signature.inputs.iter().filter_map(zeros).collect::<Vec<_>>())?;
    }
    program.file().program().states.iter().try_for_each(|state| session.state(&state.name).map(drop))?;
    program.self_test().map(drop)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(file) = ProgramFile::from_bytes(bytes.to_vec()).ok().as_ref().and_then(harmless) else { return };
    for device in &*DEVICES {
        if let Err(error @ (Error::Validation(_) | Error::Vulkan { .. } | Error::DeviceLost)) =
            exercise(device, file.clone())
        {
            panic!("{error}");
        }
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, _max_size: usize, _seed: u32| {
    latite_fuzz::mutate_program(data, size)
});
