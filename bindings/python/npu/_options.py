"""Keyword arguments as the library's string options."""

import numbers
import os
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from ._arguments import encoded, file_path, instance, items, text, whole, wrong_type
from .errors import invalid_argument

Options: TypeAlias = list[tuple[str, bytes]]


def _word(key: str, value: object) -> bytes | None:
    """None unless it is a single value."""
    if isinstance(value, np.ndarray) and value.ndim == 0 and value.dtype != object:
        value = value[()]
    if isinstance(value, str):
        return encoded(key, value)
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    if isinstance(value, numbers.Integral):
        return b"%d" % whole(key, value, -(2**63), 2**64 - 1)
    if isinstance(value, numbers.Real):
        return str(value).encode()
    return file_path(key, value) if isinstance(value, os.PathLike) else None


def _joined(key: str, value: object, depth: int = 2) -> bytes:
    """Two levels of lists are flattened, as in a padding of ((1, 1), (2, 2))."""
    word = _word(key, value)
    if word is not None:
        return word
    wanted = "a string, a number, a bool, a path or a list of numbers"
    if depth == 0:
        raise wrong_type(key, wanted, value)
    parts = items(key, value, wanted)
    return b",".join(b"-1" if part is None else _joined(key, part, depth - 1) for part in parts)


def _names(key: str, value: object) -> list[bytes]:
    names = [value] if isinstance(value, str) else items(key, value, "a list of names")
    if not names:
        raise invalid_argument(f"{key} names no tensor")
    return [encoded(key, instance(key, name, str, "a list of names")) for name in names]


def encode_options(options: Mapping[str, object]) -> Options:
    """None is left out, a mapping gives NAME=VALUE for each item, and names repeat their key."""
    pairs: Options = []
    for key, value in options.items():
        if value is None:
            continue
        text("an option's name", key)
        if key in ("outputs", "input_order", "output_order"):
            pairs += [(key, name) for name in _names(key, value)]
        elif isinstance(value, Mapping):
            for name, item in value.items():
                prefix = encoded(key, instance(key, name, str, "a dict by name"))
                pairs.append((key, prefix + b"=" + _joined(key, item)))
        else:
            pairs.append((key, _joined(key, value)))
    return pairs
