"""Reductions, products, network layers and signal processing."""

import re

import pytest
import torch
import torch.nn.functional as F
import torchvision
from harness import Function, coins
from torch import nn

INF, NAN = float("inf"), float("nan")


def test_reductions(cli, decompose):
    def model(x, n, holes):
        return {
            "sums": [x.sum(), x.sum((0, -1), True), n.sum(1), n.prod(0), x.mean(1), n.mean(0, dtype=torch.float32)],
            "extremes": [x.amax((1, 2)), n.amin(0), x.max(), x.min(1), x.aminmax(dim=2), x.argmax(keepdim=True)],
            "truth": [n.any(), n.all(1), (x > 2).any((0, 2), True), n.byte().any(0), n.count_nonzero(1)],
            "spread": [x.var(), x.std(1, False), torch.var_mean(x, (0, 1), correction=2), torch.std_mean(x, 2)],
            "norms": [torch.linalg.vector_norm(x, p, 1) for p in (0, 1, 2, 3, INF, -INF)] + [x.norm(), F.normalize(x)],
            "matrix": [torch.linalg.matrix_norm(x), torch.linalg.norm(x[0], 1), torch.linalg.norm(x[0], -INF)],
            "holes": [holes.nansum(0), holes.nanmean(1), holes.amax(1), holes.argmin(1), holes.logsumexp(1)],
            "running": [x.cumsum(1), n.cumprod(1), n.cummax(1), x.cummin(2), (x * 40).logcumsumexp(2), x.diff(2)],
            "others": [x[0].trace(), x.sum_to_size(4, 1), F.cosine_similarity(x, x[:1]), F.mse_loss(x, -x)],
            "distances": [
                torch.cdist(x, x[0] + 1),
                torch.cdist(x, x + 1, 1),
                F.pdist(x[0]),
                F.pairwise_distance(*x[:2]),
            ],
        }

    holes = torch.tensor([[1.0, NAN, 3], [-INF, -INF, -INF], [0.5, 200, -1]])
    cli.check(
        model, {"x": torch.randn(3, 4, 5), "n": torch.randint(-2, 3, (3, 6)).int(), "holes": holes}, decompose=decompose
    )


def test_the_first_of_tied_extremes_wins(cli):
    x = -3 - torch.rand(6, 1300)
    for row, ties in enumerate([(2, 3), (63, 64), (127, 128, 1200), (511, 512, 1024), (900, 1025, 1299)]):
        x[row, list(ties)] = -2.0
    x[5] = -INF
    cli.check(lambda x: [x.argmax(1), (-x).argmin(1), x.max(1), x.t().argmax(0), x.argmax()], {"x": x}, rtol=0, atol=0)


def test_sorting_and_searching(cli, decompose):
    def model(x, n):
        edges = x[0].sort().values
        return {
            "sorted": [
                x.sort(),
                x.argsort(0, True),
                n.sort(stable=True, descending=True),
                x.topk(3),
                x.topk(1, 0, False),
            ],
            "ranked": [x.kthvalue(2), x.median(), x.median(0)],
            "searched": [torch.bucketize(x, edges), torch.bucketize(x, edges, right=True, out_int32=True)],
            "batched": torch.searchsorted(n.sort().values, n - 1, side="right"),
        }

    cli.check(model, {"x": torch.randn(4, 37), "n": torch.randint(5, (3, 16))}, decompose=decompose)


