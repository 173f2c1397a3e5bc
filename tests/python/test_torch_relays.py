"""Bounded sizes from data, and conditions, for which the host does not wait; and `--dim` for a size from data."""

import latite
import pytest
import torch
from harness import Function, Refused, coins
from torch import nn
from torch._higher_order_ops import while_loop

LENGTH = {"x": {0: torch.export.Dim("n", min=1)}}
TARGETS = pytest.mark.parametrize("target", [[], ["--target", "vulkan-1.1-minimum"]], ids=["default", "minimum"])


def some_none_and_all(*shape):
    x = torch.rand(shape) + 0.1
    return [{"x": x * signs} for signs in [coins(*shape) * 2 - 1, -1, 1, coins(*shape) * 2 - 1]]


@TARGETS
def test_a_count_needs_no_wait(cli, target):
    def model(x, linear):
        rows = x[x[:, 0] > 0]
        return linear(rows).softmax(1), rows.sum(0), rows[:, 1].sort()[0], rows.cumsum(0), (x > 0).nonzero()

    runs = some_none_and_all(700, 8) + some_none_and_all(3, 8)
    exported = cli.check(Function(model, linear=nn.Linear(8, 5)), *runs, dynamic=LENGTH, options=target, atol=1e-4)
    assert cli.report(exported, *target)["waits"] == 0


@TARGETS
def test_each_count_bounds_the_next(cli, target):
    def model(x):
        first = x[x > 0].flip(0)
        second = first[first < 0.8].cumsum(0)
        return second[second > 1], first

    exported = cli.check(model, *some_none_and_all(90), {"x": torch.full([90], 0.7)}, options=target)
    assert cli.report(exported, *target)["waits"] == 0


def test_a_large_bound_keeps_its_wait(cli):
    def model(x):
        return x[x > 0].flip(0)

    small, large = some_none_and_all(40), some_none_and_all(300_000)
    exported = cli.check(model, small[0], large[0], small[2], large[1], small[1], dynamic=LENGTH)
    assert [cli.report(exported, "--dim", f"x.0={n}")["waits"] for n in [40, 300_000]] == [0, 1]


@TARGETS
def test_a_condition_from_the_device_needs_no_wait(cli, target):
    def model(x, index):
        def inner(x, index):
            return torch.cond(x.amin() < -0.5, lambda x: x.cumsum(1), lambda x: x.softmax(1), [x]) + index

        # The index is out of range in the runs that take the other side.
        return torch.cond(x.sum() > 0, lambda x, index: (x @ x.t() @ x) * x[index], inner, [x, index])

    x = torch.rand(6, 6)
    runs = [{"x": x * scale, "index": torch.tensor([i])} for scale, i in [(1, 2), (-1, 77), (-0.1, -9), (1, 0)]]
    assert cli.report(cli.check(model, *runs, options=target), *target)["waits"] == 0


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int16])
def test_a_narrow_item_is_bounded_by_its_type(cli, dtype):
    def model(x):
        return x.cumsum(0) + x.amax().to(dtype).item()

    runs = [{"x": torch.tensor([-200.0, top])} for top in [3, 0, 127, max(torch.iinfo(dtype).min, -128)]]
    assert cli.report(cli.check(model, *runs))["waits"] == 0


def test_a_loop_relays_within_each_pass(cli):
    def model(x):
        return torch._higher_order_ops.map(lambda row: row[row > 0].cumsum(0).sum(), x)

    x = torch.cat([run["x"] for run in some_none_and_all(2, 9)])
    assert cli.report(cli.check(model, {"x": x}, {"x": x[2:]}, dynamic=LENGTH))["loops"] == 1


def test_a_loop_that_ends_on_its_data_relays_within_each_pass(cli):
    def waits(step):
        def model(x):
            return while_loop(lambda y: y.abs().max() > 1, lambda y: (step(y),), (x,))[0].clone()

        runs = [{"x": torch.tensor([9.0, -20, 4]) * scale} for scale in [1, -1, 0.01]]
        return cli.report(cli.check(model, *runs))["waits"]

    def branching(y):
        return torch.cond(y.sum() > 0, lambda y: y.cumsum(0) / 8, lambda y: y.flip(0) / 2, [y])

    assert waits(branching) == waits(lambda y: y.flip(0) / 2)


def repeated(x, counts):
    return x.repeat_interleave(counts.long()).cumsum(0)


