"""`torch.compile(model, backend="latite")`: what latite supports runs on Vulkan, and the rest in PyTorch."""

import logging
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._guards import TracingContext
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support
from torch.utils._pytree import tree_leaves

from . import _cache
from ._lower import flags_of, lower, report
from ._program import Program
from ._subgraph import Subgraph
from .errors import InputError, LatiteError, ModelError, UnsupportedError

log = logging.getLogger("latite")

IS_WEIGHT = "latite_is_weight"
MAX_PROGRAMS = 8
MAX_SIZE = 2**31 - 1


def backend(
    graph: fx.GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """`options` holds those of `latite.lower`, `device`, and `strict`, which refuses to leave anything to PyTorch."""
    settings = _Settings(options or {})

    def forward(aten: fx.GraphModule, _: Sequence[Any]) -> Any:
        metadata = TracingContext.get().fw_metadata
        weights = set(metadata.static_input_indices) if metadata else set()
        for index, node in enumerate(aten.graph.find_nodes(op="placeholder")):
            node.meta[IS_WEIGHT] = index in weights and isinstance(node.meta.get("val"), Tensor)
        return make_boxed_func(_split(aten, set(), settings))

    def backward(aten: fx.GraphModule, _: Sequence[Any]) -> Any:
        return make_boxed_func(aten)

    compiler = aot_autograd(fw_compiler=forward, bw_compiler=backward, decompositions=core_aten_decompositions())
    return compiler(graph, example_inputs)


class _Settings:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.lowering = dict(options)
        self.device, self.strict = self.lowering.pop("device", None), self.lowering.pop("strict", False)
        flags_of(self.lowering)

    def leave_to_pytorch(self, what: str) -> None:
        if self.strict:
            raise UnsupportedError(f"strict is set, and Vulkan cannot run {what}")
        log.warning("latite leaves to PyTorch %s", what)


def _can_cross(node: fx.Node) -> bool:
    """Whether latite can take or give the node's value."""

    def plain(value: object) -> bool:
        if isinstance(value, Tensor):
            return value.is_cpu and value.layout == torch.strided and not value.is_complex()
        return not isinstance(value, torch.SymFloat | torch.SymBool | float)

    return all(map(plain, tree_leaves(node.meta.get("val"))))


def _split(graph: fx.GraphModule, refused: set[str], settings: _Settings) -> fx.GraphModule:
    """Hands the largest groups of nodes that avoid the `refused` ops to delegates."""

    def supported(_: object, node: fx.Node) -> bool:
        if node.target is operator.getitem:
            return supported(_, node.all_input_nodes[0])
        known = node.op == "call_function" and str(node.target) not in refused
        plain = not isinstance(node.target, torch._ops.HigherOrderOperator) and not node.is_impure()
        sized_by_data = bool(node.meta.get("unbacked_bindings"))
        return known and plain and not sized_by_data and all(map(_can_cross, [node, *node.all_input_nodes]))

    def gives_tensors(nodes: Sequence[fx.Node]) -> bool:
        return any(isinstance(value, Tensor) for value in tree_leaves([node.meta.get("val") for node in nodes]))

    left = [node for node in graph.graph.nodes if node.op == "call_function" and not supported(None, node)]
    if ops := {str(node.target) for node in left if gives_tensors([node]) and node.target is not operator.getitem}:
        settings.leave_to_pytorch(", ".join(sorted(ops)))
    for node in graph.graph.find_nodes(op="call_function", target=torch.ops.aten.view.default):
        # The same values, whatever the strides that a delegate's inputs and outputs have.
        node.target = torch.ops.aten.reshape.default
    partitioner = CapabilityBasedPartitioner(graph, create_op_support(supported), allows_single_node_partition=True)
    partitions = [part for part in partitioner.propose_partitions() if gives_tensors(list(part.nodes))]
    graph = partitioner.fuse_partitions(partitions, prefix="latite_")
    for name, child in list(graph.named_children()):
        if name.startswith("latite_") and isinstance(child, fx.GraphModule):
            setattr(graph, name, _Delegate(child, refused, settings))
    graph.recompile()
    return graph


class _Delegate(torch.nn.Module):
    """Lowers its graph when first called, as only then are the weights at hand. If ops are refused, it splits again."""

    def __init__(self, graph: fx.GraphModule, refused: set[str], settings: _Settings) -> None:
        super().__init__()
        self.source, self.refused, self.settings = graph, refused, settings
        placeholders = graph.graph.find_nodes(op="placeholder")
        self.frozen = {index for index, node in enumerate(placeholders) if node.meta.get(IS_WEIGHT)}
        self.programs: list[tuple[Subgraph, Program]] = []
        self.fallback: fx.GraphModule | None = None

    def forward(self, *arguments: Any) -> Any:
        if self.fallback is not None:
            return self.fallback(*arguments)
        if any(isinstance(argument, int) and abs(argument) >= MAX_SIZE for argument in arguments):
            self.settings.leave_to_pytorch("a subgraph that takes a Python integer of over 31 bits")
            return self.source(*arguments)
        if self.programs and (changed := self.programs[0][0].changed_weights(arguments)):
            # What changed once will again, so it becomes an input.
            self.frozen -= changed
            self.programs.clear()
        for subgraph, program in self.programs:
            try:
                return subgraph.call(program, arguments)
            except InputError as error:
                log.debug("a program does not take these sizes: %s", error)
        subgraph = Subgraph(self.source, arguments, self.frozen)
        try:
            program = _cache.cached(
                subgraph.key(self.settings.lowering), self.settings.device, lambda: self.lower(subgraph)
            )
        except _Refusal as refusal:
            self.fallback = self.without(refusal)
            return self.fallback(*arguments)
        log.info("latite runs %d nodes on %s", len(self.source.graph.nodes), program.device)
        self.programs = [(subgraph, program), *self.programs][:MAX_PROGRAMS]
        return subgraph.call(program, arguments)

    def lower(self, subgraph: Subgraph) -> Program:
        try:
            exported = subgraph.export()
        except Exception as error:
            raise _Refusal(set(), f"torch.export failed: {error}") from error
        try:
            return lower(exported, strict=True, device=self.settings.device, **self.settings.lowering)
        except ModelError as error:
            raise _Refusal({error.op or ""}, str(error)) from error
        except UnsupportedError as error:
            found = report(exported, **self.settings.lowering)
            raise _Refusal({node["op"] for node in found.cpu_nodes + found.unsupported_nodes}, str(error)) from error

    def without(self, refusal: "_Refusal") -> fx.GraphModule:
        if ops := refusal.ops & {str(node.target) for node in self.source.graph.nodes}:
            return _split(self.source, self.refused | ops, self.settings)
        self.settings.leave_to_pytorch(f"a subgraph of {len(self.source.graph.nodes)} nodes: {refusal}")
        return self.source


class _Refusal(LatiteError):
    def __init__(self, ops: set[str], reason: str) -> None:
        super().__init__(reason)
        self.ops = ops
