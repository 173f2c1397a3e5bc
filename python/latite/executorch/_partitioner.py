"""Tags the nodes that latite takes."""

import logging
import weakref
from typing import Unpack

import torch
from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from executorch.exir.backend.utils import tag_constant_data, tag_mutated_buffer
from torch._export.utils import _check_valid_to_preserve
from torch._ops import OpOverload
from torch._prims_common import is_contiguous_or_false
from torch.export import ExportedProgram

from .._lower import Options, flags_of
from ..errors import UnsupportedError
from ._backend import LatiteBackend, compile_specs
from ._claim import Claims, Declined

log = logging.getLogger("latite")

MAX_LISTED = 20


class LatitePartitioner(Partitioner):
    """Delegates all that latite runs on Vulkan. `options` are those of `latite.lower`.

    With `strict`, `UnsupportedError` is raised unless each method is one delegate call. With `share_state`, the methods
    of a program share their mutable buffers by name, as a prefill and a decoding method share a cache.
    """

    def __init__(self, *, strict: bool = False, share_state: bool = False, **options: Unpack[Options]) -> None:
        super().__init__()
        flags_of(options)
        self.strict, self.share_state, self.options = strict, share_state, options
        self.declined: list[Declined] = []
        """The nodes that were left to ExecuTorch, in all the methods that this has partitioned."""
        self._whole_ops: weakref.WeakKeyDictionary[ExportedProgram, list[OpOverload]] = weakref.WeakKeyDictionary()
        self._kept: dict[str, str] = {}
        self._buffers_inside: set[str] = set()
        self._buffers_outside: set[str] = set()

    def ops_to_not_decompose(self, ep: ExportedProgram) -> tuple[list[OpOverload], None]:
        """Each op whose every node latite takes. ExecuTorch has kernels only for what the others decompose to."""
        if ep.dialect == "EDGE":
            return [], None
        if ep not in self._whole_ops:
            claims = Claims(ep, self.options, self._kept)
            self._kept |= {node.op: node.reason for node in claims.declined.values() if node.code == "kept_on_cpu"}
            ops = {node.target for node in claims.nodes} - {node.target for node in claims.declined}
            if claims.declined:
                # Decomposing the rest makes views that rely on these strides, which a later partitioner's round of
                # decomposition would change. latite's patterns find such an op again.
                ops -= {node.target for node in claims.nodes if _is_permuted(node.meta.get("val"))}
            self._whole_ops[ep] = sorted(filter(_can_stay_whole, ops), key=str)
        return self._whole_ops[ep], None

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        claims = Claims(exported_program, self.options, self._kept)
        declined = list(dict.fromkeys(claims.declined[node] for node in claims.nodes if node in claims.declined))
        self.declined += declined
        listed = "".join(f"\n  {node}" for node in declined[:MAX_LISTED]) + "\n  ..." * (len(declined) > MAX_LISTED)
        outcome = (
            f"latite takes {len(claims.groups)} partitions, and leaves {len(declined)} nodes to ExecuTorch{listed}"
        )
        most = self.options.get("max_partitions")
        if self.strict and (declined or len(claims.groups) > 1):
            raise UnsupportedError(f"strict is set, and {outcome}")
        if most is not None and len(claims.groups) > most:
            raise UnsupportedError(f"max_partitions is {most}, and {outcome}")
        if declined:
            log.warning("%s", outcome)

        # The tag is part of a module's name, which must differ from those of an earlier round.
        tags = {f"latite_{group[-1].name}": group for group in claims.groups}
        for tag, group in tags.items():
            for node in group:
                node.meta["delegation_tag"] = tag
        tag_constant_data(exported_program)
        tag_mutated_buffer(exported_program)
        if self.share_state:
            self._check_sharing(claims)
        spec = DelegationSpec(LatiteBackend.__name__, compile_specs(self.options, self.share_state))
        return PartitionResult(exported_program, dict.fromkeys(tags, spec))

    def _check_sharing(self, claims: Claims) -> None:
        """A buffer on the device and ExecuTorch's own copy of it would drift apart."""
        for node, (name, _) in claims.stored.items():
            tags = {user.meta.get("delegation_tag") for user in node.users}
            if name in claims.writers and "delegation_tag" in node.meta:
                self._buffers_inside.add(name)
            elif name in claims.writers or None in tags or len(tags) > 1:
                self._buffers_outside.add(name)
        if torn := sorted(self._buffers_inside & self._buffers_outside):
            raise UnsupportedError(
                f"share_state is set, but `{torn[0]}` is on the device in one method, and is used outside a single "
                "partition in another; merge the methods into one, or see why that one is split in `declined`"
            )


def _can_stay_whole(op: object) -> bool:
    """PyTorch keeps no view, and no op that may give back its operand."""
    return isinstance(op, OpOverload) and _check_valid_to_preserve(op)


def _is_permuted(value: object) -> bool:
    return isinstance(value, torch.Tensor) and not is_contiguous_or_false(value)
