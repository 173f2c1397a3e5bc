"""The Python package: lowering, loading and calling."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import latite
import numpy as np
import onnx
import pytest
import torch
from safetensors.numpy import load_file

DEMO = Path(__file__).parents[2] / "demo"


class Mixed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(6, 4)

    def forward(self, x, bits):
        return self.linear(x).relu(), bits ^ (bits >> 3)


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2, dtype=torch.int64))

    def forward(self, step):
        return self.total.add_(step) * 2


@torch.library.custom_op("package_test::opaque", mutates_args=())
def opaque(x: torch.Tensor) -> torch.Tensor:
    return x.flip(0)


opaque.register_fake(torch.empty_like)


class WithUnknownOp(torch.nn.Module):
    def forward(self, x):
        return opaque(x.sin()).cos()


def mixed_inputs(rows):
    return torch.randn(rows, 6), torch.empty(rows, 3, dtype=torch.int64).random_(-(2**63), None)


def onnx_model(body):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {body}')


@pytest.fixture(scope="module")
def mixed():
    model, rows = Mixed().eval(), torch.export.Dim("rows", max=16)
    return model, latite.lower(model, mixed_inputs(5), dynamic_shapes=({0: rows}, {0: rows}), strict=True)


@pytest.fixture(scope="module")
def counter():
    return latite.lower(Counter(), torch.ones(2, dtype=torch.int64), self_test=True)


def test_tensors_give_tensors_at_any_size_and_with_any_strides(mixed):
    model, program = mixed
    x, bits = mixed_inputs(14)
    for inputs in [(x, bits), (x[::2].requires_grad_(), bits[1::2]), (x.T.contiguous().T, bits[:1].expand(14, 3))]:
        torch.testing.assert_close(tuple(program(*inputs).values()), model(*inputs))


def test_arrays_give_writable_arrays_by_name(mixed):
    model, program = mixed
    x, bits = mixed_inputs(3)
    outputs = program(bits=bits.numpy().astype(">i8")[::-1], x=np.asfortranarray(x.numpy()))
    assert list(outputs) == ["output0", "output1"]
    np.testing.assert_array_equal(outputs["output1"], model(x, bits)[1].numpy()[::-1], strict=True)
    first = outputs["output0"].copy()
    program(*mixed_inputs(3))
    outputs["output0"] += 1
    np.testing.assert_array_equal(outputs["output0"], first + 1)


def test_bfloat16_scalars_and_empty_tensors_cross():
    class Pair(torch.nn.Module):
        def forward(self, half, scalar, empty):
            return -half, ~scalar, empty + 1

    inputs = torch.randn(3, 2).bfloat16().T, torch.tensor(True), torch.ones(0, 2)
    torch.testing.assert_close(tuple(latite.lower(Pair(), inputs)(*inputs).values()), Pair()(*inputs), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda program, x, bits: program(x), "bits: i64"),
        (lambda program, x, bits: program(x, bits, x), "3 by position"),
        (lambda program, x, bits: program(x, bits, x=x), "2 by position, x"),
        (lambda program, x, bits: program(x, mask=bits), "mask"),
        (lambda program, x, bits: program(x.double(), bits), "f64"),
        (lambda program, x, bits: program(x.cfloat(), bits), "complex64"),
        (lambda program, x, bits: program(x.to_sparse(), bits), "dense"),
        (lambda program, x, bits: program(x, [[0.5] * 3] * 2), "f64"),
        (lambda program, x, bits: program(x, bits[:1]), "bits"),
        (lambda program, x, bits: program(*mixed_inputs(17)), "16"),
    ],
)
def test_bad_inputs_are_named(mixed, call, words):
    with pytest.raises(latite.InputError, match=words):
        call(mixed[1], *mixed_inputs(2))


def test_state_lasts_until_a_reset_and_forks_have_their_own(counter):
    program = counter.fork()
    program([1, 2])
    assert program([1, 2])["output0"].tolist() == [4, 8]
    assert program.state("total").tolist() == [2, 4]
    assert program.fork()([5, 5])["output0"].tolist() == [10, 10]
    program.reset()
    assert program.state("total").tolist() == [0, 0]
    program.self_test()


def test_threads_take_turns(counter):
    program = counter.fork()
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: int(program([1, 0])["output0"][0]), range(40))
    assert sorted(totals) == list(range(2, 82, 2))


def test_a_call_releases_the_gil():
    program = latite.lower(onnx_model("g (float[N, N] x) => (float[N, N] y) { y = MatMul(x, x) }"))
    x, ticks, running = np.ones((256, 256), np.float32), [], True

    def tick():
        while running:
            ticks.append(None)
            time.sleep(0.0001)

    program(x)
    # With no forced switch, the other thread runs only if the call lets it.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    thread = threading.Thread(target=tick)
    thread.start()
    before = len(ticks)
    program(x)
    during, running = len(ticks) - before, False
    thread.join()
    sys.setswitchinterval(interval)
    assert during > 0


def test_every_form_of_model_and_program(tmp_path):
    inputs, want = load_file(DEMO / "inputs.safetensors"), load_file(DEMO / "outputs.safetensors")["output0"]
    first, second = tmp_path / "first.ltp", tmp_path / "second.ltp"
    latite.lower(DEMO / "model.pt2", output=first)
    latite.lower((DEMO / "model.pt2").read_bytes()).save(second)
    assert first.read_bytes() == second.read_bytes()
    np.testing.assert_allclose(latite.load(first.read_bytes())(**inputs)["output0"], want, atol=1e-4)

    negate = onnx_model("g (int8[N] x) => (int8[N] y) { y = Neg(x) }")
    exported = torch.export.export(torch.nn.ReLU(), (torch.ones(2),))
    methods = latite.lower({"negate": negate, "relu": exported}, dims={"N": (1, 4)}).methods
    assert methods["negate"]([1, -2, 3])["y"].tolist() == [-1, 2, -3]
    assert methods["relu"]([1.5, -2])["output0"].tolist() == [1.5, 0]
    with pytest.raises(latite.InputError, match="4"):
        methods["negate"]([0] * 5)


def test_a_report_prints_and_draws():
    report = latite.report(WithUnknownOp(), torch.ones(3))
    assert report.vulkan_partitions == 2
    assert [node["op"] for node in report.unsupported_nodes] == ["package_test.opaque.default"]
    assert "package_test.opaque" in repr(report)
    assert report._repr_html_().startswith("<iframe") and "<script" not in report._repr_html_()


def test_errors_are_specific(tmp_path):
    model = DEMO / "model.pt2"
    for error, words, call in [
        (latite.ModelError, "missing.pt2", lambda: latite.lower(tmp_path / "missing.pt2")),
        (latite.ModelError, "eval", lambda: latite.lower(torch.nn.Dropout(), torch.ones(2))),
        (latite.UnsupportedError, "package_test", lambda: latite.lower(WithUnknownOp(), torch.ones(3))),
        (latite.UnsupportedError, "logical_or", lambda: latite.lower(model, strict=True, keep_on_cpu="logical_or")),
        (latite.OptionError, "f16", lambda: latite.lower(model, precision="half")),
        (latite.OptionError, "precison", lambda: latite.lower(model, precison="f16")),
        (latite.OptionError, "batch", lambda: latite.lower(model, dims={"batch": 2})),
        (latite.OptionError, "example_inputs", lambda: latite.lower(Mixed())),
        (latite.ProgramError, "not a latite program", lambda: latite.load(model)),
        (latite.DeviceError, "no-such-gpu", lambda: latite.lower(model, device="no-such-gpu").device),
        (latite.RunError, "index", lambda: latite.lower(torch.nn.Embedding(3, 2), torch.tensor([0]))([3])),
        (OSError, "folder", lambda: latite.lower(model, output=tmp_path / "nowhere" / "p.ltp")),
        (TypeError, "int", lambda: latite.lower(7)),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_quantizing_nothing_warns():
    with pytest.warns(UserWarning, match="changed nothing"):
        latite.lower(torch.nn.ReLU(), torch.ones(2), quantize="q4")


def test_neither_pytorch_nor_onnx_is_imported(tmp_path):
    script = f"""
