//! The command line, on the demo's model and on programs written from text.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use latite::ir::{DType, Tensor};
use latite::{Model, Options};
use pretty_assertions::assert_eq;
use safetensors::SafeTensors;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Finished, assert_close, command, device, fixture, graph, latite};

/// A folder with the demo's files.
pub fn demo_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in ["model.pt2", "inputs.safetensors", "outputs.safetensors"] {
        fs::copy(fixture("demo").join(name), folder.path().join(name)).unwrap();
    }
    folder
}

/// A folder with `p.ltp`, lowered from these methods.
pub fn program_folder(methods: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let methods = methods.iter().map(|&(name, text)| (name, Model::from(graph(text))));
    latite::lower_methods(methods, &Options::default()).unwrap().save(folder.path().join("p.ltp")).unwrap();
    folder
}

/// Writes a `.npy` file as NumPy does.
pub fn write_npy(path: &Path, descriptor: &str, column_major: bool, shape: &str, data: &[u8]) {
    let order = if column_major { "True" } else { "False" };
    let header = format!("{{'descr': '{descriptor}', 'fortran_order': {order}, 'shape': {shape}, }}");
    fs::write(path, [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()).unwrap();
}

pub fn write_ints(path: &Path, values: &[i32]) {
    let data: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    write_npy(path, "<i4", false, &format!("({},)", values.len()), &data);
}

fn read(folder: &Path, file: &str, name: &str, dtype: DType) -> Tensor {
    let bytes = fs::read(folder.join(file)).unwrap();
    let view = SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap();
    Tensor::new(dtype, view.shape(), view.data().to_vec()).unwrap()
}

fn read_ints(folder: &Path, file: &str, name: &str) -> Vec<i32> {
    read(folder, file, name, DType::I32).as_slice().into_owned()
}

fn json(folder: &Path, line: &str) -> Value {
    serde_json::from_str(&latite(folder, line).success()).unwrap()
}

#[track_caller]
fn assert_runs_to_pytorchs_answer(folder: &Path, program: &str) {
    latite(folder, &format!("run {program} --inputs inputs.safetensors --outputs got.safetensors")).success();
    let [got, want] = ["got.safetensors", "outputs.safetensors"].map(|file| read(folder, file, "output0", DType::F32));
    assert_close(&[got], &[want], 1e-4);
}

pub const DOUBLE: &str = "symbol n 1..8 hint 3\ngraph(%x: i32[n]) { %y = add %x, %x; return %y as y }";
const ADD_TO_TOTAL: &str = "state total = i32[2] [0, 0]
    graph(%x: i32[2]) { %old = state total; %new = add %old, %x; update total = %new; return %new as y }";
const NEGATED_TOTAL: &str = "state total = i32[2] [0, 0]
    graph(%x: i32[2]) { %old = state total; %y = sub %x, %old; return %y as y }";

#[test]
fn lowering_is_repeatable_and_runs_to_pytorchs_answer() {
    let folder = demo_folder();
    let folder = folder.path();
    latite(folder, "lower model.pt2 -o a.ltp --strict").fails(0, &["1 Vulkan partition,", "no CPU node"]);
    latite(folder, "lower model.pt2 -o b.ltp --strict").success();
    assert!(fs::read(folder.join("a.ltp")).unwrap() == fs::read(folder.join("b.ltp")).unwrap());
    assert_runs_to_pytorchs_answer(folder, "a.ltp");
}

#[test]
fn ops_kept_on_the_cpu_are_named_and_change_no_answer() {
    let folder = demo_folder();
    let (folder, keep) = (folder.path(), "--keep-on-cpu logical_or --keep-on-cpu bitwise_or");
    let report = json(folder, &format!("report model.pt2 --json {keep}"));
    assert_eq!(report["cpu_nodes"].as_array().unwrap().len(), 2);
    latite(folder, &format!("lower model.pt2 -o p.ltp {keep} --strict")).fails(1, &["logical_or", "--keep-on-cpu"]);
    assert!(!folder.join("p.ltp").exists());
    latite(folder, &format!("report model.pt2 {keep} --max-partitions 1")).fails(1, &["partitions"]);
    latite(folder, &format!("lower model.pt2 -o p.ltp {keep}")).fails(0, &["2 CPU nodes"]);
    assert_runs_to_pytorchs_answer(folder, "p.ltp");
}

#[test]
fn the_demo_shows_both_partitionings() {
    let shown = latite(&fixture("."), "demo").success();
    let (split, whole) = shown.split_once("With OR on Vulkan").unwrap();
    assert!(split.contains("CPU segment") && split.contains("Vulkan partition 2"), "{split}");
    assert!(!whole.contains("CPU segment") && !whole.contains("Vulkan partition 2"), "{whole}");
}

#[test]
fn methods_from_files_share_equal_weights() {
    let folder = demo_folder();
    let folder = folder.path();
    latite(folder, "lower model.pt2 -o one.ltp").success();
    latite(folder, "lower a=model.pt2 b=model.pt2 -o two.ltp").success();
    let (one, two) = (json(folder, "inspect one.ltp --json"), json(folder, "inspect two.ltp --json"));
    assert_eq!(two["methods"][1]["name"], "b");
    assert_eq!((&two["weight_bytes"], &two["shaders"]), (&one["weight_bytes"], &one["shaders"]));
}

#[test]
fn runs_and_methods_share_state() {
    let folder = program_folder(&[("add", ADD_TO_TOTAL), ("negated", NEGATED_TOTAL)]);
    let folder = folder.path();
    write_ints(&folder.join("x.npy"), &[3, -5]);
    let runs =
        ["add", "add", "negated"].iter().zip(0..).map(|(m, n)| format!(" --method {m} --inputs x.npy --outputs {n}"));
    latite(folder, &format!("run p.ltp{}", runs.collect::<String>())).success();
    assert_eq!(["0", "1", "2"].map(|file| read_ints(folder, file, "y")), [[3, -5], [6, -10], [-3, 5]]);
}

#[test]
fn an_output_feeds_the_next_run() {
    let grow = "symbol n 1..8 hint 1
        graph(%past_0: i32[n]) { %y = concat %past_0, %past_0 axis=0; %z = neg %y; return %y as present_0, %z as z }";
    let folder = program_folder(&[("forward", grow)]);
    let folder = folder.path();
    write_ints(&folder.join("x.npy"), &[7]);
    fs::write(folder.join("none"), b"\x02\0\0\0\0\0\0\0{}").unwrap();
    latite(folder, "run p.ltp --feed present_*=past_* --inputs x.npy --outputs 0 --inputs none --outputs 1").success();
    assert_eq!(read_ints(folder, "0", "z"), [-7; 2]);
    assert_eq!(read_ints(folder, "1", "present_0"), [7; 4]);
    latite(folder, "run p.ltp --feed z=q --inputs x.npy --outputs 0").fails(1, &["no input `q`"]);
}

#[test]
fn numpy_files_go_in_and_out() {
    let folder = program_folder(&[("forward", "graph(%x: i32[2, 3]) { %y = neg %x; return %y as x }")]);
    let folder = folder.path();
    let columns: Vec<_> = [1, 4, 2, 5, 3, 6].iter().flat_map(|value: &i32| value.to_be_bytes()).collect();
    write_npy(&folder.join("a.npy"), ">i4", true, "(2, 3)", &columns);
    latite(
        folder,
        "run p.ltp --inputs a.npy --outputs b.npz --inputs b.npz --outputs c.npy --inputs c.npy --outputs d",
    )
    .success();
    assert_eq!(read_ints(folder, "d", "x"), [-1, -2, -3, -4, -5, -6]);
}

#[test]
fn bench_profile_and_inspect_agree_on_the_dispatches() {
    let folder = demo_folder();
    let folder = folder.path();
    latite(folder, "lower model.pt2 -o p.ltp").success();
    let dispatches = json(folder, "report model.pt2 --json")["dispatches"].as_u64().unwrap() as usize;

    let bench = json(folder, "bench p.ltp --json --profile --seconds 0 --in-place");
    for key in ["median_ms", "gpu_ms", "load_ms", "device_bytes", "activation_bytes"] {
        assert!(bench[key].as_f64().unwrap() > 0.0, "{key}");
    }
    assert_eq!(bench["profile"].as_array().unwrap().len(), dispatches);

    let table = latite(folder, "run p.ltp --inputs inputs.safetensors --profile --trace t.json").success();
    assert!(table.contains("FLOP/s") && table.contains("B/s") && table.contains("linear"), "{table}");
    let trace: Value = serde_json::from_slice(&fs::read(folder.join("t.json")).unwrap()).unwrap();
    assert_eq!(trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").count(), dispatches);

    let last = latite(folder, &format!("inspect p.ltp --dispatch {}", dispatches - 1)).success();
    assert!(last.contains("writes") && last.contains("weight"), "{last}");
    latite(folder, &format!("inspect p.ltp --dispatch {dispatches}")).fails(1, &["no dispatch"]);
}

#[test]
fn inspect_shows_the_drivers_statistics_or_says_that_it_has_none() {
    let folder = demo_folder();
    let folder = folder.path();
    latite(folder, "lower model.pt2 -o p.ltp").success();
    latite(folder, "inspect p.ltp --statistics --dispatch 9999").fails(1, &["no dispatch"]);
    let shown = latite(folder, "inspect p.ltp --statistics");
    if shown.status != Some(0) {
        return shown.fails(1, &[&device().info().name, "offers no statistics"]);
    }
    assert!(shown.stdout.contains("the driver's figures") && shown.stdout.contains("matmul"), "{}", shown.stdout);
    let one = json(folder, "inspect p.ltp --statistics --dispatch 1 --json");
    let entries = one["dispatches"].as_array().unwrap();
    let is_whole = |entry: &Value| entry["number"] == 1 && !entry["figures"].as_object().unwrap().is_empty();
    assert!(!entries.is_empty() && entries.iter().all(is_whole), "{one}");
}

#[test]
fn a_tuned_program_keeps_its_answer_and_its_self_test() {
    let folder = demo_folder();
    let folder = folder.path();
    latite(folder, "lower model.pt2 -o p.ltp --self-test=inputs.safetensors").success();
    let shown = latite(folder, "tune p.ltp --rounds 1 --verbose").success();
    assert!(shown.contains("with a choice") && shown.contains('*'), "{shown}");
    assert_runs_to_pytorchs_answer(folder, "p.ltp");
    assert!(latite(folder, "run p.ltp --self-test").success().contains("passes"));
}

#[test]
fn devices_describe_a_target() {
    let folder = demo_folder();
    let folder = folder.path();
    let devices = latite(folder, "devices --json").success();
    fs::write(folder.join("here.json"), &devices).unwrap();
    let name = crate::support::device().info().name.as_str();
    assert!(latite(folder, "devices").success().contains(&format!("{name} (default)")));
    assert!(latite(folder, "report model.pt2 --target here.json").success().contains(name));
}

#[test]
fn dumped_ir_shows_the_passes_at_work() {
    let dump = latite(&fixture("demo"), "report model.pt2 --dump-ir").success();
    let (imported, optimised) = dump.split_once("# optimised").unwrap();
    assert!(imported.contains("= logical_or") && !optimised.contains("= logical_or"));
}

#[test]
fn completions_know_the_options() {
    assert!(latite(&fixture("."), "completions bash").success().contains("--keep-on-cpu"));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let finished = Finished::of(command(&fixture("."), ["ops"]).stdout(Stdio::from(writer)));
    assert_eq!((finished.status, finished.stderr.as_str()), (Some(0), ""));
}
