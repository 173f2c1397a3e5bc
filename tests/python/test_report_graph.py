"""The report's graph is the source model's, its remedies work, and its times add up."""

import json
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from report_kit import RANGE, data_of, latite, save_onnx, write_page, write_trace
from torch import nn

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "demo/model.pt2"
SPLIT = ["--keep-on-cpu", "logical_or", "--keep-on-cpu", "bitwise_or"]


def names_in(argument):
    """The names in an argument of PyTorch's export schema, outside any subgraph."""
    if isinstance(argument, list):
        return [name for part in argument for name in names_in(part)]
    if not isinstance(argument, dict):
        return []
    own = [argument[key] for key in ("name", "as_name") if key in argument]
    return own + names_in([part for key, part in argument.items() if key != "as_graph"])


def pt2_source(path):
    """Each node's name, operands and results; the outputs; and each tensor's shape for the example inputs."""
    with zipfile.ZipFile(path) as archive:
        member = next(name for name in archive.namelist() if re.search(r"(model|exported_program)\.json$", name))
        graph = json.loads(archive.read(member))["graph_module"]["graph"]
    nodes, outputs = [], names_in(graph["outputs"])
    for node in graph["nodes"]:
        results = names_in(node["outputs"])
        if results:
            nodes.append((node.get("name") or results[0], names_in([it["arg"] for it in node["inputs"]]), results))
    shapes = {
        name: [size["as_int"] if "as_int" in size else size["as_expr"]["hint"]["as_int"] for size in meta["sizes"]]
        for name, meta in graph["tensor_values"].items()
    }
    return nodes, outputs, shapes


def onnx_source(path, inputs):
    """The same, with the shapes that ONNX Runtime gives."""
    model = onnx.load(path)
    nodes = [(node.name or node.output[0], list(node.input), list(node.output)) for node in model.graph.node]
    outputs = [output.name for output in model.graph.output]
    results = [name for *_, results in nodes for name in results if name]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results if name not in outputs)
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(results, inputs)
    return nodes, outputs, {name: list(value.shape) for name, value in zip(results, values, strict=True)}


def shapes_of(result, sizes):
    def extent(text):
        return eval(re.sub(r"[A-Za-z_][\w.]*", lambda name: str(sizes.get(name[0], name[0])), text).replace("/", "//"))

    return [list(extent(f"[{shape}]")) for shape in re.findall(r"\[(.*?)\]", result)]


def check_diagram(page, source, **sizes):
    """Gives the drawn nodes by name."""
    (nodes, outputs, shapes), data = source, data_of(page)
    drawn = data["diagram"]["nodes"]
    by_name = {node["name"]: node for node in drawn if node["role"] == "op"}
    makers = {result: name for name, _, results in nodes for result in results}
    live = set(outputs)
    for name, operands, results in reversed(nodes):
        if live.isdisjoint(results):
            continue
        live.update(operands)
        assert name in by_name
        got = shapes_of(by_name[name]["result"], data["report"]["sizes"] | sizes)
        assert got == [shapes[result] for result in results if result in shapes], name
        producers = {drawn[operand]["name"] for operand in by_name[name]["operands"]}
        assert {makers[operand] for operand in operands if operand in makers} <= producers, name
    used = {operand for node in drawn for operand in node["operands"]}
    assert [node["name"] for i, node in enumerate(drawn) if node["role"] in ("op", "state") and i not in used] == []
    for node in drawn:
        assert (node["host"] is not None) == (node["fate"] in ("merged", "fused")), node
        assert (node["segment"] is not None) == (node["fate"] in ("merged", "fused", "runs")), node
        node["into"] = node["host"] is not None and drawn[node["host"]]["name"]
        node["producers"] = {drawn[operand]["name"] for operand in node["operands"]}
    return {node["name"]: node for node in drawn}


@pytest.mark.parametrize("model", sorted((ROOT / "import/tests/fixtures/pt2").glob("*.pt2")), ids=lambda it: it.stem)
def test_a_fixture_is_drawn_as_its_archive_has_it(model, tmp_path):
    nodes = check_diagram(write_page(model, tmp_path), pt2_source(model))
    assert not any("metadata_hook" in node["module"] for node in nodes.values())
    # The write goes through a view of the buffer, so no name connects it to its reader.
    assert "add_" in nodes["sum_2"]["producers"]
    assert (nodes["totals"]["role"], nodes["totals"]["producers"]) == ("update", {"add_"})


