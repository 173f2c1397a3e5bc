use latite::ir::Graph;
use latite::report::{Refusal, Report};
use latite::{Error, Options, Target};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::support::{fixture, graph, latite, options, strict};

/// Two sines in f64 and an unknown op with two results each split it.
const SPLIT: &str = r#"graph(%x: f64[1000]) {
    %a = neg %x from(a, aten.neg.default)
    %b = sin %a from(first, aten.sin.default, layers.0, "model.py:7")
    %c = add %b, %a from(c, aten.add.Tensor, layers.0)
    %d = sin %c from(second, aten.sin.default, layers.1, "model.py:7")
    %e = cast %d to=f32 from(e, aten.to.dtype, layers.1)
    %f = foreign %e name=mine.pair.default type=f32[10] from("<script>", mine.pair.default, head)
    %g = foreign %e name=mine.pair.default result=1 type=f32[10] from("<script>", mine.pair.default, head)
    %h = mul %f, %g from(h, aten.mul.Tensor)
    return %h }"#;

fn report(graph: Graph, options: &Options) -> Report {
    latite::report(graph, options).unwrap()
}

fn refusal(graph: Graph, options: &Options) -> Refusal {
    match latite::lower(graph, options).err().unwrap() {
        Error::Refused(refusal) => refusal,
        other => panic!("{other}"),
    }
}

#[test]
fn json_gives_each_source_node_once_with_its_reason() {
    let json: Value = serde_json::from_str(&report(graph(SPLIT), &Options::default()).json()).unwrap();
    assert_eq!((&json["schema_version"], &json["vulkan_partitions"]), (&json!(1), &json!(4)));
    let first = json!({
        "name": "first", "op": "aten.sin.default", "reason": "Vulkan has no sin kernel for f64", "code": "no_kernel",
        "remedy": "cast its operands to f32 in the model", "module": "layers.0", "line": "model.py:7",
        "primitive": "sin", "operands": ["f64[1000]"], "result": "f64[1000]", "segment": 1,
    });
    assert_eq!(json["cpu_nodes"][0], first);
    let names = |key: &str| Vec::from_iter(json[key].as_array().unwrap().iter().map(|node| node["name"].clone()));
    assert_eq!(names("cpu_nodes"), ["first", "second"]);
    assert_eq!(names("unsupported_nodes"), ["<script>"]);
    // Down: a, c and e. Up: a, b, d, f and g.
    assert_eq!(json["transfer_bytes"], 8000 + 8000 + 4000 + 3 * 8000 + 2 * 40);
}

#[test]
fn blockers_are_ranked_by_what_they_gain() {
    let report = report(graph(SPLIT), &Options::default());
    let gains = report.blockers.iter().map(|blocker| {
        let (alone, together) = (blocker.alone.unwrap(), blocker.with_earlier.unwrap());
        (blocker.code, alone.vulkan_partitions, alone.transfer_bytes, together.vulkan_partitions)
    });
    assert_eq!(gains.collect::<Vec<_>>(), [("no_kernel", 2, 4080, 2), ("unknown_op", 3, 40000, 1)]);
    let summary = report.summary();
    assert!(summary.contains("supporting these 2 nodes takes 4 partitions to 2 and saves 40.00 kB a run"), "{summary}");
    assert!(summary.contains("first in layers.0 at model.py:7, and 1 more"), "{summary}");
}

#[test]
fn blockers_that_only_gain_together_say_so() {
    let graph = graph("graph(%x: f64[8]) { %a = neg %x; %b = sin %a; %c = cos %b; %d = mul %c, %c; return %d }");
    let summary = report(graph, &Options::default()).summary();
    assert!(
        summary.contains("none alone; with those above, supporting this node takes 2 partitions to 1"),
        "{summary}"
    );
}

#[test]
fn the_figures_add_up() {
    let weights = Vec::from_iter(0..32 * 64);
    let graph = graph(&format!(
        "symbol n 1..64 hint 8; state total = f32[64] 0
        graph(%x: f32[n, 32]) {{
            %w = const f32[32, 64] {weights:?}; %seen = state total
            %y = matmul %x, %w from(linear, aten.linear.default); %z = tanh %y from(tanh, aten.tanh.default)
            %more = add %seen, 1 from(count, aten.add.Tensor); update total = %more; return %z }}",
    ));
    let report = report(graph, &Options::default());
    assert_eq!(report.flops, 2 * 8 * 32 * 64 + 8 * 64 + 64);
    assert_eq!((report.state_bytes, report.transfer_bytes, report.sizes["n"]), (256, 0, 8));
    assert!((8192..16384).contains(&report.weight_bytes), "{}", report.weight_bytes);
    assert!((3072..16384).contains(&report.activation_bytes), "{}", report.activation_bytes);
    assert_eq!(report.kernels.values().sum::<usize>(), report.dispatches);
    assert_eq!(report.fusions.get("matmul(linear, tanh)"), Some(&1), "{:?}", report.fusions);
}

#[test]
fn a_kept_op_does_not_vanish_into_a_pattern() {
    let options = options(|options| options.keep_on_cpu = vec!["rsqrt".into()]);
    let model = || fixture("demo/model.pt2");
    assert_eq!(latite::report(model(), &Options::default()).unwrap().rewrites["rms-norm"], 5);
    let kept = latite::report(model(), &options).unwrap().cpu_nodes;
    assert_eq!(Vec::from_iter(kept.iter().map(|node| node.op.as_str())), ["aten.rsqrt.default"; 5]);
    assert!(latite::check(model(), &options, crate::support::device(), None).unwrap().passed());
}