def test_products(cli, decompose):
    def model(x, w, v, n):
        return {
            "matmul": [
                x @ w,
                x @ v,
                v @ w,
                v @ v,
                x[:, None] @ x.mT,
                n @ n.t(),
                F.linear(x, w.t(), w[0]),
                F.linear(x, v),
            ],
            "added": [torch.addmm(w[0], x[0], w, beta=0.5, alpha=2), torch.baddbmm(v[:3] * NAN, x, x.mT, beta=0)],
            "more": [torch.addbmm(v, x.mT, x), torch.addmv(w[0], w.t(), v), torch.addr(w, v, w[0]), v.outer(n[0])],
            "tensors": [x.inner(x), torch.tensordot(x, x, ([0, 2], [0, 2])), x[0].kron(w), torch.linalg.vecdot(x, v)],
            "others": [torch.linalg.cross(x, x.flip(0), dim=1), F.bilinear(x[0], x[1], x[:, :1] * w[:, :4], v[:2])],
            "einsum": [
                torch.einsum("bij,bkj->bik", x, x),
                torch.einsum("...j,jk", x, w),
                torch.einsum("ii->i", w[:, :4]),
                torch.einsum("bij,jk,k->ib", x, w, w[0]),
                torch.einsum("bij,bij->j", x, x[:1]),
                torch.einsum("i,j", v, v),
            ],
        }

    inputs = {"x": torch.randn(2, 3, 4), "w": torch.randn(4, 5), "v": torch.randn(4), "n": torch.randint(-9, 9, (2, 5))}
    cli.check(model, inputs, decompose=decompose)


def each_layer(**layers):
    """Applies the layers whose names end in a digit to the input with that many spatial axes."""
    return Function(lambda *x, **all: {name: f(x[int(name[-1]) - 1]) for name, f in all.items()}, **layers)


def images():
    return {"line": torch.randn(2, 4, 11), "plane": torch.randn(2, 4, 9, 8), "volume": torch.randn(1, 4, 5, 6, 7)}


def test_convolutions(cli, decompose):
    model = each_layer(
        strided1=nn.Conv1d(4, 3, 3, 2, 2, 2),
        normed1=nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 6, 3), dim=2),
        same2=nn.Conv2d(4, 6, (2, 4), padding="same", groups=2),
        depthwise2=nn.Conv2d(4, 8, 3, (2, 1), 1, groups=4, bias=False, padding_mode="reflect"),
        plain3=nn.Conv3d(4, 2, 2, padding=(1, 0, 1)),
        up1=nn.ConvTranspose1d(4, 2, 4, 2, 1),
        up2=nn.ConvTranspose2d(4, 6, 3, (2, 3), 1, (1, 2), groups=2, dilation=(1, 2)),
        up3=nn.ConvTranspose3d(4, 2, 2, 2),
        folded2=nn.Sequential(nn.Unfold((2, 3), 2, 1, 2), nn.Fold((9, 8), (2, 3), 2, 1, 2)),
    )
    cli.check(model, images(), decompose=decompose)


def test_pooling(cli, decompose):
    model = each_layer(
        max1=nn.MaxPool1d(3, 2, 1, return_indices=True),
        max2=nn.MaxPool2d((3, 2), dilation=(1, 2), ceil_mode=True, return_indices=True),
        max3=nn.MaxPool3d(2),
        mean1=nn.AvgPool1d(4, 3, 2, ceil_mode=True),
        mean2=nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        mean3=nn.AvgPool3d(2, divisor_override=3),
        adaptive1=nn.AdaptiveAvgPool1d(4),
        adaptive2=nn.AdaptiveAvgPool2d((4, 1)),
        global3=nn.AdaptiveAvgPool3d(1),
        adaptive_max2=nn.AdaptiveMaxPool2d((4, 3), return_indices=True),
        power2=nn.LPPool2d(2, 2),
        undone2=Function(lambda: None),
    )
    model.undone2.forward = lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)
    cli.check(model, images(), decompose=decompose)


def test_resampling(cli, decompose):
    def model(line, plane, volume, grid, boxes):
        resize, modes = F.interpolate, ("bilinear", "nearest", "bicubic")
        return {
            "nearest": [resize(line, 7), resize(plane, scale_factor=1.7), resize(volume, 4, mode="nearest-exact")],
            "linear": [resize(line, scale_factor=0.6, mode="linear"), resize(volume, (3, 8, 9), mode="trilinear")],
            "planes": [
                resize(plane, (13, 5), mode=mode, align_corners=a) for mode in modes[::2] for a in (False, True)
            ],
            "smoothed": [resize(plane, (4, 3), mode=mode, antialias=True) for mode in modes[::2]],
            "sampled": [
                F.grid_sample(plane, grid, mode, outside, align_corners=mode == "nearest")
                for mode, outside in zip(modes, ("zeros", "border", "reflection"), strict=True)
            ],
            "grid": F.affine_grid(grid[:, :2, :3, 0], [2, 1, 3, 4], align_corners=False),
            "regions": torchvision.ops.roi_align(plane, boxes, (2, 3), 0.5, 2, aligned=True),
        }

    boxes = torch.tensor([[0, 1.0, 2, 9, 12], [1, 0, 0, 15.5, 7]])
    cli.check(model, {**images(), "grid": torch.randn(2, 3, 5, 2), "boxes": boxes}, decompose=decompose)


