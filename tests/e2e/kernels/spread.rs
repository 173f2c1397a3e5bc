//! Work that is too long for one workgroup, and passes through scratch tensors.

use latite::ir::{DType, Tensor};

use super::{Setup, Suite, compiles_only, differences, has_subgroups};
use crate::support::{device, graph, run_cpu};

#[track_caller]
fn assert_ran(suite: &Suite, setup: Setup, scale: f64, wanted: &str) {
    let variants = suite.check(setup, scale);
    assert!(compiles_only() || variants.iter().any(|name| name.contains(wanted)), "only {variants:?} ran");
}

#[test]
fn long_rows_are_cut_into_spans() {
    for setup in [Setup::Default, Setup::Minimum] {
        let mut suite = Suite::default();
        let (x, integers) = (suite.random_input(DType::F32, &[1, 70_004]), suite.random(DType::I64, &[2, 40_001]));
        let (tall, integers) = (suite.random_input(DType::F32, &[9001, 12]), suite.input_as(integers, "[2, n]"));
        suite.case(format!("reduce {x} combine=sum axes=[1]"));
        suite.case(format!("reduce {tall} combine=sum axes=[0]"));
        suite.case(format!("arg_reduce {tall} greatest=false axis=0"));
        suite.case(format!("arg_reduce {integers} greatest=true axis=1"));
        suite.case(format!("scan {x} combine=sum axis=1"));
        suite.case(format!("scan {integers} combine=sum axis=1"));
        suite.case(format!("softmax {x} log=true axis=1"));
        suite.case(format!("norm {x} kind=layer axes=[1] epsilon=1e-5"));
        assert_ran(&suite, setup, 1.0, "spans");
    }
}

#[test]
fn many_updates_meet_in_few_rows() {
    for (dtype, combine) in [(DType::F16, "max"), (DType::F32, "sum"), (DType::I32, "sum"), (DType::I8, "sum")] {
        let mut suite = Suite::with_symbols("symbol n 1.. hint 1000000");
        let (data, updates) =
            (suite.random_input(dtype, &[50, 128]), suite.random_input_as(dtype, &[300, 128], "[n, 128]"));
        let rows =
            suite.input_as(Tensor::from_values(DType::I64, [300], (0..300).map(|at| at * at % 47)).unwrap(), "[n]");
        suite.case(format!("scatter {data}, {updates}, {rows} axis=0 combine={combine}"));
        assert_ran(&suite, Setup::Default, 0.0, "parallel");
    }
}

#[test]
fn a_long_sort_is_merged_and_stable() {
    let mut suite = Suite::default();
    let (tied, distinct) = (suite.random_input(DType::F32, &[2, 2500]), suite.random(DType::I64, &[17_001]));
    let distinct = suite.input_as(distinct, "[n]");
    suite.case(format!("arg_sort {tied} descending=true axis=1"));
    suite.case(format!("arg_sort {distinct} descending=false axis=0"));
    for (x, axis, wanted) in [(&tied, 1, 50), (&distinct, 0, 300)] {
        let sorted = suite.node(format!("arg_sort {x} descending={} axis={axis}", axis == 0));
        suite.case(format!("slice {sorted} axis={axis} start=2 len={wanted}"));
    }
    assert_ran(&suite, Setup::Default, 0.0, "merged 2 times");
}

#[test]
fn transforms_take_any_length() {
    let mut suite = Suite::default();
    for (len, bins) in [(1, 1), (12, 7), (400, 201), (17, 17), (202, 102)] {
        let [re, im] = [(); 2].map(|()| suite.random_input(DType::F32, &[2, len]));
        suite.case(format!("fourier {re} type=f32[2, {bins}, 2]"));
        suite.case(format!("fourier {re}, {im} inverse=1 type=f32[2, {bins}, 2]"));
    }
    if Setup::Default.has_f64() {
        let exact = suite.random_input(DType::F64, &[37]);
        suite.case(format!("fourier {exact} type=f64[37, 2]"));
    }
    let varying = suite.random(DType::F32, &[3, 129]);
    let varying = suite.input_as(varying, "[3, n]");
    suite.case(format!("fourier {varying} type=f32[3, n, 2]"));
    assert_ran(&suite, Setup::Default, 4.0, "bluestein");
}

