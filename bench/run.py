"""Times latite and its peers on the same models and inputs, and checks every output."""

import argparse
import os
import shlex
import shutil
import signal
import tempfile
import time
from pathlib import Path

import harness
import language
import publish
import results
import single_kernels
import whole_models
from harness import Case, Figures, Job, Settings

SUITES = {
    "models": whole_models.SUITE,
    "matmul": single_kernels.MATMUL,
    "bitwise": single_kernels.BITWISE,
    "llm": language.SUITE,
}


def parse_arguments() -> argparse.Namespace:
    listing = [f"{name}\n  cases: {' '.join(s.cases)}\n  runners: {' '.join(s.runners)}" for name, s in SUITES.items()]
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, epilog="\n".join(listing), formatter_class=layout)
    add = parser.add_argument
    add("selection", nargs="*", default=list(SUITES), metavar="SUITE[=CASE,...]", help="default: everything")
    add("--runners", default="", help="only runners whose names start with one of these, such as latite,cuda")
    add("--latite", default="target/release/latite", help="the command to time")
    add("--llama-cpp", type=Path, help="the folder that holds bin/llama-bench; default: look on PATH")
    add("--out", type=Path, default=Path(__file__).parent, help="where results.json is kept and added to")
    add("--work", type=Path, default=Path(tempfile.gettempdir(), "latite-bench"), help="exports, programs and logs")
    add("--lower-flags", default="", help="more options for `latite lower`, as in --lower-flags='--no-fuse'")
    add("--tune", action="store_true", help="run `latite tune` on each program before timing it")
    add("--profile", action="store_true", help="append each program's profile to profiles.txt")
    add("--publish", action="store_true", help="put the tables and the chart in docs/performance.md")
    add("--seconds", type=float, default=1.0, help="how long to time each row")
    add("--timeout", type=float, default=150.0, help="seconds that a job may take to prepare, and again to measure")
    add("--jobs", type=int, default=os.cpu_count() or 1, help="how many jobs prepare at once")
    add("--small", action="store_true", help="tiny matmul and bitwise operands, to try the benchmark out")
    arguments = parser.parse_args()
    for selected in arguments.selection:
        if selected.partition("=")[0] not in SUITES:
            parser.error(f"{selected} is no suite; choose from {', '.join(SUITES)}")
    return arguments


def plan(arguments: argparse.Namespace) -> tuple[list[Job], list[Job]]:
    """The exports, and the measurements that read them."""
    settings = Settings(
        latite=os.path.abspath(shutil.which(arguments.latite) or arguments.latite),
        work=arguments.work.resolve() / ("small" if arguments.small else "full"),
        lower_flags=shlex.split(arguments.lower_flags),
        tune=arguments.tune,
        profile=arguments.profile,
        seconds=arguments.seconds,
        timeout=arguments.timeout,
        small=arguments.small,
        llama_cpp=arguments.llama_cpp and arguments.llama_cpp.resolve(),
    )
    exports, measurements = [], []
    for selected in arguments.selection:
        name, _, cases = selected.partition("=")
        wanted = tuple(arguments.runners.split(","))
        runners = {key: runner for key, runner in SUITES[name].runners.items() if key.startswith(wanted)}
        needed = dict.fromkeys(export for runner in runners.values() for export in runner.needs)
        for case in (Case(name, case, settings) for case in (cases.split(",") if cases else SUITES[name].cases)):
            exports += [Job(case, export.name, export) for export in needed]
            measurements += [Job(case, key, runner.measure) for key, runner in runners.items()]
    return exports, measurements


def show(job: Job, figures: Figures) -> None:
    hidden = ("device", "version", "flags")
    shown = {name: f"{value:.6g}" if isinstance(value, float) else value for name, value in figures.items()}
    text = " ".join(f"{name}={value}" for name, value in shown.items() if name not in hidden)
    print(f"{job.case.name:21} {job.name:13} {text}", flush=True)


def main() -> int:
    arguments = parse_arguments()
    exports, measurements = plan(arguments)
    os.environ.setdefault("OMP_NUM_THREADS", "4")
    # So that the jobs' processes are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = time.monotonic()
    for job, figures in harness.run(exports, arguments.jobs):
        if figures:
            show(job, figures)
    print(f"exported in {time.monotonic() - started:.0f} s", flush=True)

    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "results.json"
    rows = results.read(path) if path.exists() else {}
    run = time.strftime("%Y-%m-%d %H:%M", time.gmtime())
    failed = False
    for job, figures in harness.run(measurements, arguments.jobs):
        if profile := figures.pop("profile", None):
            with (arguments.out / "profiles.txt").open("a") as profiles:
                profiles.write(f"== {job.case.name} {job.name} {figures['flags']}\n{profile}\n")
        show(job, figures)
        row = {"suite": job.case.suite, "case": job.case.name, "runner": job.name, "run": run} | figures
        rows[results.key(row)] = row
        results.write(rows, path)
        failed |= job.name.startswith("latite") and publish.problem(row) is not None
    print(f"done in {time.monotonic() - started:.0f} s")
    if arguments.publish:
        publish.publish(rows)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
