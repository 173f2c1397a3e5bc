"""Keeps the programs that `torch.compile` and `latite chat` lowered, from one process to the next."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from . import _native
from ._program import Program, unopened
from .errors import ProgramError

MAX_BYTES = 4 << 30


def home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "latite")


def _folder() -> Path | None:
    chosen = os.environ.get("LATITE_PROGRAM_CACHE") or home() / "programs"
    return None if chosen == "off" else Path(chosen)


def _trim(folder: Path) -> None:
    """Removes the programs that have gone unused longest, until the rest fit."""
    total = 0
    for path in sorted(folder.glob("*.ltp"), key=lambda path: -path.stat().st_mtime):
        total += path.stat().st_size
        if total > MAX_BYTES:
            path.unlink()


def path_of(key: Iterable[str | np.ndarray]) -> Path | None:
    """Where this build of latite keeps the program that `key` stands for, unless the cache is off."""
    folder = _folder()
    if folder is None:
        return None
    build = os.stat(_native.__file__)
    digest = hashlib.sha256(f"{_native.VERSION} {build.st_size} {build.st_mtime_ns}".encode())
    for part in key:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part.data).digest())
    return folder / f"{digest.hexdigest()}.ltp"


def cached(key: Iterable[str | np.ndarray], device: int | str | None, make: Callable[[], Program]) -> Program:
    """The program kept under `key`, or else a new one. A cache that is damaged or cannot be written costs only time."""
    path = path_of(key)
    if path is None:
        return make()
    with contextlib.suppress(ProgramError, OSError):
        program = unopened(_native.Program.open(path), device)
        path.touch()
        return program
    program = make()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        program.save(path)
        _trim(path.parent)
    return program