#[test]
fn a_long_inner_axis_is_cut_into_spans() {
    for setup in [Setup::Default, Setup::Half, Setup::Minimum] {
        let mut suite = Suite::default();
        let [a, b] = [[5, 9001], [9001, 18]].map(|shape| suite.random_input(DType::F32, &shape));
        let (product, bias) = (suite.node(format!("matmul {a}, {b}")), suite.random_input(DType::F32, &[18]));
        let (biased, next) =
            (suite.node(format!("add {product}, {bias}")), suite.random_constant(DType::F32, &[18, 4]));
        let rectified = suite.node(format!("min {biased}, 8.0"));
        let rectified = suite.node(format!("max {rectified}, -8.0"));
        suite.case(format!("matmul {rectified}, {next}"));
        suite.returned.push(biased);
        let [a, b] = [[1, 6, 7000], [2, 7000, 7]].map(|shape| suite.random_input(DType::I32, &shape));
        suite.case(format!("matmul {a}, {b}"));
        assert_ran(&suite, setup, 1.0, "spans");
    }
}

#[test]
fn workgroups_share_the_filled_part_of_a_cache() {
    let mut suite = Suite::default();
    let [k, v] = [(); 2].map(|()| suite.random_input(DType::F32, &[1, 2, 1500, 16]));
    let keys = suite.node("iota len=1500".into());
    for positions in [&[1400][..], &[700], &[3], &[-1], &[255, 256]] {
        let q = suite.random_input(DType::F32, &[1, 4, positions.len(), 16]);
        let last = suite.input(Tensor::from_values(DType::I64, [positions.len(), 1], positions.to_vec()).unwrap());
        let seen = suite.node(format!("le {keys}, {last}"));
        suite.case(format!("attention {q}, {k}, {v}, {seen} scale=0.125"));
    }
    let can_share = has_subgroups() && ["discrete", "software"].contains(&device().info().class);
    let variants = suite.check(Setup::Default, 4.0);
    assert!(compiles_only() || variants.iter().any(|name| name.contains("spans")) == can_share, "{variants:?} ran");
}

#[test]
fn rows_that_pick_the_same_matrix_are_grouped() {
    for setup in [Setup::Default, Setup::Half, Setup::Minimum] {
        let mut suite = Suite::default();
        let picks = (0..70).map(|at| if at % 2 == 0 { 1 } else { at * at % 9 - 2 });
        let picks = suite.input_as(Tensor::from_values(DType::I64, [70], picks).unwrap(), "[n]");
        let (rows, stack) = (suite.random(DType::F32, &[70, 1, 64]), suite.random_constant(DType::F32, &[5, 64, 21]));
        let rows = suite.input_as(rows, "[n, 1, 64]");
        let picked = suite.node(format!("gather {stack}, {picks} axis=0 bounds=ignore"));
        suite.case(format!("matmul {rows}, {picked}"));

        let codes =
            suite.constant(&Tensor::from_values(DType::I8, [5, 9, 64], (0..2880).map(|at| at * 7 % 13 - 6)).unwrap());
        let (scales, zero) = (suite.random_constant(DType::F32, &[5, 9, 2]), suite.node("const i8[1, 1, 1] 0".into()));
        let stack = suite.node(format!("dequantize {codes}, {scales}, {zero} block=[1, 1, 32]"));
        let picked = suite.node(format!("gather {stack}, {picks} axis=0 bounds=ignore"));
        let columns = suite.node(format!("permute {rows} order=[0, 2, 1]"));
        suite.case(format!("matmul {picked}, {columns}"));

        let bytes = Tensor::from_values(DType::I8, [70, 1, 64], (0..4480).map(|at| at * 5 % 17 - 8)).unwrap();
        let (bytes, step) = (suite.input_as(bytes, "[n, 1, 64]"), suite.node("const f32[1, 1, 1] 0.125".into()));
        let rounded = suite.node(format!("dequantize {bytes}, {step}, {zero} block=[1, 1, 1]"));
        let [codes, scales] =
            [codes, scales].map(|it| suite.node(format!("gather {it}, {picks} axis=0 bounds=ignore")));
        let picked = suite.node(format!("dequantize {codes}, {scales}, {zero} block=[1, 1, 32]"));
        let turned = suite.node(format!("permute {picked} order=[0, 2, 1]"));
        suite.case(format!("matmul {rounded}, {turned}"));
        let variants = suite.check(setup, 4.0);
        assert!(
            variants.iter().all(|name| !name.contains("vector"))
                && (compiles_only() || variants.iter().any(|name| name.contains("grouped"))),
            "{variants:?}"
        );
    }
}

