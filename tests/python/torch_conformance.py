"""Runs a seeded sample of PyTorch's own operator tests, and compares each outcome with torch_expected_failures.txt.

    LATITE=target/debug/latite python tests/python/torch_conformance.py [--update] [PATTERN...]

A test is one op in one type, such as `kron:bool`: up to ten of its OpInfo's samples, in one graph. Its outcomes are
those of onnx_conformance.py, and `skipped` where PyTorch cannot export it.
"""

import argparse
import fnmatch
import random
import re
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import expected_failures
import torch
from harness import Latite, Refused, dense, difference
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

EXPECTED = Path(__file__).with_name("torch_expected_failures.txt")
HEADER = "# The sampled OpInfo tests that do not pass wholly on Vulkan. `torch_conformance.py --update` writes this."
SAMPLED, SAMPLES_EACH = 48, 10
# Relative to an element, and to the largest finite one of its tensor.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2, torch.int64: 1e-4, torch.bool: 1e-4}
# The values of these are random, or whatever was in memory.
UNDEFINED = "empty|rand|dropout|normal$|uniform|bernoulli|multinomial|cauchy|exponential|geometric|rrelu|fractional"
UNDEFINED += "|resize|lowrank|jiterator|sparse"


@dataclass
class OpTest:
    name: str
    op: Any
    dtype: torch.dtype
    outcome: str = "vulkan"
    reason: str = ""


def collect(patterns: Sequence[str]) -> list[OpTest]:
    """With no pattern, the seeded sample."""
    from torch.testing._internal.common_methods_invocations import op_db

    tests = [
        OpTest(f"{op.full_name}:{str(dtype).removeprefix('torch.')}", op, dtype)
        for op in op_db
        for dtype in TOLERANCES
        if dtype in op.supported_dtypes("cpu") and not re.search(UNDEFINED, op.name)
    ]
    if not patterns:
        return random.Random(0).sample(tests, SAMPLED)
    return [test for test in tests if any(fnmatch.fnmatchcase(test.name, pattern) for pattern in patterns)]


def as_model(test: OpTest) -> tuple[Any, dict[str, torch.Tensor]]:
    """A function that calls the op on each sample, and every tensor of those as its inputs."""
    samples = list(test.op.sample_inputs("cpu", test.dtype))
    samples = random.Random(0).sample(samples, min(SAMPLES_EACH, len(samples)))
    leaves, tree = tree_flatten([(sample.input, sample.args, sample.kwargs) for sample in samples])
    places = [place for place, leaf in enumerate(leaves) if torch.is_tensor(leaf)]

    def model(*tensors: torch.Tensor) -> list[torch.Tensor]:
        given = dict(zip(places, tensors, strict=True))
        calls = tree_unflatten([given.get(place, leaf) for place, leaf in enumerate(leaves)], tree)
        results = tree_leaves([test.op(first, *rest, **named) for first, rest, named in calls])
        return [result for result in results if torch.is_tensor(result)]

    return model, {f"x{place}": leaves[place].clone(memory_format=torch.contiguous_format) for place in places}


def judge(test: OpTest, cli: Latite) -> tuple[str, str]:
    try:
        model, inputs = as_model(test)
        expected = model(*(x.clone() for x in inputs.values()))
        exported = cli.export(model, inputs)
    except Exception as error:
        return "skipped", f"PyTorch raises {type(error).__name__}"
    try:
        report = cli.report(exported)
    except Refused as refusal:
        return "refused", re.sub(r"^.*?node `[^`]*` | at \S+:\d+", "", " ".join(str(refusal).split()))
    if report["unsupported_nodes"]:
        return "refused", report["unsupported_nodes"][0]["reason"]
    [outputs] = cli.run(cli.lower(exported, strict=False), inputs)
    for name, want in dense({f"output{number}": x for number, x in enumerate(expected)}).items():
        largest = max(want.double().nan_to_num(0, 0, 0).abs().flatten().tolist(), default=0)
        if fault := difference(outputs[name], want, TOLERANCES[test.dtype], TOLERANCES[test.dtype] * largest):
            return "wrong", f"{name} {fault}"
    return ("cpu", report["cpu_nodes"][0]["reason"]) if report["cpu_nodes"] else ("vulkan", "")


def evaluate(patterns: Sequence[str] = ()) -> list[OpTest]:
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder, torch.no_grad():
        tests = collect(patterns)
        for test in tests:
            test.outcome, test.reason = judge(test, Latite(Path(folder)))
    return tests


def surprises(tests: Sequence[OpTest]) -> list[str]:
    listed = expected_failures.read(EXPECTED)
    return [
        f"{test.name}: {test.outcome}, not {listed.get(test.name, 'a pass')}: {test.reason}"
        for test in tests
        if test.outcome != listed.get(test.name, "vulkan")
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="such as 'linalg.*' or '*'; default: the sample")
    parser.add_argument("--update", action="store_true", help=f"write {EXPECTED.name} from this run")
    parsed = parser.parse_args()
    if parsed.update and parsed.patterns:
        parser.error("--update lists the sample alone")
    tests = evaluate(parsed.patterns)
    if parsed.update:
        expected_failures.write(EXPECTED, HEADER, [test for test in tests if test.outcome not in ("vulkan", "wrong")])
    found = surprises(tests)
    print(*found, dict(Counter(test.outcome for test in tests)), sep="\n")
    return 1 if found or not tests else 0


if __name__ == "__main__":
    sys.exit(main())
