"""Lowers and runs models with the `latite` command, and compares what comes out with PyTorch's answer."""

import copy
import json
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map

Tensors = Mapping[str, torch.Tensor]
BINARY = os.environ.get("LATITE", str(Path(__file__).parents[2] / "target" / "debug" / "latite"))
TIME_LIMIT_S = 600
# Two units in the last place, since PyTorch rounds some composite ops twice.
HALF_RTOL = {torch.float16: 2**-9, torch.bfloat16: 2**-6}


class Refused(Exception):
    """The command exited with status 1. The message is what it printed."""


class Function(torch.nn.Module):
    """Calls `body` with the inputs in order, then with the buffers and submodules by name."""

    def __init__(self, body: Callable[..., Any], **held: torch.Tensor | torch.nn.Module) -> None:
        super().__init__()
        self.body, self.held = body, list(held)
        for name, member in held.items():
            (self.register_buffer if isinstance(member, torch.Tensor) else self.add_module)(name, member)

    def forward(self, **inputs: torch.Tensor) -> Any:
        results = self.body(*inputs.values(), **{name: getattr(self, name) for name in self.held})
        # `torch.export.save` refuses the named tuples that ops such as `sort` return.
        return tree_map(lambda x: tuple(x) if is_named(x) else x, results, is_leaf=is_named)


def name_arguments(module: torch.nn.Module, names: Sequence[str]) -> None:
    """Dynamic shapes are matched to the arguments of `forward`, which must therefore have names."""
    unnamed = module.forward

    def forward(**inputs: torch.Tensor) -> Any:
        return unnamed(**inputs)

    forward.__signature__ = Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names])
    module.forward = forward


def is_named(result: Any) -> bool:
    return type(result).__module__ == "torch.return_types"


def dense(tensors: Tensors) -> dict[str, torch.Tensor]:
    """Contiguous copies. A complex tensor gets a last axis for its two parts, as in a program."""
    real = {name: torch.view_as_real(t.resolve_conj()) if t.is_complex() else t for name, t in tensors.items()}
    return {name: tensor.detach().clone(memory_format=torch.contiguous_format) for name, tensor in real.items()}


def difference(got: torch.Tensor, want: torch.Tensor, rtol: float, atol: float) -> str | None:
    """What is wrong with `got`, if anything. Integers and bools must match byte for byte."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if got.numel() == 0:
        return None
    got, want = got.reshape(-1), want.reshape(-1)
    if want.is_floating_point():
        rtol = max(rtol, HALF_RTOL.get(want.dtype, 0)) if rtol else 0
        wrong = ~torch.isclose(got.double(), want.double(), rtol=rtol, atol=atol, equal_nan=True)
    else:
        wrong = (got.view(torch.uint8) != want.view(torch.uint8)).reshape(len(got), -1).any(1)
    if not wrong.any():
        return None
    first = int(wrong.nonzero()[0])
    return f"differs in {int(wrong.sum())} of {len(wrong)}; element {first} is {got[first]}, not {want[first]}"


@dataclass
class Latite:
    """The command, with a folder for its files."""

    folder: Path

    def call(self, *words: str | Path) -> str:
        environment = {**os.environ, "LATITE_VALIDATE": "1"}
        done = subprocess.run([BINARY, *words], capture_output=True, text=True, timeout=TIME_LIMIT_S, env=environment)
        if done.returncode == 1:
            raise Refused(done.stderr)
        assert done.returncode == 0, f"{words[0]} exited {done.returncode}: {done.stderr}"
        return done.stdout

    def report(self, model: Path, *options: str) -> dict[str, Any]:
        return json.loads(self.call("report", model, "--json", *options))

    def lower(self, model: Path, *options: str, strict: bool = True) -> Path:
        program = self.folder / "model.ltp"
        self.call("lower", model, "-o", program, *(["--strict"] if strict else []), *options)
        return program

    def run(self, program: Path, *runs: Tensors) -> list[dict[str, torch.Tensor]]:
        """Runs in order in one session."""
        words: list[str | Path] = []
        for number, inputs in enumerate(runs):
            save_file(dense(inputs), self.folder / f"in.{number}.safetensors")
            words += ["--inputs", self.folder / f"in.{number}.safetensors"]
            words += ["--outputs", self.folder / f"out.{number}.safetensors"]
        self.call("run", program, *words)
        return [dense(load_file(self.folder / f"out.{number}.safetensors")) for number in range(len(runs))]

    def export(
        self,
        model: Callable[..., Any],
        inputs: Tensors,
        *,
        dynamic: Mapping[str, Any] | None = None,
        decompose: bool = False,
        dynamo: bool = False,
    ) -> Path:
        """`model` is a module or a function of the inputs. `dynamic` gives the dynamic axes of some inputs."""
        module = as_module(model)
        shapes = None if dynamic is None else {name: dynamic.get(name) for name in inputs}
        if shapes and isinstance(module, Function):
            name_arguments(module, list(inputs))
        with torch.no_grad():
            example = {name: tensor.clone() for name, tensor in inputs.items()}
            program = torch.export.export(module, (), example, dynamic_shapes=shapes, strict=dynamo)
            torch.export.save(program.run_decompositions() if decompose else program, self.folder / "model.pt2")
        return self.folder / "model.pt2"

    def check(
        self,
        model: Callable[..., Any],
        *runs: Tensors,
        options: Sequence[str] = (),
        strict: bool = True,
        rtol: float = 1e-4,
        atol: float = 1e-5,
        **export: Any,
    ) -> Path:
        """Exports on the first run's inputs, and requires each run to give the eager module's outputs."""
        exported = self.export(model, runs[0], **export)
        self.compare(model, self.lower(exported, *options, strict=strict), *runs, rtol=rtol, atol=atol)
        return exported

    def compare(
        self, model: Callable[..., Any], program: Path, *runs: Tensors, rtol: float = 1e-4, atol: float = 1e-5
    ) -> None:
        module, faults = as_module(model), []
        for number, (inputs, outputs) in enumerate(zip(runs, self.run(program, *runs), strict=True)):
            with torch.no_grad():
                leaves, _ = tree_flatten_with_path(module(**{name: x.clone() for name, x in inputs.items()}))
            expected = dense({keystr(path): leaf for path, leaf in leaves if isinstance(leaf, torch.Tensor)})
            assert expected, "the model has no outputs to compare"
            for position, (label, want) in enumerate(expected.items()):
                if fault := difference(outputs[f"output{position}"], want, rtol, atol):
                    faults.append(f"run {number}: {label} {fault}")
        assert not faults, "\n".join(faults)


def as_module(model: Callable[..., Any]) -> torch.nn.Module:
    """A copy, so that state which one use changes is fresh for the next."""
    return (copy.deepcopy(model) if isinstance(model, torch.nn.Module) else Function(model)).eval()


def coins(*shape: int) -> torch.Tensor:
    """Bools in random order, half of them true."""
    return (torch.randperm(torch.Size(shape).numel()) % 2 == 0).reshape(shape)


def bits(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    """Integers whose every bit is random, starting with the type's extremes."""
    values = torch.randint(256, (torch.Size(shape).numel() * dtype.itemsize,), dtype=torch.uint8).view(dtype)
    values[:2] = torch.tensor([torch.iinfo(dtype).min, torch.iinfo(dtype).max], dtype=dtype)
    return values.reshape(shape)