@pytest.mark.parametrize("options", [[], SPLIT, ["--quantize", "dq8-q4"]], ids=["whole", "split", "quantized"])
def test_the_demo_keeps_its_merged_layers(options, tmp_path):
    source = pt2_source(DEMO)
    nodes = check_diagram(write_page(DEMO, tmp_path, *options), source)
    assert [nodes[name]["into"] for name in ("linear", "linear_1", "linear_2")] == [False, "linear", "linear"]
    assert nodes["linear_1"]["rule"] == "merge-sibling-linears"
    assert (nodes["silu"]["fate"], nodes[nodes["silu"]["into"]]["op"]) == ("fused", "aten.linear.default")
    assert nodes[nodes["rsqrt"]["into"]]["primitives"] == ["norm"]
    assert re.search(r'"linear_2\\n[^"]*merged into linear"', (tmp_path / "report.dot").read_text())
    inputs = {name for name, node in nodes.items() if node["role"] == "input"}
    makers = {result: name for name, _, results in source[0] for result in results} | {name: name for name in inputs}
    for name, operands, _ in source[0]:
        assert name not in nodes or nodes[name]["producers"] == {makers[it] for it in operands if it in makers}


class Wrapped(nn.Module):
    """Has a subgraph, nodes that do nothing, a dead node, a size from data and a number among its outputs."""

    def forward(self, x):
        x.cos()
        with torch.no_grad():
            y = nn.functional.dropout(x.sin(), training=False)
        low, high = y.contiguous().chunk(2, dim=1)
        return low * high, (x > 0).nonzero().float(), x.shape[0] * 2


def test_the_onnx_example_is_drawn_with_its_custom_op(tmp_path):
    model = ROOT / "examples/custom_op/model.onnx"
    drawn, graph = data_of(write_page(model, tmp_path))["diagram"]["nodes"], onnx.load(model).graph
    assert [node["op"].split(".")[-1] for node in drawn if node["role"] == "op"] == [it.op_type for it in graph.node]
    assert {operand for node in drawn for operand in node["operands"]} == set(range(len(drawn) - len(graph.output)))


def test_subgraphs_sizes_and_idle_nodes_are_drawn(tmp_path):
    program = torch.export.export(Wrapped(), (torch.ones(3, 4),), dynamic_shapes=[{0: torch.export.Dim("n", max=9)}])
    torch.export.save(program, tmp_path / "model.pt2")
    data = data_of(write_page(tmp_path / "model.pt2", tmp_path))
    drawn = data["diagram"]["nodes"]
    ops = [node["op"].removeprefix("aten.").split(".default")[0] for node in drawn]
    edges = {(ops[operand], op) for op, node in zip(ops, drawn, strict=True) for operand in node["operands"]}
    wrapper = "higher_order.wrap_with_set_grad_enabled"
    assert {("input", "sin"), ("sin", "dropout"), ("dropout", wrapper), ("input", "sym_size.int")} <= edges
    assert {("sym_size.int", "_operator.mul"), ("_operator.mul", "output")} <= edges
    assert "cos" not in ops
    assert [drawn[ops.index(op)]["fate"] for op in ("dropout", "sym_size.int")] == ["removed", "sizes"]
    assert shapes_of(drawn[ops.index("chunk")]["result"], data["report"]["sizes"]) == [[3, 2], [3, 2]]
    assert data["report"]["sizes_from_data"] == {"data.0": "nonzero"}


def test_a_dependency_through_a_size_has_an_edge(tmp_path):
    model = save_onnx(tmp_path, RANGE)
    source = onnx_source(model, {"durations": np.float32([2, 3, 2]), "x": np.ones((1, 4), np.float32)})
    nodes = check_diagram(write_page(model, tmp_path), source, **{"data.0": 7})
    assert (nodes["steps"]["result"], nodes["column"]["producers"]) == ("i64[max(0, data.0)]", {"steps", "axes"})
    assert (nodes["steps"]["fate"], nodes["steps"]["kernels"]) == ("fused", ["map"])
    assert "data.0 = 16 (a guess: steps finds it from data)" in latite("report", model).stdout


