//! How inputs give sizes, and what is said when they are wrong.

use latite_ir::{DType, Dim, Guard, InputValue, Symbol, Tensor};
use latite_runtime::{Argument, Error, Session, TensorView};
use pretty_assertions::assert_eq;

use crate::kit::*;

/// Takes `a: [2n + 1]`, `b: [n]` and `at: [1]`, where `at` holds a size `p` with `p <= n`. Gives `[p]` of `n`.
fn constrained() -> Session {
    let (n, p) = (size("n", 1, Some(6)), Symbol::new("p", 0, None, 1));
    let mut kit = Kit::default();
    kit.input("a", DType::I32, &(&n * 2 + 1));
    kit.input("b", DType::I32, &n);
    kit.input("at", DType::I8, &1.into());
    kit.method.input_values.push(InputValue { symbol: p.clone(), input: 2, element: 0 });
    let p = Dim::from(p);
    kit.method.guards.push(Guard { must_be_zero: (&p - &n).maximum(&0.into()), message: "p <= n".into() });
    kit.partition.sizes.push(n);
    let (output, y) = kit.export(DType::I32, &p);
    kit.dispatch(&[], &[y], &p, "A(i) = sizes[0].x;");
    kit.output(output);
    kit.end_method("forward");
    kit.load(&device()).session().unwrap()
}

fn inputs(a: i32, b: i32, at: i32) -> [Tensor; 3] {
    [ints(0..a), ints(0..b), Tensor::from_values(DType::I8, [1], [at]).unwrap()]
}

#[test]
fn wrong_inputs_are_named_and_do_no_harm() {
    let mut session = constrained();
    let [a, b, at] = inputs(7, 3, 2);
    let cases = [
        (inputs(15, 7, 1).into(), "axis 0 of input `a`, of shape [15], makes size `n` 7, above its upper bound of 6"),
        (inputs(1, 0, 0).into(), "axis 0 of input `a`, of shape [1], makes size `n` 0, below its lower bound of 1"),
        (inputs(7, 4, 1).into(), "axis 0 of input `b`, of shape [4], makes size `n` 4, but another input makes it 3"),
        (inputs(6, 3, 1).into(), "input `a` must be i32[2*n + 1] (where n = 3), and has shape [6]"),
        (inputs(7, 3, -2).into(), "element 0 of input `at` makes size `p` -2, below its lower bound of 0"),
        (inputs(7, 3, 4).into(), "the inputs break a condition of the model: p <= n (where n = 3, p = 4)"),
        (vec![a.clone(), b.clone()], "`forward` takes 3 inputs (a, b, at), and was given 2"),
        (vec![a.clone(), b.clone(), ints([2])], "input `at` must be i8[1], and is i32[1]"),
        (vec![a.reshaped([7, 1]).unwrap(), b, at], "input `a` must be i32[2*n + 1], and is i32[7, 1]"),
    ];
    for (wrong, message) in cases {
        // Twice, since sizes that were seen last time skip some checks.
        for _ in 0..2 {
            assert!(
                matches!(session.run(&wrong), Err(Error::Input(found)) if found == message),
                "{:?}",
                session.run(&wrong)
            );
        }
        assert_eq!(session.run(&inputs(7, 3, 2)).unwrap(), [ints([3, 3])]);
        assert_eq!(session.run(&inputs(7, 3, 3)).unwrap(), [ints([3, 3, 3])]);
    }
}

#[test]
fn a_view_must_hold_its_shape_and_a_shader_must_be_able_to_count_it() {
    let mut session = increment(&size("n", 0, None)).load(&device()).session().unwrap();
    let mut call = |shape: &[usize]| {
        session.call(&[Argument::Host(TensorView { dtype: DType::I32, shape, bytes: &[0; 7] })]).unwrap_err()
    };
    assert_eq!(call(&[2]).to_string(), "input `x` has 7 bytes, and i32[2] takes 8");
    assert!(matches!(call(&[1 << 31]), Error::TooLarge(_)));
    assert!(matches!(call(&[usize::MAX]), Error::TooLarge(_)));
}

#[test]
fn sizes_past_32_bits_are_refused() {
    let n = size("n", 0, None);
    let (mut wide_size, mut wide_tensor) = (increment(&n), increment(&n));
    wide_size.first_partition().sizes.push(&n * &n * &n * &n * &n);
    wide_tensor.first_partition().tensors[1].bytes = &n * &n * &n * &n * &n * 4;
    for kit in [wide_size, wide_tensor] {
        let mut session = kit.load(&device()).session().unwrap();
        for length in [100, 10_000] {
            assert!(matches!(session.run(&[ints(0..length)]), Err(Error::TooLarge(_))));
        }
        assert_eq!(session.run(&[ints(0..2)]).unwrap(), [ints(1..3)]);
    }
}

#[test]
fn named_inputs_are_put_in_order() {
    let session = constrained();
    let arrange =
        |names: &[&'static str]| session.signature().arrange(names.iter().zip(0..)).map_err(|error| error.to_string());
    assert_eq!(arrange(&["at", "a", "b"]), Ok(vec![1, 2, 0]));
    assert_eq!(arrange(&["a", "b"]), Err("input `at` (i8[1]) is missing".into()));
    assert_eq!(arrange(&["a", "a"]), Err("input `a` is given twice".into()));
    assert_eq!(arrange(&["c"]), Err("there is no input named `c`; the inputs are: a, b, at".into()));
}

#[test]
fn the_first_specialization_and_variant_whose_conditions_hold_are_taken() {
    let n = size("n", 1, None);
    let mut kit = Kit::default();
    for (specialization, when) in [(100, vec![-&n + 1]), (200, vec![])] {
        kit.method.inputs.clear();
        kit.method.outputs.clear();
        kit.input("x", DType::I32, &n);
        let (output, y) = kit.export(DType::I32, &n);
        let mut variants = kit.variants(&[y], &n, &format!("A(i) = {specialization} + 1;"));
        variants.iter_mut().for_each(|variant| variant.when = vec![-n.modulo(&2.into())]);
        variants.extend(kit.variants(&[y], &n, &format!("A(i) = {specialization} + 2;")));
        kit.push(&[], &[y], &n, variants);
        kit.output(output);
        kit.end_partition();
        kit.specialization.when = when;
        kit.method.plans.extend((specialization == 100).then(|| std::mem::take(&mut kit.specialization)));
    }
    kit.end_method("forward");
    let mut session = kit.load(&device()).session().unwrap();
    for (length, expected) in [(1, 102), (2, 201), (3, 202), (1, 102), (4, 201)] {
        assert_eq!(session.run(&[ints(0..length)]).unwrap(), [ints((0..length).map(|_| expected))]);
    }
}
