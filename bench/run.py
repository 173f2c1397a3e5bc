"""Times latite and its peers on the same models and inputs, and checks every output."""

import os

# Without this, an import may start CUDA, which the jobs' forks could then not use.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
# The jobs fill the cores already.
os.environ["OMP_NUM_THREADS"] = os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

import argparse
import contextlib
import gc
import shlex
import shutil
import signal
import tempfile
import time
from pathlib import Path

import graphs
import harness
import language
import peaks
import publish
import results
import torch
import vulkan_peers
from harness import Case, Figures, Job, Settings

USUAL = {"llm": language.SUITE, "models": graphs.MODELS, "batch": graphs.BATCH, "ops": graphs.OPS}
SUITES = USUAL | {"matmul": peaks.MATMUL, "bitwise": peaks.BITWISE, "peers": vulkan_peers.SUITE}


def executable(name: str) -> str:
    if not (found := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"{name} is no executable")
    return os.path.abspath(found)


def parse_arguments() -> argparse.Namespace:
    listing = [
        f"{name}\n  cases: {' '.join(suite.cases)}\n  runners: {' '.join(suite.runners | suite.extras)}"
        for name, suite in SUITES.items()
    ]
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, epilog="\n".join(listing), formatter_class=layout)
    add = parser.add_argument
    add("selection", nargs="*", default=list(USUAL), metavar="SUITE[=CASE,...]", help=f"default: {' '.join(USUAL)}")
    add("--out", type=Path, required=True, help="the JSON file that rows are added to as they come")
    add("--runners", type=lambda names: names.split(","), help="only these, such as latite,cuda")
    add("--latite", type=executable, default="target/release/latite", help="the command to time: a release build")
    add("--baseline", type=executable, help="another latite command, to compare GPU times with")
    add("--llama-cpp", type=Path, help="the folder that holds bin/llama-bench; default: look on PATH")
    add("--lower-flags", default="", help="more options for `latite lower`, as in --lower-flags='--no-fuse'")
    add("--seconds", type=float, default=0.15, help="how long to time each figure")
    add("--compile", type=float, default=600, help="seconds from the start after which torch.compile is given up")
    add("--prepare", type=float, default=900, help="seconds from the start after which an unready job is given up")
    arguments = parser.parse_args()
    for selected in arguments.selection:
        if selected.partition("=")[0] not in SUITES:
            parser.error(f"{selected} is no suite; choose from {', '.join(SUITES)}")
    return arguments


def plan(arguments: argparse.Namespace, settings: Settings) -> list[Job]:
    jobs, extras = [], []
    for selected in arguments.selection:
        name, _, cases = selected.partition("=")
        suite = SUITES[name]
        for case in (Case(name, case, settings) for case in (cases.split(",") if cases else suite.cases)):
            jobs += [Job(case, *runner) for runner in suite.runners.items()]
            extras += [Job(case, *runner) for runner in suite.extras.items()]
    jobs += sorted(extras, key=lambda job: job.name.startswith("baseline"))
    jobs = [job for job in jobs if settings.baseline or not job.name.startswith("baseline")]
    return [job for job in jobs if not arguments.runners or job.name in arguments.runners]


def summary(figures: Figures) -> str:
    hidden = ("device", "version", "flags", "load_ms", "activation_bytes", "device_bytes")
    shown = {name: f"{value:.5g}" if isinstance(value, float) else value for name, value in figures.items()}
    return " ".join(f"{name}={value}" for name, value in shown.items() if name not in hidden)


def main() -> int:
    arguments = parse_arguments()
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    rows = results.read(arguments.out) if arguments.out.exists() else {}
    run, started, failed = time.strftime("%Y-%m-%d %H:%M", time.gmtime()), time.monotonic(), False
    torch.set_grad_enabled(False)
    # So that the forks go on sharing this process's memory.
    gc.freeze()
    # So that the jobs' processes are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="latite-bench", ignore_cleanup_errors=True) as work:
        settings = Settings(
            latite=arguments.latite,
            baseline=arguments.baseline,
            llama_cpp=arguments.llama_cpp and arguments.llama_cpp.resolve(),
            work=Path(work),
            lower_flags=shlex.split(arguments.lower_flags),
            seconds=arguments.seconds,
            compile_until=started + arguments.compile,
        )
        with contextlib.closing(harness.run(plan(arguments, settings), started + arguments.prepare)) as turns:
            for job, figures in turns:
                print(f"{time.monotonic() - started:3.0f} s {job.case.name} {job.name}: {summary(figures)}", flush=True)
                row = {"suite": job.case.suite, "case": job.case.name, "runner": job.name, "run": run} | figures
                rows[results.key(row)] = row
                results.write(rows, arguments.out)
                failed |= job.name.startswith("latite") and publish.problem(row) is not None
    print(publish.overview(rows))
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
