"""Layers that have kernels of their own reach them from real exports, and give PyTorch's answer."""

import json

import pytest
import torch
import transformers
from chat_kit import COMMON
from harness import Function
from torch import nn
from torch.export import Dim
from torchao import quantization


def described(cli):
    return cli.call("inspect", "--json", cli.folder / "model.ltp")


def values_of(tree, key):
    children = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else []
    own = [tree[key]] if isinstance(tree, dict) and key in tree else []
    return own + [value for child in children for value in values_of(child, key)]


CAPPED = {
    "gemma2": {"attn_logit_softcapping": 0.7, "query_pre_attn_scalar": 16},
    "gpt_oss": {"num_local_experts": 2, "num_experts_per_tok": 2},
}


@pytest.mark.parametrize("kind", CAPPED)
def test_soft_caps_and_sinks_stay_in_one_attention(cli, kind):
    heads = {"num_key_value_heads": 2, "head_dim": 16, "sliding_window": 6, "use_cache": False}
    config = transformers.AutoConfig.for_model(kind, **COMMON, **heads, **CAPPED[kind])
    model = transformers.AutoModel.from_config(config, attn_implementation="eager")
    module = Function(lambda ids, model: model(ids).last_hidden_state, model=model)
    runs = [{"ids": torch.randint(300, (1, count))} for count in (21, 2)]
    path = cli.check(module, *runs, dynamic={"ids": {1: Dim.AUTO}}, atol=5e-5)
    assert cli.call("report", path, "--dump-ir").count("= capped_attention") == config.num_hidden_layers


def test_wide_convolutions_take_fewer_products(cli):
    model = nn.Sequential(nn.Conv2d(128, 136, 3, padding=(1, 0)), nn.ReLU())
    cli.check(model, {"input": torch.randn(2, 128, 11, 13)})
    direct = 2 * (2 * 11 * 11 * 136) * (128 * 9)
    assert 0.4 * direct < max(values_of(json.loads(described(cli)), "flops")) < 0.6 * direct


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_wide_recurrent_layers_share_each_step(cli, layer):
    module = Function(lambda x, layer: layer(x), layer=layer(5, 330, bidirectional=True))
    cli.check(module, {"x": torch.randn(7, 1, 5)})
    assert 7 in values_of(json.loads(described(cli)), "repeats")


def test_eight_bit_activations_take_integer_dot_products(cli):
    model = nn.Sequential(nn.Linear(160, 75))
    groups = quantization.PerGroup(32)
    config = quantization.Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, weight_granularity=groups)
    quantization.quantize_(model, config)
    # Far from every rounding boundary, so that no level can flip.
    levels = torch.randint(-127, 127, (45, 160)) + torch.rand(45, 160) / 2 - 0.25
    levels[:, 0], levels[:, 1] = -128, 127
    cli.check(model, {"input": (levels - torch.randint(-80, 80, (45, 1))) * 0.02})
    assert "integer dot" in described(cli)
