"""Lowers, checks and times a case with the `latite` command."""

import json
import multiprocessing
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import Case, Figures, cosine
from safetensors.numpy import load_file

KEPT = ("median_ms", "gpu_ms", "load_ms", "dispatches", "activation_bytes", "device_bytes", "device")
# A driver opens only so many devices at once.
OPEN_DEVICES = multiprocessing.get_context("fork").Semaphore(16)


class Program:
    """The case's `model.pt2`, lowered with `flags`, and checked on its runs."""

    def __init__(self, case: Case, *flags: str, baseline: bool = False, disable: str = "") -> None:
        self.case, self.flags = case, [*flags, *case.settings.lower_flags]
        self.command = str(case.settings.baseline if baseline else case.settings.latite)
        self.own = Path(tempfile.mkdtemp(dir=case.folder))
        self.environment = os.environ | {"LATITE_PIPELINE_CACHE": str(self.own)}
        if disable:
            self.environment["LATITE_DISABLE"] = disable
        self.path = case.folder / "".join(["baseline" if baseline else "latite", *flags, ".ltp"])
        lower = ["lower", case.folder / "model.pt2", "-o", self.path, "--strict", *self.flags]
        case.once(self.path.name, lambda _: self.call(*lower))
        with OPEN_DEVICES:
            self.agreement = self.check()

    def call(self, *arguments: object) -> str:
        command = [self.command, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=self.environment)
        if done.returncode:
            raise RuntimeError(f"latite {arguments[0]} exited with {done.returncode}: {done.stderr[-300:]}")
        return done.stdout

    def check(self) -> Figures:
        """Makes every run, which fills the pipeline cache, and compares those that have an answer from PyTorch."""
        runs = sorted(path.name.removeprefix("in.") for path in self.case.folder.glob("in.*"))
        pairs = [("--inputs", self.case.folder / f"in.{run}", "--outputs", self.own / run) for run in runs]
        self.call("run", self.path, *(word for pair in pairs for word in pair))
        answers = [(self.own / run, self.case.folder / f"out.{run}") for run in runs]
        results = [[load_file(path)["output0"] for path in paths] for paths in answers if paths[1].exists()]
        if results[0][1].dtype.kind == "f":
            return {"cosine": float(np.min([cosine(got, want) for got, want in results]))}
        return {"exact": all(np.array_equal(got, want) for got, want in results)}

    def bench(self, *flags: str, run: str = "0") -> Figures:
        """With `--profile`, `kernel_ms` is the sum of the dispatches' times, which leaves out every transfer."""
        inputs, seconds = self.case.folder / f"in.{run}.safetensors", self.case.settings.seconds
        measured = json.loads(self.call("bench", self.path, "--inputs", inputs, "--json", "--seconds", seconds, *flags))
        figures = {key: measured[key] for key in KEPT} | self.agreement | {"flags": " ".join(self.flags)}
        if "profile" in measured:
            figures["kernel_ms"] = sum(dispatch["time_ms"] for dispatch in measured["profile"])
        return figures
