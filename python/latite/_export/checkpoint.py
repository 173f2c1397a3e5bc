"""Loads a model and its tokenizer, and writes all that a chat program is made from."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from ..errors import LatiteError, ModelError, OptionError
from . import Traced, Tracing
from .decoder import Step, check_cache, methods, samples

DEFAULT_CAPACITY = 4096
LEAST_CAPACITY = 8


@contextlib.contextmanager
def _doing(what: str) -> Iterator[None]:
    try:
        yield
    except LatiteError:
        raise
    except Exception as error:
        raise ModelError(f"cannot {what}: {error}") from error


def _capacity(model: Any, wanted: int | None) -> int:
    most = getattr(model.config.get_text_config(decoder=True), "max_position_embeddings", None)
    if wanted is None:
        return min(DEFAULT_CAPACITY, most or DEFAULT_CAPACITY)
    if wanted < LEAST_CAPACITY:
        raise OptionError(f"the capacity must be at least {LEAST_CAPACITY} tokens")
    if most and wanted > most:
        raise OptionError(f"the capacity can be at most {most} tokens, which is as many positions as the model has")
    return wanted


def _template(tokenizer: Any) -> str | None:
    if not tokenizer.chat_template:
        return None
    # transformers adds this block to Jinja, to mark replies for training.
    return re.sub(r"(\{%[-+]?\s*(?:end)?)generation(?=\s*[-+]?%\})", r"\1with", tokenizer.get_chat_template())


def _settings(generation: Any) -> dict[str, float]:
    """Those that `generate` would use."""
    defaults = {"temperature": 1.0, "top_k": 50, "top_p": 1.0}
    chosen = {name: value for name in defaults if (value := getattr(generation, name)) is not None}
    return defaults | chosen | ({} if generation.do_sample else {"temperature": 0.0})


def _description(step: Step, tokenizer: Any) -> dict[str, Any]:
    generation = step.model.generation_config
    stop = tokenizer.eos_token_id if generation.eos_token_id is None else generation.eos_token_id
    return {
        "template": _template(tokenizer),
        "special_tokens": {name: text for name, text in tokenizer.special_tokens_map.items() if isinstance(text, str)},
        "stop_tokens": [stop] if isinstance(stop, int) else list(stop or []),
        "capacity": step.capacity,
        "recurrent": step.recurrent,
        "settings": _settings(generation),
    }


def _tokenizer_json(tokenizer: Any) -> str:
    # transformers makes an empty tokenizer for a folder that has none.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1 or not hasattr(tokenizer, "backend_tokenizer"):
        raise ValueError("there is none that the `tokenizers` library can run; save a tokenizer.json beside the model")
    return json.dumps(json.loads(tokenizer.backend_tokenizer.to_str()) | {"truncation": None, "padding": None})


def _calibration_text(path: Any) -> str:
    with _doing(f"read {path} as UTF-8 text"):
        text = Path(path).read_text(encoding="utf-8-sig")
    if not text.strip():
        raise OptionError(f"{path} has no text to calibrate on")
    return text


def write(model: Any, tokenizer: Any, folder: Path, how: Tracing) -> Traced:
    calibration = None if how.calibrate_text is None else _calibration_text(how.calibrate_text)
    is_loaded = isinstance(model, torch.nn.Module)
    name = (model.name_or_path or type(model).__name__) if is_loaded else os.fspath(model)
    if is_loaded and model.training:
        raise ModelError(f"{name} is in training mode; call eval() first")
    if not is_loaded:
        with _doing(f"load {name} as a causal language model"):
            model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, trust_remote_code=False)
    with _doing(f"load the tokenizer of {name}"):
        if tokenizer is None:
            tokenizer = AutoTokenizer.from_pretrained(model.name_or_path, trust_remote_code=False)
        texts = {"tokenizer.json": _tokenizer_json(tokenizer)}
    with _doing(f"export {name}"), torch.no_grad():
        capacity = _capacity(model, how.capacity)
        check_cache(model, capacity)
        step = Step(model, capacity, how.quantize_cache)
        texts["chat.json"] = json.dumps(_description(step, tokenizer))
        programs = methods(step)
        for method, program in programs.items():
            torch.export.save(program, folder / f"{method}.pt2")
        for file, text in texts.items():
            (folder / file).write_text(text, encoding="utf-8")
        paths = []
        for number, sample in enumerate(
            samples(step, tokenizer(calibration, verbose=False).input_ids if calibration else [])
        ):
            paths.append(folder / f"sample.{number}.npz")
            np.savez(paths[-1], **sample)
    return Traced(
        [(name, folder / f"{name}.pt2") for name in programs], [(file, folder / file) for file in texts], paths
    )