import sys, latite
assert latite.lower({str(DEMO / "model.pt2")!r})([[3] * 64], [[True] * 64])["output0"].shape == (1, 64, 128)
assert not {{"torch", "onnx", "onnxruntime"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_command_is_installed():
    command = os.path.join(os.path.dirname(sys.executable), "latite")
    assert subprocess.check_output([command, "--version"], text=True) == f"latite {latite.__version__}\n"
    assert subprocess.run([command, "inspect", "missing.ltp"], capture_output=True, check=False).returncode == 1


def test_buffers_are_filled_and_read_in_place():
    model, (x, bits) = Mixed(), mixed_inputs(5)
    program = latite.lower(model, (x, bits))
    program.read_in_place("output0")
    buffer, held = program.buffer([5, 6], "f32"), []
    for scale in (1, -2, 3):
        buffer[:] = scale * x.numpy()
        held.append((program(torch.from_numpy(buffer), bits)["output0"], model(scale * x, bits)[0]))
    for _ in range(2):
        array = program(buffer, bits.numpy())["output0"]
    assert type(array.base.base).__name__ == "Mapping"
    with pytest.raises(latite.InputError, match="no type is named `float`"):
        program.buffer([1], "float")
    del program, buffer
    for output, expected in held:
        torch.testing.assert_close(output, expected)


def test_an_output_stays_on_the_device_and_feeds_the_next_call():
    program = latite.lower(
        onnx_model("g (int32[n] past) => (int32[m] present) { present = Concat<axis=0>(past, past) }")
    )
    with pytest.raises(latite.InputError, match="no output `future`"):
        program.keep_on_device("future")
    program.keep_on_device("present")
    cache = start = np.array([4, -1, 9], np.int32)
    for _ in range(3):
        cache = program(past=cache)["present"]
    assert (type(cache), cache.dtype, cache.shape) == (latite.DeviceTensor, "i32", (24,))
    np.testing.assert_array_equal(cache.numpy(), np.tile(start, 8))


def test_a_module_may_return_one_of_pytorchs_named_tuples():
    class Best(torch.nn.Module):
        def forward(self, x):
            return x.topk(2)

    x = torch.randn(3, 5)
    torch.testing.assert_close(tuple(latite.lower(Best(), x)(x).values()), tuple(Best()(x)))
