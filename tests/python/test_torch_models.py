"""Small models of real architectures, with random weights."""

import json

import pytest
import torch
import torchvision
import transformers
from harness import Function
from torch import nn
from torch.export import Dim
from torchao import quantization
from torchao.utils import unwrap_tensor_subclass
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

VOCABULARY = 200
SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}


def llama(**settings):
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY, num_key_value_heads=2, initializer_range=0.1, **SIZES, **settings
    )
    return transformers.LlamaForCausalLM(config).eval()


def tokens(*shape):
    return torch.randint(VOCABULARY, shape)


@pytest.mark.parametrize(
    "form", [{"dynamo": True}, {"dynamo": True, "decompose": True}, {}], ids=["buffers", "listed", "constants"]
)
def test_llama_prefills_and_decodes_with_a_cache(cli, form):
    model = llama(use_cache=True)
    model.generation_config.cache_implementation = "static"
    decoder = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=32)
    runs = [{"input_ids": tokens(1, len(at)), "cache_position": at} for at in torch.arange(14).split([9, 1, 1, 3])]
    count = Dim("count", min=1, max=31)
    cli.check(decoder, *runs, dynamic={"input_ids": {1: count}, "cache_position": {0: count}}, atol=5e-5, **form)


def test_llama_takes_one_token_at_batch_one_with_every_size_dynamic(cli):
    def step(ids, mask, keys, values, model):
        cache = transformers.DynamicCache()
        for layer in range(len(keys)):
            cache.update(keys[layer], values[layer], layer)
        return model(ids, attention_mask=mask, past_key_values=cache).logits

    def inputs(batch, count, past):
        keys, values = torch.randn(2, 2, batch, 2, past, 16)
        mask = (torch.arange(past + count) > 0).long().repeat(batch, 1)
        return {"ids": tokens(batch, count), "mask": mask, "keys": keys, "values": values}

    new, cached = {0: Dim.AUTO, 1: Dim.AUTO}, {1: Dim.AUTO, 3: Dim.AUTO}
    dynamic = {"ids": new, "mask": new, "keys": cached, "values": cached}
    cli.check(Function(step, model=llama()), inputs(3, 4, 5), inputs(1, 1, 6), dynamic=dynamic, atol=5e-5)


@pytest.mark.parametrize("form", ["subclass", "unwrapped", "decomposed"])
def test_llama_with_four_bit_weights_stays_packed(cli, form):
    model = llama(use_cache=False)
    config = quantization.IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=quantization.PerGroup(32))
    weights = sum(parameter.numel() for parameter in model.parameters())
    quantization.quantize_(model, config, lambda layer, _: isinstance(layer, nn.Linear | nn.Embedding))
    if form != "subclass":
        unwrap_tensor_subclass(model)
    module = Function(lambda ids, model: model(ids).logits, model=model)
    runs = [{"ids": tokens(1, count)} for count in (11, 1)]
    cli.check(module, *runs, dynamic={"ids": {1: Dim.AUTO}}, decompose=form == "decomposed", atol=5e-5)
    described = json.loads(cli.call("inspect", "--json", cli.folder / "model.ltp"))
    assert described["weight_bytes"] < 0.75 * weights


def test_dynamic_quantization_matches_torchao_bit_for_bit(cli, decompose):
    ops = torch.ops.torchao

    def round_trip(x, mapping, block, least, most):
        scale, zero = ops.choose_qparams_affine(x, mapping, block, torch.int8, least, most, None, None, torch.int8)
        q = ops.quantize_affine(x, block, scale, zero, torch.int8, least, most)
        return q, zero, ops.dequantize_affine(q, block, scale, zero, torch.int8, least, most)

    def model(x):
        return [
            round_trip(x, "ASYMMETRIC", [1, 1, 64], -128, 127),
            round_trip(x, "SYMMETRIC", [1, 1, 16], -8, 7),
            round_trip(x, "SYMMETRIC_NO_CLIPPING_ERR", [2, 1, 32], -8, 7),
        ]

    x = torch.randn(2, 5, 64)
    x[0, 0], x[0, 1] = 0, x[0, 1].abs()
    # The levels are integers, and must be equal. A scale is a quotient, which Vulkan may round differently.
    cli.check(model, {"x": x}, decompose=decompose, rtol=1e-6, atol=0)


def test_linear_with_eight_bit_activations(cli):
    model = nn.Sequential(nn.Linear(128, 37))
    groups = quantization.PerGroup(32)
    config = quantization.Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, weight_granularity=groups)
    quantization.quantize_(model, config)
    # Inputs far from every rounding boundary, so that no level can flip and the tolerance can be tight.
    levels = torch.randint(-127, 127, (1, 9, 128)) + torch.rand(1, 9, 128) / 2 - 0.25
    levels[..., 0], levels[..., 1] = -128, 127
    cli.check(model, {"input": (levels - torch.randint(-80, 80, (1, 9, 1))) * 0.02})


def test_mixture_of_experts(cli):
    config = transformers.MixtralConfig(vocab_size=VOCABULARY, num_key_value_heads=2, num_local_experts=4, **SIZES)
    config.num_hidden_layers, config.initializer_range, config.use_cache = 1, 0.1, False
    module = Function(lambda ids, model: model(ids).logits, model=transformers.MixtralForCausalLM(config))
    cli.check(module, {"ids": tokens(1, 7)}, atol=5e-5)


def test_residual_network(cli, decompose):
    model = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1], num_classes=10)
    model.layer3, model.layer4, model.fc = nn.Identity(), nn.Identity(), nn.Linear(128, 10)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.2)
            layer.running_var.uniform_(0.5, 2)
    cli.check(model, {"x": torch.randn(2, 3, 33, 40)}, decompose=decompose)


def test_bert_with_padding_and_dynamic_sizes(cli, decompose):
    bert = transformers.BertModel(transformers.BertConfig(vocab_size=VOCABULARY, initializer_range=0.1, **SIZES))
    module = Function(lambda ids, mask, bert: bert(ids, mask).to_tuple(), bert=bert)
    lengths = [torch.tensor([[12], [5], [9]]), torch.tensor([[1]])]
    runs = [{"ids": tokens(len(n), int(n.max())), "mask": (torch.arange(n.max()) < n).long()} for n in lengths]
    axes = {0: Dim("batch", max=8), 1: Dim("tokens", max=64)}
    cli.check(module, *runs, dynamic={"ids": axes, "mask": axes}, decompose=decompose, atol=5e-5)
