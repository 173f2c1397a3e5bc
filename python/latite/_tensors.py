"""Turns NumPy arrays and torch tensors into bytes with a type and a shape, and back."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import InputError

Raw = tuple[str, Sequence[int], NDArray[np.uint8]]

_CODES = {"bool": "?", "f16": "<f2", "f32": "<f4", "f64": "<f8"}
_CODES |= {f"{kind}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)}
_DTYPES = {name: np.dtype(code) for name, code in _CODES.items()}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_BYTE = _DTYPES["u8"]


def is_torch(value: object) -> bool:
    # PyTorch is optional, and whoever holds a tensor has imported it.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def from_torch(name: str, tensor: Any) -> Raw:
    torch = sys.modules["torch"]
    if tensor.dtype is torch.bfloat16:
        return ("bf16", *from_torch(name, tensor.detach().view(torch.int16))[1:])
    try:
        array = tensor.numpy(force=True)
    except (TypeError, NotImplementedError, RuntimeError) as error:
        raise InputError(f"input `{name}` is no dense tensor of a type that latite has: {error}") from None
    return from_numpy(name, array)


def from_numpy(name: str, array: NDArray[Any]) -> Raw:
    dtype = _NAMES.get(array.dtype)
    if dtype is None:
        if array.dtype.byteorder == ">":
            return from_numpy(name, array.astype(array.dtype.newbyteorder("<")))
        if array.dtype.name != "bfloat16":
            raise InputError(f"input `{name}` is {array.dtype}, a type that latite does not have")
        dtype = "bf16"
    return dtype, array.shape, array.ravel().view(_BYTE)


def from_other(name: str, value: object, declared: str) -> Raw:
    """Numbers and lists have no type of their own, so they take the declared one if it is of their kind."""
    try:
        array = np.asarray(value)
        if isinstance(value, int | float | list | tuple):
            dtype = numpy_dtype(declared)
            if not array.size or array.dtype.kind in {"b": "b", "i": "bi", "u": "biu"}.get(dtype.kind, "biuf"):
                array = np.asarray(value, dtype)
    except (ValueError, OverflowError) as error:
        raise InputError(f"input `{name}` is no tensor of {declared}: {error}") from None
    return from_numpy(name, array)


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name in _DTYPES:
        return _DTYPES[name]
    if name != "bf16":
        raise InputError(f"no type is named `{name}`; the types are {', '.join(_DTYPES)} and bf16")
    try:
        import ml_dtypes
    except ImportError:
        raise InputError("NumPy has no bf16: install ml_dtypes, or pass torch tensors") from None
    return np.dtype(ml_dtypes.bfloat16)


def to_numpy(raw: Raw) -> NDArray[Any]:
    dtype, shape, data = raw
    return np.ndarray(shape, numpy_dtype(dtype), data)


def to_torch(raw: Raw) -> Any:
    torch = sys.modules["torch"]
    if raw[0] == "bf16":
        return to_torch(("i16", *raw[1:])).view(torch.bfloat16)
    return torch.from_numpy(to_numpy(raw))


def in_place(tensor: _native.DeviceTensor) -> Raw:
    """A constant, an input passed through and a result from the CPU have no mapped memory, and are copied."""
    mapping = tensor.mapping()
    return tensor.copy() if mapping is None else (tensor.dtype, tensor.shape, np.asarray(mapping))


class DeviceTensor:
    """An output that stayed on the device. It never changes. Any program that was loaded alike takes it as an input."""

    def __init__(self, native: _native.DeviceTensor) -> None:
        self._native = native
        self.dtype, self.shape = native.dtype, tuple(native.shape)

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        return to_numpy(self._native.copy())

    def __repr__(self) -> str:
        return f"<latite.DeviceTensor {self.dtype}{list(self.shape)}>"
