"""latite as a plugin execution provider of the stock ONNX Runtime wheel."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx_kit import Case, Data, node, parsed, weight
from onnx_sweep import INTEGERS, sweep

PROVIDER = "LatiteExecutionProvider"
# The newest that ONNX Runtime 1.24 reads.
OPSET = 24


@pytest.fixture(scope="module")
def device():
    def offered():
        return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]

    if not offered():
        if not (library := os.environ.get("LATITE_ORT")):
            import latite.ort

            library = latite.ort.library_path()
        onnxruntime.register_execution_provider_library("latite", library)
    return offered()[0]


@pytest.fixture
def open_session(device, tmp_path):
    def open_session(model, fallback=False, **settings):
        options = onnxruntime.SessionOptions()
        options.add_provider_for_devices([device], settings)
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "0" if fallback else "1")
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
        return onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=False)

    return open_session


def outputs(session, inputs):
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def placement(session, case):
    """Checks the case's answers, and gives the provider of each node that ran, by its op."""
    assert case.differences([outputs(session, inputs) for inputs in case.runs]) == []
    events = json.loads(Path(session.end_profiling()).read_text())
    return {event["args"]["op_name"]: event["args"]["provider"] for event in events if event["cat"] == "Node"}


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_the_bitwise_sweep_runs_wholly_on_latite(open_session, dtype):
    case = sweep(dtype, OPSET)
    assert list(placement(open_session(case.model), case).values()) == [PROVIDER]


def test_an_encoder_of_any_size_is_one_node(open_session):
    data = Data()
    model = parsed(
        """g (int64[b, s] ids, int32[b, s] mask, bool pooled) => (float[b, s, 8] y) {
            x = Gather(table, ids)
            seen = com.microsoft.Attention<num_heads = 2>(x, w, bias, mask)
            normal = com.microsoft.SkipLayerNormalization(seen, x, scale, scale)
            shape = Shape(normal)
            ones = ConstantOfShape<value = float[1] {1.5}>(shape)
            y = If(pooled) <
                then_branch = a () => (float[b, s, 8] t) { t = Gelu<approximate = "tanh">(normal) },
                else_branch = b () => (float[b, s, 8] e) { e = Sum(normal, ones, scale) }
            >
        }""",
        table=data.normal(9, 8),
        w=data.normal(8, 24) / 3,
        bias=data.normal(24),
        scale=data.normal(8),
    )
    runs = [
        {"ids": data.integers("i8", 0, 9, b, s), "mask": np.tri(b, s, 2, "i4"), "pooled": np.array(b > 1)}
        for b, s in [(1, 7), (3, 4)]
    ]
    session = open_session(model)
    with ThreadPoolExecutor(4) as pool:
        assert Case(model, runs * 4).differences(list(pool.map(lambda run: outputs(session, run), runs * 4))) == []
    with pytest.raises(Exception, match="latite: .*index"):
        session.run(None, runs[0] | {"ids": runs[0]["ids"] + 9})
    assert list(placement(session, Case(model, runs)).values()) == [PROVIDER]


def test_the_host_runs_the_rest_with_no_cycle(open_session):
    model = parsed(
        """g (float[n, 3, 3] x) => (float[n, 3, 3] y, int64[3, m] found) {
            a = Tanh(x)
            inverse = com.microsoft.Inverse(a)
            y = MatMul(inverse, a)
            positive = Relu(a)
            where = NonZero(positive)
            found = Add(where, where)
        }"""
    )
    case = Case(model, [{"x": x / 4 + np.eye(3, dtype="f4")} for x in Data().normals((2, 3, 3), (1, 3, 3))])
    placed = placement(open_session(model, fallback=True), case)
    assert [op for op in sorted(placed) if placed[op] != PROVIDER] == ["Inverse"]
    assert list(placed.values()).count(PROVIDER) == 2
    with pytest.raises(Exception, match="fallback"):
        open_session(model)


def test_lists_of_strings_reach_the_importer(open_session):
    data = Data()
    weights = [weight(data.normal(2, 3, 3)) for _ in range(2)]
    case = node(
        "RNN", data.normal(4, 1, 3), *weights, hidden_size=3, direction="bidirectional", activations=["Relu", "Tanh"]
    )
    assert list(placement(open_session(case.model), case).values()) == [PROVIDER]


def test_sizes_that_no_one_program_serves(open_session):
    data = Data()
    squeezed = parsed("g (float[batch, 4, 1] x) => (float[] y) { s = Squeeze(x) y = Tanh(s) }")
    last = parsed(
        "g (float[n, 2] x) => (float[] y) { last = Slice(x, start, end) y = MatMul(last, w) }",
        start=np.array([-1]),
        end=np.array([2**63 - 1]),
        w=data.normal(2, 2),
    )
    for model, shapes in [(squeezed, [(1, 4, 1), (3, 4, 1), (1, 4, 1)]), (last, [(3, 2), (0, 2)])]:
        case = Case(model, [{"x": x} for x in data.normals(*shapes)])
        assert list(placement(open_session(model), case).values()) == [PROVIDER]
    with pytest.raises(Exception, match="latite: .*must be 1"):
        model = parsed("g (float[n] x, float[m] z) => (float[] y) { y = Add(x, z) }")
        open_session(model).run(None, {"x": data.normal(2), "z": data.normal(3)})


def test_a_stale_shape_at_the_border(open_session):
    model = parsed("g (float[n] x) => (float[] y) <int64[1, 2] at> { at = NonZero(x) y = Cast<to = 1>(at) }")
    case = Case(model, [{"x": Data().normal(n)} for n in (2, 5, 7, 2)])
    assert PROVIDER in placement(open_session(model, fallback=True), case).values()


@pytest.mark.parametrize("settings", [{}, {"target": "desktop"}])
def test_what_the_device_lacks_is_left(open_session, monkeypatch, settings):
    monkeypatch.setenv("LATITE_DISABLE", "shaderFloat64")
    model = parsed("g (float[4] x, double[4] z) => (float[4] y, double[4] w) { y = Tanh(x) w = Mul(z, z) }")
    case = Case(model, [{"x": Data().normal(4), "z": Data().normal(4).astype("f8")}])
    placed = placement(open_session(model, fallback=True, **settings), case)
    assert placed.pop("Mul") == "CPUExecutionProvider" and list(placed.values()) == [PROVIDER]


def test_nodes_that_would_overflow_are_kept_in_f32(open_session):
    body = "h = MatMul(x, w) r = Relu(h) y = MatMul(r, w)"
    model = parsed(f"g (float[4, 8] x) => (float[4, 8] y) {{ {body} }}", w=np.ones((8, 8), "f4"))
    case = Case(model, [{"x": np.full((4, 8), 3e4, "f4")}])
    assert list(placement(open_session(model, precision="f16", keep_f32="*"), case).values()) == [PROVIDER]


def test_provider_options(open_session):
    model = parsed("g (float[4] x) => (float[4] y) { t = Exp(x) y = Sqrt(t) }")
    case = Case(model, [{"x": Data().normal(4)}])
    placed = placement(open_session(model, fallback=True, keep_on_cpu="Sqrt"), case)
    assert placed.pop("Sqrt") == "CPUExecutionProvider" and list(placed.values()) == [PROVIDER]
    for settings, message in [
        ({"speed": "1"}, "`speed` is not known"),
        ({"precision": "f8"}, "f8"),
        ({"device": "absent"}, "absent"),
    ]:
        with pytest.raises(Exception, match=message):
            open_session(model, **settings)
