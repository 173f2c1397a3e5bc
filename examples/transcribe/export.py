"""Exports Whisper as two methods that share a cache: `encode` fills it from sound, and `decode` reads it."""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.export import Dim
from transformers import WhisperForConditionalGeneration, WhisperProcessor

PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


class Cache(nn.Module):
    """The keys and values of one attention layer."""

    def __init__(self, attention: Any, length: int) -> None:
        super().__init__()
        self.attention = attention
        self.keys = nn.Buffer(torch.zeros(1, attention.num_heads, length, attention.head_dim))
        self.values = nn.Buffer(torch.zeros_like(self.keys))

    def heads(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.attention.num_heads, -1)).transpose(1, 2)

    def write(self, x: Tensor, positions: Tensor | slice) -> None:
        self.keys[:, :, positions] = self.heads(self.attention.k_proj(x))
        self.values[:, :, positions] = self.heads(self.attention.v_proj(x))

    def attend(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        y = F.scaled_dot_product_attention(self.heads(self.attention.q_proj(x)), self.keys, self.values, mask)
        return self.attention.out_proj(y.transpose(1, 2).flatten(2))


class Whisper(nn.Module):
    def __init__(self, model: Any, features: Any) -> None:
        super().__init__()
        self.encoder, self.decoder, self.head = model.model.encoder, model.model.decoder, model.proj_out
        self.features, self.most_tokens = features, model.config.max_target_positions
        layers, frames = self.decoder.layers, model.config.max_source_positions
        self.sound: Any = nn.ModuleList(Cache(layer.encoder_attn, frames) for layer in layers)
        self.text: Any = nn.ModuleList(Cache(layer.self_attn, self.most_tokens) for layer in layers)
        self.filters = nn.Buffer(torch.tensor(features.mel_filters.T, dtype=torch.float32))
        self.banned = nn.Buffer(torch.zeros(model.config.vocab_size, dtype=torch.bool))
        self.banned[model.generation_config.suppress_tokens] = True

    def encode(self, samples: Tensor) -> None:
        size, hop = self.features.n_fft, self.features.hop_length
        padded = F.pad(samples, (0, self.features.n_samples - samples.shape[0]))
        power = torch.stft(padded, size, hop, window=torch.hann_window(size), return_complex=True)[:, :-1].abs() ** 2
        levels = (self.filters @ power).clamp(min=1e-10).log10()
        heard = self.encoder((levels.maximum(levels.max() - 8)[None] + 4) / 4).last_hidden_state
        for cache in self.sound:
            cache.write(heard, slice(None))

    def decode(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = (self.decoder.embed_tokens(tokens) + self.decoder.embed_positions.weight[positions])[None]
        earlier = torch.arange(self.most_tokens) <= positions[:, None]
        for layer, text, sound in zip(self.decoder.layers, self.text, self.sound, strict=True):
            normal = layer.self_attn_layer_norm(x)
            text.write(normal, positions)
            x = x + text.attend(normal, earlier)
            x = x + sound.attend(layer.encoder_attn_layer_norm(x))
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        return self.head(self.decoder.layer_norm(x[:, -1])).masked_fill(self.banned, -torch.inf).argmax(1)


def export(name: str, folder: Path) -> None:
    processor = WhisperProcessor.from_pretrained(name)
    model = Whisper(WhisperForConditionalGeneration.from_pretrained(name), processor.feature_extractor).eval()
    samples, tokens = Dim("samples", max=model.features.n_samples), Dim("tokens", max=model.most_tokens)
    methods = {
        "encode": ((torch.zeros(16000),), [[samples]]),
        "decode": ((torch.arange(4), torch.arange(4)), [[tokens], [tokens]]),
    }
    for method, (example, axes) in methods.items():
        # Both exports are of one module, so each buffer has the same name in both.
        model.forward = getattr(model, method)
        with torch.no_grad():
            torch.export.save(torch.export.export(model, example, dynamic_shapes=axes), folder / f"{method}.pt2")
    tokenizer = processor.tokenizer
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    prompt = tokenizer.convert_tokens_to_ids(PROMPT)
    settings = {"prompt": prompt, "end": tokenizer.eos_token_id, "most_tokens": model.most_tokens}
    (folder / "settings.json").write_text(json.dumps(settings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    export(options.model, options.folder)


if __name__ == "__main__":
    main()