def test_deformable_convolution(cli):
    def model(x, offset, weight, bias, mask):
        return torchvision.ops.deform_conv2d(x, offset, weight, bias, (2, 1), (1, 0), (1, 2), mask)

    shapes = {"x": (2, 4, 6, 7), "offset": (2, 24, 3, 5), "weight": (6, 2, 3, 2), "bias": (6,), "mask": (2, 12, 3, 5)}
    cli.check(model, {name: torch.randn(shape) for name, shape in shapes.items()})


def test_norms_and_softmax(cli, decompose):
    model = each_layer(
        layer2=nn.LayerNorm((9, 8)),
        rms1=nn.RMSNorm(11),
        group2=nn.GroupNorm(2, 4),
        instance3=nn.InstanceNorm3d(4, affine=True),
        tracked1=nn.InstanceNorm1d(4, track_running_stats=True),
        batch2=nn.BatchNorm2d(4),
        untracked1=nn.BatchNorm1d(4, track_running_stats=False),
        local2=nn.LocalResponseNorm(3),
        softmax2=nn.Softmax(1),
        log_softmax1=nn.LogSoftmax(-1),
    )
    for tensor in model.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.5)
    cli.check(model, images(), decompose=decompose)


def test_norm_statistics_and_losses(cli, decompose):
    def model(x, target):
        return {
            "layer": torch.native_layer_norm(x, [5], None, None, 1e-3),
            "group": torch.native_group_norm(x, None, None, 2, 4, 5, 2, 1e-3),
            "losses": [F.cross_entropy(x, target, x[0, :, 0].abs(), reduction=how) for how in ("none", "mean", "sum")],
        }

    target = torch.tensor([[0, 3, -100, 1, 2], [2, 2, 0, -100, 3]])
    cli.check(model, {"x": torch.randn(2, 4, 5), "target": target}, decompose=decompose)


def test_layer_norm_of_rows_with_a_large_mean(cli):
    x = torch.randn(3, 80) + torch.tensor([[700.0], [-1500.0], [2500.0]])
    # An f32 near 2500 is good to 1.2e-4, while E[x^2] - E[x]^2 would be off by about 0.5.
    cli.check(lambda x: F.layer_norm(x, [80]), {"x": x}, atol=2e-3)


def test_attention(cli, decompose):
    def model(q, k, v, visible, bias):
        attend, scores = F.scaled_dot_product_attention, q @ q.mT[..., :5]
        wide_k, wide_v = k.repeat_interleave(2, 1), v.repeat_interleave(2, 1)
        return {
            "masked": [attend(q, wide_k, wide_v, visible), attend(q, wide_k, wide_v, bias, scale=0.3)],
            "grouped": attend(q, k, v, is_causal=True, enable_gqa=True),
            "ranks": [attend(q[0], k[0, :1], v[0, :1]), attend(q[0, 0], k[0, 0], v[0, 0], visible)],
            "batches": attend(q.view(2, 2, 2, 5, 8), k[:, None], v[:, None], bias[:2, None, None]),
            "by_hand": [scores.masked_fill(~visible[:, :5], low).softmax(-1) @ q for low in (-INF, torch.finfo().min)],
        }

    visible = coins(5, 7)
    visible[:, 1], visible[2] = True, False
    inputs = {"q": torch.randn(2, 4, 5, 8), "k": torch.randn(2, 2, 7, 8), "v": torch.randn(2, 2, 7, 6)}
    cli.check(model, {**inputs, "visible": visible, "bias": torch.randn(4, 5, 7)}, decompose=decompose)


