"""What is timed: public architectures and single ops, with seeded random weights so that nothing is downloaded."""

from collections.abc import Callable
from functools import partial
from typing import Any

import llama
import shapes
import timm
import torch
import torch.nn.functional as F
import torchvision
import transformers
from torch import Tensor, nn, randn

Network = tuple[nn.Module, tuple[Tensor, ...]]
Build = Callable[..., Network]


class FirstOutput(nn.Module):
    """Makes a module of a model or a function, and keeps its first output."""

    def __init__(self, model: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> Tensor:
        result = self.model(*inputs)
        if isinstance(result, Tensor):
            return result
        return next(iter(result.values() if isinstance(result, dict) else result))


def shaken(model: nn.Module) -> nn.Module:
    """Moves fresh scales and biases off 1 and 0, where a kernel that ignored them would pass."""
    for parameter in model.parameters():
        if parameter.min() == parameter.max():
            parameter.data.add_(0.1 * torch.randn_like(parameter))
    return model


def pictures(batch: int, side: int = 224) -> Tensor:
    scales = [randn(batch, 3, size, size) for size in (4, 16, 64, 256)]
    return 0.7 * torch.stack([F.interpolate(scale, side, mode="bilinear") for scale in scales]).sum(0)


def vision(make: Callable[[], nn.Module], side: int = 224) -> Build:
    def build(batch: int = 1) -> Network:
        model = shaken(make())
        # Without real batch statistics the signal fades, and the output no longer depends on the picture.
        torch.optim.swa_utils.update_bn([pictures(8)], model)
        return model, (pictures(batch, side),)

    return build


def from_timm(name: str, side: int = 224) -> Build:
    return vision(partial(timm.create_model, name), side)


def from_transformers(class_name: str, *inputs: Callable[[], Tensor], **config: Any) -> Build:
    def build() -> Network:
        # Only now, in the job's own process, since importing a model may start CUDA.
        kind = getattr(transformers, class_name)
        return shaken(kind(kind.config_class(**config))), tuple(make() for make in inputs)

    return build


def tokens(*shape: int) -> Callable[[], Tensor]:
    return partial(torch.randint, 1000, shape)


def on_noise(make: Callable[[], Any], *sizes: tuple[int, ...]) -> Build:
    return lambda: (FirstOutput(make()), tuple(map(randn, sizes)))


def function(body: Callable[..., Any], *sizes: tuple[int, ...]) -> Build:
    return on_noise(lambda: body, *sizes)


def magnitudes(sound: Tensor) -> Tensor:
    window = torch.hann_window(1024, device=sound.device)
    return torch.stft(sound.float(), n_fft=1024, hop_length=256, window=window, return_complex=True).abs()


def index_add() -> Network:
    rows, bins = 200_000, 20_000
    module = FirstOutput(lambda x, index: x.new_zeros(bins, 64).index_add(0, index, x))
    return module, (randn(rows, 64), torch.randint(bins, (rows,)))


def speech_mask_llama() -> Network:
    return llama.SpeechMaskLlama(shapes.SPEECH, 128), llama.speech_inputs(shapes.SPEECH, 1, 128)


def whisper_tiny_encoder() -> Network:
    return shaken(transformers.WhisperModel(transformers.WhisperConfig()).encoder), (0.4 * randn(1, 80, 3000),)


MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
EXPERTS = {"vocab_size": 1000, "hidden_size": 1024, "num_hidden_layers": 2, "num_experts": 32, "num_experts_per_tok": 4}
DEEPLAB = partial(torchvision.models.segmentation.deeplabv3_mobilenet_v3_large, weights_backbone=None)
MODELS: dict[str, Build] = {
    "resnet50": from_timm("resnet50"),
    "vit_base": from_timm("vit_base_patch16_224"),
    "minilm": from_transformers("BertModel", tokens(1, 128), **MINILM),
    "convnext_tiny": from_timm("convnext_tiny"),
    "efficientnet_b0": from_timm("efficientnet_b0"),
    "swin_tiny": from_timm("swin_tiny_patch4_window7_224"),
    "dinov2_518": from_timm("vit_small_patch14_dinov2", 518),
    "deeplab_520": vision(DEEPLAB, 520),
    "bert_8x512": from_transformers("BertModel", tokens(8, 512)),
    "wav2vec2_10s": from_transformers("Wav2Vec2Model", partial(randn, 1, 160_000)),
    "hifigan": from_transformers("SpeechT5HifiGan", partial(randn, 1, 400, 80)),
    "experts_256": from_transformers("Qwen3MoeModel", tokens(1, 256), **EXPERTS, use_cache=False),
}

VOCABULARY, CACHE, attention = (1, 128_256), (1, 8, 32_768, 64), F.scaled_dot_product_attention
OPS: dict[str, Build] = {
    "topk_vocabulary": function(partial(torch.topk, k=50), VOCABULARY),
    "sort_vocabulary": function(torch.sort, VOCABULARY),
    "softmax_vocabulary": function(partial(torch.softmax, dim=-1), VOCABULARY),
    "cumsum_4m": function(partial(torch.cumsum, dim=0), (2**22,)),
    "sum_16m": function(partial(torch.sum, dim=0, keepdim=True), (2**24,)),
    "sum_columns": function(partial(torch.sum, dim=0), (65_536, 256)),
    "transpose": function(lambda x: x.T.contiguous(), (4096, 4096)),
    "stft_30s": function(magnitudes, (480_000,)),
    "attention_8k": function(partial(attention, is_causal=True), *3 * [(1, 8, 8192, 128)]),
    "decode_32k": function(partial(attention, enable_gqa=True), (1, 32, 1, 64), CACHE, CACHE),
    "long_product": function(torch.mm, (64, 65_536), (65_536, 64)),
    "grid_sample": function(lambda x, grid: F.grid_sample(x, grid.tanh()), (1, 64, 256, 256), (1, 256, 256, 2)),
    "index_add": index_add,
    "lstm_200": on_noise(partial(nn.LSTM, 256, 256, bidirectional=True), (200, 1, 256)),
    "group_norm": on_noise(partial(nn.GroupNorm, 32, 128), (1, 128, 512, 512)),
    "instance_norm": on_noise(partial(nn.InstanceNorm2d, 16), (1, 16, 1024, 1024)),
    "conv_3x3": on_noise(partial(nn.Conv2d, 64, 64, 3, padding=1), (1, 64, 540, 960)),
    "conv_transposed": on_noise(partial(nn.ConvTranspose1d, 256, 128, 16, stride=8), (1, 256, 4000)),
    "conv_3d": on_noise(partial(nn.Conv3d, 32, 32, 3, padding=1), (1, 32, 64, 64, 64)),
}

FOR_VULKAN_PEERS: dict[str, Build] = {
    "speech_mask_llama": speech_mask_llama,
    "minilm_masked": from_transformers(
        "BertModel", tokens(1, 128), lambda: (torch.arange(128) < 125).long()[None], **MINILM
    ),
    "mobilenet_v3_small": from_timm("mobilenetv3_small_100"),
    "resnet50": MODELS["resnet50"],
    "vit_base_transformers": from_transformers("ViTForImageClassification", partial(pictures, 1), num_labels=1000),
    "whisper_tiny_encoder": whisper_tiny_encoder,
}


def load(case: str) -> Network:
    """The model and inputs of `NAME` or, for a vision model, `NAME:BATCH`. They are the same in every process."""
    name, *batch = case.split(":")
    torch.manual_seed(0)
    model, inputs = (MODELS | OPS | FOR_VULKAN_PEERS)[name](*map(int, batch))
    return (model if isinstance(model, FirstOutput) else FirstOutput(model)).eval(), inputs


def in_f16(inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(tensor.half() if tensor.is_floating_point() else tensor for tensor in inputs)
