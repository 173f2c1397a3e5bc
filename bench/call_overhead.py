"""How much a call from Python adds to the runtime's own time, which `latite bench` measures."""

import json
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import latite
import torch
from harness import host_ms

ROUNDS, SECONDS = 7, 0.4


class Or(torch.nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a | b


def runtime_ms(path: Path) -> float:
    command = [sys.executable, "-m", "latite", "bench", str(path), "--json", f"--seconds={SECONDS}"]
    return float(json.loads(subprocess.check_output(command))["median_ms"])


def main() -> None:
    a, b = torch.arange(64), torch.arange(64) << 8
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "or.ltp")
        program = latite.lower(Or(), (a, b), output=path, strict=True)
        timers = {
            "the runtime alone": partial(runtime_ms, path),
            "with NumPy arrays": partial(host_ms, partial(program, a=a.numpy(), b=b.numpy()), SECONDS),
            "with torch tensors": partial(host_ms, partial(program, a=a, b=b), SECONDS),
        }
        # In turns, so that a change in the machine's load reaches all three.
        rounds = [[timer() * 1e3 for timer in timers.values()] for _ in range(ROUNDS)]
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    print(f"Microseconds a call, on {program.device}")
    for name, time in zip(timers, times, strict=True):
        print(f"{name:20}{time:8.1f}{time - times[0]:+8.1f}")


if __name__ == "__main__":
    main()
