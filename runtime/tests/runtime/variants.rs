//! Which variant of a kernel runs, and what a variant of several dispatches does.

use latite_ir::{DType, Dim};
use latite_runtime::{Device, Error, Feature, Options};
use latite_schema::{MatrixShape, Variant};
use pretty_assertions::assert_eq;

use crate::driver::{Driver, state};
use crate::kit::*;

/// Reverses `x`: from 100 elements on in three dispatches, through scratch of `scratch_bytes`, and else in one.
fn reversal(n: &Dim, scratch_bytes: Dim) -> Kit {
    let mut kit = Kit::default();
    let x = kit.input("x", DType::I32, n);
    let (x, (output, y), scratch) = (kit.import(x), kit.export(DType::I32, n), kit.scratch(scratch_bytes));
    let mut staged = vec![Variant { name: "staged".into(), when: vec![n - 100], ..Variant::default() }; 2];
    let stages: [(&[u32], u32, &str); 3] = [
        (&[x], scratch, "B(i) = A(i) + 5;"),
        (&[], scratch, "A(i) -= 5;"),
        (&[scratch], y, "B(i) = A(sizes[0].x - 1 - i);"),
    ];
    for (read, written, body) in stages {
        for (whole, mut stage) in staged.iter_mut().zip(kit.variants(&[read, &[written]].concat(), n, body)) {
            stage.dispatches[0].slots = slots(read, &[written]);
            whole.dispatches.append(&mut stage.dispatches);
        }
    }
    staged.extend(kit.variants(&[x, y], n, "B(i) = A(sizes[0].x - 1 - i);"));
    kit.push(&[x], &[y], n, staged);
    kit.output(output);
    kit.end_method("forward");
    kit
}

#[test]
fn a_variant_of_several_dispatches_is_chosen_by_size_and_profiled_as_one_step() {
    let n = size("n", 0, None);
    for options in routes() {
        let mut session = reversal(&n, &n * 4).load(&Device::open(&options).unwrap()).session().unwrap();
        for length in [7, 9000, 99, 100] {
            let (input, expected) = (ints(0..length), [ints((0..length).rev())]);
            assert_eq!(session.run(std::slice::from_ref(&input)).unwrap(), expected);
            let (steps, outputs) = session.profile(&[(&input).into()]).unwrap();
            assert_eq!(outputs.to_tensors().unwrap(), expected);
            assert_eq!(steps.iter().map(|step| step.variant == "staged").collect::<Vec<_>>(), [length >= 100]);
        }
    }
}

#[test]
fn the_scratch_of_a_variant_that_is_not_chosen_takes_no_memory() {
    let (n, device) = (size("n", 0, None), device());
    let mut session = reversal(&n, (8 << 20).into()).load(&device).session().unwrap();
    session.run(&[ints(0..64)]).unwrap();
    assert_eq!(session.activation_bytes(), 512);
    assert!(device.allocated_bytes() < 1 << 20);
    session.run(&[ints(0..128)]).unwrap();
    assert_eq!(session.activation_bytes(), 1024 + (8 << 20));
}

/// One kernel, whose variants have these classes and needs. Each writes its own place in the list.
pub fn numbered(variants: &[(&[&str], &[Feature])]) -> Kit {
    let (mut kit, one) = (Kit::default(), Dim::from(1));
    let (output, y) = kit.export(DType::I32, &one);
    let mut listed = Vec::new();
    for (number, &(classes, features)) in variants.iter().enumerate() {
        let variant = kit.variants(&[y], &one, &format!("A(i) = {number};")).remove(1);
        kit.program.shaders[variant.dispatches[0].shader as usize].requires.features = features.into();
        let classes = classes.iter().map(|&class| class.into()).collect();
        listed.push(Variant { name: format!("v{number}"), classes, ..variant });
    }
    kit.push(&[], &[y], &one, listed);
    kit.output(output);
    kit.end_method("forward");
    kit
}

/// A shader to put in place of one of [`numbered`]'s.
pub fn one_word(declarations: &str, threads: u32, value: &str) -> String {
    format!(
        "#version 450
        {declarations}
        layout(local_size_x = {threads}) in;
        layout(binding = 1) buffer Words {{ int words[]; }};
        void main() {{ if (gl_LocalInvocationIndex == 0) words[0] = {value}; }}"
    )
}

