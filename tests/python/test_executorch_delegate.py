"""The ExecuTorch delegate: what it takes, what it leaves, and what crosses between them."""

import copy
import os
import subprocess
import sys

import executorch_suite
import latite
import pytest
import torch
from executorch.backends.xnnpack.partition.config import AddmmConfig
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge, to_edge_transform_and_lower
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
from executorch.runtime import Runtime
from executorch_kit import Calls, assert_same, calls_of, check_whole, compare, export, load, to_pte
from latite.executorch import LatitePartitioner
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

LATITE = "LatiteBackend"
SUITE = executorch_suite.cases()
# That case gives its layer an input of the wrong width, so PyTorch cannot run it.
SAMPLE = [name for name in list(SUITE)[:16] if "test_linear_no_bias_dtype" not in name]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.table, self.norm = nn.Embedding(50, width), nn.RMSNorm(width)
        self.mix, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, ids, mask):
        x = self.table(ids)
        q, k, v = self.mix(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        seen = mask[:, None, None] | torch.eye(ids.shape[1], dtype=torch.bool)
        y = F.scaled_dot_product_attention(q, k, v, seen).transpose(1, 2).flatten(2)
        return F.layer_norm(x + self.out(y), x.shape[-1:]), ids.sum(1)


def text(batch, length):
    return torch.randint(50, (batch, length)), torch.rand(batch, length) > 0.3


TEXT_AXES = [{0: Dim("batch", max=4), 1: Dim("length", max=16)}] * 2


class Accumulator(nn.Module):
    def __init__(self, start=1.0, shape=(2, 8)):
        super().__init__()
        self.total, self.layer = nn.Buffer(torch.full(shape, start)), nn.Linear(8, 8)

    def forward(self, x):
        self.total += self.layer(x)
        return self.total * 2


@pytest.mark.parametrize("name", SAMPLE)
def test_a_sample_of_the_backend_suite(name):
    result = executorch_suite.run(name, SUITE[name])
    assert result["outcome"] == "whole", str(result)


def test_a_dynamic_model_is_one_call_and_its_layers_stay_whole():
    pte = check_whole(Block(), text(2, 7), text(4, 16), text(1, 1), dynamic=TEXT_AXES)
    ops = " ".join(
        str(node.target) for node in pte.exported_program().graph_module.lowered_module_0.original_module.graph.nodes
    )
    assert all(f"aten.{op}." in ops for op in ["scaled_dot_product_attention", "rms_norm", "layer_norm", "linear"])


def test_a_program_that_was_decomposed_first_is_one_call():
    model, inputs = Block(), text(2, 7)
    pte = to_edge(export(model, inputs, TEXT_AXES)).to_backend(LatitePartitioner()).to_executorch()
    assert calls_of(pte) == [LATITE]
    compare(pte, model, inputs, text(3, 2))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int8, torch.uint8, torch.int32, torch.int64])
def test_each_type_crosses(dtype):
    x = torch.randint(100, (3, 5)).to(dtype)
    check_whole(Calls(lambda x: (x + x.flip(0), x > 40, x[:0], x[1, 1])), (x,))


def test_channels_last_crosses():
    x = torch.randn(2, 3, 5, 4).contiguous(memory_format=torch.channels_last)
    model = Calls(lambda x, conv: (conv(x), (x * 2).contiguous()), conv=nn.Conv2d(3, 6, 2))
    check_whole(model, (x,))


def test_a_branch_is_delegated():
    model = Calls(lambda x: torch.cond(x.sum() > 0, lambda x: x.sin() + 1, lambda x: x.cos() * 2, (x,)) + 1)
    check_whole(model, (torch.rand(4),), (-torch.rand(4),))


def test_an_op_that_latite_lacks_stays_with_executorch(caplog):
    def body(x, first, second):
        hidden = first(x).relu().flatten(0, 1)
        return second(torch.ops.llama.fast_hadamard_transform(hidden) + hidden).view(x.shape[0], -1)

    model, partitioner = Calls(body, first=nn.Linear(8, 16), second=nn.Linear(16, 4)), LatitePartitioner()
    exported = export(model, (torch.randn(2, 3, 8),), [{0: Dim("batch", max=4), 1: Dim("length", max=6)}])
    pte = to_pte(exported, partitioner)
    tensor_calls = [call for call in calls_of(pte) if "sym_size" not in call and "executorch_prim" not in call]
    assert tensor_calls == [LATITE, "llama::fast_hadamard_transform", LATITE]
    unknown = [node.op for node in partitioner.declined if node.code == "unknown_op"]
    assert unknown == ["llama.fast_hadamard_transform.default"]
    assert "fast_hadamard_transform" in caplog.text
    compare(pte, model, (torch.randn(2, 3, 8),), (torch.randn(4, 5, 8),))
    for demand in [{"strict": True}, {"max_partitions": 1}]:
        with pytest.raises(latite.UnsupportedError, match="2 partitions(.|\n)*fast_hadamard_transform"):
            to_pte(exported, LatitePartitioner(**demand))


