//! Indices and sizes beyond what is allowed, or beyond what one binding holds.

use latite::ir::{DType, Tensor};
use pretty_assertions::assert_eq;

use super::Setup;
use crate::support::{graph, run_cpu};

fn indices(values: [i64; 2]) -> Tensor {
    Tensor::from_values(DType::I64, [2], values).unwrap()
}

#[test]
fn an_index_out_of_range_fails_the_run_and_names_the_node() {
    let graph = graph(
        "graph(%read: i64[2], %written: i64[2]) {
           %table = const i32[3] [10, 20, 30]
           %rows = gather %table, %read axis=0 bounds=strict from(lookup, embedding)
           %y = scatter %table, %rows, %written axis=0 bounds=signed from(store, index_put)
           return %y
         }",
    );
    for setup in [Setup::Default, Setup::Minimum] {
        let mut session = setup.session(&graph).unwrap();
        // The low word of the third is in range.
        for (read, written, node) in
            [(3, 1, "lookup"), (-1, 1, "lookup"), (1 << 32, 1, "lookup"), (0, -4, "store"), (0, i64::MIN, "store")]
        {
            let error = session.run(&[indices([0, read]), indices([0, written])]).unwrap_err().to_string();
            assert!(error.contains(node), "{error}");
        }
        let inputs = [indices([2, 1]), indices([-3, -1])];
        assert_eq!(session.run(&inputs).unwrap(), run_cpu(&graph, &inputs));
    }
}

/// Vulkan 1.1 promises a storage buffer only 128 MiB.
#[test]
fn tensors_may_be_larger_than_a_binding() {
    const ROWS: usize = 33_000;
    const WIDTH: usize = 1024;
    let graph = graph(&format!(
        "graph(%x: i32[{ROWS}, {WIDTH}], %at: i64[2]) {{
           %flipped = slice %x axis=0 start={ROWS} - 1 step=-1 len={ROWS}; %y = add %flipped, 1
           %rows = gather %x, %at axis=0 bounds=strict
           return %y, %rows
         }}"
    ));
    let inputs = [counting(ROWS, WIDTH), indices([ROWS as i64 - 1, 1])];
    assert!(Setup::Minimum.session(&graph).unwrap().run(&inputs).unwrap() == run_cpu(&graph, &inputs));
}

fn counting(rows: usize, width: usize) -> Tensor {
    let text = format!(
        "graph() {{ %i = iota len={rows}*{width}; %x = cast %i to=i32; %y = reshape %x shape=[{rows}, {width}] return %y }}"
    );
    run_cpu(&graph(&text), &[]).remove(0)
}
