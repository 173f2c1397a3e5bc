"""The whole models that are timed: public architectures, with seeded random weights so that nothing is downloaded."""

from collections.abc import Callable
from functools import partial
from typing import Any

import llama
import shapes
import torch
from torch import Tensor, nn

Network = tuple[nn.Module, dict[str, Tensor]]


class FirstOutput(nn.Module):
    """Takes and gives f32, computes in `dtype`, and keeps the model's first output."""

    def __init__(self, model: nn.Module, names: list[str], dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.names, self.dtype = model.to(dtype), names, dtype

    def forward(self, *inputs: Tensor) -> Tensor:
        cast = [t.to(self.dtype) if t.is_floating_point() else t for t in inputs]
        result = self.model(**dict(zip(self.names, cast, strict=True)))
        return (result if isinstance(result, Tensor) else result[0]).float()


def shaken(model: nn.Module) -> nn.Module:
    """Moves fresh scales and biases off 1 and 0, where a kernel that ignored them would pass."""
    for parameter in model.parameters():
        if parameter.min() == parameter.max():
            parameter.data.add_(0.1 * torch.randn_like(parameter))
    return model


def pictures(batch: int) -> Tensor:
    scales = [torch.randn(batch, 3, size, size) for size in (4, 16, 64, 256)]
    return 0.7 * torch.stack([nn.functional.interpolate(scale, 224, mode="bilinear") for scale in scales]).sum(0)


def from_transformers(class_name: str, **config: Any) -> Any:
    import transformers

    kind = getattr(transformers, class_name)
    return shaken(kind(kind.config_class(**config)))


def from_timm(name: str, batch: int) -> Network:
    import timm

    model = shaken(timm.create_model(name))
    # Without real batch statistics the signal fades, and the output no longer depends on the picture.
    torch.optim.swa_utils.update_bn([pictures(8)], model)
    return model, {"x": pictures(batch)}


def speech_mask_llama(batch: int) -> Network:
    tokens, is_prompt = llama.speech_inputs(shapes.SPEECH, batch, 128)
    return llama.SpeechMaskLlama(shapes.SPEECH, 128), {"tokens": tokens, "is_prompt": is_prompt}


def minilm(batch: int) -> Network:
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    mask = (torch.arange(128) < 125).long().repeat(batch, 1)
    inputs = {"input_ids": torch.randint(1000, 15000, (batch, 128)) * mask, "attention_mask": mask}
    model = from_transformers("BertModel", **sizes)
    model.pooler = None
    return model, inputs


def vit_base(batch: int) -> Network:
    return from_transformers("ViTForImageClassification", num_labels=1000), {"pixel_values": pictures(batch)}


def whisper_tiny_encoder(batch: int) -> Network:
    return from_transformers("WhisperModel").encoder, {"input_features": 0.4 * torch.randn(batch, 80, 3000)}


NETWORKS: dict[str, Callable[[int], Network]] = {
    "speech_mask_llama": speech_mask_llama,
    "minilm": minilm,
    "mobilenet_v3_small": partial(from_timm, "mobilenetv3_small_100"),
    "resnet50": partial(from_timm, "resnet50"),
    "vit_base": vit_base,
    "whisper_tiny_encoder": whisper_tiny_encoder,
}


def load(case: str, dtype: torch.dtype = torch.float32) -> tuple[nn.Module, tuple[Tensor, ...]]:
    """The model and inputs of `NAME` or `NAME:BATCH`, the same in every process."""
    name, _, batch = case.partition(":")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model, inputs = NETWORKS[name](int(batch or 1))
    return FirstOutput(model, list(inputs), dtype).eval(), tuple(inputs.values())
