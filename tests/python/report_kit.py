"""Writes reports, and reads back what their pages hold."""

import json
import os
import subprocess

import onnx
from onnx import TensorProto, helper


def latite(*words, check=True):
    command = [os.path.abspath(os.environ["LATITE"]), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done


def write_page(model, folder, *options):
    """The DOT file is beside it."""
    latite("report", model, "--html", folder / "report.html", "--dot", folder / "report.dot", *options)
    return folder / "report.html"


def data_of(page):
    text = page.read_text(encoding="utf-8")
    return json.loads(text.split('type="application/json">')[1].split("</script>")[0])


def save_onnx(folder, text, **weights):
    """Takes ONNX's text form, after its header."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18, "mine": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def save_chain(folder, steps):
    """A chain of (name, op)."""
    nodes = [helper.make_node(op, [f"v{i}"], [f"v{i + 1}"], name) for i, (name, op) in enumerate(steps)]
    ends = [[helper.make_tensor_value_info(f"v{i}", TensorProto.FLOAT, [4])] for i in (0, len(steps))]
    model = helper.make_model(helper.make_graph(nodes, "chain", *ends), opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def write_trace(path, *steps):
    events = [{"name": kernel, "ph": "X", "dur": time, "args": {"nodes": nodes}} for kernel, time, nodes in steps]
    path.write_text(json.dumps({"traceEvents": [{"ph": "M", "args": {"name": "Vulkan"}}, *events]}))
    return path


# The length of `steps` comes from the data in `durations`, and reaches `column` only as a size.
RANGE = """g (float[n] durations, float[1, 4] x) => (float[m, 4] y) {
    total = ReduceSum <keepdims = 0> (durations)
    limit = Cast <to = 7> (total)
    zero = Constant <value = int64 {0}> ()
    one = Constant <value = int64 {1}> ()
    steps = Range (zero, limit, one)
    axes = Constant <value = int64[1] {1}> ()
    column = Unsqueeze (steps, axes)
    times = Cast <to = 1> (column)
    y = Mul (times, x)
}"""
