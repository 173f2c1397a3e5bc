"""Prepares jobs side by side, and then times them one at a time on an idle machine.

Each has a process of its own, so that a crash or a hang costs one row.
"""

import contextlib
import fcntl
import multiprocessing
import os
import signal
import statistics
import time
import traceback
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

Figures = dict[str, Any]
Timer = Callable[[], Figures]
TURN_SECONDS = 60


@dataclass(frozen=True)
class Settings:
    latite: str
    baseline: str | None
    llama_cpp: Path | None
    work: Path
    lower_flags: list[str]
    seconds: float
    compile_until: float


@dataclass(frozen=True)
class Case:
    suite: str
    name: str
    settings: Settings

    @property
    def folder(self) -> Path:
        return self.settings.work / self.suite / self.name.replace(":", "-")

    def once(self, name: str, write: Callable[["Case"], object]) -> None:
        """The first job to need some files writes them, and the others wait for it."""
        with (self.folder / f"{name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (done := self.folder / f"{name}.done").exists():
                write(self)
                done.touch()


Runner = Callable[[Case], Timer]


@dataclass(frozen=True)
class Suite:
    cases: list[str]
    runners: dict[str, Runner]
    # Timed after every suite's runners, so that a run that is cut short loses these first.
    extras: dict[str, Runner] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    case: Case
    name: str
    prepare: Runner

    @property
    def log(self) -> Path:
        return self.case.folder / f"{self.name}.log"


def one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]


class _Worker:
    def __init__(self, job: Job) -> None:
        self.job = job
        job.case.folder.mkdir(parents=True, exist_ok=True)
        self.pipe, theirs = multiprocessing.Pipe()
        # A fork, since importing PyTorch and the models takes longer than most jobs.
        self.process = multiprocessing.get_context("fork").Process(target=self.work, args=(theirs,))
        self.process.start()
        theirs.close()

    def work(self, parent: Connection) -> None:
        os.setpgid(0, 0)
        self.pipe.close()
        with self.job.log.open("w") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        try:
            timer = self.job.prepare(self.job.case)
            parent.send({})
            parent.recv()
            parent.send(timer())
        except Exception as error:
            traceback.print_exc()
            parent.send({"error": one_line(error)})
        # Giving a GPU back would disturb the next job's turn, so wait to be stopped.
        parent.poll(None)

    def answer(self, deadline: float) -> Figures:
        try:
            if self.pipe.poll(max(0, deadline - time.monotonic())):
                return dict(self.pipe.recv())
        except (EOFError, ConnectionError):
            return {"error": "crashed: " + " ".join(self.job.log.read_text(errors="replace").split())[-300:]}
        self.stop()
        return {"error": "out of time"}

    def take_turn(self) -> Figures:
        with contextlib.suppress(ConnectionError):
            self.pipe.send(None)
        return self.answer(time.monotonic() + TURN_SECONDS)

    def stop(self) -> None:
        if self.process.is_alive() and self.process.pid is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()


def run(jobs: list[Job], prepare_until: float) -> Generator[tuple[Job, Figures], None, None]:
    workers: list[_Worker] = []
    try:
        workers.extend(map(_Worker, jobs))
        failures = [worker.answer(prepare_until) for worker in workers]
        for worker, failure in zip(workers, failures, strict=True):
            yield worker.job, failure or worker.take_turn()
    finally:
        for worker in workers:
            worker.stop()


def median_of(sample: Callable[[], float], seconds: float) -> float:
    """The median of at least three samples taken over `seconds`, after a warm-up that raises the GPU's clocks."""

    def samples(duration: float, least: int) -> list[float]:
        deadline = time.perf_counter() + duration
        taken: list[float] = []
        while len(taken) < least or time.perf_counter() < deadline:
            taken.append(sample())
        return taken

    samples(seconds / 4, 1)
    return statistics.median(samples(seconds, 3))


def host_ms(step: Callable[[], object], seconds: float) -> float:
    def sample() -> float:
        start = time.perf_counter()
        step()
        return (time.perf_counter() - start) * 1e3

    return median_of(sample, seconds)


def cosine(got: np.ndarray, want: np.ndarray) -> float:
    a, b = got.ravel().astype(np.float64), want.ravel().astype(np.float64)
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))