def test_onnx_branches_shapes_and_shared_nodes_are_drawn(tmp_path):
    text = """g (float[n, 4] x, bool c) => (float[n, 4] y, float[n, 4] z) {
        same = Identity (x)
        a = MatMul (same, p)
        b = MatMul (x, q)
        again = MatMul (x, q)
        shape = Shape (a)
        ones = ConstantOfShape <value = float[1] {2}> (shape)
        chosen = If (c) <then_branch = t () => (float[n, 4] r) { r = Add (a, b) },
                         else_branch = e () => (float[n, 4] s) { s = Identity (again) }>
        y = Mul (chosen, ones)
        z = Identity (y)
    }"""
    weights = np.random.default_rng(0).normal(size=(2, 4, 4)).astype(np.float32)
    model = save_onnx(tmp_path, text, p=weights[0], q=weights[1])
    source = onnx_source(model, {"x": np.ones((5, 4), np.float32), "c": np.array(True)})
    page = write_page(model, tmp_path)
    nodes = check_diagram(page, source, n=5)
    assert nodes["chosen"]["producers"] == {"c", "chosen/then_branch/r", "chosen/else_branch/s"}
    assert [nodes[name]["into"] for name in ("b", "again")] == [False, "b"]
    assert [nodes[name]["producers"] for name in ("y", "z")] == [{"y"}, {"z"}]


def test_the_steps_of_a_loop_take_their_slices_from_its_operand(tmp_path):
    text = """g (float[4] x, float[2, 4] rows) => (float[4] y) {
        scanned = Scan <num_scan_inputs = 1, body = s (float[4] h, float[4] row) => (float[4] t) { t = Add (h, row) }>
            (x, rows)
        y = Loop <body = l (int64 i, bool c, float[4] v) => (bool d, float[4] w) { d = Identity (c) w = Sin (v) }>
            (twice, "", scanned)
    }"""
    model = save_onnx(tmp_path, text, twice=np.array(2))
    page, inputs = write_page(model, tmp_path), {"x": np.ones(4, np.float32), "rows": np.ones((2, 4), np.float32)}
    nodes, drawn = check_diagram(page, onnx_source(model, inputs)), data_of(page)["diagram"]["nodes"]
    assert [nodes[f"scanned/{step}/t"]["producers"] for step in (0, 1)] == [{"x", "rows"}, {"scanned/0/t", "rows"}]
    assert all(operand < index for index, node in enumerate(drawn) for operand in node["operands"])
    assert [node["fate"] for node in drawn if node["op"] == "Loop"] == ["removed"]


def test_a_body_that_takes_several_tries_to_import_is_drawn_once(tmp_path):
    text = """g (float[2] x, int64 count) => (float[m] y) {
        y = Loop <body = l (int64 i, bool c, float[a] v) => (bool more, float[b] longer) {
            longer = Concat <axis = 0> (v, v)  total = ReduceSum <keepdims = 0> (longer)  more = Less (total, limit)
        }> (count, "", x)
    }"""
    drawn = data_of(write_page(save_onnx(tmp_path, text, limit=np.float32(99)), tmp_path))["diagram"]["nodes"]
    body = [node for node in drawn if node["name"].startswith("y/")]
    assert [node["name"] for node in body] == ["y/body/longer", "y/body/total", "y/body/more"]
    assert "data." in body[0]["result"] and "removed" not in [node["fate"] for node in body]


class Shadowing(nn.Module):
    """Export gives a number in a branch the name of one outside it."""

    def forward(self, x, counts):
        outside = counts[0].item()
        y = torch.cond(x.sum() > 0, lambda x, it: x * it[1].item(), lambda x, it: x.sin(), (x, counts))
        return y - outside


def test_a_name_in_a_branch_does_not_hide_one_outside(tmp_path):
    torch.export.save(torch.export.export(Shadowing(), (torch.ones(4), torch.tensor([2, 3]))), tmp_path / "model.pt2")
    drawn = data_of(write_page(tmp_path / "model.pt2", tmp_path))["diagram"]["nodes"]
    outside, inside = (index for index, node in enumerate(drawn) if node["name"] == "item")
    (sub,) = (node for node in drawn if node["name"] == "sub")
    assert outside in sub["operands"] and inside not in sub["operands"]


