"""The sizes of the Llama models and steps that are timed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    vocabulary: int

    @property
    def head_size(self) -> int:
        return self.width // self.heads


SPEECH = Shape(layers=4, width=256, hidden=768, heads=8, kv_heads=2, vocabulary=1024)
DECODERS = {
    "llama-135m": Shape(layers=30, width=576, hidden=1536, heads=9, kv_heads=3, vocabulary=49152),
    "llama-1b": Shape(layers=16, width=2048, hidden=8192, heads=32, kv_heads=8, vocabulary=128256),
    "llama-tiny": Shape(layers=2, width=64, hidden=128, heads=2, kv_heads=1, vocabulary=256),
}
PROMPT, FEW, DEPTHS = 512, 4, (16, 4096, 32_000)


def step_name(tokens: int, depth: int) -> str:
    return f"ms_for_{tokens}_after_{depth}"
