"""Small linear systems, functions of complex numbers, special functions, losses and dynamic quantization."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from harness import Function, Refused, coins
from torch import linalg, special
from torch.export import Dim

QUANTIZED = torch.ops.quantized_decomposed


def test_small_linear_systems(cli, decompose):
    def model(a, b):
        definite = a @ a.mT + torch.eye(3)
        return {
            "inverse": [a.inverse(), linalg.matrix_power(a, -3), linalg.inv_ex(a * torch.tensor([1, 0, 1]))[1]],
            "solved": [linalg.solve(a, b), linalg.solve(a[0], b[0, :, 0]), linalg.solve(a, b.mT, left=False)],
            "determinant": [a.det(), linalg.slogdet(a), definite.logdet()],
            "triangular": [linalg.cholesky(definite), linalg.solve_triangular(definite, b, upper=True)],
        }

    def inputs(batch):
        # The greatest elements lie off the diagonal, and one on it is 0, so that rows must be swapped.
        a = torch.randn(batch, 3, 3) / 2 + 3 * torch.eye(3)[[2, 1, 0]]
        a[:, 0, 0] = 0
        return {"a": a, "b": torch.randn(batch, 3, 2)}

    batch = {0: Dim("batch", min=4)}
    cli.check(model, inputs(5), inputs(4), dynamic={"a": batch, "b": batch}, decompose=decompose)


def test_a_singular_matrix_fails_the_run_and_a_large_one_is_refused(cli):
    program = cli.lower(cli.export(linalg.inv, {"a": torch.eye(2)}))
    with pytest.raises(Refused, match="inv"):
        cli.run(program, {"a": torch.ones(2, 2)})
    with pytest.raises(Refused, match="rows up to 64"):
        cli.lower(cli.export(linalg.inv, {"a": torch.eye(65)}))


def test_complex_functions(cli):
    def model(z, w, bias):
        unary = "reciprocal sgn exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan sinh cosh tanh sigmoid"
        return {
            "unary": {name: getattr(z, name)() for name in unary.split()},
            "edges": [(z * 0).sgn(), (z + 200).tanh(), z**w, 2**z, z == w, z != z, z.isfinite(), z.isreal()],
            "reduced": [z.cumprod(1), z.prod(0), z.prod(), z.var(1), z.std(), linalg.vector_norm(z, dim=1)],
            "products": [z.mH @ w, torch.vdot(z[0], w[0]), z[0].outer(w[1]), F.linear(z, w, bias)],
            "convolved": F.conv1d(z[None], w[:, None, :2].repeat(1, 3, 1), bias),
            "hermitian": [torch.fft.hfft(z), torch.fft.ihfft2(z.real, norm="forward")],
        }

    z, w = torch.randn(2, 3, 5, dtype=torch.complex64)
    w[0, 0] = z[0, 0]
    cli.check(Function(model, bias=torch.randn(3, dtype=torch.complex64)), {"z": z, "w": w})


def test_special_functions(cli):
    def model(x, p):
        bessel = [special.i0(x), special.i1(x), special.i0e(x * 9), special.i1e(x * 9)]
        return (
            bessel,
            x.digamma(),
            special.erfcx(x.abs() * 3),
            special.log_ndtr(x),
            special.ndtri(p),
            (p + 2).mvlgamma(3),
        )

    p = torch.tensor([0, 1e-30, 1e-9, 9e-4, 2e-3, 0.3, 0.5, 0.9, 0.9999, 1])
    cli.check(model, {"x": torch.linspace(-24.3, 24.7, 71), "p": p})


def test_losses(cli):
    def model(x, y, signs, labels):
        p, q, weight = x.sigmoid(), y.softmax(1), y[0].exp()
        return {
            "regression": [F.huber_loss(x, y, delta=0.7), F.smooth_l1_loss(x, y, beta=0, reduction="none")],
            "binary": [
                F.binary_cross_entropy(p, q, weight),
                F.binary_cross_entropy_with_logits(x * 50, q, pos_weight=weight),
            ],
            "distributions": [F.kl_div(x, q, reduction="batchmean"), F.poisson_nll_loss(x, weight, full=True)],
            "classes": [F.cross_entropy(x, target, weight, label_smoothing=0.2) for target in (q, labels)],
            "margins": [F.cosine_embedding_loss(x, y, signs), F.triplet_margin_loss(x, y, p, swap=True)],
            "signed": [F.margin_ranking_loss(x[:, 0], y[:, 0], signs), F.soft_margin_loss(x[:, 0], signs)],
        }

    labels = torch.tensor([0, 4, -100, 2])
    cli.check(model, {"x": torch.randn(4, 5), "y": torch.randn(4, 5), "signs": coins(4) * 2.0 - 1, "labels": labels})


def test_dynamic_quantization_needs_no_f64(cli):
    def model(x):
        results = []
        for choose in (QUANTIZED.choose_qparams.tensor, QUANTIZED.choose_qparams_symmetric.tensor):
            for levels in [(-128, 127, torch.int8), (0, 255, torch.uint8)]:
                scale, zero = choose(x, *levels[:2], 2**-12, levels[2])
                codes = QUANTIZED.quantize_per_tensor.tensor(x, scale, zero, *levels)
                results += [codes, QUANTIZED.dequantize_per_tensor.tensor(codes, scale, zero, *levels)]
        scale, zero = QUANTIZED.choose_qparams_per_token_asymmetric(x, torch.int8)
        codes = QUANTIZED.quantize_per_token(x, scale, zero, -128, 127, torch.int8)
        return results, zero, QUANTIZED.dequantize_per_token(codes, scale, zero, -128, 127, torch.int8, torch.float32)

    runs = [{"x": x} for x in (torch.randn(3, 16) + 1, torch.rand(3, 16) * 1e-4, torch.zeros(3, 16))]
    cli.check(model, *runs, options=["--target", "android-2022"], atol=1e-8)


def test_edges_that_pytorchs_operator_tests_found(cli):
    def model(x, grid, counts):
        whole = {"dtype": torch.int64}
        image = x.expand(1, 1, -1, -1)
        return {
            "truncated": [torch.arange(2.1, -2.9, -1.0, **whole), torch.linspace(4.3, -3, 50, **whole)],
            "powers": torch.logspace(1.2, 3.7, 5, **whole),
            "bools": [torch.kron(x[:2] > 0, x[3:5] < 0), (counts > 3).lgamma()],
            "differences": [x.diff(n=0, prepend=x), x[:, :2].diff(n=3)],
            "empty": linalg.matrix_norm(x[:0, :0].float(), 1),
            "nearest": [F.grid_sample(image, grid, "nearest", align_corners=aligned) for aligned in (False, True)],
            "overflowing": F.soft_margin_loss(x * 0 + 4, x * 0 - 3),
        }

    inputs = {"x": torch.randn(40, 50).half(), "grid": (torch.rand(1, 20, 20, 2) * 2 - 1).half()}
    cli.check(model, inputs | {"counts": torch.arange(6)}, atol=0)


def test_norms_of_mixed_types(cli, decompose):
    def model(x, weight):
        return F.rms_norm(x, (32,), weight), F.layer_norm(x, (32,), weight, weight), F.group_norm(x, 4, weight, weight)

    cli.check(model, {"x": torch.randn(3, 32).half() * 400, "weight": torch.randn(32)}, decompose=decompose, atol=1e-3)


def test_an_op_that_takes_only_real_tensors_says_so(cli):
    with pytest.raises(Refused, match="acosh.*for real tensors only"):
        cli.lower(cli.export(torch.acosh, {"z": torch.randn(3, dtype=torch.complex64)}))