def test_a_model_that_is_imported_twice_and_has_an_open_rank_is_drawn_once(tmp_path):
    text = """g (float[n, 1] a, float[n, 1] b) => (float[n] y, float[n, 1] z) {
        p = Neg (a) q = Abs (b) total = Add (p, q) flat = Squeeze (total) y = Tanh (flat) z = Cos (b)
    }"""
    model, column = save_onnx(tmp_path, text), np.ones((5, 1), np.float32)
    page = write_page(model, tmp_path)
    check_diagram(page, onnx_source(model, {"a": column, "b": column}), n=5)
    drawn = data_of(page)["diagram"]["nodes"]
    edges = [f"{drawn[operand]['name']}>{node['name']}" for node in drawn for operand in node["operands"]]
    assert sorted(edges) == sorted(["a>p", "b>q", "p>total", "q>total", "total>flat", "flat>y", "y>y", "b>z", "z>z"])


def test_nodes_that_one_rewrite_joined_follow_the_next_into_a_norm(tmp_path):
    text = """g (float[2, 8] x) => (float[2, 8] y) {
        mean = ReduceMean (x, axes)
        centred = Sub (x, mean)
        square = Mul (centred, centred)
        variance = ReduceMean (square, axes)
        same = Mul (variance, one)
        safe = Add (same, epsilon)
        deviation = Sqrt (safe)
        normed = Div (centred, deviation)
        y = Identity (normed)
    }"""
    weights = {"axes": np.array([1]), "one": np.array(1, np.float32), "epsilon": np.array(1e-5, np.float32)}
    model = save_onnx(tmp_path, text, **weights)
    nodes = check_diagram(write_page(model, tmp_path), onnx_source(model, {"x": np.ones((2, 8), np.float32)}))
    assert [node["into"] for node in nodes.values() if node["role"] == "op"] == ["normed"] * 7 + [False]


def report_of(model, *options):
    return json.loads(latite("report", model, "--json", *options).stdout)


def times_of(model, trace):
    return {node["name"]: node["time_ms"] for node in report_of(model, "--profile", trace)["profile"]["nodes"]}


ISLAND = "a = Neg (x) b = Sin (a) c = Abs (b) d = Sin (c) e = MatMul (d, d) f = MatMul (e, e) y = Neg (f)"
SINE_OF_SIZE = """g (float[n] x) => (float[n] y) {
    size = Size (x) length = Cast <to = 11> (size) sine = Sin (length) scale = Cast <to = 1> (sine) y = Mul (x, scale)
}"""
REMEDIES = {
    "--dim n=128": (SINE_OF_SIZE, [], lambda after: after["cpu_nodes"] == []),
    "--target default": (
        "g (double[4] x) => (double[4] y) { y = Neg (x) }",
        ["--target", "android-2022"],
        lambda after: after["cpu_nodes"] == [],
    ),
    "--precision f16": (
        """g (float[8192, 8] a, float[8, 16384] b, float[16384, 8] c) => (float[8192, 8] y) {
            wide = MatMul (a, b) kept = Relu (wide) y = MatMul (kept, c)
        }""",
        ["--target", "vulkan-1.1-minimum"],
        lambda after: after["cpu_nodes"] == [],
    ),
    "--keep-islands-on-cpu": (
        f"g (double[64, 64] x) => (double[64, 64] y) {{ {ISLAND} }}",
        [],
        lambda after: after["vulkan_partitions"] == 1,
    ),
    "--max-partitions 2": (
        """g (double[64, 64] x) => (double[64, 64] y) { a = MatMul (x, x) b = Sin (a) y = MatMul (b, b) }""",
        [],
        lambda after: after["vulkan_partitions"] == 2,
    ),
}


