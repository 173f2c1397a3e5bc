"""Some nodes of an edge program, as an exported program of plain ATen ops, which latite reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from executorch.exir.dialects.edge._ops import EdgeOpOverload
from torch import Tensor, fx
from torch._export.verifier import Verifier
from torch.export import ExportedProgram, ExportGraphSignature
from torch.export.graph_signature import InputKind, InputSpec, OutputKind, OutputSpec, SymIntArgument, TensorArgument

KEPT_METADATA = ("val", "stack_trace", "nn_module_stack")


class _Unchecked(Verifier):
    """The graph was verified as a part of its program, and latite's importer checks it again."""

    dialect = "LATITE"

    def __new__(cls) -> "_Unchecked":
        verifier = super().__new__(cls)
        verifier.check = lambda program: None  # type: ignore[method-assign, misc, assignment]
        return verifier


def op_of(node: fx.Node) -> object:
    """What the node calls, outside the edge dialect."""
    return node.target._op if isinstance(node.target, EdgeOpOverload) else node.target


def stored_tensors(program: ExportedProgram) -> dict[fx.Node, tuple[str, Tensor]]:
    """The qualified name and the value of each parameter, buffer and constant."""
    values = {**program.constants, **program.state_dict}
    specs = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True)
    named = {node: (spec.target, values.get(spec.target)) for node, spec in specs if spec.target}
    return {node: (name, value) for node, (name, value) in named.items() if isinstance(value, Tensor)}


def buffer_writers(program: ExportedProgram) -> dict[str, fx.Node]:
    """The node that gives each mutated buffer its new value."""
    results = zip(program.graph_signature.output_specs, program.graph.output_node().args[0], strict=True)
    return {spec.target: node for spec, node in results if spec.kind == OutputKind.BUFFER_MUTATION and spec.target}


@dataclass
class Part:
    """Nodes in the order of their graph, and what enters and leaves them."""

    nodes: Sequence[fx.Node]
    inputs: Sequence[fx.Node]
    outputs: Sequence[fx.Node]
    stored: Mapping[fx.Node, tuple[str, Tensor]]
    states: Mapping[str, fx.Node]
    """The new value of each stored tensor that lasts from call to call."""
    origins: dict[str, fx.Node] = field(default_factory=dict)
    """Filled by `export`: the node that each name in the result came from, or lies inside."""

    def export(self, whole: ExportedProgram) -> ExportedProgram:
        graph, root = fx.Graph(), torch.nn.Module()
        copies, input_specs = {}, []
        for node in [*self.stored, *self.inputs]:
            copies[node] = graph.placeholder(node.name)
            copies[node].meta["val"] = value = node.meta["val"]
            argument = (SymIntArgument if isinstance(value, torch.SymInt) else TensorArgument)(copies[node].name)
            if node in self.stored:
                input_specs.append(InputSpec(InputKind.BUFFER, argument, self.stored[node][0], persistent=True))
            else:
                input_specs.append(InputSpec(InputKind.USER_INPUT, argument, None))
        self._read_sizes_from_tensors(graph, copies)
        for node in self.nodes:
            self._copy(node, node, graph, root, copies)
        results = [*self.states.items(), *((None, node) for node in self.outputs)]
        graph.output(tuple(copies[node] for _, node in results))
        kinds = {True: OutputKind.USER_OUTPUT, False: OutputKind.BUFFER_MUTATION}
        output_specs = [OutputSpec(kinds[to is None], TensorArgument(copies[node].name), to) for to, node in results]
        return ExportedProgram(
            root=fx.GraphModule(root, graph),
            graph=graph,
            graph_signature=ExportGraphSignature(input_specs, output_specs),
            state_dict={name: tensor.detach() for name, tensor in self.stored.values()},
            range_constraints=whole.range_constraints,
            module_call_graph=[],
            verifiers=[_Unchecked],
        )

    def _read_sizes_from_tensors(self, graph: fx.Graph, copies: dict[fx.Node, fx.Node]) -> None:
        """Replaces each integer input that is an extent of another input, so that latite knows them to be equal."""
        extents = {
            size.node.expr: (copies[node], axis)
            for node in self.inputs
            for axis, size in enumerate(getattr(node.meta["val"], "shape", ()))
            if isinstance(size, torch.SymInt)
        }
        for node in self.inputs:
            value = node.meta["val"]
            if isinstance(value, torch.SymInt) and value.node.expr in extents:
                size = graph.call_function(torch.ops.aten.sym_size.int, extents[value.node.expr])
                size.meta["val"], copies[node] = value, size

    def _copy(
        self, node: fx.Node, origin: fx.Node, graph: fx.Graph, root: torch.nn.Module, copies: dict[fx.Node, fx.Node]
    ) -> None:
        copy = copies[node] = graph.node_copy(node, copies.__getitem__)
        copy.target = op_of(node)  # type: ignore[assignment]
        copy.meta = {key: node.meta[key] for key in KEPT_METADATA if key in node.meta}
        if node is not origin:
            # Each graph numbers its nodes afresh, and a report gives only the name.
            copy._rename(f"{origin.name}_{node.name}")
        self.origins[copy.name] = origin
        held = getattr(node.graph.owning_module, str(node.target)) if node.op == "get_attr" else None
        if isinstance(held, Tensor):
            # Inside a branch, the edge dialect holds each Python number so.
            copy.op, copy.target = "call_function", torch.ops.aten.scalar_tensor.default
            copy.args, copy.kwargs = (held.item(),), {"dtype": held.dtype}
        elif held is not None:
            inner_graph, inner_root = fx.Graph(), torch.nn.Module()
            for inner in held.graph.nodes:
                self._copy(inner, origin, inner_graph, inner_root, copies)
            root.add_module(str(node.target), fx.GraphModule(inner_root, inner_graph))
