"""PyTorch's two parts in a benchmark: the source of each model and its answer, and the CUDA yardstick."""

from collections.abc import Callable
from typing import Any

import torch
from harness import Case, median_of
from safetensors.torch import save_file
from torch import Tensor, nn


def save(case: Case, model: nn.Module, example: tuple[Tensor, ...], dynamic_shapes: Any = None) -> list[str]:
    """Writes the model, and gives the names of its inputs."""
    torch.set_grad_enabled(False)
    program = torch.export.export(model, example, dynamic_shapes=dynamic_shapes)
    torch.export.save(program, case.folder / "model.pt2")
    return [str(name) for name in program.graph_signature.user_inputs]


def export(case: Case, model: nn.Module, runs: list[tuple[Tensor, ...]], dynamic_shapes: Any = None) -> None:
    """Writes the model, and the inputs and expected output of each run."""
    names = save(case, model, runs[0], dynamic_shapes)
    for number, inputs in enumerate(runs):
        save_file(dict(zip(names, inputs, strict=True)), case.folder / f"in.{number}.safetensors")
        save_file({"output0": model(*inputs).contiguous()}, case.folder / f"out.{number}.safetensors")


def captured(step: Callable[[], Tensor]) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    for _ in range(3):
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = step()
    return graph, output


def gpu_ms(step: Callable[[], object], seconds: float) -> float:
    """The time between two events on the GPU. An untimed step keeps it busy while the timed one is launched."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)

    def sample() -> float:
        step()
        start.record()
        step()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))

    return median_of(sample, seconds)


def machine() -> dict[str, str]:
    return {"device": torch.cuda.get_device_name(), "version": str(torch.__version__)}