@pytest.mark.parametrize("option", REMEDIES)
def test_a_remedy_for_a_file_is_an_option_that_works(option, tmp_path):
    text, options, has_worked = REMEDIES[option]
    model = save_onnx(tmp_path, text)
    before = report_of(model, *options)
    (blocker,) = before["blockers"]
    assert re.search(r"--[\w-]+( [\w=]+)?", blocker["remedy"])[0] == option
    assert {node["remedy"] for node in before["cpu_nodes"]} == {blocker["remedy"]}
    kept = [] if option.startswith("--target") else options
    assert has_worked(report_of(model, *kept, *option.split()))


def test_a_kernel_beyond_the_target_gets_only_the_options_that_help(tmp_path):
    model = save_onnx(tmp_path, "g (float[60000000] a, float[60000000] b) => (float[60000000] y) { y = Add (a, b) }")
    (blocker,) = report_of(model, "--target", "vulkan-1.1-minimum")["blockers"]
    assert (blocker["code"], blocker["nodes"]) == ("beyond_target", ["y"])
    assert blocker["remedy"] == "pass --target default, if your devices are larger; or use smaller tensors"
    summary = latite("report", model, "--target", "vulkan-1.1-minimum").stdout
    assert re.search(r"needs maxPerStageDescriptorStorageBuffers of \d+ \(it is 4\) on target vulkan-1.1-min", summary)
    assert report_of(model)["cpu_nodes"] == []


def test_a_remedy_can_be_pasted_into_a_shell(tmp_path):
    model = save_onnx(tmp_path, SINE_OF_SIZE.replace("[n]", '["past + $n"]'))
    flags = re.match("pass (.*?), or", report_of(model)["blockers"][0]["remedy"])[1]
    assert report_of(model, *shlex.split(flags))["cpu_nodes"] == []


def test_a_size_that_was_set_beyond_the_target_is_to_be_set_smaller(tmp_path):
    model = save_onnx(tmp_path, "g (float[n] a, float[n] b) => (float[n] y) { y = Add (a, b) }")
    small = ["--target", "vulkan-1.1-minimum", "--dim"]
    assert report_of(model, *small, "n=60000000")["blockers"][0]["remedy"].endswith("give --dim smaller sizes")
    assert report_of(model, *small, "n=6000000")["blockers"] == []


def test_a_weight_beyond_the_target_is_to_be_quantized(tmp_path):
    """The table takes two pages of 128 MiB and the rows three, of the target's four bindings."""
    table = np.tile(np.arange(1024, dtype=np.float32), (33000, 1))
    model = save_onnx(tmp_path, "g (int64[70000] ids) => (float[70000, 1024] y) { y = Gather (w, ids) }", w=table)
    small = ["--target", "vulkan-1.1-minimum"]
    assert "--quantize q8" in report_of(model, *small)["blockers"][0]["remedy"]
    assert report_of(model, *small, "--quantize", "q8")["blockers"] == []
    model.unlink()


def test_an_allowance_of_partitions_replaces_strict(tmp_path):
    done = latite("report", save_onnx(tmp_path, REMEDIES["--max-partitions 2"][0]), "--strict", check=False)
    assert "--max-partitions 2, in place of --strict" in done.stderr


def test_a_node_that_splits_nothing_needs_no_allowance(tmp_path):
    model = save_onnx(tmp_path, "g (double[4] x) => (double[4] y) { y = Sin (x) }")
    assert "lower without --strict" in report_of(model)["blockers"][0]["remedy"]


def test_an_unknown_onnx_op_is_left_to_onnx_runtime(tmp_path):
    model = save_onnx(tmp_path, "g (float[4] x) => (float[4] y) { y = mine.Odd (x) }")
    assert "ONNX Runtime" in report_of(model)["unsupported_nodes"][0]["remedy"]


def test_a_runs_time_is_shared_out_whole(tmp_path):
    program, trace = tmp_path / "model.ltp", tmp_path / "trace.json"
    latite("lower", DEMO, "-o", program, *SPLIT)
    latite("run", program, "--inputs", ROOT / "demo/inputs.safetensors", "--trace", trace)
    measured = sum(event.get("dur", 0) for event in json.loads(trace.read_text())["traceEvents"]) / 1000
    profile = report_of(DEMO, *SPLIT, "--profile", trace)["profile"]
    times = {node["name"]: node["time_ms"] for node in profile["nodes"]}
    assert [profile["time_ms"], sum(times.values())] == pytest.approx([measured] * 2)
    assert {"linear", "linear_1", "logical_or"} <= times.keys()
    assert list(times.values()) == sorted(times.values(), reverse=True)


