"""Branches, loops and sizes that depend on data, each in one partition."""

import latite
import pytest
import torch
import torchvision
from harness import Function, Refused, coins
from safetensors.torch import save_file
from torch import nn
from torch._higher_order_ops import map, scan, while_loop

LENGTH = {"x": {0: torch.export.Dim("n", min=1)}}


def test_branches_on_data(cli, decompose):
    def model(x, index):
        def inner(x, index):
            return torch.cond(x[0] > 1, lambda x: x.sin(), lambda x: x.cos(), [x]) + index

        # The index is out of range in the runs that take the other side.
        return torch.cond(x.sum() > 0, lambda x, index: x * x[index], inner, [x, index])

    runs = [([1.0, 2, 3], 2), ([2.0, -5, 1], 7), ([0.0, -5, 1], -9)]
    cli.check(model, *({"x": torch.tensor(x), "index": torch.tensor([i])} for x, i in runs), decompose=decompose)


def test_only_the_side_that_is_taken_is_dispatched(cli):
    def model(x, flag):
        return torch.cond(flag, lambda x: (x @ x).softmax(0), lambda x: x.cumsum(1), [x])

    x = torch.randn(8, 8)
    exported = cli.check(model, *({"x": x, "flag": torch.tensor(flag)} for flag in [True, False]))
    assert cli.report(exported)["waits"] == 0
    for number, ran, skipped in [(0, "matmul", "cumsum"), (1, "cumsum", "matmul")]:
        inputs = cli.folder / f"in.{number}.safetensors"
        profile = cli.call("run", cli.folder / "model.ltp", "--inputs", inputs, "--profile")
        assert ran in profile
        assert skipped not in profile


def test_short_loops_are_unrolled(cli):
    def model(x):
        _, doubled = while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2 + i), (torch.tensor(0), x))
        return doubled, map(lambda row: row.flip(0) * 2, x), scan(lambda c, row: (c * row, c + row), x[0].clone(), x)

    assert cli.report(cli.check(model, {"x": torch.randn(3, 4)}))["loops"] == 0


def test_loops_over_a_dynamic_length_wait_for_nothing(cli):
    def model(x, linear):
        def step(state, row):
            new = torch.tanh(linear(state) + row)
            return new, new * 2

        return scan(step, torch.zeros(4), x), map(lambda row: row.flip(0).cumsum(0), x)

    runs = [{"x": torch.randn(length, 4)} for length in [5, 1, 700, 6]]
    report = cli.report(cli.check(Function(model, linear=nn.Linear(4, 4)), *runs, dynamic=LENGTH))
    assert (report["loops"], report["waits"]) == (2, 0)


def collatz(n):
    def step(n, steps):
        return torch.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    return while_loop(lambda n, steps: n != 1, step, (n, torch.tensor(0)))


def test_a_loop_ends_on_its_data(cli):
    exported = cli.check(collatz, *({"n": torch.tensor(n)} for n in [27, 1, 6]))
    cli.call("check", exported, "--inputs", cli.folder / "in.0.safetensors")


def test_the_timeout_stops_an_endless_loop_and_the_session_goes_on(cli):
    path = cli.lower(cli.export(collatz, {"n": torch.tensor(6)}))
    program = latite.load(path, timeout=2)
    with pytest.raises(latite.LatiteError, match="did not finish"):
        program(torch.tensor(0))
    assert program(torch.tensor(6))["output1"] == 8
    save_file({"n": torch.tensor(0)}, cli.folder / "zero.safetensors")
    with pytest.raises(Refused, match="did not finish"):
        cli.call("bench", path, "--inputs", cli.folder / "zero.safetensors", "--timeout", "0.2")


def test_loops_and_branches_nest(cli):
    def model(x):
        def shrink(row):
            def halve(y):
                return (torch.cond(y.sum() > 0, lambda y: y.cumsum(0) / 8, lambda y: y.flip(0) / 2, [y]),)

            return while_loop(lambda y: y.abs().max() > 1, halve, (row,))[0].clone()

        return map(shrink, x)

    cli.check(model, *({"x": torch.randn(length, 3) * 9} for length in [4, 2]), dynamic=LENGTH)


def test_a_node_on_the_cpu_takes_its_loop_there(cli):
    def model(x):
        return while_loop(lambda y: y.sum() < 100, lambda y: (y.cumsum(0) + 1,), (x.exp(),))[0].sqrt()

    options = ["--keep-on-cpu", "cumsum"]
    report = cli.report(cli.check(model, {"x": torch.randn(4)}, options=options, strict=False), *options)
    assert {node["code"] for node in report["cpu_nodes"]} == {"kept_on_cpu", "follows_cpu_node"}


def test_sizes_that_depend_on_data(cli, decompose):
    def model(x, mask, n):
        picked, written = x[mask], x.clone()
        written[mask] = picked * 2
        return {
            "masked": [picked.exp(), picked.sum(), x[mask[:, 0]] @ x.t(), x.masked_select(x > 0), written],
            "found": [mask.nonzero(), torch.where(mask), n.unique(return_inverse=True, return_counts=True)],
            "counted": [n.bincount(), x[:, 0].repeat_interleave(n[:3]), torch.ones(n.max().item() + 1)],
        }

    masks = [coins(3, 4), torch.zeros(3, 4, dtype=torch.bool), torch.ones(3, 4, dtype=torch.bool)]
    runs = [{"x": torch.randn(3, 4), "mask": mask, "n": torch.randint(5, (7,))} for mask in masks]
    cli.check(model, *runs, decompose=decompose)


def test_tensors_outlive_a_size_that_makes_the_arena_grow(cli):
    def model(x, count):
        early = x.softmax(0)
        return early.repeat_interleave((count * x.sign()).abs().long()).cumsum(0), early.cumsum(0)

    cli.check(model, *({"x": torch.randn(6), "count": torch.tensor(count)} for count in [1.0, 900.0, 0.0, 3.0]))


def detect(x):
    """The head of a single-shot detector: centres, extents and the scores of each class."""
    (centres, extents, classes), places = x.split([2, 2, 3], 1), torch.arange(x.shape[0])
    boxes = torch.cat([centres * 40 - extents * 5, centres * 40 + extents * 5], 1)
    scores, labels = classes.max(1)
    sure = scores > 0.6
    kept = torchvision.ops.nms(boxes[sure] + labels[sure, None] * 100, scores[sure], 0.3)
    return boxes[sure][kept], places[sure][kept]


def test_non_maximum_suppression(cli):
    runs = [{"x": x} for x in [torch.rand(30, 7), torch.rand(1500, 7), torch.rand(9, 7) / 2 + 0.5]]
    assert cli.report(cli.check(detect, *runs, dynamic=LENGTH))["waits"] == 0


def test_each_pass_draws_its_own_random_numbers():
    class Noisy(nn.Module):
        def forward(self, x):
            return map(lambda row: map(lambda part: part + torch.rand(2), row), x)

    x, sizes = torch.zeros(20, 30, 2), [{0: torch.export.Dim("n"), 1: torch.export.Dim("m")}]
    program = latite.lower(Noisy(), x, dynamic_shapes=sizes, strict=True)
    drawn = torch.cat([program(x)["output0"] for _ in range(2)])
    assert drawn.unique().numel() > 0.99 * drawn.numel() and abs(drawn.mean() - 0.5) < 0.03