def test_transformer_modules(cli):
    def model(x, padding, attention, transformer):
        return attention(x, x, x, padding), transformer(x, x[:, :3], src_key_padding_mask=padding)

    layers = {"attention": nn.MultiheadAttention(8, 2, batch_first=True)}
    layers["transformer"] = nn.Transformer(8, 2, 1, 1, 16, batch_first=True, norm_first=True)
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    cli.check(Function(model, **layers), {"x": torch.randn(2, 5, 8), "padding": padding})


def test_recurrent_layers(cli, decompose):
    layers = {
        "lstm": nn.LSTM(3, 4, 2, bidirectional=True, batch_first=True),
        "projected": nn.LSTM(3, 4, proj_size=2),
        "gru": nn.GRU(3, 5, bias=False),
        "relu": nn.RNN(3, 4, nonlinearity="relu"),
    }
    cells = {"lstm_cell": nn.LSTMCell(3, 4), "gru_cell": nn.GRUCell(3, 4), "tanh_cell": nn.RNNCell(3, 4)}
    model = Function(
        lambda x, **all: {name: f(x[0] if name in cells else x) for name, f in all.items()}, **layers, **cells
    )
    cli.check(model, {"x": torch.randn(3, 2, 3)}, decompose=decompose)


def test_fourier_transforms(cli, decompose):
    def model(x, sound, window):
        fft, spectrum = torch.fft, torch.stft(sound, 16, 4, window=window, return_complex=True)
        return {
            "one": [fft.fft(x), fft.rfft(x, 9, 1, "ortho"), fft.irfft(fft.rfft(x) * x[..., :4]), fft.ifft(x, 4)],
            "many": [fft.rfft2(x), fft.fftn(x).real, fft.irfft2(fft.rfft2(x, norm="forward"), (5, 7))],
            "helpers": [fft.fftshift(x), fft.ifftshift(x, 1), fft.fftfreq(5, 0.5), fft.rfftfreq(6)],
            "short": [
                spectrum.abs() ** 2,
                torch.stft(sound[0], 8, 3, 6, window[:6], False, normalized=True, return_complex=True),
            ],
        }

    inputs = {"x": torch.randn(2, 5, 6), "sound": torch.randn(2, 50), "window": torch.hann_window(16)}
    cli.check(model, inputs, decompose=decompose, atol=1e-4)


def test_inverse_short_time_transform(cli):
    def model(z, window):
        return torch.istft(z, 16, 4, window=window), torch.istft(z[0], 16, 4, window=window, normalized=True, length=21)

    cli.check(model, {"z": torch.randn(2, 9, 7, dtype=torch.complex64), "window": torch.hann_window(16)})


def test_complex_numbers(cli, decompose):
    def model(x, angle, turns):
        z = torch.view_as_complex(x.view(3, 4, 2))
        w = torch.polar(angle.abs() + 1, angle)
        written = torch.zeros_like(z)
        written[:, :2] = z[:, 2:] * 2
        return {
            "rotary": torch.view_as_real(z * turns[None]).flatten(1),
            "arithmetic": [z + w, 1 - z, z * 2j, z / w, z / angle, -z, z.conj() * z, (1j * angle).exp(), z @ w.t()],
            "parts": [z.real, z.imag, z.abs(), z.angle(), torch.complex(angle, -angle), angle.to(torch.complex64)],
            "moved": [torch.cat([z, w]).t()[1:], z.sum(0), F.pad(z, (1, 0)), torch.where(angle > 0, z, w), written],
        }

    module = Function(model, turns=torch.randn(4, dtype=torch.complex64))
    cli.check(module, {"x": torch.randn(3, 8), "angle": torch.randn(3, 4)}, decompose=decompose)


