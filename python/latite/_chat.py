"""Holds a conversation with a program from `export`."""

from collections.abc import Iterable, Iterator, Mapping

from . import _native
from ._program import Path, Program, load
from .errors import InputError


class Chat:
    """A conversation and its KV cache, for one thread at a time. Chats on one `Program` share its weights.

    A setting that is `None` is as the model's publisher chose. A temperature of 0 takes the likeliest token, and a
    `top_k` of 0 draws from all.
    """

    def __init__(
        self,
        program: Program | Path | bytes,
        *,
        system: str | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        max_tokens: int | None = None,
        seed: int | None = None,
    ) -> None:
        loaded = program if isinstance(program, Program) else load(program)
        self._chat = _native.Chat(loaded._session.get())
        self._turn = object()
        self.configure(temperature=temperature, top_k=top_k, top_p=top_p, max_tokens=max_tokens, seed=seed)
        if system is not None:
            self.messages = [{"role": "system", "content": system}]

    def configure(
        self,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        max_tokens: int | None = None,
        seed: int | None = None,
    ) -> None:
        """Changes the settings that are given."""
        for name, number, bits in [("top_k", top_k, 32), ("max_tokens", max_tokens, 32), ("seed", seed, 64)]:
            if number is not None and not 0 <= number < 1 << bits:
                raise InputError(f"{name} must be from 0 to 2**{bits} - 1, and is {number}")
        self._chat.configure(temperature, top_k, top_p, max_tokens, seed)

    def stream(self, text: str) -> Iterator[str]:
        """Adds a user's message, and gives the reply in pieces. The part that was taken stays in the conversation."""
        self._chat.send(text)
        turn = self._turn = object()

        def pieces() -> Iterator[str]:
            while self._turn is turn and (piece := self._chat.next_piece()) is not None:
                if piece:
                    yield piece

        return pieces()

    def send(self, text: str) -> str:
        """Adds a user's message, and gives the whole reply."""
        return "".join(self.stream(text))

    @property
    def messages(self) -> list[dict[str, str]]:
        """A copy of the conversation, as `role` and `content`. Assign to change it; an unchanged start stays cached."""
        return [{"role": role, "content": content} for role, content in self._chat.messages()]

    @messages.setter
    def messages(self, messages: Iterable[Mapping[str, str]]) -> None:
        self._chat.set_messages([(message["role"], message["content"]) for message in messages])

    @property
    def tokens(self) -> list[int]:
        """The tokens of the latest reply's prompt, and then its own."""
        return self._chat.tokens()

    @property
    def statistics(self) -> dict[str, float]:
        """The latest reply's `prompt_tokens`, `cached_tokens`, `reply_tokens`, `prompt_seconds` and `reply_seconds`."""
        return self._chat.statistics()