#[test]
fn a_device_takes_its_own_class_s_variant_or_another_s_if_it_cannot_run_that() {
    let kit = numbered(&[(&["discrete", "software"], &[Feature::Float16]), (&["integrated"], &[]), (&[], &[])]);
    let chosen = |class: &str, disable: &[Feature]| {
        let mut options: Options = validated();
        (options.class, options.disable) = (Some(class.into()), disable.into());
        kit.load(&Device::open(&options).unwrap()).session().unwrap().run(&[]).unwrap()
    };
    for (class, expected) in [("discrete", 0), ("software", 0), ("integrated", 1), ("phone", 2)] {
        assert_eq!(chosen(class, &[]), [ints([expected])], "{class}");
    }
    assert_eq!(chosen("discrete", &[Feature::Float16]), [ints([1])]);
}

#[test]
fn no_other_class_takes_a_variant_that_keeps_counters() {
    let mut kit = numbered(&[(&["phone"], &[Feature::Float16]), (&["discrete"], &[]), (&[], &[])]);
    kit.program.pools.push(latite_schema::Pool { mutable: true, bytes: 256, ..Default::default() });
    let tensors = &mut kit.first_partition().tensors;
    let place = latite_schema::Place::Pool { pool: 0, offset: 0 };
    tensors.push(latite_schema::DeviceTensor { place, ..tensors[0].clone() });
    let counters = latite_schema::Slot { tensor: tensors.len() as u32 - 1, written: true };
    let dispatch = kit.first_dispatch(0, 1);
    dispatch.slots.push(counters);
    dispatch.bindings.push(latite_schema::Binding { slots: vec![1], pages: 1 });
    for (class, expected) in [("discrete", 1), ("phone", 2)] {
        let mut options: Options = validated();
        (options.class, options.disable) = (Some(class.into()), vec![Feature::Float16]);
        assert_eq!(kit.load(&Device::open(&options).unwrap()).session().unwrap().run(&[]).unwrap(), [ints([expected])]);
    }
}

#[test]
fn a_variant_that_the_driver_refuses_gives_way_to_the_next_with_a_warning() {
    let (driver, kit) = (Driver::new(false), numbered(&[(&[], &[]), (&[], &[]), (&[], &[])]));
    let device = driver.open(&validated()).unwrap();
    let program = kit.load(&device);
    state().refusals = 2;
    for _ in 0..2 {
        assert_eq!(program.session().unwrap().run(&[]).unwrap(), [ints([2])]);
    }
    let warning = |name| {
        format!(
            "the driver refused variant `{name}` of `node0` (words), with Vulkan error -13; falling back to the next"
        )
    };
    assert_eq!((program.warnings(), state().calls["vkCreateComputePipelines"]), (["v0", "v1"].map(warning).into(), 3));

    state().refusals = 3;
    let outcome = kit.load(&device).session().unwrap().run(&[]);
    assert!(
        matches!(&outcome, Err(Error::Unsupported(why)) if why.contains("refuses to compile `node0`")),
        "{outcome:?}"
    );
}

#[test]
fn rounding_modes_and_f16_sums_are_used_only_where_the_device_lists_them() {
    let features = [Feature::CooperativeMatrix, Feature::Float16];
    let mut kit = numbered(&[(&[], &features), (&[], &features), (&[], &[])]);
    let rounds = "spirv_execution_mode(extensions = [\"SPV_KHR_float_controls\"], capabilities = [4467], 4462, 16);";
    let sums = "coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator> sums;";
    let extensions = ["KHR_cooperative_matrix", "KHR_memory_scope_semantics", "EXT_spirv_intrinsics"];
    for (number, declaration) in [sums, rounds].into_iter().enumerate() {
        let shader = kit.first_dispatch(0, number).shader as usize;
        let shader = &mut kit.program.shaders[shader];
        let enabled = extensions.map(|name| format!("#extension GL_{name} : require\n")).concat();
        let halves = "#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require";
        shader.spirv = compile(&one_word(&format!("{enabled}{halves}\n{declaration}"), 64, &number.to_string()));
        shader.requires.matrix_shape = Some(MatrixShape { m: 8, n: 8, k: 8 });
    }
    for (no_sums, no_rounding, expected) in [(false, false, 0), (true, false, 1), (true, true, 2)] {
        let driver = Driver::new(false);
        state().sums_no_halves = no_sums;
        state().rounds_no_halves = no_rounding;
        let outputs = kit.load(&driver.open(&validated()).unwrap()).session().unwrap().run(&[]).unwrap();
        assert_eq!(outputs, [ints([expected])]);
    }
}
