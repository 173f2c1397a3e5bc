"""Runs programs."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native, _tensors
from .errors import InputError

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Declared:
    """A tensor's type, such as `f32`, and its extents. A dynamic extent is an expression, such as `2*s0`."""

    dtype: str
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


def _by_name(tensors: list[tuple[str, str, list[str]]]) -> dict[str, Declared]:
    return {name: Declared(dtype, tuple(int(e) if e.isdigit() else e for e in shape)) for name, dtype, shape in tensors}


class _LazySession:
    """Opens on first use, so that a machine with no Vulkan can still lower and save a program."""

    def __init__(self, file: _native.Program, device: str | None, opened: _native.Session | None = None) -> None:
        self.file, self.device, self.opened = file, device, opened
        self.opening = threading.Lock()

    def get(self, low_priority: bool = False, timeout: float | None = None) -> _native.Session:
        with self.opening:
            if self.opened is None:
                self.opened = self.file.session(self.device, low_priority, timeout)
            return self.opened


class Method:
    """One entry point of a program. Call it with its inputs, in order or by name, to get its outputs by name.

    The outputs are torch tensors if any input is one, and else NumPy arrays.
    """

    def __init__(
        self, session: _LazySession, name: str, inputs: dict[str, Declared], outputs: dict[str, Declared]
    ) -> None:
        self._session = session
        self.name, self.inputs, self.outputs = name, inputs, outputs
        self._in_place: set[str] = set()

    def __call__(self, /, *positional: object, **named: object) -> dict[str, Any]:
        given = dict(zip(self.inputs, positional, strict=False)) | named if positional else named
        if given.keys() != self.inputs.keys() or len(given) != len(positional) + len(named):
            passed = ", ".join([f"{len(positional)} by position"] * bool(positional) + list(named)) or "none"
            raise InputError(f"the inputs are {self._listed(self.inputs)}; the call passed {passed}")
        raw: list[_tensors.Raw | _native.DeviceTensor] = []
        convert = _tensors.to_numpy
        for name, declared in self.inputs.items():
            value = given[name]
            if type(value) is np.ndarray:
                raw.append(_tensors.from_numpy(name, value))
            elif _tensors.is_torch(value):
                raw.append(_tensors.from_torch(name, value))
                convert = _tensors.to_torch
            elif isinstance(value, _tensors.DeviceTensor):
                raw.append(value._native)
            else:
                raw.append(_tensors.from_other(name, value, declared.dtype))
        session = self._session.opened or self._session.get()
        return {
            name: self._kept(name, made, convert) if isinstance(made, _native.DeviceTensor) else convert(made)
            for name, made in zip(self.outputs, session.run(self.name, raw), strict=True)
        }

    def _kept(self, name: str, tensor: _native.DeviceTensor, convert: Callable[[_tensors.Raw], Any]) -> Any:
        return convert(_tensors.in_place(tensor)) if name in self._in_place else _tensors.DeviceTensor(tensor)

    def keep_on_device(self, *outputs: str) -> None:
        """From now on these outputs are each a `DeviceTensor`, to feed to a later call."""
        self._keep(outputs, mapped=False)
        self._in_place.difference_update(outputs)

    def read_in_place(self, *outputs: str) -> None:
        """From now on these outputs lie where the device wrote them. Each holds a Vulkan allocation until dropped."""
        self._keep(outputs, mapped=True)
        self._in_place.update(outputs)

    def _keep(self, outputs: Sequence[str], mapped: bool) -> None:
        if unknown := set(outputs) - self.outputs.keys():
            raise InputError(f"there is no output `{unknown.pop()}`; the outputs are {self._listed(self.outputs)}")
        for name in outputs:
            self._session.get().keep(self.name, list(self.outputs).index(name), mapped)

    @staticmethod
    def _listed(tensors: dict[str, Declared]) -> str:
        return "(" + ", ".join(f"{name}: {declared}" for name, declared in tensors.items()) + ")"

    def __repr__(self) -> str:
        return f"{self.name}{self._listed(self.inputs)} -> {self._listed(self.outputs)}"


class Program:
    """A lowered model and its state, from `lower` or `load`. Calling it calls its first method.

    Calls release the GIL. Calls from several threads take turns; `fork` gives each thread a program of its own.
    """

    def __init__(self, session: _LazySession) -> None:
        self._session = session
        self.methods = {
            name: Method(session, name, _by_name(inputs), _by_name(outputs))
            for name, inputs, outputs in session.file.methods()
        }
        self._first = next(iter(self.methods.values()))
        self.inputs, self.outputs = self._first.inputs, self._first.outputs
        self.keep_on_device, self.read_in_place = self._first.keep_on_device, self._first.read_in_place

    def __call__(self, /, *positional: object, **named: object) -> dict[str, Any]:
        return self._first(*positional, **named)

    @property
    def device(self) -> str:
        """The name of the device that it runs on."""
        return self._session.get().device()

    def buffer(self, shape: Sequence[int], dtype: str) -> NDArray[Any]:
        """An array of zeros, of a type such as `f32`. As an input, it reaches the device with no copy on the host."""
        if min(shape, default=0) < 0:
            raise InputError(f"a buffer cannot have the shape {tuple(shape)}")
        size = math.prod(shape) * _tensors.numpy_dtype(dtype).itemsize
        return _tensors.to_numpy((dtype, shape, np.asarray(self._session.get().host_buffer(size))))

    def save(self, path: Path) -> None:
        """Writes a `.ltp` file, with the initial state."""
        self._session.file.save(path)

    def state(self, name: str) -> NDArray[Any]:
        """A copy of a state, such as a KV cache."""
        return _tensors.to_numpy(self._session.get().state(name))

    def reset(self) -> None:
        """Puts every state back as the model had it."""
        self._session.get().reset()

    def fork(self) -> "Program":
        """Another program on the same weights, with the initial state."""
        return Program(_LazySession(self._session.file, self._session.device, self._session.get().fork()))

    def self_test(self) -> None:
        """Raises `DeviceError` unless the device reproduces the sample that `lower(self_test=True)` stored."""
        self._session.get().self_test()

    def __repr__(self) -> str:
        return f"<latite.Program {'; '.join(map(repr, self.methods.values()))}>"


def unopened(file: _native.Program, device: int | str | None) -> Program:
    return Program(_LazySession(file, None if device is None else str(device)))


def load(
    program: Path | bytes, *, device: int | str | None = None, low_priority: bool = False, timeout: float | None = None
) -> Program:
    """Verifies a `.ltp` file, or its contents, and puts it on a device: a number or part of a name, or the best.

    With `low_priority`, its runs yield to other work on the GPU, as far as the driver allows. A run fails after
    `timeout` seconds in one partition.
    """
    file = _native.Program.from_bytes(program) if isinstance(program, bytes) else _native.Program.open(program)
    loaded = unopened(file, device)
    loaded._session.get(low_priority, timeout)
    return loaded
