"""Lowers partitions.

All that have the same options become the methods of one program, so that they share weights. It goes in the named data
of the `.pte`. A delegate's own bytes are four strings, each ending in a zero: `FORMAT`, the program's key, the name of
its method there, and a name that the delegates which share state have in common.
"""

import hashlib
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, final

import torch
from executorch.exir._serialize._named_data_store import NamedDataStore
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from .._lower import lower
from ..errors import ModelError
from ._extract import Part, buffer_writers, stored_tensors

FORMAT = "latite 1"
# These choose the partitions, and have done their work.
PARTITIONING_OPTIONS = ("keep_on_cpu", "keep_islands_on_cpu", "max_partitions")


def compile_specs(options: Mapping[str, Any], share_state: bool) -> list[CompileSpec]:
    settings = {name: value for name, value in options.items() if name not in PARTITIONING_OPTIONS}
    text = json.dumps(settings | {"share_state": share_state}, sort_keys=True, default=os.fspath)
    return [CompileSpec("options", text.encode())]


@dataclass
class _Delegate:
    method: str
    index: int
    program: ExportedProgram

    @property
    def name(self) -> str:
        return f"{self.method}.{self.index}"


@final
class LatiteBackend(BackendDetails):
    """Its one compile spec, `options`, is a JSON object of `LatitePartitioner`'s options."""

    @classmethod
    def copy_exported_program_for_preprocess(
        cls, edge_program: ExportedProgram, compile_specs: list[CompileSpec]
    ) -> ExportedProgram:
        # Nothing here changes it, so its weights need no copy.
        return edge_program

    @staticmethod
    def preprocess(edge_program: ExportedProgram, compile_specs: list[CompileSpec]) -> PreprocessResult:
        return _lower_together([_Delegate("forward", 0, edge_program)], _settings(compile_specs))[0]

    @classmethod
    def preprocess_multimethod(
        cls, edge_programs: dict[str, list[ExportedProgram]], compile_specs: dict[str, list[list[CompileSpec]]]
    ) -> dict[str, list[PreprocessResult]]:
        alike, results = defaultdict(list), {}
        for method, programs in edge_programs.items():
            for index, program in enumerate(programs):
                alike[_settings(compile_specs[method][index])].append(_Delegate(method, index, program))
        for settings, delegates in alike.items():
            for delegate, result in zip(delegates, _lower_together(delegates, settings), strict=True):
                results[delegate.method, delegate.index] = result
        return {method: [results[method, i] for i in range(len(parts))] for method, parts in edge_programs.items()}


def _settings(specs: Sequence[CompileSpec]) -> bytes:
    return next((bytes(spec.value) for spec in specs if spec.key == "options"), b"{}")


def _lower_together(delegates: Sequence[_Delegate], settings: bytes) -> list[PreprocessResult]:
    options = json.loads(settings)
    share_state = options.pop("share_state", False)
    shared = {name for one in delegates for name in buffer_writers(one.program)} if share_state else set()
    initial: dict[str, Tensor] = {}
    methods = {one.name: _part(one, shared, initial).export(one.program) for one in delegates}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program.ltp")
        lower(methods, output=path, strict=True, **options)
        contents = path.read_bytes()
    key, store = f"latite_{hashlib.sha256(contents).hexdigest()}", NamedDataStore()
    store.add_named_data(key, contents)
    data = store.get_named_data_store_output()
    fields = [(FORMAT, key, one.name, "" if share_state else one.method, "") for one in delegates]
    return [PreprocessResult("\0".join(strings).encode(), data_store_output=data) for strings in fields]


def _part(delegate: _Delegate, shared: set[str], initial: dict[str, Tensor]) -> Part:
    """The whole of a partition. `initial` gathers the states, whose names hold for all the methods of a program."""
    program = delegate.program
    stored, writers, states = stored_tensors(program), buffer_writers(program), {}
    for node, (name, value) in stored.items():
        if name in writers or name in shared:
            first = initial.setdefault(name, value)
            same = first is value or (first.dtype == value.dtype and torch.equal(first, value))
            # Each method has a session of its own unless they share, so an equal name only saves memory.
            label = name if same or shared else f"{delegate.method}.{name}"
            stored[node], states[label] = (label, value), writers.get(name, node)
    results = zip(program.graph_signature.output_specs, program.graph.output_node().args[0], strict=True)
    outputs = [node for spec, node in results if spec.kind != OutputKind.BUFFER_MUTATION]
    if not all(isinstance(node, fx.Node) and isinstance(node.meta["val"], Tensor) for node in outputs):
        raise ModelError(f"`{delegate.method}` gives something other than tensors; lower it with LatitePartitioner")
    inputs = [node for node in program.graph.find_nodes(op="placeholder") if node not in stored]
    nodes = [node for node in program.graph.nodes if node.op in ("call_function", "get_attr")]
    return Part(nodes, inputs, outputs, stored, states)
