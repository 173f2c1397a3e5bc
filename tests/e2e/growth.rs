//! States that get their memory as they are used.

use latite::ir::{DType, Graph, Tensor};
use latite::runtime::Device;
use latite::{Options, Precision, Target};
use pretty_assertions::assert_eq;

use crate::support::{assert_close, device_options, graph, options, session, strict};

const ROWS: usize = 3000;
/// Of both states together, in f32.
const ROW_BYTES: u64 = 2 * 2 * 16 * 4;

/// Attention over a cache whose first axis is the position. `more` may use `%k` and `%place`, and gives `%extra`.
fn decoder(more: &str) -> Graph {
    graph(&format!(
        "symbol n 1..16 hint 8
        symbol position 0..{ROWS} hint 0
        state keys = f32[{ROWS}, 1, 2, 16] 0.0
        state values = f32[{ROWS}, 1, 2, 16] 0.0
        graph(%x: f32[n, 1, 2, 16], %at: i64[1]) {{
            read position = at[0]
            %steps = iota len=n; %start = sizes of=[position]; %place = add %steps, %start
            %old_k = state keys; %k = scatter %old_k, %x, %place axis=0 bounds=signed
            %y = neg %x
            %old_v = state values; %v = scatter %old_v, %y, %place axis=0 bounds=signed
            %all = iota len={ROWS}; %own = reshape %place shape=[n, 1]; %seen = le %all, %own
            %hq = permute %x order=[1, 2, 0, 3]; %hk = permute %k order=[1, 2, 0, 3]; %hv = permute %v order=[1, 2, 0, 3]
            %out = attention %hq, %hk, %hv, %seen scale=1.0
            {more}
            update keys = %k
            update values = %v
            return %out, %extra
        }}"
    ))
}

fn inputs(position: usize, count: usize) -> [Tensor; 2] {
    let values = (0..count * 32).map(|at| ((at + position) * 37 % 65) as f64 / 32.0 - 1.0);
    let x = Tensor::from_values(DType::F32, [count, 1, 2, 16], values).unwrap();
    [x, Tensor::from_values(DType::I64, [1], [position as i64]).unwrap()]
}

/// Runs at each position beside the CPU, and gives the session's bytes of device memory at first and after each run.
fn follow(graph: &Graph, options: &Options, runs: &[(usize, usize)], tolerance: f64) -> Vec<u64> {
    let device = Device::open(&device_options()).unwrap();
    let program = latite::lower(graph.clone(), options).unwrap().load(&device).unwrap();
    let (mut session, mut cpu) = (program.session().unwrap(), latite_cpu::Interpreter::new(graph));
    let mut bytes = vec![device.allocated_bytes()];
    for &(position, count) in runs {
        let inputs = inputs(position, count);
        assert_close(&session.run(&inputs).unwrap(), &cpu.run(&inputs).unwrap(), tolerance);
        bytes.push(device.allocated_bytes());
        let stored = session.state("keys").unwrap().values().map(|x| x.to_f64()).collect::<Vec<_>>();
        assert!(stored.into_iter().eq(cpu.states()[0].values().map(|x| x.to_f64())), "at {position}");
    }
    bytes
}

const NOTHING: &str = "%extra = neg %x";

#[test]
fn a_cache_grows_with_the_position_and_keeps_its_contents() {
    let runs = [(0, 16), (250, 16), (500, 1), (1020, 16), (3, 1), (ROWS - 16, 16), (ROWS - 1, 1)];
    let baseline = options(|options| options.target = Target::built_in("vulkan-1.1-minimum").unwrap());
    let half = options(|options| options.precision = Precision::F16);
    for (options, row_bytes, tolerance) in
        [(strict(), ROW_BYTES, 1e-5), (baseline, ROW_BYTES, 1e-5), (half, ROW_BYTES / 2, 1e-2)]
    {
        let bytes = follow(&decoder(NOTHING), &options, &runs, tolerance);
        // What is not the cache takes less than 1,024 of its rows.
        let rows = bytes.iter().map(|bytes| bytes / row_bytes);
        for (rows, least) in rows.zip([0, 512, 1024, 1024, 2048, 2048, 3072, 3072]) {
            assert!((least..least + 1024).contains(&rows), "{bytes:?}");
        }
    }
}

#[test]
fn any_other_access_has_the_whole_state() {
    for more in [
        "%extra = reduce %k combine=max axes=[0]",
        "%back = sub %place, 20; %extra = gather %k, %back axis=0 bounds=signed",
        "%extra = attention %hq, %hk, %hv scale=1.0",
    ] {
        follow(&decoder(more), &strict(), &[(0, 4), (ROWS - 30, 16), (2, 1)], 1e-5);
    }
}

#[test]
fn a_state_that_grows_is_restored_and_reset() {
    let graph = decoder(NOTHING);
    let (mut first, mut second) = (session(graph.clone(), &strict()), session(graph, &strict()));
    let zeros = first.state("keys").unwrap();
    first.run(&inputs(700, 16)).unwrap();
    second.run(&inputs(0, 16)).unwrap();
    for name in ["keys", "values"] {
        second.set_state(name, &first.state(name).unwrap()).unwrap();
    }
    assert_eq!(first.run(&inputs(716, 2)).unwrap(), second.run(&inputs(716, 2)).unwrap());
    first.reset().unwrap();
    assert!(first.state("keys").unwrap() == zeros && second.state("keys").unwrap() != zeros);
    assert!(first.run(&inputs(ROWS - 1, 2)).is_err(), "the second row is past the end");
}
