"""Views, rearranging, creation, indexing and scattering."""

import torch
import torch.nn.functional as F
from harness import Function, bits, coins

EXACT = {"rtol": 0, "atol": 0}


def test_views(cli, decompose):
    def model(x, n):
        return {
            "reshaped": [x.view(6, -1), x.mT.reshape(-1, 4), x.flatten(1), x.unflatten(2, (2, -1)), x[:1].squeeze()],
            "ordered": [x.permute(2, 0, 1), x[0].t(), x.movedim(0, -1), x.movedim((0, 1), (2, 0)), x.swapaxes(0, 2)],
            "sliced": [x[:, -2:], x[..., 1:-1:2], x[:, 5:], x[-1, :, 2], x.narrow(2, -3, 2), x[..., -99:99]],
            "grown": [x[:, None].expand(-1, 2, -1, -1), x[0].expand_as(x), *torch.broadcast_tensors(x[:, :1], x[0])],
            "split": [x.split(3, 2), x.split([1, 2], 1), x.chunk(2, 1), x.unbind(0), x.tensor_split([1, 3], 2)],
            "diagonals": [
                x.diagonal(1, 1, 2),
                x.diagonal(-1, 0, 2),
                x[0].diag(),
                x[0, 0].diag(-1),
                x.diag_embed(1, 0, 2),
            ],
            "windows": [x.unfold(2, 2, 1), x.unfold(1, 2, 2), x.as_strided((3, 3), (2, 1), 4)],
            "strided": [(x + 1).mT[1].as_strided((2, 2), (4, 1)), (x.permute(1, 2, 0) * 2).as_strided((5,), (3,))],
            "bits": [x.view(torch.int32), n.view(torch.uint8), n.view(torch.int64), n.view(torch.int16)],
            "raised": [torch.atleast_3d(x[0, 0]), torch.atleast_2d(x[0, 0, 0])],
        }

    cli.check(model, {"x": torch.randn(2, 3, 4), "n": bits(torch.int32, 3, 2)}, decompose=decompose, **EXACT)


def test_rearranging(cli, decompose):
    def model(x, n, counts):
        return {
            "joined": [
                torch.cat([x, n, x[:, :0], torch.empty(0)], 1),
                torch.stack([x, -x], -1),
                torch.cat([n, n.byte()]),
            ],
            "stacks": [torch.hstack([x, x]), torch.vstack([x[0, 0], x[1, 0]]), torch.dstack([n[0], n[1]])],
            "grids": [torch.meshgrid(x[0, 0], x[1, :, 0], indexing="xy"), torch.cartesian_prod(n[0, 0], counts)],
            "repeated": [x.repeat(2, 1, 2, 1), x.tile(2), x.repeat_interleave(3, 1), n.repeat_interleave(2)],
            "counted": x.repeat_interleave(counts, 1, output_size=5),
            "turned": [x.flip(0, 2), x.roll((1, -5), (1, 2)), x.roll(7), x.rot90(3, (1, 2)), x.tril(-1), n.triu(1)],
            "shuffled": [F.pixel_shuffle(x.view(1, 4, 3, 2), 2), F.pixel_unshuffle(x.view(1, 6, 4), 2)],
            "channels": F.channel_shuffle(x.view(1, 6, 2, 2), 3),
            "padded": [F.pad(x, (2, 1, 1, 2), mode) for mode in ("reflect", "replicate", "circular")],
            "filled": [F.pad(x, (1, -2, 0, 1), value=1.5), F.pad(n, (0, 2))],
        }

    inputs = {"x": torch.randn(2, 3, 4), "n": torch.randint(-99, 99, (2, 3, 4)), "counts": torch.tensor([2, 0, 3])}
    cli.check(model, inputs, decompose=decompose, **EXACT)


def test_creation(cli, decompose):
    def model(x):
        return {
            "filled": [torch.zeros(2, 3), torch.full((2,), 7), x.new_ones(3), torch.full_like(x, 2, dtype=torch.int8)],
            "written": [x.clone().fill_(3), x.clone().zero_(), torch.empty(2, 3).copy_(x[0]), x.clone().fill_(x[0, 0])],
            "ranges": [torch.arange(5), torch.arange(7, -3, -3), torch.arange(0, 1, 0.15), torch.arange(3.0) + x],
            "spaces": [torch.linspace(-1, 2, 7), torch.linspace(3, 9, 1), torch.logspace(0, 2, 5)],
            "matrices": [torch.eye(3, 4), torch.tril_indices(3, 4, 1), torch.triu_indices(4, 3, -1)],
            "windows": [torch.hann_window(8), torch.hamming_window(7, False), torch.blackman_window(6)],
            "literal": torch.tensor([1.0, 2, 3]).mul_(x[1]),
        }

    cli.check(model, *({"x": torch.randn(2, 3)} for _ in range(2)), decompose=decompose)


