"""Writes benchmark results into docs/performance.md, and draws their chart.

Each suite's table replaces what stands between `<!-- bench:SUITE -->` and `<!-- /bench:SUITE -->`.
"""

import argparse
import re
import statistics
from collections.abc import Callable
from pathlib import Path

import chart
import results
from harness import Figures
from results import Results
from shapes import DEPTHS, FEW, PROMPT, step_name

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
    if row["runner"] == "cuda":
        return None  # The yardstick counts even where its sums in f16 drift.
    least = LEAST_QUANTIZED_COSINE if row["runner"].endswith("q4") else LEAST_COSINE
    return None if row.get("exact", True) and row.get("cosine", 1) >= least else "wrong answer"


def figure(runners: Runners, runner: str, name: str) -> float | None:
    row = runners.get(runner)
    return row.get(name) if row and not problem(row) else None


def cell(runners: Runners, runner: str, name: str, form: str = "#.3g", unit: float = 1) -> str:
    row = runners.get(runner)
    return (row and problem(row)) or (
        format(row[name] / unit, form).rstrip(".") if row and name in row else "not timed"
    )


def ratio(numerator: float | None, denominator: float | None, *, form: str = "{:.2f}x") -> str:
    return form.format(numerator / denominator) if numerator and denominator else ""


def gpu_times(case: str, runners: Runners) -> list[Line]:
    line = {
        "case": title(case),
        "latite, GPU ms": cell(runners, "latite", "gpu_ms"),
        "`torch.compile`": cell(runners, "cuda", "compiled_ms"),
        "eager": cell(runners, "cuda", "eager_ms"),
        "speed over CUDA": ratio(figure(runners, "cuda", "gpu_ms"), figure(runners, "latite", "gpu_ms")),
        "no matrix cores": cell(runners, "latite-plain", "gpu_ms"),
        "and f16 arithmetic": cell(runners, "latite-arithmetic", "gpu_ms"),
    }
    return [line]


def details(case: str, runners: Runners) -> list[Line]:
    line = {"case": title(case), "latite, host to host ms": cell(runners, "latite", "median_ms")}
    if ":" in case:
        line["in place"] = cell(runners, "latite-in-place", "median_ms")
    line |= {
        "CUDA": cell(runners, "cuda", "median_ms"),
        "kernels": cell(runners, "latite", "dispatches", ".0f"),
        "activations, MB": cell(runners, "latite", "activation_bytes", ".1f", 1e6),
        "cosine": cell(runners, "latite", "cosine", ".5f"),
        "cosine, f16 arithmetic": cell(runners, "latite-arithmetic", "cosine", ".5f"),
    }
    return [line]


def vulkan_peers(case: str, runners: Runners) -> list[Line]:
    peers = [time for peer in ("ncnn", "webgpu") if (time := figure(runners, peer, "median_ms"))]
    line = {
        "model": case,
        "latite, host to host ms": cell(runners, "latite", "median_ms"),
        "ncnn": cell(runners, "ncnn", "median_ms"),
        "ONNX Runtime WebGPU": cell(runners, "webgpu", "median_ms"),
        "speed over the best": ratio(min(peers, default=None), figure(runners, "latite", "median_ms"), form="{:.0f}x"),
    }
    return [line]


def title(case: str) -> str:
    return case.replace(":", ", batch ")


def beside_cuda(runners: Runners, name: str, ours: str, theirs: str, form: str) -> Line:
    share = ratio(figure(runners, "latite", name), figure(runners, "cuda", name), form="{:.0%}")
    return {ours: cell(runners, "latite", name, form), theirs: cell(runners, "cuda", name, form), "share": share}


def matmul(case: str, runners: Runners) -> list[Line]:
    return [{"case": case} | beside_cuda(runners, "tflops", "latite, TFLOP/s", "cuBLAS, TFLOP/s", ".1f")]


def bitwise(case: str, runners: Runners) -> list[Line]:
    rates = beside_cuda(runners, "gb_per_s", "latite, GB/s", "device copy, GB/s", ",.0f")
    return [{"case": case, "kernels": cell(runners, "latite", "dispatches", ".0f")} | rates]


# latite's runner and llama.cpp's.
WEIGHTS = {
    "f16": ("latite-f16", "llama.cpp-f16"),
    "q4": ("latite-q4", "llama.cpp-q4"),
    "q4 in every layer": ("latite-all-q4", "llama.cpp-q4"),
}


def token_rate(runners: Runners, runner: str, tokens: int, depth: int) -> str:
    time = figure(runners, runner, step := step_name(tokens, depth))
    return f"{1e3 * tokens / time:,.0f}" if time else cell(runners, runner, step)


def token_rates(case: str, runners: Runners) -> list[Line]:
    lines = []
    for weights, (ours, theirs) in WEIGHTS.items():
        for depth in DEPTHS:
            line = {"model": case, "weights": weights, "cached tokens": f"{depth:,}"}
            for phase, tokens in (("decode", 1), ("prefill", PROMPT)):
                line[f"latite {phase}"] = token_rate(runners, ours, tokens, depth)
                line[f"llama.cpp {phase}"] = token_rate(runners, theirs, tokens, depth)
                line[f"{phase} ratio"] = ratio(
                    *(figure(runners, it, step_name(tokens, depth)) for it in (theirs, ours))
                )
            lines.append(line)
    return lines


