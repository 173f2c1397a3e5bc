//! `.pt2` archives of each layout, and damaged or hostile ones made from them.

use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};

use latite_cpu::Interpreter;
use latite_import::{Error, Options, aten_ops, import, import_bytes};
use latite_ir::{DType, Graph, Op, Tensor};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

const RELEASES: [&str; 3] = ["torch-2.7.pt2", "torch-2.8.pt2", "torch-2.13.pt2"];
const NEWEST: &str = RELEASES[2];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/pt2").join(name)
}

fn zipped(members: impl IntoIterator<Item = (impl ToString, Vec<u8>)>) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in members {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
        writer.start_file(name.to_string(), options).unwrap();
        writer.write_all(&contents).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A fixture, compressed, with the member whose name ends so changed.
fn edited(name: &str, member: &str, change: impl Fn(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    let mut archive = ZipArchive::new(std::fs::File::open(fixture(name)).unwrap()).unwrap();
    zipped((0..archive.len()).map(|index| {
        let (mut file, mut contents) = (archive.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut contents).unwrap();
        let name = file.name().unwrap().into_owned();
        let contents = if name.ends_with(member) { change(contents) } else { contents };
        (name, contents)
    }))
}

fn with_json(member: &str, change: impl Fn(&mut Value)) -> Vec<u8> {
    edited(NEWEST, member, |text| {
        let mut json = serde_json::from_slice(&text).unwrap();
        change(&mut json);
        serde_json::to_vec(&json).unwrap()
    })
}

fn with_graph(change: impl Fn(&mut Value)) -> Vec<u8> {
    with_json("models/model.json", |program| change(&mut program["graph_module"]["graph"]))
}

fn with_pickle(pickle: &[u8]) -> Vec<u8> {
    edited(RELEASES[0], "serialized_state_dict.pt", |_| zipped([("archive/data.pkl", pickle.to_vec())]))
}

fn refusal(bytes: impl Into<bytes::Bytes>) -> Error {
    import_bytes(bytes, &Options::default()).expect_err("the file must be refused")
}

#[track_caller]
fn assert_mentions(error: &Error, words: &str) {
    assert!(error.to_string().contains(words), "`{words}` is not in: {error}");
}

fn assert_gives_pytorchs_answers(graph: &Graph) {
    graph.verify().unwrap();
    let runs: Vec<Value> = serde_json::from_slice(&std::fs::read(fixture("runs.json")).unwrap()).unwrap();
    let numbers = |list: &Value| serde_json::from_value::<Vec<f32>>(list.clone()).unwrap();
    let mut interpreter = Interpreter::new(graph);
    for run in runs {
        let input = numbers(&run["input"]);
        let outputs = interpreter.run(&[Tensor::from_vec(DType::F32, [input.len() / 3, 3], input).unwrap()]).unwrap();
        // The weights and inputs are short binary fractions, so every sum is exact.
        assert_eq!(outputs[0].as_slice::<f32>().to_vec(), numbers(&run["output"]));
    }
}

#[test]
fn every_layout_gives_pytorchs_answers() {
    for name in RELEASES {
        assert_gives_pytorchs_answers(&import(&fixture(name), &Options::default()).unwrap());
        assert_gives_pytorchs_answers(
            &import_bytes(edited(name, "version", |same| same), &Options::default()).unwrap(),
        );
    }
}

#[test]
fn a_write_to_part_of_a_state_is_one_scatter_on_it() {
    let graph = import(&fixture(NEWEST), &Options::default()).unwrap();
    assert_eq!(graph.states.iter().map(|state| state.name.as_str()).collect::<Vec<_>>(), ["totals"]);
    let update = graph.node(graph.updates[0].value);
    assert_eq!((update.op.name(), graph.op(update.inputs[0])), ("scatter", &Op::State(0)));
}

#[test]
fn weights_are_not_copied() {
    let file = bytes::Bytes::from(std::fs::read(fixture(NEWEST)).unwrap());
    let graph = import_bytes(file.clone(), &Options::default()).unwrap();
    for name in ["first.weight", "second.weight", "first.bias"] {
        let node = graph.nodes.iter().find(|node| node.origin.name == name).unwrap();
        assert!(
            matches!(&node.op, Op::Const(tensor) if file.as_ptr_range().contains(&tensor.bytes().as_ptr())),
            "{name}"
        );
    }
}

#[test]
fn nodes_say_where_they_came_from() {
    let graph = import(&fixture(NEWEST), &Options::default()).unwrap();
    let origin = &graph.nodes.iter().find(|node| node.op == Op::MatMul).unwrap().origin;
    assert_eq!([&origin.name, &origin.op, &origin.module], ["linear", "aten.linear.default", "first"]);
    assert!(origin.line.starts_with("generate.py:"), "{}", origin.line);
}

#[test]
fn dim_settings_fix_and_bound_sizes() {
    let with = |setting: &str| import(&fixture(NEWEST), &Options::with_dims(vec![setting.parse()?]));
    let extent = |setting| with(setting).unwrap().inputs[0].ty.shape[0].range();
    assert_eq!([extent("x.0=5"), extent("x.0=2..4"), extent("x.1=3")], [(5, 5), (2, 4), (1, 8)]);
    assert!(matches!(with("n=2").unwrap_err().cause(), Error::UnknownDim { known, .. } if known == &["x.0"]));
    for bad in ["x.0=9", "x.1=4", "x.0", "x.0=4..2", "x.0=-1", "=3", "x.0=two"] {
        assert!(matches!(with(bad).unwrap_err().cause(), Error::BadDim { .. }), "{bad}");
    }
}

#[test]
fn other_files_are_named_with_the_way_out() {
    let safetensors = [&2u64.to_le_bytes()[..], b"{}"].concat();
    let torchscript = zipped(["m/data.pkl", "m/constants.pkl"].map(|name| (name, Vec::new())));
    let files: [(Vec<u8>, &str); 8] = [
        (std::fs::read(fixture("checkpoint.pt")).unwrap(), "`torch.save` checkpoint"),
        (torchscript, "TorchScript"),
        (b"version https://git-lfs.github.com/spec/v1\n".into(), "git lfs pull"),
        (safetensors, "safetensors"),
        (b"GGUF\x03\0\0\0".into(), "GGUF"),
        (b"\x80\x02}q\0.".into(), "pickle"),
        (zipped([("notes.txt", Vec::new())]), "zip archive"),
        (Vec::new(), "empty"),
    ];
    for (bytes, words) in files {
        let error = refusal(bytes);
        assert!(matches!(error, Error::NotAModel { .. }), "{error}");
        assert_mentions(&error, words);
    }
    assert_mentions(&import(&fixture(""), &Options::default()).unwrap_err(), "a folder");
    let missing = import(&fixture("absent.pt2"), &Options::default()).unwrap_err();
    assert!(matches!(missing.cause(), Error::Unreadable(_)));
    assert_mentions(&missing, "absent.pt2");
}

#[test]
fn truncated_archives_are_refused() {
    for name in RELEASES {
        let whole = std::fs::read(fixture(name)).unwrap();
        for len in (4..whole.len()).step_by(211) {
            assert!(matches!(refusal(whole[..len].to_vec()), Error::Malformed(_) | Error::NotAModel { .. }));
        }
    }
}

#[test]
fn a_pickle_that_would_run_code_is_refused() {
    let by_line = b"\x80\x02cos\ngetcwd\n)R.";
    let by_stack = b"\x80\x04\x8c\x08builtins\x8c\x05print\x93)R.";
    assert_mentions(&refusal(with_pickle(by_line)), "`os.getcwd`");
    assert_mentions(&refusal(with_pickle(by_stack)), "`builtins.print`");
}

#[test]
fn a_pickle_that_nests_without_end_is_refused() {
    let holds_itself = b"\x80\x02}q\0X\x01\0\0\0ah\0s.";
    assert!(matches!(refusal(with_pickle(holds_itself)), Error::OverLimit { .. }));
}

#[test]
fn a_member_that_expands_too_far_is_refused_unread() {
    let mut archive = edited(NEWEST, "version", |same| same);
    let name = archive.windows(17).rposition(|window| window == b"models/model.json").unwrap();
    let entry = archive[..name].windows(4).rposition(|window| window == b"PK\x01\x02").unwrap();
    archive[entry + 24..entry + 28].copy_from_slice(&(3u32 << 30).to_le_bytes());
    assert!(matches!(refusal(archive), Error::OverLimit { .. }));
}

#[test]
fn a_weight_outside_its_storage_is_refused() {
    let archive = with_json("weights_config.json", |index| {
        index["config"]["first.weight"]["tensor_meta"]["strides"][0] = json!({"as_int": i64::MAX});
    });
    assert_mentions(&refusal(archive), "tensor `first.weight`: it lies outside its storage");
}

#[test]
fn a_result_of_another_type_than_declared_is_an_error() {
    let error = refusal(with_graph(|graph| graph["tensor_values"]["relu"]["sizes"][1] = json!({"as_int": 4})));
    assert_mentions(&error, "node `relu` (aten.relu.default) at generate.py:");
    assert_mentions(&error, "f32[x.0, 3], but the archive says that it is f32[x.0, 4]");
}

#[test]
fn an_enormous_size_expression_is_refused() {
    let symbol = "Symbol('s0', integer=True)";
    let deep = format!("{}{symbol}{}", "Add(".repeat(5000), ")".repeat(5000));
    let wide = format!("Pow(Pow(Add({symbol}, Integer(1)), Integer(60)), Integer(60))");
    for text in [deep, wide] {
        let size = json!({"as_expr": {"expr_str": text, "hint": {"as_int": 2}}});
        assert_mentions(
            &refusal(with_graph(|graph| graph["tensor_values"]["x"]["sizes"][0] = size.clone())),
            "tensor `x`",
        );
    }
}

#[test]
fn an_unknown_op_becomes_a_foreign_node() {
    let archive = with_graph(|graph| {
        let relu = graph["nodes"].as_array_mut().unwrap().iter_mut().find(|node| node["name"] == "relu").unwrap();
        relu["target"] = json!("torch.ops.mine.twist.default");
        relu["inputs"].as_array_mut().unwrap().push(json!({"name": "turns", "arg": {"as_ints": [1, 2]}}));
    });
    let graph = import_bytes(archive, &Options::default()).unwrap();
    let foreign =
        graph.nodes.iter().find_map(|node| if let Op::Foreign(op) = &node.op { Some(op) } else { None }).unwrap();
    assert_eq!((foreign.name.as_str(), foreign.ty.to_string()), ("mine.twist.default", "f32[x.0, 3]".into()));
    assert_eq!(foreign.attributes, [("turns".into(), [1.0, 2.0].map(latite_ir::Float).into())]);
}

/// Each op is given another op's arguments, and then none: most must refuse them, and none may panic.
#[test]
fn no_op_panics_on_arguments_that_are_not_its_own() {
    let ops = aten_ops();
    assert!(ops.is_sorted_by(|a, b| a < b), "an op has two rows");
    let mut refused = 0;
    for (op, keeps_arguments) in ops.iter().flat_map(|op| [(op, true), (op, false)]) {
        let archive = with_graph(|graph| {
            let nodes = graph["nodes"].as_array_mut().unwrap();
            let linear = nodes.iter_mut().find(|node| node["name"] == "linear").unwrap();
            linear["target"] = json!(format!("torch.ops.{op}.default"));
            linear["inputs"].as_array_mut().unwrap().retain(|_| keeps_arguments);
        });
        refused +=
            usize::from(import_bytes(archive, &Options::default()).map(|graph| graph.verify().unwrap()).is_err());
    }
    assert!(refused > ops.len(), "only {refused} were refused");
}