def test_gathering(cli, decompose):
    def model(x, i, j, along, offsets):
        table, ids = x[0], j.flatten().abs()
        return {
            "advanced": [x[i], x[:, j], x[i, j], x[i, :, i], x[:, i, j], x[..., None, i], x[[0, 2], 1:, -1]],
            "constant_mask": x[:, torch.tensor([True, False, True, True])],
            "selected": [x.index_select(2, ids), x.gather(1, along), x.take(j), x.take_along_dim(along[:1, :4, :1], 2)],
            "tables": [F.embedding(j.abs(), table), F.one_hot(ids, 5), torch.nonzero_static(x[0] > 0, size=14)],
            "bags": [F.embedding_bag(ids, table, offsets, mode=mode) for mode in ("sum", "mean", "max")],
            "padded_bag": F.embedding_bag(ids, table, offsets, mode="mean", padding_idx=1),
            "weighted_bag": F.embedding_bag(ids, table, offsets, mode="sum", per_sample_weights=x.flatten()[:6]),
        }

    inputs = {"x": torch.randn(3, 4, 5), "i": torch.tensor([2, -3, -1]), "j": torch.tensor([[0, -1, 3], [1, -2, 2]])}
    inputs |= {"along": torch.randint(4, (2, 6, 5)), "offsets": torch.tensor([0, 2, 2, 5])}
    cli.check(model, inputs, decompose=decompose)


def test_scattering(cli, decompose):
    def model(x, source, distinct, repeats, mask):
        rows, row = source[:3], distinct[0]
        assigned, masked = x.clone(), x.clone()
        assigned[row, 1:4:2] = 7
        assigned[-1 - row[:2], row[1:]] = source[0, :2]
        masked[mask] = -1
        masked[mask[:, 0]] = source[1]
        return {
            "assigned": [assigned, masked, x.index_put((repeats[0],), rows, accumulate=True)],
            "vector": [x.index_copy(0, row, rows), x.index_fill(1, row, 2), x.index_add(0, repeats[0], rows, alpha=2)],
            "scatter": [x.scatter(1, distinct, source), x.scatter(1, distinct, 3), x.scatter_add(0, repeats, source)],
            "reduced": [
                x.scatter_reduce(0, repeats, source, how, include_self=own)
                for how in ("sum", "prod", "mean", "amax", "amin")
                for own in (True, False)
            ],
            "masked": x.masked_scatter(mask, source),
            "views": [x.slice_scatter(source[:, :2], 1, 1, 5, 2), x.select_scatter(source[0], 0, -2)],
            "diagonal": [x.diagonal_scatter(source[0, :4], 1), x.clone().fill_diagonal_(5)],
            "strided": (x.t() * 2).as_strided_scatter(source[:2, :2], (2, 2), (5, 2), 1),
            "histogram": torch.histc(x, 5, -1, 1),
        }

    inputs = {"x": torch.randn(4, 5), "source": torch.randn(4, 5), "distinct": torch.tensor([[3, 0, 1], [2, 4, 0]])}
    inputs |= {"repeats": torch.tensor([[1, 3, 1], [1, 0, 1]]), "mask": coins(4, 5)}
    cli.check(model, inputs, decompose=decompose)


def test_writes_through_views(cli, decompose):
    def model(x, y):
        base = x + 1
        early_view, early_sum = base[2], base.sum(1)
        base.t().addcmul_(y, y, value=0.25)
        base[:, ::2].neg_()
        base[1:3, 2:] = y[:2, :4]
        base.view(2, 12)[1, 3:9].mul_(2)
        base.diagonal().add_(10)
        base.chunk(2, 1)[1].sub_(y[0, 0])
        base.unfold(1, 3, 3).mul_(3)
        base.as_strided((2, 2), (6, 2), 1).zero_()
        # Copies, whose writes must not reach the base, and then aliases, whose writes must.
        for copy in (base.t().reshape(-1), base.t().contiguous(), base.half(), base.clone()):
            copy.add_(100)
        for alias in (base.reshape(-1), base.contiguous(), base.float(), base.detach()):
            alias.add_(1)
        return base, early_view * 1, early_sum

    cli.check(model, {"x": torch.randn(4, 6), "y": torch.randn(6, 4)}, decompose=decompose)


def test_outputs_that_repeat_an_input_a_constant_or_each_other(cli):
    def model(unused, x, sized, table):
        y = x + table * sized.shape[0]
        return x, y, table, y, y.flatten(), None, 3, x + table * sized.shape[0]

    runs = [{name: torch.randn(2, 5) for name in ("unused", "x", "sized")} for _ in range(2)]
    cli.check(Function(model, table=torch.randn(2, 5)), *runs)


def test_strided_and_shared_weights(cli):
    def model(x, turned, kernel, whole, sparse, repeated):
        return x * turned, F.conv2d(x, kernel), F.linear(x, whole[:, 2:6]), F.linear(x, sparse), x + repeated

    whole = torch.randn(7, 9)
    kernel = torch.randn(5, 2, 2, 3).contiguous(memory_format=torch.channels_last)
    weights = {"turned": torch.randn(4, 2, 3).permute(1, 2, 0), "kernel": kernel, "whole": whole}
    weights |= {"sparse": whole[1::2, 1::2], "repeated": torch.randn(3, 1).expand(2, 3, 4)}
    cli.check(Function(model, **weights), {"x": torch.randn(1, 2, 3, 4)})


def test_rank_0_and_high_rank(cli, decompose):
    def model(x, s):
        blocks = x.view(2, 3, 2, 2, 3, 1, 2).permute(0, 3, 1, 4, 6, 2, 5) * s
        lone = [s.sum(0), s.cumsum(0), s.softmax(0), s.argmax(), s.max(0), s.sort(), s.flatten(), s.t(), s.squeeze(0)]
        return blocks.softmax(2), blocks.sum((1, 4)), torch.stack([blocks, -blocks], 3), lone, x.max() > s, x / s

    cli.check(model, *({"x": torch.randn(6, 4, 6), "s": torch.tensor(s)} for s in (0.5, -3.0)), decompose=decompose)
