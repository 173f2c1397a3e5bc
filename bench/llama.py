"""Llama in plain PyTorch: a speech-token model that builds its mask from bool tensors, and a decoder with a cache."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from shapes import Shape
from torch import Tensor, nn

PAD, SPEAKER = 0, 1


@dataclass
class Context:
    """What every block needs to know about the tokens at hand."""

    cos: Tensor
    sin: Tensor
    mask: Tensor
    positions: Tensor | None = None

    def rotate(self, x: Tensor) -> Tensor:
        low, high = x.chunk(2, dim=-1)
        return x * self.cos + torch.cat((-high, low), dim=-1) * self.sin


class RmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(1 + 0.1 * torch.randn(width))

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * self.weight


def linear(inputs: int, outputs: int) -> nn.Linear:
    """Has unit gain, so that attention is sharp enough for its mask to matter."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=inputs**-0.5)
    return layer


class Block(nn.Module):
    keys: Tensor
    values: Tensor

    def __init__(self, shape: Shape, capacity: int) -> None:
        super().__init__()
        self.shape = shape
        width, kv_width = shape.width, shape.kv_heads * shape.head_size
        self.attention_norm, self.feed_norm = RmsNorm(width), RmsNorm(width)
        self.query, self.key, self.value = linear(width, width), linear(width, kv_width), linear(width, kv_width)
        self.out = linear(width, width)
        self.gate, self.up = linear(width, shape.hidden), linear(width, shape.hidden)
        self.down = linear(shape.hidden, width)
        if capacity:
            for name in ("keys", "values"):
                self.register_buffer(name, torch.zeros(1, shape.kv_heads, capacity, shape.head_size))

    def attend(self, x: Tensor, context: Context) -> Tensor:
        projections = (self.query, self.key, self.value)
        q, k, v = (f(x).unflatten(-1, (-1, self.shape.head_size)).transpose(1, 2) for f in projections)
        q, k = context.rotate(q), context.rotate(k)
        if context.positions is not None:
            k, v = self.keys.index_copy_(2, context.positions, k), self.values.index_copy_(2, context.positions, v)
        k, v = (t.repeat_interleave(self.shape.heads // self.shape.kv_heads, dim=1) for t in (k, v))
        return F.scaled_dot_product_attention(q, k, v, context.mask).transpose(1, 2).flatten(2)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        x = x + self.out(self.attend(self.attention_norm(x), context))
        h = self.feed_norm(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class Llama(nn.Module):
    cos: Tensor
    sin: Tensor

    def __init__(self, shape: Shape, length: int, cached: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(shape.vocabulary, shape.width)
        self.blocks = nn.ModuleList(Block(shape, length if cached else 0) for _ in range(shape.layers))
        self.norm = RmsNorm(shape.width)
        frequencies = 10000 ** -(torch.arange(0, shape.head_size, 2) / shape.head_size)
        angles = torch.outer(torch.arange(length), frequencies).repeat(1, 2)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def states(self, tokens: Tensor, context: Context) -> Tensor:
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x, context)
        return x


class SpeechMaskLlama(Llama):
    """Each token sees a causal window, the whole prompt and every speaker token, but no padding."""

    def __init__(self, shape: Shape, length: int) -> None:
        super().__init__(shape, length, cached=False)
        self.window = length // 8
        self.head = linear(shape.width, shape.vocabulary)

    def forward(self, tokens: Tensor, is_prompt: Tensor) -> Tensor:
        position = torch.arange(tokens.shape[1], device=tokens.device)
        distance = position[:, None] - position[None, :]
        local = torch.logical_and(distance >= 0, distance < self.window)
        prefix = is_prompt | (tokens == SPEAKER)
        visible = torch.logical_or(local, prefix[:, None, :]) & ~(tokens == PAD)[:, None, :]
        return self.head(self.norm(self.states(tokens, Context(self.cos, self.sin, visible[:, None]))))


def speech_inputs(shape: Shape, batch: int, length: int) -> tuple[Tensor, Tensor]:
    prompt = length * 3 // 16
    tokens = torch.randint(SPEAKER + 1, shape.vocabulary, (batch, length))
    # A speaker token inside the prompt tells OR from XOR; those after it tell OR from its first operand.
    tokens[:, [2, length // 4 + 1, length // 2]] = SPEAKER
    tokens[:, length - length // 16 :] = PAD
    return tokens, (torch.arange(length) < prompt).repeat(batch, 1)


class CachedDecoder(Llama):
    """Writes its tokens to the cache at `positions`, and gives the last one's logits. The head is the embedding."""

    def __init__(self, shape: Shape, capacity: int) -> None:
        super().__init__(shape, capacity, cached=True)
        nn.init.normal_(self.embedding.weight, std=shape.width**-0.5)

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        mask = torch.arange(len(self.cos), device=tokens.device) <= positions[:, None]
        x = self.states(tokens, Context(self.cos[positions], self.sin[positions], mask, positions))
        return F.linear(self.norm(x[:, -1]), self.embedding.weight)
