"""The GPU's peak rates: a large matrix product beside cuBLAS, and bitwise ops beside a device copy."""

import pytorch
import torch
from harness import Case, Figures, Suite, Timer
from latite_runner import Program
from networks import FirstOutput
from torch import Tensor

SIDE = 4096
# Several times the largest GPU cache.
OPERAND_BYTES = 1 << 28


def matrices(case: Case) -> list[Tensor]:
    torch.manual_seed(0)
    dtype = torch.float16 if case.name.endswith("f16") else torch.float32
    return [torch.randn(SIDE, SIDE).to(dtype) for _ in range(2)]


def export_matmul(case: Case) -> None:
    """In `linear` the second operand is a weight, which may be packed when lowering; in `product` it is an input."""
    a, b = matrices(case)
    linear = torch.nn.Linear(1, 1, bias=False)
    linear.weight = torch.nn.Parameter(b)
    model, inputs = (linear, (a,)) if case.name.startswith("linear") else (FirstOutput(torch.matmul), (a, b))
    pytorch.export(case, model, {"0": inputs})
    # In f32, since a CPU may take minutes over an f16 product of this size.
    pytorch.save_answer(case, model.float()(*(tensor.float() for tensor in inputs)))


def teraflops(milliseconds: float) -> Figures:
    return {"tflops": 2 * SIDE**3 / milliseconds / 1e9}


def latite_matmul(case: Case) -> Timer:
    case.once("pt2", export_matmul)
    program = Program(case, "--precision", case.name[-3:])
    return lambda: (figures := program.bench("--profile")) | teraflops(figures["kernel_ms"])


def cublas(case: Case) -> Timer:
    """Without TF32, and with f32 sums throughout."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    a, b = (matrix.cuda() for matrix in matrices(case))
    b = b.T if case.name.startswith("linear") else b
    return lambda: teraflops(pytorch.gpu_ms(lambda: a @ b, case.settings.seconds)) | pytorch.machine()


def export_bitwise(case: Case) -> None:
    op, _, dtype_name = case.name.partition("-")
    model = FirstOutput(lambda a, b: a | b if op == "or" else ((a & b) ^ ~a) | (b >> 3))

    def operand() -> Tensor:
        words = torch.empty(OPERAND_BYTES // 8, dtype=torch.int64).random_(-(2**63), None)
        return words.view(torch.int8) < 0 if dtype_name == "bool" else words.view(getattr(torch, dtype_name))

    inputs = (operand(), operand())
    pytorch.export(case, model, {"0": inputs})
    pytorch.save_answer(case, model(*inputs))


def bandwidth(operands: int, milliseconds: float) -> Figures:
    return {"gb_per_s": operands * OPERAND_BYTES / milliseconds / 1e6}


def latite_bitwise(case: Case) -> Timer:
    case.once("pt2", export_bitwise)
    program = Program(case)
    return lambda: (figures := program.bench("--profile")) | bandwidth(3, figures["kernel_ms"])


def device_copy(case: Case) -> Timer:
    source, target = (torch.randint(256, (OPERAND_BYTES,), dtype=torch.uint8).cuda() for _ in range(2))
    return lambda: bandwidth(2, pytorch.gpu_ms(lambda: target.copy_(source), case.settings.seconds)) | pytorch.machine()


MATMUL = Suite(["linear-f16", "product-f16", "linear-f32", "product-f32"], {"latite": latite_matmul, "cuda": cublas})
BITWISE = Suite(
    ["or-bool", "or-int8", "or-int16", "or-int32", "or-int64", "chain-int32"],
    {"latite": latite_bitwise, "cuda": device_copy},
)