#[test]
fn notes_tell_of_an_idle_option_and_of_f64() {
    let options = options(|options| options.keep_on_cpu = vec!["Sin".into(), "Softmax".into()]);
    let notes = report(graph(SPLIT), &options).notes;
    assert_eq!(notes.len(), 2, "{notes:?}");
    assert!(notes[0].starts_with("--keep-on-cpu Softmax matches no node") && notes[1].contains("shaderFloat64"));
}

#[test]
fn the_summary_fits_one_screen_whatever_the_model() {
    let name = "\\u{1b}[2J\\n".repeat(100);
    let node =
        |i: usize| format!("%{} = foreign %{i} name=op{i} type=f32[4] from(\"{name}{i}\", op{i}, \"{name}\")\n", i + 1);
    let text = format!("graph(%0: f32[4]) {{ {} return %50 }}", (0..50).map(node).collect::<String>());
    let report = report(graph(&text), &Options::default());
    let summary = report.summary();
    assert_eq!((report.unsupported_nodes.len(), report.blockers.len()), (50, 50));
    assert!(summary.lines().count() <= 24 && summary.lines().all(|line| line.chars().count() <= 120), "{summary}");
    assert!(summary.contains("47 more") && !summary.contains('\u{1b}'), "{summary}");
}

#[test]
fn names_stay_text_in_the_page_and_in_dot() {
    let hostile = r#"graph(%x: f32[4]) { %y = neg %x from("</script><!--\"\\N&lt;{data}") return %y }"#;
    let (plain, hostile) = (report(graph(SPLIT), &Options::default()), report(graph(hostile), &Options::default()));
    for page in [plain.html(), hostile.html()] {
        assert_eq!([page.matches("<script").count(), page.matches("</script").count()], [2, 2]);
        assert!(!page.contains("<!--") && !page.contains("http://") && !page.contains("https://"));
    }
    assert!(hostile.dot().contains(r#"label="</script><!--\"\\N&amp;lt;{data}\nneg\nf32[4]""#), "{}", hostile.dot());
    assert_eq!(plain.dot().matches("subgraph cluster_").count(), 7);
}

#[test]
fn refusals_list_every_node() {
    let unknown = refusal(graph(SPLIT), &Options::default()).to_string();
    assert!(unknown.contains("1 op that latite does not know:\n  mine.pair.default\n    node `<script>` in head\n"));

    let known = || graph(&format!("{} return %e }}", SPLIT.split("%f =").next().unwrap()));
    let message = "--strict needs the whole model in one Vulkan partition, and 2 nodes are off the GPU:
  `first`: aten.sin.default(f64[1000]) -> f64[1000] in layers.0 at model.py:7: Vulkan has no sin kernel for f64
  `second`: aten.sin.default(f64[1000]) -> f64[1000] in layers.1 at model.py:7: Vulkan has no sin kernel for f64
remedy: cast its operands to f32 in the model";
    assert_eq!(refusal(known(), &strict()).to_string(), message);

    let at_most = |most| options(|options| options.max_partitions = Some(most));
    assert_eq!(refusal(known(), &at_most(2)), Refusal::TooManyPartitions { found: 3, most: 2 });
    assert!(latite::lower(known(), &at_most(3)).is_ok());

    let phone = options(|options| options.target = Target::built_in("android-2022").unwrap());
    assert_eq!(report(known(), &phone).cpu_nodes[0].reason, "f64 needs shaderFloat64, which target android-2022 lacks");
}

#[test]
fn the_command_reports_with_no_gpu_and_fails_a_job_that_splits() {
    let demo = fixture("demo");
    let kept = "report model.pt2 --keep-on-cpu logical_or --keep-on-cpu bitwise_or";
    let mut blind = crate::support::command(&demo, kept.split(' ').chain(["--json"]));
    let json = crate::support::Finished::of(blind.env("VK_DRIVER_FILES", "none.json")).success();
    let json: Value = serde_json::from_str(&json).unwrap();
    assert!(json["cpu_nodes"][0]["reason"].as_str().unwrap().starts_with("kept on the CPU by --keep-on-cpu"), "{json}");

    latite(&demo, "report model.pt2 --max-partitions 1").success();
    let failed = latite(&demo, &format!("{kept} --max-partitions 1"));
    failed.fails(1, &["--max-partitions is 1"]);
    assert!(failed.stdout.contains("drop --keep-on-cpu"), "{}", failed.stdout);
    latite(&demo, "report model.pt2 --keep-on-cpu logical_ro").fails(1, &["logical_ro", "latite ops"]);
}

#[test]
fn the_manual_documents_every_key() {
    fn keys(json: &Value) -> Vec<&String> {
        let is_tally = |key: &str| ["sizes", "sizes_from_data", "rewrites", "kernels", "fusions"].contains(&key);
        match json {
            Value::Array(items) => items.iter().flat_map(keys).collect(),
            Value::Object(map) => {
                map.keys().chain(map.iter().filter(|(key, _)| !is_tally(key)).flat_map(|(_, it)| keys(it))).collect()
            }
            _ => Vec::new(),
        }
    }
    let manual = std::fs::read_to_string(fixture("docs/report.md")).unwrap();
    let json = serde_json::to_value(report(graph(SPLIT), &Options::default())).unwrap();
    let missing: Vec<_> = keys(&json).into_iter().filter(|key| !manual.contains(&format!("`{key}`"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_operator_page_is_not_stale() {
    let page = std::fs::read_to_string(fixture("docs/operators.md")).unwrap();
    let fresh = latite(&fixture(""), "ops --markdown").success();
    assert_eq!(page.replace("\r\n", "\n"), fresh, "run `cargo run -- ops --markdown > docs/operators.md`");
    let table = latite(&fixture(""), "ops").success();
    assert!(["bitwise_or", "aten.logical_or", "BitwiseAnd"].iter().all(|op| table.contains(op) && page.contains(op)));
}
