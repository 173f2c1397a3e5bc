"""The conditions on sizes that an export records: a run gives the eager answer, or is refused."""

import collections
import dataclasses
import math
import subprocess

import pytest
import torch
import torch.nn.functional as F
from harness import BINARY, Refused
from torch.export import Dim
from torch.utils._pytree import tree_leaves, tree_map

# The condition, sizes that meet it, of which the first is the example, and sizes that do not.
CONDITIONS = {
    "product": (lambda m, n: m * n > 64, [(4, 32), (1, 65), (70, 1)], [(1, 8), (8, 1), (8, 8)]),
    "derived": (lambda m, n: (m + 3) // 4 != 1, [(8, 4), (5, 1)], [(3, 4), (1, 1)]),
    "unequal": (lambda m, n: m != n + 2, [(8, 4), (1, 1)], [(3, 1), (6, 4)]),
    "power of two": (lambda m, n: m & (m - 1) == 0, [(8, 3), (1, 1), (1024, 1)], [(5, 3), (96, 1)]),
    "or and xor": (lambda m, n: (m | 3) > (n ^ 5), [(8, 4), (1, 7)], [(3, 6), (1, 1)]),
    "negative mask": (lambda m, n: m & -m == n, [(12, 4), (7, 1)], [(12, 2), (8, 1)]),
    "shift": (lambda m, n: (1 << n) > m * m, [(3, 4), (1, 1), (9, 100)], [(4, 4), (2, 1)]),
    "multiple of a power": (lambda m, n: m % 2**n == 0, [(24, 3), (2, 1)], [(24, 4), (6, 70)]),
    "root": (lambda m, n: m**0.5 > 2.1, [(8, 2), (5, 1)], [(4, 2), (1, 1)]),
    "rounded root": (lambda m, n: math.floor((m * n) ** 0.5) == 3, [(5, 2), (9, 1), (3, 5)], [(4, 4), (1, 8)]),
    "ratio": (lambda m, n: m / n > 1e-5 + 1, [(8, 4), (2, 1)], [(4, 4), (1, 3)]),
}


def save(cli, forward, *example, dynamic, strict=False, **named):
    module = torch.nn.Module()
    module.forward = forward
    program = torch.export.export(module, example, named, dynamic_shapes=dynamic, strict=strict)
    torch.export.save(program, cli.folder / "model.pt2")
    return cli.folder / "model.pt2", program.graph_signature.user_inputs


@pytest.mark.parametrize("name", CONDITIONS)
def test_sizes_on_the_other_side_of_a_branch_are_refused(cli, name):
    condition, meeting, breaking = CONDITIONS[name]

    def model(x):
        return x * 2 if condition(*x.shape) else x * 3

    program = cli.lower(cli.export(model, {"x": torch.rand(meeting[0])}, dynamic={"x": [Dim.AUTO, Dim.AUTO]}))
    cli.compare(model, program, *({"x": torch.rand(size)} for size in meeting))
    for size in breaking:
        assert not condition(*size)
        with pytest.raises(Refused, match="exported for sizes where|bound"):
            cli.run(program, {"x": torch.rand(size)})


def test_slices_of_a_dynamic_axis_are_refused_only_where_pytorch_refuses_them(cli):
    def model(x):
        return x[:, ::2], x[:, x.shape[1] // 2 :]

    exported = cli.export(model, {"x": torch.rand(3, 9, 6)}, dynamic={"x": {0: Dim.AUTO, 1: Dim.AUTO}})
    program, short = cli.lower(exported), {"x": torch.rand(1, 1, 6)}
    cli.compare(model, program, *({"x": torch.rand(*size, 6)} for size in [(1, 3), (2, 16)]))
    with pytest.raises(AssertionError, match="Guard failed"):
        torch.export.load(exported).module()(**short)
    with pytest.raises(Refused, match="!= 1"):
        cli.run(program, short)


Pair = collections.namedtuple("Pair", "left right")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="Pair")


@dataclasses.dataclass
class Options:
    fixed: torch.Tensor
    varying: torch.Tensor


torch.export.register_dataclass(Options, serialized_type_name="Options")


@pytest.mark.parametrize("strict", [False, True])
def test_conditions_reach_every_kind_of_argument(cli, strict):
    def forward(count, batch, pair, *rest, options, Z):
        tensors = [batch["Input-Ids"], batch["input.ids"], batch["it's]"], batch[3], pair.right, rest[1]]
        sizes = [count] + [x.shape[0] for x in [*tensors, options.varying, Z]]
        return pair.left * (count if all(size % 3 == 0 for size in sizes) else 0)

    def tensor(size=6):
        return torch.rand(size)

    batch = {key: tensor() for key in ["Input-Ids", "input.ids", "it's]", 3]}
    example = (9, batch, Pair(tensor(2), tensor()), tensor(2), tensor())
    named = {"options": Options(tensor(2), tensor()), "Z": tensor()}
    axes = [Dim.AUTO]
    dynamic = {"count": Dim.AUTO, "batch": tree_map(lambda _: axes, batch), "pair": Pair(None, axes)}
    dynamic |= {"rest": (None, axes), "options": [None, axes], "Z": axes}
    exported, names = save(cli, forward, *example, dynamic=dynamic, strict=strict, **named)
    inputs = dict(zip(names, map(torch.as_tensor, tree_leaves((example, named))), strict=True))
    program = cli.lower(exported)
    torch.testing.assert_close(cli.run(program, inputs)[0]["output0"], forward(*example, **named))
    for name, given in inputs.items():
        if given.shape != (2,):
            with pytest.raises(Refused, match="% 3"):
                cli.run(program, inputs | {name: tensor(7) if given.dim() else torch.tensor(7)})


def warning(cli, forward):
    exported, _ = save(cli, forward, torch.rand(3, 4), dynamic=[[Dim.AUTO] * 2])
    done = subprocess.run([BINARY, "lower", exported, "-o", cli.folder / "m.ltp"], capture_output=True, text=True)
    assert done.returncode == 0
    return done.stderr.partition("warning")[2]


def test_a_condition_that_cannot_be_read_is_a_warning(cli):
    said = warning(cli, lambda x: x * (2 if x.shape[0] ** x.shape[1] > 9 else 3))
    assert "L['x'].size()[0] ** L['x'].size()[1]" in said


def test_a_condition_that_rounding_decides_is_a_warning(cli):
    # As floats, 11 / 10 - 1 is more than 0.1.
    assert "0.1" in warning(cli, lambda x: x * (2 if x.shape[0] / x.shape[1] - 1 > 0.1 else 3))


def test_an_output_that_keeps_a_squeezed_axis_is_a_warning(cli):
    assert "where x.1 is 1, an output keeps the axis" in warning(cli, lambda x: x.squeeze(1).exp())


def test_a_squeezed_batch_of_one_runs_where_later_ops_work_alike(cli):
    def model(x):
        rows, weights = (x.squeeze(0).tanh() + 1).softmax(-1), torch.arange(8.0).view(2, 4)
        lacking = [F.linear(x[..., None].squeeze(), weights), rows @ weights.T, rows.mean(-1), rows.topk(2)[1]]
        lacking += [torch.cat([rows, rows.exp()], -1), rows.gather(-1, rows.argsort())]
        restored = [(rows * x).sum(0), (x[:, :1].squeeze() - x[:, 1]).cumsum(0), (rows + weights[:, None]).sum(0)]
        return rows.reshape(-1, 2).sum(1), [y.flatten() for y in lacking], restored

    cli.check(model, *({"x": torch.rand(batch, 4)} for batch in (3, 1)), dynamic={"x": {0: Dim.AUTO}})


RENUMBERING = {
    "from the front": lambda x: x.squeeze(0).tanh().sum(0),
    "from both ends": lambda x: x.squeeze(0).sum((0, -1)),
    "after a cast": lambda x: x.squeeze(0).half().type_as(x).sum(0),
    "after a product": lambda x: (x.squeeze(0) @ torch.ones(5, 2)).sum(0),
    "by a batched product": lambda x: (x[:, 0].squeeze(0) @ torch.ones(2, 5, 3)).sum(1),
}


@pytest.mark.parametrize("name", RENUMBERING)
def test_a_squeeze_that_would_renumber_axes_is_refused_at_size_one(cli, name):
    many, one = ({"x": torch.rand(batch, 4, 5)} for batch in (3, 1))
    cli.check(RENUMBERING[name], many, dynamic={"x": {0: Dim.AUTO}})
    with pytest.raises(Refused, match="squeeze"):
        cli.run(cli.folder / "model.ltp", one)
