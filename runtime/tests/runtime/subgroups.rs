//! What pipelines ask of each vendor's subgroups.

use latite_runtime::ash::vk::PipelineShaderStageCreateFlags as Flags;
use latite_runtime::{Capabilities, Feature};
use pretty_assertions::assert_eq;

use crate::driver::{Driver, Subgroups, state};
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
