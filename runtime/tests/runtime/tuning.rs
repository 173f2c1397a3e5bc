//! Tuning: the fastest of the variants that agree.

use latite_ir::{DType, Dim, Tensor};
use latite_runtime::Device;
use latite_schema::Variant;
use pretty_assertions::assert_eq;

use crate::kit::*;

fn names(kit: &mut Kit, kernel: usize) -> Vec<String> {
    kit.first_partition().kernels[kernel].variants.iter().map(|variant| variant.name.clone()).collect()
}

#[test]
fn tuning_moves_the_fastest_usable_variant_first() {
    let n = size("n", 1, None);
    let mut kit = Kit::default();
    let x = kit.input("x", DType::I32, &n);
    let (x, (output, y)) = (kit.import(x), kit.export(DType::I32, &n));
    // Thousands of times the work, so that no load on the machine can change the order.
    let slow =
        "int sum = A(i); for (int j = 0; j < 60000; j++) sum = sum * sum + j; B(i) = sum * (sizes[0].y - sizes[0].x);";
    let named = |name: &str, variants: Vec<Variant>| Variant { name: name.into(), ..variants[0].clone() };
    let (slow, fast) =
        (named("slow", kit.variants(&[x, y], &n, slow)), named("fast", kit.variants(&[x, y], &n, "B(i) = 0;")));
    let fast = Variant { classes: vec!["another".into()], ..fast };
    let never = Variant { name: "never".into(), when: vec![-&n], ..fast.clone() };
    kit.push(&[x], &[y], &n, vec![never, slow, fast]);
    kit.output(output);
    kit.end_method("forward");
    let (program, input) = (kit.load(&device()), ints(0..2048));
    let tuning = program.tune("forward", &[(&input).into()], 3).unwrap();
    let [trial] = &tuning.dispatches[..] else { panic!("{tuning:?}") };
    assert_eq!((trial.variants.len(), trial.variants[trial.winner].0.as_str()), (2, "fast"));
    kit.program = tuning.program;
    assert_eq!(
        kit.first_partition().kernels[0].variants.iter().map(|v| &v.name).collect::<Vec<_>>(),
        ["never", "fast", "slow"]
    );
    assert_eq!(kit.first_partition().kernels[0].variants[1].classes, ["another", device().info().class]);
    assert!(!program.session().unwrap().gpu_time(&[(&input).into()]).unwrap().is_zero());
}

#[test]
fn tuning_ignores_what_a_kernel_leaves_unwritten() {
    let (mut kit, n) = (Kit { separate_bindings: true, ..Kit::default() }, Dim::from(200));
    let x = kit.input("x", DType::I32, &n);
    let (x, (output, y)) = (kit.import(x), kit.export(DType::I32, &n));
    kit.dispatch(&[x], &[y], &n, "if (i < 100) B(i) = A(i);");
    kit.dispatch(&[x], &[y], &n, "if (i >= 100) B(i) = A(i);");
    kit.output(output);
    kit.end_method("forward");
    let (program, input) = (kit.load(&device()), ints(1..201));
    let tuning = program.tune("forward", &[(&input).into()], 1).unwrap();
    assert!(tuning.discarded.is_empty(), "{:?}", tuning.discarded);
}

/// Two like kernels in a row, with a variant for each of `bodies`, which read floats as `X` and write `Y(value)`.
fn layers(bodies: &[(&str, &str)]) -> Kit {
    let (mut kit, n) = (Kit { separate_bindings: true, ..Kit::default() }, Dim::from(200));
    let x = kit.input("x", DType::F32, &n);
    let (x, between, (output, y)) = (kit.import(x), kit.scratch(&n * 4), kit.export(DType::F32, &n));
    kit.partition.tensors.iter_mut().for_each(|tensor| tensor.dtype = Some(DType::F32));
    let variants = bodies.iter().map(|(name, body)| {
        let body = body.replace('X', "intBitsToFloat(A(i))").replace('Y', "B(i) = floatBitsToInt");
        Variant { name: (*name).into(), ..kit.variants(&[x, between], &n, &body).remove(1) }
    });
    let variants: Vec<_> = variants.collect();
    kit.push(&[x], &[between], &n, variants.clone());
    kit.push(&[between], &[y], &n, variants);
    kit.output(output);
    kit.end_method("forward");
    kit
}

#[test]
fn tuning_discards_and_names_each_variant_that_disagrees() {
    let floats = |factor: i32| Tensor::from_values(DType::F32, [200], (1..=200).map(|it| it * factor)).unwrap();
    for options in routes() {
        let mut kit = layers(&[
            ("twice", "Y(6.0 * X);"),
            ("rounds", "Y(3.00001 * X);"),
            ("forgets one", "if (i != 199) Y(3.0 * X);"),
            ("plain", "Y(3.0 * X);"),
        ]);
        let (program, input) = (kit.load(&Device::open(&options).unwrap()), floats(1));
        let tuning = program.tune("forward", &[(&input).into()], 1).unwrap();
        let told = tuning.discarded.iter().map(|it| format!("{} {}: {}", it.kernel, it.variant, it.difference));
        assert_eq!(
            told.collect::<Vec<_>>(),
            ["`node0` (words) forgets one: 0 at element 199, not 600", "`node0` (words) twice: 6 at element 0, not 3"]
        );
        kit.program = tuning.program;
        for kernel in 0..2 {
            let mut left = names(&mut kit, kernel);
            left.sort();
            assert_eq!(left, ["plain", "rounds"]);
        }
    }
}

#[test]
fn the_plainest_is_the_reference_even_if_an_earlier_tuning_put_it_first() {
    let mut kit = layers(&[("plain", "Y(X);"), ("twice", "Y(2.0 * X);")]);
    let shader = kit.first_dispatch(0, 1).shader as usize;
    kit.program.shaders[shader].requires.features = vec![latite_schema::Feature::Float16];
    let (program, input) = (kit.load(&device()), Tensor::from_values(DType::F32, [200], [3.0; 200]).unwrap());
    let tuning = program.tune("forward", &[(&input).into()], 1).unwrap();
    assert_eq!(Vec::from_iter(tuning.discarded.iter().map(|it| it.variant.as_str())), ["twice"]);
}

#[test]
fn tuning_keeps_variants_whose_results_have_no_stated_type() {
    let mut kit = layers(&[("last bit", "Y(X * 1.0000002);"), ("plain", "Y(X);")]);
    kit.first_partition().tensors.iter_mut().for_each(|tensor| tensor.dtype = None);
    let input = latite_runtime::Tensor::from_values(DType::F32, [200], [3.0; 200]).unwrap();
    assert!(kit.load(&device()).tune("forward", &[(&input).into()], 1).unwrap().discarded.is_empty());
}
