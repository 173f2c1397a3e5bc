"""A causal model of transformers as the two methods of a chat program, which docs/chat.md describes."""

import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from transformers import RepetitionPenaltyLogitsProcessor, StaticCache
from transformers.cache_utils import LinearAttentionCacheLayerMixin, StaticLayer, StaticSlidingWindowLayer

from .sampling import sample_likeliest, sample_sorted

# The most tokens in one call, which bounds the activations.
CHUNK = 512
# Kernels are tuned for prompts of this length.
TYPICAL_CHUNK = 128


def _slots(layers: list[Any]) -> Iterator[tuple[str, dict[Any, Tensor], Any]]:
    """A name for each tensor that a cache holds, with the dict and the key that it is under."""
    for index, layer in enumerate(layers):
        for name, member in vars(layer).items():
            if isinstance(member, Tensor):
                yield f"{name}_{index}", vars(layer), name
            elif isinstance(member, dict):
                yield from ((f"{name}_{index}_{key}", member, key) for key in member if torch.is_tensor(member[key]))


class Layer(StaticLayer):
    """Keeps keys and values with the position as their first axis, so that only the filled rows need memory."""

    def _rows_for(self, states: Tensor) -> Tensor:
        return states.new_zeros(self.max_cache_len, *states.shape[:2], states.shape[3])

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        self.keys, self.values = self._rows_for(key_states), self._rows_for(value_states)
        self.device, self.batch_size, self.is_initialized = key_states.device, len(key_states), True

    def _store(self, kind: str, places: Tensor, new: Tensor) -> Tensor:
        return getattr(self, kind).index_copy_(0, places, new.permute(2, 0, 1, 3)).permute(1, 2, 0, 3)

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        places = torch.arange(key_states.shape[2]) + self.cumulative_length
        self.cumulative_length.add_(key_states.shape[2])
        return self._store("keys", places, key_states), self._store("values", places, value_states)


class ByteLayer(Layer):
    """Keeps them in 8 bits, with a scale for each token of each head."""

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        super().lazy_initialization(key_states.char(), value_states.char())
        self.scales_of_keys = self._rows_for(key_states[..., :1])
        self.scales_of_values = self._rows_for(value_states[..., :1])

    def _store(self, kind: str, places: Tensor, new: Tensor) -> Tensor:
        scale = (new.abs().amax(-1, keepdim=True) / 127).clamp(min=torch.finfo(new.dtype).tiny)
        codes = super()._store(kind, places, (new / scale).round().clamp(-127, 127).char())
        return codes.to(new.dtype) * super()._store(f"scales_of_{kind}", places, scale)


class Step(nn.Module):
    """Writes tokens into the cache from a position on, and chooses the token after them."""

    logits: Tensor
    history: Tensor

    def __init__(self, model: Any, capacity: int, quantize_cache: bool) -> None:
        super().__init__()
        self.model, self.capacity = model, capacity
        self.cache = StaticCache(model.config, capacity)
        # A window that rolls could not go back. The model's mask still hides what lies outside it.
        layers, whole = self.cache.layers, ByteLayer if quantize_cache else Layer
        layers[:] = [whole(capacity) if type(it) in (StaticLayer, StaticSlidingWindowLayer) else it for it in layers]
        self.recurrent = any(isinstance(layer, LinearAttentionCacheLayerMixin) for layer in layers)

        # One run makes each layer allocate its state, in whatever shapes the architecture has.
        logits = self._score(torch.zeros(2, dtype=torch.long), torch.tensor(0))
        self.register_buffer("logits", torch.zeros_like(logits))
        for name, holder, key in _slots(layers):
            self.register_buffer(name, holder[key].zero_())
        self.penalty = model.generation_config.repetition_penalty or 1.0
        self.register_buffer("history", torch.zeros(capacity, dtype=torch.long))

    def _score(self, tokens: Tensor, position: Tensor) -> Tensor:
        for layer in self.cache.layers:
            if isinstance(layer, StaticLayer):
                layer.cumulative_length = position.clone()
        last_only = (
            {"logits_to_keep": 1} if "logits_to_keep" in inspect.signature(self.model.forward).parameters else {}
        )
        return self.model(input_ids=tokens[None], cache=self.cache, use_cache=True, **last_only).logits[0, -1].float()

    def forward(self, tokens: Tensor, position: Tensor, sampling: Tensor) -> Tensor:
        for name, holder, key in _slots(self.cache.layers):
            holder[key] = getattr(self, name)
        # As a size, the position tells the runtime how much of the cache a step can touch.
        start = position.item()
        torch._check(start >= 0)
        torch._check(start < self.capacity)
        position = torch.full((), start, dtype=torch.long)
        logits = self._score(tokens, position)
        if self.penalty != 1:
            self.history[position + torch.arange(tokens.shape[0])] = tokens
            seen = torch.where(torch.arange(self.capacity) < position + tokens.shape[0], self.history, tokens[:1])
            logits = RepetitionPenaltyLogitsProcessor(float(self.penalty))(seen[None], logits[None])[0]
        self.logits.copy_(logits)
        return sample_likeliest(logits, sampling)


class Sample(nn.Module):
    """Chooses a token by the logits that the last step left."""

    logits: Tensor

    def __init__(self, logits: Tensor) -> None:
        super().__init__()
        self.register_buffer("logits", logits.clone())

    def forward(self, sampling: Tensor) -> Tensor:
        # Only a buffer that is written becomes a state, which methods share.
        self.logits.copy_(self.logits.clone())
        return sample_sorted(self.logits, sampling)


def check_cache(model: Any, capacity: int) -> None:
    """Refuses a model that ignores the cache or misreads one of a fixed size, which would export and talk nonsense."""
    step, tokens = Step(model, capacity, quantize_cache=False), torch.arange(3, 7)
    step._score(tokens[:-1], torch.tensor(0))
    got = step._score(tokens[-1:], torch.tensor(len(tokens) - 1))
    want = model(input_ids=tokens[None], use_cache=False).logits[0, -1].float()
    tolerance = 0.01 if model.dtype == torch.float32 else 0.25
    if (got - want).norm() > tolerance * (want - want.mean()).norm():
        raise ValueError("transformers' code for it gives other logits with a static cache than with none")


def samples(step: Step, tokens: list[int]) -> Iterator[dict[str, Any]]:
    """The inputs with which `forward` reads a text. It starts afresh whenever the cache is full."""
    chunk = min(TYPICAL_CHUNK, step.capacity - 1)
    for start in range(0, len(tokens), chunk):
        position = start % (step.capacity // chunk * chunk)
        inputs = {"tokens": tokens[start : start + chunk], "position": position, "sampling": [1.0, 1.0, 1.0, 0.0]}
        yield {name: torch.tensor(value).numpy() for name, value in inputs.items()}


def methods(step: Step) -> dict[str, ExportedProgram]:
    chunk = min(CHUNK, step.capacity - 1)
    tokens, sampling = torch.zeros(min(TYPICAL_CHUNK, chunk), dtype=torch.long), torch.ones(4)
    sizes = [{0: Dim.DYNAMIC(min=1, max=chunk)}, None, None]
    return {
        "forward": torch.export.export(step, (tokens, torch.tensor(0), sampling), dynamic_shapes=sizes),
        "sample": torch.export.export(Sample(step.logits), (sampling,)),
    }
