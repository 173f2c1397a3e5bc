"""Models as ExecuTorch's own recipes make them: quantized, and with its cache and attention ops."""

import copy

import executorch.exir.passes._quant_patterns_and_replacements  # noqa: F401
import pytest
import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
from executorch.examples.models.llama.llama_transformer import construct_transformer
from executorch.examples.models.llama.model_args import ModelArgs
from executorch.examples.models.llama.source_transformation import custom_kv_cache, sdpa
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
from executorch_kit import Calls, calls_of, check_whole, compare, export, to_pte
from torch import nn
from torch.export import Dim
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, IntxWeightOnlyConfig, PerGroup, quantize_
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

llama, quantized = torch.ops.llama, torch.ops.quantized_decomposed


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def on_a_grid(*shape):
    """Values far from every boundary of 8-bit rounding, whether the range is found for a row or for the whole."""
    steps = torch.randint(-127, 127, shape) + 0.5 * (torch.rand(shape) - 0.5)
    steps[..., 0], steps[..., 1] = -128, 127
    return (steps + 30) * 0.01


@pytest.mark.parametrize("dynamic_activations", [False, True])
def test_torchao_weights_stay_packed(dynamic_activations):
    model = nn.Sequential(nn.Linear(1024, 2048))
    if dynamic_activations:
        quantize_(
            model, Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, weight_granularity=PerGroup(64))
        )
    else:
        quantize_(model, IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=PerGroup(64)))
    runs, dynamic = [(on_a_grid(rows, 1024),) for rows in (5, 1)], [{0: Dim("rows", max=8)}]
    assert len(check_whole(model, *runs, dynamic=dynamic, atol=1e-4).buffer) < 2048 * 1024 * 1.5
    # One target's shaders take little room beside the weights.
    assert len(check_whole(model, *runs, dynamic=dynamic, target="android-2022", atol=1e-4).buffer) < 2048 * 1024 * 0.9


@pytest.mark.parametrize("kind", ["per_tensor", "per_channel", "dynamic"])
def test_pt2e(kind):
    model, x = (
        (nn.Linear(64, 48), on_a_grid(6, 64)) if kind == "dynamic" else (nn.Conv2d(3, 8, 3), on_a_grid(1, 3, 9, 9))
    )
    config = get_symmetric_quantization_config(is_per_channel=kind != "per_tensor", is_dynamic=kind == "dynamic")
    prepared = prepare_pt2e(export(model, (x,)).module(), XNNPACKQuantizer().set_global(config))
    prepared(x)
    converted = convert_pt2e(prepared)
    pte = to_pte(torch.export.export(converted, (x,)))
    assert calls_of(pte) == ["LatiteBackend"]
    compare(pte, Calls(lambda x: converted(x)), (x,))


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_quantized_tables(bits):
    op = {2: quantized.embedding_2bit, 4: quantized.embedding_4bit, 8: quantized.embedding_byte}[bits]
    packed = torch.randint(256, (9, 8 * bits), dtype=torch.uint8).view(torch.int8 if bits == 8 else torch.uint8)
    levels = -(1 << bits - 1), (1 << bits - 1) - 1

    def body(ids, packed, scales, zeros):
        return op(packed, scales, zeros, *levels, ids), op.dtype(
            packed, scales[:, 0], None, *levels, ids, dtype=scales.dtype
        )

    model = Calls(body, packed=packed, scales=torch.rand(9, 2), zeros=torch.randint(-2, 2, (9, 2)).float())
    check_whole(model, (torch.tensor([[8, 0, 3]]),))


def test_choosing_parameters():
    def body(x):
        tables = [*quantized.choose_qparams_per_token_asymmetric(x, torch.int8)]
        for op in [quantized.choose_qparams, quantized.choose_qparams_symmetric]:
            tables += [*op.tensor(x, -128, 127, 1e-6, torch.int8), *op.tensor(x, 0, 255, 1e-6, torch.uint8)]
        return [table.float() for table in tables]

    x = torch.randn(2, 5, 16)
    check_whole(Calls(body), (x,), (x.abs() + 1,), (-x.abs(),), (x * 0,), atol=1e-9)


@pytest.mark.parametrize("masking", ["causal", "none", "mask"])
def test_attention_with_a_cache(masking):
    def body(q, k, v, position, mask, keys, values):
        given = mask if masking == "mask" else None
        start = position[0].item()
        torch._check(start >= 0)
        torch._check(start + 3 <= 12)
        return llama.sdpa_with_kv_cache(q, k, v, keys, values, start, 3, given, 0.0, masking == "causal", 0.3)

    def step(start):
        mask = torch.randn(3, 12).masked_fill(torch.arange(12) > start + 2, -torch.inf)
        return torch.randn(1, 3, 4, 8), torch.randn(1, 3, 2, 8), torch.randn(1, 3, 2, 8), torch.tensor([start]), mask

    check_whole(Calls(body, keys=torch.randn(1, 12, 2, 8), values=torch.randn(1, 12, 2, 8)), step(0), step(3), step(9))


def test_a_cache_written_at_indices():
    def body(rows, places, cache):
        llama.update_cache_with_indices(rows, cache, 0, places)
        return cache * 2

    runs = [(torch.randn(2, 2, 3, 4), torch.tensor(places)) for places in ([[4, 0], [1, 2]], [[1, 3], [2, 4]])]
    check_whole(Calls(body, cache=torch.randn(2, 5, 3, 4)), *runs)


def test_attention_over_8_bit_operands():
    def body(*operands):
        q, k, v = operands[::3]
        tables = [table for at in (0, 3, 6) for table in operands[at + 1 : at + 3]]
        return llama.custom_quantized_sdpa(q, k, v, 4, None, 0.0, True, None, *tables, False)

    def operand(rows, heads):
        levels, zeros = (
            torch.randint(-n, n, (1, rows, heads, depth), dtype=torch.int8) for n, depth in [(127, 16), (9, 1)]
        )
        return levels, zeros, 0.005 + 0.01 * torch.rand(1, rows, heads, 1)

    check_whole(Calls(body), (*operand(3, 4), *operand(10, 2), *operand(10, 2)))


@pytest.mark.parametrize("with_custom_ops", [False, True])
def test_its_llama(with_custom_ops):
    sizes = {"dim": 64, "hidden_dim": 96, "n_layers": 2, "n_heads": 4, "n_kv_heads": 2, "vocab_size": 100}
    model = construct_transformer(
        ModelArgs(**sizes, max_seq_len=32, max_context_len=32, use_kv_cache=True, enable_dynamic_shape=True)
    )
    if with_custom_ops:
        model = sdpa.replace_sdpa_with_custom_op(custom_kv_cache.replace_kv_cache_with_custom_kv_cache(model))
    wrapper = Calls(lambda ids, at, model: model(ids, {"input_pos": at}), model=copy.deepcopy(model))
    runs = [(torch.randint(100, (1, count)), torch.tensor([at])) for count, at in [(5, 0), (1, 5), (3, 6), (1, 9)]]
    check_whole(wrapper, *runs, dynamic=[{1: Dim("tokens", max=31)}, None])
