"""Builds the C++ example against ExecuTorch's wheel and latite's C library, and runs it."""

import subprocess
from pathlib import Path

import executorch.version
import torch
from executorch_kit import export, to_pte
from harness import BINARY

ROOT = Path(__file__).parents[2]


def test_the_example_runs_two_methods_on_one_copy_of_the_weights(tmp_path):
    prefix, build = tmp_path / "latite", tmp_path / "build"
    packages = f"{prefix};{Path(executorch.version.__file__).parent / 'share/cmake'}"
    for command in [
        [ROOT / "capi/install", prefix, Path(BINARY).parent],
        ["cmake", "-S", ROOT / "executorch/example", "-B", build, f"-DCMAKE_PREFIX_PATH={packages}"],
        ["cmake", "--build", build, "--target", "run", "overhead"],
    ]:
        subprocess.run(command, check=True)
    torch.manual_seed(0)
    model, path = torch.nn.Linear(1024, 2048), tmp_path / "model.pte"
    inputs = {"first": torch.ones(2, 1024), "second": torch.ones(9, 1024)}
    path.write_bytes(to_pte({name: export(model, (x,)) for name, x in inputs.items()}).buffer)

    lines = [line.split() for line in subprocess.check_output([build / "run", path], text=True).splitlines()]
    assert [line[0] for line in lines] == list(inputs)
    for name, _, _, *values in lines:
        torch.testing.assert_close(
            torch.tensor([*map(float, values)]), model(inputs[name])[0, :4], rtol=1e-4, atol=1e-5
        )
    after_first, after_second = (int(line[1]) * 1024 for line in lines)
    assert after_first >= model.weight.nbytes
    assert after_second - after_first < model.weight.nbytes / 2

    refused = subprocess.run([build / "run", path, "no such device"], capture_output=True, text=True)
    assert refused.returncode == 1
    assert "latite: " in refused.stderr and "Error::NotFound" in refused.stderr