def test_a_bound_by_name_removes_the_wait_and_is_checked(cli):
    def inputs(*counts):
        return {"x": torch.tensor([1.0, 2, 4]), "counts": torch.tensor(counts).float()}

    exported, bound = cli.export(repeated, inputs(1, 2, 3)), ["--dim", "data.0=0..8"]
    assert "data.0 = " in cli.call("report", exported)
    assert (cli.report(exported)["waits"], cli.report(exported, *bound)["waits"]) == (1, 0)
    path = cli.lower(exported, *bound)
    cli.compare(repeated, path, inputs(1, 2, 3), inputs(0, 0, 0), inputs(4, 0, 4))
    program = latite.load(path)
    for count in [9, 1 << 20]:
        with pytest.raises(latite.LatiteError, match=rf"within --dim data.0=0..8 \(where data.0 = {count}\)"):
            program(**inputs(count - 1, 0, 1))
    with pytest.raises(latite.LatiteError, match="above its upper bound"):
        program(**inputs(1 << 32, 0, 1))
    assert program(**inputs(0, 2, 1))["output0"].tolist() == [2, 4, 8]


@pytest.mark.parametrize("bounds", ["2..3", "3"])
def test_nothing_runs_after_a_size_that_breaks_its_bound(cli, bounds):
    def model(x, total):
        picked = x[x > 0].flip(0)
        return total.add_(picked[picked > 1].cumsum(0).sum()).clone()

    good = torch.tensor([1.0, -1, 2, 3, -1])
    exported = cli.export(Function(model, total=torch.zeros(())), {"x": good})
    assert cli.report(exported, "--dim", f"data.0={bounds}")["waits"] == 0
    program = latite.load(cli.lower(exported, "--dim", f"data.0={bounds}"))
    assert program(good)["output0"] == 8
    for bad in [good.abs(), -good.abs()]:
        with pytest.raises(latite.LatiteError, match=f"data.0={bounds}"):
            program(bad)
    assert program(good)["output0"] == 16


def test_nothing_runs_after_two_counts_that_should_agree_and_do_not(cli):
    def model(x, total):
        ups, downs = x[x > 0], x[x < 0]
        torch._check(ups.shape[0] == downs.shape[0])
        return total.add_((ups * downs).sum()).clone()

    good = torch.tensor([1.0, -2, 3, -4])
    exported = cli.export(Function(model, total=torch.zeros(())), {"x": good})
    assert cli.report(exported)["waits"] == 0
    program = latite.load(cli.lower(exported))
    with pytest.raises(latite.LatiteError, match="break a condition"):
        program(torch.tensor([1.0, 2, 3, -4]))
    assert program(good)["output0"] == -14


def test_a_relay_follows_a_wait_that_makes_the_arena_grow(cli):
    def model(x, counts):
        early = x.softmax(0)
        long = (early - 0.3).repeat_interleave(counts.long())
        return long[long > 0].flip(0), early.cumsum(0)

    runs = [{"x": torch.tensor([0.0, 1, 1]), "counts": torch.full([3], count)} for count in [1.0, 9000.0, 0.0, 3.0]]
    assert cli.report(cli.check(model, *runs))["waits"] == 1


def test_a_bound_is_checked_on_the_cpu_too(cli):
    exported = cli.export(lambda x: x.exp()[x > 0].cumsum(0), {"x": torch.ones(4)})
    path = cli.lower(exported, "--dim", "data.0=0..3", "--keep-on-cpu", "nonzero", strict=False)
    with pytest.raises(Refused, match="within --dim data.0=0..3"):
        cli.run(path, {"x": torch.ones(4)})


def test_a_bound_is_checked_where_it_would_settle_the_result(cli):
    path = cli.lower(cli.export(lambda x: x + (x > 0).nonzero().shape[0], {"x": torch.ones(4)}), "--dim", "data.0=4")
    assert cli.run(path, {"x": torch.ones(4)})[0]["output0"].tolist() == [5] * 4
    with pytest.raises(Refused, match="where data.0 = 0"):
        cli.run(path, {"x": -torch.ones(4)})


def test_a_bound_must_name_a_size_and_suit_it(cli):
    exported = cli.export(lambda x: x[x > 0], {"x": torch.ones(4)})
    for setting, message in [("data.1=0..2", "dynamic ones are data.0"), ("data.0=5..9", "limited to 0..4")]:
        with pytest.raises(Refused, match=message):
            cli.lower(exported, "--dim", setting)


def test_an_input_named_data_keeps_its_own_sizes(cli):
    runs = [{"data": run["x"]} for run in some_none_and_all(9)]
    exported = cli.check(lambda data: data[data > 0], *runs, dynamic={"data": LENGTH["x"]})
    assert list(cli.report(exported)["sizes_from_data"]) == ["data.1"]
