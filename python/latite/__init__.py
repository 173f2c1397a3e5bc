"""Lowers PyTorch and ONNX models to one Vulkan partition, and runs them."""

from . import ort
from ._chat import Chat
from ._export import export
from ._lower import Options, lower, report
from ._native import VERSION as __version__
from ._native import devices
from ._program import Declared, Method, Program, load
from ._report import Report
from ._tensors import DeviceTensor
from .errors import (
    ContextFullError,
    DeviceError,
    InputError,
    LatiteError,
    ModelError,
    OptionError,
    ProgramError,
    RunError,
    UnsupportedError,
)

__all__ = [
    "Chat",
    "ContextFullError",
    "Declared",
    "DeviceError",
    "DeviceTensor",
    "InputError",
    "LatiteError",
    "Method",
    "ModelError",
    "OptionError",
    "Options",
    "Program",
    "ProgramError",
    "Report",
    "RunError",
    "UnsupportedError",
    "__version__",
    "devices",
    "export",
    "load",
    "lower",
    "ort",
    "report",
]
