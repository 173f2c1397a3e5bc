"""Whole models and single ops in f16, beside PyTorch CUDA.

On the host a model takes and gives f32. A single op takes f16, since the bytes of its operands decide its time.
"""

import os
from functools import partial

import networks
import pytorch
import torch
from harness import Case, Figures, Runner, Suite, Timer, cosine, host_ms, one_line
from latite_runner import Program

MATRIX_CORES = "cooperativeMatrix,cooperativeMatrix2"


def export(case: Case) -> None:
    model, inputs = networks.load(case.name)
    pytorch.save_answer(case, model(*inputs))
    if case.name in networks.OPS:
        model, inputs = model.half(), networks.in_f16(inputs)
    pytorch.export(case, model, {"0": inputs})


def latite(
    case: Case, precision: str = "f16", disable: str = "", baseline: bool = False, flags: tuple[str, ...] = ()
) -> Timer:
    case.once("pt2", export)
    if disable or baseline:
        # The extras are many short pieces of work, which fill the gaps between the few long ones.
        os.nice(8)
    return partial(Program(case, "--precision", precision, baseline=baseline, disable=disable).bench, *flags)


def cuda(case: Case) -> Timer:
    """The GPU times of eager PyTorch and of `torch.compile`, and the other figures of the faster."""
    model, host = networks.load(case.name)
    is_op = case.name in networks.OPS
    host = tuple(tensor.pin_memory() for tensor in (networks.in_f16(host) if is_op else host))
    inputs = networks.in_f16(tuple(tensor.cuda() for tensor in host))
    model = model.cuda().half()
    for weight in model.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.to(memory_format=torch.channels_last)
    output = model(*inputs)
    result = torch.empty(output.shape, dtype=output.dtype if is_op else torch.float32).pin_memory()
    steps, notes = {}, pytorch.machine()
    for way in ("eager", "compiled"):
        try:
            function = model if way == "eager" else pytorch.compiled(model, inputs, case.settings.compile_until)
            steps[way] = pytorch.replayed(partial(function, *inputs))
        except Exception as error:
            notes[f"{way}_error"] = one_line(error)
    if not steps:
        raise RuntimeError(notes["eager_error"])
    case.once("pt2", export)

    def host_to_host(step: pytorch.Step) -> None:
        for target, source in zip(inputs, host, strict=True):
            same = source.dtype == target.dtype
            target.copy_(source if same else source.cuda(non_blocking=True), non_blocking=True)
        result.copy_(step().to(result.dtype))

    def timer() -> Figures:
        seconds = case.settings.seconds / 2
        times = {way: pytorch.gpu_ms(step, seconds) for way, step in steps.items()}
        best = min(times, key=times.__getitem__)
        figures = {"gpu_ms": times[best], "median_ms": host_ms(partial(host_to_host, steps[best]), seconds)}
        figures["cosine"] = cosine(result.numpy(), pytorch.answer(case))
        return figures | {f"{way}_ms": time for way, time in times.items()} | notes

    return timer


PLAIN = partial(latite, disable=MATRIX_CORES)
ARITHMETIC = partial(PLAIN, precision="f16-arithmetic")
RUNNERS: dict[str, Runner] = {"latite": latite, "cuda": cuda}
EXTRAS: dict[str, Runner] = {
    "latite-plain": PLAIN,
    "latite-arithmetic": ARITHMETIC,
    "baseline": partial(latite, baseline=True),
    "baseline-plain": partial(PLAIN, baseline=True),
    "baseline-arithmetic": partial(ARITHMETIC, baseline=True),
}
MODELS = Suite(list(networks.MODELS), RUNNERS, EXTRAS)
OPS = Suite(list(networks.OPS), RUNNERS, {"baseline": EXTRAS["baseline"]})
BATCH = Suite(["resnet50:32"], RUNNERS | {"latite-in-place": partial(latite, flags=("--in-place",))}, OPS.extras)
