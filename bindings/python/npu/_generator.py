"""Generating tokens with a decoder."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from . import _native
from ._arguments import instance, items, text, whole
from ._descriptor import slot_of
from ._graph import Graph
from ._handle import Handle
from ._inputs import encode
from ._options import encode_options


class Generator(Handle[_native.Generator]):
    """A conversation with a decoder: its tokens so far, and their cache.

    It serves one thread at a time; only `cancel` and `close` may come from any. Any number of
    generators may share a graph.

    Args:
        context_length: The most tokens that the model takes; more are a LimitError. By default it
            is read from the genai_config.json or config.json beside the model's file.
    """

    def __init__(self, graph: Graph, *, context_length: int | None = None) -> None:
        self.graph = instance("graph", graph, Graph, "an npu.Graph")
        options = encode_options({"context_length": context_length})
        self._native = _native.create_generator(graph._native, options)

    def generate(
        self,
        tokens: Iterable[int],
        max_tokens: int = 64,
        stop: Iterable[int] = (),
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        timeout: float | None = None,
        encoder_output: Any = None,
    ) -> Iterator[int]:
        """Adds tokens to the conversation, and returns an iterator that computes those after them.

        Tokens that were given out stay in the conversation, whatever ends the turn. If an error
        comes before the first, the prompt is taken back.

        Args:
            stop: Tokens that end the turn. Such a one joins the conversation, but is not given out.
            temperature: 0 takes the likeliest token. It is the default, but 1 with the next two.
            top_k, top_p: Draw among so many of the likeliest tokens, or among the fewest that have
                this share of the probability.
            seed: Makes the draws repeatable.
            timeout: In seconds, for the whole turn.
            encoder_output: For Whisper and T5. It starts a new conversation.
        """
        prompt = _token_ids("tokens", tokens)
        options = encode_options(
            {
                "max_tokens": max_tokens,
                "stop": _token_ids("stop", stop),
                "temperature": temperature,
                "top_k": top_k,
                "top_p": top_p,
                "seed": seed,
            }
        )
        if encoder_output is not None:
            encoder_output = self._encode("encoder_hidden_states", encoder_output)
        turn = self._native.start(prompt, encoder_output, options, timeout)
        return iter(partial(self._native.next, turn), -1)

    def set_input(self, name: str, value: Any) -> None:
        """Copies a value to an input that the generator cannot supply, and starts afresh."""
        self._native.set_input(name, self._encode(text("name", name), value))

    def _encode(self, name: str, value: Any) -> Any:
        index = self.graph._native.find_input(name)
        return encode(value, slot_of("input", index, self.graph.inputs[index], False))

    @property
    def tokens(self) -> list[int]:
        """The conversation so far: prompts and answers."""
        return self._native.tokens()

    def rewind(self, length: int = 0) -> None:
        """Keeps the first `length` tokens and their cache, so a system prompt is computed once."""
        self._native.rewind(whole("length", length))

    def cancel(self) -> None:
        """Makes the turn's token in progress, or else its next, raise CancelledError."""
        self._native.cancel()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a generator cannot be pickled; pickle its graph and its tokens")

    def __repr__(self) -> str:
        return f"<npu.Generator{' closed' if self.closed else ''} of {self.graph!r}>"


def _token_ids(name: str, tokens: object) -> list[int]:
    # Tokenizers give a batch of one.
    if isinstance(tokens, np.ndarray) and tokens.ndim == 2 and len(tokens) == 1:
        tokens = tokens[0]
    return [whole(name, token) for token in items(name, tokens, "a list of token ids")]
