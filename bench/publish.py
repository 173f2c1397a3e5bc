"""Writes benchmark results into docs/performance.md, and draws their chart.

Each suite's table replaces what stands between `<!-- bench:SUITE -->` and `<!-- /bench:SUITE -->`.
"""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

import chart
import results
from harness import Figures
from results import Results

DOCS = Path(__file__).resolve().parent.parent / "docs"
LEAST_COSINE = 0.999
# Four-bit weights are compared with the float model, so their own error counts.
LEAST_QUANTIZED_COSINE = 0.8

Runners = dict[str, Figures]
Line = dict[str, str]


def problem(row: Figures) -> str | None:
    """Why a row's times do not count, if they do not."""
    if "error" in row:
        return "does not run"
    least = LEAST_QUANTIZED_COSINE if row["runner"].endswith("q4") else LEAST_COSINE
    return None if row.get("exact", True) and row.get("cosine", 1) >= least else "wrong answer"


def figure(runners: Runners, runner: str, name: str) -> float | None:
    row = runners.get(runner)
    return row[name] if row and not problem(row) else None


def cell(runners: Runners, runner: str, name: str, form: str = ".3f", unit: float = 1) -> str:
    row = runners.get(runner)
    return "not timed" if row is None else problem(row) or format(row[name] / unit, form)


def ratio(numerator: float | None, denominator: float | None, form: str = "{:.2f}x") -> str:
    return form.format(numerator / denominator) if numerator and denominator else ""


def model_times(case: str, runners: Runners) -> list[Line]:
    ours = figure(runners, "latite-f16", "median_ms")
    peers = [time for peer in ("ncnn", "webgpu") if (time := figure(runners, peer, "median_ms"))]
    line = {
        "model": model_title(case),
        "latite": cell(runners, "latite-f16", "median_ms"),
        "ncnn": cell(runners, "ncnn", "median_ms"),
        "ONNX Runtime WebGPU": cell(runners, "webgpu", "median_ms"),
        "CUDA eager": cell(runners, "cuda", "eager_ms"),
        "CUDA graph": cell(runners, "cuda", "median_ms"),
        "speed over the best Vulkan peer": ratio(min(peers, default=None), ours),
        "speed over CUDA graph": ratio(figure(runners, "cuda", "median_ms"), ours),
    }
    return [line]


def model_details(case: str, runners: Runners) -> list[Line]:
    line = {
        "model": model_title(case),
        "GPU ms": cell(runners, "latite-f16", "gpu_ms"),
        "CUDA graph, GPU ms": cell(runners, "cuda", "gpu_ms"),
        "dispatches": cell(runners, "latite-f16", "dispatches", ".0f"),
        "activations, MB": cell(runners, "latite-f16", "activation_bytes", ".1f", 1e6),
        "cosine": cell(runners, "latite-f16", "cosine", ".5f"),
        "f32, host to host ms": cell(runners, "latite-f32", "median_ms"),
    }
    return [line]


def model_title(case: str) -> str:
    name, _, batch = case.partition(":")
    return f"{name}, batch {batch}" if batch else name


def beside_cuda(runners: Runners, name: str, ours: str, theirs: str, form: str) -> Line:
    share = ratio(figure(runners, "latite", name), figure(runners, "cuda", name), "{:.0%}")
    return {ours: cell(runners, "latite", name, form), theirs: cell(runners, "cuda", name, form), "share": share}


def matmul(case: str, runners: Runners) -> list[Line]:
    return [{"case": case} | beside_cuda(runners, "tflops", "latite, TFLOP/s", "cuBLAS, TFLOP/s", ".1f")]


def bitwise(case: str, runners: Runners) -> list[Line]:
    rates = beside_cuda(runners, "gb_per_s", "latite, GB/s", "device copy, GB/s", ",.0f")
    return [{"case": case, "dispatches": cell(runners, "latite", "dispatches", ".0f")} | rates]


def language(case: str, runners: Runners) -> list[Line]:
    lines = []
    for weights in ("f16", "q4"):
        ours, theirs = f"latite-{weights}", f"llama.cpp-{weights}"
        line = {"model": case, "weights": weights}
        for phase in ("prefill", "decode"):
            line[f"latite {phase}"] = cell(runners, ours, phase, ",.0f")
            line[f"llama.cpp {phase}"] = cell(runners, theirs, phase, ",.0f")
            line[f"{phase} ratio"] = ratio(figure(runners, ours, phase), figure(runners, theirs, phase))
        lines.append(line)
    return lines


TABLES: dict[str, list[Callable[[str, Runners], list[Line]]]] = {
    "models": [model_times, model_details],
    "matmul": [matmul],
    "bitwise": [bitwise],
    "llm": [language],
}


def cases_of(rows: Results, suite: str) -> dict[str, Runners]:
    cases: dict[str, Runners] = {}
    for (row_suite, case, runner), row in rows.items():
        if row_suite == suite:
            cases.setdefault(case, {})[runner] = row
    return cases


def markdown(lines: list[Line]) -> str:
    cells = [list(lines[0]), ["---"] + ["---:"] * (len(lines[0]) - 1), *(line.values() for line in lines)]
    return "\n".join("| " + " | ".join(row) + " |" for row in cells)


def provenance(cases: dict[str, Runners]) -> str:
    rows = [row for runners in cases.values() for row in runners.values()]
    devices = sorted({row["device"] for row in rows if "device" in row})
    runs = sorted({row["run"] for row in rows})
    names = {"cuda": "PyTorch", "webgpu": "ONNX Runtime"}
    peers = {(row["runner"].partition("-")[0], row["version"]) for row in rows if "version" in row}
    when = f"in one run, {runs[0]} UTC" if len(runs) == 1 else f"in {len(runs)} runs, {runs[0]} to {runs[-1]} UTC"
    versions = "".join(f" {names.get(peer, peer)} {version}." for peer, version in sorted(peers))
    return f"Measured on {' and '.join(devices)} {when}.{versions}"


def chart_of(cases: dict[str, Runners]) -> str:
    bars = {
        "latite": ("latite-f16", "median_ms"),
        "ncnn Vulkan": ("ncnn", "median_ms"),
        "ONNX Runtime WebGPU": ("webgpu", "median_ms"),
        "PyTorch CUDA eager": ("cuda", "eager_ms"),
        "PyTorch CUDA graph": ("cuda", "median_ms"),
    }
    panels = {
        model_title(case): {label: figure(runners, *source) for label, source in bars.items()}
        for case, runners in cases.items()
    }
    return chart.draw("Milliseconds from host inputs to host outputs, in f16. Shorter is faster.", panels)


def publish(rows: Results, page: Path = DOCS / "performance.md") -> None:
    text = page.read_text() if page.exists() else "# Performance\n"
    for suite, tables in TABLES.items():
        if not (cases := cases_of(rows, suite)):
            continue
        parts = [markdown([line for case in cases.items() for line in table(*case)]) for table in tables]
        start, end = f"<!-- bench:{suite} -->", f"<!-- /bench:{suite} -->"
        section = "\n\n".join([start, *parts, provenance(cases), end])
        found = re.search(f"{start}.*{end}", text, re.DOTALL)
        text = text.replace(found[0], section) if found else f"{text}\n{section}\n"
        if suite == "models":
            page.with_suffix(".svg").write_text(chart_of(cases))
    page.write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="results to merge into bench/results.json first")
    kept = Path(__file__).with_name("results.json")
    merged = results.read(*([kept] if kept.exists() else []), *parser.parse_args().files)
    results.write(merged, kept)
    publish(merged)
