//! Which variant of a kernel runs, and what a variant of several dispatches does.

use latite_ir::{DType, Dim};
use latite_runtime::{Device, Feature, Options};
use latite_schema::Variant;
use pretty_assertions::assert_eq;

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
