"""Exports a language model of transformers as a program that chats. Only its submodules import PyTorch."""

import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from .. import _cache, _native, _program
from .._lower import Options, flags_with_samples
from ..errors import ModelError, OptionError

Files = list[tuple[str, Path]]


class Tracing(NamedTuple):
    capacity: int | None
    quantize_cache: bool
    calibrate_text: _program.Path | None


class Traced(NamedTuple):
    methods: Files
    attachments: Files
    samples: list[Path]


def trace(model: Any, folder: Path, how: Tracing, tokenizer: Any = None) -> Traced:
    """Writes the parts of a program into `folder`."""
    try:
        from .checkpoint import write
    except ImportError as error:
        raise ModelError(f"exporting needs PyTorch and transformers: pip install 'latite[export]' ({error})") from error
    return write(model, tokenizer, folder, how)


def cache_path(model: str, options: str) -> Path | None:
    """Where `latite chat` keeps the export of a model's name or folder, if anywhere."""
    if os.path.isdir(model):
        files = sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in os.scandir(model))
        model = f"{os.path.realpath(model)} {files}"
    path = _cache.path_of([model, options])
    # The folder above is trimmed to a size that one language model may exceed.
    return path and path.parent / "chat" / path.name


def export(
    model: Any,
    output: _program.Path | None = None,
    *,
    tokenizer: Any = None,
    capacity: int | None = None,
    quantize_cache: bool = False,
    calibrate_text: _program.Path | None = None,
    strict: bool = False,
    device: int | str | None = None,
    **options: Unpack[Options],
) -> _program.Program:
    """Compiles a causal language model, with its tokenizer, chat template and stop tokens, to a program for `Chat`.

    `model` is a name on Hugging Face, a folder, or a model of transformers. `tokenizer` defaults to the model's own.
    `capacity` is the most tokens in a conversation, `quantize_cache` keeps keys and values in 8 bits, and
    `calibrate_text` is a file of text to calibrate on. The other arguments are those of `lower`, but for `self_test`.
    """
    source = getattr(model, "name_or_path", model)
    is_beside = output and os.path.isfile(output) and os.path.isdir(source) and Path(output).parent.samefile(source)
    if is_beside and Path(output or "").suffix != ".ltp":
        raise OptionError(f"{output} is a file of the model; choose another output")
    with flags_with_samples(options) as flags, tempfile.TemporaryDirectory() as folder:
        how = Tracing(capacity, quantize_cache, calibrate_text)
        methods, attachments, samples = trace(model, Path(folder), how, tokenizer)
        flags += [f"--calibrate={path}" for path in samples] + ["--strict"] * strict
        contents = [(name, path.read_bytes()) for name, path in attachments]
        return _program.unopened(_native.lower(methods, flags, False, output, contents), device)
