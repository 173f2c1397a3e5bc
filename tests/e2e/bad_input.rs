//! What is refused, with which exit status, and that nothing is left behind.

use std::fs;
use std::path::Path;

use pretty_assertions::assert_eq;

use crate::cli::{DOUBLE, demo_folder, program_folder, write_ints, write_npy};
use crate::support::{Finished, command, latite};

fn listing(folder: &Path) -> Vec<(std::ffi::OsString, u64)> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut listing: Vec<_> = entries.map(|entry| (entry.file_name(), entry.metadata().unwrap().len())).collect();
    listing.sort();
    listing
}

/// Each line must fail with its words, and change no file.
#[track_caller]
fn assert_refused(folder: &Path, status: i32, cases: &[(&str, &[&str])]) {
    let before = listing(folder);
    for (line, words) in cases {
        latite(folder, line).fails(status, words);
        assert_eq!(listing(folder), before, "{line}");
    }
}

#[test]
fn bad_models_and_options() {
    let folder = demo_folder();
    let folder = folder.path();
    let model = fs::read(folder.join("model.pt2")).unwrap();
    fs::write(folder.join("cut.pt2"), &model[..model.len() / 2]).unwrap();
    fs::write(folder.join("empty.onnx"), "").unwrap();
    fs::write(folder.join("lfs.onnx"), "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n").unwrap();
    fs::write(folder.join("p.ltp"), "an earlier program").unwrap();
    assert_refused(
        folder,
        1,
        &[
            ("lower missing.pt2 -o p.ltp", &["missing.pt2", "cannot be read"]),
            ("lower cut.pt2 -o p.ltp", &["cut.pt2", "truncated"]),
            ("lower empty.onnx -o p.ltp", &["empty.onnx", "empty"]),
            ("lower lfs.onnx -o p.ltp", &["lfs.onnx", "LFS"]),
            ("lower inputs.safetensors -o p.ltp", &["inputs.safetensors", "safetensors"]),
            ("lower model.pt2 -o nowhere/p.ltp", &["nowhere/p.ltp", "folder does not exist"]),
            ("lower model.pt2 -o .", &["it is a folder"]),
            ("lower model.pt2 -o model.pt2", &["both read and written"]),
            ("lower a=model.pt2 a=model.pt2 -o p.ltp", &["two methods", "`a`"]),
            ("lower model.pt2 -o p.ltp --dim batch=2", &["batch", "no such dimension"]),
            ("lower model.pt2 -o p.ltp --target phone", &["phone", "android-2022"]),
            ("lower model.pt2 -o p.ltp --keep-on-cpu logical_ore", &["logical_ore"]),
            ("lower model.pt2 -o p.ltp --self-test=outputs.safetensors", &["lack `tokens`"]),
        ],
    );
}

#[test]
fn wrong_usage() {
    let folder = demo_folder();
    assert_refused(
        folder.path(),
        2,
        &[
            ("", &["Usage"]),
            ("lower model.pt2", &["--output"]),
            ("lower model.pt2 model.pt2 -o p.ltp", &["name each"]),
            ("lower model.pt2 -o p.ltp --precision f8", &["f16"]),
            ("lower model.pt2 -o p.ltp --dim batch", &["DIM=N"]),
            ("lower model.pt2 -o p.ltp --group-size 64", &["--quantize"]),
            ("lower model.pt2 -o p.ltp --quantize q4 --group-size 48", &["48", "256"]),
            ("run p.ltp", &["--inputs"]),
            ("run p.ltp --inputs a --inputs b --outputs c", &["one --outputs for each"]),
            ("bench p.ltp --seconds=-1", &["seconds"]),
        ],
    );
}

#[test]
fn bad_programs_and_data() {
    let folder = program_folder(&[("forward", DOUBLE)]);
    let folder = folder.path();
    let mut program = fs::read(folder.join("p.ltp")).unwrap();
    fs::write(folder.join("cut.ltp"), &program[..program.len() - 1]).unwrap();
    *program.last_mut().unwrap() ^= 1;
    fs::write(folder.join("flipped.ltp"), program).unwrap();
    fs::copy(crate::support::fixture("demo/inputs.safetensors"), folder.join("other.safetensors")).unwrap();
    write_ints(&folder.join("good.npy"), &[1, 2]);
    write_ints(&folder.join("long.npy"), &[0; 9]);
    write_npy(&folder.join("floats.npy"), "<f4", false, "(1,)", &[0; 4]);
    write_npy(&folder.join("matrix.npy"), "<i4", false, "(1, 1)", &[0; 4]);
    write_npy(&folder.join("short.npy"), "<i4", false, "(2,)", &[0; 4]);
    write_npy(&folder.join("objects.npy"), "|O", false, "(1,)", &[0; 8]);
    assert_refused(
        folder,
        1,
        &[
            ("run missing.ltp --inputs good.npy --outputs out", &["missing.ltp"]),
            ("run cut.ltp --inputs good.npy --outputs out", &["cut.ltp", "bytes"]),
            ("inspect flipped.ltp", &["flipped.ltp", "damaged"]),
            ("bench good.npy", &["good.npy", "not a latite program"]),
            ("run p.ltp --inputs missing.npy --outputs out", &["missing.npy"]),
            ("run p.ltp --inputs p.ltp --outputs out", &["p.ltp", "not a whole safetensors"]),
            ("run p.ltp --inputs other.safetensors --outputs out", &["other.safetensors", "is_prompt", "x"]),
            ("run p.ltp --inputs long.npy --outputs out", &["long.npy", "9", "8"]),
            ("run p.ltp --inputs floats.npy --outputs out", &["`x`", "f32", "i32"]),
            ("run p.ltp --inputs matrix.npy --outputs out", &["`x`", "[1, 1]"]),
            ("run p.ltp --inputs short.npy --outputs out", &["short.npy", "4 bytes"]),
            ("run p.ltp --inputs objects.npy --outputs out", &["objects.npy", "|O"]),
            ("run p.ltp --inputs good.npy --outputs p.ltp", &["both read and written"]),
            ("run p.ltp --inputs good.npy --outputs out --method decode", &["decode", "forward"]),
            ("run p.ltp --inputs good.npy --outputs out --device no-such-gpu", &["no-such-gpu"]),
            ("run p.ltp --self-test", &["no self-test"]),
        ],
    );
}

#[test]
fn without_vulkan_a_model_lowers_and_does_not_run() {
    let folder = demo_folder();
    let without_vulkan = |line: &str| {
        let mut command = command(folder.path(), line.split(' '));
        Finished::of(command.env("VK_DRIVER_FILES", "none.json").env_remove("VK_ADD_DRIVER_FILES"))
    };
    without_vulkan("lower model.pt2 -o p.ltp").success();
    without_vulkan("run p.ltp --inputs inputs.safetensors --outputs out").fails(1, &["Vulkan", "driver"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_reported() {
    latite(demo_folder().path(), "lower model.pt2 -o /dev/full").fails(1, &["cannot write /dev/full", "No space"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_killed_while_it_writes_leaves_nothing() {
    let folder = demo_folder();
    let before = listing(folder.path());
    let script = r#"ulimit -c 0; ulimit -f 64; exec "$0" lower model.pt2 -o p.ltp"#;
    let mut shell = std::process::Command::new("sh");
    let killed = Finished::of(shell.current_dir(&folder).args(["-c", script, env!("CARGO_BIN_EXE_latite")]));
    assert_ne!(killed.status, Some(0));
    assert_eq!(listing(folder.path()), before);
}
