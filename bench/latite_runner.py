"""Lowers, checks and times a case with the `latite` command."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
from harness import Case, Figures, cosine, wait_for_turn
from safetensors.numpy import load_file

KEPT = ("median_ms", "gpu_ms", "load_ms", "dispatches", "activation_bytes", "device_bytes", "device")


class Program:
    """Making one waits for the job's turn."""

    def __init__(self, case: Case, name: str, *flags: str) -> None:
        self.case, self.path = case, case.folder / f"{name}.ltp"
        settings = case.settings
        self.flags = [*flags, *settings.lower_flags, *(["--tunable"] if settings.tune else [])]
        self.call("lower", case.folder / "model.pt2", "-o", self.path, "--strict", *self.flags)
        # Checking, and a trial of tuning, also fill the pipeline cache, while other jobs still share the machine.
        self.agreement = self.check()
        inputs = [word for path in self.inputs() for word in ("--inputs", str(path))]
        if settings.tune:
            self.call("tune", self.path, "--rounds", "1", "-o", os.devnull, *inputs)
        wait_for_turn()
        if settings.tune:
            self.tuning = self.call("tune", self.path, "--verbose", *inputs).stdout
            self.agreement = self.check()

    def call(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        command = [self.case.settings.latite, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise RuntimeError(f"latite {arguments[0]} exited with {done.returncode}: {done.stderr}")
        return done

    def inputs(self) -> list[Path]:
        return sorted(self.case.folder.glob("in.*.safetensors"))

    def check(self) -> Figures:
        """The least cosine with PyTorch's floats over all runs, or whether its integers are matched exactly."""
        outputs = [self.path.with_suffix(f".{number}.safetensors") for number in range(len(self.inputs()))]
        pairs = [("--inputs", given, "--outputs", got) for given, got in zip(self.inputs(), outputs, strict=True)]
        self.call("run", self.path, *(word for pair in pairs for word in pair))
        expected = sorted(self.case.folder.glob("out.*.safetensors"))
        results = [[load_file(path)["output0"] for path in paths] for paths in zip(outputs, expected, strict=True)]
        if results[0][1].dtype.kind == "f":
            return {"cosine": float(np.min([cosine(got, want) for got, want in results]))}
        return {"exact": all(np.array_equal(got, want) for got, want in results)}

    def bench(self, run: int = 0, profile: bool = False) -> Figures:
        """With `profile`, `kernel_ms` is the sum of the dispatches' times, which leaves out every transfer."""
        settings = self.case.settings
        flags = ["--json", "--seconds", str(settings.seconds), *(["--profile"] if profile or settings.profile else [])]
        done = self.call("bench", self.path, "--inputs", self.inputs()[run], *flags)
        measured = json.loads(done.stdout)
        figures = {key: measured[key] for key in KEPT} | self.agreement | {"flags": " ".join(self.flags)}
        if profile:
            figures["kernel_ms"] = sum(dispatch["time_ms"] for dispatch in measured["profile"])
        if settings.profile:
            figures["profile"] = done.stderr + (self.tuning if settings.tune and run == 0 else "")
        return figures