def test_a_size_that_no_input_of_a_partition_has():
    model = Calls(lambda x, conv: conv(x).atan().cumsum(2)[..., 1:], conv=nn.Conv1d(2, 3, 3, stride=2))
    pte = to_pte(
        export(model, (torch.randn(1, 2, 11),), [{2: Dim.DYNAMIC(min=9, max=40)}]),
        LatitePartitioner(keep_on_cpu="atan"),
    )
    assert calls_of(pte).count(LATITE) == 2
    compare(pte, model, (torch.randn(1, 2, 11),), (torch.randn(1, 2, 30),))


def test_a_size_from_data_stays_with_executorch():
    model, partitioner = Calls(lambda x: x.masked_select(x * 2 > 1) + 1), LatitePartitioner()
    config = EdgeCompileConfig(_core_aten_ops_exception_list=[torch.ops.aten.masked_select.default])
    pte = to_pte(export(model, (torch.rand(4, 5),)), partitioner, compile_config=config)
    assert "size_from_data" in {node.code for node in partitioner.declined}
    compare(pte, model, (torch.rand(4, 5),), (torch.rand(4, 5),))


def test_a_tensor_whose_dim_order_is_not_kept_does_not_cross():
    partitioner = LatitePartitioner()
    to_pte(export(Calls(lambda x: x.nonzero() + 1), (torch.rand(4, 5),)), partitioner)
    assert any(node.op == "aten.add.Tensor" and "dim order" in node.reason for node in partitioner.declined)


def test_the_target_decides():
    model, inputs = Calls(lambda x: (x.double() * 3).float().relu()), (torch.randn(5),)
    partitioner = LatitePartitioner(target="android-2022")
    pte = to_pte(export(model, inputs), partitioner)
    assert "missing_feature" in {node.code for node in partitioner.declined}
    assert "aten::mul" in calls_of(pte)
    compare(pte, model, inputs)


def test_a_later_partitioner_takes_the_rest():
    model, inputs = Block(), text(2, 7)
    pte = to_pte(
        export(model, inputs), LatitePartitioner(keep_on_cpu="linear"), XnnpackPartitioner(configs=[AddmmConfig])
    )
    assert set(calls_of(pte)) >= {LATITE, "XnnpackBackend"}
    compare(pte, model, inputs)


def test_an_earlier_partitioner_keeps_its_share():
    model, inputs = Block(), text(2, 7)
    pte = to_pte(export(model, inputs), XnnpackPartitioner(), LatitePartitioner())
    assert set(calls_of(pte)) == {LATITE, "XnnpackBackend"}
    compare(pte, model, inputs)


def test_an_op_is_kept_on_the_cpu_even_if_it_decomposes():
    model, inputs = Calls(lambda x, layer: layer(x.sin()).cos(), layer=nn.Linear(8, 4)), (torch.randn(3, 8),)
    pte = to_pte(export(model, inputs), LatitePartitioner(keep_on_cpu="linear"))
    assert sorted(calls_of(pte)) == [LATITE, LATITE, "aten::addmm", "aten::permute_copy"]
    compare(pte, model, inputs)


def test_options_reach_the_compiler_and_the_file_is_no_larger(tmp_path):
    model, inputs = nn.Linear(512, 512), (torch.randn(3, 512),)
    exported = export(model, inputs)
    for options in [{}, {"precision": "f16"}, {"quantize": "q4"}]:
        pte = to_pte(exported, LatitePartitioner(**options))
        program = latite.lower(exported, output=tmp_path / "model.ltp", **options)
        assert len(pte.buffer) == pytest.approx((tmp_path / "model.ltp").stat().st_size, rel=0.05)
        assert_same(load(pte).load_method("forward").execute(inputs), program(*inputs), rtol=0, atol=0)
    with pytest.raises(latite.OptionError, match="precison"):
        LatitePartitioner(precison="f16")
    with pytest.raises(latite.OptionError, match="f8"):
        to_pte(exported, LatitePartitioner(precision="f8"))