def test_merged_layers_share_their_own_dispatch_and_not_their_readers(tmp_path):
    text = (
        "g (float[8, 16] x) => (float[8, 48] y, float[8, 16] b) { a = MatMul (x, p) b = MatMul (x, q) y = Softmax (a) }"
    )
    rng = np.random.default_rng(0)
    model = save_onnx(tmp_path, text, p=rng.random((16, 48), np.float32), q=rng.random((16, 16), np.float32))
    trace = write_trace(tmp_path / "trace.json", ("matmul", 4000, ["a"]), ("softmax", 500, ["a", "y"]))
    assert times_of(model, trace) == pytest.approx({"a": 3, "b": 1, "y": 0.5})
    assert "4.500 ms measured, 67% of it in a" in latite("report", model, "--profile", trace).stdout


def test_each_run_in_a_trace_is_shared_out_as_the_first(tmp_path):
    program, trace = tmp_path / "model.ltp", tmp_path / "trace.json"
    latite("lower", DEMO, "-o", program, "--quantize", "dq8-q4")
    latite("run", program, *["--inputs", ROOT / "demo/inputs.safetensors"] * 2, "--trace", trace)
    events = [event for event in json.loads(trace.read_text())["traceEvents"] if "dur" in event]
    steps = [(event["name"], 1000, event["args"]["nodes"]) for event in events]
    twice, once = (times_of(DEMO, write_trace(trace, *steps[: len(steps) // part])) for part in (1, 2))
    assert twice == pytest.approx({name: 2 * time for name, time in once.items()})


class Recurrent(nn.Module):
    def forward(self, state, weight, rows):
        def step(state, row):
            state = torch.mm(state, weight) + row
            return state, state.clone()

        return torch._higher_order_ops.scan(step, state, rows)[0]


def test_a_loop_is_drawn_once_with_all_its_time_unless_it_is_unrolled(tmp_path):
    model = tmp_path / "model.pt2"
    for count, drawn in [(5, 5), (300, 1)]:
        inputs = (torch.ones(1, 50), torch.ones(50, 50), torch.ones(count, 1, 50))
        torch.export.save(torch.export.export(Recurrent(), inputs), model)
        trace = write_trace(tmp_path / "trace.json", *[("matmul", 1010, ["mm", "add"])] * count)
        page = write_page(model, tmp_path, "--profile", trace)
        times = [(node["name"], node["time_ms"]) for node in data_of(page)["report"]["profile"]["nodes"]]
        passes = count / drawn
        assert times == [("mm", pytest.approx(passes))] * drawn + [("add", pytest.approx(0.01 * passes))] * drawn


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_trace_may_have_a_byte_order_mark(encoding, tmp_path):
    trace = write_trace(tmp_path / "trace.json", ("map", 2000, ["y"]))
    trace.write_text(trace.read_text() + "\r\n", encoding=encoding)
    assert times_of(save_onnx(tmp_path, "g (float[4] x) => (float[4] y) { y = Neg (x) }"), trace) == {"y": 2}


def test_a_wrong_trace_is_refused_with_its_cause(tmp_path):
    (tmp_path / "cut.json").write_text('{"traceEvents": [')
    traces = {
        "cannot read": tmp_path / "absent.json",
        "not a trace": tmp_path / "cut.json",
        "times no dispatch": write_trace(tmp_path / "empty.json"),
        "negative": write_trace(tmp_path / "negative.json", ("map", -1, ["linear"])),
        "`conv_7` that": write_trace(tmp_path / "other.json", ("conv", 1, ["conv_7"])),
    }
    for cause, trace in traces.items():
        done = latite("report", DEMO, "--profile", trace, "--html", tmp_path / "page.html", check=False)
        assert done.returncode == 1 and cause in done.stderr and trace.name in done.stderr, done.stderr
    assert not (tmp_path / "page.html").exists()
    trace = write_trace(tmp_path / "good.json", ("matmul", 1, ["linear"]))
    assert "both read and written" in latite("report", DEMO, "--profile", trace, "--html", trace, check=False).stderr
