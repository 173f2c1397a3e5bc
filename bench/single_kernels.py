"""Single kernels by GPU time: a large matrix product beside cuBLAS, and bitwise ops beside a device copy."""

from typing import TYPE_CHECKING

from harness import Case, Export, Figures, Runner, Suite, wait_for_turn
from latite_runner import Program

if TYPE_CHECKING:
    from torch import Tensor


def side(case: Case) -> int:
    return 128 if case.settings.small else 4096


def operand_bytes(case: Case) -> int:
    """Several times the largest GPU cache."""
    return 1 << (16 if case.settings.small else 28)


def matrices(case: Case) -> list["Tensor"]:
    import torch

    torch.manual_seed(0)
    dtype = torch.float16 if case.name.endswith("f16") else torch.float32
    return [torch.randn(side(case), side(case)).to(dtype) for _ in range(2)]


def export_matmul(case: Case) -> None:
    """In `linear` the second operand is a weight, which may be packed when lowering; in `product` it is an input."""
    import pytorch
    import torch
    from safetensors.torch import save_file

    class Product(torch.nn.Module):
        def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
            return a @ b

    a, b = matrices(case)
    linear = torch.nn.Linear(1, 1, bias=False)
    linear.weight = torch.nn.Parameter(b)
    model, inputs = (linear, {"input": a}) if case.name.startswith("linear") else (Product(), {"a": a, "b": b})
    pytorch.save(case, model, tuple(inputs.values()))
    save_file(inputs, case.folder / "in.0.safetensors")
    # In f32, since a CPU may take minutes over an f16 product of this size.
    expected = model.float()(*(tensor.float() for tensor in inputs.values()))
    save_file({"output0": expected.detach()}, case.folder / "out.0.safetensors")


def teraflops(case: Case, milliseconds: float) -> Figures:
    return {"tflops": 2 * side(case) ** 3 / milliseconds / 1e9}


def latite_matmul(case: Case) -> Figures:
    figures = Program(case, "program", "--precision", case.name[-3:]).bench(profile=True)
    return figures | teraflops(case, figures["kernel_ms"])


def cublas(case: Case) -> Figures:
    """Without TF32, and with f32 sums throughout."""
    import pytorch
    import torch

    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    a, b = (matrix.cuda() for matrix in matrices(case))
    b = b.T if case.name.startswith("linear") else b
    wait_for_turn()
    return teraflops(case, pytorch.gpu_ms(lambda: a @ b, case.settings.seconds)) | pytorch.machine()


def export_bitwise(case: Case) -> None:
    import pytorch
    import torch

    op, _, dtype_name = case.name.partition("-")

    class Bitwise(torch.nn.Module):
        def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
            return a | b if op == "or" else ((a & b) ^ ~a) | (b >> 3)

    def operand() -> torch.Tensor:
        words = torch.empty(operand_bytes(case) // 8, dtype=torch.int64).random_(-(2**63), None)
        return words.view(torch.int8) < 0 if dtype_name == "bool" else words.view(getattr(torch, dtype_name))

    pytorch.export(case, Bitwise(), [(operand(), operand())])


def gigabytes_per_second(case: Case, operands: int, milliseconds: float) -> Figures:
    return {"gb_per_s": operands * operand_bytes(case) / milliseconds / 1e6}


def latite_bitwise(case: Case) -> Figures:
    figures = Program(case, "program").bench(profile=True)
    return figures | gigabytes_per_second(case, 3, figures["kernel_ms"])


def device_copy(case: Case) -> Figures:
    import pytorch
    import torch

    source, target = (torch.randint(256, (operand_bytes(case),), dtype=torch.uint8, device="cuda") for _ in range(2))
    wait_for_turn()
    milliseconds = pytorch.gpu_ms(lambda: target.copy_(source), case.settings.seconds / 2)
    return gigabytes_per_second(case, 2, milliseconds) | pytorch.machine()


MATMUL = Suite(
    cases=["linear-f16", "product-f16", "linear-f32", "product-f32"],
    runners={"latite": Runner(latite_matmul, (Export("pt2", export_matmul),)), "cuda": Runner(cublas, ())},
)
BITWISE = Suite(
    cases=["or-bool", "or-int8", "or-int16", "or-int32", "or-int64", "chain-int32"],
    runners={"latite": Runner(latite_bitwise, (Export("pt2", export_bitwise),)), "cuda": Runner(device_copy, ())},
)
