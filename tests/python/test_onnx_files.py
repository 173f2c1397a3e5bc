"""The forms that an ONNX file takes, and the files that are refused."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import Refused
from onnx import helper
from onnx_kit import Case, Data, model_of, parsed, run, run_file

SHIFTED = "g (float[4] x) => (float[4] y) { y = Add(x, w) }"


def refusal(cli, model, *options):
    path = cli.folder / "model.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    with pytest.raises(Refused) as refused:
        cli.lower(path, *options)
    assert not (cli.folder / "model.ltp").exists()
    return str(refused.value)


def external(**entries):
    model = parsed(SHIFTED)
    tensor = model.graph.initializer.add(name="w", dims=[4], data_type=onnx.TensorProto.FLOAT, data_location=1)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return model


def test_typed_and_sparse_weights_in_an_unsorted_graph():
    data = Data()
    arrays = {dtype: data.bits(dtype, 5) for dtype in ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]}
    arrays |= {
        f"f{at}": data.normal(5).astype(dtype) for at, dtype in enumerate(["f2", ml_dtypes.bfloat16, "f4", "f8"])
    }
    arrays["bool"] = data.coins(5)
    model = parsed("g (float[4] x, float[4] w) => (float[4] y) { y = Neg(t) unused = nowhere.Op(x) t = Add(x, w) }")
    values, places = helper.make_tensor("w", 1, [2], [5.0, 7.0]), helper.make_tensor("at", 7, [2], [1, 3])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [4]))
    for name, array in arrays.items():
        model.graph.initializer.append(
            helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(array.dtype), [5], array)
        )
        model.graph.output.add(name=name)
    x = data.normal(4)
    case = Case(model, [{"x": x}], [arrays | {"y": -(x + np.array([0, 5, 0, 7], "f4"))}], rtol=0, atol=0)
    assert case.differences(run(model, case.runs)) == []


def test_external_data(cli):
    x, w = Data().normals((4,), (4,))
    (cli.folder / "weights").mkdir()
    (cli.folder / "weights" / "data").write_bytes(b"odd" + w.tobytes())
    assert "too few" in refusal(cli, external(location="weights/data", offset=4))
    assert "`absent`" in refusal(cli, external(location="absent"))
    (cli.folder / "model.onnx").write_bytes(external(location="./weights/data", offset=3).SerializeToString())
    assert run_file(cli.folder / "model.onnx", [{"x": x}])[0]["y"].tolist() == (x + w).tolist()


def test_no_output_replaces_what_is_read(cli):
    model = external(location="data")
    unused = model.graph.initializer.add(name="unused", dims=[1], data_type=onnx.TensorProto.COMPLEX64, data_location=1)
    unused.external_data.add(key="location", value="spare")
    files = {"model.onnx": model.SerializeToString(), "data": bytes(range(16)), "spare": bytes(8)}
    files["target.json"] = cli.call("devices", "--json").encode()
    for name, contents in files.items():
        (cli.folder / name).write_bytes(contents)
    (cli.folder / "below").mkdir()
    (cli.folder / "soft").symlink_to("data")
    (cli.folder / "hard").hardlink_to(cli.folder / "data")
    reads = [cli.folder / "model.onnx", "--target", cli.folder / "target.json"]
    for name in [*files, "soft", "hard", "below/../data"]:
        for command, option in [("lower", "-o"), ("report", "--html"), ("report", "--dot")]:
            with pytest.raises(Refused, match="both read and written"):
                cli.call(command, *reads, option, cli.folder / name)
    assert {name: (cli.folder / name).read_bytes() for name in files} == files


def test_no_export_replaces_a_file_of_its_checkpoint(tmp_path):
    (weights := tmp_path / "model.safetensors").write_bytes(b"weights")
    command = [sys.executable, "-m", "latite", "export", tmp_path, "-o", weights]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "both read and written" in done.stderr, done.stderr


def test_external_data_stays_in_the_models_folder(cli):
    outside = cli.folder / "outside"
    outside.write_bytes(bytes(16))
    cli.folder /= "model"
    cli.folder.mkdir()
    (cli.folder / "link").symlink_to(outside)
    for location in ["../outside", outside, "link"]:
        assert "must lie within the model's folder" in refusal(cli, external(location=location))


def test_an_input_without_a_rank_takes_one_from_the_command(cli):
    model, x = parsed("g (float[] x) => (float[] y) { y = Transpose(x) }"), Data().normal(2, 3)
    assert "--dim x.0=" in refusal(cli, model)
    assert run(model, [{"x": x}], "--dim", "x.1=1..9")[0]["y"].tolist() == x.T.tolist()


def test_unknown_ops_are_listed_together(cli):
    onnx.save(
        parsed("g (float[4] x) => (float[4] y) { a = my.First(x) b = Relu(a) y = my.Second(b) }"), cli.folder / "m.onnx"
    )
    assert [node["op"] for node in cli.report(cli.folder / "m.onnx")["unsupported_nodes"]] == ["my.First", "my.Second"]


def test_broken_models_are_refused_with_the_reason(cli):
    whole = parsed(SHIFTED, w=np.ones(4, "f4"))
    short = parsed(SHIFTED, w=np.ones(4, "f4"))
    short.graph.initializer[0].raw_data = bytes(5)
    endless = onnx.parser.parse_function('<domain: "local", opset_import: ["" : 21]> f (x) => (y) { y = local.f(x) }')
    calls = onnx.parser.parse_graph("g (float[4] x) => (float[4] y) { y = local.f(x) }")
    huge = parsed("g (float x) => (float[] y) { y = Expand(x, shape) }", shape=np.array([2**30] * 3))
    for model, reason in [
        (whole.SerializeToString()[:-30], "truncated"),
        (short, "tensor `w`: shape [4] needs 16 bytes"),
        (parsed(SHIFTED), "`w` is no input"),
        (parsed(SHIFTED, w=np.ones(3, "f4")), "node `y` (Add)"),
        (parsed(SHIFTED, opset=99), "opset 99"),
        (parsed("g (float[4] x) => (float[4] y) { y = Add(x, t) t = Neg(y) }"), "depends on its own output"),
        (parsed("g (string[4] x) => (string[4] y) { y = Identity(x) }"), "input `x`: type string"),
        (model_of(calls, functions=[endless]), "nesting"),
        (huge, "over the limit"),
        (b"\x3a\x80\x80\x80\x02" + b"\x0a\x00" * 2**21, "number of nodes is over the limit"),
    ]:
        assert reason in refusal(cli, model)
