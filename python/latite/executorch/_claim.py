"""Which nodes to delegate, and in what groups. latite's report decides, so there is no second list of ops."""

import operator
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch._prims_common import is_contiguous_for_memory_format_or_false
from torch._subclasses import FakeTensor
from torch.export import ExportedProgram

from .._lower import report
from ..errors import ModelError
from ._extract import Part, buffer_writers, op_of, stored_tensors

# A stored tensor up to this size may hold sizes or indices, so its values matter.
MAX_READ_ELEMENTS = 1024


@dataclass(frozen=True)
class Declined:
    """A node that stays with ExecuTorch. `code` is one of the report's, or `import_error`, `border` or `constant`."""

    name: str
    op: str
    code: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name} ({self.op}): {self.reason}"


class Claims:
    """Declines nodes until latite makes one Vulkan partition of each group of the rest."""

    def __init__(self, program: ExportedProgram, options: Mapping[str, Any], kept: Mapping[str, str]) -> None:
        """`kept` has the reason to leave alone what each of some ops was decomposed to."""
        self.program, self.options = program, options
        self.stored = {node: (name, _stand_in(node, value)) for node, (name, value) in stored_tensors(program).items()}
        self.writers = buffer_writers(program)
        self.nodes = [node for node in program.graph.nodes if node.op == "call_function"]
        self.constants = {node for node, (name, _) in self.stored.items() if name not in self.writers}
        self.declined: dict[fx.Node, Declined] = {}
        self.failed_ops: set[object] = set()
        self.delegates = set()
        for node in self.nodes:
            if self.constants.issuperset(node.all_input_nodes) and not _has_effect(node):
                self.constants.add(node)
            if node.target is torch.ops.higher_order.executorch_call_delegate:
                self.delegates |= {node, *node.users}
            for op in kept.keys() & _ancestry(node.meta.get("from_node", ())) if kept else ():
                self._decline(node, "kept_on_cpu", kept[op])
        self.nodes = [node for node in self.nodes if node not in self.delegates]
        self.groups = self._settle()

    def _settle(self) -> list[list[fx.Node]]:
        accepted: set[tuple[fx.Node, ...]] = set()
        while True:
            count, groups = len(self.declined), self._group()
            for group in groups:
                self._check_border(group)
            if len(self.declined) == count:
                for group in groups:
                    if tuple(group) not in accepted and self._ask_latite(group):
                        accepted.add(tuple(group))
            if len(self.declined) == count:
                return groups

    def _decline(self, node: fx.Node, code: str, reason: str) -> None:
        """The results of an op stay together with it."""
        while node.target is operator.getitem:
            node = node.all_input_nodes[0]
        for member in [node, *(user for user in node.users if user.target is operator.getitem)]:
            self.declined.setdefault(member, Declined(node.name, str(_underlying_op(node)), code, reason))

    def _group(self) -> list[list[fx.Node]]:
        """A node's level counts the times that a path to it leaves latite, so each level is a group with no cycle."""
        levels: dict[fx.Node, int] = {}
        claimed = {node for node in self.nodes if node not in self.declined}
        for node in self.program.graph.nodes:
            leaves = [levels[source] + (source in claimed and node not in claimed) for source in node.all_input_nodes]
            levels[node] = max(leaves, default=0)
        # What follows from weights alone is computed where it is used, so that it never crosses.
        for node in reversed(self.nodes):
            if node in self.constants and node in claimed:
                levels[node] = min((levels[user] for user in node.users), default=0)
        groups: dict[int, list[fx.Node]] = defaultdict(list)
        for node in self.nodes:
            if node in claimed:
                whole = node.all_input_nodes[0] if node.target is operator.getitem else node
                levels[node] = levels[whole]
                groups[levels[node]] += [body for body in node.all_input_nodes if body.op == "get_attr"] + [node]
        return [groups[level] for level in sorted(groups)]

    def _check_border(self, group: list[fx.Node]) -> None:
        members = set(group)
        if not any(user not in members for node in group for user in node.users):
            for node in group:
                if node.op == "call_function":
                    self._decline(node, "border", "it only checks values that ExecuTorch has")
        for node in reversed(group):
            if node.op != "call_function":
                continue
            outside = [user for user in node.users if user not in members or user in self.declined]
            if outside and not _is_plain_tensor(node):
                self._decline(node, "border", "its result is used outside latite, and is no tensor of real numbers")
            elif node in self.constants and any(user in self.declined or user in self.delegates for user in outside):
                self._decline(node, "constant", "it prepares a weight for a node that latite does not run")
            for source in node.all_input_nodes:
                enters = source not in members and source not in self.stored
                if enters and not (_is_plain_tensor(source) or isinstance(source.meta.get("val"), torch.SymInt)):
                    self._decline(node, "border", f"`{source.name}` is neither a size nor a tensor of real numbers")
                elif source in self.declined and self.program.dialect == "EDGE" and _has_odd_order(source):
                    self._decline(
                        node, "border", f"ExecuTorch's kernels do not keep to the dim order of `{source.name}`"
                    )

    def _part(self, group: list[fx.Node]) -> Part:
        members = set(group)
        sources = {source: None for node in group for source in node.all_input_nodes if source not in members}
        held = {node: self.stored[node] for node in sources if node in self.stored}
        states = {name: self.writers[name] for name, _ in held.values() if self.writers.get(name) in members}
        held = {node: stored for node, stored in held.items() if node in self.constants or stored[0] in states}
        outputs = [node for node in group if not members.issuperset(node.users)]
        return Part(group, [node for node in sources if node not in held], outputs, held, states)

    def _ask_latite(self, group: list[fx.Node]) -> bool:
        """Whether the group is one Vulkan partition. If not, some of its nodes are now declined."""
        part = self._part(group)
        inputs = {node.name for node in part.inputs}
        dims = {dim: size for dim, size in (self.options.get("dims") or {}).items() if dim.split(".")[0] in inputs}
        options: dict[str, Any] = {**self.options, "dims": dims, "quantize": None, "max_partitions": None}
        try:
            with warnings.catch_warnings():
                # PyTorch warns of each stand-in that it saves, and lowering repeats latite's own warnings.
                warnings.simplefilter("ignore", UserWarning)
                found = report(part.export(self.program), **options)
            faults = [
                (node["name"], node["code"], node["reason"]) for node in found.cpu_nodes + found.unsupported_nodes
            ]
            # ExecuTorch plans its memory ahead, from bounds that it has only for its own such ops.
            finders = [
                name for name in found.data["sizes_from_data"].values() if not _is_control(part.origins.get(name))
            ]
            faults += [(name, "size_from_data", "its size comes from tensor data") for name in finders]
        except ModelError as error:
            faults = [(error.node, "import_error", str(error))]
        for name, code, reason in faults:
            origin = part.origins.get(name)
            blamed = group if origin is None else list(origin.users) if origin.op == "get_attr" else [origin]
            if code == "import_error" and origin is not None:
                # An import stops at its first error, and asking again for each layer would take quadratic time.
                op = _underlying_op(blamed[0])
                blamed = [node for node in group if _underlying_op(node) is op] if op in self.failed_ops else blamed
                self.failed_ops.add(op)
            for node in blamed:
                if node.op == "call_function":
                    self._decline(node, code, reason)
        return not faults


