"""What `--quantize` makes of weights, beside plain rounding in PyTorch."""

import latite
import pytest
import torch
import torch.nn.functional as F
from harness import Function, Refused
from safetensors.torch import save_file
from torch import nn


def plainly_rounded(weight, bits):
    """As llama.cpp's Q4_0 and Q5_0: a group's largest weight takes the lowest code."""
    levels, rounded = 2 ** (bits - 1), []
    for group in weight.split(32, 1):
        scale = group.gather(1, group.abs().argmax(1, keepdim=True)) / -levels
        rounded.append((group / scale).nan_to_num().round().clamp(-levels, levels - 1) * scale)
    return torch.cat(rounded, 1)


def error(got, want):
    return float((torch.as_tensor(got) - want).double().norm() / want.double().norm())


def lowered(layer, x, **options):
    model = Function(lambda x, layer: layer(x), layer=layer.requires_grad_(False))
    program = latite.lower(model, {"x": x}, strict=True, target="host", **options)
    return lambda x: program(x)["output0"]


# At the two extremes f16 cannot hold the scales.
@pytest.mark.parametrize(("bits", "size"), [(4, 0.02), (5, 1e-7), (6, 1e7)])
def test_searched_scales_beat_plain_rounding(bits, size):
    torch.manual_seed(0)
    layer, x = nn.Linear(104, 150, bias=False), torch.eye(104)
    nn.init.normal_(layer.weight, std=size).data[3, :32] = 0
    got, want = lowered(layer, x, quantize=f"q{bits}")(x).T, layer.weight
    plain = error(plainly_rounded(want, bits), want)
    assert 0.8 * plain < error(got, want) < 0.96 * plain


@pytest.mark.parametrize("rows", [1, 104])
def test_weights_that_lean_to_one_side_get_zero_points(rows):
    torch.manual_seed(0)
    layer, x = nn.Linear(104, 150, bias=False), torch.eye(104)[:rows]
    layer.weight.data = (torch.rand(150, 104) - 0.2) * torch.randn(150, 1).sign()
    got, want = lowered(layer, x, quantize="q4")(x).T, layer.weight[:, :rows]
    assert error(got, want) < 0.75 * error(plainly_rounded(layer.weight, 4)[:, :rows], want)


def test_calibration_lowers_the_error_on_other_inputs():
    torch.manual_seed(0)
    # The width takes two blocks of moments, and a short group.
    width = 1064
    mixing, gains = torch.randn(24, width), torch.randn(width).exp()
    sample, x = ((torch.randn(rows, 24) @ mixing + torch.randn(rows, width)) * gains for rows in (1000, 1000))
    layer = nn.Linear(width, 70, bias=False)
    plain, fitted, lone, blank = (
        error(lowered(layer, x, quantize="q4", calibrate=[{"x": rows} for rows in samples])(x), layer(x))
        for samples in ([], [sample], [sample * (torch.arange(1000) == 0)[:, None]], [0 * x])
    )
    assert fitted < 0.4 * plain and lone < 1.5 * plain and blank == plain


def test_bits_go_to_tables_attention_and_patterns(cli):
    def model(tokens, table, q, k, v, out, head):
        x = table(tokens)
        return head(out(F.scaled_dot_product_attention(q(x), k(x), v(x))))

    layers = {name: nn.Linear(128, 128, bias=False) for name in ("q", "k", "v", "out")}
    module = Function(model, table=nn.Embedding(200, 128), **layers, head=nn.Linear(128, 200, bias=False))
    path = cli.export(module, {"tokens": torch.randint(200, (1, 1, 5))})

    def bits(*options):
        report = cli.report(path, "--quantize", *options)
        # Codes are stored no wider than they are, and scales in f16.
        assert 0 <= report["weight_bytes"] - sum(layer["bytes_after"] for layer in report["quantized"]) < 2000
        return {layer["name"]: layer["bits"] for layer in report["quantized"]}

    assert bits("q4") == {"table": 6, "q": 6, "k": 6, "v": 6, "out": 4, "head": 6}
    assert bits("q6") == {"table": 8, "q": 8, "k": 8, "v": 8, "out": 6, "head": 8}
    chosen = bits("q5", "--quantize-layer=?=q4", "--quantize-layer=v=q6", "--quantize-layer=h*=q8")
    assert chosen == {"table": 6, "q": 4, "k": 4, "v": 6, "out": 5, "head": 8}
    assert "4 in 1 layer" in cli.call("report", path, "--quantize=q4")
    with pytest.raises(Refused, match="sample 1 cannot be run"):
        save_file({"tokens": torch.full((1, 1, 5), 200)}, cli.folder / "bad.safetensors")
        cli.report(path, "--quantize=q4", f"--calibrate={cli.folder / 'bad.safetensors'}")


def test_methods_share_a_weight_that_only_one_has_samples_for(tmp_path):
    layer, sizes = nn.Linear(512, 512, bias=False), []
    inputs = {"x": torch.randn(600, 512).cumsum(1), "y": torch.randn(600, 512)}
    model = Function(lambda x, layer: layer(x), layer=layer)
    methods = {name: torch.export.export(model, (), {name: rows}) for name, rows in inputs.items()}
    for samples in ([], [{"x": inputs["x"]}]):
        latite.lower(methods, output=tmp_path / "m.ltp", target="host", quantize="q4", calibrate=samples)
        sizes.append((tmp_path / "m.ltp").stat().st_size)
    assert sizes[0] == sizes[1]
