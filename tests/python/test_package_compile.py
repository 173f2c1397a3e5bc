"""`torch.compile(model, backend="latite")`."""

import latite
import pytest
import torch
from latite import torch_backend
from torch import nn


@torch.library.custom_op("compile_test::opaque", mutates_args=())
def opaque(x: torch.Tensor) -> torch.Tensor:
    return x.flip(-1).contiguous() * 2


opaque.register_fake(lambda x: x.new_empty(x.shape))


class Split(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 3)

    def forward(self, x):
        return self.second(opaque(self.first(x).relu())).softmax(-1)


@pytest.fixture(autouse=True)
def seen(monkeypatch, tmp_path):
    """Counts the programs that are lowered, and the calls that run on Vulkan."""
    counts = {"lowered": 0, "calls": 0}

    def counted(function, key):
        def wrapper(*arguments, **named):
            result = function(*arguments, **named)
            counts[key] += 1
            return result

        return wrapper

    monkeypatch.setattr(torch_backend, "lower", counted(torch_backend.lower, "lowered"))
    monkeypatch.setattr(latite.Program, "__call__", counted(latite.Program.__call__, "calls"))
    monkeypatch.setenv("LATITE_PROGRAM_CACHE", str(tmp_path))
    torch._dynamo.reset()
    with torch.no_grad():
        yield counts


def assert_same(compiled, model, *inputs):
    torch.testing.assert_close(compiled(*inputs), model(*inputs), rtol=1e-4, atol=1e-5)


def test_an_unknown_op_runs_in_pytorch_and_the_rest_on_vulkan(seen, caplog):
    model = Split()
    assert_same(torch.compile(model, backend="latite"), model, torch.randn(4, 8))
    assert seen == {"lowered": 2, "calls": 2}
    assert [record.message for record in caplog.records if record.name == "latite"] == [
        "latite leaves to PyTorch compile_test.opaque.default"
    ]


def test_strict_leaves_nothing_to_pytorch():
    with pytest.raises(latite.UnsupportedError, match="compile_test.opaque"):
        torch.compile(Split(), backend="latite", options={"strict": True})(torch.randn(4, 8))


def test_one_program_serves_every_size(seen):
    model = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
    compiled = torch.compile(model, backend="latite", dynamic=True, options={"strict": True})
    for batch, tokens in [(3, 5), (2, 9), (4, 4)]:
        assert_same(compiled, model, torch.randn(batch, tokens, 16))
    assert seen == {"lowered": 1, "calls": 3}


def test_programs_are_cached_by_their_weights(seen):
    model, x = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU()).eval(), torch.randn(1, 2, 5, 5)
    for scale, lowered in [(1, 1), (1, 1), (2, 2)]:
        torch._dynamo.reset()
        model[0].weight.mul_(scale)
        assert_same(torch.compile(model, backend="latite", options={"strict": True}), model, x)
        assert seen["lowered"] == lowered


def test_changed_weights_are_noticed(seen):
    model, x = nn.Sequential(nn.Linear(4, 4)), torch.randn(2, 4)
    compiled = torch.compile(model, backend="latite")
    for _ in range(4):
        assert_same(compiled, model, x)
        model[0].weight.add_(1)
    assert seen == {"lowered": 2, "calls": 4}


def test_mutations_and_strides_are_as_in_eager_mode(seen):
    def step(x):
        x.add_(1)
        return (x * 2).T

    ours, theirs = torch.zeros(2, 3), torch.zeros(2, 3)
    got, want = torch.compile(step, backend="latite")(ours), step(theirs)
    torch.testing.assert_close((got, ours), (want, theirs), check_stride=True)
    assert seen["calls"] == 1


def test_gradients_come_from_pytorch(seen):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()), torch.randn(2, 4)
    with torch.enable_grad():
        losses = [forward(x).square().sum() for forward in (torch.compile(model, backend="latite"), model)]
        torch.testing.assert_close(*(torch.autograd.grad(loss, model[0].weight) for loss in losses))
    assert seen["calls"] == 1


def test_integers_go_in_and_out():
    def step(x, n):
        return x * n, x.shape[0] * 2 + n, torch.arange(x.shape[0]) + n

    compiled = torch.compile(step, backend="latite", dynamic=True, options={"strict": True})
    for length, n in [(4, 3), (5, -3), (6, 0), (7, 7)]:
        assert_same(compiled, step, torch.randn(length), n)
    with pytest.raises(latite.UnsupportedError, match="31 bits"):
        compiled(torch.randn(3), 1 << 40)


def test_an_op_with_several_results_is_named_when_it_stays_in_pytorch(seen, caplog):
    def step(x):
        return torch.linalg.svdvals(x * 2).sqrt()

    assert_same(torch.compile(step, backend="latite"), step, torch.randn(3, 3))
    assert seen["calls"] == 2 and "aten._linalg_svd" in caplog.text
