use latite_cpu::{Interpreter, Sizes, evaluate};
use latite_ir::{DType, Graph, Op, Tensor};
use pretty_assertions::assert_eq;

fn integers(values: &[i64]) -> Tensor {
    Tensor::from_values(DType::I64, [values.len()], values.iter().copied()).unwrap()
}

fn problem(text: &str, inputs: &[Tensor]) -> String {
    Interpreter::new(&Graph::parse(text).unwrap()).run(inputs).unwrap_err().to_string()
}

#[test]
fn state_lasts_between_runs_and_survives_a_failed_one() {
    let graph = Graph::parse(
        "state counts = i64[3] 0
         graph(%at: i64[n]) {
           %old = state counts; %one = const i64[] 1
           %new = scatter %old, %one, %at axis=0 bounds=strict combine=sum from(count, index_add)
           update counts = %new
           return %new
         }",
    )
    .unwrap();
    let mut interpreter = Interpreter::new(&graph);
    assert_eq!(interpreter.run(&[integers(&[2, 2])]).unwrap(), [integers(&[0, 0, 2])]);
    let error = interpreter.run(&[integers(&[0, -1])]).unwrap_err();
    assert_eq!(error.to_string(), "node `count`: index -1 is out of range for an axis of extent 3");
    assert_eq!(interpreter.run(&[integers(&[1])]).unwrap(), [integers(&[0, 1, 2])]);
}

#[test]
fn sizes_come_from_extents_elements_and_data() {
    let graph = Graph::parse(
        "symbol first 0..9 hint 1 symbol found 0..9 hint 1
         graph(%x: i64[2*n + 1]) {
           read first = x[0]
           %where = nonzero %x symbol=found; %y = sizes of=[n, first, found]; return %y
         }",
    )
    .unwrap();
    assert_eq!(Interpreter::new(&graph).run(&[integers(&[7, 0, 1, 0, 1])]).unwrap(), [integers(&[2, 7, 3])]);
}

#[test]
fn bad_inputs_are_named() {
    let odd = "symbol n 1..3 hint 1 graph(%x: i64[2*n + 1]) { guard mod(n, 2) == 0 \"n must be even\" return %x }";
    assert_eq!(problem(odd, &[]), "the graph takes 1 inputs, and was given 0");
    assert_eq!(problem(odd, &[integers(&[0; 4])]), "input `x` must be i64[2*n + 1], and is i64[4]");
    assert_eq!(problem(odd, &[integers(&[0; 9])]), "size `n` is 4, outside its bounds 1..3");
    assert_eq!(problem(odd, &[integers(&[0; 3])]), "n must be even");
}

#[test]
fn a_huge_result_is_refused() {
    for shape in ["1000000, 1000000", "4611686018427387904, 16"] {
        let text = format!("graph(%x: i64[1]) {{ %y = expand %x shape=[{shape}] return %y }}");
        assert!(problem(&text, &[integers(&[1])]).ends_with("does not fit in memory"));
    }
}

#[test]
fn foreign_kernels_run_and_are_checked_and_every_result_is_observed() {
    let text =
        "graph(%x: i64[2]) { %y = foreign %x name=twice result=0 attributes=[] type=i64[2]; %z = neg %y return %z }";
    let (graph, mut seen) = (Graph::parse(text).unwrap(), Vec::new());
    let doubled = |x: &Tensor| integers(&x.as_slice::<i64>().iter().map(|x| 2 * x).collect::<Vec<_>>());
    let interpreter = Interpreter::new(&graph).with_foreign(|_, operands| Ok(doubled(operands[0])));
    interpreter.with_observer(|_, result| seen.push(result.clone())).run(&[integers(&[1, 2])]).unwrap();
    assert_eq!(seen, [integers(&[1, 2]), integers(&[2, 4]), integers(&[-2, -4])]);

    let wrong = Interpreter::new(&graph).with_foreign(|_, _| Ok(integers(&[1]))).run(&[integers(&[1, 2])]);
    assert!(wrong.unwrap_err().to_string().ends_with("op `twice`: its kernel gave i64[1] in place of i64[2]"));
    assert!(problem(text, &[integers(&[1, 2])]).ends_with("no CPU kernel is registered for it"));
}

#[test]
fn a_leading_slice_shares_its_operands_bytes() {
    let x = integers(&[1, 2, 3]);
    let slice = Op::Slice { axis: 0, start: 1.into(), step: 1.into(), len: 2.into() };
    assert_eq!(evaluate(&slice, &[&x], &mut Sizes::default()).unwrap().bytes().as_ptr(), x.bytes()[8..].as_ptr());
}
