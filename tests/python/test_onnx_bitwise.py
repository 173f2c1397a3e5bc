"""The bitwise sweep: NumPy's answers, bit for bit, in one Vulkan partition."""

import onnx
import pytest
from onnx_kit import run_file
from onnx_sweep import INTEGERS, sweep

DTYPES = ("bool", *INTEGERS)
NEWEST = 29


def test_the_sweep_has_over_528_combinations():
    assert sum(len(sweep(dtype, NEWEST).expected[0]) for dtype in DTYPES) > 528


@pytest.mark.parametrize("storage", ["buffer", "texture3d"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_bit_is_right(cli, dtype, storage):
    case, path = sweep(dtype, NEWEST), cli.folder / "model.onnx"
    onnx.save(case.model, path)
    assert case.differences(run_file(path, case.runs, "--strict", "--storage", storage)) == []
    assert ("texture3d" in cli.call("inspect", cli.folder / "model.ltp")) == (storage == "texture3d")


@pytest.mark.parametrize(("dtype", "opset"), [("uint8", 18), ("uint64", 24)])
def test_older_opsets_on_the_least_device(cli, dtype, opset):
    case, path = sweep(dtype, opset), cli.folder / "model.onnx"
    onnx.save(case.model, path)
    assert case.differences(run_file(path, case.runs, "--strict", "--target", "vulkan-1.1-minimum")) == []
