"""PyTorch's two parts in a benchmark: the source of each model and its answer, and the CUDA yardstick."""

import signal
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from harness import Case, median_of
from safetensors.numpy import load_file
from safetensors.torch import save_file
from torch import Tensor, nn

Step = Callable[[], Tensor]


def export(case: Case, model: nn.Module, runs: dict[str, tuple[Tensor, ...]], dynamic_shapes: Any = None) -> None:
    """Writes the model, traced on the first run, and the inputs of each run."""
    program = torch.export.export(model, next(iter(runs.values())), dynamic_shapes=dynamic_shapes)
    torch.export.save(program, case.folder / "model.pt2")
    names = [str(name) for name in program.graph_signature.user_inputs]
    for run, inputs in runs.items():
        save_file(dict(zip(names, inputs, strict=True)), case.folder / f"in.{run}.safetensors")


def save_answer(case: Case, output: Tensor, run: str = "0") -> None:
    save_file({"output0": output.cpu().contiguous()}, case.folder / f"out.{run}.safetensors")


def answer(case: Case) -> np.ndarray:
    return load_file(case.folder / "out.0.safetensors")["output0"]


def compiled(model: nn.Module, inputs: Sequence[Tensor], deadline: float) -> Callable[..., Tensor]:
    # An interrupt, since the compiler catches other exceptions and goes on.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(max(1, int(deadline - time.monotonic())))
    try:
        function = torch.compile(model)
        function(*inputs)
        return function
    except KeyboardInterrupt:
        raise TimeoutError("out of time") from None
    finally:
        signal.alarm(0)


def replayed(step: Step) -> Step:
    """The step as a CUDA graph, or as it is if it waits for the GPU, which a graph cannot."""
    for _ in range(2):
        step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    except RuntimeError:
        return step
    finally:
        torch.cuda.set_sync_debug_mode("default")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = step()

    # A graph holds only the addresses of its tensors, and `step` keeps them alive.
    def replay(_alive: Step = step) -> Tensor:
        graph.replay()
        return output

    return replay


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