#[test]
fn large_copies_are_transposed_in_tiles() {
    for setup in [Setup::Default, Setup::Minimum] {
        let mut suite = Suite::default();
        for (dtype, shape) in
            [(DType::F16, [2, 70, 33, 31]), (DType::Bool, [1, 17, 70, 61]), (DType::I64, [3, 64, 8, 48])]
        {
            let x = suite.random_input(dtype, &shape);
            suite.case(format!("permute {x} order=[0, 2, 3, 1]"));
        }
        assert_ran(&suite, setup, 0.0, "transpose");
    }
}

#[test]
fn many_updates_are_added_in_parallel() {
    let mut suite = Suite::default();
    let at = suite.input(Tensor::from_values(DType::I32, [300], (0..300).map(|at| at * at % 41)).unwrap());
    for (dtype, width) in
        [(DType::I64, 3), (DType::U32, 3), (DType::I8, 8), (DType::I16, 3), (DType::F16, 6), (DType::F32, 2)]
    {
        let [data, updates] = [41, 300].map(|rows| suite.random_input(dtype, &[rows, width]));
        suite.case(format!("scatter {data}, {updates}, {at} axis=0 combine=sum"));
    }
    let variants = suite.check(Setup::Default, 0.0);
    assert!(compiles_only() || variants.contains("parallel") && !variants.contains("serial"), "{variants:?}");
}

#[test]
fn sizes_that_vary_may_lie_at_the_edge_of_a_variant() {
    let graph = graph(
        "symbol n 0..40 hint 20
         graph(%x: f32[2, n]) {
           %spectrum = fourier %x type=f32[2, n, 2]
           %weights = softmax %x axis=1; %normed = norm %x kind=layer axes=[1] epsilon=1e-5
           %sorted = arg_sort %x axis=1; %top = slice %sorted axis=1 start=0 len=min(n, 9)
           return %spectrum, %weights, %normed, %top
         }",
    );
    let mut session = Setup::Default.session(&graph).unwrap();
    for len in [8, 9, 32, 33, 1] {
        let inputs = [Suite::default().random(DType::F32, &[2, len])];
        let failures =
            differences(&graph, &session.run(&inputs).unwrap(), &run_cpu(&graph, &inputs), Setup::Default, 8.0);
        assert!(failures.is_empty(), "at {len}: {failures:?}");
    }
    let outputs = session.run(&[Suite::default().random(DType::F32, &[2, 0])]).unwrap();
    assert!(outputs.iter().all(|output| output.shape()[..2] == [2, 0]));
}

#[test]
fn transposed_convolutions_take_groups_padding_and_any_length() {
    let mut suite = Suite::with_symbols("symbol n 4..64 hint 16");
    let x = suite.random_input_as(DType::F32, &[2, 8, 5], "[2, 8, n]");
    for (groups, spread, taps, before, after) in [(2, 3, 4, 3, 5), (8, 2, 5, -1, 2), (1, 4, 2, 1, -2)] {
        let weight = suite.random_constant(DType::F32, &[8, 8 / groups, taps]);
        let axis = format!("(stride=1 dilation=1 spread={spread} before={before} after={after})");
        suite.case(format!("conv {x}, {weight} axes=[{axis}] groups={groups}"));
    }
    suite.check(Setup::Default, 4.0);
}

#[test]
fn many_updates_are_added_to_a_state_that_another_method_narrowed() {
    let state = "state table = f32[2, 2] [1.0, 2.0, 3.0, 4.0]";
    let read = "graph(%x: f32[2, 2]) { %table = state table; %y = matmul %x, %table; return %y }";
    let add = "graph(%rows: f32[300, 2], %at: i32[300]) {
        %old = state table; %new = scatter %old, %rows, %at axis=0 combine=sum
        update table = %new
        return %at }";
    let methods = [("read", read), ("add", add)].map(|(name, text)| (name, graph(&format!("{state}\n{text}")).into()));
    let lowered = latite::lower_methods(methods, &Setup::Half.options()).unwrap();
    let program = lowered.load(device()).unwrap();
    assert_eq!(program.file().program().states[0].dtype, DType::F16);
    let mut session = program.session().unwrap();
    session.select("add").unwrap();
    let rows = Tensor::from_vec(DType::F32, [300, 2], vec![1.0_f32; 600]).unwrap();
    session.run(&[rows, Tensor::from_values(DType::I32, [300], (0..300).map(|at| at % 3 % 2)).unwrap()]).unwrap();
    let sums = Vec::from_iter(session.state("table").unwrap().values().map(|sum| sum.to_f64()));
    assert!(compiles_only() || sums == [201.0, 202.0, 103.0, 104.0], "{sums:?}");
}
