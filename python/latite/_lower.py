"""Lowers models, and reports on them."""

import copy
import io
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from . import _native
from ._program import Path, Program, unopened
from ._report import Report
from ._tensors import is_torch
from .errors import ModelError, OptionError

Sample = Path | Mapping[str, Any]
"""A file of inputs, or arrays and tensors by name."""


class Options(TypedDict, total=False):
    """The options of `latite lower`."""

    max_partitions: int | None
    target: Path | None
    precision: Literal["f32", "f16", "f16-arithmetic"]
    keep_f32: str | Sequence[str]
    calibrate: Sample | Sequence[Sample]
    storage: Literal["auto", "buffer", "texture3d"]
    dims: Mapping[str, int | tuple[int, int]]
    keep_on_cpu: str | Sequence[str]
    keep_islands_on_cpu: bool
    quantize: Literal["q4", "dq8-q4", "q5", "q6", "q8"] | None
    quantize_layers: Mapping[str, Literal["q4", "dq8-q4", "q5", "q6", "q8"]]
    group_size: int
    fuse: bool
    tunable: bool


def flags_of(options: Mapping[str, Any]) -> list[str]:
    """The options in the command's spelling, so that one parser checks both."""
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if name not in Options.__annotations__:
            raise OptionError(f"there is no option `{name}`; the options are {', '.join(Options.__annotations__)}")
        if value is None:
            continue
        if name == "dims":
            bounds = {dim: size if isinstance(size, tuple | list) else [size] for dim, size in value.items()}
            flags += [f"--dim={dim}={'..'.join(map(str, sizes))}" for dim, sizes in bounds.items()]
        elif name == "quantize_layers":
            flags += [f"--quantize-layer={pattern}={scheme}" for pattern, scheme in value.items()]
        elif name == "fuse":
            flags += [] if value else ["--no-fuse"]
        elif isinstance(value, bool):
            flags += [flag] if value else []
        else:
            values = value if isinstance(value, list | tuple | set) else [value]
            flags += [f"{flag}={one}" for one in values]
    return flags


@contextmanager
def flags_with_samples(options: Mapping[str, Any]) -> Iterator[list[str]]:
    """As `flags_of`. The samples that are in memory are files for as long as the context lasts."""
    given = options.get("calibrate") or []
    samples = list(given) if isinstance(given, list | tuple) else [given]
    with ExitStack() as files:
        for number, sample in enumerate(samples):
            if isinstance(sample, Mapping):
                samples[number] = os.path.join(files.enter_context(tempfile.TemporaryDirectory()), "sample.npz")
                arrays = {name: x.numpy(force=True) if is_torch(x) else x for name, x in sample.items()}
                np.savez(samples[number], **arrays)
        yield flags_of({**options, "calibrate": samples})


def _export(module: Any, example_inputs: object, dynamic_shapes: object) -> Any:
    torch = sys.modules["torch"]
    if example_inputs is None:
        raise OptionError("a torch.nn.Module needs example_inputs: a tensor, a tuple, or a dict by name")
    positional: tuple[object, ...] = ()
    named = {}
    if isinstance(example_inputs, Mapping):
        named = dict(example_inputs)
    else:
        positional = tuple(example_inputs) if isinstance(example_inputs, tuple | list) else (example_inputs,)
    try:
        with torch.no_grad():
            return torch.export.export(module, positional, named, dynamic_shapes=dynamic_shapes)
    except Exception as error:
        raise ModelError(f"torch.export could not trace the model: {error}") from error


def _with_flat_outputs(program: Any) -> Any:
    """A program's outputs are flat anyway, and PyTorch cannot save some nestings, such as the result of `topk`."""
    from torch.utils._pytree import tree_structure

    if not program.module_call_graph:
        return program
    first, *others = program.module_call_graph
    outputs = tree_structure((0,) * first.signature.out_spec.num_leaves)
    flat = copy.copy(program)
    flat._module_call_graph = [replace(first, signature=replace(first.signature, out_spec=outputs)), *others]
    return flat


def _source_of(model: Any, example_inputs: object, dynamic_shapes: object) -> Path | bytes:
    torch, onnx = sys.modules.get("torch"), sys.modules.get("onnx")
    if torch and isinstance(model, torch.nn.Module):
        model = _export(model, example_inputs, dynamic_shapes)
    elif example_inputs is not None or dynamic_shapes is not None:
        raise OptionError("example_inputs and dynamic_shapes are for a torch.nn.Module; this model is exported already")
    if torch and isinstance(model, torch.export.ExportedProgram):
        archive = io.BytesIO()
        torch.export.save(_with_flat_outputs(model), archive)
        return archive.getvalue()
    if onnx and isinstance(model, onnx.ModelProto):
        return model.SerializeToString()
    if not isinstance(model, str | os.PathLike | bytes):
        raise TypeError(f"a {type(model).__name__} is no module, ExportedProgram, ONNX model, path or bytes")
    return model


def lower(
    model: Any,
    example_inputs: object = None,
    *,
    output: Path | None = None,
    strict: bool = False,
    dynamic_shapes: object = None,
    self_test: bool = False,
    device: int | str | None = None,
    **options: Unpack[Options],
) -> Program:
    """Compiles a model, and gives a program that is ready to call. Lowering itself needs no GPU.

    `model` is a `torch.nn.Module`, an `ExportedProgram`, an `onnx.ModelProto`, or a `.pt2` or ONNX file's path or
    bytes. A dict of exported models makes a program of several methods. For a module, `example_inputs` (a tensor, a
    tuple, or a dict by name) and `dynamic_shapes` go to `torch.export.export`. With `output`, the program is written
    there. With `strict`, `UnsupportedError` is raised unless the whole model is one Vulkan partition.
    """
    with flags_with_samples(options) as flags:
        models = model if isinstance(model, Mapping) else {"forward": model}
        methods = [(name, _source_of(one, example_inputs, dynamic_shapes)) for name, one in models.items()]
        return unopened(_native.lower(methods, flags + ["--strict"] * strict, self_test, output, []), device)


def report(
    model: Any, example_inputs: object = None, *, dynamic_shapes: object = None, **options: Unpack[Options]
) -> Report:
    """Says how a model partitions and what would change that. It takes what `lower` takes, unknown ops included."""
    with flags_with_samples(options) as flags:
        return Report(_native.Report(_source_of(model, example_inputs, dynamic_shapes), flags))
