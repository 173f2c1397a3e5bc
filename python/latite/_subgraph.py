"""A functional ATen graph from `torch.compile`, as a model that latite can lower and call."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx
from torch.export import Dim
from torch.utils._pytree import tree_leaves, tree_map

from . import _tensors
from ._program import Program


def _weight_identity(tensor: Tensor) -> tuple[int, int]:
    return tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version


def _as_input(argument: Tensor | int) -> Tensor:
    """A size travels as the first extent of an empty tensor, so that export sees it as the size that it is."""
    if isinstance(argument, Tensor):
        return argument.detach()
    return torch.empty(argument, 0) if argument >= 0 else torch.tensor(argument)


def _as_output(result: Tensor | int) -> Tensor:
    return result if isinstance(result, Tensor) else torch.full((), result, dtype=torch.int64)


def _as_traced(result: Tensor, traced: object) -> object:
    """Gives a result the form that the rest of the graph expects: a number, or a tensor with its axes in that order."""
    if not isinstance(traced, Tensor):
        return result.item()
    strides = [stride if isinstance(stride, int) else stride.node.hint or 0 for stride in traced.stride()]
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    if order == sorted(order):
        return result
    return result.permute(order).contiguous().permute([order.index(axis) for axis in range(len(order))])


class Subgraph(torch.nn.Module):
    """Holds the arguments numbered in `frozen` as weights, and takes the others as tensors."""

    def __init__(self, graph: fx.GraphModule, arguments: Sequence[Any], frozen: set[int]) -> None:
        super().__init__()
        self.source = graph
        self.examples = tuple(
            _as_input(argument).contiguous().clone() for index, argument in enumerate(arguments) if index not in frozen
        )
        self.kinds = [type(argument) for argument in arguments]
        self.identities = {index: _weight_identity(arguments[index]) for index in sorted(frozen)}
        for index in self.identities:
            # Holding a weight also keeps another tensor from taking its address.
            self.register_buffer(f"weight{index}", arguments[index].detach())
        placeholders = graph.graph.find_nodes(op="placeholder")
        self.traced = [node.meta.get("val") for index, node in enumerate(placeholders) if index not in frozen]
        self.results = graph.graph.output_node().args[0]

    def forward(self, *inputs: Tensor) -> list[Any]:
        tensors = iter(inputs)
        arguments: list[Tensor | float] = []
        for index, kind in enumerate(self.kinds):
            if index in self.identities:
                arguments.append(self.get_buffer(f"weight{index}"))
            elif issubclass(kind, Tensor):
                arguments.append(next(tensors))
            else:
                number = next(tensors)
                arguments.append(number.shape[0] if number.dim() else number.item())
        results = zip(tree_leaves(self.source(*arguments)), tree_leaves(self.results), strict=True)
        return [_as_output(result) for result, node in results if isinstance(node, fx.Node)]

    def dynamic_axes(self) -> list[dict[int, Any]]:
        def symbolic(traced: object, example: Tensor) -> list[int]:
            sizes = traced.shape if isinstance(traced, Tensor) else [traced][: example.dim()]
            return [axis for axis, size in enumerate(sizes) if isinstance(size, torch.SymInt)]

        return [dict.fromkeys(symbolic(*pair), Dim.AUTO) for pair in zip(self.traced, self.examples, strict=True)]

    def export(self) -> torch.export.ExportedProgram:
        shapes = (tuple(self.dynamic_axes()),) if self.examples else None
        with torch.no_grad():
            return torch.export.export(self, self.examples, dynamic_shapes=shapes)

    def key(self, options: Mapping[str, Any]) -> Iterator[str | np.ndarray]:
        """All that its program depends on."""
        axes = [list(axes) for axes in self.dynamic_axes()]
        types = [(example.dtype, example.shape) for example in self.examples]
        yield repr((torch.__version__, torch.get_default_dtype(), self.source.code, self.kinds, axes, types, options))
        for name, tensor in [
            *self.named_parameters(remove_duplicate=False),
            *self.named_buffers(remove_duplicate=False),
        ]:
            dtype, shape, data = _tensors.from_torch(name, tensor)
            yield from (repr((name, dtype, shape)), data)

    def changed_weights(self, arguments: Sequence[Any]) -> set[int]:
        return {index for index, identity in self.identities.items() if _weight_identity(arguments[index]) != identity}

    def call(self, program: Program, arguments: Sequence[Any]) -> Any:
        inputs = [_as_input(argument) for index, argument in enumerate(arguments) if index not in self.identities]
        outputs = (torch.as_tensor(output) for output in program(*inputs).values())
        return tree_map(
            lambda r: _as_traced(next(outputs), r.meta["val"]) if isinstance(r, fx.Node) else r, self.results
        )
