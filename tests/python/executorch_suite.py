"""Runs the operator cases of ExecuTorch's backend suite with latite as a `TestFlow`, at a tolerance of 1e-3.

Usage: executorch_suite.py RESULTS.jsonl [COUNT]

It takes the cases in a seeded order, all or the first COUNT. It appends a line for each that RESULTS.jsonl does not
have yet, so a run that is stopped can go on, and then prints the totals. It fails if a case is wrong, or if under 95%
are wholly delegated.
"""

import importlib
import itertools
import json
import pkgutil
import random
import sys
import unittest
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
import torch
from executorch.backends.test.harness import Tester
from executorch.backends.test.harness.stages import StageType, ToEdgeTransformAndLower
from executorch.backends.test.suite import operators
from executorch.backends.test.suite.flow import TestFlow
from executorch.backends.test.suite.reporting import TestResult
from executorch.backends.test.suite.runner import run_test
from latite.executorch import LatitePartitioner

TOLERANCE = 1e-3
LEAST_WHOLE = 0.95
# ExecuTorch cannot write a model that returns one of PyTorch's named tuples, with any backend or none.
UNWRITABLE = "No registered serialization name for <class 'torch.return_types."


class LatiteTester(Tester):
    def __init__(self, module, example_inputs):
        stage = partial(ToEdgeTransformAndLower, default_partitioner_cls=LatitePartitioner)
        stages = Tester.default_stage_classes() | {StageType.TO_EDGE_TRANSFORM_AND_LOWER: stage}
        super().__init__(module, example_inputs, stages)

    def run_method_and_compare_outputs(self, **settings):
        return super().run_method_and_compare_outputs(**settings | {"atol": TOLERANCE, "rtol": TOLERANCE})


FLOW = TestFlow("latite", backend="latite", tester_factory=LatiteTester)


class Runner:
    """What the suite's cases take as `test_runner`. It keeps every result, since one that is not delegated passes."""

    def __init__(self, name):
        self._flow, self.name, self.results = FLOW, name, []

    def lower_and_run_model(self, model, inputs, **settings):
        self.results.append(run_test(model, inputs, FLOW, self.name, self.name, len(self.results), None, **settings))


def cases():
    """Each case by name, as a function of a `Runner`. Any first few are a fair sample."""
    found = {}
    for file in pkgutil.iter_modules(operators.__path__):
        for name, function in vars(importlib.import_module(f"{operators.__name__}.{file.name}")).items():
            if name.startswith("test_") and callable(function):
                marks = getattr(function, "pytestmark", [])
                axes = [[(mark.args[0], one) for one in mark.args[1]] for mark in marks if mark.name == "parametrize"]
                for chosen in itertools.product(*axes):
                    label = "".join(f"[{value}]" for _, value in chosen)
                    found[f"{file.name}::{name}{label}"] = partial(function, **dict(chosen))
    return {name: found[name] for name in random.Random(0).sample(sorted(found), len(found))}


def run(name, case):
    """The outcome is `whole`, `split`, `wrong`, or `skipped` for a case that the suite cannot run."""
    runner = Runner(name)
    # The suite draws the seed of its inputs from `random`.
    random.seed(0)
    torch.manual_seed(0)
    try:
        case(runner)
    except (unittest.SkipTest, pytest.skip.Exception):
        return {"name": name, "outcome": "skipped", "models": 0, "left": [], "errors": []}
    runner.results = [result for result in runner.results if UNWRITABLE not in str(result.error)]
    failed = [result for result in runner.results if result.result.is_backend_failure()]
    left = sorted({op for result in runner.results for op in result.undelegated_op_counts or ()})
    ran = [result for result in runner.results if result.result != TestResult.SKIPPED]
    whole = not left and all(result.result == TestResult.SUCCESS for result in ran)
    outcome = "wrong" if failed else "split" if not whole else "whole" if ran else "skipped"
    errors = [f"{result.result.name}: {result.error}" for result in failed]
    return {"name": name, "outcome": outcome, "models": len(ran), "left": left, "errors": errors}


def main(path, count=None):
    path.touch()
    results = {result["name"]: result for result in map(json.loads, path.read_text().splitlines())}
    for name, case in itertools.islice(cases().items(), count):
        if name not in results:
            results[name] = run(name, case)
            with path.open("a") as file:
                print(json.dumps(results[name]), file=file)
    for result in results.values():
        if result["outcome"] in ("split", "wrong"):
            print(result["name"], result["outcome"], *result["left"], *result["errors"])
    counts = Counter(result["outcome"] for result in results.values())
    print(dict(counts), "in", sum(result["models"] for result in results.values()), "models")
    return counts["wrong"] > 0 or counts["whole"] < LEAST_WHOLE * (len(results) - counts["skipped"])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *map(int, sys.argv[2:])) if len(sys.argv) in (2, 3) else __doc__)
