//! The runtime's environment variables.

use crate::support::{Finished, command, fixture};

fn self_test(cache: &std::path::Path, variable: &str, value: &str) -> Finished {
    let mut command = command(&fixture("runtime/tests/format1"), ["run", "sample.ltp", "--self-test"]);
    Finished::of(command.env("LATITE_PIPELINE_CACHE", cache).env(variable, value))
}

#[test]
fn each_takes_a_good_value_and_names_a_bad_one() {
    let cache = tempfile::tempdir().unwrap();
    for (variable, good, bad) in [
        ("LATITE_DEVICE", "0", "no such device"),
        ("LATITE_DISABLE", "bufferDeviceAddress, shaderFloat16", "warp"),
        ("LATITE_HOLD", "minimum", "maximum"),
        ("LATITE_VALIDATE", "0", "yes"),
        ("LATITE_DIRECT_INPUT_BYTES", "0", "1 MB"),
        ("LATITE_DIRECT_OUTPUT_BYTES", "0", "-1"),
        ("LATITE_SUBMISSION_FLOPS", "0", "many"),
    ] {
        self_test(cache.path(), variable, good).success();
        self_test(cache.path(), variable, bad).fails(1, &[bad]);
    }
    assert_eq!(cache.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_missing_driver_is_an_error_that_says_what_to_install() {
    self_test("off".as_ref(), "VK_LOADER_DRIVERS_DISABLE", "*").fails(1, &["install", "lavapipe"]);
}