def _underlying_op(node: fx.Node) -> object:
    return node.args[0] if node.target is torch.ops.higher_order.auto_functionalized_v2 else op_of(node)


def _is_control(node: fx.Node | None) -> bool:
    return node is None or isinstance(_underlying_op(node), torch._ops.HigherOrderOperator)


def _is_plain_tensor(node: fx.Node) -> bool:
    value = node.meta.get("val")
    if not isinstance(value, Tensor) or value.layout != torch.strided or value.is_complex():
        return False
    return not (value.is_floating_point() and value.itemsize == 1)


def _has_odd_order(node: fx.Node) -> bool:
    """The result of `nonzero`, for one, is declared as columns and is written as rows."""
    value = node.meta["val"]
    if not isinstance(value, Tensor):
        return False
    formats = [torch.contiguous_format, torch.channels_last, torch.channels_last_3d]
    return not any(is_contiguous_for_memory_format_or_false(value, memory_format=one) for one in formats)


def _has_effect(node: fx.Node) -> bool:
    return node.is_impure() or torch.Tag.nondeterministic_seeded in getattr(op_of(node), "tags", ())


def _ancestry(sources: Any) -> Iterator[str]:
    for source in sources:
        yield source.target
        yield from _ancestry(source.from_node)


def _stand_in(node: fx.Node, value: Tensor) -> Tensor:
    """A partitioner is not given the weights, and support does not depend on them: one element serves for all."""
    known = getattr(node.meta["val"], "constant", None) if isinstance(value, FakeTensor) else value
    if known is not None and known.numel() <= MAX_READ_ELEMENTS:
        return known
    return torch.full((), 0.5 if value.is_floating_point() else 0, dtype=value.dtype).expand(value.shape)