def test_random_numbers_have_their_distributions(cli):
    def model(weights):
        draws = [torch.rand(4000), torch.randn(4000), torch.randint(3, 9, (4000,)), torch.randperm(50)]
        return *draws, torch.multinomial(weights, 4000, True), torch.bernoulli(weights[1].expand(4000))

    weights = {"weights": torch.tensor([0.1, 0.3, 0.0, 0.6])}
    first, second = cli.run(cli.lower(cli.export(model, weights)), weights, weights)
    uniform, normal, integers, order, choices, flips = (first[f"output{n}"] for n in range(6))
    # Each margin is over four standard errors.
    assert uniform.min() >= 0 and uniform.max() < 1 and uniform.mean() == pytest.approx(0.5, abs=0.02)
    assert [normal.mean(), normal.std()] == pytest.approx([0, 1], abs=0.07)
    assert integers.unique().tolist() == list(range(3, 9))
    assert order.sort().values.tolist() == list(range(50)) != order.tolist()
    assert (choices.bincount() / 4000).tolist() == pytest.approx(weights["weights"].tolist(), abs=0.035)
    assert flips.mean() == pytest.approx(0.3, abs=0.03)
    assert torch.corrcoef(torch.stack([uniform, second["output0"]]))[0, 1].abs() < 0.07


def test_backward_ops(cli):
    aten, wanted = torch.ops.aten, [True] * 3

    def model(x, weight, scale, ids):
        pooled, winners = F.max_pool2d(x, 3, 2, return_indices=True)
        window, sliding = ([3, 2], [2, 2], [1, 1], True, False), ([2, 1], [1, 0], [1, 2])
        down, up = F.conv2d(x, weight, None, *sliding, 2), F.conv_transpose2d(x, weight, None, 2, 1, 1, 2)
        _, *layer = torch.native_layer_norm(x, [7], x[0, 0, 0], None, 1e-5)
        _, *group = torch.native_group_norm(x, scale, None, 2, 4, 56, 2, 1e-5)
        return {
            "embedding": aten.embedding_dense_backward(x[0, 0, :5], ids, 6, 2, True),
            "max": aten.max_pool2d_with_indices_backward(pooled, x, [3, 3], [2, 2], [0, 0], [1, 1], False, winners),
            "mean": aten.avg_pool2d_backward(F.avg_pool2d(x, *window), x, *window, None),
            "adaptive": aten._adaptive_avg_pool2d_backward(pooled, x),
            "down": aten.convolution_backward(down, x, weight, [4], *sliding, False, [0, 0], 2, wanted),
            "up": aten.convolution_backward(up, x, weight, [4], [2, 2], [1, 1], [1, 1], True, [1, 1], 2, wanted),
            "layer": aten.native_layer_norm_backward(x.sin(), x, [7], *layer, x[0, 0, 0], x[0, 0, 1], wanted),
            "group": aten.native_group_norm_backward(x.sin(), x, *group, scale, 2, 4, 56, 2, wanted),
        }

    inputs = {"x": torch.randn(2, 4, 8, 7), "weight": torch.randn(4, 2, 3, 2) / 3, "scale": torch.randn(4)}
    cli.check(model, {**inputs, "ids": torch.tensor([1, 2, 1, 5, 0])}, atol=5e-5)


def test_every_core_aten_op_is_known(cli):
    known = set(re.findall(r"aten\.(\w+)", cli.call("ops")))
    packets = {
        schema.name.removeprefix("aten::") for schema in torch._C._jit_get_all_schemas() if "aten::" in schema.name
    }
    overloads = [(name, op) for name in packets for op in getattr(torch.ops.aten, name).op_overloads()]
    core = {name.removesuffix("_") for name, op in overloads if torch.Tag.core in op.tags}
    assert len(core) > 150
    assert core - known == set()


def test_bags_whose_last_offset_is_short_of_the_end(cli):
    def model(table, ids, weights, offsets):
        def bags(table, mode, **settings):
            return F.embedding_bag(ids, table, offsets, mode=mode, include_last_offset=True, **settings)

        kinds = [(it, mode) for it in (table, table.double()) for mode in ("sum", "mean", "max")]
        weighted = bags(table, "sum", per_sample_weights=weights)
        return weighted, *(bags(*kind, padding_idx=padding) for kind in kinds for padding in (None, 0))

    given = {"table": torch.randn(6, 3), "ids": torch.tensor([2, 0, 1, 5, 3, 4]), "weights": torch.randn(6)}
    cli.check(model, *(given | {"offsets": torch.tensor([0, 1, end])} for end in (3, 6)))
