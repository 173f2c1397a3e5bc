"""latite as an execution provider of ONNX Runtime 1.24 or newer."""

from collections.abc import Mapping
from typing import Any

from . import _native

PROVIDER = "LatiteExecutionProvider"


def library_path() -> str:
    """The library to give to `onnxruntime.register_execution_provider_library`."""
    return _native.__file__


def add_to(session_options: Any, provider_options: Mapping[str, str] | None = None) -> None:
    """Makes latite a provider of the sessions that use `session_options`, registering its library the first time."""
    import onnxruntime

    def devices() -> list[Any]:
        return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]

    if not devices():
        onnxruntime.register_execution_provider_library("latite", library_path())
    session_options.add_provider_for_devices(devices()[:1], dict(provider_options or {}))
