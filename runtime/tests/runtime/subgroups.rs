//! What pipelines ask of each vendor's subgroups.

use latite_runtime::ash::vk::PipelineShaderStageCreateFlags as Flags;
use latite_runtime::{Capabilities, DType, Error, Feature, Program, Tensor};
use pretty_assertions::assert_eq;

use crate::driver::{Driver, Subgroups, state};
use crate::format1::vector;
use crate::kit::*;
use crate::variants::{numbered, one_word};

const INTEL: Subgroups = Subgroups { least: 8, usual: 32, chooses: true, fills: true, most_in_a_workgroup: 16 };
const ADRENO: Subgroups = Subgroups { least: 64, usual: 128, ..INTEL };
const MOLTEN: Subgroups = Subgroups { least: 4, usual: 32, chooses: false, ..INTEL };
const OLD_AMD: Subgroups = Subgroups { least: 64, usual: 64, ..MOLTEN };
const BY_LANE: &str = "int(min(gl_SubgroupID, 0u) * gl_SubgroupSize)";
const BY_INDEX: &str = "int(min(gl_SubgroupSize, 0u))";

/// Whether the shader's subgroups were made full, and the size that it named. `None` if the plain variant ran.
fn request(device: Subgroups, threads: u32, value: &str) -> Option<(bool, Option<u32>)> {
    let (driver, mut options) = (Driver::new(false), validated());
    state().subgroups = Some(device);
    // As the `desktop` target does, this names no size.
    let features = vec![Feature::Subgroups];
    options.hold_to = Some(Capabilities { features: features.clone(), ..Capabilities::minimum() });
    let mut kit = numbered(&[(&[], &features), (&[], &[])]);
    let shader = kit.first_dispatch(0, 0).shader as usize;
    kit.program.shaders[shader].spirv =
        compile(&one_word("#extension GL_KHR_shader_subgroup_basic : require", threads, value));
    let outputs = kit.load(&driver.open(&options).unwrap()).session().unwrap().run(&[]).unwrap();
    let (flags, size) = state().last_stage;
    (outputs == [ints([0])]).then_some((flags == Flags::REQUIRE_FULL_SUBGROUPS, size))
}

#[test]
fn subgroups_are_full_and_of_a_known_size_or_the_variant_is_not_run() {
    assert_eq!(request(INTEL, 128, BY_LANE), Some((true, Some(16))));
    assert_eq!(request(INTEL, 24, BY_LANE), Some((true, Some(8))));
    assert_eq!(request(INTEL, 512, BY_LANE), Some((true, Some(32))));
    assert_eq!(request(INTEL, 1024, BY_LANE), Some((true, None)));
    assert_eq!(request(ADRENO, 128, BY_LANE), Some((true, Some(64))));
    assert_eq!(request(ADRENO, 32, BY_LANE), None);
    assert_eq!(request(MOLTEN, 32, BY_LANE), Some((true, None)));
    assert_eq!(request(OLD_AMD, 96, BY_LANE), None);
    assert_eq!(request(Subgroups { fills: false, ..INTEL }, 128, BY_LANE), None);
    assert_eq!(request(Subgroups { usual: 4, ..MOLTEN }, 128, BY_LANE), None);
}

#[test]
fn a_shader_from_format_1_may_leave_its_last_subgroup_short_if_the_size_is_known() {
    assert_eq!(request(ADRENO, 128, BY_INDEX), Some((true, Some(64))));
    assert_eq!(request(ADRENO, 32, BY_INDEX), Some((false, Some(64))));
    assert_eq!(request(OLD_AMD, 96, BY_INDEX), Some((false, None)));
    assert_eq!(request(MOLTEN, 24, BY_INDEX), None);
}

#[test]
fn where_no_size_is_promised_a_shader_from_format_1_is_held_to_the_least_as_a_last_resort() {
    // The size that a shader sees, or `None` if the program is refused.
    let seen = |device: Subgroups, value: &str, has_plain: bool, disable: &[Feature]| {
        let (driver, mut options) = (Driver::new(false), validated());
        (state().subgroups, options.disable) = (Some(device), disable.into());
        state().misstates_lanes = true;
        let mut kit = numbered(&[(&[][..], &[Feature::Subgroups][..]), (&[], &[])][..1 + usize::from(has_plain)]);
        let shader = kit.first_dispatch(0, 0).shader as usize;
        kit.program.shaders[shader].spirv =
            compile(&one_word("#extension GL_KHR_shader_subgroup_basic : require", 128, value));
        match Program::new(&driver.open(&options).unwrap(), kit.file()) {
            Err(Error::Unsupported(_)) => None,
            loaded => Some(loaded.unwrap().session().unwrap().run(&[]).unwrap().remove(0)),
        }
    };
    let (size, loose) = ("int(gl_SubgroupSize)", Subgroups { fills: false, ..INTEL });
    for device in [loose, Subgroups { least: 0, ..loose }] {
        assert_eq!(seen(device, size, false, &[]), Some(ints([8])));
        assert_eq!(state().last_stage, (Flags::empty(), None));
        assert_eq!(seen(device, size, true, &[]), Some(ints([1])), "a plain variant is the safer");
    }
    assert_eq!(seen(Subgroups { fills: false, ..OLD_AMD }, BY_INDEX, false, &[]), Some(ints([0])));
    assert_eq!(seen(loose, BY_LANE, false, &[]), None);
    assert_eq!(seen(loose, size, false, &[Feature::Subgroups]), None);
    assert_eq!(seen(Subgroups { least: 4, ..loose }, size, false, &[]), None);
}

/// Version 0.1.0 lowered this for `desktop`: ONNX's `ReduceSum` and `ArgMax` along the rows of `f32[2, 4096]`.
#[test]
fn a_released_program_that_needs_subgroups_is_right_where_their_size_is_misstated() {
    let driver = Driver::new(false);
    state().subgroups = Some(Subgroups { fills: false, ..INTEL });
    state().misstates_lanes = true;
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format1/desktop.ltp");
    let program = Program::load(&driver.open(&validated()).unwrap(), path).unwrap();
    let x = Tensor::from_values(DType::F32, [2, 4096], (0..8192).map(|at| at * 37 % 8191 - 4000)).unwrap();
    // NumPy's.
    let expected = [vector(DType::F32, "164887 609258"), vector(DType::I64, "1771 1217")];
    assert_eq!(program.session().unwrap().run(&[x]).unwrap(), expected);
}
