"""Runs the node tests that the `onnx` package generates, and compares each outcome with onnx_expected_failures.txt.

    LATITE=target/debug/latite python tests/python/onnx_conformance.py [--update] [PATTERN...] [-- OPTIONS FOR LOWER]

Each test keeps its own tolerance. It has one of these outcomes:

    vulkan    it passes, wholly on Vulkan
    frozen    the same, once a resize's scales, and inputs that latite must know when lowering (axes), are constants
    cpu       it passes, with a CPU segment
    refused   lowering refuses it, and says why
    rounding  it misses its tolerance, by no more than a few roundings of its largest value
    random    it expects the very numbers of NumPy's generator, and has their type and shape
    wrong     anything else, which is never expected
"""

import argparse
import fnmatch
import os
import re
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import expected_failures
import ml_dtypes
import numpy as np
import onnx
import onnx_kit
from harness import Latite, Refused
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx_kit import Case

EXPECTED = Path(__file__).with_name("onnx_expected_failures.txt")
HEADER = (
    "# The ONNX node tests that do not pass wholly on Vulkan, by reason. `onnx_conformance.py --update` writes this."
)
PASSING = ("vulkan", "frozen")
BATCH = 100
ROUNDINGS = 4


@dataclass
class NodeTest:
    name: str
    case: Case
    outcome: str = "vulkan"
    reason: str = ""


def collect(patterns: Sequence[str]) -> list[NodeTest]:
    def named(infos: Sequence[onnx.ValueInfoProto], values: Sequence[object]) -> dict[str, np.ndarray]:
        arrays = [numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value for value in values]
        return {info.name: array for info, array in zip(infos, arrays, strict=True)}

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        generated = collect_testcases(None)
    tests = []
    for test in generated:
        if any(fnmatch.fnmatch(test.name, pattern) for pattern in patterns):
            runs = [named(test.model.graph.input, inputs) for inputs, _ in test.data_sets]
            expected = [named(test.model.graph.output, outputs) for _, outputs in test.data_sets]
            # ONNX's own runner allows bfloat16 two units in the last place.
            coarse = any(getattr(array, "dtype", None) == ml_dtypes.bfloat16 for array in expected[0].values())
            rtol = max(test.rtol, 2**-6) if coarse else test.rtol
            tests.append(NodeTest(test.name, Case(test.model, runs, expected, rtol, test.atol)))
    return tests


def freeze(test: NodeTest, name: str) -> None:
    test.case.model.graph.initializer.append(numpy_helper.from_array(np.asarray(test.case.runs[0].pop(name)), name))
    test.outcome = "frozen"


def classify(test: NodeTest, options: Sequence[str]) -> None:
    """Asks for a report, and freezes each input that latite says it must know, or that would split a resize."""
    if test.case.model.graph.node[0].op_type in ("Resize", "Upsample") and "scales" in test.case.runs[0]:
        freeze(test, "scales")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(test.case.model, path)
        try:
            report = Latite(path.parent).report(path, *options)
        except Refused as refusal:
            message = " ".join(str(refusal).rpartition(f"{path}: ")[2].split())
            needed = re.search("`([^`]*)` must be known when lowering", message)
            if needed and needed[1] in test.case.runs[0] and len(test.case.runs) == 1:
                freeze(test, needed[1])
                return classify(test, options)
            nameless = re.sub("^(node|input|output) `[^`]*`", r"\1", message)
            test.outcome, test.reason = "refused", re.sub("`[^`]*` must be known", "a value must be known", nameless)
            return None
    for outcome, key in [("cpu", "cpu_nodes"), ("refused", "unsupported_nodes")]:
        if report[key]:
            test.outcome, test.reason = outcome, f"{report[key][0]['op']}: {report[key][0]['reason']}"
    return None


def judge(test: NodeTest, actual: Sequence[onnx_kit.Arrays]) -> None:
    if not (problems := test.case.differences(actual)):
        return
    draws = any(node.op_type in ("Bernoulli", "RandomUniformLike") for node in test.case.model.graph.node)
    if draws and all("differs in" in problem for problem in problems):
        test.outcome, test.reason = "random", "latite has its own generator"
        return
    floats = [array for array in test.case.expected[0].values() if array.dtype.kind not in "iub"]
    steps = [float(ml_dtypes.finfo(x.dtype).eps) * float(abs(x[np.isfinite(x)]).max(initial=0)) for x in floats]
    if test.case.atol > 0 and not replace(test.case, atol=ROUNDINGS * min(steps, default=0)).differences(actual):
        test.outcome, test.reason = "rounding", f"within {ROUNDINGS} roundings of the largest value"
    else:
        test.outcome, test.reason = "wrong", problems[0]


def run(tests: Sequence[NodeTest], options: Sequence[str]) -> None:
    """Runs the tests as one program. If that fails, each half runs alone."""
    try:
        for test, actual in zip(tests, onnx_kit.run_together([test.case for test in tests], *options), strict=True):
            judge(test, actual)
    except (Refused, AssertionError) as failure:
        if len(tests) == 1:
            tests[0].outcome, tests[0].reason = "wrong", " ".join(str(failure).split())[:400]
        else:
            run(tests[: len(tests) // 2], options)
            run(tests[len(tests) // 2 :], options)


def evaluate(patterns: Sequence[str] = ("*",), options: Sequence[str] = ()) -> list[NodeTest]:
    tests = collect(patterns)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda test: classify(test, options), tests))
        jobs = []
        for outcomes, flags in [(PASSING, ["--strict"]), (["cpu"], [])]:
            chosen = [test for test in tests if test.outcome in outcomes]
            jobs += [(chosen[at : at + BATCH], [*flags, *options]) for at in range(0, len(chosen), BATCH)]
        list(pool.map(lambda job: run(*job), jobs))
    return tests


def surprises(tests: Sequence[NodeTest]) -> list[str]:
    """Wrong answers, and outcomes that the list does not have. Drivers round differently, so a near miss may pass."""
    listed = expected_failures.read(EXPECTED)
    allowed = {None: PASSING, "rounding": ("rounding", *PASSING), "wrong": ()}
    return [
        f"{test.name}: {test.outcome}, not {listed.get(test.name, 'a pass')}: {test.reason}"
        for test in tests
        if test.outcome not in allowed.get(listed.get(test.name), [listed.get(test.name)])
    ]


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="such as 'test_resize_*'; default: every test")
    parser.add_argument("--update", action="store_true", help=f"write {EXPECTED.name} from this run")
    parsed = parser.parse_args(arguments[:split])
    if parsed.update and parsed.patterns:
        parser.error("--update needs a run of every test")
    tests = evaluate(parsed.patterns or ["*"], arguments[split + 1 :])
    if parsed.update:
        expected_failures.write(EXPECTED, HEADER, [test for test in tests if test.outcome not in (*PASSING, "wrong")])
    found = surprises(tests)
    counts = Counter(test.outcome for test in tests)
    print(
        *found, f"{len(tests)} tests: " + ", ".join(f"{n} {outcome}" for outcome, n in counts.most_common()), sep="\n"
    )
    return 1 if found or not tests else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
