"""Counts what is left of models after latite's partitioner, and after ExecuTorch's Vulkan partitioner.

Usage: partitions.py MODEL.pt2...

Each has its default options. Only the counts matter here, so neither backend compiles its partitions.
"""

import operator
import sys
from unittest import mock

import torch
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.vulkan.vulkan_preprocess import VulkanBackend
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.exir.backend.backend_details import PreprocessResult
from executorch.exir.backend.partitioner import Partitioner
from latite.executorch import LatiteBackend, LatitePartitioner
from torch.export import ExportedProgram


def _empty_results(programs: dict[str, list[ExportedProgram]], _: object) -> dict[str, list[PreprocessResult]]:
    return {method: [PreprocessResult(b"") for _ in parts] for method, parts in programs.items()}


def count(exported: ExportedProgram, partitioner: Partitioner) -> tuple[int, int]:
    """The delegate calls, and the nodes that are left to ExecuTorch."""
    with (
        mock.patch.object(LatiteBackend, "preprocess_multimethod", _empty_results),
        mock.patch.object(VulkanBackend, "preprocess_multimethod", _empty_results),
    ):
        config = EdgeCompileConfig(_check_ir_validity=False)
        edge = to_edge_transform_and_lower(exported, partitioner=[partitioner], compile_config=config)
    ops = [node.target for node in edge.exported_program().graph.nodes if node.op == "call_function"]
    calls = ops.count(torch.ops.higher_order.executorch_call_delegate)
    return calls, len(ops) - calls - ops.count(operator.getitem)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for path in sys.argv[1:]:
        for partitioner in [LatitePartitioner(), VulkanPartitioner()]:
            calls, left = count(torch.export.load(path), partitioner)
            print(f"{path}: {type(partitioner).__name__} makes {calls} delegate calls, and leaves {left} nodes")
