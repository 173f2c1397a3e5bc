"""Dynamic sizes, state, wrappers and unknown ops."""

import pytest
import torch
import torch.nn.functional as F
from harness import Function, Refused
from torch import nn
from torch.export import Dim


def test_one_program_serves_every_size(cli, decompose):
    def model(x, table):
        batch, steps, _ = x.shape
        return {
            "sliced": [x + table[:steps], x[:, -1], x.flatten(0, 1), x.view(-1, 2, 3)],
            "made": [torch.arange(steps) * batch, torch.ones(steps, steps).tril()],
            "scaled": [x / steps, x * torch.sym_sqrt(steps), x * (batch / steps), x.mean(1), x.var((1, 2))],
            "moved": [x.roll(3, 1), x.flip(1), F.pad(x, (0, 0, 0, -steps % 4)), x.repeat(1, batch, 1), x.cumsum(1)],
            "attended": F.scaled_dot_product_attention(x, x, x, is_causal=True),
        }

    runs = [{"x": torch.randn(*size, 6)} for size in [(3, 9), (1, 1), (2, 16), (4, 3)]]
    dynamic = {"x": {0: Dim.AUTO, 1: Dim.AUTO}}
    cli.check(Function(model, table=torch.randn(16, 6)), *runs, dynamic=dynamic, decompose=decompose)


def test_dynamic_image_sizes(cli, decompose):
    def model(x, net):
        y = net(x)
        back = F.interpolate(y, x.shape[2:], mode="bilinear")
        return back, F.interpolate(y, scale_factor=1.5), F.adaptive_avg_pool2d(y, 1), F.group_norm(y, 2)

    net = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.MaxPool2d(3, 2, 1), nn.ConvTranspose2d(4, 4, 2, 2))
    runs = [{"x": torch.randn(1, 3, *size)} for size in [(24, 20), (17, 33), (9, 10)]]
    cli.check(Function(model, net=net), *runs, dynamic={"x": {2: Dim.AUTO, 3: Dim.AUTO}}, decompose=decompose)


def test_bounds_and_dim_settings(cli):
    def model(x, pairs):
        return x + pairs.view(-1, 2).sum(1)

    def inputs(size):
        return {"x": torch.randn(size), "pairs": torch.randn(2 * size)}

    size = Dim("size", min=3, max=8)
    exported = cli.check(model, inputs(4), inputs(8), dynamic={"x": [size], "pairs": [2 * size]})
    with pytest.raises(Refused, match="8"):
        cli.run(cli.lower(exported), inputs(9))
    fixed = cli.lower(exported, "--dim", "pairs.0=10")
    cli.compare(model, fixed, inputs(5))
    with pytest.raises(Refused, match="5"):
        cli.run(fixed, inputs(4))
    with pytest.raises(Refused, match=r"no such dimension; its dynamic ones are x\.0, pairs\.0"):
        cli.lower(exported, "--dim", "size=4")
    with pytest.raises(Refused, match=r"limited to 3\.\.8"):
        cli.lower(exported, "--dim", "x.0=4..9")


def test_a_size_that_the_traced_branch_does_not_cover_is_refused(cli):
    def model(x):
        return x + 1 if x.shape[0] % 3 == 0 else x - 1

    exported = cli.check(model, {"x": torch.randn(6)}, {"x": torch.randn(9)}, dynamic={"x": [Dim.AUTO]})
    with pytest.raises(Refused, match="% 3"):
        cli.run(cli.lower(exported), {"x": torch.randn(7)})


def test_state_lasts_from_run_to_run(cli, decompose):
    def model(x, at, total, history, grid, count):
        before = total * 1
        total.add_(x)
        history[1, :, 2:4] = x.view(2, 2)
        history[0].index_copy_(1, at, x[:2, None])
        grid.view(2, 6)[1, at - 6] = x.sum()
        grid.t()[::2].mul_(2)
        count += 1
        return before, total, history, grid, count

    state = {
        "total": torch.randn(4),
        "history": torch.randn(2, 2, 5),
        "grid": torch.randn(3, 4),
        "count": torch.tensor(0),
    }
    runs = [{"x": torch.randn(4), "at": torch.tensor([at])} for at in (4, 0, 2)]
    exported = cli.check(Function(model, **state), *runs, decompose=decompose)
    with pytest.raises(Refused, match="range"):
        cli.run(cli.lower(exported), {"x": torch.randn(4), "at": torch.tensor([5])})


def test_buffers_that_share_a_storage_share_a_state(cli):
    def model(x, whole, tail):
        tail.add_(x)
        return whole * 2

    whole = torch.randn(2, 3)
    cli.check(Function(model, whole=whole, tail=whole[:, 1:]), *({"x": torch.randn(2)} for _ in range(2)))


def test_a_cache_sliced_at_a_position_from_the_inputs(cli, decompose):
    def model(x, position, cache):
        start, count = position.item(), x.shape[1]
        torch._check(start >= 0)
        torch._check(start + count <= 12)
        cache.narrow(1, start, count).copy_(x)
        return cache.narrow(1, 0, start + count).sum(1)

    runs = [
        {"x": torch.randn(2, count, 3), "position": torch.tensor(start)} for start, count in [(0, 4), (4, 1), (5, 7)]
    ]
    module, dynamic = Function(model, cache=torch.zeros(2, 12, 3)), {"x": {1: Dim("count", max=11)}}
    exported = cli.check(module, *runs, dynamic=dynamic, decompose=decompose)
    with pytest.raises(Refused, match="12"):
        cli.run(cli.lower(exported), {"x": torch.randn(2, 3, 3), "position": torch.tensor(10)})


def test_a_mutated_input_comes_back_under_its_name(cli, decompose):
    def model(x, cache):
        cache[1] += x
        return cache.sum(0)

    inputs = {"x": torch.randn(3), "cache": torch.randn(2, 3)}
    [outputs] = cli.run(cli.lower(cli.export(model, inputs, decompose=decompose)), inputs)
    total = model(**inputs)
    torch.testing.assert_close(outputs, {"output0": total, "cache": inputs["cache"]})


def test_grad_mode_and_autocast_wrappers(cli):
    def model(x, linear, seen):
        with torch.enable_grad():
            seen.add_(x.sum())
            with torch.autocast("cpu", torch.bfloat16):
                y = linear(x)
                with torch.autocast("cpu", enabled=False):
                    z = x @ x.t()
        return y, z, seen * 1

    linear = nn.Linear(4, 3, bias=False)
    cli.check(Function(model, linear=linear, seen=torch.zeros(())), *({"x": torch.randn(2, 4)} for _ in range(2)))


def test_a_float_item_stays_on_the_gpu(cli):
    cli.check(lambda x: x * (x.max().item() / 2 + 1), *({"x": torch.randn(5)} for _ in range(2)))


def test_unknown_ops_are_listed_together_with_their_modules(cli):
    model = Function(lambda x, inner: inner(x=x.matrix_exp()) + 1, inner=Function(lambda x: torch.special.airy_ai(x)))
    with pytest.raises(Refused) as refusal:
        cli.lower(cli.export(model, {"x": torch.randn(3, 3)}))
    for expected in ("matrix_exp", "aten.special_airy_ai", "inner", "harness.py:"):
        assert expected in str(refusal.value)


def test_a_model_left_in_training_mode_is_refused(cli):
    with pytest.raises(Refused, match=r"model\.eval\(\)"):
        cli.lower(cli.export(lambda x: F.dropout(x, 0.5), {"x": torch.randn(3)}))