def test_a_mutable_buffer_stays_on_the_device_and_each_load_has_its_own():
    model, runs = Accumulator(), [(torch.randn(2, 8),) for _ in range(3)]
    pte = check_whole(model, *runs)
    first, second = load(pte), load(pte)
    first.load_method("forward").execute(runs[0])
    assert_same(second.load_method("forward").execute(runs[1]), copy.deepcopy(model)(*runs[1]))


def test_a_file_outlives_an_equal_one_that_was_loaded_first():
    model, x = nn.Linear(512, 512), (torch.randn(3, 512),)
    pte = to_pte(export(model, x))
    first, second = load(pte), load(pte)
    first.load_method("forward")
    method = second.load_method("forward")
    del first
    assert_same(method.execute(x), model(*x))


def test_a_buffer_that_executorch_also_uses_stays_with_it():
    def body(x, total):
        total.add_(x.sin())
        return total.atan() * 2

    model, runs = Calls(body, total=torch.zeros(4)), [(torch.randn(4),) for _ in range(3)]
    exported = export(model, runs[0])
    edge = to_edge_transform_and_lower(exported, partitioner=[LatitePartitioner(keep_on_cpu="atan")])
    compare(edge.to_executorch(ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["total"])])), model, *runs)


def test_methods_share_weights():
    model = nn.Linear(512, 512)
    inputs = {"few": (torch.randn(3, 512),), "many": (torch.randn(40, 512),)}
    pte = to_pte({name: export(model, x) for name, x in inputs.items()})
    assert len(pte.buffer) < 1.3 * model.weight.nbytes
    program = load(pte)
    for name, x in inputs.items():
        assert_same(program.load_method(name).execute(x), model(*x))


@pytest.mark.parametrize("share_state", [False, True])
def test_methods_share_state_if_asked(share_state):
    model, x = Accumulator(), (torch.randn(2, 8),)
    peek = Calls(lambda x, total: total - x, total=model.total)
    methods = {"first": export(model, x), "second": export(model, x), "peek": export(peek, x)}
    program = load(to_pte(methods, LatitePartitioner(share_state=share_state)))
    first = copy.deepcopy(model)
    second = first if share_state else copy.deepcopy(model)
    for name, eager in [("first", first), ("second", second), ("first", first)]:
        assert_same(program.load_method(name).execute(x), eager(*x))
    assert_same(program.load_method("peek").execute(x), (first if share_state else model).total - x[0])


def test_state_cannot_be_shared_with_executorch():
    model, x = Accumulator(), (torch.randn(2, 8),)
    peek = Calls(lambda x, total: total.atan2(x), total=model.total)
    with pytest.raises(latite.UnsupportedError, match="`total` is on the device"):
        to_pte(
            {"step": export(model, x), "peek": export(peek, x)},
            LatitePartitioner(share_state=True, keep_on_cpu="atan2"),
        )


def test_unrelated_methods_may_name_their_buffers_alike():
    models, x = {"a": Accumulator(1.0), "b": Accumulator(5.0, (3, 2, 8))}, (torch.randn(2, 8),)
    program = load(to_pte({name: export(model, x) for name, model in models.items()}))
    for name in "abab":
        assert_same(program.load_method(name).execute(x), models[name](*x))


def test_failures_are_codes_with_a_message(capfd):
    model, good = nn.Embedding(5, 64), (torch.tensor([1, 4]),)
    pte = to_pte(export(model, good))
    damaged = bytearray(pte.buffer)
    damaged[-300] ^= 1
    with pytest.raises(RuntimeError, match="0x:?23"):
        Runtime.get().load_program(damaged).load_method("forward")
    with pytest.raises(RuntimeError, match="0x:?30"):
        Runtime.get().load_program(bytes(pte.buffer).replace(b"latite 1\0", b"latite 9\0")).load_method("forward")
    program = load(pte)
    with pytest.raises(RuntimeError, match="0x:?12"):
        program.load_method("forward").execute((torch.tensor([1, 5]),))
    assert_same(program.load_method("forward").execute(good), model(*good))
    logged = "".join(capfd.readouterr())
    assert all(words in logged for words in ["checksum", "newer than latite", "out of range"]), logged


def test_the_package_imports_without_executorch():
    script = "import sys; sys.modules['executorch'] = None; import latite; print('fine'); import latite.executorch"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=os.environ)
    assert done.stdout == "fine\n"
    assert "needs ExecuTorch 1.6" in done.stderr


def test_a_missing_compiler_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    with pytest.raises(OSError, match="install a C\\+\\+17 compiler"):
        latite.executorch._runtime.register()