def short_steps(case: str, runners: Runners) -> list[Line]:
    def cost(runner: str) -> str:
        return ratio(*(figure(runners, runner, step_name(tokens, DEPTHS[0])) for tokens in (FEW, 1)))

    return [
        {
            "model": case,
            "weights": weights,
            f"latite, time of {FEW} tokens over 1": cost(ours),
            "llama.cpp": cost(theirs),
            "latite's cosine": cell(runners, ours, "cosine", ".5f"),
        }
        for weights, (ours, theirs) in WEIGHTS.items()
    ]


TABLES: dict[str, list[Callable[[str, Runners], list[Line]]]] = {
    "models": [gpu_times, details],
    "batch": [gpu_times, details],
    "ops": [gpu_times, details],
    "llm": [token_rates, short_steps],
    "matmul": [matmul],
    "bitwise": [bitwise],
    "peers": [vulkan_peers],
}


def cases_of(rows: Results, suite: str) -> dict[str, Runners]:
    cases: dict[str, Runners] = {}
    for (row_suite, case, runner), row in rows.items():
        if row_suite == suite:
            cases.setdefault(case, {})[runner] = row
    return cases


def markdown(lines: list[Line]) -> str:
    columns = [name for name in lines[0] if any(line[name] not in ("", "not timed") for line in lines)]
    cells = [columns, ["---"] + ["---:"] * (len(columns) - 1), *([line[name] for name in columns] for line in lines)]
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


def speeds(cases: dict[str, Runners]) -> list[str]:
    """A sentence on latite's speed over CUDA, if there are several cases."""
    pairs = [[figure(runners, runner, "gpu_ms") for runner in ("latite", "cuda")] for runners in cases.values()]
    ratios = [theirs / ours for ours, theirs in pairs if ours and theirs]
    if len(ratios) < 2:
        return []
    median, mean = statistics.median(ratios), statistics.geometric_mean(ratios)
    return [
        f"Speed over CUDA in {len(ratios)} of {len(cases)} cases: median {median:.2f}, geometric mean {mean:.2f}, "
        f"least {min(ratios):.2f}."
    ]


def tables_of(suite: str, cases: dict[str, Runners]) -> list[str]:
    return [markdown([line for case in cases.items() for line in table(*case)]) for table in TABLES[suite]]


def against_baseline(case: str, runners: Runners) -> Line:
    line = {"GPU time over the baseline's": title(case)}
    for column, way in (
        ("f16", ""),
        ("no matrix cores", "-plain"),
        ("and f16 arithmetic", "-arithmetic"),
        ("4 bits", "-q4"),
    ):
        line[column] = ratio(*(figure(runners, build + way, "gpu_ms") for build in ("latite", "baseline")))
    return line


def overview(rows: Results) -> str:
    """Each suite's first table, and the comparison with a baseline, which is not published."""
    parts, compared = [], []
    for suite in TABLES:
        if cases := cases_of(rows, suite):
            parts += [tables_of(suite, cases)[0], *speeds(cases)]
            timed = {case: runners for case, runners in cases.items() if {"baseline", "baseline-q4"} & set(runners)}
            compared += [against_baseline(case, runners) for case, runners in timed.items()]
    return "\n\n".join([*parts, *([markdown(compared)] if compared else [])])


def chart_of(cases: dict[str, Runners]) -> str:
    bars = {
        "latite": ("latite", "gpu_ms"),
        "torch.compile, CUDA graph": ("cuda", "compiled_ms"),
        "eager, CUDA graph": ("cuda", "eager_ms"),
    }
    panels = {case: {label: figure(runners, *bar) for label, bar in bars.items()} for case, runners in cases.items()}
    return chart.draw("Milliseconds on the GPU, in f16. Shorter is faster.", panels)


def publish(rows: Results, page: Path = DOCS / "performance.md") -> None:
    text = page.read_text()
    for suite in TABLES:
        if not (cases := cases_of(rows, suite)):
            continue
        start, end = f"<!-- bench:{suite} -->", f"<!-- /bench:{suite} -->"
        if not (found := re.search(f"{start}.*{end}", text, re.DOTALL)):
            raise SystemExit(f"{page} lacks {start} and {end}")
        text = text.replace(
            found[0], "\n\n".join([start, *tables_of(suite, cases), *speeds(cases), provenance(cases), end])
        )
        if suite == "models":
            page.with_suffix(".svg").write_text(chart_of(cases))
    page.write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="results to merge into bench/results.json first")
    kept, new = Path(__file__).with_name("results.json"), results.read(*parser.parse_args().files)
    print(overview(new))
    merged = results.read(kept) | {key: row for key, row in new.items() if not row["runner"].startswith("baseline")}
    results.write(merged, kept)
    publish(merged)
