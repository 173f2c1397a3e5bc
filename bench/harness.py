"""Runs jobs in processes of their own, so that a crash or a hang costs one row.

A job prepares beside the others, calls `wait_for_turn`, and from then on has the machine to itself.
"""

import multiprocessing
import os
import signal
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

Figures = dict[str, Any]
READY = "ready"


@dataclass(frozen=True)
class Settings:
    latite: str
    work: Path
    lower_flags: list[str]
    tune: bool
    profile: bool
    seconds: float
    timeout: float
    small: bool
    llama_cpp: Path | None


@dataclass(frozen=True)
class Case:
    suite: str
    name: str
    settings: Settings

    @property
    def folder(self) -> Path:
        return self.settings.work / self.suite / self.name.replace(":", "-")


@dataclass(frozen=True)
class Export:
    """Writes the files that runners read. It is skipped if an earlier run finished it."""

    name: str
    write: Callable[[Case], None]

    def __call__(self, case: Case) -> Figures:
        done = case.folder / f"{self.name}.done"
        if not done.exists():
            self.write(case)
            done.touch()
        return {}


@dataclass(frozen=True)
class Runner:
    measure: Callable[[Case], Figures]
    needs: tuple[Export, ...]


@dataclass(frozen=True)
class Suite:
    cases: list[str]
    runners: dict[str, Runner]


@dataclass(frozen=True)
class Job:
    case: Case
    name: str
    function: Callable[[Case], Figures]

    @property
    def log(self) -> Path:
        return self.case.folder / f"{self.name}.log"


_parent: Connection | None = None


def wait_for_turn() -> None:
    if _parent is not None:
        _parent.send(READY)
        _parent.recv()


def _work(job: Job, parent: Connection) -> None:
    global _parent
    _parent = parent
    os.setpgid(0, 0)
    with job.log.open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    try:
        figures = job.function(job.case)
    except Exception as error:  # noqa: BLE001 - whatever a peer raises is its row's result.
        traceback.print_exc()
        figures = {"error": " ".join(f"{type(error).__name__}: {error}".split())[:600]}
    sys.stdout.flush()
    sys.stderr.flush()
    parent.send(figures)
    os._exit(0)  # Some peers crash or hang while they shut down.


class _Worker:
    def __init__(self, job: Job) -> None:
        self.job = job
        job.case.folder.mkdir(parents=True, exist_ok=True)
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(job, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self.figures: Figures | None = None

    def wait(self) -> None:
        """Returns when the job is ready for its turn, or over."""
        timeout = self.job.case.settings.timeout
        try:
            message = self.pipe.recv() if self.pipe.poll(timeout) else {"error": f"took over {timeout:g} s"}
        except (EOFError, ConnectionError):
            message = {"error": "crashed: " + " ".join(self.job.log.read_text(errors="replace").split())[-300:]}
        if message != READY:
            self.figures = message
            self.stop()

    def stop(self) -> None:
        if self.process.is_alive() and self.process.pid is not None:
            try:
                os.killpg(self.process.pid, signal.SIGKILL)
            except ProcessLookupError:
                self.process.kill()
        self.process.join()

    def finish(self) -> Figures:
        while self.figures is None:
            if self.process.is_alive():
                self.pipe.send(None)
            self.wait()
        return self.figures


def run(jobs: list[Job], at_once: int) -> Iterator[tuple[Job, Figures]]:
    """Lets every job prepare, `at_once` at a time, and then gives each its turn."""
    workers: list[_Worker] = []

    def prepare(job: Job) -> _Worker:
        worker = _Worker(job)
        workers.append(worker)
        worker.wait()
        return worker

    pool = ThreadPoolExecutor(at_once)
    try:
        for worker in list(pool.map(prepare, jobs)):
            yield worker.job, worker.finish()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()


def median_of(sample: Callable[[], float], seconds: float) -> float:
    """The median of at least five samples taken over `seconds`, after a warm-up that raises the GPU's clocks."""

    def samples(duration: float, least: int) -> list[float]:
        deadline = time.perf_counter() + duration
        taken: list[float] = []
        while len(taken) < least or time.perf_counter() < deadline:
            taken.append(sample())
        return taken

    samples(seconds / 4, 2)
    return statistics.median(samples(seconds, 5))


def host_ms(step: Callable[[], object], seconds: float) -> float:
    def sample() -> float:
        start = time.perf_counter()
        step()
        return (time.perf_counter() - start) * 1e3

    return median_of(sample, seconds)


def cosine(got: np.ndarray, want: np.ndarray) -> float:
    a, b = got.ravel().astype(np.float64), want.ravel().astype(np.float64)
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))
